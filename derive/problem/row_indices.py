"""Row indices that the author left out, as in `mean((w*x - y)^2)`."""

from collections.abc import Callable
from dataclasses import replace

from derive.expression.binders.base import Binder, IndexBinder
from derive.expression.nodes import Indexed, Node, Symbol
from derive.expression.traversal import find_nodes, get_free_symbols, replace_outermost, transform
from derive.parsing.diagnostics import make_formula_error
from derive.printing import format_unicode
from derive.problem.statements import Statements

type DataPredicate = Callable[[Symbol, list[Symbol]], bool]
"""Whether a symbol is data, given all the symbols of its summand."""


def add_row_indices(root: Node, statements: Statements, is_data: DataPredicate) -> Node:
    """Return `root` with each symbol that satisfies `is_data` indexed in the sums whose index is unused.

    Definitions in `statements` that contain data gain the index too.
    """

    def index_data(summand: Node, index: Symbol, symbols: list[Symbol]) -> Node:
        bound_symbols = {
            binder.bound_symbol for binder in find_nodes(summand, Binder) if not isinstance(binder, IndexBinder)
        }

        def index_reference(node: Node) -> Node | None:
            if node in bound_symbols:
                return node
            if not isinstance(node, Symbol):
                return node if isinstance(node, Indexed | IndexBinder) else None
            definition = statements.definitions.get(node)
            if definition and not definition.indices:
                body = index_data(definition.body, index, symbols)
                if body != definition.body:
                    definition = statements.definitions[node] = replace(definition, body=body, indices=(index,))
            if not (definition.indices if definition else is_data(node, symbols)):
                return node
            statements.row_substitutions[node] = Indexed(node, (index,))
            return statements.row_substitutions[node]

        return replace_outermost(summand, index_reference)

    def index_summand(node: Node) -> Node:
        if not isinstance(node, IndexBinder) or node.index in get_free_symbols(node.body):
            return node
        summand = index_data(node.body, node.index, statements.find_input_symbols(node.body))
        if summand == node.body:
            cause = f"nothing in {format_unicode(node.body)} changes from row to row"
            raise make_formula_error(cause, "Give the data an index, as in x[i], or declare a shape, as in x in R^n.")
        return node.replace_body(summand)

    return transform(root, index_summand)
