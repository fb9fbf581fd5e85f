"""Validation of the expressions of a problem."""

from derive.algebra.normalization import TermNormalizer
from derive.expression import nodes
from derive.expression.binders.limit import Limit
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.functions.spec import FunctionKind
from derive.expression.index_ranges import collect_references
from derive.expression.nodes import Node, Symbol
from derive.expression.probability_nodes import Probability
from derive.expression.scope import Scope
from derive.expression.traversal import walk
from derive.parsing.diagnostics import make_formula_error
from derive.printing import format_unicode
from derive.problem.domain import walk_problem
from derive.problem.types import Problem
from derive.shapes.inference import DECLARE_SHAPES_REMEDY, ShapeError, infer_shape

# The functions that users may apply only to an array. A sum of one number is harmless, and `ones` takes a size.
_ARRAY_FUNCTIONS = frozenset(
    name for name, spec in FUNCTION_SPECS.items() if spec.kind in (FunctionKind.REDUCTION, FunctionKind.ARRAY)
) - {"ones", "total", "columns"}
_UNSUPPORTED_NODES = (nodes.Derivative, nodes.Differential, Limit, nodes.Mean, nodes.Matrix, nodes.RealSpace)


def validate_objective(problem: Problem, allow_vector: bool = False) -> None:
    """Raise `InputError` unless `problem.objective` is a well-formed scalar, or with `allow_vector` a vector."""
    normalizer = TermNormalizer(problem.scope)
    parts = [*walk_problem(problem), *(part for constraint in problem.constraints for part in walk(constraint))]
    try:
        for part in parts:
            if not (allow_vector and part is problem.objective and isinstance(part, nodes.Matrix)):
                _validate_node(part, normalizer)
        _validate_indexed_definitions(problem, parts)
        for definition in problem.scope.definitions.values():
            normalizer.normalize(definition.body)  # raises on a division by zero or a huge power
        for constraint in problem.constraints:
            infer_shape(constraint, problem.scope)
        normalizer.normalize(problem.objective)
        shape = normalizer.get_shape(problem.objective)
    except ShapeError as error:
        raise make_formula_error(error.cause, error.remedy) from None
    is_vector_function = allow_vector and len(shape) == 1 and not (problem.sense or problem.constraints)
    if shape and not is_vector_function:
        cause = "the objective is a vector or matrix, not one number"
        raise make_formula_error(cause, "Put sum(...) or norm(...) round it.")


def validate_value(expression: Node, scope: Scope) -> None:
    """Raise `InputError` unless `expression`, whose value is asked for, is well formed in `scope`."""
    normalizer = TermNormalizer(scope)
    try:
        infer_shape(expression, scope)
        for part in walk(scope.inline_definitions(expression)):
            if not isinstance(part, nodes.Matrix | nodes.Derivative):
                _validate_node(part, normalizer)
    except ShapeError as error:
        raise make_formula_error(error.cause, error.remedy) from None


def _validate_node(node: Node, normalizer: TermNormalizer) -> None:
    match node:
        case nodes.Transpose(operand):
            _require_array(node, operand, normalizer)
        case nodes.BuiltinCall(function, (operand,)) if function in _ARRAY_FUNCTIONS:
            _require_array(node, operand, normalizer)
            if function == "diag" and len(normalizer.get_shape(operand)) > 1:
                raise make_formula_error("diag takes a vector, not a matrix", "Apply it to one row: Z[i].")
        case nodes.Indexed(base) if not isinstance(base, Symbol):
            cause = f"only a name can take an index, not {format_unicode(base)}"
            raise make_formula_error(cause, "Name it first, or index its parts.")
        case nodes.UserCall(function):
            name = format_unicode(function)
            raise make_formula_error(f"{name} is not defined", f"Define it first: {name}(u) = ...; ...")
        case Probability():
            remedy = "Declare its variables, and ask for it alone, as in: x ~ Exponential(r); P(x > 1)"
            raise make_formula_error(f"the probability {format_unicode(node)} has no formula", remedy)
        case _ if isinstance(node, _UNSUPPORTED_NODES) or node == Symbol("."):
            cause = f"{format_unicode(node)} cannot be part of a formula"
            raise make_formula_error(cause, "Write it out with sums and functions.")


def _require_array(node: Node, operand: Node, normalizer: TermNormalizer) -> None:
    if not any(map(normalizer.get_shape, collect_references(operand))):
        raise make_formula_error(f"{format_unicode(node)} needs a vector or a matrix", DECLARE_SHAPES_REMEDY)


def _validate_indexed_definitions(problem: Problem, parts: list[Node]) -> None:
    for symbol, definition in problem.scope.definitions.items():
        if not definition.indices:
            continue
        indexed_count = sum(isinstance(part, nodes.Indexed) and part.base == symbol for part in parts)
        if parts.count(symbol) != indexed_count:
            name = format_unicode(symbol)
            raise make_formula_error(f"{name} is used without its index", f"Write {name}[i].")
