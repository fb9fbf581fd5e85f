import pytest

from derive.expression.nodes import Identity
from derive.expression.traversal import find_nodes
from derive.printing import format_unicode
from derive.problem.builder import build_problem


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"L(\beta) = (y - X\beta)^T (y - X\beta)", {"X": "nd", "beta": "d", "y": "n"}),
        ("L(w, b) = sum((X@w + b - y)^2) + lambda*||w||^2", {"X": "nd", "w": "d", "y": "n"}),
        (r"J(w) = \frac{1}{2m} \|Xw - y\|^2", {"X": "md", "w": "d", "y": "m"}),
        (r"f(x) = x^T A x - b^T x + c", {"A": "dd", "b": "d", "x": "d"}),
        ("minimize ||x||^2 subject to A@x = b", {"A": "dp", "b": "d", "x": "p"}),
        ("L(mu) = sum(sum(r[i,k]*||x[i] - mu[k]||^2, k), i)", {"mu": "Kd", "r": "nK", "x": "nd"}),
        (r"J(w) = \sum_{i=1}^m (y_i - x_i^T w)^2 + \sum_{j=1}^p w_j^2", {"w": "p", "x": "mp", "y": "m"}),
        (r"\min_{w,b} \|w\|^2 \text{ s.t. } y_i (w^T x_i + b) \ge 1", {"w": "d", "x": "nd", "y": "n"}),
        (r"R(\theta) = \|Y - X\theta\|^2", {"X": "nd", "Y": "n", "theta": "d"}),
        (r"\min_{x \in \mathbb{R}^n} \|Ax - b\|^2", {"A": "dn", "b": "d", "x": "n"}),
        (r"\min_{w \in \mathbb{R}^d} \sum_{i=1}^n (w^T x_i - y_i)^2", {"w": "d", "x": "nd", "y": "n"}),
        ("x ~ MultivariateNormal(mu, Sigma)", {"Sigma": "dd", "mu": "d", "x": "nd"}),
        ("w in R^p; L(w) = norm(w)^2 + C*w.T@w", {"w": "p"}),
    ],
)
def test_undeclared_shapes_are_inferred(formula, expected):
    shapes = build_problem(formula).scope.shapes
    assert {symbol.text: "".join(map(format_unicode, shape)) for symbol, shape in shapes.items()} == expected


@pytest.mark.parametrize(
    ("formula", "is_identity"),
    [
        ("W in R^(n,n); f(W) = norm(W.T@W - I)^2", True),
        (r"f(W) = \|W^T W - \lambda I\|^2", True),
        ("known I; W in R^(n,n); f(W) = norm(W.T@W - I)^2", False),
        ("w in R^n; f(w) = norm(w - I)^2", False),
    ],
)
def test_the_letter_i_beside_a_square_matrix(formula, is_identity):
    assert bool(find_nodes(build_problem(formula).objective, Identity)) is is_identity


def test_a_large_literal_size_keeps_its_value():
    problem = build_problem("c in R^8; f(c) = norm(c)")
    assert [problem.size_values[size] for size in problem.scope.shapes[problem.parameters[0]]] == [8]


@pytest.mark.parametrize("coefficient", ["1/2", "0.5", "g/2", "lambda"])
def test_a_multiple_of_a_row_is_not_transposed_again(coefficient):
    formula = f"f(w) = {coefficient}*w.T@Q@w - c.T@w"
    assert build_problem(formula).objective == build_problem(f"Q in R^(p,p); w, c in R^p; {formula}").objective
