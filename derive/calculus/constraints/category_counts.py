"""The counts of a categorical response, which add up to the number of rows."""

from dataclasses import replace

from derive.calculus.derivation_builder import DerivationBuilder
from derive.calculus.solving.elimination import Solution
from derive.calculus.solving.feasibility import decide_relation
from derive.calculus.steps import Step
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_sum
from derive.expression.nodes import ONE, BuiltinCall, Indexed, Relation, make_dummy, make_equation
from derive.expression.traversal import find_nodes, substitute

_ONE_HOT_MATRIX = make_dummy("one_hot", "Y")


def sum_category_counts(builder: DerivationBuilder, solution: Solution) -> Solution:
    """Return `solution` with n for Σₖ Σᵢ 𝟙[yᵢ = k] if `builder`'s response is categorical, and display that step."""
    problem = builder.problem
    if not problem.model or problem.model.distribution != "Categorical":
        return solution
    for total in find_nodes(make_sum(solution.values.values()), Sum):
        match total.body:
            case Sum(BuiltinCall("indicator", (condition,)), row) as count if condition == Relation(
                problem.model.target, "=", total.index
            ):
                # Sample points are not categories, so the step is verified for every matrix whose rows add up to 1.
                element = Indexed(_ONE_HOT_MATRIX, (row, total.index))
                builder.shapes[_ONE_HOT_MATRIX] = (count.upper, total.upper)
                row_total = make_equation(total.replace_body(element), ONE)
                verdict = builder.verify_equality(
                    total.replace_body(count.replace_body(element)), count.upper, [row_total]
                )
                del builder.shapes[_ONE_HOT_MATRIX]
                builder.add_steps([Step("category_counts", total, count.upper, verdict)])
                replacements = {total: count.upper}
                builder.conditions = [
                    item
                    for item in builder.conditions
                    if total != item.left or not decide_relation(builder.signs, replace(item, left=count.upper))
                ]
                values = {unknown: substitute(value, replacements) for unknown, value in solution.values.items()}
                return replace(solution, values=values)
    return solution
