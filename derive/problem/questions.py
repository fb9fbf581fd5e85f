"""Subjects that are typed as a question, restated as the objective or the expectation that answers it."""

from derive.expression.constructors import make_product
from derive.expression.nodes import Derivative, Node, Relation, Symbol, UserCall, make_call, make_equation
from derive.expression.probability_nodes import Distribution, Expectation, Probability
from derive.expression.traversal import find_nodes, make_fresh_symbol, replace_outermost, walk


def restate_questions(statements: list[Node]) -> list[Node]:
    """Return `statements` with a lone ∂g/∂w as `f(w) = g`, and each P(event) of random variables as an expectation."""
    has_random_variables = any(find_nodes(statement, Distribution) for statement in statements)

    def restate_statement(statement: Node) -> Node:
        match statement:
            case Derivative(body, (Symbol() as variable,)):
                used_nodes = {part for other in statements for part in walk(other)}
                return make_equation(UserCall(make_fresh_symbol("fgF", used_nodes), (variable,)), body)
            case Relation():
                return statement
        return replace_outermost(statement, _convert_probability) if has_random_variables else statement

    return list(map(restate_statement, statements))


def _convert_probability(node: Node) -> Node | None:
    """Return `node` as the expectation of an indicator if it is the probability of comparisons, and otherwise None."""
    if (
        isinstance(node, Probability)
        and not node.conditions
        and all(isinstance(event, Relation) for event in node.events)
    ):
        return Expectation(make_product([make_call("indicator", event) for event in node.events]))
    return None
