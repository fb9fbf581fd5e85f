"""Elimination: solve one equation for one unknown, substitute it into the others, and repeat.

Unknowns may be scalars, arrays, or elements at a free index. If elimination stops early, the unknowns solved so
far are a partial solution.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from derive.algebra.normalization import ZeroDivisorError
from derive.algebra.sign_analysis import NONZERO
from derive.calculus.derivation_builder import DerivationBuilder
from derive.calculus.gradient import STAGE_ERRORS
from derive.calculus.matrices.solving import divide_out_scalars, solve_matrix_equation
from derive.calculus.results import Point, Unknown, make_coordinates
from derive.calculus.solving.equation_chain import EquationChainBuilder
from derive.calculus.solving.equations import (
    cancel_symbolic_powers,
    divide_by_symbolic_powers,
    expand_equation,
    expand_in_unknowns,
    group_by_unknowns,
    has_unknown_in_sum,
    introduce_means,
    split_exponentials,
)
from derive.calculus.solving.errors import NoClosedFormError, NoSolutionError
from derive.calculus.solving.feasibility import decide_relation
from derive.calculus.solving.nonsmooth import has_sign_function
from derive.calculus.solving.sample_moments import center_moments
from derive.calculus.solving.simplification import (
    apply_stated_totals,
    move_scalars_out_of_norm,
    simplify_condition,
    simplify_value,
)
from derive.calculus.solving.sympy_solver import solve_with_sympy
from derive.calculus.solving.systems import solve_polynomial_system
from derive.calculus.solving.univariate import solve_univariate
from derive.calculus.steps import Step, Verdict, combine_verdicts
from derive.calculus.substitution import get_base_parameter, substitute_unknowns
from derive.expression.analysis import depends_on
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_sum
from derive.expression.index_ranges import collect_references, get_free_indices
from derive.expression.nodes import ONE, ZERO, Alias, Indexed, Node, Quotient, Symbol, make_equation
from derive.expression.traversal import count_nodes, find_nodes, transform

_MAX_VALUE_SIZE = 120  # nodes in the value of one unknown
_MAX_SUBSTITUTION_GROWTH = 5  # nodes
_MAX_DISPLAYED_SIZE = 80  # nodes in an unsolved equation that is displayed after substitution
_MAX_WORK = 60_000  # nodes in the equations that one system scores as pivots, counted once for each unknown


class _WorkLimitError(Exception):
    """The elimination exceeded `_MAX_WORK`. No attempt at a pivot catches it."""


@dataclass(frozen=True)
class Solution:
    """The `values` of the solved unknowns, in dependency order, and the expressions that must still vanish."""

    values: dict[Unknown, Node]
    unsolved: tuple[Unknown, ...] = ()
    residuals: tuple[Node, ...] = ()
    open_equations: tuple[Node, ...] = ()  # `residuals` before substitution
    verdict: Verdict = "tested"  # of substituting `values` into the other equations

    @property
    def is_full(self) -> bool:
        return not self.unsolved and not self.residuals

    def evaluate(self, node: Node) -> Node:
        """Return `node` with every solved unknown replaced by its value."""
        return substitute_unknowns(node, reversed(self.values.items()))


class _Pivot(NamedTuple):
    """An equation and the unknown to solve it for. The lowest `cost` is tried first."""

    cost: tuple[int, ...]
    chain: EquationChainBuilder
    unknown: Unknown


class Eliminator:
    """Solves for `unknowns` and displays the steps on `builder`. `multipliers` are eliminated from all other values."""

    def __init__(
        self, builder: DerivationBuilder, unknowns: Sequence[Unknown], multipliers: Sequence[Unknown] = ()
    ) -> None:
        self.builder = builder
        self.is_exhaustive = True  # whether `solve` returned every solution
        self._unknowns = (*unknowns, *multipliers)
        self._multipliers = multipliers
        self._introduced_moments: set[Alias] = set()
        self._work = 0

    def solve(self, chains: Sequence[EquationChainBuilder]) -> list[Solution]:
        """Return the solutions of the equations of `chains`, full or partial. None exists if the list is empty.

        Raise `NoClosedFormError` past the work limit.
        """
        expressions = [chain.difference for chain in chains]
        try:
            solutions = self._eliminate_unknowns(chains, {})
        except _WorkLimitError:
            raise NoClosedFormError from None
        self._resolve_conditions(solutions)
        verdicts = ((solution, self._verify_solution(solution, expressions)) for solution in solutions)
        return [replace(solution, verdict=verdict) for solution, verdict in verdicts if verdict]

    def _eliminate_unknowns(
        self, chains: Sequence[EquationChainBuilder], values: dict[Unknown, Node]
    ) -> list[Solution]:
        """Solve `chains`, given the `values` of the unknowns that have been eliminated, in order."""
        builder = self.builder
        unsolved = [unknown for unknown in self._unknowns if unknown not in values]
        pending = {
            unknown: value for unknown, value in values.items() if not self._is_referenced_by_name(unknown, value)
        }
        try:
            expressions = {chain: self._substitute_and_simplify(chain.difference, pending) for chain in chains}
        except ZeroDivisorError:
            return []
        expressions = {chain: expression for chain, expression in expressions.items() if expression != ZERO}
        for chain, expression in expressions.items():
            if builder.signs(expression) <= NONZERO:
                self._display_equation(chain, pending)
                builder.add_remark("contradiction")
                return []
        for _, chain, unknown in sorted(self._find_pivots(expressions, unsolved), key=lambda pivot: pivot.cost):
            with builder.try_stage(NoClosedFormError, *STAGE_ERRORS):
                roots = self._solve_pivot(chain.copy(), unknown, pending)
                other_chains = [other for other in expressions if other is not chain]
                solutions = []
                for root in roots:
                    if len(roots) > 1:
                        builder.add_remark("take_root", root=make_equation(unknown, root))
                    solutions += self._eliminate_unknowns(other_chains, {**values, unknown: root})
                return solutions
        if (
            unsolved
            and expressions
            and (points := self._solve_simultaneously(expressions, unsolved, pending)) is not None
        ):
            return [self._back_substitute({**values, **point}) for point in points]
        if values or not depends_on(make_sum(expressions.values()), self._symbols):
            for chain, expression in expressions.items():
                terms = expand_in_unknowns(builder, chain.difference, self._symbols) if not self._multipliers else []
                if has_unknown_in_sum(terms, self._symbols):
                    continue  # it would only restate a component of the gradient
                self._display_equation(chain, pending if count_nodes(expression) <= _MAX_DISPLAYED_SIZE else {})
        open_equations = tuple(chain.difference for chain in expressions)
        return [
            Solution(self._back_substitute(values).values, tuple(unsolved), tuple(expressions.values()), open_equations)
        ]

    def _is_referenced_by_name(self, unknown: Unknown, value: Node) -> bool:
        """Return whether later values keep the name `unknown`, because its `value` is a statistic of the data alone."""
        open_symbols = [get_base_parameter(other) for other in self._multipliers]
        is_statistic = depends_on(value, self.builder.problem.data) and not depends_on(value, self._symbols)
        return is_statistic and get_base_parameter(unknown) not in open_symbols

    @cached_property
    def _symbols(self) -> list[Symbol]:
        return list(map(get_base_parameter, self._unknowns))

    def _substitute_and_simplify(self, expression: Node, values: Mapping[Unknown, Node]) -> Node:
        substituted = substitute_unknowns(expression, values.items())
        if substituted == expression:
            return self.builder.normalizer.normalize(expression)
        if count_nodes(substituted) > _MAX_VALUE_SIZE and find_nodes(substituted, Sum):
            return self.builder.normalizer.normalize(substituted)
        return simplify_value(self.builder.normalizer, substituted)

    def _find_pivots(
        self, expressions: Mapping[EquationChainBuilder, Node], unsolved: list[Unknown]
    ) -> Iterator[_Pivot]:
        has_arrays = any(symbol in self.builder.shapes for symbol in self._symbols)
        is_scalar_estimate = bool(self.builder.problem.data and self._multipliers) and not has_arrays
        for chain, expression in expressions.items():
            present = [unknown for unknown in unsolved if depends_on(expression, [get_base_parameter(unknown)])]
            self._work += len(present) * count_nodes(expression)
            if self._work > _MAX_WORK:
                raise _WorkLimitError
            for unknown in present:
                is_own = chain.variable == unknown
                if not (is_own or self._multipliers or not self.builder.problem.data):
                    continue  # an estimate is expressed through its own equation
                if (degree_cost := self._score_pivot(expression, unknown, present)) is not None:
                    is_constraint, is_multiplier = chain.variable is None, unknown in self._multipliers
                    if is_scalar_estimate:  # the constraint and the multiplier are free of the data, so they go first
                        is_constraint, is_multiplier, is_own = not is_constraint, not is_multiplier, True
                    cost = (len(present) > 1, degree_cost, is_constraint, not is_own, is_multiplier, len(present))
                    yield _Pivot((*cost, count_nodes(expression)), chain, unknown)

    def _score_pivot(self, expression: Node, unknown: Unknown, present: Sequence[Unknown]) -> int | None:
        """Return 0 if `expression` is linear in `unknown` or its reciprocal, 1 if not, and None if it is unsuitable.

        `present` lists the unknowns that occur in `expression`.
        """
        builder, normalizer, symbol = self.builder, self.builder.normalizer, get_base_parameter(unknown)
        elements = {element for element in find_nodes(expression, Indexed) if element.base == symbol}
        indices = set(unknown.indices) if isinstance(unknown, Indexed) else set()
        if elements - {unknown} or set(get_free_indices(expression)) != indices:
            return None
        if normalizer.get_shape(expression) != normalizer.get_shape(unknown):
            return None
        if normalizer.get_shape(unknown):
            return 0
        terms = expand_in_unknowns(builder, cancel_symbolic_powers(builder, expression, self._symbols)[0], [symbol])
        has_nested_estimate = any(
            depends_on(inner, self._symbols)
            for outer in find_nodes(expression, Sum)
            for inner in find_nodes(outer.body, Sum)
        )
        if (has_unknown_in_sum(terms, [symbol]) or has_nested_estimate) and unknown not in self._multipliers:
            return None
        coefficients = group_by_unknowns(terms, [symbol])
        constant = normalizer.build_sum(coefficients.pop(ONE, []))
        other_symbols = [get_base_parameter(other) for other in present if other != unknown]

        def may_vanish(node: Node) -> bool:
            return node == ZERO or (
                depends_on(node, other_symbols) and not builder.make_sign_analyzer()(node) <= NONZERO
            )

        # Dividing by a coefficient that vanishes together with the constant would lose solutions.
        if may_vanish(constant) and any(may_vanish(normalizer.build_sum(part)) for part in coefficients.values()):
            return 1 if builder.problem.data and constant != ZERO else None
        return 0 if list(coefficients) in ([unknown], [Quotient(ONE, unknown)]) else 1

    def _add_equation_remark(self, chain: EquationChainBuilder) -> None:
        if chain.variable is None:
            self.builder.add_remark("from_constraint")
        elif len(self._unknowns) > 1:
            self.builder.add_remark("equation_for", parameter=chain.variable)

    def _display_equation(self, chain: EquationChainBuilder, values: Mapping[Unknown, Node]) -> None:
        chain = chain.copy()
        self._add_equation_remark(chain)
        chain.substitute_values(values)
        sides = (simplify_value(self.builder.normalizer, side) for side in chain.equation.get_children())
        chain.add_equation("tidy", *sides)
        chain.flush_steps()

    def _solve_pivot(self, chain: EquationChainBuilder, unknown: Unknown, values: Mapping[Unknown, Node]) -> list[Node]:
        """Display the solution of `chain` for `unknown` after substituting `values`, and return its roots."""
        builder, symbols = self.builder, [get_base_parameter(unknown)]
        chain.substitute_values(values)
        if builder.normalizer.get_shape(unknown):
            self._add_equation_remark(chain)
            if chain.equation.right == ZERO:
                divide_out_scalars(chain)
            solve_matrix_equation(chain, unknown, is_result=False)
            conditions = builder.get_added_conditions()
            if chain.equation.right == ZERO and any(depends_on(condition, self._symbols) for condition in conditions):
                raise NoClosedFormError  # a homogeneous system has other solutions where its matrix is singular
            return [chain.equation.right]
        chain.add_equation("tidy", *(self._expand_norms(side) for side in chain.equation.get_children()))
        divide_by_symbolic_powers(chain, self._symbols)
        split_exponentials(chain, symbols)
        if chain.equation.right == ZERO and depends_on(chain.equation, builder.problem.data):
            expand_equation(chain, symbols)
        introduce_means(builder, [chain.equation], self._introduced_moments)
        self._add_equation_remark(chain)
        try:
            roots = solve_univariate(chain, unknown)
        except NoSolutionError:
            chain.flush_steps()
            builder.add_remark("contradiction")
            return []
        if max(map(count_nodes, roots)) > _MAX_VALUE_SIZE:
            raise NoClosedFormError
        roots = [simplify_value(builder.normalizer, center_moments(builder, root)) for root in roots]
        if len(roots) == 1:
            chain.add_equation("tidy", unknown, roots[0])
            chain.add_equation("condition", unknown, apply_stated_totals(builder, roots[0]))
            roots = [chain.equation.right]
        chain.flush_steps()
        introduce_means(builder, roots, self._introduced_moments)
        return roots

    def _expand_norms(self, node: Node) -> Node:
        rewritten = transform(node, partial(move_scalars_out_of_norm, self.builder.normalizer))
        return node if rewritten == node else self.builder.normalizer.normalize(rewritten)

    def _solve_simultaneously(
        self, expressions: Mapping[EquationChainBuilder, Node], unsolved: list[Unknown], values: Mapping[Unknown, Node]
    ) -> list[Point] | None:
        """Solve `expressions` = 0 for the scalars `unsolved` at once, given the solved `values`, or return None."""
        builder = self.builder
        symbols = [unknown for unknown in unsolved if isinstance(unknown, Symbol) and unknown not in builder.shapes]
        arrays = filter(builder.normalizer.get_shape, collect_references(make_sum(expressions.values())))
        if symbols != unsolved or any(arrays) or (builder.problem.data and len(symbols) > 1):
            return None
        try:
            points = solve_polynomial_system(builder, list(expressions.values()), symbols)
        except NoSolutionError:
            points = []
        except NoClosedFormError:
            if not (points := solve_with_sympy(builder, list(expressions.values()), symbols)):
                return None
            self.is_exhaustive = False
        for chain in expressions:
            self._display_equation(chain, values)
        coordinates = tuple(make_coordinates(point.values()) for point in points)
        key = "contradiction" if not points else "system_roots" if self.is_exhaustive else "computer_algebra_roots"
        builder.add_remark(key, names=make_coordinates(symbols), points=coordinates)
        return points

    def _back_substitute(self, values: Mapping[Any, Node]) -> Solution:
        """Return `values` in dependency order. An estimate keeps a parameter whose value would make it long."""
        multipliers = list(map(get_base_parameter, self._multipliers))
        named_values = {
            unknown: value for unknown, value in values.items() if self._is_referenced_by_name(unknown, value)
        }
        resolved: dict[Unknown, Node] = {}
        dependent: dict[Unknown, Node] = {}
        for unknown, value in reversed(list(values.items())):
            if unknown not in named_values:
                resolved[unknown] = self._substitute_and_simplify(value, resolved) if resolved else value
                is_long = count_nodes(resolved[unknown]) > count_nodes(value) + _MAX_SUBSTITUTION_GROWTH
                is_estimate = depends_on(value, self.builder.problem.data) and unknown not in self._multipliers
                if is_long and is_estimate and not depends_on(value, multipliers):
                    dependent[unknown] = value
        explicit = {key: resolved[key] for key in self._unknowns if key in resolved and key not in dependent}
        return Solution(named_values | explicit | dependent)

    def _resolve_conditions(self, solutions: Sequence[Solution]) -> None:
        """Replace each condition that a step imposed on the unknowns by its instances at `solutions`."""
        builder = self.builder
        for condition in builder.get_added_conditions():
            if not depends_on(condition, self._symbols):
                continue
            builder.conditions.remove(condition)
            for solution in solutions:
                values = {
                    key: value for key, value in solution.values.items() if not self._is_referenced_by_name(key, value)
                }
                instance = condition.map_children(partial(self._substitute_and_simplify, values=values))
                if decide_relation(signs := builder.make_sign_analyzer(), instance) is None:
                    builder.add_conditions(simplify_condition(signs, instance))

    def _verify_solution(self, solution: Solution, expressions: Sequence[Node]) -> Verdict | None:
        """Verify `solution` in the `expressions` that it solves. Return None if it makes a denominator vanish."""
        builder, verdicts = self.builder, list[Verdict]()
        try:
            conditions = [condition.map_children(solution.evaluate) for condition in builder.get_added_conditions()]
            for expression in expressions:
                builder.normalizer.normalize(value := solution.evaluate(expression))
                if has_sign_function(expression, self._symbols):  # `solve_nonsmooth` has verified the subgradient
                    verdicts.append("tested")
                elif expression not in solution.open_equations:
                    verdicts.append(builder.verify_equality(value, ZERO, conditions))
        except ZeroDivisorError:
            return None
        return combine_verdicts(verdicts)


def show_solution(builder: DerivationBuilder, solution: Solution, unknowns: Collection[Unknown]) -> None:
    """Add to `builder` the values that `solution` gives to `unknowns`, marked as results."""
    equations = (make_equation(unknown, value) for unknown, value in solution.values.items() if unknown in unknowns)
    for equation in equations:
        builder.add_steps([Step("back_substitute", None, equation, solution.verdict)], is_result=True)
