"""Rules for expectations, variances and covariances that hold for every distribution."""

from collections.abc import Iterable, Sequence
from copy import replace
from itertools import combinations
from typing import Any, NamedTuple

from derive.algebra.expand import TermLimitError, expand_terms
from derive.algebra.terms import Term
from derive.expression.analysis import compute_degree, get_indexed_base
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_summands, make_difference, make_product, make_sum
from derive.expression.nodes import (
    ONE,
    TWO,
    ZERO,
    Add,
    Alias,
    BuiltinCall,
    Indexed,
    Matrix,
    Multiply,
    Negate,
    Node,
    Power,
    Quotient,
    Transpose,
    make_call,
    make_number,
)
from derive.expression.probability_nodes import Correlation, Covariance, Expectation, Moment, Variance
from derive.expression.traversal import get_free_symbols, replace_outermost, substitute
from derive.probability.context import Rule, RuleContext
from derive.probability.random_model import Conditions, are_distinct_variables

_MAX_SPLIT_INDICES = 6  # six indices have 203 partitions, and seven have 877


class Factorization(NamedTuple):
    """The product `scalar · left · random · right`, in which only `random` is random. The sides are matrix factors."""

    scalar: Node
    left: tuple[Node, ...]
    random: Node
    right: tuple[Node, ...]

    @property
    def is_trivial(self) -> bool:
        """Whether there is no constant factor."""
        return self.scalar == ONE and not self.left and not self.right


def factor_out_constants(context: RuleContext, node: Node, conditions: Conditions) -> Factorization:
    """Split the product `node` into its constant and random factors under `context.model`, given `conditions`."""
    term = context.normalizer.to_term(node)
    constant, random = term.partition_factors(lambda base: context.model.is_random(base, conditions))
    arrays = term.array_factors
    match random.powers:
        case ((Multiply(factors), 1),) if not arrays:  # an inner product
            arrays, random = factors, Term()
        case ((BuiltinCall("total", (vector,)), 1),) if not arrays and len(context.normalizer.get_shape(vector)) == 1:
            arrays, random = (Transpose(make_call("ones", *context.normalizer.get_shape(vector))), vector), Term()
    scalar = constant._replace(array_factors=()).to_node()
    positions = [index for index, factor in enumerate(arrays) if context.model.is_random(factor, conditions)]
    if not positions:
        return Factorization(scalar, (), random.to_node(), arrays)
    start, stop = positions[0], positions[-1] + 1
    random_part = random._replace(array_factors=arrays[start:stop]).to_node()
    return Factorization(scalar, arrays[:start], random_part, arrays[stop:])


def get_operands(node: Moment) -> tuple[Node, ...]:
    """Return the random operands of `node`: one for an expectation or variance, otherwise two."""
    return (node.body,) if isinstance(node, Expectation | Variance) else (node.left, node.right)


def _replace_operands(node: Moment, operands: Iterable[Node]) -> Node:
    fields: tuple[Any, ...] = (*operands, node.conditions, node.subscripts)
    return type(node)(*fields)


def is_linear(context: RuleContext, node: Node, conditions: Conditions) -> bool:
    """Return whether `node` is affine in the random variables of `context` that `conditions` do not fix."""
    variables = {get_indexed_base(reference) for reference in context.model.find_references(node, conditions)}
    return compute_degree(context.scope.inline_definitions(node), variables) <= 1


def _get_random_summands(context: RuleContext, node: Node, conditions: Conditions) -> list[Node]:
    summands = (term.to_node() for term in context.normalizer.to_terms(node))
    return [summand for summand in summands if context.model.is_random(summand, conditions)]


def _transpose_factors(context: RuleContext, factors: tuple[Node, ...]) -> tuple[Node, ...]:
    return context.normalizer.transpose_term(Term(array_factors=factors)).array_factors


def _as_column_form(context: RuleContext, node: Node, conditions: Conditions) -> Factorization | None:
    """Factor `node` as `scalar · left · random` in `context` given `conditions`.

    Return None unless `random` is a scalar or a column.
    """
    parts = factor_out_constants(context, node, conditions)
    if not context.normalizer.get_shape(parts.random):
        return Factorization(parts.scalar, parts.left + parts.right, parts.random, ())
    if isinstance(parts.random, Transpose) and not parts.left:  # the scalar zᵀa equals aᵀz
        return Factorization(parts.scalar, _transpose_factors(context, parts.right), parts.random.operand, ())
    return None if parts.right else parts


def _evaluate_constant_expectation(context: RuleContext, node: Expectation) -> Node | None:
    return None if context.model.is_random(node.body, node.conditions) else node.body


def _evaluate_constant_covariance(context: RuleContext, node: Variance | Covariance) -> Node | None:
    return None if all(context.model.is_random(operand, node.conditions) for operand in get_operands(node)) else ZERO


def _define_correlation(_context: RuleContext, node: Correlation) -> Node:
    variances = Multiply((Variance(node.left, node.conditions), Variance(node.right, node.conditions)))
    return Quotient(Covariance(node.left, node.right, node.conditions), make_call("sqrt", variances))


def _apply_linearity(context: RuleContext, node: Expectation) -> Node | None:
    """Rewrite `node` by E[aX + Σ Yᵢ + c] = a E[X] + Σ E[Yᵢ] + c, where a and c are constant in `context`."""

    def distribute_moment(body: Node) -> Node:
        if not context.model.is_random(body, node.conditions):
            return body
        if isinstance(body, Add | Matrix | Transpose) or (isinstance(body, BuiltinCall) and body.function == "trace"):
            return body.map_children(distribute_moment)
        if isinstance(body, Sum) and not context.model.is_random(body.upper, node.conditions):
            return body.replace_body(distribute_moment(body.body))
        parts = factor_out_constants(context, body, node.conditions)
        if parts.is_trivial:
            is_distributable = parts.random != body and isinstance(parts.random, Add | Sum)
            return distribute_moment(parts.random) if is_distributable else replace(node, body=parts.random)
        return Multiply((parts.scalar, *parts.left, distribute_moment(parts.random), *parts.right))

    return distribute_moment(node.body)


def _drop_constant_terms(context: RuleContext, node: Variance | Covariance) -> Node | None:
    """Rewrite `node` by Var(X + c) = Var(X). Return None if no summand is constant in `context`."""
    operands = get_operands(node)
    kept = [make_sum(_get_random_summands(context, operand, node.conditions)) for operand in operands]
    if all(len(get_summands(new)) >= len(get_summands(old)) for new, old in zip(kept, operands, strict=True)):
        return None
    return _replace_operands(node, kept)


def _scale_variance(context: RuleContext, node: Variance) -> Node | None:
    """Rewrite `node` by Var(aX) = a² Var(X) or Var(AX) = A Var(X) Aᵀ, where a and A are constant in `context`."""
    parts = _as_column_form(context, node.body, node.conditions)
    if parts is None or parts.random == node.body:
        return None
    variance = replace(node, body=parts.random)
    return Multiply((Power(parts.scalar, TWO), *parts.left, variance, *_transpose_factors(context, parts.left)))


def _add_independent_variances(context: RuleContext, node: Variance) -> Node | None:
    match node.body:
        case Sum(body, index, _, upper) if not context.model.is_random(upper, node.conditions):
            if context.model.has_independent_terms(body, index, node.conditions):
                return node.body.replace_body(replace(node, body=body))
        case Add(terms) if all(
            context.model.are_independent(*pair, node.conditions) for pair in combinations(terms, 2)
        ):
            return make_sum(replace(node, body=_split_sign(term)[1]) for term in terms)
    return None


def _expand_variance_of_sum(context: RuleContext, node: Variance) -> Node | None:
    """Rewrite `node` by Var(X + Y) = Var(X) + Var(Y) + 2 Cov(X, Y), or by bilinearity in `context` for a Σ or array."""
    body, conditions = node.body, node.conditions
    if isinstance(body, Sum) or (isinstance(body, Add) and context.normalizer.get_shape(body)):
        return _apply_bilinearity(context, Covariance(body, body, conditions))
    if not isinstance(body, Add):
        return None
    signed_terms = list(map(_split_sign, body.terms))
    covariances = (
        Multiply((make_number(2 * left_sign * right_sign), Covariance(left, right, conditions)))
        for (left_sign, left), (right_sign, right) in combinations(signed_terms, 2)
    )
    return Add((*(Variance(term, conditions) for _, term in signed_terms), *covariances))


def _split_sign(node: Node) -> tuple[int, Node]:
    return (-1, node.operand) if isinstance(node, Negate) else (1, node)


def _apply_isserlis_theorem(context: RuleContext, node: Variance | Covariance) -> Node | None:
    """Rewrite `node` by Cov(U², V²) = 2 Cov(U, V)² + 4 E[U] E[V] Cov(U, V) if U, V are jointly normal in `context`."""
    conditions = node.conditions
    operands = get_operands(node)
    bases = [operand.base for operand in operands if isinstance(operand, Power) and operand.exponent == TWO]
    if len(bases) < len(operands) or context.normalizer.get_shape(node):
        return None
    declarations = map(context.model.get_declaration, context.model.find_references(Add(operands), conditions))
    is_normal = all(declaration and declaration[1].name == "Normal" for declaration in declarations)
    if not is_normal or context.model.find_ancestors(Add(operands), conditions):
        return None
    if not all(is_linear(context, base, conditions) for base in bases):
        return None
    covariance = Covariance(bases[0], bases[-1], conditions)
    means = (Expectation(bases[0], conditions), Expectation(bases[-1], conditions))
    return Add((Multiply((TWO, Power(covariance, TWO))), Multiply((make_number(4), *means, covariance))))


def _evaluate_self_covariance(_context: RuleContext, node: Covariance) -> Node | None:
    return Variance(node.left, node.conditions) if node.left == node.right else None


def _evaluate_independent_covariance(context: RuleContext, node: Covariance) -> Node | None:
    return ZERO if context.model.are_independent(node.left, node.right, node.conditions) else None


def _apply_bilinearity(context: RuleContext, node: Covariance) -> Node | None:
    """Rewrite both operands of `node` by Cov(aX + Σ Yᵢ, Z) = a Cov(X, Z) + Σ Cov(Yᵢ, Z), with a constant
    in `context`.
    """
    conditions = node.conditions

    def distribute_moment(operands: tuple[Node, Node]) -> Node:
        for side, operand in enumerate(operands):

            def with_operand(value: Node, side: int = side) -> Node:
                return distribute_moment((operands[0], value) if side else (value, operands[1]))

            if isinstance(operand, Add):
                return make_sum(map(with_operand, _get_random_summands(context, operand, conditions)))
            if isinstance(operand, Sum) and not context.model.is_random(operand.upper, conditions):
                if operand.index in get_free_symbols(operands[1 - side]):
                    operand = context.rename_bound_variable(operand, *operands)
                return operand.replace_body(with_operand(operand.body))
            parts = _as_column_form(context, operand, conditions)
            if parts is not None and parts.random != operand:
                inner = with_operand(parts.random)
                factors = (inner, *_transpose_factors(context, parts.left)) if side else (*parts.left, inner)
                return Multiply((parts.scalar, *factors))
        return Covariance(*operands, conditions)

    return distribute_moment((node.left, node.right))


def _split_second_moment(context: RuleContext, node: Expectation) -> Node | None:
    """Rewrite `node` by E[X²] = Var(X) + E[X]² if X is linear in `context`, or likewise for ‖z‖², zᵀAz and zzᵀ."""
    conditions = node.conditions

    def get_moments(operand: Node) -> tuple[Node, Node]:
        return Variance(operand, conditions), Expectation(operand, conditions)

    match node.body:
        case Power(BuiltinCall("norm", (vector,)), exponent) if exponent == TWO:
            variance, mean = get_moments(vector)
            return Add((make_call("trace", variance), Power(make_call("norm", mean), TWO)))
        case Power(base, exponent) if exponent == TWO and is_linear(context, base, conditions):
            if context.model.get_distribution(base) is None and not context.normalizer.get_shape(base):
                variance, mean = get_moments(base)
                return Add((Power(mean, TWO), variance))
        case Multiply((Transpose(left), *middle, right)) if len(context.normalizer.get_shape(left)) == 1:
            if not any(context.model.is_random(factor, conditions) for factor in middle):
                trace = make_call("trace", make_product([*middle, Covariance(right, left, conditions)]))
                return Add((trace, Multiply((Transpose(get_moments(left)[1]), *middle, get_moments(right)[1]))))
        case Multiply((left, Transpose(right))) if len(context.normalizer.get_shape(left)) == 1:
            outer_product = Multiply((get_moments(left)[1], Transpose(get_moments(right)[1])))
            return Add((Covariance(left, right, conditions), outer_product))
    return None


def _write_out_definitions(context: RuleContext, node: Moment) -> Node | None:
    """Expand the defined random symbols in `node` by one level, and append their names to `context.notes`."""

    def expand_symbol(part: Node) -> Node | None:
        if not context.model.is_random(part, node.conditions):
            return part
        if isinstance(part, Alias):
            context.notes.append(part)
            return part.expansion
        expansion = context.scope.expand_definition(part)
        if expansion is not None:
            context.notes.append(get_indexed_base(part))
        return expansion

    return _replace_operands(node, (replace_outermost(operand, expand_symbol) for operand in get_operands(node)))


def _write_out_summands(context: RuleContext, node: Variance) -> Node | None:
    """Expand the definitions of `context` in `node` if it is the variance of a Σ, to expose independent terms."""
    return _write_out_definitions(context, node) if isinstance(node.body, Sum) else None


def _condition_on_parameters(context: RuleContext, node: Expectation | Variance | Covariance) -> Node | None:
    """Apply the law of total expectation, variance or covariance to `node` if `context` gives it random parameters."""
    outer = node.conditions
    operands = get_operands(node)
    ancestors = context.model.find_ancestors(Add(operands), outer)
    roots = tuple(ancestor for ancestor in ancestors if not context.model.find_ancestors(ancestor, outer))
    if not roots:
        return None
    context.notes += roots
    inner = replace(node, conditions=(*outer, *roots))
    if isinstance(node, Expectation):
        return Expectation(inner, outer)
    means = (Expectation(operand, (*outer, *roots)) for operand in operands)
    return Add((Expectation(inner, outer), _replace_operands(node, means)))


def _group_dependent_factors(context: RuleContext, factors: Sequence[Node], conditions: Conditions) -> list[Node]:
    """Return the products of the finest partition of `factors` into groups independent in `context`
    given `conditions`.
    """
    groups: list[Node] = []
    for factor in factors:
        dependent = [group for group in groups if not context.model.are_independent(group, factor, conditions)]
        merged = context.normalizer.normalize(make_product([*dependent, factor]))
        groups = [*(group for group in groups if group not in dependent), merged]
    return groups


def _get_scalar_factors(context: RuleContext, node: Node) -> list[Node]:
    """Return the factors of the scalar `node`, with the exponential of a sum as a product of exponentials."""
    factors: list[Node] = []
    for base, exponent in context.normalizer.to_term(node).powers:
        bases = [base]
        if isinstance(base, BuiltinCall) and base.function == "exp":
            bases = [make_call("exp", term.to_node()) for term in expand_terms(context.normalizer, base.arguments[0])]
        factors += (Term(powers=((part, exponent),)).to_node() for part in bases)
    return factors


def _factor_independent_product(context: RuleContext, node: Expectation) -> Node | None:
    """Rewrite `node` by E[XY] = E[X] E[Y] if X and Y are independent in `context`, and otherwise return None."""
    body = node.body
    if context.normalizer.get_shape(body):
        return None
    match body:
        case BuiltinCall("exp", (exponent,)):
            parts = factor_out_constants(context, exponent, node.conditions)
            if isinstance(summation := parts.random, Sum):
                factor = make_call("exp", context.normalizer.normalize(Multiply((parts.scalar, summation.body))))
                body = Product(factor, summation.index, summation.lower, summation.upper)
    if isinstance(body, Product) and context.model.has_independent_terms(body.body, body.index, node.conditions):
        return body.replace_body(replace(node, body=body.body))
    groups = _group_dependent_factors(context, _get_scalar_factors(context, body), node.conditions)
    return Multiply(tuple(replace(node, body=group) for group in groups)) if len(groups) > 1 else None


def _split_equal_indices(context: RuleContext, node: Expectation | Covariance) -> Node | None:
    """Split `node` into the cases i = j and i ≠ j, where xᵢ and xⱼ are independent in `context`.

    For example, E[xᵢxⱼ] = δᵢⱼ E[xᵢ²] + (1 - δᵢⱼ) E[xᵢ] E[xⱼ].
    """
    conditions = node.conditions
    is_covariance = isinstance(node, Covariance)
    factors = list(get_operands(node)) if is_covariance else _get_scalar_factors(context, get_operands(node)[0])
    indices: list[Node] = []
    for factor in factors:
        references = context.model.find_references(factor, conditions)
        subscripts = {reference.indices if isinstance(reference, Indexed) else () for reference in references}
        if len(subscripts) != 1 or len(subscript := subscripts.pop()) != 1:
            return None
        indices.append(subscript[0])
    distinct_indices = list(dict.fromkeys(indices))
    if len(distinct_indices) < 2:
        return None
    if len(distinct_indices) > _MAX_SPLIT_INDICES:
        raise TermLimitError

    def evaluate_partition(representatives: dict[Node, Node]) -> Node:
        renamed = [substitute(factor, representatives) for factor in factors]
        blocks: dict[Node, list[Node]] = {}
        for index, factor in zip(indices, renamed, strict=True):
            blocks.setdefault(representatives[index], []).append(factor)
        if is_covariance:
            covariance = Covariance(renamed[0], renamed[1], conditions)
            return (_evaluate_self_covariance(context, covariance) or covariance) if len(blocks) == 1 else ZERO
        bodies = (context.normalizer.normalize(make_product(block)) for block in blocks.values())
        return make_product([Expectation(body, conditions) for body in bodies])

    def sum_partitions(representatives: dict[Node, Node]) -> Node:
        """Return the sum over the partitions of the indices that extend `representatives`."""
        if len(representatives) == len(distinct_indices):
            return evaluate_partition(representatives)
        index = distinct_indices[len(representatives)]
        earlier = [
            other
            for other in dict.fromkeys(representatives.values())
            if not are_distinct_variables(Indexed(ONE, (other,)), Indexed(ONE, (index,)))
        ]
        deltas = [make_call("kronecker", other, index) for other in earlier]
        cases = [
            Multiply((delta, sum_partitions({**representatives, index: other})))
            for delta, other in zip(deltas, earlier, strict=True)
        ]
        is_new = [make_difference(ONE, delta) for delta in deltas]
        return make_sum([*cases, make_product([*is_new, sum_partitions({**representatives, index: index})])])

    return sum_partitions({})


def _expand_product(context: RuleContext, node: Expectation) -> Node | None:
    """Expand the sums in `node` that are random in `context`, or write a product of Σs as a multiple sum."""
    normalizer = context.normalizer

    def is_random_sum(base: Node, _exponent: object) -> bool:
        return isinstance(base, Add) and context.model.is_random(base, node.conditions)

    terms = expand_terms(normalizer, node.body, is_random_sum)
    if len(terms) != 1:
        return replace(node, body=normalizer.build_sum(terms))
    summations: list[Sum] = []
    factors: list[Node] = []
    for base, exponent in terms[0].powers:
        if isinstance(base, Sum) and exponent > 0 and exponent.denominator == 1:
            for _ in range(int(exponent)):
                summations.append(context.rename_bound_variable(base, *_get_free_parts(node.body, *summations)))
                factors.append(summations[-1].body)
        else:
            factors.append(Term(powers=((base, exponent),)).to_node())
    if not summations or terms[0].array_factors:
        return None
    body = normalizer.normalize(make_product([Term(terms[0].coefficient).to_node(), *factors]))
    for summation in reversed(summations):
        body = summation.replace_body(body)
    return replace(node, body=body)


def _get_free_parts(body: Node, *summations: Sum) -> list[Node]:
    """Return the free symbols of `body` and the indices of `summations`, which a new index must not capture."""
    return [*get_free_symbols(body), *(summation.index for summation in summations)]


def _expand_covariance_definition(context: RuleContext, node: Variance | Covariance) -> Node | None:
    """Rewrite `node` by Cov(X, Y) = E[XY] - E[X] E[Y] if its operands are scalars in `context`."""
    operands = get_operands(node)
    if any(map(context.normalizer.get_shape, operands)):
        return None
    if isinstance(node, Variance) and _split_second_moment(
        context, Expectation(Power(node.body, TWO), node.conditions)
    ):
        return None  # that rule would undo this one
    means = [Expectation(operand, node.conditions) for operand in operands]
    if isinstance(node, Variance):
        return make_difference(Expectation(Power(node.body, TWO), node.conditions), Power(means[0], TWO))
    return make_difference(Expectation(Multiply(operands), node.conditions), Multiply(tuple(means)))


_SECOND_MOMENTS = (Variance, Covariance)

# These rules move operators inward. They come before the rules that use a particular distribution.
STRUCTURAL_RULES = (
    Rule("correlation", Correlation, _define_correlation),
    Rule("expected_constant", Expectation, _evaluate_constant_expectation),
    Rule("constant_variance", _SECOND_MOMENTS, _evaluate_constant_covariance),
    Rule("expectation_linearity", Expectation, _apply_linearity),
    Rule("variance_shift", _SECOND_MOMENTS, _drop_constant_terms),
    Rule("variance_scale", Variance, _scale_variance),
    Rule("write_out_random", Variance, _write_out_summands, shows_substitution=True),
    Rule("independent_variances", Variance, _add_independent_variances),
    Rule("variance_of_sum", Variance, _expand_variance_of_sum),
    Rule("self_covariance", Covariance, _evaluate_self_covariance),
    Rule("independent_covariance", Covariance, _evaluate_independent_covariance),
    Rule("bilinearity", Covariance, _apply_bilinearity),
    Rule("isserlis", _SECOND_MOMENTS, _apply_isserlis_theorem),
    Rule("second_moment", Expectation, _split_second_moment),
    Rule("write_out_random", (Expectation, Variance, Covariance), _write_out_definitions, shows_substitution=True),
    Rule("tower", (Expectation, Variance, Covariance), _condition_on_parameters),
    Rule("independent_product", Expectation, _factor_independent_product),
    Rule("split_indices", (Expectation, Covariance), _split_equal_indices, shows_substitution=True),
)

# These rules lengthen an expression, so they apply only where no other rule does.
EXPANSION_RULES = (
    Rule("expand_product", Expectation, _expand_product),
    Rule("variance_formula", Variance, _expand_covariance_definition),
    Rule("covariance_formula", Covariance, _expand_covariance_definition),
)
