"""The loop that applies the rules until an expression has a closed form."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from sympy.core.function import PoleError
from sympy.polys.polyerrors import BasePolynomialError

from derive.algebra.expand import TermLimitError
from derive.algebra.work_limit import WorkLimitError, limit_work
from derive.errors import InputError
from derive.expression.analysis import compute_degree, get_indexed_base
from derive.expression.binders.integral import EvaluationBar, Integral
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_sum
from derive.expression.nodes import INFINITY, Indexed, Node, Power
from derive.expression.probability_nodes import (
    Correlation,
    Covariance,
    Entropy,
    Expectation,
    KLDivergence,
    Moment,
    Variance,
)
from derive.expression.traversal import count_nodes, replace_outermost, substitute, walk
from derive.probability.context import Rewrite, RewriteChain, Rule, RuleContext
from derive.probability.convergence import find_divergence_point
from derive.probability.distribution_rules import ELEMENT_MOMENT_RULE, STATED_MOMENT_RULE, make_expectation_integral
from derive.probability.errors import DivergenceError, FalseConditionError, ValueNotFoundError, quote_expression
from derive.probability.information import LOGARITHM_RULE, make_information_rules
from derive.probability.integration import INTEGRAL_RULES
from derive.probability.moment_rules import EXPANSION_RULES, STRUCTURAL_RULES, get_operands
from derive.probability.series import SERIES_RULES
from derive.probability.simplification import (
    cancel_matrix_inverses,
    contract_deltas,
    evaluate_constant_products,
    expand_data_sums,
    simplify_data_sums,
    simplify_scalar,
)

MAX_STEPS = 80  # in one chain
MAX_EXPRESSION_NODES = 5000
MAX_RANDOM_VARIABLES = 12  # in one moment, because verifying a step enumerates their joint outcomes
_MAX_SHOWN_EXPANSION_NODES = 90
MAX_SYMPY_CALLS = 600_000  # Python calls for one rule on one integral or sum: about a second

_OPERATOR_TYPES = (Expectation, Variance, Covariance, Correlation, KLDivergence, Entropy, Integral, EvaluationBar)
# What SymPy raises for input that it does not support, and what converting an unknown function back raises.
_SYMPY_FAILURES = (
    WorkLimitError,
    TermLimitError,
    InputError,
    NotImplementedError,
    PoleError,
    RecursionError,
    BasePolynomialError,
    TypeError,
    ValueError,
)


class ValueSolver:
    """Derives values in `context`. The integrals that give single moments are collected as `lemmas`.

    `variables` maps each distribution in a divergence or an entropy to a variable that has it. Results are preferably
    written in terms of `named_quantities`. `known_values` are moments that were derived earlier.
    """

    def __init__(
        self,
        context: RuleContext,
        variables: Mapping[Node, Node] | None = None,
        *,
        named_quantities: Sequence[Node] = (),
        known_values: dict[Node, Node] | None = None,
    ) -> None:
        self.context = context
        self.lemmas: dict[Node, RewriteChain] = {}
        self._named_quantities = named_quantities
        self.known_values = {} if known_values is None else known_values
        self._information_rules = make_information_rules(variables or {})

    def derive_chain(self, subject: Node) -> RewriteChain:
        """Return the unverified derivation of `subject`, or raise `ValueNotFoundError` or `DivergenceError`."""
        chain = RewriteChain(subject)
        self._inline_operator_definitions(chain)
        self._reject_posterior_moments(chain.value)
        self._reject_large_moments(chain.value)
        rules = (
            Rule("computed_moment", _OPERATOR_TYPES, lambda _, node: self.known_values.get(node)),
            *self._information_rules,
            LOGARITHM_RULE,
            *STRUCTURAL_RULES,
            # Before a zero mean can hide a factor whose expectation does not exist.
            Rule("computed_moment", Expectation, self._apply_nonpolynomial_lemma, shows_substitution=True),
            *(() if self._is_moment_of_one_variable(subject) else (STATED_MOMENT_RULE,)),
            ELEMENT_MOMENT_RULE,
            Rule("computed_moment", Expectation, self._apply_lemma, shows_substitution=True),
            *EXPANSION_RULES,
            Rule(
                "computed_moment", Expectation, partial(self._apply_lemma, is_last_resort=True), shows_substitution=True
            ),
        )
        self._extend_chain(chain, rules)
        return self.lemmas.pop(subject, chain)

    def _reject_posterior_moments(self, subject: Node) -> None:
        """Raise `ValueNotFoundError` if `subject` conditions on anything but variables whose parameters are given."""
        model = self.context.model
        for moment in (part for part in walk(subject) if isinstance(part, Moment)):
            for condition in moment.conditions:
                distribution = model.get_distribution(condition)
                if distribution is None or model.is_random(distribution, moment.conditions):
                    remedy = "Condition on random variables, together with every variable in their distributions."
                    raise ValueNotFoundError(moment, remedy)

    def _reject_large_moments(self, subject: Node) -> None:
        """Raise `ValueNotFoundError` if a moment in `subject` depends on more than `MAX_RANDOM_VARIABLES`."""
        model = self.context.model
        for moment in (part for part in walk(subject) if isinstance(part, Moment)):
            operands = make_sum(get_operands(moment))
            count = len({*model.find_references(operands), *model.find_ancestors(operands)})
            if count > MAX_RANDOM_VARIABLES:
                remedy = (
                    f"It has {count} random variables, and the limit is {MAX_RANDOM_VARIABLES}. Use an index: x[i]."
                )
                raise ValueNotFoundError(moment, remedy)

    def _is_moment_of_one_variable(self, subject: Node) -> bool:
        """Return whether `subject` asks for the mean or variance of a variable itself, which is then integrated."""
        if not isinstance(subject, Expectation | Variance) or self.context.model.find_ancestors(subject.body):
            return False
        return make_expectation_integral(self.context, subject.body, subject.body) is not None

    def _inline_operator_definitions(self, chain: RewriteChain) -> None:
        scope = self.context.scope
        names: list[Node] = []

        def expand_symbol(part: Node) -> Node | None:
            expansion = scope.expand_definition(part)
            if expansion is None or not any(map(_is_operator, walk(scope.inline_definitions(expansion)))):
                return None
            names.append(get_indexed_base(part))
            return replace_outermost(expansion, expand_symbol)

        result = replace_outermost(chain.value, expand_symbol)
        chain.append(Rewrite("write_out_random", result, notes=tuple(dict.fromkeys(names))))

    def _extend_chain(self, chain: RewriteChain, moment_rules: Iterable[Rule] = ()) -> None:
        """Apply `moment_rules` and the integral and series rules to `chain` until no operator is left,
        then simplify.
        """
        rules = (
            *moment_rules,
            *(rule._replace(apply=partial(_apply_bounded, rule.apply)) for rule in (*INTEGRAL_RULES, *SERIES_RULES)),
        )
        try:
            while any(self._apply_rule(chain, rule) for rule in rules):
                if len(chain.rewrites) > MAX_STEPS or count_nodes(chain.value) > MAX_EXPRESSION_NODES:
                    raise TermLimitError
        except TermLimitError:
            raise ValueNotFoundError(chain.start, "Its expansion exceeds the work limit: derive it in parts.") from None
        except FalseConditionError:
            pass
        if unresolved := [part for part in walk(chain.value) if _is_operator(part)]:
            raise self._diagnose_failure(chain, unresolved[-1])
        self.simplify_result(chain)

    def _apply_rule(self, chain: RewriteChain, rule: Rule) -> bool:
        """Apply `rule` to each innermost operator of `chain.value` that it matches. Return whether there was any."""
        context = self.context
        assumption_count = len(context.assumptions)
        context.notes.clear()
        results: dict[Node, Node] = {}
        for target in dict.fromkeys(part for part in walk(chain.value) if isinstance(part, rule.node_types)):
            if not any(_is_operator(part) for child in target.get_children() for part in walk(child)):
                result = rule.apply(context, target)
                if result is not None and result != target:
                    results[target] = result
        if not results:
            return False
        substituted = context.rename_shadowed_variables(replace_outermost(chain.value, results.get))
        normalized = context.normalizer.normalize(substituted)
        # The steps of a lemma show its own conditions.
        conditions = () if rule.name == "computed_moment" else tuple(context.assumptions[assumption_count:])
        shown = substituted if rule.shows_substitution else normalized
        chain.append(Rewrite(rule.name, shown, conditions, tuple(dict.fromkeys(context.notes))))
        if rule.name != "write_out_random" and not isinstance(next(iter(results)), KLDivergence | Entropy):
            chain.append(Rewrite("tidy", normalized))
        return True

    def simplify_result(self, chain: RewriteChain) -> None:
        """Append the simplifications of `chain.value`, which must contain no operator."""
        simplifications: tuple[tuple[str, Callable[[RuleContext, Node], Node]], ...] = (
            ("constant_product", evaluate_constant_products),
            ("sum_deltas", contract_deltas),
            ("cancel_inverse", cancel_matrix_inverses),
            ("collect_sums", partial(simplify_data_sums, named_quantities=self._named_quantities)),
            ("simplify_value", simplify_scalar),
        )
        chain.append(Rewrite("tidy", self.context.normalizer.normalize(chain.value)))
        for name, simplify in simplifications:
            if result := _apply_bounded(simplify, self.context, chain.value):
                if name == "collect_sums" and result != chain.value:
                    self._show_expanded_sums(chain)
                chain.append(Rewrite(name, self.context.rename_shadowed_variables(result)))

    def _show_expanded_sums(self, chain: RewriteChain) -> None:
        expanded = self.context.normalizer.normalize(expand_data_sums(self.context, chain.value))
        if count_nodes(expanded) <= _MAX_SHOWN_EXPANSION_NODES:
            chain.append(Rewrite("expand_sums", expanded))

    def _apply_nonpolynomial_lemma(self, context: RuleContext, node: Expectation) -> Node | None:
        variables = [get_indexed_base(reference) for reference in context.model.find_references(node.body)]
        return self._apply_lemma(context, node) if math.isinf(compute_degree(node.body, variables)) else None

    def _apply_lemma(self, context: RuleContext, node: Expectation, is_last_resort: bool = False) -> Node | None:
        """Evaluate the expectation `node` of one variable of `context` by a cached lemma, or return None.

        A quadratic is left to be expanded, unless `is_last_resort`.
        """
        references = context.model.find_references(node.body, node.conditions)
        if len(references) != 1 or make_expectation_integral(context, node.body, references[0]) is None:
            return None
        [reference] = references
        is_monomial = reference in (node.body, node.body.base if isinstance(node.body, Power) else None)
        if not (is_last_resort or is_monomial or compute_degree(node.body, {get_indexed_base(reference)}) > 2):
            return None
        declaration = context.model.get_declaration(reference)
        declared = declaration[0] if declaration else reference
        lemma_subject, indices = node, {}
        if (
            isinstance(reference, Indexed) and isinstance(declared, Indexed) and is_monomial
        ):  # one lemma serves every index
            lemma_subject = Expectation(substitute(node.body, {reference: declared}), node.conditions)
            indices = dict(zip(declared.indices, reference.indices, strict=True))
            reference = declared
        if lemma_subject not in self.lemmas:
            self.lemmas[lemma_subject] = self._integrate_expectation(lemma_subject, reference)
        return substitute(self.lemmas[lemma_subject].value, indices)

    def _integrate_expectation(self, subject: Expectation, reference: Node) -> RewriteChain:
        chain = RewriteChain(subject)
        integral = make_expectation_integral(self.context, subject.body, reference)
        assert integral is not None
        chain.append(Rewrite("expectation_sum" if isinstance(integral, Sum) else "expectation_integral", integral))
        self._extend_chain(chain)
        return chain

    def _diagnose_failure(self, chain: RewriteChain, unresolved: Node) -> Exception:
        """Return the error for a `chain` in which no rule matches the operator `unresolved`."""
        context = self.context
        is_lemma = bool(chain.rewrites) and chain.rewrites[0].rule in ("expectation_sum", "expectation_integral")
        # Only the original integral is tested, because the parts of a convergent integral may diverge.
        original = chain.rewrites[0].result if is_lemma else context.scope.inline_definitions(chain.start)
        for binder in (part for part in walk(original) if isinstance(part, Integral | Sum)):
            if point := _apply_bounded(find_divergence_point, context, binder):
                normalized = binder.replace_body(context.normalizer.normalize(binder.body))
                cause = f"{quote_expression(normalized)} diverges at {quote_expression(point)}"
                if is_lemma:
                    cause = f"{quote_expression(chain.start)} does not exist, because {cause}"
                return DivergenceError(cause, "Check the limits and the parameter values.", location="formula")
        if not isinstance(unresolved, Moment):
            return ValueNotFoundError(chain.start)
        distributions = list(
            map(context.model.get_distribution, context.model.find_references(unresolved.get_children()[0]))
        )
        if len(distributions) == 1 and distributions[0] and distributions[0].name == "Moments":
            remedy = "Moments(mean, sd) determines only first and second moments. Name a distribution, such as Normal."
            return ValueNotFoundError(unresolved, remedy)
        return ValueNotFoundError(unresolved)


def _is_operator(node: Node) -> bool:
    """Return whether `node` is something that a closed form must not contain."""
    return isinstance(node, _OPERATOR_TYPES) or (isinstance(node, Sum) and node.upper == INFINITY)


def _apply_bounded(function: Callable[..., Node | None], context: RuleContext, node: Node) -> Node | None:
    """Return `function(context, node)`, or None if it exceeds the work limit or SymPy cannot handle `node`."""
    with suppress(*_SYMPY_FAILURES), limit_work(MAX_SYMPY_CALLS):
        return function(context, node)
    return None
