"""Static analysis of expressions: dependence, polynomial degree, smoothness, and the symbols and functions used."""

import math
from collections.abc import Collection, Iterable
from copy import replace
from dataclasses import dataclass, field
from functools import lru_cache

from derive.expression.binders.base import Binder, IndexBinder
from derive.expression.binders.limit import Limit
from derive.expression.binders.summation import Sum
from derive.expression.functions import FUNCTION_SPECS, NONSMOOTH_FUNCTIONS
from derive.expression.functions.spec import Smoothness
from derive.expression.nodes import (
    Add,
    Alias,
    BuiltinCall,
    Cases,
    Derivative,
    Hadamard,
    Highlight,
    Identity,
    Indexed,
    Mean,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Quotient,
    Relation,
    Symbol,
    Transpose,
    UserCall,
)
from derive.expression.scope import Definition, Scope
from derive.expression.subscripts import parse_subscripts
from derive.expression.traversal import get_free_symbols, walk

ElementKey = tuple[Symbol, tuple[int, ...]]  # an array symbol and the indices of one element


def depends_on(node: Node, symbols: Collection[Node]) -> bool:
    """Return whether any of `symbols` is free in `node`. `Scope.depends_on` also follows definitions."""
    return any(symbol in symbols for symbol in get_free_symbols(node))


def compute_degree(node: Node, symbols: Collection[Node]) -> float:
    """Return an upper bound on the total degree of `node` in `symbols`, or infinity if it is not a polynomial."""
    if not depends_on(node, symbols):
        return 0
    match node:
        case Symbol():
            return 1
        case Add() | Negate() | Transpose() | Alias() | Highlight() | BuiltinCall("total" | "trace" | "diag"):
            return max(compute_degree(child, symbols) for child in node.get_children())
        case Multiply(factors) | Hadamard(factors):
            return sum(compute_degree(factor, symbols) for factor in factors)
        case Quotient(numerator, denominator) if not depends_on(denominator, symbols):
            return compute_degree(numerator, symbols)
        case Power(base, Number(exponent)) if exponent.denominator == 1:
            return compute_degree(base, symbols) * int(exponent) if exponent else 0
        case Indexed(base, indices) if not any(depends_on(index, symbols) for index in indices):
            return compute_degree(base, symbols)
        case Sum(body, _, lower, upper) if not (depends_on(lower, symbols) or depends_on(upper, symbols)):
            return compute_degree(body, symbols)
        case Cases(branches) if not any(condition and depends_on(condition, symbols) for _, condition in branches):
            return max(compute_degree(value, symbols) for value, _ in branches)
    return math.inf


def compute_smoothness(node: Node, symbols: Collection[Node]) -> Smoothness:
    """Return a lower bound on the smoothness of `node` as a function of `symbols`, on the interior of its domain."""
    smoothness = Smoothness.SMOOTH
    for part in walk(node):
        if isinstance(part, Relation) and depends_on(part, symbols):
            return Smoothness.DISCONTINUOUS
        if isinstance(part, BuiltinCall) and part.function in NONSMOOTH_FUNCTIONS and depends_on(part, symbols):
            smoothness = min(smoothness, FUNCTION_SPECS[part.function].smoothness)
    return smoothness


@lru_cache(maxsize=4096)
def get_element_key(symbol: Symbol) -> ElementKey:
    """Return the array and indices that `symbol` denotes: `(theta, (0,))` for `theta_0`, `(w, ())` for `w`."""
    name = parse_subscripts(symbol.text)
    if name.label:
        stem, indices = f"{name.stem}^({name.layer})_{name.label}", name.indices
    else:
        stem, indices = name.stem, name.indices if name.layer is None else (name.layer, *name.indices)
    return replace(symbol, text=stem) if indices else symbol, indices


@lru_cache(maxsize=4096)
def get_base_symbol(symbol: Symbol) -> Symbol:
    """Return `symbol` without numeric subscripts or bold font, which identifies an array with its elements."""
    base = get_element_key(symbol)[0]
    return replace(base, font="") if base.font == "bold" else base


@lru_cache(maxsize=4096)
def get_element_shape_key(symbol: Symbol, is_superscript: bool = False) -> Symbol:
    """Return the key in `Scope.shapes` for the elements `symbol[i]`, or `symbol^(i)` if `is_superscript`."""
    return replace(symbol, text=symbol.text + ("^*" if is_superscript else "_*"))


def get_indexed_base(node: Node) -> Node:
    """Return `node` without its indices: `x` for `x[i][j]`."""
    while isinstance(node, Indexed):
        node = node.base
    return node


@dataclass(frozen=True)
class ExpressionSummary:
    """The symbols, literals and functions in some expressions. Dictionaries with None values are ordered sets."""

    symbols: frozendict[Symbol, None]
    sizes: frozendict[Symbol, None]
    indices: frozendict[Symbol, None]
    user_functions: frozendict[Symbol, None]
    decimals: frozendict[Number, None]
    node_types: frozenset[type[Node]]
    builtin_names: frozenset[str]
    has_nabla: bool
    definitions: frozendict[Symbol, Definition]  # only those that are referenced

    @property
    def is_nonsmooth(self) -> bool:
        """Whether there is a case distinction or a call of a nonsmooth function."""
        return Cases in self.node_types or not NONSMOOTH_FUNCTIONS.isdisjoint(self.builtin_names)

    @property
    def has_derivative_or_limit(self) -> bool:
        """Whether evaluation requires a numerical derivative or limit."""
        return Derivative in self.node_types or Limit in self.node_types

    @property
    def input_symbols(self) -> set[Symbol]:
        """The base symbols that have no definition, and so need values for an evaluation."""
        defined = {
            get_base_symbol(symbol)
            for symbol, definition in self.definitions.items()
            if not get_element_key(symbol)[1] and not references_own_base_symbol(definition)
        }
        return {get_base_symbol(symbol) for symbol in self.symbols if symbol not in self.definitions} - defined


@dataclass
class _SummaryBuilder:
    """The mutable form of `ExpressionSummary`."""

    symbols: dict[Symbol, None] = field(default_factory=dict)
    sizes: dict[Symbol, None] = field(default_factory=dict)
    indices: dict[Symbol, None] = field(default_factory=dict)
    user_functions: dict[Symbol, None] = field(default_factory=dict)
    decimals: dict[Number, None] = field(default_factory=dict)
    node_types: set[type[Node]] = field(default_factory=set)
    builtin_names: set[str] = field(default_factory=set)
    has_nabla: bool = False
    definitions: dict[Symbol, Definition] = field(default_factory=dict)

    def merge(self, other: ExpressionSummary, bound: Collection[Symbol | None] = ()) -> None:
        """Add the contents of `other`, except the symbols in `bound`."""
        for target, source in ((self.symbols, other.symbols), (self.sizes, other.sizes), (self.indices, other.indices)):
            if source:
                target.update({symbol: None for symbol in source if symbol not in bound} if bound else source)
        self.user_functions |= other.user_functions
        self.decimals |= other.decimals
        self.node_types |= other.node_types
        self.builtin_names |= other.builtin_names

    def build(self) -> ExpressionSummary:
        """Return an immutable copy, which callers may cache and share."""
        return ExpressionSummary(
            frozendict(self.symbols),
            frozendict(self.sizes),
            frozendict(self.indices),
            frozendict(self.user_functions),
            frozendict(self.decimals),
            frozenset(self.node_types),
            frozenset(self.builtin_names),
            self.has_nabla,
            frozendict(self.definitions),
        )


@lru_cache(maxsize=8192)
def analyze_expression(node: Node) -> ExpressionSummary:
    """Return the summary of `node` without expanding definitions."""
    summary = _SummaryBuilder()
    _record_node(node, summary, frozenset())
    return summary.build()


def _record_node(node: Node, summary: _SummaryBuilder, bound: frozenset[Node]) -> None:
    """Add `node` and its descendants to `summary`, except the symbols in `bound`."""
    if isinstance(node, Symbol):
        if node not in bound:
            summary.symbols[node] = None
        return

    def add_free_symbols(target: dict[Symbol, None], parts: Iterable[Node]) -> None:
        target.update({symbol: None for part in parts for symbol in get_free_symbols(part) if symbol not in bound})

    summary.node_types.add(type(node))
    match node:
        case Number(_, literal) if "." in literal:
            summary.decimals[node] = None
        case Indexed(_, indices):
            add_free_symbols(summary.indices, (index for index in indices if not isinstance(index, Indexed)))
        case IndexBinder(_, _, lower, upper):
            if not isinstance(upper, Indexed):
                add_free_symbols(summary.sizes, [upper])
            add_free_symbols(summary.indices, [lower])
        case Derivative():
            summary.has_nabla |= node.uses_nabla
        case Identity(Node() as size) | BuiltinCall("ones", (size,)):
            add_free_symbols(summary.sizes, [size])
        case BuiltinCall("kronecker", arguments):
            add_free_symbols(summary.indices, arguments)
        case UserCall(function, _, prime_count):
            summary.user_functions[function] = None
            if prime_count:
                summary.node_types.add(Derivative)
    if isinstance(node, BuiltinCall):
        summary.builtin_names.add(node.function)
    if isinstance(node, Binder):
        _record_node(node.body, summary, bound | {node.bound_symbol})
    for child in node.get_outer_children() if isinstance(node, Binder) else node.get_children():
        _record_node(child, summary, bound)


def analyze_with_definitions(nodes: Iterable[Node], scope: Scope) -> ExpressionSummary:
    """Return the combined summary of `nodes` and of the definitions in `scope` that they reference transitively."""
    key = tuple(nodes)
    if not scope.is_frozen:
        return _summarize_with_definitions(key, scope)
    summaries: dict[tuple[Node, ...], ExpressionSummary] = scope.__dict__.setdefault("_summaries", {})
    return summaries.get(key) or summaries.setdefault(key, _summarize_with_definitions(key, scope))


def _summarize_with_definitions(nodes: Iterable[Node], scope: Scope) -> ExpressionSummary:
    summary = _SummaryBuilder()
    referenced: list[Symbol] = []
    for node in nodes:
        summary.merge(node_summary := analyze_expression(node))
        referenced += node_summary.symbols
    definitions_by_base: dict[Symbol, list[Definition]] = {}
    for definition in scope.definitions.values():
        definitions_by_base.setdefault(get_base_symbol(definition.symbol), []).append(definition)
    for symbol in referenced:  # a worklist: the loop appends to it
        for definition in definitions_by_base.get(get_base_symbol(symbol), ()):
            if definition.symbol not in summary.definitions and _have_overlapping_elements(symbol, definition.symbol):
                summary.definitions[definition.symbol] = definition
                summary.merge(body_summary := analyze_expression(definition.body), definition.indices)
                referenced += (inner for inner in body_summary.symbols if inner not in definition.indices)
    for symbol in referenced:
        for key in _get_shape_keys(symbol):
            for size in scope.shapes.get(key, ()):
                summary.sizes.update(dict.fromkeys(get_free_symbols(size)))
    if Mean in summary.node_types and not summary.sizes:
        summary.sizes[Symbol("n")] = None
    return summary.build()


def references_own_base_symbol(definition: Definition) -> bool:
    """Return whether `definition` is like `m = (m_1 + m_2)/2`, in which `m_1` cannot be an element of `m`."""
    base = get_base_symbol(definition.symbol)
    body_symbols = analyze_expression(definition.body).symbols
    return not definition.indices and any(get_base_symbol(symbol) == base for symbol in body_symbols)


@lru_cache(maxsize=4096)
def _get_shape_keys(symbol: Symbol) -> tuple[Symbol, ...]:
    """Return the keys in `Scope.shapes` that may describe `symbol`, its array or its elements."""
    array = get_element_key(symbol)[0]
    element_keys = (get_element_shape_key(symbol), get_element_shape_key(symbol, is_superscript=True))
    return (symbol, *element_keys, array, get_element_shape_key(array))


def _have_overlapping_elements(left: Symbol, right: Symbol) -> bool:
    """Return whether the numeric subscripts of `left` are a prefix of those of `right`, or conversely."""
    left_indices, right_indices = get_element_key(left)[1], get_element_key(right)[1]
    return left_indices[: len(right_indices)] == right_indices[: len(left_indices)]
