"""A finite probability space that gives each random variable of a query its values.

A named distribution is replaced by its Gauss rule, which is exact for the polynomial degree in use. Any other variable
takes a few sampled values, shifted and scaled to its stated moments. Where the query conditions on such variables or
uses their densities, they follow a latent class model, in which every conditional distribution is generic.
"""

from collections.abc import Hashable, Sequence
from decimal import Decimal, getcontext
from functools import lru_cache
from math import prod

from derive.expression import nodes
from derive.expression.analysis import ElementKey
from derive.expression.nodes import Node, Symbol
from derive.expression.probability_nodes import Distribution
from derive.expression.scope import Scope
from derive.verification.errors import DomainError, UnsupportedError
from derive.verification.numeric import decimal_matrix
from derive.verification.numeric.decimal_matrix import ONE, ZERO, Array, Value, compute_dot_product, to_array
from derive.verification.numeric.environment import Address, Bindings, Frame
from derive.verification.numeric.probability import declarations
from derive.verification.numeric.probability.declarations import (
    Declaration,
    RandomVariables,
)
from derive.verification.numeric.probability.events import EventUsage
from derive.verification.numeric.probability.gauss_rules import (
    GAUSS_FAMILIES,
    MAX_GAUSS_DEGREE,
    DiscreteDistribution,
    compute_gauss_rule,
)
from derive.verification.numeric.probability.named_distributions import NamedDistribution
from derive.verification.numeric.realization import Realization, SampledRealization
from derive.verification.numeric.sample_point import SamplePoint, get_component, get_random_bits, to_unit_fraction

_MAX_TWO_POINT_DEGREE = 3  # a two-point distribution has three free moments
_JOINT_LEVEL_COUNT = 6  # more than the largest sampled size, so that a covariance matrix has full rank
_LEVEL_COUNT = 3
_CLASS_COUNT = 3
_TWO_POINT_SEED_COUNT = 12  # simple points with a lower seed have two outcomes
_FINITE_FAMILIES = frozenset(("Bernoulli", "Binomial", "Categorical"))
_READ_COST = 4  # in node evaluations
_VALUE_TOLERANCE = Decimal("1e-30")


class IntegrationRequired(Exception):
    """The variable `key` has no exact finite rule, so the enclosing expectation must integrate over it."""

    def __init__(self, key: ElementKey, distribution: NamedDistribution) -> None:
        self.key = key
        self.distribution = distribution


class ProbabilitySpace:
    """The random variables of `scope`, as they are used in `expressions`."""

    def __init__(self, expressions: Sequence[Node], scope: Scope) -> None:
        self.variables = RandomVariables(expressions, scope)
        self.usage = EventUsage(expressions, scope, self.variables)
        self.symbols = {**self.variables.symbols, **self.usage.variable_by_value_symbol}
        self.read_keys: dict[ElementKey, None] = {}  # of the variables with no named distribution

    def read_element(self, key: ElementKey, frame: Frame) -> Decimal:
        """Return the element `key` of a random variable or of a value symbol, in `frame`."""
        symbol, indices = key
        if self.variables.is_hyperparameter(key):
            return frame.point.get_value(key)
        if (variable := self.usage.variable_by_value_symbol.get(symbol)) is None:
            return self.read_variable(key, frame)
        member, element = self._split_indices((variable, indices))
        support = self._list_level_values(self._get_variable_key((symbol, member)), frame)
        is_numbered = symbol in self.usage.partition_sizes and member
        level = member[0] - 1 if is_numbered else frame.point.get_random_bits((symbol, member))
        return _get_element(support[level % len(support)], element)

    def _get_variable_key(self, key: ElementKey) -> ElementKey:
        """Return the random variable that the symbol or element `key` denotes, or denotes a value of."""
        symbol, member = key
        return self.usage.variable_by_value_symbol.get(
            symbol, symbol
        ), () if symbol in self.usage.partition_sizes else member

    def read_variable(self, key: ElementKey, frame: Frame) -> Decimal:
        """Return the value of the element `key` of a random variable, in the realization of `frame`."""
        realization = frame.realization or SampledRealization(frame.point.seed)
        if (value := realization.fixed_values.get(key)) is not None:
            return value
        frame.context.remaining_budget -= _READ_COST
        declaration = self.variables.find_declaration(key)
        if isinstance(declaration.distribution, declarations.GuessedDistribution):
            frame.context.record_ambiguity(f"the distribution of {key[0].text} can be read in more than one way")
        member, element = self._split_indices(key)
        member_key = key[0], member
        if self.get_source(member_key) in map(self.get_source, realization.fixed_values):
            raise UnsupportedError(f"the joint distribution of {key[0].text} and the others is not known")
        if declaration.distribution.name == "MultivariateNormal":
            return _get_element(self._read_normal_vector(member_key, realization, frame), element)
        if declaration.is_named:
            return self._read_named_scalar(key, realization, frame)
        if declaration.distribution.name == declarations.UNRECOGNIZED:
            frame.context.record_ambiguity(f"the distribution of {key[0].text} is not one that is known here")
        self.read_keys[key] = None
        support = self._list_level_values(member_key, frame)
        source = self.get_source(member_key)
        if not self.usage.has_conditioning or self._has_own_source(key[0]):
            probabilities = self._compute_marginal(member_key, len(support), realization.measure, frame.point)
            return _get_element(support[realization.choose_step(source, probabilities)], element)
        class_weights, likelihoods = self._draw_class_model(member_key, len(support), realization.measure, frame.point)
        latent_class = realization.choose_step(source, class_weights)
        return _get_element(support[realization.choose_step(member_key, likelihoods[latent_class])], element)

    def evaluate_as_variable(self, node: Node, frame: Frame, bindings: Bindings) -> Value:
        """Evaluate `node` with `bindings` in the realization of `frame`. A value symbol reads its random variable."""
        address = frame.resolve_address(node, bindings)
        if address is None or address.key[0] not in self.symbols:
            return frame.evaluate(node, bindings)
        symbol, member = self._get_variable_key(address.key)
        shape = frame.evaluate_shape(self.variables.get_member_shape(self.variables.find_declaration((symbol, member))))
        keys = ((symbol, member + indices) for indices in decimal_matrix.list_element_indices(*shape))
        return decimal_matrix.make_value(*shape, [self.read_variable(key, frame) for key in keys])

    def list_support(self, variable: Symbol, frame: Frame) -> list[Value]:
        """Return the values of `variable` in `frame` if its density is tabulated, and otherwise none."""
        symbol, member = Address(variable).key
        if (owner := self.usage.variable_by_value_symbol.get(symbol)) is None:
            if not (self.usage.has_conditioning and symbol in self.variables.symbols):
                return []
            owner = symbol
        if self.variables.find_declaration((owner, member)).is_named:
            return []
        return list(self._list_level_values((owner, member), frame))

    def compute_joint_mass(self, values: Sequence[tuple[ElementKey, Value]], measure: str, frame: Frame) -> Decimal:
        """Return the probability under `measure` in `frame` that each variable in `values` takes its given value."""
        levels: dict[ElementKey, int] = {}
        for (symbol, member), value in values:
            key = self._get_variable_key((symbol, member))
            support = self._list_level_values(key, frame)
            level = next((index for index, candidate in enumerate(support) if are_equal(candidate, value)), None)
            if level is None:
                raise UnsupportedError(f"the density of {symbol.text} is used at a value that it does not take")
            if levels.setdefault(key, level) != level:
                return ZERO
        masses: dict[Hashable, Sequence[Decimal]] = {}  # by source, and then by latent class
        for key, level in levels.items():
            level_count = len(self._list_level_values(key, frame))
            class_weights, likelihoods = self._draw_class_model(key, level_count, measure, frame.point)
            previous = masses.get(source := self.get_source(key), class_weights)
            masses[source] = [mass * likelihood[level] for mass, likelihood in zip(previous, likelihoods, strict=True)]
            self.read_keys[key] = None
        frame.context.charge(_CLASS_COUNT * len(levels))
        return prod((sum(class_masses, ZERO) for class_masses in masses.values()), start=ONE)

    def get_source(self, member_key: ElementKey) -> tuple[int, tuple[int, ...]]:
        """Return the source of randomness of `member_key`. Variables are independent if their sources differ."""
        symbol, member = member_key
        return self.variables.groups.get(symbol, 0), member if symbol in self.variables.independent_families else ()

    def _has_own_source(self, symbol: Symbol) -> bool:
        """Return whether each variable of `symbol` is independent of every other variable."""
        is_separate = symbol in self.variables.independent_families or symbol not in self.usage.indexed_symbols
        has_other_variable = set(self.usage.variable_by_value_symbol.values()) - self.variables.symbols.keys()
        return is_separate and self.variables.is_alone_in_group(symbol) and not has_other_variable

    def _split_indices(self, key: ElementKey) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Split the indices of `key` into those that select a variable of a family and those of its element."""
        shape = self.variables.get_member_shape(self.variables.find_declaration(key))
        member_length = max(len(key[1]) - sum(size != nodes.ONE for size in shape), 0)
        return key[1][:member_length], key[1][member_length:]

    def _bind_indices(self, declaration: Declaration, member: tuple[int, ...]) -> Bindings:
        pairs = zip(declaration.indices, member[len(declaration.key[1]) :], strict=False)
        return {index: Decimal(value) for index, value in pairs if isinstance(index, Symbol)}

    def _count_gauss_nodes(self, symbol: Symbol) -> int | None:
        degree = self.variables.degrees.get(symbol, 0)
        return max(2, int(degree) // 2 + 1) if degree <= MAX_GAUSS_DEGREE else None

    def is_integrated(self, declaration: Declaration) -> bool:
        """Return whether the variables of `declaration` are averaged by quadrature or by an infinite sum."""
        name = declaration.distribution.name
        has_gauss_rule = name in GAUSS_FAMILIES and self._count_gauss_nodes(declaration.key[0])
        return declaration.is_named and not has_gauss_rule and name not in _FINITE_FAMILIES

    def _read_named_scalar(self, key: ElementKey, realization: Realization, frame: Frame) -> Decimal:
        symbol, member = key
        declaration = self.variables.find_declaration(key)
        node, bindings = declaration.distribution, self._bind_indices(declaration, member)
        parents = self.variables.list_parents(declaration)
        if self.is_integrated(declaration) and frame.realization is None and node.name in GAUSS_FAMILIES:
            parameters = [frame.evaluate_scalar(argument, bindings) for argument in node.arguments]
            return compute_gauss_rule(node.name, parameters, _LEVEL_COUNT).values[frame.point.seed % _LEVEL_COUNT]
        if self.is_integrated(declaration):
            has_finite_parent = not all(self.is_integrated(self.variables.find_declaration((p, ()))) for p in parents)
            if has_finite_parent or frame.realization is None:
                raise UnsupportedError(f"the joint distribution of {symbol.text} and the others is not known")
            raise IntegrationRequired(key, NamedDistribution(node, frame, bindings))
        cache = {} if parents else frame.random_cache.finite_rules
        if key not in cache:
            cache[key] = self._make_finite_rule(node, symbol, frame, bindings)
        values, probabilities = cache[key]
        if get_random_bits(frame.point.seed, key) % 2:  # so that dependent variables may correlate negatively
            values, probabilities = values[::-1], probabilities[::-1]
        return values[realization.choose_step(self.get_source(key), probabilities)]

    def _make_finite_rule(
        self, node: Distribution, symbol: Symbol, frame: Frame, bindings: Bindings
    ) -> DiscreteDistribution:
        if node.name == "Normal":  # a random sd, or a Gauss node in place of one, may be negative
            parameters = [frame.evaluate_scalar(argument, bindings) for argument in node.arguments]
        elif node.name in _FINITE_FAMILIES:
            return NamedDistribution(node, frame, bindings).list_outcomes()
        else:
            parameters = list(map(decimal_matrix.to_scalar, NamedDistribution(node, frame, bindings).parameters))
        return compute_gauss_rule(node.name, parameters, self._count_gauss_nodes(symbol) or 0)

    def _read_normal_vector(self, member_key: ElementKey, realization: Realization, frame: Frame) -> Value:
        symbol, member = member_key
        if not (node_count := self._count_gauss_nodes(symbol)):
            raise UnsupportedError(f"only polynomials in the normal vector {symbol.text} are averaged")
        mean, factor = self._evaluate_vector_moments(member_key, frame)
        assert mean is not None and factor is not None
        values, probabilities = compute_gauss_rule("Normal", (ZERO, ONE), node_count)
        sources = [self.get_source(member_key), *((symbol, member, axis) for axis in range(1, factor.row_count))]
        standard = [values[realization.choose_step(source, probabilities)] for source in sources]
        offset = decimal_matrix.multiply_values(factor, decimal_matrix.make_value(len(standard), 1, standard))
        return decimal_matrix.add_values(mean, offset)

    def _evaluate_vector_moments(self, member_key: ElementKey, frame: Frame) -> tuple[Value | None, Array | None]:
        """Return the mean of `member_key` in `frame`, and a factor L of its covariance L Lᵀ, or None if unstated."""
        declaration = self.variables.find_declaration(member_key)
        bindings = self._bind_indices(declaration, member_key[1])
        mean, spread = (
            None if argument == nodes.UNSPECIFIED else frame.evaluate(argument, bindings)
            for argument in declaration.distribution.arguments
        )
        if spread is None or declaration.distribution.name == declarations.MOMENTS:
            return mean, None if spread is None else to_array(decimal_matrix.to_scalar(spread))
        length = prod(frame.evaluate_shape(self.variables.get_member_shape(declaration)))
        covariance = spread.to_array(length) if isinstance(spread, decimal_matrix.ScaledIdentity) else to_array(spread)
        if covariance.shape != (length, length):
            raise UnsupportedError(f"the covariance of {member_key[0].text} does not match its length")
        return mean, decimal_matrix.compute_cholesky_factor(covariance)

    def _count_levels(self, symbol: Symbol, length: int, declaration: Declaration, point: SamplePoint) -> int:
        """Return the support size at `point` of the variable `symbol`, which has `declaration` and
        `length` elements.
        """
        is_family = symbol in self.variables.independent_families
        if declaration.distribution.name == declarations.VECTOR_MOMENTS:
            return length + 1 if is_family else max(length + 1, _JOINT_LEVEL_COUNT)
        if point.is_simple:
            return 2 if point.seed < _TWO_POINT_SEED_COUNT else _LEVEL_COUNT
        is_alone = self.variables.is_alone_in_group(symbol) and length == 1
        if self.usage.has_conditioning or (is_family and not is_alone):
            return _LEVEL_COUNT
        if is_alone and (is_family or symbol not in self.usage.indexed_symbols):
            return 2 if self.variables.degrees.get(symbol, 0) <= _MAX_TWO_POINT_DEGREE else _LEVEL_COUNT
        return _JOINT_LEVEL_COUNT

    def _list_level_values(self, member_key: ElementKey, frame: Frame) -> Sequence[Value]:
        """Return the values that `member_key`, a variable with no named distribution, takes in `frame`."""
        if (values := frame.random_cache.supports.get(member_key)) is not None:
            return values
        declaration = self.variables.find_declaration(member_key)
        if declaration.is_named:
            raise UnsupportedError(f"the density of {member_key[0].text} is not written out")
        shape = frame.evaluate_shape(self.variables.get_member_shape(declaration))
        table = self._draw_levels(member_key, declaration, shape, frame)
        if declaration.distribution.arguments:
            table = self._match_moments(table, member_key, frame)
        values = [decimal_matrix.make_value(*shape, row) for row in table.get_rows()]
        if not self.variables.list_parents(declaration):
            frame.random_cache.supports[member_key] = values
        return values

    def _draw_levels(
        self, member_key: ElementKey, declaration: Declaration, shape: tuple[int, int], frame: Frame
    ) -> Array:
        """Return the support of `member_key` for `declaration` in `frame`: one row of `shape` elements per value."""
        symbol, member = self._get_distribution_key(member_key)
        if self.usage.has_conditioning:  # all members of a family have one support, so that X_i = x is possible
            member = ()
        point = frame.point
        if shape == (1, 1) and (choices := point.get_range(member_key).choices):
            return Array(len(choices), 1, list(choices))
        rows = [
            [frame.evaluate_scalar(constant)] * prod(shape) for constant in self.usage.constant_values.get(symbol, ())
        ]
        element_indices = decimal_matrix.list_element_indices(*shape)
        sizes = (
            size
            for key, size in self.usage.partition_sizes.items()
            if self.usage.variable_by_value_symbol.get(key) == symbol
        )
        level_count = next(map(frame.evaluate_dimension, sizes), 0) or self._count_levels(
            symbol, prod(shape), declaration, point
        )
        for level in range(len(rows), level_count):
            rows.append([point.get_value((get_component(symbol, level), member + key)) for key in element_indices])
            if rows[-1] in rows[:-1] and self.usage.has_conditioning and not point.is_simple:
                raise DomainError  # a search has made two values equal, so a density could not tell them apart
            if point.is_simple and rows[-1] in rows[:-1]:
                rows[-1] = [max(column) + 1 for column in zip(*rows, strict=True)]
                if not point.get_range(member_key).contains(rows[-1][0]):
                    raise DomainError
        return Array(len(rows), prod(shape), [element for row in rows for element in row])

    def _match_moments(self, table: Array, member_key: ElementKey, frame: Frame) -> Array:
        """Return the affine image of `table` that has the mean and covariance stated for `member_key` in `frame`."""
        probabilities = self._compute_marginal(member_key, table.row_count, "", frame.point)
        mean, factor = self._evaluate_vector_moments(member_key, frame)
        length = table.column_count
        centres = [compute_dot_product(probabilities, column) for column in table.get_columns()]
        deviations = [
            [element - centre for element in column]
            for column, centre in zip(table.get_columns(), centres, strict=True)
        ]
        if factor is not None:
            weighted = [list(map(Decimal.__mul__, probabilities, row, strict=True)) for row in deviations]
            covariance = Array(length, length, [compute_dot_product(a, b) for a in weighted for b in deviations])
            whitened = decimal_matrix.solve_linear_system(
                decimal_matrix.compute_cholesky_factor(covariance),
                Array(length, table.row_count, [element for row in deviations for element in row]),
            )
            deviations = to_array(decimal_matrix.multiply_values(factor, whitened)).get_rows()
        if mean is not None:
            centres = decimal_matrix.list_elements(mean) * (length if isinstance(mean, Decimal) else 1)
            if len(centres) != length:
                raise UnsupportedError(f"the mean of {member_key[0].text} does not match its length")
        columns = [centre + element for centre, row in zip(centres, deviations, strict=True) for element in row]
        return to_array(decimal_matrix.transpose_value(Array(length, table.row_count, columns)))

    def _get_distribution_key(self, member_key: ElementKey) -> ElementKey:
        """Return the key that seeds the distribution of `member_key`, which i.i.d. variables share."""
        symbol, member = member_key
        is_iid = symbol in self.variables.identical_families and symbol in self.variables.independent_families
        return symbol, () if is_iid else member

    def _compute_marginal(
        self, member_key: ElementKey, level_count: int, measure: str, point: SamplePoint
    ) -> Sequence[Decimal]:
        if not self.usage.has_conditioning:
            return self._draw_probabilities(member_key, level_count, measure, point)
        class_weights, likelihoods = self._draw_class_model(member_key, level_count, measure, point)
        return [compute_dot_product(class_weights, column) for column in zip(*likelihoods, strict=True)]

    def _draw_probabilities(
        self, member_key: ElementKey, count: int, measure: str, point: SamplePoint
    ) -> Sequence[Decimal]:
        """Return the probabilities under `measure` at `point` of the `count` outcomes of the source of `member_key`."""
        if point.is_simple and not measure:
            return [ONE / count] * count
        source = self.get_source(self._get_distribution_key(member_key))
        return _draw_simplex_point(point.seed, (measure, source), count, point.is_simple)

    def _draw_class_model(
        self, member_key: ElementKey, level_count: int, measure: str, point: SamplePoint
    ) -> tuple[Sequence[Decimal], Sequence[Sequence[Decimal]]]:
        """Return the probability of each latent class, and of the `level_count` values of `member_key` in each.

        They are drawn for `measure` from the seed of `point`.
        """
        class_count = 2 if point.is_simple and point.seed < _TWO_POINT_SEED_COUNT else _CLASS_COUNT
        key = self._get_distribution_key(member_key)
        if key[0] == self.variables.separator and level_count == class_count:
            # It reveals the class, given which all other variables are independent.
            identity = decimal_matrix.make_diagonal([ONE] * class_count).get_rows()
            return self._draw_probabilities(member_key, class_count, measure, point), identity
        likelihoods = [
            _draw_simplex_point(point.seed, (measure, key, latent_class), level_count, point.is_simple)
            for latent_class in range(class_count)
        ]
        return self._draw_probabilities(member_key, class_count, measure, point), likelihoods


def are_equal(left: Value, right: Value) -> bool:
    """Return whether `left` and `right` are the same value of a random variable, up to rounding."""
    return decimal_matrix.compute_max_norm(decimal_matrix.subtract_values(left, right)) < _VALUE_TOLERANCE


def _draw_simplex_point(seed: int, key: Hashable, count: int, is_simple: bool) -> Sequence[Decimal]:
    return _draw_normalized_weights(seed, key, count, is_simple, getcontext().prec)


@lru_cache(maxsize=4096)
def _draw_normalized_weights(
    seed: int, key: Hashable, count: int, is_simple: bool, precision: int
) -> Sequence[Decimal]:
    random_bits = [get_random_bits(seed, (Symbol(repr(key)), (index,))) for index in range(count)]
    if is_simple:  # one outcome is three times as likely as each other
        weights = [Decimal(3 if index == random_bits[0] % count else 1) for index in range(count)]
    else:
        weights = [to_unit_fraction(bits) ** 2 for bits in random_bits]
    total = sum(weights)
    return [weight / total for weight in weights]


def _get_element(value: Value, indices: tuple[int, ...]) -> Decimal:
    if isinstance(value, Decimal):
        return value
    return decimal_matrix.to_scalar(decimal_matrix.get_element(to_array(value), indices) if indices else value)
