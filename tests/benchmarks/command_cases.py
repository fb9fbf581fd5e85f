"""Whole commands, and the checker."""

import json
import sys
import tempfile
from itertools import count
from pathlib import Path

from support import DERIVE_COMMAND, Benchmark, run_process

import derive

EQUALITIES = [
    (r"(a+b)^2", r"a^2+2ab+b^2", True),
    (r"(a-b)^2", r"a^2-b^2", False),
    (r"\frac{1}{x}+\frac{1}{y}", r"\frac{x+y}{xy}", True),
    (r"\frac{x^2-1}{x-1}", r"x+1", True),
    (r"(wx+b-y)^2", r"w^2x^2+2wx(b-y)+(b-y)^2", True),
    (r"2(wx+b-y)x", r"2wx^2+2bx-xy", False),
    (r"\frac{1}{1+e^{-z}}", r"\frac{e^z}{1+e^z}", True),
    (r"1-\frac{1}{1+e^{-z}}", r"\frac{1}{1+e^{-z}}", False),
    (r"\sin^2 x+\cos^2 x", r"1", True),
    (r"\frac{p}{1-p}+1", r"\frac{1}{1-p}", True),
    (r"(x+1)^3", r"x^3+3x^2+2x+1", False),
    (r"\frac{y}{p}-\frac{1-y}{1-p}", r"\frac{y-p}{p(1-p)}", True),
]


def build_fit_command():
    directory = tempfile.TemporaryDirectory()
    table = Path(directory.name, "table.csv")
    table.write_text("x,y\n" + "".join(f"{150 + 4 * row},{50 + 2 * row + row * row % 5}\n" for row in range(10)))
    script = (
        "import sys, pandas, sklearn.linear_model as lm; d = pandas.read_csv(sys.argv[1]);"
        "m = lm.LinearRegression().fit(d[['x']], d.y); print([float(m.coef_[0]), float(m.intercept_)])"
    )

    def run_derive(_directory=directory):
        output = run_process(DERIVE_COMMAND, "fit", "y = w*x + b", table).replace("−", "-")
        return [float(words[1]) for words in map(str.split, output.splitlines()) if words[:1] in (["w"], ["b"])]

    peers = {"pandas and scikit-learn": lambda: json.loads(run_process(sys.executable, "-c", script, table))}
    return Benchmark(3, run_derive, peers, 5)


def build_explain_command():
    def run_derive():
        assert "var" in run_process(DERIVE_COMMAND, "explain", "y = w*x + b")

    peers = {"import sympy": lambda: run_process(sys.executable, "-c", "import sympy") or None}
    return Benchmark(0.5, run_derive, peers, expected=[])


def build_check():
    """Each call scales the equalities by a new factor, since both tools cache their work."""
    from math_verify import parse, verify

    def make_runner(is_confirmed):
        factors = count(2)

        def check_all():
            factor = next(factors)
            scaled = ([rf"{factor}\left({side}\right)" for side in sides] for *sides, _ in EQUALITIES)
            return [1 + is_confirmed(*sides) for sides in scaled]

        return check_all

    def check_with_derive(left, right):
        counts = derive.check(text=f"$${left} = {right}$$").counts
        return counts["proved"] + counts["tested"] == 1

    peers = {"Math-Verify": make_runner(lambda left, right: verify(parse(f"${left}$"), parse(f"${right}$")))}
    return Benchmark(2, make_runner(check_with_derive), peers, expected=[1 + is_true for *_, is_true in EQUALITIES])


CASES = {
    "derive fit on ten rows, whole process": build_fit_command,
    "derive explain of the line, whole process": build_explain_command,
    f"derive check, {len(EQUALITIES)} equalities": build_check,
}
