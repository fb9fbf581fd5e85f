"""The solving stage of a constrained problem."""

from collections.abc import Sequence

from derive.algebra.to_sympy import to_sympy
from derive.calculus.constraints.category_counts import sum_category_counts
from derive.calculus.constraints.duality import derive_dual
from derive.calculus.constraints.forms import match_constraint_forms
from derive.calculus.constraints.kkt import (
    Candidate,
    CandidateSearch,
    can_enumerate_cases,
    find_candidates,
    merge_candidates,
    state_kkt_conditions,
)
from derive.calculus.constraints.lagrangian import derive_lagrangian
from derive.calculus.constraints.optimality import OptimalityAnalyzer, show_elementwise_extremum
from derive.calculus.constraints.polyhedra import Polyhedron
from derive.calculus.constraints.supports import find_row_bound, solve_at_bounds
from derive.calculus.curvature.analysis import CurvatureStage
from derive.calculus.curvature.log_concavity import show_if_log_concave
from derive.calculus.derivation_builder import DerivationBuilder, EqualityChainBuilder
from derive.calculus.domain_analysis import get_parameter_conditions, has_discontinuities, has_open_domain
from derive.calculus.gradient import STAGE_ERRORS
from derive.calculus.results import CurvatureResult, GradientResult, OptimumResult, PointKind, make_unknown
from derive.calculus.solving.elimination import Eliminator, Solution, show_solution
from derive.calculus.solving.errors import NoClosedFormError
from derive.calculus.solving.feasibility import decide_relation
from derive.calculus.solving.simplification import simplify_value
from derive.calculus.solving.stationarity import make_unbounded_error
from derive.calculus.steps import Detail
from derive.calculus.substitution import get_base_parameter
from derive.errors import NoAnswerError
from derive.expression.analysis import compute_smoothness, depends_on
from derive.expression.functions.spec import Convexity, Smoothness
from derive.expression.nodes import Node, Relation, UserCall
from derive.expression.traversal import get_free_symbols
from derive.printing import format_unicode
from derive.problem.types import Sense

_OPTIMUM_KINDS = {"minimize": PointKind.MINIMUM, "maximize": PointKind.MAXIMUM}
_OPTIMUM_CONVEXITIES = {"minimize": Convexity.CONVEX, "maximize": Convexity.CONCAVE}


def solve_constrained(builder: DerivationBuilder, gradient_result: GradientResult) -> OptimumResult:
    """Solve the constrained `builder.problem` from `gradient_result`. Raise `NoAnswerError` if no optimum exists."""
    problem = builder.problem
    _reject_infeasible_constraints(builder)
    relations = [relation for relation in problem.constraints if not decide_relation(builder.signs, relation)]
    bounds = {relation: bound for relation in relations if (bound := find_row_bound(builder, relation))}
    if bounds:
        builder.start_section("bound")
        for relation, bound in bounds.items():
            builder.add_remark("row_bound", constraint=relation, bound=bound.relation)
        with builder.try_stage(NoClosedFormError, *STAGE_ERRORS):
            if len(bounds) == len(relations):
                sense = problem.sense or "minimize"
                return solve_at_bounds(builder, gradient_result.gradient, list(bounds.values()), sense)
        relations = [bounds[relation].relation if relation in bounds else relation for relation in relations]
    convexity = _derive_convexity(builder, gradient_result)
    sense = problem.sense or ("maximize" if convexity is Convexity.CONCAVE else "minimize")
    with builder.try_stage(NoClosedFormError, *STAGE_ERRORS):
        return _LagrangeStage(builder, gradient_result, relations, sense, convexity).solve()
    builder.start_section("lagrangian")
    builder.add_remark("no_constrained_closed_form")
    return OptimumResult(sense, convexity=convexity)


def _reject_infeasible_constraints(builder: DerivationBuilder) -> None:
    problem = builder.problem
    scalars = [parameter for parameter in problem.parameters if parameter not in builder.shapes]
    relations = [*problem.constraints, *(item for item in get_parameter_conditions(builder) if item.operator != "!=")]
    is_violated = any(decide_relation(builder.signs, constraint) is False for constraint in problem.constraints)
    if is_violated or Polyhedron(builder.normalizer, relations, scalars).is_empty():
        cause = f"the problem is infeasible: no point satisfies {', '.join(map(format_unicode, relations))}"
        raise NoAnswerError(cause, "Check the signs and the bounds of the constraints.", location="formula")


def _derive_convexity(builder: DerivationBuilder, gradient_result: GradientResult) -> Convexity:
    """Return the convexity of `gradient_result.objective`, keeping its section in `builder` only if that
    is conclusive.
    """
    restore_state, sense = builder.save_state(), builder.problem.sense
    curvature = CurvatureResult(Convexity.UNKNOWN, ())
    with builder.try_stage(*STAGE_ERRORS):
        curvature = CurvatureStage(builder, gradient_result, []).derive_curvature()
    # An assumption on the data is adopted only if it supports the stated sense.
    is_unsuitable = curvature.assumptions and sense and curvature.convexity is not _OPTIMUM_CONVEXITIES[sense]
    if is_unsuitable or curvature.convexity in (Convexity.UNKNOWN, Convexity.AFFINE):
        restore_state()
        return Convexity.UNKNOWN if is_unsuitable else curvature.convexity
    builder.add_conditions(*curvature.assumptions)
    return curvature.convexity


class _LagrangeStage:
    """Optimizes an objective of known `convexity` subject to `relations`, by Lagrange multipliers."""

    def __init__(
        self,
        builder: DerivationBuilder,
        gradient_result: GradientResult,
        relations: Sequence[Relation],
        sense: Sense,
        convexity: Convexity,
    ) -> None:
        self.builder = builder
        self.sense = sense
        self.convexity = convexity
        self._indices = gradient_result.indices
        objective, relations, unknowns = match_constraint_forms(builder, gradient_result, relations)
        builder.start_section("lagrangian" if all(relation.operator == "=" for relation in relations) else "kkt")
        if len(relations) < len(builder.problem.constraints):
            builder.add_remark("implied_constraints")
        if has_discontinuities(builder):
            raise NoClosedFormError
        self.lagrangian = derive_lagrangian(builder, objective, relations, unknowns, sense)
        self.optimality = OptimalityAnalyzer(builder, self.lagrangian)
        has_suitable_objective = convexity in (Convexity.AFFINE, _OPTIMUM_CONVEXITIES[sense])
        self.is_convex = has_suitable_objective and self.optimality.has_convex_feasible_set()

    def solve(self) -> OptimumResult:
        """Display and return the optimum or, failing that, the parameters in terms of the multipliers."""
        builder, lagrangian = self.builder, self.lagrangian
        if lagrangian.inequalities:
            state_kkt_conditions(builder, lagrangian)
        if can_enumerate_cases(builder, lagrangian):
            with builder.try_stage(NoClosedFormError, *STAGE_ERRORS):
                return self._select_optimum(find_candidates(builder, lagrangian, self.is_convex))
        return self._solve_for_parameters()

    def _solve_for_parameters(self) -> OptimumResult:
        builder, lagrangian = self.builder, self.lagrangian
        solution = None
        with builder.try_stage(NoClosedFormError, *STAGE_ERRORS):
            builder.add_remark("solve_for_parameters")
            solutions = Eliminator(builder, list(lagrangian.derivatives)).solve(
                lagrangian.make_stationarity_chains(builder)
            )
            if len(solutions) != 1 or any(map(builder.depends_on_parameters, solutions[0].residuals)):
                raise NoClosedFormError
            [solution] = solutions
        builder.add_remark("no_constrained_closed_form")
        if self.is_convex:
            builder.add_remark("kkt_sufficient")
        if solution is None:
            return self._make_result(Solution({}), PointKind.UNDECIDED, is_full=False)
        with builder.try_stage(*STAGE_ERRORS):
            is_unsigned_quadratic = self.convexity is Convexity.UNKNOWN and self.optimality.has_affine_constraints
            hessian = self.optimality.compute_vector_hessian() if is_unsigned_quadratic else None
            if hessian and not builder.depends_on_parameters(hessian):
                builder.add_remark("assume_definite", hessian=hessian)
                derive_dual(builder, lagrangian, solution, self.sense)
            elif self.is_convex:
                derive_dual(builder, lagrangian, solution, self.sense)
        return self._make_result(solution, PointKind.UNDECIDED, is_full=False)

    def _select_optimum(self, search: CandidateSearch) -> OptimumResult:
        builder, candidates = self.builder, search.candidates
        if not candidates:
            is_smooth = compute_smoothness(
                builder.scope.inline_definitions(self.lagrangian.body), builder.problem.parameters
            )
            is_decisive = search.is_exhaustive and is_smooth is Smoothness.SMOOTH and has_open_domain(builder)
            if is_decisive and self.optimality.has_affine_constraints and not builder.get_added_conditions():
                raise make_unbounded_error(builder.problem, self.sense)
            raise NoClosedFormError
        if len(candidates) == 1 and not candidates[0].solution.is_full:
            return self._report_partial_solution(candidates[0].solution)
        if not all(candidate.solution.is_full for candidate in candidates):
            raise NoClosedFormError
        if any(candidate.conditions for candidate in candidates):
            return self._select_by_cases(search)
        if self.is_convex:
            return self._report_optimum(candidates[0].solution, "convex_optimum")
        return self._compare_candidates(search)

    def _select_by_cases(self, search: CandidateSearch) -> OptimumResult:
        """Report the candidates of `search`, whose validity depends on the data or the constants."""
        # A KKT point of a convex problem is optimal whatever the unsolved cases hold. One with an inactive constraint
        # is still not reported, because that would assume the constraint away.
        is_all_active = [len(item.active) for item in search.candidates] == [len(self.lagrangian.constraints)]
        if not (search.is_exhaustive or (self.is_convex and is_all_active)):
            raise NoClosedFormError
        if len(search.candidates) == 1:
            [candidate] = search.candidates
            self.builder.add_conditions(*candidate.conditions)
            if self.is_convex:
                return self._report_optimum(candidate.solution, "convex_optimum")
            return self._compare_candidates(search)
        if not self.is_convex or not (solution := merge_candidates(self.builder, search.candidates)):
            raise NoClosedFormError
        self.builder.start_paragraph("cases_assume_feasibility")
        return self._report_optimum(solution, "convex_optimum")

    def _compare_candidates(self, search: CandidateSearch) -> OptimumResult:
        """Select among the KKT points of `search` for a problem not known to be convex, globally if possible."""
        builder, optimality, unknowns = self.builder, self.optimality, self.lagrangian.derivatives
        candidates = list({tuple(map(item.solution.evaluate, unknowns)): item for item in search.candidates}.values())
        if builder.problem.sense is None and len(candidates) == 1 and not self.lagrangian.inequalities:
            kind, _ = optimality.classify_on_tangent_space(candidates[0])
            self.sense = "maximize" if kind is PointKind.MAXIMUM else self.sense
        values = self._show_objective_values(candidates) if len(candidates) > 1 else []
        if values and not any(map(get_free_symbols, values)):
            sign = 1 if self.sense == "minimize" else -1
            signed_values = [sign * float(to_sympy(value, builder.scope)) for value in values]
            order = sorted(range(len(values)), key=signed_values.__getitem__)
            candidates, values = [candidates[index] for index in order], [values[index] for index in order]
            if search.is_exhaustive and optimality.has_attained_optimum():
                return self._report_optimum(candidates[0].solution, "compact_optimum")
        for candidate in candidates:
            if optimality.classify_lagrangian(candidate) is _OPTIMUM_CONVEXITIES[self.sense]:
                return self._report_optimum(candidate.solution, "lagrangian_optimum")
        may_maximize = self.sense == "maximize" or not (builder.problem.sense or self.lagrangian.inequalities)
        if len(candidates) == 1 and may_maximize and optimality.has_convex_feasible_set():
            restore_state = builder.save_state()
            self._show_values(candidates[0].solution)
            if show_if_log_concave(builder):
                self.sense = "maximize"
                return self._make_result(candidates[0].solution, PointKind.MAXIMUM)
            restore_state()
        return self._apply_second_order_test(candidates, values, search.is_exhaustive)

    def _apply_second_order_test(
        self, candidates: Sequence[Candidate], values: Sequence[Node], is_exhaustive: bool
    ) -> OptimumResult:
        """Report the first of `candidates` that is a local optimum, or else the only one if `is_exhaustive`.

        Where the objective's `values` at the candidates are numbers, both are sorted from best to worst.
        """
        builder, optimality = self.builder, self.optimality
        is_quadratic = optimality.is_equality_constrained_quadratic()
        undecided = []
        for index, candidate in enumerate(candidates):
            kind, hessian = optimality.classify_on_tangent_space(candidate)
            if hessian is None and optimality.is_vertex(candidate):
                result = self._report_optimum(candidate.solution, "vertex_optimum")._replace(is_local=True)
            elif hessian and kind is _OPTIMUM_KINDS[self.sense]:
                reason = "tangent_global_optimum" if is_quadratic else "tangent_optimum"
                curvature = hessian.rows[0][0] if len(hessian.rows) == 1 else hessian
                result = self._report_optimum(candidate.solution, reason, hessian=curvature)
                result = result._replace(is_local=not is_quadratic)
            else:
                result = None
            if result:
                if index and values[index] != values[0] and not any(map(get_free_symbols, values)):
                    builder.add_remark("not_global")
                return result
            if kind in (PointKind.UNDECIDED, PointKind.CONDITIONAL_MINIMUM):
                undecided.append(candidate)
        if is_quadratic and not undecided:
            raise make_unbounded_error(builder.problem, self.sense)
        has_opposite_curvature = self.convexity in _OPTIMUM_CONVEXITIES.values() and optimality.has_affine_constraints
        if len(candidates) != 1 or not (undecided and is_exhaustive) or has_opposite_curvature:
            builder.add_remark("no_candidate_is_optimum")
            return OptimumResult(self.sense, convexity=self.convexity)
        [candidate] = undecided
        if is_quadratic and (vector_hessian := optimality.compute_vector_hessian()):
            return self._report_optimum(candidate.solution, "optimum_if_definite", hessian=vector_hessian)
        self._show_values(candidate.solution)
        if (kind := show_elementwise_extremum(builder, self.lagrangian, candidate.solution)) is PointKind.UNDECIDED:
            builder.add_remark("candidate_undecided")
        return self._make_result(candidate.solution, kind)._replace(is_local=kind is not PointKind.UNDECIDED)

    def _show_objective_values(self, candidates: Sequence[Candidate]) -> list[Node]:
        builder, problem = self.builder, self.builder.problem
        if any(parameter in builder.shapes for parameter in problem.parameters):
            raise NoClosedFormError
        builder.add_remark("compare_candidates")
        chains = []
        for candidate in candidates:
            coordinates = (
                simplify_value(builder.normalizer, candidate.solution.evaluate(name)) for name in problem.parameters
            )
            value = simplify_value(
                builder.normalizer, candidate.solution.evaluate(problem.scope.inline_definitions(problem.objective))
            )
            chains.append(
                EqualityChainBuilder(builder, UserCall(problem.name, tuple(coordinates))).add_step("at_point", value)
            )
        builder.add_steps(step for chain in chains for step in chain.steps)
        return [chain.value for chain in chains]

    def _show_values(self, solution: Solution) -> None:
        self.builder.start_paragraph("back_substitute")
        show_solution(self.builder, solution, self.lagrangian.derivatives)

    def _report_optimum(self, solution: Solution, reason: str, **details: Detail) -> OptimumResult:
        solution = sum_category_counts(self.builder, solution)
        self._show_values(solution)
        self.builder.add_remark(f"{reason}.{self.sense}", name=self.builder.problem.name, **details)
        return self._make_result(solution, _OPTIMUM_KINDS[self.sense])

    def _report_partial_solution(self, solution: Solution) -> OptimumResult:
        values = [solution.values.get(unknown) for unknown in self.lagrangian.derivatives]
        if not any(values):
            raise NoClosedFormError
        open_symbols = list(map(get_base_parameter, solution.unsolved))
        is_determined = all(value and not depends_on(value, open_symbols) for value in values)
        if is_determined and self.is_convex and not solution.residuals:  # redundant constraints share a multiplier
            return self._report_optimum(solution, "convex_optimum")
        self._show_values(solution)
        self.builder.add_remark("unsolved_unknowns" if solution.residuals else "free_unknowns", names=solution.unsolved)
        if self.is_convex:
            self.builder.add_remark("kkt_sufficient")
        return self._make_result(solution, PointKind.UNDECIDED, is_full=False)

    def _make_result(self, solution: Solution, kind: PointKind, is_full: bool = True) -> OptimumResult:
        parameters, multipliers = (
            self.builder.problem.parameters,
            (item.multiplier for item in self.lagrangian.constraints),
        )
        point = {
            symbol: value
            for unknown, value in solution.values.items()
            if (symbol := get_base_parameter(unknown)) in parameters and unknown == make_unknown(symbol, self._indices)
        }
        is_full = is_full and len(point) == len(parameters)
        return OptimumResult(
            self.sense,
            solution=point if is_full else None,
            partial_solution={} if is_full else point,
            multipliers={get_base_parameter(multiplier): solution.values.get(multiplier) for multiplier in multipliers},
            convexity=self.convexity,
            point_kind=kind,
        )
