"""Parses a single formula, in LaTeX or plain notation, whose last equation is the claim."""

import re
from dataclasses import replace

from derive.checker.source.sections import parse_sections
from derive.checker.source.segments import Segment
from derive.checker.source.statements import EQUALITY_SIGNS, Section, Side, Statement
from derive.errors import InputError
from derive.expression.nodes import Relation
from derive.parsing.diagnostics import make_syntax_error, validate_length
from derive.parsing.latex.symbol_table import SymbolTable
lazy from derive.parsing.plain.parser import parse_plain

_LATEX_SYNTAX = re.compile(r"\\|[_^]\{|\$")
_PLAIN_SYNTAX = re.compile(r"\w\*|[a-z]{3}\(|\[")
_PLAIN_SIGN = re.compile(r"<=|>=|!=|==|[=<>~≈∈≤≥≠]|\bin\b")
_STATEMENT_SEPARATOR = re.compile(r"[;\n]")
_INEQUALITY_SIGNS = ("<", "<=", ">", ">=")
_REMEDY = 'An equation looks like: "(a + b)^2 = a^2 + 2*a*b + b^2"'


def parse_equation(segment: Segment) -> Section:
    """Return the statements of the formula `segment`: the last equation asserted, and the other relations assumed.

    With no equation, the last inequality is asserted. Raise `InputError` if the formula is malformed or has neither.
    """
    validate_length(segment.source.text)
    section = _parse_any_notation(segment)
    statements = section.statements
    for signs in (EQUALITY_SIGNS, _INEQUALITY_SIGNS):
        if indices := [index for index, statement in enumerate(statements) if set(statement.signs) & set(signs)]:
            break
    else:
        raise InputError("it has no equals sign", _REMEDY, location="equation")
    marked = tuple(
        replace(statement, is_asserted=True) if index == indices[-1] else replace(statement, is_assumed=True)
        for index, statement in enumerate(statements)
    )
    return replace(section, statements=marked)


def _parse_any_notation(segment: Segment) -> Section:
    text = segment.source.text
    if _LATEX_SYNTAX.search(text):
        return _parse_latex_section(segment)
    try:
        return _parse_plain_section(segment)
    except InputError as plain_error:
        if _PLAIN_SYNTAX.search(text):
            raise
        try:
            return _parse_latex_section(segment)  # 2ab, with no operator between the factors
        except InputError:
            raise plain_error from None


def _parse_latex_section(segment: Segment) -> Section:
    [section] = parse_sections([segment])
    source = segment.source
    for statement in section.statements:
        for side, location in zip(statement.sides, (*statement.locations[:1], *statement.locations), strict=False):
            if side and side.is_malformed:
                raise make_syntax_error(source.text, source.get_offset(location), side.error, _REMEDY)
    return section


def _parse_plain_section(segment: Segment) -> Section:
    source = segment.source
    signs = list(_PLAIN_SIGN.finditer(source.text))
    equality_offsets = (sign.start() for sign in signs if sign[0] in ("=", "==", "≈"))
    other_offsets = (sign.start() for sign in signs if sign[0] not in ("=", "==", "≈"))
    statements: list[Statement] = []
    offset = 0
    for node in parse_plain(source.text):
        if not isinstance(node, Relation):
            continue
        previous_offset = offset
        offset = next(equality_offsets if node.operator in EQUALITY_SIGNS else other_offsets, 0)
        location = source.get_location(offset)
        last_side = statements[-1].sides[-1] if statements else None
        is_separated = _STATEMENT_SEPARATOR.search(source.text, previous_offset, offset)
        if last_side and last_side.node == node.left and not is_separated:  # the next link of one chain
            chain = statements.pop()
        else:
            chain = Statement((Side(node.left),), (), (), location, before="\n")
        statements.append(
            replace(
                chain,
                sides=(*chain.sides, Side(node.right)),
                signs=(*chain.signs, node.operator),
                locations=(*chain.locations, location),
                annotations=(*chain.annotations, ""),
                references=(*chain.references, ()),
                sign_labels=(*chain.sign_labels, ()),
            )
        )
    return Section(SymbolTable(variables={"e"}), tuple(statements))
