"""Builds the query for one reading of a claim: both sides elaborated, with the part of the environment they reach."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from derive.checker.environment import DefinitionRecord, Environment, Fact
from derive.checker.random_variables.elaboration import PROBABILITY_NODES, elaborate_probability
from derive.checker.resolution.elaboration import Elaborator, collect_base_symbols
from derive.checker.resolution.name_resolution import MAX_DEPENDENCIES, get_variable_symbols
from derive.checker.resolution.shape_constraints import ShapePropagator
from derive.expression.analysis import (
    ExpressionSummary,
    analyze_expression,
    analyze_with_definitions,
    get_base_symbol,
    get_element_key,
    get_element_shape_key,
)
from derive.expression.binders.integral import EvaluationBar, Integral
from derive.expression.nodes import (
    ONE,
    UNSPECIFIED,
    BuiltinCall,
    Cases,
    Derivative,
    Differential,
    Hadamard,
    Node,
    Relation,
    Symbol,
    Transpose,
    make_call,
    make_equation,
)
from derive.expression.probability_nodes import Density, Distribution
from derive.expression.scope import Definition, Scope, Shape
from derive.expression.traversal import find_nodes, get_free_symbols, transform
from derive.verification.numeric.probability.declarations import ARBITRARY, CONSTANT, UNRECOGNIZED
from derive.verification.query import Query

_UNINFORMATIVE_DISTRIBUTIONS = (ARBITRARY, UNRECOGNIZED, CONSTANT)
_ARRAY_FUNCTIONS = frozenset({"norm", "norm1", "norm2", "trace", "det", "softmax", "diag", "ones"})


@dataclass(frozen=True)
class Reading:
    """The sides of a claim as written, and the choices made in elaborating them."""

    left: Node
    right: Node
    relation: str = "="
    overrides: frozendict[Symbol, Node | None] = field(default_factory=frozendict)  # None hides a definition
    renamed: frozendict[Symbol, Symbol] = field(default_factory=frozendict)
    rewrites: frozendict[Node, Node] = field(default_factory=frozendict)
    example_functions: tuple[Definition, ...] = ()
    premises: tuple[Relation, ...] = ()
    unknowns: tuple[Node, ...] = ()
    use_declared_shapes: bool = True


@dataclass(frozen=True)
class ElaboratedClaim:
    reading: Reading
    query: Query
    records: tuple[DefinitionRecord, ...] = ()  # of the definitions in the query
    condition_facts: tuple[Fact, ...] = ()
    random_facts: tuple[Fact, ...] = ()
    inferred_shape_keys: frozenset[Symbol] = frozenset()
    defined_shapes: frozendict[Symbol, Shape] = field(default_factory=frozendict)

    @cached_property
    def summary(self) -> ExpressionSummary:
        return analyze_with_definitions(self.query.sides, self.query.scope)

    @cached_property
    def left_summary(self) -> ExpressionSummary:
        return analyze_with_definitions([self.query.left], self.query.scope)

    @cached_property
    def right_summary(self) -> ExpressionSummary:
        return analyze_with_definitions([self.query.right], self.query.scope)

    @cached_property
    def left_inputs(self) -> set[Symbol]:
        return self._collect_inputs([self.query.left]) | (self.right_inputs & self.left_summary.indices.keys())

    @cached_property
    def right_inputs(self) -> set[Symbol]:
        return self._collect_inputs([self.query.right])

    @cached_property
    def inputs(self) -> set[Symbol]:
        return self.left_inputs | self.right_inputs

    @cached_property
    def premise_inputs(self) -> set[Symbol]:
        scope = self.query.scope
        sizes = {symbol for shape in scope.shapes.values() for size in shape for symbol in get_free_symbols(size)}
        equations = [condition for condition in scope.conditions if condition.operator == "="]
        return self._collect_inputs(equations) | (sizes & self.inputs)

    @cached_property
    def introduces_symbol(self) -> bool:
        """Whether the right side has an input, other than a size, that neither the left side nor a premise has."""
        return bool(self.right_inputs - self.left_inputs - self.premise_inputs - self.summary.sizes.keys())

    @cached_property
    def undefined_functions(self) -> list[Symbol]:
        return [function for function in self.summary.user_functions if function not in self.query.scope.definitions]

    @cached_property
    def unrelated_derivatives(self) -> list[Derivative]:
        """The derivatives whose operand, for all the document says, does not depend on their variable."""
        if not self.summary.has_derivative_or_limit:
            return []
        return [part for node in self.get_trees() for part in find_nodes(node, Derivative) if self.is_unrelated(part)]

    @property
    def informative_random_facts(self) -> list[Fact]:
        """The facts that say more than which symbols are random."""
        return [
            fact
            for fact in self.random_facts
            if not (
                isinstance(right := fact.expression.right, Distribution) and right.name in _UNINFORMATIVE_DISTRIBUTIONS
            )
        ]

    def get_trees(self) -> list[Node]:
        """Return both sides and the body of each definition."""
        return [*self.query.sides, *(definition.body for definition in self.query.scope.definitions.values())]

    def is_unrelated(self, derivative: Derivative) -> bool:
        """Return whether the operand of `derivative` has symbols, none of which depends on its variables."""
        variables = {get_base_symbol(s) for variable in derivative.variables for s in get_variable_symbols(variable)}
        symbols = analyze_with_definitions([derivative.body], self.query.scope).symbols
        return bool(symbols) and variables.isdisjoint(map(get_base_symbol, symbols))

    def _collect_inputs(self, nodes: Sequence[Node]) -> set[Symbol]:
        """Return what the value of `nodes` rests on. A matrix and its rows count as one symbol."""
        scope = self.query.scope
        summary = analyze_with_definitions(nodes, scope)
        used = {get_base_symbol(symbol) for node in nodes for symbol in analyze_expression(node).symbols}
        recurrences = set()
        for definition in summary.definitions.values():
            parameters = definition.arguments if definition.symbol in summary.user_functions else ()
            body_symbols = analyze_expression(definition.body).symbols
            used |= set(map(get_base_symbol, body_symbols)) - set(map(get_base_symbol, parameters))
            if definition.indices and definition.symbol in body_symbols:
                recurrences.add(get_base_symbol(definition.symbol))
        inputs = (summary.input_symbols & used) | recurrences | (summary.sizes.keys() - scope.definitions.keys())
        if any("*" in key.text for key in scope.shapes):
            matrices = {get_base_symbol(key) for key, shape in scope.shapes.items() if len(shape) == 2}
            inputs = {Symbol(s.text.lower(), s.accent) if s in matrices else s for s in inputs}
        free_indices = summary.indices.keys() - summary.sizes.keys()
        return {symbol for symbol in inputs if type(symbol) is Symbol and symbol != UNSPECIFIED} - free_indices


def build_query(environment: Environment, reading: Reading) -> ElaboratedClaim:
    """Return `reading` elaborated in `environment`, with every definition and condition that bears on it."""
    defined = {
        head: known.first.expression.right for head, known in environment.equivalences.items() if known.is_definition
    }
    elaborator = Elaborator(environment, reading.overrides, reading.renamed, defined | dict(reading.rewrites))
    for example in reading.example_functions:
        elaborator.add_definition(example)
    left, right = map(elaborator.elaborate, _bind_evaluation_bars(reading.left, reading.right))
    premises = [_elaborate_relation(elaborator, premise) for premise in reading.premises]
    definitions = _collect_definitions(elaborator, [left, right, *premises], {})
    trees = [left, right, *premises, *(definition.body for definition in definitions.values())]
    bases = collect_base_symbols(trees)
    random_facts = _select_random_facts(environment.random_facts, bases)
    if not any(map(_may_be_random, trees)):  # only the ranges of a distribution's parameters and values matter
        random_facts = [fact for fact in random_facts if _restricts_range(fact.expression)]
    bases |= collect_base_symbols(fact.expression for fact in random_facts)
    condition_facts = [
        fact
        for fact in environment.conditions
        if bases >= get_subject_symbols(fact.expression)
        and not (fact.expression.operator == ">" and fact.expression.left in definitions)
    ]
    stated = [_elaborate_relation(elaborator, fact.expression) for fact in (*random_facts, *condition_facts)]
    _collect_definitions(elaborator, stated, definitions)
    conditions = (*premises, *stated)
    varying_symbols = _find_varying_symbols(elaborator, (left, right))
    claim = ElaboratedClaim(
        reading,
        Query(
            left,
            right,
            Scope(frozendict(definitions), frozendict(), conditions, varying_symbols),
            relation=reading.relation,
            unknowns=tuple(map(elaborator.elaborate, reading.unknowns)),
            rounding="nearest",
        ),
        records=tuple(filter(None, map(elaborator.get_record, definitions))),
        condition_facts=tuple(condition_facts),
        random_facts=tuple(random_facts),
    )
    if elaborator.has_arrays or any(map(_has_array_notation, (*claim.get_trees(), *conditions))):
        claim = _add_shapes(claim, elaborator)
    return replace(claim, query=elaborate_probability(claim.query))


def get_subject_symbols(relation: Node) -> set[Symbol]:
    """Return the base symbols that `relation` is about: the x of x_i > 0."""
    summary = analyze_expression(relation)
    return set(map(get_base_symbol, summary.symbols.keys() - summary.indices.keys()))


def _bind_evaluation_bars(*sides: Node) -> tuple[Node, ...]:
    """Give each [F]_a^b that names no variable the variable of an integral in `sides`."""
    if not any(EvaluationBar in analyze_expression(side).node_types for side in sides):
        return sides
    variables = [node.variable for side in sides for node in find_nodes(side, Integral)]

    def bind(node: Node) -> Node:
        if isinstance(node, EvaluationBar) and node.variable == UNSPECIFIED:
            variable = next((symbol for symbol in variables if symbol in get_free_symbols(node.body)), UNSPECIFIED)
            return EvaluationBar(node.body, variable, node.lower, node.upper)
        return node

    return tuple(transform(side, bind) for side in sides)


def _elaborate_relation(elaborator: Elaborator, relation: Relation) -> Relation:
    return relation.map_children(elaborator.elaborate)


def _may_be_random(node: Node) -> bool:
    summary = analyze_expression(node)
    return bool(summary.user_functions or summary.node_types & {*PROBABILITY_NODES, Density})


def _restricts_range(relation: Relation) -> bool:
    if isinstance(relation.right, Distribution):
        return relation.right.name not in _UNINFORMATIVE_DISTRIBUTIONS
    return relation.operator == ">"


def _select_random_facts(facts: Sequence[Fact], bases: set[Symbol]) -> list[Fact]:
    """Return the `facts` about `bases`, and those about the parameters of their distributions."""
    direct = [fact for fact in facts if bases & get_subject_symbols(fact.expression)]
    reached = bases | collect_base_symbols(fact.expression for fact in direct)
    return [fact for fact in facts if fact in direct or reached & get_subject_symbols(fact.expression.left)]


def _collect_definitions(
    elaborator: Elaborator, nodes: Iterable[Node], definitions: dict[Symbol, Definition]
) -> dict[Symbol, Definition]:
    """Add to `definitions` those of `elaborator` that `nodes` reach, and return it."""
    pending = [symbol for node in nodes for symbol in analyze_expression(node).symbols]
    for symbol in pending:
        array, numbers = get_element_key(symbol)
        base = get_base_symbol(symbol)
        if numbers:
            variants = (symbol, array, base, Symbol(base.text, base.accent, "bold"))
        else:
            variants = (symbol, *elaborator.environment.defined_variants.get(base, ()))  # type: ignore[assignment]
        for variant in variants:
            if (
                variant not in definitions
                and len(definitions) < MAX_DEPENDENCIES
                and (definition := elaborator.get_definition(variant))
            ):
                definitions[variant] = definition
                pending += analyze_expression(definition.body).symbols
    return definitions


def _has_array_notation(node: Node) -> bool:
    summary = analyze_expression(node)
    if Transpose in summary.node_types or summary.has_nabla or summary.builtin_names & _ARRAY_FUNCTIONS:
        return True
    return any(symbol.font == "bold" for symbol in summary.symbols)


def _add_shapes(claim: ElaboratedClaim, elaborator: Elaborator) -> ElaboratedClaim:
    query, scope = claim.query, claim.query.scope
    definitions = dict(scope.definitions)
    propagator = ShapePropagator(elaborator.environment, definitions, use_declared=claim.reading.use_declared_shapes)
    symbols = {symbol for node in claim.get_trees() for symbol in analyze_expression(node).symbols}
    shapes = propagator.solve_shapes([*scope.conditions, make_equation(*query.sides)], symbols)
    defined_shapes = {
        get_element_shape_key(symbol) if definition.indices else symbol: shape
        for symbol, definition in definitions.items()
        if (shape := propagator.resolve_shape(propagator.infer_dimensions(definition.body)))
    }
    _collect_definitions(elaborator, [size for shape in shapes.values() for size in shape], definitions)

    def resolve_bars(node: Node) -> Node:
        """Interpret |·| in `node` as the determinant of a matrix, or a vector's norm unless its elements are used."""
        if "abs" not in analyze_expression(node).builtin_names:
            return node
        match node:
            case Hadamard() | Cases() | Relation() | BuiltinCall("total" | "indicator"):
                return node
            case BuiltinCall("abs", (operand,)) if dimensions := propagator.infer_dimensions(operand):
                return make_call("norm" if ONE in dimensions else "det", operand)
        return node.map_children(resolve_bars)

    scope = replace(
        scope,
        definitions=frozendict({s: replace(d, body=resolve_bars(d.body)) for s, d in definitions.items()}),
        shapes=frozendict(shapes),
        conditions=tuple(condition.map_children(resolve_bars) for condition in scope.conditions),
    )
    return replace(
        claim,
        query=replace(query, left=resolve_bars(query.left), right=resolve_bars(query.right), scope=scope),
        inferred_shape_keys=frozenset(propagator.inferred_keys),
        defined_shapes=frozendict(defined_shapes),
    )


def _find_varying_symbols(elaborator: Elaborator, sides: Sequence[Node]) -> tuple[Symbol, ...]:
    if not any(Differential in analyze_expression(side).node_types for side in sides):
        return ()
    differentials = elaborator.usage.differentials
    records = filter(None, map(elaborator.get_record, differentials))
    symbols = (*differentials, *(parameter for record in records for parameter in record.definition.arguments))
    return tuple(dict.fromkeys(symbol for symbol in symbols if not elaborator.get_record(symbol)))
