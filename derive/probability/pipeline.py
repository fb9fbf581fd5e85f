"""The derivation of the value of an expectation, variance, divergence, integral or series."""

from copy import replace

import sympy

from derive.algebra.distributions import DISTRIBUTIONS
from derive.algebra.to_sympy import to_sympy
from derive.calculus.derivation_builder import DerivationBuilder
from derive.calculus.steps import Derivation, iterate_steps
from derive.errors import InputError
from derive.expression.binders.summation import Sum
from derive.expression.nodes import Indexed, Node, RealSpace, Relation, make_dummy, make_equation, make_number
from derive.expression.probability_nodes import Distribution, Entropy, Expectation, KLDivergence, Moment
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes, get_free_symbols, make_fresh_symbol, substitute, walk
from derive.probability.context import RuleContext
from derive.probability.errors import ValueNotFoundError, quote_expression
from derive.probability.recording import add_solved_chain, make_builder, state_distribution
from derive.probability.solver import ValueSolver
from derive.problem.types import Problem, ValueProblem
from derive.shapes.inference import infer_shape


def derive_value(problem: ValueProblem) -> Derivation:
    """Return the verified derivation of `problem.expression`. Raise `NoAnswerError` if it has no closed form."""
    subject = problem.expression
    _require_random_variables(problem)
    _validate_distribution_arguments(problem)
    scope, variables = _declare_sample_variables(subject, problem.scope)
    builder = make_builder(_make_objective_problem(problem), scope)
    _state_problem(builder, problem)
    builder.start_section("derive_value")
    for distribution, variable in variables.items():
        assert isinstance(distribution, Distribution)
        state_distribution(builder, variable, distribution)
    value = add_solved_chain(builder, ValueSolver(RuleContext(scope, [subject]), variables), subject)
    if isinstance(subject, Sum) and find_nodes(value, Sum) and not (problem.data or problem.random_variables):
        raise ValueNotFoundError(subject)
    if any(step.rule == "second_moment" for step in iterate_steps(builder.sections)) and isinstance(
        subject, Expectation
    ):
        builder.add_remark("bias_and_variance")
    return builder.build(value=value)


def _require_random_variables(problem: ValueProblem) -> None:
    """Raise `InputError` if `problem` takes a moment but declares no random variable."""
    moments = [part for part in walk(problem.scope.inline_definitions(problem.expression)) if isinstance(part, Moment)]
    if moments and not problem.random_variables:
        cause = f"{quote_expression(moments[0])} has no random variable"
        remedy = "Declare one first, as in: x ~ Moments(mu, sigma); Var(a*x + b)"
        raise InputError(cause, remedy, location="formula")


def _validate_distribution_arguments(problem: ValueProblem) -> None:
    """Raise `InputError` if the numeric arguments of a distribution in `problem` violate one of its conditions."""
    scope = problem.scope
    values = {symbol: make_number(value) for symbol, value in problem.values.items()}
    roots = (scope.inline_definitions(root) for root in (problem.expression, *scope.conditions))
    for distribution in (node for root in roots for node in find_nodes(root, Distribution)):
        spec = DISTRIBUTIONS[distribution.name]
        for condition in spec.make_parameter_conditions(distribution.arguments):
            numeric = substitute(condition, values)
            if not get_free_symbols(numeric) and to_sympy(numeric, Scope()).simplify() == sympy.false:
                signature = f"{spec.name}({', '.join(spec.parameter_names)})"
                cause = (
                    f"{signature} requires {spec.conditions}, got {quote_expression(substitute(distribution, values))}"
                )
                raise InputError(cause, "Check its arguments and their order.", location="formula")


def _make_objective_problem(problem: ValueProblem) -> Problem:
    """Return `problem` as an objective without parameters, which is what `DerivationBuilder` takes."""
    return Problem(
        make_dummy("subject", "V"),
        problem.expression,
        parameters=(),
        data=problem.data,
        constants=problem.constants,
        scope=problem.scope,
        row_index=problem.row_index,
        row_count=problem.row_count,
        values=problem.values,
    )


def _declare_sample_variables(subject: Node, scope: Scope) -> tuple[Scope, dict[Node, Node]]:
    """Return `scope` with a variable for each distribution that `subject` averages over, and those variables."""
    inlined = scope.inline_definitions(subject)
    taken = {*scope.definitions, *(part for root in (inlined, *scope.conditions) for part in walk(root))}
    variables: dict[Node, Node] = {}
    for node in find_nodes(inlined, (KLDivergence, Entropy)):
        distribution = node.get_children()[0]
        if isinstance(distribution, Distribution) and distribution not in variables:
            variables[distribution] = variable = make_fresh_symbol("xyzv", taken)
            taken.add(variable)
            shapes = dict(scope.shapes)
            if distribution.name == "MultivariateNormal":
                shapes[variable] = infer_shape(distribution, scope)
            scope = replace(scope, shapes=shapes, conditions=(*scope.conditions, Relation(variable, "~", distribution)))
    return scope, variables


def _state_problem(builder: DerivationBuilder, problem: ValueProblem) -> None:
    scope = problem.scope
    builder.start_section("problem")
    declarations = [condition for condition in scope.conditions if isinstance(condition.right, Distribution)]
    for declaration in declarations:
        assert isinstance(declaration.right, Distribution)
        state_distribution(builder, declaration.left, declaration.right)
    if len(declarations) > 1:
        context = RuleContext(scope, [])
        is_hierarchical = any(context.model.is_random(declaration.right) for declaration in declarations)
        key = "conditionally_independent" if is_hierarchical else "independent"
        builder.add_remark(key, names=tuple(declaration.left for declaration in declarations))
    if declarations and (fixed := (*problem.data, *problem.constants)):
        builder.add_remark("not_random", names=fixed)
    references = [
        part for root in (problem.expression, *(d.body for d in scope.definitions.values())) for part in walk(root)
    ]
    whole_arrays = [
        Relation(symbol, "in", RealSpace(shape))
        for symbol, shape in scope.shapes.items()
        if shape
        and references.count(symbol) > sum(isinstance(part, Indexed) and part.base == symbol for part in references)
    ]
    if whole_arrays:
        builder.add_remark("shapes", shapes=tuple(whole_arrays))
    if builder.conditions:
        builder.add_remark("domain", conditions=tuple(builder.conditions))
    if scope.definitions:
        builder.add_remark("value_definitions")
        equations = (make_equation(definition.head, definition.body) for definition in scope.definitions.values())
        builder.add_steps(builder.make_definition_step("name", equation) for equation in equations)
    builder.add_remark("value_goal", subject=problem.expression)
