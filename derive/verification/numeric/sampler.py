"""Draws sample points within the stated conditions and the natural domain, at small and unequal sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import product

from derive.expression import nodes
from derive.expression.analysis import (
    ElementKey,
    ExpressionSummary,
    analyze_expression,
    analyze_with_definitions,
    get_base_symbol,
    get_indexed_base,
)
from derive.expression.binders.limit import Limit
from derive.expression.extended_nodes import FiniteSet, Interval, InverseCall, Opaque
from derive.expression.nodes import Node, Relation, Symbol
from derive.expression.probability_nodes import Density, Entropy, KLDivergence, Moment, Probability
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes
from derive.verification import errors
from derive.verification.errors import DomainError, EvaluationError, IndexRangeError
from derive.verification.numeric.conditions import (
    REVERSED_OPERATORS,
    Constraints,
    is_square_matrix,
    select_relevant_conditions,
)
from derive.verification.numeric.constraint_solver import solve_constraints
from derive.verification.numeric.decimal_matrix import Value, list_elements, subtract_values
from derive.verification.numeric.environment import NO_BINDINGS, Address, Bindings, EvaluationContext, Frame, RuleTable
from derive.verification.numeric.evaluator import RULES
from derive.verification.numeric.hoisting import restore_constants
from derive.verification.numeric.probability import declarations
from derive.verification.numeric.probability import rules as probability_rules
from derive.verification.numeric.probability.space import ProbabilitySpace
from derive.verification.numeric.rules.branches import is_true
from derive.verification.numeric.rules.user_calls import get_opaque_symbol
from derive.verification.numeric.sample_point import UNRESTRICTED, SamplePoint, ValueRange, get_random_bits
from derive.verification.query import Query

_SIZE_PATTERNS = ((4, 3, 2), (3, 2, 4), (5, 2, 3), (3, 4, 2))  # by seed; the row count comes first
_SIMPLE_SIZE_PATTERNS = ((2, 2, 2), (3, 2, 2), (3, 2, 4))
_SEEDS_PER_SIMPLE_PATTERN = 6
_REGULAR_SEED_COUNT = 13  # later seeds vary the sizes and the scale more
_ROW_COUNT_NAMES = ("n", "N", "m", "M")
_SCALES = tuple(map(Decimal, ("1", "1", "2.5", "0.3", "1", "6")))
_MAX_SIZE_GROWTH = 6
_MAX_RANDOM_SIZE = 4  # the number of outcomes is exponential in it
_MAX_UNSOLVED_COUNT = 3  # points before the first feasible one
_MAX_REJECTED_COUNT = 8
_MAX_REDRAW_COUNT = 16
_MAX_FRACTIONAL_SEED = 4  # until which an index such as n/2 may still become an integer
_MIN_SEED_TO_ENLARGE = 2
_ENLARGED_LOWER_BOUND = Decimal(5)
_GROUP_SIZES = tuple(map(Decimal, (2, 3, 1)))
_PROBABILITY_NODES = Moment | Probability | Entropy | KLDivergence | Density
_ALL_RULES = RuleTable(RULES | probability_rules.RULES)

# The ranges that a symbol is drawn from after each domain error that it takes part in: the first three in order.
_FALLBACK_RANGES = (
    ValueRange(Decimal(0)),
    ValueRange(Decimal(0), Decimal(1)),
    ValueRange(Decimal(0), Decimal(1)),
    ValueRange(choices=tuple(map(Decimal, (1, 2, 3, 4)))),
    ValueRange(Decimal(0), Decimal("0.25")),
    ValueRange(Decimal(2), Decimal(30)),
    ValueRange(upper=Decimal(0)),
)
_ORDERED_FALLBACK_COUNT = 3


class Sampler:
    """Draws the sample points of one query, and infers its domain from the points that fail."""

    def __init__(self, query: Query, *, uses_generic_functionals: bool = False) -> None:
        has_probability = _has_probability_node(analyze_with_definitions(query.sides, query.scope))
        implied = declarations.derive_implied_conditions(
            query.scope.conditions, has_probability and not uses_generic_functionals
        )
        conditions = select_relevant_conditions(query.sides, [*query.scope.conditions, *implied], query.scope)
        self.summary = summary = analyze_with_definitions([*conditions, *query.sides], query.scope)
        definitions = summary.definitions | analyze_with_definitions(summary.sizes, query.scope).definitions
        scope = replace(query.scope, definitions=frozendict(definitions), conditions=tuple(conditions))
        self.sizes = sorted((size for size in summary.sizes if size not in definitions), key=_rank_row_count_first)
        self.indices = [index for index in summary.indices if index not in summary.sizes]
        self.context = EvaluationContext(scope, _ALL_RULES, query.budget, summary.sizes, query.layout)
        self.context.is_elementwise = query.is_elementwise
        self.context.uses_generic_functionals = uses_generic_functionals
        if InverseCall in summary.node_types:
            bodies = (*query.sides, *(definition.body for definition in definitions.values()))
            self.context.invertible_functions = {c.function for body in bodies for c in find_nodes(body, InverseCall)}
        self.space: ProbabilitySpace | None = None
        if _has_probability_node(summary):
            equations = [condition for condition in conditions if condition.operator == "="]
            sides = (side for equation in equations for side in equation.get_children())
            if uses_generic_functionals:
                scope = replace(scope, conditions=declarations.clear_distributions(conditions))
            self.context.random_source = self.space = ProbabilitySpace([*query.sides, *sides], scope)
        if summary.node_types & {Entropy, KLDivergence} and (summary.decimals or "log2" in summary.builtin_names):
            self.context.record_ambiguity("its entropy may be in bits or in nats")
        self.constraints = Constraints(self.context, {*self.sizes, *self.indices})
        for condition in conditions:
            if condition.operator not in declarations.RANDOM_OPERATORS:
                self.constraints.add_condition(condition)
        self.context.has_nested_derivatives = _has_nested_derivatives([*query.sides, *conditions], scope)
        derivatives = (d for equation in self.constraints.equations for d in find_nodes(equation, nodes.Derivative))
        stated_unknowns = query.unknowns if query.relation != "propto" else ()
        self._unknowns = stated_unknowns or [variable for node in derivatives for variable in node.variables]
        self._square_matrices = [symbol for symbol in summary.symbols if is_square_matrix(symbol, scope)]
        self.fallback_counts: dict[ElementKey, int] = {}
        self._max_size = _MAX_RANDOM_SIZE if self.space else None
        self._has_equal_sizes = False
        self._singular_count = self._feasible_count = self._infeasible_count = 0

    @property
    def can_shrink(self) -> bool:
        return bool(self._square_matrices or (self.space and self.sizes)) and self._max_size != 2

    def shrink_sizes(self) -> None:
        """Use smaller sizes, after a point exceeded its budget."""
        self._max_size = 2 if self._max_size == 3 else 3

    def adapt_to_error(self, error: EvaluationError, seed: int) -> bool:
        """Adjust the sizes or ranges after `error` at the point `seed`. Return whether another point may succeed."""
        if isinstance(error, IndexRangeError):
            had_equal_sizes, self._has_equal_sizes = self._has_equal_sizes, True
            return not had_equal_sizes
        if isinstance(error, errors.UnsatisfiedConstraintError):
            self._infeasible_count += 1
            max_count = _MAX_UNSOLVED_COUNT if self.constraints.equations else _MAX_REJECTED_COUNT
            return self._infeasible_count < max_count * (1 + 2 * self._feasible_count)
        if isinstance(error, errors.SingularMatrixError):
            self._singular_count += 1
        elif isinstance(error, errors.NonIntegerIndexError) and error.subexpression:
            symbols = self._list_variables(error.subexpression)
            ranges = self.constraints.ranges
            fractional = [symbol for symbol in symbols if not ranges.get(Address(symbol).key, UNRESTRICTED).choices]
            for symbol in fractional:
                self.constraints.restrict_range(symbol, choices=_GROUP_SIZES)
                self.fallback_counts.pop(Address(symbol).key, None)
            return bool(fractional) or seed < _MAX_FRACTIONAL_SEED
        elif isinstance(error, DomainError) and error.subexpression:
            for symbol in self._list_variables(error.subexpression):
                self._apply_fallback_range(symbol, seed)
        return isinstance(error, DomainError)

    def _list_variables(self, node: Node) -> list[Symbol]:
        """Return the symbols whose sampled values `node` depends on, except sizes and indices."""
        summary = analyze_with_definitions([restore_constants(node)], self.context.scope)
        symbols = [*summary.symbols, *map(get_opaque_symbol, find_nodes(node, Opaque))]
        arrays = {get_indexed_base(element) for element in find_nodes(node, nodes.Indexed)}  # n_i, beside the size n
        return [symbol for symbol in symbols if symbol not in self.constraints.integer_symbols or symbol in arrays]

    def _apply_fallback_range(self, symbol: Symbol, seed: int) -> None:
        key = Address(symbol).key
        ranges = self.constraints.ranges
        if is_square_matrix(symbol, self.context.scope):
            if ranges.get(key, UNRESTRICTED).is_diagonally_dominant:
                self._singular_count += 1
            self.constraints.restrict_range(symbol, is_diagonally_dominant=True)
            return
        is_stated = key not in self.fallback_counts and any(
            stated in ranges and stated not in self.fallback_counts for stated in (key, (key[0], ()))
        )
        if not is_stated:
            count = self.fallback_counts[key] = self.fallback_counts.get(key, -1) + 1
            choice = count if count < _ORDERED_FALLBACK_COUNT else get_random_bits(seed, key) % len(_FALLBACK_RANGES)
            ranges[key] = _FALLBACK_RANGES[choice]

    def draw_frame(self, seed: int, *, is_simple: bool = False, varies_scale: bool = False) -> Frame:
        """Return the frame for `seed`, or raise `DomainError` if it violates the conditions.

        `is_simple` draws small integers, and `varies_scale` makes the magnitude of the values depend on `seed`.
        """
        varies_scale = varies_scale or self.summary.is_nonsmooth or seed >= _REGULAR_SEED_COUNT
        scale = _SCALES[seed % len(_SCALES) if varies_scale else 0]
        point = SamplePoint(seed, self._draw_integers(seed, is_simple), self.constraints.ranges, scale, is_simple)
        self._order_sizes(point)
        self._redraw_violations(point)
        if self.constraints.equations:
            self._solve_equations(point)
        frame = Frame(self.context, point)
        if violated := self.find_violated_filter(frame):
            self._enlarge_upper_side(violated, seed)
            raise errors.UnsatisfiedConstraintError(errors.NO_FEASIBLE_POINT)
        self._feasible_count += 1
        return frame

    def find_violated_filter(self, frame: Frame) -> Relation | None:
        """Return the first filter condition that is false in `frame`, or None."""
        for condition in self.constraints.filters:
            if not all(is_true(condition, frame, bindings) for bindings in self._iterate_rows(condition, frame)):
                return condition
        return None

    def _order_sizes(self, point: SamplePoint) -> None:
        """Put the sizes of `point` in the order that conditions such as m > n require."""
        integers = dict(point.integers)
        for left, operator, right in (condition.fields for condition in self.constraints.filters):
            if operator in REVERSED_OPERATORS and left in self.sizes and right in self.sizes:
                smaller, larger = (Address(size).key for size in ((left, right) if "<" in operator else (right, left)))
                low, high = sorted((integers[smaller], integers[larger]))
                integers[smaller], integers[larger] = low, max(high, low + 1)
        point.integers = integers

    def _redraw_violations(self, point: SamplePoint) -> None:
        """Redraw the values of `point` in the rows that violate an inequality, since few points satisfy all rows."""
        inequalities = [condition for condition in self.constraints.filters if condition.operator in REVERSED_OPERATORS]
        for _ in range(_MAX_REDRAW_COUNT if inequalities else 0):
            keys: set[ElementKey] = set()
            for inequality in inequalities:
                for bindings in self._iterate_rows(inequality, Frame(self.context, replace(point, values={}))):
                    row_point = replace(point, values={})
                    if not is_true(inequality, Frame(self.context, row_point), bindings):
                        keys |= row_point.values.keys() - point.integers.keys()
            if not keys:
                return
            point.redraw_counts |= {key: point.redraw_counts.get(key, 0) + 1 for key in keys}

    def _enlarge_upper_side(self, inequality: Relation, seed: int) -> None:
        """Raise the lower bound of N if `inequality` is like k_i < N and still fails at `seed`."""
        if seed < _MIN_SEED_TO_ENLARGE or inequality.operator not in REVERSED_OPERATORS:
            return
        larger = get_indexed_base(inequality.right if inequality.operator.startswith("<") else inequality.left)
        if not isinstance(larger, Symbol) or larger in self.sizes:
            return
        if self.constraints.ranges.get(Address(larger).key, UNRESTRICTED).upper is None:
            self.constraints.restrict_range(larger, lower=_ENLARGED_LOWER_BOUND)

    def _draw_integers(self, seed: int, is_simple: bool) -> dict[ElementKey, int]:
        sizes = self._draw_sizes(seed, is_simple)
        index_limit = min(sizes.values(), default=3)
        integers = {Address(symbol).key: size for symbol, size in sizes.items()}
        for position, symbol in enumerate(self.indices):
            # Free indices are first all distinct, then all equal, then distinct in reverse order, then random.
            patterns = (position, 1, -position - 1)
            offset = patterns[seed] if seed < len(patterns) else get_random_bits(seed, (symbol, ()))
            integers[Address(symbol).key] = 1 + offset % index_limit
        return integers

    def _draw_sizes(self, seed: int, is_simple: bool) -> dict[Symbol, int]:
        if is_simple:
            pattern = _SIMPLE_SIZE_PATTERNS[min(seed // _SEEDS_PER_SIMPLE_PATTERN, len(_SIMPLE_SIZE_PATTERNS) - 1)]
        else:
            pattern = _SIZE_PATTERNS[seed % len(_SIZE_PATTERNS)]
        period = 1 if self._has_equal_sizes else len(pattern)
        sizes = {symbol: pattern[position % period] for position, symbol in enumerate(self.sizes)}
        if seed >= _REGULAR_SEED_COUNT and not (is_simple or self._singular_count or self._has_equal_sizes):
            sizes = {symbol: size + get_random_bits(seed, (symbol, ())) % 4 for symbol, size in sizes.items()}
        if self._max_size:
            square_sizes = {self.context.scope.shapes[matrix][0] for matrix in self._square_matrices}
            sizes |= {s: min(size, self._max_size) for s, size in sizes.items() if self.space or s in square_sizes}
        if self._singular_count and sizes:  # one size must exceed the others, and it is not known which
            position = 0 if self._singular_count % 3 != 2 else (self._singular_count // 3 + 1) % len(sizes)
            growth = min(1 + self._singular_count // 2, _MAX_SIZE_GROWTH)
            sizes[self.sizes[position]] = max(sizes.values()) + growth
        return sizes

    def _iterate_rows(self, condition: Relation, frame: Frame) -> Iterator[Bindings]:
        """Yield each value of the free indices of `condition` that is within range in `frame`."""
        summary = analyze_expression(condition)
        indices = [index for index in summary.indices if index in self.indices]
        if not indices or nodes.Indexed not in summary.node_types:
            yield NO_BINDINGS
            return
        largest_size = max(map(frame.evaluate_dimension, self.summary.sizes), default=3)
        for values in product(range(1, largest_size + 1), repeat=len(indices)):
            if condition.operator == "!=" and len(set(values)) < len(values):  # μ_i ≠ μ_j is about i ≠ j
                continue
            bindings = dict(zip(indices, map(Decimal, values), strict=True))
            try:
                for side in condition.get_children():
                    if not isinstance(side, FiniteSet | Interval):
                        frame.evaluate(side, bindings)
            except IndexRangeError:
                continue
            yield bindings

    def _solve_equations(self, point: SamplePoint) -> None:
        start = Frame(self.context, point)
        rows = [(eq, bindings) for eq in self.constraints.equations for bindings in self._iterate_rows(eq, start)]
        previous_values: dict[ElementKey, Decimal] = {}
        sampled_values: dict[Address, Value] = {}  # kept between the solver's steps, unless the value changed

        def compute_residuals() -> list[Decimal]:
            changed = {
                key[0].text.lower() for key, value in point.values.items() if previous_values.get(key) is not value
            }
            previous_values.update(point.values)
            for address in list(sampled_values):
                if get_base_symbol(address.symbol).text.lower() in changed:
                    del sampled_values[address]
            frame = Frame(self.context, point, sampled_values=sampled_values)
            differences = (
                subtract_values(frame.evaluate(equation.left, bindings), frame.evaluate(equation.right, bindings))
                for equation, bindings in rows
            )
            return [element for difference in differences for element in list_elements(difference)]

        residual_count = len(compute_residuals())
        keys = point.list_continuous_keys()
        initial_values = dict(point.values)
        for subset in self._choose_unknown_subsets(keys, residual_count):
            try:
                return solve_constraints(compute_residuals, point, subset)
            except DomainError:
                point.values = dict(initial_values)
                if point.is_simple and point.seed < _REGULAR_SEED_COUNT - 1:
                    raise
        return solve_constraints(compute_residuals, point, keys)

    def _choose_unknown_subsets(self, keys: list[ElementKey], residual_count: int) -> list[list[ElementKey]]:
        """Return proper subsets of `keys` to solve `residual_count` equations for first, which is cheaper than using
        all.
        """
        prefixes = [Address(symbol).key for symbol in map(_get_underlying_symbol, self._unknowns) if symbol]
        preferred = [
            (symbol, indices)
            for symbol, indices in keys
            if any(symbol == unknown and indices[: len(prefix)] == prefix for unknown, prefix in prefixes)
        ]
        keys_by_symbol: dict[Symbol, list[ElementKey]] = {}
        for key in keys:
            keys_by_symbol.setdefault(key[0], []).append(key)
        sufficient = (subset for subset in keys_by_symbol.values() if len(subset) >= residual_count)
        preferred = preferred or min(sufficient, key=len, default=[])
        # An equation in the inverse of one matrix is often linear in another.
        matrices = (keys_by_symbol.get(get_base_symbol(matrix), []) for matrix in self._square_matrices)
        subsets = [preferred, *(subset for subset in matrices if subset != preferred)]
        return [subset for subset in subsets if 0 < len(subset) < len(keys)]


def _get_underlying_symbol(variable: Node) -> Symbol | None:
    while isinstance(variable, nodes.Indexed | nodes.Power | nodes.Transpose):
        variable = variable.get_children()[0]
    return variable if isinstance(variable, Symbol) else None


def _rank_row_count_first(size: Symbol) -> int:
    return _ROW_COUNT_NAMES.index(size.text) if size.text in _ROW_COUNT_NAMES else len(_ROW_COUNT_NAMES)


def _has_probability_node(summary: ExpressionSummary) -> bool:
    return any(issubclass(node_type, _PROBABILITY_NODES) for node_type in summary.node_types)


def _has_nested_derivatives(expressions: Sequence[Node], scope: Scope) -> bool:
    """Return whether a finite difference in `expressions`, or in the definitions of `scope`, contains another."""
    summary = analyze_with_definitions(expressions, scope)
    if not summary.has_derivative_or_limit:
        return bool(scope.varying_symbols)
    bodies = (*expressions, *(definition.body for definition in scope.definitions.values()))
    operators = (node for body in bodies for node in find_nodes(body, (nodes.Derivative, nodes.UserCall, Limit)))
    return bool(scope.varying_symbols) or any(_differentiates_twice(node, scope) for node in operators)


def _differentiates_twice(node: Node, scope: Scope) -> bool:
    if isinstance(node, nodes.UserCall):
        order = node.prime_count
        operand: Node = node.function
    else:
        order = len(node.variables) if isinstance(node, nodes.Derivative) else 1
        operand = node.get_children()[0]
    return order > 1 or (order == 1 and analyze_with_definitions([operand], scope).has_derivative_or_limit)
