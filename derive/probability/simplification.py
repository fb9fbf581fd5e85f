"""Simplification of a result that contains no more moments or integrals."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import prod

import sympy

from derive.algebra.expand import expand_terms, sort_factors
from derive.algebra.kronecker_delta import contract_kronecker_deltas
from derive.algebra.normalization import TermNormalizer, collect_like_terms
from derive.algebra.simplify import simplify_expression
from derive.algebra.terms import Term
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_sum
from derive.expression.nodes import (
    MINUS_ONE,
    ONE,
    TWO,
    Add,
    Alias,
    BuiltinCall,
    Identity,
    Multiply,
    Negate,
    Node,
    Power,
    Quotient,
    Relation,
    Symbol,
    Transpose,
    make_call,
)
from derive.expression.traversal import (
    count_nodes,
    find_nodes,
    get_free_symbols,
    transform,
    walk,
)
from derive.probability.context import RuleContext
from derive.probability.sympy_bridge import SympyBridge

_GAMMA_NODE_WEIGHT = 5  # a call of the gamma function counts as this many more nodes


def evaluate_constant_products(context: RuleContext, node: Node) -> Node:
    """Return `node` with each product from 1 to n of a constant in `context.scope` written as its n-th power."""

    def evaluate_product(part: Node) -> Node:
        if isinstance(part, Product) and part.lower == ONE and not context.scope.depends_on(part.body, part.index):
            return Power(part.body, part.upper)
        return part

    return transform(node, evaluate_product)


def contract_deltas(context: RuleContext, node: Node) -> Node:
    """Return `node` with the sums over Kronecker deltas, and over indicators of equal indices, evaluated."""
    indices = {summation.index for summation in find_nodes(node, Sum)}

    def convert_indicator(part: Node) -> Node:
        match part:
            case BuiltinCall("indicator", (Relation(left, "=", right),)) if {left, right} <= indices:
                return make_call("kronecker", left, right)
        return part

    return context.normalizer.normalize(
        contract_kronecker_deltas(context.normalizer, transform(node, convert_indicator))
    )


def cancel_matrix_inverses(context: RuleContext, node: Node) -> Node:
    """Return `node` with each product (AB)⁻¹AB removed, and (A + B)⁻¹A as I - (A + B)⁻¹B where terms then cancel."""
    normalizer = context.normalizer

    def cancel_in_sum(part: Node) -> Node:
        if isinstance(part, BuiltinCall) and part.function == "trace":
            return min(part, _cancel_in_trace(normalizer, part.arguments[0]), key=count_nodes)
        if (
            isinstance(part, Power)
            and isinstance(norm := part.base, BuiltinCall)
            and (norm.function, part.exponent) == ("norm", TWO)
        ):
            [vector] = norm.arguments
            is_vector = len(normalizer.get_shape(vector)) == 1
            return (
                min(part, cancel_in_sum(Multiply((Transpose(vector), vector))), key=count_nodes) if is_vector else part
            )
        if not isinstance(part, Add | Multiply):
            return part
        terms = [_cancel_in_product(normalizer, term) for term in normalizer.to_terms(part)]
        for index, term in enumerate(terms):
            if complement := _complement_inverse(normalizer, term):
                rewritten = collect_like_terms([*terms[:index], *complement, *terms[index + 1 :]])
                if len(rewritten) < len(terms):
                    return normalizer.build_sum(rewritten)
        return normalizer.build_sum(collect_like_terms(terms))

    return transform(node, cancel_in_sum) if any(map(normalizer.get_shape, walk(node))) else node


def _cancel_in_trace(normalizer: TermNormalizer, matrix: Node) -> Node:
    """Return the trace of `matrix`, with each product rotated to the order in which most factors cancel."""
    traces = []
    for term in collect_like_terms(_cancel_in_product(normalizer, term) for term in expand_terms(normalizer, matrix)):
        factors = term.array_factors
        rotations = (term._replace(array_factors=factors[shift:] + factors[:shift]) for shift in range(len(factors)))
        products = [_cancel_in_product(normalizer, rotation).to_node() for rotation in rotations]
        traces.append(make_call("trace", min(products, key=count_nodes, default=term.to_node())))
    return normalizer.normalize(make_sum(traces))


def _iterate_inverses(term: Term) -> Iterator[tuple[int, Node]]:
    for index, factor in enumerate(term.array_factors):
        if isinstance(factor, Power) and factor.exponent == MINUS_ONE:
            yield index, factor.base


def _cancel_in_product(normalizer: TermNormalizer, term: Term) -> Term:
    for base, exponent in term.powers:
        if isinstance(base, Multiply) and (inner := Term(array_factors=base.factors)) != (
            cancelled := _cancel_in_product(normalizer, inner)
        ):
            return normalizer.multiply_terms(term.remove_factors(base), normalizer.raise_term(cancelled, exponent))
    factors = term.array_factors
    for index, matrix in _iterate_inverses(term):
        inverted = matrix.factors if isinstance(matrix, Multiply) else (matrix,)
        for start in (index, index - len(inverted)):
            window = factors[max(start, 0) : start + len(inverted) + 1]
            if window in ((factors[index], *inverted), (*inverted, factors[index])):
                identity = Identity(normalizer.get_shape(matrix)[0])
                remaining = (*factors[:start], identity, *factors[start + len(window) :])
                product = normalizer.multiply_terms(term._replace(array_factors=()), Term(array_factors=remaining))
                return _cancel_in_product(normalizer, product)
    return term


def _complement_inverse(normalizer: TermNormalizer, term: Term) -> list[Term] | None:
    """Return the terms of `term` after rewriting (A + B)⁻¹A as I - (A + B)⁻¹B, or None if it has no such factors.

    `normalizer` supplies the shapes.
    """
    factors = term.array_factors
    for index, matrix in _iterate_inverses(term):
        summands = normalizer.to_terms(matrix)
        if len(summands) < 2:
            continue
        for summand in summands:
            stop = index + 1 + len(summand.array_factors)
            if summand.array_factors and factors[index + 1 : stop] == summand.array_factors:
                scale = normalizer.raise_term(summand._replace(array_factors=()), -Term().coefficient)
                prefix = normalizer.multiply_terms(term._replace(array_factors=factors[:index]), scale)
                inverse, suffix = Term(array_factors=(factors[index],)), Term(array_factors=factors[stop:])
                others = (other for other in summands if other is not summand)
                corrections = (normalizer.multiply_terms(prefix, inverse, other, suffix).scale(-1) for other in others)
                identity = Term(array_factors=(Identity(normalizer.get_shape(matrix)[0]),))
                return [normalizer.multiply_terms(prefix, identity, suffix), *corrections]
    return None


def simplify_scalar(context: RuleContext, node: Node) -> Node:
    """Return the shortest of several forms of `node` in `context`, in which sums and defined symbols are
    not expanded.
    """
    candidates = [node, simplify_expression(context.normalizer, node)]
    if not context.normalizer.get_shape(node):
        bridge = SympyBridge(context.signs)
        expression = bridge(node)
        if expression.has(sympy.gamma):
            expression = sympy.gammasimp(expression)
        expression = sympy.powsimp(expression)
        forms = [expression, sympy.expand(expression, power_exp=False, log=False), sympy.factor(expression)]
        if expression.has(sympy.log):
            forms.append(sympy.logcombine(expression))
        if expression.has(sympy.polygamma):
            forms.append(sympy.factor(sympy.expand_func(expression)))
        convertible_forms = (form for form in forms if not form.has(sympy.EulerGamma, sympy.zoo, sympy.nan))
        candidates += (orient_differences(context, bridge.to_node(form)) for form in convertible_forms)
    return min(candidates, key=_measure_complexity)


def orient_differences(context: RuleContext, node: Node) -> Node:
    """Normalise `node`, reversing the differences that are negative in `context` or that can absorb a leading minus
    sign.
    """
    normalizer = context.normalizer
    term = normalizer.to_term(node)
    if term.array_factors:
        return normalizer.normalize(node)
    differences: list[tuple[Node, Fraction]] = [
        (base, exponent)
        for base, exponent in term.powers
        if isinstance(base, Add) and exponent.denominator == 1 and any(isinstance(part, Negate) for part in base.terms)
    ]
    reversed_powers = [power for power in differences if context.is_positive(-context.bridge(power[0]))]
    sign = prod((-1) ** abs(exponent.numerator) for _, exponent in reversed_powers)
    if term.coefficient * sign < 0:
        for base, exponent in differences:
            if exponent % 2 and context.is_positive(context.bridge(base)) is None:
                reversed_powers.append((base, exponent))
                sign = -sign
                break
    powers = []
    for base, exponent in term.powers:
        if (base, exponent) in reversed_powers:
            base = normalizer.build_sum([summand.scale(-1) for summand in normalizer.to_terms(base)])
        powers.append((base, exponent))
    return normalizer.normalize(term._replace(powers=tuple(powers)).scale(sign).to_node())


def _measure_complexity(node: Node) -> tuple[int, int]:
    """Return a sort key for `node`: its size with gamma functions weighted extra, then its term count."""
    gamma_count = sum(isinstance(part, BuiltinCall) and part.function == "Gamma" for part in walk(node))
    term_count = len(find_nodes(node, (Add, Quotient))) + isinstance(node, Add)
    numerator = node.numerator if isinstance(node, Quotient) else None
    term_count += isinstance(numerator, Add)
    return count_nodes(node) + _GAMMA_NODE_WEIGHT * gamma_count, term_count


def simplify_data_sums(context: RuleContext, node: Node, named_quantities: Iterable[Node] = ()) -> Node:
    """Return a shorter form of `node` by expanding its sums over data in `context`, or `node` if none is found.

    Polynomials in the expanded sums are written in terms of `named_quantities`, or of the defined symbols,
    denominators and sums that `node` contains.
    """
    inlined = context.scope.inline_definitions(node)
    if context.normalizer.get_shape(node) or not find_nodes(inlined, Sum):
        return node
    bridge = SympyBridge(context.signs)

    def to_rational_function(part: Node) -> sympy.Expr:
        return sympy.factor(bridge(expand_data_sums(context, part)))

    value = to_rational_function(node)
    divisors = (context.normalizer.to_term(part.denominator) for part in find_nodes(node, Quotient))
    quantities = [
        *named_quantities,
        *(base for divisor in divisors for base, _ in divisor.powers),
        *filter(context.scope.expand_definition, find_nodes(node, Symbol)),
        *find_nodes(node, (Alias, Sum)),
    ]
    free_symbols = set(get_free_symbols(inlined))
    expansions = {
        quantity: to_rational_function(quantity)
        for quantity in dict.fromkeys(quantities)
        if free_symbols.issuperset(get_free_symbols(context.scope.inline_definitions(quantity)))
    }
    forms = [value]
    # Polynomials come first, because they no longer match once one of their sums has been renamed.
    for quantity in sorted(expansions, key=lambda quantity: not expansions[quantity].has(sympy.Add)):
        forms.append(_substitute_quantity(bridge, forms[-1], quantity, expansions[quantity]))
    candidates = (orient_differences(context, bridge.to_node(form)) for form in dict.fromkeys(forms))
    return min([node, *candidates], key=count_nodes)


def _substitute_quantity(bridge: SympyBridge, value: sympy.Expr, quantity: Node, expansion: sympy.Expr) -> sympy.Expr:
    """Replace the factor of `value` that is proportional to `expansion` by the corresponding multiple of `quantity`.

    The placeholder symbol for `quantity` is registered with `bridge`.
    """
    sums = [symbol for symbol in expansion.free_symbols if isinstance(bridge.nodes_by_symbol[symbol], Sum)]
    multiplier, polynomial = expansion.as_independent(*sums, as_Add=False)
    if not sums or polynomial.is_Mul or polynomial.is_Pow or not value.has(polynomial):
        return value
    symbol = sympy.Dummy(real=True)
    bridge.nodes_by_symbol[symbol] = quantity
    return sympy.factor(value.xreplace({polynomial: symbol / multiplier}))


def expand_data_sums(context: RuleContext, node: Node) -> Node:
    """Return `node` with the definitions of `context` inlined and each sum as a polynomial in sums of monomials."""
    normalizer = context.normalizer

    def rename_index(part: Node) -> Node:
        if not isinstance(part, Sum) or find_nodes(part.body, Sum):
            return part
        renamed = context.rename_bound_variable(part)
        return renamed.replace_body(sort_factors(normalizer.to_term(renamed.body)).to_node())

    def expand_sum(part: Node) -> Node:
        if not isinstance(part, Sum):
            return part
        index = part.index
        terms = expand_terms(
            normalizer, part.body, lambda base, _: isinstance(base, Add) and index in get_free_symbols(base)
        )
        return normalizer.normalize(Add(tuple(part.replace_body(term.to_node()) for term in terms)))

    inlined = remove_aliases(context.scope.inline_definitions(node))
    return transform(transform(inlined, expand_sum), rename_index)


def remove_aliases(node: Node) -> Node:
    """Return `node` with each alias replaced by its expansion."""
    return transform(node, lambda part: part.expansion if isinstance(part, Alias) else part)
