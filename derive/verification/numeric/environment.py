"""Resolves a symbol to its value: a bound argument, a definition or a sampled value, plus any perturbation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from derive.expression.analysis import (
    ElementKey,
    analyze_with_definitions,
    get_base_symbol,
    get_element_key,
    get_element_shape_key,
    references_own_base_symbol,
)
from derive.expression.nodes import Indexed, Node, Number, Symbol
from derive.expression.scope import Definition, Scope, Shape
from derive.expression.subscripts import parse_subscripts
from derive.expression.traversal import get_free_symbols
from derive.verification.errors import BUDGET_EXCEEDED, IndexRangeError, NonIntegerIndexError, UnsupportedError
from derive.verification.numeric.decimal_matrix import (
    Array,
    Value,
    add_values,
    get_element,
    list_element_indices,
    make_value,
    to_scalar,
)
from derive.verification.numeric.realization import Realization
from derive.verification.numeric.sample_point import SamplePoint, get_random_bits, to_unit_fraction
from derive.verification.query import Layout

MAX_DIMENSION = 64  # of a vector, or of one axis of a matrix
MAX_INDEX = 10_000
DIMENSION_EXCEEDED = f"a vector or matrix has more than {MAX_DIMENSION} rows or columns"
_ARRAY_OVERHEAD = 40  # in multiplications of elements
_MULTIPLICATIONS_PER_EVALUATION = 12

type Bindings = Mapping[Symbol, Value]  # the indices of the enclosing sums; definitions do not see them
type Perturbations = Mapping[Symbol, Mapping[tuple[int, ...], Decimal]]
type Rule = Callable[[Any, Frame, Bindings], Value]

NO_BINDINGS: Bindings = frozendict()


class RuleTable(dict[type[Node], Rule]):
    """The evaluation rule of each node type. A type without one inherits the rule of its base class."""

    def register[R: Rule](self, *node_types: type[Node]) -> Callable[[R], R]:
        """Return a decorator that makes a function the rule of `node_types`."""

        def register_rule(rule: R) -> R:
            self.update(dict.fromkeys(node_types, rule))
            return rule

        return register_rule

    def __missing__(self, node_type: type[Node]) -> Rule:
        if node_type is Node:
            raise UnsupportedError("a set or a relation stands where a value is needed")
        return self.setdefault(node_type, self[node_type.__mro__[1]])


class RandomSource(Protocol):
    """Supplies the values of random variables."""

    @property
    def symbols(self) -> Collection[Symbol]:
        """The base symbols that `read_element` is responsible for."""

    def read_element(self, key: ElementKey, frame: Frame) -> Decimal:
        """Return the value of `key` in the realization of `frame`."""

    def list_support(self, variable: Symbol, frame: Frame) -> list[Value]:
        """Return the values of `variable` in `frame` if it is an argument of an unspecified density, and otherwise
        none.
        """


class Address(NamedTuple):
    """A symbol with its indices evaluated."""

    symbol: Symbol
    indices: tuple[int, ...] = ()
    is_superscript: bool = False

    @property
    def key(self) -> ElementKey:
        return get_base_symbol(self.symbol), get_element_key(self.symbol)[1] + self.indices


class ArgumentReference(NamedTuple):
    """An argument that is used only through its elements, which are read in the caller's `frame`."""

    frame: Frame
    address: Address


@dataclass
class EvaluationContext:
    """The state that is shared by all evaluations for one query."""

    scope: Scope
    rules: RuleTable
    remaining_budget: int
    sizes: Collection[Symbol] = ()  # the first is the row count that a `Mean` averages over
    layout: Layout = "gradient"
    is_elementwise: bool = False
    uses_generic_functionals: bool = False  # whether integrals and series are replaced by short weighted sums
    has_nested_derivatives: bool = True
    invertible_functions: Collection[Symbol] = ()
    random_source: RandomSource | None = None
    rounding_error: tuple[Number, Decimal] | None = None  # a decimal literal, and the error to add to it
    adds_approximation_errors: bool = False
    is_integrating: bool = False  # whether a quadrature is in progress
    is_approximate: bool = False  # whether a value came from quadrature or extrapolation
    ambiguities: dict[str, None] = field(default_factory=dict)  # an ordered set
    switching_values: list[tuple[Node, Decimal]] | None = None  # a log of the values whose sign selects a branch

    def __post_init__(self) -> None:
        self.definitions = {get_element_key(symbol): value for symbol, value in self.scope.definitions.items()}
        self._defined_names = set(map(_get_name, self.scope.definitions))

    def is_sampled(self, symbol: Symbol) -> bool:
        """Return whether no definition can affect `symbol`, as one of `x[i]` affects the matrix `X`."""
        return not self._defined_names or _get_name(symbol) not in self._defined_names

    def is_recurrence(self, definition: Definition) -> bool:
        """Return whether `definition` refers to its own symbol, directly or through other definitions."""
        return definition.symbol in analyze_with_definitions([definition.body], self.scope).symbols

    def record_ambiguity(self, reason: str) -> None:
        """Record a guess, which prevents a refutation. `reason` is worded as an `EvaluationError`."""
        self.ambiguities[reason] = None

    def record_approximation(self, node: Node, value: Value, error: Decimal) -> Value:
        """Return the approximate `value` of `node`, shifted by about `error` if `adds_approximation_errors`."""
        self.is_approximate = True
        if not self.adds_approximation_errors:
            return value
        return add_values(value, 2 * error * to_unit_fraction(get_random_bits(0, (Symbol(repr(node)), ()))))

    def charge(self, cost: int) -> None:
        """Deduct `cost` from the budget, and raise `UnsupportedError` if that exhausts it."""
        self.remaining_budget -= cost
        if self.remaining_budget < 0:
            raise UnsupportedError(BUDGET_EXCEEDED)

    def charge_array_cost(self, values: Collection[Value], pass_count: int = 1) -> None:
        """Deduct the cost of `pass_count` matrix operations on `values` from the budget."""
        arrays = (value for value in values if isinstance(value, Array))
        count = sum(len(array.elements) * array.column_count + _ARRAY_OVERHEAD for array in arrays)
        self.charge(pass_count * count // _MULTIPLICATIONS_PER_EVALUATION)


@dataclass(slots=True)
class RandomCache:
    """What is the same in every outcome, and so is shared by frames that differ only in their realization."""

    moments: dict[object, Value] = field(default_factory=dict)
    supports: dict[ElementKey, Sequence[Value]] = field(default_factory=dict)
    finite_rules: dict[ElementKey, tuple[Sequence[Decimal], Sequence[Decimal]]] = field(default_factory=dict)


@dataclass(slots=True)
class Frame:
    """A sample point with the arguments, perturbations and random outcome in effect."""

    context: EvaluationContext
    point: SamplePoint
    arguments: Mapping[ElementKey, Value | ArgumentReference] = field(default_factory=dict)
    perturbations: Perturbations = field(default_factory=dict)
    derivative_order: int = 0  # the number of enclosing finite differences
    realization: Realization | None = None
    sampled_values: dict[Address, Value] = field(default_factory=dict)  # unperturbed, so derived frames share them
    _random_cache: RandomCache | None = None
    cache: dict[object, Value] = field(default_factory=dict)

    @property
    def random_cache(self) -> RandomCache:
        """Created on first use, since most frames never need it."""
        if self._random_cache is None:
            self._random_cache = RandomCache()
        return self._random_cache

    def evaluate(self, node: Node, bindings: Bindings = NO_BINDINGS) -> Value:
        """Return the value of `node` with the index values `bindings`. Raise `EvaluationError` if it has none."""
        context = self.context
        context.remaining_budget -= 1
        if context.remaining_budget < 0:
            raise UnsupportedError(BUDGET_EXCEEDED)
        return context.rules[type(node)](node, self, bindings)

    def evaluate_cached(self, node: Node, bindings: Bindings, rule: Rule) -> Value:
        """Apply the expensive `rule` to `node` once per frame, if `node` does not depend on `bindings`."""
        if bindings and not bindings.keys().isdisjoint(get_free_symbols(node)):
            return rule(node, self, bindings)
        if (value := self.cache.get(node)) is None:
            value = self.cache[node] = rule(node, self, NO_BINDINGS)
        return value

    def evaluate_scalar(self, node: Node, bindings: Bindings = NO_BINDINGS) -> Decimal:
        """Return the value of `node` with `bindings`. Raise `UnsupportedError` if it is an array."""
        return to_scalar(self.evaluate(node, bindings))

    def evaluate_index(self, node: Node, bindings: Bindings) -> int:
        """Return the value of `node` with `bindings`, which must be an integer up to `MAX_INDEX` in magnitude."""
        value = to_scalar(self.evaluate(node, bindings))
        if not -MAX_INDEX <= value <= MAX_INDEX:
            raise UnsupportedError(f"an index or a limit is above {MAX_INDEX:,}")
        if (index := int(value)) != value:
            raise NonIntegerIndexError("an index or a limit is not an integer", node)
        return index

    def evaluate_dimension(self, node: Node) -> int:
        """Return the value of the size `node`, which must be between 1 and `MAX_DIMENSION`."""
        value = self.evaluate_scalar(node)
        if not 1 <= value <= MAX_DIMENSION:
            raise UnsupportedError(DIMENSION_EXCEEDED)
        return int(value)

    def evaluate_shape(self, shape: Shape) -> tuple[int, int]:
        """Return the row and column counts of `shape`."""
        row_count, column_count, *_ = (*map(self.evaluate_dimension, shape), 1, 1)
        return row_count, column_count

    def resolve_address(self, node: Node, bindings: Bindings) -> Address | None:
        """Return the address of `node` under `bindings` if it is a symbol or an element of one, and otherwise None."""
        if isinstance(node, Symbol):
            return _get_symbol_address(node)
        if isinstance(node, Indexed) and (base := self.resolve_address(node.base, bindings)):
            indices = tuple([self.evaluate_index(index, bindings) for index in node.indices])
            is_superscript = base.is_superscript if base.indices else node.is_superscript
            return Address(base.symbol, base.indices + indices, is_superscript)
        return None

    def perturb(self, offsets: Mapping[ElementKey, Decimal]) -> Frame:
        """Return a frame in which `offsets` are added to the values of their keys."""
        perturbations = dict(self.perturbations)
        for (symbol, indices), offset in offsets.items():
            previous = perturbations.get(symbol, {})
            perturbations[symbol] = {**previous, indices: previous.get(indices, 0) + offset}
        order = self.derivative_order + 1
        return Frame(
            self.context, self.point, self.arguments, perturbations, order, self.realization, self.sampled_values
        )

    def bind(self, arguments: Mapping[ElementKey, Value | ArgumentReference]) -> Frame:
        """Return a frame in which `arguments` shadow their keys. Their values already include any perturbation."""
        if not arguments:
            return self
        perturbations = dict(self.perturbations)
        for (symbol, prefix), value in arguments.items():
            if symbol in perturbations:
                offsets = perturbations[symbol].items()
                perturbations[symbol] = {key: offset for key, offset in offsets if not _is_shadowed(key, prefix, value)}
        changes_size = any(symbol in self.context.sizes for symbol, _ in arguments)
        return Frame(
            self.context,
            self.point,
            {**self.arguments, **arguments},
            perturbations,
            self.derivative_order,
            self.realization,
            {} if changes_size else self.sampled_values,
        )

    def bind_symbol(self, symbol: Symbol, value: Value) -> Frame:
        """Return a frame in which `symbol` has `value`."""
        return self.bind({_get_symbol_address(symbol).key: value})

    def with_realization(self, realization: Realization) -> Frame:
        """Return a frame in which the random variables take their values from `realization`."""
        return Frame(
            self.context,
            self.point,
            self.arguments,
            self.perturbations,
            self.derivative_order,
            realization,
            self.sampled_values,
            self.random_cache,
        )

    def read_symbol(self, symbol: Symbol) -> Value:
        """Return the value of `symbol` with no indices."""
        return self.read(_get_symbol_address(symbol))

    def read(self, address: Address) -> Value:
        """Return the value at `address`, including any perturbation."""
        value = self.cache.get(address)
        if value is not None:
            return value
        base = get_base_symbol(address.symbol)
        is_shared = self._is_shared(base)
        value = self.sampled_values.get(address) if is_shared else None
        if value is None:
            value = self._read_unperturbed(address)
            self.context.remaining_budget -= 2 * len(value.elements) if isinstance(value, Array) else 2
            if is_shared:
                self.sampled_values[address] = value
        if self.perturbations and (offsets := self.perturbations.get(base)):
            value = _add_offsets(value, address.key[1], offsets)
        self.cache[address] = value
        return value

    def _is_shared(self, base: Symbol) -> bool:
        """Return whether the value of `base` depends on the sample point alone."""
        source = self.context.random_source
        if source and (base in source.symbols or _get_row_symbol(base, "") in source.symbols):
            return False
        return self.context.is_sampled(base) and not (self.arguments and base in map(itemgetter(0), self.arguments))

    def _read_unperturbed(self, address: Address) -> Value:
        shapes = self.context.scope.shapes
        symbol, subscripts = get_element_key(address.symbol)
        indices = subscripts + address.indices
        # If each x[i] is an array of its own, its leading indices select that array and not an element of x.
        member_shape, member_index_count = None, 0
        if shapes and subscripts and (member_shape := shapes.get(address.symbol)):
            member_index_count = len(subscripts)
        elif shapes and indices:
            is_superscript = address.is_superscript or parse_subscripts(address.symbol.text).layer is not None
            member_shape = shapes.get(get_element_shape_key(symbol, is_superscript))
            member_index_count = 1 if member_shape else 0
        if self.arguments:
            value = self._read_argument(get_base_symbol(symbol), indices, member_index_count)
            if value is not None:
                return value
        if self.context.definitions:
            value = self._read_definition(symbol, indices, member_index_count)
            if value is not None:
                return value
        shape = member_shape or shapes.get(symbol)
        if not shape:
            return self._read_element(symbol, indices)
        return self._read_array(symbol, shape, indices[:member_index_count], indices[member_index_count:], address)

    def _read_array(
        self, symbol: Symbol, shape: Shape, member: tuple[int, ...], indices: tuple[int, ...], address: Address
    ) -> Value:
        """Return the sampled array `symbol[member]` of `shape`, or its part at `indices`.

        `address` is the reference that is being read.
        """
        dimensions = row_count, column_count = self.evaluate_shape(shape)
        if 1 not in dimensions and not member and (row_symbol := self._find_row_symbol(symbol)):
            symbol = row_symbol
            if self._get_member_length(row_symbol) == shape[0] != shape[1]:  # the vectors are the columns
                elements = [self._read_element(symbol, key[::-1]) for key in list_element_indices(*dimensions)]
                matrix = Array(row_count, column_count, elements)
                return get_element(matrix, indices) if indices else matrix
        if not indices:
            elements = [self._read_element(symbol, member + key) for key in list_element_indices(*dimensions)]
            return make_value(row_count, column_count, elements)
        lengths = [length for length in dimensions if length != 1] or [1]
        is_label = bool(get_element_key(address.symbol)[1])  # A_1 may be another matrix, and not a part of A
        if 0 in indices:
            self.context.record_ambiguity(f"it is not clear whether {symbol.text} starts at index 0 or 1")
        elif not is_label and any(not 1 <= index <= length for index, length in zip(indices, lengths, strict=False)):
            raise IndexRangeError("an index is out of range")
        if len(indices) < len(lengths) and not is_label:
            self.context.record_ambiguity(f"one index on the matrix {symbol.text} may pick a row or a column")
            row = [self._read_element(symbol, (*member, *indices, column + 1)) for column in range(column_count)]
            return make_value(column_count, 1, row)
        return self._read_element(symbol, member + indices)

    def _find_row_symbol(self, matrix: Symbol) -> Symbol | None:
        """Return x for the `matrix` X if the scope has vectors x[i], which are then its rows or columns."""
        if len(matrix.text) != 1 or not matrix.text.isascii():
            return None
        candidates = (_get_row_symbol(matrix, font) for font in ("", "bold"))
        return next((candidate for candidate in candidates if self._get_member_length(candidate)), None)

    def _get_member_length(self, symbol: Symbol) -> Node | None:
        shapes = self.context.scope.shapes
        shape = shapes.get(get_element_shape_key(symbol)) or shapes.get(get_element_shape_key(symbol, True))
        return shape[0] if shape else None

    def _read_element(self, symbol: Symbol, indices: tuple[int, ...]) -> Decimal:
        """Return the sampled element of `symbol` at `indices`, unless that element has a definition."""
        base = get_base_symbol(symbol)
        context = self.context
        if indices and not context.is_sampled(base):
            value = self._read_definition(base, indices, 1)
            if value is None and (definition := context.definitions.get((base, ()))) and definition.indices:
                value = self._read_definition(base, indices, 0)
            if isinstance(value, Decimal):
                return value
        if context.random_source and base in context.random_source.symbols:
            return context.random_source.read_element((base, indices), self)
        return self.point.get_value((base, indices))

    def _read_argument(self, base: Symbol, indices: tuple[int, ...], min_index_count: int) -> Value | None:
        for count in range(len(indices), min_index_count - 1, -1):
            value = self.arguments.get((base, indices[:count]))
            remaining = indices[count:]
            if isinstance(value, ArgumentReference):
                return value.frame.read(value.address._replace(indices=value.address.indices + remaining))
            if value is not None and (part := _select_part(value, remaining)) is not None:
                return part
        return None

    def _read_definition(self, symbol: Symbol, indices: tuple[int, ...], min_index_count: int) -> Value | None:
        definitions = self.context.definitions
        for count in range(len(indices), -1, -1):
            prefix, remaining = indices[:count], indices[count:]
            definition = definitions.get((symbol, prefix))
            if definition is None and remaining and not symbol.font:
                definition = definitions.get((Symbol(symbol.text, symbol.accent, "bold"), prefix))
            if definition is None or not min_index_count <= count + len(definition.indices) <= len(indices):
                continue
            index_values, remaining = remaining[: len(definition.indices)], remaining[len(definition.indices) :]
            if remaining and references_own_base_symbol(definition):
                continue
            if index_values and index_values[0] < 1 and self.context.is_recurrence(definition):
                continue  # the initial value of a recurrence is sampled
            cache_key = definition.symbol, index_values
            value = self.cache.get(cache_key)
            if value is None:
                bindings = dict(zip(definition.indices, map(Decimal, index_values), strict=True))
                value = self.cache[cache_key] = self.evaluate(definition.body, bindings)
            if (part := _select_part(value, remaining)) is not None:
                return part
        return None


@lru_cache(maxsize=4096)
def _get_name(symbol: Symbol) -> str:
    return get_base_symbol(symbol).text.lower()


@lru_cache(maxsize=4096)
def _get_symbol_address(symbol: Symbol) -> Address:
    return Address(symbol)


@lru_cache(maxsize=1024)
def _get_row_symbol(matrix: Symbol, font: str) -> Symbol:
    return Symbol(matrix.text.lower(), matrix.accent, font)


def _select_part(value: Value, indices: tuple[int, ...]) -> Value | None:
    """Return `value[indices]`, or None if `indices` do not denote a part of `value`."""
    if not indices:
        return value
    return get_element(value, indices) if isinstance(value, Array) and 0 not in indices else None


def _is_shadowed(indices: tuple[int, ...], prefix: tuple[int, ...], argument: Value | ArgumentReference) -> bool:
    """Return whether the element at `indices` is a part of the `argument` that is bound at `prefix`."""
    if indices[: len(prefix)] != prefix:
        return False
    rank = 0 if not isinstance(argument, Array) else 1 if argument.is_vector else 2
    return isinstance(argument, ArgumentReference) or len(indices) == len(prefix) + rank


def _add_offsets(value: Value, prefix: tuple[int, ...], offsets: Mapping[tuple[int, ...], Decimal]) -> Value:
    if isinstance(value, Array):
        pairs = zip(value.elements, list_element_indices(*value.shape), strict=True)
        return Array(*value.shape, [element + offsets.get(prefix + indices, 0) for element, indices in pairs])
    return value + offsets.get(prefix, 0) if isinstance(value, Decimal) else value
