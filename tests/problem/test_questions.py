"""Subjects that ask for a derivative or a probability."""

import pytest
import sympy
from scipy import stats

import derive
from derive.errors import InputError


@pytest.mark.parametrize("formula", ["diff(x^3, x)", r"\frac{d}{dx} x^3", "f(x) = x^3; diff(f(x), x)"])
def test_a_derivative_is_read_as_the_gradient_of_its_operand(formula):
    assert {name: str(value) for name, value in derive.explain(formula).gradient.items()} == {"x": "3*x**2"}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x ~ Exponential(2); P(x > 1)", stats.expon.sf(2)),
        ("x ~ Poisson(3); P(x = 2)", stats.poisson.pmf(2, 3)),
        ("x ~ Poisson(3); P(x < 2)", stats.poisson.cdf(1, 3)),
        ("x ~ Poisson(3); P(x <= 2)", stats.poisson.cdf(2, 3)),
        ("x ~ Poisson(3); P(x >= 2)", stats.poisson.sf(1, 3)),
        ("x ~ Geometric(1/4); P(x > 3)", stats.geom.sf(3, 0.25)),
        ("x ~ Geometric(1/4); P(x = 0)", 0),
        ("x ~ Uniform(0, 1); y ~ Uniform(0, 1); P(x < 1/2, y > 1/3)", 1 / 3),
    ],
)
def test_probabilities_match_scipy(formula, expected):
    assert float(sympy.N(derive.explain(formula).value)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("f(w) = w*P(x > 1)", "has no formula"),
        ("f(x) = log(x < 1)", "a comparison is not a number"),
        ("integral(x <= 1, x, 0, 2)", "a comparison is not a number"),
        ("x ~ Normal(m, s); trace(E(x^2))", "needs a vector or a matrix"),
    ],
)
def test_an_operand_of_the_wrong_kind_is_refused(formula, message):
    with pytest.raises(InputError, match=message):
        derive.explain(formula)


def test_a_comparison_in_an_r_formula_is_an_indicator():
    result = derive.fit("y ~ I(x > 2)", {"x": [1, 2, 3, 4], "y": [1, 3, 10, 12]})
    assert result.parameters == pytest.approx({"intercept": 2, "I(x > 2)": 9})


def test_a_finite_series_gets_its_closed_form():
    value = derive.explain("sum(k^2, k, 1, n)").value
    assert value.subs(dict.fromkeys(value.free_symbols, 10)) == 385
    with pytest.raises(derive.NoAnswerError, match="no closed form"):
        derive.explain("sum(1/k, k, 1, n)")
