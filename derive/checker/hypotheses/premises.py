"""Hypotheses that choose among what the document has established."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from derive.checker.classification.heads import is_literal
from derive.checker.classification.predicates import is_explicit
from derive.checker.classification.roles import Basis
from derive.checker.environment import Environment, Equivalence, Fact, PremiseSet, Provenance, Rank
from derive.checker.hypotheses.base import ClaimTask, Interpretation, collect_assumptions
from derive.checker.prose.cues import has_cue
from derive.checker.resolution.elaboration import Elaborator
from derive.checker.resolution.name_resolution import find_estimated_unknown
from derive.checker.resolution.query_builder import Reading, build_query
from derive.checker.resolution.stationarity import is_descent_step, is_first_derivative, make_stationarity_premises
from derive.checker.results import Reason, make_reason
from derive.expression.analysis import analyze_expression, get_base_symbol, get_indexed_base
from derive.expression.extended_nodes import InverseCall, Substitution
from derive.expression.nodes import UNSPECIFIED, Node, Relation, Symbol, make_equation
from derive.expression.probability_nodes import Distribution, Probability
from derive.expression.traversal import get_free_symbols, substitute, walk
from derive.verification.numeric.probability.declarations import ARBITRARY, RANDOM_OPERATORS
from derive.verification.query import DEFAULT_BUDGET
from derive.verification.verifier import verify

_MAX_SINGLE_REWRITES = 4
_MAX_PREMISE_SETS = 7
_MAX_INFERRED_PREMISES = 2
_PREMISE_BUDGET = 30_000  # node evaluations, unless the claim is said to solve the stationarity conditions


def omit_definitions(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` as an identity, in which every symbol is free and keeps only its shape."""
    claim, scope = base.claim, base.query.scope
    if scope.definitions and (claim.summary.has_derivative_or_limit or scope.varying_symbols or not claim.inputs):
        return
    conditions = tuple(condition for condition in scope.conditions if condition.operator in RANDOM_OPERATORS)
    shapes = frozendict({**claim.defined_shapes, **scope.shapes})
    query = replace(base.query, scope=replace(scope, definitions=frozendict(), shapes=shapes, conditions=conditions))
    left, right = (analyze_expression(side).symbols.keys() for side in query.sides)
    if (left ^ right).isdisjoint(scope.definitions):
        yield Interpretation(
            replace(claim, records=()), query, tuple(fact.assumption for fact in claim.informative_random_facts)
        )


def omit_conditions(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with its definitions and without its conditions."""
    claim, scope = base.claim, base.query.scope
    if claim.condition_facts and scope.definitions:
        conditions = tuple(condition for condition in scope.conditions if condition.operator in RANDOM_OPERATORS)
        query = replace(base.query, scope=replace(scope, conditions=conditions))
        yield Interpretation(claim, query, collect_assumptions(replace(claim, condition_facts=())))


def keep_stated(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base`, the stated interpretation of `task`, unchanged."""
    yield base


def skip_unconfirmed_step(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with an earlier side of the chain of `task` as its left side, to skip an unconfirmed step."""
    chain = task.link.chain
    if task.role.reading is None and base.query.relation == "=":
        for side in (chain.anchor, chain.other_left):
            if side and side.node and side.node != task.link.right:
                yield task.reinterpret(base, left=side.node)


def hide_stale_definitions(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` without the definitions that `task` inherits from earlier topics, or without example values."""
    records, environment = base.claim.records, task.environment
    inherited = [record for record in records if environment.is_inherited(record)]
    groups = [
        [record for record in inherited if not record.definition.arguments],
        inherited,
        [record for record in records if record.is_value],
    ]
    for group in filter(None, groups):
        yield task.reinterpret(base, overrides=frozendict({record.definition.symbol: None for record in group}))


def omit_environment(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` without the facts of `task` if they cannot be evaluated. The current shapes remain."""
    environment, claim = task.environment, base.claim
    if verify(base.query).status in ("agree", "differ") or (claim.records and claim.summary.has_derivative_or_limit):
        return
    is_current = {key: topic == environment.topic_index for key, topic in environment.shape_topics.items()}
    shapes = {key: shape for key, shape in environment.shapes.items() if is_current[key]}
    ranks = {key: Rank(min(len(shape), Rank.MATRIX)) for key, shape in claim.defined_shapes.items()}
    random_facts = [fact for fact in claim.random_facts if fact not in claim.informative_random_facts]
    for fact in claim.informative_random_facts:
        is_distribution = isinstance(fact.expression.right, Distribution)
        arbitrary = Relation(fact.expression.left, "~", Distribution(ARBITRARY, ()))
        random_facts.append(replace(fact, expression=arbitrary) if is_distribution else fact)
    bare = Environment(
        environment.symbol_table,
        environment.usage,
        shapes=frozendict(shapes),
        ranks=frozendict(ranks) | environment.ranks,
        random_facts=tuple(random_facts),
    )
    general = build_query(bare, claim.reading)
    yield Interpretation(general, replace(general.query, budget=_PREMISE_BUDGET), collect_assumptions(general))


def hold_arguments_fixed(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` without the definitions of function arguments in `task`, so that ∂f(a, b)/∂a holds b fixed."""
    if base.claim.summary.has_derivative_or_limit:
        signatures = (record.definition.arguments for record in task.environment.get_recent_definitions())
        arguments = {argument for signature in signatures if len(signature) > 1 for argument in signature}
        if hidden := [r.definition.symbol for r in base.claim.records if r.definition.symbol in arguments]:
            yield task.reinterpret(base, overrides=frozendict(dict.fromkeys(hidden)))


def hide_indirect_definitions(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with only the definitions of the symbols that occur on exactly one side."""
    left, right = (analyze_expression(side).symbols.keys() for side in base.query.sides)
    hidden = [record.definition.symbol for record in base.claim.records if record.definition.symbol not in left ^ right]
    if hidden and verify(base.query).status != "differ" and not base.claim.summary.has_derivative_or_limit:
        yield task.reinterpret(base, overrides=frozendict(dict.fromkeys(hidden)))


def apply_equivalences(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` with expressions replaced by the results of earlier chains in the environment of `task`."""
    reading = base.claim.reading
    equivalences = {
        head: equivalence
        for head, equivalence in task.environment.equivalences.items()
        if not any(_is_repetition(fact, reading) for fact in (equivalence.first, equivalence.last))
    }
    if (
        is_first_derivative(reading.left)
        and not task.link.features.is_consequence
        and (known := equivalences.get(reading.left))
        and known.last.provenance is Provenance.REFUTED
    ):
        del equivalences[reading.left]  # a wrong derivative that is stated afresh is a second error
    if not equivalences:
        return
    trees = (reading.left, reading.right, *(record.definition.body for record in base.claim.records))
    parts = dict.fromkeys(part for tree in trees for part in walk(tree))
    matches = {part: match for part in parts if (match := _match_equivalence(part, equivalences))}
    singles = [[head] for head in matches]
    groups = [*singles[:1], list(matches), *singles[1:_MAX_SINGLE_REWRITES]]
    choices = (
        facts
        for group in filter(None, groups)
        for facts in (tuple(matches[head].last for head in group), tuple(matches[head].first for head in group))
    )
    for facts in dict.fromkeys(choices):
        rewrites = frozendict({fact.expression.left: fact.expression.right for fact in facts})
        interpretation = task.reinterpret(base, *(fact.assumption for fact in facts), rewrites=rewrites)
        yield replace(interpretation, excuse=_get_excuse(facts))


def _is_repetition(fact: Fact, reading: Reading) -> bool:
    """Return whether `reading` only repeats the unconfirmed `fact`, which then cannot confirm it."""
    is_repeated = {fact.expression.left, fact.expression.right} == {reading.left, reading.right}
    return is_repeated and fact.provenance is Provenance.INFERRED


def _match_equivalence(node: Node, equivalences: Mapping[Node, Equivalence]) -> Equivalence | None:
    """Return the entry of `equivalences` for `node`. A formula for P(X = k) or g⁻¹(k) holds for every k."""
    if node in equivalences or (actual := _get_argument(node)) is None:
        return equivalences.get(node)
    for head, equivalence in equivalences.items():
        if isinstance(value := _get_argument(head), Symbol) and substitute(head, {value: actual}) == node:
            fact = replace(equivalence.last, expression=_substitute_in(equivalence.last, value, actual))
            return Equivalence(fact, fact)
    return None


def _get_argument(node: Node) -> Node | None:
    match node:
        case Probability((Relation(_, _, argument),)) | InverseCall(_, (argument,)):
            return argument
    return None


def _substitute_in(fact: Fact, symbol: Symbol, value: Node) -> Relation:
    return fact.expression.map_children(lambda side: substitute(side, {symbol: value}))


def _get_excuse(facts: Sequence[Fact]) -> Reason | None:
    return make_reason("follows_error") if any(fact.provenance is Provenance.REFUTED for fact in facts) else None


def assume_premises(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` under each premise set of `task`: earlier equations, or zero derivatives of the objective."""
    is_solution = task.role.basis is Basis.STATIONARITY or task.link.chain.is_solving
    status = verify(base.query).status
    if status == "shape_mismatch" or (status == "unknown" and not is_solution):
        return
    premise_sets: dict[tuple[Relation, ...], PremiseSet] = {}
    for premises in _generate_premise_sets(task):
        known = premise_sets.get(premises.equations)
        if known is None or (premises.is_complete and not known.is_complete):
            premise_sets[premises.equations] = premises
    unsolved_count = 0
    for premises in list(premise_sets.values())[:_MAX_PREMISE_SETS]:
        interpretation = _interpret_under(task, base, premises)
        if interpretation.claim.introduces_symbol and not interpretation.is_complete:
            continue
        if premises.unknowns and verify(interpretation.query).status == "unknown":
            # Any point that satisfies the premises will do, and they are often linear in the data.
            data = tuple(s for s in base.claim.summary.symbols if s.text in ("y", "Y") and not s.accent)
            interpretation = replace(
                interpretation, query=replace(interpretation.query, unknowns=data, budget=DEFAULT_BUDGET)
            )
        yield interpretation
        unsolved_count += verify(interpretation.query).status == "unknown"
        if unsolved_count > (task.role.basis is Basis.STATIONARITY):
            return


def _generate_premise_sets(task: ClaimTask) -> Iterator[PremiseSet]:
    link, environment, basis = task.link, task.environment, task.role.basis
    claim, state = task.stated.claim, environment.optimization
    resolver = Elaborator(environment)
    inputs = {fact: _collect_premise_inputs(resolver, fact) for fact in environment.premises}
    symbols = set(map(get_base_symbol, claim.summary.symbols))
    related = [fact for fact in inputs if inputs[fact] & symbols and not _is_repetition(fact, claim.reading)]
    contained = [fact for fact in related if inputs[fact] <= symbols]
    # A claim that was not confirmed may be misread, and would make every set that holds it unsolvable.
    inferred = [fact for fact in related if fact.provenance is not Provenance.STATED][-_MAX_INFERRED_PREMISES:]
    if len(related) > len(inferred) or len(inferred) > 1:
        related, contained = ([f for f in facts if f.provenance is Provenance.STATED] for facts in (related, contained))
    may_solve = _may_use_stationarity(task)
    if related:
        yield PremiseSet(tuple(contained or related), is_complete=bool(contained) and not may_solve)
        yield PremiseSet(tuple(related), is_complete=basis is Basis.PREMISES and not may_solve)
    if may_solve:
        is_complete = basis is Basis.STATIONARITY or link.chain.is_solving
        is_derivative = is_first_derivative(link.chain.head.node) and not link.chain.is_solving
        constraints = [fact for fact in inputs if fact in related or _is_constraint(fact)]
        for premises in reversed(state.used_premises) if is_derivative else link.problem.generate_premise_sets():
            facts = (*premises.facts, *(fact for fact in constraints if fact not in premises.facts))
            yield PremiseSet(facts, premises.unknowns, premises.is_complete and is_complete)
            if constraints:
                yield replace(premises, is_complete=False)
    elif basis is not Basis.IDENTITY and state.is_solving and state.zero_derivatives:  # the unknown has cancelled
        yield PremiseSet(make_stationarity_premises(state.zero_derivatives[-1:]).facts)
    previous = environment.previous_equation
    is_equation = link.is_opening and not claim.left_summary.has_derivative_or_limit
    if previous and (is_equation or may_solve) and not _is_repetition(previous, claim.reading):
        is_related = bool(_collect_premise_inputs(resolver, previous) & symbols)
        if is_related and is_explicit(environment, previous.expression):
            unknowns = tuple(symbol for symbol in link.problem.unknowns if symbol in claim.inputs) if may_solve else ()
            yield PremiseSet((previous,), unknowns, is_complete=basis is Basis.PREMISES and not related)
    yield from (PremiseSet((fact,)) for fact in reversed((*inferred, *related)) if len(inputs[fact] - symbols) < 2)
    if basis is Basis.PREMISES and len(inferred) > 1:
        yield PremiseSet((*related, *inferred))


def _is_constraint(fact: Fact) -> bool:
    return fact.provenance is Provenance.STATED and is_literal(fact.expression.right)


def _collect_premise_inputs(resolver: Elaborator, fact: Fact) -> set[Symbol]:
    equation = resolver.elaborate(fact.expression)
    summary = analyze_expression(equation)
    inputs = set(map(get_base_symbol, resolver.collect_all_inputs(equation)))
    return inputs - summary.indices.keys() - summary.sizes.keys() - {UNSPECIFIED}


def _may_use_stationarity(task: ClaimTask) -> bool:
    """Return whether the claim of `task` is about the optimum, so that stationarity may be a premise."""
    link, claim, state = task.link, task.stated.claim, task.environment.optimization
    is_solution = task.role.basis is Basis.STATIONARITY or link.chain.is_solving
    if not (is_solution or state.is_solving or state.used_premises or state.derivatives or state.problem):
        return False
    unknowns = link.problem.unknowns
    if not link.mentions_unknown or is_descent_step(link.left, unknowns):
        return False
    estimates = (symbol for symbol in claim.summary.symbols if get_base_symbol(symbol) not in unknowns)
    if is_solution or any(symbol not in unknowns and find_estimated_unknown(symbol, unknowns) for symbol in estimates):
        return True
    if task.role.basis is Basis.PREMISES:
        return True
    is_eliminated = any(s in claim.left_inputs and s not in claim.right_inputs for s in map(get_base_symbol, unknowns))
    return bool(state.used_premises) and (is_eliminated or has_cue("stationarity", link.statement.sentence))


def _interpret_under(task: ClaimTask, base: Interpretation, premises: PremiseSet) -> Interpretation:
    """Return `base` of `task` under `premises`. An estimate ŵ denotes the unknown w unless the claim mentions both."""
    environment, reading = task.environment, base.claim.reading
    unknowns = task.link.problem.unknowns if premises.unknowns else []
    written = {*get_free_symbols(reading.left), *get_free_symbols(reading.right)}
    symbols = {*written, *base.claim.summary.symbols, *(s for e in premises.equations for s in get_free_symbols(e))}
    estimates = ((symbol, find_estimated_unknown(symbol, unknowns)) for symbol in sorted(symbols, key=repr))
    renamed = {estimate: unknown for estimate, unknown in estimates if unknown and unknown != estimate}
    hidden = [s for s in unknowns if (record := environment.definitions.get(s)) and record.is_value]
    equations, solved = premises.equations, premises.unknowns
    if both := {unknown: estimate for estimate, unknown in renamed.items() if {estimate, unknown} <= written}:
        solved = tuple(both.values())
        equations = tuple(make_equation(Substitution(e.left, tuple(both), solved), e.right) for e in equations)
        hidden += both.values()
        renamed = {}
    interpretation = task.reinterpret(
        replace(base, premises=premises),
        renamed=frozendict(renamed),
        overrides=frozendict(dict.fromkeys(hidden)),
        premises=equations,
        unknowns=solved,
    )
    is_solution = task.role.basis is Basis.STATIONARITY or task.link.chain.is_solving
    budget = DEFAULT_BUDGET if is_solution and premises.unknowns else _PREMISE_BUDGET
    interpretation = replace(interpretation, query=replace(interpretation.query, budget=budget))
    excuse, note = _get_excuse(premises.facts), make_reason("given", premises=premises.equations)
    return replace(interpretation, is_complete=premises.is_complete and not excuse, excuse=excuse, note=note)


def verify_converse(task: ClaimTask, base: Interpretation) -> Iterator[Interpretation]:
    """Yield `base` of `task` with its premise and claim exchanged, so that x = 1 is accepted as a root of x² = 1."""
    query, premises = base.query, base.premises
    if not premises or len(premises.facts) != 1 or not isinstance(get_indexed_base(query.left), Symbol):
        return
    if task.link.is_opening and query.left not in query.scope.definitions and verify(query).status == "differ":
        equation, *others = query.scope.conditions
        scope = replace(query.scope, conditions=(*others, make_equation(*query.sides)))
        converse = replace(query, left=equation.left, right=equation.right, scope=scope)
        yield base.modify_query(converse, note=make_reason("one_solution"))
