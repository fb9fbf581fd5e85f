"""Core nodes of the expression tree, which keeps the author's order and grouping.

Constructing a node never simplifies it. Brackets are not stored: nesting represents grouping. Nodes that bind a
variable are in `binders/`.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, ClassVar, Self, cast, dataclass_transform


@dataclass_transform(frozen_default=True)
class Node:
    """An immutable record that compares by type and field values. Subclasses declare their fields as dataclasses do."""

    __match_args__: ClassVar[tuple[str, ...]] = ()
    fields: tuple[Any, ...]
    _hash: int

    def __init_subclass__(cls) -> None:
        dataclass(init=cls.__new__ is object.__new__, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        # Comparison and hashing dominate the run time, so the field tuple and the hash are computed once.
        state = self.__dict__
        fields = tuple(state.values())
        state["fields"] = fields
        state["_hash"] = hash((type(self).__name__, fields))

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), self.fields

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self) and other._hash == self._hash and other.fields == self.fields
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.fields))})"

    def get_children(self) -> list[Node]:
        """Return the nodes in this node's fields, in field order."""
        children: list[Node] | None = self.__dict__.get("_children")
        if children is None:
            children = self.__dict__["_children"] = collect_field_nodes(self.fields)
        return children.copy()

    def map_children(self, function: Callable[[Node], Node]) -> Self:
        """Return a node of the same type with `function` applied to each child, or `self` if no child changes."""
        fields = map_field_nodes(self.fields, function)
        return self if fields == self.fields else type(self)(*fields)


def collect_field_nodes(fields: tuple[Any, ...]) -> list[Node]:
    """Return the nodes in `fields`, including those in nested tuples."""
    nodes: list[Node] = []
    for field in fields:
        if isinstance(field, Node):
            nodes.append(field)
        elif type(field) is tuple:
            nodes += collect_field_nodes(field)
    return nodes


def map_field_nodes(fields: tuple[Any, ...], function: Callable[[Node], Node]) -> tuple[Any, ...]:
    """Return `fields` with `function` applied to each node, including those in nested tuples."""
    mapped = []
    for field in fields:
        if isinstance(field, Node):
            field = function(field)
        elif type(field) is tuple:
            field = map_field_nodes(field, function)
        mapped.append(field)
    return tuple(mapped)


class Number(Node):
    """A nonnegative rational. `literal` is the source text of a decimal, whose digits give its rounding precision."""

    value: Fraction
    literal: str = ""


class Symbol(Node):
    """A variable: `w`, `theta_0`, `body mass`. A different `accent` (hat, star) or `font` (bold) is another symbol.

    Symbols are interned. They key most dictionaries, and so are compared and hashed by identity.
    """

    text: str
    accent: str = ""
    font: str = ""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __new__(cls, *values: Any, **named_values: Any) -> Self:
        """Return the one symbol of this type with the field `values`, by position or in `named_values`."""
        return cast(Self, _intern_symbol(cast(Hashable, cls), *values, **named_values))


_SYMBOLS: dict[tuple[type[Symbol], tuple[Any, ...]], Symbol] = {}


@lru_cache(maxsize=4096)
def _intern_symbol(symbol_type: Any, /, *values: Any, **named_values: Any) -> Symbol:
    names = symbol_type.__match_args__
    given = dict(zip(names, values, strict=False)) | named_values
    symbol: Symbol = object.__new__(symbol_type)
    symbol.__dict__.update({name: given[name] if name in given else getattr(symbol_type, name) for name in names})
    symbol.__post_init__()
    return _SYMBOLS.setdefault((symbol_type, symbol.fields), symbol)


class Dummy(Symbol):
    """An internal symbol that never equals a user's symbol. Dummies with equal `text` and `purpose` are equal."""

    purpose: str = ""


class SizeVariable(Symbol):
    """An array size or summation limit that the author omitted, to be determined by unification."""


class Coefficient(Symbol):
    """The regression coefficient of the column named `text`, as in the formula `sales ~ radio`."""


class Constant(Node):
    """A mathematical constant. `text` is `pi`, `e` or `infinity`."""

    text: str


class Identity(Node):
    """The identity matrix with `size` rows. If `size` is None, the context determines it."""

    size: Node | None = None


class Indexed(Node):
    """The element `x[i]` or `X[i,j]`, with 1-based `indices`. `is_superscript` selects the notation x^(i)."""

    base: Node
    indices: tuple[Node, ...]
    is_superscript: bool = False


class Add(Node):
    """The sum of `terms`. The difference `a - b` is `Add((a, Negate(b)))`."""

    terms: tuple[Node, ...]


class Negate(Node):
    """The unary minus of `operand`."""

    operand: Node


class Multiply(Node):
    """The product of `factors`, which is the matrix product for vectors and matrices."""

    factors: tuple[Node, ...]


class Hadamard(Node):
    """The elementwise product of `factors`, which are arrays of equal shape."""

    factors: tuple[Node, ...]


class Quotient(Node):
    """`numerator / denominator`, elementwise for vectors and matrices."""

    numerator: Node
    denominator: Node


class Power(Node):
    """`base ** exponent`: elementwise for a vector, and the matrix power for a matrix (-1 gives the inverse)."""

    base: Node
    exponent: Node


class Transpose(Node):
    """The transpose of `operand`."""

    operand: Node


class BuiltinCall(Node):
    """A call of the built-in function whose `FunctionSpec.name` is `function`."""

    function: str
    arguments: tuple[Node, ...]


class UserCall(Node):
    """A call of a user-defined `function`, or of its derivative of order `prime_count`: `f(x, y)`, `f''(t)`."""

    function: Symbol
    arguments: tuple[Node, ...]
    prime_count: int = 0


class Mean(Node):
    """The mean of `body` over all rows, written as an overbar on unindexed data."""

    body: Node


class Alias(Node):
    """An expression that prints as `label` and evaluates as `expansion`. Traversals visit only `expansion`."""

    label: Node
    expansion: Node

    def get_children(self) -> list[Node]:
        """Return the expansion as the only child; the label is not traversed."""
        return [self.expansion]

    def map_children(self, function: Callable[[Node], Node]) -> Self:
        """Return a copy with `function` applied to the expansion and the label unchanged."""
        return type(self)(self.label, function(self.expansion))


class Derivative(Node):
    """The derivative of `body` with respect to each of `variables` in turn: symbols, elements or defined symbols.

    The derivative of a scalar with respect to an array has that array's shape. `uses_nabla` selects the notation ∇.
    """

    body: Node
    variables: tuple[Node, ...]
    uses_nabla: bool = False


class Differential(Node):
    """The first-order change of `body` when each `v` in `Scope.varying_symbols` changes by `Differential(v)`."""

    body: Node


class Matrix(Node):
    """A matrix literal in row-major order. A single column is a vector."""

    rows: tuple[tuple[Node, ...], ...]


class Coordinates(Node):
    """A point such as (1, 2). It is only printed, never evaluated."""

    values: tuple[Node, ...]


class Cases(Node):
    """Pairs of value and condition. The first true condition selects the value; None is the default branch."""

    branches: tuple[tuple[Node, Node | None], ...]


class Relation(Node):
    """A binary relation. `operator` is one of `= != < <= > >= ~ in approx propto independent <-`."""

    left: Node
    operator: str
    right: Node


class RealSpace(Node):
    """The space R^(n,p), used as the right side of a shape declaration."""

    sizes: tuple[Node, ...]


class ConstantDeclaration(Node):
    """The statement `known alpha`, which declares `symbols` to be constants."""

    symbols: tuple[Symbol, ...]


class Highlight(Node):
    """A subexpression that a step changed. It prints in colour and evaluates as `operand`."""

    operand: Node


def make_number(value: int | Fraction) -> Node:
    """Return the tree for the signed integer or fraction `value`."""
    magnitude = abs(Fraction(value))
    node: Node = Number(Fraction(magnitude.numerator))
    if magnitude.denominator != 1:
        node = Quotient(node, Number(Fraction(magnitude.denominator)))
    return Negate(node) if value < 0 else node


def make_dummy(purpose: str, text: str) -> Dummy:
    """Return the internal symbol that is identified by `purpose` and `text`, and prints as `text`."""
    return Dummy(text, purpose=purpose)


def make_call(function: str, *arguments: Node) -> BuiltinCall:
    """Return the call of the built-in `function` with `arguments`."""
    return BuiltinCall(function, arguments)


def make_equation(left: Node, right: Node) -> Relation:
    """Return the relation `left = right`."""
    return Relation(left, "=", right)


ZERO = make_number(0)
ONE = make_number(1)
TWO = make_number(2)
MINUS_ONE = make_number(-1)
PI = Constant("pi")
INFINITY = Constant("infinity")
UNSPECIFIED = Symbol("?")  # a summation limit, integration limit or array size that the author omitted
