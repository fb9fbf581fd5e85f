"""Parse trees of calls to nodes: built-in functions, sums, integrals, moments, distributions and R terms."""

import re
from collections.abc import Sequence

from lark import Token, Tree

from derive.errors import InputError
from derive.expression import nodes
from derive.expression.binders.integral import Integral
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.functions import ARITY, FUNCTION_SPECS, SYNONYMS
from derive.expression.index_ranges import get_free_indices, make_size_placeholder
from derive.expression.nodes import ONE, Node, Symbol, make_call
from derive.expression.probability_nodes import (
    Correlation,
    Covariance,
    Entropy,
    Expectation,
    KLDivergence,
    Moment,
    Probability,
    Variance,
)
from derive.expression.scope import Shape
from derive.expression.traversal import make_fresh_symbol, substitute, walk
from derive.parsing.plain.arithmetic import SUM_NAME, ArithmeticTransformer, get_start_offset, mark_as_array
from derive.parsing.plain.name_usage import ParseNode
from derive.parsing.statement_nodes import Interaction, LabeledTerm, make_distribution
from derive.suggestions import format_suggestion

R_FUNCTIONS = ("I", "C", "factor", "as.factor", "poly", "offset")

_MOMENTS: dict[str, type[Node]] = {"E": Expectation, "Var": Variance, "Cov": Covariance, "Corr": Correlation}
# The minimum and maximum number of arguments of the calls that are not in `FUNCTION_SPECS`; None is no maximum.
_SPECIAL_ARITIES: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("sum", "mean", "prod"), (1, None)),
    **dict.fromkeys(("inv", "E", "Var", "Entropy"), (1, 1)),
    **dict.fromkeys(("Corr", "KL"), (2, 2)),
    "Cov": (1, 2),
    "diff": (2, None),
    "integral": (4, 4),
}
_PROBABILITY_NAMES = ("P", "Pr")
_PLAIN_SYNONYMS = {"gamma": "Gamma", "Σ": "sum", "Π": "prod", "√": "sqrt"}
_MODULE_PREFIX = re.compile(r"^(np|numpy|math)\.(linalg\.)?")
_REMEDY_BY_NAME = {
    "dot": "Write a dot product as u.T@v.",
    "transpose": "Write a transpose as X.T.",
    "pow": "Write a power as x^k.",
}


def get_builtin_name(name: str) -> str | None:
    """Return the canonical name of the built-in function that is spelled `name`, or None if there is none."""
    name = _MODULE_PREFIX.sub("", name)
    if match := SUM_NAME.fullmatch(name):
        name = match["name"]
    name = _PLAIN_SYNONYMS.get(name) or SYNONYMS.get(name, name)
    return name if name in ARITY or name in _SPECIAL_ARITIES else None


class CallTransformer(ArithmeticTransformer):
    """Adds calls, and the terms of an R formula, to the arithmetic."""

    head_indices: tuple[Node, ...] = ()  # of the definition being built; no sum runs over these by default
    is_r_formula = False  # whether the right side of an R formula is being built

    def is_user_function(self, name: str) -> bool:
        """Return whether the author defines `name`. A definition overrides a moment, but no other built-in function."""
        is_overridable = name in (*_MOMENTS, "KL", "Entropy", "integral") or get_builtin_name(name) is None
        return is_overridable and name in self.usage.functions

    def build(self, node: ParseNode) -> Node:
        if not (self.is_r_formula and isinstance(node, Tree) and node.data == "call"):
            return super().build(node)
        name, *arguments = node.children
        self.is_r_formula = False
        if name == "I" and len(arguments) == 1 and _is_comparison(arguments[0]):
            operand: Node = make_call("indicator", self.build_condition(arguments[0]))
        elif name in R_FUNCTIONS:
            options = map(self.build_condition, arguments[1:])  # such as raw = TRUE
            operand = nodes.UserCall(Symbol(str(name)), (self.build(arguments[0]), *options))
        else:
            operand = super().build(node)
        self.is_r_formula = True
        # The tree's own end offset would include any brackets around the call.
        start = get_start_offset(name)
        surplus_count = self.source.count("(", node.meta.start_pos, start)
        label = self.source[start : node.meta.end_pos].rsplit(")", surplus_count)[0].strip()
        return LabeledTerm(Symbol(label), operand)

    def build_interaction(self, *children: ParseNode) -> Node:
        """Return the interaction of `children`, in which operands and colons alternate."""
        if not self.is_r_formula:
            raise self.make_error(children[1], "unexpected ':'", "An interaction belongs in an R formula: y ~ a:b")
        return Interaction(tuple(map(self.build, children[::2])))

    def build_subscript(self, base: ParseNode, *indices: ParseNode) -> Node:
        """Return the element of `base` at `indices`, or a call such as `E[x]` or `exp[x]`."""
        if isinstance(base, Token) and get_builtin_name(base) and base not in self.usage.declared | self.usage.defined:
            is_element = all(isinstance(index, Token) and index in tuple("ijkl0123456789") for index in indices)
            is_applicable = self.usage.has_distribution or base != "E" or not any(map(_is_token, indices))
            if is_applicable and not is_element and base not in ("gamma", "Gamma", "Σ", "Π"):
                return self.build_call(base, *indices)
        return super().build_subscript(base, *indices)

    def build_distribution(self, node: ParseNode) -> Node:
        """Return the distribution that the call `node` names, or the expression for any other `node`."""
        if not (isinstance(node, Tree) and node.data == "call"):
            return self.build(node)
        name, *arguments = node.children
        return make_distribution(str(name), tuple(map(self.build, arguments)))

    def build_conditions(self, *conditions: ParseNode) -> Node:
        """Raise `InputError`, since `conditions` follow a bar in a call that is not a moment."""
        raise self.make_error(
            conditions[0], "only E, Var, Cov and Corr take a condition", "Remove it, or pair the bar."
        )

    def build_call(self, token: Token, *children: ParseNode) -> Node:
        """Return the call of the function `token` with the arguments `children`, or a product like `p(1 - p)`."""
        last = children[-1]
        if token in _MOMENTS and isinstance(last, Tree) and last.data == "conditions":
            moment = self.build_call(token, *children[:-1])
            if isinstance(moment, Moment):
                node_type: type[Node] = type(moment)
                fields = (*moment.get_children(), tuple(map(self.build_condition, last.children)))
                return node_type(*fields)
        if self.is_user_function(token):
            return nodes.UserCall(Symbol(token.strip("`")), tuple(map(self.build, children)))
        if token in _PROBABILITY_NAMES and all(map(_is_comparison, children)):
            return Probability(tuple(map(self.build_condition, children)), label=Symbol("P"))
        name = get_builtin_name(token)
        if name is None:
            if len(children) > 1 or token not in self.usage.operands:
                raise self._make_unknown_function_error(token)
            self.validate_separate_letters(token)
            return self.multiply(self.build(token), "", self.build(children[0]), token)  # p(1 - p)
        self._validate_arity(token, name, len(children))
        builders = {
            "KL": self.build_distribution,
            "Entropy": self.build_distribution,
            "indicator": self.build_condition,
        }
        arguments = tuple(map(builders.get(name, self.build), children))
        return self.validate_shape(self._make_builtin_call(token, name, arguments), token)

    def _make_unknown_function_error(self, token: Token) -> InputError:
        candidates = [*ARITY, *_SPECIAL_ARITIES, *self.usage.functions]
        remedy = _REMEDY_BY_NAME.get(token) or format_suggestion(
            token.lower(), candidates, f"For a product, write {token}*(...)."
        )
        return self.make_error(token, f"unknown function {str(token)!r}", remedy)

    def _validate_arity(self, token: Token, name: str, argument_count: int) -> None:
        if name in _SPECIAL_ARITIES:
            minimum, maximum = _SPECIAL_ARITIES[name]
        else:
            minimum = ARITY[name]
            maximum = None if FUNCTION_SPECS[name].is_variadic else minimum
        if not minimum <= argument_count <= (maximum or argument_count):
            cause = f"{token} takes {minimum} {'argument' if minimum == 1 else 'arguments'}, not {argument_count}"
            remedy = "Write integral(f, x, a, b)." if name == "integral" else "Check the commas and brackets."
            raise self.make_error(token, cause, remedy)

    def _make_builtin_call(self, token: Token, name: str, arguments: tuple[Node, ...]) -> Node:
        match name, arguments:
            case "sum" | "mean" | "prod", _:
                return self._make_reduction(token, name, arguments[0], arguments[1:])
            case "diff", _:
                return nodes.Derivative(arguments[0], arguments[1:])
            case "inv", (matrix,):
                return nodes.Power(mark_as_array(matrix) if self.is_untyped else matrix, nodes.MINUS_ONE)
            case "integral", (body, variable, lower, upper):
                return Integral(body, self._require_symbol(token, variable), *map(_resolve_infinity, (lower, upper)))
            case "Cov", (operand,):
                return Variance(operand)
            case "KL", (left, right):
                return KLDivergence(left, right)
            case "Entropy", _:
                return Entropy(arguments)
            case _ if name in _MOMENTS:
                return _MOMENTS[name](*arguments)
        return nodes.BuiltinCall(name, arguments)

    def _require_symbol(self, token: Token, variable: Node) -> Symbol:
        if isinstance(variable, Symbol):
            return variable
        example = "integral(x^2, x, 0, 1)" if token == "integral" else f"{token}(x[i], i)"
        raise self.make_error(token, f"the variable of this {token} must be a name", f"For example: {example}.")

    def _make_reduction(self, token: Token, name: str, body: Node, arguments: Sequence[Node]) -> Node:
        """Return `name(body, *arguments)`.

        The `arguments` are indices, or one index and its two limits. `token` locates errors.
        """
        binder_type = Product if name == "prod" else Sum
        if len(arguments) == 3 and name != "mean" and not isinstance(arguments[1], Symbol):
            index, lower, upper = arguments
            return binder_type(body, self._require_symbol(token, index), lower, _resolve_infinity(upper))
        if not arguments and (match := SUM_NAME.fullmatch(token)) and match["index"]:
            arguments = [Symbol(match["index"])]
        if not arguments:
            if shape := self.get_shape(body):
                return _reduce_elements(name, body, shape)
            arguments = [index for index in get_free_indices(body) if index not in self.head_indices]
            if self.is_untyped and not arguments:
                return make_call("total", body)
            if len(arguments) > 1:
                raise self.make_error(
                    token, f"this {token} could run over several indices", f"Name one: {token}(..., i)."
                )
        for argument in reversed(arguments or [Symbol("i")]):
            index = self._require_symbol(token, argument)
            size = make_size_placeholder(get_start_offset(token), index)
            body = binder_type(body, index, ONE, size)
            if name == "mean":
                body = nodes.Multiply((nodes.Quotient(ONE, size), body))
        return body


def _is_comparison(node: ParseNode) -> bool:
    return isinstance(node, Tree) and node.data == "comparison"


def _is_token(node: ParseNode) -> bool:
    return isinstance(node, Token)


def _resolve_infinity(limit: Node) -> Node:
    return substitute(limit, {Symbol("inf"): nodes.INFINITY, Symbol("oo"): nodes.INFINITY})


def _reduce_elements(name: str, array: Node, shape: Shape) -> Node:
    """Return the reduction `name` (sum, mean or prod) of all elements of `array`, which has `shape`."""
    if name == "prod":
        indices: list[Symbol] = []
        for _ in shape:
            indices.append(make_fresh_symbol("kjl", {*walk(array), *indices}))
        product: Node = nodes.Indexed(array, tuple(indices))
        for index, size in zip(indices, shape, strict=True):
            product = Product(product, index, ONE, size)
        return product
    total = make_call("total", array)
    element_count = shape[0] if len(shape) == 1 else nodes.Multiply(shape)
    return total if name == "sum" else nodes.Multiply((nodes.Quotient(ONE, element_count), total))
