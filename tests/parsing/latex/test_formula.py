"""Formulas typed in LaTeX for `explain` and `fit`."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from derive.errors import InputError
from derive.expression.extended_nodes import to_core_nodes
from derive.expression.nodes import Node
from derive.parsing.latex import parse_latex
from derive.parsing.plain.parser import parse_plain
from derive.printing import format_unicode
from derive.problem.builder import build_problem

EQUIVALENT_FORMULAS = [
    (r"L(w,b)=\frac1n\sum\limits_{i=1}^{n}\left(wx_i+b-y_i\right)^2", "L(w,b) = (1/n)*sum((w*x[i]+b-y[i])^2)"),
    (r"y_i = a x_{i1} + b x_{i2}", "y[i] = a*x_1[i] + b*x_2[i]"),
    (r"y = a x_1^{(i)} + b x_2^{(i)}", "y = a*x_1[i] + b*x_2[i]"),
    (r"L(a) = \sum_i (y_i - a x_{i1})^2", "L(a) = sum((y[i] - a*x_1[i])^2)"),
    (r"y = {w{x}_i}^2", "y = w*x[i]^2"),
    (r"y = a e^{-(k t)} + \sqrt x", "y = a*exp(-(k*t)) + sqrt(x)"),
    (r"y = |a||b| + \ln 2\pi", "y = abs(a)*abs(b) + log(2*pi)"),
    (r"y = \sigma(wx + b)", "y = sigmoid(w*x + b)"),
    (r"y = {\Sigma}_{i=1}^n x_i - c", "y = sum(x[i]) - c"),
    (r"y \sim \mathcal N(m, s^2)", "y ~ Normal(m, s)"),
    (r"y \mid x \sim \mathcal N(w x, s^2)", "y ~ Normal(w*x, s)"),
    (r"x_1, \dots, x_n \overset{iid}{\sim} \mathrm{Exp}(r)", "x[i] ~ Exponential(r)"),
    (r"\mathbb{E}[X^2] - \mathrm{Var}(X)", "E(X^2) - Var(X)"),
    (r"\int_0^\infty x e^{-x} \, dx", "integral(x*exp(-x), x, 0, inf)"),
    (r"\text{体重} = w \cdot \text{身高}", "体重 = w*身高"),
    (r"\ell(r; x_1, \ldots, x_n) = \log r - r", "ell(r) = log(r) - r"),
    (r"L(r) = \log \mathrm{like}(r) = \log r - r", "L(r) = log(r) - r"),
    (r"f(z) = (1 - z)^+ + [z]_+", "f(z) = relu(1 - z) + relu(z)"),
    (r"f(w) = \sum_{i \in \mathcal M} w \phi(x_i)", "f(w) = sum(w*phi[i])"),
    (
        r"\mathbf X \in \mathbb R^{n \times p}; w \in \mathbb R^p; f(w) = \|Xw\|_2^2",
        "X in R^(n,p); w in R^p; f(w) = norm(X@w)^2",
    ),
]
FRAGMENTS = (
    r"x y_i 2 0.5 + - = ( ) [ ] { } ^ _ | \| , ; ' & \\ \frac \sum \sqrt \int dx \pm \mid E \min \lim \to \foo \otimes "
    r"\hat \log \partial \nabla \dots \text{a} \left( \right. \begin{cases} \end{cases} \overset \binom \in \mathrm"
)


@pytest.mark.parametrize(("latex", "plain"), EQUIVALENT_FORMULAS)
def test_latex_parses_like_plain_notation(latex, plain):
    assert parse_latex(latex) == parse_plain(plain)


@pytest.mark.parametrize(
    ("formula", "sense", "objective", "constraints"),
    [
        (r"\min_w \frac12 w^2 + 3 - 2w", "minimize", "(1/2)·w² + 3 − 2w", []),
        (r"\max_x f(x) = 4x - x^2", "maximize", "4x − x²", []),
        (r"\hat w = \underset{w}{\operatorname{arg\,max}} \; w - e^w", "maximize", "w − exp(w)", []),
        (r"\min_w \|w\|^2 - \sum_{x_i \in M} w \cdot x_i", "minimize", "‖w‖² − Σᵢ wᵀxᵢ", []),
        (r"\log L(r; k) = k \log r - r", "maximize", "k·log(r) − r", []),
        (r"\min_{x \geq 0} (x+1)^2", "minimize", "(x + 1)²", ["x ≥ 0"]),
        (r"\text{minimize} \quad x^2 + y^2 \quad \text{s.t.} \quad x + y = 1", "minimize", "x² + y²", ["x + y = 1"]),
        (
            r"\begin{aligned} \max_p \quad & -\sum_{k=1}^K p_k \log p_k \\ \text{subject to} \quad"
            r"& \sum_{k=1}^K p_k = 1 \\ & p_k \ge 0, \quad k = 1, \dots, K \end{aligned}",
            "maximize",
            "−Σₖ pₖ·log(pₖ)",
            ["Σₖ pₖ = 1", "pₖ ≥ 0"],
        ),
    ],
)
def test_sense_and_constraints(formula, sense, objective, constraints):
    problem = build_problem(formula)
    assert (problem.sense, format_unicode(problem.objective)) == (sense, objective)
    assert list(map(format_unicode, problem.constraints)) == constraints


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (r"y = \foo x", r"column 5: \\foo"),
        (r"y = (\alpha + 1", "column 5: its brackets"),
        (r"y = \alpha \pm x", "± is supported only by check"),
        (r"y = 2 + \min_w w^2", "whole objective"),
        (r"L(w) = (f(w) - y)^2", "function f is not defined"),
        (r"L(w) = \log p(y \mid w)", "p has no formula"),
        ("y = " + "{(" * 4000 + "x" + ")}" * 4000, "nested"),
        ("y = " + r"\int" * 500 + " x" + " dx" * 500, "more than 20 integrals"),
    ],
    ids=lambda value: value[:30],
)
def test_error_names_its_cause(formula, message):
    with pytest.raises(InputError, match=message):
        parse_latex(formula)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS.split()), min_size=1, max_size=12))
@example(["x", "=", "2"])
def test_any_input_gives_printable_statements_or_an_error_with_a_remedy(fragments):
    try:
        statements = parse_latex(" ".join(fragments))
    except InputError as error:
        assert error.cause and error.remedy
        return
    assert all(isinstance(statement, Node) for statement in statements)
    texts = [format_unicode(to_core_nodes(statement)) for statement in statements]
    if fragments[0] in ("x", "y_i", "2") and r"\min" not in fragments:
        assert fragments[0][0] in "".join(texts)
