"""Scalar expressions compiled to NumPy functions, which broadcast over rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from operator import truediv
from typing import Any

import numpy as np
lazy from scipy import special

from derive.algebra.to_sympy import get_symbol_key
from derive.codegen.fast_numpy import FAST_NUMPY
from derive.codegen.statement_printer import StatementPrinter
from derive.expression.nodes import Add, Node, Symbol
from derive.expression.traversal import get_free_symbols, substitute

Values = Mapping[str, Any]  # numbers or arrays, by symbol key

# Many expressions with few symbols each, such as a penalty's derivatives, repeat a few patterns.
_MIN_PATTERN_EXPRESSIONS = 100
_MAX_PATTERN_SYMBOLS = 8
_MAX_SYMBOLS_FOR_SINGLE_CSE = 20  # one long linear combination has no subexpression worth searching for


class CompiledExpressions:
    """Expressions that are evaluated together, so that common subexpressions are computed once."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        symbols, self._nodes = anonymize_symbols(nodes)
        self.keys = [get_symbol_key(symbol) for symbol in symbols]
        self._parts: list[CompiledExpressions] = []
        if sum(bool(node.get_children()) for node in nodes) > _MIN_PATTERN_EXPRESSIONS:
            symbol_count = sum(len(get_free_symbols(node)) for node in nodes)
            if symbol_count < _MAX_PATTERN_SYMBOLS * len(nodes):
                self._parts = [CompiledExpressions([node]) for node in nodes]

    @cached_property
    def function(self) -> Callable[..., list[Any]]:
        """The compiled function, which takes one positional argument for each of `keys`."""
        return _compile_kernel(self._nodes, len(self.keys), is_precise=False)

    def __call__(self, values: Values) -> list[Any]:
        """Return the value of each expression. `values` must contain all of `keys`."""
        if self._parts:
            return [part(values)[0] for part in self._parts]
        return self.function(*[values[key] for key in self.keys])

    def evaluate_precisely(self, values: Values) -> list[Any]:
        """Evaluate on `values` that are fractions or double-doubles. Only built-in functions round to floats."""
        return _compile_kernel(self._nodes, len(self.keys), is_precise=True)(*[values[key] for key in self.keys])


def anonymize_symbols(nodes: Sequence[Node]) -> tuple[list[Symbol], tuple[Node, ...]]:
    """Return the free symbols of `nodes`, and `nodes` with symbol number k replaced by the variable `vk`.

    This keeps users' text out of generated code, and lets expressions of the same form share cached results.
    """
    variables = {symbol: Symbol(f"v{index}") for index, symbol in enumerate(get_free_symbols(Add(tuple(nodes))))}
    return list(variables), tuple(substitute(node, variables) for node in nodes)


def compile_expressions(nodes: Sequence[Node], arguments: Sequence[Symbol]) -> Callable[..., list[Any]]:
    """Return a function that takes one positional value for each of `arguments`, and returns the values of `nodes`."""
    variables = {symbol: Symbol(f"v{index}") for index, symbol in enumerate(arguments)}
    return _compile_kernel(tuple(substitute(node, variables) for node in nodes), len(arguments), is_precise=False)


def compile_function(source: str, function_name: str, **overrides: Any) -> Callable[..., Any]:
    """Return the function `function_name` that the generated `source` defines. `overrides` replace its globals."""
    namespace: dict[str, Any] = {"np": FAST_NUMPY, "math": math, "ratio": truediv}
    if "special." in source:
        namespace["special"] = special
    namespace |= overrides
    exec(compile(source, f"<derive {function_name}>", "exec"), namespace)
    function: Callable[..., Any] = namespace[function_name]
    return function


@lru_cache(1024)
def _compile_kernel(nodes: tuple[Node, ...], symbol_count: int, *, is_precise: bool) -> Callable[..., list[Any]]:
    printer = StatementPrinter("numpy")
    has_several_compound_nodes = sum(bool(node.get_children()) for node in nodes) > 1
    shares_subexpressions = has_several_compound_nodes or symbol_count < _MAX_SYMBOLS_FOR_SINGLE_CSE
    results = printer.format_expressions(nodes, shares_subexpressions=shares_subexpressions)
    header = f"def evaluate({', '.join(f'v{index}' for index in range(symbol_count))}):"
    source = "\n    ".join([header, *printer.statements, f"return [{', '.join(results)}]"])
    if not is_precise:
        return compile_function(source, "evaluate")
    modules = {"np": _RoundingModule(np)} | ({"special": _RoundingModule(special)} if "special." in source else {})
    return compile_function(source, "evaluate", ratio=Fraction, **modules)


class _RoundingModule:
    """A module whose functions first convert their arguments to float arrays."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self._module, name)
        return lambda *arguments: function(*(np.asarray(argument, dtype=float) for argument in arguments))
