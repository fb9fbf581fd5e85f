"""Resolves the probability notation of a query, and decides which of its symbols are random."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from derive.algebra.distributions import DISTRIBUTIONS
from derive.checker.random_variables import families
from derive.checker.random_variables.vector_densities import expand_density
from derive.expression.analysis import (
    analyze_with_definitions,
    get_base_symbol,
    get_element_shape_key,
    get_indexed_base,
)
from derive.expression.binders.integral import Antiderivative, Integral
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_difference
from derive.expression.extended_nodes import FiniteSet, Opaque
from derive.expression.nodes import (
    ONE,
    UNSPECIFIED,
    Add,
    Derivative,
    Dummy,
    Indexed,
    Multiply,
    Node,
    Relation,
    Symbol,
    UserCall,
    make_call,
    make_number,
)
from derive.expression.probability_nodes import (
    Density,
    Distribution,
    Entropy,
    Expectation,
    KLDivergence,
    Moment,
    Probability,
    Variance,
)
from derive.expression.scope import Scope, Shape
from derive.expression.traversal import find_nodes, get_free_symbols, replace_outermost, substitute, transform
from derive.verification.numeric.probability.declarations import (
    ARBITRARY,
    CONSTANT,
    MOMENTS,
    RANDOM_OPERATORS,
    SUGGESTED_VALUES,
    UNNAMED_FAMILIES,
    UNRECOGNIZED,
    VECTOR_MOMENTS,
    GuessedDistribution,
    get_event_template,
    get_variable,
    iterate_declarations,
)
from derive.verification.query import Query

_DENSITY_LABEL = Symbol("p")
_DENSITY_NAMES = ("p", "P", "Pr", "f")  # these all denote the one probability measure of a document
_CONSTANT_NAMES = frozenset((*"abcdkmnpt", *"ABC", "alpha", "beta", "gamma", "lambda", "mu", "sigma", "Sigma", "theta"))
_INDEX_SYMBOLS = frozenset(map(Symbol, "ij"))
_PRECISION_SYMBOLS = (Symbol("tau"), Symbol("lambda"))
_COUNTS = FiniteSet(tuple(map(make_number, (1, 2, 3))))
_USUAL_RANDOM_NAMES = frozenset("XYZ")
PROBABILITY_NODES = (*Moment.__args__, Probability, Entropy, KLDivergence)


def elaborate_probability(query: Query) -> Query:
    """Return `query` with named densities, unspecified densities and random variables in the verifier's form."""
    summary = analyze_with_definitions(query.sides, query.scope)
    functions = summary.user_functions.keys() - query.scope.definitions.keys()
    if functions or not summary.node_types.isdisjoint(PROBABILITY_NODES):
        query = _transform_query(query, lambda node: _resolve_standard_call(node, query))
        query = _resolve_unspecified_densities(query)
    return _declare_variables(query)


def _list_bodies(query: Query) -> list[Node]:
    return [*query.sides, *(definition.body for definition in query.scope.definitions.values())]


def _find_all[T](query: Query, node_type: type[T] | tuple[type[T], ...]) -> list[T]:
    return [node for body in _list_bodies(query) for node in find_nodes(body, node_type)]


def _transform_query(query: Query, rule: Callable[[Node], Node]) -> Query:
    scope = query.scope
    definitions = {key: replace(value, body=transform(value.body, rule)) for key, value in scope.definitions.items()}
    conditions = tuple(
        c.map_children(lambda side: transform(side, rule)) if c.operator == "=" else c for c in scope.conditions
    )
    left, right = (transform(side, rule) for side in query.sides)
    return replace(query, left=left, right=right, scope=replace(scope, definitions=definitions, conditions=conditions))


def _resolve_standard_call(node: Node, query: Query) -> Node:
    """Resolve `node` if it is a density N(x; μ, σ²), mutual information, or the F_X, M_X or f_X of `query`."""
    if isinstance(node, KLDivergence | Entropy):
        return node.map_children(lambda operand: _resolve_distribution_operand(operand, query))
    if not isinstance(node, UserCall) or node.prime_count or node.function in query.scope.definitions:
        return node
    name, _, subscript = node.function.text.partition("_")
    point, *parameters = node.arguments or (UNSPECIFIED,)
    if node.function == Symbol("D") and not parameters and _mentions_random_variable(point, query.scope):
        return Variance(point)
    if density := expand_density(node, query.sides):
        return density
    if name == "I" and len(parameters) == 1 and all(isinstance(argument, Symbol) for argument in node.arguments):
        marginals = Add(tuple(Entropy((argument,)) for argument in node.arguments))
        return make_difference(marginals, Entropy(node.arguments)) if _find_all(query, Entropy) else node
    if parameters and not subscript and (len(name) > 1 or name in "NU"):
        distribution = _interpret_density(name, parameters, query.scope)
        return Density(distribution, point) if distribution else node
    if parameters or not (subscript[:1].isupper() and len(subscript) == 1):
        return node
    variable = Symbol(subscript)
    declarations = iterate_declarations(query.scope.conditions)
    named = next((d.distribution for d in declarations if d.key == (variable, ()) and d.is_named), None)
    is_scalar = not query.scope.shapes
    if name == "M" and is_scalar and (named or _find_all(query, Expectation)):
        return Expectation(make_call("exp", Multiply((point, variable))))
    if name == "f" and not named and _is_derivative_of_cdf(subscript, query):
        return UserCall(Symbol(f"F_{subscript}"), node.arguments, 1)
    if name in ("f", "p") and not named and any(_is_point_event(each, variable) for each in _find_all(query, Relation)):
        return Probability((Relation(variable, "=", point),))
    if name == "F" and is_scalar and (named or _find_all(query, Probability)):
        return Probability((Relation(variable, "<=", point),))
    return Density(named, point) if name in ("f", "p") and named else node


def _is_derivative_of_cdf(subscript: str, query: Query) -> bool:
    """Return whether `query` has an undefined CDF with this `subscript`, whose derivative the density then is."""
    cdf = Symbol(f"F_{subscript}")
    has_cdf = any(call.function == cdf for call in _find_all(query, UserCall))
    return has_cdf and cdf not in query.scope.definitions and not _find_all(query, Probability)


def _is_point_event(relation: Relation, variable: Symbol) -> bool:
    return relation.operator == "=" and relation.left == variable and not isinstance(relation.right, Symbol)


def _mentions_random_variable(node: Node, scope: Scope) -> bool:
    facts = (condition for condition in scope.conditions if condition.operator in RANDOM_OPERATORS)
    subjects = {get_variable(side) for fact in facts for side in fact.get_children()}
    return any(symbol.text.isupper() and symbol in subjects for symbol in get_free_symbols(node))


def _resolve_distribution_operand(operand: Node, query: Query) -> Node:
    """Resolve the `operand` N(0, 1) or q of a divergence. A bare q takes its variables from q(x) in `query`."""
    if isinstance(operand, UserCall) and not (operand.function in query.scope.definitions or _is_density_call(operand)):
        return _interpret_density(operand.function.text, operand.arguments, query.scope) or operand
    if operand in (Symbol("p"), Symbol("q"), Symbol("P"), Symbol("Q")):
        calls = (call for call in _find_all(query, UserCall) if call.function.text == operand.fields[0].lower())
        return next(calls, operand)
    return operand


def _interpret_density(name: str, parameters: Sequence[Node], scope: Scope) -> Distribution | None:
    """Return the distribution `name(parameters)`, in the parameterisation that a declaration has settled, if any."""
    interpretations = families.list_interpretations(name, parameters)
    declared = [declaration.distribution for declaration in iterate_declarations(scope.conditions)]
    distribution = families.choose_interpretation(
        [each for each in interpretations if each in declared] or interpretations
    )
    if distribution and distribution.name == "MultivariateNormal" and not scope.shapes:
        return GuessedDistribution("Normal", (parameters[0], families.make_standard_deviation(parameters[1])))
    return distribution


def _resolve_unspecified_densities(query: Query) -> Query:
    """Convert each p(x) and f_X(x) of `query` to a `Probability` if it is summed or occurs with others."""
    calls = [call for call in _find_all(query, UserCall) if call.function not in query.scope.definitions]
    has_operator = _find_all(query, (*PROBABILITY_NODES, Integral, Antiderivative, Sum))
    has_marginal = len({len(call.arguments) for call in calls if _is_density_call(call)}) > 1
    is_tabulable = (has_operator or has_marginal) and not _find_all(query, Derivative)
    excluded = {call.function for call in calls if not (is_tabulable and _is_density_call(call))}
    if not _find_all(query, PROBABILITY_NODES):  # in an ordinary integral, p(x) may be any function
        excluded |= {call.function for call in calls if _is_bound_by_limits(call, query)}

    def convert(node: Node) -> Node:
        match node:
            case UserCall(function, arguments) if node in calls and function not in excluded:
                return Probability(arguments, label=_get_measure_label(function))
            case Probability(label=Symbol() as label, subscripts=subscripts):
                names_variables = all(isinstance(part, Symbol) and part.text.isupper() for part in subscripts)
                return replace(node, label=_get_measure_label(label), subscripts=() if names_variables else subscripts)
            case Sum():
                return _convert_sum_over_values(node)
        return _resolve_measure(node, query.scope) if isinstance(node, Moment) else node

    return _transform_query(query, convert)


def _is_density_call(call: UserCall) -> bool:
    name, _, subscript = call.function.text.partition("_")
    variables = [get_variable(get_event_template(argument)) for argument in call.arguments]
    if call.prime_count or not all(variables) or call.function.accent:
        return False
    if subscript:  # f_{X,Y}(x, y)
        return name in ("f", "p") and subscript.replace(",", "") == "".join(v.text.upper() for v in variables if v)
    return name in ("p", "P", "Pr", "q")


def _is_bound_by_limits(call: UserCall, query: Query) -> bool:
    integrals = (node for node in _find_all(query, Integral) if node.lower != UNSPECIFIED)
    return any(node.variable in call.arguments and get_free_symbols(node.upper) for node in integrals)


def _get_measure_label(function: Symbol) -> Symbol:
    name, _, subscript = function.text.partition("_")
    return _DENSITY_LABEL if name in _DENSITY_NAMES and (subscript.isupper() or not subscript) else function


def _convert_sum_over_values(node: Sum) -> Node:
    """Return Σ_x over all values of x, if `node` sums a probability of x over a set or without limits."""
    arguments = [part for each in find_nodes(node.body, Probability) for part in (*each.events, *each.conditions)]
    operands = [operand for part in arguments for operand in (part, *part.get_children()[1:])]
    if isinstance(node.upper, Symbol) and (isinstance(node.index, Dummy) or node.upper.font == "script"):
        # The parser writes the members of a set as x^(q).
        members = (part for part in operands if isinstance(part, Indexed) and part.indices == (node.index,))
        if (member := next(members, None)) and isinstance(member.base, Symbol):
            return Sum(substitute(node.body, {member: member.base}), member.base, ONE, UNSPECIFIED)
    elif node.index in operands and node.lower == ONE and node.index.text not in "ijk":
        return Sum(node.body, node.index, ONE, UNSPECIFIED)
    return node


def _resolve_measure(node: Moment, scope: Scope) -> Node:
    """Convert the subscript of `node`: x ~ q to a `Probability`, and N(μ, σ²) to a declaration."""
    match node.subscripts:
        case (Relation(Symbol() as variable, "~", UserCall(function, arguments)),):
            if distribution := _interpret_density(function.text, arguments, scope):
                return replace(node, subscripts=(Relation(variable, "~", distribution),))
        case (UserCall(function, arguments),) if isinstance(node, Expectation):
            distribution = _interpret_density(function.text, arguments, scope)
            if distribution and (declaration := _bind_averaged_variable(node.body, distribution)):
                return replace(node, subscripts=(declaration,))
        case (Relation(_, "~", Probability() as density),):
            return replace(node, subscripts=(density,))
        case (Relation(Symbol() as variable, "~", Symbol() as label),):
            return replace(node, subscripts=(Probability((variable,), label=_get_measure_label(label)),))
    return node


def _bind_averaged_variable(body: Node, distribution: Distribution) -> Relation | None:
    """Return `x ~ distribution` for the symbol x of `body` that it describes: the μ of N(μ_n, ·), or the only other."""
    if distribution.name == "MultivariateNormal":
        return None
    subscripts = (part for node in find_nodes(body, Expectation) for part in node.subscripts)
    bound = {part.left for part in subscripts if isinstance(part, Relation)}
    symbols = [symbol for symbol in get_free_symbols(body) if symbol not in (*distribution.arguments, *bound)]
    others = [symbol for symbol in symbols if symbol not in get_free_symbols(distribution)]
    mean = get_variable(distribution.arguments[0]) if distribution.name == "Normal" else None
    preferred = (Symbol(mean.text.partition("_")[0]),) if mean else _PRECISION_SYMBOLS
    if len(symbols) == len(others) == 1:
        return Relation(others[0], "~", distribution)
    variable = next((symbol for symbol in preferred if symbol in symbols), others[0] if len(others) == 1 else None)
    return Relation(variable, "~", GuessedDistribution(*distribution.fields)) if variable else None


def _declare_variables(query: Query) -> Query:
    """Return `query` with a declaration for each random variable, including those that only their letter marks."""
    conditions = list(query.scope.conditions)
    declarations = list(iterate_declarations(conditions))
    nodes = _find_all(query, PROBABILITY_NODES)
    if not nodes:
        return query
    constants = {d.key[0] for d in declarations if d.distribution.name == CONSTANT}
    distributions = {d.key[0]: d.distribution for d in declarations if d.key[0] not in constants}
    symbols = {get_base_symbol(symbol) for symbol in analyze_with_definitions(query.sides, query.scope).symbols}
    for variable, distribution in list(distributions.items()):  # x in E[x], where X is declared
        value = Symbol(variable.text.lower(), variable.accent, variable.font)
        if variable not in symbols and value in _collect_averaged_symbols(nodes, query) - distributions.keys():
            conditions.append(Relation(value, "~", distributions.setdefault(value, distribution)))
    for symbol, is_certain in _guess_random_symbols(query, nodes, constants, set(distributions)):
        conditions.append(Relation(symbol, "~", Distribution(ARBITRARY if is_certain else UNRECOGNIZED, ())))
    density_variables = {
        get_variable(get_event_template(part))
        for node in nodes
        if isinstance(node, Probability)
        for part in (*node.events, *node.conditions)
    } - {None}
    for event in (event for node in nodes if isinstance(node, Probability) for event in node.events):
        if isinstance(event, Relation) and isinstance(event.right, Symbol) and _is_count(event.left, distributions):
            conditions.append(Relation(event.right, SUGGESTED_VALUES, _COUNTS))  # the k of P(K = k)
    shapes = dict(query.scope.shapes)
    adapted = [_adapt_declaration(condition, query, density_variables, shapes) for condition in conditions]
    # With X ~ Moments(μ, σ), the definition μ = E[X] would be circular, and it holds anyway.
    parameters = {symbol for each in declarations for symbol in get_free_symbols(each.distribution)}
    definitions = {
        symbol: definition
        for symbol, definition in query.scope.definitions.items()
        if not (symbol in parameters and find_nodes(definition.body, Moment.__args__))
    }
    return replace(query, scope=replace(query.scope, definitions=definitions, conditions=tuple(adapted), shapes=shapes))


def _is_count(node: Node, distributions: Mapping[Symbol, Distribution]) -> bool:
    distribution = (variable := get_variable(node)) and distributions.get(variable)
    return bool(distribution and (spec := DISTRIBUTIONS.get(distribution.name)) and spec.support == "count")


def _list_operands(node: Node) -> Iterator[Node]:
    """Yield the expressions that the probability operator `node` treats as random."""
    if isinstance(node, Entropy):
        yield from (part for part in node.get_children() if not isinstance(part, Distribution))
    elif isinstance(node, Probability):
        events = (part for part in (*node.events, *node.conditions) if not isinstance(part, Opaque))
        yield from (relation for event in events for relation in find_nodes(event, Relation))
    elif isinstance(node, Moment) and not any(
        find_nodes(part, (Probability, Distribution)) for part in node.subscripts
    ):
        yield from (part for part in node.get_children() if part not in node.subscripts)


def collect_inputs(nodes: Sequence[Node], scope: Scope) -> dict[Symbol, None]:
    """Return the base symbols of `nodes` that are neither defined, nor sizes, indices or functions."""
    summary = analyze_with_definitions(nodes, scope)
    excluded = {*summary.sizes, *summary.indices, *summary.user_functions, UNSPECIFIED}
    if Probability in summary.node_types:
        excluded |= {part.label for node in nodes for part in find_nodes(node, Probability)}
    inputs = summary.input_symbols
    bases = (get_base_symbol(symbol) for symbol in summary.symbols if symbol not in excluded and type(symbol) is Symbol)
    return dict.fromkeys(base for base in bases if base in inputs)


def _collect_averaged_symbols(nodes: Sequence[Node], query: Query) -> set[Symbol]:
    moments = (node for node in nodes if isinstance(node, Moment))
    return set(collect_inputs([part for node in moments for part in _list_operands(node)], query.scope))


def _guess_random_symbols(
    query: Query, nodes: Sequence[Node], constants: set[Symbol], declared: set[Symbol]
) -> Iterator[tuple[Symbol, bool]]:
    """Yield each symbol of `nodes` outside `declared` and `constants` that is taken as random, and if certainly."""
    scope = query.scope

    def remove_operator(node: Node) -> Node | None:
        if isinstance(node, Symbol) and (body := scope.expand_definition(node)) and node not in get_free_symbols(body):
            return replace_outermost(body, lambda part: ONE if isinstance(part, PROBABILITY_NODES) else None)
        return ONE if isinstance(node, PROBABILITY_NODES) else None

    outside = set(collect_inputs([replace_outermost(side, remove_operator) for side in query.sides], Scope()))
    parameters = [declaration.distribution for declaration in iterate_declarations(scope.conditions)]
    constants = constants | (collect_inputs(parameters, scope).keys() - declared)
    constants |= _INDEX_SYMBOLS
    operands = [operand for node in nodes for operand in _list_operands(node)]
    sole_operands = {get_variable(operand.left if isinstance(operand, Relation) else operand) for operand in operands}
    observed = {get_variable(each.left) for each in operands if isinstance(each, Relation) and each.operator == "="}
    random = set(declared)
    for operand in sorted(operands, key=lambda operand: len(get_free_symbols(operand))):
        candidates = [symbol for symbol in collect_inputs([operand], scope) if symbol not in constants]
        has_capital = any(symbol.text[0].isupper() and symbol.text not in _CONSTANT_NAMES for symbol in candidates)
        likely = [
            symbol
            for symbol in candidates
            if symbol in sole_operands
            and (symbol not in outside or symbol.text in _USUAL_RANDOM_NAMES or symbol in observed)
        ]
        possible = [
            symbol
            for symbol in candidates
            if symbol not in outside
            and (symbol.accent or symbol.text not in _CONSTANT_NAMES)
            and not (has_capital and len(symbol.text) == 1 and symbol.text.islower())
        ]
        if not (likely or possible or random.intersection(candidates)):
            possible = [symbol for symbol in candidates if symbol not in outside]
        for symbol in (*likely, *possible):
            if symbol not in random:
                random.add(symbol)
                yield symbol, symbol in likely or symbol.text in _USUAL_RANDOM_NAMES


def _adapt_declaration(
    condition: Relation, query: Query, density_variables: set[Symbol | None], shapes: dict[Symbol, Shape]
) -> Relation:
    """Weaken the declaration `condition` where `query` cannot rely on it. Add the `shapes` of its parameters."""
    subject, operator, distribution = condition.fields
    variable = get_variable(subject)
    if operator != "~" or not isinstance(distribution, Distribution) or not variable or distribution.name == CONSTANT:
        return condition
    is_named = distribution.name not in UNNAMED_FAMILIES
    value = Symbol(variable.text.lower(), variable.accent, variable.font)
    base = get_indexed_base(subject)
    assert isinstance(base, Symbol)
    if not density_variables.isdisjoint((variable, value)) and (is_named or base in shapes):
        return Relation(base if base in shapes else subject, "~", Distribution(UNRECOGNIZED, ()))
    shape = shapes.get(get_element_shape_key(base) if isinstance(subject, Indexed) else base, ())
    if distribution.name in ("MultivariateNormal", VECTOR_MOMENTS) and len(shape) == 1:
        for parameter, parameter_shape in zip(distribution.arguments, (shape, shape * 2), strict=True):
            if isinstance(parameter, Symbol) and parameter not in (UNSPECIFIED, *query.scope.definitions):
                shapes.setdefault(parameter, parameter_shape)
    elif distribution.name == "MultivariateNormal" or (shape and is_named):
        return Relation(subject, "~", Distribution(UNRECOGNIZED, ()))
    elif distribution.name == MOMENTS and shape and distribution.arguments[1] == UNSPECIFIED:
        distribution = Distribution(VECTOR_MOMENTS, distribution.arguments)
    # A value for a moment of an arbitrary variable rests on something that was stated in other words.
    has_closed_form = not all(_has_probability_node(side, query.scope) for side in query.sides)
    if has_closed_form and distribution.name == ARBITRARY:
        return Relation(subject, "~", Distribution(UNRECOGNIZED, ()))
    if has_closed_form and UNSPECIFIED in distribution.arguments:
        distribution = GuessedDistribution(*distribution.fields)
    return Relation(subject, "~", distribution)


def _has_probability_node(node: Node, scope: Scope) -> bool:
    return not analyze_with_definitions([node], scope).node_types.isdisjoint(PROBABILITY_NODES)
