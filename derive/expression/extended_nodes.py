"""Nodes that occur in checked documents but not in derivations, and their conversion to core nodes."""

from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_factors
from derive.expression.nodes import (
    TWO,
    UNSPECIFIED,
    BuiltinCall,
    Derivative,
    Indexed,
    Matrix,
    Multiply,
    Node,
    Power,
    Symbol,
    UserCall,
    make_equation,
    make_number,
)
from derive.expression.subscripts import format_symbol_text, parse_subscripts, split_superscript_label
from derive.expression.traversal import substitute, transform

ARBITRARY_CONSTANT = Symbol("const")  # its value may differ between lines
_ELLIPSIS = Symbol("…")


class DotProduct(Node):
    """`factors` joined by dots: the inner product for two vectors, and otherwise the ordinary product."""

    factors: tuple[Node, ...]


class KroneckerProduct(Node):
    """The Kronecker product of `factors`."""

    factors: tuple[Node, ...]


class PlusMinus(Node):
    """`±operand`, or `∓operand` if `is_inverted`. Like `Negate` it is a term: `a ± b` is `Add((a, PlusMinus(b)))`."""

    operand: Node
    is_inverted: bool = False


class InverseCall(Node):
    """The inverse of the user-defined `function` at `arguments`: g⁻¹(y)."""

    function: Symbol
    arguments: tuple[Node, ...]


class Opaque(Node):
    """Unrecognised notation: an uninterpreted function of `arguments` that is identified by its source `text`."""

    text: str
    arguments: tuple[Node, ...] = ()


class Substitution(Node):
    """`body` evaluated with each of `variables` equal to the corresponding element of `values`."""

    body: Node
    variables: tuple[Node, ...]
    values: tuple[Node, ...]


class TupleLiteral(Node):
    """`(a, b)`, which may denote a row or a column vector. `column` is the column form."""

    column: Node


class VectorComprehension(Sum):
    """`(x_1; ...; x_n)`: the values of `body` for each `index`, stacked vertically."""


class Optimum(Node):
    """The optimum of `body` over `variables`. `kind` is min, max, argmin or argmax."""

    kind: str
    body: Node
    variables: tuple[Node, ...]


class FiniteSet(Node):
    """The set of `members`, such as the labels {0, 1}."""

    members: tuple[Node, ...]


class Interval(Node):
    """The real interval from `lower` to `upper`."""

    lower: Node
    upper: Node


def to_core_nodes(node: Node) -> Node:
    """Return `node` with each extended node that has no printer replaced by the closest printable tree."""
    return transform(node, _convert_extended_node)


def to_display_nodes(node: Node) -> Node:
    """Return `to_core_nodes(node)`, with the layer number of symbols such as W^(1) restored as a superscript."""
    return transform(to_core_nodes(node), _restore_superscript)


def _convert_extended_node(node: Node) -> Node:
    match node:
        case DotProduct(factors):
            return Multiply(tuple(inner for factor in factors for inner in get_factors(factor)))
        case Derivative(body, variables, uses_nabla) if UNSPECIFIED in variables:
            if len(variables) > 1:
                return Multiply((Power(Symbol("∇"), TWO), body))
            return Derivative(body, (), uses_nabla)
        case TupleLiteral(column):
            return column
        case BuiltinCall("norm2", arguments):
            return BuiltinCall("norm", arguments)
        case Substitution(body, variables, values):
            return Multiply((body, UserCall(Symbol("at"), tuple(map(make_equation, variables, values, strict=False)))))
        case VectorComprehension(body, index, lower, upper):
            return Matrix(((substitute(body, {index: lower}),), (_ELLIPSIS,), (substitute(body, {index: upper}),)))
        case Optimum(kind, body):
            return UserCall(Symbol(kind), (body,))
        case FiniteSet() | Interval():
            return Matrix((tuple(node.get_children()),))
    return node


def _restore_superscript(node: Node) -> Node:
    if not isinstance(node, Symbol):
        return node
    if labelled := split_superscript_label(node.text):
        text, label = labelled
        base = Symbol(text, node.accent, node.font)
        is_parenthesized = label.startswith("(")
        return Indexed(base, (Symbol(label[1:-1]),), True) if is_parenthesized else Power(base, Symbol(label))
    parts = parse_subscripts(node.text)
    if parts.layer is None:
        return node
    base = Symbol(format_symbol_text(parts._replace(layer=None)), node.accent, node.font)
    return Indexed(base, (make_number(parts.layer),), is_superscript=True)
