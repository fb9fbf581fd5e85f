"""From a derivative to an equation in the unknowns and the sums over the data."""

from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction

from derive.algebra.expand import divide_terms, expand_terms, find_common_factor, sort_factors
from derive.algebra.sign_analysis import NONZERO, POSITIVE
from derive.algebra.terms import UNIT, Term
from derive.calculus.derivation_builder import DerivationBuilder, EqualityChainBuilder
from derive.calculus.solving.equation_chain import EquationChainBuilder
from derive.calculus.solving.errors import NoClosedFormError
from derive.calculus.solving.sample_moments import (
    find_aliases,
    get_row_summand,
    is_mean_deviation,
    replace_sums_with_means,
    uncenter_moment,
)
from derive.expression.analysis import depends_on
from derive.expression.binders.summation import Sum
from derive.expression.nodes import (
    ONE,
    ZERO,
    Add,
    Alias,
    BuiltinCall,
    Highlight,
    Indexed,
    Mean,
    Multiply,
    Node,
    Power,
    Quotient,
    Relation,
    Symbol,
    make_call,
    make_equation,
)
from derive.expression.traversal import count_nodes, find_nodes, get_free_symbols, transform, walk


def expand_in_unknowns(builder: DerivationBuilder, node: Node, unknowns: Collection[Symbol]) -> list[Term]:
    """Return the terms of `node`, expanded by `builder` just enough to move `unknowns` out of brackets and sums."""

    def should_expand(base: Node, exponent: Fraction) -> bool:
        return depends_on(base, unknowns) or (exponent == 1 and isinstance(base, Add) and len(unknowns) == 1)

    return [sort_factors(term) for term in expand_terms(builder.normalizer, node, should_expand)]


def find_nonzero_factor(builder: DerivationBuilder, terms: Sequence[Term]) -> Term:
    """Return the largest common factor of `terms` that `builder` proves nonzero."""
    common = find_common_factor(terms)
    powers = ((base, exponent) for base, exponent in common.powers if exponent < 0 or builder.signs(base) <= NONZERO)
    return Term(common.coefficient, tuple(powers))


def require_nonzero(builder: DerivationBuilder, divisor: Node) -> tuple[Relation, ...]:
    """Return `factor ≠ 0` for each factor of the scalar `divisor` that `builder` cannot prove nonzero."""
    factors = (base for base, exponent in builder.normalizer.to_term(divisor).powers if exponent > 0)
    return tuple(Relation(factor, "!=", ZERO) for factor in factors if not builder.signs(factor) <= NONZERO)


def drop_coefficient(builder: DerivationBuilder, node: Node) -> Node:
    """Return the product `node` without its numeric factor."""
    return builder.normalizer.to_term(node)._replace(coefficient=UNIT).to_node()


def group_by_unknowns(terms: Sequence[Term], unknowns: Collection[Symbol]) -> dict[Node, list[Term]]:
    """Map each product of factors that depend on `unknowns` to its coefficient in `terms`. The constant's key is 1."""
    coefficients: dict[Node, list[Term]] = {}
    for term in terms:
        coefficient, dependent = term.partition_factors(lambda base: depends_on(base, unknowns))
        coefficients.setdefault(sort_factors(dependent).to_node(), []).append(coefficient)
    return coefficients


def has_unknown_in_sum(terms: Iterable[Term], unknowns: Collection[Symbol]) -> bool:
    """Return whether one of the expanded `terms` still has one of `unknowns` inside a sum."""
    return any(isinstance(base, Sum) and depends_on(base, unknowns) for term in terms for base, _ in term.powers)


def set_to_zero(
    builder: DerivationBuilder, parameter: Symbol, derivative: Node, unknowns: Collection[Symbol]
) -> EquationChainBuilder:
    """Return the chain in `builder` from ∂L/∂`parameter` = `derivative` = 0 to an equation expanded in `unknowns`."""
    chain = EquationChainBuilder.from_derivative(builder, parameter, derivative)
    divide_by_symbolic_powers(chain, unknowns)
    expand_equation(chain, unknowns)
    return chain


def expand_equation(chain: EquationChainBuilder, unknowns: Collection[Symbol]) -> None:
    """Extend `chain`, whose right side is zero, until `unknowns` are outside all brackets and sums that allow it.

    Row sums become means in a system of equations, or where each is the sum of a plain column.
    """
    builder, normalizer = chain.builder, chain.builder.normalizer
    left = _distribute_powers(builder, chain.equation.left, unknowns)
    chain.add_equation("split_power", left)
    terms, expanded_terms = normalizer.to_terms(left), expand_in_unknowns(builder, left, unknowns)
    if not expanded_terms:
        raise NoClosedFormError
    sums = [base for term in expanded_terms for base, _ in term.powers if isinstance(base, Sum)]
    has_plain_sums = all(isinstance(get_row_summand(builder, summation), Indexed) for summation in sums)
    use_means = (len(unknowns) > 1 or has_plain_sums or bool(find_aliases(left))) and not has_unknown_in_sum(
        expanded_terms, unknowns
    )
    chain.divide_terms(terms, _choose_divisor(builder, terms, expanded_terms, use_means))
    expanded_terms = expand_in_unknowns(builder, chain.equation.left, unknowns)
    chain.add_equation("multiply_out", _expand_summands(builder, chain.equation.left, unknowns))
    chain.add_equation("split_sums" if find_nodes(left, Sum) else "multiply_out", normalizer.build_sum(expanded_terms))
    if use_means:
        mean_terms = replace_sums_with_means(builder, expanded_terms)
        mean_terms = list(map(sort_factors, mean_terms))
        chain.add_equation("means", normalizer.build_sum(mean_terms))
        nonzero_terms = [
            term
            for term in mean_terms
            if not any(power > 0 and is_mean_deviation(builder, base) for base, power in term.powers)
        ]
        chain.add_equation("mean_deviation", normalizer.build_sum(nonzero_terms))


def cancel_symbolic_powers(builder: DerivationBuilder, node: Node, unknowns: Collection[Symbol]) -> tuple[Node, Node]:
    """Divide `node` by the symbolic powers of `unknowns`, such as p^k, that its terms share up to integer exponents.

    Return the quotient, normalised by `builder`, and the divisor.
    """
    normalizer = builder.normalizer

    def is_symbolic_power(base: Node) -> bool:
        return isinstance(base, Power) and depends_on(base.base, unknowns) and bool(get_free_symbols(base.exponent))

    def has_symbolic_power(part: Node) -> bool:
        return any(map(is_symbolic_power, walk(part)))

    if not has_symbolic_power(node):
        return node, ONE
    terms = expand_terms(normalizer, node, lambda base, _: isinstance(base, Add) and has_symbolic_power(base))
    _, divisor = terms[0].partition_factors(is_symbolic_power) if terms else (None, Term())
    quotient = normalizer.build_sum(divide_terms(normalizer, terms, divisor))
    return (node, ONE) if has_symbolic_power(quotient) else (quotient, divisor.to_node())


def divide_by_symbolic_powers(chain: EquationChainBuilder, unknowns: Collection[Symbol]) -> None:
    """Apply `cancel_symbolic_powers` for `unknowns` to `chain`. Such powers are positive on the domain."""
    quotient, divisor = cancel_symbolic_powers(chain.builder, chain.difference, unknowns)
    if divisor != ONE:
        chain.add_equation("divide", quotient, left_divisor=divisor, divisor=divisor)


def split_exponentials(chain: EquationChainBuilder, unknowns: Collection[Symbol]) -> None:
    """Rewrite Σ exp(aₖ + b) as exp(b)·Σ exp(aₖ) in `chain`'s equation, where only b depends on `unknowns`."""
    normalizer = chain.builder.normalizer

    def split_in_sum(node: Node) -> Node:
        if not isinstance(node, Sum):
            return node

        def split_exponential(call: Node) -> Node:
            if not (isinstance(call, BuiltinCall) and call.function == "exp" and depends_on(call, unknowns)):
                return call
            terms = expand_terms(normalizer, call.arguments[0], lambda base, _: isinstance(base, Add))
            varying = [term for term in terms if depends_on(term.to_node(), [node.index])]
            parts = [normalizer.build_sum(part) for part in ([term for term in terms if term not in varying], varying)]
            return call if depends_on(parts[1], unknowns) else Multiply(tuple(make_call("exp", part) for part in parts))

        body = transform(node.body, split_exponential)
        return node if body == node.body else normalizer.normalize(node.replace_body(body))

    chain.add_equation("split_exponential", *(transform(side, split_in_sum) for side in chain.equation.get_children()))


def _distribute_powers(builder: DerivationBuilder, node: Node, unknowns: Collection[Symbol]) -> Node:
    """Rewrite (x/s)^k in `node` as x^k/s^k for x, s > 0 in `builder`, so that `unknowns` can leave a sum."""
    match node:
        case Power(Multiply() | Quotient() as base, exponent) if (
            depends_on(base, unknowns)
            and get_free_symbols(exponent)
            and all(builder.signs(factor) == POSITIVE for factor in base.get_children())
        ):
            return base.map_children(lambda factor: _distribute_powers(builder, Power(factor, exponent), unknowns))
    return node.map_children(lambda child: _distribute_powers(builder, child, unknowns))


def _expand_summands(builder: DerivationBuilder, node: Node, unknowns: Collection[Symbol]) -> Node:
    if not isinstance(node, Sum):
        return node.map_children(lambda child: _expand_summands(builder, child, unknowns))
    terms = expand_in_unknowns(builder, node.body, unknowns)
    if len(terms) <= len(builder.normalizer.to_terms(node.body)):
        return node
    return node.replace_body(Highlight(builder.normalizer.build_sum(terms)))


def _choose_divisor(builder: DerivationBuilder, terms: list[Term], expanded_terms: list[Term], use_means: bool) -> Term:
    """Return the nonzero factor of `terms`. With `use_means` it leaves 1/n on the row sums in `expanded_terms`."""
    row_count, divisor = builder.problem.row_count, find_nonzero_factor(builder, terms)
    if not use_means:
        return divisor
    divisor, _ = divisor.partition_factors(lambda base: base == row_count)
    for term in expanded_terms:
        if any(get_row_summand(builder, base) for base, _ in term.powers):
            exponent = dict(term.powers).get(row_count, 0) + UNIT
            return builder.normalizer.multiply_terms(divisor, Term(powers=((row_count, exponent),)))
    return divisor


def introduce_means(builder: DerivationBuilder, nodes: Sequence[Node], introduced: set[Alias]) -> None:
    """Define in `builder` the means and (co)variances in `nodes` that are not in `introduced`, and add them to it."""
    new_aliases = [alias for alias in find_aliases(Add(tuple(nodes))) if alias not in introduced]
    means = sorted((alias for alias in new_aliases if isinstance(alias.label, Mean)), key=count_nodes)
    if means and not introduced:
        builder.add_remark("bars")
        examples = means[:2]  # two are enough to explain the notation
        builder.add_steps(
            builder.make_definition_step("mean", make_equation(mean, mean.expansion)) for mean in examples
        )
    for alias in new_aliases:
        if isinstance(alias.label, BuiltinCall):
            definition_step = builder.make_definition_step(alias.label.function, make_equation(alias, alias.expansion))
            chain = EqualityChainBuilder(builder, alias.expansion).add_step("uncentre", uncenter_moment(builder, alias))
            builder.add_steps([definition_step, *chain.steps])
    introduced.update(new_aliases)
