"""Simplification of solved values, which substitution leaves as nested fractions."""

from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial

import sympy

from derive.algebra.expand import TermLimitError, expand_terms, find_common_factor
from derive.algebra.from_sympy import evaluate_constant, from_sympy
from derive.algebra.normalization import TermNormalizer
from derive.algebra.sign_analysis import POSITIVE, SignAnalyzer
from derive.algebra.simplify import simplify_expression
from derive.algebra.terms import UNIT, make_power
from derive.algebra.to_sympy import to_sympy, to_sympy_symbol
from derive.algebra.work_limit import WorkLimitError, limit_work
from derive.calculus.derivation_builder import DerivationBuilder
from derive.errors import InputError
from derive.expression import nodes
from derive.expression.binders.base import Binder
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_factors, make_difference, make_product
from derive.expression.nodes import (
    ONE,
    TWO,
    Add,
    Alias,
    BuiltinCall,
    Indexed,
    Multiply,
    Negate,
    Node,
    Power,
    Quotient,
    Relation,
    Transpose,
    make_call,
    make_dummy,
)
from derive.expression.traversal import (
    count_nodes,
    find_nodes,
    get_free_symbols,
    replace_outermost,
    substitute,
    transform,
)

_CACHE_SIZE = 512
_MAX_FACTORING_CALLS = 60_000
_MAX_FACTORED_SIZE = 300  # nodes
_SUM_INDEX = make_dummy("index", "k")
_WIDE_NODE_TYPES = (Add, Sum, BuiltinCall, Transpose)


@lru_cache(_CACHE_SIZE)  # the cases of the KKT conditions repeat most values
def simplify_value(normalizer: TermNormalizer, node: Node) -> Node:
    """Return the shortest of several forms of `node`.

    The caller verifies the result. `normalizer` supplies the shapes.
    """
    for rewrite in (_cancel_exponential_of_log, move_scalars_out_of_norm):
        node = transform(node, partial(rewrite, normalizer), skip=_is_alias)
    node = normalizer.normalize(node)
    if bracket := normalizer.get_bracketed_sum(term := normalizer.to_term(node)):
        distributed = [part.scale(term.coefficient) for part in normalizer.to_terms(bracket)]
        node = min(node, normalizer.build_sum(distributed), key=count_nodes)
    candidates = [evaluate_constant(normalizer, simplify_expression(normalizer, node))]
    with suppress(TermLimitError):
        expanded = normalizer.build_sum(expand_terms(normalizer, node, lambda base, _: isinstance(base, Add)))
        candidates.append(simplify_expression(normalizer, expanded))
    if not normalizer.get_shape(node) and count_nodes(node) <= _MAX_FACTORED_SIZE and find_nodes(node, Add):
        atoms: dict[Node, sympy.Symbol] = {}
        with suppress(WorkLimitError), limit_work(_MAX_FACTORING_CALLS):
            factored = sympy.factor(_to_rational_function(normalizer, node, atoms))
            candidates.append(normalizer.normalize(from_sympy(factored, {atom: part for part, atom in atoms.items()})))
    if _has_quotient_under_root(node) and not find_nodes(node, (Binder, Indexed, Alias, Transpose)):
        symbols = {to_sympy_symbol(symbol): symbol for symbol in get_free_symbols(node)}
        with suppress(WorkLimitError, InputError), limit_work(_MAX_FACTORING_CALLS):
            candidates.append(from_sympy(to_sympy(node, normalizer.scope), symbols))
    return write_as_fraction(min(candidates, key=count_nodes))


def write_as_fraction(node: Node) -> Node:
    """Return `node` with each (a/b)·Σ written as a·Σ/b, unless b is as simple as the n of (1/n)·Σ."""

    def join_fraction(product: Node) -> Node:
        match product:
            case Multiply((Quotient(numerator, denominator), *factors)) if find_nodes(denominator, _WIDE_NODE_TYPES):
                return Quotient(
                    make_product(factors if numerator == ONE else [*get_factors(numerator), *factors]), denominator
                )
        return product

    return transform(node, join_fraction, skip=_is_alias)


def apply_stated_totals(builder: DerivationBuilder, node: Node) -> Node:
    """Return `node` with each sum whose value `builder`'s conditions state replaced, also as an outer sum."""

    def get_summand_key(summation: Node) -> Node:
        return substitute(summation.body, {summation.index: _SUM_INDEX}) if isinstance(summation, Sum) else summation

    totals = {
        get_summand_key(condition.left): condition.right
        for condition in builder.scope.conditions
        if condition.operator == "=" and isinstance(condition.left, Sum)
    }

    def replace_total(part: Node) -> Node | None:
        if not isinstance(part, Sum):
            return None
        if isinstance(part.body, Sum) and (total := totals.get(get_summand_key(part.replace_body(part.body.body)))):
            return part.body.replace_body(total)
        return totals.get(get_summand_key(part))

    replaced = replace_outermost(node, replace_total)
    return node if replaced == node else simplify_value(builder.normalizer, replaced)


def simplify_condition(signs: SignAnalyzer, condition: Relation) -> Relation:
    """Return `condition` without factors that `signs` proves nonzero, and with its negative terms moved to the right
    side.
    """
    normalizer, operator = signs.normalizer, condition.operator
    difference = simplify_value(normalizer, make_difference(condition.left, condition.right))
    if normalizer.get_shape(difference):
        return condition
    term = normalizer.to_term(difference)

    def is_removable(base: Node) -> bool:
        return signs(base) == POSITIVE or (operator == "!=" and dict(term.powers)[base] < 0)

    terms = normalizer.to_terms(term.partition_factors(is_removable)[0].to_node())
    if len(terms) == 1 and (bracket := normalizer.get_bracketed_sum(terms[0])):
        terms = [part.scale(terms[0].coefficient) for part in normalizer.to_terms(bracket)]
    if not terms:
        return condition
    if operator != "=" and len(terms) == 1 and terms[0].powers and all(exponent < 0 for _, exponent in terms[0].powers):
        terms = [normalizer.raise_term(terms[0], -UNIT)]  # 1/m ≥ 0 means m > 0
        operator = {"<=": "<", ">=": ">"}.get(operator, operator)
    leading = next((term for term in terms if term.powers), terms[0])
    scale = 1 / find_common_factor(terms).coefficient
    if leading.coefficient < 0:
        scale, operator = -scale, operator.translate(str.maketrans("<>", "><"))
    left = normalizer.build_sum([term.scale(scale) for term in terms if term.coefficient * scale > 0])
    return Relation(
        left, operator, normalizer.build_sum([term.scale(-scale) for term in terms if term.coefficient * scale < 0])
    )


def rewrite_squared_norm(node: Node) -> Node:
    """Rewrite `node` as vᵀv if it is ‖v‖², so that its degree is evident."""
    match node:
        case Power(BuiltinCall("norm", (vector,)), nodes.TWO):
            return Multiply((Transpose(vector), vector))
    return node


def move_scalars_out_of_norm(normalizer: TermNormalizer, node: Node) -> Node:
    """Rewrite `node` as c²‖v‖² if it is ‖c·v‖² for a scalar c, and √(‖v‖²) as ‖v‖. `normalizer` supplies the shapes."""
    match node:
        case Power(BuiltinCall("norm", (array,)), nodes.TWO) if (term := normalizer.to_term(array)).array_factors:
            scale, norm = term._replace(array_factors=()).to_node(), make_call("norm", make_product(term.array_factors))
            return node if scale == ONE else Multiply((Power(scale, TWO), Power(norm, TWO)))
        case BuiltinCall("sqrt", (radicand,)) if not normalizer.get_shape(radicand):
            rest, norms = normalizer.to_term(radicand).partition_factors(
                lambda base: isinstance(base, BuiltinCall) and base.function == "norm"
            )
            if [exponent for _, exponent in norms.powers] == [2]:
                return Multiply((evaluate_constant(normalizer, make_call("sqrt", rest.to_node())), norms.powers[0][0]))
    return node


def _has_quotient_under_root(node: Node) -> bool:
    """Return whether a square root in `node` holds a quotient, as in √(1/r²)."""
    return any(call.function == "sqrt" and find_nodes(call, Quotient) for call in find_nodes(node, BuiltinCall))


def _is_alias(node: Node) -> bool:
    return isinstance(node, Alias)


def _cancel_exponential_of_log(normalizer: TermNormalizer, node: Node) -> Node:
    """Rewrite `node` if it is exp(a + c·log(z)), as exp(a)·z^c for a number c, or log(1/z), as -log(z).

    `normalizer` supplies the shapes.
    """
    match node:
        case BuiltinCall("log", (Quotient(nodes.ONE, denominator),)):
            return Negate(make_call("log", denominator))
        case BuiltinCall("exp", (exponent,)) if not normalizer.get_shape(exponent):
            powers, other_terms = [], []
            for term in expand_terms(normalizer, exponent, lambda base, _: isinstance(base, Add)):
                match term.powers:
                    case ((BuiltinCall("log", (argument,)), 1),):
                        powers.append(make_power(argument, term.coefficient))
                    case _:
                        other_terms.append(term)
            if powers:
                return Multiply((make_call("exp", normalizer.build_sum(other_terms)), *powers))
    return node


def _to_rational_function(normalizer: TermNormalizer, node: Node, atoms: dict[Node, sympy.Symbol]) -> sympy.Expr:
    """Convert `node` to SymPy, with a symbol in `atoms` for each factor that is not a sum of terms."""

    def convert_power(base: Node, exponent: Fraction) -> sympy.Expr:
        if exponent.denominator > 1:
            base, exponent = make_power(base, Fraction(1, exponent.denominator)), Fraction(exponent.numerator)
        if isinstance(base, Add):
            return _to_rational_function(normalizer, base, atoms) ** int(exponent)
        return atoms.setdefault(base, sympy.Symbol(f"atom{len(atoms):03}")) ** int(exponent)

    products = (
        sympy.Mul(sympy.Rational(term.coefficient), *(convert_power(*power) for power in term.powers))
        for term in normalizer.to_terms(node)
    )
    return sympy.Add(*products)
