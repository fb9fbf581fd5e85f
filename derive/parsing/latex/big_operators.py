"""Parses sums and products over an index."""

from copy import replace
from dataclasses import dataclass, field

from derive.expression.analysis import get_base_symbol
from derive.expression.binders.limit import Limit
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_summands
from derive.expression.extended_nodes import DotProduct, FiniteSet, Optimum
from derive.expression.index_ranges import collect_references, get_free_indices
from derive.expression.nodes import (
    INFINITY,
    ONE,
    UNSPECIFIED,
    ZERO,
    Add,
    Cases,
    Indexed,
    Mean,
    Multiply,
    Negate,
    Node,
    Relation,
    Symbol,
    make_dummy,
    make_number,
)
from derive.expression.traversal import find_nodes, get_free_symbols, substitute
from derive.parsing.latex.ellipses import ELLIPSIS
from derive.parsing.latex.errors import LatexSyntaxError, UnsupportedNotationError
from derive.parsing.latex.identifiers import bind_element
from derive.parsing.latex.items import (
    Cursor,
    Item,
    Row,
    Script,
    get_row_text,
    is_fence,
    is_transpose_mark,
    split_row,
    walk_items,
)
from derive.parsing.latex.parser_base import Parser
from derive.parsing.latex.sets import parse_set

# Numbers the members of a set: the sum over x ∈ S runs over x^(q) for q from 1 to S, which stands for the set's size.
SET_MEMBER_INDEX = make_dummy("member", "q")
_MAX_LISTED_MEMBER_COUNT = 8


@dataclass
class _IndexRange:
    """The range of a sum or product. `members` is set if the only index takes explicitly listed values."""

    body: Node
    upper: Node
    lower: Node = ONE
    indices: list[Node] = field(default_factory=list)
    conditions: list[Node] = field(default_factory=list)
    members: tuple[Node, ...] = ()


def get_big_operator(parser: Parser, item: Item, following: Row | None = None) -> type[Sum | Product] | None:
    """Return the node type if `item` is ∑ or ∏.

    A capital Σ or Π counts if it has limits, or if `following` uses its index and `parser` knows no variable Σ.
    """
    if item.kind == "BIG_OPERATOR":
        return Sum if item.text == "sum" else Product
    if item.text not in ("Sigma", "Pi") or item.kind != "LETTER" or item.accent or item.font:
        return None
    subscript = item.get_script("_")
    is_operator = any(part.kind == "RELATION" for part in subscript)
    has_count_above = get_row_text(item.get_script("^")) in ("", "n", "m", "N")
    if not is_operator and following and has_count_above and "Sigma" not in parser.symbols.variables:
        index = get_row_text(subscript) or "i"
        uses_index = any(index in get_row_text(script.row) for part in walk_items(following) for script in part.scripts)
        has_transpose = any(is_transpose_mark(part.get_script("^")) for part in following)
        is_operator = index in ("i", "j", "k", "t", "ij") and uses_index and not has_transpose
    return (Sum if item.text == "Sigma" else Product) if is_operator else None


def parse_big_operator(parser: Parser, item: Item, cursor: Cursor) -> Node | None:
    """Parse the sum, product or count that `item` starts, with its body at `cursor`. Return None if it starts none."""
    if item.kind != "BIG_OPERATOR" and item.text not in ("Sigma", "Pi"):
        return None
    if item.text == "count" and is_fence(cursor.peek(), "{}"):  # #{i: x_i < c} adds 1 for each such i
        summation = replace(item, text="sum", scripts=[Script("_", cursor.advance().arguments[0])])
        return parse_big_operator(parser, summation, Cursor([Item("NUMBER", "1", item.offset)]))
    if item.kind == "BIG_OPERATOR" and item.text not in ("sum", "prod"):
        raise UnsupportedNotationError(f"the operator {item.text} is not supported", item.offset)
    if (node_type := get_big_operator(parser, item, cursor.get_remaining())) is None:
        return None
    if not cursor:
        raise LatexSyntaxError("a sum or product has nothing after it", item.offset)
    subscript, superscript = item.get_script("_"), item.get_script("^")

    def is_sibling_next(rest: Cursor) -> bool:
        """Return whether `rest` starts with another operator over the same range, which ends this one's body."""
        following = (rest.current.kind == "TIMES" and rest.peek(1)) or rest.current
        is_operator = get_big_operator(parser, following) is not None
        return is_operator and get_row_text(following.get_script("_")) == get_row_text(subscript)

    body = parser.parse_product(cursor, is_sibling_next)
    index_range = _IndexRange(body, parser.parse_expression(superscript) if superscript else UNSPECIFIED)
    for clause in filter(None, split_row(subscript, "ROW_BREAK", "COMMA", "COLON", "MID")):
        _parse_range_clause(parser, clause, index_range, item.offset)
    return _build_operator(node_type, index_range, item.offset)


def _parse_range_clause(parser: Parser, clause: Row, index_range: _IndexRange, offset: int) -> None:
    """Update `index_range` from one subscript `clause` of the operator at `offset`, such as `i = 1` or `j ≠ k`."""
    sides = split_row(clause, "RELATION")
    match [item.text for item in clause if item.kind == "RELATION"]:
        case [] if all(item.kind == "LETTER" for item in clause):
            index_range.indices += parser.parse_list([[letter] for letter in clause])
        case []:
            index_range.lower = parser.parse_expression(clause)
        case ["="] if not isinstance(parser.parse_expression(sides[0], offset), Indexed):
            index, index_range.lower = parser.parse_list(sides, offset)
            index_range.indices.append(index)
        case ["<=", "<="]:
            index_range.lower, index, index_range.upper = parser.parse_list(sides, offset)
            index_range.indices.append(index)
        case ["<=", "<", "<="]:
            index_range.lower, first, second, index_range.upper = parser.parse_list(sides, offset)
            index_range.indices += [first, second]
            index_range.conditions.append(Relation(first, "<", second))
        case ["in"] if len(sides[0]) == 1 and sides[1]:
            _parse_membership(parser, parser.parse_expression(sides[0]), sides[1], index_range)
        case [">" | ">=" as sign] if _is_series(sides, index_range):
            index_range.indices.append(parser.parse_expression(sides[0]))
            index_range.lower = make_number(int(sides[1][0].text) + (sign == ">"))
            index_range.upper = INFINITY
        case ["!=" | "<" | ">" | "<=" | ">=" | "="]:
            index_range.conditions.append(parser.parse_expression(clause))
            if not index_range.indices:
                left = parser.parse_expression(sides[0], offset)
                index_range.indices.append(next(iter(get_free_indices(left)), left))
        case _:
            raise UnsupportedNotationError("the range of a sum or product is not supported", offset)


def _is_series(sides: list[Row], index_range: _IndexRange) -> bool:
    """Return whether a clause with `sides` is a lower bound such as k ≥ 0, and `index_range` has no upper limit."""
    is_letter = len(sides[0]) == 1 and not sides[0][0].scripts
    is_small_integer = len(sides[1]) == 1 and sides[1][0].text.isdecimal() and len(sides[1][0].text) < 4
    return is_letter and is_small_integer and index_range.upper == UNSPECIFIED


def _parse_membership(parser: Parser, member: Node, domain: Row, index_range: _IndexRange) -> None:
    """Update `index_range` from the clause `member ∈ domain`. A named set is added to `parser.domain_sets`."""
    if len(domain) == 1 and is_fence(domain[0], "[]") and len(domain[0].arguments[0]) == 1:  # [n]
        index_range.upper = parser.parse_expression(domain[0].arguments[0])
    elif isinstance(listed := parse_set(parser, domain), FiniteSet):
        if ELLIPSIS in listed.members[1:-1] and listed.members[0] in (ZERO, ONE):
            index_range.lower, index_range.upper = listed.members[0], listed.members[-1]
        elif ELLIPSIS not in listed.members and len(listed.members) <= _MAX_LISTED_MEMBER_COUNT:
            index_range.members = listed.members
        else:
            raise UnsupportedNotationError("the range of a sum or product is not supported", domain[0].offset)
    else:
        index_range.upper = Symbol(get_row_text(domain), font=domain[0].font)
        parser.domain_sets.append(index_range.upper)
        if isinstance(member, Indexed) and len(member.indices) == 1:  # x_i ∈ S sums over i
            member = member.indices[0]
        elif member not in get_free_indices(index_range.body):
            element = Indexed(member, (SET_MEMBER_INDEX,), is_superscript=True)
            others = {entry: entry for entry in find_nodes(index_range.body, Indexed) if entry.base == member}
            is_unindexed = member in collect_references(index_range.body)  # then x_i is another point, and no entry
            index_range.body = substitute(index_range.body, {member: element, **(others if is_unindexed else {})})
            member = SET_MEMBER_INDEX
    index_range.indices.append(member)


def _build_operator(node_type: type[Sum | Product], index_range: _IndexRange, offset: int) -> Node:
    body = index_range.body
    for condition in index_range.conditions:
        body = Cases(((body, condition), (ZERO if node_type is Sum else ONE, None)))
    if index_range.members and len(index_range.indices) == 1:
        terms = tuple(substitute(body, {index_range.indices[0]: member}) for member in index_range.members)
        return Add(terms) if node_type is Sum else Multiply(terms)
    for variable in reversed(index_range.indices or [UNSPECIFIED]):
        body, index = bind_element(body, variable)
        if not isinstance(index, Symbol) or index_range.members:
            raise UnsupportedNotationError("the index of a sum must be a letter", offset)
        body = node_type(body, index, index_range.lower, index_range.upper)
    return body


def extend_operator_body(parser: Parser, previous_term: Node, term: Node) -> Node | None:
    """Return `previous_term` with the sum, limit or optimum that ends it extended over `term`, if `parser` chooses so.

    Return None unless `term` uses its bound variable, as in ∑ x_i - y_i.
    """
    match previous_term:
        case Negate(operand):
            extended = extend_operator_body(parser, operand, term)
            return extended and Negate(extended)
        case Multiply(factors) | DotProduct(factors):
            extended = extend_operator_body(parser, factors[-1], term)
            return extended and type(previous_term)((*factors[:-1], extended))
        case Sum(body, index, lower, upper) if index != UNSPECIFIED and _uses_variable(term, index):
            if parser.choose_interpretation("operator extent", True):
                return Sum(Add((body, term)), index, lower, upper)
        case Limit(body, variable) if _uses_variable(term, variable):
            if parser.choose_interpretation("operator extent", True):
                return replace(previous_term, body=Add((body, term)))
        case Optimum(kind, body, variables):
            names = {get_base_symbol(symbol) for variable in variables for symbol in get_free_symbols(variable)}
            is_objective = (
                parser.is_strict
                or kind.startswith("arg")
                or not variables
                or bool(names & set(map(get_base_symbol, get_free_symbols(term))))
            )
            is_another_optimum = any(isinstance(node, Optimum) for node in (term, *term.get_children()))
            if is_objective and not is_another_optimum and parser.choose_interpretation("operator extent", True):
                return Optimum(kind, Add((*get_summands(body), term)), variables)
    return None


def _uses_variable(term: Node, variable: Node) -> bool:
    """Return whether `variable` is free in `term`. The t of a mean t̄ does not count."""
    return variable in get_free_symbols(term) and variable in get_free_symbols(substitute(term, {Mean(variable): ONE}))
