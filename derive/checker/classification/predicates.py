"""Questions about the symbols of an equation, which the classification rules share."""

from derive.checker.classification.heads import (
    get_defined_symbol,
    get_head_symbol,
    is_named_quantity,
    iterate_outside_entries,
    parse_definition,
)
from derive.checker.classification.link import Link
from derive.checker.conventions import follows_convention
from derive.checker.environment import Environment
from derive.checker.resolution.elaboration import Elaborator, strip_square
from derive.checker.resolution.name_resolution import NameResolver, find_estimated_unknown
from derive.checker.resolution.stationarity import is_first_derivative
from derive.expression.analysis import analyze_expression, get_base_symbol, get_element_key, get_indexed_base
from derive.expression.binders.integral import Integral
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.extended_nodes import InverseCall, Opaque, Optimum, TupleLiteral
from derive.expression.nodes import (
    Add,
    Alias,
    BuiltinCall,
    Differential,
    Indexed,
    Matrix,
    Mean,
    Node,
    Symbol,
    Transpose,
    UserCall,
)
from derive.expression.probability_nodes import Entropy, KLDivergence, Probability
from derive.expression.traversal import find_nodes, get_free_symbols

_ABSTRACT_NODES = frozenset({Probability, Opaque, KLDivergence, Entropy, Integral, Differential, Optimum, InverseCall})


def is_defined(environment: Environment, left: Node) -> bool:
    """Return whether `left` already has a meaning in `environment`, so that an equation cannot first define it."""
    symbol = get_defined_symbol(environment, left) or get_head_symbol(left)
    if symbol is None:
        return False
    elaborator = Elaborator(environment)
    if isinstance(left, UserCall):
        if isinstance(elaborator.elaborate(left), BuiltinCall):  # σ(z) may be defined, but σ(−z) is the sigmoid
            has_value = any(record.is_value for record in map(elaborator.get_record, left.arguments) if record)
            return has_value or not get_defined_symbol(environment, left)
        if (
            not left.prime_count
            and analyze_expression(elaborator.elaborate(UserCall(symbol, ()))).has_derivative_or_limit
        ):
            return True  # f^(3)(x)
    if isinstance(elaborator.elaborate(symbol), Alias):  # f_x or a_12
        return symbol not in environment.sample_moments
    array, numbers = get_element_key(symbol)
    if symbol in environment.definitions or (record := environment.definitions.get(array)) is None:
        return symbol in environment.definitions
    definition = record.definition
    if definition.symbol in get_free_symbols(definition.body):  # a recurrence takes a starting value
        is_first = len(environment.defined_variants[get_base_symbol(symbol)]) == 1
        if numbers == (0,) or (numbers == (1,) and is_first):
            return False
    return bool(definition.indices) or isinstance(definition.body, TupleLiteral | Matrix)


def can_define(environment: Environment, left: Node, right: Node) -> bool:
    """Return whether `left = right` has the form of a definition in `environment`."""
    if isinstance(get_indexed_base(left), Mean):
        return _can_define_mean(environment, left, right)
    if (record := parse_definition(environment, left, right)) is None:
        return False
    definition, symbols = record.definition, get_free_symbols(right)
    if (
        definition.arguments
        and set(definition.arguments).isdisjoint(symbols)
        and isinstance(Elaborator(environment).elaborate(left), BuiltinCall)
    ):  # σ(b) = ȳ is about the sigmoid
        return False
    if follows_convention(definition.symbol, "strict_indices") and isinstance(right, Symbol):
        return False
    is_recursive = definition.symbol in analyze_expression(right).user_functions
    return (
        definition.symbol not in symbols or bool(definition.indices) or bool(definition.arguments and not is_recursive)
    )


def _can_define_mean(environment: Environment, left: Node, right: Node) -> bool:
    """Return whether `left = right` may define the barred symbol `left`, which is otherwise a mean in `environment`."""
    summary = analyze_expression(left)
    symbols = summary.symbols.keys() - summary.indices.keys()
    is_column = any(symbol in environment.usage.row_forms for symbol in symbols)
    records = [record for symbol in symbols if (record := environment.definitions.get(symbol))]
    if records and not symbols <= analyze_expression(right).symbols.keys():
        is_listed = any(isinstance(r.definition.body, TupleLiteral | Matrix | Transpose) for r in records)
        return isinstance(left, Mean) and not is_column and not is_listed
    if not is_column:
        return not environment.optimization.is_solving
    return spells_out_mean(left, right) or isinstance(right, Product)


def spells_out_mean(mean: Node, other: Node) -> bool:
    """Return whether `mean = other` has the form of x̄ = (1/n) Σ x_i."""
    if not isinstance(get_indexed_base(mean), Mean) or isinstance(other, Add):
        return False
    summary = analyze_expression(other)
    return Sum in summary.node_types and analyze_expression(mean).symbols.keys() <= summary.symbols.keys()


def is_new_name(link: Link) -> bool:
    """Return whether a lone symbol on the right of `link` is being introduced."""
    environment, symbol = link.environment, get_head_symbol(link.right)
    if symbol is None or not get_defined_symbol(environment, link.right) or is_defined(environment, link.right):
        return False
    if isinstance(link.right, UserCall) and (len(symbol.text) > 2 or is_named_quantity(link.left)):
        return False  # a known function or distribution, such as Dir(r; α)
    if symbol.text in ("e", "I") or follows_convention(symbol, "row_counts"):
        return False
    used = {*analyze_expression(link.left).symbols, *NameResolver(environment).collect_all_inputs(link.left)}
    used |= set(map(get_base_symbol, used))
    sizes = (size for array in used for size in environment.shapes.get(array, ()))
    used |= {size_symbol for size in sizes for size_symbol in get_free_symbols(size)}
    if get_base_symbol(symbol) in used | link.chain.symbols:
        return False
    if analyze_expression(link.left).has_derivative_or_limit and symbol in environment.get_symbols_in_use():
        return False
    return not is_constrained(environment, symbol)


def is_constrained(environment: Environment, symbol: Symbol) -> bool:
    """Return whether `symbol` occurs in an equation that `environment` holds as a premise."""
    facts = filter(None, (*environment.premises, environment.previous_equation))
    return any(symbol in get_free_symbols(fact.expression) for fact in facts)


def is_update(link: Link) -> bool:
    """Return whether `link` is an instruction such as w = w − ηg."""
    left, right = link.left, link.right
    if not isinstance(left, Symbol | Indexed) or link.sign == "approx" or right == Transpose(left):
        return False
    record = link.environment.definitions.get(left) if isinstance(left, Symbol) else None
    if record and not record.is_value:
        return link.sign == ":=" and left in get_free_symbols(right)
    is_step = link.sign == ":=" or isinstance(right, Add)
    return is_step and left in iterate_outside_entries(right) and not link.environment.optimization.used_premises


def is_circular(environment: Environment, symbol: Symbol, right: Node) -> bool:
    """Return whether `right` uses a definition in `environment` that depends on `symbol`.

    An example is z = log(p/(1 − p)) after p = σ(z).
    """
    resolver = NameResolver(environment)
    for part in iterate_outside_entries(right):
        record = resolver.get_record(get_indexed_base(part))
        if record is None or bool(record.definition.indices) != isinstance(part, Indexed):
            continue
        definition = record.definition
        if symbol in resolver.collect_inputs(definition.symbol):
            entries = find_nodes(definition.body, Indexed)  # z^l = w a^(l−1), and then a^l = σ(z^l)
            is_recurrence = any(entry.base == symbol and isinstance(entry.indices[0], Add) for entry in entries)
            return definition.symbol != symbol and symbol not in definition.arguments and not is_recurrence
    return False


def is_computable(environment: Environment, node: Node) -> bool:
    """Return whether every function in `node` has a definition in `environment`."""
    elaborator = Elaborator(environment)
    return all(map(elaborator.get_definition, analyze_expression(elaborator.elaborate(node)).user_functions))


def is_explicit(environment: Environment, node: Node) -> bool:
    """Return whether `node` can be evaluated cheaply in `environment`, and so be solved or differentiated."""
    return analyze_expression(node).node_types.isdisjoint(_ABSTRACT_NODES) and is_computable(environment, node)


def is_isolated_unknown(link: Link, side: Node) -> bool:
    """Return whether `side` is just an unknown of the optimization problem of `link`, or its estimate."""
    environment, state = link.environment, link.environment.optimization
    symbol = side.column.get_children()[0] if isinstance(side, TupleLiteral) else get_indexed_base(strip_square(side))
    if not isinstance(symbol, Symbol) or not (state.is_solving or state.derivatives or state.problem):
        return False
    if isinstance(side, Indexed) and not all(isinstance(index, Symbol) for index in side.indices):
        return False
    unknown, record = find_estimated_unknown(symbol, link.problem.unknowns), environment.definitions.get(symbol)
    if unknown is None or (record and not record.is_value and unknown == symbol):
        return False
    is_numbered_apart = symbol.text[-1].isdigit() and unknown.text.count("_") != symbol.text.count("_")
    return not is_numbered_apart and not _is_iterate(link, symbol)


def _is_iterate(link: Link, symbol: Symbol) -> bool:
    """Return whether `symbol` in `link` is a descent iterate, such as w_1 for a scalar w."""
    environment, base = link.environment, get_base_symbol(symbol)
    array, numbers = get_element_key(symbol)
    if not numbers or symbol.accent or symbol in link.problem.unknowns:
        return False
    if base in environment.usage.row_forms or environment.shapes.get(array):
        return False
    return not any(get_base_symbol(other) == base and other != base for other in environment.get_symbols_in_use())


def expand_score(environment: Environment, node: Node) -> Node:
    """Return the derivative that `node` names in `environment`, as the score U(θ) does, or else `node`."""
    symbol = node.function if isinstance(node, UserCall) else node
    record = environment.definitions.get(symbol) if isinstance(symbol, Symbol) else None
    return record.definition.body if record and is_first_derivative(record.definition.body) else node
