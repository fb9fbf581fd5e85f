"""Analyses the events, conditions and densities of a query, which determine the probability space that it needs."""

from collections.abc import Callable, Sequence

from derive.expression import nodes
from derive.expression.binders.base import IndexBinder
from derive.expression.binders.integral import Integral
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_factors
from derive.expression.extended_nodes import DotProduct, Opaque, Substitution
from derive.expression.nodes import Node, Relation, Symbol
from derive.expression.probability_nodes import Distribution, Entropy, Moment, Probability
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes, get_free_symbols, walk
from derive.verification.numeric.environment import Address
from derive.verification.numeric.probability import declarations
from derive.verification.numeric.probability.declarations import (
    RandomVariables,
    get_event_template,
    get_variable,
)
from derive.verification.numeric.rules.integrals import spans_support

SET_OPERATIONS: dict[str, Callable[[list[bool]], bool]] = {
    "union": any,
    "intersection": all,
    "complement": lambda truths: not truths[0],
    "set_difference": lambda truths: truths[0] and not any(truths[1:]),
}


class EventUsage:
    """How `expressions` refer to the values of `variables`."""

    def __init__(self, expressions: Sequence[Node], scope: Scope, variables: RandomVariables) -> None:
        self._scope = scope
        self._variables = variables
        bodies = (*expressions, *(definition.body for definition in scope.definitions.values()))
        parts = [part for body in bodies for part in walk(body)]
        self.indexed_symbols = {get_variable(part) for part in parts if _has_subscript(part)}
        # A density is tabulated only at separate values. So it has no derivative, and no value on a whole range.
        self._has_derivative = any(isinstance(part, nodes.Derivative | Substitution) for part in parts)
        binders = (part for part in parts if isinstance(part, Integral | IndexBinder))
        self._ranging_symbols = {binder.bound_symbol for binder in binders if not spans_support(binder)}
        self._untabulated_symbols = _collect_untabulated_symbols(scope)
        # In Σ_j p(m_j), the m_j are all the values of one variable. This maps m to their number.
        sums = (part for part in parts if type(part) is Sum)
        self.partition_sizes = {symbol: node.upper for node in sums for symbol in _list_summed_outcomes(node)}
        self.variable_by_value_symbol: dict[Symbol, Symbol] = {}  # x to X, where x stands for a value of X
        self.constant_values: dict[Symbol, dict[Node, None]] = {}  # such as the 1 in P(X = 1)
        events = [event for part in parts for event in self._list_events(part)]
        self.has_conditioning = bool(events)
        for event in events:
            self._register_event(event)

    def is_tabulated(self, node: Probability) -> bool:
        """Return whether `node` is a probability on the finite space, and not an unspecified function."""
        arguments = list(map(get_event_template, (*node.events, *node.conditions)))
        if node.parameters or not all(get_variable(argument) or is_event(argument) for argument in arguments):
            return False
        variables = set(filter(None, map(get_variable, arguments)))
        has_table = self._ranging_symbols.isdisjoint(arguments) and self._untabulated_symbols.isdisjoint(variables)
        return not variables or (has_table and not self._has_derivative)

    def _list_events(self, node: Node) -> list[Node]:
        """Return the variables and relations that `node` conditions on, or takes the probability of."""
        if isinstance(node, Moment):
            arguments = node.conditions
        elif isinstance(node, Entropy):
            arguments = (*node.conditions, *(part for part in node.operands if not isinstance(part, Distribution)))
        elif isinstance(node, Probability) and self.is_tabulated(node):
            arguments = (*node.conditions, *node.events)
        else:
            return []
        return [leaf for argument in arguments for leaf in _list_set_operands(get_event_template(argument))]

    def _register_event(self, event: Node) -> None:
        declared = self._variables.symbols
        if symbol := get_variable(event):
            if symbol not in declared and symbol not in self._scope.definitions:
                variable = Symbol(symbol.text[0].swapcase() + symbol.text[1:], symbol.accent, symbol.font)
                self.variable_by_value_symbol[symbol] = variable if variable in declared else symbol
            return
        if not (isinstance(event, Relation) and event.operator == "=" and (symbol := get_variable(event.left))):
            return
        if self._variables.find_declaration((symbol, ())).is_named:
            return
        value_symbol = get_variable(event.right)
        if value_symbol and value_symbol not in declared and value_symbol not in self._ranging_symbols:
            self.variable_by_value_symbol[value_symbol] = symbol
        elif not get_free_symbols(event.right):
            self.constant_values.setdefault(symbol, {})[event.right] = None


def _has_subscript(node: Node) -> bool:
    return isinstance(node, nodes.Indexed) or (isinstance(node, Symbol) and bool(Address(node).key[1]))


def _collect_untabulated_symbols(scope: Scope) -> set[Symbol]:
    """Return the symbols of `scope` that have no table: they are defined, named, or function parameters."""
    symbols = {each.key[0] for each in declarations.iterate_declarations(scope.conditions) if each.is_named}
    for symbol, definition in scope.definitions.items():
        if not definition.arguments:
            symbols.add(symbol)
        elif find_nodes(definition.body, Probability):  # LME(m) = log p(y | m) may be called with any value
            symbols.update(definition.arguments)
    return symbols


def _list_summed_outcomes(node: Sum) -> list[Symbol]:
    """Return each `m` such that the terms of `node` have a factor p(m_j) or P(M = m_j), for its index j."""
    if node.lower != nodes.ONE or node.upper in (nodes.UNSPECIFIED, nodes.INFINITY):
        return []
    factors = (*get_factors(node.body), *(node.body.factors if isinstance(node.body, DotProduct) else ()))
    events = (event for factor in factors if isinstance(factor, Probability) for event in factor.events)
    outcomes = (event.right if isinstance(event, Relation) else event for event in events)
    elements = (part for part in outcomes if isinstance(part, nodes.Indexed) and part.indices == (node.index,))
    return list(filter(None, map(get_variable, elements)))


def is_event(node: Node) -> bool:
    """Return whether `node` is a relation, a conjunction of relations, or a set operation on events."""
    match node:
        case Relation() | nodes.BuiltinCall("indicator"):
            return True
        case nodes.Multiply(factors):
            return all(map(is_event, factors))
    return isinstance(node, Opaque) and node.text in SET_OPERATIONS


def _list_set_operands(node: Node) -> list[Node]:
    """Return the events that the set expression `node` combines, or `node` itself if it is not one."""
    if isinstance(node, Opaque) and node.text in SET_OPERATIONS:
        return [leaf for argument in node.arguments for leaf in _list_set_operands(argument)]
    return [node]
