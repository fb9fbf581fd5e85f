"""Rules for literals, symbols and the arithmetic operators."""

import operator
from decimal import Decimal
from functools import reduce

from derive.expression import decimal_math, nodes
from derive.expression.extended_nodes import DotProduct, KroneckerProduct, PlusMinus
from derive.expression.traversal import get_free_symbols
from derive.verification.errors import DomainError, ShapeMismatchError, UnsupportedError
from derive.verification.numeric import decimal_matrix
from derive.verification.numeric.decimal_matrix import ONE, Array, ScaledIdentity, Value, to_scalar
from derive.verification.numeric.environment import Bindings, Frame, RuleTable
from derive.verification.numeric.rules.branches import ZERO_TOLERANCE, record_radicand
from derive.verification.numeric.rules.builtin_calls import make_domain_error

RULES = RuleTable()
_MATRIX_POWER_PASS_COUNT = 8
_PI = Decimal(
    "3.14159265358979323846264338327950288419716939937510582097494459230781640628620899862803482534211706798214808651"
)


@RULES.register(nodes.Number)
def _evaluate_number(node: nodes.Number, frame: Frame, bindings: Bindings) -> Value:
    value: Decimal | None = node.__dict__.get("_decimal")
    if value is None:
        numerator, denominator = node.value.as_integer_ratio()
        if denominator == 1:  # exact at every precision
            value = node.__dict__["_decimal"] = Decimal(numerator)
        else:
            value = Decimal(numerator) / denominator
    rounding_error = frame.context.rounding_error
    return value + rounding_error[1] if rounding_error and rounding_error[0] == node else value


@RULES.register(nodes.Constant)
def _evaluate_constant(node: nodes.Constant, frame: Frame, bindings: Bindings) -> Value:
    if node == nodes.INFINITY:
        raise UnsupportedError("infinity is not a number")
    return +_PI if node == nodes.PI else decimal_math.exp(ONE)


@RULES.register(nodes.Symbol)
def _evaluate_symbol(node: nodes.Symbol, frame: Frame, bindings: Bindings) -> Value:
    if bindings and (value := bindings.get(node)) is not None:
        return value
    if (value := frame.cache.get(node)) is None:
        value = frame.cache[node] = frame.read_symbol(node)
    return value


@RULES.register(nodes.Highlight, nodes.Alias)
def _evaluate_wrapper(node: nodes.Node, frame: Frame, bindings: Bindings) -> Value:
    return frame.evaluate(node.fields[-1], bindings)


@RULES.register(nodes.Identity)
def _evaluate_identity(node: nodes.Identity, frame: Frame, bindings: Bindings) -> Value:
    if node.size is None:
        return ScaledIdentity(ONE)
    size = frame.evaluate_dimension(node.size)
    return ScaledIdentity(ONE).to_array(size) if size > 1 else ONE


@RULES.register(nodes.Add)
def _evaluate_add(node: nodes.Add, frame: Frame, bindings: Bindings) -> Value:
    return decimal_matrix.sum_values([frame.evaluate(term, bindings) for term in node.terms])


@RULES.register(nodes.Negate)
def _evaluate_negate(node: nodes.Negate, frame: Frame, bindings: Bindings) -> Value:
    value = frame.evaluate(node.operand, bindings)
    return -value if isinstance(value, Decimal) else decimal_matrix.scale_value(-ONE, value)


@RULES.register(PlusMinus)
def _evaluate_plus_minus(node: PlusMinus, frame: Frame, bindings: Bindings) -> Value:
    """Evaluate `node` with `bindings`, using the sign that the seed of `frame` selects for all ± of a claim."""
    is_negative = bool(frame.point.seed % 2) != node.is_inverted
    return decimal_matrix.scale_value(-ONE if is_negative else ONE, frame.evaluate(node.operand, bindings))


@RULES.register(nodes.Multiply)
def _evaluate_multiply(node: nodes.Multiply, frame: Frame, bindings: Bindings) -> Value:
    factors = [frame.evaluate(factor, bindings) for factor in node.factors]
    try:
        return reduce(operator.mul, factors)
    except TypeError:  # not all are scalars
        frame.context.charge_array_cost(factors)
    if frame.context.is_elementwise:
        return reduce(_multiply_or_broadcast, factors)
    return decimal_matrix.multiply_chain(factors)


def _multiply_or_broadcast(left: Value, right: Value) -> Value:
    try:
        return decimal_matrix.multiply_values(left, right)
    except ShapeMismatchError:
        return decimal_matrix.combine_elements(operator.mul, left, right)


@RULES.register(DotProduct)
def _evaluate_dot_product(node: DotProduct, frame: Frame, bindings: Bindings) -> Value:
    def multiply_pair(left: Value, right: Value) -> Value:
        if isinstance(left, Array) and isinstance(right, Array) and left.column_count == right.column_count == 1:
            if frame.context.is_elementwise:
                return decimal_matrix.combine_elements(operator.mul, left, right)
            left = decimal_matrix.transpose_value(left)
        return decimal_matrix.multiply_values(left, right)

    factors = [frame.evaluate(factor, bindings) for factor in node.factors]
    frame.context.charge_array_cost(factors)
    return reduce(multiply_pair, factors)


@RULES.register(nodes.Hadamard)
def _evaluate_hadamard(node: nodes.Hadamard, frame: Frame, bindings: Bindings) -> Value:
    factors = [frame.evaluate(factor, bindings) for factor in node.factors]
    return reduce(lambda left, right: decimal_matrix.combine_elements(operator.mul, left, right), factors)


@RULES.register(KroneckerProduct)
def _evaluate_kronecker_product(node: KroneckerProduct, frame: Frame, bindings: Bindings) -> Value:
    product: Value = ONE
    for factor in node.factors:
        value = frame.evaluate(factor, bindings)
        element_count = len(decimal_matrix.list_elements(product)) * len(decimal_matrix.list_elements(value))
        frame.context.charge(element_count)
        product = decimal_matrix.compute_kronecker_product(product, value)
    return product


@RULES.register(nodes.Quotient)
def _evaluate_quotient(node: nodes.Quotient, frame: Frame, bindings: Bindings) -> Value:
    numerator = frame.evaluate(node.numerator, bindings)
    denominator = frame.evaluate(node.denominator, bindings)
    if not isinstance(denominator, Decimal):
        return decimal_matrix.combine_elements(operator.truediv, numerator, denominator)
    # At a solved point, an exact zero is computed as a small residual.
    if not denominator or (frame.point.is_solved and abs(denominator) < ZERO_TOLERANCE):
        raise DomainError("it divides by zero")
    if isinstance(numerator, Decimal):
        return numerator / denominator
    return decimal_matrix.scale_value(1 / denominator, numerator)


@RULES.register(nodes.Power)
def _evaluate_power(node: nodes.Power, frame: Frame, bindings: Bindings) -> Value:
    if type(node.exponent) is nodes.Number or frame.context.switching_values is not None:
        return _compute_power(node, frame, bindings)
    return frame.evaluate_cached(node, bindings, _compute_power)


def _compute_power(node: nodes.Power, frame: Frame, bindings: Bindings) -> Value:
    base = frame.evaluate(node.base, bindings)
    exponent = frame.evaluate(node.exponent, bindings)
    if isinstance(base, Decimal) and exponent == 2:
        return base * base
    if isinstance(base, Array) and not base.is_vector:
        frame.context.charge_array_cost([base], _MATRIX_POWER_PASS_COUNT)
        return decimal_matrix.compute_matrix_power(base, to_scalar(exponent))
    if isinstance(exponent, Decimal) and exponent != exponent.to_integral_value():
        record_radicand(node, node.base, base, frame)
    try:
        if isinstance(base, ScaledIdentity):
            return ScaledIdentity(decimal_math.power(base.scale, to_scalar(exponent)))
        return decimal_matrix.combine_elements(decimal_math.power, base, exponent)
    except decimal_math.UndefinedValueError as error:
        raise make_domain_error(error, node.base if get_free_symbols(node.base) else node) from None


@RULES.register(nodes.Transpose)
def _evaluate_transpose(node: nodes.Transpose, frame: Frame, bindings: Bindings) -> Value:
    return decimal_matrix.transpose_value(frame.evaluate(node.operand, bindings))


@RULES.register(nodes.Matrix)
def _evaluate_matrix(node: nodes.Matrix, frame: Frame, bindings: Bindings) -> Value:
    return decimal_matrix.join_blocks([[frame.evaluate(block, bindings) for block in row] for row in node.rows])
