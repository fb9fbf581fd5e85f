"""Numeric literals such as 1,250 or 1e-3 or 0.333..., and the unit that follows one."""

import re
from typing import NamedTuple

_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:(?:,(?=0[0-9]{2})|\{,\}|\\,|,\\!)[0-9]{3})+(?:\.[0-9]+)?(?![0-9])")
_COMMA_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?(?![0-9])")
_DECIMAL_COMMA = re.compile(r"[0-9]+(?:(?P<braced>\{,\})|,)[0-9]+(?![0-9,])(?(braced)|(?!\s?(?:<|\\l[et])))")
_SCIENTIFIC = re.compile(r"(?:1|[0-9]+\.[0-9]+|[2-9](?=[eE]-0?[3-9]))[eE][-+][0-9]{1,2}(?![0-9.a-z])")
_PLAIN = re.compile(r"[0-9]*\.[0-9]+(?P<ellipsis>\s?(?:\\[lc]?dots\b|\.\.\.|…)(?!\s?[-+]))?|[0-9]+")

_UNIT_NAME = (
    r"(?:[kMGmcµμ]?(?:m|g|s|V|A|W|J|N|L|Hz|Pa|mol|eV|Wh|\\Omega|Ω)"
    r"|K|h|hr|min|lb|lbs|ft|rad|dB|bits?|nats?|years?|days?)"
)
_POWER = r"(?:\^\{?-?[1-3]\}?)?"
_SPACE = r"(?:\\[,; :]|~| )"
_UNIT = re.compile(
    rf"{_SPACE}{{0,3}}(?:\\(?:text|mathrm|textrm)\s?"
    rf"(?:\{{{_SPACE}?{_UNIT_NAME}{_POWER}(?:(?:/|\\cdot |{_SPACE}){_UNIT_NAME}{_POWER})*\}}"
    rf"|{_UNIT_NAME}\b)|(?<=[,; ~])\\Omega){_POWER}(?:/\\(?:text|mathrm)\{{{_UNIT_NAME}\}}{_POWER})?(?![(_^a-zA-Z])"
)


class NumericLiteral(NamedTuple):
    """`digits` has no grouping, and ends in … if the literal is truncated. `unit` may be empty."""

    digits: str
    unit: str
    end: int


def scan_numeric_literal(source: str, start: int, *, may_be_list_item: bool) -> NumericLiteral:
    """Return the literal at `start` of `source`. If `may_be_list_item`, a bare comma ends it."""
    if match := _GROUPED.match(source, start) or (not may_be_list_item and _COMMA_GROUPED.match(source, start)):
        digits = re.sub(r"[^0-9.]", "", match[0])
    elif (match := _DECIMAL_COMMA.match(source, start)) and (match["braced"] or not may_be_list_item):
        digits = re.sub(r"\D+", ".", match[0])
    elif match := _SCIENTIFIC.match(source, start):
        digits = match[0].lower()
    else:
        match = _PLAIN.match(source, start)
        assert match is not None
        digits = match[0].removesuffix(match["ellipsis"]) + "…" if match["ellipsis"] else match[0]
    if unit := _UNIT.match(source, match.end()):
        return NumericLiteral(digits, re.sub(r"\\(?:text|mathrm)\w*|\W", "", unit[0]), unit.end())
    return NumericLiteral(digits, "", match.end())
