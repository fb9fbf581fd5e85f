"""Hypotheses from what letters usually mean. Those that the document should have stated never confirm a claim."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from derive.checker.classification.heads import iterate_outside_entries
from derive.checker.classification.predicates import is_computable
from derive.checker.classification.roles import Strength
from derive.checker.conventions import follows_convention, get_letters
from derive.checker.hypotheses.base import ClaimTask, Interpretation, make_convention
from derive.checker.random_variables.self_contained import is_self_contained
from derive.checker.random_variables.vector_densities import integrate_density
from derive.checker.resolution.name_resolution import replace_unindexed
from derive.checker.resolution.named_functions import define_named_function
from derive.checker.resolution.query_builder import get_subject_symbols
from derive.checker.resolution.usage import ROW_INDEX
from derive.checker.results import Assumption, make_reason
from derive.expression.analysis import get_base_symbol
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.extended_nodes import FiniteSet
from derive.expression.nodes import (
    MINUS_ONE,
    ONE,
    ZERO,
    Add,
    BuiltinCall,
    Cases,
    Derivative,
    Indexed,
    Negate,
    Node,
    Number,
    Power,
    Quotient,
    Relation,
    Symbol,
    Transpose,
    make_call,
    make_equation,
    make_number,
)
from derive.expression.traversal import find_nodes, replace_outermost, transform, walk


def _add_conventions(base: Interpretation, *conditions: Relation) -> Interpretation:
    return base.modify_query(base.query.with_conditions(*conditions), *map(Assumption, conditions))


def _add_unstated_conditions(base: Interpretation, *conditions: Relation) -> Interpretation:
    return replace(_add_conventions(base, *conditions), excuse=make_reason("only_if", premises=conditions))


def _get_unrestricted_inputs(task: ClaimTask, base: Interpretation) -> list[Symbol]:
    """Return the scalar inputs of `base` whose domain the environment of `task` does not state."""
    claim = base.claim
    bounded = {side for fact in claim.condition_facts for side in fact.expression.get_children()}
    excluded = {*claim.summary.sizes, *task.environment.real_symbols, *bounded, *base.query.scope.shapes}
    return sorted(claim.inputs - excluded - claim.summary.user_functions.keys(), key=repr)


def _depends_on_signs(base: Interpretation) -> bool:
    summary = base.claim.summary
    if summary.builtin_names - {"exp", "trace"} or Cases in summary.node_types or base.query.relation != "=":
        return True
    powers = (power for tree in base.claim.get_trees() for power in find_nodes(tree, Power))
    return any(not isinstance(power.exponent, Number) and power.exponent != MINUS_ONE for power in powers)


def assume_positive_letters(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with the unrestricted, conventionally positive symbols of `task`, such as σ and λ, positive."""
    symbols = [symbol for symbol in _get_unrestricted_inputs(task, base) if follows_convention(symbol, "positive")]
    if symbols and _depends_on_signs(base):
        yield _add_conventions(base, *(Relation(symbol, ">", ZERO) for symbol in symbols))


def assume_distinct_indices(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with its two label indices unequal, as in u_o and u_k. `task` is unused."""
    summary = base.claim.summary
    shape_sizes = {size for shape in base.query.scope.shapes.values() for size in shape}
    is_labelled = any(index.text not in "ijklmnt" for index in summary.indices)
    if len(summary.indices) == 2 and summary.sizes.keys() <= shape_sizes and is_labelled:
        first, second = summary.indices
        yield _add_conventions(base, Relation(first, "!=", second))


def assume_total_count(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with a plain n replaced by the total of the group sizes n_i. `task` is unused."""
    for total in (node for side in base.query.sides for node in find_nodes(side, Sum)):
        sizes = (entry for entry in find_nodes(total.body, Indexed) if entry.indices == (total.index,))
        for size in (entry for entry in sizes if follows_convention(entry.base, "row_counts")):
            if size.base != total.upper and size.base in iterate_outside_entries(make_equation(*base.query.sides)):
                equation = make_equation(size.base, total.replace_body(size))
                left, right = (replace_unindexed(side, {equation.left: equation.right}) for side in base.query.sides)
                yield base.modify_query(replace(base.query, left=left, right=right), Assumption(equation))
                return


def assume_named_functions(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with undefined Φ, φ, ψ and B as the normal cdf and density, digamma and beta."""
    function_names = ("normal_cdf", "normal_pdf", "digamma", "beta_function")
    names = {letter: name for name in function_names for letter in get_letters(name)}
    functions = [function for function in base.claim.undefined_functions if function.text in names]
    if functions and not set(functions) & base.query.scope.shapes.keys():
        definitions = tuple(define_named_function(names[function.text], function) for function in functions)
        assumptions = (Assumption(make_equation(definition.head, definition.body)) for definition in definitions)
        yield task.reinterpret(base, *assumptions, example_functions=definitions)


def assume_normalized_densities(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with each integral of a named density that has no limits replaced by one."""
    reading = base.claim.reading
    left, right = (transform(side, integrate_density) for side in (reading.left, reading.right))
    if (left, right) != (reading.left, reading.right):
        yield task.reinterpret(base, make_convention("normalized"), left=left, right=right)


def restrict_to_support(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with each piecewise density in a likelihood replaced by its nonzero branch."""
    summary, bodies = base.claim.summary, {}
    if Product not in summary.node_types and "log" not in summary.builtin_names:
        return
    for record in base.claim.records:
        match record.definition.body:
            case Cases(((first, _), (second, _))) if ZERO in (first, second):
                bodies[record.definition.symbol] = second if first == ZERO else first
    if bodies:
        yield task.reinterpret(base, make_convention("on_support"), overrides=base.claim.reading.overrides | bodies)


def _find_square_keys(base: Interpretation) -> list[Symbol]:
    shapes, definitions = base.query.scope.shapes, base.query.scope.definitions
    return [key for key, shape in shapes.items() if len(shape) == 2 and shape[0] == shape[1] and key not in definitions]


def _make_symmetric(key: Symbol) -> Relation:
    symbol = Symbol(key.text.removesuffix("_*"), key.accent, key.font)
    matrix = symbol if symbol == key else Indexed(symbol, (ROW_INDEX,))
    return make_equation(matrix, Transpose(matrix))


def assume_symmetric_letters(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with the conventionally symmetric matrices of `task`, such as Σ and Λ, symmetric."""
    letters = get_letters("symmetric") + (() if task.link.is_opening else get_letters("symmetric_in_steps"))
    keys = [key for key in _find_square_keys(base) if key.text.partition("_")[0] in letters]
    if keys:
        yield _add_conventions(base, *map(_make_symmetric, keys))


def require_symmetry(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with its square matrices symmetric."""
    inferred = base.claim.inferred_shape_keys
    keys = [key for key in _find_square_keys(base) if key in inferred or not follows_convention(key, "generic")]
    if keys and not is_self_contained(base.query):
        yield _add_unstated_conditions(base, *map(_make_symmetric, keys))


def require_positive_inputs(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with the unrestricted inputs of `task` positive as an unstated condition, as in sqrt(a²b²) = ab."""
    symbols = _get_unrestricted_inputs(task, base)
    is_general = task.role.strength is Strength.EXPLICIT or task.link.features.is_universal
    is_about_branches = base.claim.summary.has_derivative_or_limit and base.claim.summary.is_nonsmooth
    if symbols and _depends_on_signs(base) and not is_general and not is_about_branches:
        yield _add_unstated_conditions(base, *(Relation(symbol, ">", ZERO) for symbol in symbols))


def require_integers(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with the conventional integers of `task` restricted to integer values, as in sin(nπ) = 0."""
    symbols = [symbol for symbol in _get_unrestricted_inputs(task, base) if follows_convention(symbol, "integers")]
    if symbols and _depends_on_signs(base):
        values = FiniteSet(tuple(map(make_number, (1, 2, 3, 4))))
        query = base.query.with_conditions(*(Relation(symbol, "in", values) for symbol in symbols))
        yield base.modify_query(query, excuse=make_reason("only_integers", names=tuple(symbols)))


def require_loose_rounding(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield the numeric `base` of `task` with every number in it truncated or rounded."""
    if not base.claim.inputs and base.query.relation == "=" and task.role.strength is not Strength.EXPLICIT:
        yield base.modify_query(replace(base.query, rounding="loose"), excuse=make_reason("loose_rounding"))


def require_logarithm_base(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with its logarithms to the base 10 or 2, if it is numeric or has a power of that base."""
    if "log" not in base.claim.summary.builtin_names or task.role.strength is Strength.EXPLICIT:
        return
    bases = {power.base for side in base.query.sides for power in find_nodes(side, Power)}
    for number in map(make_number, (10, 2)):
        if base.claim.inputs and number not in bases:
            continue
        left, right = (transform(side, partial(_change_logarithm_base, base=number)) for side in base.query.sides)
        yield base.modify_query(
            replace(base.query, left=left, right=right), excuse=make_reason("log_base", name=number)
        )


def _change_logarithm_base(node: Node, base: Node) -> Node:
    return Quotient(node, make_call("log", base)) if isinstance(node, BuiltinCall) and node.function == "log" else node


def require_elementwise_products(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with juxtaposed vectors multiplied elementwise."""
    if base.query.scope.shapes:
        yield base.modify_query(replace(base.query, is_elementwise=True), excuse=make_reason("elementwise"))


def require_expired_facts(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with the expired facts of `task` as premises, since a special case may outlast its paragraph."""
    symbols = set(map(get_base_symbol, base.claim.summary.symbols))
    relations = [f.expression for f in task.environment.expired_facts if get_subject_symbols(f.expression) & symbols]
    if relations and all(is_computable(task.environment, relation) for relation in relations):
        interpretation = task.reinterpret(base, premises=(*base.claim.reading.premises, *relations))
        yield replace(interpretation, excuse=make_reason("only_if", premises=tuple(relations)))


def require_class_labels(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with the class label y of `task` in {0, 1}, in {−1, 1}, or one-hot."""
    claim, summary = base.claim, base.claim.summary
    if not summary.builtin_names - {"sqrt", "norm"}:
        return
    variables = {v for derivative in find_nodes(base.query.left, Derivative) for v in derivative.variables}
    for label in _get_unrestricted_inputs(task, base) + [key for key in base.query.scope.shapes if key.text == "y"]:
        is_label = label.text == "y" or (label.text == "t" and Symbol("y") in summary.symbols)
        if not is_label or label.accent or label in variables:
            continue
        for values in ((ZERO, ONE), (MINUS_ONE, ONE)):
            yield _add_unstated_conditions(base, Relation(label, "in", FiniteSet(values)))
        sums = (total for tree in claim.get_trees() for total in find_nodes(tree, Sum))
        if total := next((s for s in sums if Indexed(label, (s.index,)) in walk(s.body)), None):
            yield _add_unstated_conditions(base, make_equation(total.replace_body(Indexed(label, (total.index,))), ONE))
        elif label in base.query.scope.shapes:
            yield _add_unstated_conditions(base, make_equation(make_call("total", label), ONE))


def require_fixed_history(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with h_{t−1} held constant in the derivative of one step of a recurrence."""
    bodies = {record.definition.symbol: record.definition.body for record in base.claim.records}

    def freeze(node: Node) -> Node | None:
        match node:
            case Indexed(Symbol() as array, (Add((_, Negate())), *_) as indices, is_superscript) if array in bodies:
                return Indexed(Symbol(f"{array.text}ʹ", array.accent, array.font), indices, is_superscript)
        return None

    if not base.claim.left_summary.has_derivative_or_limit:
        return
    frozen = {symbol: new for symbol, body in bodies.items() if (new := replace_outermost(body, freeze)) != body}
    if frozen:
        reading = base.claim.reading
        left, right = (replace_outermost(side, freeze) for side in (reading.left, reading.right))
        interpretation = task.reinterpret(base, left=left, right=right, overrides=reading.overrides | frozen)
        yield replace(interpretation, excuse=make_reason("one_step"))
