"""Solves the normal equations of a quadratic objective, at the precision that their condition number requires."""

import math
import sys
from fractions import Fraction

import numpy as np

from derive.codegen.kernel import CompiledExpressions
from derive.errors import NoAnswerError
from derive.fitting import errors
from derive.fitting.linear_algebra import invert_positive_definite
from derive.fitting.model.bound_problem import BoundProblem
from derive.fitting.model.dataset import Dataset
from derive.fitting.model.predictors import Predictor
from derive.fitting.solvers.exact_moments import (
    Elimination,
    FractionArray,
    compute_precise_moments,
    eliminate_symmetric_matrix,
)
from derive.fitting.solvers.protocol import SolverRequest
from derive.fitting.types import Optimum, RowBatch

# Condition numbers of the centered and scaled normal equations. Solving them loses that factor of accuracy.
_MAX_DIRECT_CONDITION = 1e3
_MAX_REFINABLE_CONDITION = 1e8
_MAX_CHEAP_EXACT_WORK = 200_000  # rows × parameters², below which full precision takes no noticeable time
_MIN_LOSS_FRACTION = 1e-4  # of the loss at the origin; a smaller minimum has lost digits to cancellation
_CELL_PERTURBATION = 1e-14  # slightly more than the relative rounding of a cell that a spreadsheet saved
_NEGLIGIBLE_PIVOT_RATIO = 10**24  # of a squared column norm to a pivot that may be only rounding error
_NEGLIGIBLE_CONTRIBUTION_RATIO = 10**20


def solve_quadratic(problem: BoundProblem, request: SolverRequest) -> Optimum | None:
    """Solve `problem`, at the precision of `request`, if its objective is quadratic."""
    if not problem.objective.is_quadratic:
        return None
    is_small_file = problem.dataset.source_decimals is not None
    optimum = (None if is_small_file else _solve_in_floats(problem, request.needs_full_precision)) or solve_precisely(
        problem
    )
    reject_infeasible_minimum(problem, optimum)
    return optimum


def reject_infeasible_minimum(problem: BoundProblem, optimum: Optimum) -> None:
    """Raise `NoAnswerError` if the unconstrained `optimum` is outside the bounds of `problem`."""
    compiled = problem.compiled
    if violations := compiled.bounds.find_violations(optimum.theta):
        raise errors.make_infeasible_minimum_error(violations, errors.format_point(compiled.names, optimum.theta))


def _solve_in_floats(problem: BoundProblem, needs_full_precision: bool) -> Optimum | None:
    """Return the minimum of `problem`, or None if floats would lose more digits than `needs_full_precision` allows."""
    function = problem.function
    origin = function.evaluate_origin()
    inversion = invert_positive_definite(origin.hessian)
    if inversion is None or not math.isfinite(origin.value + sum(origin.gradient.tolist())):
        return None
    is_exact_cheap = problem.dataset.row_count * function.parameter_count**2 < _MAX_CHEAP_EXACT_WORK
    needs_refinement = needs_full_precision and not inversion.has_condition_below(_MAX_DIRECT_CONDITION)
    if (needs_refinement and is_exact_cheap) or not inversion.has_condition_below(_MAX_REFINABLE_CONDITION):
        return None
    factor = inversion.factor
    u = -factor.dot(origin.gradient.dot(factor))
    loss = origin.value + float(origin.gradient.dot(u)) / 2
    if needs_refinement or (needs_full_precision and loss < _MIN_LOSS_FRACTION * origin.value):
        # One step of iterative refinement from the residuals recovers the digits that the moments lost.
        evaluation = function.evaluate_from_rows(u)
        correction = factor @ (evaluation.gradient @ factor)
        u = u - correction
        loss = evaluation.value - evaluation.gradient @ correction / 2
        if evaluation.value >= 0 and not problem.objective.is_penalised:
            loss = max(loss, 0.0)
    return Optimum(function.to_parameters(u), "closed", float(loss), function.transform.matrix.dot(factor))


def solve_precisely(problem: BoundProblem) -> Optimum:
    """Return the minimum of the quadratic `problem` from exact or 28-digit moments."""
    [row_sum] = problem.objective.sums
    if not (problem.function.has_finite_designs() and _has_finite_weights(problem)):
        raise errors.NotFiniteError
    reject_too_few_rows(problem)
    matrix, elimination = _eliminate_moments(problem, row_sum.predictors[0], row_sum.weight_kernel, includes_outer=True)
    if len(elimination.pivots) <= problem.function.parameter_count:
        raise _make_singular_error(problem, matrix, elimination)
    *pivots, loss = elimination.pivots
    precise_theta = tuple(map(Fraction, elimination.basis[:-1, -1]))
    if max(map(abs, (loss, *precise_theta))) > sys.float_info.max:
        raise errors.make_overflow_error()
    scales = np.array([_compute_square_root(1 / (2 * Fraction(pivot))) for pivot in pivots])
    factor = elimination.basis[:-1, :-1].astype(float) * scales
    theta = np.array(precise_theta, dtype=float)
    return Optimum(theta, "closed", float(loss), factor, precise_theta, elimination.is_exact)


def _has_finite_weights(problem: BoundProblem) -> bool:
    [row_sum] = problem.objective.sums
    if row_sum.weight_kernel is None:
        return True
    total = problem.dataset.map_reduce(lambda batch: np.sum(problem.function.compute_weights(row_sum, batch)))
    return math.isfinite(total)


def reject_too_few_rows(problem: BoundProblem) -> None:
    """Raise `NoAnswerError` if `problem` has fewer rows than parameters, and no penalty to choose among the fits."""
    row_count, names = problem.dataset.row_count, problem.compiled.names
    if row_count < len(names) and not problem.objective.is_penalised:
        raise errors.make_too_few_rows_error(row_count, names)


def reject_collinearity(problem: BoundProblem, ignore_penalty: bool = False) -> None:
    """Raise `NoAnswerError` if the columns of an affine predictor of `problem` are dependent.

    A penalty is assumed to choose among the equal fits, unless `ignore_penalty`.
    """
    objective = problem.objective
    if len(objective.sums) != 1 or (objective.is_penalised and not ignore_penalty):
        return
    for predictor in objective.sums[0].predictors:
        if predictor.is_affine:
            matrix, elimination = _eliminate_moments(problem, predictor, None, includes_outer=False)
            if len(elimination.pivots) <= len(predictor.variables):
                raise _make_singular_error(problem, matrix, elimination, predictor)


def _eliminate_moments(
    problem: BoundProblem, predictor: Predictor, weights: CompiledExpressions | None, includes_outer: bool
) -> tuple[FractionArray, Elimination]:
    """Return the moments of `predictor` on the rows of `problem` with `weights`, and their elimination. If
    `includes_outer`, they are composed with the outer function.

    It stops at the first column that depends on the earlier ones, exactly or within the rounding of the data.
    """

    def eliminate_on(dataset: Dataset) -> tuple[FractionArray, Elimination]:
        matrix, is_exact = compute_precise_moments(predictor, weights, dataset, problem.exact_constants)
        if includes_outer:
            matrix, is_exact = _compose_with_outer(problem, predictor, matrix, is_exact)
        return matrix, eliminate_symmetric_matrix(matrix, is_exact)

    matrix, elimination = eliminate_on(problem.dataset)
    pivots = elimination.pivots
    indices = range(min(len(pivots), len(matrix) - 1))
    if small_indices := [index for index in indices if _has_small_pivot(matrix, elimination, index)]:
        # A pivot that is only rounding error changes by a large factor when the cells are perturbed.
        perturbed_pivots = eliminate_on(_perturb_cells(problem.dataset))[1].pivots
        for index in small_indices:
            perturbed = Fraction(perturbed_pivots[index]) if index < len(perturbed_pivots) else 0
            if not pivots[index] < 2 * perturbed < 4 * pivots[index]:
                return matrix, elimination._replace(pivots=[*pivots[:index], 0])
    return matrix, elimination


def _has_small_pivot(matrix: FractionArray, elimination: Elimination, index: int) -> bool:
    largest = max(_compute_contributions(matrix, elimination, index))
    return bool(0 < Fraction(elimination.pivots[index]) * _NEGLIGIBLE_PIVOT_RATIO < largest)


def _compute_contributions(matrix: FractionArray, elimination: Elimination, index: int) -> list[Fraction]:
    """Return the squared norm that each column of `matrix` contributes to basis vector `index` of `elimination`."""
    return [Fraction(elimination.basis[row, index]) ** 2 * abs(matrix[row, row]) for row in range(index + 1)]


def _perturb_cells(dataset: Dataset) -> Dataset:
    def perturb_batch(batch: RowBatch) -> RowBatch:
        rng = np.random.default_rng(0)
        return {key: cells * (1 + _CELL_PERTURBATION * rng.uniform(-1, 1, len(cells))) for key, cells in batch.items()}

    return dataset.transform(perturb_batch)


def _compose_with_outer(
    problem: BoundProblem, predictor: Predictor, moments: FractionArray, is_exact: bool
) -> tuple[FractionArray, bool]:
    """Return the M with `problem`'s objective `(θ, 1) @ M @ (θ, 1)`, and whether it is exact.

    `moments` are those of `predictor`, and `is_exact` states whether they are exact.
    """
    objective, size = problem.objective, len(problem.objective.parameters)
    origin = dict.fromkeys((*objective.keys, *objective.sum_keys), Fraction(0))
    results = objective.outer.get_kernel(0, 1, 2).evaluate_precisely(problem.exact_constants | origin)
    numbers = [np.asarray(result).item() for result in results]
    value, factor, *derivatives = map(Fraction, numbers)
    matrix = np.full((size + 1, size + 1), Fraction(0))
    indices = np.append(predictor.indices, size)
    matrix[np.ix_(indices, indices)] = moments if factor == 1 else moments * factor
    matrix[size, size] += value
    gradient_entries = [(index, size) for index in range(size)]
    hessian_entries = [(row - 1, column - 1) for row, column in objective.outer.second_derivatives]
    for (row, column), derivative in zip(gradient_entries + hessian_entries, derivatives, strict=True):
        matrix[row, column] = matrix[column, row] = matrix[row, column] + derivative / 2
    return matrix, is_exact and not any(isinstance(number, float) for number in numbers)


def _make_singular_error(
    problem: BoundProblem, matrix: FractionArray, elimination: Elimination, predictor: Predictor | None = None
) -> NoAnswerError:
    """Return the error for an `elimination` of `matrix` that stopped at a pivot that is not positive.

    The columns are the variables of `predictor` if given, and otherwise the parameters of `problem`.
    """
    index = len(elimination.pivots) - 1
    names = [variable.text for variable in predictor.variables] if predictor else problem.compiled.names
    if elimination.pivots[-1] < 0:
        return errors.make_wrong_curvature_error(names[index], problem.compiled.sense)
    if problem.dataset.row_count < len(names):
        return errors.make_too_few_rows_error(problem.dataset.row_count, names)
    contributions = _compute_contributions(matrix, elimination, index)
    dependent_names = [
        name
        for name, contribution in zip(names[:index], contributions, strict=False)
        if contribution * _NEGLIGIBLE_CONTRIBUTION_RATIO > max(contributions)
    ]
    dependent_names.append(names[index])
    return errors.make_collinearity_error(dependent_names, _find_constant_column(problem, dependent_names))


def _find_constant_column(problem: BoundProblem, names: list[str]) -> str | None:
    """Return a constant column of `problem`'s table that multiplies one of the parameters `names`, if there is one."""
    predictor = problem.objective.sums[0].predictors[0]
    pairs = zip(predictor.variables, predictor.first_derivatives, strict=True)
    keys = CompiledExpressions([derivative for variable, derivative in pairs if variable.text in names]).keys
    columns = problem.compiled.columns.items()
    return next((column for key, column in columns if key in keys and problem.dataset.is_constant(key)), None)


def _compute_square_root(square: Fraction) -> float:
    """Return the square root of `square`, which may itself be outside the range of a float."""
    exponent = (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    return float(np.ldexp(float(square / Fraction(4) ** exponent) ** 0.5, exponent))
