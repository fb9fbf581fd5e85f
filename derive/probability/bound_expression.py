"""An integrand or a summand with its variable and limits, converted for the rules that use SymPy."""

from typing import NamedTuple

import sympy

from derive.expression.nodes import (
    Multiply,
    Negate,
    Node,
    Symbol,
)
from derive.expression.traversal import get_free_symbols
from derive.probability.context import RuleContext


class BoundExpression(NamedTuple):
    """An integrand or summand `function` of `variable`, which ranges from `lower` to `upper`, in SymPy."""

    function: sympy.Expr
    variable: sympy.Symbol
    lower: sympy.Expr
    upper: sympy.Expr

    @property
    def limits(self) -> tuple[sympy.Expr, sympy.Expr]:
        """The pair of `lower` and `upper`."""
        return self.lower, self.upper


def convert_bound_expression(
    context: RuleContext, body: Node, symbol: Symbol, lower: Node, upper: Node, *, is_integer: bool = False
) -> BoundExpression | None:
    """Return `body` as a SymPy function of `symbol` from `lower` to `upper`, over the integers if `is_integer`.

    Return None if `body` is an array, or if `symbol` occurs in a part that `context.bridge` keeps opaque.
    """
    bridge = context.bridge
    function, start, stop = (bridge(context.scope.inline_definitions(node)) for node in (body, lower, upper))
    opaque_nodes = [bridge.nodes_by_symbol[atom] for atom in function.free_symbols]
    if context.normalizer.get_shape(body) or any(
        node != symbol and symbol in get_free_symbols(node) for node in opaque_nodes
    ):
        return None
    if is_integer:
        variable = bridge.make_variable(symbol, integer=True)
    else:
        variable = make_real_variable(context, symbol, start, stop)
    return BoundExpression(function.xreplace({bridge(symbol): variable}), variable, start, stop)


def make_scaled_node(context: RuleContext, constant: sympy.Expr, node: Node) -> Node:
    """Return `constant · node`, omitting a factor of 1. `context.bridge` converts `constant`."""
    if constant.could_extract_minus_sign():
        return Negate(make_scaled_node(context, -constant, node))
    return node if constant == 1 else Multiply((context.bridge.to_node(constant), node))


def make_real_variable(context: RuleContext, symbol: Symbol, lower: sympy.Expr, upper: sympy.Expr) -> sympy.Symbol:
    """Return the variable of `context.bridge` for `symbol`, which is positive if it is so from `lower` to `upper`."""
    is_positive = all(limit == 0 or context.is_positive(limit) for limit in (lower, upper))
    return context.bridge.make_variable(symbol, **({"positive": True} if is_positive else {}))
