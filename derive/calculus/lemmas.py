"""Derivatives of single functions that the main derivation then cites: the sigmoid and the piecewise functions."""

from derive.calculus.derivation_builder import DerivationBuilder, EqualityChainBuilder
from derive.calculus.differentiator import make_partial_differentiator
from derive.calculus.steps import iterate_steps
from derive.calculus.stepwise_differentiator import StepwiseDifferentiator
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_difference
from derive.expression.functions import FUNCTION_SPECS
from derive.expression.functions.spec import Convexity, Smoothness
from derive.expression.nodes import (
    ONE,
    TWO,
    ZERO,
    Add,
    BuiltinCall,
    Cases,
    Derivative,
    Indexed,
    Multiply,
    Negate,
    Node,
    Power,
    Quotient,
    Relation,
    Symbol,
    Transpose,
    make_call,
)
from derive.expression.scope import Definition, Scope
from derive.expression.traversal import find_nodes
from derive.problem.types import Problem

_ARGUMENT_NAMES = ("s", "q", "v", "a")


def state_lemmas(builder: DerivationBuilder) -> None:
    """Add to `builder` a section for each sigmoid, softmax or piecewise function that involves a parameter."""
    bodies = Add(tuple(definition.body for definition in builder.problem.scope.definitions.values()))
    calls = list(filter(builder.depends_on_parameters, find_nodes(bodies, BuiltinCall)))
    has_sigmoid = any(call.function == "sigmoid" for call in calls)
    piecewise_calls = [
        call
        for call in calls
        if Smoothness.DISCONTINUOUS < FUNCTION_SPECS[call.function].smoothness < Smoothness.SMOOTH
    ]
    if any(call.function == "softmax" for call in calls):
        _derive_softmax_jacobian(builder)
    if not (has_sigmoid or piecewise_calls):
        return
    argument = builder.create_symbol(*_ARGUMENT_NAMES)
    if has_sigmoid:
        _derive_sigmoid_derivative(builder, argument)
    for call in dict.fromkeys(_make_scalar_call(call, argument) for call in piecewise_calls):
        _derive_piecewise_derivative(builder, call, argument)


def explain_sigmoid_notation(builder: DerivationBuilder) -> None:
    """Define σ on `builder` if a simplification introduced it and no lemma has defined it."""
    has_lemma = any(section.key == "sigmoid" for section in builder.sections)
    if not has_lemma and any(step.rule == "logistic" for step in iterate_steps(builder.sections)):
        sigmoid, expansion = _make_sigmoid_definition(builder.create_symbol(*_ARGUMENT_NAMES))
        builder.add_remark("sigmoid_above", curve=sigmoid, written=expansion)


def _make_sigmoid_definition(argument: Symbol) -> tuple[Node, Node]:
    return make_call("sigmoid", argument), Quotient(ONE, Add((ONE, make_call("exp", Negate(argument)))))


def _derive_sigmoid_derivative(builder: DerivationBuilder, argument: Symbol) -> None:
    sigmoid, expansion = _make_sigmoid_definition(argument)
    differentiator = make_partial_differentiator(builder.normalizer, argument)
    stepwise = StepwiseDifferentiator(builder, differentiator, lambda node: Derivative(node, (argument,)))
    builder.start_section("sigmoid")
    builder.add_remark("sigmoid", curve=sigmoid, written=expansion)
    chain = EqualityChainBuilder(builder, stepwise(sigmoid)).add_step("write_out", stepwise(expansion), name=sigmoid)
    builder.add_steps(stepwise.expand_derivatives(chain).steps)


def _derive_softmax_jacobian(builder: DerivationBuilder) -> None:
    """Display on `builder` the derivative of one softmax output for one input, derived in a separate scope."""
    output, scores = builder.create_symbol("s", "q", "p"), builder.create_symbol("a", "v", "t")
    size = builder.create_symbol("C", "K", "M")
    row, column, index = (builder.create_symbol("j", "l", "m", "r", "c", "q") for _ in range(3))
    total = Sum(make_call("exp", Indexed(scores, (index,))), index, ONE, size)
    definition = Definition(output, Quotient(make_call("exp", Indexed(scores, (row,))), total), (row,))
    builder.shapes[scores] = (size,)
    builder.start_section("softmax")
    builder.add_remark("softmax", scores=scores, output=output)
    builder.add_steps([builder.add_definition("name", definition)])
    scope = Scope({output: definition}, {scores: (size,)})
    lemma_builder = DerivationBuilder(Problem(output, definition.body, (scores,), (), (), scope, index, size))
    variable = Indexed(scores, (column,))
    differentiator = make_partial_differentiator(lemma_builder.normalizer, variable)
    stepwise = StepwiseDifferentiator(lemma_builder, differentiator, lambda node: Derivative(node, (variable,)))
    builder.add_steps(stepwise.differentiate_definition(definition).steps, is_result=True)
    jacobian = make_difference(make_call("diag", output), Multiply((output, Transpose(output))))
    builder.add_remark("softmax_jacobian", jacobian=jacobian)


def _make_scalar_call(call: BuiltinCall, argument: Symbol) -> BuiltinCall:
    """Return the simplest call of `call`'s piecewise function on the scalar `argument`."""
    if FUNCTION_SPECS[call.function].is_variadic:
        return make_call(call.function, ZERO, argument)
    return make_call("abs" if call.function == "norm1" else call.function, argument, *call.arguments[1:])


def _get_branches(builder: DerivationBuilder, call: BuiltinCall, argument: Symbol) -> tuple[tuple[Node, Node], ...]:
    """Return the value and the condition of each smooth branch of `call`, a function of `argument`."""
    if call.function == "huber":
        delta, magnitude = call.arguments[1], make_call("abs", argument)
        linear_branch = Multiply((delta, make_difference(magnitude, Quotient(delta, TWO))))
        return (
            (Quotient(Power(argument, TWO), TWO), Relation(magnitude, "<=", delta)),
            (builder.normalizer.normalize(linear_branch), Relation(magnitude, ">", delta)),
        )
    branch_values = {"abs": (Negate(argument), argument), "min": (argument, ZERO)}
    left, right = branch_values.get(call.function, (ZERO, argument))
    return (left, Relation(argument, "<", ZERO)), (right, Relation(argument, ">", ZERO))


def _derive_piecewise_derivative(builder: DerivationBuilder, call: BuiltinCall, argument: Symbol) -> None:
    builder.start_section("kink", function=call)
    branches = _get_branches(builder, call, argument)
    differentiator = make_partial_differentiator(builder.normalizer, argument)
    derivatives = tuple((differentiator.compute_simplified(value), condition) for value, condition in branches)
    chain = EqualityChainBuilder(builder, Derivative(call, (argument,)))
    chain.add_step("pieces", Derivative(Cases(branches), (argument,)))
    chain.add_step("by_cases", Cases(derivatives))
    chain.add_step("one_formula", differentiator.compute_simplified(call))
    builder.add_steps(chain.steps)
    spec = FUNCTION_SPECS[call.function]
    if spec.smoothness is Smoothness.DIFFERENTIABLE:
        builder.add_remark("smooth_join")
    else:
        left, right = (derivative for derivative, _ in derivatives)
        builder.add_remark(
            "subgradient" if spec.convexity is Convexity.CONVEX else "concave_kink", low=left, high=right
        )
