"""From a problem and a table to a `FittedModel`: select the rows, validate and split them, tune, and solve."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.fitting.errors import NotFiniteError, make_overflow_error
from derive.fitting.fitted_model import DataSource, FittedModel
from derive.fitting.model import data_validation
from derive.fitting.model.bound_problem import BoundProblem
from derive.fitting.model.compiled_problem import CompiledProblem, compile_problem
from derive.fitting.model.dataset import Dataset
from derive.fitting.options import count_test_rows, validate_options
from derive.fitting.parallel import limit_blas_threads
from derive.fitting.solution import solve_problem
from derive.fitting.training.types import DEFAULT_BATCH_SIZES
from derive.fitting.tuning.cross_validation import cross_validate
from derive.fitting.tuning.fold_fitting import FitConfiguration, FoldFitter
from derive.fitting.tuning.grid import Candidate
from derive.fitting.types import RowBatch, SolverOptions
from derive.problem.types import Problem
from derive.tables.notices import LabelCoding
from derive.tables.selection import Selection
from derive.tables.table import Table

_MAX_COPIED_CELLS = 200_000  # a user's arrays up to this size are copied; larger ones are checked for mutation
_MAX_SINGLE_THREAD_ROWS, _MAX_SINGLE_THREAD_PARAMETERS = 10_000, 16  # BLAS wakes no threads for matrices this small
_DEFAULT_OPTIONS = SolverOptions()


def fit_problem(problem: Problem, table: Table, options: SolverOptions = _DEFAULT_OPTIONS) -> FittedModel:
    """Fit `problem` to all rows of `table` with `options`."""
    return fit_best([FitConfiguration(Candidate({}, {}), compile_problem(problem), validate_options(options))], table)


def fit_best(
    configurations: Sequence[FitConfiguration], table: Table, test_size: Any = None, fold_count: Any = None
) -> FittedModel:
    """Fit to `table` the one of `configurations` that is best over `fold_count` folds, or else the only one.

    `test_size` rows are held out first. The solver options of each configuration must have been validated.
    """
    job = _FitJob(configurations, table, test_size, fold_count)
    # Overflow is normal during a search, and every result is checked for it.
    with np.errstate(all="ignore"):
        selection = job.select_columns(scan=False)
        with limit_blas_threads() if job.needs_blas_limit(selection.row_count) else nullcontext():
            if selection.is_scanned:
                return job.fit_selection(selection)
            return job.fit_if_finite(selection) or job.fit_selection(job.select_columns(scan=True))


class _FitJob:
    """The arguments of `fit_best`. All configurations are fitted to the same rows, with the union of their columns."""

    def __init__(
        self, configurations: Sequence[FitConfiguration], table: Table, test_size: Any, fold_count: Any
    ) -> None:
        self.configurations = configurations
        self.table = table
        self.test_size = test_size
        self.fold_count = fold_count
        _, self.compiled, self.options = configurations[0]
        self.columns = {key: column for each in configurations for key, column in each.compiled.columns.items()}

    def needs_blas_limit(self, row_count: int) -> bool:
        """Return whether fitting `row_count` rows could wake BLAS threads, which then spin on the workers' cores."""
        compiled = self.compiled
        if len(compiled.names) > _MAX_SINGLE_THREAD_PARAMETERS:
            return True
        if row_count <= _MAX_SINGLE_THREAD_ROWS:
            return False
        # The single pass for the moments sets the limit itself, if it is long enough to need the workers.
        has_batches = self.options.batch_size or self.options.method in DEFAULT_BATCH_SIZES
        return not (compiled.objective.is_quadratic and not has_batches and self._detects_missing_values)

    @property
    def _detects_missing_values(self) -> bool:
        """Whether the fit itself fails on any nonfinite cell."""
        return self.test_size is None and self.fold_count is None and self.compiled.propagates_missing_values

    def select_columns(self, scan: bool) -> Selection:
        """Return the columns in use. Without `scan`, arrays may still contain missing values."""
        problem = self.compiled.problem
        weights = problem.weights and problem.columns[problem.weights]
        has_numeric_response = self.compiled.response and not self.compiled.label_key
        response = self.columns.get(self.compiled.response or "") if has_numeric_response else None
        label_columns = [column for column in self.columns.values() if column not in (weights, response)]
        problems = [configuration.compiled.problem for configuration in self.configurations]
        derived = {name: column for each in problems for name, column in each.derived_columns.items()}
        return self.table.select(self.columns.values(), label_columns, derived=derived, scan=scan)

    def fit_if_finite(self, selection: Selection) -> FittedModel | None:
        """Fit an unscanned `selection`, or return None if it has a nonfinite cell. A failed fit may be the check."""
        cells = Dataset(selection.iter_batches, selection.row_count)
        if not self._detects_missing_values and not cells.is_finite():
            return None
        try:
            return self.fit_selection(selection)
        except DeriveError, np.linalg.LinAlgError:
            if cells.is_finite():
                raise
            return None

    def fit_selection(self, selection: Selection) -> FittedModel:
        """Validate the rows of `selection` and fit them."""
        compiled, location = self.compiled, self.table.label
        is_copied = selection.row_count * len(self.columns) <= _MAX_COPIED_CELLS
        dataset, labels = self._load_dataset(selection, is_copied), _get_labels(compiled, selection)
        if compiled.support == "sign":
            values = data_validation.find_two_labels(compiled, dataset, location)
            dataset = data_validation.encode_signs(compiled, dataset, values[1])
            labels = labels or tuple(f"{value:g}" for value in values)
        is_shared = self.table.path is None and self.test_size is None and not is_copied
        # Candidates with other constants may have other domains. Those with other penalties do not.
        variants = {tuple(each.candidate.constants.values()): each.compiled for each in reversed(self.configurations)}
        problems = [BoundProblem(variant, dataset) for variant in variants.values()]
        for problem in problems:
            data_validation.validate_rows(problem, location)
        try:
            return self._fit_rows(problems[-1], DataSource(location, selection, None, labels, is_shared))
        except NotFiniteError:
            raise data_validation.make_nonfinite_error(problems[-1], location) from None
        except OverflowError:
            raise make_overflow_error() from None

    def _fit_rows(self, problem: BoundProblem, source: DataSource) -> FittedModel:
        """Hold out the test rows of `problem`, choose a configuration on the others, and fit it to them.

        The result refers to `source`, with the test set added.
        """
        options, record = self.options, None
        if self.test_size is not None:
            if not problem.function.has_finite_designs():
                raise NotFiniteError
            test_count = count_test_rows(self.test_size, problem.dataset.row_count)
            training_set, test_set = problem.dataset.split_train_test(test_count, options.seed)
            problem, source = BoundProblem(problem.compiled, training_set), source._replace(test_set=test_set)
        if self.fold_count is not None:
            candidates = [configuration.candidate for configuration in self.configurations]
            make_fitter = partial(FoldFitter, self.configurations)
            record, best = cross_validate(
                problem.dataset, candidates, make_fitter, self.fold_count, options.seed, options.on_progress
            )
            _, compiled, options = self.configurations[best]
            problem = BoundProblem(compiled, problem.dataset)
        return FittedModel(problem, source, options, solve_problem(problem, options), record)

    def _load_dataset(self, selection: Selection, is_copied: bool) -> Dataset:
        """Return the rows of `selection` by symbol key. In-memory columns are copied if `is_copied`."""

        def rename_columns(batch: Mapping[str, Any]) -> RowBatch:
            return {key: batch[column] for key, column in self.columns.items()}

        if not selection.is_in_memory:
            return Dataset(lambda: map(rename_columns, selection.iter_batches()), selection.row_count)
        [batch] = map(rename_columns, selection.iter_batches())
        if is_copied:
            batch = {key: column.copy() for key, column in batch.items()}
        exact = selection.get_exact_values() if self.compiled.objective.is_linear else None
        return Dataset.from_batch(batch, exact and {key: exact[column] for key, column in self.columns.items()})


def _get_labels(compiled: CompiledProblem, selection: Selection) -> tuple[str, ...] | None:
    """Return the class names of `compiled` in `selection`. None for a regression or for arbitrary numeric labels."""
    if compiled.classes or not compiled.traits.is_classifier:
        return compiled.classes or None
    column = compiled.columns[compiled.response or ""]
    for notice in selection.notices:
        if isinstance(notice, LabelCoding) and notice.column == column:
            return notice.zero, notice.one
    return None if compiled.support == "sign" else ("0", "1")
