"""Fits at default settings."""

import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
from support import (
    Benchmark,
    add_intercept,
    format_linear_predictor,
    generate_features,
    generate_labels,
    get_coefficients,
    make_fit_runner,
)

import derive


def generate_line(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(170, 10, row_count)
    return x, 0.6 * x - 40 + rng.normal(0, 2, row_count)


def build_line(row_count, target_ratio, repeat_count=1):
    from scipy.stats import linregress

    x, y = generate_line(row_count)
    run_derive = make_fit_runner("y = w*x + b", {"x": x, "y": y})
    return Benchmark(
        target_ratio, run_derive, {"SciPy linregress": lambda: linregress(x, y)[:2]}, 9, None, repeat_count
    )


def build_csv_line(row_count):
    import polars
    from scipy.stats import linregress

    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "line.csv")
    polars.DataFrame(dict(zip("xy", generate_line(row_count), strict=True))).write_csv(path, float_precision=6)

    def run_peer(_directory=directory):
        return linregress(*polars.read_csv(path).get_columns())[:2]

    return Benchmark(1.2, make_fit_runner("y = w*x + b", path), {"Polars and linregress": run_peer})


def build_multiple_regression(row_count, column_count, target_ratio):
    from sklearn.linear_model import Ridge

    matrix, table, mean, rng = generate_features(row_count, column_count)
    y = mean + rng.normal(size=row_count)
    peers = {"scikit-learn Ridge": lambda: get_coefficients(Ridge(1e-12).fit(matrix, y))}
    return Benchmark(target_ratio, make_fit_runner("y ~ .", table | {"y": y}), peers)


def build_logistic(row_count, column_count, target_ratio, repeat_count=1):
    """Peers keep their default tolerances, and count as correct with 2 digits. derive gives 9 or more."""
    import statsmodels.api as sm
    from sklearn.linear_model import LogisticRegression

    matrix, table, formula = generate_labels(row_count, column_count)
    y, design = table["y"], add_intercept(matrix)

    def make_peer(solver):
        return lambda: get_coefficients(LogisticRegression(alpha=0, solver=solver).fit(matrix, y))

    peers = {f"scikit-learn {solver}": make_peer(solver) for solver in ("newton-cholesky", "newton-cg", "lbfgs")}
    peers["statsmodels"] = lambda: sm.Logit(y, design).fit(disp=0).params
    expected = sm.Logit(y, design).fit(disp=0, tol=1e-13).params
    return Benchmark(target_ratio, make_fit_runner(formula, table), peers, 2, expected, repeat_count)


def build_curve(row_count, target_ratio, repeat_count=1):
    from scipy.optimize import curve_fit

    def evaluate_decay(t, a, k, c):
        return a * np.exp(-k * t) + c

    t = np.linspace(0, 5, row_count)
    y = evaluate_decay(t, 2.5, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.2, row_count)
    run_derive = make_fit_runner("y = a*exp(-k*t) + c", {"t": t, "y": y}, start={"a": 1.0, "k": 1.0, "c": 1.0})
    peers = {"SciPy curve_fit": lambda: curve_fit(evaluate_decay, t, y, [1.0, 1.0, 1.0])[0]}
    return Benchmark(target_ratio, run_derive, peers, 4, None, repeat_count)


def build_polynomial(row_count, degree=15):
    """The data lie exactly on the polynomial, so the true coefficients are known."""
    x = np.random.default_rng(0).integers(1, 10, row_count) + np.arange(row_count) % 2 * -10.0
    values = [float(sum(Fraction(point) ** power for power in range(degree + 1))) for point in range(-9, 10)]
    y = np.array(values)[x.astype(int) + 9]
    formula = "y = b0 + " + " + ".join(f"b{power}*x^{power}" for power in range(1, degree + 1))
    peers = {"NumPy polyfit": lambda: np.polynomial.polynomial.polyfit(x, y, degree)}
    return Benchmark(2, make_fit_runner(formula, {"x": x, "y": y}), peers, 9, np.ones(degree + 1))


def build_lasso(row_count, column_count):
    from sklearn.linear_model import Lasso

    matrix, table, mean, rng = generate_features(row_count, column_count)
    y = mean + rng.normal(size=row_count)
    peers = {"scikit-learn Lasso": lambda: get_coefficients(Lasso(0.4).fit(matrix, y))}
    return Benchmark(2, make_fit_runner("y ~ .", table | {"y": y}, lasso=0.8), peers, 1)


def build_median_regression(row_count, column_count):
    import statsmodels.api as sm

    matrix, table, mean, rng = generate_features(row_count, column_count)
    y, design = mean + rng.standard_t(2, row_count), add_intercept(matrix)
    peers = {"statsmodels QuantReg": lambda: sm.QuantReg(y, design).fit(0.5).params}
    return Benchmark(2, make_fit_runner("y ~ .", table | {"y": y}, loss="mae"), peers, 3)


def build_poisson(row_count, column_count):
    import statsmodels.api as sm

    matrix, table, mean, rng = generate_features(row_count, column_count)
    y, design = rng.poisson(np.exp((mean - mean.mean()) / 3 + 1)).astype(float), add_intercept(matrix)
    formula = f"y ~ Poisson(exp({format_linear_predictor(column_count)}))"
    peers = {"statsmodels": lambda: sm.Poisson(y, design).fit(disp=0).params}
    return Benchmark(2, make_fit_runner(formula, table | {"y": y}), peers)


def build_ridge_path(row_count, column_count):
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV, KFold

    matrix, table, mean, rng = generate_features(row_count, column_count)
    y, strengths = mean + 20 * rng.normal(size=row_count), np.logspace(-1, 5, 20).tolist()
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(Ridge(), {"alpha": strengths}, cv=folds, scoring="neg_mean_squared_error")
    run_derive = make_fit_runner("y ~ .", table | {"y": y}, loss="sse", ridge=strengths, cv=5)
    peers = {"scikit-learn GridSearchCV": lambda: get_coefficients(search.fit(matrix, y).best_estimator_)}
    return Benchmark(10, run_derive, peers, 7)


def build_categories(row_count, level_count):
    import pandas as pd
    import statsmodels.formula.api as smf

    rng = np.random.default_rng(0)
    codes, x = rng.integers(level_count, size=row_count), rng.normal(size=row_count)
    y = rng.normal(size=level_count)[codes] + rng.normal(size=level_count)[codes] * x + rng.normal(size=row_count)
    frame = pd.DataFrame({"y": y, "x": x, "group": [f"g{code:02}" for code in codes]})
    peers = {"statsmodels formulas": lambda: sorted(smf.ols("y ~ x*group", frame).fit().params)}
    return Benchmark(5, lambda: sorted(derive.fit("y ~ x*group", frame).parameters.values()), peers, 7)


CASES = {
    "line, 8e6 rows": lambda: build_line(8 * 10**6, 6),
    "line, 30 rows": lambda: build_line(30, 3, repeat_count=300),
    "line from a CSV of 4e6 rows": lambda: build_csv_line(4 * 10**6),
    "regression, 9e5 by 18": lambda: build_multiple_regression(900_000, 18, 5),
    "regression, 1e5 by 200": lambda: build_multiple_regression(10**5, 200, 2),
    "logistic, 8e5 by 8": lambda: build_logistic(800_000, 8, 7),
    "logistic, 1e5 by 200": lambda: build_logistic(10**5, 200, 2),
    "logistic, 500 by 5": lambda: build_logistic(500, 5, 2, repeat_count=20),
    "Poisson, 1e6 by 5": lambda: build_poisson(10**6, 5),
    "curve, 1e6 rows": lambda: build_curve(10**6, 15),
    "curve, 80 rows": lambda: build_curve(80, 1, repeat_count=50),
    "degree 15, 200 rows": lambda: build_polynomial(200),
    "degree 15, 1e5 rows": lambda: build_polynomial(10**5),
    "lasso, 2e4 by 120": lambda: build_lasso(20_000, 120),
    "absolute errors, 1e5 by 5": lambda: build_median_regression(10**5, 5),
    "ridge path, 20 strengths by 5 folds, 2e4 by 30": lambda: build_ridge_path(20_000, 30),
    "50 categories and an interaction, 2e5 rows": lambda: build_categories(200_000, 50),
}
