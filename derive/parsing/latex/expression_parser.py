"""Parses a row of items into an expression: sums, products, operands and scripts."""

from collections.abc import Collection, Sequence
from copy import replace
from fractions import Fraction
from itertools import pairwise

from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_product
from derive.expression.extended_nodes import DotProduct, KroneckerProduct, Opaque, PlusMinus, TupleLiteral
from derive.expression.nodes import (
    MINUS_ONE,
    ONE,
    PI,
    UNSPECIFIED,
    Add,
    Derivative,
    Hadamard,
    Indexed,
    Matrix,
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
    make_call,
    make_number,
)
from derive.expression.traversal import get_free_symbols
from derive.parsing.diagnostics import MAX_NESTING
from derive.parsing.latex.big_operators import extend_operator_body, get_big_operator, parse_big_operator
from derive.parsing.latex.calls import parse_indicator, parse_name
from derive.parsing.latex.delimiters import parse_binomial, parse_environment, parse_fence
from derive.parsing.latex.derivatives import is_derivative_operator, parse_derivative
from derive.parsing.latex.ellipses import ELLIPSIS, expand_ellipses
from derive.parsing.latex.errors import LatexSyntaxError, ParserLimitError, UnsupportedNotationError
from derive.parsing.latex.functions import get_function_name, parse_function
from derive.parsing.latex.integrals import parse_evaluation, parse_integral
from derive.parsing.latex.items import (
    NAME_KINDS,
    Cursor,
    Item,
    Row,
    Script,
    contains_kind,
    get_row_text,
    is_fence,
    is_transpose_mark,
    split_row,
)
from derive.parsing.latex.opaque import make_opaque
from derive.parsing.latex.parser_base import Parser, StopCondition, to_indicator
from derive.parsing.latex.probability import parse_moment
from derive.parsing.latex.sets import parse_set
from derive.parsing.latex.symbol_table import SymbolTable

MAX_DIGIT_COUNT = 400
MAX_FACTOR_COUNT = 20_000  # parsed for one row, counting those parsed again after backtracking

# Each returns the node of the prefix operator that an item starts, or None if the item starts no such operator.
_OPERATOR_PARSERS = (parse_big_operator, parse_function, parse_derivative, parse_moment, parse_indicator)
# The only letters that can start one of those operators.
_OPERATOR_LETTERS = frozenset(("Sigma", "Pi", "Gamma", "d", "D", "E", "V", "I"))
_INFIX_KINDS = frozenset(("TIMES", "SLASH", "ODOT", "OTIMES"))
_KINDS_BEFORE_UNARY_SIGN = _INFIX_KINDS | {"SIGN", "BIG_OPERATOR", "NABLA"}
_KINDS_WITH_UNKNOWN_PRECEDENCE = frozenset(("UNKNOWN_OPERATOR", "INTEGRAL", "COLON", "COMMA", "INFIX"))
_SMALL_INTEGERS = {str(value): make_number(value) for value in range(10)}
_NEGATED_ELLIPSIS = Negate(ELLIPSIS)


class ExpressionParser(Parser):
    """With `is_strict`, unsupported notation raises. Otherwise it becomes `Opaque`, and its error joins `errors`."""

    def __init__(
        self, symbols: SymbolTable, inverted_ambiguities: Collection[str] = (), *, is_strict: bool = False
    ) -> None:
        super().__init__(symbols, inverted_ambiguities, is_strict=is_strict)
        self.errors: list[LatexSyntaxError] = []
        self._depth = 0
        self._factor_count = 0

    def parse_side(self, row: Row, sign: str) -> Node:
        """Parse the `row` that follows the relation `sign`. After `in` it may be a set."""
        return (sign == "in" and parse_set(self, row)) or self.parse_expression(row)

    def parse_expression(self, row: Row, offset: int = 0) -> Node:
        """Parse all of `row` as one expression. Raise `LatexSyntaxError` at `offset` if it is empty."""
        if not row:
            raise LatexSyntaxError("an operand is missing", offset)
        if len(row) == 1 and not row[0].scripts:
            item = row[0]
            if item.kind == "LETTER" and item.accent != "bar" and item.text not in ("pi", "infinity"):
                return Symbol(item.text, item.accent, item.font)
            if item.kind == "NUMBER" and not item.font and item.text in _SMALL_INTEGERS:
                return _SMALL_INTEGERS[item.text]
        if len(row) == 1:
            is_lone_sign = row[0].kind in ("SIGN", "TIMES") and self._depth > 0  # P(+), f(·)
            return Opaque(row[0].text) if is_lone_sign and not self.is_strict else self._parse_term(row)
        kinds = {item.kind for item in row}
        if "RELATION" in kinds:
            return self._parse_relations(row)
        if not kinds.isdisjoint(_KINDS_WITH_UNKNOWN_PRECEDENCE):
            item = next(item for item in row if item.kind in _KINDS_WITH_UNKNOWN_PRECEDENCE)
            return self._recover_as_opaque(_make_unexpected_item_error(item), row)
        if "SET_OPERATOR" in kinds:
            return self._parse_set_operation(row)
        terms: list[Node] = []
        start = 0
        for end in range(1, len(row) + 1):
            if end == len(row) or (row[end].kind == "SIGN" and not self._expects_operand(row[end - 1])):
                if start > 0 and end > start + 2 and row[start + 1].kind == "ELLIPSIS":  # + ... x_n lacks a sign
                    terms.append(ELLIPSIS)
                    term = self._parse_term([row[start], *row[start + 2 : end]])
                else:
                    term = self._parse_term(row[start:end])
                if terms and (extended := extend_operator_body(self, terms[-1], term)):
                    terms[-1] = extended
                else:
                    terms.append(ELLIPSIS if term == _NEGATED_ELLIPSIS else term)
                start = end
        if len(terms) > 1 and ELLIPSIS in terms:
            try:
                terms = expand_ellipses(terms, Sum, row[0].offset)
            except UnsupportedNotationError as error:
                return self._recover_as_opaque(error, row)
        return terms[0] if len(terms) == 1 else Add(tuple(terms))

    def _recover_as_opaque(self, error: LatexSyntaxError, row: Row) -> Node:
        """Return `row`, which failed with `error`, as an opaque atom."""
        if self.is_strict or isinstance(error, ParserLimitError):
            raise error
        self.errors.append(error)
        return make_opaque(self, row)

    def _parse_relations(self, row: Row) -> Node:
        """Parse the chain of relations in `row` as the product of their indicators, which is 1 where all hold."""
        signs = [item.text for item in row if item.kind == "RELATION"]
        sides = list(map(self.parse_side, split_row(row, "RELATION"), ["", *signs], strict=True))
        if not {"other", "down", "up"}.isdisjoint(signs):
            return self._recover_as_opaque(
                UnsupportedNotationError("a relation in it is not supported", row[0].offset), row
            )
        operators = ["independent" if sign == "perp" else sign for sign in signs]
        links = [Relation(left, sign, right) for (left, right), sign in zip(pairwise(sides), operators, strict=True)]
        return links[0] if len(links) == 1 else Multiply(tuple(map(to_indicator, links)))

    def _parse_set_operation(self, row: Row) -> Node:
        operators = {item.text for item in row if item.kind == "SET_OPERATOR"}
        operands = split_row(row, "SET_OPERATOR")
        if len(operators) > 1 or not all(operands) or contains_kind(row, "ELLIPSIS", "BIG_OPERATOR"):
            return self._recover_as_opaque(
                UnsupportedNotationError("its set operations are not supported", row[0].offset), row
            )
        return Opaque(operators.pop(), self.parse_list(operands))

    def _expects_operand(self, item: Item) -> bool:
        return item.kind in _KINDS_BEFORE_UNARY_SIGN or self._is_operator(item)

    def _is_operator(self, item: Item) -> bool:
        return bool(get_big_operator(self, item) or get_function_name(item)) or is_derivative_operator(item)

    def is_simple_operand(self, item: Item | None) -> bool:
        """Return whether `item` is a name or number that is not an operator."""
        return item is not None and (item.kind in NAME_KINDS or item.kind == "NUMBER") and not self._is_operator(item)

    def _parse_term(self, row: Row) -> Node:
        """Parse `row` as a signed product. An unknown command may be an operator, so it makes the product opaque."""
        try:
            return self.parse_product(Cursor(row))
        except UnsupportedNotationError as error:
            sign = row[0] if row[0].kind == "SIGN" and len(row) > 1 else None
            factors = row[1:] if sign else row
            has_coefficient = len(factors) > 1 and factors[0].kind == "NUMBER" and factors[1].kind == "UNKNOWN"
            term = self._recover_as_opaque(error, factors[1:] if has_coefficient else factors)
            term = Multiply((self.parse_expression(factors[:1]), term)) if has_coefficient else term
            return _apply_sign(sign, term) if sign else term

    def parse_product(self, cursor: Cursor, should_stop: StopCondition | None = None) -> Node:
        """Parse the signed product at `cursor`, up to the end of its row or until `should_stop` returns True."""
        offset = cursor.current.offset if cursor else 0
        if cursor and cursor.current.kind == "SIGN":
            sign = cursor.advance()
            return _apply_sign(sign, self._parse_nested_product(sign, cursor, should_stop))
        runs: list[list[Node]] = [[]]  # juxtaposed factors; explicit multiplication signs separate the runs
        slash_count = 0
        while cursor and not (runs[0] and should_stop and should_stop(cursor)):
            item = cursor.current
            if item.kind not in _INFIX_KINDS and item.kind != "MID":
                is_signed = item.kind == "SIGN"
                runs[-1].append(self.parse_product(cursor, should_stop) if is_signed else self.parse_factor(cursor))
                continue
            if not runs[-1]:
                raise LatexSyntaxError(f"{item.text} is out of place", item.offset)
            if item.text in ("∘", "*", "×"):
                self._reject_overloaded_operator(cursor)
            cursor.advance()
            if item.kind == "TIMES":
                runs.append([])
            elif item.kind == "SLASH":
                slash_count += 1
                self._validate_depth(slash_count, item)
                runs[-1] = [Quotient(_join_runs(runs[-1:], offset), self._parse_divisor(cursor, runs[-1][-1], item))]
            elif item.kind == "MID":
                has_limits = bool(item.get_script("^"))
                if has_limits:
                    runs = [[_join_runs(runs, offset)]]
                runs[-1][-1] = parse_evaluation(self, runs[-1][-1], item)
            else:
                node_type = Hadamard if item.kind == "ODOT" else KroneckerProduct
                right = self._parse_nested_product(item, cursor, should_stop)
                right_factors = right.get_children() if type(right) is node_type else [right]
                return node_type((_join_runs(runs, offset), *right_factors))
        return _join_runs(runs, offset)

    def _reject_overloaded_operator(self, cursor: Cursor) -> None:
        """Raise if the operator at `cursor` is a composition, a convolution or a cross product."""
        operator, left, right = cursor.current, cursor.row[cursor.position - 1], cursor.peek(1)
        if right is None or left.kind not in NAME_KINDS or right.kind not in NAME_KINDS:
            return
        if operator.text == "×":
            is_overloaded = all(item.font == "bold" and item.text.islower() for item in (left, right))
        else:
            is_overloaded = self.symbols.is_function(left) and self.symbols.is_function(right)
        if is_overloaded:
            cause = f"{left.text} {operator.text} {right.text} is not an ordinary product"
            raise UnsupportedNotationError(cause, operator.offset)

    def _parse_divisor(self, cursor: Cursor, last_dividend_factor: Node, slash: Item) -> Node:
        """Parse the divisor at `cursor` after `last_dividend_factor` and `slash`: 2m in `x/2m`, but 2 in `1/2 x`."""
        if not cursor:
            raise LatexSyntaxError("it stops too early", slash.offset)
        first_kind = cursor.current.kind
        factors = [self._parse_nested_product(slash, cursor) if first_kind == "SIGN" else self.parse_factor(cursor)]
        if first_kind != "FENCE" and self.is_simple_operand(cursor.peek()):
            is_numeric_fraction = isinstance(last_dividend_factor, Number) and isinstance(factors[0], Number)
            if self.choose_interpretation("divisor extent", not is_numeric_fraction):
                while self.is_simple_operand(cursor.peek()):
                    factors.append(self.parse_factor(cursor))
        return factors[0] if len(factors) == 1 else Multiply(tuple(factors))

    def _validate_depth(self, depth: int, item: Item) -> None:
        if depth > MAX_NESTING:
            raise ParserLimitError(f"it is nested more than {MAX_NESTING} deep", item.offset)

    def _parse_nested_product(self, operator: Item, cursor: Cursor, should_stop: StopCondition | None = None) -> Node:
        if not cursor:
            raise LatexSyntaxError("it stops too early", operator.offset)
        self._depth += 1
        try:
            self._validate_depth(self._depth, operator)
            return self.parse_product(cursor, should_stop)
        finally:
            self._depth -= 1

    def parse_factor(self, cursor: Cursor) -> Node:
        """Parse the operand or prefix operator at `cursor`, with any factorial or percent sign after it."""
        start, item = cursor.position, cursor.advance()
        self._factor_count += 1
        if self._factor_count > MAX_FACTOR_COUNT:
            raise ParserLimitError(f"it has more than {MAX_FACTOR_COUNT:,} factors", item.offset)
        self._depth += 1
        try:
            self._validate_depth(self._depth, item)
            node = self._parse_operator_or_operand(item, cursor)
        except LatexSyntaxError as error:
            if not _is_self_contained(item) and not isinstance(error, ParserLimitError):
                raise UnsupportedNotationError(str(error), error.offset) from None
            if self._is_operator(item) or item.kind == "PARTIAL":
                cursor.position = len(cursor.row)
            node = self._recover_as_opaque(error, cursor.row[start : cursor.position])
        finally:
            self._depth -= 1
        while cursor and cursor.current.kind in ("FACTORIAL", "PERCENT"):
            postfix = cursor.advance()
            node = make_call("factorial", node) if postfix.kind == "FACTORIAL" else _make_percentage(node)
            node = self.apply_scripts(node, postfix.scripts)
            if cursor and cursor.current.kind == postfix.kind:
                raise UnsupportedNotationError(f"{postfix.text * 2} is not supported", postfix.offset)
        return node

    def _parse_operator_or_operand(self, item: Item, cursor: Cursor) -> Node:
        if item.kind not in ("FENCE", "LETTER") or item.text in _OPERATOR_LETTERS:
            for parse_operator in _OPERATOR_PARSERS:
                if node := parse_operator(self, item, cursor):
                    return node
        match item.kind:
            case "LETTER" | "WORD" | "TEXT" | "DIFFERENTIAL":
                return parse_name(self, item, cursor)
            case "NUMBER":
                return self._parse_number(item, cursor)
            case "FENCE":
                return parse_fence(self, item)
            case "ENVIRONMENT":
                return parse_environment(self, item)
            case "INTEGRAL_TERM":
                return parse_integral(self, item)
            case "COMMAND" if item.text == "brace":  # its scripts are comments
                return self.parse_expression(item.arguments[0], item.offset)
            case "COMMAND":
                return self.apply_scripts(self._parse_command(item), item.scripts)
            case "NOT" if cursor:
                return Opaque("complement", (self.parse_factor(cursor),))
            case "UNKNOWN" if item.arguments or len(cursor.row) == 1:
                return self._recover_as_opaque(_make_unexpected_item_error(item), [item])
            case "UNKNOWN" if is_fence(cursor.peek(), "()", "[]") and cursor.position == 1:  # a call, not an operator
                return self._recover_as_opaque(_make_unexpected_item_error(item), [item, cursor.advance()])
            case "ELLIPSIS":
                return ELLIPSIS
        raise _make_unexpected_item_error(item)

    def _parse_command(self, item: Item) -> Node:
        if item.text == "binom":
            return parse_binomial(self, item.arguments[0], item.arguments[1], item.offset)
        if item.text not in ("frac", "sqrt", "bar"):
            raise UnsupportedNotationError(f"the {item.text} over an expression is not supported", item.offset)
        first, *rest = self.parse_list(item.arguments, item.offset)
        if item.text == "frac":
            return Quotient(first, rest[0])
        if item.text == "bar":
            return Mean(first)
        return Power(first, Quotient(ONE, rest[0])) if rest else make_call("sqrt", first)

    def _parse_number(self, item: Item, cursor: Cursor) -> Node:
        if len(item.text) > MAX_DIGIT_COUNT:
            raise ParserLimitError(f"a number has more than {MAX_DIGIT_COUNT} digits", item.offset)
        digits = item.text.rstrip("…")
        if digits.isdecimal():
            number = Number(Fraction(int(digits)))
        else:  # before an ellipsis, the digits are either rounded or truncated
            is_truncated = digits != item.text and self.choose_interpretation("truncated decimal", False)
            number = Number(Fraction(digits + "5" if is_truncated else digits), digits)
        if _is_mixed_number(item, cursor.peek()) and self.choose_interpretation("mixed number", False):
            return Add((number, self.parse_factor(cursor)))
        has_shape_subscript = digits == "0"  # the zero matrix 0_{mn}
        return self.apply_scripts(number, item.get_scripts_except("_") if has_shape_subscript else item.scripts)

    def apply_scripts(self, node: Node, scripts: Sequence[Script]) -> Node:
        """Return `node` with the subscripts, superscripts and primes in `scripts` applied in order."""
        for mark, row in scripts:
            if mark == "_":
                node = self._apply_subscript(node, row)
            elif mark == "^":
                node = self._apply_superscript(node, row)
            elif self.symbols.prime_is_transpose or _looks_like_array(node):
                node = _make_transpose(node)
            else:
                node = _apply_prime(node)
        return node

    def _apply_subscript(self, node: Node, subscript: Row) -> Node:
        """Return the element of `node` that `subscript` selects, or its value where the subscript's equation holds."""
        if contains_kind(subscript, "RELATION"):
            return parse_evaluation(self, node, Item("MID", "|", subscript[0].offset, (), [Script("_", subscript)]))
        if any(item.text == "×" for item in subscript):  # it states the shape
            return node
        indices = split_row(subscript, "COMMA")
        if len(indices) == 1 and all(item.kind in ("LETTER", "NUMBER") for item in subscript):
            indices = [[item] for item in subscript]
        return Indexed(node, self.parse_list(indices, subscript[0].offset))

    def _apply_superscript(self, node: Node, superscript: Row) -> Node:
        first = superscript[0]
        if is_transpose_mark(superscript):
            return _make_transpose(node)
        if first.text == "-" and is_transpose_mark(superscript[1:]):
            return Transpose(Power(node, MINUS_ONE))
        if first.kind == "ODOT":
            if len(superscript) == 1 and isinstance(node, Number):  # degrees
                return Quotient(Multiply((node, PI)), make_number(180))
            return make_call("power", node, self.parse_expression(superscript[1:], first.offset))
        if len(superscript) == 1:
            if first.text in ("c", r"\complement") and _looks_like_event(node):
                return Opaque("complement", (node,))
            is_decoration = first.is_command("bar") or first.accent == "bar" or first.kind == "UNKNOWN"
            if is_decoration or first.kind in ("SIGN", "TIMES") or (first.text == "H" and _looks_like_array(node)):
                cause = f"the superscript {get_row_text(superscript)[:30]} is not an exponent"
                raise UnsupportedNotationError(cause, first.offset)
        return Power(node, self.parse_expression(superscript))


def _make_unexpected_item_error(item: Item) -> UnsupportedNotationError:
    if item.kind == "INTEGRAL":
        return UnsupportedNotationError("an integral has no differential", item.offset)
    if item.kind in ("UNKNOWN", "UNKNOWN_OPERATOR"):
        spelling = item.text if item.kind == "UNKNOWN" else f"\\{item.text}"
        return UnsupportedNotationError(f"{spelling[:30]} is not notation that derive knows", item.offset)
    return UnsupportedNotationError(f"{item.text or item.kind.lower()} is out of place", item.offset)


def _is_self_contained(item: Item) -> bool:
    """Return whether the extent of the factor that starts with `item` is known even if it cannot be parsed."""
    return item.kind in NAME_KINDS or item.kind in ("FENCE", "ENVIRONMENT", "COMMAND", "INTEGRAL_TERM", "BIG_OPERATOR")


def _join_runs(runs: list[list[Node]], offset: int) -> Node:
    if not runs[-1]:
        raise LatexSyntaxError("it stops too early", offset)
    if len(runs) == 1 and len(runs[0]) == 1:
        return runs[0][0]
    if ELLIPSIS in (factors := [factor for run in runs for factor in run]):
        return make_product(expand_ellipses(factors, Product, offset))
    parts = [run[0] if len(run) == 1 else Multiply(tuple(run)) for run in runs]
    return parts[0] if len(parts) == 1 else DotProduct(tuple(parts))


def _apply_sign(sign: Item, operand: Node) -> Node:
    if sign.text in ("±", "∓"):
        return PlusMinus(operand, is_inverted=sign.text == "∓")
    return Negate(operand) if sign.text == "-" else operand


def _make_transpose(node: Node) -> Node:
    return node if isinstance(node, TupleLiteral) else Transpose(node)


def _apply_prime(node: Node) -> Node:
    """Return the primed symbol if `node` is a symbol or its element, and otherwise the derivative of `node`."""
    match node:
        case Symbol():
            return replace(node, text=f"{node.text}′")
        case Indexed(Symbol() as base, indices, is_superscript):
            return Indexed(_apply_prime(base), indices, is_superscript)
    return Derivative(node, (UNSPECIFIED,))


def _looks_like_array(node: Node) -> bool:
    if isinstance(node, TupleLiteral | Matrix):
        return True
    return any(symbol.font == "bold" or symbol.text in ("X", "A", "W", "B") for symbol in get_free_symbols(node))


def _looks_like_event(node: Node) -> bool:
    base = node.base if isinstance(node, Indexed) else node
    return isinstance(base, Opaque) or (isinstance(base, Symbol) and base.text[0] in "ABCDEFS")


def _is_mixed_number(integer: Item, fraction: Item | None) -> bool:
    if fraction is None or not fraction.is_command("frac") or integer.scripts or fraction.scripts:
        return False
    return all(text.isdigit() for text in (integer.text, *map(get_row_text, fraction.arguments)))


def _make_percentage(node: Node) -> Node:
    if not isinstance(node, Number):
        return Quotient(node, make_number(100))
    decimal_count = len(node.literal.partition(".")[2]) + 2
    return Number(node.value / 100, f"{float(node.value / 100):.{decimal_count}f}")
