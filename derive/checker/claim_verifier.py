"""One best-first search over the interpretations of a claim."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from derive.checker.classification.roles import Strength
from derive.checker.hypotheses import HYPOTHESES
from derive.checker.hypotheses.base import ClaimTask, Hypothesis, HypothesisKind, Interpretation
from derive.checker.resolution.stationarity import is_first_derivative
from derive.expression.nodes import ZERO, make_equation
from derive.verification.query import Outcome, Query
from derive.verification.verifier import verify, verify_by_congruence

CLAIM_BUDGET = 120_000  # node evaluations, after which no further interpretation of a claim is tried
TENTATIVE_BUDGET = 40_000  # for a claim that cannot fail
MAX_ATTEMPTS = 40


@dataclass(frozen=True)
class Attempt:
    hypothesis: Hypothesis
    interpretation: Interpretation
    outcome: Outcome


@dataclass(frozen=True)
class SearchResult:
    task: ClaimTask
    attempts: tuple[Attempt, ...]
    success: Attempt | None = None  # the cheapest under which the claim holds
    is_exhaustive: bool = True


def search_interpretations(task: ClaimTask) -> SearchResult:
    """Verify the interpretations of `task` by increasing cost, until one holds or the budget is spent."""
    attempts: list[Attempt] = []
    excused: Attempt | None = None
    outcomes: dict[tuple[Query, bool], Outcome] = {}
    spent = 0
    budget = CLAIM_BUDGET if task.role.strength >= Strength.PROBABLE else TENTATIVE_BUDGET
    for hypothesis, interpretation in _iterate_interpretations(task, attempts):
        if spent > budget or len(outcomes) >= MAX_ATTEMPTS:
            return SearchResult(task, tuple(attempts), excused, is_exhaustive=False)
        key = interpretation.query, interpretation.uses_congruence
        if key not in outcomes:
            outcomes[key] = _verify_interpretation(interpretation)
            spent += outcomes[key].cost
        attempts.append(attempt := Attempt(hypothesis, interpretation, outcomes[key]))
        if attempt.outcome.status == "agree" and not _is_vacuous(task, attempt):
            if not interpretation.excuse:
                return SearchResult(task, tuple(attempts), attempt)
            excused = excused or attempt
        if excused and hypothesis.kind is HypothesisKind.UNSTATED:
            break
    return SearchResult(task, tuple(attempts), excused)


def _iterate_interpretations(task: ClaimTask, attempts: list[Attempt]) -> Iterator[tuple[Hypothesis, Interpretation]]:
    """Yield the interpretations of `task` by cost. The caller appends the outcome of each to `attempts`."""
    serial = count()
    queue = [(h.cost, next(serial), h, task.stated) for h in HYPOTHESES if h.kind is HypothesisKind.PREMISE]
    heapq.heapify(queue)
    while queue:
        cost, _, hypothesis, base = heapq.heappop(queue)
        for interpretation in hypothesis.transform(task, base):
            yield hypothesis, interpretation
            kinds = _select_modifier_kinds(task, attempts[-1])
            is_unbalanced = bool(kinds) and interpretation.claim.introduces_symbol
            for modifier in HYPOTHESES:
                if modifier.kind in kinds and not (modifier.keeps_inputs and is_unbalanced):
                    heapq.heappush(queue, (cost + modifier.cost, next(serial), modifier, interpretation))


def _select_modifier_kinds(task: ClaimTask, attempt: Attempt) -> tuple[HypothesisKind, ...]:
    """Return the kinds of hypothesis that may be applied on top of `attempt` for `task`."""
    interpretation = attempt.interpretation
    is_refuted = attempt.outcome.status in ("differ", "shape_mismatch")
    if not interpretation.is_complete:
        is_rewritten = attempt.hypothesis.kind is HypothesisKind.PREMISE and interpretation.claim.reading.rewrites
        return (HypothesisKind.CONVENTION,) if is_rewritten and is_refuted and not interpretation.excuse else ()
    if interpretation.premises and not is_refuted:
        return ()
    kinds = (HypothesisKind.NOTATION, HypothesisKind.CONVENTION)
    return (*kinds, HypothesisKind.UNSTATED) if is_refuted and task.role.strength >= Strength.PROBABLE else kinds


def _verify_interpretation(interpretation: Interpretation) -> Outcome:
    query, premises = interpretation.query, interpretation.premises
    if interpretation.uses_congruence:
        return verify_by_congruence(query)
    if premises and premises.unknowns and make_equation(*query.sides) in query.scope.conditions:
        return Outcome("agree", is_zero=True)  # it writes out what was set to zero
    return verify(query)


def _is_vacuous(task: ClaimTask, attempt: Attempt) -> bool:
    """Return whether the sides of `task` agree in `attempt` only because both are unintentionally zero."""
    link, interpretation = task.link, attempt.interpretation
    if not attempt.outcome.is_zero:
        return False
    states_zero = ZERO in (link.chain.head.node, link.left, link.right)
    if interpretation.premises:  # 0 = 0 at the solution is no excuse for a lost factor in a chain
        return not (states_zero or (link.is_opening and not is_first_derivative(link.left)))
    if interpretation.claim.unrelated_derivatives and attempt.hypothesis.id != "abstract_derivatives":
        return link.right != ZERO or not task.stated.claim.unrelated_derivatives
    return False
