"""The domain on which the expressions of a problem are defined."""

from collections.abc import Iterator
from dataclasses import replace

from derive.algebra.log_expansion import expand_logarithm
from derive.algebra.normalization import TermNormalizer
from derive.algebra.sign_analysis import ANY, NONPOSITIVE, POSITIVE, SignAnalyzer
from derive.expression import nodes
from derive.expression.binders.base import IndexBinder
from derive.expression.binders.product import Product
from derive.expression.constructors import make_difference
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.functions.spec import NONNEGATIVE_REALS, POSITIVE_REALS
from derive.expression.nodes import Node, Relation, Symbol
from derive.expression.traversal import count_nodes, get_free_symbols, walk
from derive.parsing.diagnostics import make_formula_error
from derive.printing import format_unicode
from derive.problem.types import Problem


def walk_problem(problem: Problem) -> Iterator[Node]:
    """Yield every subexpression of the definitions and the objective of `problem`."""
    for tree in (*(definition.body for definition in problem.scope.definitions.values()), problem.objective):
        yield from walk(tree)


def infer_domain(problem: Problem) -> tuple[Relation, ...]:
    """Return the conditions of `problem`, stated or required by its functions, without the evident ones.

    Raise `InputError` if one of them can never hold.
    """
    candidates = dict.fromkeys((*problem.scope.conditions, *_iterate_positivity_conditions(problem)))
    normalizer = TermNormalizer(replace(problem.scope, conditions=()))
    conditions: list[Relation] = []
    for condition in sorted(candidates, key=count_nodes):
        signs = ANY
        if condition.operator in ("<", ">"):
            sides = (
                (condition.left, condition.right) if condition.operator == ">" else (condition.right, condition.left)
            )
            signs = SignAnalyzer(normalizer, tuple(conditions))(normalizer.normalize(make_difference(*sides)))
        if signs <= NONPOSITIVE:
            cause = f"it needs {format_unicode(condition)}, which is never so"
            raise make_formula_error(cause, "Check its logarithms, roots and arguments.")
        if signs != POSITIVE and get_free_symbols(condition):
            conditions.append(condition)
    return tuple(conditions)


def _iterate_positivity_conditions(problem: Problem) -> Iterator[Relation]:
    parts = list(walk_problem(problem))
    indices = {part.index for part in parts if isinstance(part, IndexBinder)}
    for part in parts:
        match part:
            case Product() if problem.scope.depends_on(part, *problem.parameters):
                # It is differentiated through its logarithm, which takes each factor as positive.
                for call in walk(expand_logarithm(part)):
                    if isinstance(call, nodes.BuiltinCall) and call.function == "log":
                        yield Relation(call.arguments[0], ">", nodes.ZERO)
            case nodes.BuiltinCall(function, arguments) if function in FUNCTION_SPECS:
                for argument, interval in zip(arguments, FUNCTION_SPECS[function].domain, strict=False):
                    if interval in (POSITIVE_REALS, NONNEGATIVE_REALS):
                        yield Relation(_drop_positive_constants(argument), ">", nodes.ZERO)
            case nodes.Power(base, exponent) if not _is_integer(exponent, indices):
                yield Relation(base, ">", nodes.ZERO)


def _drop_positive_constants(node: Node) -> Node:
    """Return σ for `1/(sqrt(2*pi)*σ)`: a simpler expression with the sign of `node`, or else `node`."""
    if not isinstance(node, nodes.Multiply | nodes.Quotient):
        return node
    variable_parts = [part for part in node.get_children() if get_free_symbols(part)]
    constant_nodes = (inner for part in node.get_children() if part not in variable_parts for inner in walk(part))
    if len(variable_parts) != 1 or not all(map(_preserves_positivity, constant_nodes)):
        return node
    return _drop_positive_constants(variable_parts[0])


def _preserves_positivity(node: Node) -> bool:
    if isinstance(node, nodes.BuiltinCall):
        return node.function == "sqrt"
    return node != nodes.ZERO and isinstance(node, nodes.Number | nodes.Constant | nodes.Multiply | nodes.Quotient)


def _is_integer(node: Node, indices: set[Symbol]) -> bool:
    """Return whether `node` is built from integers and `indices` by addition and multiplication."""
    if isinstance(node, nodes.Negate | nodes.Add | nodes.Multiply):
        return all(_is_integer(child, indices) for child in node.get_children())
    return node in indices or (isinstance(node, nodes.Number) and node.value.denominator == 1)
