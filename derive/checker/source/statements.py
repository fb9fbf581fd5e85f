"""The records that the front end hands to the classifier."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from derive.checker.source.segments import Location
from derive.expression.nodes import Node
from derive.parsing.latex.symbol_table import SymbolTable

__all__ = ["EQUALITY_SIGNS", "Location", "RelationSpans", "Section", "Side", "Statement"]

EQUALITY_SIGNS = ("=", ":=", "=:", "≡", "approx")
_SENTENCE_END = re.compile(r"[.。!?](?:\s|$)(?=.*\w)|。(?=.*\w)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Side:
    """One side of a relation.

    `node` is None if the side is malformed. `error` gives the cause of that, or of the first opaque atom in `node`.
    `alternatives` are the other plausible interpretations. `units` are those of its numbers, which `node` omits.
    Unless `is_understood`, part of `node` is a guess, so it may confirm a claim but never refute one.
    """

    node: Node | None
    error: str = ""
    alternatives: tuple[Node, ...] = ()
    units: frozenset[str] = frozenset()
    is_understood: bool = True
    is_malformed: bool = False  # a syntax error, as opposed to unsupported notation or an exceeded limit


class RelationSpans(NamedTuple):
    """Where the parts of one relation lie in the text of its segment. A side is None if its extent is unknown."""

    left: slice | None
    sign: slice
    right: slice | None


@dataclass(frozen=True, slots=True)
class Statement:
    """A chain such as a = b = c, or a lone expression, with the prose around it.

    `sides` has one more element than `signs`; the first is None if the chain continues an earlier one. These have one
    element per sign: `locations`; `annotations`, the text above the sign or at the end of its row; `references`, the
    equation labels cited there; and `sign_labels`, the labels of the sign's row. `labels` are those of all its rows.

    `before` and `after` are the lower-case prose up to the neighbouring statements. `lead` goes back to the previous
    statement that has a sign, with ¤ for each lone expression.
    """

    sides: tuple[Side | None, ...]
    signs: tuple[str, ...]
    locations: tuple[Location, ...]
    location: Location
    annotations: tuple[str, ...] = ()
    references: tuple[tuple[str, ...], ...] = ()
    sign_labels: tuple[tuple[str, ...], ...] = ()
    labels: tuple[str, ...] = ()
    spans: tuple[RelationSpans, ...] = ()  # one per sign, or none in plain notation
    segment_index: int = 0
    is_inline: bool = False
    paragraph_index: int = 0
    environment: str = ""  # the innermost theorem-like environment, as named in `scanner.ENVIRONMENT_NAMES`
    before: str = ""
    after: str = ""
    lead: str = ""
    follows_text: bool = False  # whether words in its own formula come directly before it
    is_ignored: bool = False  # by `derive: ignore`
    is_assumed: bool = False  # by `derive: assume`, or by preceding the last equation of a formula
    is_asserted: bool = False  # the last equation of a formula, which is a claim whatever its form

    @property
    def subject(self) -> Node | None:
        """The first side, if it was parsed."""
        return self.sides[0].node if self.sides[0] else None

    @property
    def sentence(self) -> str:
        """The last sentence of `lead`."""
        return _SENTENCE_END.split(self.lead)[-1]


@dataclass(frozen=True, slots=True)
class Section:
    """The statements between two headings. `level` is the depth of `heading`, or 0 before the first heading."""

    symbols: SymbolTable = field(default_factory=SymbolTable)
    statements: tuple[Statement, ...] = ()
    heading: str = ""
    level: int = 0
