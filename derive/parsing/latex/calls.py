"""Parses names: constants, variables, and calls of the author's own functions."""

from copy import replace

from derive.expression.constructors import make_product
from derive.expression.extended_nodes import InverseCall
from derive.expression.nodes import (
    UNSPECIFIED,
    Constant,
    Indexed,
    Mean,
    Node,
    Symbol,
    UserCall,
    make_call,
)
from derive.parsing.latex.ellipses import ELLIPSIS, make_ellipsis_error
from derive.parsing.latex.errors import UnsupportedNotationError
from derive.parsing.latex.identifiers import parse_identifier
from derive.parsing.latex.items import (
    Cursor,
    Item,
    Row,
    Script,
    contains_kind,
    get_row_text,
    is_fence,
    is_single_name,
    is_transpose_mark,
    split_row,
    unwrap_fence,
)
from derive.parsing.latex.parser_base import Parser, to_indicator
from derive.parsing.latex.probability import is_probability_call, parse_probability_call
from derive.parsing.latex.symbol_table import CONVENTIONAL_FUNCTIONS

_BRACKETS = ("()", "[]", "{}")


def parse_name(parser: Parser, item: Item, cursor: Cursor) -> Node:
    """Parse the name `item` with `parser`, together with the argument list at `cursor` if it is called."""
    if constant := _parse_constant(parser, item):
        return constant
    following = cursor.peek()
    if following and following.kind == "LETTER":
        if item.symbol_key == "delta" and not item.scripts and _is_increment(parser):
            cursor.advance()
            increment = Item("LETTER", f"δ{following.text}", item.offset, (), following.scripts, following.accent)
            return parse_name(parser, increment, cursor)
        if _is_operator_on_function(parser, item, following, cursor.peek(1)):
            cursor.position += 2 if is_fence(cursor.peek(1), "()") else 1
            raise UnsupportedNotationError(f"the operator {item.text} on a function is not supported", item.offset)
    if following and is_fence(following, *_BRACKETS) and is_probability_call(parser, item, following):
        cursor.advance()
        return parser.apply_scripts(parse_probability_call(parser, item, following), following.scripts)
    node, scripts = parse_identifier(parser, item)
    if following and is_fence(following, "()", "[]") and _is_inverse(parser, item, following, scripts):
        cursor.advance()
        arguments = parser.parse_list(split_row(following.arguments[0], "COMMA"), following.offset)
        if not isinstance(node, Symbol):
            raise UnsupportedNotationError("the inverse of an indexed function is not supported", item.offset)
        return parser.apply_scripts(InverseCall(node, arguments), following.scripts)
    prime_count = item.prime_count
    other_scripts = [script for script in scripts if script.mark != "'"]
    if following and following.kind == "FENCE" and _is_call(parser, item, following, scripts):
        cursor.advance()
        return parser.apply_scripts(
            _parse_call(parser, node, following, prime_count), other_scripts + following.scripts
        )
    if prime_count and isinstance(node, Symbol) and item.symbol_key in parser.symbols.functions:
        return parser.apply_scripts(UserCall(node, (), prime_count), other_scripts)
    return parser.apply_scripts(node, scripts)


def parse_indicator(parser: Parser, item: Item, cursor: Cursor) -> Node | None:
    """Parse the styled 1 or I `item` as an indicator of the condition in its subscript or at `cursor`.

    Without a condition, return a vector of ones for a styled 1, and otherwise None.
    """
    if item.text not in ("1", "I") or item.kind not in ("NUMBER", "LETTER"):
        return None
    subscript, following = unwrap_fence(item.get_script("_"), *_BRACKETS), cursor.peek()
    if contains_kind(subscript, "RELATION"):
        return _parse_conjunction(parser, subscript)
    if following and following.kind == "FENCE" and contains_kind(following.arguments[0], "RELATION"):
        return parser.apply_scripts(_parse_conjunction(parser, following.arguments[0]), cursor.advance().scripts)
    if item.text == "1" and (item.font or subscript):
        if subscript and (is_fence(following, "()") or subscript[0].text in ("A", "B", "C", "E")):
            cursor.position += 1 if is_fence(following, "()") else 0
            raise UnsupportedNotationError("the indicator of a named set is not supported", item.offset)
        size = parser.parse_expression(subscript) if subscript else UNSPECIFIED
        return parser.apply_scripts(make_call("ones", size), item.get_scripts_except("_"))
    return None


def _parse_conjunction(parser: Parser, row: Row) -> Node:
    """Return the indicator that all of the comma-separated relations in `row` hold."""
    relations = split_row(row, "COMMA")
    if all(item.text == "intersection" for item in row if item.kind == "SET_OPERATOR"):
        conjuncts = split_row(row, "COMMA", "SET_OPERATOR")
        relations = conjuncts if all(contains_kind(part, "RELATION") for part in conjuncts) else relations
    if not all(contains_kind(relation, "RELATION") for relation in relations):
        raise UnsupportedNotationError("the condition of an indicator is not a relation", row[0].offset)
    return make_product([to_indicator(node) for node in parser.parse_list(relations)])


def _parse_constant(parser: Parser, item: Item) -> Node | None:
    if item.text not in ("infinity", "pi", "e") or item.accent or item.font or item.get_script("_"):
        return None
    is_variable = item.text in parser.symbols.variables or item.text in parser.symbols.functions
    if item.text == "pi" and (superscript := item.get_script("^")) and is_fence(superscript[0], "()"):
        return None  # the iterate π^(0)
    if item.text == "infinity" or (item.text == "pi" and not is_variable and "pi" not in parser.symbols.called):
        return parser.apply_scripts(Constant(item.text), item.scripts)
    exponent = item.get_script("^")
    if item.text != "e" or not exponent or is_transpose_mark(exponent):
        return None
    exponent_text = get_row_text(exponent)
    if exponent_text == "()i" or (is_variable and exponent_text in ("2", "*")):
        return None
    parser.has_guess |= exponent_text == "i"  # or the error of example i
    return parser.apply_scripts(make_call("exp", parser.parse_expression(exponent)), item.scripts[1:])


def _is_increment(parser: Parser) -> bool:
    """Return whether `parser` interprets δ and the letter after it as one name."""
    symbols = parser.symbols
    return "delta" not in symbols.variables and parser.choose_interpretation("increment", symbols.delta_is_increment)


def _is_operator_on_function(parser: Parser, item: Item, function: Item, following: Item | None) -> bool:
    """Return whether `item` is a Hessian, Jacobian or derivative operator before `function` and `following`, as in
    Hf(x).
    """
    if item.text not in ("H", "J", "D") or item.symbol_key in parser.symbols.variables:
        return False
    is_called = is_fence(following, "()") and parser.symbols.is_function(function)
    return is_called or function.symbol_key in parser.symbols.functions


def _is_inverse(parser: Parser, item: Item, parentheses: Item, scripts: list[Script]) -> bool:
    """Return whether `item` with `scripts` is an inverse function at `parentheses`, rather than a matrix inverse."""
    if len(scripts) != 1 or get_row_text(scripts[0].row) != "-1":
        return False
    symbols, key = parser.symbols, item.symbol_key
    if key in symbols.functions or key in symbols.called or item.text in CONVENTIONAL_FUNCTIONS - {"sigma", "Gamma"}:
        return True
    if parentheses.text != "()":
        return False
    content = parentheses.arguments[0]
    is_simple_argument = is_single_name(content) or (len(content) == 1 and content[0].kind == "NUMBER")
    if is_simple_argument or (item.text in ("F", "G", "sigma") and key not in symbols.bare):
        return parser.choose_interpretation(f"inverse {key}", item.font != "bold")
    return False


def _is_call(parser: Parser, item: Item, fence: Item, scripts: list[Script]) -> bool:
    symbols, key = parser.symbols, item.symbol_key
    if fence.text != "()":
        is_named_operator = item.kind != "LETTER" or item.is_upright or item.font == "blackboard"
        is_function = key in symbols.functions or (is_named_operator and key not in symbols.variables)
        return fence.text in _BRACKETS and not scripts and is_function and parser.choose_interpretation(key, True)
    is_known_function = key in symbols.functions
    if exponents := [get_row_text(script.row) for script in scripts if script.mark == "^"]:
        if not (exponents[0].isdigit() and (is_known_function or (key in symbols.called and key not in symbols.bare))):
            if symbols.is_function(item) and is_single_name(fence.arguments[0]):
                parser.has_guess = True
            return False
    elif scripts and not item.text.isupper() and item.font != "bold":  # f'(x)
        return is_known_function or key not in symbols.bare or len(fence.arguments[0]) == 1
    if is_transpose_mark(fence.get_script("^")) and key in symbols.bare and not is_known_function:  # B (Σ⁻¹)ᵀ
        return parser.choose_interpretation(key, item.text.islower() and bool(symbols.is_call(item, fence)))
    is_call = symbols.is_call(item, fence)
    return parser.choose_interpretation(key, key not in symbols.bare) if is_call is None else is_call


def _parse_call(parser: Parser, function: Node, parentheses: Item, prime_count: int) -> Node:
    parts: list[Row] = split_row(parentheses.arguments[0], "COMMA", "MID")
    arguments = parser.parse_list(parts, parentheses.offset)
    if ELLIPSIS in arguments:
        arguments = _drop_listed_arguments(arguments, parentheses.offset)
    symbol = function.base if isinstance(function, Indexed) else function
    if isinstance(symbol, Mean) and isinstance(symbol.body, Symbol):  # f̄ is a function of its own
        symbol = replace(symbol.body, accent="bar")
    if not isinstance(symbol, Symbol):
        raise UnsupportedNotationError("a call of a name with two kinds of index is not supported", parentheses.offset)
    call = UserCall(symbol, arguments, prime_count) if arguments else symbol
    return Indexed(call, function.indices) if isinstance(function, Indexed) else call


def _drop_listed_arguments(arguments: tuple[Node, ...], offset: int) -> tuple[Node, ...]:
    """Return `arguments` without a list such as the x_1, ..., x_n of L(θ; x_1, ..., x_n), which only names the data.

    Raise a syntax error at `offset` if the ellipsis is in no such list.
    """

    def get_stem(node: Node) -> str:
        base = node.base if isinstance(node, Indexed) else node
        return base.text.partition("_")[0].partition("^")[0] if isinstance(base, Symbol) else ""

    ellipsis_indices = [index for index in range(1, len(arguments) - 1) if arguments[index] == ELLIPSIS]
    listed_stems = {get_stem(arguments[index + step]) for index in ellipsis_indices for step in (-1, 1)}
    if not listed_stems or "" in listed_stems:
        raise make_ellipsis_error(offset)
    return tuple(node for node in arguments if node != ELLIPSIS and get_stem(node) not in listed_stems)
