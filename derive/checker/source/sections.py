"""Parses segments into sections of statements.

A section is parsed in two passes: the first builds syntax trees and the symbol table, and the second interprets them.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from derive.checker.source.labels import DisplayRows, find_references, get_outer_label
from derive.checker.source.segments import Segment
from derive.checker.source.spans import find_relation_spans
from derive.checker.source.statements import Section, Side, Statement
from derive.expression.nodes import Node
from derive.parsing.latex.errors import LatexSyntaxError
from derive.parsing.latex.expression_parser import ExpressionParser
from derive.parsing.latex.items import Row, is_single_name
from derive.parsing.latex.lexer import find_multiletter_names, tokenize
from derive.parsing.latex.relation_splitter import Chain, find_text_identifiers, split_chains
from derive.parsing.latex.symbol_table import SymbolTable
from derive.parsing.latex.syntax_tree import build_syntax_tree
from derive.parsing.latex.tokens import Token

MAX_CONTEXT_LENGTH = 600  # characters of prose kept on each side of a statement
MAX_ALTERNATIVE_COUNT = 7  # per side: every combination of three ambiguities

_MARKUP = re.compile(
    r"\]\([^()\s]*\)|\\(?:begin|end|label)\{[^{}]*\}|\\[a-zA-Z]+(\{(eq|sec|fig):[^{}]*\})?|</?\w+>|[*_\[\]{}~]"
)
_PARAGRAPH_BREAK = re.compile(r"\n[ \t>]*\n\s*|\n[ \t>]*(?=(?:[-*+]|\d+[.)]) )|\\item\b|\\par\b")
_CONDITION_IN_TEXT = re.compile(r"(?:\bif |若|如果|假设|假定)([^=\u4e00-\u9fff]+=[^=\u4e00-\u9fff]+)$")
_SIGMOID_WORDS = re.compile(r"sigmoid|logistic|对数几率|逻辑")
_FUNCTION_INTRODUCTION = re.compile(r"(?:function|函数)[\s,]*$")
_SEPARATOR_TEXT = {"ROW_BREAK": "\n", "GAP": "\t", "AMPERSAND": "\t"}
type _StatementFactory = Callable[..., Statement]

_SIGN_ALIASES = {"down": "->", "up": "->"}


@dataclass(slots=True)
class _Draft:
    """A statement after the first pass. `make_statement` still needs the sides and the prose."""

    make_statement: _StatementFactory
    chain: Chain
    rows: list[Row | LatexSyntaxError]
    signs: tuple[str, ...] = ()
    before: str = ""


def parse_sections(segments: Sequence[Segment]) -> list[Section]:
    """Return the sections of a document. `Statement.segment_index` is an index into `segments`."""
    return list(_SectionBuilder(segments).iterate_sections())


class _SectionBuilder:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.multiletter_names = find_multiletter_names(segment.text for segment in segments if segment.is_math)
        self.text_identifiers: set[str] = set()
        self.drafts: list[_Draft] = []
        self.mentions: dict[str, _Draft] = {}  # by text: formulas such as $x$, which recur and are lexed once
        self.prose: list[str] = []  # since the last statement
        self.environments: list[str] = []
        self.paragraph_index = 0
        self.is_ignoring = False
        self.carried_sign: Token | None = None
        self.previous_symbols = SymbolTable()

    def iterate_sections(self) -> Iterator[Section]:
        heading, level = "", 0
        for index, segment in enumerate(self.segments):
            if segment.kind == "heading":
                if self.drafts:
                    yield self._finish_section(heading, level)
                heading, level = segment.text, segment.level
                self.paragraph_index += 1
            elif segment.is_math:
                self._add_formula(index)
            else:
                self._add_text(segment)
        yield self._finish_section(heading, level)

    def _add_text(self, segment: Segment) -> None:
        if segment.kind == "prose":
            self.paragraph_index += len(_PARAGRAPH_BREAK.findall(segment.text))
            text = _MARKUP.sub("", segment.text)
            if text.lstrip()[:1].isupper():  # a capital after a formula starts a sentence
                self.prose.append(". ")
            self.prose.append(text.lower())
        elif segment.kind == "ignore":
            self.is_ignoring = True
        elif segment.kind in ("begin", "end", "heading_end"):
            self.paragraph_index += 1
            self.prose.append("\n\n")
            if segment.kind == "begin":
                self.environments.append(segment.text)
            elif segment.kind == "end" and self.environments:
                self.environments.pop()

    def _add_formula(self, segment_index: int) -> None:
        segment = self.segments[segment_index]
        template = partial(
            Statement,
            signs=(),
            locations=(),
            segment_index=segment_index,
            is_inline=segment.kind == "inline",
            paragraph_index=self.paragraph_index,
            environment=next(filter(None, reversed(self.environments)), ""),
            is_ignored=not segment.is_assumed and (self.is_ignoring or "derive: ignore" in segment.text),
            is_assumed=segment.is_assumed,
        )
        has_relation = False
        for part in self._split_formula(segment_index, template):
            if isinstance(part, str):
                self.prose.append(part)
            else:
                part.before = self._take_prose()[-MAX_CONTEXT_LENGTH:]
                self.drafts.append(part)
                has_relation |= bool(part.signs)
        if has_relation and not segment.is_assumed:
            self.is_ignoring = False

    def _take_prose(self) -> str:
        text = "".join(self.prose)
        self.prose.clear()
        return text

    def _split_formula(self, segment_index: int, template: _StatementFactory) -> Iterator[_Draft | str]:
        """Yield the statements of the formula at `segment_index`, built by `template`, and the prose between them."""
        segment = self.segments[segment_index]
        if self.carried_sign is None and (mention := self.mentions.get(segment.text)):
            yield _Draft(
                partial(template, location=segment.get_location(mention.chain.offset)), mention.chain, mention.rows
            )
            return
        if segment.detail:  # macro expansion failed
            if (offset := segment.text.find("=")) >= 0:
                error = LatexSyntaxError(segment.detail, offset)
                chain = Chain([[], []], [Token("RELATION", "=", offset)])
                draft = _make_draft(segment, template, chain, DisplayRows("", ()), None)
                yield replace(draft, rows=[error, error])
            return
        tokens = tokenize(segment.text, self.multiletter_names)
        self.text_identifiers.update(find_text_identifiers(tokens))
        rows = DisplayRows(segment.text, tokens, get_outer_label(self.segments, segment_index))
        parts = split_chains(tokens, self.text_identifiers)
        self._carry_sign(parts, segment_index)
        for index, part in enumerate(parts):
            if isinstance(part, Token):
                yield from _parse_condition_in_text(segment, template, part)
                yield _SEPARATOR_TEXT.get(part.kind) or f" {part.text.lower()} "
            elif not part.signs and all(
                token.kind in ("NUMBER", "UNARY", "LBRACE", "RBRACE") for token in part.sides[0]
            ):
                yield f" {''.join(token.text for token in part.sides[0] if token.kind == 'NUMBER')} "
            else:
                following = parts[index + 1] if index + 1 < len(parts) else None
                separator = following if isinstance(following, Token) else None
                spans = find_relation_spans(segment.text, part, separator, is_first=index == 0) if part.signs else ()
                previous_kinds = (getattr(other, "kind", "") for other in reversed(parts[max(index - 3, 0) : index]))
                follows_text = next((kind for kind in previous_kinds if kind != "AMPERSAND"), "") == "TEXT"
                positioned = partial(template, spans=tuple(spans), follows_text=follows_text)
                draft = _make_draft(segment, positioned, part, rows, separator)
                if len(parts) == 1 and not part.signs and self.carried_sign is None:
                    self.mentions[segment.text] = draft
                yield draft

    def _carry_sign(self, parts: list[Chain | Token], segment_index: int) -> None:
        """Move a sign that ends the `parts` of display `segment_index` to the next display, as in `$$a =$$ $$b$$`."""
        chains = [part for part in parts if isinstance(part, Chain)]
        sign, self.carried_sign = self.carried_sign, None
        if sign and chains and chains[0].sides[0]:
            offset = chains[0].offset
            chains[0].signs.insert(0, replace(sign, offset=offset, span=(0, 0)))
            chains[0].sides.insert(0, [])
        following = self.segments[segment_index + 1 : segment_index + 3]
        next_kind = next((segment.kind for segment in following if segment.text.strip()), None)
        if chains and next_kind == "display" and not chains[-1].sides[-1] and any(chains[-1].sides):
            chains[-1].sides.pop()
            self.carried_sign = chains[-1].signs.pop()

    def _finish_section(self, heading: str, level: int) -> Section:
        drafts, self.drafts = self.drafts, []
        afters = [*(draft.before for draft in drafts[1:]), self._take_prose()[:MAX_CONTEXT_LENGTH]]
        symbols = SymbolTable()
        for draft, after in zip(drafts, afters, strict=False):
            rows = [[] if isinstance(row, LatexSyntaxError) else row for row in draft.rows]
            symbols.record_chain(rows, draft.signs)
            if _SIGMOID_WORDS.search(draft.before) or _SIGMOID_WORDS.search(after):
                symbols.called.add("sigma")
            if len(rows) == 1 and is_single_name(rows[0]) and _FUNCTION_INTRODUCTION.search(draft.before[-20:]):
                symbols.called.add(rows[0][0].symbol_key)
        symbols.inherit(self.previous_symbols)
        self.previous_symbols = symbols
        statements = []
        lead = ""
        sides_by_chain: dict[int, tuple[Side | None, ...]] = {}  # by identity, since repeated mentions share a chain
        for draft, after in zip(drafts, afters, strict=False):
            lead = (lead + draft.before)[-MAX_CONTEXT_LENGTH:]
            if (sides := sides_by_chain.get(id(draft.chain))) is None:
                sides = tuple(_parse_side(draft, index, symbols) for index in range(len(draft.rows)))
                sides_by_chain[id(draft.chain)] = sides
            statements.append(draft.make_statement(sides=sides, before=draft.before, after=after, lead=lead))
            lead = "" if draft.signs else f"{lead} ¤ "
        return Section(symbols, tuple(statements), heading, level)


def _make_draft(
    segment: Segment, template: _StatementFactory, chain: Chain, rows: DisplayRows, separator: Token | None
) -> _Draft:
    """Return the `template` draft of `chain` in `rows`, which `separator` follows in the formula `segment`."""
    syntax_trees = [_try_build_syntax_tree(side) for side in chain.sides]
    location = segment.get_location(chain.offset)
    if not chain.signs:
        return _Draft(partial(template, location=location), chain, syntax_trees)
    annotations = [sign.annotation for sign in chain.signs]
    if separator and separator.kind != "ROW_BREAK" and not annotations[-1]:
        annotations[-1] = rows.get_justification(separator.offset)
    sign_labels = tuple(
        rows.get_labels(sign.offset, (side[-1] if side else sign).offset)
        for sign, side in zip(chain.signs, chain.sides[1:], strict=True)
    )
    signs = tuple(_SIGN_ALIASES.get(sign.text, sign.text) for sign in chain.signs)
    make_statement = partial(
        template,
        signs=signs,
        locations=tuple(segment.get_location(sign.offset) for sign in chain.signs),
        location=location,
        annotations=tuple(annotations),
        references=tuple(find_references(annotation) if annotation else () for annotation in annotations),
        sign_labels=sign_labels,
        labels=tuple(dict.fromkeys(label for labels in sign_labels for label in labels)),
    )
    return _Draft(make_statement, chain, syntax_trees, signs)


def _parse_condition_in_text(segment: Segment, template: _StatementFactory, token: Token) -> Iterator[_Draft | str]:
    r"""Yield "if" and the `template` draft of the equation in a `token` of `segment` like `\text{if sum(y) = 1}`."""
    if token.kind != "TEXT" or not (condition := _CONDITION_IN_TEXT.search(token.text)):
        return
    text = segment.slice_text("inline", token.offset + condition.start(1), token.offset + condition.end(1))
    for chain in split_chains(tokenize(condition[1]), ()):
        if isinstance(chain, Chain) and [sign.text for sign in chain.signs] == ["="]:
            yield " if "
            yield _make_draft(text, partial(template, is_inline=True), chain, DisplayRows("", ()), None)


def _try_build_syntax_tree(tokens: list[Token]) -> Row | LatexSyntaxError:
    try:
        return build_syntax_tree(tokens)
    except LatexSyntaxError as error:
        return error


def _make_unparsed_side(error: LatexSyntaxError) -> Side:
    return Side(None, str(error), is_malformed=type(error) is LatexSyntaxError)


def _parse_side(draft: _Draft, index: int, symbols: SymbolTable) -> Side | None:
    """Parse side `index` of `draft` and its alternatives with `symbols`. Return None for an empty first side."""
    row = draft.rows[index]
    if isinstance(row, LatexSyntaxError):
        return _make_unparsed_side(row)
    if not row:
        return Side(None, "one side is empty", is_malformed=True) if index else None
    sign = draft.signs[index - 1] if index else "in" if row[0].symbol_key == "blackboard R" else ""
    parser = ExpressionParser(symbols)
    try:
        node = parser.parse_side(row, sign)
    except LatexSyntaxError as error:
        return _make_unparsed_side(error)
    alternatives, is_exhaustive = _find_alternatives(row, sign, symbols, parser.ambiguities)
    tokens = draft.chain.sides[index]
    return Side(
        node,
        str(parser.errors[0]) if parser.errors else "",
        tuple(alternative for alternative in alternatives if alternative != node),
        frozenset(token.text for token in tokens if token.kind == "UNIT"),
        is_understood=is_exhaustive and not parser.has_guess and not any(token.is_guess for token in tokens),
    )


def _find_alternatives(row: Row, sign: str, symbols: SymbolTable, ambiguities: list[str]) -> tuple[list[Node], bool]:
    """Return the parses of `row` that invert some `ambiguities`, fewest first, and whether the list is complete.

    `sign` is the preceding relation sign, and `symbols` is the parser's symbol table.
    """
    pending = deque(frozenset([ambiguity]) for ambiguity in ambiguities)
    seen = set(pending)
    alternatives: dict[Node, None] = {}
    for _ in range(MAX_ALTERNATIVE_COUNT):
        if not pending:
            break
        inverted = pending.popleft()
        parser = ExpressionParser(symbols, inverted)
        with suppress(LatexSyntaxError):
            alternatives[parser.parse_side(row, sign)] = None
        for extended in (inverted | {ambiguity} for ambiguity in parser.ambiguities):  # one choice can reveal another
            if extended not in seen:
                seen.add(extended)
                pending.append(extended)
    return list(alternatives), not pending
