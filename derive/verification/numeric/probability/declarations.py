"""Collects what a query states about its random variables, and how precisely each must be represented.

The facts are relations among the conditions of the scope:

- `X ~ Distribution(name, arguments)`, where a free index stands for every index. Besides the named distributions,
  `name` may be `ARBITRARY`, `UNRECOGNIZED`, `MOMENTS` (mean, sd) or `VECTOR_MOMENTS` (mean, covariance). A moment
  that is not stated is `UNSPECIFIED`. The name `CONSTANT` says that `X` is not random.
- `X independent Y`, and `x[i] independent x[j]` for the members of one family. All other variables are dependent.
- `X independent Y | Z`, whose right side is the `Opaque` node that the parser gives. The first such `Z` counts.
- `x[i] ~ x[j]`, if the members of a family have the same distribution.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, count

from derive.algebra.distributions import DISTRIBUTIONS
from derive.expression import nodes
from derive.expression.analysis import (
    ElementKey,
    compute_degree,
    get_base_symbol,
    get_element_key,
    get_element_shape_key,
    get_indexed_base,
)
from derive.expression.constructors import make_sum
from derive.expression.extended_nodes import DotProduct, FiniteSet, Opaque, VectorComprehension
from derive.expression.nodes import Indexed, Node, Relation, Symbol
from derive.expression.probability_nodes import (
    Correlation,
    Covariance,
    Density,
    Distribution,
    Entropy,
    Expectation,
    Moment,
    Probability,
    Variance,
)
from derive.expression.scope import Scope, Shape
from derive.expression.traversal import get_free_symbols, transform, walk

ARBITRARY = "Arbitrary"  # the claim is made for every distribution
UNRECOGNIZED = "Unrecognized"  # the claim is made for one distribution, which is not known here
CONSTANT = "Constant"
MOMENTS = "Moments"
VECTOR_MOMENTS = "VectorMoments"
UNNAMED_FAMILIES = frozenset((ARBITRARY, UNRECOGNIZED, MOMENTS, VECTOR_MOMENTS))
SUGGESTED_VALUES = "suggested"  # like "in" for a symbol that is sampled, and no condition on any other
RANDOM_OPERATORS = frozenset(("~", "independent"))
# The moments of these families are polynomials in their parameters.
_POLYNOMIAL_FAMILIES = frozenset(("Normal", "Laplace", "Uniform", "Poisson", "Bernoulli", "Binomial", MOMENTS))
_ARBITRARY_DISTRIBUTION = Distribution(ARBITRARY, ())
_MAX_OUTER_DEGREE = 6
_TRIAL_COUNTS = FiniteSet(tuple(map(nodes.make_number, (2, 3, 4, 5))))


class GuessedDistribution(Distribution):
    """One of several readings of a declaration, such as rate or scale. It may confirm a claim, but not refute one."""


@dataclass(frozen=True)
class Declaration:
    """The distribution of the variables `key`, whose parameters may depend on `indices`."""

    key: ElementKey
    indices: tuple[Node, ...]
    distribution: Distribution

    @property
    def is_named(self) -> bool:
        return self.distribution.name not in (*UNNAMED_FAMILIES, CONSTANT)


def get_variable(node: Node) -> Symbol | None:
    """Return the base symbol of a symbol or element `node`, and None for any other node."""
    base = get_indexed_base(node)
    return get_base_symbol(base) if isinstance(base, Symbol) else None


def get_event_template(event: Node) -> Node:
    """Return x_i for the list x_1, ..., x_n, and any other `event` itself."""
    return event.body if isinstance(event, VectorComprehension) else event


def iterate_declarations(conditions: Iterable[Relation]) -> Iterator[Declaration]:
    """Yield a declaration for each `X ~ distribution` in `conditions`."""
    for subject, operator, distribution in (condition.fields for condition in conditions):
        symbol = get_indexed_base(subject)
        if operator == "~" and isinstance(distribution, Distribution) and isinstance(symbol, Symbol):
            indices = subject.indices if isinstance(subject, Indexed) else ()
            yield Declaration((get_base_symbol(symbol), get_element_key(symbol)[1]), indices, distribution)


def clear_distributions(conditions: Iterable[Relation]) -> tuple[Relation, ...]:
    """Return `conditions` with each distribution that has parameters replaced by an unrecognised one."""
    return tuple(
        Relation(condition.left, "~", Distribution(UNRECOGNIZED, ())) if has_parameters(condition) else condition
        for condition in conditions
    )


def has_parameters(condition: Relation) -> bool:
    """Return whether `condition` declares a named distribution, or the moments of one."""
    return isinstance(condition.right, Distribution) and bool(condition.right.arguments)


def assume_independence(conditions: Sequence[Relation]) -> list[Relation]:
    """Return the relations that make all variables declared in `conditions` mutually independent."""
    variables = dict.fromkeys(declaration.key[0] for declaration in iterate_declarations(conditions))
    pairs = (*combinations(variables, 2), *((variable, variable) for variable in variables))
    return [Relation(first, "independent", second) for first, second in pairs]


def derive_implied_conditions(conditions: Sequence[Relation], omits_random_variables: bool) -> Iterator[Relation]:
    """Yield the conditions on the parameters and the supports of the distributions that `conditions` declare.

    Set `omits_random_variables` if the variables take their values from those distributions, and are not sampled.
    """
    named = (declaration.key[0] for declaration in iterate_declarations(conditions) if declaration.is_named)
    excluded = {nodes.UNSPECIFIED, *(named if omits_random_variables else ())}
    for condition in conditions:
        for relation in _list_implied_conditions(condition):
            symbols = set(map(get_base_symbol, get_free_symbols(relation)))
            if symbols and symbols.isdisjoint(excluded):
                yield relation


@lru_cache(maxsize=512)
def _list_implied_conditions(condition: Relation) -> Sequence[Relation]:
    subject, _, distribution = condition.fields
    if not isinstance(distribution, Distribution):
        return ()
    arguments = distribution.arguments
    implied: list[Relation] = []
    if distribution.name in ("MultivariateNormal", VECTOR_MOMENTS):
        implied += [Relation(arguments[1], ">", nodes.ZERO)] if isinstance(arguments[1], Symbol) else ()
    elif (spec := DISTRIBUTIONS.get(distribution.name)) and len(arguments) == len(spec.parameter_names):
        implied += spec.make_parameter_conditions(arguments) if not spec.declarations else ()
        if spec.fixed_parameter and get_variable(arguments[0]):
            implied.append(Relation(arguments[0], SUGGESTED_VALUES, _TRIAL_COUNTS))
        if spec.support == "binary":
            implied.append(Relation(subject, "in", FiniteSet((nodes.ZERO, nodes.ONE))))
        elif spec.lower_bound == "0":
            implied.append(Relation(subject, ">=", nodes.ZERO))
    return implied


class RandomVariables:
    """The declared variables of `scope`, as they are used in `expressions`."""

    def __init__(self, expressions: Sequence[Node], scope: Scope) -> None:
        self._scope = scope
        declarations = (each for each in iterate_declarations(scope.conditions) if each.distribution.name != CONSTANT)
        self._declarations = {declaration.key: declaration for declaration in declarations}
        self.symbols = dict.fromkeys(symbol for symbol, _ in self._declarations)
        self._resolved_declarations: dict[ElementKey, Declaration] = {}
        self._parents: dict[Node, list[Symbol]] = {}
        self.independent_families = self._find_families("independent")
        self.identical_families = self._find_families("~")
        conditionals = (
            c.right for c in scope.conditions if c.operator == "independent" and isinstance(c.right, Opaque)
        )
        self.separator = next((get_variable(node.arguments[-1]) for node in conditionals if node.arguments), None)
        self.groups = self._assign_groups()
        self._shapes = {get_base_symbol(symbol): shape for symbol, shape in scope.shapes.items()}
        self.degrees = self._compute_degrees(expressions)

    def find_declaration(self, key: ElementKey) -> Declaration:
        """Return the most specific declaration of the element `key`. An undeclared variable is arbitrary."""
        if (declaration := self._resolved_declarations.get(key)) is None:
            symbol, indices = key
            candidates = (self._declarations.get((symbol, indices[:length])) for length in range(len(indices), -1, -1))
            declaration = next(filter(None, candidates), None) or Declaration((symbol, ()), (), _ARBITRARY_DISTRIBUTION)
            self._resolved_declarations[key] = declaration
        return declaration

    def is_hyperparameter(self, key: ElementKey) -> bool:
        """Return whether `key` is like the μ_0 of μ ~ N(μ_0, 1), and so neither random nor an element of μ."""
        declaration = self.find_declaration(key)
        if declaration.indices or key == declaration.key:
            return False
        return key[0] in map(get_base_symbol, get_free_symbols(declaration.distribution))

    def get_member_shape(self, declaration: Declaration) -> Shape:
        """Return the shape of one variable of `declaration`, which is () if its elements are declared one by one."""
        if not self._shapes:
            return ()
        symbol = declaration.key[0]
        name = declaration.distribution.name
        if name == MOMENTS or (declaration.is_named and name != "MultivariateNormal"):
            return ()
        element_keys = (get_element_shape_key(symbol), get_element_shape_key(symbol, True))
        element_shape = next(filter(None, map(self._shapes.get, element_keys)), ())
        return element_shape or (() if declaration.indices else self._shapes.get(symbol, ()))

    def has_unknown_coupling(self) -> bool:
        """Return whether two variables with named distributions are dependent in a way that is not stated."""
        named = {symbol for (symbol, _), declaration in self._declarations.items() if declaration.is_named}
        return len({self.groups[symbol] for symbol in named}) < len(named)

    def is_alone_in_group(self, symbol: Symbol) -> bool:
        """Return whether `symbol` is independent of every other declared symbol."""
        return all(self.groups[other] != self.groups.get(symbol, 0) for other in self.symbols if other != symbol)

    def list_parents(self, declaration: Declaration) -> list[Symbol]:
        """Return the random variables that the parameters of `declaration` depend on."""
        if not declaration.distribution.arguments:
            return []
        node = make_sum(declaration.distribution.arguments)
        if node not in self._parents:
            self._parents[node] = [s for s in self.symbols if s != declaration.key[0] and self._get_degree(node, s)]
        return self._parents[node]

    def _iterate_pairs(self, operator: str) -> Iterator[tuple[Symbol | None, Symbol | None]]:
        relations = (condition for condition in self._scope.conditions if condition.operator == operator)
        return ((get_variable(relation.left), get_variable(relation.right)) for relation in relations)

    def _find_families(self, operator: str) -> set[Symbol | None]:
        return {first for first, second in self._iterate_pairs(operator) if first == second}

    def _assign_groups(self) -> dict[Symbol, int]:
        """Colour the independence graph greedily. Variables of one colour share a source of randomness."""
        edges = set(map(frozenset, self._iterate_pairs("independent")))
        # A variable is conditionally independent of its parents.
        edges |= {
            frozenset((declaration.key[0], parent))
            for declaration in self._declarations.values()
            for parent in self.list_parents(declaration)
        }
        groups: dict[Symbol, int] = {}
        undeclared = (symbol for pair in self._iterate_pairs("independent") for symbol in pair if symbol)
        for symbol in dict.fromkeys((*self.symbols, *undeclared)):
            taken = {group for other, group in groups.items() if frozenset((symbol, other)) in edges}
            groups[symbol] = next(group for group in count() if group not in taken)
        return groups

    def _compute_degrees(self, expressions: Sequence[Node]) -> dict[Symbol, float]:
        """Return, for each variable, the highest polynomial degree of anything that `expressions` average."""
        bodies = (*expressions, *(definition.body for definition in self._scope.definitions.values()))
        integrands = [integrand for body in bodies for node in walk(body) for integrand in _list_integrands(node)]
        degrees = {}
        for symbol in self.symbols:
            # Outside an average, a variable must take enough values to tell two functions of it apart.
            outer_degree = min(2 * max(self._get_degree(node, symbol) for node in expressions), _MAX_OUTER_DEGREE)
            degrees[symbol] = max([outer_degree, *(self._get_degree(node, symbol) for node in integrands)])
        for declaration in reversed(self._declarations.values()):
            child_degree = degrees[declaration.key[0]]
            is_polynomial = declaration.distribution.name in _POLYNOMIAL_FAMILIES
            if not child_degree:
                continue
            for parent in self.list_parents(declaration):
                parameters = make_sum(declaration.distribution.arguments)
                degree = self._get_degree(parameters, parent) if is_polynomial else math.inf
                degrees[parent] += child_degree * degree
        return degrees

    def _get_degree(self, node: Node, symbol: Symbol) -> float:
        return compute_polynomial_degree(node, symbol, self._scope)


def compute_polynomial_degree(node: Node, symbol: Symbol, scope: Scope) -> float:
    """Return an upper bound on the degree of `node` in the base `symbol`, through moments and `scope`'s definitions."""
    form = _get_degree_form(node, scope)
    return math.inf if form is None else compute_degree(form, (symbol,))


@lru_cache(maxsize=1024)
def _get_degree_form(node: Node, scope: Scope) -> Node | None:
    try:
        return transform(scope.inline_definitions(node), _convert_for_degree)
    except RecursionError:  # a recurrence
        return None


def _list_integrands(node: Node) -> list[Node]:
    """Return expressions with the degrees of what `node` averages. A relation stands for a non-polynomial."""
    if isinstance(node, Probability | Entropy):
        return [nodes.make_equation(child, nodes.ZERO) for child in node.get_children()]
    if not isinstance(node, Moment):
        return []
    events = [nodes.make_equation(part, nodes.ZERO) for part in node.conditions if not get_variable(part)]
    return [_get_integrand(node), *events]


def _get_integrand(node: Moment) -> Node:
    match node:
        case Expectation(body):
            return body
        case Variance(body):
            return nodes.Multiply((body, body))
        case Covariance(left, right):
            return nodes.Multiply((left, right))
        case Correlation(left, right):
            return nodes.Power(nodes.Add((left, right)), nodes.TWO)


def _convert_for_degree(node: Node) -> Node:
    """Return a node of the same polynomial degree as `node`, in the forms that `compute_degree` knows."""
    match node:
        case Symbol():
            return get_base_symbol(node)
        case Expectation(body, (), (Relation(_, "~", Distribution(_, arguments)),)):
            return nodes.Add((body, nodes.make_call("exp", make_sum(arguments))))  # no polynomial in the parameters
        case Expectation() | Variance() | Covariance():
            return _get_integrand(node) if node.conditions or node.subscripts else nodes.ONE
        case Correlation(conditions=()) | Probability(conditions=()) | Entropy():
            return nodes.ONE
        case DotProduct(factors):
            return nodes.Multiply(factors)
        case nodes.Power(nodes.BuiltinCall("norm" | "norm2", (operand,)), nodes.TWO):
            return replace(node, base=operand)
        case nodes.Power(nodes.BuiltinCall("sqrt", (radicand,)), nodes.Number(exponent)) if exponent % 2 == 0:
            return nodes.Power(radicand, nodes.Number(exponent / 2))
        case nodes.BuiltinCall("log", (operand,)):
            return _expand_logarithm(operand)
        case nodes.Matrix() | nodes.Mean():
            return make_sum(node.get_children())
        case nodes.Derivative(body):
            return body
    return node


def _expand_logarithm(operand: Node) -> Node:
    """Return a node with the degree of the logarithm of `operand`."""
    match operand:
        case nodes.Multiply() | nodes.Quotient() | DotProduct():
            return make_sum(map(_expand_logarithm, operand.get_children()))
        case nodes.BuiltinCall("exp", (exponent,)) | nodes.Power(nodes.Constant(), exponent):
            return exponent
        case Density(Distribution("Normal" | "MultivariateNormal", (mean, spread)), point):
            return nodes.Add((nodes.Power(nodes.Add((point, mean)), nodes.TWO), nodes.make_call("log", spread)))
    return nodes.make_call("log", operand)
