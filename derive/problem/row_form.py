"""A model as the relation for one row, without indices: `y[i] = w*x[i]` and `y = X@w` become `y = w*x`, `y = X.T@w`."""

from copy import replace
from typing import NamedTuple

from derive.algebra.distributions import DISTRIBUTIONS
from derive.expression import nodes
from derive.expression.binders.base import IndexBinder
from derive.expression.constructors import make_product
from derive.expression.nodes import Node, Relation, Symbol
from derive.expression.probability_nodes import Distribution
from derive.expression.scope import Definition, Scope
from derive.expression.traversal import find_nodes, get_free_symbols, replace_outermost
from derive.parsing.diagnostics import make_formula_error
from derive.printing import format_unicode
from derive.problem.statements import Statements
from derive.shapes.inference import ShapeError, infer_shape


class RowForm(NamedTuple):
    """`statement` for one row. Each of `data` had a row index or a row axis, whose declared size is `row_count`."""

    statement: Relation
    data: set[Symbol]
    row_count: Node | None
    matrix_statement: Relation | None = None  # as typed, if it relates whole columns


def convert_to_row_form(statement: Relation, statements: Statements) -> RowForm:
    """Return the row form of the model `statement`, and convert the definitions and shapes of `statements` too."""
    try:
        row_count = _find_row_axis(statement, statements.make_scope())
        if row_count is None:
            row_form = _remove_row_indices(statement, statements)
        else:
            row_form = _remove_row_axis(statement, statements, row_count)
    except ShapeError as error:
        raise make_formula_error(error.cause, error.remedy) from None
    left = row_form.statement.left
    if isinstance(left, Symbol) and left.accent == "hat":  # ŷ predicts the column y
        row_form = row_form._replace(statement=replace(row_form.statement, left=replace(left, accent="")))
    statements.subject = row_form.statement
    return row_form


def _find_row_axis(statement: Relation, scope: Scope) -> Node | None:
    """Return the number of rows if `statement` relates unindexed columns in `scope`, or None if it is about one row."""
    if not scope.shapes or isinstance(statement.left, nodes.Indexed):
        return None
    right = statement.right
    operands = (statement.left, *(right.arguments if isinstance(right, Distribution) else (right,)))
    ranks = (isinstance(right, Distribution) and DISTRIBUTIONS[right.name].ranks) or (0,) * len(operands)
    shapes = (infer_shape(operand, scope) for operand in operands)
    return next((shape[0] for shape, rank in zip(shapes, ranks, strict=True) if len(shape) > rank), None)


def _remove_row_axis(statement: Relation, statements: Statements, row_count: Node) -> RowForm:
    scope = Scope(dict(statements.definitions), dict(statements.shapes))

    def convert(node: Node) -> Node | None:
        """Return one row of the product `node` as a column: `X@w` gives `X.T@w`, and `X@W` gives `W.T@X`."""
        if not isinstance(node, nodes.Multiply | nodes.Hadamard) or infer_shape(node, scope)[:1] != (row_count,):
            return None
        if isinstance(node, nodes.Hadamard):
            operands = [replace_outermost(factor, convert) for factor in node.factors]
            return make_product(operands, nodes.Hadamard if infer_shape(node, scope)[1:] else nodes.Multiply)
        scalars = [factor for factor in node.factors if not infer_shape(factor, scope)]
        first, *others = (factor for factor in node.factors if factor not in scalars)
        row = [] if first == nodes.make_call("ones", row_count) else [replace_outermost(first, convert)]
        if infer_shape(node, scope)[1:]:
            return make_product([*scalars, *map(_transpose_factor, reversed(others)), *row])
        return make_product([*scalars, *(map(_transpose_factor, row) if others else row), *others])

    for symbol, definition in statements.definitions.items():
        statements.definitions[symbol] = replace(definition, body=replace_outermost(definition.body, convert))
    row_statement = statement.map_children(lambda side: replace_outermost(side, convert))
    data = {symbol for symbol, shape in statements.shapes.items() if shape[0] == row_count}
    _drop_first_axes(data, statements)
    return RowForm(row_statement, data, row_count, statement)


def _transpose_factor(node: Node) -> Node:
    return node.operand if isinstance(node, nodes.Transpose) else nodes.Transpose(node)


def _validate_row_index(tree: Node, bound_indices: set[Symbol]) -> None:
    """Raise `InputError` if the entries in `tree` have different row indices. `bound_indices` are not row indices."""
    entries = {
        index: entry
        for entry in find_nodes(tree, nodes.Indexed)
        if isinstance(index := entry.indices[0], Symbol) and index not in bound_indices
    }
    if len(entries) > 1:
        first, second, *_ = map(format_unicode, entries.values())
        remedy = "Use one index for the row, and give each column its own name."
        raise make_formula_error(f"{first} and {second} are in different rows", remedy)


def _remove_row_indices(statement: Relation, statements: Statements) -> RowForm:
    trees = (statement, *statements.get_definition_trees(), *statements.conditions)
    bound_indices = {binder.index for tree in trees for binder in find_nodes(tree, IndexBinder)}
    bound_indices.difference_update(get_free_symbols(statement.left))
    for tree in (statement, *statements.get_definition_trees()):
        _validate_row_index(tree, bound_indices)
    data: set[Symbol] = set()

    def remove_index(node: Node) -> Node | None:
        match node:
            case nodes.Indexed(Symbol() as array, (Symbol() as index, *others)) if index not in bound_indices:
                data.add(array)
                return nodes.Indexed(array, tuple(others)) if others else array
            case nodes.Indexed(base, indices) if base in data or not (
                base in statements.shapes or bound_indices.issuperset(indices)
            ):
                remedy = "Name each column, or write the loss out: L(w) = ..."
                raise make_formula_error(f"a model cannot hold {format_unicode(node)}", remedy)
            case IndexBinder() if node.index not in bound_indices or node.index not in get_free_symbols(node.body):
                remedy = "Give the sum an index of its own, or write the loss out: L(w) = ..."
                raise make_formula_error(f"a model cannot hold {format_unicode(node)}", remedy)
        return None

    for symbol, definition in statements.definitions.items():
        indices = tuple(index for index in definition.indices if index in bound_indices)
        statements.definitions[symbol] = Definition(symbol, replace_outermost(definition.body, remove_index), indices)
    statement = statement.map_children(lambda side: replace_outermost(side, remove_index))

    def remove_data_index(node: Node) -> Node | None:
        return (
            remove_index(node)
            if isinstance(node, nodes.Indexed) and node.base not in statements.shapes.keys() - data
            else None
        )

    statements.conditions = [
        condition.map_children(lambda side: replace_outermost(side, remove_data_index))
        for condition in statements.conditions
    ]
    row_count = next((shape[0] for symbol, shape in statements.shapes.items() if symbol in data), None)
    _drop_first_axes(data, statements)
    return RowForm(statement, data, row_count)


def _drop_first_axes(arrays: set[Symbol], statements: Statements) -> None:
    statements.row_arrays = [array for array in statements.row_arrays if array not in arrays]
    for array in arrays & statements.shapes.keys():
        if row_shape := statements.shapes[array][1:]:
            statements.shapes[array] = row_shape
        else:
            del statements.shapes[array]
