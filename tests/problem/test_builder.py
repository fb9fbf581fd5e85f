import re
from contextlib import suppress

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import derive
from derive.printing import format_unicode
from derive.problem.builder import build_problem
from derive.problem.types import TableSchema


def get_roles(formula, **options):
    problem = build_problem(formula, **options)
    return [" ".join(name.text for name in group) for group in (problem.parameters, problem.data, problem.constants)]


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y = w*x + b", {}, ["w b", "x y", ""]),
        ("y = a*exp(-(x - x0)^2)", {}, ["a x0", "x y", ""]),
        ("y = E*x1 + I*x_2 + N + S*t", {}, ["E I N S", "x1 x_2 t y", ""]),
        ("y = a*u + k*v", {"params": ["k", "a"]}, ["k a", "u v y", ""]),
        ("known k; y = a*x^alpha*k; alpha = 1.5", {}, ["a", "x y", "alpha k"]),
        ("L(w) = sum((w*x[i] - y[i])^2) + lambda*w^2", {}, ["w", "x y", "lambda"]),
        ("L(w) = mean((w*x - y)^2)", {}, ["w", "x y", ""]),
        ("L(w) = mean((w*u_i - v_i)^2)", {}, ["w", "u v", ""]),
        (r"J(\theta_0)=\frac{1}{2m}\sum_{i=1}^{m}(\theta_0 x^{(i)}-y^{(i)})^2", {}, ["theta_0", "x y", ""]),
        (r"\hat{y}_i = w z_i + b", {}, ["w b", "z y", ""]),
        (r"y = \frac{V_m x}{K_m + x}", {}, ["V_m K_m", "x y", ""]),
        (r"y_{t} = a z_t + b_c", {}, ["a b_c", "z y", ""]),
        (r"L(w) = \sum_k (w x_k - y_k)^2 + \lambda_w w^2", {}, ["w", "x y", "lambda_w"]),
        ("y[i] ~ Binomial(m[i], p)", {}, ["p", "m y", ""]),
        ("weight = w*height + b", {}, ["w b", "height weight", ""]),
        ("y = a*log(income) + b", {}, ["a b", "income y", ""]),
        ("y = Vmax*x/(Km + x)", {}, ["Vmax Km", "x y", ""]),
        ("y ~ Uniform(0, t)", {}, ["t", "y", ""]),
        ("y = w*x + b", {"ridge": "lambda"}, ["w b", "x y", "lambda"]),
        ("y = a*x^k", {"constants": {"k": 2}}, ["a", "x y", "k"]),
        (r"J(\theta) = \sum_i (\theta_0 + \theta_1 x_i - y_i)^2", {}, ["theta_0 theta_1", "x y", ""]),
        (r"J(\theta) = \sum_i (\theta_0 + \sum_j \theta_j X_{ij} - y_i)^2", {}, ["theta_0 theta", "X y", ""]),
        (r"\ell(\mu, \sigma^2) = -\sum_i (x_i - \mu)^2/\sigma^2", {}, ["mu sigma", "x", ""]),
        (r"C(X, \beta) = \|y - X\beta\|^2", {}, ["beta", "y X", ""]),
        (r"L(\hat y, y) = -\sum_i y_i \log \hat y_i", {}, ["y", "y", ""]),
        ("maximize sum(N[k]*log(pi[k])) subject to sum(pi[k]) = c", {}, ["pi", "N", "c"]),
        (r"L(y_i, \hat{y}_i) = (y_i - \hat{y}_i)^2", {}, ["y_i", "", "y_i"]),
        (r"L(w) = \sum_i e^{-b_i w x_i}, b_i \in \{-1, 1\}", {}, ["w", "b x", ""]),
        ("y ~ Binomial(n, p)", {}, ["p", "y", "n"]),
        ("体重 = w*身高 + b", {"schema": TableSchema(("身高", "体重"))}, ["w b", "身高 体重", ""]),
        ("y = a*x + b", {"schema": TableSchema(("Y", " X ", "A", "B"))}, ["a b", "x y", ""]),
        (
            "sales ~ .",
            {"schema": TableSchema(("tv", "Sales", "v")), "weights": "v"},
            ["intercept tv", "tv sales v", ""],
        ),
        (
            "weight = heigth*height",
            {"schema": TableSchema(("height", "weight", "heigh")), "params": "heigth"},
            ["heigth", "height weight", ""],
        ),
    ],
)
def test_roles_of_symbols(formula, options, expected):
    assert get_roles(formula, **options) == expected


def test_columns_are_chosen_or_matched_loosely():
    problem = build_problem("`body mass` = w*x", schema=TableSchema(("Height", "Body Mass ")), columns={"x": "height"})
    assert {name.text: column for name, column in problem.columns.items()} == {"x": "Height", "body mass": "Body Mass "}


@pytest.mark.parametrize(
    ("formula", "options", "objective"),
    [
        ("y = w*x + b", {"loss": "half-sse"}, "(1/2) Σᵢ (w·xᵢ + b − yᵢ)²"),
        ("log(y) = a - k*t", {"loss": "mae", "weights": "v"}, "(1/n) Σᵢ vᵢ·|a − k·tᵢ − log(yᵢ)|"),
        ("y = a*x + b + c*t", {"loss": "sse", "lasso": 1}, "Σᵢ (a·xᵢ + b + c·tᵢ − yᵢ)² + λ·(|a| + |c|)"),
        ("y = V*x^n", {}, "(1/N) Σᵢ (V·xᵢⁿ − yᵢ)²"),
        ("g(u) = a + b*u; L(a, b) = sum((g(x[i]) - y[i])^2)", {}, "Σᵢ (a + b·xᵢ − yᵢ)²"),
        ("L(w) = mean(r^2) where r = w*x - y", {}, "(1/n) Σᵢ rᵢ²"),
        ("f(x) = x^2 - 4x; minimize f(x)", {}, "x² − 4x"),
        ("f(w) = (w - 1)*(w + 1) = w^2 - 1", {}, "w² − 1"),
        ("y = X@w + b", {"loss": "sse"}, "Σᵢ (Xᵢᵀw + b − yᵢ)²"),
        ("W in R^(p,3); c, v in R^3; y = tanh(X@W + c)@v", {"loss": "sse"}, "Σᵢ (tanh(WᵀXᵢ + c)ᵀv − yᵢ)²"),
        ("p(t) = sum(c[j]*t^j, j, 0, d)", {}, "Σⱼ cⱼ·tʲ⁻¹"),
        (
            "L(w) = sum((sum(w[j]*X[i,j], j, 0, k) - y[i])^2) + sum(w[j]^2, j, 1, k)",
            {},
            "Σᵢ (Σⱼ wⱼ·Xᵢⱼ − yᵢ)² + Σ[j=2…d] wⱼ²",
        ),
        ("h(x) = sum(w[j]*x[j], j, 0, k); L(w) = sum((h(x[i]) - y[i])^2)", {}, "Σᵢ (Σⱼ wⱼ·xᵢⱼ − yᵢ)²"),
        ("z = x/s; x ~ exp(-z^2)", {}, "Σᵢ zᵢ²"),
        ("f(x, y) = (1 - xy)^2 + xy^2,", {}, "(1 − x·y)² + x·y²"),
        (r"f(w) = w^T w + \mathbf{1}^T w", {}, "wᵀw + sum(w)"),
        ("y ~ Poisson(r)", {}, "Σᵢ (r − yᵢ·log(r) + log(yᵢ!))"),
    ],
)
def test_the_objective_keeps_the_authors_order(formula, options, objective):
    assert format_unicode(build_problem(formula, **options).objective) == objective


def test_only_what_is_not_evident_is_a_condition():
    problem = build_problem("y = a*log(x) + log(1 + exp(b*x)) + t^c")
    assert list(map(format_unicode, problem.scope.conditions)) == ["xᵢ > 0", "tᵢ > 0"]


def test_sympy_expressions():
    w, b, x, y, i, n = sympy.symbols("w b x y i n")
    assert get_roles(sympy.Eq(y, w * x + b)) == ["b w", "x y", ""]
    loss = sympy.Sum((w * sympy.IndexedBase("x")[i] - sympy.IndexedBase("y")[i]) ** 2, (i, 0, n - 1))
    assert format_unicode(build_problem(loss).objective) == "Σᵢ (w·xᵢ − yᵢ)²"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y = w*x +* b", {}, "column 10: unexpected '*'\n  y = w*x +* b\n           ^"),
        (r"L(Z, W) = \sum_i \|X_i - Z_i W\|^2", {}, "Declare the shapes"),
        ("F = k*d", {}, "ambiguous which names in k·d are parameters"),
        ("weight = w*ht + b", {"schema": TableSchema(("height", "weight"))}, "no column 'ht'"),
        ("minimize x^2; maximize x^3", {}, "several objectives"),
        ("x ~ Moments(m, s)", {}, "no density"),
        ("w ~ Normal(0, 1); y = w*x", {}, "needs a likelihood"),
        ("v ~ Normal(0, 1); y ~ Normal(w*x, 1)", {}, "is not a parameter"),
        ("y = w*x", {"family": "poisson"}, "only to an R formula"),
        ("L(m) = sum((x[i] - m[c[i]])^2, i)", {}, "is itself data"),
        ("y = wx + b", {}, "write w*x"),
        ("u, v in R^n; f(u) = dot(u, v)", {}, "u.T@v"),
        ("y = sigmod(w*x)", {}, "Did you mean sigmoid?"),
        ("y ~ Norml(m, s)", {}, "Did you mean Normal?"),
        ("y ~ Normal(m, -1)", {}, "never so"),
        ("y = w*x", {"loss": "msee"}, "Did you mean mse?"),
        ("wieght = w*height", {"schema": TableSchema(("height", "weight"))}, "Did you mean weight?"),
        ("weight = w*hieght", {"schema": TableSchema(("height", "weight"))}, "Did you mean height?"),
        ("y = w*x + b", {"schema": TableSchema(("u", "y"))}, "no column 'x'"),
        ("y = w*ab", {"schema": TableSchema(("y", "AB", "Ab"))}, "could be the column 'AB' or 'Ab'"),
        ("y = w*y", {}, "both sides"),
        ("y = 2*x", {}, "no parameter"),
        ("a = b; b = a; y = a*x", {}, "in terms of itself"),
        ("L(w) = w*x[i]", {}, "nothing sums over the index i"),
        ("L(w) = sum((y[i] - w*y[i-1])^2)", {}, "runs past the end"),
        ("X in R^(n,p); w in R^n; L(w) = norm(X@w)", {}, "cannot fit"),
        ("w in R^p; L(w) = w*w", {}, "not one number"),
        ("y = w*x/0", {}, "divides by zero"),
        ("y = 9^9^9^9*w*x", {}, "too large"),
        ("y = (a + b + c)^10000*x", {}, "too large"),
        (r"L(w) = \sum_{i=1}^{1000000000000} w x_i", {}, "Use a letter"),
        ("y = " + "(" * 9000 + "w" + "+1)" * 100 + ")" * 8900, {}, "nested more than"),
        ("y = " + "w*x + " * 5000, {}, "the limit is 20,000"),
        ("a0 = w*x; " + "".join(f"a{k + 1} = a{k}*sin(a{k}); " for k in range(40)) + "y = a40", {}, "written out"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_its_cause_and_remedy(formula, options, message):
    with pytest.raises(derive.InputError, match=re.escape(message)):
        build_problem(formula, **options)


NAMES = st.sampled_from(
    ["w", "b", "x", "y", "n", "i", "x[i]", "y[i]", "w[j]", "X[i,j]", "X", "v", "0", "1", "2", "0.5", "z"]
)
CALLS = [
    "sum",
    "mean",
    "prod",
    "log",
    "exp",
    "abs",
    "sqrt",
    "norm",
    "trace",
    "det",
    "inv",
    "softmax",
    "sigmoid",
    "diag",
]
EXPRESSIONS = st.recursive(
    NAMES,
    lambda part: st.one_of(
        st.builds("({}{}{})".format, part, st.sampled_from("+-*/^@"), part),
        st.builds("{}({})".format, st.sampled_from(CALLS), part),
        st.builds("{}({}, {})".format, st.sampled_from(["max", "huber", "sum", "Normal"]), part, part),
        st.builds("{}{}".format, part, st.sampled_from([".T", "!", "[i]", "[1]"])),
    ),
    max_leaves=5,
)
PREAMBLES = st.sampled_from(
    [
        "",
        "",
        "X in R^(n,n); v, w in R^n; ",
        "z = w*x; ",
        "z[i] = w*x[i]; ",
        "known b; w > 0; ",
        "w ~ Normal(0, 1); ",
        "w + b = 1; ",
        "maximize ",
    ]
)
HEADS = st.sampled_from(["y = ", "y ~ ", "L(w) = ", "L(w, b) = ", "L(X) = ", "L = ", "log(y) = ", ""])
FORMULAS = st.builds("{}{}{}".format, PREAMBLES, HEADS, EXPRESSIONS)


@settings(max_examples=100)
@given(FORMULAS | st.text("wxy=~+-*/^@()[],;.!01 \n`", max_size=14))
def test_any_text_ends_in_a_result_or_a_derive_error(formula):
    with suppress(derive.DeriveError):
        result = derive.explain(formula)
        assert set(result.to_dict()["gradient"]) == set(result.to_dict()["parameters"])
        assert str(result)
        compile(result.render("py"), "module", "exec")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("i(w) = sum((w - x[i])^2)", "i is defined, and a sum or an integral runs over it"),
        ("x = 2*a; integral(x, x, 0, 1)", "x is defined, and a sum or an integral runs over it"),
        ("y ~ Normal(" + "w*x " * 500 + ", s)", "nested more than 60 deep"),
    ],
    ids=["objective", "definition", "product"],
)
def test_formulas_that_would_recurse_without_end_are_refused(formula, message):
    with pytest.raises(derive.InputError, match=message):
        build_problem(formula)


def test_model_with_two_row_indices_is_refused():
    with pytest.raises(derive.InputError, match="are in different rows"):
        build_problem("y[i] = a*x[j] + b*x[k]")
