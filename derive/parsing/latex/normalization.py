"""Converts the statements of a typed formula to the trees that the plain notation gives."""

from collections import Counter
from copy import replace
from itertools import count

from derive.expression.binders.integral import Antiderivative, EvaluationBar
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.extended_nodes import (
    DotProduct,
    InverseCall,
    KroneckerProduct,
    Opaque,
    Optimum,
    PlusMinus,
    Substitution,
    VectorComprehension,
    to_core_nodes,
)
from derive.expression.greek_letters import is_letter
from derive.expression.index_ranges import get_free_indices, make_size_placeholder, resolve_size_placeholders
from derive.expression.nodes import (
    ONE,
    UNSPECIFIED,
    BuiltinCall,
    Identity,
    Indexed,
    Multiply,
    Node,
    Number,
    Quotient,
    RealSpace,
    Relation,
    Symbol,
    Transpose,
    UserCall,
    make_call,
)
from derive.expression.probability_nodes import Density, Entropy, KLDivergence, Probability
from derive.expression.scope import Scope, Shape
from derive.expression.traversal import find_nodes, get_free_symbols, replace_outermost, walk
from derive.parsing.diagnostics import make_formula_error
from derive.parsing.statement_nodes import make_distribution
from derive.shapes.inference import ShapeError, infer_shape

# Abbreviations that only LaTeX uses, since plain notation has other meanings for them.
_DISTRIBUTION_NAMES = {"Exp": "Exponential", "U": "Uniform", "Gam": "Gamma"}
_FEATURE_MAPS = ("phi", "varphi", "psi", "Phi")
_UNSUPPORTED_NODES: dict[type[Node], str] = {
    VectorComprehension: "a vector written with dots",
    Substitution: "an evaluation bar",
    EvaluationBar: "an evaluation bar",
    Antiderivative: "an integral with no limits",
    InverseCall: "an inverse function",
    KroneckerProduct: "a Kronecker product",
    PlusMinus: "the sign ±",
    Opaque: "a set operation or rounding",
}


def normalize_statements(statements: list[Node]) -> list[Node]:
    """Return `statements` with no bold fonts, a limit on every sum, and no extended node but `Optimum`."""
    subject = next((node for node in reversed(statements) if isinstance(node, Relation)), None)
    normalizer = _Normalizer(statements)
    normalized = [
        normalizer.normalize_statement(_name_likelihood(statement) if statement is subject else statement)
        for statement in statements
    ]
    columns = _find_numbered_columns(normalized)
    return resolve_size_placeholders([_to_core_statement(replace_outermost(node, columns.get)) for node in normalized])


def _name_likelihood(statement: Node) -> Node:
    """Return `statement` with a head `p(x | θ)` rewritten as a function of its parameters θ."""
    match statement:
        case Relation(Probability(_, conditions, label, _, parameters), "=", body) if conditions or parameters:
            return Relation(UserCall(label, parameters or conditions), "=", body)
    return statement


def _to_core_statement(node: Node) -> Node:
    if isinstance(node, Optimum | Relation):
        return node.map_children(_to_core_statement)
    if find_nodes(node, Optimum):
        raise make_formula_error("a minimum or maximum must apply to the whole objective", "Move it to the front.")
    return to_core_nodes(node)


def _infer_sum_limit(node: Node) -> Node:
    """Return `node` with N as the upper limit of its sum if it has the form `(1/N) ∑_i`."""
    match node:
        case Multiply((Quotient(_, denominator) as scale, Sum(upper=upper) as total)) if upper == UNSPECIFIED:
            counts = [symbol for symbol in get_free_symbols(denominator) if symbol.text in ("N", "m", "M")]
            return Multiply((scale, replace(total, upper=counts[0]))) if len(counts) == 1 else node
    return node


def _resolve_undefined_call(function: Symbol, argument: Node) -> Node:
    """Interpret the undefined `function` of `argument`: σ(z) as the sigmoid, φ(x_i) as data and a(x) as a product.

    Raise `InputError` for a name that reads as a function.
    """
    if function.text == "sigma":
        return make_call("sigmoid", argument)
    if function.text in _FEATURE_MAPS and isinstance(argument, Indexed):  # φ(x_i) is a row of data
        return replace(argument, base=function)
    stem = function.text.partition("_")[0]
    if stem in ("f", "g", "h", *_FEATURE_MAPS) or (len(stem) > 1 and stem.isascii() and not is_letter(stem)):
        remedy = rf"Define it, as in {function.text}(x) = ...; or write a product as {function.text} \cdot (...)."
        raise make_formula_error(f"the function {function.text} is not defined", remedy)
    return Multiply((function, argument))


def _find_vector_symbols(statements: list[Node]) -> set[Node]:
    """Return the symbols in `statements` that are bold and lower case, inside a norm, or declared in R^n."""
    vectors: set[Node] = set()
    for node in (node for statement in statements for node in walk(statement)):
        match node:
            case Symbol(text, _, "bold") if text.islower():
                vectors.add(node)
            case BuiltinCall("norm" | "norm1" | "norm2", (Symbol() as symbol,)):
                vectors.add(symbol)
            case Relation(Symbol() as symbol, "in", RealSpace((_,))):
                vectors.add(symbol)
    return vectors


def _find_numbered_columns(statements: list[Node]) -> dict[Node, Node]:
    """Map each entry like x_{i2} in `statements` to row i of the column x_2, unless x also occurs in another form."""
    columns: dict[Node, Node] = {}
    other_use_counts: Counter[Node] = Counter()
    for node in (node for statement in statements for node in walk(statement)):
        match node:
            case Indexed(Symbol() as base, (Symbol() as row, Number(value))) if "_" not in base.text:
                columns[node] = Indexed(replace(base, text=f"{base.text}_{value}"), (row,))
                other_use_counts[base] -= 1
            case Symbol():
                other_use_counts[node] += 1
    return {entry: column for entry, column in columns.items() if not other_use_counts[entry.get_children()[0]]}


def _get_function_symbol(head: Node) -> Symbol | None:
    """Return the function that a statement with the left side `head` defines, without its bold font."""
    match head:
        case Optimum(_, body):
            return _get_function_symbol(body)
        case UserCall(symbol) | Probability(label=symbol):
            return replace(symbol, font="") if symbol.font == "bold" else symbol
    return None


class _Normalizer:
    def __init__(self, statements: list[Node]) -> None:
        self.left_sides = {node.left for node in statements if isinstance(node, Relation) and node.operator != "~"}
        self.defined_functions = set(map(_get_function_symbol, self.left_sides))
        self.shapes: dict[Symbol, Shape] = {}
        self.vectors = _find_vector_symbols(statements)
        self._placeholder_numbers = count()

    def normalize_statement(self, statement: Node) -> Node:
        match statement:
            case Relation(left, "~", right):
                return Relation(self.normalize_node(left), "~", self._normalize_distribution(right))
            case Relation(left, "in", RealSpace(sizes)) if isinstance(array := self.normalize_node(left), Symbol):
                self.shapes[array] = sizes[:1] if sizes[1:] == (ONE,) else sizes
                self.left_sides.add(array)
                return Relation(array, "in", RealSpace(self.shapes[array]))
        return self.normalize_node(statement)

    def _normalize_distribution(self, node: Node) -> Node:
        if isinstance(node, UserCall):
            name = _DISTRIBUTION_NAMES.get(node.function.text, node.function.text)
            return make_distribution(name, tuple(map(self.normalize_node, node.arguments)))
        return self.normalize_node(node)

    def normalize_node(self, node: Node) -> Node:
        if description := _UNSUPPORTED_NODES.get(type(node)):
            raise make_formula_error(
                f"{description} is supported only by check", "Write it as a sum, a matrix or a definite integral."
            )
        if isinstance(node, KLDivergence | Entropy):
            return node.map_children(self._normalize_distribution)
        if isinstance(node, DotProduct):
            node = self._resolve_inner_product(node)
        match node := _infer_sum_limit(node).map_children(self.normalize_node):
            case Probability(events, conditions, label, _, parameters):
                if label not in self.defined_functions:
                    remedy = rf"Define it, as in: {label.text}(x \mid \theta) = ..."
                    raise make_formula_error(f"the probability {label.text} has no formula", remedy)
                arguments = (*events, *conditions, *parameters)
                return UserCall(label, tuple(part.right if isinstance(part, Relation) else part for part in arguments))
            case UserCall(Symbol("N") as name, (point, mean, variance)) if name not in self.defined_functions:
                return Density(make_distribution(name.text, (mean, variance)), point)
            case Symbol(text, accent, "bold"):
                return self.normalize_node(Symbol(text, accent))
            case Symbol("I", "", "") if self.shapes and node not in self.left_sides:
                return Identity()
            case Indexed(Identity(), (size,)):
                return Identity(size)
            case Indexed(Indexed(base, outer_indices, True), inner_indices):
                return Indexed(base, outer_indices + inner_indices)
            case Sum(body, index, lower, upper) | Product(body, index, lower, upper):
                if index == UNSPECIFIED:
                    index = next(iter(get_free_indices(body)), Symbol("i"))
                if upper == UNSPECIFIED:
                    upper = make_size_placeholder(next(self._placeholder_numbers), index)
                return type(node)(body, index, lower, upper)
            case UserCall(function, (argument,), 0) if function not in self.defined_functions:
                return _resolve_undefined_call(function, argument)
            case Relation(Optimum(kind) as head, "=", Optimum(other_kind, body)) if kind == other_kind:
                return Relation(head, "=", body)
            case BuiltinCall("abs", (operand,)) if self._is_matrix(operand):
                return make_call("det", operand)
        return node

    def _resolve_inner_product(self, product: DotProduct) -> Node:
        """Return the `product` w · x as wᵀx if one factor is a known vector and the other is a vector or a data row."""
        if len(product.factors) != 2:
            return product
        bases = [factor.base if isinstance(factor, Indexed) else factor for factor in product.factors]
        is_vector = [base in self.vectors for base in bases]
        is_data_row = [base == Symbol("x") for base in bases]
        if all(is_vector) or (any(is_vector) and any(is_data_row) and bases[0] != bases[1]):
            return Multiply((Transpose(product.factors[0]), product.factors[1]))
        return product

    def _is_matrix(self, node: Node) -> bool:
        if node == Symbol("Sigma") and node not in self.shapes:
            return True
        try:
            return len(infer_shape(node, Scope(shapes=self.shapes))) == 2
        except ShapeError:  # validation of the whole problem reports it
            return False
