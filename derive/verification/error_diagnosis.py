"""Names the error in a false claim by the smallest edit that makes it true."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import chain, islice

from derive.expression import nodes
from derive.expression.analysis import analyze_expression, analyze_with_definitions
from derive.expression.nodes import Node, Relation
from derive.verification.correction import present_correction
from derive.verification.counterexample import convert_to_node
from derive.verification.errors import EvaluationError
from derive.verification.mutation import Mutation
from derive.verification.numeric.decimal_matrix import Value, list_elements
from derive.verification.numeric.environment import Bindings, Frame, Rule, RuleTable
from derive.verification.numeric.evaluator import use_precision
from derive.verification.numeric.measurement import NOISY_TOLERANCE, Measurement, evaluate_sides, pair_elements
from derive.verification.preparation import prepare_query
from derive.verification.query import Query
from derive.verification.repair_edits import RepairEdits, insert_factor, negate_terms, remove_sign
from derive.verification.verifier import CACHE_SIZE, list_outcomes, verify

MAX_EDIT_COUNT = 1500
_MAX_UNSCREENED_EDIT_COUNT = 100  # where there is no witness to screen them at
_SCREEN_TOLERANCE = Decimal("1e-8")
_ROUNDED_SCREEN_TOLERANCE = Decimal("1e-2")
_MAX_RATIO_DENOMINATOR = 12
_MAX_RATIO_EXPONENT = 3
_MAX_ROUNDED_MAGNITUDE = 10**9
_MAX_DECIMAL_PLACES = 20
_CACHED_NODE_TYPES = (nodes.Add, nodes.Multiply, nodes.Quotient, nodes.Power, nodes.BuiltinCall, nodes.Derivative)
_LEFT, _RIGHT = 0, 1


@dataclass(frozen=True)
class ErrorDiagnosis:
    """`kind` is a key under `check.slip` in the wording files, and `details` are its placeholders."""

    kind: str
    details: Mapping[str, Node] = field(default_factory=dict)
    corrected: Relation | None = None  # simplified, with the change in a `Highlight`


@lru_cache(maxsize=CACHE_SIZE)
def diagnose_error(query: Query) -> ErrorDiagnosis:
    """Return the diagnosis of the false `query`. Its kind is "unknown" or "shapes" if no single edit repairs it."""
    if query.relation not in ("=", "propto"):
        return ErrorDiagnosis("unknown")
    search = _RepairSearch(query, query.budget)
    edits = RepairEdits(query)
    witness = search.witnesses[-1] if search.witnesses else None
    right_edits = chain(search.replace_literal(), search.scale_right_side(edits), edits.generate_all(query.right))
    # A derivative is what the author set out to compute, so the error is in the result.
    has_derivative = analyze_with_definitions(query.sides, query.scope).has_derivative_or_limit
    is_left_given = has_derivative and witness is not None and not witness.frame.point.is_solved
    return (
        search.find_repair(_RIGHT, right_edits)
        or (None if is_left_given else search.find_repair(_LEFT, edits.generate_all(query.left)))
        or ErrorDiagnosis("shapes" if verify(query).status == "shape_mismatch" else "unknown")
    )


@lru_cache(maxsize=CACHE_SIZE)
def find_local_repair(query: Query) -> ErrorDiagnosis | None:
    """Return the repair of the false `query` by one sign, one number, or one numeric or size factor, or None."""
    search = _RepairSearch(query, query.budget // 3)
    if query.relation not in ("=", "propto") or not search.witnesses:
        return None
    edits = RepairEdits(query)
    right_edits = chain(search.scale_right_side(edits), edits.generate_local(query.right))
    return search.find_repair(_RIGHT, right_edits) or search.find_repair(_LEFT, edits.generate_local(query.left))


class _RepairSearch:
    """Tries edits of `query`. Each is first screened at the points where the sides are known to differ."""

    def __init__(self, query: Query, budget: int) -> None:
        self._query = query
        self._remaining_budget = budget
        self._needs_preparation = prepare_query(query) != query
        outcomes = list_outcomes(query)
        self.witnesses = [outcome.witness for outcome in outcomes if isinstance(outcome.witness, Measurement)]
        self._screens = [_make_caching_frame(witness.frame, budget // 2) for witness in self.witnesses]
        self._tolerance = _ROUNDED_SCREEN_TOLERANCE if analyze_expression(query.right).decimals else _SCREEN_TOLERANCE

    def find_repair(self, side: int, mutations: Iterable[Mutation]) -> ErrorDiagnosis | None:
        """Return the first of `mutations` of the side `side` that makes the query hold."""
        original = self._query.sides[side]
        for kind, details, node in islice(mutations, MAX_EDIT_COUNT if self._screens else _MAX_UNSCREENED_EDIT_COUNT):
            left, right = (self._query.left, node) if side == _RIGHT else (node, self._query.right)
            is_screened = bool(self._screens) and kind != "arithmetic"
            if is_screened and not any(self._holds_at_witness(left, right, frame) for frame in self._screens):
                continue
            candidate = replace(self._query, left=left, right=right)
            outcome = verify(candidate)
            # Sides that agree only within the absolute tolerance are no evidence, unless one of them is written as 0.
            if outcome.status == "agree" and (not outcome.is_zero or nodes.ZERO in candidate.sides):
                sides = list(self._query.sides)
                sides[side] = present_correction(original, node)
                return ErrorDiagnosis(kind, details, Relation(sides[_LEFT], self._query.relation, sides[_RIGHT]))
            self._remaining_budget -= outcome.cost
            if self._remaining_budget <= 0:
                break
        return None

    def _holds_at_witness(self, left: Node, right: Node, frame: Frame) -> bool:
        if frame.context.remaining_budget <= 0:
            return False
        sides = left, right
        if self._needs_preparation:
            sides = prepare_query(replace(self._query, left=left, right=right)).sides
        try:
            with use_precision():
                pairs = pair_elements(*evaluate_sides(self._query, frame, sides))
                scale = max([abs(element) for pair in pairs for element in pair])
                absolute_tolerance = NOISY_TOLERANCE.absolute if nodes.ZERO in (left, right) else 0
                return all(abs(a - b) <= self._tolerance * scale + absolute_tolerance for a, b in pairs)
        except EvaluationError:
            return False

    def replace_literal(self) -> Iterator[Mutation]:
        """Yield the value of the left side, if the right side is a number or a matrix of numbers."""
        right = self._query.right
        is_literal = (
            isinstance(remove_sign(right), nodes.Number | nodes.Matrix) and not analyze_expression(right).symbols
        )
        if is_literal and self.witnesses and not self._needs_preparation:
            value = _round_like(self.witnesses[-1].left, remove_sign(right))
            yield Mutation("arithmetic", {"value": value}, value)

    def scale_right_side(self, edits: RepairEdits) -> Iterator[Mutation]:
        """Yield the right side times the ratio of the sides, if it is a small fraction, and times `edits.sizes`."""
        right = self._query.right
        ratio = _estimate_ratio(self.witnesses[-1]) if self.witnesses else Fraction(0)
        if ratio == -1:
            yield Mutation("sign", {}, negate_terms(right))
        elif ratio not in (0, 1):
            kind = {Fraction(2): "half", Fraction(1, 2): "double"}.get(ratio, "factor")
            if analyze_expression(self._query.left).has_derivative_or_limit and ratio > 0:
                kind += "_of_slope"
            scaled = insert_factor(right, nodes.make_number(abs(ratio)))
            yield Mutation(kind, {"factor": nodes.make_number(ratio)}, scaled if ratio > 0 else negate_terms(scaled))
        for size in edits.sizes:
            for factor in (size, nodes.Quotient(nodes.ONE, size)):
                yield Mutation("factor", {"factor": factor}, insert_factor(right, factor))


def _make_caching_frame(frame: Frame, budget: int) -> Frame:
    """Return a copy of `frame` with the work limit `budget` that caches subexpressions, since edits change few."""

    def add_cache(rule: Rule) -> Rule:
        def evaluate_with_cache(node: Node, frame: Frame, bindings: Bindings) -> Value:
            return rule(node, frame, bindings) if bindings else frame.evaluate_cached(node, bindings, rule)

        return evaluate_with_cache

    context = copy(frame.context)
    context.remaining_budget = budget
    context.ambiguities = {}
    context.rules = RuleTable(context.rules | {kind: add_cache(context.rules[kind]) for kind in _CACHED_NODE_TYPES})
    return Frame(context, frame.point)


def _estimate_ratio(witness: Measurement) -> Fraction:
    """Return the ratio of the sides at `witness` as a small fraction, or 0 if it is not near 1 in magnitude."""
    left, right = (max(list_elements(value), key=abs) for value in (witness.left, witness.right))
    if not (left and right) or abs(left.adjusted() - right.adjusted()) > _MAX_RATIO_EXPONENT:
        return Fraction(0)
    with use_precision():
        return Fraction(round(left / right, 12)).limit_denominator(_MAX_RATIO_DENOMINATOR)


def _round_like(value: Value, literal: Node) -> Node:
    """Return `value` with as many decimal places as `literal` has."""
    has_decimals = isinstance(literal, nodes.Number) and "." in literal.literal
    if not (has_decimals and isinstance(value, Decimal) and abs(value) < _MAX_ROUNDED_MAGNITUDE):
        return convert_to_node(value)
    assert isinstance(literal, nodes.Number)
    digits = f"{abs(value):.{min(_MAX_DECIMAL_PLACES, len(literal.literal.partition('.')[2]))}f}"
    rounded = nodes.Number(Fraction(digits), digits)
    return nodes.Negate(rounded) if value < 0 else rounded
