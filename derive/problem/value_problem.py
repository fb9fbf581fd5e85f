"""A formula whose subject is an expectation, a variance, a divergence, an integral or a series to a `ValueProblem`."""

from dataclasses import replace

from derive.algebra.distributions import DISTRIBUTIONS
from derive.expression import nodes
from derive.expression.binders.base import IndexBinder
from derive.expression.binders.summation import Sum
from derive.expression.nodes import Node, Relation, Symbol
from derive.expression.probability_nodes import Distribution
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes, get_free_symbols, make_fresh_symbol
from derive.parsing.diagnostics import make_formula_error
from derive.printing import format_unicode
from derive.problem.column_matching import has_conventional_data_name
from derive.problem.index_sizes import add_indexed_shapes, bind_free_indices, collect_size_symbols
from derive.problem.preparation import parse_statements
from derive.problem.row_indices import add_row_indices
from derive.problem.statements import DEFAULT_ROW_COUNT, Statements
from derive.problem.subject import get_head_symbol, has_value_operator
from derive.problem.types import ValueProblem
from derive.problem.validation import validate_value


def is_value_problem(statements: Statements) -> bool:
    """Return whether the subject of `statements`, or a definition it uses, has a moment, an integral or a series."""
    scope = statements.make_scope()
    used_bodies = (
        definition.body
        for symbol, definition in statements.definitions.items()
        if has_value_operator(definition.body) and scope.depends_on(statements.subject, symbol)
    )
    return has_value_operator(statements.subject) or _is_finite_series(statements) or any(used_bodies)


def _is_finite_series(statements: Statements) -> bool:
    """Return whether the whole subject of `statements` sums a function of its index up to a symbol, as Σ k²."""
    subject = statements.subject
    if statements.sense or statements.definitions or not (isinstance(subject, Sum) and get_free_symbols(subject.upper)):
        return False
    return subject.index in get_free_symbols(subject.body) and not find_nodes(subject, nodes.Indexed)


def build_value_problem(formula: object) -> ValueProblem | None:
    """Return the value that `formula` asks for, or None if its subject is an objective or a model."""
    statements = parse_statements(formula)
    subject = statements.subject
    if statements.sense or not is_value_problem(statements):
        return None
    if isinstance(subject, Relation) and subject.operator == "~":
        return None
    random_variables = _collect_random_variables(statements)
    expression = _index_random_samples(subject.right if isinstance(subject, Relation) else subject, statements)
    trees = [expression, *statements.get_definition_trees()]
    bound_trees = [bind_free_indices(node, statements, trees) for node in (expression, *statements.distributions)]
    bound_trees += (bind_free_indices(node, statements, trees) for node in trees[1:])
    add_indexed_shapes(statements, bound_trees)

    distributions = [node for tree in bound_trees for node in find_nodes(tree, Distribution)]
    conditions = [
        *statements.conditions,
        *statements.distributions,
        *_make_parameter_conditions(distributions, statements),
    ]
    scope = Scope(statements.definitions, statements.shapes, tuple(dict.fromkeys(conditions)))
    validate_value(expression, scope)
    array_sizes = collect_size_symbols(statements, [])
    inputs = statements.find_input_symbols(*bound_trees[: 1 + len(statements.distributions)])
    inputs = [symbol for symbol in inputs if symbol not in random_variables and symbol not in array_sizes]
    row_count = next((statements.shapes[s][0] for s in (*random_variables, *inputs) if s in statements.shapes), None)
    binders = (binder for tree in bound_trees for binder in find_nodes(tree, IndexBinder))
    row_index = next((binder.index for binder in binders if binder.upper == row_count), None)
    return ValueProblem(
        expression=expression,
        scope=scope,
        random_variables=tuple(random_variables),
        data=tuple(symbol for symbol in inputs if symbol in statements.shapes),
        constants=tuple(symbol for symbol in inputs if symbol not in statements.shapes),
        values=statements.values,
        row_index=row_index or make_fresh_symbol("ijk", statements.collect_used_symbols()),
        row_count=row_count if isinstance(row_count, Symbol) else DEFAULT_ROW_COUNT,
    )


def _collect_random_variables(statements: Statements) -> list[Symbol]:
    variables: list[Symbol] = []
    for declaration in statements.distributions:
        symbol = get_head_symbol(declaration.left)
        if symbol is None or not isinstance(declaration.right, Distribution):
            cause = f"{format_unicode(declaration.left)} needs a named distribution"
            raise make_formula_error(cause, "For example: x ~ Normal(mu, sigma), or x ~ Moments(mu, sigma).")
        if symbol in (*variables, *statements.definitions, *statements.known):
            raise make_formula_error(f"{format_unicode(symbol)} is declared twice", "Remove one of the statements.")
        variables.append(symbol)
    return variables


def _index_random_samples(expression: Node, statements: Statements) -> Node:
    """Return `expression` with the index supplied in `mean(x)`, and index the declaration of x in `statements` to
    match.
    """
    random_variables = {get_head_symbol(declaration.left) for declaration in statements.distributions}

    def is_data(symbol: Symbol, symbols: list[Symbol]) -> bool:
        is_sample = symbol in random_variables or has_conventional_data_name(symbol, symbols)
        return is_sample and symbol not in statements.shapes

    for symbol in list(statements.definitions):
        body = add_row_indices(statements.definitions[symbol].body, statements, is_data)
        statements.definitions[symbol] = replace(statements.definitions[symbol], body=body)
    expression = add_row_indices(expression, statements, is_data)
    elements = {
        element.base: element
        for tree in (*statements.get_definition_trees(), expression)
        for element in find_nodes(tree, nodes.Indexed)
        if isinstance(element.indices[0], Symbol) and element.base not in statements.shapes
    }
    statements.distributions = [
        Relation(elements.get(declaration.left, declaration.left), "~", declaration.right)
        for declaration in statements.distributions
    ]
    return expression


def _make_parameter_conditions(distributions: list[Distribution], statements: Statements) -> list[Relation]:
    conditions: list[Relation] = []
    for distribution in distributions:
        spec = DISTRIBUTIONS[distribution.name]
        dimension = spec.infer_dimension(distribution.arguments, statements.make_scope())
        conditions += filter(get_free_symbols, spec.make_parameter_conditions(distribution.arguments, dimension))
    return conditions
