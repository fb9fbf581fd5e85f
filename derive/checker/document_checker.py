"""Reads a document in order: classifies each relation, verifies the claims, and threads the environment through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from derive.checker.claim_verifier import Attempt, SearchResult, search_interpretations
from derive.checker.classification.declarations import classify_mention, classify_statement
from derive.checker.classification.heads import get_defined_symbol
from derive.checker.classification.link import Chain, Link
from derive.checker.classification.predicates import spells_out_mean
from derive.checker.classification.roles import (
    AssumptionRole,
    Basis,
    ClaimRole,
    DefinitionRole,
    Objective,
    Remark,
    Role,
    StationarityCondition,
    UnresolvedDefinition,
    Update,
)
from derive.checker.classification.rules import classify_link
from derive.checker.environment import Environment
from derive.checker.events import ChainEnd, ClaimVerdict, Event, SectionStart, StatementStart
from derive.checker.hypotheses.base import ClaimTask
from derive.checker.prose.cues import has_cue, has_words
from derive.checker.prose.declarations import extract_declarations
from derive.checker.prose.features import ProseFeatures, extract_features
from derive.checker.prose.statement_order import order_statements
from derive.checker.random_variables.prose import extract_random_facts
from derive.checker.results import Claim, ClassifiedRelation, Finding, Report, make_reason
from derive.checker.source.segments import Location
from derive.checker.source.statements import EQUALITY_SIGNS, Section, Side, Statement
from derive.checker.transitions import apply_role
from derive.checker.verdicts import decide_verdict
from derive.expression.nodes import Indexed, Mean, Node, Relation, Symbol, make_equation
from derive.garbage_collection import defer_collection
from derive.parsing.latex.ellipses import ELLIPSIS


@defer_collection()
def check_sections(sections: Iterable[Section]) -> Report:
    """Return a finding for each claim in `sections`, and the role of each other relation."""
    reader = _DocumentReader()
    for section in sections:
        reader.read_section(section)
    claims = sorted(reader.claims, key=lambda claim: (claim.segment_index, claim.location.line, claim.location.column))
    relations = sorted(reader.relations, key=lambda r: (r.segment_index, r.location.line, r.location.column))
    return Report(tuple(claims), tuple(relations))


class _DocumentReader:
    def __init__(self) -> None:
        self.environment = Environment()
        self.claims: list[Claim] = []
        self.relations: list[ClassifiedRelation] = []
        self.open_chain: Chain | None = None  # what a row that starts with a sign continues
        self.aside: Chain | None = None  # a definition made in passing since then, which it may continue instead

    def apply(self, role: Role | Event, location: Location | None = None) -> None:
        self.environment = apply_role(self.environment, role, location)

    @contextmanager
    def _isolate_errors(self, statement: Statement) -> Iterator[None]:
        """Report an internal error as an unchecked claim at `statement`, so that the rest is still judged."""
        try:
            yield
        except Exception as error:
            finding = report_internal_error(error)
            self.claims.append(Claim(statement.location, statement.segment_index, None, None, finding))

    def read_section(self, section: Section) -> None:
        """Classify and verify the statements of `section`."""
        statements = section.statements
        if not statements:
            return
        self.apply(SectionStart(section))
        features, declarations = extract_features(statements), extract_declarations(statements)
        random_facts: Mapping[int, Sequence[Relation]] = {}
        with self._isolate_errors(statements[0]):
            random_facts = extract_random_facts(statements)
        for index in order_statements(statements):
            declared = tuple(declarations.get(index, ())), tuple(random_facts.get(index, ()))
            with self._isolate_errors(statements[index]):
                self.apply(StatementStart(statements[index], features[index], *declared))
                self._read_statement(statements, index, features[index])

    def _read_statement(self, statements: Sequence[Statement], index: int, features: ProseFeatures) -> None:
        statement = statements[index]
        if not statement.signs:
            self._record_mention(statement)
        elif role := classify_statement(self.environment, statements, index):
            self.apply(role, statement.location)
            self.relations.append(_describe_statement(statement, role.name))
        else:
            self._read_chain(statement, features, _collect_preceding_operands(statements, index))

    def _record_mention(self, statement: Statement) -> None:
        side = statement.sides[0]
        if side is None or isinstance(classify_mention(statement), AssumptionRole):
            return
        chain = Chain(side, side)
        if self.open_chain and (statement.is_inline or isinstance(side.node, Symbol | Indexed | Mean)):
            self.aside = chain
        else:
            self.open_chain, self.aside = chain, None

    def _resume_chain(self, statement: Statement) -> Chain:
        is_adjacent = not has_words(statement.lead)
        chain = (self.aside if is_adjacent and self.aside else self.open_chain) or Chain(Side(None), Side(None))
        other = next((other.last for other in (self.open_chain, self.aside) if other and other is not chain), None)
        words = statement.before.rpartition("\n")[2]
        has_subject = statement.follows_text or (statement.is_inline and has_words(words))
        is_uncertain = (has_subject and not has_cue("continuation", words)) or has_cue("quantity_name", words)
        return replace(chain, other_left=other, continues_aside=chain is self.aside, is_left_uncertain=is_uncertain)

    def _read_chain(self, statement: Statement, features: ProseFeatures, operands: tuple[Node, ...]) -> None:
        first = statement.sides[0]
        chain = Chain(first, first) if first else self._resume_chain(statement)
        for position, (sign, side) in enumerate(zip(statement.signs, statement.sides[1:], strict=True)):
            assert side is not None
            if sign == "->":  # an arrow between two equations
                self._end_chain(chain, statement, features)
                chain, features = Chain(side, side), replace(features, is_consequence=True, is_assumed=False)
            else:
                chain = self._read_link(
                    Link(self.environment, chain, sign, side, features, statement, position, operands)
                )
        self._end_chain(chain, statement, features)
        if chain.has_equality or chain.updated_symbol or not statement.is_inline:
            is_definition = (
                features.is_definition or features.is_assumed or statement.is_inline or not chain.has_equality
            )
            if first and len(statement.signs) == 1 and not chain.has_claim and is_definition and self.open_chain:
                self.aside = chain
            else:
                self.open_chain, self.aside = chain, None

    def _end_chain(self, chain: Chain, statement: Statement, features: ProseFeatures) -> None:
        if chain.has_equality:
            self.apply(ChainEnd(chain, statement, features))

    def _read_link(self, link: Link) -> Chain:
        """Give `link` its best role, and return its chain with that link added."""
        try:
            role, search, finding = _resolve_role(link)
        except RecursionError:
            role, search, finding = None, None, Finding("unchecked", make_reason("too_deep"))
        except Exception as error:  # one claim must not cost the verdicts of the others
            role, search, finding = None, None, report_internal_error(error)
        location, segment_index = link.location, link.statement.segment_index
        if finding is None:
            assert role is not None and not isinstance(role, ClaimRole)
            self.apply(role, location)
            relation = link.relation if link.is_parsed else None
            self.relations.append(ClassifiedRelation(location, segment_index, role.name, relation))
            return _extend_chain(link, role, None, None)
        success = search.success if search and finding.is_confirmed else None
        left, right = link.chain.last.node, link.right_side.node
        if success and isinstance(role, ClaimRole) and not role.reading:
            left, right = success.interpretation.claim.reading.left, success.interpretation.claim.reading.right
        sign = "=" if link.sign in EQUALITY_SIGNS else link.sign
        self.claims.append(Claim(location, segment_index, left, right, finding, sign))
        premises = success.interpretation.premises if success else None
        if role:
            self.apply(ClaimVerdict(link, finding, premises))
        if isinstance(role, ClaimRole) and role.sequel:
            self.apply(role.sequel, location)
        return _extend_chain(link, role, finding, success)


def report_internal_error(error: Exception) -> Finding:
    """Return the finding for a claim whose check raised `error`."""
    return Finding("unchecked", make_reason("internal_error", cause=f"{type(error).__name__}: {error}"))


def _resolve_role(link: Link) -> tuple[Role, SearchResult | None, Finding | None]:
    """Return the cheapest role of `link` that stands, with its search and finding if it is a claim."""
    for candidate in classify_link(link):
        role = candidate.role
        if not isinstance(role, ClaimRole):
            return role, None, None
        if not link.is_parsed or (isinstance(role.sequel, Objective) and not role.reading):
            return role, None, Finding("unchecked", role.reason)
        search = search_interpretations(ClaimTask(link, role))
        finding = decide_verdict(search)
        if (
            finding.is_confirmed
            and any(spells_out_mean(*pair) for pair in ((link.left, link.right), (link.right, link.left)))
            and link.is_opening
        ):
            return Remark("definition"), None, None
        if finding.verdict != "unchecked" or not role.is_provisional:
            return role, search, finding
    raise AssertionError("the last candidate of a link must not be provisional")


def _extend_chain(link: Link, role: Role | None, finding: Finding | None, success: Attempt | None) -> Chain:
    chain, side = link.chain, link.right_side
    is_equality = link.sign in EQUALITY_SIGNS or link.sign == "<-"
    is_confirmed = finding is None or finding.is_confirmed
    premises = success.interpretation.premises if success else None
    needs_premises = bool(success and (premises or success.interpretation.claim.reading.rewrites))
    is_definition = isinstance(role, DefinitionRole | UnresolvedDefinition | Remark)
    defined = (
        get_defined_symbol(link.environment, link.left)
        if link.is_opening and link.is_parsed and is_definition
        else None
    )
    is_basis = isinstance(role, ClaimRole) and role.basis is Basis.STATIONARITY
    return Chain(
        head=chain.head if chain.has_equality or not is_equality else chain.last,
        last=side,
        first_right=chain.first_right or (side.node if is_equality else None),
        anchor=None if is_confirmed or not is_equality else chain.anchor or chain.last,
        symbols=chain.symbols | (link.claim.inputs if success else frozenset()),
        has_equality=chain.has_equality or is_equality,
        has_inequality=chain.has_equality
        and (chain.has_inequality or not is_equality or (link.sign == "approx" and finding is None)),
        has_proportionality=chain.has_proportionality or link.sign == "propto",
        has_claim=chain.has_claim or finding is not None,
        is_confirmed=chain.is_confirmed and is_confirmed,
        is_identity=chain.is_identity and is_confirmed and not needs_premises and not isinstance(role, AssumptionRole),
        has_failure=chain.has_failure or bool(finding and finding.verdict == "fails"),
        follows_failure=bool(finding and finding.verdict == "fails"),
        is_solving=chain.is_solving or is_basis or isinstance(role, StationarityCondition),
        defined_symbol=chain.defined_symbol or defined,
        updated_symbol=role.symbol if isinstance(role, Update) else chain.updated_symbol,
    )


def _describe_statement(statement: Statement, role_name: str) -> ClassifiedRelation:
    left, right = statement.subject, statement.sides[1].node if statement.sides[1] else None
    relation = make_equation(left, right) if left and right else None
    return ClassifiedRelation(statement.locations[0], statement.segment_index, role_name, relation)


def _collect_preceding_operands(statements: Sequence[Statement], index: int) -> tuple[Node, ...]:
    """Return the comma-separated operands before `statements[index]`: `(b, a)` for `a, b, c > 0`."""
    operands = []
    for previous_index in range(index - 1, -1, -1):
        previous, current = statements[previous_index], statements[previous_index + 1]
        is_comma_separated = previous.segment_index == current.segment_index and current.before.strip() == ","
        if previous.signs or not previous.subject or not is_comma_separated:
            break
        if previous.subject != ELLIPSIS:
            operands.append(previous.subject)
    return tuple(operands)
