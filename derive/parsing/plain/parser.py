"""Entry points of the plain parser, and its syntax errors."""

from collections.abc import Mapping
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from lark import Lark, ParseTree, Tree, UnexpectedInput, UnexpectedToken

from derive.errors import InputError
from derive.expression.index_ranges import resolve_size_placeholders
from derive.expression.nodes import Node, Symbol
from derive.expression.scope import Shape
from derive.parsing.diagnostics import MAX_NESTING, make_nesting_error, make_syntax_error, validate_length
from derive.parsing.plain.normalization import normalize_source
from derive.parsing.plain.statements import StatementTransformer

_REMEDY_BY_CHARACTER = {
    **dict.fromkeys("|‖", "Pair the bars, or write abs(x) and norm(v)."),
    **dict.fromkeys("'′", "Write a transpose as X.T."),
    **dict.fromkeys("{}", "Group with round brackets."),
    ".": "Between arrays, * and ^ are already elementwise.",
}
_DEFAULT_REMEDY = "Remove it, or add what is missing before it. A formula looks like: y = w*x + b"
_MAX_QUOTED_LENGTH = 20
_STATEMENT_DEPTH = 2  # the levels of the parse tree that group statements


def parse_plain(source: str, inferred_shapes: Mapping[Symbol, Shape] | None = None) -> list[Node]:
    """Return the statements of `source` in order. A chain such as `0 < p < 1` gives one relation per operator.

    `inferred_shapes` adds to the declared shapes, which decide what `*`, `@`, `^` and `sum` mean.
    """
    tree = _parse_tree(source)
    transformer = StatementTransformer(source, tree, inferred_shapes or {})
    return resolve_size_placeholders(transformer.build_statements(), transformer.shapes)


def parse_plain_untyped(source: str) -> list[Node]:
    """Return the statements of `source` without checking shapes, as the input of shape inference.

    Every `*` is a `Hadamard` product, which admits scalars and equal shapes alike.
    """
    return StatementTransformer(source, _parse_tree(source), {}, is_untyped=True).build_statements()


@cache
def parse_template(source: str) -> Node:
    """Return the last statement of `source`, a formula in the package's own tables. The result is cached."""
    return parse_plain(source)[-1]


@cache
def _load_grammar() -> Lark:
    grammar = Path(__file__).with_suffix(".lark").read_text("utf-8")
    # Lark pickles its tables, so they go beside the bytecode and not in a temporary directory that others can write.
    cache_path = Path(cache_from_source(__file__)).with_suffix(".lalr")
    return Lark(grammar, parser="lalr", propagate_positions=True, cache=str(cache_path))


def _parse_tree(source: str) -> ParseTree:
    validate_length(source)
    try:
        tree = _load_grammar().parse(normalize_source(source))
    except UnexpectedInput as error:
        raise _convert_lark_error(source, error) from None
    level = [tree]
    for _ in range(MAX_NESTING + _STATEMENT_DEPTH):
        level = [child for parent in level for child in parent.children if isinstance(child, Tree)]
        if not level:
            return tree
    raise make_nesting_error()


def _convert_lark_error(source: str, error: UnexpectedInput) -> InputError:
    offset = error.pos_in_stream or 0
    token_type = error.token.type if isinstance(error, UnexpectedToken) else ""
    if token_type in ("$END", "_END"):
        if token_type == "$END":
            offset = len(source.rstrip())
        prefix = source[:offset]
        if any(prefix.count(opening) > prefix.count(closing) for opening, closing in ("()", "[]")):
            remedy = "Close the open bracket."
        else:
            remedy = "Add what should follow, or remove the last sign."
        return make_syntax_error(source, offset, "the formula stops too early", remedy)
    length = len(error.token) if isinstance(error, UnexpectedToken) else 1
    text = source[offset : offset + min(length, _MAX_QUOTED_LENGTH)]
    return make_syntax_error(source, offset, f"unexpected {text!r}", _REMEDY_BY_CHARACTER.get(text, _DEFAULT_REMEDY))
