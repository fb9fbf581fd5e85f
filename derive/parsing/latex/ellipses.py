"""Infers what an ellipsis stands for from the terms on both sides of it."""

from collections import deque
from collections.abc import Sequence
from copy import replace
from typing import NamedTuple

from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_column
from derive.expression.extended_nodes import VectorComprehension
from derive.expression.nodes import ONE, Indexed, Multiply, Node, Number, Power, Quotient, Symbol, UserCall, make_number
from derive.expression.subscripts import parse_subscripts
from derive.expression.traversal import find_nodes, make_fresh_symbol, substitute, walk
from derive.parsing.latex.errors import UnsupportedNotationError

ELLIPSIS = Symbol("...")


class _Progression(NamedTuple):
    """`body` equals the first term where its index is `lower`, and the last where it is `upper`."""

    body: Node
    lower: Node
    upper: Node


def make_ellipsis_error(offset: int) -> UnsupportedNotationError:
    """Return the error for an ellipsis at `offset` that follows no recognised pattern."""
    return UnsupportedNotationError("it is not clear what the dots stand for", offset)


def expand_ellipses(terms: Sequence[Node], node_type: type[Sum | Product], offset: int) -> list[Node]:
    """Return `terms` with each run such as `x_1, x_2, ..., x_n` as one node of `node_type`.

    Raise `UnsupportedNotationError` at `offset` if a run follows no pattern.
    """
    expanded: list[Node] = []
    pending = deque(terms)
    while pending:
        if (term := pending.popleft()) != ELLIPSIS:
            expanded.append(term)
            continue
        if len(pending) > 1 and pending[1] == ELLIPSIS:  # x_1, ..., x_i, ..., x_n
            pending.popleft()
            pending.popleft()
        if not expanded or not pending:
            raise make_ellipsis_error(offset)
        last = pending.popleft()
        if node_type is not VectorComprehension and (table := _expand_table(expanded[-1], last, node_type)):
            expanded[-1] = table
            continue
        index = make_fresh_symbol("kjlq", {*walk(last), *walk(expanded[-1])})
        if (progression := _find_progression(expanded.pop(), last, index)) is None:
            raise make_ellipsis_error(offset)
        body, lower, upper = progression
        while expanded and (earlier := _find_progression(expanded[-1], last, index)) and earlier.body == body:
            if not isinstance(lower, Number) or earlier.lower != make_number(lower.value - 1):
                raise make_ellipsis_error(offset)
            lower = earlier.lower
            expanded.pop()
        expanded.append(node_type(body, index, lower, upper))
    return expanded


def _expand_table(first: Node, last: Node, node_type: type[Sum | Product]) -> Node | None:
    """Return a double `node_type` if `first` to `last` spans a two-index array, as y_11 to y_kl does, or else None."""
    for element in find_nodes(last, Indexed):
        match element:
            case Indexed(Symbol() as table, (Symbol() as row_count, Symbol() as column_count)) if (
                row_count != column_count
            ):
                if substitute(last, {element: replace(table, text=f"{table.text}_11")}) != first:
                    continue
                row_index = make_fresh_symbol("ia", set(walk(last)))
                column_index = make_fresh_symbol("jb", set(walk(last)))
                body = substitute(last, {element: Indexed(table, (row_index, column_index))})
                return node_type(node_type(body, column_index, ONE, column_count), row_index, ONE, row_count)
    return None


def build_column(entries: Sequence[Node], offset: int) -> Node:
    """Return the column vector of `entries`, which may contain ellipses. `offset` locates the error."""
    parts = expand_ellipses(entries, VectorComprehension, offset)
    return parts[0] if len(parts) == 1 and isinstance(parts[0], VectorComprehension) else make_column(parts)


def _find_progression(first: Node, last: Node, index: Symbol) -> _Progression | None:
    """Return the general term in `index` of the run from `first` to `last`, if they differ in exactly one way."""
    limits: set[tuple[Node, Node]] = set()

    def generalize_pair(start: Node, end: Node) -> Node | None:
        if start == end:
            return start
        if isinstance(start, Number) and not isinstance(end, Indexed | Multiply | Power | Quotient):
            limits.add((start, end))
            return index
        start, end = _to_element(start, end), _to_element(end, start)
        if isinstance(end, Power) and not isinstance(start, Power):
            start = Power(start, ONE)
        start_children, end_children = start.get_children(), end.get_children()
        if type(start) is not type(end) or not start_children or len(start_children) != len(end_children):
            return None
        children = [
            child for child in map(generalize_pair, start_children, end_children, strict=True) if child is not None
        ]
        if len(children) < len(end_children):
            return None
        if isinstance(end, UserCall) and isinstance(member := children[0], Indexed):  # g_1(x), ..., g_n(x)
            assert isinstance(member.base, Symbol)
            return Indexed(UserCall(member.base, tuple(children[1:]), end.prime_count), member.indices)
        remaining_children = iter(children)
        return end.map_children(lambda _: next(remaining_children))

    body = generalize_pair(first, last)
    return _Progression(body, *limits.pop()) if body is not None and len(limits) == 1 else None


def _to_element(node: Node, counterpart: Node) -> Node:
    """Return the symbol `node` as an element: `x_1` is element 1 of x, as is `x_d` opposite a numbered
    `counterpart`.
    """
    if isinstance(node, Symbol):
        name = parse_subscripts(node.text)
        if len(name.indices) == 1:
            array = replace(node, text=node.text.rpartition("_")[0])
            return Indexed(array, (make_number(name.indices[0]),))
        if name.layer is not None and not name.indices and not name.label:
            return Indexed(replace(node, text=name.stem), (make_number(name.layer),), is_superscript=True)
        stem, _, label = node.text.partition("_")
        if label.isalpha() and len(label) == (len(counterpart.indices) if isinstance(counterpart, Indexed) else 1):
            return Indexed(replace(node, text=stem), tuple(map(Symbol, label)))
    if isinstance(node, Indexed) and isinstance(counterpart, Indexed) and len(node.indices) < len(counterpart.indices):
        base = _to_element(node.base, counterpart)
        return Indexed(base.base, base.indices + node.indices) if isinstance(base, Indexed) else node
    return node
