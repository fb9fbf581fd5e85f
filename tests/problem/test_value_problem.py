import pytest

from derive.errors import InputError
from derive.printing import format_unicode
from derive.problem.value_problem import build_value_problem


@pytest.mark.parametrize(
    ("formula", "expression", "roles"),
    [
        ("x[i] ~ Moments(m, s); Var(mean(x[i]))", "Var((1/n) Σᵢ xᵢ)", ["x", "", "m s"]),
        ("x ~ Moments(m, s); Var(mean(x))", "Var((1/n) Σᵢ xᵢ)", ["x", "", "m s"]),
        ("u[i] ~ Moments(0, s); a = sum(x[i]*u[i]); E[a^2]", "E[a²]", ["u", "x", "s"]),
        ("r ~ Exponential(a); x ~ Poisson(r); Var(x | r)", "Var(x | r)", ["r x", "", "a"]),
        ("KL(N(0, s^2), normal(1, 2))", "KL(Normal(0, s) ‖ Normal(1, 2))", ["", "", "s"]),
        ("integral(exp(-a*x), x, 0, inf)", "∫[0…∞] exp(−a·x) dx", ["", "", "a"]),
    ],
)
def test_the_subject_and_the_roles(formula, expression, roles):
    problem = build_value_problem(formula)
    groups = (problem.random_variables, problem.data, problem.constants)
    assert format_unicode(problem.expression) == expression
    assert [" ".join(symbol.text for symbol in group) for group in groups] == roles


@pytest.mark.parametrize("formula", ["x^2 + y^2", "y ~ Normal(m, s)", "E(u) = u^2; f(w) = E(w - 1)", "y = E*x"])
def test_objectives_and_models_are_not_values(formula):
    assert build_value_problem(formula) is None


def test_a_variable_has_one_distribution():
    with pytest.raises(InputError, match="x is declared twice"):
        build_value_problem("x ~ Normal(0, 1); x ~ Poisson(2); E(x)")


def test_the_variable_of_an_integral_gets_no_row_index():
    problem = build_value_problem("sum(integral(x*t, x, 0, 1))")
    assert format_unicode(problem.expression) == "Σᵢ ∫[0…1] x·tᵢ dx"
