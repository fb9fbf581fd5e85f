"""Printers that keep the author's symbols, order and grouping."""

from functools import lru_cache

from derive.expression.nodes import Node
from derive.printing.base import Printer
from derive.printing.latex import LatexPrinter
from derive.printing.unicode import UnicodePrinter

_CACHE_SIZE = 8192  # subexpressions


class _CachingPrinter(Printer):
    """Prints each subexpression once: consecutive steps share most of them, and a layout prints a line repeatedly."""

    def __init__(self) -> None:
        self._format_cached = lru_cache(_CACHE_SIZE)(super().format_node)

    def format_node(self, node: Node) -> str:
        return self._format_cached(node)


class _CachingLatexPrinter(_CachingPrinter, LatexPrinter):
    pass


class _CachingUnicodePrinter(_CachingPrinter, UnicodePrinter):
    pass


_LATEX_PRINTER = _CachingLatexPrinter()
_UNICODE_PRINTER = _CachingUnicodePrinter()


def format_latex(node: Node) -> str:
    """Return `node` as LaTeX, without math delimiters."""
    return _LATEX_PRINTER.format_node(node)


def format_unicode(node: Node) -> str:
    """Return `node` as one line of Unicode text."""
    return _UNICODE_PRINTER.format_node(node)
