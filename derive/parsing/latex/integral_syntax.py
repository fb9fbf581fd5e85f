r"""Pairs each integral sign with its differential, since the integrand in `\int x + 1 \, dx` has no other delimiter."""

from derive.parsing.latex.commands import FUNCTIONS
from derive.parsing.latex.errors import ParserLimitError
from derive.parsing.latex.items import NAME_KINDS, Item, Row, contains_kind, is_fence

MAX_INTEGRAL_COUNT = 20  # in one row


def group_integrals(row: Row) -> Row:
    """Return `row` with each integral as one INTEGRAL_TERM item. A sign with no differential stays as it is."""
    signs = [item for item in row if item.kind == "INTEGRAL"]
    if not signs:
        return row
    if len(signs) > MAX_INTEGRAL_COUNT:
        raise ParserLimitError(f"it has more than {MAX_INTEGRAL_COUNT} integrals", signs[0].offset)
    grouped: Row = []  # in reverse order, so that inner integrals are grouped first
    for item in reversed(row):
        if item.kind != "INTEGRAL":
            grouped.append(item)
            continue
        term, rest = _take_integral(item, grouped[::-1])
        is_outermost = item is signs[0]
        while is_outermost and term.kind == "INTEGRAL_TERM" and (end := _find_differential_end(rest, 0)):
            term, rest = _make_term(item, [term], rest[1:end]), rest[end:]  # \int f dx dy
        grouped = [*rest[::-1], term]
    return grouped[::-1]


def _make_term(sign: Item, integrand: Row, operand: Row) -> Item:
    integrand = integrand[:-1] if integrand and integrand[-1].kind == "TIMES" else integrand
    integrand = integrand or [Item("NUMBER", "1", sign.offset)]
    return Item("INTEGRAL_TERM", "int", sign.offset, (integrand, operand), sign.scripts)


def _take_integral(sign: Item, following: Row) -> tuple[Item, Row]:
    """Return the integral that `sign` starts, and the items of `following` that come after it."""
    has_upright_d = contains_kind(following, "DIFFERENTIAL")
    for index, item in enumerate(following):
        if item.kind in ("RELATION", "AMPERSAND", "ROW_BREAK"):
            break
        if (item.kind == "DIFFERENTIAL" or not has_upright_d) and (end := _find_differential_end(following, index)):
            integrand, rest = following[:index], following[end:]
            if not integrand:
                integrand, rest = _take_trailing_integrand(rest)
            return _make_term(sign, integrand, following[index + 1 : end]), rest
        if item.is_command("frac") and (operand_start := _find_final_differential(item.arguments[0])):
            numerator, denominator = item.arguments  # \int \frac{dx}{x}
            remaining = numerator[: operand_start - 1] or [Item("NUMBER", "1", item.offset)]
            is_derivative = bool(denominator) and _is_differential_sign(denominator[0])
            if not is_derivative:
                fraction = Item("COMMAND", "frac", item.offset, (remaining, denominator), item.scripts)
                return _make_term(sign, [*following[:index], fraction], numerator[operand_start:]), following[
                    index + 1 :
                ]
    return sign, following


def _take_trailing_integrand(row: Row) -> tuple[Row, Row]:
    r"""Return the f of `\int dx dy f`, where `row` follows the first differential, and the other items of `row`."""
    start = 0
    while differential_end := _find_differential_end(row, start):
        start = differential_end
    end = next((index for index in range(start, len(row)) if row[index].kind == "SIGN"), len(row))
    return row[start:end], [*row[:start], *row[end:]]


def _is_differential_sign(item: Item) -> bool:
    is_letter_d = item.kind == "LETTER" and item.symbol_key == "d"
    return (is_letter_d or item.kind == "DIFFERENTIAL") and not item.get_script("_")


def _find_differential_end(row: Row, index: int) -> int | None:
    """Return the end of the differential, such as `dx`, `d(2u)` or `dF(x)`, that starts at `index` of `row`."""
    if index + 1 >= len(row) or not _is_differential_sign(row[index]):
        return None
    operand = row[index + 1]
    if operand.kind not in (*NAME_KINDS, "UNKNOWN") and not is_fence(operand, "()", "[]"):
        return None
    if _is_differential_sign(operand):  # the first d of d dx is a variable
        return None
    if index + 2 < len(row):
        is_function = operand.kind == "WORD" and operand.text.lower() in FUNCTIONS
        is_measure = operand.text in ("F", "G", "P", "Q", "mu", "nu", "f", "g") and is_fence(row[index + 2], "()")
        if is_function or is_measure:
            return index + 3
    return index + 2


def _find_final_differential(row: Row) -> int | None:
    """Return the index of the operand of the differential with which `row` ends."""
    return len(row) - 1 if len(row) > 1 and _find_differential_end(row, len(row) - 2) else None
