"""Rules for sums of a polynomial times a geometric, exponential or binomial term, and SymPy for other sums."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sympy

from derive.algebra.to_sympy import MAX_EXPONENT
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_sum
from derive.expression.nodes import (
    INFINITY,
    ZERO,
    Add,
    BuiltinCall,
    Node,
    Number,
    Power,
    Relation,
    Symbol,
    make_call,
    make_equation,
    make_number,
)
from derive.expression.traversal import substitute
from derive.probability.bound_expression import BoundExpression, convert_bound_expression, make_scaled_node
from derive.probability.context import Rule, RuleContext

MAX_WRITTEN_TERMS = 4  # a sum with no more terms than this is written out
# By operator, the first and the last integer that satisfy a comparison, relative to its bound. None is unbounded.
_INDEX_OFFSETS = {"=": (0, 0), "<": (None, -1), "<=": (None, 0), ">": (1, None), ">=": (0, None)}


class _Series(NamedTuple):
    """A summand `polynomial · kernel`, where `ratio` is kernel(k + 1)/kernel(k)."""

    bound: BoundExpression
    polynomial: sympy.Expr
    kernel: sympy.Expr
    ratio: sympy.Expr

    @property
    def geometric_ratio(self) -> sympy.Expr | None:
        """The q of an infinite series whose kernel is proportional to q^k."""
        return self.ratio if self.bound.upper == sympy.oo and not self.ratio.has(self.bound.variable) else None

    @property
    def coefficient_ratio(self) -> sympy.Expr | None:
        """The c of a kernel proportional to c^k/k! in an infinite series, or to binomial(upper, k) c^k otherwise."""
        k, upper = self.bound.variable, self.bound.upper
        ratio = sympy.cancel(self.ratio * (k + 1) / (1 if upper == sympy.oo else upper - k))
        return None if ratio.has(k) else sympy.factor(ratio)

    @property
    def first_kernel_value(self) -> sympy.Expr:
        """The kernel at k = 0."""
        return self.kernel.subs(self.bound.variable, 0)


def convert_sum(context: RuleContext, node: Sum) -> BoundExpression | None:
    """Return `node` converted by `context.bridge`, or None if its terms depend on data or contain a Kronecker delta,
    or its lower limit is huge.
    """
    bound = convert_bound_expression(context, node.body, node.index, node.lower, node.upper, is_integer=True)
    if bound is None or bound.function.has(sympy.KroneckerDelta):
        return None
    # SymPy would evaluate a factorial or a power at such a limit in one call, which no work limit interrupts.
    return None if bound.lower.is_Rational and abs(bound.lower) > MAX_EXPONENT else bound


def _compute_term_ratio(kernel: sympy.Expr, k: sympy.Symbol) -> sympy.Expr | None:
    """Return `kernel(k + 1) / kernel(k)` if it is a rational function of `k`, and otherwise None."""
    ratio = sympy.S.One
    for factor in sympy.Mul.make_args(kernel):
        base, exponent = factor.as_base_exp()
        if not base.has(k):
            ratio *= base ** sympy.expand(exponent.subs(k, k + 1) - exponent)
        elif isinstance(base, sympy.binomial) and base.args[1] == k:
            ratio *= ((base.args[0] - k) / (k + 1)) ** exponent
        else:
            ratio *= sympy.combsimp(factor.subs(k, k + 1) / factor)
    return ratio if ratio.is_rational_function(k) else None


def _apply_to_series(
    rule: Callable[[RuleContext, _Series], Node | None], context: RuleContext, node: Sum
) -> Node | None:
    bound = convert_sum(context, node)
    if bound is None:
        return None
    k = bound.variable
    factors = sympy.Mul.make_args(bound.function)
    polynomial = sympy.Mul(*(factor for factor in factors if factor.has(k) and factor.is_polynomial(k)))
    kernel = bound.function / polynomial
    ratio = _compute_term_ratio(kernel, k) if kernel.has(k) else None
    if ratio is None:
        return None
    series = _Series(bound, polynomial, kernel, ratio)
    return None if series.geometric_ratio is None and series.coefficient_ratio is None else rule(context, series)


def _make_sum_node(context: RuleContext, bound: BoundExpression) -> Node:
    constant, dependent = bound.function.as_independent(bound.variable, as_Add=False)
    body, index, lower, upper = map(context.bridge.to_node, bound._replace(function=dependent))
    assert isinstance(index, Symbol)
    return make_scaled_node(context, constant, Sum(body, index, lower, upper))


def _make_shifted_index(context: RuleContext, series: _Series, offset: sympy.Expr) -> sympy.Symbol:
    """Return j = k - `offset` for the index k of `series`, and append that substitution to `context.notes`."""
    k = series.bound.variable
    to_node = context.bridge.to_node
    j = context.bridge.make_variable(context.make_variable("jlqr", to_node(k), to_node(series.kernel)), integer=True)
    context.notes.append(make_equation(to_node(k), to_node(j + offset)))
    return j


def _make_falling_factorial(k: sympy.Expr, order: int) -> sympy.Expr:
    return sympy.Mul(*(k - offset for offset in range(order)))


def _get_falling_factorial_order(series: _Series) -> int | None:
    """Return r if the polynomial of `series` is k(k - 1)...(k - r + 1), and otherwise None."""
    k = series.bound.variable
    order = int(sympy.degree(series.polynomial, k))
    return order if sympy.expand(series.polynomial - _make_falling_factorial(k, order)) == 0 else None


def _write_out_terms(_context: RuleContext, node: Sum) -> Node | None:
    if not (isinstance(node.lower, Number) and isinstance(node.upper, Number)):
        return None
    values = range(int(node.lower.value), int(node.upper.value) + 1)
    if len(values) > MAX_WRITTEN_TERMS:
        return None
    return make_sum(substitute(node.body, {node.index: make_number(value)}) for value in values)


def _start_at_zero(context: RuleContext, series: _Series) -> Node | None:
    function, k, lower, upper = series.bound
    if lower == 0 or series.geometric_ratio is None:
        return None
    j = _make_shifted_index(context, series, lower)
    return _make_sum_node(context, BoundExpression(function.subs(k, j + lower), j, sympy.S.Zero, upper))


def _expand_in_falling_factorials(context: RuleContext, series: _Series) -> Node | None:
    """Write the polynomial of `series` in falling factorials, as k² = k(k - 1) + k, which cancel against the kernel."""
    k = series.bound.variable
    if series.bound.lower != 0 or _get_falling_factorial_order(series) is not None:
        return None
    remainder = sympy.expand(series.polynomial)
    terms = []
    for order in range(sympy.degree(remainder, k), -1, -1):
        if (coefficient := remainder.coeff(k, order)) != 0:
            basis = _make_falling_factorial(k, order)
            remainder = sympy.expand(remainder - coefficient * basis)
            summation = _make_sum_node(context, series.bound._replace(function=basis * series.kernel))
            terms.append(make_scaled_node(context, sympy.factor(coefficient), summation))
    return make_sum(terms)


def _cancel_falling_factorial(context: RuleContext, series: _Series) -> Node | None:
    """Cancel k(k - 1)...(k - r + 1) against the k! of the kernel of `series`, and shift the index by r."""
    order, ratio, upper = _get_falling_factorial_order(series), series.coefficient_ratio, series.bound.upper
    if not order or ratio is None or series.bound.lower != 0:
        return None
    j = _make_shifted_index(context, series, sympy.Integer(order))
    if upper == sympy.oo:
        function = series.first_kernel_value * ratio**order * sympy.Mul(ratio**j, 1 / sympy.factorial(j))
    else:
        success, failure = _split_odds(context, ratio)
        constant = sympy.powsimp(series.first_kernel_value / failure**upper) * _make_falling_factorial(upper, order)
        term = sympy.binomial(upper - order, j) * success**j * failure ** (upper - order - j)
        function = constant * success**order * term
    return _make_sum_node(context, BoundExpression(function, j, sympy.S.Zero, upper - order))


def _split_odds(context: RuleContext, ratio: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """Return `(a, b)` with `ratio = a/b` and b not known to be negative in `context`."""
    numerator, denominator = sympy.fraction(ratio)
    if context.is_positive(-denominator):
        return -numerator, sympy.expand(-denominator)
    return numerator, denominator


def _sum_exponential_series(context: RuleContext, series: _Series) -> Node | None:
    ratio = series.coefficient_ratio
    if series.polynomial != 1 or ratio is None or series.bound.limits != (0, sympy.oo):
        return None
    return make_scaled_node(context, series.first_kernel_value, make_call("exp", context.bridge.to_node(ratio)))


def _apply_binomial_theorem(context: RuleContext, series: _Series) -> Node | None:
    ratio, (lower, upper) = series.coefficient_ratio, series.bound.limits
    if series.polynomial != 1 or ratio is None or lower != 0 or upper == sympy.oo:
        return None
    success, failure = _split_odds(context, ratio)
    to_node = context.bridge.to_node
    power = Power(Add((to_node(success), to_node(failure))), to_node(upper))
    return make_scaled_node(context, sympy.powsimp(series.first_kernel_value / failure**upper), power)


def _sum_geometric_series(context: RuleContext, series: _Series) -> Node | None:
    """Evaluate `series` by Σ k(k - 1)...(k - r + 1) q^k = r! q^r/(1 - q)^(r + 1), assuming |q| < 1 in `context`."""
    order, ratio = _get_falling_factorial_order(series), series.geometric_ratio
    if order is None or ratio is None or series.bound.lower != 0:
        return None
    context.require_positive(1 - ratio)
    context.require_positive(1 + ratio)
    value = series.first_kernel_value * sympy.factorial(order) * ratio**order / sympy.factor(1 - ratio) ** (order + 1)
    return context.bridge.to_node(value)


def _sum_with_sympy(context: RuleContext, node: Sum) -> Node | None:
    bound = convert_sum(context, node)
    if bound is None:
        return None
    value = sympy.summation(bound.function, (bound.variable, *bound.limits))
    if value.has(sympy.Sum, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan, sympy.I):
        return None
    return context.bridge.to_node(sympy.factor(value))


def _restrict_to_indicator(context: RuleContext, node: Sum) -> Node | None:
    """Rewrite `node` without a factor that compares its index with an integer, by narrowing its limits in `context`."""
    term = context.normalizer.to_term(node.body)
    for base, _ in term.powers:
        match base, node.lower:
            case BuiltinCall("indicator", (Relation(node.index, operator, Number(bound)),)), Number(lower) if (
                bound.denominator == 1 and operator in _INDEX_OFFSETS
            ):
                body = term.remove_factors(base).to_node()
                first_offset, last_offset = _INDEX_OFFSETS[operator]
                first = lower if first_offset is None else max(lower, bound + first_offset)
                if node.upper != INFINITY and (last_offset is None or bound + last_offset > lower):
                    return None  # the bound may lie past the upper limit
                if last_offset is None:
                    return Sum(body, node.index, make_number(first), INFINITY)
                last = bound + last_offset
                return Sum(body, node.index, make_number(first), make_number(last)) if first <= last else ZERO
    return None


SERIES_RULES = (
    Rule("indicator_range", Sum, _restrict_to_indicator),
    Rule("write_out_terms", Sum, _write_out_terms, shows_substitution=True),
    Rule("shift_index", Sum, partial(_apply_to_series, _start_at_zero)),
    Rule("falling_factorials", Sum, partial(_apply_to_series, _expand_in_falling_factorials)),
    Rule("cancel_factorial", Sum, partial(_apply_to_series, _cancel_falling_factorial)),
    Rule("exponential_series", Sum, partial(_apply_to_series, _sum_exponential_series), shows_substitution=True),
    Rule("binomial_theorem", Sum, partial(_apply_to_series, _apply_binomial_theorem), shows_substitution=True),
    Rule("geometric_series", Sum, partial(_apply_to_series, _sum_geometric_series), shows_substitution=True),
    Rule("computer_algebra_value", Sum, _sum_with_sympy),
)
