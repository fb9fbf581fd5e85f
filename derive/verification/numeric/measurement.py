"""Evaluates both sides of a query at one sample point, and decides whether they differ by more than the noise."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from decimal import Decimal
from typing import Literal, NamedTuple

from derive.expression.analysis import ExpressionSummary, get_base_symbol
from derive.expression.extended_nodes import TupleLiteral
from derive.expression.nodes import Matrix, Negate, Node, Number
from derive.expression.traversal import find_nodes, get_free_symbols
from derive.verification.errors import DomainError, UnsupportedError
from derive.verification.numeric import decimal_matrix
from derive.verification.numeric.decimal_matrix import ONE, ZERO, Array, ScaledIdentity, Value, list_elements
from derive.verification.numeric.environment import Frame
from derive.verification.numeric.evaluator import PRECISION, use_precision
from derive.verification.numeric.sample_point import Component, SamplePoint
from derive.verification.query import Query


class Tolerance(NamedTuple):
    absolute: Decimal
    relative: Decimal


EXACT_TOLERANCE = Tolerance(Decimal("1e-38"), Decimal("1e-30"))
NOISY_TOLERANCE = Tolerance(Decimal("1e-15"), Decimal("1e-13"))  # after finite differences or Newton's method
_QUADRATURE_TOLERANCE = Tolerance(Decimal("1e-15"), Decimal("1e-9"))
_APPROXIMATION_SAFETY_FACTOR = 1000  # a difference must exceed the propagated error estimate by this factor
_MIN_INEXACT_DIFFERENCE = Decimal("1e-7")  # relative; a smaller one at an inexact point decides nothing
_CLEAR_DIFFERENCE = Decimal("1e-4")  # relative; a smaller one is confirmed at twice the precision
_MAX_REGULAR_EXPONENT = 6
_MIN_ROUNDED_DIGIT_COUNT = 3
_MIN_ROUNDED_INTEGER = 100
_PROPORTIONALITY_REDRAW_COUNT = 100


class Measurement(NamedTuple):
    frame: Frame
    left: Value
    right: Value
    verdict: Literal["holds", "violated", "undecided"]
    margin: Decimal  # by how much the relation holds, relative to the size of the sides; negative if it does not


def measure(query: Query, frame: Frame, summary: ExpressionSummary, *, always_confirm: bool = False) -> Measurement:
    """Evaluate `query`, described by `summary`, in `frame`.

    With `always_confirm`, every violation is repeated at twice the precision.
    """
    with use_precision():
        measurement = _measure_at_current_precision(query, frame, summary)
    if measurement.verdict != "violated" or frame.context.is_approximate:
        return measurement
    elements = (*list_elements(measurement.left), *list_elements(measurement.right))
    is_extreme = any(not element or element.adjusted() > _MAX_REGULAR_EXPONENT for element in elements)
    may_be_cancellation = always_confirm or is_extreme or -measurement.margin < _CLEAR_DIFFERENCE
    if may_be_cancellation and (summary.has_derivative_or_limit or not frame.point.is_solved):
        with use_precision(2 * PRECISION):
            repeated = _measure_at_current_precision(query, Frame(frame.context, frame.point), summary)
        is_stable = abs(repeated.margin - measurement.margin) <= _CLEAR_DIFFERENCE * abs(repeated.margin)
        if repeated.verdict == "violated" and always_confirm and not is_stable:
            return repeated._replace(verdict="undecided")
        return repeated
    return measurement


def get_tolerance(frame: Frame, summary: ExpressionSummary) -> Tolerance:
    """Return the bound on the numerical noise of the values computed in `frame` for the expressions of `summary`."""
    if frame.context.is_approximate:
        return _QUADRATURE_TOLERANCE
    is_noisy = summary.has_derivative_or_limit or frame.point.is_solved or frame.context.scope.varying_symbols
    return NOISY_TOLERANCE if is_noisy else EXACT_TOLERANCE


def evaluate_sides(query: Query, frame: Frame, sides: tuple[Node, Node] | None = None) -> tuple[Value, Value]:
    """Return the two values in `frame` that the relation of `query` compares. `sides` replaces its own."""
    left_node, right_node = sides or query.sides
    left, right = frame.evaluate(left_node), frame.evaluate(right_node)
    if query.relation == "propto":  # the ratio of the sides must not change with the variables
        other = Frame(frame.context, _redraw_variables(frame, query.unknowns))
        left_scale, right_scale = other.evaluate_scalar(right_node), other.evaluate_scalar(left_node)
        if not (left_scale and right_scale):
            raise DomainError
        return decimal_matrix.scale_value(1 / right_scale, left), decimal_matrix.scale_value(1 / left_scale, right)
    return (_to_column(left), _to_column(right)) if query.ignore_orientation else (left, right)


def _redraw_variables(frame: Frame, variables: Iterable[Node]) -> SamplePoint:
    point = frame.point
    if point.is_solved or not (symbols := {get_base_symbol(s) for node in variables for s in get_free_symbols(node)}):
        raise UnsupportedError("it is not clear which variables the constant of proportionality may depend on")
    keys = {key for key in point.values if key[0] in symbols and not isinstance(key[0], Component)}
    keys |= {(symbol, ()) for symbol in symbols}
    return replace(
        point,
        values={key: value for key, value in point.values.items() if key not in keys},
        redraw_counts=point.redraw_counts | dict.fromkeys(keys, _PROPORTIONALITY_REDRAW_COUNT),
    )


def _measure_at_current_precision(query: Query, frame: Frame, summary: ExpressionSummary) -> Measurement:
    context = frame.context
    left, right = evaluate_sides(query, frame)
    pairs = pair_elements(left, right)
    if query.relation in ("=", "propto"):
        margins = [-abs(a - b) for a, b in pairs]
    elif isinstance(left, Decimal) and isinstance(right, Decimal):
        margins = [right - left if query.relation.startswith("<") else left - right]
    else:
        raise UnsupportedError("an inequality between vectors or matrices has more than one meaning")
    scale = max(max(abs(a), abs(b)) for a, b in pairs)
    tolerance = get_tolerance(frame, summary)
    margins = [margin + tolerance.absolute + tolerance.relative * scale for margin in margins]
    if min(margins) < 0 and query.rounding != "none":
        for rounding_error in _list_rounding_errors(query, summary.decimals):
            shifts = _measure_shifts(query, frame, pairs, rounding_error=rounding_error)
            margins = [margin + shift for margin, shift in zip(margins, shifts, strict=True)]
    margin = min(margins)
    is_undecided = frame.point.is_solved and -margin <= _MIN_INEXACT_DIFFERENCE * max(scale, ONE)
    if margin < 0 and context.is_approximate:
        error = max(_measure_shifts(query, frame, pairs, adds_approximation_errors=True))
        is_undecided |= -margin <= _APPROXIMATION_SAFETY_FACTOR * error + _MIN_INEXACT_DIFFERENCE * scale
        if error < _MIN_INEXACT_DIFFERENCE * _APPROXIMATION_SAFETY_FACTOR * max(scale, ONE):
            margin += 10 * error
    verdict: Literal["holds", "violated", "undecided"]
    verdict = "holds" if margin >= 0 else "undecided" if is_undecided else "violated"
    return Measurement(frame, left, right, verdict, margin / max(scale, ONE))


def _measure_shifts(
    query: Query,
    frame: Frame,
    pairs: list[tuple[Decimal, Decimal]],
    *,
    rounding_error: tuple[Number, Decimal] | None = None,
    adds_approximation_errors: bool = False,
) -> list[Decimal]:
    """Return the change in the difference of each of `pairs` when `query` is evaluated in `frame` with an error.

    `rounding_error` perturbs one literal, and `adds_approximation_errors` perturbs the approximated values.
    """
    context = copy(frame.context)
    context.rounding_error = rounding_error
    context.adds_approximation_errors = adds_approximation_errors
    context.switching_values = None
    shifted_pairs = pair_elements(*evaluate_sides(query, Frame(context, frame.point)))
    frame.context.remaining_budget = context.remaining_budget
    if adds_approximation_errors:  # the errors of the two sides must not cancel
        return [abs(a - c) + abs(b - d) for (a, b), (c, d) in zip(pairs, shifted_pairs, strict=True)]
    return [abs(a - b - (c - d)) for (a, b), (c, d) in zip(pairs, shifted_pairs, strict=True)]


def _to_column(value: Value) -> Value:
    return decimal_matrix.transpose_value(value) if isinstance(value, Array) and value.row_count == 1 else value


def pair_elements(left: Value, right: Value) -> list[tuple[Decimal, Decimal]]:
    """Return the corresponding elements of `left` and `right`. The scalar 0 stands for a zero of any shape."""
    if isinstance(left, Decimal) != isinstance(right, Decimal):
        number, other = (left, right) if isinstance(left, Decimal) else (right, left)
        if number != ZERO:
            raise decimal_matrix.make_shape_error("equal", left, right)
        return [(element, ZERO) for element in list_elements(other)]
    if isinstance(left, Array) and isinstance(right, ScaledIdentity):
        right = right.to_array(left.row_count)
    elif isinstance(left, ScaledIdentity) and isinstance(right, Array):
        left = left.to_array(right.row_count)
    if isinstance(left, Array) and isinstance(right, Array) and left.shape != right.shape:
        raise decimal_matrix.make_shape_error("equal", left, right)
    return list(zip(list_elements(left), list_elements(right), strict=True))


def _list_rounding_errors(query: Query, decimals: Collection[Number]) -> list[tuple[Number, Decimal]]:
    """Return each literal of `query` that may be rounded, with its largest error. `decimals` have a decimal point."""

    def get_unit(number: Number) -> Decimal:
        return ONE.scaleb(int(Decimal(number.literal or 1).as_tuple().exponent))

    rounded = _find_rounded_literals(query, decimals)
    if query.rounding == "nearest":
        return [(number, get_unit(number) / 2) for number in rounded]
    inexact = (number for number in decimals if _count_significant_digits(number) > 1)
    numbers = (number for side in (query.sides if decimals else [query.right]) for number in find_nodes(side, Number))
    integers = (number for number in numbers if number.value >= _MIN_ROUNDED_INTEGER)
    errors = {number: get_unit(number) / 2 for number in (*integers, *inexact)}
    return list((errors | {number: get_unit(number) for number in rounded}).items())


def _count_significant_digits(number: Number) -> int:
    return len(number.literal.replace(".", "").lstrip("0"))


def _find_rounded_literals(query: Query, decimals: Iterable[Number]) -> set[Number]:
    """Return the `decimals` that are a side of `query`, or that have more digits than an exact 0.5 or 0.01."""

    def list_results(node: Node) -> list[Number]:
        if isinstance(node, Number):
            return [node] if node.literal else []
        children = node.get_children() if isinstance(node, Negate | Matrix | TupleLiteral) else []
        return [number for child in children for number in list_results(child)]

    def has_many_digits(number: Number) -> bool:
        digit_count = _count_significant_digits(number)
        is_two_digit_fraction = digit_count == 2 and number.value < 1 and not number.literal.endswith("5")
        return digit_count >= _MIN_ROUNDED_DIGIT_COUNT or is_two_digit_fraction

    return {*(list_results(query.right) or list_results(query.left)), *filter(has_many_digits, decimals)}
