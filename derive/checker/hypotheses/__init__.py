"""The registry of hypotheses."""

from derive.checker.hypotheses import conventions, notation, premises
from derive.checker.hypotheses.base import Hypothesis, HypothesisKind

_NOTATION, _CONVENTION = HypothesisKind.NOTATION, HypothesisKind.CONVENTION
_PREMISE, _UNSTATED = HypothesisKind.PREMISE, HypothesisKind.UNSTATED

# Each `PREMISE` applies to the claim as stated. The other kinds apply to each complete interpretation, and
# each `CONVENTION` also to those with rewrites.
HYPOTHESES = (
    Hypothesis("identity", _PREMISE, 0, premises.omit_definitions),
    Hypothesis("definitions", _PREMISE, 1, premises.omit_conditions),
    Hypothesis("stated", _PREMISE, 2, premises.keep_stated),
    Hypothesis("earlier_side", _PREMISE, 4, premises.skip_unconfirmed_step),
    Hypothesis("direct_definitions", _PREMISE, 5, premises.hide_indirect_definitions),
    Hypothesis("no_facts", _PREMISE, 5, premises.omit_environment),
    Hypothesis("equivalences", _PREMISE, 6, premises.apply_equivalences),
    Hypothesis("current_definitions", _PREMISE, 7, premises.hide_stale_definitions),
    Hypothesis("fixed_arguments", _PREMISE, 7, premises.hold_arguments_fixed),
    Hypothesis("premises", _PREMISE, 8, premises.assume_premises),
    Hypothesis("congruence", _NOTATION, 1, notation.compare_by_congruence),
    Hypothesis("layout", _NOTATION, 1, notation.choose_layout, keeps_inputs=True),
    Hypothesis("abstract_derivatives", _NOTATION, 1, notation.abstract_derivatives),
    Hypothesis("alternative_parse", _NOTATION, 2, notation.choose_alternative_parse),
    Hypothesis("product_scope", _CONVENTION, 2, notation.narrow_products, keeps_inputs=True),
    Hypothesis("columns", _CONVENTION, 2, notation.read_vectors_as_columns, keeps_inputs=True),
    Hypothesis("undeclared_shapes", _NOTATION, 3, notation.ignore_declared_shapes),
    Hypothesis("elementwise_functions", _NOTATION, 4, notation.broadcast_functions),
    Hypothesis("one_solution", _NOTATION, 4, premises.verify_converse),
    Hypothesis("positive_letters", _CONVENTION, 2, conventions.assume_positive_letters),
    Hypothesis("symmetric_letters", _CONVENTION, 2, conventions.assume_symmetric_letters, keeps_inputs=True),
    Hypothesis("total_count", _CONVENTION, 2, conventions.assume_total_count),
    Hypothesis("named_functions", _CONVENTION, 2, conventions.assume_named_functions),
    Hypothesis("normalized_densities", _CONVENTION, 1, conventions.assume_normalized_densities),
    Hypothesis("support", _CONVENTION, 4, conventions.restrict_to_support),
    Hypothesis("distinct_indices", _CONVENTION, 4, conventions.assume_distinct_indices, keeps_inputs=True),
    Hypothesis("expired_facts", _UNSTATED, 20, conventions.require_expired_facts),
    Hypothesis("symmetry", _UNSTATED, 20, conventions.require_symmetry, keeps_inputs=True),
    Hypothesis("elementwise_products", _UNSTATED, 20, conventions.require_elementwise_products, keeps_inputs=True),
    Hypothesis("positive_inputs", _UNSTATED, 20, conventions.require_positive_inputs, keeps_inputs=True),
    Hypothesis("integers", _UNSTATED, 20, conventions.require_integers, keeps_inputs=True),
    Hypothesis("loose_rounding", _UNSTATED, 20, conventions.require_loose_rounding),
    Hypothesis("logarithm_base", _UNSTATED, 20, conventions.require_logarithm_base),
    Hypothesis("class_labels", _UNSTATED, 20, conventions.require_class_labels, keeps_inputs=True),
    Hypothesis("fixed_history", _UNSTATED, 20, conventions.require_fixed_history),
)
