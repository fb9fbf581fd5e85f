"""The reasons why a counterexample may be a misreading, each with the evidence of an error that outweighs it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from derive.checker.classification.heads import get_head_symbol, is_literal, iterate_outside_entries
from derive.checker.classification.roles import Basis, Strength
from derive.checker.classification.rules import INEQUALITY_SIGNS
from derive.checker.conventions import follows_convention
from derive.checker.environment import Lifetime, Provenance
from derive.checker.hypotheses.base import HypothesisKind
from derive.checker.random_variables.self_contained import is_self_contained
from derive.checker.refutation import Evidence, Refutation
from derive.checker.resolution.elaboration import strip_square
from derive.checker.resolution.query_builder import ElaboratedClaim
from derive.checker.resolution.stationarity import is_first_derivative
from derive.checker.results import Detail, Reason, make_reason
from derive.expression.analysis import analyze_expression, get_base_symbol, get_element_key, get_indexed_base
from derive.expression.binders.integral import EvaluationBar, Integral
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_summands, make_sum
from derive.expression.extended_nodes import InverseCall, Opaque, Optimum, TupleLiteral
from derive.expression.nodes import (
    ZERO,
    Add,
    BuiltinCall,
    Derivative,
    Indexed,
    Matrix,
    Mean,
    Multiply,
    Node,
    Number,
    Relation,
    Symbol,
    Transpose,
    make_number,
)
from derive.expression.probability_nodes import Correlation, Covariance, Entropy, Expectation, Probability, Variance
from derive.expression.scope import Definition
from derive.expression.traversal import find_nodes, get_free_symbols
from derive.verification.errors import BUDGET_EXCEEDED
from derive.verification.repair_edits import remove_sign
from derive.verification.verifier import is_constant, verify

_RANDOM_NODES = frozenset({Expectation, Variance, Covariance, Correlation, Probability, Entropy})
_ABSTRACT_NODES = frozenset({Opaque, InverseCall, Optimum})
_AGGREGATE_NODES = _RANDOM_NODES | {Sum, Product, Integral, EvaluationBar}
_PERCENT_FACTOR = make_number(100)
_MAX_VALUE_DISTANCE = 20  # lines
_MAX_DEFINITION_DISTANCE = 80


@dataclass(frozen=True)
class Ambiguity:
    reason: Reason
    required_evidence: Evidence


def _make_ambiguity(required: Evidence, key: str, **details: Detail) -> Ambiguity:
    return Ambiguity(make_reason(key, **details), required)


def _find_notation_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity for each notation in `refutation` that is unknown, undefined or has two parses."""
    link, claim = refutation.link, refutation.claim
    if not (link.chain.last.is_understood and link.right_side.is_understood):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "unknown_notation")
    if link.chain.is_left_uncertain:
        is_continuation = bool(claim.inputs) and claim.left_inputs == claim.right_inputs
        yield _make_ambiguity(Evidence.EDIT if is_continuation else Evidence.UNATTAINABLE, "two_readings")
    if claim.undefined_functions:
        is_general = is_first_derivative(link.left) and link.is_opening
        yield _make_ambiguity(
            Evidence.EDIT if is_general else Evidence.LOCAL_EDIT, "undefined", name=claim.undefined_functions[0]
        )
    elif ambiguities := refutation.attempt.outcome.ambiguities:
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "obstacle", cause=ambiguities[0])
    if claim.summary.node_types & _ABSTRACT_NODES:
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "unknown_notation")
    if claim.unrelated_derivatives:
        is_abstracted = refutation.attempt.hypothesis.id == "abstract_derivatives"
        required = Evidence.LOCAL_EDIT if is_abstracted else Evidence.UNATTAINABLE
        yield _make_ambiguity(required, "undefined", name=claim.unrelated_derivatives[0].body)
    if refutation.has_sum_over_set:
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "obstacle", cause="sums over sets are tested only as plain algebra")
    written = analyze_expression(link.relation)
    if Symbol("i") in written.symbols and Symbol("i") not in written.indices:
        yield _make_ambiguity(Evidence.UNATTAINABLE if claim.summary.builtin_names else Evidence.LOCAL_EDIT, "complex")


def _find_unit_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    link = refutation.link
    left, right = link.chain.last.units, link.right_side.units
    if left and left != right:
        yield _make_ambiguity(Evidence.UNATTAINABLE, "units")
    elif (
        link.environment.usage.has_units or _PERCENT_FACTOR in link.left.get_children()
    ) and not refutation.claim.inputs:
        query = refutation.query
        ratios = (make_number(base**exponent) for base in (10, 60) for exponent in (1, 2, 3))
        scaled = (
            pair
            for r in ratios
            for pair in ((Multiply((r, query.left)), query.right), (query.left, Multiply((r, query.right))))
        )
        if any(verify(replace(query, left=left, right=right)).status == "agree" for left, right in scaled):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "units")


def _find_fact_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity wherever `refutation` depends on facts that are not stated or no longer in scope."""
    environment, claim, interpretation = (
        refutation.link.environment,
        refutation.claim,
        refutation.attempt.interpretation,
    )
    if refutation.attempt.outcome.status == "shape_mismatch":
        keys = refutation.query.scope.shapes
        is_stated = not claim.inferred_shape_keys and all(
            environment.shape_topics.get(key) == environment.topic_index for key in keys
        )
        is_stated &= not any(map(environment.is_inherited, claim.records))
        # Among vectors alone, a product may be meant as an inner one.
        is_stated &= refutation.role.strength is Strength.EXPLICIT or any(len(shape) == 2 for shape in keys.values())
        names = tuple(Symbol(key.text.rstrip("_^*"), key.accent, key.font) for key in keys)
        is_product = "multiplied" in refutation.attempt.outcome.reason  # a sum may be meant to broadcast
        required = Evidence.COUNTEREXAMPLE if is_product else Evidence.EDIT
        yield _make_ambiguity(required if is_stated else Evidence.UNATTAINABLE, "shapes_unknown", names=names)
    elif claim.inferred_shape_keys:
        names = tuple(
            Symbol(key.text.rstrip("_^*"), key.accent, key.font) for key in sorted(claim.inferred_shape_keys, key=repr)
        )
        yield _make_ambiguity(Evidence.EDIT, "shapes_unknown", names=names)
    is_general_rule = claim.right_summary.has_derivative_or_limit and refutation.link.is_opening
    for record in filter(environment.is_inherited, claim.records):
        yield _make_ambiguity(
            Evidence.UNATTAINABLE if record.is_value or is_general_rule else Evidence.CONSERVATIVE_EDIT,
            "stale",
            name=record.definition.symbol,
        )
    for definition in (record.definition for record in claim.records):
        if definition.arguments and not get_free_symbols(definition.body):  # f(x, y) = log 3 may hold at one point
            yield _make_ambiguity(Evidence.UNATTAINABLE, "taken_as_given")
    moments = [symbol for symbol in get_free_symbols(refutation.link.relation) if symbol in environment.sample_moments]
    unresolved = [
        symbol for symbol in claim.summary.symbols if get_base_symbol(symbol) in environment.unresolved_symbols
    ]
    for symbol in (*moments, *unresolved):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "undefined", name=symbol)
    if environment.mentions_independence and not claim.summary.node_types.isdisjoint(_RANDOM_NODES):
        is_declared = any(fact.expression.operator == "independent" for fact in claim.random_facts)
        yield _make_ambiguity(Evidence.COUNTEREXAMPLE if is_declared else Evidence.LOCAL_EDIT, "missing_premise")
    if Probability in claim.summary.node_types and _may_assume_structure(refutation.link.relation):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "missing_premise")
    if interpretation.premises and not all(f.provenance is Provenance.STATED for f in interpretation.premises.facts):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "missing_premise")


def _find_index_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity for each family in `refutation` whose index count differs from that of its definition."""
    link, claim = refutation.link, refutation.claim
    is_random = not claim.summary.node_types.isdisjoint(_RANDOM_NODES)
    subjects = (fact.expression.left for fact in claim.informative_random_facts if fact.expression.operator == "~")
    entry_bases = {entry.base for entry in find_nodes(link.relation, Indexed)} - refutation.query.scope.shapes.keys()
    for subject in subjects:
        if (
            is_random and subject in entry_bases and subject in iterate_outside_entries(link.relation)
        ):  # X ~ Bin(n, p), X = Σ X_i
            yield _make_ambiguity(Evidence.UNATTAINABLE, "undefined", name=subject)
    events = [event for density in find_nodes(refutation.query.left, Probability) for event in density.events]
    if any(isinstance(event, Symbol) and event in entry_bases for event in events):  # p(x) = p(x_1, ..., x_n)
        yield _make_ambiguity(Evidence.UNATTAINABLE, "taken_as_given")
    for record in claim.records:
        symbol, index_count = record.definition.symbol, len(record.definition.indices)
        if not index_count:
            continue
        indices = link.left.indices if isinstance(link.left, Indexed) and link.left.base == symbol else ()
        has_extra_index = len(indices) > index_count and is_literal(link.right)  # N_t, N_{t,1}
        if has_extra_index or (is_random and symbol in iterate_outside_entries(link.relation)):  # Y_i, E[Y]
            yield _make_ambiguity(Evidence.UNATTAINABLE, "undefined", name=symbol)
        for entry in find_nodes(link.relation, Indexed):
            if entry.base == symbol and len(entry.indices) > index_count:  # the definition of r_i does not give r_{ik}
                yield _make_ambiguity(Evidence.LOCAL_EDIT, "undefined", name=entry)


def _may_assume_structure(relation: Relation) -> bool:
    """Return whether `relation` may assume independence in a product, or that its terms cover a whole support."""
    numbered = [get_base_symbol(symbol) for symbol in get_free_symbols(relation) if get_element_key(symbol)[1]]
    if len(numbered) > len(set(numbered)) and find_nodes(relation, Add):  # the classes C_1 and C_2
        return True
    return bool(find_nodes(relation, Product)) or any(get_free_symbols(s.lower) for s in find_nodes(relation, Sum))


def _find_search_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity wherever the search of `refutation` did not refute every plausible interpretation."""
    search, attempt = refutation.search, refutation.attempt
    if not attempt.interpretation.is_complete:
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "missing_premise")
    variants = (other for other in search.attempts if other.hypothesis.kind is not HypothesisKind.PREMISE)
    if not search.is_exhaustive or any(other.outcome.is_budget_exceeded for other in variants):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "obstacle", cause=BUDGET_EXCEEDED)
    has_premises = any(other.interpretation.premises for other in search.attempts)
    if refutation.role.basis is Basis.IDENTITY and has_premises and refutation.claim.right_inputs:
        yield _make_ambiguity(Evidence.EDIT, "missing_premise")
    for other in search.attempts:
        premises = other.interpretation.premises
        if other.hypothesis.id == "stated" and other.outcome.is_unsatisfiable and not premises:
            yield _make_ambiguity(Evidence.UNATTAINABLE, "obstacle", cause=other.outcome.reason)
        if other.outcome.status == "unknown" and other.interpretation.is_complete and premises:
            is_applicable = any(_annihilates_term(fact.expression, refutation.link.left) for fact in premises.facts)
            required = Evidence.UNATTAINABLE if is_applicable else Evidence.LOCAL_EDIT
            yield _make_ambiguity(required, "obstacle", cause=other.outcome.reason)
    if attempt.interpretation.premises and attempt.outcome.agreed_count and not refutation.claim.summary.indices:
        yield _make_ambiguity(Evidence.UNATTAINABLE, "some_solutions")


def _annihilates_term(premise: Relation, side: Node) -> bool:
    """Return whether `premise` sets a product of symbols of `side` to zero. A sign edit may cancel those too."""
    is_zero_product = premise.right == ZERO and isinstance(premise.left, Multiply)
    return is_zero_product and set(get_free_symbols(premise.left)).issubset(get_free_symbols(side))


def _find_context_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity wherever the context of `refutation` signals a missing premise or an unasserted claim."""
    link, features, environment = refutation.link, refutation.link.features, refutation.link.environment
    if link.chain.follows_failure:
        yield _make_ambiguity(Evidence.UNATTAINABLE, "follows_error")
    if references := link.statement.references[link.position]:
        is_resolved = environment.labels.issuperset(references)
        yield _make_ambiguity(Evidence.LOCAL_EDIT if is_resolved else Evidence.UNATTAINABLE, "missing_premise")
    elif link.statement.annotations[link.position] and link.statement.annotations[link.position] in ("?", "!"):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "not_asserted")
    if features.is_counterfactual and link.is_opening:
        yield _make_ambiguity(Evidence.UNATTAINABLE, "not_asserted")
    if features.is_approximate and link.is_opening and not is_first_derivative(link.left):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "approximate")
    state = environment.optimization
    if refutation.role.basis is Basis.STATIONARITY and not (state.is_solving and state.derivatives):
        yield _make_ambiguity(Evidence.EDIT, "no_premise")
    if refutation.role.strength is Strength.PROBABLE:
        is_restated_sum = get_head_symbol(link.left) in environment.definitions and bool(find_nodes(link.right, Sum))
        yield _make_ambiguity(Evidence.CONSERVATIVE_EDIT if is_restated_sum else Evidence.LOCAL_EDIT, "taken_as_given")
    has_case = any(fact.lifetime <= Lifetime.CASE for fact in environment.conditions)
    is_case_in_words = features.is_branch and not has_case and Relation not in analyze_expression(link.right).node_types
    if is_case_in_words and refutation.claim.summary.is_nonsmooth:
        yield _make_ambiguity(Evidence.UNATTAINABLE, "one_branch")


def _find_symbol_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity if a symbol on only one side of `refutation` suggests an unstated fact."""
    link, claim = refutation.link, refutation.claim
    left, right = claim.left_inputs, claim.right_inputs
    if refutation.role.strength is Strength.EXPLICIT or refutation.attempt.outcome.status == "shape_mismatch":
        return
    if refutation.link.is_opening and is_self_contained(refutation.query):
        return
    if refutation.attempt.interpretation.premises and refutation.role.basis is not Basis.IDENTITY:
        if unrelated_symbols := claim.inputs - claim.premise_inputs:
            yield _make_ambiguity(Evidence.LOCAL_EDIT, "undefined", name=min(unrelated_symbols, key=repr))
        elif not right and claim.premise_inputs - left and not is_constant(refutation.query):
            yield _make_ambiguity(Evidence.LOCAL_EDIT, "taken_as_given")
        return
    known = set(map(get_base_symbol, link.environment.get_symbols_in_use())) | link.chain.symbols
    is_differentiation = claim.left_summary.has_derivative_or_limit and not claim.right_summary.has_derivative_or_limit
    if introduced := right - left:
        is_familiar = is_differentiation and introduced <= known
        required = Evidence.EDIT if is_familiar else Evidence.LOCAL_EDIT
        yield _make_ambiguity(required, "undefined", name=min(introduced - known or introduced, key=repr))
    elif (eliminated := left - right) and not (is_differentiation if right else is_constant(refutation.query)):
        is_count = bool(right) and right <= claim.summary.sizes.keys()  # tr(H) = p
        required = Evidence.EDIT if is_differentiation or is_count else Evidence.CONSERVATIVE_EDIT
        yield _make_ambiguity(required, "no_value", name=min(eliminated, key=repr))
    elif not claim.left_summary.has_derivative_or_limit and (unmatched := _find_unmatched_entries(claim)):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "undefined", name=min(unmatched, key=repr))


def _find_unmatched_entries(claim: ElaboratedClaim) -> set[Symbol]:
    """Return the free indices, and the undefined symbols such as x_1, that occur on only one side of `claim`."""
    left, right = (
        {*summary.indices, *(s for s in summary.symbols if get_element_key(s)[1] and s not in summary.definitions)}
        - claim.summary.sizes.keys()
        for summary in (claim.left_summary, claim.right_summary)
    )
    unindexed = [set(iterate_outside_entries(side)) for side in claim.query.sides]
    shared = set(get_free_symbols(claim.query.left)).intersection(get_free_symbols(claim.query.right))
    scalars = shared - claim.query.scope.shapes.keys() - claim.summary.sizes.keys() - claim.summary.indices.keys()
    mixed = {symbol for symbol in scalars if (symbol in unindexed[0]) != (symbol in unindexed[1])}  # the μ of Σ μ_i = μ
    return (left ^ right) | mixed if claim.inputs else set()


def _find_step_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity if `refutation` is of a kind of step that authors take by facts stated only in words."""
    link, claim = refutation.link, refutation.claim
    if refutation.role.strength is Strength.EXPLICIT or refutation.attempt.outcome.status != "differ":
        return
    node_types, sides = claim.summary.node_types, (link.left, link.right)
    is_compound_step = not link.is_opening and (refutation.query.scope.shapes or node_types & _AGGREGATE_NODES)
    if is_compound_step or isinstance(link.right, Matrix | TupleLiteral):
        yield _make_ambiguity(Evidence.EDIT, "no_repair")
    densities = [node for side in refutation.query.sides for node in find_nodes(side, Probability)]
    if refutation.query.relation in INEQUALITY_SIGNS and any(node.conditions or node.parameters for node in densities):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "inequality")
    if (
        refutation.attempt.interpretation.premises
        and refutation.attempt.outcome.ambiguities
        and node_types & _RANDOM_NODES
    ):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "obstacle", cause=refutation.attempt.outcome.ambiguities[0])
    if link.chain.has_proportionality or link.chain.continues_aside:
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "no_repair")
    if link.is_opening and all(isinstance(get_indexed_base(strip_square(side)), Symbol | Mean) for side in sides):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "taken_as_given")  # that two names are equal is a condition
    literal_limits = [total for total in find_nodes(link.relation, Sum) if isinstance(total.upper, Number)]
    if literal_limits and (sizes := claim.summary.sizes.keys() & (claim.left_inputs ^ claim.right_inputs)):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "no_value", name=min(sizes, key=repr))  # Σ up to 4, for n
    if refutation.query.scope.shapes and any(total.lower == ZERO for total in find_nodes(link.relation, Sum)):
        yield _make_ambiguity(Evidence.LOCAL_EDIT, "two_readings")  # a vector may have an entry 0
    left, right = get_summands(link.left), get_summands(link.right)
    dropped = [term for term in left if term not in right]
    if all(term in left for term in right) and dropped and all(map(_is_aggregate, dropped)):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "vanishing_term", name=make_sum(dropped))


def _is_aggregate(node: Node) -> bool:
    return not analyze_expression(node).node_types.isdisjoint(_AGGREGATE_NODES)


def _find_value_ambiguities(refutation: Refutation) -> Iterator[Ambiguity]:
    """Yield an ambiguity if `refutation` rests on a value that may not be the one that the author means."""
    link, claim = refutation.link, refutation.claim
    if refutation.role.strength is Strength.EXPLICIT:
        return
    if all(isinstance(remove_sign(side), Number) for side in (link.left, link.right)):
        yield _make_ambiguity(Evidence.UNATTAINABLE, "two_readings")  # nobody writes that two numerals are equal
    is_numeric = is_literal(link.right) or is_literal(link.left) or not claim.inputs
    if link.sign == "≡" and not claim.inputs:
        yield _make_ambiguity(Evidence.UNATTAINABLE, "unknown_notation")  # a congruence
    is_equation = link.is_opening and (link.right == ZERO or (is_literal(link.right) and bool(claim.inputs)))
    is_equation |= link.is_opening and isinstance(link.left, Transpose) and not refutation.query.scope.shapes  # c′
    is_equation &= not claim.summary.has_derivative_or_limit
    for record in claim.records:
        definition, location = record.definition, record.fact.location
        distance = link.location.line - location.line if location and location.file == link.location.file else math.inf
        if is_numeric and distance > _MAX_VALUE_DISTANCE:
            yield _make_ambiguity(Evidence.UNATTAINABLE, "distant_value", name=definition.symbol)
        elif distance > _MAX_DEFINITION_DISTANCE:
            yield _make_ambiguity(Evidence.CONSERVATIVE_EDIT, "stale", name=definition.symbol)
        if definition.arguments and _is_function_sum_applied(link.left, definition):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "two_readings")
        if not definition.arguments and any(
            definition.body in derivative.variables for derivative in find_nodes(link.relation, Derivative)
        ):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "stale", name=definition.symbol)  # p = q, in ∂/∂q
        if isinstance(definition.body, Matrix | TupleLiteral) and claim.summary.sizes.keys() & claim.inputs:
            yield _make_ambiguity(Evidence.LOCAL_EDIT, "stale", name=definition.symbol)  # a law for every size
        base = get_base_symbol(definition.symbol)
        is_value_of_unknown = record.is_value or isinstance(definition.body, Symbol)
        if is_equation and is_value_of_unknown and definition.symbol in get_free_symbols(link.left):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "taken_as_given")  # x − 2 = 0, after x = 3
        zeroth = (symbol for symbol in claim.summary.symbols if get_element_key(symbol) == (base, (0,)))
        if not definition.indices and (entry := next(zeroth, None)):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "no_value", name=entry)  # the w_0 of w = (1, 2)
    for moment in (*find_nodes(link.relation, Expectation), *find_nodes(link.relation, Variance)):
        if any(record.is_value and record.definition.symbol == moment.get_children()[0] for record in claim.records):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "two_readings")  # Var(p) as a function of p
    for bars in find_nodes(link.relation, BuiltinCall):
        capitals = (symbol for symbol in get_free_symbols(bars) if follows_convention(symbol, "symmetric"))
        if bars.function == "abs" and any(symbol not in refutation.query.scope.shapes for symbol in capitals):
            yield _make_ambiguity(Evidence.UNATTAINABLE, "shapes_unknown", names=get_free_symbols(bars))


def _is_function_sum_applied(node: Node, definition: Definition) -> bool:
    """Return whether `node` is like (2f)(x) or (f + g)(x), where `definition` gives f(x)."""
    match node:
        case Multiply((Add() | Multiply() as combination, argument)):
            return definition.symbol in combination.get_children() and (argument,) == definition.arguments
    return False


_AMBIGUITY_RULES: tuple[Callable[[Refutation], Iterator[Ambiguity]], ...] = (
    _find_notation_ambiguities,
    _find_unit_ambiguities,
    _find_fact_ambiguities,
    _find_index_ambiguities,
    _find_symbol_ambiguities,
    _find_step_ambiguities,
    _find_value_ambiguities,
    _find_context_ambiguities,
    _find_search_ambiguities,
)


def collect_ambiguities(refutation: Refutation) -> list[Ambiguity]:
    """Return the ambiguities of `refutation`, those that require the most evidence first."""
    ambiguities = (ambiguity for rule in _AMBIGUITY_RULES for ambiguity in rule(refutation))
    return sorted(ambiguities, key=lambda ambiguity: -ambiguity.required_evidence)
