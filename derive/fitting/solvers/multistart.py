"""The general solver: chooses initial points, minimizes from each, and keeps the lowest verified minimum."""

from contextlib import suppress
from itertools import combinations

import numpy as np

from derive.errors import NoAnswerError
from derive.expression.analysis import depends_on
from derive.fitting import errors
from derive.fitting.initialization.initial_points import (
    COMPARISON_ROW_COUNT,
    SEARCH_ROW_COUNT,
    find_constant_start,
    has_residual_pattern,
    make_curve_search,
    search_initial_points,
)
from derive.fitting.model.bound_problem import BoundProblem
from derive.fitting.model.dataset import Dataset
from derive.fitting.model.objective_function import DerivativeOrder, ObjectiveFunction
from derive.fitting.solvers.active_set import make_smoothed_function
from derive.fitting.solvers.least_squares import reject_collinearity, reject_infeasible_minimum, reject_too_few_rows
from derive.fitting.solvers.local_minimization import Attempt, minimize_from
from derive.fitting.solvers.protocol import SolverRequest
from derive.fitting.types import FloatArray, MinimumKind, Optimum

_MIN_IMPROVEMENT = 0.01  # the relative decrease for which a searched minimum replaces that of the user's start
_EQUAL_LOSS_TOLERANCE = 1e-9
_SYMMETRY_TOLERANCE = 1e-14
_MAX_SIGN_CHANGES = 12
_MAX_JOINT_SIGN_CHANGES = 3
_MAX_PROJECTION_ITERATIONS = 300


def solve_iteratively(problem: BoundProblem, request: SolverRequest) -> Optimum:
    """Solve the unconstrained `problem`, whatever its objective, from the start of `request` or by a search."""
    reject_too_few_rows(problem)
    try:
        return _find_optimum(problem, request)
    except (NoAnswerError, errors.NotFiniteError) as error:
        if not problem.function.has_finite_designs():
            raise errors.NotFiniteError from None
        if isinstance(error, NoAnswerError):
            reject_collinearity(problem)
        if request.allow_restart and (unbounded := _solve_without_bounds(problem, request)):
            reject_infeasible_minimum(problem, unbounded)
            if unbounded.kind == "global":  # a bound only blocked the path to it
                return unbounded
        raise


def _minimize_from_user_start(problem: BoundProblem, start: FloatArray) -> Attempt:
    """Minimize `problem` from `start`. Raise `InputError` if that fails because the loss is not finite there."""
    attempt, function = minimize_from(problem, start), problem.function
    if not attempt.is_minimum and not np.isfinite(function.on_preview.compute_losses(start[None])[0]):
        if not function.has_finite_designs():
            raise errors.NotFiniteError
        raise errors.make_nonfinite_start_error(problem.compiled.names, start)
    return attempt


def _solve_without_bounds(problem: BoundProblem, request: SolverRequest) -> Optimum | None:
    if problem.compiled.bounds:
        unbounded = BoundProblem(problem.compiled.with_bounds([]), problem.dataset)
        with suppress(NoAnswerError, errors.NotFiniteError):
            return solve_iteratively(unbounded, request._replace(start=np.full(len(request.start), np.nan)))
    return None


def _find_optimum(problem: BoundProblem, request: SolverRequest) -> Optimum:
    compiled, objective = problem.compiled, problem.objective
    _reject_affine_objective(problem)
    kind: MinimumKind = "global"
    best = _minimize_convex(problem, request) if compiled.is_convex else None
    if best is None:
        best, kind = _minimize_nonconvex(problem, request)
    if best.make_error:
        raise best.make_error()
    theta = best.theta
    if compiled.is_unimodal:
        kind = "global"
    else:
        theta = _restore_start_signs(request.start, theta, problem.function.on_preview)
    if objective.is_nonsmooth:
        method = "active-set"
    else:
        method = "levenberg-marquardt" if objective.is_least_squares else "trust-region"
    return Optimum(theta, method, path=best.path, kind=kind, solution_interval=best.solution_interval)


def _reject_affine_objective(problem: BoundProblem) -> None:
    """Raise `NoAnswerError` if `problem` is affine and not constant in a parameter, as the mean bias error is."""
    objective, function = problem.objective, problem.function
    row_sum = objective.single_sum
    if not (row_sum and objective.is_linear and row_sum.loss.is_affine) or objective.is_nonsmooth:
        return
    origin = function.evaluate(np.zeros(function.parameter_count), DerivativeOrder.GRADIENT)
    gradient = origin.gradient @ function.transform.inverse.matrix
    derivatives = zip(problem.compiled.names, objective.outer.first_derivatives[1:], gradient, strict=True)
    names = [name for name, node, value in derivatives if value and not depends_on(node, objective.outer.variables)]
    if names and np.isfinite(gradient).all():
        raise errors.make_unbounded_error(names)


def _minimize_convex(problem: BoundProblem, request: SolverRequest) -> Attempt | None:
    """Minimize `problem` from the start of `request` or a constant predictor. None if that is outside the bounds."""
    is_nonsmooth = problem.objective.is_nonsmooth
    constant_start = find_constant_start(make_smoothed_function(problem) if is_nonsmooth else problem.function)
    if constant_start is None or not problem.compiled.bounds.are_satisfied(constant_start):
        return None
    if request.has_complete_start and not is_nonsmooth:
        attempt = _minimize_from_user_start(problem, request.start)
        if attempt.is_minimum:
            return attempt
    return minimize_from(problem, constant_start, is_convex=True)


def _minimize_nonconvex(problem: BoundProblem, request: SolverRequest) -> tuple[Attempt, MinimumKind]:
    if not request.has_complete_start:
        return _search_starts(problem, request, []), "searched"
    if not request.allow_restart:
        return _minimize_from_user_start(problem, request.start), "local"
    local = _minimize_with_projection(problem, request.start)
    if not local.is_minimum:
        return _search_starts(problem, request, [local]), "searched"
    residual = problem.compiled.residual
    if residual and has_residual_pattern(problem, local.theta[residual.indices], problem.dataset.preview):
        searched = _search_starts(problem, request, [local])
        if searched.is_minimum and searched.loss < local.loss - _MIN_IMPROVEMENT * abs(local.loss):
            return searched, "searched"
    return local, "local"


def _minimize_with_projection(problem: BoundProblem, start: FloatArray) -> Attempt:
    """Minimize `problem` from `start`. On failure, retry after variable projection, which has a wider basin."""
    direct = _minimize_from_user_start(problem, start)
    search = (
        None if direct.is_minimum else make_curve_search(problem, problem.dataset.sample_rows(COMPARISON_ROW_COUNT))
    )
    if search is None:
        return direct
    theta, indices = start.copy(), search.residual.indices
    theta[indices] = search.refine_candidates(start[None, indices], _MAX_PROJECTION_ITERATIONS).thetas[0]
    return _select_best_attempt(problem, [direct, minimize_from(problem, theta)])


def _restore_start_signs(start: FloatArray, theta: FloatArray, function: ObjectiveFunction) -> FloatArray:
    """Return `theta` with the signs of `start` restored wherever that preserves `function`, as for a squared width."""
    pairs = enumerate(zip(start.tolist(), theta.tolist(), strict=True))
    changed = [index for index, (initial, final) in pairs if initial * final < 0][:_MAX_SIGN_CHANGES]
    for count in range(1, _MAX_JOINT_SIGN_CHANGES + 1):
        for indices in combinations(changed, count):
            flipped = np.where(np.isin(range(len(theta)), indices), -theta, theta)
            loss, flipped_loss = function.compute_losses(np.array([theta, flipped]))
            restores_signs = np.all(start * theta < 0, where=flipped != theta)
            if restores_signs and abs(flipped_loss - loss) <= _SYMMETRY_TOLERANCE * abs(loss):
                theta = flipped
    return theta


def _search_starts(problem: BoundProblem, request: SolverRequest, earlier: list[Attempt]) -> Attempt:
    """Return the best of the `earlier` attempts and those from searched initial points for `problem` and `request`."""
    if not (starts := search_initial_points(problem, request.start, request.seed)):
        raise errors.NotFiniteError
    if problem.dataset.row_count > COMPARISON_ROW_COUNT:
        sample = BoundProblem(problem.compiled, Dataset.from_batch(problem.dataset.sample_rows(COMPARISON_ROW_COUNT)))
        sample.constants.update(problem.constants)  # the sums are scaled to the whole table, to match the penalty
        starts = [_select_best_attempt(sample, _minimize_from_each(sample, starts)).theta]
    return _select_best_attempt(problem, earlier + _minimize_from_each(problem, starts))


def _minimize_from_each(problem: BoundProblem, starts: list[FloatArray]) -> list[Attempt]:
    """Minimize `problem` from `starts` in order, stopping at a minimum that the later ones cannot improve on."""
    objective = problem.objective
    is_ranked = objective.is_least_squares and not objective.is_penalised
    is_ranked &= problem.dataset.row_count <= SEARCH_ROW_COUNT  # the search compared them on the whole objective
    attempts = []
    for start in starts:
        attempts.append(minimize_from(problem, start))
        if attempts[-1].is_minimum and (is_ranked or problem.compiled.is_unimodal):
            break
    return attempts


def _select_best_attempt(problem: BoundProblem, attempts: list[Attempt]) -> Attempt:
    """Return the first verified minimum of `problem` among `attempts`, or the lowest point if that is lower."""
    lowest = min(attempts, key=lambda attempt: attempt.loss)
    minima = [attempt for attempt in attempts if attempt.is_minimum]
    for attempt in minima:
        if attempt.loss <= lowest.loss + _EQUAL_LOSS_TOLERANCE * abs(lowest.loss):
            return attempt
    # A mixture likelihood is unbounded as a scale parameter tends to 0, and such a degenerate point is no fit.
    compiled = problem.compiled
    if minima and compiled.traits.is_likelihood and compiled.bounds and not problem.objective.is_linear:
        return min(minima, key=lambda attempt: attempt.loss)
    return lowest
