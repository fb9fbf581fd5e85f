"""The input and the result of a verification."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from derive.expression.nodes import Node, Relation
from derive.expression.scope import Scope
from derive.verification.errors import BUDGET_EXCEEDED, NO_FEASIBLE_POINT

DEFAULT_BUDGET = 150_000  # node evaluations

type Layout = Literal["gradient", "numerator", "denominator", "elementwise"]
type Rounding = Literal["none", "nearest", "loose"]  # of literals; a loose one may be truncated, or be an integer
type Status = Literal["agree", "differ", "shape_mismatch", "unknown"]


@dataclass(frozen=True, eq=False)
class Query:
    """Whether `left relation right` holds wherever the conditions of `scope` do. Hashable, so outcomes are cached."""

    left: Node
    right: Node
    scope: Scope
    _: KW_ONLY
    relation: str = "="  # or <, <=, >, >=, propto
    unknowns: tuple[Node, ...] = ()  # what equality conditions are solved for; for propto, the variables
    layout: Layout = "gradient"  # of derivatives with respect to vectors
    is_elementwise: bool = False  # whether juxtaposed vectors multiply elementwise
    ignore_orientation: bool = False  # whether a row vector may equal a column vector
    rounding: Rounding = "none"
    budget: int = DEFAULT_BUDGET

    def __post_init__(self) -> None:
        # The caller may go on changing its mappings, which would corrupt the cache.
        if not self.scope.is_frozen:
            definitions, shapes = frozendict(self.scope.definitions), frozendict(self.scope.shapes)
            object.__setattr__(self, "scope", replace(self.scope, definitions=definitions, shapes=shapes))

    @cached_property
    def _cache_key(self) -> tuple[object, ...]:
        options = (self.layout, self.is_elementwise, self.ignore_orientation, self.rounding, self.budget)
        return self.left, self.right, self.relation, self.unknowns, options, self.scope

    @cached_property
    def _hash(self) -> int:
        return hash(self._cache_key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self._cache_key == other._cache_key

    @property
    def sides(self) -> tuple[Node, Node]:
        return self.left, self.right

    def with_conditions(self, *conditions: Relation) -> Self:
        """Return this query with `conditions` added to its scope."""
        return replace(self, scope=replace(self.scope, conditions=(*self.scope.conditions, *conditions)))


@dataclass(frozen=True)
class Outcome:
    """The result of evaluating both sides of a query at sample points."""

    status: Status
    reason: str = ""  # the cause of "unknown" or "shape_mismatch"
    ambiguities: tuple[str, ...] = ()  # guesses behind "differ"; if there is one, the claim is not refuted
    agreed_count: int = 0  # sample points at which the relation held
    is_zero: bool = False  # whether the sides agree only as 0 = 0
    has_unequal_domains: bool = False  # whether, at some point, only one side had a value
    cost: int = 0  # node evaluations spent
    witness: object = field(default=None, compare=False, repr=False)  # for "differ", the sample point

    @property
    def is_budget_exceeded(self) -> bool:
        return self.reason == BUDGET_EXCEEDED

    @property
    def is_unsatisfiable(self) -> bool:
        return self.reason.startswith(NO_FEASIBLE_POINT)
