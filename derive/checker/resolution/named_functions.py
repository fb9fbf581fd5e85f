"""Functions that a document only names, as in "Φ is the standard normal cdf"."""

from collections.abc import Iterator
from functools import cache

from derive.expression.nodes import Symbol, make_dummy
from derive.expression.scope import Definition
from derive.expression.traversal import get_free_symbols, substitute
lazy from derive.parsing.plain.parser import parse_plain

_FORMULAS = {
    "sigmoid": "sigmoid(z)",
    "relu": "relu(z)",
    "digamma": "digamma(z)",
    "heaviside": "step(z)",
    "beta_function": "Gamma(a)*Gamma(b)/Gamma(a + b)",
    "normal_cdf": "(1 + erf(z/sqrt(2)))/2",
    "normal_pdf": "exp(-z^2/2)/sqrt(2*pi)",
}


@cache
def define_named_function(name: str, symbol: Symbol) -> Definition:
    """Return the definition of `symbol` as the function called `name`."""
    formula = parse_plain(_FORMULAS[name])[-1]
    arguments = {variable: make_dummy("argument", variable.text) for variable in get_free_symbols(formula)}
    return Definition(symbol, substitute(formula, arguments), (), tuple(arguments.values()))


def generate_named_functions(name: str, symbol: Symbol) -> Iterator[Definition]:
    """Yield the definition of `symbol` as the function `name`. The normal cdf Φ comes with its density φ."""
    if name != "normal_cdf" or symbol.text in ("Phi", "F"):
        yield define_named_function(name, symbol)
    if name == "normal_cdf" and symbol.text in ("Phi", "phi", "varphi"):
        yield from (define_named_function("normal_pdf", Symbol(letter)) for letter in ("phi", "varphi"))
