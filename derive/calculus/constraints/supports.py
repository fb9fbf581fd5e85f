"""Bounds that hold for every row, such as the support of a uniform distribution."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from derive.algebra.sign_analysis import NEGATIVE, POSITIVE
from derive.calculus.constraints.lagrangian import get_constraint_function, get_index_size
from derive.calculus.curvature.convexity import make_convexity_analyzer
from derive.calculus.derivation_builder import DerivationBuilder
from derive.calculus.gradient import STAGE_ERRORS
from derive.calculus.results import Gradient, OptimumResult, Point, PointKind
from derive.calculus.solving.equations import expand_in_unknowns, group_by_unknowns
from derive.calculus.solving.errors import NoClosedFormError, NoSolutionError
from derive.calculus.solving.stationary_points import ScalarSolver
from derive.calculus.steps import Step
from derive.expression.analysis import depends_on
from derive.expression.binders.extremum import Maximum, Minimum
from derive.expression.functions.spec import Convexity
from derive.expression.index_ranges import get_free_indices
from derive.expression.nodes import (
    ONE,
    ZERO,
    Derivative,
    Negate,
    Node,
    Quotient,
    Relation,
    Symbol,
    make_call,
    make_equation,
)
from derive.problem.types import Sense


class RowBound(NamedTuple):
    """`parameter` ≥ `value` if `is_lower`, and otherwise `parameter` ≤ `value`."""

    parameter: Symbol
    value: Node
    is_lower: bool

    @property
    def relation(self) -> Relation:
        return Relation(self.parameter, ">=" if self.is_lower else "<=", self.value)


def find_row_bound(builder: DerivationBuilder, relation: Relation) -> RowBound | None:
    """Return the tightest bound, if `relation` bounds one scalar parameter of `builder.problem` by a
    value in each row.
    """
    normalizer, problem = builder.normalizer, builder.problem
    function = problem.scope.inline_definitions(get_constraint_function(relation))
    parameters = [parameter for parameter in problem.parameters if depends_on(function, [parameter])]
    indices = get_free_indices(function)
    if relation.operator == "=" or len(indices) != 1 or len(parameters) != 1 or parameters[0] in builder.shapes:
        return None
    coefficients = group_by_unknowns(expand_in_unknowns(builder, function, parameters), parameters)
    if coefficients.keys() != {ONE, parameters[0]}:
        return None
    offset, scale = (normalizer.build_sum(coefficients[key]) for key in (ONE, parameters[0]))
    if builder.signs(scale) not in (POSITIVE, NEGATIVE):
        return None
    is_lower = builder.signs(scale) == NEGATIVE
    row_value, size = (
        normalizer.normalize(Negate(Quotient(offset, scale))),
        get_index_size(builder.scope, function, indices[0]),
    )
    return RowBound(parameters[0], (Maximum if is_lower else Minimum)(row_value, indices[0], ONE, size), is_lower)


def solve_at_bounds(
    builder: DerivationBuilder, gradient: Gradient, bounds: Sequence[RowBound], sense: Sense
) -> OptimumResult:
    """Solve `builder.problem` at `bounds` if `gradient` shows that it improves for `sense` towards each of them.

    Raise `NoClosedFormError` otherwise.
    """
    point: Point = {}
    for bound in _merge_bounds(bounds):
        derivative = builder.normalizer.normalize(builder.problem.scope.inline_definitions(gradient[bound.parameter]))
        is_increasing = bound.is_lower == (sense == "minimize")
        if builder.signs(derivative) != (POSITIVE if is_increasing else NEGATIVE) or bound.parameter in point:
            raise NoClosedFormError
        signed = derivative if is_increasing else Negate(derivative)
        verdict = builder.verify_equality(
            make_call("abs", Derivative(builder.problem.name, (bound.parameter,))), signed
        )
        sign_condition = Relation(derivative, ">" if is_increasing else "<", ZERO)
        builder.add_remark(
            "monotonic_down" if bound.is_lower else "monotonic_up", parameter=bound.parameter, slope=sign_condition
        )
        builder.add_steps(
            [Step("at_bound", None, make_equation(bound.parameter, bound.value), verdict)], is_result=True
        )
        point[bound.parameter] = bound.value
    free_gradient = {parameter: derivative for parameter, derivative in gradient.items() if parameter not in point}
    kind = PointKind.MINIMUM if sense == "minimize" else PointKind.MAXIMUM
    if not free_gradient:
        builder.add_remark("bound_is_optimum")
        return OptimumResult(sense, solution=point, point_kind=kind)
    builder.add_remark("remaining_parameters", names=tuple(free_gradient))
    with builder.try_stage(NoClosedFormError, NoSolutionError, *STAGE_ERRORS):
        points = ScalarSolver(builder, free_gradient).find_points()
        convexity = make_convexity_analyzer(builder.problem.scope, list(free_gradient)).classify(
            builder.problem.objective
        )
        is_global = convexity is (Convexity.CONVEX if sense == "minimize" else Convexity.CONCAVE)
        builder.add_remark("profile_optimum" if is_global else "kind_unknown", names=tuple(free_gradient))
        return OptimumResult(sense, solution=point | points[0], point_kind=kind if is_global else PointKind.UNDECIDED)
    builder.add_remark("no_closed_form")
    return OptimumResult(sense, partial_solution=point)


def _merge_bounds(bounds: Sequence[RowBound]) -> Iterator[RowBound]:
    """Yield the tightest of `bounds` for each parameter and side."""
    values_by_side: dict[tuple[Symbol, bool], list[Node]] = {}
    for bound in bounds:
        values_by_side.setdefault((bound.parameter, bound.is_lower), []).append(bound.value)
    for (parameter, is_lower), values in values_by_side.items():
        tightest = make_call("max" if is_lower else "min", *values) if len(values) > 1 else values[0]
        yield RowBound(parameter, tightest, is_lower)
