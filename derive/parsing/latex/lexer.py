"""Converts LaTeX to tokens. Sizes, colours and labels are dropped, and each vertical bar is paired or marked MID."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from derive.expression.extended_nodes import ARBITRARY_CONSTANT
from derive.parsing.latex import commands
from derive.parsing.latex.bracket_pairing import pair_angle_brackets, pair_vertical_bars
from derive.parsing.latex.numeric_literals import scan_numeric_literal
from derive.parsing.latex.tokens import Token, TokenKind

_LEXEME = re.compile(
    r"(?P<equation_number>(?:\\[;,: ] ?|[~ ]){3,40}\(\d+(?:\.\d+)?[a-z]?\)(?=\s{0,40}(?:\\\\|\\end|\Z))"
    r"|\(\\#eq:[^()\s]{1,80}\))"
    r"|(?P<sign_spacer>\{\}(?=\s*[-+=]))"
    r"|\\(?:overset|stackrel)\{ ?(?P<accent>\\_|-|\\wedge|\\land|\\sim) ?\}(?!\{?\s?=)"
    r"|(?P<row_break>\\\\\*?(?:\[-?[\d.]+ ?[a-z]{2}\])?)|\\[a-zA-Z]+|\\.|[0-9]+(?:\.[0-9]+)?|\.[0-9]+|[a-zA-Z]+"
    r"|[\u2e80-\u2fdf\u3400-\u9fff]+|%[^\n]*|(?P<ellipsis>\.{2,}|\.(?: \.){2,})|`[^`\n]{1,200}`"
    r"|:=|=:|(?<![\^_])[<>=+-]=|\S",
    re.DOTALL,
)
_STACKED_ACCENTS = {r"\_": "bar", "-": "bar", r"\wedge": "hat", r"\land": "hat", r"\sim": "tilde"}
_STACKED_RELATION = re.compile(r"[\s{]*(\\[a-zA-Z]+|:?=|[<>])[\s}]*?")
_DEFINITION_ANNOTATIONS = frozenset(("def", "defn", "df", "delta", "triangle", "定义"))
_LABELLED_ARROWS = {r"\xlongequal": "=", r"\xrightarrow": "->"}
# Websites often define such macros in their MathJax configuration, which the checker does not see.
_SHORTHAND_FONTS = {
    "bf": "bold",
    "b": "bold",
    "v": "bold",
    "": "bold",
    "cal": "script",
    "mc": "script",
    "bb": "blackboard",
}
_LETTER_SHORTHAND = re.compile(
    r"\\(?P<prefix>bf|b|v|cal|mc|bb|(?=[w-zXYW]\Z))(?P<letter>[a-zA-Z]|(?:th|b)?eta|mu|alpha|lambda|phi|Sigma)"
)
# A space at least as wide as \quad.
_WIDE_SPACE = re.compile(
    r"\\hspace\*?\{\s*(?:0?\.[2-9]\d*\s*in|0?\.[4-9]\d*\s*cm|[1-9][\d.]*\s*(?:in|cm|em)|(?:[4-9]|\d\d)[\d.]*\s*mm"
    r"|\d\d[\d.]*\s*pt)\s*\}|(?:(?:\\[,;: ]|~) ?){6,}"
)
_OPERAND_END_KINDS = ("LETTER", "NUMBER", "CLOSE", "RBRACE", "SPACE")
_SIGNED_GROUP = re.compile(r"\s*\{\s*[-+]")
# A period with the same spacing on both sides, between two factors, and not in an abbreviation such as "s.t.".
_PERIOD_AS_PRODUCT = re.compile(
    r"(?:(?<=[\w})])(?<![a-z]\.[a-z])\.|(?<=[\w})] )\. )"
    r"(?=\(|\\(?:left|frac|sum|nabla|partial|sigma|hat|mathbf)|[A-Za-z](?![.a-zA-Z]))"
)
_CONSTANT = re.compile(r"(?i)\(?(const\.?|constants?|常数项?)\)?")
_OPTION = re.compile(r"\[[tbc]\]|\[[a-z]{3}[^\]]{0,60}\]")
_WORD_AFTER_SWITCH = re.compile(r"\s*([A-Za-z]{2,})")
_INDEX_LETTERS = re.compile(r"_\s?\{\s?[i-nt]{1,3}\Z")
_NEGATED_RELATION = re.compile(r"\s*(=|\\[a-zA-Z]+|[<>])")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_ARGUMENT_OPENING = re.compile(r"\*?\s*\{")
_ENGLISH_WORD = re.compile(r"[A-Z]?[a-z]*[b-df-hj-np-tv-z][aeiou][a-z]+")
_STANDALONE_NAME = re.compile(
    r"(?m)(?:^|[,;&?]|\\\\)[ ]{0,9}([a-zA-Z]{2,12})(?:_\{?\w{1,9}\}?)?(?:\([^()=]{1,30}\))?[ &]{0,9}(?::?=|$)"
    r"|\\partial[ {]{0,3}([a-zA-Z]{3,12})"
)
_MAX_ACRONYM_LENGTH = 5
_CALLED_ACRONYM = re.compile(rf"(?<![a-zA-Z])([A-Z]{{2,{_MAX_ACRONYM_LENGTH}}})\([^()+=-]{{1,30}}\)")
_TEXT_ESCAPE = re.compile(r"\\text(backslash|asciicircum|asciitilde)(?:\{\})?|\\(\W|_)")
_ESCAPED_CHARACTERS = {"backslash": "\\", "asciicircum": "^", "asciitilde": "~"}
# An unbraced argument of these is one character.
_ARGUMENT_TAKING_KINDS = frozenset(("SCRIPT", "UNARY", "BINARY", "ROOT"))
_RAW_ARGUMENT_COMMANDS = commands.IGNORED_ARGUMENT_COMMANDS | commands.UPRIGHT_COMMANDS | commands.TEXT_COMMANDS
_MAX_ANNOTATION_LENGTH = 500
_MAX_RAW_ARGUMENT_LENGTH = 2000
# Most lexemes are one token whatever surrounds them, so they skip the general case.
_CONTEXT_FREE_LEXEMES: dict[str, tuple[TokenKind, str]] = {
    **{letter: ("LETTER", letter) for letter in string.ascii_letters},
    **{
        lexeme: entry
        for lexeme, entry in commands.COMMANDS.items()
        if entry[0] not in ("OPEN", "CLOSE", "RELATION", "INTEGRAL", "BINARY", "PERIOD", "ROW_BREAK")
        and entry[1] != "brace"
    },
}


def tokenize(source: str, multiletter_names: Collection[str] = ()) -> list[Token]:
    """Return the tokens of `source`. A run of letters in `multiletter_names` is one WORD instead of a product."""
    lexer = _Lexer(source, multiletter_names)
    lexer.scan_range(0, len(source))
    if ">" in source:
        pair_angle_brackets(lexer.tokens)
    return pair_vertical_bars([token for token in lexer.tokens if token.kind != "NULL_OPEN"])


def find_multiletter_names(formulas: Iterable[str]) -> set[str]:
    """Return the runs of letters in `formulas`, such as `net`, that stand alone and whose letters never do."""
    text = re.sub(r"\\(?:text|math|operator|label|begin|end)\w*\*?\{[^{}]*\}", " ? ", "\n".join(formulas))
    text = re.sub(r"\\(?!partial)[a-zA-Z]+", " ? ", text)
    runs = set(re.findall(r"(?<![\\a-zA-Z])[a-zA-Z]+", text))
    anagram_counts = Counter("".join(sorted(run)) for run in runs)

    def is_name(run: str) -> bool:
        is_differential = run[0] == "d" and len(run) <= 3
        if anagram_counts["".join(sorted(run))] > 1 or is_differential or (len(run) == 2 and not run.isupper()):
            return False
        allowed_single_letter_count = 1 if len(run) > 2 and not runs.issuperset(run[-2:]) else 0
        return len(runs.intersection(run)) <= allowed_single_letter_count

    candidates = {match[1] or match[2] for match in _STANDALONE_NAME.finditer(text)}
    prefixes = {run[:length] for run in runs for length in range(2, min(len(run), _MAX_ACRONYM_LENGTH + 1))}
    candidates.update(set(_CALLED_ACRONYM.findall(text)) - prefixes)  # AB(x) beside ABx is a product
    return set(filter(is_name, candidates))


def find_group_end(source: str, start: int, limit: int | None = None) -> int:
    """Return the index in `source` of the brace that closes the group opened before `start`, or `limit`
    if none does.
    """
    limit = len(source) if limit is None else min(limit, len(source))
    depth = 1
    for brace in _BRACE.finditer(source, start, limit):
        if brace[0] == "{":
            depth += 1
        elif brace[0] == "}":
            depth -= 1
            if depth == 0:
                return brace.start()
    return limit


class _Lexer:
    """Each `_scan` method appends tokens and returns the offset at which scanning continues."""

    def __init__(self, source: str, multiletter_names: Collection[str]) -> None:
        self.source = source
        self.multiletter_names = multiletter_names
        self.tokens: list[Token] = []
        self._size_command = ""  # the \left or \big that applies to the next lexeme
        self._bracket_depth = 0
        self._is_inside_text = False
        self._left_delimiters: list[Token] = []  # each \left that has not met its \right

    def scan_range(self, position: int, end: int) -> None:
        """Append the tokens of `source[position:end]`."""
        tokens = self.tokens
        while match := _LEXEME.search(self.source, position, end):
            lexeme, position = match[0], match.end()
            if (entry := _CONTEXT_FREE_LEXEMES.get(lexeme)) and not self._size_command:
                tokens.append(Token(entry[0], entry[1], match.start()))
            elif match.lastgroup is None:
                position = self._scan_lexeme(lexeme, match.start(), position)
                if tokens and tokens[-1].kind == "RELATION" and tokens[-1].span is None:
                    tokens[-1].span = match.start(), position
            elif match.lastgroup == "accent":
                self._append_token("UNARY", _STACKED_ACCENTS[match["accent"]], match.start())
            elif match.lastgroup == "sign_spacer":
                if self._get_previous_kind() not in ("AMPERSAND", "ROW_BREAK", "GAP", "RELATION"):
                    tokens += (Token("LBRACE", "{", match.start()), Token("RBRACE", "}", position - 1))
            elif match.lastgroup != "equation_number":
                self._append_token("ROW_BREAK" if match.lastgroup == "row_break" else "ELLIPSIS", "", match.start())

    def _append_token(self, kind: TokenKind, text: str, offset: int, annotation: str = "") -> None:
        """Append a token with `kind`, `text`, `offset` and `annotation`, and update the bracket depth."""
        self.tokens.append(Token(kind, text, offset, annotation))
        if kind == "OPEN":
            self._bracket_depth += 1
        elif kind == "CLOSE":
            self._bracket_depth -= 1

    def _get_previous_kind(self, distance: int = 1) -> str:
        return self.tokens[-distance].kind if len(self.tokens) >= distance else ""

    def _scan_lexeme(self, lexeme: str, start: int, end: int) -> int:
        if size_command := self._size_command:
            self._size_command = ""
            if self._scan_sized_delimiter(size_command, lexeme, start):
                return end
        if lexeme[0] in "\\~" and (wide_space := _WIDE_SPACE.match(self.source, start)):
            self._append_token("GAP", "", start)
            return wide_space.end()
        if entry := commands.COMMANDS.get(lexeme):
            return self._scan_known_command(*entry, start, end)
        if lexeme[0] in "0123456789.":
            return self._scan_number(lexeme, start)
        if lexeme.isascii() and lexeme.isalpha():
            return self._scan_letters(lexeme, start)
        if lexeme in commands.SIZE_COMMANDS:
            self._size_command = lexeme
        elif lexeme in commands.SPACE_COMMANDS:
            if self._get_previous_kind() in ("LETTER", "NUMBER", "RBRACE"):
                self._append_token("SPACE", "", start)
        elif lexeme[0] == "\\":
            return self._scan_command(lexeme, start, end)
        elif lexeme[0] == "`":  # inline R code
            self._append_token("UNKNOWN", lexeme, start)
        elif lexeme[0] != "%" and lexeme not in commands.IGNORED_COMMANDS:
            self._scan_unicode(lexeme, start)
        return end

    def _scan_known_command(self, kind: TokenKind, text: str, start: int, end: int) -> int:
        if self.source[start] == "." and self.tokens and _PERIOD_AS_PRODUCT.match(self.source, start):
            self.tokens.append(Token("TIMES", "·", start, is_guess=True))
        elif (
            text == "brace"
            and self._get_previous_kind() in _OPERAND_END_KINDS
            and _SIGNED_GROUP.match(self.source, end)
        ):
            self.tokens += (Token("SIGN", "+", start), Token(kind, text, start))  # a \underbrace{- b} is a difference
        elif kind == "INTEGRAL":
            self.tokens += (Token(kind, "int", start) for _ in range(int(text)))
        elif kind == "BINARY" and text in ("overset", "underset"):
            return self._scan_stacked_symbol(text, start, end)
        elif text == "perp" and "SCRIPT" in (self._get_previous_kind(), self._get_previous_kind(2)):
            is_script = self._get_previous_kind() in ("SCRIPT", "LBRACE")
            self._append_token("UNKNOWN" if is_script else kind, r"\perp" if is_script else text, start)
        elif text != "perp" or not self.tokens or self.tokens[-1].text != "perp":  # \perp\!\!\!\perp is one sign
            self._append_token(kind, text, start)
        return end

    def _scan_sized_delimiter(self, size_command: str, lexeme: str, start: int) -> bool:
        """Append the delimiter `lexeme` at `start` that follows `size_command`.

        Return False if it is not a delimiter.
        """
        is_left, is_right = size_command.endswith(("left", "l")), size_command.endswith(("right", "r"))
        kind, text = commands.COMMANDS.get(lexeme, ("UNKNOWN", lexeme))
        if lexeme == ".":
            kind = "NULL_CLOSE" if is_right else "NULL_OPEN"
        elif lexeme in ("<", ">"):
            kind = "OPEN" if lexeme == "<" else "CLOSE"
        elif kind == "BAR" and (is_left or is_right):
            kind = "OPEN" if is_left else "CLOSE"
        elif kind == "BAR" and size_command.endswith(("middle", "m")):
            kind = "MID"
        elif kind not in ("OPEN", "CLOSE"):
            return False
        self._append_token(kind, text, start)
        if size_command.endswith("left"):
            self._left_delimiters.append(self.tokens[-1])
        elif size_command.endswith("right") and self._left_delimiters:
            left = self._left_delimiters.pop()
            if left.kind == "NULL_OPEN" and text == "|":  # \left. F \right|_a^b delimits F
                left.kind = "OPEN"
                self._bracket_depth += 1
        return True

    def _scan_stacked_symbol(self, command: str, start: int, end: int) -> int:
        r"""Scan the stacking `command` from `start` to `end`, and return the offset at which scanning resumes.

        `\overset{(3)}{=}` becomes one annotated relation; any other use stays a command.
        """
        if opening := _ARGUMENT_OPENING.match(self.source, end):
            annotation_end = find_group_end(self.source, opening.end(), start + _MAX_ANNOTATION_LENGTH)
            annotation = self.source[opening.end() : annotation_end]
        else:
            annotation_end = end + (len(bare[0]) - 1 if (bare := _LEXEME.match(self.source, end)) else 0)
            annotation = self.source[end : annotation_end + 1]
        base_opening = _ARGUMENT_OPENING.match(self.source, annotation_end + 1)
        if base_opening:
            base_end = find_group_end(self.source, base_opening.end(), base_opening.end() + _MAX_ANNOTATION_LENGTH)
            base = _STACKED_RELATION.fullmatch(self.source, base_opening.end(), base_end)
        else:
            base = _STACKED_RELATION.match(self.source, annotation_end + 1)
            base_end = base.end() - 1 if base else end
        kind, text = commands.COMMANDS.get(base[1] if base else "", ("UNKNOWN", ""))
        if not base or kind not in ("RELATION", "CONNECTIVE"):
            self._append_token("BINARY", command, start)
            return end
        words = re.sub(r"\\(?:text|math|rm|tiny|script|small|mbox)[a-z]*|\W", "", annotation).lower()
        is_definition = text == "=" and words in _DEFINITION_ANNOTATIONS
        self._append_token(kind, ":=" if is_definition else text, base.start(1), "" if is_definition else annotation)
        return base_end + 1

    def _scan_number(self, digits: str, start: int) -> int:
        previous_kind = self._get_previous_kind()
        is_denominator = self._get_previous_kind(2) == "BINARY" and previous_kind != "LBRACE"
        is_log_base = previous_kind == "SCRIPT" and len(self.tokens) > 1 and self.tokens[-2].text == "log"
        if previous_kind in ("BINARY", "ROOT", "UNARY") or is_denominator or (is_log_base and digits != "10"):
            digits = digits[0]
        elif self._is_name_suffix(digits, start):
            self._append_token("SCRIPT", "_", start)
        elif previous_kind != "SCRIPT":
            follows_list_item = previous_kind == "COMMA" or self._get_previous_kind(2) in ("LETTER", "SCRIPT")
            may_be_list_item = self._bracket_depth > 0 or follows_list_item
            literal = scan_numeric_literal(self.source, start, may_be_list_item=may_be_list_item)
            self._append_token("NUMBER", literal.digits, start)
            if literal.unit:
                self._append_token("UNIT", literal.unit, start)
            return literal.end
        self._append_token("PERIOD" if digits == "." else "NUMBER", digits, start)
        return start + len(digits)

    def _is_name_suffix(self, digits: str, start: int) -> bool:
        """Return whether `digits` at `start` complete a name such as x1 or F1.

        The 2 of n2^n is a factor, and that of x_{i2} is an index.
        """
        if self._get_previous_kind() != "LETTER" or self.tokens[-1].offset != start - 1 or not digits.isdecimal():
            return False
        is_argument = self._get_previous_kind(2) in _ARGUMENT_TAKING_KINDS or self._get_previous_kind(3) == "BINARY"
        is_index = _INDEX_LETTERS.search(self.source, max(start - 9, 0), start) is not None
        return not (is_argument or is_index or self.source.startswith(("^", "_"), start + len(digits)))

    def _scan_letters(self, run: str, start: int) -> int:
        if len(run) == 1 or self._get_previous_kind() in _ARGUMENT_TAKING_KINDS:
            self._append_token("LETTER", run[0], start)
            return start + 1
        is_known = run in self.multiletter_names or run in commands.ABBREVIATIONS or run.lower() in commands.FUNCTIONS
        if is_known or (len(run) > 3 and _ENGLISH_WORD.fullmatch(run)):
            self._append_token("WORD", run, start)
        elif len(run) < 7 and (function := re.match("log|ln|exp", run[1:])):  # ylog(p)
            self._append_token("LETTER", run[0], start)
            self._append_token("WORD", function[0], start + 1)
            return start + 1 + function.end()
        else:
            self.tokens += (Token("LETTER", letter, start + index) for index, letter in enumerate(run))
        return start + len(run)

    def _scan_command(self, command: str, start: int, end: int) -> int:
        opening = _ARGUMENT_OPENING.match(self.source, end)
        if command in commands.FONT_SWITCHES:
            self._append_token("UNARY", commands.FONT_SWITCHES[command], start)
        elif command == r"\not" and (negated := _NEGATED_RELATION.match(self.source, end)):
            self._append_token("RELATION", "!=" if negated[1] == "=" else "other", start)
            return negated.end()
        elif command == r"\_":  # escaped for Markdown, or part of an identifier from code
            self._append_token("SCRIPT", "_", start)
            return self._scan_word(end)
        elif command == r"\rm" and not opening:
            return self._scan_word(end)
        elif command == r"\bbox" and (option := _OPTION.match(self.source, end)):
            return option.end()
        elif command == r"\underline" and [token.text for token in self.tokens[-2:]] == ["^", "{"]:
            self._append_token("UNKNOWN", command, start)  # a falling factorial
        elif opening and command in (r"\begin", r"\end"):
            return self._scan_environment(command, start, opening.end())
        elif opening and command in _LABELLED_ARROWS:
            argument_end = find_group_end(self.source, opening.end())
            self._append_token("RELATION", _LABELLED_ARROWS[command], start, self.source[opening.end() : argument_end])
            return argument_end + 1
        elif opening and command in _RAW_ARGUMENT_COMMANDS:
            return self._scan_raw_argument(command, start, opening.end())
        elif command[1:].lower() in commands.FUNCTIONS or command[1:] in commands.ABBREVIATIONS:
            self._append_token("WORD", command[1:], start)
        elif opening and command in commands.UNDEFINED_BOLD_COMMANDS:
            self.tokens.append(Token("UNARY", "bold", start, is_guess=True))
        elif shorthand := _LETTER_SHORTHAND.fullmatch(command):
            self._append_shorthand(shorthand, start)
        elif command not in commands.IGNORED_COMMANDS and command not in commands.UPRIGHT_COMMANDS:
            self._append_token("UNKNOWN", command, start)
        return end

    def _append_shorthand(self, shorthand: re.Match[str], start: int) -> None:
        r"""Append the styled letter that the undefined macro `shorthand` at `start`, such as `\bfx`, denotes."""
        font = _SHORTHAND_FONTS[shorthand["prefix"]]
        self.tokens.append(Token("UNARY", font, start, is_guess=True))
        self._append_token(*commands.COMMANDS.get(f"\\{shorthand['letter']}", ("LETTER", shorthand["letter"])), start)

    def _scan_word(self, start: int) -> int:
        if not (word := _WORD_AFTER_SWITCH.match(self.source, start)):
            return start
        self._append_token("WORD", word[1], start)
        return word.end()

    def _scan_environment(self, command: str, start: int, name_start: int) -> int:
        end = find_group_end(self.source, name_start) + 1
        name = self.source[name_start : end - 1].strip().rstrip("*")
        self._append_token("BEGIN" if command == r"\begin" else "END", name, start)
        if command == r"\begin":
            has_option = name in ("aligned", "alignedat", "gathered", "array", "empheq")
            if has_option and (option := _OPTION.match(self.source, end)):
                end = option.end()
            if name in commands.COLUMN_ENVIRONMENTS and (columns := _ARGUMENT_OPENING.match(self.source, end)):
                end = find_group_end(self.source, columns.end()) + 1
        return end

    def _scan_raw_argument(self, command: str, start: int, argument_start: int) -> int:
        """Scan `command` at `start`, whose argument at `argument_start` is text or a name. Return the next offset."""
        argument_end = find_group_end(self.source, argument_start, argument_start + _MAX_RAW_ARGUMENT_LENGTH)
        argument = self.source[argument_start:argument_end]
        word = argument.replace(r"\,", "").replace(r"\_", "_").strip()
        if re.fullmatch(r"arg[\\ ~;]*m(in|ax)", word):
            word = f"arg{word[-3:]}"
        is_upright = command in commands.UPRIGHT_COMMANDS
        if command in commands.IGNORED_ARGUMENT_COMMANDS:
            if command in (r"\phantom", r"\hphantom") and "=" in argument:
                self._append_token("CONTINUATION", "", start)
        elif _CONSTANT.fullmatch(word) and self._get_previous_kind() == "SIGN":
            self._append_token("WORD", ARBITRARY_CONSTANT.text, start)
        elif argument == "d" or (is_upright and word == "d"):
            self._append_token("DIFFERENTIAL", "d", start)
        elif is_upright and len(word) == 2 and word[0] == "d" and word != "df":
            return argument_start - 1
        elif word.lower() in commands.FUNCTIONS or (is_upright and re.fullmatch(r"[A-Za-z]\w+", word)):
            self._append_token("WORD", word, start)
        elif re.fullmatch("[A-Za-z]", word if is_upright else argument):
            self._append_token("UNARY", "bold" if command == r"\textbf" else "upright", start)
            self._append_token("LETTER", word, argument_start)
        elif is_upright and not re.fullmatch(r"[A-Za-z.\-]{3,}", word):
            return argument_start - 1  # the braces are an ordinary group
        else:
            self._scan_text(argument_start, argument_end)
        return argument_end + 1

    def _scan_text(self, start: int, end: int) -> None:
        r"""Scan the argument of `\text` from `start` to `end`, in which dollar signs enclose mathematics."""
        for index, part in enumerate(re.split(r"(?<!\\)\$", self.source[start:end])):
            if index % 2 and not self._is_inside_text:
                self._is_inside_text = True
                self.scan_range(start, start + len(part))
                self._is_inside_text = False
            elif part.strip():
                text = _TEXT_ESCAPE.sub(lambda match: match[2] or _ESCAPED_CHARACTERS[match[1]], part)
                self._append_token("TEXT", text, start)
            start += len(part) + 1

    def _scan_unicode(self, lexeme: str, start: int) -> None:
        """Scan `lexeme` at `start`: Chinese text, or a Unicode character that is a styled letter, digit or operator."""
        normalized, character_name = unicodedata.normalize("NFKC", lexeme), unicodedata.name(lexeme[0], "")
        if "\u2e80" <= lexeme[0] <= "\u9fff":
            self._append_token("TEXT", lexeme, start)
        elif (
            len(normalized) == 1 and normalized != lexeme and (normalized.isalnum() or normalized in commands.COMMANDS)
        ):
            if re.search("SUBSCRIPT|SUPERSCRIPT|MODIFIER", character_name):
                self._append_token("SCRIPT", "_" if "SUBSCRIPT" in character_name else "^", start)
            elif re.search("BOLD|DOUBLE-STRUCK", character_name):
                self._append_token("UNARY", "bold" if "BOLD" in character_name else "blackboard", start)
            default_kind: TokenKind = "NUMBER" if normalized.isdigit() else "LETTER"
            self._append_token(*commands.COMMANDS.get(normalized, (default_kind, normalized)), start)
        elif unicodedata.category(lexeme[0]) != "Cf":  # zero-width characters
            self._append_token("UNKNOWN", lexeme, start)
