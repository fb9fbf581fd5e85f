"""Whether the left side of an equation has the form of something being defined."""

from collections.abc import Iterator
from dataclasses import replace

from derive.checker.conventions import follows_convention
from derive.checker.environment import DefinitionRecord, Environment, Fact
from derive.checker.resolution.elaboration import strip_square
from derive.checker.resolution.name_resolution import get_mean_symbol
from derive.expression.analysis import analyze_expression, get_base_symbol, get_element_key, get_indexed_base
from derive.expression.constructors import make_difference
from derive.expression.extended_nodes import InverseCall, Opaque, TupleLiteral, VectorComprehension
from derive.expression.nodes import (
    ONE,
    TWO,
    Add,
    BuiltinCall,
    Derivative,
    Indexed,
    Matrix,
    Mean,
    Negate,
    Node,
    Number,
    Power,
    Relation,
    Symbol,
    Transpose,
    UserCall,
    make_call,
    make_equation,
    make_number,
)
from derive.expression.probability_nodes import Entropy, KLDivergence, Moment, Probability
from derive.expression.scope import Definition, Shape
from derive.expression.traversal import get_free_symbols, substitute


def is_literal(node: Node) -> bool:
    """Return whether `node` has no symbol."""
    return not analyze_expression(node).symbols


def parse_definition(environment: Environment, left: Node, right: Node) -> DefinitionRecord | None:
    """Return `left = right` as a definition in `environment`, or None if it is not one. `σ² = ...` defines σ."""
    fact = Fact(make_equation(left, right))
    match left:
        case Power(Symbol() as base, _) if environment.is_matrix(base) or base.font == "bold":
            return None
        case Power(Symbol() | UserCall() as base, exponent) if exponent == TWO:
            left, right = base, make_call("sqrt", right)
        case Power(Indexed(symbol) as base, exponent) if exponent == TWO and _is_deviation(symbol):
            left, right = base, make_call("sqrt", right)
        case Power(Mean(Symbol() as symbol) as mean, exponent) if exponent == TWO:
            if symbol not in environment.usage.row_forms:
                left, right = get_mean_symbol(mean) or mean, make_call("sqrt", right)
        case BuiltinCall("log", (inner,)) if _is_defined_by_logarithm(inner, right):
            left, right = inner, make_call("exp", right)
        case Mean():
            left = get_mean_symbol(left) or left
        case Indexed(Mean() as mean, indices, is_superscript):
            left = Indexed(get_mean_symbol(mean) or mean, indices, is_superscript)
    if isinstance(left, UserCall) and left.function in environment.usage.overloaded_functions:
        return None
    return _parse_head(left, right, fact)


def get_defined_symbol(environment: Environment, left: Node) -> Symbol | None:
    """Return the symbol that an equation for `left` would define in `environment`."""
    record = parse_definition(environment, left, ONE)
    return record.definition.symbol if record else None


def get_head_symbol(node: Node) -> Symbol | None:
    """Return the symbol f if `node` is f, f_i, f(x) or f_i(x), and otherwise None."""
    base = get_indexed_base(node)
    base = base.function if isinstance(base, UserCall) else base
    return base if isinstance(base, Symbol) else None


def is_named_quantity(node: Node) -> bool:
    """Return whether `node` denotes one quantity, as E[X], p(y | x) and |A| do, though it cannot be defined."""
    match node:
        case BuiltinCall("log" | "abs" | "det" | "trace", (operand,)) | Power(operand) | Transpose(operand):
            return isinstance(operand, Symbol) or is_named_quantity(operand)
        case Indexed() | UserCall() | Opaque() | InverseCall() | Derivative() | Mean():
            return True
    return isinstance(node, Moment | Probability | KLDivergence | Entropy)


def _is_deviation(node: Node) -> bool:
    return follows_convention(node, "standard_deviations")


def _is_defined_by_logarithm(inner: Node, right: Node) -> bool:
    base = get_indexed_base(inner)
    is_conventional = isinstance(inner, UserCall) or follows_convention(base, "defined_by_logarithm")
    return is_conventional and base not in get_free_symbols(right)


def _parse_head(left: Node, right: Node, fact: Fact) -> DefinitionRecord | None:
    match left:
        case Symbol():
            return DefinitionRecord(Definition(left, right), fact)
        case Indexed(Symbol() as symbol, (Add((Symbol() as index, Number() as step)), *others)):  # w_{t+1} = ...
            shifted = substitute(right, {index: make_difference(index, step)})
            return _parse_head(Indexed(symbol, (index, *others)), shifted, fact)
        case Indexed(Indexed(base, outer), inner):
            return _parse_head(Indexed(base, outer + inner), right, fact)
        case Indexed(base, indices) if (symbols := _get_distinct_symbols(indices)) is not None:
            record = _parse_head(base, right, fact)
            return record and replace(record, definition=replace(record.definition, indices=symbols), default_call=None)
        case UserCall(_, (_, *_), 0):
            return _parse_function(left, right, fact)
    return None


def _get_distinct_symbols(nodes: tuple[Node, ...]) -> tuple[Symbol, ...] | None:
    symbols = tuple(dict.fromkeys(node for node in nodes if isinstance(node, Symbol)))
    return symbols if len(symbols) == len(nodes) else None


def _parse_function(call: UserCall, body: Node, fact: Fact) -> DefinitionRecord | None:
    parameters: list[Node] = []
    match call.arguments:
        case (Matrix(rows),) if len(rows[0]) == 1:  # g([u_1; u_2]) = ...
            call = UserCall(call.function, tuple(row[0] for row in rows))
    for argument in call.arguments:
        if not (isinstance(argument, Indexed) and isinstance(array := argument.base, Symbol)):
            parameters.append(strip_square(argument))
            continue
        parameter, index = Symbol(array.text + "ʹ", array.accent, array.font), argument.indices[0]  # p(y_i) = ...
        general = substitute(body, {argument: parameter})
        if index in get_free_symbols(general) and index not in parameters:  # other columns of the row come with it
            parameters.append(index)
        else:
            parameters.append(parameter)
            body = body if index in parameters else general
    if (symbols := _get_distinct_symbols(tuple(parameters))) is None:
        return None
    return DefinitionRecord(
        Definition(call.function, body, (), symbols),
        fact,
        squared_arguments=tuple(strip_square(argument) != argument for argument in call.arguments),
        default_call=call if any(isinstance(argument, Indexed) for argument in call.arguments) else None,
    )


def isolate_noise(left: Node, right: Node) -> Relation | None:
    """Return `ε = y − wx` if `left = right` is a model such as `y = wx + ε`, and otherwise None."""
    response = get_indexed_base(left)
    if not isinstance(right, Add) or not isinstance(response, Symbol) or response.accent:
        return None
    *signal, noise = right.terms
    is_noise = follows_convention(get_indexed_base(noise), "noise") and type(noise) is type(left)
    if is_noise and follows_convention(response, "responses"):
        return make_equation(noise, Add((left, *map(Negate, signal))))
    return None


def parse_entry_list(left: Node, right: Node) -> Shape | None:
    """Return the shape if `left = right` only lists entries, as `w = (w_1, ..., w_d)` does, and otherwise None."""
    right = right.operand if isinstance(right, Transpose) else right
    right = right.column if isinstance(right, TupleLiteral) else right
    if not isinstance(array := get_indexed_base(left), Symbol):
        return None

    def is_entry(node: Node) -> bool:
        return isinstance(node, Symbol) and get_base_symbol(node) == get_base_symbol(array)

    if isinstance(right, VectorComprehension):
        return (right.upper,) if is_entry(get_indexed_base(right.body)) and right.lower == ONE else None
    if not isinstance(right, Matrix):
        return None
    keys = [get_element_key(cell)[1] for cell in right.get_children() if isinstance(cell, Symbol) and is_entry(cell)]
    is_listed = keys == [(position + 1,) for position in range(len(right.get_children()))]
    return (make_number(len(keys)),) if is_listed else None


def iterate_outside_entries(node: Node) -> Iterator[Node]:
    """Yield the subexpressions of `node`, without descending into entries and means."""
    yield node
    if not isinstance(node, Indexed | Mean):
        for child in node.get_children():
            yield from iterate_outside_entries(child)
