"""An expression together with its first and second derivatives, and their compiled kernels."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from derive.algebra.to_sympy import get_symbol_key
from derive.calculus.verified_derivatives import differentiate_verified
from derive.codegen.kernel import CompiledExpressions, anonymize_symbols
from derive.expression.analysis import compute_degree
from derive.expression.constructors import get_summands, make_sum
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.nodes import ZERO, Add, BuiltinCall, Multiply, Negate, Node, Relation, Symbol
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes, get_free_symbols, substitute

_MIN_DISTRIBUTED_TERMS = 5


class DifferentiableExpression:
    """`node` as a function of `variables`. Each derivative is derived, verified and compiled on first use."""

    def __init__(self, node: Node, variables: Sequence[Symbol]) -> None:
        self.node = node
        self.variables = tuple(variables)
        self._kernels: dict[tuple[int, ...], CompiledExpressions] = {}

    @cached_property
    def first_derivatives(self) -> list[Node]:
        """The derivative by each of `variables`."""
        return _derive_partials(self.node, self.variables)

    @cached_property
    def second_derivatives(self) -> dict[tuple[int, int], Node]:
        """The nonzero entries on and above the diagonal of the Hessian, by (row, column)."""
        indices = {variable: index for index, variable in enumerate(self.variables)}
        entries: dict[tuple[int, int], Node] = {}
        for row, derivative in enumerate(self.first_derivatives):
            variables = [symbol for symbol in get_free_symbols(derivative) if indices.get(symbol, -1) >= row]
            for variable, entry in zip(variables, _derive_partials(derivative, variables), strict=True):
                if entry != ZERO:
                    entries[row, indices[variable]] = entry
        return entries

    @cached_property
    def is_affine(self) -> bool:
        """Whether `node` is a polynomial of degree at most 1 in `variables`."""
        return compute_degree(self.node, set(self.variables)) <= 1

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether `node` is a polynomial of degree at most 2 in `variables`."""
        return compute_degree(self.node, set(self.variables)) <= 2

    @cached_property
    def _variable_keys(self) -> list[str]:
        return [get_symbol_key(variable) for variable in self.variables]

    def bind_variables(self, values: Any) -> dict[str, Any]:
        """Return `values`, one for each of `variables`, keyed as a kernel expects them."""
        return dict(zip(self._variable_keys, values, strict=True))

    def get_kernel(self, *orders: int) -> CompiledExpressions:
        """Return a kernel that computes the derivatives of the given `orders` in one list. Order 0 is the value."""
        if orders not in self._kernels:
            nodes = [node for order in orders for node in self._get_derivatives(order)]
            self._kernels[orders] = CompiledExpressions(nodes)
        return self._kernels[orders]

    def _get_derivatives(self, order: int) -> list[Node]:
        if order == 0:
            return [self.node]
        return self.first_derivatives if order == 1 else list(self.second_derivatives.values())


def _derive_partials(node: Node, variables: Sequence[Symbol]) -> list[Node]:
    """Return the derivative of `node` by each of `variables`, differentiating only the terms that contain it."""
    terms_by_variable: dict[Symbol, list[Node]] = {variable: [] for variable in variables}
    for term in _split_terms(node):
        for symbol in get_free_symbols(term):
            if symbol in terms_by_variable:
                terms_by_variable[symbol].append(term)
    return [
        _derive_partial(make_sum(terms), variable) if terms else ZERO for variable, terms in terms_by_variable.items()
    ]


def _split_terms(node: Node) -> list[Node]:
    """Return terms whose sum is `node`. A symbol that multiplies a long sum is distributed over it."""
    match node:
        case Add(terms):
            return [part for term in terms for part in _split_terms(term)]
        case Negate(operand):
            return [Negate(term) for term in _split_terms(operand)]
        case Multiply((Symbol() as factor, Add() as total)) if len(total.terms) >= _MIN_DISTRIBUTED_TERMS:
            return [Multiply((factor, term)) for term in get_summands(total)]
    return [node]


def _derive_partial(node: Node, variable: Symbol) -> Node:
    symbols, (pattern,) = anonymize_symbols([node])
    placeholders = get_free_symbols(pattern)
    derivative = _differentiate_pattern(pattern, placeholders[symbols.index(variable)])
    return substitute(derivative, dict(zip(placeholders, symbols, strict=True)))


@lru_cache(4096)
def _differentiate_pattern(pattern: Node, variable: Symbol) -> Node:
    """Return the derivative of `pattern` by `variable`, verified where each function's arguments are in its domain."""
    conditions = tuple(
        Relation(argument, ">", ZERO)
        for call in find_nodes(pattern, BuiltinCall)
        for argument, interval in zip(call.arguments, FUNCTION_SPECS[call.function].domain, strict=False)
        if interval.lower == 0 and get_free_symbols(argument)
    )
    return differentiate_verified(pattern, variable, Scope(conditions=conditions))
