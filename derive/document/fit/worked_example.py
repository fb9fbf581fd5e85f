"""The closed form with the table's numbers substituted, so that a student can follow it with a calculator."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property

from derive.algebra.to_sympy import get_symbol_key
from derive.calculus.steps import Derivation
from derive.document import blocks as b
from derive.document.fit.formatting import is_displayable
from derive.document.fit.normal_equations import expand_to_elements
from derive.document.text.message_catalog import MessageCatalog
from derive.document.text.number_formatting import make_exact_node, make_rounded_node
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_product, make_sum
from derive.expression.nodes import (
    ONE,
    Alias,
    BuiltinCall,
    Indexed,
    Matrix,
    Multiply,
    Negate,
    Node,
    Power,
    Relation,
    Symbol,
)
from derive.expression.traversal import find_nodes, substitute
from derive.fitting.fitted_model import FittedModel
from derive.fitting.types import RowBatch

_MAX_SYSTEM_SIZE = 5
_MAX_EXPANDED_ROWS = 10
_RELATIVE_TOLERANCE = 1e-6  # between the value of the closed form and the fitted parameter
_ABSOLUTE_TOLERANCE = 1e-12


class ValueSubstituter:
    """Replaces the means, sums, constants and parameters in formulas of `derivation` with their values in `fit`."""

    def __init__(self, fit: FittedModel, derivation: Derivation) -> None:
        self.fit = fit
        self.scope = derivation.scope
        self.sum_values: dict[Node, float | Fraction] = {}  # every sum and mean substituted so far
        parameters: Mapping[str, float | Fraction] = fit.fractions or fit.parameters
        self.symbol_values = {
            **fit.problem.values,
            **{symbol: parameters[symbol.text] for symbol in fit.problem.parameters},
            fit.problem.row_count: Fraction(fit.row_count),
        }
        self._has_rounded = False

    def build_line(self, left: Node | None, formula: Node, reason: b.Text = "") -> b.Line:
        """Return `left = formula` with values substituted and with `reason`. The sign is ≈ if a value was rounded."""
        self._has_rounded = False
        right = b.Math(self._substitute_values(formula))
        return b.Line(b.Math(left) if left else None, "approx" if self._has_rounded else "=", right, reason)

    def build_matrix_line(self, left: Node, matrix: Matrix) -> b.Line:
        """Return `left = matrix` with each element evaluated. The sign is ≈ if a value was rounded."""
        self._has_rounded = False
        values = matrix.map_children(
            lambda element: self._make_literal(self.fit.evaluate_expression(element, self.scope))
        )
        return b.Line(b.Math(left), "approx" if self._has_rounded else "=", b.Math(values))

    def build_expanded_lines(self, node: Node) -> list[b.Line] | None:
        """Return the sum or mean `node` with one term per row, then its value.

        Return None if the table is long, or `node` is not one sum of the columns and constants over all the rows.
        """
        expansion = node.expansion if isinstance(node, Alias) else node
        sums = list(find_nodes(expansion, Sum))
        if self.fit.row_count > _MAX_EXPANDED_ROWS or len(sums) != 1:
            return None
        row_sum = sums[0]
        if (row_sum.lower, row_sum.upper) != (ONE, self.fit.problem.row_count):
            return None
        column_values = {}
        for element in find_nodes(row_sum.body, Indexed):
            if not isinstance(element.base, Symbol) or element.indices != (row_sum.index,):
                return None
            if (values := self._columns.get(get_symbol_key(element.base))) is None:
                return None
            column_values[element] = [Fraction(str(value)) for value in values]
        self._has_rounded = False
        terms = make_sum(
            substitute(row_sum.body, {key: self._make_literal(values[index]) for key, values in column_values.items()})
            for index in range(self.fit.row_count)
        )
        expanded = self._substitute_values(substitute(expansion, {row_sum: terms}))
        first_line = b.Line(b.Math(node), "approx" if self._has_rounded else "=", b.Math(expanded))
        return [first_line, self.build_line(None, node)]

    @cached_property
    def _columns(self) -> RowBatch:
        return self.fit.sample_rows()

    def _substitute_values(self, node: Node) -> Node:
        match node:
            case Alias() | Sum():
                if node not in self.sum_values:
                    self.sum_values[node] = self.fit.evaluate_expression(node, self.scope)
                return self._make_literal(self.sum_values[node])
            case Symbol() if node in self.symbol_values:
                return self._make_literal(self.symbol_values[node])
            case Symbol() if (expansion := self.scope.expand_definition(node)) is not None:
                return self._substitute_values(expansion)
        return node.map_children(self._substitute_values)

    def _make_literal(self, value: float | Fraction) -> Node:
        exact = make_exact_node(value)
        self._has_rounded |= exact is None
        return exact or make_rounded_node(value)


def build_worked_example(fit: FittedModel, derivation: Derivation, messages: MessageCatalog) -> list[b.Block]:
    """Return the closed form of `derivation` evaluated on the rows of `fit`, if it has one, and the fitted model.

    `messages` supplies the text.
    """
    blocks: list[b.Block] = []
    if derivation.solution and not fit.diagnosis:
        substituter = ValueSubstituter(fit, derivation)
        first = next(iter(derivation.solution.values()))
        if isinstance(first, Indexed):  # an element of the solution of a linear system
            blocks = _build_linear_system(substituter, first.base, messages)
        elif not any(map(_has_median, derivation.solution.values())):  # a median comes from sorting, not arithmetic
            blocks = _build_scalar_solutions(substituter, derivation.solution, messages)
    return blocks + build_fitted_equation(fit, messages)


def build_fitted_equation(fit: FittedModel, messages: MessageCatalog) -> list[b.Block]:
    """Return the model of `fit` with its parameters replaced by their values, unless it is too long.

    `messages` supplies the text.
    """
    problem = fit.problem
    if problem.model is None or not is_displayable(problem.model.statement):
        return []
    values = {symbol: make_rounded_node(fit.parameters[symbol.text]) for symbol in problem.parameters}
    definitions = {symbol: one.body for symbol, one in problem.scope.definitions.items() if symbol != problem.name}

    def substitute_values(node: Node) -> Node:
        if isinstance(node, Indexed):
            return substitute_values(node.base)
        if isinstance(node, Symbol):
            return substitute_values(definitions[node]) if node in definitions else values.get(node, node)
        return _hoist_negation(node.map_children(substitute_values))

    statement = problem.model.statement
    equation = Relation(statement.left, statement.operator, substitute_values(statement.right))
    introduction = b.Paragraph(messages.format_message("fit.worked.model"))
    return [introduction, b.Equation(b.Math(equation), numbered=False, boxed=True)]


def _has_median(formula: Node) -> bool:
    return any(call.function == "median" for call in find_nodes(formula, BuiltinCall))


def _hoist_negation(node: Node) -> Node:
    """Return `node` with a leading minus moved out of a product, so that a + (−2)x prints as a − 2x."""
    match node:
        case Multiply((Negate(first), *rest)):
            return Negate(Multiply((first, *rest)))
        case Negate(Negate(operand)):
            return operand
    return node


def _build_scalar_solutions(
    substituter: ValueSubstituter, solution: Mapping[Symbol, Node], messages: MessageCatalog
) -> list[b.Block]:
    """Return the values of the sums, then each formula of `solution` evaluated by `substituter`, worded
    by `messages`.
    """
    solution_steps = []
    for symbol, formula in solution.items():
        value = substituter.symbol_values[symbol]
        formula_value = substituter.fit.evaluate_expression(formula, substituter.scope)
        if not math.isclose(formula_value, value, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE):
            return []  # the fit found another root, or the midpoint of a tie
        substituted = substituter.build_line(None, formula, messages.format_message("fit.worked.put_in"))
        lines = [
            b.Line(b.Math(symbol), "=", b.Math(formula), messages.format_message("fit.worked.derived")),
            substituted,
        ]
        exact, rounded = make_exact_node(value), make_rounded_node(value)
        if exact and b.Math(exact) != substituted.right:
            lines.append(b.Line(None, substituted.sign, b.Math(exact)))
        if rounded != exact and b.Math(rounded) != substituted.right:
            lines.append(b.Line(None, "approx", b.Math(rounded)))
        solution_steps.append(b.Steps(lines))
    sum_lines: list[b.Line] = []
    expanded_lines = None  # one sum is shown term by term
    for node in list(substituter.sum_values):
        if not expanded_lines and (expanded_lines := substituter.build_expanded_lines(node)):
            sum_lines += expanded_lines
        else:
            sum_lines.append(substituter.build_line(node, node))
    if sum_lines:
        solution_steps.insert(0, b.Steps(sum_lines))
    return [b.Paragraph(messages.format_message("fit.worked.sums")), *solution_steps]


def _build_linear_system(substituter: ValueSubstituter, solution: Node, messages: MessageCatalog) -> list[b.Block]:
    """Return A, c and the result of the small system `solution` = A⁻¹c, evaluated by `substituter`.

    `messages` supplies the text.
    """
    problem = substituter.fit.problem
    match solution:
        case Multiply((Power(coefficients, _), *factors)) if len(problem.parameters) <= _MAX_SYSTEM_SIZE:
            sides = [coefficients, make_product(factors)]
        case _:
            return []
    lines = []
    for side in sides:
        if (matrix := expand_to_elements(side, problem, substituter.scope)) is None:
            return []
        lines.append(substituter.build_matrix_line(side, matrix))
    unknowns = Matrix(tuple((symbol,) for symbol in problem.parameters))
    lines += [
        b.Line(b.Math(unknowns), "=", b.Math(solution), messages.format_message("fit.worked.derived")),
        substituter.build_line(None, unknowns),
    ]
    return [b.Paragraph(messages.format_message("fit.worked.system")), b.Steps(lines)]
