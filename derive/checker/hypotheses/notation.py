"""Hypotheses about how the notation of a claim is to be read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations, product

from derive.checker.hypotheses.base import ClaimTask, Interpretation, make_convention
from derive.checker.resolution.name_resolution import replace_unindexed
from derive.expression.analysis import analyze_expression
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_factors, make_product
from derive.expression.extended_nodes import DotProduct, Opaque, TupleLiteral, VectorComprehension, to_display_nodes
from derive.expression.nodes import (
    Add,
    Alias,
    Derivative,
    Matrix,
    Multiply,
    Node,
    Quotient,
    Symbol,
    Transpose,
    UserCall,
    make_call,
    make_number,
)
from derive.expression.scope import Definition
from derive.expression.traversal import find_nodes, get_free_symbols, replace_outermost, substitute, transform
from derive.printing import format_unicode
from derive.verification.numeric.conditions import is_square_matrix
from derive.verification.verifier import verify

_MAX_ALTERNATIVE_READINGS = 4
_ARGUMENT = Symbol("u")
# A function that satisfies no simple identity.
_GENERIC_BODY = Add((make_call("exp", Quotient(_ARGUMENT, make_number(3))), make_call("tanh", _ARGUMENT)))


def compare_by_congruence(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` set to compare only the differing subexpressions, unless evaluation refutes it."""
    outcome = verify(base.query)
    if outcome.status != "differ" or outcome.ambiguities:
        yield base.modify_query(base.query, uses_congruence=True)


def choose_alternative_parse(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` under each other parse of the sides of `task` and of its definitions."""
    link, note = task.link, make_convention("other_reading")
    if task.role.reading is None:
        lefts, rights = (link.left, *link.chain.last.alternatives), (link.right, *link.right_side.alternatives)
        for left, right in islice(product(lefts, rights), 1, 1 + _MAX_ALTERNATIVE_READINGS):
            yield task.reinterpret(base, note, left=left, right=right)
    bodies = {r.definition.symbol: r.alternative_body for r in base.claim.records if r.alternative_body}
    if bodies:
        yield task.reinterpret(base, note, overrides=base.claim.reading.overrides | bodies)


def narrow_products(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with each Π ending at the last factor that uses its index."""

    def narrow(node: Node) -> Node:
        if not isinstance(node, Product) or not isinstance(node.body, Multiply | DotProduct):
            return node
        factors = [inner for factor in node.body.factors for inner in get_factors(factor)]
        uses_index = [node.index in get_free_symbols(factor) for factor in factors]
        end = len(factors) - uses_index[::-1].index(True) if any(uses_index) else len(factors)
        trailing = analyze_expression(make_product(factors[end:]))
        is_aggregate = node.upper in trailing.symbols or not trailing.node_types.isdisjoint((Sum, Alias))
        if not (has_two_products or is_aggregate or isinstance(node.body, DotProduct)):
            return node  # Π λ^x_i e^(−λ) = λ^(Σ x_i) e^(−λ) has lost a power n
        return make_product([node.replace_body(make_product(factors[:end])), *factors[end:]])

    has_two_products = all(find_nodes(side, Product) for side in base.query.sides)
    if Product in base.claim.summary.node_types:
        left, right = (transform(side, narrow) for side in base.query.sides)
        yield base.modify_query(replace(base.query, left=left, right=right), make_convention("other_reading"))


def read_vectors_as_columns(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with the vectors q_i as the columns of the square matrix Q, and not as its rows."""
    scope = base.query.scope
    members = {key.text.removesuffix("_*") for key in scope.shapes if key.text.endswith("_*")}
    matrices = [key for key in scope.shapes if key.text.lower() in members and is_square_matrix(key, scope)]
    if matrices and scope.definitions.keys().isdisjoint(matrices):
        left, right = (replace_unindexed(side, {key: Transpose(key) for key in matrices}) for side in base.query.sides)
        yield base.modify_query(replace(base.query, left=left, right=right), make_convention("columns"))


def choose_layout(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` under the other derivative layouts, and with tuples as rows or columns."""
    query, summary = base.query, base.claim.summary
    node_types, differentiates = summary.node_types, summary.has_derivative_or_limit
    if verify(query).is_budget_exceeded:
        return
    if TupleLiteral in node_types or (differentiates and {Matrix, VectorComprehension} & node_types):
        yield base.modify_query(replace(query, ignore_orientation=True))
    if TupleLiteral in node_types and node_types & {Multiply, Transpose}:
        left, right = (replace_outermost(side, _transpose_tuple) for side in query.sides)
        yield base.modify_query(replace(query, left=left, right=right, ignore_orientation=True))
    if differentiates and (query.scope.shapes or Matrix in node_types):
        yield base.modify_query(replace(query, layout="numerator"), make_convention("numerator_layout"))
        yield base.modify_query(replace(query, layout="denominator"), make_convention("denominator_layout"))
        if summary.definitions:
            yield base.modify_query(replace(query, layout="elementwise", is_elementwise=True))


def _transpose_tuple(node: Node) -> Node | None:
    return Transpose(node) if isinstance(node, TupleLiteral) else None


def ignore_declared_shapes(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` without the shapes that `task` declares, since a general law may reuse those symbols."""
    environment, shapes = task.environment, base.query.scope.shapes
    declared = [key for key in shapes if key not in base.claim.inferred_shape_keys]
    is_inherited = any(environment.shape_topics.get(key, 0) < environment.topic_index for key in declared)
    is_mismatch = verify(base.query).status == "shape_mismatch" and not base.claim.summary.has_derivative_or_limit
    if (is_inherited and not environment.usage.has_arrays) or (declared and is_mismatch):
        interpretation = task.reinterpret(base, make_convention("other_shapes"), use_declared_shapes=False)
        if is_inherited or interpretation.query.scope.shapes:
            yield interpretation


def abstract_derivatives(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with each derivative of an undefined quantity as an unknown function of its indices."""

    def abstract(node: Node) -> Node | None:
        if not isinstance(node, Derivative) or not base.claim.is_unrelated(node):
            return None
        indices = tuple(analyze_expression(node).indices)
        placeholders = {index: Symbol(f"#{position}") for position, index in enumerate(indices, 1)}
        return Alias(node, Opaque(format_unicode(to_display_nodes(substitute(node, placeholders))), indices))

    if not base.claim.unrelated_derivatives:
        return
    query, scope = base.query, base.query.scope
    definitions = {s: replace(d, body=replace_outermost(d.body, abstract)) for s, d in scope.definitions.items()}
    scope = replace(scope, definitions=frozendict(definitions))
    cancelled = tuple(transform(side, _cancel_chain_rule) for side in query.sides)
    for sides, assumptions in ((query.sides, ()), (cancelled, (make_convention("chain_rule"),))):
        left, right = (replace_outermost(side, abstract) for side in sides)
        yield base.modify_query(replace(query, left=left, right=right, scope=scope), *assumptions)


def _cancel_chain_rule(node: Node) -> Node:
    """Rewrite ∂a/∂b · ∂b/∂c in `node`, summed over the index of b if it has one, as ∂a/∂c."""
    if isinstance(node, Sum) and isinstance(node.body, Derivative) and node.index not in get_free_symbols(node.body):
        return node.body
    if not isinstance(node, Multiply | DotProduct):
        return node
    factors = [inner for factor in node.factors for inner in get_factors(factor)]
    derivatives = [factor for factor in factors if isinstance(factor, Derivative) and len(factor.variables) == 1]
    for outer, inner in permutations(derivatives, 2):
        if outer.variables == (inner.body,):
            factors.remove(inner)
            factors[factors.index(outer)] = Derivative(outer.body, inner.variables)
            return _cancel_chain_rule(make_product(factors))
    return node


def broadcast_functions(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with each undefined unary function applied elementwise to arrays."""
    claim, functions = base.claim, base.claim.undefined_functions
    if not (functions and base.query.scope.shapes):
        return
    calls = (call for tree in claim.get_trees() for call in find_nodes(tree, UserCall))
    if all(len(call.arguments) == 1 for call in calls if call.function in functions):
        examples = tuple(
            Definition(function, Add((_GENERIC_BODY, make_number(offset))), (), (_ARGUMENT,))
            for offset, function in enumerate(functions)
        )
        elementwise = task.reinterpret(base, make_convention("elementwise_function"), example_functions=examples)
        yield elementwise
        yield from choose_layout(task, elementwise)
