"""Compares two optimisation problems through their objectives, since neither is solved."""

from collections.abc import Iterator

from derive.checker.resolution.query_builder import Reading
from derive.expression.constructors import make_difference
from derive.expression.extended_nodes import Optimum, Substitution
from derive.expression.nodes import Negate, Node, Quotient, Symbol, make_call


def iterate_equivalent_objectives(left: Optimum, right: Optimum) -> Iterator[Reading]:
    """Yield equations, each of which implies that the arguments of the optima `left` and `right` are the same.

    That is so if one objective, or its logarithm, is a positive multiple of the other plus a constant.
    """
    variables = left.variables or right.variables
    symbols = tuple(variable for variable in variables if isinstance(variable, Symbol))
    is_comparable = left.kind.startswith("arg") and right.kind.startswith("arg") and right.variables in (variables, ())
    if not (is_comparable and symbols and symbols == variables):
        return
    first, second = left.body, right.body
    for pair in ((first, second), (make_call("log", first), second), (first, make_call("log", second))):
        left_ratio, right_ratio = (_make_difference_ratio(objective, symbols) for objective in pair)
        yield Reading(left_ratio, right_ratio if left.kind == right.kind else Negate(right_ratio))


def _make_difference_ratio(objective: Node, variables: tuple[Symbol, ...]) -> Node:
    """Return (f(a) − f(x)) / |f(b) − f(x)| for the `objective` f of `variables` x, and two further points a and b.

    Two objectives have the same ratio exactly if one is a positive multiple of the other plus a constant.
    """
    points = (tuple(Symbol(f"{x.text} at {label}", x.accent, x.font) for x in variables) for label in "ab")
    near, far = (make_difference(Substitution(objective, variables, point), objective) for point in points)
    return Quotient(near, make_call("abs", far))
