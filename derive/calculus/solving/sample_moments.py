"""Short notation for sums over the rows: means, variances and covariances."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import permutations

from derive.algebra.expand import expand_terms, sort_factors
from derive.algebra.normalization import collect_like_terms
from derive.algebra.terms import Term
from derive.calculus.derivation_builder import DerivationBuilder
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_difference
from derive.expression.nodes import (
    ONE,
    TWO,
    Add,
    Alias,
    Indexed,
    Mean,
    Multiply,
    Node,
    Power,
    Quotient,
    Symbol,
    make_call,
)
from derive.expression.traversal import get_free_symbols, replace_outermost, substitute
from derive.problem.types import Problem


def remove_row_index(node: Node, index: Symbol) -> Node:
    """Return `node` with each `x[index]` replaced by `x`."""
    if isinstance(node, Indexed) and node.indices == (index,):
        return node.base
    return node if isinstance(node, Alias) else node.map_children(lambda child: remove_row_index(child, index))


def make_mean(problem: Problem, summand: Node) -> Alias:
    """Return the mean of `summand` over the rows of `problem`, displayed with a bar."""
    row_index, row_count = problem.row_index, problem.row_count
    expansion = Multiply((Quotient(ONE, row_count), Sum(summand, row_index, ONE, row_count)))
    return Alias(Mean(remove_row_index(summand, row_index)), expansion)


def abbreviate_means(problem: Problem, node: Node) -> Node:
    """Return `node` with a bar for each mean of a data column of `problem`."""
    row_count = problem.row_count
    columns = [symbol for symbol in problem.data if problem.scope.shapes.get(symbol) == (row_count,)]

    def abbreviate_mean(part: Node) -> Node | None:
        match part:
            case Multiply((_, Sum(Indexed(column), index))) if column in columns:
                total = Sum(Indexed(column, (index,)), index, ONE, row_count)
                if part == Multiply((Quotient(ONE, row_count), total)):
                    return make_mean(problem, Indexed(column, (problem.row_index,)))
        return None

    return replace_outermost(node, abbreviate_mean)


def is_mean_deviation(builder: DerivationBuilder, node: Node) -> bool:
    """Return whether `node` is a mean over `builder`'s rows that is zero, as that of x - x̄ is."""
    summand = get_mean_summand(node)
    if summand is None or not find_aliases(summand):
        return False
    terms = replace_sums_with_means(builder, expand_terms(builder.normalizer, node.get_children()[0]))
    return not collect_like_terms(terms)


def get_row_summand(builder: DerivationBuilder, node: Node) -> Node | None:
    """Return the summand of `node` at `builder`'s row index if `node` can be written as a row mean, or else None."""
    problem = builder.problem
    if not isinstance(node, Sum) or (node.lower, node.upper) != (ONE, problem.row_count):
        return None
    if node.index in get_free_symbols(remove_row_index(node.body, node.index)):
        return None
    return substitute(node.body, {node.index: problem.row_index})


def replace_sums_with_means(builder: DerivationBuilder, terms: Sequence[Term]) -> list[Term]:
    """Return `terms` with each sum over the rows of `builder.problem` written as n times a mean."""
    normalizer = builder.normalizer

    def convert_power(base: Node, exponent: Fraction) -> Term:
        if (summand := get_row_summand(builder, base)) is not None:
            base = Multiply((builder.problem.row_count, make_mean(builder.problem, summand)))
        return normalizer.raise_term(normalizer.to_term(base), exponent)

    return [
        normalizer.multiply_terms(term._replace(powers=()), *(convert_power(*power) for power in term.powers))
        for term in terms
    ]


def find_aliases(node: Node) -> list[Alias]:
    """Return the distinct outermost aliases in `node`, in reading order."""
    if isinstance(node, Alias):
        return [node]
    return list(dict.fromkeys(alias for child in node.get_children() for alias in find_aliases(child)))


def get_mean_summand(node: Node) -> Node | None:
    """Return the summand of `node` if it is a mean from `make_mean`."""
    match node:
        case Alias(Mean(), Multiply((_, Sum(summand)))):
            return summand
    return None


def center_moments(builder: DerivationBuilder, node: Node) -> Node:
    """Return `node` with each mean(f·g) - mean(f)·mean(g) over `builder`'s rows written as a covariance
    or a variance.
    """
    if not isinstance(node, Alias):
        node = node.map_children(lambda child: center_moments(builder, child))
    if not isinstance(node, Add):
        return node
    normalizer = builder.normalizer
    terms = normalizer.to_terms(node)
    for mean_of_product, product_of_means in permutations(terms, 2):
        scale, means = product_of_means.partition_factors(lambda base: get_mean_summand(base) is not None)
        summands = [
            summand
            for base, exponent in means.powers
            if (summand := get_mean_summand(base))
            for _ in range(int(exponent))
        ]
        if len(summands) != 2 or sum(exponent for _, exponent in means.powers) != 2:
            continue
        expected = normalizer.multiply_terms(scale, normalizer.to_term(_make_product_mean(builder, summands))).scale(-1)
        if (expected.like_term_key, expected.coefficient) == (
            mean_of_product.like_term_key,
            mean_of_product.coefficient,
        ):
            covariance = normalizer.multiply_terms(scale, normalizer.to_term(_make_covariance(builder, *summands)))
            centered_terms = [
                covariance.scale(-1) if term is mean_of_product else term
                for term in terms
                if term is not product_of_means
            ]
            return center_moments(builder, normalizer.build_sum(centered_terms))
    return node


def uncenter_moment(builder: DerivationBuilder, moment: Alias) -> Node:
    """Return the variance or covariance `moment` as mean(f·g) - mean(f)·mean(g) over `builder`'s rows."""
    elements = {column: Indexed(column, (builder.problem.row_index,)) for column in builder.problem.data}
    arguments = [substitute(argument, elements) for argument in moment.label.get_children()]
    summands = arguments[0], arguments[-1]
    product_of_means = Multiply(tuple(make_mean(builder.problem, summand) for summand in summands))
    return make_difference(_make_product_mean(builder, summands), builder.normalizer.normalize(product_of_means))


def _make_product_mean(builder: DerivationBuilder, summands: Sequence[Node]) -> Alias:
    return make_mean(builder.problem, sort_factors(builder.normalizer.to_term(Multiply(tuple(summands)))).to_node())


def _make_covariance(builder: DerivationBuilder, first: Node, second: Node) -> Alias:
    first_column, second_column = (remove_row_index(summand, builder.problem.row_index) for summand in (first, second))
    left, right = (make_difference(summand, make_mean(builder.problem, summand)) for summand in (first, second))
    if first == second:
        return Alias(make_call("var", first_column), make_mean(builder.problem, Power(left, TWO)).expansion)
    label = make_call("cov", first_column, second_column)
    return Alias(label, make_mean(builder.problem, Multiply((left, right))).expansion)
