"""Selects the solver for a problem from the structure of its objective."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from derive.fitting import errors
from derive.fitting.model.bound_problem import BoundProblem
from derive.fitting.solvers.least_squares import solve_quadratic
from derive.fitting.solvers.protocol import Solver, SolverRequest
from derive.fitting.types import FloatArray, Optimum
lazy from derive.fitting.solvers.centered_exponentials import solve_with_centering
lazy from derive.fitting.solvers.constrained import solve_constrained
lazy from derive.fitting.solvers.lasso import solve_lasso
lazy from derive.fitting.solvers.multistart import solve_iteratively


def find_minimum(
    problem: BoundProblem,
    start: FloatArray | None,
    seed: int,
    allow_restart: bool = True,
    needs_full_precision: bool = True,
) -> Optimum:
    """Return the minimum of `problem` from the first solver that accepts it.

    `start`, `seed`, `allow_restart` and `needs_full_precision` are the fields of `SolverRequest`.
    """
    if start is None:
        start = np.array([np.nan] * len(problem.compiled.names))
    elif violations := problem.compiled.bounds.find_violations(start):
        raise errors.make_infeasible_start_error(violations)
    request = SolverRequest(start, seed, allow_restart, needs_full_precision)
    return _run_solvers(problem, request)


def _run_solvers(problem: BoundProblem, request: SolverRequest) -> Optimum:
    return next(filter(None, (solve(problem, request) for solve in _iterate_solvers(problem))))


def _iterate_solvers(problem: BoundProblem) -> Iterator[Solver]:
    """Yield the solvers for `problem`, the most specific first. Each is imported only when it is reached."""
    if problem.compiled.constraints:
        yield partial(solve_constrained, _run_solvers)
    yield solve_quadratic
    yield solve_lasso
    yield partial(solve_with_centering, solve_iteratively)
    yield solve_iteratively
