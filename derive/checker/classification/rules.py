"""The classification rules. Each proposes roles for a link, best first; an earlier rule outranks a later one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from derive.checker.classification.heads import (
    get_defined_symbol,
    get_head_symbol,
    is_literal,
    is_named_quantity,
    parse_definition,
    parse_entry_list,
)
from derive.checker.classification.link import Link
from derive.checker.classification.optima import iterate_equivalent_objectives
from derive.checker.classification.predicates import (
    can_define,
    expand_score,
    is_circular,
    is_computable,
    is_constrained,
    is_defined,
    is_explicit,
    is_isolated_unknown,
    is_new_name,
    is_update,
    spells_out_mean,
)
from derive.checker.classification.roles import (
    AssumptionRole,
    Basis,
    Candidate,
    ClaimRole,
    DefinitionRole,
    Goal,
    Objective,
    Remark,
    Role,
    StationarityCondition,
    Strength,
    UnresolvedDefinition,
    Update,
)
from derive.checker.conventions import follows_convention
from derive.checker.environment import Lifetime, Provenance
from derive.checker.random_variables.self_contained import is_self_contained
from derive.checker.resolution.elaboration import strip_square
from derive.checker.resolution.name_resolution import find_estimated_unknown
from derive.checker.resolution.query_builder import Reading, build_query
from derive.checker.resolution.stationarity import is_first_derivative
from derive.checker.results import Detail, make_reason
from derive.checker.source.statements import EQUALITY_SIGNS
from derive.expression.analysis import analyze_expression, get_indexed_base
from derive.expression.binders.integral import Antiderivative, Integral
from derive.expression.binders.limit import Limit
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_column
from derive.expression.extended_nodes import ARBITRARY_CONSTANT, FiniteSet, Interval, Opaque, Optimum, TupleLiteral
from derive.expression.nodes import (
    INFINITY,
    ONE,
    ZERO,
    BuiltinCall,
    Derivative,
    Differential,
    Indexed,
    Matrix,
    Mean,
    Negate,
    Node,
    Number,
    Power,
    RealSpace,
    Relation,
    Symbol,
    Transpose,
    UserCall,
    make_equation,
)
from derive.expression.probability_nodes import (
    Covariance,
    Density,
    Entropy,
    Expectation,
    KLDivergence,
    Moment,
    Probability,
    Variance,
)
from derive.expression.traversal import count_nodes, get_free_symbols, substitute
from derive.parsing.latex.ellipses import ELLIPSIS

type Roles = Iterator[Role]
type Rule = Callable[[Link], Roles]

INEQUALITY_SIGNS = ("<", "<=", ">", ">=")
_CANDIDATES_PER_RULE = 10
_MAX_SHORT_EQUATION_SIZE = 9  # nodes
_TENTATIVE = ClaimRole(Strength.TENTATIVE)
_RICH_NODES = frozenset({Sum, Product, Derivative, Limit, Integral, Antiderivative, Expectation, Variance, Covariance})


def classify_link(link: Link) -> list[Candidate]:
    """Return the possible roles of `link` by increasing cost. Only the last is not provisional."""
    candidates = []
    for rule_index, rule in enumerate(_select_rules(link)):
        for rank, proposed in enumerate(rule(link)):
            role = _restrict_to_goal(link, proposed) if link.features.is_goal else proposed
            candidates.append(Candidate(role, _CANDIDATES_PER_RULE * rule_index + rank, rule.__name__))
            if not (isinstance(role, ClaimRole) and role.is_provisional):
                return candidates
    return [*candidates, Candidate(Remark(), _CANDIDATES_PER_RULE * len(_select_rules(link)), "default")]


def _select_rules(link: Link) -> Sequence[Rule]:
    if link.statement.is_ignored:
        return (classify_ignored,)
    if not link.is_parsed:
        return (classify_unparsed,)
    if ELLIPSIS in (link.left, link.right):
        return (classify_elided_chain,)
    if link.sign == "<-":
        return (classify_update,)
    if link.sign not in EQUALITY_SIGNS:
        return (classify_proportionality, classify_condition, classify_self_contained, classify_inequality)
    common = (classify_explicit, classify_optimum, classify_update, classify_approximation, classify_constant)
    if not link.is_opening:
        return (*common, classify_trailing_name, classify_trailing_zero, classify_step)
    return (
        *common,
        classify_self_contained,
        classify_structure,
        classify_stationarity,
        classify_solution,
        classify_first_definition,
        classify_trailing_name,
        classify_derivative,
        classify_restatement,
        classify_named_quantity,
        classify_equation,
    )


def _restrict_to_goal(link: Link, role: Role) -> Role:
    """Return `role` restricted so that `link`, a theorem's conclusion, may be verified but is never a premise."""
    if isinstance(role, ClaimRole) and role.strength is not Strength.UNSUPPORTED:
        return replace(role, sequel=None)
    if (
        link.sign in EQUALITY_SIGNS
        and link.sign != ":="
        and link.is_parsed
        and not isinstance(role, Remark | Objective)
    ):
        return role if isinstance(role, ClaimRole) else Goal(link.left)
    return role


def _get_lifetime(link: Link) -> Lifetime:
    if link.statement.is_assumed:
        return Lifetime.TOPIC
    return Lifetime.PARAGRAPH if link.features.is_conditional else Lifetime.DOCUMENT


def _make_definition(link: Link, is_value: bool = False) -> DefinitionRole:
    is_case = is_literal(link.right) and link.features.is_case and link.features.is_inline
    is_index = follows_convention(link.left, "strict_indices") and is_literal(link.right)
    lifetime = Lifetime.CASE if is_index or (is_case and not link.features.is_conditional) else _get_lifetime(link)
    return DefinitionRole((link.relation,), lifetime, is_value, next(iter(link.right_side.alternatives), None))


def _make_assumption(link: Link) -> AssumptionRole:
    return AssumptionRole((link.relation,), _get_lifetime(link))


def _leave_unchecked(key: str, **details: Detail) -> ClaimRole:
    return ClaimRole(Strength.UNSUPPORTED, reason=make_reason(key, **details))


def _is_supposed(link: Link) -> bool:
    features = link.features
    if features.is_universal and not features.is_hypothetical and not link.statement.is_assumed:
        return False
    return features.is_assumed or (features.is_hypothetical and features.is_inline and not features.is_consequence)


def classify_ignored(link: Link) -> Roles:
    """The relation of `link` follows a `derive: ignore` comment."""
    yield Remark("ignored")


def classify_elided_chain(link: Link) -> Roles:
    """Yield an unresolved definition for the symbols of `link`, which is part of a chain a_1 = ... = a_k."""
    symbols = (get_head_symbol(side) for side in (link.left, link.right) if side != ELLIPSIS)
    yield UnresolvedDefinition(tuple(filter(None, symbols)))


def classify_unparsed(link: Link) -> Roles:
    """A side of `link` is malformed: it leaves a name unresolved, or is an unchecked claim."""
    left, chain = link.chain.last.node, link.chain
    symbol = get_defined_symbol(link.environment, left) if left and link.is_opening else None
    if link.sign not in EQUALITY_SIGNS or link.sign == "approx" or not (left or chain.last.error):
        yield Remark("unparsed")
    elif left and symbol and not is_defined(link.environment, left):
        is_column = symbol in link.environment.usage.row_forms and not isinstance(left, Indexed)
        yield UnresolvedDefinition(() if is_column else (symbol,))  # y = {y_1, ..., y_n} says nothing new
    elif link.is_opening and (_is_supposed(link) or link.sign != "="):
        yield UnresolvedDefinition(tuple(get_free_symbols(left or link.right_side.node or ONE)))
    else:
        yield _leave_unchecked("obstacle", cause=link.right_side.error if left else chain.last.error)


def classify_explicit(link: Link) -> Roles:
    """`link` is the equation of `derive check -e`, which is a claim whatever its form."""
    if link.statement.is_asserted and link.sign != "approx" and not isinstance(link.right, Optimum):
        yield ClaimRole(Strength.EXPLICIT, Basis.PREMISES)


def classify_optimum(link: Link) -> Roles:
    """A side of `link` is a minimum or maximum: an objective, or a claim about two objectives."""
    match link.left, link.right:
        case Optimum() as left, Optimum() as right:
            have_same_variables = left.variables == right.variables or not (left.variables and right.variables)
            is_comparable = left.kind == right.kind and have_same_variables
            reading = Reading(left.body, right.body) if is_comparable else None
            if reading:
                yield replace(_TENTATIVE, reading=reading, sequel=Objective(right))
            for ratios in iterate_equivalent_objectives(left, right):
                yield ClaimRole(
                    Strength.TENTATIVE, reason=make_reason("monotone"), reading=ratios, sequel=Objective(right)
                )
            yield replace(_leave_unchecked("optimisation"), sequel=Objective(right))
        case left, Optimum() as problem if link.is_opening and (
            isinstance(left, TupleLiteral) or get_head_symbol(left)
        ):
            yield Objective(problem)
        case Optimum(_, Symbol() | UserCall()) as problem, _ if link.is_opening:  # max W(α) = ...
            yield Objective(problem)
        case (Optimum() as problem, _) | (_, Optimum() as problem):
            yield replace(_leave_unchecked("optimisation"), sequel=Objective(problem))


def classify_update(link: Link) -> Roles:
    """`link` assigns a new value to a parameter."""
    if link.sign == "<-" or (link.is_opening and is_update(link)):
        yield Update(link.left if isinstance(link.left, Symbol) else None)


def classify_approximation(link: Link) -> Roles:
    """Yield the roles of the approximation `link`. It is a claim only if it states a rounded number."""
    if any(follows_convention(function, "orders") for function in analyze_expression(link.relation).user_functions):
        yield _TENTATIVE
        yield Remark("approximation")
    if link.sign != "approx":
        return
    environment, left, right = link.environment, link.left, link.right
    record = environment.definitions.get(left) if isinstance(left, Symbol) else None
    is_definable = (
        record.is_value if record else get_defined_symbol(environment, left) and not is_defined(environment, left)
    )
    if link.is_opening and is_literal(right) and is_definable and not is_isolated_unknown(link, left):
        yield _make_definition(link)
    elif not link.claim.right_inputs and (is_literal(right) or analyze_expression(right).decimals):
        magnitude = right.operand if isinstance(right, Negate) else right
        reading = Reading(left, substitute(right, {magnitude: _mark_as_rounded(magnitude)}))
        if link.claim.left_inputs:
            yield ClaimRole(Strength.TENTATIVE, Basis.PREMISES, reading=reading)
        elif isinstance(magnitude, Number | Matrix | TupleLiteral) and magnitude != ZERO:
            yield ClaimRole(Strength.ASSERTED, reading=reading)
        else:
            yield replace(_leave_unchecked("approximate"), reading=reading)
    yield Remark("approximation")


def _mark_as_rounded(node: Node) -> Node:
    """Return the integer `node` as a literal that is rounded at its last nonzero digit."""
    if not isinstance(node, Number) or node.literal:
        return node
    digits = str(node.value)
    significant = digits.rstrip("0")
    return Number(node.value, f"{significant}e{len(digits) - len(significant)}" if node.value else "0")


def _get_head_arguments(link: Link) -> tuple[Node, ...]:
    match link.chain.head.node:
        case UserCall(_, arguments) | BuiltinCall("log", (UserCall(_, arguments),)):
            return arguments
        case Probability(events) | BuiltinCall("log", (Probability(events),)):
            return tuple(event for event in events if isinstance(event, Symbol))
    return ()


def classify_constant(link: Link) -> Roles:
    """Yield the roles of a `link` with `+ const`, whose sides have equal derivatives in the chain head's arguments."""
    if ARBITRARY_CONSTANT not in get_free_symbols(link.right):
        return
    if (
        link.is_opening
        and not is_defined(link.environment, link.left)
        and not is_literal(link.left)
        and isinstance(link.left, Symbol | UserCall)
    ):
        return
    if not (arguments := _get_head_arguments(link)):
        yield _leave_unchecked("undefined", name=ARBITRARY_CONSTANT)
        return
    sides = (substitute(side, {ARBITRARY_CONSTANT: ZERO}) for side in (link.left, link.right))
    variable = arguments[0] if len(arguments) == 1 else make_column(arguments)
    left, right = (Derivative(side, (variable,)) for side in sides)
    strength = Strength.ASSERTED if len(arguments) == 1 else Strength.UNSUPPORTED
    yield ClaimRole(strength, reason=make_reason("up_to_constant"), reading=Reading(left, right))


def classify_proportionality(link: Link) -> Roles:
    """`link` is a proportionality in the arguments of the head of its chain."""
    if link.sign != "propto":
        return
    left = link.claim.query.left
    arguments = (left.point,) if isinstance(left, Density) else _get_head_arguments(link)
    reading = Reading(link.left, link.right, "propto", unknowns=arguments)
    if is_self_contained(link.claim.query) and not _is_supposed(link):
        yield ClaimRole(Strength.ASSERTED, reading=reading)
    elif arguments:
        is_step = link.chain.head is not link.chain.last or is_defined(link.environment, link.left)
        yield ClaimRole(Strength.PROBABLE if is_step else Strength.TENTATIVE, reading=reading)
    yield Remark("proportionality")


def classify_condition(link: Link) -> Roles:
    """Yield the roles of `link` if it is a membership, a shape or an assumed inequality."""
    if link.sign in ("~", "perp"):
        yield AssumptionRole(())  # `extract_random_facts` reads it
        return
    features, sign, right = link.features, link.sign, link.right
    left = (link.chain.head.node or link.left) if sign == "in" else link.left
    if sign == "in":
        if not isinstance(right, RealSpace | FiniteSet | Interval) or ELLIPSIS in right.get_children():
            yield Remark("membership")
            return
    elif sign not in (*INEQUALITY_SIGNS, "!=") or link.statement.is_asserted or not _is_restriction(link):
        return
    subjects = (left, *link.listed_operands) if left is link.chain.head.node else (left,)
    is_case = features.is_case and not isinstance(right, RealSpace)
    lifetime = Lifetime.CASE if is_case and not features.is_in_theorem else Lifetime.DOCUMENT
    if link.statement.is_assumed:
        lifetime = Lifetime.TOPIC
    yield AssumptionRole(tuple(Relation(subject, sign, right) for subject in subjects), lifetime, features.is_universal)


def _is_restriction(link: Link) -> bool:
    sides = (link.left, link.right)
    summary = analyze_expression(link.relation)
    if link.chain.has_equality or summary.has_derivative_or_limit or summary.user_functions:
        return False
    if sum(follows_convention(side, "strict_indices") for side in sides) == 1 and link.sign != "!=":
        return False  # the range of an index
    is_bound = any(isinstance(strip_square(side), Symbol | Indexed) for side in sides)
    if link.sign == "!=":
        return is_bound or any(map(is_literal, sides))
    is_simple = is_bound and (link.features.is_inline or all(count_nodes(side) <= 5 for side in sides))
    return is_simple or link.features.is_assumed or (link.features.is_case and link.features.is_inline)


def classify_inequality(link: Link) -> Roles:
    """An inequality `link` that restricts no symbol is a claim, or a condition in passing."""
    if link.sign not in INEQUALITY_SIGNS:
        return
    features = link.features
    if link.statement.is_asserted:
        yield ClaimRole(Strength.EXPLICIT)
    elif _is_supposed(link) or features.is_hypothetical or INFINITY in (link.left, link.right):
        yield Remark("condition")
    elif (link.claim.left_inputs == link.claim.right_inputs and (features.is_universal or not link.claim.inputs)) or (
        features.is_universal and is_literal(link.right) and not link.claim.undefined_functions
    ):
        yield ClaimRole(Strength.ASSERTED)
    else:
        yield _TENTATIVE
        is_step = link.chain.has_equality or link.chain.has_claim or link.statement.sides[0] is None
        yield _leave_unchecked("inequality") if is_step and not features.is_inline else Remark("condition")


def classify_self_contained(link: Link) -> Roles:
    """Yield a claim role if `link` relates moments, densities or integrals whose terms are all determined."""
    environment, features = link.environment, link.features
    if get_head_symbol(link.left) in environment.definitions:
        return
    may_be_condition = environment.optimization.is_solving or (features.has_consequence and not features.has_words)
    may_be_condition |= all(isinstance(side, Moment | Probability | Entropy) for side in (link.left, link.right))
    may_be_condition |= features.is_consequence and environment.previous_equation is not None
    may_be_condition |= isinstance(link.left, Moment) and link.right in environment.definitions  # E[X] = λ = Var(X)
    is_supposed = _is_supposed(link) or link.features.is_hypothetical
    if link.sign in ("=", *INEQUALITY_SIGNS) and not is_supposed and is_self_contained(link.claim.query):
        yield ClaimRole(Strength.PROBABLE, has_fallback=True) if may_be_condition else ClaimRole(Strength.ASSERTED)


def classify_structure(link: Link) -> Roles:
    """Yield the roles of `link` if it only states a shape, a tuple of values, a symmetry or a case of two indices."""
    left, right = link.left, link.right
    if shape := parse_entry_list(left, right):
        yield AssumptionRole((Relation(left, "in", RealSpace(shape)),))
    elif follows_convention(left, "indices") and (follows_convention(right, "indices") or right == Symbol("y")):
        yield AssumptionRole((link.relation,), Lifetime.CASE)
    elif isinstance(left, Symbol) and right == Transpose(left):
        yield _TENTATIVE
        yield _make_assumption(link)
    elif isinstance(left, TupleLiteral) and isinstance(right, TupleLiteral):
        symbols, values = left.column.get_children(), right.column.get_children()
        is_assignment = len(symbols) == len(values) and all(isinstance(symbol, Symbol) for symbol in symbols)
        if is_assignment and not link.environment.optimization.is_solving:
            yield DefinitionRole(tuple(map(make_equation, symbols, values, strict=True)), _get_lifetime(link))


def classify_stationarity(link: Link) -> Roles:
    """`link` sets a first derivative to zero, unless that is zero everywhere."""
    environment = link.environment
    for side, other in ((link.left, link.right), (link.right, link.left)):
        if other == ZERO and is_first_derivative(derivative := expand_score(environment, side)):
            if not link.claim.inputs and not link.features.is_assumed:
                yield ClaimRole(Strength.ASSERTED)
            elif not link.claim.unrelated_derivatives or _is_independent_variable(link):
                yield _TENTATIVE
            yield StationarityCondition(derivative)


def _is_independent_variable(link: Link) -> bool:
    """Return whether `link` is like ∂b/∂w = 0, where b is an input of the definitions."""
    operand = link.claim.unrelated_derivatives[0].body
    symbols = set(analyze_expression(operand).symbols)
    return not link.environment.optimization.is_solving and not symbols.isdisjoint(
        link.environment.get_symbols_in_use()
    )


def classify_solution(link: Link) -> Roles:
    """Yield the roles of `link` if its left side is an isolated unknown: a stationary solution, or an assignment."""
    if link.sign == ":=" or not is_isolated_unknown(link, link.left):
        return
    features, state = link.features, link.environment.optimization
    is_announced = state.is_solving or features.is_consequence or features.is_estimate
    definition = _make_definition(link, is_value=True)
    is_value = is_literal(link.right) and (features.is_assumed or not is_announced)
    if not is_value and is_computable(link.environment, link.right):
        is_unknown = get_indexed_base(strip_square(link.left)) in link.problem.unknowns
        is_answer = state.is_solving or (is_announced and bool(state.derivatives))
        is_redefined = features.is_definition and not features.is_consequence and bool(state.used_premises)
        is_aside = features.is_inline and count_nodes(link.right) < 3 and not features.is_consequence
        strength = Strength.ASSERTED if is_answer and not (is_redefined or is_aside) else Strength.TENTATIVE
        yield ClaimRole(strength, Basis.STATIONARITY, sequel=None if is_unknown else definition)
    yield definition


def classify_first_definition(link: Link) -> Roles:
    """The left side of `link` can be defined and has no meaning yet."""
    environment, left, right = link.environment, link.left, link.right
    if link.sign == "=:" or not can_define(environment, left, right):
        return
    if link.sign != ":=" and is_defined(environment, left):
        return
    if _is_reserved(left):
        return
    if spells_out_mean(left, right):
        yield _TENTATIVE  # if it is the usual mean, there is nothing to record
    symbol = get_indexed_base(strip_square(left))
    is_recurrence = isinstance(left, Indexed) and symbol in get_free_symbols(right)
    if link.sign == "=" and isinstance(symbol, Symbol) and not is_recurrence:
        yield from _classify_isolated_symbol(link, symbol)
    yield _make_definition(link)


def _classify_isolated_symbol(link: Link, symbol: Symbol) -> Roles:
    """Yield the roles of `link`, whose isolated `symbol` occurs in earlier lines and may have been solved for."""
    environment, right, features = link.environment, link.right, link.features
    if is_circular(environment, symbol, right):
        is_inverse = not analyze_expression(right).node_types & {Sum, Mean} and not features.is_assumed
        yield ClaimRole(Strength.PROBABLE, has_fallback=not features.is_consequence) if is_inverse else _TENTATIVE
        yield _make_assumption(link)
    if not is_explicit(environment, right):
        return
    if (
        symbol.accent == "hat"
        and features.is_estimate
        and not features.is_hypothetical
        and _has_objective(link, symbol)
    ):
        yield ClaimRole(Strength.PROBABLE, Basis.STATIONARITY, sequel=_make_definition(link, is_value=True))
    if is_constrained(environment, symbol) and (
        features.is_consequence or not (features.is_assumed or features.is_definition)
    ):
        sequel = _make_definition(link) if is_literal(right) else None
        yield ClaimRole(_get_consequence_strength(link), Basis.PREMISES, sequel=sequel, has_fallback=True)


def _is_reserved(node: Node) -> bool:
    return isinstance(node, UserCall) and follows_convention(node.function, "reserved")


def _has_objective(link: Link, estimate: Symbol) -> bool:
    return not link.features.is_goal and find_estimated_unknown(estimate, link.problem.unknowns) is not None


def _get_consequence_strength(link: Link) -> Strength:
    """Return how surely `link` is offered as a consequence of the equation before it."""
    features, previous = link.features, link.environment.previous_equation
    if previous is None or _is_supposed(link) or not (features.is_consequence or not features.has_words):
        return Strength.TENTATIVE
    earlier = build_query(link.environment, Reading(previous.expression.left, previous.expression.right))
    if link.claim.inputs != earlier.inputs:
        return Strength.TENTATIVE
    is_derived = features.is_consequence or previous.provenance is Provenance.STATED
    return Strength.PROBABLE if is_derived else Strength.TENTATIVE


def classify_trailing_name(link: Link) -> Roles:
    """Yield a definition if the right side of `link` introduces a name: g in `... = g`, or b in `w = b = 0`."""
    environment, left, right = link.environment, link.left, link.right
    if link.is_opening and link.sign != "=:":
        is_claim = is_first_derivative(left) or is_isolated_unknown(link, right)
        if is_claim or (is_defined(environment, left) and not isinstance(left, UserCall)):
            return
    if link.sign == "=:" or is_new_name(link):
        if analyze_expression(left).node_types & {Integral, Limit, Expectation, Variance} and not is_literal(left):
            yield _TENTATIVE
        yield DefinitionRole((make_equation(right, left),), _get_lifetime(link))
    elif (
        link.chain.defined_symbol
        and is_literal(right)
        and isinstance(left, Symbol)
        and not is_defined(environment, left)
    ):
        yield _make_definition(link)


def classify_derivative(link: Link) -> Roles:
    """`link` gives the value of a derivative."""
    left_summary, right_summary = analyze_expression(link.left), analyze_expression(link.right)
    is_evaluated = left_summary.has_derivative_or_limit and not right_summary.has_derivative_or_limit
    if not (isinstance(link.left, Derivative) or is_first_derivative(link.left) or is_evaluated):
        return
    if _is_supposed(link) and (link.claim.unrelated_derivatives or not link.claim.right_inputs):
        yield _TENTATIVE
        yield _make_assumption(link)
    if link.claim.unrelated_derivatives and not analyze_expression(link.right).has_derivative_or_limit:
        yield ClaimRole(Strength.ASSERTED, has_fallback=not link.features.is_consequence)
        yield _make_assumption(link)  # it says how the operand depends on the variable
    yield ClaimRole(Strength.ASSERTED)


def classify_restatement(link: Link) -> Roles:
    """Yield the roles of `link` if its left side is already defined: a claim about it, or a redefinition."""
    environment, features = link.environment, link.features
    new = parse_definition(environment, link.left, link.right)
    if new is None or not is_defined(environment, link.left):
        return
    record = environment.definitions.get(new.definition.symbol)
    is_announced = features.is_definition or features.is_hypothetical or link.sign == "≡"
    if record is None:
        is_count = follows_convention(link.left, "row_counts") and is_literal(link.right)
        if is_count or (is_announced and link.claim.right_inputs):
            yield _TENTATIVE
            yield _make_definition(link)
        return
    if record.is_value and is_isolated_unknown(link, link.left):
        return
    old, definition = record.definition, new.definition
    has_new_signature = len(definition.indices) != len(old.indices) or (
        bool(old.arguments and definition.arguments) and len(definition.arguments) != len(old.arguments)
    )
    is_aside = (features.is_inline or features.has_words) and not (features.is_consequence or features.is_asserted)
    is_stale = record.is_value or environment.is_inherited(record)
    if is_literal(link.right) and not link.claim.left_inputs and not (record.is_value or is_announced or is_stale):
        yield ClaimRole(Strength.ASSERTED)
    elif has_new_signature or is_announced or is_stale or is_aside or is_literal(link.right):
        yield _TENTATIVE
    else:
        yield ClaimRole(Strength.PROBABLE, has_fallback=bool(link.claim.right_inputs - link.claim.left_inputs))
    is_point_value = bool(old.arguments) and not features.is_definition
    if is_literal(link.right) and link.claim.left_inputs and (is_point_value or not (is_announced or is_stale)):
        yield _make_assumption(link)
    yield _make_definition(link)


def classify_named_quantity(link: Link) -> Roles:
    """Yield the roles of `link` if its left side is like p(y | x) or E[X]: an assumption, unless it is derivable."""
    left, claim = link.left, link.claim
    if isinstance(left, Differential) and Differential not in analyze_expression(link.right).node_types:
        yield _make_assumption(link)
    if not is_named_quantity(left) or is_defined(link.environment, left):
        return
    is_restated = left in link.environment.equivalences or left in link.environment.goals
    if _is_supposed(link) or link.sign != "=":
        yield _TENTATIVE
        yield _make_assumption(link)
    elif isinstance(left, Probability | Opaque | KLDivergence | Entropy | Moment) or claim.undefined_functions:
        yield _TENTATIVE
        is_moment_value = isinstance(left, Moment) and claim.right_inputs <= claim.left_inputs
        is_derived = link.features.is_consequence and (is_restated or is_moment_value)
        yield _leave_unchecked("taken_as_given") if is_derived or _is_reserved(left) else _make_assumption(link)


def classify_equation(link: Link) -> Roles:
    """Yield the roles of any other equation `link`: an identity, a consequence of earlier equations, or a premise."""
    claim, features, state = link.claim, link.features, link.environment.optimization
    is_supposed = _is_supposed(link)
    if not claim.inputs and not (is_supposed and claim.records):
        yield ClaimRole(Strength.ASSERTED)
    elif state.is_solving and link.mentions_unknown and not is_defined(link.environment, link.left):
        is_first = not state.used_premises and not features.is_inline
        if features.is_consequence or is_first or not is_supposed:
            yield ClaimRole(Strength.ASSERTED, Basis.STATIONARITY)
    if (strength := _get_consequence_strength(link)) is not Strength.TENTATIVE:
        yield ClaimRole(strength, Basis.PREMISES)
    if not is_supposed and (identity_strength := _get_identity_strength(link)):
        yield ClaimRole(identity_strength, has_fallback=claim.left_inputs != claim.right_inputs)
    if (
        features.is_justification
        and claim.right_inputs == claim.left_inputs
        and Sum in claim.left_summary.node_types
        and Sum not in analyze_expression(link.right).node_types
        and not claim.summary.indices
    ):  # a closed form
        yield ClaimRole(Strength.ASSERTED, has_fallback=True)
    yield ClaimRole(Strength.TENTATIVE, Basis.PREMISES)
    is_opaque = Opaque in claim.summary.node_types
    has_source = (
        bool(link.environment.previous_equation or claim.records) or len(claim.right_inputs - claim.left_inputs) < 2
    )
    is_announced = (features.is_consequence or features.is_asserted) and has_source
    is_derived = is_opaque or is_announced or claim.left_inputs == claim.right_inputs
    if (
        is_supposed
        or features.is_hypothetical
        or not is_derived
        or (features.is_inline and not features.is_consequence)
    ):
        yield _make_assumption(link)
    yield _leave_unchecked("taken_as_given")


def _get_identity_strength(link: Link) -> Strength | None:
    """Return the strength of the evidence that `link` is an identity and not an equation to solve, or None."""
    claim, features = link.claim, link.features
    left, right, summary = claim.left_inputs, claim.right_inputs, claim.left_summary
    if (
        isinstance(link.left.operand if isinstance(link.left, Transpose) else link.left, Symbol)
        and not summary.definitions
    ):
        return None
    if link.right in link.left.get_children() and isinstance(link.left, Power):  # I² = I says that I is idempotent
        return None
    if not right:
        return Strength.ASSERTED if summary.definitions or summary.node_types & {Integral, Limit} else None
    if right - left:
        is_known = right - left <= link.environment.get_symbols_in_use()
        return Strength.PROBABLE if summary.definitions and is_known and left <= right else None
    if any(symbol.accent in ("hat", "star") and symbol.text not in ("y", "p") for symbol in left):
        return Strength.PROBABLE if left == right and not summary.definitions else None
    if summary.definitions or summary.node_types & _RICH_NODES:
        return Strength.ASSERTED
    is_solved_next = features.next_subject in left or (
        len(left) == 1 and features.has_consequence and not summary.builtin_names
    )
    if left != right or is_solved_next:
        return None
    is_long = len(left) > 1 and count_nodes(link.relation) > _MAX_SHORT_EQUATION_SIZE
    is_identity = not features.is_inline or features.is_asserted or is_long or bool(summary.builtin_names)
    return Strength.ASSERTED if is_identity else None


def classify_trailing_zero(link: Link) -> Roles:
    """`link` ends the chain of a first derivative with zero."""
    head = link.chain.head.node
    if head is not None and link.right == ZERO and is_first_derivative(head) and link.claim.left_inputs:
        yield _TENTATIVE
        yield StationarityCondition(head)


def classify_step(link: Link) -> Roles:
    """`link` is a later sign of a chain, and so a claim about the side before it."""
    if all(isinstance(side, Symbol | Indexed) for side in (link.left, link.right)) and not link.claim.records:
        yield _TENTATIVE
        yield _make_assumption(link)  # a = b = c, among plain symbols
    if (
        link.sign in (":=", "≡") or (link.features.is_assumed and link.features.is_inline and is_literal(link.right))
    ) and link.claim.left_inputs:
        yield _TENTATIVE
        yield _make_assumption(link)
    yield ClaimRole(Strength.ASSERTED)
