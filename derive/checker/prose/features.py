"""What the prose suggests about each statement: its mood, and the scopes that end before it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from derive.checker.prose.cues import SENTENCE_END, get_cue_pattern, has_cue, has_words
from derive.checker.source.statements import Statement
from derive.expression.nodes import Node

MAX_SENTENCE_LENGTH = 600  # characters
_THEOREM_ENVIRONMENTS = frozenset({"theorem", "lemma", "proposition", "corollary", "claim"})
_LOOKAHEAD = 5  # statements


@dataclass(frozen=True)
class ProseFeatures:
    is_assumed: bool = False  # directly after "suppose", "if" or "subject to"
    is_hypothetical: bool = False  # in a clause that such a word opens
    is_conditional: bool = False  # in a remark or special case, which ends with its paragraph
    is_case: bool = False
    is_branch: bool = False  # under a case that may be given in words only
    is_asserted: bool = False  # after "we have" or "recall"
    is_universal: bool = False
    is_definition: bool = False
    is_consequence: bool = False
    is_estimate: bool = False
    is_goal: bool = False  # in the conclusion of a theorem
    is_in_theorem: bool = False
    is_approximate: bool = False  # after "up to a constant" or "ignoring"
    is_counterfactual: bool = False  # called wrong, or asked about
    cites_premise: bool = False
    is_justification: bool = False  # after "since" or "using the fact that"
    is_inline: bool = False
    has_words: bool = False  # between the previous relation and this one
    next_subject: Node | None = None  # the left side of the next relation
    has_consequence: bool = False  # whether the next relation is said to follow
    starts_paragraph: bool = False
    starts_topic: bool = False  # a theorem, an example or an exercise


def extract_features(statements: Sequence[Statement]) -> list[ProseFeatures]:
    """Return the features of each of `statements`, which make up one section."""
    features: list[ProseFeatures] = []
    last_relation = ProseFeatures()
    is_in_theorem = is_constraint = False
    for index, (statement, sentence) in enumerate(zip(statements, _iterate_sentences(statements), strict=True)):
        previous = statements[max(index - 1, 0)]
        is_new_environment = not index or statement.environment != previous.environment
        starts_theorem = has_cue("theorem", statement.before) or (
            is_new_environment and statement.environment in _THEOREM_ENVIRONMENTS
        )
        starts_example = has_cue("example", statement.before) or (
            is_new_environment and statement.environment in ("example", "exercise")
        )
        ends_theorem = has_cue("proof", statement.before) or (not starts_theorem and is_new_environment)
        is_in_theorem = (is_in_theorem or starts_theorem) and not ends_theorem
        current = _extract_mood(statements, index, sentence) if statement.signs else ProseFeatures()
        if statement.signs and statement.is_inline == last_relation.is_inline and _is_conjoined(statement):
            current = replace(
                current,
                is_assumed=last_relation.is_assumed,
                is_definition=last_relation.is_definition,
                is_case=last_relation.is_case,
                is_consequence=last_relation.is_consequence,
            )
        is_same_formula = bool(index) and statement.segment_index == previous.segment_index
        is_constraint = has_cue("constraint", statement.before) or (
            is_constraint and is_same_formula and not has_words(statement.before)
        )
        is_named = statement.is_inline and has_cue("naming", statement.before)  # "the density of Y = g(X) is"
        is_assumed = current.is_assumed or is_constraint
        is_premise = current.is_hypothetical or is_assumed or is_named or _is_explanation(sentence)
        current = replace(
            current,
            is_assumed=is_assumed,
            is_in_theorem=is_in_theorem,
            is_goal=is_in_theorem and not is_premise,
            is_conditional=current.is_conditional and not is_in_theorem,
            starts_paragraph=_starts_paragraph(statement.before),
            starts_topic=starts_theorem or (starts_example and not is_in_theorem),
        )
        features.append(current)
        last_relation = current if statement.signs else last_relation
    return features


def _iterate_sentences(statements: Sequence[Statement]) -> Iterator[str]:
    """Yield the prose from the start of each statement's sentence up to the statement."""
    sentence = ""
    for statement in statements:
        sentence = (sentence + statement.before)[-MAX_SENTENCE_LENGTH:]
        ends = [match.end() for match in SENTENCE_END.finditer(sentence)]
        # A sentence that ends in a full stop may still introduce the display below it.
        starts = [end for end in ends if statement.is_inline or has_words(sentence[end:])]
        sentence = sentence[starts[-1] :] if starts else sentence
        yield sentence
        sentence += " ¤ "


def _extract_mood(statements: Sequence[Statement], index: int, sentence: str) -> ProseFeatures:
    statement = statements[index]
    lead = statement.sentence
    following = next((other for other in statements[index + 1 : index + 1 + _LOOKAHEAD] if other.signs), None)
    clause = _get_last_clause(sentence)
    rest = SENTENCE_END.split(statement.after, maxsplit=1)[0]
    is_assumed = has_cue("assumption", lead) or (statement.is_inline and has_cue("inline_assumption", lead))
    return ProseFeatures(
        is_assumed=statement.is_assumed or (is_assumed and not has_cue("stationarity", lead)),
        is_hypothetical=has_cue("hypothesis", clause) and (statement.is_inline or not _is_closed(clause)),
        is_conditional=statement.is_inline and (has_cue("conditional", clause) or has_cue("trailing_condition", rest)),
        is_case=has_cue("case", lead) or (not statement.is_inline and not has_words(statement.lead)),
        is_branch=has_cue("branch", lead),
        is_asserted=has_cue("assertion", lead) or has_cue("assertion", statement.after[:25]),
        is_universal=has_cue("universal", sentence) or has_cue("universal", rest[:25]),
        is_definition=has_cue("definition", lead),
        is_consequence=has_cue("consequence", lead),
        is_estimate=has_cue("estimation", lead),
        is_approximate=has_cue("proportionality", lead) or has_cue("proportionality", rest[:40]),
        is_counterfactual=has_cue("counterfactual", SENTENCE_END.split(sentence)[-1])
        or has_cue("counterfactual", rest[:60]),
        cites_premise=has_cue("premise_reference", lead),
        is_justification=has_cue("justification", lead),
        is_inline=statement.is_inline,
        has_words=has_words(statement.lead),
        next_subject=following.subject if following else None,
        has_consequence=following is not None and has_cue("consequence", following.lead),
    )


def _get_last_clause(sentence: str) -> str:
    """Return `sentence` after its last "then"."""
    return sentence[max((match.end() for match in get_cue_pattern("conclusion").finditer(sentence)), default=0) :]


def _is_closed(clause: str) -> bool:
    """Return whether `clause` is complete before the display that follows it: "If ¤ and ¤ are independent,"."""
    return "¤" in clause and re.search(r"\w[\s¤]*[,，]\s*$|[.。]\s*$", clause) is not None


def _is_explanation(sentence: str) -> bool:
    """Return whether a "where" clause is open at the end of `sentence`."""
    return any(has_cue("explanation", part) for part in _get_last_clause(sentence).split("¤")[1:])


def _is_conjoined(statement: Statement) -> bool:
    """Return whether only a comma or "and" separates `statement` from the previous relation."""
    lead = statement.lead
    is_conjunction = get_cue_pattern("conjunction").fullmatch(lead.replace("¤", "")) is not None
    return is_conjunction and bool(lead.strip()) and "\n" not in lead


def _starts_paragraph(prose: str) -> bool:
    """Return whether `prose` has a blank line between two sentences, as opposed to one around a display."""
    return re.search(r"[.!?。]\s*\n[ \t]*\n[\s.]*\w|\n[ \t]*\n\s*\. +\w|\n[ \t]*\n\s*\. \s*\w", prose) is not None
