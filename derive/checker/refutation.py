"""An interpretation under which a claim is false, and the evidence that this is the author's error."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

from derive.checker.claim_verifier import Attempt, SearchResult
from derive.checker.classification.heads import is_literal
from derive.checker.classification.link import Link
from derive.checker.classification.roles import ClaimRole
from derive.checker.resolution.query_builder import ElaboratedClaim
from derive.checker.stray_indices import find_stray_index_repair
from derive.expression.analysis import analyze_expression
from derive.expression.binders.summation import Sum
from derive.expression.nodes import (
    ZERO,
    Add,
    Dummy,
    Indexed,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Relation,
    Symbol,
    Transpose,
)
from derive.expression.probability_nodes import Moment
from derive.expression.traversal import count_nodes, find_nodes, get_free_symbols
from derive.verification.error_diagnosis import ErrorDiagnosis, diagnose_error, find_local_repair
from derive.verification.query import Query

_MAX_SHORT_RELATION_SIZE = 11  # nodes
_CONSERVATIVE_EDITS = frozenset({"limit", "power", "upside_down", "order", "transpose"})


class Evidence(IntEnum):
    """That a claim is an error of its author, and no misreading."""

    COUNTEREXAMPLE = auto()
    EDIT = auto()  # one edit of any kind makes it true
    CONSERVATIVE_EDIT = auto()  # one edit that neither deletes nor replaces a symbol makes it true
    LOCAL_EDIT = auto()  # one sign, number, numeric factor or stray index makes it true
    UNATTAINABLE = auto()


@dataclass(frozen=True)
class Refutation:
    """An attempt under which the claim is false."""

    search: SearchResult
    attempt: Attempt

    @property
    def link(self) -> Link:
        return self.search.task.link

    @property
    def role(self) -> ClaimRole:
        return self.search.task.role

    @property
    def claim(self) -> ElaboratedClaim:
        return self.attempt.interpretation.claim

    @property
    def query(self) -> Query:
        return self.attempt.interpretation.query

    @property
    def has_sum_over_set(self) -> bool:
        return any(isinstance(total.index, Dummy) for side in self.query.sides for total in find_nodes(side, Sum))

    @cached_property
    def diagnosis(self) -> ErrorDiagnosis:
        return diagnose_error(self.query)

    @cached_property
    def local_repair(self) -> ErrorDiagnosis | None:
        """The repair of one sign, number or stray index. Replacing a whole side that is a number repairs anything."""
        if self.attempt.outcome.status != "differ":
            return None
        if self.claim.inputs and any(
            is_literal(side) and count_nodes(side) < 5 for side in (self.link.left, self.link.right)
        ):
            return None
        if self.link.is_opening and _is_short_algebraic(self.link.relation):
            return None  # x² = x is one edit away from x = x, as many a short condition is from a triviality
        if index_repair := find_stray_index_repair(self.query):
            return index_repair
        left, right = self.claim.left_inputs, self.claim.right_inputs
        if get_free_symbols(self.link.left) and is_literal(self.link.right) and left:
            return None  # numbers that were put in from the prose have some ratio to anything
        if left - right and right - left and not self.attempt.interpretation.premises:
            return None  # no sign or number can make symbols cancel on both sides
        repair = find_local_repair(self.query)
        if repair and repair.kind == "factor" and (not self.claim.inputs or self.has_sum_over_set):
            return None  # two numbers have some ratio, and a set has some size
        if repair is None or repair.details.get("new") == ZERO or repair.details.get("old") == ZERO:
            return None  # a zero deletes a term, whatever that is
        return repair

    def has_evidence(self, required: Evidence) -> bool:
        """Return whether there is evidence of an error at the level `required`."""
        if required in (Evidence.COUNTEREXAMPLE, Evidence.UNATTAINABLE):
            return required is Evidence.COUNTEREXAMPLE
        if self.local_repair or required is Evidence.LOCAL_EDIT or is_literal(self.query.right):
            return self.local_repair is not None
        if self.diagnosis.kind == "extra_term" and find_nodes(self.diagnosis.details["term"], Moment.__args__):
            return False  # the words around it may say that the moment is zero
        if self.diagnosis.kind == "symbol" and _have_same_letter(*map(self.diagnosis.details.get, ("old", "new"))):
            return False  # b_1 may name the optimal b
        is_allowed = required is Evidence.EDIT or self.diagnosis.kind in _CONSERVATIVE_EDITS
        return is_allowed and self.diagnosis.corrected is not None


def _have_same_letter(first: Node | None, second: Node | None) -> bool:
    if not (isinstance(first, Symbol) and isinstance(second, Symbol)):
        return False
    return first.text.partition("_")[0] == second.text or second.text.partition("_")[0] == first.text


def _is_short_algebraic(relation: Relation) -> bool:
    summary = analyze_expression(relation)
    is_algebraic = summary.node_types <= {Relation, Add, Negate, Multiply, Power, Transpose, Number, Indexed, Sum}
    return is_algebraic and bool(summary.symbols) and count_nodes(relation) <= _MAX_SHORT_RELATION_SIZE
