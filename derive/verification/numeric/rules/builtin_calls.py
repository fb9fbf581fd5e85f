"""The rule for calls of built-in functions. Scalar functions come from their `FunctionSpec`."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, partial, reduce
from statistics import median

from derive.expression import decimal_math
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.functions.spec import FunctionSpec
from derive.expression.nodes import BuiltinCall, Node, Symbol, make_dummy
from derive.verification.errors import NUMBER_TOO_LARGE, DomainError, UnsupportedError
from derive.verification.numeric import decimal_matrix
from derive.verification.numeric.decimal_matrix import ONE, ZERO, Array, Value, combine_elements, map_elements
from derive.verification.numeric.environment import Bindings, Frame, RuleTable
from derive.verification.numeric.rules import branches

RULES = RuleTable()
_MAX_ONES_LENGTH = 1000
_PASS_COUNT = 2
_ORDER_STATISTICS = frozenset(("min", "max", "median"))
# Each is monotonic, and its argument reaches the end of the principal range where the given value vanishes.
_PRINCIPAL_RANGE_SWITCHES: dict[str, Callable[[Decimal], Decimal]] = {
    "asin": lambda x: 1 - x * x,
    "acos": lambda x: 1 - x * x,
    "acosh": lambda x: x - 1,
    "atan": lambda x: 1 / (1 + x * x),
}
BRANCH_CUT_FUNCTIONS = frozenset(("sqrt", *_PRINCIPAL_RANGE_SWITCHES))


def make_domain_error(error: decimal_math.UndefinedValueError, subexpression: Node) -> DomainError:
    """Return the `DomainError` for `error`, which arose in evaluating `subexpression`."""
    if isinstance(error, decimal_math.ArgumentOverflowError):
        return DomainError(NUMBER_TOO_LARGE, subexpression)
    return DomainError(subexpression=subexpression)


@RULES.register(BuiltinCall)
def _evaluate_builtin_call(node: BuiltinCall, frame: Frame, bindings: Bindings) -> Value:
    if frame.context.switching_values is not None:  # every switch must be logged
        return _compute_builtin_call(node, frame, bindings)
    return frame.evaluate_cached(node, bindings, _compute_builtin_call)


def _compute_builtin_call(node: BuiltinCall, frame: Frame, bindings: Bindings) -> Value:
    if node.function == "indicator":
        return branches.evaluate_truth(node.arguments[0], frame, bindings)
    if node.function == "columns":
        return decimal_matrix.join_blocks([[frame.evaluate(column, bindings) for column in node.arguments]])
    if (spec := FUNCTION_SPECS.get(node.function)) is None:
        raise UnsupportedError(f"{node.function} cannot be computed")
    arguments = [frame.evaluate(argument, bindings) for argument in node.arguments]
    if spec.name in _ORDER_STATISTICS and len(arguments) == 1 and isinstance(arguments[0], Decimal):
        raise UnsupportedError(f"it does not say what the {spec.name} is taken over")
    if spec.name == "norm" and isinstance(arguments[0], Array) and not arguments[0].is_vector:
        frame.context.record_ambiguity("the norm of a matrix may be the spectral one")
    frame.context.charge_array_cost(arguments, _PASS_COUNT)
    if frame.point.is_simple or frame.context.switching_values is not None:
        _record_switches(node, spec, arguments, frame)
    try:
        return _apply_function(spec, arguments)
    except decimal_math.UndefinedValueError as error:
        raise make_domain_error(error, node) from None


def _apply_function(spec: FunctionSpec, arguments: Sequence[Value]) -> Value:
    if len(arguments) == 1 and spec.name in ARRAY_FUNCTIONS:
        if spec.name == "det":
            return decimal_matrix.compute_determinant(arguments[0])
        return ARRAY_FUNCTIONS[spec.name](decimal_matrix.to_array(arguments[0]))
    if spec.evaluate_decimal is None or (len(arguments) != spec.arity and not spec.is_variadic):
        raise UnsupportedError(f"{spec.name} cannot be computed with {len(arguments)} arguments")
    if spec.arity == 1:
        return map_elements(spec.evaluate_decimal, arguments[0])
    return reduce(partial(combine_elements, spec.evaluate_decimal), arguments)


def _record_switches(node: BuiltinCall, spec: FunctionSpec, arguments: Sequence[Value], frame: Frame) -> None:
    if spec.name == "sqrt":
        branches.record_radicand(node, node.arguments[0], arguments[0], frame)
    elif spec.name in _PRINCIPAL_RANGE_SWITCHES:
        branches.record_switch(node, map_elements(_PRINCIPAL_RANGE_SWITCHES[spec.name], arguments[0]), frame)
    elif spec.get_switching_expressions and len(arguments) >= spec.arity:
        parameters, expressions = _get_switching_expressions(spec.name, len(arguments))
        for expression in expressions:
            value = frame.evaluate(expression, dict(zip(parameters, arguments, strict=True)))
            branches.record_switch(BuiltinCall(spec.name, (*node.arguments, expression)), value, frame)
            if frame.point.is_simple:
                branches.reject_nonsmooth_point(value)


@cache
def _get_switching_expressions(name: str, argument_count: int) -> tuple[tuple[Symbol, ...], tuple[Node, ...]]:
    """Return `argument_count` placeholder parameters for the function `name`, and its switching expressions in them."""
    parameters = tuple(make_dummy("parameter", str(index)) for index in range(argument_count))
    get_expressions = FUNCTION_SPECS[name].get_switching_expressions
    assert get_expressions is not None
    return parameters, get_expressions(*parameters)


def _compute_euclidean_norm(array: Array) -> Decimal:
    return decimal_matrix.compute_dot_product(array.elements, array.elements).sqrt()


def _compute_two_norm(array: Array) -> Decimal:
    if not array.is_vector:
        raise UnsupportedError("the spectral norm of a matrix is not computed")
    return _compute_euclidean_norm(array)


def _compute_softmax(logits: Array) -> Value:
    """Return the softmax of the vector `logits`, or of each row of a matrix."""
    elements: list[Decimal] = []
    for row in [logits.elements] if logits.is_vector else logits.get_rows():
        total = sum(exponentials := list(map(decimal_math.exp, row)), ZERO)
        elements += (exponential / total for exponential in exponentials)
    return decimal_matrix.make_value(*logits.shape, elements)


def _get_diagonal(matrix: Array) -> list[Decimal]:
    return decimal_matrix.to_square_matrix(matrix).elements[:: matrix.column_count + 1]


def _convert_diagonal(array: Array) -> Value:
    if array.is_vector:
        return decimal_matrix.make_diagonal(array.elements) if len(array.elements) > 1 else array.elements[0]
    return Array(array.row_count, 1, _get_diagonal(array))


def _make_ones(size: Array) -> Value:
    if not 1 <= (length := int(size.elements[0])) <= _MAX_ONES_LENGTH:
        raise UnsupportedError("a vector of ones has no usable size")
    return decimal_matrix.make_value(length, 1, [ONE] * length)


ARRAY_FUNCTIONS: dict[str, Callable[[Array], Value]] = {
    "norm": _compute_euclidean_norm,
    "norm2": _compute_two_norm,
    "norm1": lambda array: sum(map(abs, array.elements), ZERO),
    "total": lambda array: sum(array.elements, ZERO),
    "trace": lambda array: sum(_get_diagonal(array), ZERO),
    "max": lambda array: max(array.elements),
    "min": lambda array: min(array.elements),
    "median": lambda array: median(array.elements),
    "det": decimal_matrix.compute_determinant,
    "softmax": _compute_softmax,
    "log_softmax": lambda array: map_elements(decimal_math.log, _compute_softmax(array)),
    "diag": _convert_diagonal,
    "ones": _make_ones,
}
