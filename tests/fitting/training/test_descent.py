"""The optimizers, against a reference loop with handwritten gradients."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

import derive
from derive.codegen import jit
from derive.fitting.training import epoch_loop, row_shuffler, scalar_loop

ROW_COUNT = 40
RNG = np.random.default_rng(0)
X = RNG.normal(3, 1, ROW_COUNT)
Y = 2 * X + 1 + RNG.normal(size=ROW_COUNT)
LABELS = (RNG.random(ROW_COUNT) < expit(X - 3)) * 1.0
DECAY = 3 * np.exp(-X / 2) + Y / 100
DATA = {"x": X, "y": Y, "c": LABELS, "d": DECAY}
DESIGN = np.column_stack([X, np.ones(ROW_COUNT)])
START = {"w": 0.5, "b": -0.5}


def compute_line_gradient(theta, rows):
    return 2 * (DESIGN[rows] @ theta - Y[rows]) @ DESIGN[rows] / len(rows)


def compute_logistic_gradient(theta, rows):
    return ROW_COUNT * (expit(DESIGN[rows] @ theta) - LABELS[rows]) @ DESIGN[rows] / len(rows)


def compute_exponential_gradient(theta, rows):
    growth = np.exp(theta[1] * X[rows])
    return np.array([growth, theta[0] * X[rows] * growth]) @ (theta[0] * growth - DECAY[rows]) * 2 / len(rows)


def compute_penalized_gradient(theta, rows):
    return compute_line_gradient(theta, rows) + np.array([0.6 * theta[0], 0])


GRADIENTS = {
    "y = w*x + b": compute_line_gradient,
    "c ~ Bernoulli(sigmoid(w*x + b))": compute_logistic_gradient,
    "d = w*exp(b*x)": compute_exponential_gradient,
    "L(w, b) = mean((w*x[i] + b - y[i])^2) + 0.3*w^2": compute_penalized_gradient,
}


def run_reference_loop(method, compute_gradient, rate, epochs, batch_size):
    theta = np.array(list(START.values()))
    first_moment = second_moment = update_count = 0
    rng = np.random.default_rng(5)
    path = [theta]
    for _ in range(epochs):
        order = rng.permutation(ROW_COUNT) if batch_size else np.arange(ROW_COUNT)
        for first in range(0, ROW_COUNT, batch_size or ROW_COUNT):
            step = compute_gradient(theta, order[first : first + (batch_size or ROW_COUNT)])
            update_count += 1
            if method == "momentum":
                step = first_moment = 0.9 * first_moment + step
            if method == "adam":
                first_moment = 0.9 * first_moment + 0.1 * step
                second_moment = 0.999 * second_moment + 0.001 * step**2
                corrected_root = np.sqrt(second_moment / (1 - 0.999**update_count))
                step = first_moment / (1 - 0.9**update_count) / (corrected_root + 1e-8)
            theta = theta - rate * step
        path.append(theta)
    return np.array(path)


@pytest.fixture(params=["vector", "scalar", "compiled"])
def loop_kind(request, monkeypatch):
    """Forces every descent through one kind of loop."""
    is_compiled = request.param == "compiled"
    if is_compiled:
        request.getfixturevalue("numba")
        monkeypatch.setattr(jit, "COMPILATION_SECONDS", 0)
    monkeypatch.setattr(scalar_loop, "is_jit_available", lambda: is_compiled)
    monkeypatch.setattr(scalar_loop, "_MAX_INTERPRETED_BATCH", ROW_COUNT)
    monkeypatch.setattr(scalar_loop.ScalarLoop, "_is_faster_interpreted", request.param == "scalar")
    return request.param


@pytest.mark.parametrize("formula", GRADIENTS)
@pytest.mark.parametrize(
    ("method", "batch_size"),
    [("gd", None), ("momentum", None), ("adam", None), ("sgd", 1), ("minibatch", 16), ("adam", 7)],
)
def test_iterates_match_reference_loop(formula, method, batch_size, loop_kind):
    result = derive.fit(formula, DATA, start=START, method=method, lr=1e-3, epochs=12, batch_size=batch_size, seed=5)
    expected = run_reference_loop(method, GRADIENTS[formula], 1e-3, 12, batch_size)
    assert result.history.parameters == approx(expected, rel=1e-10)
    assert result.history.losses == approx(result.fit.compute_losses(expected), rel=1e-10)
    assert (result.converged, result.standard_errors) == (False, None)


@pytest.mark.parametrize("formula", ["d = w*exp(b*x)", "L(w, b) = mean((w*x[i] + b - y[i])^2) + 0.3*w^2"])
def test_standardized_iterates_are_independent_of_loop_kind(formula, loop_kind, monkeypatch):
    actual = derive.fit(formula, DATA, method="minibatch", batch_size=4, epochs=5).history.parameters
    monkeypatch.setattr("derive.fitting.training.descent.supports_row_objective", lambda _: False)
    assert actual == approx(derive.fit(formula, DATA, method="minibatch", batch_size=4, epochs=5).history.parameters)


@pytest.mark.parametrize(("rows_per_call", "epochs"), [(20, 3), (200, 4000)])
@pytest.mark.parametrize("batch_size", [None, 7])
def test_iterates_are_independent_of_work_splitting(rows_per_call, epochs, batch_size, loop_kind, monkeypatch):
    monkeypatch.setattr(epoch_loop, "_ROWS_PER_CALL", rows_per_call)
    formula = "c ~ Bernoulli(sigmoid(w*x + b))"
    options = {"method": "momentum", "lr": 1e-6, "epochs": epochs, "batch_size": batch_size, "seed": 5}
    history = derive.fit(formula, DATA, start=START, **options).history
    expected = run_reference_loop("momentum", GRADIENTS[formula], 1e-6, epochs, batch_size)
    assert history.parameters == approx(expected[history.epochs], rel=1e-9)


@pytest.mark.parametrize("formula", GRADIENTS)
@pytest.mark.parametrize("batch_size", [None, 7])
def test_history_is_independent_of_background_work(formula, batch_size, loop_kind, monkeypatch):
    monkeypatch.setattr(epoch_loop, "_MIN_BACKGROUND_ROWS", 0)
    monkeypatch.setattr(row_shuffler, "_BLOCK_INDICES", 3 * ROW_COUNT)
    result = derive.fit(formula, DATA, start=START, method="adam", lr=1e-3, epochs=50, batch_size=batch_size, seed=5)
    expected = run_reference_loop("adam", GRADIENTS[formula], 1e-3, 50, batch_size)
    assert result.history.parameters == approx(expected, rel=1e-9)
    assert result.history.losses == approx(result.fit.compute_losses(expected), rel=1e-9)


def test_epochs_that_run_past_a_divergence_are_discarded(loop_kind, monkeypatch):
    def get_diverging_epochs():
        with pytest.raises(derive.NoAnswerError, match="diverged") as error:
            derive.fit("y = w*x + b", DATA, batch_size=20, lr=0.2, epochs=500)
        return error.value.history.epochs.tolist()

    monkeypatch.setattr(epoch_loop, "_MIN_BACKGROUND_ROWS", 0)
    actual = get_diverging_epochs()
    monkeypatch.setattr(epoch_loop, "_MAX_SEGMENT_WORK", 0)
    assert actual == get_diverging_epochs()


def test_overflow_is_reported_as_divergence(loop_kind):
    with pytest.raises(derive.NoAnswerError, match="diverged"):
        derive.fit("y = w*exp(b*x)", DATA, method="sgd", lr=5, epochs=3, start={"w": 1e-3, "b": 1})


def test_zero_to_a_power_has_zero_derivative(loop_kind):
    table = {"x": [0, 1, 2, 3], "y": [0, 2, 8, 18]}
    result = derive.fit("y = a*x^b", table, method="sgd", lr=1e-3, epochs=900, start={"a": 1, "b": 1.5})
    assert result.parameters == approx({"a": 2, "b": 2}, rel=0.05)


@pytest.mark.parametrize("formula", [*list(GRADIENTS)[:3], "y ~ Normal(w*x + b, s)"])
@pytest.mark.parametrize("method", ["gd", "momentum", "adam", "newton", "minibatch"])
def test_chosen_rate_reaches_optimum(formula, method):
    data = DATA if formula.startswith("d") else DATA | {"x": 1000 + 50 * X}
    actual, expected = derive.fit(formula, data, method=method), derive.fit(formula, data)
    assert actual.converged == (method != "minibatch")
    assert actual.parameters == approx(expected.parameters, rel=1e-8 if actual.converged else 0.05)


@pytest.mark.parametrize(
    ("formula", "options", "origin"),
    [
        ("y = w*x + b", {"lr": 1e-9}, "zero"),
        ("y = w*x + b", {"lr": 1e-9, "start": START}, "given"),
        ("y ~ Normal(w*x + b, s)", {"lr": 1e-9}, "random"),
        ("d = w*exp(b*x)", {"lr": 1e-9}, "random"),
        ("d = w*exp(b*x)", {"method": "gd"}, "near_optimum"),
    ],
)
def test_start_and_its_origin_are_reported(formula, options, origin):
    result = derive.fit(formula, DATA, epochs=1, **options)
    assert (result.diagnosis.start_origin, result.diagnosis.start) == (origin, result.history[0]["parameters"])


def test_start_with_given_rate_is_independent_of_targets():
    formula = "y = a*tanh(w*x + b) + c0"
    starts = [
        derive.fit(formula, {"x": X, "y": targets}, lr=1e-9, epochs=1).diagnosis.start for targets in (Y, np.sin(X))
    ]
    assert starts[0] == starts[1]


def test_one_newton_step_solves_quadratic():
    result = derive.fit("y = w*x + b", DATA, method="newton", lr=1, epochs=1)
    assert list(result.parameters.values()) == approx(np.polyfit(X, Y, 1))


@pytest.mark.parametrize(("method", "limit"), [("gd", 2), ("momentum", 3.8)])
def test_divergence_begins_at_max_stable_rate(method, limit):
    eigenvalues = np.linalg.eigvalsh(2 * DESIGN.T @ DESIGN / ROW_COUNT)
    stable_rate = limit / eigenvalues[1]
    result = derive.fit("y = w*x + b", DATA, method=method, lr=0.99 * stable_rate, epochs=10**5)
    assert result.converged
    assert result.diagnosis.max_stable_lr == approx(stable_rate)
    assert result.diagnosis.eigenvalues == approx(tuple(eigenvalues))
    with pytest.raises(derive.NoAnswerError, match=f"largest stable rate is {stable_rate:.3g}"):
        derive.fit("y = w*x + b", DATA, method=method, lr=1.01 * stable_rate, epochs=10**5)


def test_predicted_epochs_remove_99_percent_of_error():
    data = DATA | {"x": X + 100}
    diagnosis = derive.fit("y = w*x + b", data, lr=1e-5, epochs=1).diagnosis
    result = derive.fit("y = w*x + b", data, lr=1e-5, epochs=int(diagnosis.epochs_to_99_percent))
    assert result.diagnosis.distance == approx(0.01 * diagnosis.distance, rel=1e-3)
    assert len(result.history) < 3000 < 10**9 < result.history.epochs[-1]


def test_descent_rejects_collinear_model():
    with pytest.raises(derive.NoAnswerError, match="cannot be told apart"):
        derive.fit("y = w*x + u*x + b", DATA, lr=0.001, epochs=5)


def test_progress_is_reported_for_each_epoch(loop_kind):
    reports = []
    derive.fit("y = w*x + b", DATA, method="sgd", lr=1e-3, epochs=3, progress=reports.append)
    assert [(report.completed, report.total) for report in reports] == [(1, 3), (2, 3), (3, 3)]
