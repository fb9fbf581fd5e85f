"""A hypothesis turns one interpretation of a claim into others, at a cost."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from derive.checker.classification.link import Link
from derive.checker.classification.roles import ClaimRole
from derive.checker.environment import Environment, PremiseSet
from derive.checker.resolution.query_builder import ElaboratedClaim, build_query
from derive.checker.results import Assumption, Reason, make_reason
from derive.verification.query import DEFAULT_BUDGET, Query
from derive.verification.verifier import verify

_MIN_VARIANT_BUDGET = 20_000  # node evaluations
_VARIANT_COST_RATIO = 15  # a counterexample takes one sample point, and a confirmation up to a dozen


class HypothesisKind(Enum):
    NOTATION = auto()  # another way to read what is written
    CONVENTION = auto()  # what a letter usually means
    PREMISE = auto()  # something that the document has established
    UNSTATED = auto()  # a condition that the document does not state: it never confirms


@dataclass(frozen=True)
class Interpretation:
    claim: ElaboratedClaim
    query: Query
    assumptions: tuple[Assumption, ...] = ()
    premises: PremiseSet | None = None
    is_complete: bool = False  # whether it uses all that the claim is said to follow from
    excuse: Reason | None = None  # why the claim is only unchecked if it holds under this interpretation
    note: Reason | None = None  # how the claim holds, if it does
    uses_congruence: bool = False

    def modify_query(self, query: Query, *assumptions: Assumption, **changes: Any) -> Interpretation:
        """Return this interpretation with `query`, further `assumptions`, and `changes` to its other fields."""
        query = _limit_budget(query, self)
        return replace(self, query=query, assumptions=(*self.assumptions, *assumptions), is_complete=False, **changes)


@dataclass(frozen=True)
class ClaimTask:
    """One link to verify in the role `role`."""

    link: Link
    role: ClaimRole

    @property
    def environment(self) -> Environment:
        return self.link.environment

    @cached_property
    def stated(self) -> Interpretation:
        """The claim as written, with the definitions and conditions in scope."""
        claim = build_query(self.environment, self.role.reading) if self.role.reading else self.link.claim
        return Interpretation(claim, claim.query, collect_assumptions(claim), is_complete=True)

    def reinterpret(self, base: Interpretation, *assumptions: Assumption, **changes: Any) -> Interpretation:
        """Return `base` elaborated again, with `changes` to its reading and the extra `assumptions`."""
        claim = build_query(self.environment, replace(base.claim.reading, **changes))
        premises = tuple(fact.assumption for fact in base.premises.facts) if base.premises else ()
        query = _limit_budget(claim.query, base)
        rewrites = (used for used in base.assumptions if base.claim.reading.rewrites)
        assumptions = (*collect_assumptions(claim), *premises, *rewrites, *assumptions)
        return Interpretation(claim, query, assumptions, base.premises)


type Transform = Callable[[ClaimTask, Interpretation], Iterable[Interpretation]]


@dataclass(frozen=True)
class Hypothesis:
    id: str
    kind: HypothesisKind
    cost: int
    transform: Transform
    keeps_inputs: bool = False  # then it cannot reconcile sides that depend on different symbols


def _limit_budget(query: Query, base: Interpretation) -> Query:
    """Return `query` with a budget in proportion to what `base`, of which it is a variant, has cost."""
    outcome = verify(base.query)
    budget = max(_MIN_VARIANT_BUDGET, _VARIANT_COST_RATIO * outcome.cost if outcome.status == "differ" else 0)
    return replace(query, budget=min(budget, DEFAULT_BUDGET))


def collect_assumptions(claim: ElaboratedClaim) -> tuple[Assumption, ...]:
    """Return the definitions and conditions in `claim`."""
    facts = (*(record.fact for record in claim.records), *claim.informative_random_facts, *claim.condition_facts)
    return tuple(fact.assumption for fact in facts)


def make_convention(key: str) -> Assumption:
    """Return the assumption that the wording `key` states in words."""
    return Assumption(None, reason=make_reason(key))
