"""Single edits of an expression. They repair a false claim, and they plant the error of an exercise."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from derive.expression import nodes
from derive.expression.binders.base import Binder, IndexBinder
from derive.expression.binders.integral import Antiderivative
from derive.expression.constructors import make_product
from derive.expression.extended_nodes import (
    DotProduct,
    InverseCall,
    KroneckerProduct,
    PlusMinus,
    Substitution,
    TupleLiteral,
)
from derive.expression.nodes import Node
from derive.expression.probability_nodes import Correlation, Covariance, Expectation, Variance

# The children of these nodes are factors or operands of a term. Those of any other node are terms themselves.
_TERM_INTERNAL_NODES = nodes.Multiply | nodes.Hadamard | nodes.Negate | nodes.Power | nodes.Transpose | DotProduct

_VALUE_NODES = (
    *(_TERM_INTERNAL_NODES, nodes.Add, nodes.Quotient, nodes.BuiltinCall, nodes.Matrix, nodes.Cases, nodes.Mean),
    *(nodes.Highlight, nodes.Differential, DotProduct, KroneckerProduct, PlusMinus, TupleLiteral),
)


class Mutation(NamedTuple):
    kind: str
    details: Mapping[str, Node]  # the placeholders of the message for `kind`
    result: Node


type Edit = Callable[[Node, bool], Iterator[Mutation]]  # takes a node, and whether it is a whole term


def apply_everywhere(node: Node, edit: Edit, is_term: bool = True) -> Iterator[Mutation]:
    """Yield `node` with each mutation that `edit` makes of one subexpression, in pre-order.

    `is_term` tells `edit` whether `node` is a complete term, and not a part of one.
    """
    if isinstance(node, nodes.Relation | nodes.RealSpace):
        return
    yield from edit(node, is_term)
    children = node.get_children()
    for index in _list_editable_indices(node, children):
        has_terms = not isinstance(node, _TERM_INTERNAL_NODES)
        for mutation in apply_everywhere(children[index], edit, has_terms):
            yield Mutation(mutation.kind, mutation.details, replace_child(node, index, mutation.result))


def _list_editable_indices(node: Node, children: list[Node]) -> list[int]:
    """Return the indices of the `children` of `node` that are values, not variables, functions, labels
    or conditions.
    """
    match node:
        case IndexBinder() | nodes.Derivative() | Antiderivative() | Substitution() | Expectation() | Variance():
            return [0]
        case Covariance() | Correlation():
            return [0, 1]
        case Binder():  # its body and its limits
            return [0, *(index for index in range(2, min(len(children), 4)) if children[index] != nodes.UNSPECIFIED)]
        case nodes.UserCall() | InverseCall():  # a literal argument names a point, as in f(0)
            return [index for index in range(1, len(children)) if not isinstance(children[index], nodes.Number)]
    return list(range(len(children))) if isinstance(node, _VALUE_NODES) else []


def replace_child(node: Node, index: int, child: Node) -> Node:
    """Return `node` with `child` as its child number `index`."""
    children = node.get_children()
    children[index] = child
    if isinstance(node, nodes.Add | nodes.Multiply):
        return type(node)(tuple(children))
    if isinstance(node, nodes.Negate | nodes.Quotient | nodes.Power):
        return type(node)(*children)
    remaining = iter(children)
    return node.map_children(lambda _: next(remaining))


def generate_mutations(node: Node) -> Iterator[Mutation]:
    """Yield `node` with one common error: a dropped numeric `factor`, a wrong `sign` or a dropped `transpose`."""
    return apply_everywhere(node, _make_common_errors)


def _make_common_errors(node: Node, is_term: bool) -> Iterator[Mutation]:
    match node:
        case nodes.Multiply((nodes.Number(), *others)) if others:
            yield Mutation("factor", {}, make_product(others))
        case nodes.Add((*others, last)):
            yield Mutation("sign", {}, nodes.Add((*others, toggle_sign(last))))
        case nodes.Transpose(operand):
            yield Mutation("transpose", {}, operand)


def toggle_sign(node: Node) -> Node:
    """Return `node` without its minus sign, or with one if it has none."""
    return node.operand if isinstance(node, nodes.Negate) else nodes.Negate(node)
