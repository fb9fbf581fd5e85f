"""The table that maps the outcomes of a search to a verdict.

A claim fails only if it has a counterexample, and the evidence of an error outweighs every ambiguity about the reading.
"""

from collections.abc import Iterator

from derive.checker.ambiguities import collect_ambiguities
from derive.checker.claim_verifier import Attempt, SearchResult
from derive.checker.classification.roles import Basis, Strength
from derive.checker.hypotheses.base import ClaimTask, HypothesisKind
from derive.checker.refutation import Evidence, Refutation
from derive.checker.results import Finding, Reason, Verdict, make_reason
from derive.verification.counterexample import find_counterexample
from derive.verification.error_diagnosis import ErrorDiagnosis
from derive.verification.verifier import is_proved

_MAX_REPAIR_ATTEMPTS = 3


def decide_verdict(search: SearchResult) -> Finding:
    """Return the finding for the claim of `search`."""
    role, success = search.task.role, search.success
    if success:
        interpretation = success.interpretation
        if excuse := interpretation.excuse or _find_domain_mismatch(search.task, success):
            return Finding("unchecked", excuse)
        is_exact = not interpretation.premises and not interpretation.uses_congruence
        verdict: Verdict = "proved" if is_exact and is_proved(interpretation.query) else "tested"
        reason = interpretation.note or (
            role.reason if role.reading and role.strength is not Strength.UNSUPPORTED else None
        )
        return Finding(verdict, reason, assumptions=tuple(dict.fromkeys(interpretation.assumptions)))
    if role.strength <= Strength.UNSUPPORTED:
        return Finding("unchecked", role.reason)
    first_reason, needs_other_notation = None, False
    for refutation in _select_refutations(search):
        if needs_other_notation and refutation.attempt.hypothesis.kind is HypothesisKind.PREMISE:
            continue  # other premises do not remove an ambiguity that no evidence outweighs
        ambiguities = collect_ambiguities(refutation)
        if not ambiguities or refutation.has_evidence(ambiguities[0].required_evidence):
            return _report_failure(refutation)
        first_reason = first_reason or ambiguities[0].reason
        needs_other_notation |= ambiguities[0].required_evidence is Evidence.UNATTAINABLE
    return Finding("unchecked", first_reason or _explain_obstacle(search))


def _find_domain_mismatch(task: ClaimTask, attempt: Attempt) -> Reason | None:
    """Return a reason if `task` is stated for all real values but `attempt` holds only for some."""
    symbols = sorted(task.environment.real_symbols & attempt.interpretation.claim.inputs, key=repr)
    return make_reason("unequal_domains", name=symbols[0]) if symbols and attempt.outcome.has_unequal_domains else None


def _explain_obstacle(search: SearchResult) -> Reason:
    complete = [attempt for attempt in search.attempts if attempt.interpretation.is_complete]
    if search.task.role.basis is Basis.STATIONARITY and not any(a.interpretation.premises for a in complete):
        return make_reason("no_premise")
    if derivatives := search.task.stated.claim.unrelated_derivatives:
        return make_reason("undefined", name=derivatives[0].body)
    causes = (attempt.outcome.reason for attempt in reversed(complete) if attempt.outcome.reason)
    return make_reason("obstacle", cause=cause) if (cause := next(causes, None)) else make_reason("taken_as_given")


def _select_refutations(search: SearchResult) -> Iterator[Refutation]:
    """Yield the most complete refuted attempt of `search`, and then others in which a local edit may
    repair the claim.
    """
    refuted = [a for a in search.attempts if a.outcome.status in ("differ", "shape_mismatch")]
    refuted = [a for a in refuted if not a.interpretation.excuse and a.hypothesis.id != "one_solution"]
    if search.task.role.basis is Basis.STATIONARITY:
        refuted = [a for a in refuted if a.interpretation.premises or a.outcome.status == "shape_mismatch"]
    complete = [attempt for attempt in refuted if attempt.interpretation.is_complete][-1:]
    others = [a for a in refuted if a.outcome.status == "differ" and a.hypothesis.id != "earlier_side"]
    queries = {attempt.interpretation.query: attempt for attempt in (*others, *complete)}
    others = [attempt for attempt in queries.values() if attempt not in complete]
    for attempt in (*complete, *others[:_MAX_REPAIR_ATTEMPTS]):
        yield Refutation(search, attempt)


def _report_failure(refutation: Refutation) -> Finding:
    interpretation, outcome = refutation.attempt.interpretation, refutation.attempt.outcome
    reason = interpretation.note
    diagnosis: ErrorDiagnosis | None = refutation.diagnosis
    if refutation.diagnosis.corrected is None:
        diagnosis = refutation.local_repair or diagnosis
    if outcome.status == "shape_mismatch":
        reason = make_reason("misfit", cause=outcome.reason)
    elif refutation.role.reason and refutation.role.reason.key == "up_to_constant":
        reason, diagnosis = make_reason("slopes"), None
    assumptions = tuple(dict.fromkeys(interpretation.assumptions))
    return Finding("fails", reason, find_counterexample(refutation.query), diagnosis, assumptions)
