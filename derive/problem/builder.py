"""From a formula and its options to a `Problem`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Real

from derive.errors import InputError, Option
from derive.expression import nodes
from derive.expression.binders.base import IndexBinder
from derive.expression.nodes import Relation, Symbol
from derive.expression.scope import Definition
from derive.expression.traversal import find_nodes
from derive.parsing.diagnostics import make_formula_error
from derive.printing import format_unicode
from derive.problem.column_matching import ColumnMatcher
from derive.problem.domain import infer_domain
from derive.problem.likelihood import absorb_noise_term
from derive.problem.losses import normalize_loss_name
from derive.problem.model import ModelBuilder
from derive.problem.objective import build_objective_problem
from derive.problem.penalty import Strength, add_penalty
from derive.problem.preparation import parse_statements
from derive.problem.r_formula.families import build_r_problem, normalize_family_name
from derive.problem.r_formula.terms import is_r_formula, remove_term_labels, validate_parameter_count
from derive.problem.row_form import convert_to_row_form
from derive.problem.statements import Statements
from derive.problem.types import ColumnGroup, Problem, TableSchema
from derive.problem.user_functions import record_function_calls
from derive.problem.validation import validate_objective
from derive.problem.value_problem import is_value_problem

_DEFAULT_RESPONSE = Symbol("y")


def build_problem(
    formula: object,
    *,
    loss: str | None = None,
    weights: str | None = None,
    params: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    ridge: Strength = None,
    lasso: Strength = None,
    family: str | None = None,
    constants: Mapping[str, float] | None = None,
    schema: TableSchema | None = None,
    allow_vector: bool = False,
) -> Problem:
    """Return the problem that `formula` poses under the options of `explain` and `fit`.

    `constants` gives or overrides the values of constants, and `schema` describes the table if there is one.
    With `allow_vector`, a typed objective may be a vector. Raise `InputError` for an invalid formula or option.
    """
    statements = parse_statements(formula)
    if is_value_problem(statements):
        cause = "an expectation, an integral or an infinite sum cannot be part of an objective or a model"
        raise make_formula_error(cause, "Derive its value with explain, and use the result.")
    _apply_constants(constants or {}, statements)
    matcher = ColumnMatcher(schema.header if schema else None, columns)
    listed_parameters = _resolve_listed_parameters(params, statements)
    loss = normalize_loss_name(loss) if loss else None
    family = normalize_family_name(family) if family else None
    weight_symbol = Symbol(weights) if weights else None

    statement = _get_model_statement(statements, matcher, has_loss=bool(loss))
    if statement is None:
        _reject_model_options(statements, loss=loss, weights=weights, family=family)
        problem = build_objective_problem(statements, matcher, listed_parameters)
    elif statements.has_mean_bars:
        remedy = "Centre the column in the table, or write the loss out: L(w) = ..."
        raise make_formula_error("a model describes one row, so it cannot hold a mean over the rows", remedy)
    else:
        row_form = convert_to_row_form(absorb_noise_term(statement, statements), statements)
        if is_r_formula(row_form.statement, statements):
            problem = build_r_problem(
                row_form.statement,
                statements,
                matcher,
                schema,
                family=family,
                loss=loss,
                weights=weight_symbol,
                is_penalized=bool(ridge or lasso),
            )
        elif family:
            remedy = "Write the formula as y ~ a + b, or leave the option out."
            raise InputError("a family applies only to an R formula", remedy, location=Option("family"))
        else:
            builder = ModelBuilder(
                row_form._replace(statement=remove_term_labels(row_form.statement)), statements, matcher
            )
            builder.assign_roles(listed_parameters, weight_symbol)
            problem = builder.build_problem(builder.make_model(loss))
    matcher.reject_unused_overrides()
    _validate_parameters(problem, statements)
    problem = _attach_declarations(record_function_calls(problem, statements), statements, matcher)
    if listed_parameters and set(listed_parameters) <= set(problem.parameters):
        others = (symbol for symbol in problem.parameters if symbol not in listed_parameters)
        problem = replace(problem, parameters=(*listed_parameters, *others))
    return _finalize_scope(add_penalty(problem, ridge, lasso), allow_vector)


def _apply_constants(constants: Mapping[str, float], statements: Statements) -> None:
    symbols = {
        symbol.text: symbol
        for symbol in statements.find_input_symbols(
            statements.subject, *statements.conditions, *statements.distributions
        )
    }
    for name, value in constants.items():
        if name not in symbols:
            raise make_formula_error(f"it has no constant {name!r}", f"Its names are {', '.join(symbols)}.")
        if not isinstance(value, Real) or not math.isfinite(value):
            raise make_formula_error(f"the value {value!r} of {name} is not a finite number", "Give a number.")
        statements.known.append(symbols[name])
        statements.values[symbols[name]] = Fraction(str(float(value)))


def _resolve_listed_parameters(params: str | Sequence[str] | None, statements: Statements) -> list[Symbol] | None:
    if not params:
        return None
    symbols = {
        symbol.text: symbol for symbol in statements.find_input_symbols(statements.subject, *statements.conditions)
    }
    names = [name.strip() for name in params.split(",")] if isinstance(params, str) else list(map(str, params))
    if unknown_names := [name for name in names if name not in symbols]:
        cause = f"the formula has no name {unknown_names[0]!r}"
        raise InputError(cause, f"It has {', '.join(symbols)}.", location=Option("params"))
    return [symbols[name] for name in dict.fromkeys(names)]


def _get_model_statement(statements: Statements, matcher: ColumnMatcher, has_loss: bool) -> Relation | None:
    """Return the subject of `statements` as the relation of a model, or None if it is a typed objective.

    A bare expression is a prediction only if `has_loss` or `matcher` has a table.
    """
    subject = statements.subject
    if isinstance(subject, Relation) and subject.operator == "~":
        if statements.sense == "minimize":
            raise make_formula_error("a likelihood is maximised", "Remove minimize.")
        return subject
    if statements.sense or (isinstance(subject, Relation) and isinstance(subject.left, nodes.UserCall)):
        return None
    trees = (subject, *statements.get_definition_trees())
    has_arrays = bool(statements.shapes) or any(find_nodes(tree, IndexBinder) for tree in trees)
    if not isinstance(subject, Relation):
        is_prediction = (has_loss or matcher.header) and not has_arrays
        return nodes.make_equation(_DEFAULT_RESPONSE, subject) if is_prediction else None
    left = subject.left
    if has_arrays and isinstance(left, Symbol):
        is_response = left.text == "y" or left in statements.shapes or left.text in (matcher.header or ())
        return subject if is_response and left not in statements.find_input_symbols(subject.right) else None
    return subject


def _reject_model_options(statements: Statements, **options: str | None) -> None:
    """Raise `InputError` if the typed objective of `statements` has a distribution or one of the model `options`."""
    if keyword := next((keyword for keyword, value in options.items() if value), None):
        remedy = "Leave the option out, or give a model such as y = w*x + b."
        raise InputError("the formula is already a loss", remedy, location=Option(keyword))
    if statements.distributions:
        cause = f"the distribution of {format_unicode(statements.distributions[0].left)} is not used"
        raise make_formula_error(
            cause, "End with a likelihood, as in y ~ Normal(w*x, sigma), or with E(...) or Var(...)."
        )


def _validate_parameters(problem: Problem, statements: Statements) -> None:
    if not problem.parameters:
        remedy = t"Add one, as w is in y = w*x. If a column has a parameter's name, list it in {Option('params')}."
        raise make_formula_error("it has no parameter", remedy)
    validate_parameter_count(len(problem.parameters), is_exact=True)
    used_symbols = set(statements.find_input_symbols(problem.objective, *problem.constraints))
    for symbol in problem.parameters:
        name = format_unicode(symbol)
        if symbol in statements.definitions or symbol in statements.known:
            raise make_formula_error(f"{name} cannot be both a parameter and given", "Remove one of the two.")
        if symbol not in used_symbols:
            raise make_formula_error(f"the right side does not depend on {name}", "Remove it, or check its spelling.")
    if problem.name in used_symbols or problem.name in statements.definitions:
        cause = f"{format_unicode(problem.name)} names both the objective and a symbol in it"
        raise make_formula_error(cause, "Give the objective another letter.")


def _attach_declarations(problem: Problem, statements: Statements, matcher: ColumnMatcher) -> Problem:
    """Return `problem` with the values and inferred shapes from `statements`, and the columns from `matcher`."""
    columns = {symbol: matcher.columns[symbol] for symbol in problem.data if symbol in matcher.columns}
    derived_columns = {
        column: matcher.derived_columns.get(column, ColumnGroup(()))
        for symbol, column in columns.items()
        if column in matcher.derived_columns or len(problem.scope.shapes[symbol]) == 2
    }
    for symbol, column in columns.items():
        if isinstance(derived_columns.get(column), ColumnGroup) and len(problem.scope.shapes[symbol]) != 2:
            remedy = f"Declare it as a matrix, {symbol.text} in R^(n,p), or give it one column."
            raise InputError(f"{symbol.text} is one column, not {column}", remedy, location=Option("columns"))
    return replace(
        problem,
        values=statements.values,
        columns=columns,
        derived_columns=derived_columns,
        size_values=statements.size_values,
        inferred_shapes=tuple(statements.inferred_shapes),
    )


def _finalize_scope(problem: Problem, allow_vector: bool) -> Problem:
    """Return `problem` validated, without unused definitions, and with its domain and its own name in the scope.

    `allow_vector` permits a vector objective.
    """
    scope = problem.scope
    roots = nodes.Add((problem.objective, *problem.constraints))
    definitions = {symbol: body for symbol, body in scope.definitions.items() if scope.depends_on(roots, symbol)}
    problem = replace(problem, scope=replace(scope, definitions=definitions))
    validate_objective(problem, allow_vector)
    objective = Definition(problem.name, problem.objective, arguments=problem.parameters)
    scope = replace(scope, definitions={**definitions, problem.name: objective}, conditions=infer_domain(problem))
    return replace(problem, scope=scope)
