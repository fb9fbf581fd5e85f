"""Rules for integrals: by quadrature where the limits are given, and otherwise as a generic linear functional."""

from collections.abc import Callable
from decimal import Decimal

from derive.expression.binders.base import IndexBinder
from derive.expression.binders.integral import Antiderivative, Integral
from derive.expression.nodes import INFINITY, ONE, UNSPECIFIED, ZERO, Node, RealSpace, Symbol
from derive.expression.traversal import get_free_symbols
from derive.verification.errors import DomainError
from derive.verification.numeric import decimal_matrix
from derive.verification.numeric.decimal_matrix import Value, scale_value, sum_values
from derive.verification.numeric.environment import Address, Bindings, Frame, RuleTable
from derive.verification.numeric.hoisting import hoist_constants
from derive.verification.numeric.quadrature import integrate
from derive.verification.numeric.rules.limits import evaluate_extended_real, make_function
from derive.verification.numeric.sample_point import get_component, get_random_bits, to_unit_fraction

RULES = RuleTable()
_NOT_COMPUTED = "an integral in it was not computed"
_GENERIC_NODE_COUNT = 3
_NODE_COST = 10  # of one quadrature node, besides its integrand
_INFINITY = Decimal("Infinity")


@RULES.register(Integral)
def _evaluate_integral(node: Integral, frame: Frame, bindings: Bindings) -> Value:
    return frame.evaluate_cached(node, bindings, _compute_integral)


def _compute_integral(node: Integral, frame: Frame, bindings: Bindings) -> Value:
    lower, upper = -_INFINITY, _INFINITY
    if has_limits := node.lower != UNSPECIFIED:
        lower, upper = (evaluate_extended_real(bound, frame, bindings) for bound in (node.lower, node.upper))
    if spans_support(node) and (value := sum_over_support(node.body, node.variable, frame, bindings)) is not None:
        return value
    is_scalar = not frame.context.scope.shapes.get(node.variable)
    is_real_line = node.domain == RealSpace(())
    if is_scalar and (has_limits or is_real_line) and not frame.context.uses_generic_functionals:
        variables = frozenset([Address(node.variable).key[0]])
        template, inner_bindings = hoist_constants(node.body, variables, frame, bindings)
        function = make_function(template, node.variable, frame, inner_bindings)
        return integrate_function(function, lower, upper, node, frame)
    frame.context.record_ambiguity(_NOT_COMPUTED)
    if lower.is_finite() or upper.is_finite():
        return _apply_generic_rule(make_function(node.body, node.variable, frame, bindings), lower, upper, frame)
    return _sum_at_sampled_values(node, frame, bindings)


def integrate_function(
    function: Callable[[Decimal], Value], lower: Decimal, upper: Decimal, node: Node, frame: Frame
) -> Value:
    """Integrate `function` from `lower` to `upper` in `frame`, split at branch changes. Errors refer to `node`."""
    context = frame.context
    outer_log, was_integrating = context.switching_values, context.is_integrating
    context.is_integrating = True

    def evaluate_with_branch(value: Decimal) -> tuple[Value, tuple[bool, ...]]:
        log = context.switching_values = []
        context.charge(_NODE_COST)
        return function(value), tuple([switching_value > 0 for _, switching_value in log])

    try:
        estimate = integrate(evaluate_with_branch, lower, upper)
    finally:
        context.switching_values, context.is_integrating = outer_log, was_integrating
    if estimate is None:
        raise DomainError("an integral in it diverges, or converges too slowly", node)
    return context.record_approximation(node, *estimate)


def _has_region(node: Integral | IndexBinder) -> bool:
    return isinstance(node, Integral) and node.domain is not None and not isinstance(node.domain, RealSpace)


def spans_support(node: Integral | IndexBinder) -> bool:
    """Return whether the limits of `node` are those of a whole support: absent, infinite, or 0 and 1."""
    if _has_region(node):
        return False
    is_unit_interval = isinstance(node, Integral) and (node.lower, node.upper) == (ZERO, ONE)
    return is_unit_interval or (
        node.upper in (UNSPECIFIED, INFINITY) and (node.lower == UNSPECIFIED or not get_free_symbols(node.lower))
    )


def sum_over_support(body: Node, variable: Symbol, frame: Frame, bindings: Bindings) -> Value | None:
    """Sum `body` over the values of `variable` in `frame` with `bindings`.

    Return None unless `variable` has an unspecified density.
    """
    source = frame.context.random_source
    if source is None or not (support := source.list_support(variable, frame)):
        return None
    return sum_values([frame.bind_symbol(variable, value).evaluate(body, bindings) for value in support])


def draw_generic_weights(key: Symbol, frame: Frame) -> list[Decimal]:
    """Return the weights, between 0 and 1, of the generic linear functional that `key` names in `frame`."""
    return [
        to_unit_fraction(get_random_bits(frame.point.seed, (key, (index,)))) for index in range(_GENERIC_NODE_COUNT)
    ]


def _apply_generic_rule(function: Callable[[Decimal], Value], lower: Decimal, upper: Decimal, frame: Frame) -> Value:
    """Integrate `function` from `lower` to `upper` at random nodes seeded by `frame`. Only linearity is preserved."""
    fractions = draw_generic_weights(Symbol("quadrature node"), frame)
    weights = draw_generic_weights(Symbol("quadrature weight"), frame)
    if lower.is_finite() and upper.is_finite():
        start, length = lower, upper - lower
        weights = [weight * length / sum(weights) for weight in weights]
    else:
        bound, infinity = (lower, upper) if lower.is_finite() else (upper, lower)
        start, length = bound, Decimal(2).copy_sign(infinity)
        weights = weights if lower < upper else [-weight for weight in weights]
    values = [function(start + length * fraction) for fraction in fractions]
    return sum_values(list(map(scale_value, weights, values, strict=True)))


def _sum_at_sampled_values(node: Integral, frame: Frame, bindings: Bindings) -> Value:
    """Return a weighted sum of the body of `node` at sampled values of its variable, in `frame` with `bindings`."""
    symbol, subscripts = Address(node.variable).key
    shape = frame.evaluate_shape(frame.context.scope.shapes.get(node.variable, ()))
    terms = []
    region = Symbol(repr(node.domain)) if _has_region(node) else node.variable
    for index, weight in enumerate(draw_generic_weights(region, frame)):
        keys = ((get_component(symbol, index), subscripts + key) for key in decimal_matrix.list_element_indices(*shape))
        value = decimal_matrix.make_value(*shape, list(map(frame.point.get_value, keys)))
        terms.append(scale_value(weight, frame.bind_symbol(node.variable, value).evaluate(node.body, bindings)))
    return sum_values(terms)


@RULES.register(Antiderivative)
def _evaluate_antiderivative(node: Antiderivative, frame: Frame, bindings: Bindings) -> Value:
    """Evaluate the tangent of the antiderivative `node` in `frame` with `bindings`.

    It is exact under one derivative.
    """
    unperturbed = Frame(frame.context, frame.point, frame.arguments, realization=frame.realization)
    offset = frame.evaluate_scalar(node.variable, bindings) - unperturbed.evaluate_scalar(node.variable, bindings)
    constant = to_unit_fraction(get_random_bits(frame.point.seed, (Symbol("constant of integration"), ())))
    return decimal_matrix.add_values(constant, scale_value(offset, frame.evaluate(node.body, bindings)))
