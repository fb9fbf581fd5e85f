"""Finds the random variables that a section declares, in formulas and in English or Chinese prose.

The result is a list of relations in the form that `verification.numeric.probability.declarations` describes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from derive.checker.prose.cues import SENTENCE_END, has_cue
from derive.checker.random_variables import families
from derive.checker.source.statements import Statement
from derive.expression.analysis import get_base_symbol, get_indexed_base
from derive.expression.extended_nodes import Opaque, TupleLiteral, VectorComprehension
from derive.expression.nodes import (
    ONE,
    UNSPECIFIED,
    ZERO,
    Cases,
    Constant,
    Indexed,
    Node,
    Quotient,
    Relation,
    Symbol,
    UserCall,
    make_call,
)
from derive.expression.probability_nodes import Density, Distribution, Expectation, Moment, Probability, Variance
from derive.expression.scope import Scope
from derive.expression.traversal import find_nodes, get_free_symbols, transform
from derive.parsing.latex.ellipses import ELLIPSIS
from derive.verification.numeric.probability.declarations import (
    ARBITRARY,
    CONSTANT,
    MOMENTS,
    UNRECOGNIZED,
    VECTOR_MOMENTS,
    GuessedDistribution,
    get_variable,
)
from derive.verification.query import Query
from derive.verification.verifier import verify

# In the marked text, ¤ is a formula that may name a variable, and § is any other.
_MARKERS_TO_SPACES = str.maketrans("¤§", "  ")  # for prose that has these characters itself
_LIST = re.compile(r"¤(?:\s*(?:,\s*and|and|[,，、和与及])?\s*¤)*")
_IID = r"\bi\.?\s?i\.?\s?d\b\.?|independent(?:ly)?,? (?:and )?identically|random sample|独立同分布|随机样本"
_INDEPENDENT = re.compile(
    rf"(?P<iid>{_IID})|(?<!linearly )\bindependen(?:t(?:ly)?|ce)\b(?! variable)"
    r"|\buncorrelated|(?<!线性)独立(?!变量)|不相关"
)
_CONDITIONAL = re.compile(r"condition(?:al|ed)|(?<=¤ )given|(?<=nt )given|条件独立|给定")
_CONDITIONAL_WINDOW = 30  # characters
_GIVEN = re.compile(r"(?:given|condition\w* on|给定)\s*$")
_PARTNER = re.compile(r"\s*(?:of|from|with|于)\s*(?:the [a-z ]{0,20})?(?=¤)")
_RANDOM = re.compile(r"\brandom (?:variable|vector|matri[xc]e?)s?|\br\.v\.s?|随机(?:变量|向量|矩阵)")
_CONSTANT = re.compile(r"\b(?:constant|fixed|deterministic|non-?random)s?\b|常数|常量|常向量|常矩阵")
_APPOSITION = re.compile(
    r"(?:\s*(?:random|variables?|vectors?|matri[xc]e?s?|scalars?|samples?|的?随机变量|矩阵|向量|§))*\s*(?=¤)"
)
_LINK = r"\s*(?:of|is|equal to|为|是|均为)?\s*"
_VALUE = r"(?P<value>[¤§]|zero|one|\b[01]\b|零)"
_PARAMETERS = {
    "mean": re.compile(
        rf"(?:\bmean(?: vector)?|expected value|expectation|均值|期望){_LINK}{_VALUE}|zero[- ]mean|零均值"
    ),
    "variance": re.compile(rf"(?:\bvariance|(?<!协)方差){_LINK}{_VALUE}|unit[- ]variance"),
    "sd": re.compile(rf"(?:standard deviation|标准差){_LINK}{_VALUE}"),
    "covariance": re.compile(rf"(?:\bcovariance(?: matrix)?|协方差(?:矩阵)?){_LINK}{_VALUE}"),
    "rate": re.compile(rf"(?:\brate(?: parameter)?|速率(?:参数)?){_LINK}{_VALUE}"),
    "scale": re.compile(rf"(?:\bscale(?: parameter)?|尺度(?:参数)?){_LINK}{_VALUE}"),
    "parameter": re.compile(rf"(?:\bparameter|probability|参数){_LINK}{_VALUE}"),
}
_STATES_PARAMETERS = re.compile(r"\b(?:with|ha(?:s|ve|ving))\b|zero[- ]mean|[均方期参]")
_FAMILY = re.compile(
    r"(?P<standard>standard (?:normal|gaussian)|标准正态)|(?P<Normal>\bnormal(?:ly)?\b|gaussian|正态|高斯)"
    r"|(?P<Poisson>poisson|泊松)|(?P<Bernoulli>bernoulli|伯努利)|(?P<Exponential>exponential|指数分布)"
)
_DISTRIBUTED = re.compile(r"\bfollow(?:s|ing)? an?\b|\bdistributed\b|\bdistribution\b|random variable|服从")
_FUNCTION = re.compile(r"\b(?:cdf|pdf|cumulative|quantile|density function|distribution function)\b|密度函数|分布函数")
_SIZE_SUFFIX = re.compile(
    r"\s*-?\s*(?:dim|维|[个次]|(?:independent|identical|i\.?i\.?d)\b(?=[^.¤§]*\b(?:trials|draws)))"
)
_PREMISE = re.compile(r"\b(?:let|with|where|suppos\w+|assum\w+|if|given|such that)\b|设|其中|且|若|已知|满足")
_WORD_VALUES = {"zero": ZERO, "0": ZERO, "零": ZERO, "one": ONE, "1": ONE}
_FIRST_INDEX, _SECOND_INDEX = Symbol("i"), Symbol("j")
_DENSITY_SEARCH_SPAN = 8  # statements after a declaration
_SPECIFICITY = {ARBITRARY: 0, CONSTANT: 0, UNRECOGNIZED: 1, MOMENTS: 2, VECTOR_MOMENTS: 2}  # a named family has 3


def extract_random_facts(statements: Sequence[Statement]) -> Mapping[int, Sequence[Relation]]:
    """Return the distributions and independence relations that `statements`, one section, declare, by index."""
    return _SectionReader(statements).read_facts() if statements else {}


@dataclass(frozen=True)
class _Subject:
    """The variables that one list of formulas names. A sequence X_1, ..., X_n is the one family X_i."""

    variables: tuple[Node, ...]
    start: int  # offsets in the marked text
    end: int


class _SectionReader:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self._statements = statements
        self._index_by_offset: dict[int, int] = {}
        parts = []
        offset = 0
        for index, statement in enumerate(statements):
            offset += len(statement.before)
            self._index_by_offset[offset] = index
            offset += 1
            parts += [statement.before.translate(_MARKERS_TO_SPACES), "¤" if _list_variables(statement) else "§"]
        self._text = "".join(parts) + statements[-1].after.translate(_MARKERS_TO_SPACES)
        self._facts: dict[int, list[Relation]] = defaultdict(list)
        self._distributions: dict[Node, Distribution] = {}

    def read_facts(self) -> Mapping[int, Sequence[Relation]]:
        """Return the facts of the section, by the index of the statement from which each holds."""
        start = 0
        for end in (*(match.end() for match in SENTENCE_END.finditer(self._text)), len(self._text)):
            self._read_sentence(start, end)
            start = end
        return self._facts

    def _read_sentence(self, start: int, end: int) -> None:
        parameters = self._read_parameters(start, end)
        subjects = list(self._iterate_subjects(start, end))
        for pattern, name in ((_RANDOM, ARBITRARY), (_CONSTANT, CONSTANT)):
            for match in pattern.finditer(self._text, start, end):
                if subject := self._find_subject(match, subjects):
                    self._declare_distribution(subject, Distribution(name, ()))
        declared = [subject for subject in subjects if self._get_statement(subject.end - 1).signs[:1] == ("~",)]
        for subject in declared:
            self._declare_distribution(subject, self._read_formula(self._index_by_offset[subject.end - 1], parameters))
        if subjects and not declared:
            self._read_description(subjects, parameters, start, end)
        for match in _INDEPENDENT.finditer(self._text, start, end):
            if not has_cue("negation", self._text[max(start, match.start() - 30) : match.start()]):
                self._read_independence(match, subjects)
        for subject in declared:
            index = self._index_by_offset[subject.end - 1]
            if (side := self._statements[index].sides[1]) and side.node:
                self._facts[index] += families.list_positivity_conditions(side.node)
        for marker in re.finditer("[¤§]", self._text[start:end]):
            self._read_relations(self._index_by_offset[start + marker.start()], start, start + marker.start())

    def _get_statement(self, offset: int) -> Statement:
        return self._statements[self._index_by_offset[offset]]

    def _read_parameters(self, start: int, end: int) -> dict[str, Node]:
        """Return the values that the text from `start` to `end` gives in words, as in "with mean μ"."""
        parameters: dict[str, Node] = {}
        for name, pattern in _PARAMETERS.items():
            if not (match := pattern.search(self._text, start, end)):
                continue
            if match["value"] in ("¤", "§"):
                statement = self._get_statement(match.start("value"))
                is_description = match[0].rstrip("¤§ ").endswith("of") and match["value"] == "¤"  # the mean of X
                value = statement.subject
                if value and not is_description and statement.is_inline and not find_nodes(value, Moment.__args__):
                    parameters[name] = value
            else:
                parameters[name] = _WORD_VALUES.get(match["value"], ZERO if name == "mean" else ONE)
        return parameters

    def _iterate_subjects(self, start: int, end: int) -> Iterator[_Subject]:
        text = self._text
        values = {m.start("value") for pattern in _PARAMETERS.values() for m in pattern.finditer(text, start, end)}
        for match in _LIST.finditer(text, start, end):
            if _SIZE_SUFFIX.match(text, match.end()):
                continue
            offsets = [offset for offset in range(*match.span()) if text[offset] == "¤" and offset not in values]
            group: list[int] = []
            for offset in offsets:
                group.append(offset)
                if self._get_statement(offset).signs or offset == offsets[-1]:  # a relation ends a list
                    variables = [node for each in group for node in _list_variables(self._get_statement(each))]
                    yield _Subject(_merge_sequences(variables), group[0], offset + 1)
                    group = []

    def _find_subject(self, cue: re.Match[str], subjects: Sequence[_Subject]) -> _Subject | None:
        """Return the one of `subjects` that directly follows `cue`, or else the last one before it."""
        if apposition := _APPOSITION.match(self._text, cue.end()):
            return next((subject for subject in subjects if subject.start == apposition.end()), None)
        subject = next((subject for subject in reversed(subjects) if subject.end <= cue.start()), None)
        intervening_text = self._text[subject.end : cue.start()] if subject else ""
        return (
            None
            if re.search(r"\b(?:of|between|for|about)\b|,\s*and\b|[;；]", intervening_text.replace("sequence of", ""))
            else subject
        )

    def _declare_distribution(self, subject: _Subject, distribution: Distribution, index: int | None = None) -> None:
        """Record that each variable of `subject` has `distribution`, unless a more specific one is known.

        The fact is attached to statement `index`, by default that of `subject`.
        """
        for variable in subject.variables:
            known = self._distributions.get(variable)
            is_formula = self._get_statement(subject.end - 1).signs[:1] == ("~",) and distribution.name != ARBITRARY
            if is_formula or not known or _SPECIFICITY.get(distribution.name, 3) >= _SPECIFICITY.get(known.name, 3):
                self._distributions[variable] = distribution
                position = self._index_by_offset[subject.start] if index is None else index
                self._facts[position].append(Relation(variable, "~", distribution))

    def _read_formula(self, index: int, parameters: Mapping[str, Node]) -> Distribution:
        """Return the distribution on the right of the ~ in statement `index`, disambiguated by `parameters`."""
        side = self._statements[index].sides[1]
        if side and isinstance(side.node, Distribution):
            return side.node
        form = families.get_written_form(side.node) if side and side.node else None
        interpretations = families.list_interpretations(*form) if form else []
        if form and len(interpretations) > 1:
            interpretations = _select_by_words(interpretations, form[1][-1], parameters)
        if len(interpretations) > 1:
            following = self._statements[index + 1 : index + 1 + _DENSITY_SEARCH_SPAN]
            defined = [each for each in interpretations if any(_defines_density(s, each) for s in following)]
            interpretations = defined or interpretations
        distribution = families.choose_interpretation(interpretations) or Distribution(UNRECOGNIZED, ())
        is_conditional = isinstance(self._statements[index].subject, Opaque)
        if distribution.name == "Uniform" and re.search("discrete|离散", self._statements[index].lead):
            return Distribution(UNRECOGNIZED, ())
        return GuessedDistribution(*distribution.fields) if is_conditional else distribution

    def _read_description(
        self, subjects: Sequence[_Subject], parameters: Mapping[str, Node], start: int, end: int
    ) -> None:
        """Declare one of `subjects` with `parameters` if the sentence from `start` to `end` describes its distribution.

        An example is "X is normal with mean μ and variance σ²".
        """
        sentence = self._text[start:end]
        cues = [match for pattern in _PARAMETERS.values() if (match := pattern.search(self._text, start, end))]
        family = _FAMILY.search(self._text, start, end) if cues or _DISTRIBUTED.search(sentence) else None
        if _FUNCTION.search(sentence) or not (family or (parameters and _STATES_PARAMETERS.search(sentence))):
            return
        cue = family or min(cues, key=re.Match.start)
        subject = next((each for each in reversed(subjects) if each.end <= cue.start()), subjects[0])
        if self._get_statement(subject.end - 1).signs or has_cue("negation", self._text[start : cue.start()]):
            return
        if distribution := _make_described_distribution(family and family.lastgroup, parameters):
            self._declare_distribution(subject, distribution)

    def _read_independence(self, cue: re.Match[str], subjects: Sequence[_Subject]) -> None:
        subject = self._find_subject(cue, subjects)
        if _CONDITIONAL.search(self._text, max(cue.start() - _CONDITIONAL_WINDOW, 0), cue.end() + _CONDITIONAL_WINDOW):
            self._read_conditional_independence(subjects)
            return
        if subject and (link := _PARTNER.match(self._text, cue.end())):
            partners = next((other.variables for other in subjects if other.start == link.end()), ())
            pairs = [(first, second) for first in subject.variables for second in partners]
            self._add_independence(self._index_by_offset[subject.start], pairs)
            return
        index = next(
            (self._index_by_offset[o] for o in range(cue.end(), len(self._text)) if o in self._index_by_offset), None
        )
        if subject and (len(subject.variables) > 1 or isinstance(subject.variables[0], Indexed)):
            self._declare_independent(self._index_by_offset[subject.start], subject.variables, bool(cue["iid"]))
        elif subject and cue["iid"]:
            family = Indexed(subject.variables[0], (_FIRST_INDEX,))
            self._declare_independent(self._index_by_offset[subject.start], [family], is_identical=True)
        elif index is not None and (index := _find_next_relation(self._statements, index)) is not None:
            # "By independence" is about the variables of the next formula.
            self._declare_independent(index, _list_averaged_variables(self._statements[index]), bool(cue["iid"]))

    def _read_conditional_independence(self, subjects: Sequence[_Subject]) -> None:
        """Read "X and Y are independent given Z" from `subjects`. Any other conditional independence is unused."""
        given = next(
            (each for each in subjects if _GIVEN.search(self._text, max(each.start - 20, 0), each.start)), None
        )
        variables = [variable for each in subjects if each is not given for variable in each.variables]
        if given and len(given.variables) == 1 and len(variables) == 2:
            index = self._index_by_offset[subjects[0].start]
            self._add_conditional_independence(index, variables[0], variables[1], given.variables[0])

    def _add_conditional_independence(self, index: int, first: Node, second: Node, given: Node) -> None:
        self._facts[index].append(Relation(first, "independent", Opaque("#1 | #2", (second, given))))

    def _declare_independent(self, index: int, variables: Sequence[Node], is_identical: bool) -> None:
        members = [(node, _rename_index(node)) for node in variables if isinstance(node, Indexed)]
        self._add_independence(index, [*combinations(variables, 2), *members])
        if is_identical:
            self._facts[index] += (Relation(first, "~", second) for first, second in members)
            # The variables must be declared for their independence to matter.
            undeclared = (node for node in variables if node not in self._distributions)
            self._facts[index][:0] = [Relation(node, "~", Distribution(ARBITRARY, ())) for node in undeclared]

    def _add_independence(self, index: int, pairs: Sequence[tuple[Node, Node]]) -> None:
        for pair in pairs:
            self._facts[index].append(Relation(pair[0], "independent", pair[1]))
            # Densities are written in the values x and y of X and Y.
            if all(isinstance(node, Symbol) and len(node.text) == 1 and node.text.isupper() for node in pair):
                first, second = (Symbol(node.fields[0].lower()) for node in pair)
                self._facts[index].append(Relation(first, "independent", second))

    def _read_relations(self, index: int, sentence_start: int, offset: int) -> None:
        """Read statement `index` if it is X ⊥ Y, a ~ that is marked i.i.d., or a premise such as E[X] = μ."""
        statement = self._statements[index]
        if (
            not statement.signs
            or not statement.subject
            or not (right := statement.sides[1] and statement.sides[1].node)
        ):
            return
        left, sign = statement.subject, statement.signs[0]
        if sign == "perp" and get_variable(left):
            if isinstance(right, Opaque) and "|" in right.text and len(right.arguments) == 2:
                self._add_conditional_independence(index, left, right.arguments[0], right.arguments[1])
            elif get_variable(right):
                self._add_independence(index, [(left, right)])
        elif sign == "~" and (
            cue := _INDEPENDENT.search(f"{statement.annotations[0]} ".replace("ind ", "independent"))
        ):
            subjects = self._iterate_subjects(sentence_start, offset + 1)
            self._declare_independent(
                index, [*subjects][-1].variables if self._text[offset] == "¤" else (), bool(cue["iid"])
            )
        elif sign == "=" and statement.is_inline and _PREMISE.search(self._text, sentence_start, offset):
            for moment, value in ((left, right), (right, left)):
                is_value = not find_nodes(value, Moment.__args__)
                if is_value and isinstance(moment, Expectation | Variance) and not moment.conditions:
                    self._declare_moment(moment, value, index)

    def _declare_moment(self, moment: Expectation | Variance, value: Node, index: int) -> None:
        """Declare that `moment` equals `value`, after statement `index`, which must not confirm itself."""
        known = self._distributions.get(moment.body, Distribution(ARBITRARY, ()))
        if not get_variable(moment.body) or known.name not in (ARBITRARY, UNRECOGNIZED, MOMENTS):
            return
        mean, sd = known.arguments or (UNSPECIFIED, UNSPECIFIED)
        if isinstance(moment, Expectation):
            distribution = Distribution(MOMENTS, (value, sd))
        elif families.is_covariance_matrix(value):
            distribution = Distribution(VECTOR_MOMENTS, (mean, value))
        else:
            distribution = Distribution(MOMENTS, (mean, families.make_standard_deviation(value)))
        self._distributions[moment.body] = distribution
        self._facts[index + 1].append(Relation(moment.body, "~", distribution))


def _list_variables(statement: Statement) -> list[Node]:
    """Return the variables that the subject of `statement` names, or none if it is any other expression."""
    subject = statement.subject
    if statement.signs[:1] == ("~",) and isinstance(subject, Opaque) and "|" in subject.text:  # y | θ ~ ...
        subject = subject.arguments[0]
    if isinstance(subject, TupleLiteral):
        column = subject.column
        members = [column.body] if isinstance(column, VectorComprehension) else column.get_children()
        return list(filter(get_variable, members))
    is_mention = statement.is_inline or statement.signs[:1] == ("~",)
    return [subject] if subject and is_mention and get_variable(subject) else []


def _merge_sequences(variables: Sequence[Node]) -> tuple[Node, ...]:
    """Return `variables` with each sequence X_1, ..., X_n replaced by X_i."""
    sequences = {get_variable(before) for before, node in pairwise(variables) if node == ELLIPSIS}

    def merge_member(node: Node) -> Node:
        base = get_indexed_base(node)
        assert isinstance(base, Symbol)
        return Indexed(get_base_symbol(base), (_FIRST_INDEX,)) if get_variable(node) in sequences else node

    return tuple(dict.fromkeys(merge_member(node) for node in variables if node != ELLIPSIS))


def _rename_index(member: Indexed) -> Indexed:
    other = _SECOND_INDEX if _SECOND_INDEX not in member.indices else Symbol("k")
    return Indexed(member.base, (other, *member.indices[1:]), member.is_superscript)


def _find_next_relation(statements: Sequence[Statement], start: int) -> int | None:
    candidates = range(start, min(start + _DENSITY_SEARCH_SPAN, len(statements)))
    return next((index for index in candidates if statements[index].signs), None)


def _list_averaged_variables(statement: Statement) -> list[Node]:
    """Return the variables of `statement` that are an operand of a moment or of a density, or the subject of a ~."""
    sides = [side.node for side in statement.sides if side and side.node]
    operands = [child for side in sides for node in find_nodes(side, Moment.__args__) for child in node.get_children()]
    densities = (node for side in sides for node in find_nodes(side, (Probability, UserCall)))
    for density in densities:
        if isinstance(density, Probability):
            operands += (*density.events, *density.conditions)
        elif isinstance(density, UserCall) and density.function.text in ("p", "P"):
            operands += density.arguments
    operands += sides[:1] if statement.signs[0] == "~" else ()
    return list(dict.fromkeys(filter(get_variable, operands)))


def _select_by_words(
    interpretations: list[Distribution], written: Node, parameters: Mapping[str, Node]
) -> list[Distribution]:
    """Return the `interpretations` in which the last argument `written` has its role in `parameters`, or else all."""
    meanings = {"rate": written, "sd": written, "scale": Quotient(ONE, written), "mean": Quotient(ONE, written)}
    meanings["variance"] = families.make_standard_deviation(written)
    stated = [meaning for name, meaning in meanings.items() if parameters.get(name) == written]
    return [each for each in interpretations if each.arguments[-1] in stated] or interpretations


def _defines_density(statement: Statement, distribution: Distribution) -> bool:
    """Return whether `statement` is an equation such as f(x) = ... that gives the density of `distribution`."""
    head, last = statement.subject, statement.sides[-1]
    if not isinstance(head, UserCall | Probability) or not statement.signs or not last or not last.node:
        return False
    formula = last.node
    if isinstance(formula, Cases):
        formula = next((value for value, _ in formula.branches if value != ZERO), formula)
    points = head.arguments if isinstance(head, UserCall) else head.events
    if not points or points[0] not in get_free_symbols(formula):
        return False
    query = Query(Density(distribution, points[0]), _resolve_constants(formula), Scope())
    return verify(query).status == "agree"


def _resolve_constants(formula: Node) -> Node:
    """Return `formula` with e and Γ in their usual meanings."""

    def resolve_constant(node: Node) -> Node:
        if isinstance(node, UserCall) and node.function == Symbol("Gamma"):
            return make_call("Gamma", *node.arguments)
        return Constant("e") if node == Symbol("e") else node

    return transform(formula, resolve_constant)


def _make_described_distribution(family: str | None, parameters: Mapping[str, Node]) -> Distribution | None:
    mean = parameters.get("mean", UNSPECIFIED)
    spread = parameters.get("covariance") or parameters.get("variance")
    if family == "standard":
        return Distribution("Normal", (ZERO, ONE))
    if spread and families.is_covariance_matrix(spread):
        is_normal = family == "Normal" and mean != UNSPECIFIED
        return Distribution("MultivariateNormal" if is_normal else VECTOR_MOMENTS, (mean, spread))
    variance = parameters.get("variance")
    sd = families.make_standard_deviation(variance) if variance else parameters.get("sd", UNSPECIFIED)
    parameter = parameters.get("rate") or parameters.get("parameter")
    if family == "Normal" and UNSPECIFIED not in (mean, sd):
        return Distribution(family, (mean, sd))
    if family in ("Poisson", "Bernoulli") and (parameter or mean != UNSPECIFIED):
        return Distribution(family, (parameter or mean,))
    if family == "Exponential" and (parameter or mean != UNSPECIFIED):
        if "rate" in parameters or not parameter:
            return Distribution(family, (parameter or Quotient(ONE, mean),))
        return families.choose_interpretation(families.list_interpretations(family, (parameter,)))
    if (mean, sd) != (UNSPECIFIED, UNSPECIFIED):
        return (GuessedDistribution if family else Distribution)(MOMENTS, (mean, sd))
    return Distribution(UNRECOGNIZED, ()) if family else None
