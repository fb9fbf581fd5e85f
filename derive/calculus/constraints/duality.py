"""The dual problem: the Lagrangian at its stationary point in the parameters."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from derive.algebra.expand import TermLimitError, expand_terms
from derive.algebra.normalization import TermNormalizer
from derive.algebra.terms import UNIT, Term
from derive.calculus.constraints.lagrangian import Lagrangian
from derive.calculus.derivation_builder import DerivationBuilder, EqualityChainBuilder
from derive.calculus.matrices.adjoint import sum_over_elements
from derive.calculus.solving.elimination import Solution
from derive.calculus.solving.simplification import rewrite_squared_norm, simplify_value
from derive.calculus.substitution import get_base_parameter, rename_shadowed_indices
from derive.expression.analysis import compute_degree, depends_on, get_indexed_base
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_summands, make_product, make_sum
from derive.expression.nodes import (
    ZERO,
    Add,
    Multiply,
    Negate,
    Node,
    Relation,
    Symbol,
    Transpose,
    make_equation,
)
from derive.expression.scope import Definition
from derive.expression.traversal import count_nodes, find_nodes, substitute, transform
from derive.problem.types import Sense


def derive_dual(builder: DerivationBuilder, lagrangian: Lagrangian, solution: Solution, sense: Sense) -> None:
    """Add the dual for `sense` to `builder`, if `solution` leaves only parameters in which `lagrangian` is linear."""
    normalizer, parameters = builder.normalizer, builder.problem.parameters
    if any(depends_on(node, parameters) for node in (*solution.residuals, *solution.values.values())):
        return
    body = builder.problem.scope.inline_definitions(lagrangian.body)
    linear_symbols = list(map(get_base_parameter, solution.unsolved))
    terms = expand_terms(normalizer, body, lambda base, _: depends_on(base, parameters))
    remainder = [term for term in terms if not depends_on(term.to_node(), linear_symbols)]
    linear_terms = [
        sum_over_elements(normalizer, unknown, unknown, lagrangian.derivatives[unknown])
        for unknown in solution.unsolved
    ]

    builder.start_section("dual")
    builder.add_remark("dual")
    chain = EqualityChainBuilder(builder, lagrangian.symbol)
    builder.add_steps(
        chain.add_step("multiply_out", make_sum([*get_summands(normalizer.build_sum(remainder)), *linear_terms])).steps
    )
    if linear_terms:
        builder.add_remark("linear_terms_vanish", names=tuple(linear_symbols))
    multipliers = tuple(get_base_parameter(constraint.multiplier) for constraint in lagrangian.constraints)
    substituted = rename_shadowed_indices(solution.evaluate(normalizer.build_sum(remainder)))
    multipliers = tuple(multiplier for multiplier in multipliers if depends_on(substituted, [multiplier]))
    dual = Definition(builder.create_symbol("g", "D", "W"), substituted, arguments=multipliers)
    chain = EqualityChainBuilder(builder, substituted)
    chain.add_step("collect_quadratic", _simplify_dual(builder, remainder, solution))
    chain.add_step("double_sum", _expand_products_of_sums(builder, chain.value))
    builder.add_steps([builder.add_definition("dual", dual), *chain.steps], is_result=True)
    signs = (Relation(constraint.multiplier, ">=", ZERO) for constraint in lagrangian.inequalities)
    conditions = (*signs, *(make_equation(_make_positive(normalizer, node), ZERO) for node in solution.residuals))
    key = "dual_maximize" if sense == "minimize" else "dual_minimize"
    builder.add_remark(key if conditions else f"{key}_unconstrained", dual=dual.head, conditions=conditions)
    absent = [get_base_parameter(constraint.multiplier) for constraint in lagrangian.inequalities]
    absent = [multiplier for multiplier in absent if multiplier not in multipliers]
    if (reduced := _eliminate_slack_multipliers(builder, conditions, absent)) != conditions:
        names = tuple(multiplier for multiplier in absent if not depends_on(make_sum(reduced), [multiplier]))
        builder.add_remark("dual_without_slack", names=names, conditions=reduced)


def _make_positive(normalizer: TermNormalizer, node: Node) -> Node:
    return normalizer.normalize(Negate(node)) if isinstance(node, Negate) else node


def _eliminate_slack_multipliers(
    builder: DerivationBuilder, conditions: Sequence[Relation], candidates: Sequence[Symbol]
) -> tuple[Relation, ...]:
    """Return `conditions` without the nonnegative multipliers among `candidates` that only make one equation hold.

    `g - μ = 0` and `μ ≥ 0` become `g ≥ 0`, which `builder` simplifies.
    """
    normalizer = builder.normalizer
    for multiplier in candidates:
        match [condition for condition in conditions if depends_on(condition, [multiplier])]:
            case [Relation(_, ">=", _) as sign_condition, Relation(residual, "=", _) as equation]:
                terms = normalizer.to_terms(residual)
                slack, *others = sorted(terms, key=lambda term: not depends_on(term.to_node(), [multiplier]))
                is_plain = get_indexed_base(slack._replace(coefficient=UNIT).to_node()) == multiplier
                if is_plain and others and not depends_on(normalizer.build_sum(others), [multiplier]):
                    left, right = (
                        normalizer.build_sum([term.scale(sign) for term in others if term.coefficient * sign > 0])
                        for sign in ((1, -1) if slack.coefficient > 0 else (-1, 1))
                    )
                    conditions = [item for item in conditions if item not in (sign_condition, equation)]
                    conditions.append(Relation(left, "<=", right))
    return tuple(conditions)


def _simplify_dual(builder: DerivationBuilder, terms: Sequence[Term], solution: Solution) -> Node:
    """Return the shortest form found for the sum of `terms` at `solution`.

    At a stationary point, Q + linear + c is c - Q for a homogeneous quadratic Q.
    """
    normalizer, symbols = builder.normalizer, list(map(get_base_parameter, solution.values))

    def evaluate_terms(summands: Sequence[Term]) -> Node:
        values = (rename_shadowed_indices(solution.evaluate(term.to_node())) for term in summands)
        return normalizer.normalize(make_sum(simplify_value(normalizer, value) for value in values))

    terms_by_degree = defaultdict(list)
    for term in terms:
        terms_by_degree[_get_homogeneous_degree(term.to_node(), symbols)].append(term)
    if terms_by_degree.keys() <= {0, 1, 2}:
        return evaluate_terms([*(term.scale(-1) for term in terms_by_degree[2]), *terms_by_degree[0]])
    value = evaluate_terms(terms)
    candidates = [simplify_value(normalizer, value)]
    with suppress(TermLimitError):
        candidates.append(normalizer.build_sum(expand_terms(normalizer, transform(value, rewrite_squared_norm))))
    return min(candidates, key=count_nodes)


def _get_homogeneous_degree(node: Node, symbols: Collection[Symbol]) -> float:
    """Return the degree of the monomial `node` in `symbols`, or infinity if it has them in a bracket.

    A squared norm counts as an inner product.
    """
    if any(depends_on(bracket, symbols) for bracket in find_nodes(node, Add)):
        return math.inf
    return compute_degree(transform(node, rewrite_squared_norm), symbols)


def _expand_products_of_sums(builder: DerivationBuilder, node: Node) -> Node:
    """Return `node` with each inner product of two sums of vectors written as a double sum."""
    normalizer = builder.normalizer

    def expand_product(part: Node) -> Node:
        match rewrite_squared_norm(part):
            case Multiply((*scalars, Transpose(Sum() as left), Sum() as right)):
                index = builder.create_symbol("j", "l", "m")
                summand = Multiply((Transpose(left.body), substitute(right.body, {right.index: index})))
                double_sum = left.replace_body(
                    Sum(normalizer.to_term(summand).to_node(), index, right.lower, right.upper)
                )
                return make_product([*scalars, double_sum])
        return part

    return transform(node, expand_product)
