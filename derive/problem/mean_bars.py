"""The bar of x̄, written out as the mean of x over the rows."""

from derive.expression.binders.summation import Sum
from derive.expression.nodes import ONE, Indexed, Mean, Multiply, Node, Quotient, Relation, Symbol
from derive.expression.traversal import find_nodes, make_fresh_symbol, replace_outermost, substitute, walk
from derive.problem.statements import DEFAULT_ROW_COUNT


def expand_mean_bars(statements: list[Node]) -> list[Node]:
    """Return `statements` with each bar replaced by the sum that it stands for.

    Under a bar, the columns are the symbols that have an index elsewhere, or else all of them. A statement
    `x̄ = ...` overrides that sum and is removed.
    """
    parts = [part for statement in statements for part in walk(statement)]
    if not any(isinstance(part, Mean) for part in parts):
        return statements
    definitions: dict[Node, Node] = {}
    remaining_statements = []
    for statement in statements:
        match statement:
            case Relation(Mean() as bar, "=", body) if find_nodes(body, Sum) and len(statements) > 1:
                definitions[bar] = body
            case _:
                remaining_statements.append(statement)
    indexed_symbols = {part.base for part in parts if isinstance(part, Indexed) and len(part.indices) == 1}
    index = make_fresh_symbol("ijkl", {part.index for part in parts if isinstance(part, Sum)})

    def expand_bar(node: Node) -> Node | None:
        if not isinstance(node, Mean) or node in definitions:
            return definitions.get(node)
        symbols = set[Node](find_nodes(node.body, Symbol))
        columns = symbols & indexed_symbols or symbols
        if not columns or find_nodes(node.body, Indexed):
            return None
        sums = (part for part in parts if isinstance(part, Sum))
        row_count = next((item.upper for item in sums if _runs_over(item, columns)), DEFAULT_ROW_COUNT)
        summand = substitute(node.body, {column: Indexed(column, (index,)) for column in columns})
        return Multiply((Quotient(ONE, row_count), Sum(summand, index, ONE, row_count)))

    return [replace_outermost(statement, expand_bar) for statement in remaining_statements]


def _runs_over(summation: Sum, columns: set[Node]) -> bool:
    elements = find_nodes(summation.body, Indexed)
    return any(element.base in columns and element.indices == (summation.index,) for element in elements)
