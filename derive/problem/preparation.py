"""From a formula to its classified `Statements`, with functions expanded and undeclared shapes inferred."""

import re
from contextlib import suppress
from dataclasses import replace

from derive.algebra.distributions import DISTRIBUTIONS, find_distribution
from derive.algebra.log_expansion import expand_logarithm
from derive.errors import InputError
from derive.expression.nodes import BuiltinCall, Mean, Node, Symbol, Transpose, make_equation
from derive.expression.probability_nodes import Density, Distribution
from derive.expression.scope import Shape
from derive.expression.traversal import find_nodes, replace_outermost, transform, walk
from derive.parsing.diagnostics import make_formula_error
from derive.parsing.identity import IDENTITY_SYMBOL, resolve_identity
from derive.parsing.plain.parser import parse_plain_untyped
from derive.printing import format_unicode
from derive.problem.array_shapes import infer_array_shapes
from derive.problem.formula_parsing import is_plain_notation, merge_equality_chains, parse_formula
from derive.problem.index_origin import shift_zero_based_sums
from derive.problem.likelihood import get_density_spec
from derive.problem.mean_bars import expand_mean_bars
from derive.problem.questions import restate_questions
from derive.problem.statements import Statements, classify_statements
from derive.problem.user_functions import expand_user_functions
from derive.suggestions import format_suggestion

_COVARIANCE_NAMES = ("Sigma", "Σ")  # symmetric by convention, unless they are declared
# Any plain formula with an array operation matches, so the others are parsed only once.
_ARRAY_OPERATION = re.compile(
    r"[@‖ᵀ]|[.^]T|\|\||(norm1?|tr|trace|det|inv|softmax|diag|median) *\(|Normal|MVN|N *\(|Cat"
)


def parse_statements(formula: object) -> Statements:
    """Return the classified statements of `formula`, which is text or a SymPy expression."""
    if isinstance(formula, str) and is_plain_notation(formula):
        shapes = _infer_plain_shapes(formula) if _ARRAY_OPERATION.search(formula) else {}
        statements = _prepare_statements(parse_formula(formula, shapes))
    else:
        statements = _prepare_statements(parse_formula(formula))
        shapes = infer_array_shapes(statements)
    statements.shapes |= shapes
    statements.inferred_shapes = list(shapes)
    statements.conditions += (
        make_equation(symbol, Transpose(symbol))
        for symbol, shape in shapes.items()
        if symbol.text in _COVARIANCE_NAMES and len(shape) == 2 and shape[0] == shape[1]
    )
    if statements.shapes and IDENTITY_SYMBOL not in (*statements.definitions, *statements.known):
        _resolve_identities(statements)
    return statements


def _infer_plain_shapes(formula: str) -> dict[Symbol, Shape]:
    with suppress(InputError):  # the parse with shapes reports it, or does not have it
        return infer_array_shapes(_prepare_statements(merge_equality_chains(parse_plain_untyped(formula))))
    return {}


def _prepare_statements(statement_nodes: list[Node]) -> Statements:
    statement_nodes = [
        _expand_densities(transform(node, _resolve_distribution))
        if any(isinstance(part, Distribution) for part in walk(node))
        else node
        for node in statement_nodes
    ]
    statements = classify_statements(shift_zero_based_sums(restate_questions(expand_mean_bars(statement_nodes))))
    statements.has_mean_bars = any(find_nodes(node, Mean) for node in statement_nodes)
    expand_user_functions(statements)
    return statements


def _resolve_distribution(node: Node) -> Node:
    """Return `node`, under its canonical name if it is a distribution. Raise `InputError` for an invalid one."""
    if not isinstance(node, Distribution):
        return node
    spec = find_distribution(node.name)
    if spec is None:
        remedy = (
            format_suggestion(node.name.capitalize(), DISTRIBUTIONS) + " A density may also be typed out after the ~."
        )
        raise make_formula_error(f"there is no distribution {node.name!r}", remedy)
    if len(node.arguments) != len(spec.parameter_names):
        cause = f"{format_unicode(node)} has the wrong number of arguments"
        raise make_formula_error(cause, f"Write {spec.name}({', '.join(spec.parameter_labels)}).")
    return Distribution(spec.name, node.arguments)


def _expand_densities(root: Node) -> Node:
    """Return `root` with each density of a named distribution, or its logarithm, as a formula."""

    def expand_density(node: Node) -> Node | None:
        match node:
            case BuiltinCall("log", (Density() as density,)):
                return expand_logarithm(_expand_densities(density))
            case Density(Distribution() as distribution, point):
                return get_density_spec(distribution).make_density(point, distribution.arguments)
        return None

    return replace_outermost(root, expand_density)


def _resolve_identities(statements: Statements) -> None:
    scope = statements.make_scope()
    for symbol, definition in statements.definitions.items():
        statements.definitions[symbol] = replace(definition, body=resolve_identity(definition.body, scope))
    statements.subject = resolve_identity(statements.subject, scope)
    statements.conditions = [resolve_identity(condition, scope) for condition in statements.conditions]
