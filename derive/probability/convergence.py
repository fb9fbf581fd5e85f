"""Proofs that an integral or a series diverges."""

import sympy

from derive.expression.binders.integral import Integral
from derive.expression.binders.summation import Sum
from derive.expression.nodes import Node
from derive.probability.bound_expression import BoundExpression, convert_bound_expression
from derive.probability.context import RuleContext
from derive.probability.integration import find_antiderivative, find_singular_points
from derive.probability.series import convert_sum


def find_divergence_point(context: RuleContext, node: Integral | Sum) -> Node | None:
    """Return a value of the bound variable near which `node` provably diverges in `context`, or else None."""
    if isinstance(node, Sum):
        series = convert_sum(context, node)
        return node.upper if series and series.upper == sympy.oo and _is_divergent_series(series) else None
    integral = convert_bound_expression(context, node.body, node.variable, node.lower, node.upper)
    if integral is None:
        return None
    approaches = [(integral.upper, "-"), (integral.lower, "+")]
    for point in find_singular_points(context, integral) or ():
        if context.is_positive(point - integral.lower) and context.is_positive(integral.upper - point):
            approaches += [(point, "+"), (point, "-")]
    for point, side in approaches:
        if _dominates_reciprocal(integral, point, side):
            return context.bridge.to_node(point)
    antiderivative = find_antiderivative(integral)
    if antiderivative is None:
        return None
    for point, side in approaches:
        limit = sympy.limit(antiderivative, integral.variable, point, side)
        if limit.is_infinite or isinstance(limit, sympy.AccumBounds):
            return context.bridge.to_node(point)
    return None


def _dominates_reciprocal(bound: BoundExpression, point: sympy.Expr, side: str) -> bool:
    """Return whether `bound` diverges as its variable approaches `point` from `side`, by the limit comparison test.

    The comparison function is 1/x at infinity and 1/(x - `point`) elsewhere.
    """
    distance = bound.variable if point.is_infinite else bound.variable - point
    limit = sympy.limit(distance * bound.function, bound.variable, point, side)
    return not limit.has(sympy.AccumBounds, sympy.Limit) and bool(limit.is_extended_nonzero)


def _is_divergent_series(series: BoundExpression) -> bool:
    summation = sympy.Sum(series.function, (series.variable, *series.limits))
    return not summation.free_symbols and summation.is_convergent() == sympy.false
