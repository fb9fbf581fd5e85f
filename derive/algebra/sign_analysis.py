"""The possible signs of an expression, from its form and the conditions in scope."""

from collections.abc import Set

from derive.algebra.normalization import TermNormalizer
from derive.algebra.terms import Term
from derive.algebra.to_sympy import SympyConversionError, to_sympy
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_difference
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.nodes import (
    ONE,
    TWO,
    Add,
    Alias,
    BuiltinCall,
    Cases,
    Constant,
    Identity,
    Indexed,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Quotient,
    Relation,
    Symbol,
)
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes, get_free_symbols, replace_outermost

SignSet = frozenset[int]
POSITIVE = frozenset({1})
NEGATIVE = frozenset({-1})
ZERO_ONLY = frozenset({0})
NONNEGATIVE = POSITIVE | ZERO_ONLY
NONPOSITIVE = NEGATIVE | ZERO_ONLY
NONZERO = POSITIVE | NEGATIVE
ANY = NONZERO | ZERO_ONLY

SIGNS_BY_OPERATOR = {">": POSITIVE, ">=": NONNEGATIVE, "<": NEGATIVE, "<=": NONPOSITIVE, "!=": NONZERO}


class SignAnalyzer:
    """Bounds signs under the conditions of the normalizer's scope and `assumptions`. Arrays are bounded elementwise."""

    def __init__(self, normalizer: TermNormalizer, assumptions: tuple[Relation, ...] = ()) -> None:
        self.normalizer = normalizer
        self._stated_signs: dict[object, SignSet] = {}
        for condition in (*normalizer.scope.conditions, *assumptions):
            if condition.operator in SIGNS_BY_OPERATOR:
                difference = _canonicalize_indices(make_difference(condition.left, condition.right))
                for sign in (1, -1):
                    key = normalizer.get_canonical_key(difference, sign)
                    signs = _multiply_signs(SIGNS_BY_OPERATOR[condition.operator], {sign})
                    self._stated_signs[key] = self._stated_signs.get(key, ANY) & signs

    def __call__(self, node: Node) -> SignSet:
        """Return a superset of the signs that `node` can have."""
        if not get_free_symbols(node) and isinstance(node, Add | BuiltinCall):
            return _get_constant_signs(node)
        match node:
            case Add((other, Negate(part)) | (Negate(part), other)) if other == ONE and self._is_below_one(part):
                return POSITIVE
        signs = _add_signs([self.get_term_signs(term) for term in self.normalizer.to_terms(node)])
        return signs & self._get_stated_signs(node)

    def get_term_signs(self, term: Term) -> SignSet:
        """Return a superset of the signs that `term` can have."""
        signs = POSITIVE if term.coefficient > 0 else NEGATIVE if term.coefficient < 0 else ZERO_ONLY
        array_powers = [
            power for factor in term.array_factors for power in self.normalizer.get_elementwise_powers(factor)
        ]
        if len(term.array_factors) > 1 and any(self._get_base_signs(base) == ANY for base, _ in array_powers):
            return ANY
        for base, exponent in (*term.powers, *array_powers):
            factor_signs = self._get_base_signs(base)
            if exponent.denominator > 1 or exponent % 2 == 0:
                factor_signs = frozenset(map(abs, factor_signs))
            signs = _multiply_signs(signs, factor_signs - ZERO_ONLY if exponent < 0 else factor_signs)
        return signs

    def is_gram(self, factors: tuple[Node, ...]) -> bool:
        """Return whether the matrix product of `factors` is BᵀB, or BᵀDB with a nonnegative diagonal D."""
        half, middle_count = divmod(len(factors), 2)
        left_transposed = self.normalizer.transpose_term(Term(array_factors=factors[:half]))
        if left_transposed.array_factors != factors[half + middle_count :]:
            return False
        match factors[half : half + middle_count]:
            case () | (Identity(),):
                return True
            case (BuiltinCall("diag", (diagonal,)),):
                return self(diagonal) <= NONNEGATIVE
        return False

    def _get_stated_signs(self, node: Node) -> SignSet:
        if not self._stated_signs:
            return ANY
        return self._stated_signs.get(self.normalizer.get_canonical_key(_canonicalize_indices(node)), ANY)

    def _get_base_signs(self, base: Node) -> SignSet:
        if isinstance(base, Add) or (isinstance(base, BuiltinCall) and not get_free_symbols(base)):
            return self(base)
        return self._get_structural_signs(base) & self._get_stated_signs(base)

    def _get_structural_signs(self, base: Node) -> SignSet:
        """Return the signs that follow from the type and the operands of the factor `base`."""
        scope, get_shape = self.normalizer.scope, self.normalizer.get_shape
        if (expansion := scope.expand_definition(base)) is not None:
            return self(expansion)
        match base:
            case Constant():
                return POSITIVE
            case Symbol() if any(base in shape for shape in scope.shapes.values()):
                return POSITIVE  # an array size
            case Sum(operand) | Alias(_, operand) | BuiltinCall("total" | "median", (operand,)):
                return _add_signs([self(operand)])
            case Product(operand):
                signs = self(operand)
                return signs if signs <= NONNEGATIVE else signs | NONZERO
            case BuiltinCall("Gamma", (operand,)):
                return POSITIVE if self(operand) == POSITIVE else NONZERO
            case BuiltinCall("trace", (Multiply(factors),)) | Multiply(factors) if self.is_gram(factors):
                return ANY if get_shape(base) else NONNEGATIVE
            case BuiltinCall("max", operands):
                bounds = (POSITIVE, NONNEGATIVE)
                return next((bound for bound in bounds if any(self(operand) <= bound for operand in operands)), ANY)
            case BuiltinCall(function) if function in FUNCTION_SPECS:
                return FUNCTION_SPECS[function].value_range.signs
            case Cases(branches):
                return frozenset().union(*(self(value) for value, _ in branches))
            case Power(_, exponent) if get_free_symbols(exponent):
                return POSITIVE  # the domain of a symbolic power requires a positive base
            case Power(operand, exponent) if find_nodes(exponent, (Constant, BuiltinCall, Power)):  # x^π is one factor
                return signs if (signs := self(operand)) <= NONNEGATIVE and not get_shape(base) else ANY
            case Multiply(factors) if not any(map(get_shape, factors)):
                return self(base)
            case Number() | Negate() | Quotient() | Power():
                return ANY if get_shape(base) else self(base)
        return ANY

    def _is_below_one(self, node: Node) -> bool:
        """Return whether the absolute value of `node` is known to be less than 1."""
        expand_definition = self.normalizer.scope.expand_definition
        match expand_definition(node) or node:
            case BuiltinCall(function) if function in FUNCTION_SPECS:
                value_range = FUNCTION_SPECS[function].value_range
                return value_range.lower >= -1 and value_range.upper <= 1 and not value_range.is_closed
            case Power(base, exponent) if exponent == TWO:
                return isinstance(expand_definition(base) or base, BuiltinCall) and self._is_below_one(base)
            case Quotient(numerator, Add(terms)) if numerator in terms:
                return all(self(term) == POSITIVE for term in terms)
        return False


def _get_constant_signs(node: Node) -> SignSet:
    try:
        value = to_sympy(node, Scope())
    except SympyConversionError:
        return ANY
    if value.is_zero:
        return ZERO_ONLY
    return POSITIVE if value.is_positive else NEGATIVE if value.is_negative else ANY


def _add_signs(term_signs: list[SignSet]) -> SignSet:
    if not term_signs:
        return ZERO_ONLY
    for strict, weak in ((POSITIVE, NONNEGATIVE), (NEGATIVE, NONPOSITIVE)):
        if all(signs <= weak for signs in term_signs):
            return strict if strict in term_signs else weak
    return ANY


def _multiply_signs(left: Set[int], right: Set[int]) -> SignSet:
    return frozenset(left_sign * right_sign for left_sign in left for right_sign in right)


def _canonicalize_indices(node: Node) -> Node:
    """Rename the free indices of `node` by position, so that x[i] matches x[j] but A[i,i] does not match A[i,j]."""

    def rename_indices(part: Node) -> Node | None:
        if isinstance(part, Indexed):
            indices = part.indices
            renamed = (Symbol(f"i_{indices.index(index)}") if isinstance(index, Symbol) else index for index in indices)
            return Indexed(part.base, tuple(renamed))
        return part if isinstance(part, Alias | Sum) else None

    return replace_outermost(node, rename_indices)
