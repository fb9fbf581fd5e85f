"""A bar means the mean over the rows."""

import numpy as np
import pytest

import derive
from derive.errors import InputError
from derive.printing import format_unicode

COLUMNS = {"x": [1.0, 2.0, 4.0, 8.0], "y": [3.0, 4.0, 4.5, 9.0]}
SLOPE = np.polyfit(COLUMNS["x"], COLUMNS["y"], 1)[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"L(a, b) = \sum_{i=1}^n (y_i - a - b(x_i - \bar x))^2", {"a": np.mean(COLUMNS["y"]), "b": SLOPE}),
        ("L(a, b) = sum((y[i] - a - b*(x[i] - mean(x)))^2)", {"a": np.mean(COLUMNS["y"]), "b": SLOPE}),
        (r"L(w) = \sum_{i=1}^m (w (x_i - \bar x) - (y_i - \bar y))^2", {"w": SLOPE}),
        (r"\bar x = \frac{1}{n} \sum_j x_j; L(w) = \sum_i (w (x_i - \bar x) - y_i)^2", {"w": SLOPE}),
    ],
)
def test_centred_regression_has_the_least_squares_solution(formula, expected):
    module = {}
    exec(derive.explain(formula).render("py"), module)
    assert module["solve"](**COLUMNS) == pytest.approx(expected)
    assert derive.fit(formula, COLUMNS).parameters == pytest.approx(expected)


def test_the_intercept_of_a_centred_regression_is_the_mean_response():
    result = derive.explain(r"L(a, b) = \sum_{i=1}^n (y_i - a - b(x_i - \bar x))^2")
    assert result.to_dict()["solution"]["a"] == r"\bar{y}"
    assert "x̄ = (1/n) Σᵢ xᵢ" in str(result)


def test_a_bar_alone_declares_its_column():
    [solution] = derive.explain(r"\ell(\lambda) = n \log\lambda - n \lambda \bar x").derivation.solution.values()
    assert format_unicode(solution) == "1/x̄"


@pytest.mark.parametrize(
    ("subject", "expected"),
    [(r"\mathrm{Var}(\bar x)", "σ²/n"), (r"E[\frac{1}{n-1} \sum_{i=1}^n (x_i - \bar x)^2]", "σ²")],
)
def test_moments_of_the_sample_mean(subject, expected):
    assert format_unicode(derive.explain(rf"x_i \sim N(\mu, \sigma^2); {subject}").derivation.value) == expected


def test_a_model_with_a_bar_is_refused():
    with pytest.raises(InputError, match="cannot hold a mean over the rows"):
        derive.explain(r"y = a + b(x - \bar x)")
