"""Scalar expressions as Python statements that compute each common subexpression once.

The statements run on NumPy arrays or on Python floats, depending on the target. They contain no text from a formula,
because callers replace every symbol by a numbered variable first.
"""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.pycode import PythonCodePrinter

from derive.algebra.stable_rewrites import apply_stable_rewrites
from derive.algebra.to_sympy import to_sympy_row
from derive.codegen.function_calls import Target, format_call, get_call_template
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.nodes import Node
from derive.expression.scope import Scope

_EMPTY_SCOPE = Scope()
_MODULES = {"np": "np", "special": "special", "math": "math"}
_FUNCTION_NAMES = {spec.sympy_class_name or spec.name: spec.name for spec in FUNCTION_SPECS.values()}
_MAX_EXACT_INTEGER = 2**53


class StatementPrinter(PythonCodePrinter):  # type: ignore[misc]
    """Appends assignments to `statements`.

    For the "numpy" target, they need the globals `np`, `special` and `ratio`. For the "python" target,
    they need `math` and `special`.
    """

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.statements: list[str] = []
        self._target = target
        self._powers: dict[tuple[str, int], str] = {}  # the variable of each base and degree among `statements`
        self._temporaries = (sympy.Symbol(f"temporary{index}") for index in count())

    def format_expressions(self, nodes: Sequence[Node], *, shares_subexpressions: bool = True) -> list[str]:
        """Return the source of each of `nodes`, after appending the assignments that it refers to.

        If `shares_subexpressions`, common subexpressions are assigned to temporaries.
        """
        expressions = [to_sympy_row(apply_stable_rewrites(node), _EMPTY_SCOPE) for node in nodes]
        if shares_subexpressions:
            assignments, expressions = sympy.cse(expressions, self._temporaries, order="none")
            for temporary, value in assignments:
                source = self._print(value)
                self.statements.append(f"{temporary} = {source}")
        return [self._print(expression) for expression in expressions]

    def take_statements(self) -> list[str]:
        """Return the statements appended so far, and clear them."""
        statements, self.statements = self.statements, []
        self._powers.clear()
        return statements

    def _print(self, expression: Any, **settings: Any) -> str:
        if function_name := _FUNCTION_NAMES.get(type(expression).__name__):
            return self._format_call(function_name, expression.args)
        if isinstance(expression, sympy.AtomicExpr) and expression.is_number and not expression.is_Rational:
            return _format_constant(expression)
        return str(super()._print(expression, **settings))

    def _format_call(self, function_name: str, arguments: Sequence[sympy.Expr]) -> str:
        template = get_call_template(function_name, self._target)
        return format_call(template, [*map(self._print, arguments)], self._assign_temporary, _MODULES)

    def _assign_temporary(self, source: str) -> str:
        if source.isidentifier():
            return source
        temporary = str(next(self._temporaries))
        self.statements.append(f"{temporary} = {source}")
        return temporary

    def _as_ordered_terms(self, total: sympy.Add, order: str | None = None) -> list[sympy.Expr]:
        """Return the terms of `total` with an unsigned one first, so that `b - a` is not computed as `-a + b`."""
        terms: list[sympy.Expr] = super()._as_ordered_terms(total, order)
        first = next((index for index, term in enumerate(terms) if not term.as_coeff_Mul()[0].is_negative), 0)
        return [terms[first], *terms[:first], *terms[first + 1 :]]

    def _print_Rational(self, number: sympy.Rational) -> str:
        return f"ratio({number.p}, {number.q})" if self._target == "numpy" else _format_constant(number)

    _print_Half = _print_Rational

    def _print_Integer(self, number: sympy.Integer) -> str:
        if self._target == "numpy" and abs(number.p) < _MAX_EXACT_INTEGER:
            return str(number.p)
        return self._print_Rational(number)

    _print_Zero = _print_Integer

    def _print_Pow(self, power: sympy.Pow, rational: bool = False) -> str:
        base, exponent = power.args
        if not exponent.is_Integer:
            return self._format_call("sqrt", [base]) if 2 * exponent == 1 else self._format_call("power", power.args)
        source = str(self.parenthesize(base, PRECEDENCE["Pow"]))
        if (degree := abs(exponent)) != 1:
            source = self._multiply_out(source, int(degree)) if self._target == "numpy" else f"({source}**{degree})"
        return source if exponent > 0 else f"(1/{source})"

    def _multiply_out(self, base: str, degree: int) -> str:
        """Return a variable for `base**degree` from products of lower powers, which are faster than `np.power`."""
        if (base, degree) not in self._powers:
            source = base
            if degree > 1:
                source = f"{self._multiply_out(base, degree // 2)}*{self._multiply_out(base, degree - degree // 2)}"
            self._powers[base, degree] = self._assign_temporary(source)
        return self._powers[base, degree]

    def _print_Heaviside(self, step: sympy.Heaviside) -> str:
        return self._format_call("step", step.args[:1])

    def _print_polygamma(self, call: sympy.polygamma) -> str:
        return f"special.polygamma({call.args[0]}, {self._print(call.args[1])})"

    def _print_Piecewise(self, cases: sympy.Piecewise) -> str:
        source = "math.nan"
        for value, condition in reversed(cases.args):
            if condition == sympy.true:
                source = self._print(value)
            elif self._target == "numpy":
                source = f"np.where({self._print(condition)}, {self._print(value)}, {source})"
            else:
                source = f"({self._print(value)} if {self._print(condition)} else {source})"
        return source

    def _print_And(self, conjunction: sympy.And) -> str:
        return f"({' & '.join(map(self._print, conjunction.args))})"

    def _print_Or(self, disjunction: sympy.Or) -> str:
        return f"({' | '.join(map(self._print, disjunction.args))})"

    def _print_Not(self, negation: sympy.Not) -> str:
        return f"({self._print(negation.args[0])} ^ True)"

    def _print_ITE(self, choice: sympy.ITE) -> str:
        return self._print(choice.to_nnf())


def _format_constant(constant: sympy.Expr) -> str:
    """Return the source of the float nearest to `constant`, or of NaN if it is not real."""
    if not constant.is_extended_real:
        return "math.nan"
    value = float(constant)
    return repr(value).replace("inf", "math.inf") if math.isinf(value) else repr(value)
