"""Rules for elements, substitutions and calls of user functions, whether they are defined or not."""

from collections.abc import Sequence
from decimal import Decimal, getcontext
from functools import lru_cache

from derive.expression.analysis import ElementKey, get_indexed_base
from derive.expression.constructors import make_column
from derive.expression.extended_nodes import InverseCall, Opaque, Substitution
from derive.expression.nodes import Derivative, Indexed, Node, Symbol, UserCall, make_dummy
from derive.expression.scope import Definition
from derive.verification.errors import DomainError, IndexRangeError, UnsupportedError
from derive.verification.numeric import decimal_matrix
from derive.verification.numeric.decimal_matrix import ONE, ZERO, Array, ScaledIdentity, Value, to_array
from derive.verification.numeric.environment import MAX_INDEX, Address, ArgumentReference, Bindings, Frame, RuleTable
from derive.verification.numeric.sample_point import get_component, get_random_bits, to_unit_fraction

RULES = RuleTable()
_GENERIC_FUNCTION_COST = 10
_MAX_SECANT_STEP_COUNT = 60
_INVERSE_GUARD_DIGITS = 6


@RULES.register(Indexed)
def _evaluate_indexed(node: Indexed, frame: Frame, bindings: Bindings) -> Value:
    if type(node.base) is Symbol and len(node.indices) == 1 and type(index := node.indices[0]) is Symbol:
        # x[i] within a sum over i is the commonest node, and its address is the same in every frame.
        row = bindings.get(index)
        if type(row) is Decimal and (address := _get_row_address(node.base, row, node.is_superscript)):
            return frame.read(address)
    if address := frame.resolve_address(node, bindings):
        return frame.read(address)
    indices = tuple(frame.evaluate_index(index, bindings) for index in node.indices)
    if isinstance(node.base, UserCall):
        definition = frame.context.scope.definitions.get(node.base.function)
        if definition and definition.indices:
            return _call_definition(node.base, definition, frame, bindings, indices)
    value = frame.evaluate(node.base, bindings)
    if isinstance(value, ScaledIdentity):
        return value.scale if len(set(indices)) == 1 else ZERO
    if isinstance(value, Decimal):
        raise IndexRangeError("an index is put on a single number")
    return decimal_matrix.get_element(value, indices)


@lru_cache(maxsize=4096)
def _get_row_address(array: Symbol, row: Decimal, is_superscript: bool) -> Address | None:
    """Return the address of element `row` of `array`, or None unless `row` is a valid index."""
    return Address(array, (int(row),), is_superscript) if abs(row) <= MAX_INDEX and row == int(row) else None


@RULES.register(Substitution)
def _evaluate_substitution(node: Substitution, frame: Frame, bindings: Bindings) -> Value:
    return _bind_arguments(node.variables, node.values, node.body, frame, bindings).evaluate(node.body, bindings)


@RULES.register(UserCall)
def _evaluate_user_call(node: UserCall, frame: Frame, bindings: Bindings) -> Value:
    if definition := frame.context.scope.definitions.get(node.function):
        return _call_definition(node, definition, frame, bindings)
    if not node.prime_count:
        frame.context.record_ambiguity(f"{node.function.text} has no definition")
        arguments = [frame.evaluate(argument, bindings) for argument in node.arguments]
        return call_generic_function(node.function, arguments, frame)
    parameters = tuple(make_dummy("argument", str(index)) for index in range(len(node.arguments)))
    body = _make_derivative(UserCall(node.function, parameters), parameters, node.prime_count, uses_nabla=True)
    return _bind_arguments(parameters, node.arguments, body, frame, bindings).evaluate(body)


@RULES.register(Opaque)
def _evaluate_opaque(node: Opaque, frame: Frame, bindings: Bindings) -> Value:
    frame.context.record_ambiguity(f"the notation {node.text} is not understood")
    arguments = [frame.evaluate(argument, bindings) for argument in node.arguments]
    return call_generic_function(get_opaque_symbol(node), arguments, frame)


def get_opaque_symbol(node: Opaque) -> Symbol:
    """Return the symbol of the generic function that stands for `node`."""
    return make_dummy("opaque", node.text)


@RULES.register(InverseCall)
def _evaluate_inverse_call(node: InverseCall, frame: Frame, bindings: Bindings) -> Value:
    """Solve f(x) = y by the secant method, where `node` is f⁻¹(y) in `frame` with `bindings`."""
    if len(node.arguments) != 1:
        raise UnsupportedError(f"the inverse of {node.function.text} has more than one argument")
    frame.context.record_ambiguity(f"{node.function.text} may have more than one inverse")
    target = frame.evaluate_scalar(node.arguments[0], bindings)
    unknown = make_dummy("argument", "inverse")
    call = UserCall(node.function, (unknown,))

    def compute_residual(value: Decimal) -> Decimal:
        return frame.evaluate_scalar(call, {unknown: value}) - target

    tolerance = ONE.scaleb(_INVERSE_GUARD_DIGITS - getcontext().prec) * (1 + abs(target))
    previous, current = Decimal("0.5"), Decimal("0.6")
    previous_residual = compute_residual(previous)
    for _ in range(_MAX_SECANT_STEP_COUNT):
        try:
            residual = compute_residual(current)
        except DomainError:
            current = (previous + current) / 2
            continue
        if abs(residual) <= tolerance:
            return current
        if residual == previous_residual:
            break
        step = residual * (current - previous) / (residual - previous_residual)
        previous, previous_residual, current = current, residual, current - step
    raise DomainError(f"the inverse of {node.function.text} was not found", node.arguments[0])


def _call_definition(
    node: UserCall, definition: Definition, frame: Frame, bindings: Bindings, indices: tuple[int, ...] = ()
) -> Value:
    parameters = definition.arguments
    if len(parameters) != len(node.arguments) or len(definition.indices) != len(indices):
        raise UnsupportedError(f"{node.function.text} is not called as it was defined")
    callee = _bind_arguments(parameters, node.arguments, definition.body, frame, bindings)
    index_bindings = dict(zip(definition.indices, map(Decimal, indices), strict=True))
    if not node.prime_count:
        if callee is frame:  # read it by name, so that a derivative with respect to that name perturbs it
            return frame.read(Address(node.function, indices))
        return callee.evaluate(definition.body, index_bindings)
    derivative = _make_derivative(definition.body, parameters, node.prime_count)
    argument = callee.evaluate(parameters[0]) if len(parameters) == 1 else None
    if isinstance(argument, Array) and isinstance(callee.evaluate(definition.body), Array):
        # The function acts on each element, and so does its derivative.
        return decimal_matrix.map_elements(
            lambda element: callee.bind_symbol(parameters[0], element).evaluate_scalar(derivative), argument
        )
    return callee.evaluate(derivative, index_bindings)


def _make_derivative(body: Node, parameters: Sequence[Symbol], order: int, uses_nabla: bool = False) -> Derivative:
    variable = parameters[0] if len(parameters) == 1 else make_column(parameters)
    return Derivative(body, (variable,) * order, uses_nabla)


def _bind_arguments(
    parameters: Sequence[Node], arguments: Sequence[Node], body: Node, frame: Frame, bindings: Bindings
) -> Frame:
    """Return a frame for `body` in which `parameters` have the values of `arguments` in `frame` with `bindings`."""
    values: dict[ElementKey, Value | ArgumentReference] = {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        if parameter == argument and parameter not in bindings:
            continue
        if not (target := frame.resolve_address(parameter, bindings)):
            raise UnsupportedError("a value is given to something that is not a name")
        value = values[target.key] = frame.evaluate(argument, bindings)
        if (
            isinstance(value, Decimal)
            and argument not in bindings
            and not _is_used_unindexed(target.symbol, body)
            and (source := frame.resolve_address(argument, bindings))
        ):
            values[target.key] = ArgumentReference(frame, source)
    return frame.bind(values)


@lru_cache(maxsize=1024)
def _is_used_unindexed(symbol: Symbol, node: Node) -> bool:
    """Return whether `node` uses `symbol` other than by indexing it or by passing it to a function."""
    if isinstance(node, Indexed) and get_indexed_base(node) == symbol:
        return False
    children = (
        [part for part in node.arguments if part != symbol] if isinstance(node, UserCall) else node.get_children()
    )
    return node == symbol or any(_is_used_unindexed(symbol, child) for child in children)


def call_generic_function(function: Symbol, arguments: Sequence[Value], frame: Frame) -> Value:
    """Return the value at `arguments` of a random smooth function, seeded by `frame`, for the undefined `function`.

    It is a convex combination of three sampled values, so it stays within the range stated for `function`.
    """
    inputs = [element for argument in arguments for element in to_array(argument).elements]
    frame.context.charge(_GENERIC_FUNCTION_COST + 2 * len(inputs))
    point = frame.point
    if function in frame.context.invertible_functions and len(inputs) == 1:
        return inputs[0] ** 3 / 8 + inputs[0] * (1 + to_unit_fraction(get_random_bits(point.seed, (function, ()))))
    first, second = (
        decimal_matrix.compute_dot_product(coefficients, [ONE, *inputs])
        for coefficients in _draw_coefficients(point.seed, function, len(inputs))
    )
    weights = [ONE, first * first, second * second]
    base, subscripts = Address(function).key
    shape = frame.evaluate_shape(frame.context.scope.shapes.get(function, ()))
    elements = []
    for indices in decimal_matrix.list_element_indices(*shape):
        vertices = [
            point.get_value((get_component(base, index), subscripts + indices)) for index in range(len(weights))
        ]
        elements.append(decimal_matrix.compute_dot_product(weights, vertices) / sum(weights))
    return decimal_matrix.make_value(*shape, elements)


@lru_cache(maxsize=1024)
def _draw_coefficients(seed: int, function: Symbol, input_count: int) -> tuple[list[Decimal], ...]:
    """Return the coefficients of two affine functions of `input_count` inputs, drawn for `function` and `seed`."""
    return tuple(
        [2 * to_unit_fraction(get_random_bits(seed, (function, (form, index)))) - 1 for index in range(input_count + 1)]
        for form in range(2)
    )
