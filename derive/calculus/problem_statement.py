"""The first stage: how the formula was read, and what is to be optimized."""

from collections.abc import Iterable

from derive.algebra.terms import Term, substitute_and_flatten
from derive.calculus.derivation_builder import DerivationBuilder, EqualityChainBuilder
from derive.calculus.gradient import STAGE_ERRORS
from derive.calculus.priors import define_prior_densities, explain_prior_as_penalty
from derive.calculus.solving.sample_moments import find_aliases
from derive.calculus.steps import Step
from derive.calculus.subexpression_extraction import uses_arrays
from derive.expression import nodes
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import get_summands, make_difference, make_sum
from derive.expression.nodes import (
    ONE,
    Add,
    Highlight,
    Indexed,
    Negate,
    Node,
    Power,
    RealSpace,
    Relation,
    Symbol,
    make_call,
    make_equation,
)
from derive.expression.probability_nodes import Distribution
from derive.expression.scope import Definition
from derive.expression.traversal import find_nodes, walk
from derive.problem.types import Model, Problem

_DISTRIBUTIONS_WITH_NAMED_LOSS = ("Normal", "Laplace", "Bernoulli")


def state_problem(builder: DerivationBuilder) -> None:
    """Add to `builder` the section that states the roles of the symbols, the definitions and the objective."""
    problem = builder.problem
    model, definitions = problem.model, problem.scope.definitions
    builder.start_section("problem")
    _describe_symbols(builder)
    means = find_aliases(make_sum(definition.body for definition in definitions.values()))
    definition_steps = [builder.make_definition_step("mean", make_equation(mean, mean.expansion)) for mean in means]
    definition_steps += [
        builder.add_definition("name", definition)
        for symbol, definition in definitions.items()
        if symbol != problem.name
    ]
    if model and model.density:
        builder.add_steps(definition_steps)
        _derive_negative_log_likelihood(builder, model, model.density)
    elif model and not definition_steps:
        _derive_loss_from_predictions(builder, model)
    elif model:
        _state_model(builder, model, definition_steps)
        builder.add_steps([builder.add_definition("objective", definitions[problem.name])])
    else:
        builder.add_remark("forward" if definition_steps else "objective" if problem.data else "function")
        builder.add_steps([*definition_steps, builder.add_definition("function", definitions[problem.name])])
    if problem.priors:
        with builder.try_stage(*STAGE_ERRORS):
            explain_prior_as_penalty(builder)
    if penalty_terms := _get_penalty_terms(problem):
        builder.add_remark("penalty", penalty=make_sum(penalty_terms))
    if problem.constraints:
        key = "support" if model and model.density else f"constrained_{problem.sense or 'unstated'}"
        builder.add_remark(key, name=problem.name, constraints=problem.constraints)
    elif problem.sense and not model:
        builder.add_remark(problem.sense, name=problem.name)


def _get_penalty_terms(problem: Problem) -> list[Node]:
    """Return the terms of `problem`'s objective that the options `ridge` and `lasso` added."""
    prior_terms = [term for prior in problem.priors for term in get_summands(prior.term)]
    return [term for term in get_summands(problem.penalty) if term not in prior_terms] if problem.penalty else []


def _describe_symbols(builder: DerivationBuilder) -> None:
    problem, shapes = builder.problem, builder.problem.scope.shapes
    builder.add_remark("parameters" if problem.data else "variables", names=problem.parameters)
    if problem.data:
        has_rows = any(summation.upper == problem.row_count for summation in find_nodes(problem.objective, Sum))
        key = "rows" if has_rows else "data"
        builder.add_remark(key, names=problem.data, row=problem.row_index, size=problem.row_count)
    renamed = tuple(symbol for symbol in problem.data if problem.columns.get(symbol, symbol.text) != symbol.text)
    if renamed:
        builder.add_remark("columns", names=renamed, columns=tuple(Symbol(problem.columns[name]) for name in renamed))
    if problem.constants:
        values = {symbol: Term(value, is_decimal=True).to_node() for symbol, value in problem.values.items()}
        constants = (make_equation(name, values[name]) if name in values else name for name in problem.constants)
        builder.add_remark("constants", names=tuple(constants))
    arrays = [symbol for symbol in (*problem.parameters, *problem.data) if symbol in shapes]
    has_only_columns = all(symbol in problem.data and shapes[symbol] == (problem.row_count,) for symbol in arrays)
    if not has_only_columns or uses_arrays(problem):
        builder.add_remark(
            "inferred_shapes" if problem.inferred_shapes else "shapes",
            shapes=tuple(Relation(array, "in", RealSpace(shapes[array])) for array in arrays),
        )
    if problem.scope.conditions:
        builder.add_remark("domain", conditions=problem.scope.conditions)


def _state_model(builder: DerivationBuilder, model: Model, row_definitions: list[Step]) -> None:
    builder.add_remark("model", statement=model.statement.right, response=model.statement.left)
    builder.add_steps(row_definitions)
    builder.add_remark(f"loss.{model.loss}")


def _derive_loss_from_predictions(builder: DerivationBuilder, model: Model) -> None:
    """Define in `builder` the prediction and the residual of `model`, state the loss in those, and substitute them."""
    problem = builder.problem
    objective, indices = problem.scope.definitions[problem.name], (problem.row_index,)
    symbol = (
        Symbol(model.response.text, "hat") if isinstance(model.target, Indexed) else builder.create_symbol("f", "g")
    )
    prediction = Definition(symbol, model.prediction, indices)
    steps = [builder.add_definition("prediction", prediction)]
    expanded_residual = Add((*get_summands(model.prediction), Negate(model.target)))
    if expanded_residual in walk(problem.objective):
        residual = Definition(
            builder.create_symbol("r", "rho"), make_difference(prediction.head, model.target), indices
        )
        steps.append(builder.add_definition("residual", residual))
        loss = substitute_and_flatten(problem.objective, {expanded_residual: residual.head})
    else:
        loss = substitute_and_flatten(problem.objective, {model.prediction: prediction.head})
    _state_model(builder, model, steps)
    chain = EqualityChainBuilder(builder, loss).add_step("put_in", objective.body)
    builder.add_steps([builder.make_definition_step("objective", make_equation(objective.head, loss)), *chain.steps])


def _derive_negative_log_likelihood(builder: DerivationBuilder, model: Model, density: Node) -> None:
    """Define in `builder` the likelihood of `model` as the product of `density` over the rows, and derive its -log."""
    problem = builder.problem
    objective, row_range = problem.scope.definitions[problem.name], (problem.row_index, ONE, problem.row_count)
    if problem.weights:
        density = Power(density, Indexed(problem.weights, (problem.row_index,)))
    likelihood = Definition(builder.create_symbol("P", "Q"), Product(density, *row_range), arguments=problem.parameters)
    match model.distribution, model.statement.right:
        case "Normal", Distribution(_, (_, Power(root, nodes.TWO) as scale)):  # textbooks write the variance like this
            builder.add_remark("squared_spread", spread=scale, root=root)
    is_discrete = model.support in ("binary", "count")
    builder.add_remark("discrete_likelihood" if is_discrete else "likelihood", response=model.target)
    builder.add_steps([builder.add_definition("likelihood", likelihood)])
    priors = define_prior_densities(builder) if problem.priors else []
    builder.add_remark("log_posterior" if priors else "log_likelihood")

    def make_objective(log_likelihood: Node, prior_densities: Iterable[Node]) -> Node:
        logarithms = (log_likelihood, *(make_call("log", prior_density) for prior_density in prior_densities))
        return make_sum([*map(Negate, logarithms), *_get_penalty_terms(problem)])

    chain = EqualityChainBuilder(
        builder, make_objective(make_call("log", likelihood.head), (item.head for item in priors))
    )
    sum_of_logs = Highlight(Sum(make_call("log", density), *row_range))
    chain.add_step("log_of_product", make_objective(sum_of_logs, (item.body for item in priors)))
    chain.add_step("log_rules", objective.body)
    definition_step = builder.make_definition_step("objective", make_equation(objective.head, chain.start))
    builder.add_steps([definition_step, *chain.steps])
    if model.distribution in _DISTRIBUTIONS_WITH_NAMED_LOSS and not problem.penalty:
        builder.add_remark(f"familiar.{model.distribution}")
