"""`apply_role`, the only function that makes one environment from another."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from derive.checker.classification.declarations import classify_declaration, classify_mention, get_declared_rank
from derive.checker.classification.heads import (
    get_defined_symbol,
    is_literal,
    is_named_quantity,
    isolate_noise,
    parse_definition,
)
from derive.checker.classification.predicates import can_define, is_defined, is_explicit
from derive.checker.classification.roles import (
    AssumptionRole,
    DefinitionRole,
    Goal,
    Objective,
    Role,
    StationarityCondition,
    UnresolvedDefinition,
)
from derive.checker.conventions import follows_convention
from derive.checker.environment import (
    Environment,
    Equivalence,
    Fact,
    Lifetime,
    OptimizationState,
    PartialDerivative,
    Provenance,
    Rank,
)
from derive.checker.events import ChainEnd, ClaimVerdict, Event, SectionStart, StatementStart
from derive.checker.prose.cues import has_cue
from derive.checker.prose.declarations import Declaration
from derive.checker.resolution.name_resolution import MAX_DEPENDENCIES, NameResolver
from derive.checker.resolution.stationarity import is_first_derivative, resolve_derivative
from derive.checker.resolution.usage import collect_usage, get_shape_key
from derive.checker.results import Finding
from derive.checker.source.segments import Location
from derive.checker.source.statements import EQUALITY_SIGNS, Section
from derive.expression.analysis import analyze_expression, get_base_symbol
from derive.expression.constructors import get_summands
from derive.expression.extended_nodes import Substitution, TupleLiteral
from derive.expression.nodes import (
    ONE,
    ZERO,
    Add,
    Differential,
    Indexed,
    Matrix,
    Negate,
    Node,
    Number,
    RealSpace,
    Relation,
    SizeVariable,
    Symbol,
    Transpose,
    UserCall,
    make_equation,
)
from derive.expression.probability_nodes import Distribution
from derive.expression.scope import Definition, Shape
from derive.expression.traversal import find_nodes, get_free_symbols, walk

# Older facts are dropped beyond these counts, which keeps the work per claim bounded.
MAX_PREMISES = 8
MAX_CONDITIONS = 40
MAX_EQUIVALENCES = 60
MAX_EXPIRED_FACTS = 6
MAX_USED_PREMISES = 4
MAX_DERIVATIVES = 40
PREMISE_TOPIC_SPAN = 3
_MAX_LITERAL_SIZE = 12  # a size such as 784 is sampled as a small one
_OPPOSITE_OPERATORS = {"<": ">", "<=": ">", "=": "!="}


def apply_role(environment: Environment, role: Role | Event, location: Location | None = None) -> Environment:
    """Return `environment` after applying `role`, which occurs at `location`."""
    match role:
        case SectionStart(section):
            return _start_section(environment, section)
        case StatementStart():
            return _start_statement(environment, role)
        case DefinitionRole(equations):
            for equation in equations:
                environment = _add_definition(
                    environment, _make_fact(environment, equation, location, role.lifetime), role
                )
        case AssumptionRole(relations, lifetime, is_universal):
            for relation in relations:
                environment = _add_assumption(
                    environment, _make_fact(environment, relation, location, lifetime), is_universal
                )
        case UnresolvedDefinition(symbols):
            return _mark_unresolved(environment, symbols)
        case Goal(subject):
            symbol = get_defined_symbol(environment, subject)
            environment = replace(environment, goals=_append_bounded(environment.goals, subject, MAX_PREMISES))
            return _mark_unresolved(environment, [symbol] if symbol and symbol not in environment.definitions else [])
        case StationarityCondition(derivative):
            return _set_to_zero(environment, derivative, location)
        case Objective(problem):
            return _update_optimization(environment, problem=problem)
        case ClaimVerdict():
            return _record_verdict(environment, role)
        case ChainEnd():
            return _end_chain(environment, role)
    return environment


def _make_fact(
    environment: Environment,
    relation: Relation,
    location: Location | None,
    lifetime: Lifetime = Lifetime.DOCUMENT,
    provenance: Provenance = Provenance.STATED,
) -> Fact:
    return Fact(relation, location, lifetime, provenance, environment.topic_index)


def _update_optimization(environment: Environment, **changes: Any) -> Environment:
    return replace(environment, optimization=replace(environment.optimization, **changes))


def _mark_unresolved(environment: Environment, symbols: Iterable[Symbol]) -> Environment:
    return replace(environment, unresolved_symbols=environment.unresolved_symbols.union(map(get_base_symbol, symbols)))


def _append_bounded[T](items: Iterable[T], item: T, limit: int) -> tuple[T, ...]:
    return (*items, item)[-limit:]


def _insert_bounded[K, V](mapping: frozendict[K, V], key: K, value: V, limit: int) -> frozendict[K, V]:
    others = [(other, old) for other, old in mapping.items() if other != key]
    return frozendict(_append_bounded(others, (key, value), limit))


# Scopes


def _start_section(environment: Environment, section: Section) -> Environment:
    usage = collect_usage(section.statements, environment.usage)
    environment = replace(_start_topic(environment), symbol_table=section.symbols, usage=usage)
    recent = [record.definition for record in environment.get_recent_definitions()]
    recurrences = [d.symbol for d in recent if d.symbol in get_free_symbols(d.body)]
    # A recurrence ends with the algorithm that it is part of.
    return _remove_definitions(environment, [symbol for symbol in recurrences if symbol not in usage.iterated_symbols])


def _start_topic(environment: Environment) -> Environment:
    environment = _expire_facts(environment, Lifetime.TOPIC, keeps_trace=False)
    index = environment.topic_index + 1
    old_bounds = tuple(
        fact
        for fact in environment.conditions
        if fact.expression.operator in ("<", "<=") and fact.topic_index < index - PREMISE_TOPIC_SPAN
    )
    return replace(
        environment,
        topic_index=index,
        conditions=tuple(fact for fact in environment.conditions if fact not in old_bounds),
        expired_facts=old_bounds[-MAX_EXPIRED_FACTS:],
        premises=tuple(fact for fact in environment.premises if fact.topic_index >= index - PREMISE_TOPIC_SPAN),
        random_facts=tuple(fact for fact in environment.random_facts if fact.topic_index >= index - PREMISE_TOPIC_SPAN),
        previous_equation=None,
        real_symbols=frozenset(),
        optimization=replace(environment.optimization, is_solving=False, named_variable=None, zero_derivatives=()),
    )


def _expire_facts(environment: Environment, lifetime: Lifetime, keeps_trace: bool) -> Environment:
    """Drop the facts of `environment` that end with `lifetime`. With `keeps_trace`, they may still excuse a claim."""
    records = filter(None, map(environment.definitions.get, environment.local_symbols))
    ended = [record for record in records if record.fact.lifetime <= lifetime]
    stated = (*environment.conditions, *environment.premises, *(record.fact for record in ended))
    expired = tuple(fact for fact in stated if fact.lifetime <= lifetime)
    if not expired and (keeps_trace or not environment.expired_facts):
        return environment
    return replace(
        _remove_definitions(environment, [record.definition.symbol for record in ended]),
        conditions=tuple(fact for fact in environment.conditions if fact.lifetime > lifetime),
        premises=tuple(fact for fact in environment.premises if fact.lifetime > lifetime),
        equivalences=frozendict({k: v for k, v in environment.equivalences.items() if v.last.lifetime > lifetime}),
        expired_facts=(*environment.expired_facts, *expired)[-MAX_EXPIRED_FACTS:] if keeps_trace else (),
    )


def _start_statement(environment: Environment, event: StatementStart) -> Environment:
    statement, features = event.statement, event.features
    prose, subject, location = statement.before, statement.subject, statement.location
    if features.starts_topic:
        environment = _start_topic(environment)
    if has_cue("stationarity", prose) and not has_cue("curvature", prose):
        environment = _update_optimization(environment, is_solving=True)
    if not environment.mentions_independence and has_cue("independence", prose + statement.after):
        environment = replace(environment, mentions_independence=True)
    if has_cue("generalization", prose):
        environment = _expire_facts(environment, Lifetime.CASE, keeps_trace=False)
    elif has_cue("otherwise", prose):
        environment = _negate_case(environment, location)
    elif features.starts_paragraph:
        environment = _expire_facts(environment, Lifetime.PARAGRAPH, keeps_trace=True)
    for declaration in event.declarations:
        environment = _apply_declaration(environment, declaration, location)
    for relation in event.random_facts:
        environment = _add_random_fact(environment, _make_fact(environment, relation, location))
    if statement.signs:
        if is_first_derivative(subject) and subject and statement.signs[0] in EQUALITY_SIGNS:
            return _record_derivative(environment, subject, location)[0]
    elif role := classify_mention(statement):
        return apply_role(environment, role, location)
    elif subject and is_first_derivative(subject) and statement.is_inline:
        return _record_derivative(environment, subject, location)[0]
    elif isinstance(subject, Symbol | Indexed) and has_cue("variable", prose):
        return _update_optimization(environment, named_variable=subject)
    return environment


def _negate_case(environment: Environment, location: Location) -> Environment:
    case = next((fact for fact in reversed(environment.conditions) if fact.lifetime <= Lifetime.CASE), None)
    if case is None or (operator := _OPPOSITE_OPERATORS.get(case.expression.operator)) is None:
        return environment
    opposite = Relation(case.expression.left, operator, case.expression.right)
    return _add_condition(environment, _make_fact(environment, opposite, location, Lifetime.CASE))


# Declarations and assumptions


def _apply_declaration(environment: Environment, declaration: Declaration, location: Location) -> Environment:
    key = get_shape_key(declaration.subject)
    if (
        key
        and (rank := get_declared_rank(environment, declaration))
        and (rank is Rank.SQUARE or key not in environment.ranks)
    ):
        environment = replace(environment, ranks=environment.ranks | {key: rank})
    if declaration.property == "variance":
        moments = (symbol for symbol in get_free_symbols(declaration.subject) if symbol.text.startswith("s_"))
        environment = replace(environment, sample_moments=environment.sample_moments.union(moments))
    for role in list(classify_declaration(environment, declaration)):
        environment = apply_role(environment, role, location)
    return environment


def _add_random_fact(environment: Environment, fact: Fact) -> Environment:
    """Add `fact` to `environment`. A second distribution of a variable replaces the first."""
    new = fact.expression

    def is_replaced(old: Relation) -> bool:
        are_distributions = isinstance(old.right, Distribution) and isinstance(new.right, Distribution)
        return old == new or (are_distributions and old.left == new.left)

    others = (other for other in environment.random_facts if not is_replaced(other.expression))
    return replace(environment, random_facts=_append_bounded(others, fact, MAX_CONDITIONS))


def _add_assumption(environment: Environment, fact: Fact, is_universal: bool = False) -> Environment:
    left, operator, right = fact.expression.fields
    if isinstance(right, RealSpace):
        if is_universal and not right.sizes and isinstance(left, Symbol):
            others = tuple(f for f in environment.conditions if left not in f.expression.get_children())
            environment = replace(environment, real_symbols=environment.real_symbols | {left}, conditions=others)
        return _declare_shape(environment, left, right.sizes)
    if right == Transpose(left) and isinstance(left, Symbol):
        record = environment.definitions.get(left)
        return _add_condition(
            _remove_definitions(environment, [left] if record and environment.is_inherited(record) else []), fact
        )
    if operator != "=" or (isinstance(left, Symbol) and follows_convention(left, "indices")):
        return _add_condition(environment, fact)
    if isinstance(left, UserCall) and left.function in environment.definitions and is_literal(right):
        return environment  # a value at a point that is given in words
    if is_named_quantity(left) or isinstance(left, Differential):
        environment = _add_equivalence(environment, left, Equivalence(fact, fact))
    return _add_premise(replace(environment, previous_equation=fact), fact)


def _add_premise(environment: Environment, fact: Fact) -> Environment:
    """Add `fact` to the premises of `environment` if it is explicit. Any other equation is only a rewrite rule."""
    if not is_explicit(environment, fact.expression):
        return environment
    others = (other for other in environment.premises if other.expression.left != fact.expression.left)
    return replace(environment, premises=_append_bounded(others, fact, MAX_PREMISES))


def _add_equivalence(environment: Environment, head: Node, equivalence: Equivalence) -> Environment:
    equivalences = _insert_bounded(environment.equivalences, head, equivalence, MAX_EQUIVALENCES)
    return replace(environment, equivalences=equivalences)


def _add_condition(environment: Environment, fact: Fact) -> Environment:
    """Add `fact` to `environment`, replacing any condition that it contradicts, as x < 0 does x > 0."""
    left, operator, right = fact.expression.fields
    if operator in (">", ">=") and not environment.is_matrix(left):
        left, operator, right = right, operator.replace(">", "<"), left
    fact = replace(fact, expression=Relation(left, operator, right))

    def conflicts(other: Relation) -> bool:
        if "in" in (operator, other.operator):
            return bool(other.left == left and operator == other.operator)
        return {other.left, other.right} == {left, right} and "diagonal" not in (operator, other.operator)

    others = (other for other in environment.conditions if not conflicts(other.expression))
    return replace(environment, conditions=_append_bounded(others, fact, MAX_CONDITIONS))


def _declare_shape(environment: Environment, subject: Node, sizes: Shape) -> Environment:
    if (key := get_shape_key(subject)) is None:
        return environment
    sizes = tuple(map(_make_samplable, sizes))
    shape = () if set(sizes) <= {ONE} else sizes[:1] if sizes[1:] == (ONE,) else sizes
    shape_topics = environment.shape_topics | {key: environment.topic_index}
    return replace(environment, shapes=environment.shapes | {key: shape}, shape_topics=shape_topics)


def _make_samplable(size: Node) -> Node:
    if isinstance(size, Number):
        return size if size.value <= _MAX_LITERAL_SIZE else SizeVariable(f"size of {size.value}")
    is_affine = all(isinstance(part, Symbol | Number | Add | Negate) for part in walk(size))
    return size if is_affine else SizeVariable("size")


# Definitions


def _add_definition(environment: Environment, fact: Fact, role: DefinitionRole) -> Environment:
    left, right = fact.expression.left, fact.expression.right
    if isinstance(right, Matrix | TupleLiteral) and Relation in analyze_expression(right).node_types:
        return environment  # a record of values, and no vector
    if isinstance(left, Indexed) and is_literal(right) and any(map(_is_last_index, left.indices)):
        return _add_equivalence(environment, left, Equivalence(fact, fact))
    if (noise := isolate_noise(left, right)) and not is_defined(environment, noise.left):
        left, right = noise.left, noise.right
    if (record := parse_definition(environment, left, right)) is None:
        return _add_equivalence(environment, left, Equivalence(fact, fact, is_definition=True))
    symbol = record.definition.symbol
    if symbol in analyze_expression(right).user_functions and not record.definition.indices:
        return environment  # L(x*) = min L(x) gives one value of L, and no formula
    alternative = role.alternative_body and parse_definition(environment, left, role.alternative_body)
    record = replace(
        record,
        fact=fact,
        is_value=role.is_value or (is_literal(right) and not record.definition.arguments),
        alternative_body=alternative.definition.body if alternative else None,
    )
    if _changes_objective(environment, record.definition):
        state = environment.optimization
        is_solving = state.is_solving and not state.used_premises and not state.zero_derivatives
        environment = replace(environment, optimization=OptimizationState(is_solving=is_solving))
    environment = _remove_definitions(environment, [symbol, *_find_data_symbols(environment, symbol, right)])
    base = get_base_symbol(symbol)
    variants = _append_bounded(environment.defined_variants.get(base, ()), symbol, MAX_DEPENDENCIES)
    local_symbols = environment.local_symbols + ((symbol,) if fact.lifetime < Lifetime.DOCUMENT else ())
    environment = replace(
        environment,
        definitions=environment.definitions | {symbol: record},
        defined_variants=environment.defined_variants | {base: variants},
        local_symbols=local_symbols,
        unresolved_symbols=environment.unresolved_symbols - {base},
    )
    for parameter, is_squared in zip(record.definition.arguments, record.squared_arguments, strict=False):
        if is_squared:
            environment = _add_condition(environment, replace(fact, expression=Relation(parameter, ">", ZERO)))
    return environment


def _is_last_index(index: Node) -> bool:
    """Return whether `index` names one position, as the L of n^[L] = 1 does, and so does not range over all."""
    return isinstance(index, Symbol) and index.text.isupper()


def _remove_definitions(environment: Environment, symbols: Iterable[Symbol]) -> Environment:
    removed = {symbol for symbol in symbols if symbol in environment.definitions}
    if not removed:
        return environment
    definitions, variants = dict(environment.definitions), dict(environment.defined_variants)
    for symbol in removed:
        del definitions[symbol]
        base = get_base_symbol(symbol)
        variants[base] = tuple(variant for variant in variants[base] if variant != symbol)
    equivalences = {k: v for k, v in environment.equivalences.items() if removed.isdisjoint(get_free_symbols(k))}
    return replace(
        environment,
        definitions=frozendict(definitions),
        defined_variants=frozendict(variants),
        local_symbols=tuple(symbol for symbol in environment.local_symbols if symbol not in removed),
        equivalences=frozendict(equivalences),
    )


def _changes_objective(environment: Environment, definition: Definition) -> bool:
    state, symbol = environment.optimization, definition.symbol
    if symbol not in environment.definitions and not symbol.text.isupper():
        return False
    is_differentiated = any(symbol in get_free_symbols(known.objective) for known in state.derivatives.values())
    return is_differentiated or bool(definition.arguments and state.used_premises and symbol.text not in ("var", "cov"))


def _find_data_symbols(environment: Environment, symbol: Symbol, body: Node) -> list[Symbol]:
    """Return the responses in `environment` that `body`, the definition of `symbol`, compares with their model.

    After y = wx + b, the y of (y − wx − b)² is data.
    """
    summary, data = analyze_expression(body), []
    if Add not in summary.node_types:
        return []
    for response in summary.symbols:
        record = environment.definitions.get(response)
        if record is None or record.is_value or response == symbol or response.accent:
            continue
        definition = record.definition
        *signal, noise = get_summands(definition.body)
        if signal and isinstance(noise, Symbol) and any(_is_difference(part, response, signal) for part in walk(body)):
            data.append(response)
        elif response.text in ("y", "Y"):
            inputs = NameResolver(environment, {response: None}).collect_all_inputs(body)
            model = set(map(get_base_symbol, analyze_expression(definition.body).symbols)) - set(definition.indices)
            if model <= set(map(get_base_symbol, inputs)):
                data.append(response)
    return data


def _is_difference(node: Node, minuend: Node, subtrahends: list[Node]) -> bool:
    return isinstance(node, Add) and set(node.terms) == {minuend, *map(Negate, subtrahends)}


# Derivatives and claims


def _record_derivative(
    environment: Environment, written: Node, location: Location | None, **changes: Any
) -> tuple[Environment, PartialDerivative | None]:
    if (derivative := resolve_derivative(environment, written, location)) is None:
        return environment, None
    value = changes.get("stated_value")
    if not (value and derivative.is_confirmed and analyze_expression(value).has_derivative_or_limit):
        derivative = replace(derivative, **changes)  # a half-differentiated form does not replace a finished one
    key = derivative.objective, derivative.variable
    derivatives = _insert_bounded(environment.optimization.derivatives, key, derivative, MAX_DERIVATIVES)
    return _update_optimization(environment, derivatives=derivatives), derivative


def _set_to_zero(environment: Environment, written: Node, location: Location | None) -> Environment:
    environment, derivative = _record_derivative(environment, written, location)
    zero_derivatives = environment.optimization.zero_derivatives
    if derivative:
        zero_derivatives = _append_bounded(zero_derivatives, derivative, MAX_DERIVATIVES)
    environment = replace(environment, previous_equation=None)
    return _update_optimization(environment, zero_derivatives=zero_derivatives, is_solving=True)


def _get_provenance(finding: Finding) -> Provenance:
    if finding.verdict == "fails" or (finding.reason and finding.reason.key == "follows_error"):
        return Provenance.REFUTED
    return Provenance.STATED if finding.is_confirmed else Provenance.INFERRED


def _record_verdict(environment: Environment, event: ClaimVerdict) -> Environment:
    link, finding, premises = event.link, event.finding, event.premises
    if premises and premises.unknowns and finding.is_confirmed:
        others = (used for used in environment.optimization.used_premises if used != premises)
        environment = _update_optimization(
            environment, used_premises=_append_bounded(others, premises, MAX_USED_PREMISES)
        )
    if not link.is_parsed or link.sign not in EQUALITY_SIGNS or link.features.is_goal:
        return environment
    if finding.is_confirmed and not premises:
        return _infer_parameters(environment, link.left) if link.is_opening else environment
    fact = _make_fact(environment, link.relation, link.location, Lifetime.TOPIC, _get_provenance(finding))
    if link.is_opening and not is_first_derivative(link.left):
        environment = replace(environment, previous_equation=fact)
    if fact.provenance is not Provenance.INFERRED:
        return environment
    if not link.is_opening and is_named_quantity(link.left) and link.left not in environment.equivalences:
        environment = _add_equivalence(environment, link.left, Equivalence(fact, fact))
    is_premise = not analyze_expression(link.relation).has_derivative_or_limit
    if is_premise and (link.is_opening or is_literal(link.right)) and not get_defined_symbol(environment, link.left):
        return _add_premise(environment, fact)
    return environment


def _infer_parameters(environment: Environment, left: Node) -> Environment:
    """Return `environment` with the arguments of `left`, such as L(w, b), added to an earlier definition L = ..."""
    record = environment.definitions.get(left.function) if isinstance(left, UserCall) else None
    fuller = record and not record.definition.arguments and parse_definition(environment, left, record.definition.body)
    if not (record and fuller):
        return environment
    definitions = environment.definitions | {fuller.definition.symbol: replace(fuller, fact=record.fact)}
    return replace(environment, definitions=definitions)


def _end_chain(environment: Environment, event: ChainEnd) -> Environment:
    """Return `environment` with the result of the chain that `event` ends, for use by later lines."""
    chain, statement = event.chain, event.statement
    head, first, last, location = chain.head.node, chain.first_right, chain.last.node, statement.location
    if event.features.is_goal or statement.is_ignored or head is None or last is None:
        return environment
    if statement.labels and all(side is None or side.node for side in statement.sides):
        environment = replace(environment, labels=environment.labels.union(statement.labels))
    if (
        chain.defined_symbol
        and not chain.has_failure
        and not is_explicit(environment, first or head)
        and is_explicit(environment, last)
        and can_define(environment, head, last)
    ):  # the side that can be worked with
        environment = apply_role(environment, DefinitionRole((make_equation(head, last),)), location)
    is_at_point = any(is_literal(call.get_children()[-1]) for call in find_nodes(head, (UserCall, Substitution)))
    if is_first_derivative(head) and last != ZERO and not is_at_point and not chain.is_solving:
        environment, _ = _record_derivative(
            environment, head, location, stated_value=last, is_confirmed=chain.is_identity
        )
    if chain.updated_symbol and chain.updated_symbol in get_free_symbols(last):
        return _mark_unresolved(environment, [chain.updated_symbol] if head in environment.definitions else [])
    if is_literal(head) or chain.has_inequality or head in walk(last):
        return environment
    is_rounded = bool(analyze_expression(last).decimals)
    if chain.is_identity and not is_rounded and not chain.updated_symbol:
        return environment
    provenance = Provenance.STATED if chain.is_confirmed else Provenance.INFERRED
    lifetime = Lifetime.PARAGRAPH if event.features.is_conditional else Lifetime.DOCUMENT
    provenance = Provenance.REFUTED if chain.has_failure else provenance
    first_fact, last_fact = (
        _make_fact(environment, make_equation(head, side), location, lifetime, provenance)
        for side in (first or last, last)
    )
    is_definition = head in environment.equivalences and environment.equivalences[head].is_definition
    return _add_equivalence(environment, head, Equivalence(first_fact, last_fact, is_definition))
