"""Rules for definite integrals: substitutions that lead to a standard integral, antiderivatives, and SymPy."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sympy

from derive.expression.binders.integral import EvaluationBar, Integral
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_product, make_sum
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.nodes import (
    INFINITY,
    TWO,
    ZERO,
    Add,
    BuiltinCall,
    Multiply,
    Negate,
    Node,
    Quotient,
    Symbol,
    make_call,
    make_equation,
)
from derive.expression.traversal import find_nodes, get_free_symbols
from derive.probability.bound_expression import (
    BoundExpression,
    convert_bound_expression,
    make_real_variable,
    make_scaled_node,
)
from derive.probability.context import Rule, RuleContext
from derive.probability.sympy_bridge import SQRT_TWO_PI


class _Kernel(NamedTuple):
    """The factorisation `constant · x^power · exp(exponent) · rest` of an integrand in x."""

    constant: sympy.Expr
    power: sympy.Expr
    exponent: sympy.Expr
    rest: sympy.Expr


_HALF_LINE = (0, sympy.oo)
_REAL_LINE = (-sympy.oo, sympy.oo)


def _make_integral(context: RuleContext, integral: BoundExpression) -> Node:
    """Convert `integral` to a node through `context.bridge`, with its constant factor outside."""
    if integral.function == 0:
        return ZERO
    function = sympy.powsimp(sympy.expand_power_base(integral.function, force=True), combine="exp")
    constant, dependent = function.as_independent(integral.variable, as_Add=False)
    body, variable, lower, upper = map(context.bridge.to_node, integral._replace(function=dependent))
    assert isinstance(variable, Symbol)
    return make_scaled_node(context, sympy.powsimp(constant, force=True), Integral(body, variable, lower, upper))


def _factor_kernel(integral: BoundExpression) -> _Kernel:
    x = integral.variable
    constant, dependent = integral.function.as_independent(x, as_Add=False)
    power = exponent = sympy.S.Zero
    rest = sympy.S.One
    for factor in sympy.Mul.make_args(dependent):
        base, factor_exponent = factor.as_base_exp()
        if base == x and not factor_exponent.has(x):
            power += factor_exponent
        elif base == sympy.E:
            exponent += factor_exponent
        else:
            rest *= factor
    offset, exponent = sympy.expand(exponent).as_independent(x, as_Add=True)
    return _Kernel(constant * sympy.exp(offset), power, exponent, rest)


def _get_coefficients(polynomial: sympy.Expr, x: sympy.Symbol, degree: int) -> list[sympy.Expr] | None:
    """Return the coefficients of `polynomial` in `x`, highest first, or None unless it has exactly that `degree`."""
    converted = polynomial.as_poly(x)
    return list(map(sympy.factor, converted.all_coeffs())) if converted and converted.degree() == degree else None


def _change_variable(
    context: RuleContext,
    integral: BoundExpression,
    preferred_names: str,
    substitution: Callable[[sympy.Symbol], sympy.Expr],
    limits: tuple[sympy.Expr, sympy.Expr],
) -> Node:
    """Return `integral` after setting its variable to `substitution(u)`, where the new variable u spans `limits`.

    The name of u comes from `preferred_names`, and the substitution is appended to `context.notes`.
    """
    to_node = context.bridge.to_node
    symbol = context.make_variable(preferred_names, to_node(integral.variable), to_node(integral.function))
    u = make_real_variable(context, symbol, *limits)
    value = substitution(u)
    context.notes.append(make_equation(to_node(integral.variable), to_node(value)))
    jacobian = value.diff(u)
    if context.is_positive(-jacobian):
        jacobian = -jacobian  # `limits` are in increasing order
    function = sympy.powdenest(integral.function.xreplace({integral.variable: value}), force=True)
    function = sympy.powsimp(sympy.expand_log(function, force=True) * jacobian, combine="exp")

    def normalize_factor(factor: sympy.Expr) -> sympy.Expr:
        base, exponent = factor.as_base_exp()
        if base == sympy.E:
            offset, dependent = sympy.expand(exponent).as_independent(u, as_Add=True)
            terms = sympy.Add.make_args(sympy.collect(dependent, u))
            return sympy.exp(sympy.factor(offset)) * sympy.exp(sympy.Add(*map(sympy.factor, terms)), evaluate=False)
        return sympy.expand(base) ** exponent if base.is_Add and base.has(u) else factor

    constant, dependent = sympy.Mul(*map(normalize_factor, sympy.Mul.make_args(function))).as_independent(
        u, as_Add=False
    )
    kernel = _factor_kernel(BoundExpression(dependent, u, *limits))
    dependent = u**kernel.power * sympy.exp(kernel.exponent) * kernel.rest
    return make_scaled_node(
        context,
        sympy.powsimp(sympy.expand_power_base(constant * kernel.constant, force=True), force=True),
        _make_integral(context, BoundExpression(dependent, u, *limits)),
    )


def _move_integral_into_sum(context: RuleContext, node: Integral) -> Node | None:
    """Exchange the integral `node` with a finite sum in its body, inlined by `context`. Return None if it has none."""
    term = context.normalizer.to_term(context.scope.inline_definitions(node.body))
    constant, dependent = term.partition_factors(lambda base: node.variable in get_free_symbols(base))
    match dependent.powers:
        case ((Sum() as summation, 1),) if summation.upper != INFINITY:
            return Multiply((constant.to_node(), summation.replace_body(node.replace_body(summation.body))))
    return None


def _split_at_nonsmooth_point(context: RuleContext, node: Integral) -> Node | None:
    """Split the integral `node` where a piecewise function changes branch, and select each branch using `context`."""
    integral = convert_bound_expression(context, node.body, node.variable, node.lower, node.upper)
    if integral is None:
        return None
    x = integral.variable
    for call in find_nodes(context.scope.inline_definitions(node.body), BuiltinCall):
        get_switches = FUNCTION_SPECS[call.function].get_switching_expressions
        if get_switches is None:
            continue
        for switch in get_switches(*call.arguments):
            converted = context.bridge(switch).xreplace({context.bridge(node.variable): x})
            if coefficients := _get_coefficients(converted, x, 1):
                return _split_interval(context, integral, -coefficients[1] / coefficients[0])
    return None


def _split_interval(context: RuleContext, integral: BoundExpression, point: sympy.Expr) -> Node:
    x, lower, upper = integral.variable, integral.lower, integral.upper
    context.notes.append(context.bridge.to_node(point))

    def make_piece(side: int, start: sympy.Expr, stop: sympy.Expr) -> Node:
        distance = sympy.Dummy(positive=True)
        resolved = integral.function.subs(x, point + side * distance).subs(distance, side * (x - point))
        return _make_integral(context, BoundExpression(resolved, x, start, stop))

    if context.is_positive(point - lower) is False:
        return make_piece(1, lower, upper)
    if context.is_positive(upper - point) is False:
        return make_piece(-1, lower, upper)
    context.require_positive(point - lower)
    context.require_positive(upper - point)
    return Add((make_piece(-1, lower, point), make_piece(1, point, upper)))


def _substitute_standard_variable(context: RuleContext, integral: BoundExpression) -> Node | None:
    """Change the variable of `integral` so that its kernel becomes exp(-z²/2), exp(-u) or a power of 1 + z²."""
    x, kernel = integral.variable, _factor_kernel(integral)
    change_variable = partial(_change_variable, context, integral)
    if integral.limits == _HALF_LINE and kernel.exponent.has(sympy.log(x)):
        return change_variable("uvr", sympy.exp, _REAL_LINE)
    gaussian_coefficients = _get_coefficients(kernel.exponent, x, 2)
    is_shifted_gaussian = gaussian_coefficients and gaussian_coefficients[1] != 0
    if integral.limits == _REAL_LINE or is_shifted_gaussian:
        if gaussian_coefficients:
            quadratic, linear, _ = gaussian_coefficients
            context.require_positive(-quadratic)
            scale = 1 / sympy.sqrt(sympy.factor(-2 * quadratic))
        elif coefficients := _find_quadratic_base(kernel.rest, x):
            quadratic, linear, offset = coefficients
            squared_scale = sympy.factor(offset / quadratic - (linear / (2 * quadratic)) ** 2)
            context.require_positive(squared_scale)
            scale = sympy.sqrt(squared_scale)
        else:
            return None
        centre = sympy.expand(-linear / (2 * quadratic))
        if (centre, scale) == (0, 1):
            return None
        limits = tuple(limit if limit.is_infinite else (limit - centre) / scale for limit in integral.limits)
        return change_variable("zvr", lambda z: centre + scale * z, (limits[0], limits[1]))
    if kernel.exponent == 0 or not _has_polynomial_prefactor(kernel, x):
        return None
    if integral.limits == _HALF_LINE:
        rate, degree = (-kernel.exponent).as_coeff_exponent(x)
        rate = sympy.factor(rate)
        if rate.has(x) or (rate, degree) == (1, 1) or not context.is_positive(degree):
            return None
        context.require_positive(rate)
        return change_variable("uvr", lambda u: (u / rate) ** (1 / degree), _HALF_LINE)
    if _get_coefficients(kernel.exponent, x, 1) and kernel.power.is_Integer and kernel.power >= 0:
        if integral.upper == sympy.oo:
            return change_variable("uvr", lambda u: integral.lower + u, _HALF_LINE)
        if integral.lower == -sympy.oo:
            return change_variable("uvr", lambda u: integral.upper - u, _HALF_LINE)
    return None


def _find_quadratic_base(product: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr] | None:
    """Return the coefficients of a quadratic in `x` whose exponent in `product` is not a positive integer, or None."""
    for base, exponent in (factor.as_base_exp() for factor in sympy.Mul.make_args(product)):
        if not (exponent.is_Integer and exponent > 0) and (coefficients := _get_coefficients(base, x, 2)):
            return coefficients
    return None


def _has_polynomial_prefactor(kernel: _Kernel, x: sympy.Symbol) -> bool:
    """Return whether the `rest` of `kernel` is a polynomial in `x` and log(`x`)."""
    return bool(kernel.rest.xreplace({sympy.log(x): x}).is_polynomial(x))


def _split_terms(context: RuleContext, integral: BoundExpression) -> Node | None:
    """Split `integral` into one integral per monomial by expanding the polynomial factors beside its kernel."""
    x = integral.variable
    factors = sympy.Mul.make_args(integral.function)
    polynomials = [
        factor for factor in factors if factor.has(x) and factor.xreplace({sympy.log(x): x}).is_polynomial(x)
    ]
    kernel = sympy.Mul(*(factor for factor in factors if factor not in polynomials))
    is_standard_range = integral.limits in (_HALF_LINE, _REAL_LINE, (0, 1))
    expanded = sympy.expand(sympy.Mul(*polynomials))
    if not (is_standard_range and kernel.has(x) and expanded.is_Add):
        return None
    coefficients: dict[sympy.Expr, sympy.Expr] = {}
    for term in expanded.as_ordered_terms():
        constant, monomial = term.as_independent(x, as_Add=False)
        coefficients[monomial] = coefficients.get(monomial, 0) + constant
    terms = (sympy.factor(constant) * monomial * kernel for monomial, constant in coefficients.items())
    return make_sum(_make_integral(context, integral._replace(function=term)) for term in terms)


def _evaluate_gaussian(context: RuleContext, integral: BoundExpression) -> Node | None:
    kernel = _factor_kernel(integral)
    if integral.limits != _REAL_LINE or kernel[1:] != (0, -(integral.variable**2) / 2, 1):
        return None
    return make_scaled_node(context, kernel.constant, SQRT_TWO_PI)


def _apply_symmetry(context: RuleContext, integral: BoundExpression) -> Node | None:
    """Rewrite `integral` over the real line as 0 if odd and as twice that over x > 0 if even.

    Conditions for convergence are assumed in `context`.
    """
    x, kernel = integral.variable, _factor_kernel(integral)
    base, exponent = kernel.rest.as_base_exp()
    is_gaussian = (kernel.exponent, kernel.rest) == (-(x**2) / 2, 1)
    is_rational = (kernel.exponent, base) == (0, 1 + x**2)
    if integral.limits != _REAL_LINE or not (is_gaussian or is_rational) or not kernel.power.is_nonnegative:
        return None
    if is_rational:
        context.require_positive(-2 * exponent - kernel.power - 1)
    if kernel.power.is_odd:
        return ZERO
    return (
        Multiply((TWO, _make_integral(context, integral._replace(lower=sympy.S.Zero))))
        if kernel.power.is_even
        else None
    )


def _evaluate_gamma(context: RuleContext, integral: BoundExpression) -> Node | None:
    """Evaluate `integral` by ∫₀^∞ u^(s-1) e^(-u) du = Γ(s), assuming s > 0 in `context`.

    With a factor log(u), the value is Γ(s) digamma(s).
    """
    x, kernel = integral.variable, _factor_kernel(integral)
    if integral.limits != _HALF_LINE or kernel.exponent != -x or kernel.rest not in (1, sympy.log(x)):
        return None
    context.require_positive(kernel.power + 1)
    shape = context.bridge.to_node(sympy.expand(kernel.power + 1))
    functions = ("Gamma",) if kernel.rest == 1 else ("Gamma", "digamma")
    return make_scaled_node(context, kernel.constant, make_product([make_call(name, shape) for name in functions]))


def _evaluate_beta(context: RuleContext, integral: BoundExpression) -> Node | None:
    """Evaluate `integral` as a beta function, assuming a, b > 0 in `context`.

    The forms are ∫₀¹ x^(a-1) (1 - x)^(b-1) dx = B(a, b) and ∫₀^∞ x^(2a-1) (1 + x²)^(-a-b) dx = B(a, b)/2.
    """
    x, kernel = integral.variable, _factor_kernel(integral)
    logarithm = next((log for log in (sympy.log(x), sympy.log(1 - x)) if log in sympy.Mul.make_args(kernel.rest)), 1)
    base, exponent = (kernel.rest / logarithm).as_base_exp()
    if kernel.exponent != 0 or exponent.has(x):
        return None
    if integral.limits == (0, 1) and base == 1 - x:
        a, b, constant = kernel.power + 1, exponent + 1, kernel.constant
    elif integral.limits == _HALF_LINE and base == 1 + x**2 and logarithm == 1:
        a, b, constant = (kernel.power + 1) / 2, -exponent - (kernel.power + 1) / 2, kernel.constant / 2
    else:
        return None
    context.require_positive(a)
    context.require_positive(b)
    first, second, total = (context.bridge.to_node(sympy.expand(value)) for value in (a, b, a + b))
    value: Node = Quotient(Multiply((make_call("Gamma", first), make_call("Gamma", second))), make_call("Gamma", total))
    if logarithm != 1:  # the derivative of B(a, b) with respect to a or b
        parameter = first if logarithm == sympy.log(x) else second
        value = Multiply((value, Add((make_call("digamma", parameter), Negate(make_call("digamma", total))))))
    return make_scaled_node(context, constant, value)


def find_antiderivative(integral: BoundExpression) -> sympy.Expr | None:
    """Return a real antiderivative of `integral` for generic parameter values, or None if SymPy finds none."""
    function = sympy.powsimp(sympy.expand_power_base(integral.function, force=True))
    if function.has(sympy.Piecewise):
        return None
    kernel = _factor_kernel(integral)
    if (kernel.exponent, kernel.rest) == (0, 1) and kernel.power != -1:
        return kernel.constant * integral.variable ** (kernel.power + 1) / (kernel.power + 1)
    antiderivative = sympy.integrate(function, integral.variable, conds="none", meijerg=False)
    antiderivative = antiderivative.replace(sympy.Piecewise, lambda *branches: branches[0][0])
    return None if antiderivative.has(sympy.Integral, sympy.I) else antiderivative


def find_singular_points(context: RuleContext, integral: BoundExpression) -> list[sympy.Expr] | None:
    """Return the poles of `integral` that `context` cannot exclude from its interior, or None if they are unknown."""
    kernel = _factor_kernel(integral)
    if integral.variable.is_positive and kernel.rest.is_polynomial(integral.variable) and kernel.exponent == 0:
        return []
    x = sympy.Dummy(real=True)
    bounded = sympy.Interval(*integral.limits) if all(limit.is_number for limit in integral.limits) else sympy.Reals
    points = sympy.singularities(integral.function.xreplace({integral.variable: x}), x, bounded or sympy.Reals)
    if isinstance(points, sympy.Intersection):
        points = next((part for part in points.args if part.is_FiniteSet), points)
    if not (points.is_FiniteSet or points.is_empty):
        return None
    return [
        point
        for point in points
        if point.is_real is not False
        and context.is_positive((point - integral.lower) * (integral.upper - point)) is not False
        and point not in integral.limits
    ]


def _apply_fundamental_theorem(context: RuleContext, integral: BoundExpression) -> Node | None:
    poles = find_singular_points(context, integral)
    antiderivative = None if poles is None else find_antiderivative(integral)
    if poles is None or antiderivative is None:
        return None
    x = integral.variable
    for pole in poles:  # assume that the interval lies on one side of it
        side = -1 if any(context.is_positive(pole - limit) for limit in integral.limits) else 1
        for limit in integral.limits:
            context.require_positive(side * (limit - pole))
    for logarithm in antiderivative.atoms(sympy.log):
        [argument] = logarithm.args
        if any(context.is_positive(-argument.subs(x, limit)) for limit in integral.limits):
            antiderivative = antiderivative.xreplace({logarithm: sympy.log(-argument)})
    for term in sympy.Add.make_args(antiderivative):
        context.require_nonzero(sympy.fraction(term)[1].as_independent(x, as_Add=False)[0])
    body, variable, lower, upper = map(context.bridge.to_node, integral._replace(function=antiderivative))
    assert isinstance(variable, Symbol)
    return EvaluationBar(body, variable, lower, upper)


def _evaluate_at_limits(context: RuleContext, bar: BoundExpression) -> Node | None:
    values = [_compute_limit(context, bar, point, side) for point, side in ((bar.upper, "-"), (bar.lower, "+"))]
    if any(value.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan, sympy.AccumBounds, sympy.Limit) for value in values):
        return None
    return Add((context.bridge.to_node(values[0]), Negate(context.bridge.to_node(values[1]))))


def _compute_limit(context: RuleContext, bar: BoundExpression, point: sympy.Expr, side: str) -> sympy.Expr:
    """Return the limit of `bar.function` at `point` from `side`, assuming in `context` that symbolic powers vanish.

    The same is assumed of symbolic exponentials.
    """
    x = bar.variable
    if point != 0 and not point.is_infinite:
        value = bar.function.subs(x, point)
        return value if not value.has(sympy.nan, sympy.zoo) else sympy.limit(bar.function, x, point, side)
    remaining = sympy.S.Zero
    for term in sympy.Add.make_args(sympy.expand_mul(bar.function)):
        kernel = _factor_kernel(bar._replace(function=sympy.powsimp(term)))
        linear_coefficients = _get_coefficients(kernel.exponent, x, 1)
        if point.is_infinite and linear_coefficients and linear_coefficients[0].free_symbols:
            context.require_positive(-sympy.sign(point) * linear_coefficients[0])
        elif kernel.power.free_symbols and (point == 0 or kernel.exponent == 0):
            context.require_positive(kernel.power if point == 0 else -kernel.power)
        else:
            remaining += term
    return sympy.limit(remaining, x, point, side)


def _integrate_with_sympy(context: RuleContext, integral: BoundExpression) -> Node | None:
    value = sympy.integrate(integral.function, (integral.variable, *integral.limits))
    if value.has(sympy.Integral, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan, sympy.I, sympy.AccumBounds):
        return None
    return context.bridge.to_node(value)


def _apply_in_sympy(
    rule: Callable[[RuleContext, BoundExpression], Node | None], context: RuleContext, node: Integral | EvaluationBar
) -> Node | None:
    converted = convert_bound_expression(context, node.body, node.variable, node.lower, node.upper)
    return None if converted is None else rule(context, converted)


INTEGRAL_RULES = (
    Rule("integral_linearity", Integral, _move_integral_into_sum),
    Rule("split_interval", Integral, _split_at_nonsmooth_point),
    Rule("change_variable", Integral, partial(_apply_in_sympy, _substitute_standard_variable)),
    Rule("integral_linearity", Integral, partial(_apply_in_sympy, _split_terms)),
    Rule("gaussian_integral", Integral, partial(_apply_in_sympy, _evaluate_gaussian)),
    Rule("integral_symmetry", Integral, partial(_apply_in_sympy, _apply_symmetry)),
    Rule("gamma_integral", Integral, partial(_apply_in_sympy, _evaluate_gamma), shows_substitution=True),
    Rule("beta_integral", Integral, partial(_apply_in_sympy, _evaluate_beta), shows_substitution=True),
    Rule("evaluate_limits", EvaluationBar, partial(_apply_in_sympy, _evaluate_at_limits), shows_substitution=True),
    Rule("antiderivative", Integral, partial(_apply_in_sympy, _apply_fundamental_theorem)),
    Rule("computer_algebra_value", Integral, partial(_apply_in_sympy, _integrate_with_sympy)),
)
