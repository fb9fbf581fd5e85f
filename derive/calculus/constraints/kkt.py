"""The points that satisfy the KKT conditions, found by trying each set of active inequalities."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

from derive.algebra.elementwise import multiply_elementwise
from derive.calculus.constraints.lagrangian import Constraint, Lagrangian, get_constraint_function
from derive.calculus.derivation_builder import DerivationBuilder
from derive.calculus.domain_analysis import get_parameter_conditions
from derive.calculus.results import Unknown
from derive.calculus.solving.elimination import Eliminator, Solution
from derive.calculus.solving.equation_chain import EquationChainBuilder
from derive.calculus.solving.errors import NoClosedFormError
from derive.calculus.solving.feasibility import decide_relation
from derive.calculus.solving.simplification import simplify_condition, simplify_value
from derive.calculus.step_verification import UnverifiedStepError
from derive.calculus.substitution import get_base_parameter
from derive.expression.analysis import compute_smoothness
from derive.expression.constructors import make_sum
from derive.expression.functions.spec import Smoothness
from derive.expression.nodes import ZERO, Cases, Indexed, Node, Relation, Symbol, make_call, make_equation
from derive.expression.traversal import find_nodes

_MAX_ENUMERATED_INEQUALITIES = 6
_MAX_MERGED_CASES = 4
_MAX_UNSOLVED_CASES = 12  # each may have used the whole work limit of SymPy
_MAX_DETAILED_INEQUALITIES = 2  # with more, a rejected case is not displayed


@dataclass(frozen=True)
class Candidate:
    """A `solution` of the KKT conditions with the constraints `active`. It is valid where `conditions` hold."""

    solution: Solution
    active: tuple[Constraint, ...]
    conditions: tuple[Relation, ...] = ()


@dataclass
class CandidateSearch:
    """The `candidates` found, and the number of cases that may have further ones."""

    candidates: list[Candidate] = field(default_factory=list)
    unsolved_case_count: int = 0

    @property
    def is_exhaustive(self) -> bool:
        return not self.unsolved_case_count


def state_kkt_conditions(builder: DerivationBuilder, lagrangian: Lagrangian) -> None:
    """Add to `builder` the complementary slackness condition of each inequality of `lagrangian`."""
    builder.add_remark("kkt_conditions")
    steps = []
    for constraint in lagrangian.inequalities:
        product = multiply_elementwise(builder.normalizer, constraint.multiplier, constraint.difference)
        steps.append(builder.make_definition_step("slackness", make_equation(product, ZERO)))
    builder.add_steps(steps)
    body = builder.scope.inline_definitions(lagrangian.body)
    if compute_smoothness(body, builder.problem.parameters) < Smoothness.DIFFERENTIABLE:
        builder.add_remark("kkt_subgradient")


def can_enumerate_cases(builder: DerivationBuilder, lagrangian: Lagrangian) -> bool:
    """Return whether each inequality of `lagrangian` is a scalar in `builder`, or a bound in a separable problem."""
    multipliers = [constraint.multiplier for constraint in lagrangian.inequalities]
    if len(multipliers) > _MAX_ENUMERATED_INEQUALITIES or any(map(builder.normalizer.get_shape, multipliers)):
        return False
    if all(isinstance(multiplier, Symbol) for multiplier in multipliers):
        return True
    unknowns = [*lagrangian.derivatives, *(constraint.multiplier for constraint in lagrangian.constraints)]
    symbols = list(map(get_base_parameter, unknowns))
    expressions = make_sum([*lagrangian.derivatives.values(), *(item.function for item in lagrangian.constraints)])
    index_tuples = {element.indices for element in find_nodes(expressions, Indexed) if element.base in symbols}
    return all(isinstance(unknown, Indexed) for unknown in unknowns) and len(index_tuples) == 1


def find_candidates(builder: DerivationBuilder, lagrangian: Lagrangian, is_convex: bool) -> CandidateSearch:
    """Solve each case of `lagrangian` in `builder`. If `is_convex`, stop at the first point that is proved valid."""
    inequalities, search = lagrangian.inequalities, CandidateSearch()
    has_only_scalars = not any(get_base_parameter(unknown) in builder.shapes for unknown in lagrangian.derivatives)
    max_active_count = len(lagrangian.derivatives) if has_only_scalars else len(inequalities)
    is_detailed = len(inequalities) <= _MAX_DETAILED_INEQUALITIES
    if not is_detailed:
        builder.add_remark("rejected_cases_omitted")
    for active_count in range(max_active_count + 1):
        for active in combinations(inequalities, active_count):
            restore_state, conditions = builder.save_state(), list(builder.conditions)
            candidates = _solve_case(builder, lagrangian, active, search)
            if not candidates:
                builder.conditions = conditions
                if not is_detailed:
                    restore_state()
            search.candidates += candidates
            if is_convex and (certain := [candidate for candidate in candidates if not candidate.conditions]):
                return CandidateSearch(certain[:1])
            if search.unsolved_case_count > _MAX_UNSOLVED_CASES:
                raise NoClosedFormError
    return search


def _solve_case(
    builder: DerivationBuilder, lagrangian: Lagrangian, active: tuple[Constraint, ...], search: CandidateSearch
) -> list[Candidate]:
    """Return the candidates at which exactly the `active` inequalities of `lagrangian` hold with equality.

    The steps are added to `builder`, and the count of `search` is updated.
    """
    inactive = [constraint for constraint in lagrangian.inequalities if constraint not in active]
    binding = [constraint for constraint in lagrangian.constraints if constraint not in inactive]
    equations = {
        constraint: make_equation(constraint.relation.left, constraint.relation.right) for constraint in binding
    }
    if lagrangian.inequalities:
        key = "case_mixed" if active and inactive else "case_active" if active else "case_inactive"
        zeros = tuple(make_equation(constraint.multiplier, ZERO) for constraint in inactive)
        builder.start_paragraph(key, active=tuple(equations[constraint] for constraint in active), zeros=zeros)
    else:
        builder.add_remark("solve_lagrange")
    chains = lagrangian.make_stationarity_chains(builder, inactive)
    chains += (EquationChainBuilder(builder, "constraint", equation) for equation in equations.values())
    eliminator = Eliminator(builder, list(lagrangian.derivatives), [constraint.multiplier for constraint in binding])
    solutions = eliminator.solve(chains)
    search.unsolved_case_count += not (eliminator.is_exhaustive and all(solution.is_full for solution in solutions))
    candidates = []
    for solution in solutions:
        if not solution.is_full and lagrangian.inequalities:
            builder.add_remark("case_unsolved")
            continue
        requirements = [
            *(Relation(constraint.multiplier, ">=", ZERO) for constraint in active),
            *(constraint.relation for constraint in inactive),
        ]
        conditions = _check_requirements(builder, solution, requirements)
        if conditions is not None:
            values = solution.values | {constraint.multiplier: ZERO for constraint in inactive}
            candidates.append(Candidate(replace(solution, values=values), tuple(binding), conditions))
    return candidates


def _check_requirements(
    builder: DerivationBuilder, solution: Solution, requirements: Sequence[Relation]
) -> tuple[Relation, ...] | None:
    """Return the `requirements` undecided at `solution`, or None if one of them or `builder`'s domain is violated."""
    normalizer, signs = builder.normalizer, builder.make_sign_analyzer()
    values = tuple(make_equation(unknown, value) for unknown, value in solution.values.items())
    undecided = []
    for requirement in (*requirements, *get_parameter_conditions(builder)):
        instance = requirement.map_children(
            lambda side: simplify_value(normalizer, solution.evaluate(builder.problem.scope.inline_definitions(side)))
        )
        is_satisfied = decide_relation(signs, instance)
        if is_satisfied is False:
            builder.add_remark("case_rejected", values=values, condition=requirement)
            return None
        if is_satisfied is None and requirement in requirements:
            undecided.append(simplify_condition(signs, instance))
    if requirements:
        builder.add_remark(
            "case_accepted_if" if undecided else "case_accepted", values=values, conditions=tuple(undecided)
        )
    return tuple(undecided)


def merge_candidates(builder: DerivationBuilder, candidates: Sequence[Candidate]) -> Solution | None:
    """Return a piecewise solution verified by `builder` for the exhaustive `candidates`, or None if too many."""
    *conditional, default = sorted(candidates, key=lambda candidate: len(candidate.conditions))
    if len(candidates) > _MAX_MERGED_CASES:
        return None
    tests = [_conjoin_conditions(builder, candidate.conditions) for candidate in conditional]

    def find_shared_value(unknown: Unknown) -> Node | None:
        """Return a value of `unknown` in terms of other parameters that is right in every case."""
        for value in (candidate.solution.values[unknown] for candidate in candidates):
            with suppress(UnverifiedStepError):
                if builder.depends_on_parameters(value):
                    for candidate in candidates:
                        builder.verify_equality(
                            candidate.solution.evaluate(unknown), candidate.solution.evaluate(value)
                        )
                    return value
        return None

    def merge_values(unknown: Unknown) -> Node:
        values = [
            simplify_value(builder.normalizer, item.solution.evaluate(unknown)) for item in (*conditional, default)
        ]
        if len(set(values)) == 1:
            return values[0]
        cases = Cases(tuple(zip(values, [*tests, None], strict=True)))
        if len(values) > 2:
            return cases
        for function in ("max", "min"):
            with suppress(UnverifiedStepError):
                extremum = make_call(function, *values)
                builder.verify_equality(cases, extremum, builder.conditions)
                return extremum
        return cases

    shared_values = list(
        {unknown: value for unknown in default.solution.values if (value := find_shared_value(unknown))}.items()
    )
    dependent = dict(shared_values[:1])  # a second one could refer back to the first
    return Solution(
        {unknown: merge_values(unknown) for unknown in default.solution.values if unknown not in dependent} | dependent
    )


def _conjoin_conditions(builder: DerivationBuilder, conditions: Sequence[Relation]) -> Relation:
    """Return one inequality, normalised by `builder`, that holds exactly when all the inequalities `conditions` do."""
    if len(conditions) == 1:
        return conditions[0]
    functions = (builder.normalizer.normalize(get_constraint_function(condition)) for condition in conditions)
    return Relation(make_call("max", *functions), "<=", ZERO)
