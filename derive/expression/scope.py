"""The definitions, shapes and conditions that give symbols their meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from derive.expression.nodes import Indexed, Node, Relation, Symbol, UserCall
from derive.expression.traversal import get_free_symbols, substitute

Shape = tuple[Node, ...]  # () is a scalar, (n,) a column vector, (1, n) a row vector, (n, p) a matrix


@dataclass(frozen=True)
class Definition:
    """`z = body`, `p[i] = body` or `L(w, b) = body`. A function referenced without arguments uses its `arguments`."""

    symbol: Symbol
    body: Node
    indices: tuple[Symbol, ...] = ()
    arguments: tuple[Symbol, ...] = ()

    @property
    def head(self) -> Node:
        """The left side of the definition."""
        reference: Node = UserCall(self.symbol, self.arguments) if self.arguments else self.symbol
        return Indexed(reference, self.indices) if self.indices else reference


@dataclass(frozen=True)
class Scope:
    """The definitions, shapes and conditions in effect. A symbol without a shape is a scalar or a scalar sequence."""

    definitions: Mapping[Symbol, Definition] = field(default_factory=dict)
    shapes: Mapping[Symbol, Shape] = field(default_factory=dict)
    conditions: tuple[Relation, ...] = ()  # a free index is universally quantified: x[i] > 0
    varying_symbols: tuple[Symbol, ...] = ()  # the independent variables of a `Differential`

    def __hash__(self) -> int:
        return hash((frozendict(self.definitions), frozendict(self.shapes), self.conditions, self.varying_symbols))

    @property
    def is_frozen(self) -> bool:
        """Whether its mappings are immutable, so that what is computed from it may be cached."""
        return isinstance(self.definitions, frozendict) and isinstance(self.shapes, frozendict)

    def expand_definition(self, node: Node) -> Node | None:
        """Return the definition of the symbol, element or call `node`, expanded one level, or None if it has none."""
        match node:
            case Symbol() if (definition := self.definitions.get(node)) and not definition.indices:
                return definition.body
            case Indexed(Symbol() as base, indices) if (
                definition := self.definitions.get(base)
            ) and definition.indices:
                return _bind_parameters(definition.body, definition.indices, indices)
            case UserCall(function, arguments, 0) if (
                definition := self.definitions.get(function)
            ) and definition.arguments:
                if arguments == definition.arguments:
                    return definition.body
                # A parameter may occur only inside another definition, which must be inlined to substitute it.
                return _bind_parameters(self.inline_definitions(definition.body), definition.arguments, arguments)
        return None

    def inline_definitions(self, node: Node) -> Node:
        """Return `node` with all definitions expanded recursively."""
        expansion = self.expand_definition(node)
        return node.map_children(self.inline_definitions) if expansion is None else self.inline_definitions(expansion)

    def depends_on(self, node: Node, *symbols: Symbol) -> bool:
        """Return whether any of `symbols` is free in `node`, directly or through definitions."""
        pending = list(get_free_symbols(node))
        visited = set()
        while pending:
            current = pending.pop()
            if current in symbols:
                return True
            if current not in visited and (definition := self.definitions.get(current)):
                visited.add(current)
                pending += (symbol for symbol in get_free_symbols(definition.body) if symbol not in definition.indices)
        return False


def _bind_parameters(body: Node, parameters: tuple[Symbol, ...], values: tuple[Node, ...]) -> Node | None:
    """Return `body` with `values` substituted for `parameters`, or None if their counts differ."""
    if len(parameters) != len(values):
        return None
    return body if parameters == values else substitute(body, dict(zip(parameters, values, strict=True)))
