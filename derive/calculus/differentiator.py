"""Differentiation without intermediate steps."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

from derive.algebra.kronecker_delta import contract_kronecker_deltas
from derive.algebra.normalization import TermNormalizer
from derive.algebra.simplify import simplify_expression
from derive.calculus.differentiation_rules import apply_rule
from derive.expression.analysis import depends_on
from derive.expression.constructors import make_product
from derive.expression.nodes import ONE, ZERO, Indexed, Node, Symbol, make_call
from derive.expression.scope import Scope
from derive.expression.traversal import get_free_symbols, substitute


class Differentiator:
    """Applies the differentiation rules recursively. `seed` returns the derivative of a variable or of its element."""

    def __init__(self, normalizer: TermNormalizer, variables: Collection[Symbol], seed: Callable[[Node], Node]) -> None:
        self.normalizer = normalizer
        self.variables = variables
        self.seed = seed
        self._dependent_symbols = set(variables)
        for symbol, definition in normalizer.scope.definitions.items():
            if self.depends_on_variables(definition.body):
                self._dependent_symbols.add(symbol)
        self._cache: dict[Node, Node] = {}
        self._simplified_cache: dict[Node, Node] = {}

    def depends_on_variables(self, node: Node) -> bool:
        """Return whether a variable occurs in `node`, directly or through definitions."""
        return depends_on(node, self._dependent_symbols)

    def is_variable(self, node: Node) -> bool:
        """Return whether `node` is a variable or an element of one."""
        return (node.base if isinstance(node, Indexed) else node) in self.variables

    def __call__(self, node: Node) -> Node:
        """Return the unsimplified derivative of `node`."""
        if node not in self._cache:
            self._cache[node] = self._differentiate_node(node)
        return self._cache[node]

    def _differentiate_node(self, node: Node) -> Node:
        if not self.depends_on_variables(node):
            return ZERO
        if self.is_variable(node):
            return self.seed(node)
        if (expansion := self.normalizer.scope.expand_definition(node)) is not None:
            return self.compute_simplified(expansion)
        return apply_rule(node, self).derivative

    def compute_simplified(self, node: Node) -> Node:
        """Return the simplified derivative of `node`."""
        if node not in self._simplified_cache:
            contracted = contract_kronecker_deltas(self.normalizer, self(node))
            self._simplified_cache[node] = simplify_expression(self.normalizer, contracted)
        return self._simplified_cache[node]


def make_partial_differentiator(normalizer: TermNormalizer, variable: Symbol | Indexed) -> Differentiator:
    """Return the partial derivative operator for `variable`, a scalar or one element of an array."""
    if isinstance(variable, Symbol):
        return Differentiator(normalizer, [variable], lambda _: ONE)

    def make_kronecker_deltas(element: Node) -> Node:
        index_pairs = zip(element.get_children()[1:], variable.indices, strict=True)
        return make_product([make_call("kronecker", *pair) for pair in index_pairs])

    return Differentiator(normalizer, get_free_symbols(variable.base), make_kronecker_deltas)


def make_directional_differentiator(normalizer: TermNormalizer, direction: Mapping[Symbol, Node]) -> Differentiator:
    """Return the directional derivative operator for `direction`, which maps each variable to its component."""
    return _make_directional_differentiator(normalizer, tuple(direction.items()))


@lru_cache(maxsize=4)  # each method of proving convexity takes the same second derivative
def _make_directional_differentiator(
    normalizer: TermNormalizer, components: tuple[tuple[Symbol, Node], ...]
) -> Differentiator:
    direction = dict(components)
    return Differentiator(normalizer, direction, lambda variable: substitute(variable, direction))


def differentiate(node: Node, variable: Symbol, scope: Scope) -> Node:
    """Return the unverified derivative of `node` with respect to the scalar `variable`, using `scope`'s symbols."""
    preserved_nodes = (node, *(definition.body for definition in scope.definitions.values()))
    return make_partial_differentiator(TermNormalizer(scope, preserved_nodes), variable).compute_simplified(node)
