"""The acceptance test for every step: a symbolic proof or, failing that, numeric agreement."""

from collections.abc import Iterable
from dataclasses import replace

from derive.algebra.to_sympy import SympyConverter
from derive.calculus.steps import Verdict
from derive.errors import NoAnswerError
from derive.expression.nodes import Add, Differential, Node, Relation, Symbol
from derive.expression.probability_nodes import Moment
from derive.expression.scope import Scope
from derive.expression.traversal import remove_highlights, replace_outermost, walk
from derive.printing import format_unicode
from derive.verification.symbolic.normal_form import prove_equal
lazy from derive.verification.verifier import is_numerically_equal

_MAX_QUOTED_LENGTH = 200  # characters of each side in the error message


class UnverifiedStepError(NoAnswerError):
    """An equality could be neither proved nor confirmed numerically."""


def verify_equality(
    left: Node,
    right: Node,
    scope: Scope,
    *,
    assuming: Iterable[Relation] = (),
    parameters: Iterable[Symbol] = (),
    converter: SympyConverter | None = None,
) -> Verdict:
    """Return how `left == right` was confirmed in `scope`, or raise `UnverifiedStepError`.

    `assuming` restricts the sample points, `parameters` are the symbols that vary in a differential, and `converter`
    caches SymPy conversions across calls.
    """
    left, right = remove_highlights(left), remove_highlights(right)
    if prove_equal(left, right, scope, converter):
        return "proved"
    differentials = Add(tuple(node for node in walk(Add((left, right))) if isinstance(node, Differential)))
    varying_symbols = tuple(parameter for parameter in parameters if scope.depends_on(differentials, parameter))
    sampling_scope = replace(scope, conditions=(*scope.conditions, *assuming), varying_symbols=varying_symbols)
    tested_left, tested_right = (_inline_inside_moments(side, scope) for side in (left, right))
    if is_numerically_equal(tested_left, tested_right, sampling_scope):
        return "tested"
    equality = " = ".join(format_unicode(side)[:_MAX_QUOTED_LENGTH] for side in (left, right))
    raise UnverifiedStepError(
        f"this step could not be verified, so no derivation is shown: {equality}",
        "Check that the formula is defined somewhere, and state its domain, as in sigma > 0.",
        location="formula",
    )


def _inline_inside_moments(node: Node, scope: Scope) -> Node:
    """Inline the definitions of `scope` in each moment of `node`, so that their constant parts are evaluated once and
    not for every outcome.
    """
    return replace_outermost(node, lambda part: scope.inline_definitions(part) if isinstance(part, Moment) else None)
