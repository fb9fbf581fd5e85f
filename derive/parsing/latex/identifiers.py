"""Parses a letter with its accents and scripts into a symbol or an array element."""

from copy import replace

from derive.expression.greek_letters import LETTER_BY_COMMAND
from derive.expression.nodes import Indexed, Mean, Node, Symbol, make_number
from derive.expression.traversal import get_free_symbols, substitute
from derive.parsing.latex.errors import UnsupportedNotationError
from derive.parsing.latex.items import Item, Row, Script, contains_kind, get_row_text, is_fence, split_row
from derive.parsing.latex.parser_base import Parser
from derive.parsing.latex.symbol_table import SymbolTable

_SUPERSCRIPT_LABELS = ("new", "old", "opt", "next", "prev", "+", "-", "±")
_BLOCK_LABELS = ("11", "12", "21", "22")
_MAX_INDEX_DIGITS = 9


def parse_identifier(parser: Parser, item: Item) -> tuple[Node, list[Script]]:
    """Return the symbol or element that `item` names for `parser`, and the scripts that are not part of it."""
    text, accent = item.text.strip(), item.accent
    if not item.scripts and accent != "bar":
        return Symbol(text, accent, item.font), []
    superscript_index: Node | None = None  # the i of x^(i)
    labels: list[str] = []
    indices: list[Node] = []
    remaining_scripts: list[Script] = []
    for script in item.scripts:
        mark, row = script
        if mark == "_":
            label, more_indices = _parse_subscript(parser, item, row)
            labels += [label] if label else []
            indices += more_indices
        elif mark == "'":
            remaining_scripts.append(script)
        elif get_row_text(row) == "*":
            text, accent = (f"{text}*", accent) if accent else (text, "star")
        elif superscript_index is None and (counter := _get_superscript_index(parser.symbols, item, row)):
            if len(counter) == 1 and counter[0].kind == "NUMBER":
                text += f"^({counter[0].text})"
            elif parser.symbols.is_posterior_superscript(item, counter):
                text += "^(n)"
            elif _is_label(counter) or (counter is row and _is_greek_label(parser.symbols, row)):
                text += f"^{get_row_text(counter)}"
            else:
                superscript_index = parser.parse_expression(counter)
        elif _is_label(row) or _is_numeric_label(parser.symbols, item, row):
            text += f"^{get_row_text(row)}"
        else:
            remaining_scripts.append(script)
    label = ",".join(labels)
    if superscript_index is not None and label.isdecimal():  # x_1^(i) is the first element of x^(i)
        label, indices = "", [make_number(int(label[:_MAX_INDEX_DIGITS])), *indices]
    node: Node = Symbol(f"{text}_{label}" if label else text, "" if accent == "bar" else accent, item.font)
    if accent == "bar":
        node = Mean(node)
    if superscript_index is not None:
        node = Indexed(node, (superscript_index,), is_superscript=True)
    return Indexed(node, tuple(indices)) if indices else node, remaining_scripts


def _is_label(row: Row) -> bool:
    return (len(row) == 1 and row[0].kind in ("WORD", "TEXT")) or get_row_text(row) in _SUPERSCRIPT_LABELS


def _is_greek_label(symbols: SymbolTable, superscript: Row) -> bool:
    """Return whether `superscript` is a Greek letter that `symbols` lists as a label, as in μ_1^φ."""
    letter = superscript[0].text
    return letter in symbols.superscript_labels and letter in LETTER_BY_COMMAND and letter != "ell"


def _is_numeric_label(symbols: SymbolTable, item: Item, superscript: Row) -> bool:
    """Return whether `superscript` names a block of `item`, as in K^{12} when `symbols` also has K^{21}."""
    if superscript[0].text not in _BLOCK_LABELS or len(superscript) > 1:
        return False
    return sum((item.symbol_key, label) in symbols.superscripts for label in _BLOCK_LABELS) > 1


def _is_shifted_index(row: Row) -> bool:
    return len(row) == 3 and (row[1].kind, row[2].kind) == ("SIGN", "NUMBER")


def _get_superscript_index(symbols: SymbolTable, item: Item, superscript: Row) -> Row | None:
    """Return the part of the `superscript` of `item` that is an example, layer or step index in `symbols`, or None."""
    key, first = item.symbol_key, superscript[0]
    if len(superscript) == 1 and is_fence(first, "()", "[]", "<>") and not first.scripts:
        content = first.arguments[0]
        is_single = len(content) == 1 and not content[0].scripts and content[0].kind != "COMMAND"
        is_shifted = _is_shifted_index(content) and (
            content[0].text in "ijkltL" or (key, content[0].text) in symbols.superscript_indices
        )
        if is_single or is_shifted or _is_label(content):
            is_exponential = key == "e" and "e" not in symbols.variables and content[0].text != "i"
            return None if is_exponential else content
    if len(superscript) == 1 or _is_shifted_index(superscript):
        if first.text in symbols.layer_indices:
            return superscript
        if len(superscript) == 1 and item.get_script("_"):
            is_numbered_from_zero = first.kind == "NUMBER" and (key, "0") in symbols.superscripts  # p^0_1, p^1_1
            if first.text in symbols.superscript_labels or (is_numbered_from_zero and first.text in ("0", "1")):
                return superscript
    is_iterate = key in symbols.iterates or (item.font == "bold" and item.text.islower())
    return superscript if is_iterate and first.text in ("t", "k") else None


def _parse_subscript(parser: Parser, item: Item, row: Row) -> tuple[str, list[Node]]:
    """Return the label and the indices in the subscript `row` of `item`: x_{1,i} is element i of x_1."""
    symbols = parser.symbols
    if all(part.kind == "SIGN" for part in row):  # cost_{+-} and cost_{-+} are two names
        return get_row_text(row), []
    is_margin = len(row) == 2 and "+" in (row[0].text, row[1].text)  # n_{i+}
    if is_margin or (contains_kind(row, "TIMES", "PERIOD") and get_row_text(row) != "*"):
        if any(part.text == "×" for part in row):  # A_{m×n} states a shape
            return "", []
        marks = ["·" if part.kind in ("TIMES", "PERIOD", "SIGN") else "•" for part in row if part.kind != "COMMA"]
        indices = [parser.parse_expression([part]) for part in row if part.kind in ("LETTER", "NUMBER")]
        return "".join(marks), indices  # ȳ_{i·} is the mean over the second index
    if len(row) == 2 and row[0].text in ("-", "¬") and row[1].kind == "LETTER":  # m_{-k} omits row k
        return "-", [parser.parse_expression(row[1:])]
    if (
        len(row) == 2
        and row[0].kind == "LETTER"
        and is_fence(row[1], "()")
        and contains_kind(row[1].arguments[0], "SIGN")
    ):
        return "", list(parser.parse_list([row[:1], row[1:]]))  # x_{i(p-1)}
    if contains_kind(row, "COLON", "MID", "RELATION", "ELLIPSIS"):
        if contains_kind(row, "SIGN") or any(part.text in symbols.indices for part in row):
            raise UnsupportedNotationError("a range in a subscript is not supported", row[0].offset)
        return get_row_text(row), []
    if len(row) == 1 and is_fence(row[0], "()"):
        return _parse_parenthesized_subscript(parser, row[0])
    parts = split_row(row, "COMMA")
    if len(parts) > 1 and all(parts):
        first = next((k for k, part in enumerate(parts) if symbols.is_index_list(item, part)), len(parts))
        return ",".join(map(_format_label, parts[:first])), list(parser.parse_list(parts[first:]))
    has_label = row[0].kind == "NUMBER" or (len(row) <= 2 and symbols.is_posterior_label(item, row))
    if not symbols.is_index_list(item, row):
        return _format_label(row), []
    if contains_kind(row, "SIGN", "SLASH"):
        return "", [parser.parse_expression(row)]
    return row[0].text if has_label else "", [parser.parse_expression([part]) for part in row[has_label:]]


def _parse_parenthesized_subscript(parser: Parser, fence: Item) -> tuple[str, list[Node]]:
    """Return the label and indices in the subscript `fence`: an index in β_{(q-1)}, a label in x_{(1)}."""
    content = fence.arguments[0]
    if contains_kind(content, "SIGN") and content[0].kind != "SIGN":
        return "", [parser.parse_expression(content)]
    if any(part.text in ("i", "j", "k") or part.text in parser.symbols.indices for part in content):
        raise UnsupportedNotationError(
            "an index in parentheses, as of an order statistic, is not supported", fence.offset
        )
    return f"({_format_label(content)})", []


def bind_element(body: Node, variable: Node) -> tuple[Node, Node]:
    """Return `body` and its bound `variable`, with a symbol in place of `variable` if that is an element x_i."""
    match variable:
        case Indexed(Symbol() as base, (Symbol() as index,), False):
            symbol = replace(base, text=f"{base.text}_{index.text}")
            renamed_body = substitute(body, {variable: symbol})
            if base not in get_free_symbols(renamed_body):  # otherwise x_j or x might include it
                return renamed_body, symbol
    return body, variable


def _format_label(row: Row) -> str:
    """Return the text of the subscript `row`, with its own subscripts, so that f_{X_1} and f_{X_2} differ."""
    parts = (get_row_text([item]) + "".join(get_row_text(script.row) for script in item.scripts) for item in row)
    return "".join(parts).strip("()")
