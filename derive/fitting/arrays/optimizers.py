"""The ways to optimize an array objective: its closed form, L-BFGS, or the descent that the user asks for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from derive.calculus.update_rules import UPDATE_RULES
from derive.errors import InputError, NoAnswerError, Option
from derive.fitting.arrays.objective import ArrayObjective
from derive.fitting.arrays.start import choose_array_start
from derive.fitting.training.compiled_update import compile_update
from derive.fitting.training.divergence import compute_loss_ceiling, make_divergence_error
from derive.fitting.training.epoch_loop import run_epochs
from derive.fitting.training.schedule import DEFAULT_EPOCHS, get_batch_size
from derive.fitting.training.start import Start
from derive.fitting.training.types import Schedule, Trajectory
from derive.fitting.types import FloatArray, History, Progress, SolverOptions
lazy from derive.fitting.arrays.constrained import minimize_constrained

_GRADIENT_TOLERANCE = 1e-6  # relative to the gradient's norm at the start
_MAX_ITERATIONS = 2000
_STORED_CORRECTIONS = 30
_DEFAULT_ADAM_RATE = 0.01
_DEFAULT_BATCH_UPDATES = 20_000
_BATCH_RATE_RATIO = 0.1
_POWER_ITERATIONS = 20
_DIFFERENCE_STEP = 1e-6
_MAX_RATE_REDUCTIONS = 10
_RATE_REDUCTION = 4


class ArraySolution(NamedTuple):
    """The path of `method` from `start`, whose last point is the estimate. Only a descent has a `schedule`."""

    method: str
    trajectory: Trajectory
    converged: bool
    start: Start | None = None
    schedule: Schedule | None = None


def optimize(objective: ArrayObjective, options: SolverOptions, given_start: Mapping[str, Any]) -> ArraySolution:
    """Return the result of `options.method` on `objective`. `given_start` holds the initial values that are given."""
    compiled = objective.compiled
    if options.method not in UPDATE_RULES and compiled.compute_solution:
        point = objective.layout.join_values(compiled.compute_solution(*objective.rows.values(), *compiled.constants))
        if not np.isfinite(loss := objective.compute_loss(point)):
            raise NoAnswerError("the closed form is not finite on these rows", "Check its conditions with explain.")
        return ArraySolution("closed", _make_trajectory([(point, loss)]), converged=True)
    if compiled.problem.constraints and options.method in UPDATE_RULES:
        cause = f"the update rule of {options.method} cannot keep constraints"
        raise InputError(cause, "Leave out the options of a descent.", location=Option("method"))
    if options.method in ("closed", "newton"):
        cause = "no closed form was found" if options.method == "closed" else "newton needs scalar parameters"
        raise InputError(cause, t"Leave out {Option('method')}, or use adam.", location=Option("method"))
    start = choose_array_start(objective, given_start, options.seed)
    if compiled.problem.constraints:
        return ArraySolution("slsqp", _make_trajectory(minimize_constrained(objective, start.theta)), True, start)
    schedule = None
    if options.method in UPDATE_RULES:
        schedule, trajectory = _run_descent(objective, options, start.theta)
    else:
        trajectory = _run_lbfgs(objective, options, start.theta)
    point = trajectory.points[-1]
    initial_norm, final_norm = (np.linalg.norm(objective.evaluate(each)[1]) for each in (start.theta, point))
    # A flat loss is no minimum if it keeps falling along the ray through the estimate, as on separable classes.
    keeps_falling = objective.compute_loss(2 * point) <= trajectory.losses[-1] < trajectory.losses[0]
    if keeps_falling and not schedule and compiled.is_linear_model:
        remedy = t"If the classes are separable, add a penalty such as {Option('ridge')} 0.01."
        raise NoAnswerError("the loss has no minimum: it keeps falling as the parameters grow", remedy)
    converged = bool(final_norm <= _GRADIENT_TOLERANCE * initial_norm) and not keeps_falling
    return ArraySolution(options.method if schedule else "l-bfgs", trajectory, converged, start, schedule)


def _make_trajectory(iterates: list[tuple[FloatArray, float]]) -> Trajectory:
    points, losses = zip(*iterates, strict=True)
    return Trajectory(np.arange(len(points)), np.array(points), np.array(losses))


def _run_lbfgs(objective: ArrayObjective, options: SolverOptions, start: FloatArray) -> Trajectory:
    initial_loss, initial_gradient = objective.evaluate(start)
    iterates = [(start, initial_loss)]
    ceiling = initial_loss + abs(initial_loss) + 1

    def evaluate_finite(point: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and gradient at `point`, with a finite ceiling so that SciPy's line search backtracks."""
        loss, gradient = objective.evaluate(point)
        return (loss, gradient) if np.isfinite(loss + gradient.sum()) else (ceiling, np.zeros_like(point))

    def record_iterate(intermediate_result: Any) -> None:
        iterates.append((intermediate_result.x.copy(), float(intermediate_result.fun)))
        if options.on_progress:
            options.on_progress(Progress("epoch", len(iterates) - 1, _MAX_ITERATIONS, iterates[-1][1]))

    tolerance = _GRADIENT_TOLERANCE**2 * np.abs(initial_gradient).max()
    settings = {"maxiter": _MAX_ITERATIONS, "maxcor": _STORED_CORRECTIONS, "ftol": 0, "gtol": tolerance}
    minimize(evaluate_finite, start, jac=True, method="L-BFGS-B", callback=record_iterate, options=settings)
    return _make_trajectory(iterates)


def _run_descent(objective: ArrayObjective, options: SolverOptions, start: FloatArray) -> tuple[Schedule, Trajectory]:
    """Run `options.method` on `objective` from `start`. An automatic rate is reduced until the loss decreases."""
    batch_size = get_batch_size(options, objective.row_count)
    epochs = options.epochs
    if epochs is None:
        affordable = _DEFAULT_BATCH_UPDATES * (batch_size or objective.row_count) // objective.row_count
        epochs = min(max(affordable, 1), DEFAULT_EPOCHS)
    rate = options.lr or _choose_rate(objective, options.method, batch_size, start)
    ceiling = compute_loss_ceiling(objective.compute_loss(start), 0)
    for reduction_count in range(_MAX_RATE_REDUCTIONS):
        schedule = Schedule(
            options.method, rate / _RATE_REDUCTION**reduction_count, 0, epochs, batch_size, options.seed
        )
        trajectory = run_epochs(objective, start, schedule, lambda _, losses: ~(losses <= ceiling), options.on_progress)
        if options.lr or trajectory.losses[-1] <= trajectory.losses[0]:
            break
    if not trajectory.losses[-1] <= ceiling:
        raise make_divergence_error(History(objective.layout.element_names, *trajectory), schedule.rate, None)
    return schedule, trajectory


def _choose_rate(objective: ArrayObjective, method: str, batch_size: int | None, start: FloatArray) -> float:
    """Return a learning rate for `method` and `batch_size` from the largest curvature of `objective` at `start`.

    The curvature is estimated by power iteration on differences of the gradient.
    """
    if not compile_update(method).is_linear:
        return _DEFAULT_ADAM_RATE
    gradient = objective.compute_gradient(start, None)
    direction = np.random.default_rng(0).normal(size=len(start))
    for _ in range(_POWER_ITERATIONS):
        step = direction * (_DIFFERENCE_STEP / np.linalg.norm(direction))
        direction = (objective.compute_gradient(start + step, None) - gradient) / _DIFFERENCE_STEP
        if not (curvature := float(np.linalg.norm(direction))) > 0:
            return _DEFAULT_ADAM_RATE
    return (_BATCH_RATE_RATIO if batch_size else 1) / curvature
