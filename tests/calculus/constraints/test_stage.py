"""Constrained optima, compared with exact values, NumPy and SciPy."""

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.special import softmax

import derive
from derive.calculus.constraints import kkt
from derive.calculus.solving import elimination
from derive.printing import format_unicode

RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.uniform(1, 4, 7), RNG.normal(size=7), RNG.uniform(0.1, 1, (7, 3))
WIDE, TALL, COUNTS = RNG.normal(size=(2, 4)), RNG.normal(size=(7, 3)), np.array([2.0, 3.0, 5.0])
GRAM, METRIC = TALL.T @ TALL, WEIGHTS.T @ WEIGHTS
MIXTURE_MEANS = X @ WEIGHTS / WEIGHTS.sum(0)
SVM = "w in R^d; x[i] in R^d; minimize f(w, b) = norm(w)^2/2 subject to y[i]*(w.T@x[i] + b) >= 1"
SOFT_MARGIN_SVM = (
    "w in R^d; x[i] in R^d; minimize f(w, b, xi) = norm(w)^2/2 + C*sum(xi[i]) "
    "subject to y[i]*(w.T@x[i] + b) >= 1 - xi[i], xi[i] >= 0"
)


@pytest.mark.parametrize(
    ("formula", "expected", "conclusion"),
    [
        ("x + y = 1; f(x, y) = x^2 + y^2", "1/2 1/2", "convex_optimum.minimize"),
        ("f(u) = (u - 3)^2 subject to u <= 1", "1", "convex_optimum.minimize"),
        ("f(u) = (u - 3)^2 subject to u <= 5", "3", "convex_optimum.minimize"),
        ("x >= 0; f(x) = x", "0", "convex_optimum.minimize"),
        ("f(x, y) = x*y subject to x + y = 10", "5 5", "tangent_global_optimum.maximize"),
        ("maximize f(x, y) = 3*x + 4*y subject to x^2 + y^2 = 25", "3 4", "compact_optimum.maximize"),
        ("minimize f(x) = -x^2 subject to -1 <= x <= 2", "2", "compact_optimum.minimize"),
        ("maximize V(x, y, z) = x*y*z subject to x + y + z = 12", "4 4 4", "tangent_optimum.maximize"),
        (
            "maximize f(x, y) = 3*x + 2*y subject to x + y <= 4, x + 3*y <= 6, x >= 0, y >= 0",
            "4 0",
            "convex_optimum.maximize",
        ),
        ("maximize U(x, y) = x^a*y^(1 - a) subject to x + y = m", "a·m m−a·m", "log_concave_if"),
        ("f(x, y) = x^2 + y^2 subject to x + y = 1, 2*x + 2*y = 2", "1/2 1/2", "convex_optimum.minimize"),
        ("minimize f(x, y) = x + y subject to x*y = 1", "1 1", "not_global"),
        ("f(u) = (u - a)^2 subject to u >= 0", "max(a,0)", "convex_optimum.minimize"),
    ],
)
def test_scalar_optimum(formula, expected, conclusion, explain_cached, get_remarks):
    solution = explain_cached(formula).derivation.solution
    assert " ".join(format_unicode(value).replace(" ", "") for value in solution.values()) == expected
    assert conclusion in get_remarks(formula)


@pytest.mark.parametrize(
    ("formula", "arguments", "expected"),
    [
        ("maximize l(p) = sum(N[k]*log(p[k]), k) subject to sum(p[k], k) = 1", {"N": COUNTS}, {"p": COUNTS / 10}),
        ("p, z in R^K; maximize H(p) = p.T@z - sum(p*log(p)) subject to sum(p) = 1", {"z": Y}, {"p": softmax(Y)}),
        (
            "A in R^(m,d); w in R^d; b in R^m; f(w) = norm(w)^2 subject to A@w = b",
            {"A": WIDE, "b": Y[:2]},
            {"w": np.linalg.pinv(WIDE) @ Y[:2]},
        ),
        ("x, a in R^d; f(x) = a.T@x subject to norm(x)^2 <= 1", {"a": Y}, {"x": -Y / np.linalg.norm(Y)}),
        ("L(w) = sum((w[k] - z[k])^2, k) subject to w[k] >= 0", {"z": Y}, {"w": np.maximum(Y, 0)}),
        ("w >= 0; y = w*x + b", {"x": X, "y": 1 - X}, {"w": 0, "b": 1 - X.mean()}),
        ("w >= 0; y = w*x + b", {"x": X, "y": 1 + X}, {"w": 1, "b": 1}),
        ("f(u) = (u - a)^2 subject to 0 <= u <= 1", {"a": 1.5}, {"u": 1}),
        ("minimize A(r, h) = 2*pi*r*(r + h) subject to pi*r^2*h = V", {"V": 2 * np.pi}, {"r": 1, "h": 2}),
        ("a + b = 1; y = a*x1 + b*x2", {"x1": X, "x2": Y, "y": 0.25 * X + 0.75 * Y}, {"a": 0.25, "b": 0.75}),
        ("x ~ Uniform(a, b)", {"x": X}, {"a": X.min(), "b": X.max()}),
        ("x ~ Pareto(alpha, m)", {"x": X}, {"m": X.min(), "alpha": 1 / np.log(X / X.min()).mean()}),
        (
            "maximize Q(pi, mu, sigma) = sum(sum(r[i,k]*(log(pi[k]) - log(sigma[k]) - (x[i] - mu[k])^2/(2*sigma[k]^2)),"
            " k), i) subject to sum(pi[k], k) = 1",
            {"r": WEIGHTS, "x": X},
            {
                "pi": WEIGHTS.sum(0) / WEIGHTS.sum(),
                "mu": MIXTURE_MEANS,
                "sigma": np.sqrt(np.average((X[:, None] - MIXTURE_MEANS) ** 2, axis=0, weights=WEIGHTS)),
            },
        ),
    ],
)
def test_generated_solver(formula, arguments, expected, load_module):
    actual = load_module(formula)["solve"](**arguments)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-12)


@pytest.mark.parametrize(
    ("objective", "arguments", "expected"),
    [
        ("maximize f(u) = u.T@A@u subject to u.T@u = 1", {"A": GRAM}, eigh(GRAM)[1][:, -1]),
        ("minimize f(u) = u.T@A@u subject to norm(u) = 2", {"A": GRAM}, 2 * eigh(GRAM)[1][:, 0]),
        ("B in R^(d,d); maximize J(u) = (u.T@A@u)/(u.T@B@u)", {"A": GRAM, "B": METRIC}, eigh(GRAM, METRIC)[1][:, -1]),
    ],
)
def test_eigenproblem(objective, arguments, expected, load_module):
    actual = load_module(f"A in R^(d,d); u in R^d; A = A.T; {objective}")["solve"](**arguments)["u"]
    np.testing.assert_allclose(np.outer(actual, actual), np.outer(expected, expected))


def test_fisher_direction(format_steps):
    formula = "S in R^(d,d); w, a, b in R^d; S = S.T; maximize J(w) = (w.T@(a - b))^2/(w.T@S@w)"
    assert "w ∝ S⁻¹·(a − b)" in format_steps(formula)


@pytest.mark.parametrize("formula", [SVM, SOFT_MARGIN_SVM])
def test_svm_dual(formula, format_steps):
    steps = format_steps(formula)
    assert "w = Σᵢ αᵢ·yᵢ·xᵢ" in steps
    assert steps[-1] == "Σᵢ αᵢ − (1/2) Σᵢ Σⱼ αᵢ·yᵢ·αⱼ·yⱼ·xᵢᵀxⱼ"


def test_json_holds_the_multipliers_and_the_partial_solution():
    assert derive.explain("f(u) = (u - 3)^2 subject to u <= 1").to_dict()["multipliers"] == {"mu": "4"}
    record = derive.explain(SVM).to_dict()
    assert (record["solution"], list(record["partial_solution"]), record["multipliers"]) == (
        None,
        ["w"],
        {"alpha": None},
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("f(x) = x^2 subject to x >= 2, x <= 1", "infeasible"),
        ("f(x, y) = x subject to x^2 + y^2 = -1", "infeasible"),
        ("minimize f(x) = x subject to x <= 1", "no minimum"),
        ("minimize f(x, y) = x*y subject to x + y = 10", "no minimum"),
        ("maximize f(x) = x^2", "no maximum"),
    ],
)
def test_problem_without_an_optimum_raises(formula, message):
    with pytest.raises(derive.NoAnswerError, match=message):
        derive.explain(formula)


@pytest.mark.parametrize(
    "formula",
    [
        "minimize f(x) = -x^2 subject to x >= 0",  # its only KKT point is a maximum
        "minimize f(x) = x subject to x^2 <= 0",  # the optimum satisfies no KKT condition
        "minimize f(x) = sqrt(x) + x",  # the optimum is on the excluded boundary, so this is no error
        "S in R^(d,d); u in R^d; maximize f(u) = u.T@S@u subject to u.T@u <= 1",  # not u = 0
        "X in R^(n,p); y in R^n; w in R^p; L(w) = norm(X@w - y)^2 subject to norm(w)^2 <= t",
    ],
)
def test_no_optimum_is_claimed_without_a_proof(formula):
    assert derive.explain(formula).solution is None


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (SOFT_MARGIN_SVM, "αₖ ≤ C."),
        ("minimize f(x) = c.T@x subject to A@x = b, x >= 0", "leaves the constraints Aᵀλ ≤ c."),
        ("minimize f(x) = norm(x - a)^2/2 subject to A@x <= b", "= αᵀA·a − (1/2)·αᵀA·Aᵀα − αᵀb"),
        ("Q = Q.T; minimize f(x) = x.T@Q@x/2 + c.T@x subject to A@x <= b", "= −(1/2)·(c + Aᵀα)ᵀQ⁻¹·(c + Aᵀα) − αᵀb"),
        (
            "minimize f(x) = sum(x[i]*log(x[i])) subject to sum(a[i]*x[i]) <= c, sum(x[i]) = 1",
            "= λ − Σᵢ exp(λ − 1 − μ·aᵢ) − μ·c",
        ),
    ],
)
def test_duals_have_their_textbook_form(formula, expected):
    assert expected in derive.explain(formula).render_text(width=400)


def test_a_budget_inequality_binds():
    result = derive.explain("maximize U(x, y) = a*log(x) + b*log(y) subject to p*x + q*y <= m")
    assert list(map(format_unicode, result.derivation.solution.values())) == ["a·m/(p·(a + b))", "b·m/(q·(a + b))"]
    assert "m > 0" in map(format_unicode, result.derivation.conditions)


def test_categorical_probabilities_are_counts_over_the_row_count():
    [solution] = derive.explain("x ~ Categorical(p)").derivation.solution.values()
    assert format_unicode(solution) == "(Σᵢ 𝟙[xᵢ = l])/n"


def test_elimination_past_its_work_limit_finds_no_closed_form(monkeypatch):
    formula = "minimize f(u, v, w) = u^2 + v^2 + w^2 subject to u + v + w = 3"
    assert derive.explain(formula).solution == {"u": 1, "v": 1, "w": 1}
    monkeypatch.setattr(elimination, "_MAX_WORK", 10)
    assert derive.explain(formula).solution is None


def test_the_kkt_search_stops_after_too_many_unsolved_cases(monkeypatch):
    monkeypatch.setattr(kkt, "_MAX_UNSOLVED_CASES", 0)
    result = derive.explain("maximize U(x, y) = a*log(x) + b*log(y) subject to p*x + q*y <= m")
    assert result.solution is None
    assert result.partial_solution.keys() == {"x", "y"}


def test_two_ends_of_a_support_bound_one_parameter():
    module = {}
    exec(derive.explain("x ~ Uniform(-a, a)").render("py"), module)
    assert module["solve"](x=[1, -3, 2]) == {"a": 3}
