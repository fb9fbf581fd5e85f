"""Fits and scores the candidates of a problem with scalar parameters on one fold."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from derive.algebra.to_sympy import get_symbol_key
from derive.codegen.kernel import Values
from derive.fitting.model.bound_problem import BoundProblem, MomentCache
from derive.fitting.model.compiled_problem import CompiledProblem
from derive.fitting.model.dataset import Dataset, count_rows, sum_rows
from derive.fitting.model.objective_function import ObjectiveFunction
from derive.fitting.model.objective_structure import ROW_COUNT_KEY, ObjectiveStructure, analyze_objective, make_row_sum
from derive.fitting.model.predictors import RowSum
from derive.fitting.solution import solve_problem
from derive.fitting.tuning.cross_validation import FoldScore
from derive.fitting.tuning.grid import Candidate
from derive.fitting.types import Optimum, RowBatch, SolverOptions

_MIN_LOSS_FRACTION = 1e-6  # of the loss at the origin; a smaller value from the moments has lost too many digits


class FitConfiguration(NamedTuple):
    """The problem and the solver options that `candidate` stands for."""

    candidate: Candidate
    compiled: CompiledProblem
    options: SolverOptions


class FoldFitter:
    """Fits `configurations` to `training_set` and scores them on `validation_set`.

    Candidates that differ only in a penalty or a solver option share the moments of both sets.
    """

    def __init__(
        self, configurations: Sequence[FitConfiguration], training_set: Dataset, validation_set: Dataset
    ) -> None:
        self._configurations = configurations
        self._training_set = training_set
        self._validation_set = validation_set
        training_set.source_decimals = None  # a validation loss needs no exact arithmetic
        self._shared: dict[tuple[Any, ...], tuple[MomentCache, _LossScorer, _LossScorer]] = {}

    def __call__(self, index: int) -> FoldScore:
        candidate, compiled, options = self._configurations[index]
        key = (compiled.objective, *candidate.constants.values())
        shared = self._shared.get(key)
        training = BoundProblem(compiled, self._training_set, moment_cache=shared[0] if shared else None)
        optimum = solve_problem(training, options._replace(on_progress=None), needs_full_precision=False).estimate
        if shared is None:
            validation = BoundProblem(compiled, self._validation_set, training)
            shared = self._shared[key] = training.moment_cache, _LossScorer(validation), _LossScorer(training)
        _, validation_scorer, training_scorer = shared
        parameters = dict(zip(compiled.names, optimum.theta.tolist(), strict=True))
        return FoldScore(validation_scorer(optimum), training_scorer(optimum), parameters)


class _LossScorer:
    """The objective of `problem` without its penalty, per row if it is a multiple of one sum."""

    def __init__(self, problem: BoundProblem) -> None:
        self._problem = problem

    def __call__(self, optimum: Optimum) -> float:
        problem = self._problem
        if problem.objective.single_sum is None:
            zero_strengths = dict.fromkeys(map(get_symbol_key, problem.compiled.problem.penalty_symbols.values()), 0.0)
            return problem.make_function(problem.objective, None, **zero_strengths).compute_loss(optimum.theta)
        # A precise solution means that the moments are ill-conditioned.
        if optimum.precise_theta is None and (function := self._quadratic_function):
            moments = function.get_moments(self._total.sums[0])
            point = np.concatenate([function.to_coordinates(optimum.theta), [1.0]])
            total = point.dot(moments).dot(point)
            if abs(total) > _MIN_LOSS_FRACTION * abs(moments[-1, -1]):
                return float(self._row_factor * total)
        values = problem.function.bind_parameters(optimum.theta)
        return float(self._row_factor * problem.dataset.map_reduce(partial(_sum_terms, self._total.sums[0], values)))

    @cached_property
    def _total(self) -> ObjectiveStructure:
        objective = self._problem.objective
        return analyze_objective(make_row_sum(objective.sum_terms[0]), objective.parameters)

    @cached_property
    def _quadratic_function(self) -> ObjectiveFunction | None:
        return self._problem.make_quadratic_function(self._total) if self._total.is_quadratic else None

    @cached_property
    def _row_factor(self) -> float:
        """The factor from the sum over the rows to the loss per row."""
        problem = self._problem
        [factor_for_one_row] = problem.objective.sum_factor(problem.constants | {ROW_COUNT_KEY: 1.0})
        return float(factor_for_one_row / problem.dataset.row_count)


def _sum_terms(row_sum: RowSum, values: Values, batch: RowBatch) -> Any:
    return sum_rows(row_sum.compute_terms({**values, **batch}), count_rows(batch))
