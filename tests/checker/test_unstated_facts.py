"""Kinds of true statement from real notes that a literal reading refutes, in model-written examples."""

import pytest

DISTANT_VALUE = "Let $p = 0.517$.\n" + "\nText.\n" * 15 + r"The second model has $$\log\frac{p}{1-p} = 0.268$$"

TRUE_NOTES = {
    "truncated": r"$$e^{-0.5} = 0.606$$",
    "rounded before use": r"The odds are $1/0.0035 = 289$.",
    "rounded radicand": r"$$\sqrt{800/3} = \sqrt{267}$$",
    "common logarithm": r"$$\log 100 = 2$$",
    "binary logarithm": r"$$\log 2^n = n$$",
    "distant value": DISTANT_VALUE,
    "words as the left side": r"With $K = 7$, the greedy action has the propensity $\approx 0.914$.",
    "text as the left side": r"$$\begin{aligned} a &= 50 \\ \text{max [log total]} &= 3 - 2 \end{aligned}$$",
    "last layer": r"Here $n^{[L]} = 1$ and $n^{[1]} = n^{[2]} = 5$.",
    "new approximate value": r"At $\delta = 4$ it is ordered, and it changes at $\delta \approx 1.3$.",
    "initial value": r"Take $\pi^{(0)} = 0.46$.",
    "equation to solve": r"Let $x = 3$. The other factor gives $$x - 2 = 0$$",
    "vanishing sum": r"$$S = \sum_i a_i^2 - \sum_i b_i = \sum_i a_i^2$$",
    "total count": r"$$\ell = \sum_j y_j \log y_j - \sum_j y_j \log n = \sum_j y_j \log y_j - n \log n$$",
    "two classes": r"$$p(C_1|x) = \frac{p(x|C_1)p(C_1)}{p(x|C_1)p(C_1) + p(x|C_2)p(C_2)}$$",
    "median": r"Let $X \sim \mathrm{Exp}(\lambda)$. $$F_X(\mathrm{median}(X)) = \frac12$$",
    "sum of trials": r"Let $X \sim \mathrm{Bin}(n, p)$. $$E(X) = \sum_{i=1}^n E(X_i)$$",
    "determinant": r"$$A = \ln|y \Lambda| = \ln(y^n |\Lambda|)$$",
    "congruence": r"Modulo seven, $2^2 \equiv 5^2$.",
    "cumulative product": r"Let $\alpha_t = 1 - \beta_t$. Then $$\bar\alpha_t = \prod_{s=1}^t \alpha_s$$",
    "constraints": r"Let $x = 3$. $$\begin{aligned} \max\ & x \\ \text{s.t.}\ & 2x \le 5 \\ & 3x \le 7 \end{aligned}$$",
    "such that": r"$$\exists y \text{ s.t. } -\nabla f(x) = A^T y$$",
    "one of two cases": "Let $x = 3$ if it is taken, 0 otherwise.\n\nThe budget is $$2x \\le 5$$",
    "prime of several variables": r"$$(e^{a b})' = a e^{a b}$$",
    "contradictory conditions": r"Let $t \ge 1$ and $t \le 1$ and $t \ge 0$. $$|t x| = t |x|$$",
    "mean deviance": r"$$D(t) = -2\log\pi(Y|t)$$ $$\pi(Y|t) = \prod_i^n \pi(y_i|t)$$ $$\overline{D} = E_t[D(t)]$$",
    "equal moments": r"A Poisson count has $E[X] = \lambda$ *and* $\text{Var}(X) = \lambda$.",
    "entry zero": r"$$z = \sum_{j=0}^m x_j w_j = \mathbf{w}^T \mathbf{x}$$",
    "monotone likelihood": r"$$\log p(x|\theta^{(t)}) \le \log p(x|\theta^{(t+1)})$$",
}


@pytest.mark.parametrize("note", TRUE_NOTES.values(), ids=TRUE_NOTES)
def test_true_note_raises_no_alarm(note, get_verdicts):
    assert "fails" not in get_verdicts(note)


@pytest.mark.parametrize("note", [r"$$e^{-0.5} = 0.604$$", r"$$\log 100 = 3$$", r"$$\sqrt{800/3} = \sqrt{269}$$"])
def test_wrong_number_still_fails(note, get_verdicts):
    assert get_verdicts(note) == ["fails"]


@pytest.mark.parametrize(
    ("template", "correct", "incorrect"),
    [
        (r"\arg\max_\theta \prod_i p(x_i|\theta) = \arg@_\theta \sum_i \log p(x_i|\theta)", r"\max", r"\min"),
        (r"\arg\max_y \frac{p(x|y)p(y)}{p(x)} = \arg\max_y p(x|y) @", "p(y)", "p(x)"),
        (r"\arg\min_w (y - wx)^2 + \lambda w^2 = \arg\min_w \frac12 (y - wx)^2 + @\lambda w^2", r"\frac12", ""),
        (r"\int_A 2 f(x) dx = 2 \int_@ f(x) dx", "A", "B"),
        (r"\int @\mathrm{Gam}(\lambda; a, b) c \, d\lambda = c", "", r"\lambda"),
        (r"Q \mathrm{diag}(\lambda) Q^\top = @\sum_{i=1}^n \lambda_i q_i q_i^\top", "", "2"),
    ],
)
def test_only_the_correct_version_is_confirmed(template, correct, incorrect, get_verdicts):
    assert get_verdicts(f"$${template.replace('@', correct)}$$") == ["confirmed"]
    assert "confirmed" not in get_verdicts(f"$${template.replace('@', incorrect)}$$")


def test_theorem_may_name_a_transformed_variable(get_verdicts):
    theorem = r"**Theorem:** Let $X$ be random. The distribution of $Y = g(X)$ is given below."
    proof = r"**Proof:** $$F_Y(y) = \Pr(Y \le y) = \Pr(g(X) \le y)$$"
    assert get_verdicts(f"{theorem}\n\n{proof}")[-1] == "confirmed"
