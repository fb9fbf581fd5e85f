"""One sign of a chain with its two sides, in the environment where it stands."""

from dataclasses import dataclass
from functools import cached_property

from derive.checker.environment import Environment
from derive.checker.prose.features import ProseFeatures
from derive.checker.resolution.name_resolution import find_estimated_unknown
from derive.checker.resolution.query_builder import ElaboratedClaim, Reading, build_query
from derive.checker.resolution.stationarity import OptimizationProblem
from derive.checker.source.segments import Location
from derive.checker.source.statements import EQUALITY_SIGNS, Side, Statement
from derive.expression.nodes import Node, Relation, Symbol


@dataclass(frozen=True)
class Chain:
    """`a = b = c`, as far as it has been read."""

    head: Side
    last: Side
    first_right: Node | None = None
    anchor: Side | None = None  # the side before the latest unconfirmed step
    symbols: frozenset[Symbol] = frozenset()
    has_equality: bool = False
    has_inequality: bool = False
    has_proportionality: bool = False
    has_claim: bool = False
    is_confirmed: bool = True  # every claim in it
    is_identity: bool = True  # every link in it, without premises
    has_failure: bool = False
    follows_failure: bool = False  # whether its latest link fails
    is_solving: bool = False  # whether it rests on derivatives that were set to zero
    defined_symbol: Symbol | None = None
    updated_symbol: Symbol | None = None
    other_left: Side | None = None  # what else its next sign may continue
    continues_aside: bool = False  # whether that sign was joined to a remark, and not to the main chain
    is_left_uncertain: bool = False  # whether words before that sign may be its left side


@dataclass(frozen=True)
class Link:
    environment: Environment
    chain: Chain
    sign: str
    right_side: Side
    features: ProseFeatures
    statement: Statement
    position: int  # of the sign in the statement
    listed_operands: tuple[Node, ...] = ()  # the a and b of a, b, c > 0

    @property
    def location(self) -> Location:
        return self.statement.locations[self.position]

    @property
    def is_parsed(self) -> bool:
        return self.chain.last.node is not None and self.right_side.node is not None

    @property
    def is_opening(self) -> bool:
        return not self.chain.has_equality

    @property
    def left(self) -> Node:
        assert self.chain.last.node is not None
        return self.chain.last.node

    @property
    def right(self) -> Node:
        assert self.right_side.node is not None
        return self.right_side.node

    @cached_property
    def relation(self) -> Relation:
        return Relation(self.left, "=" if self.sign in EQUALITY_SIGNS else self.sign, self.right)

    @cached_property
    def claim(self) -> ElaboratedClaim:
        """The relation as written, with all the definitions and conditions in scope."""
        return build_query(self.environment, Reading(self.left, self.right, self.relation.operator))

    @cached_property
    def problem(self) -> OptimizationProblem:
        return OptimizationProblem(self.environment, self.relation)

    @cached_property
    def mentions_unknown(self) -> bool:
        unknowns = self.problem.unknowns
        return any(find_estimated_unknown(symbol, unknowns) for symbol in self.claim.summary.symbols)
