"""Rewrites a query whose meaning depends on both sides into one that can be evaluated node by node."""

from copy import replace as replace_fields
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from derive.expression.analysis import analyze_expression, analyze_with_definitions, depends_on
from derive.expression.binders.integral import Antiderivative, EvaluationBar, Integral
from derive.expression.nodes import UNSPECIFIED, Derivative, Node, RealSpace, Relation, Symbol, UserCall, make_dummy
from derive.expression.scope import Definition
from derive.expression.traversal import find_nodes, get_free_symbols, transform
from derive.verification.query import Query

_USUAL_VARIABLE_NAMES = ("x", "t", "u", "y", "z", "s", "v", "w", "theta")


@lru_cache(maxsize=256)
def prepare_query(query: Query) -> Query:
    """Return `query` with bar variables, indefinite integrals and unspecified dependencies made explicit."""
    node_types = analyze_expression(query.left).node_types | analyze_expression(query.right).node_types
    if EvaluationBar in node_types:
        query = _name_bar_variables(query)
    if Integral in node_types:
        query = _remove_sole_domains(query)
    if Derivative in node_types:
        query = _define_dependent_variables(query)
    return _resolve_antiderivatives(query) if Antiderivative in node_types else query


def _name_bar_variables(query: Query) -> Query:
    """Give each `[F]_a^b` the variable of an integral in `query`, or else the likeliest symbol of `F`."""
    integrals = (node for side in query.sides for node in find_nodes(side, Integral))
    preferred = [*(integral.variable for integral in integrals), *map(Symbol, _USUAL_VARIABLE_NAMES)]

    def name_variable(node: Node) -> Node:
        if not (isinstance(node, EvaluationBar) and node.variable == UNSPECIFIED):
            return node
        in_bounds = {*get_free_symbols(node.lower), *get_free_symbols(node.upper)}
        summary = analyze_with_definitions([node.body], query.scope)
        symbols = [symbol for symbol in get_free_symbols(node.body) if symbol not in summary.user_functions]
        candidates = [symbol for symbol in symbols if symbol not in in_bounds] or symbols
        variable = next((symbol for symbol in preferred if symbol in candidates), next(iter(candidates), UNSPECIFIED))
        return replace_fields(node, variable=variable)

    return replace(query, left=transform(query.left, name_variable), right=transform(query.right, name_variable))


def _remove_sole_domains(query: Query) -> Query:
    """Return `query` with a named set taken as the whole range, if its variable is integrated over no other set."""
    domains: dict[Symbol, set[Node]] = {}
    for integral in (node for side in query.sides for node in find_nodes(side, Integral)):
        if integral.domain and not isinstance(integral.domain, RealSpace):
            domains.setdefault(integral.variable, set()).add(integral.domain)

    def remove_domain(node: Node) -> Node:
        if isinstance(node, Integral) and node.domain and domains.get(node.variable) == {node.domain}:
            return node if find_nodes(node.domain, Relation) else replace_fields(node, domain=None)
        return node

    return replace(query, left=transform(query.left, remove_domain), right=transform(query.right, remove_domain))


def _resolve_antiderivatives(query: Query) -> Query:
    """Differentiate both sides of `query` if the variable is also free. Otherwise integrate over its range."""

    def bind_variable(node: Node) -> Node:
        return (
            Integral(node.body, node.variable, UNSPECIFIED, UNSPECIFIED) if isinstance(node, Antiderivative) else node
        )

    definite = replace(query, left=transform(query.left, bind_variable), right=transform(query.right, bind_variable))
    integrals = [node for side in query.sides for node in find_nodes(side, Antiderivative)]
    variables = dict.fromkeys(integral.variable for integral in integrals)
    # After a substitution, the variable is the one that the others are defined by.
    variable = next((symbol for symbol in variables if symbol not in query.scope.definitions), integrals[0].variable)
    is_nested = any(Antiderivative in analyze_expression(integral.body).node_types for integral in integrals)
    is_free = len(variables) > 1 and any(symbol in query.scope.definitions for symbol in variables)
    is_free = is_free or any(query.scope.depends_on(side, variable) for side in definite.sides)
    if is_nested or not is_free or query.relation != "=" or query.scope.shapes.get(variable):
        return definite
    return replace(query, left=Derivative(query.left, (variable,)), right=Derivative(query.right, (variable,)))


def _define_dependent_variables(query: Query) -> Query:
    """Define each undefined y of a chain rule in `query`, as in dy/dx = dy/du · du/dx, as a generic function.

    The side with more derivatives says which variables each one depends on directly.
    """
    scope = query.scope
    summary = analyze_with_definitions(query.sides, scope)

    def list_dependencies(side: Node) -> list[tuple[Symbol, Symbol]]:
        return [
            (node.body, variable)
            for node in find_nodes(side, Derivative)
            for variable in node.variables
            if isinstance(node.body, Symbol) and isinstance(variable, Symbol) and node.body != variable
            if node.body not in scope.definitions and node.body not in summary.user_functions
        ]

    total, direct = sorted(map(list_dependencies, query.sides), key=len)
    arguments: dict[Symbol, dict[Symbol, None]] = {}
    for symbol, variable in direct:
        arguments.setdefault(symbol, {})[variable] = None
    is_chain = len(direct) > len(total) > 0 and set(total).isdisjoint(direct)
    is_constrained = any(c.operator == "=" and depends_on(c, arguments) for c in scope.conditions)
    if not is_chain or is_constrained or not all(symbol in arguments for symbol, _ in total):
        return query
    try:
        TopologicalSorter(arguments).prepare()
    except CycleError:
        return query
    definitions, shapes = dict(scope.definitions), dict(scope.shapes)
    for symbol, variables in arguments.items():
        function = make_dummy("function", symbol.text)
        definitions[symbol] = Definition(symbol, UserCall(function, tuple(variables)))
        if symbol in shapes:
            shapes[function] = shapes[symbol]
    return replace(query, scope=replace(scope, definitions=definitions, shapes=shapes))
