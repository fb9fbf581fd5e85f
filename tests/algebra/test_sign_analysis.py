import pytest

from derive.algebra.sign_analysis import ANY, NEGATIVE, NONNEGATIVE, POSITIVE, SignAnalyzer


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x^2 + 1", POSITIVE),
        ("x^2 - 1", ANY),
        ("sum((w - y[i])^2)", NONNEGATIVE),
        ("sigmoid(z)*(1 - sigmoid(z))", POSITIVE),
        ("1 - 2*sigmoid(z)", ANY),
        ("1 - erf(z)", POSITIVE),
        ("1 - sign(z)^2", ANY),
        ("p < 1; p - 1", NEGATIVE),
        ("x[i] > 0; x[j]", POSITIVE),
        ("A[i,i] > 0; A[i,j]", ANY),
        ("sqrt(2) - 2", NEGATIVE),
        ("x > 0; x^pi", POSITIVE),
        ("x^sqrt(2) - x", ANY),
        ("u.T@A.T@A@u", NONNEGATIVE),
        ("u.T@A@u", ANY),
        ("u.T@diag(v)@u", ANY),
    ],
)
def test_signs(parse_with_normalizer, source, expected):
    normalizer, node = parse_with_normalizer(source)
    assert SignAnalyzer(normalizer)(node) == expected
