"""Parse trees of atoms and operators to nodes. The operands' shapes decide what `*`, `@` and `^` mean."""

import re
import unicodedata
from collections.abc import Mapping
from fractions import Fraction
from itertools import batched, pairwise
from typing import Any

from lark import ParseTree, Token, Tree

from derive.errors import InputError
from derive.expression import nodes
from derive.expression.constructors import make_column
from derive.expression.greek_letters import is_letter, split_subscript
from derive.expression.index_ranges import collect_references
from derive.expression.nodes import Node, Symbol, make_call
from derive.expression.scope import Definition, Scope, Shape
from derive.parsing.diagnostics import MAX_NESTING, make_nesting_error, make_syntax_error
from derive.parsing.identity import IDENTITY_SYMBOL
from derive.parsing.plain.name_usage import ParseNode, collect_name_usage
from derive.shapes.inference import DECLARE_SHAPES_REMEDY, ShapeError, get_matrix_dimensions, infer_shape

MAX_DIGITS = 400  # of a number, its power of ten included
SUM_NAME = re.compile(r"(?P<name>sum|mean|prod|Σ|Π)(?:_(?P<index>[a-z]))?")

_OPERATOR_SYNONYMS = {"==": "=", ":=": "=", "≈": "approx", "≤": "<=", "≥": ">=", "≠": "!="}
_SUBSCRIPTED_NAME = re.compile(r"(\w+?)_([ijk]{1,2})")  # x_i, typed for x[i]
_NORM_BY_SUBSCRIPT = {"": "norm", "2": "norm", "F": "norm", "1": "norm1"}
_MAX_RUN_TOGETHER_LENGTH = 3  # of a name such as `xy` that may be a product of letters
_PRODUCT_REMEDY = "Write * between factors, and put a name with spaces in backticks: `body mass`."


class ArithmeticTransformer:
    """Builds nodes from the parse `tree` of `source`. The method `build_RULE` handles each rule of the grammar.

    With `is_untyped`, shapes are ignored, and each operand that must be an array is passed through `mark_as_array`.
    """

    def __init__(
        self, source: str, tree: ParseTree, inferred_shapes: Mapping[Symbol, Shape], is_untyped: bool = False
    ) -> None:
        self.source = source
        self.tree = tree
        self.is_untyped = is_untyped
        self.usage = collect_name_usage(tree)
        self.shapes = dict(inferred_shapes)
        self.array_definitions: dict[Symbol, Definition] = {}  # of indexed families and functions with array values
        self.scope = Scope(self.array_definitions, self.shapes)
        self._has_sums = any(map(SUM_NAME.fullmatch, self.usage.called))

    def build(self, node: ParseNode) -> Node:
        """Return the expression for the subtree or token `node`."""
        if isinstance(node, Token):
            return self._build_number(node) if node.type == "NUMBER" else self._build_name(node)
        expression: Node = getattr(self, f"build_{node.data}")(*node.children)
        return expression

    def make_error(self, node: ParseNode, cause: str, remedy: str) -> InputError:
        """Return an error with `cause` and `remedy` that points at the start of `node`."""
        return make_syntax_error(self.source, get_start_offset(node), cause, remedy)

    def get_shape(self, expression: Node) -> Shape:
        """Return the shape of `expression`. It is a scalar while shapes are ignored."""
        return infer_shape(expression, self.scope) if self.shapes and not self.is_untyped else ()

    def validate_shape(self, expression: Node, origin: ParseNode) -> Node:
        """Return `expression`, or raise an error at `origin` if the shapes of its operands are incompatible."""
        try:
            self.get_shape(expression)
        except ShapeError as error:
            raise self.make_error(origin, error.cause, error.remedy) from None
        return expression

    def _build_number(self, token: Token) -> Node:
        digits, _, exponent = token.lower().partition("e")
        if len(token) > MAX_DIGITS or len(digits) + abs(int(exponent or 0)) > MAX_DIGITS:
            raise self.make_error(token, f"this number has more than {MAX_DIGITS} digits", "Use other units.")
        return nodes.Number(Fraction(str(token)), "" if token.rstrip(".").isdigit() else str(token))

    def _build_name(self, token: Token) -> Node:
        if self._has_sums and (match := _SUBSCRIPTED_NAME.fullmatch(token)):
            return nodes.Indexed(Symbol(match[1]), tuple(map(Symbol, match[2])))
        if self._is_argument_product(token):
            return nodes.Multiply(tuple(map(Symbol, token)))
        if token == "∞":
            return nodes.INFINITY
        is_variable = token in self.usage.formal_arguments or token in self.usage.declared
        if token in ("pi", "π") and (not is_variable or token in self.usage.subscripted):
            return nodes.PI
        return Symbol(token.strip("`"))

    def _is_argument_product(self, name: ParseNode) -> bool:
        """Return whether `name` runs together the arguments of a function, like the xy of `f(x, y) = xy`."""
        usage = self.usage
        if not isinstance(name, Token) or len(name) < 2 or not usage.formal_arguments.issuperset(name):
            return False
        return not any(
            name in names for names in (usage.formal_arguments, usage.declared, usage.defined, usage.subscripted)
        )

    def build_variable(self, node: ParseNode) -> Node:
        """Return the expression for `node` where only a variable can stand, so that `pi` is no constant."""
        return Symbol(str(node)) if node in ("pi", "π") else self.build(node)

    def build_comparison(self, left: ParseNode, operator: Token, right: ParseNode) -> Node:
        """Raise `InputError`, since `left` `operator` `right` stands where a value is required."""
        remedy = "Write indicator(...) round it for 1 where it holds, and 0 elsewhere."
        raise self.make_error(operator, "a comparison is not a number", remedy)

    def build_condition(self, node: ParseNode) -> Node:
        """Return the relation for `node` if it is a comparison, and otherwise its expression."""
        match node:
            case Tree(data="comparison", children=[left, Token() as operator, right]):
                return nodes.Relation(self.build(left), get_relation_operator(operator), self.build(right))
        return self.build(node)

    def build_sum(self, first: ParseNode, *rest: Any) -> Node:
        """Return the sum of `first` and `rest`, in which signs and terms alternate."""
        terms = [self.build(first), *(self.build_negation(sign, term) for sign, term in batched(rest, 2, strict=True))]
        shapes = map(self.get_shape, terms)
        if matrix_shape := next((shape for shape in shapes if len(shape) == 2 and shape[0] != nodes.ONE), None):
            terms = [self._broadcast_over_rows(term, matrix_shape) for term in terms]
        return self.validate_shape(nodes.Add(tuple(terms)), rest[0])

    def _broadcast_over_rows(self, term: Node, matrix_shape: Shape) -> Node:
        """Return `term` repeated in each row of `matrix_shape` if it is a vector of the row length, as in NumPy."""
        if isinstance(term, nodes.Negate):
            return nodes.Negate(self._broadcast_over_rows(term.operand, matrix_shape))
        if self.get_shape(term) != matrix_shape[1:]:
            return term
        return nodes.Multiply((make_call("ones", matrix_shape[0]), nodes.Transpose(term)))

    def build_negation(self, sign: Token, operand: ParseNode) -> Node:
        """Return `operand`, negated if `sign` is a minus."""
        return nodes.Negate(self.build(operand)) if sign == "-" else self.build(operand)

    def build_product(self, first: ParseNode, *rest: Any) -> Node:
        """Return the product of `first` and `rest`: operators with their operands, and juxtaposed factors."""
        # Each division nests the product so far, and so may each switch between * and another product.
        operators = [child for child in rest if child in ("*", "/", "@") or getattr(child, "data", "") == "juxtaposed"]
        switch_count = sum((left == "*") != (right == "*") for left, right in pairwise(operators))
        if max(operators.count("/"), switch_count) > MAX_NESTING:
            raise make_nesting_error()
        product = self.build(first)
        children = iter(rest)
        previous_operator, previous_operand = "", first
        for child in children:
            if isinstance(child, Token):
                operator, operand = str(child), next(children)
            else:
                operator, operand = "", child.children[0]
                self._validate_juxtaposition(previous_operand, child, product if previous_operator == "/" else None)
            product = self.multiply(product, operator, self.build(operand), child, previous_operand is not first)
            previous_operator, previous_operand = operator, operand
        return product

    def multiply(self, left: Node, operator: str, right: Node, origin: ParseNode, is_chained: bool = False) -> Node:
        """Return `left operator right`, where "" is juxtaposition.

        With `is_chained`, extend the product `left`. `origin` locates errors.
        """
        if operator == "/":
            return self.validate_shape(nodes.Quotient(left, right), origin)
        left_shape, right_shape = self.get_shape(left), self.get_shape(right)
        if operator == "@":
            if self.is_untyped:
                is_left_vector = _is_vector_by_convention(left)
                left, right = left if is_chained else mark_as_array(left), mark_as_array(right)
            elif (left_shape or right_shape) and not any(map(self._is_scalar_symbol, (left, right))):
                is_left_vector = len(left_shape) == 1 and get_matrix_dimensions(right_shape)[0] != nodes.ONE
            else:
                raise self.make_error(origin, "@ needs vectors or matrices", DECLARE_SHAPES_REMEDY)
            if is_left_vector:  # as in NumPy, it acts as a row
                left = nodes.Transpose(left)
        is_elementwise = operator == "*" and (self.is_untyped or bool(left_shape and right_shape))
        kind = nodes.Hadamard if is_elementwise else nodes.Multiply
        factors = left.factors if is_chained and isinstance(left, kind) else (left,)
        return self.validate_shape(kind((*factors, right)), origin)

    def _is_scalar_symbol(self, node: Node) -> bool:
        return isinstance(node, Symbol) and node != IDENTITY_SYMBOL and not self.get_shape(node)

    def _validate_juxtaposition(self, left: ParseNode, juxtaposed: ParseTree, quotient: Node | None) -> None:
        """Raise `InputError` unless the factors `left` and `juxtaposed` can only mean a product.

        `quotient` is the expression so far if `left` is its denominator.
        """
        offset = get_start_offset(juxtaposed)
        right = _get_power_base(juxtaposed.children[0])
        is_spaced = self.source[offset - 1].isspace()
        words = [name for name in (_get_power_base(left), right) if _is_name(name) and not _is_single_letter(name)]
        if not all(map(self._is_argument_product, words)) or self.source[offset] in "0123456789.":
            text = str(right) if isinstance(right, Token) else self.source[offset]
            raise self.make_error(juxtaposed, f"unexpected {text[:20]!r}", _PRODUCT_REMEDY)
        if isinstance(quotient, nodes.Quotient):
            is_coefficient = isinstance(quotient.numerator, nodes.Number) and (is_spaced or not _is_name(right))
            if not is_coefficient:
                remedy = "Write a/(b*c) or a/b*c."
                raise self.make_error(juxtaposed, "it is ambiguous whether this factor is in the denominator", remedy)
        if not is_spaced and isinstance(left, Tree) and left.data == "power" and left.children[0] == "e":
            cause = "it is ambiguous whether this factor is in the exponent"
            raise self.make_error(juxtaposed, cause, "Write e^(a*b) or e^a*b.")
        self.validate_separate_letters(juxtaposed)

    def validate_separate_letters(self, origin: ParseNode) -> None:
        """Raise `InputError` if a formula that omits a `*` at `origin` also has a name like `xy` beside `x` or `y`."""
        usage = self.usage
        names = usage.operands - usage.declared - usage.defined - usage.formal_arguments
        for name in sorted(names):
            is_short_word = 1 < len(name) <= _MAX_RUN_TOGETHER_LENGTH and name.isalpha() and not is_letter(name)
            is_understood = name == "inf" or usage.formal_arguments.issuperset(name)
            if is_short_word and not is_understood and not usage.operands.isdisjoint(name):
                cause = f"a * is omitted here, so it is ambiguous whether {name} is one name or {'*'.join(name)}"
                raise self.make_error(origin, cause, "Write * between all factors.")

    def build_power(self, base: ParseNode, exponent: ParseNode) -> Node:
        """Return `base` to the `exponent`: elementwise for a matrix, and a transpose for an array's `^T`."""
        if base == "e":
            return make_call("exp", self.build(exponent))
        operand = self.build(base)
        if isinstance(operand, nodes.Multiply) and self._is_argument_product(base):  # xy^2 is x*y^2
            return nodes.Multiply((*operand.factors[:-1], nodes.Power(operand.factors[-1], self.build(exponent))))
        shape = self.get_shape(operand)
        if exponent == "T" and (shape or self.is_untyped) and "T" not in self.usage.declared | self.usage.defined:
            return nodes.Transpose(operand)
        power = self.build(exponent)
        return make_call("power", operand, power) if len(shape) == 2 else nodes.Power(operand, power)

    def build_superscript(self, base: ParseNode, digits: Token) -> Node:
        """Return `base` to the power of the superscript `digits`."""
        return self.build_power(base, digits.update("NUMBER", unicodedata.normalize("NFKC", digits)))

    def build_transpose(self, operand: ParseNode) -> Node:
        """Return the transpose of `operand`."""
        return nodes.Transpose(self.build(operand))

    def build_factorial(self, operand: ParseNode) -> Node:
        """Return the factorial of `operand`."""
        return make_call("factorial", self.build(operand))

    def build_subscript(self, base: ParseNode, *indices: ParseNode) -> Node:
        """Return the element or row of `base` at `indices`."""
        return nodes.Indexed(self.build_variable(base), tuple(map(self.build, indices)))

    def build_vector(self, *entries: ParseNode) -> Node:
        """Return the column of `entries`. Around a single entry, square brackets only group."""
        return self.build(entries[0]) if len(entries) == 1 else make_column(map(self.build, entries))

    def build_absolute_value(self, operand: ParseNode, closing_bar: Token) -> Node:
        """Return the absolute value of `operand`, or the determinant if it is a matrix.

        `closing_bar` locates errors.
        """
        if "*" not in self.source:
            self.validate_separate_letters(closing_bar)
        expression = self.build(operand)
        function = "det" if len(self.get_shape(expression)) == 2 else "abs"
        return self.validate_shape(make_call(function, expression), closing_bar)

    def build_norm(self, operand: ParseNode, closing_bar: Token) -> Node:
        """Return the norm of `operand` that the subscript of `closing_bar` selects."""
        subscript = unicodedata.normalize("NFKC", closing_bar[1:]).removeprefix("_")
        if subscript not in _NORM_BY_SUBSCRIPT:
            raise self.make_error(closing_bar, f"unknown norm {subscript!r}", "Use ||v||, ||v||_1 or ||A||_F.")
        return make_call(_NORM_BY_SUBSCRIPT[subscript], self.build(operand))


def mark_as_array(operand: Node) -> Node:
    """Return `operand` transposed twice, which keeps its shape and tells shape inference that it is an array."""
    return nodes.Transpose(nodes.Transpose(operand))


def get_start_offset(node: ParseNode) -> int:
    """Return the offset in the source at which `node` starts."""
    return (node.start_pos or 0) if isinstance(node, Token) else node.meta.start_pos


def get_relation_operator(token: str) -> str:
    """Return the `Relation.operator` for the source text `token`."""
    return _OPERATOR_SYNONYMS.get(token, str(token))


def _get_power_base(node: ParseNode) -> ParseNode:
    return node.children[0] if isinstance(node, Tree) and node.data in ("power", "superscript") else node


def _is_name(node: ParseNode) -> bool:
    return isinstance(node, Token) and node.type == "NAME"


def _is_single_letter(name: ParseNode) -> bool:
    """Return whether `name` is one letter, with or without a subscript."""
    return is_letter(split_subscript(str(name))[0])


def _is_vector_by_convention(operand: Node) -> bool:
    """Return whether `operand`, whose shape is unknown, has only lower-case symbols and is no multiple of a row."""
    if isinstance(operand, nodes.Transpose | nodes.Multiply):
        return False
    if isinstance(operand, nodes.Hadamard) and isinstance(operand.factors[-1], nodes.Transpose):
        return False
    return all(isinstance(part, nodes.Indexed) or part.fields[0][0].islower() for part in collect_references(operand))
