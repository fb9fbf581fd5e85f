"""Decides a query by measuring it at enough sample points."""

from collections.abc import Generator, Iterator
from itertools import chain

from derive.expression import nodes
from derive.expression.analysis import ExpressionSummary
from derive.expression.extended_nodes import Opaque, PlusMinus
from derive.expression.probability_nodes import Probability
from derive.expression.traversal import find_nodes, get_free_symbols
from derive.verification.errors import BUDGET_EXCEEDED, DomainError, EvaluationError, ShapeMismatchError
from derive.verification.numeric.decimal_matrix import compute_max_norm, subtract_values
from derive.verification.numeric.environment import Frame
from derive.verification.numeric.evaluator import use_precision
from derive.verification.numeric.measurement import Measurement, get_tolerance, measure
from derive.verification.numeric.rules.builtin_calls import BRANCH_CUT_FUNCTIONS
from derive.verification.numeric.sampler import Sampler
from derive.verification.numeric.search import SwitchLog, ViolationSearch
from derive.verification.query import Outcome, Query

MIN_POINT_COUNT = 3
_POINT_COUNT_WITH_INDICES = 6
_POINT_COUNT_WITH_CHOICES = 8
_POINT_COUNT_WITH_BRANCHES = 12
_POINT_COUNT_WITH_QUADRATURE = 6  # at most
_SIMPLE_POINT_COUNT = 24
_MAX_SEED_COUNT = 60
_MIN_FAILED_SEED = 3
_FAILURE_BUDGET_DIVISOR = 12
_DESCENT_START_COUNT = 3
_SEARCH_BUDGET = 25_000
_TOO_CLOSE = "it is too close to call"


class SamplingRun:
    """One pass over the sample points of a query."""

    def __init__(self, query: Query, *, uses_generic_functionals: bool = False, is_simple: bool = False) -> None:
        """Prepare to sample `query`, passing `uses_generic_functionals` to the `Sampler`.

        With `is_simple`, the points are small integers, which suit a counterexample.
        """
        self._query = query
        self._is_simple = is_simple
        self._is_inequality = query.relation not in ("=", "propto")
        self.sampler = Sampler(query, uses_generic_functionals=uses_generic_functionals)
        self._has_branches = _has_branches(self.sampler.summary, query)
        self._search = ViolationSearch(query, self.sampler)
        self._has_unequal_domains = False

    def decide(self) -> Outcome:
        """Return the outcome of the query: the first violation, agreement, or the error that prevents both."""
        context = self.sampler.context
        agreed_count = 0
        is_zero = True
        try:
            for measurement in (measurements := self._iterate_all_measurements()):
                if measurement.verdict == "violated" or self._breaks_strictness(measurement):
                    measurements.close()
                    ambiguities, cost = tuple(context.ambiguities), self._get_cost()
                    witness = measurement._replace(frame=Frame(context, measurement.frame.point))  # without its caches
                    return Outcome("differ", "", ambiguities, agreed_count, cost=cost, witness=witness)
                agreed_count += measurement.verdict == "holds"
                is_zero = (
                    is_zero
                    and compute_max_norm(measurement.left)
                    < get_tolerance(measurement.frame, self.sampler.summary).absolute
                )
        except ShapeMismatchError as error:
            return Outcome("shape_mismatch", str(error), tuple(context.ambiguities), cost=self._get_cost())
        except EvaluationError as error:
            return Outcome("unknown", str(error), cost=self._get_cost())
        return Outcome(
            "agree",
            agreed_count=agreed_count,
            is_zero=is_zero and not self._is_inequality,
            has_unequal_domains=self._has_unequal_domains,
            cost=self._get_cost(),
        )

    def _get_cost(self) -> int:
        return self._query.budget - self.sampler.context.remaining_budget

    def _breaks_strictness(self, measurement: Measurement) -> bool:
        """Return whether the sides of a strict inequality are exactly equal in `measurement`."""
        if self._query.relation not in ("<", ">") or self.sampler.context.is_approximate:
            return False
        if compute_max_norm(subtract_values(measurement.left, measurement.right)):
            return False
        self.sampler.context.record_ambiguity("its sides are equal at some points, which may be excluded")
        return True

    def _iterate_all_measurements(self) -> Generator[Measurement]:
        """Yield the measurements at random points, and then those of the search for a violation."""
        samples = []
        for measurement, log in self._iterate_samples():
            yield measurement
            samples.append((measurement, log))
        if self._is_simple or self.sampler.constraints.equations:
            if self._is_inequality and not self._is_simple and len(samples) < self._count_required_points():
                raise EvaluationError(BUDGET_EXCEEDED)
            return
        last, last_log = samples[-1]
        if self._is_inequality:
            yield from self._search.probe_special_points(last.frame.point)
            starts = sorted((measurement for measurement, _ in samples), key=lambda measurement: measurement.margin)
            descents = (self._search.minimize_margin(start) for start in starts[:_DESCENT_START_COUNT])
            yield from self._limit_search(chain.from_iterable(descents))
        if self._has_branches and self._has_equality_branch():
            yield from self._limit_search(self._search.probe_ties(last.frame.point))
        if self._has_branches and not self.sampler.context.is_approximate:
            yield from self._limit_search(self._search.probe_branches(last.frame.point, last_log))

    def _limit_search(self, measurements: Iterator[Measurement]) -> Iterator[Measurement]:
        """Yield `measurements` until they have cost `_SEARCH_BUDGET`, which ends the search and not the query."""
        context = self.sampler.context
        reserve = max(context.remaining_budget - _SEARCH_BUDGET, 0)
        context.remaining_budget -= reserve
        try:
            yield from measurements
        except EvaluationError as error:
            if str(error) != BUDGET_EXCEEDED:
                raise
        finally:
            context.remaining_budget += reserve

    def iterate_measurements(self, min_count: int = 0) -> Iterator[Measurement]:
        """Yield at least `min_count` measurements at random points. Raise `EvaluationError` if too few succeed."""
        return (measurement for measurement, _ in self._iterate_samples(min_count))

    def _iterate_samples(self, min_count: int = 0) -> Iterator[tuple[Measurement, SwitchLog]]:
        sampler, context = self.sampler, self.sampler.context
        required_count = self._count_required_points()
        required_count = max(required_count, min_count) if required_count > 1 else 1
        count = 0
        last_error = EvaluationError(_TOO_CLOSE)
        for seed in range(_MAX_SEED_COUNT if required_count > 1 else 1):
            # No point may use the budget of the points that are still required.
            missing_count = max(min(required_count, MIN_POINT_COUNT) - count, 1)
            reserve = context.remaining_budget - context.remaining_budget // missing_count
            context.remaining_budget -= reserve
            try:
                measurement, log = self._measure_seed(seed)
            except EvaluationError as error:
                last_error = error
                if reserve and context.remaining_budget < 0 and sampler.can_shrink:
                    sampler.shrink_sizes()
                elif not sampler.adapt_to_error(error, seed) or (
                    not count and self._has_exhausted_failure_budget(seed, reserve)
                ):
                    break
                continue
            finally:
                context.remaining_budget += reserve
            if measurement.verdict != "undecided":
                yield measurement, log
                count += 1
                if count >= (
                    min(required_count, _POINT_COUNT_WITH_QUADRATURE) if context.is_approximate else required_count
                ):
                    return
        if count < min(required_count, MIN_POINT_COUNT) or isinstance(last_error, ShapeMismatchError):
            raise last_error

    def _has_exhausted_failure_budget(self, seed: int, reserve: int) -> bool:
        """Return whether the failed points up to `seed` used their share of the budget, not counting `reserve`."""
        return seed >= _MIN_FAILED_SEED and (self._get_cost() - reserve) * _FAILURE_BUDGET_DIVISOR > self._query.budget

    def _measure_seed(self, seed: int) -> tuple[Measurement, SwitchLog]:
        context = self.sampler.context
        with use_precision():
            frame = self.sampler.draw_frame(seed, is_simple=self._is_simple, varies_scale=self._is_inequality)
        log: SwitchLog = []
        context.switching_values = log if self._has_branches else None
        try:
            measurement = measure(self._query, frame, self.sampler.summary)
        except DomainError as error:
            if error.subexpression and not self._has_unequal_domains:
                self._has_unequal_domains = self._is_one_side_defined(frame)
            raise
        finally:
            context.switching_values = None
        self._search.record_switches(log)
        return measurement, log

    def _is_one_side_defined(self, frame: Frame) -> bool:
        for side in self._query.sides:
            try:
                with use_precision():
                    frame.evaluate(side)
            except DomainError:
                continue
            return True
        return False

    def _has_equality_branch(self) -> bool:
        """Return whether an indicator or a case tests two real numbers for equality, which random ones never have."""
        sampler = self.sampler
        if sampler.space or sampler.summary.has_derivative_or_limit or sampler.context.is_approximate:
            return False
        relations = (node for side in self._query.sides for node in find_nodes(side, nodes.Relation))
        operands = (side for node in relations if node.operator == "=" for side in node.get_children())
        return any(
            find_nodes(operand, (nodes.Indexed, nodes.UserCall)) or self._is_real(operand) for operand in operands
        )

    def _is_real(self, node: nodes.Node) -> bool:
        return node in self.sampler.summary.symbols and node not in self.sampler.constraints.integer_symbols

    def _has_order_event(self) -> bool:
        """Return whether a probability such as P(X ≤ x) is a step function, as it is on a finite space."""
        relations = (node for side in self._query.sides for node in find_nodes(side, nodes.Relation))
        return any(node.operator != "=" for node in relations)

    def _count_required_points(self) -> int:
        summary = self.sampler.summary
        has_variables = summary.input_symbols or summary.sizes or summary.user_functions or summary.indices
        if not (has_variables or {PlusMinus, Opaque} & summary.node_types):
            return 1
        if self._is_simple:
            return _SIMPLE_POINT_COUNT
        has_event = Probability in summary.node_types and self._has_order_event()
        if summary.is_nonsmooth or self._is_inequality or has_event:
            return _POINT_COUNT_WITH_BRANCHES
        if any(value_range.choices for value_range in self.sampler.constraints.ranges.values()):
            return _POINT_COUNT_WITH_CHOICES
        needs_more = len(self.sampler.indices) > 1 or PlusMinus in summary.node_types
        is_unsearched = self._has_branches and self.sampler.constraints.equations
        return _POINT_COUNT_WITH_INDICES if needs_more or is_unsearched else MIN_POINT_COUNT


def _has_branches(summary: ExpressionSummary, query: Query) -> bool:
    """Return whether `query`, described by `summary`, has a nonsmooth function, a root or a principal range."""
    if summary.is_nonsmooth or BRANCH_CUT_FUNCTIONS & summary.builtin_names:
        return True
    bodies = (*query.sides, *(definition.body for definition in summary.definitions.values()))
    powers = (power for body in bodies for power in find_nodes(body, nodes.Power) if get_free_symbols(power.base))
    return any(not isinstance(power.base, nodes.Symbol) and not _is_integer_literal(power.exponent) for power in powers)


def _is_integer_literal(node: nodes.Node) -> bool:
    magnitude = node.operand if isinstance(node, nodes.Negate) else node
    return isinstance(magnitude, nodes.Number) and magnitude.value.denominator == 1
