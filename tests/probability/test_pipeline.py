import pytest

from derive.calculus.step_verification import UnverifiedStepError
from derive.errors import InputError
from derive.expression.nodes import ZERO
from derive.printing import format_unicode
from derive.probability import solver
from derive.probability.errors import ValueNotFoundError
from derive.probability.pipeline import derive_value
from derive.problem.value_problem import build_value_problem

SAMPLE = "x[i] ~ Moments(mu, sigma); "
SLOPE = (
    "u[i] ~ Moments(0, sigma); y[i] = w*x[i] + b + u[i]; m = mean(x[i]); a = sum((x[i] - m)*y[i])/sum((x[i] - m)^2); "
)
LINEAR_MODEL = "X in R^(n,p); w in R^p; u in R^n; u[i] ~ Moments(0, sigma); y = X@w + u; "


@pytest.mark.parametrize(
    ("formula", "expected", "rule"),
    [
        (SAMPLE + "Var(mean(x[i]))", "σ²/n", "independent_variances"),
        (SAMPLE + "m = mean(x[i]); E(mean((x[i] - m)^2))", "σ²·(n − 1)/n", "split_indices"),
        (SLOPE + "E(a)", "w", "expectation_linearity"),
        (SLOPE + "Var(a)", "σ²/(Σᵢ (xᵢ − m)²)", "variance_scale"),
        ("h ~ Moments(m, s); u ~ Moments(0, sigma); E((f + u - h)^2)", "(f − m)² + σ² + s²", "second_moment"),
        ("x ~ Exponential(r); Var(x)", "1/r²", "change_variable"),
        ("x ~ Normal(mu, sigma); E(x)", "μ", "gaussian_integral"),
        ("KL(Exponential(a), Exponential(b))", "log(a/b) + b/a − 1", "kl_definition"),
        ("a > 0; integral(x^2*exp(-a*x), x, 0, inf)", "2/a³", "gamma_integral"),
        (LINEAR_MODEL + "Var(inv(X.T@X)@X.T@y)", "σ²·(XᵀX)⁻¹", "cancel_inverse"),
        (LINEAR_MODEL + "E(inv(X.T@X + lambda*I)@X.T@y) - w", "−λ·(XᵀX + λ·I)⁻¹·w", "cancel_inverse"),
        (LINEAR_MODEL + "E(norm(y - X@inv(X.T@X)@X.T@y)^2)", "σ²·(n − p)", "second_moment"),
    ],
)
def test_verified_value(formula, expected, rule):
    derivation = derive_value(build_value_problem(formula))
    assert format_unicode(derivation.value) == expected
    assert rule in [step.rule for step in derivation.iterate_steps()]


def test_incorrect_rule_stops_the_derivation(monkeypatch):
    rules = [
        rule._replace(apply=lambda *_: ZERO) if rule.name == "independent_covariance" else rule
        for rule in solver.STRUCTURAL_RULES
    ]
    monkeypatch.setattr(solver, "STRUCTURAL_RULES", rules)
    with pytest.raises(UnverifiedStepError):
        derive_value(build_value_problem(SAMPLE + "Cov(x[1], mean(x[i]))"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [("x ~ Normal(0, -1); E(x)", "requires"), ("p = 2; x ~ Bernoulli(p); E(x)", "p < 1"), ("Var(a*x)", "no random")],
)
def test_invalid_model_is_rejected(formula, message):
    with pytest.raises(InputError, match=message):
        derive_value(build_value_problem(formula))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x[i] ~ Normal(0, 1); E(mean(x[i])^40)", "exceeds the work limit"),
        ("sum(1/k!, k, 1e30, inf)", "no closed form"),
        (
            "".join(f"x{k} ~ Normal(0, 1); " for k in range(20)) + f"Var({' + '.join(f'x{k}' for k in range(20))})",
            "20 random variables, and the limit is 12",
        ),
    ],
)
def test_oversized_subjects_are_refused(formula, message):
    with pytest.raises(ValueNotFoundError, match=message):
        derive_value(build_value_problem(formula))
