"""Writes out the densities of distributions over vectors and matrices, and integrates any density to one."""

from collections.abc import Sequence
from functools import cache

from derive.checker.random_variables import families
from derive.expression.analysis import depends_on
from derive.expression.binders.base import IndexBinder
from derive.expression.binders.integral import Antiderivative, Integral
from derive.expression.constructors import get_factors, make_product
from derive.expression.extended_nodes import DotProduct
from derive.expression.nodes import UNSPECIFIED, Indexed, Node, Symbol, UserCall
from derive.expression.traversal import find_nodes, get_free_symbols, substitute
from derive.parsing.plain.parser import parse_template

_MATRIX_NORMAL = (
    "Y, M, U, V",
    "Y, M in R^(n,p); U in R^(n,n); V in R^(p,p); exp(-trace(inv(V)@(Y - M).T@inv(U)@(Y - M))/2)"
    " / sqrt(det(2*pi*U)^trace(inv(V)@V)*det(V)^trace(inv(U)@U))",
)
_DIRICHLET = "x, a", "Gamma(sum(a[j], j, 1, k))*prod(x[j]^(a[j] - 1)/Gamma(a[j]), j, 1, k)"
_MULTINOMIAL = "y, n, p", "factorial(n)*prod(p[j]^y[j]/factorial(y[j]), j, 1, k)"
# By written name: the arguments, and the density in them. `k` is the length of the vectors.
_DENSITIES = {
    "MN": _MATRIX_NORMAL,
    **dict.fromkeys(("Dir", "Dirichlet"), _DIRICHLET),
    **dict.fromkeys(("Mult", "Multinomial"), _MULTINOMIAL),
}
_LENGTH = Symbol("k")


def expand_density(call: UserCall, sides: Sequence[Node]) -> Node | None:
    """Return the formula of `call`, such as Dir(p; α), or None. The sums in `sides` give the length of its vectors."""
    if call.function.text not in _DENSITIES:
        return None
    parameters, density = _parse_density(call.function.text)
    if len(parameters) != len(call.arguments):
        return None
    replacements = dict(zip(parameters, call.arguments, strict=True))
    if _LENGTH not in get_free_symbols(density):
        return substitute(density, replacements)
    binders = (binder for side in sides for binder in find_nodes(side, IndexBinder))
    lengths = (
        b.upper for b in binders for vector in call.arguments if Indexed(vector, (b.index,)) in find_nodes(b, Indexed)
    )
    length = next(lengths, None)
    return length and substitute(density, replacements | {_LENGTH: length})


@cache
def _parse_density(name: str) -> tuple[tuple[Symbol, ...], Node]:
    parameters, formula = _DENSITIES[name]
    return tuple(map(Symbol, parameters.split(", "))), parse_template(formula)


def integrate_density(node: Node) -> Node:
    """Return c if `node` is ∫ c · f(x; θ) dx with no limits, where f is a named density, and otherwise `node`."""
    if not isinstance(node, Integral | Antiderivative):
        return node
    if isinstance(node, Integral) and (node.lower != UNSPECIFIED or node.domain):
        return node
    outer_factors = node.body.factors if isinstance(node.body, DotProduct) else [node.body]
    factors = [factor for outer in outer_factors for factor in get_factors(outer)]
    match [factor for factor in factors if depends_on(factor, [node.variable])]:
        case [UserCall(Symbol(name), (point, *parameters), 0) as density] if len(name) > 1 or name == "N":
            is_named = name in _DENSITIES or families.list_interpretations(name, parameters or [point])
            is_variable = point == node.variable or point == UserCall(Symbol("vec"), (node.variable,))
            if is_named and is_variable and parameters and not any(depends_on(p, [node.variable]) for p in parameters):
                return make_product([factor for factor in factors if factor != density])
    return node
