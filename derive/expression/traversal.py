"""Traversal and substitution of expression trees."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import Any

from derive.expression.binders.base import Binder
from derive.expression.nodes import Alias, Highlight, Node, Symbol

_RENAMED_INDEX_NAMES = "jklmqrs"


def walk(node: Node) -> Iterator[Node]:
    """Yield `node` and its descendants in pre-order."""
    stack = [node]
    while stack:
        current = stack.pop()
        yield current
        stack += reversed(current.get_children())


def find_nodes[T](node: Node, node_type: type[T] | tuple[type[T], ...]) -> list[T]:
    """Return the distinct subexpressions of `node` that are instances of `node_type`, in pre-order."""
    return [part for part in _list_distinct_parts(node) if isinstance(part, node_type)]


@lru_cache(maxsize=4096)
def _list_distinct_parts(node: Node) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(walk(node)))


def transform(node: Node, rule: Callable[[Node], Node], *, skip: Callable[[Node], bool] | None = None) -> Node:
    """Apply `rule` to every subexpression of `node`, children first. Subtrees that satisfy `skip` are unchanged."""

    def visit_node(current: Node) -> Node:
        if skip is not None and skip(current):
            return current
        return rule(current.map_children(visit_node))

    return visit_node(node)


def replace_outermost(node: Node, rule: Callable[[Node], Node | None]) -> Node:
    """Replace each outermost subexpression of `node` for which `rule` returns a node. Results are not revisited."""

    def visit_node(current: Node) -> Node:
        replacement = rule(current)
        return current.map_children(visit_node) if replacement is None else replacement

    return visit_node(node)


def get_free_symbols(node: Node) -> tuple[Symbol, ...]:
    """Return the symbols of `node` that no binder binds, in order of first occurrence."""
    symbols: tuple[Symbol, ...] | None = node.__dict__.get("_free_symbols")
    if symbols is not None:
        return symbols
    if isinstance(node, Symbol):
        return (node,)
    if isinstance(node, Binder):
        in_body = [symbol for symbol in get_free_symbols(node.body) if symbol != node.bound_symbol]
        symbols = tuple(dict.fromkeys(chain(in_body, *map(get_free_symbols, node.get_outer_children()))))
    else:
        symbols = tuple({symbol: None for child in node.get_children() for symbol in get_free_symbols(child)})
    node.__dict__["_free_symbols"] = symbols
    return symbols


def get_bound_symbol(node: Node) -> Symbol | None:
    """Return the symbol that `node` binds, or None if `node` is not a binder."""
    return node.bound_symbol if isinstance(node, Binder) else None


def substitute(node: Node, replacements: Mapping[Any, Node]) -> Node:
    """Replace subtrees of `node` simultaneously by `replacements`, renaming bound symbols to avoid capture."""
    if node in replacements:
        return replacements[node]
    if not isinstance(node, Binder):
        return node.map_children(lambda child: substitute(child, replacements))
    bound = node.bound_symbol
    in_body = {old: new for old, new in replacements.items() if old != bound}
    introduced = {symbol for new in in_body.values() for symbol in get_free_symbols(new)}
    if bound in introduced and any(part in in_body for part in walk(node.body)):
        in_body[bound] = make_fresh_symbol(_RENAMED_INDEX_NAMES, {*introduced, *walk(node)})
    return node.map_scopes(lambda child: substitute(child, in_body), lambda child: substitute(child, replacements))


def make_fresh_symbol(preferred_names: Sequence[str], taken: Collection[Node]) -> Symbol:
    """Return the first of `preferred_names` that is not in `taken`, or else the first name with a number appended."""
    numbered_names = (f"{preferred_names[0]}_{number}" for number in count(1))
    return next(symbol for symbol in map(Symbol, chain(preferred_names, numbered_names)) if symbol not in taken)


def remove_highlights(node: Node) -> Node:
    """Return `node` with each `Highlight` replaced by its operand."""
    return remove_highlights(node.operand) if isinstance(node, Highlight) else node.map_children(remove_highlights)


def count_nodes(node: Node) -> int:
    """Return the number of displayed nodes in `node`. An `Alias` counts as its label."""
    if isinstance(node, Alias):
        return count_nodes(node.label)
    return 1 + sum(map(count_nodes, node.get_children()))
