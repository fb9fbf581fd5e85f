"""How a section uses its letters, which decides whether `a(x + 1)` is a call and whether `x_t` has an index."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from derive.parsing.latex.commands import FUNCTIONS, MOMENT_BY_NAME
from derive.parsing.latex.items import (
    NAME_KINDS,
    Item,
    Row,
    contains_kind,
    get_row_text,
    is_fence,
    is_single_name,
    split_row,
    walk_items,
    walk_rows,
)

CONVENTIONAL_FUNCTIONS = frozenset(("f", "g", "h", "sigma", "phi", "varphi", "psi", "Phi", "Gamma"))
_CONVENTIONAL_SIZES = frozenset("DKLMNT")
_CONVENTIONAL_INDICES = frozenset("ijklmnt")
# Letters that are often functions. One that is never used on its own may be a call, whatever its argument.
_POSSIBLE_FUNCTIONS = frozenset(("varepsilon", "epsilon", "delta", "chi", "zeta", "Psi", "Theta", "ell", "F", "G", "O"))
_REDEFINABLE_FUNCTIONS = ("sigmoid", "relu", "softplus", "softmax", "huber", "logit", "logsumexp", "step", "mean")
_MAX_INHERITED_NAME_COUNT = 500  # so that the time per section is bounded
_DEFINING_SIGNS = ("=", ":=", "≡")


@dataclass
class SymbolTable:
    """Usage of names, each identified by its `Item.symbol_key`."""

    indices: set[str] = field(default_factory=set)  # letters that sums range over
    upper_limits: set[str] = field(default_factory=set)  # letters that sums end at
    indexed: set[str] = field(default_factory=set)  # seen with an index
    called: set[str] = field(default_factory=set)  # seen as f(x)
    unsubscripted_calls: set[str] = field(default_factory=set)  # seen as f(x), and not only as f_n(x)
    bare: set[str] = field(default_factory=set)  # seen in arithmetic with no parentheses after them
    functions: set[str] = field(default_factory=set)  # known to be functions
    variables: set[str] = field(default_factory=set)  # given a value, a range or a derivative of their own
    iterates: set[str] = field(default_factory=set)  # seen with a step count as superscript: w^{t+1}
    sequences: set[str] = field(default_factory=set)  # seen with a shifted subscript: a_{n+1}
    priors: set[str] = field(default_factory=set)  # seen with the subscript 0, so that μ_n is a posterior value
    layer_indices: set[str] = field(default_factory=set)  # superscripts that count layers: z^l = ...
    superscript_labels: set[str] = field(default_factory=set)  # superscripts that are no exponent: ∂y_j^k
    # Each name paired with a script that it was seen with.
    subscripts: set[tuple[str, str]] = field(default_factory=set)  # x_t
    double_subscripts: set[tuple[str, str]] = field(default_factory=set)  # either letter of x_{ab}
    superscripts: set[tuple[str, str]] = field(default_factory=set)  # K^{12}, p^0
    superscript_indices: set[tuple[str, str]] = field(default_factory=set)  # μ^{(N)}
    prime_is_transpose: bool = False  # X'X
    delta_is_increment: bool = False  # δf is a side of an equation
    has_factorial: bool = False
    has_expectation: bool = False
    _has_leading_d: bool = False  # dL = ...
    _has_variable_d: bool = False

    @property
    def d_is_differential(self) -> bool:
        """Whether an italic d marks a differential rather than a variable."""
        return self._has_leading_d and not self._has_variable_d

    def inherit(self, previous: SymbolTable) -> None:
        """Add the usage in the `previous` section, except where this section uses a name differently."""
        if len(previous.functions) + len(previous.variables) > _MAX_INHERITED_NAME_COUNT:
            previous = replace(previous, functions=set(), called=set(), variables=set(), indexed=set())
        self.functions |= previous.functions - ((self.bare | self.variables) - self.called)
        self.called |= previous.called - self.bare
        self.variables |= previous.variables - self.functions
        self.iterates |= previous.iterates
        self.layer_indices |= previous.layer_indices
        self.indices |= previous.indices
        self.indexed |= previous.indexed | {key for key, letter in self.subscripts if letter in self.indices}
        self.indices |= {letter for key, letter in self.subscripts if key in self.indexed and letter in "abcpqrs"}
        self.prime_is_transpose |= previous.prime_is_transpose

    def record_chain(self, sides: Sequence[Row], signs: Sequence[str]) -> None:
        """Record the usage in one chain, whose `signs` lie between its `sides`."""
        for side in sides:
            if is_single_name(side):
                self._record_scripts(side[0])
            else:
                for row in walk_rows(side):
                    self._record_row(row)
        head = sides[0]
        if _is_delta_letter(head):
            self.delta_is_increment = True
        if not signs or not head:
            return
        for side in sides[:2] if signs[0] in ("<", "<=") else sides[:1]:
            if is_single_name(side) and not side[0].scripts:
                self.variables.add(side[0].symbol_key)
        if _is_italic_d(head[0]):
            self._has_variable_d |= len(head) == 1
            self._has_leading_d |= len(head) > 1 and head[1].kind in (*NAME_KINDS, "FENCE")
        if signs[0] in _DEFINING_SIGNS and head[0].kind in NAME_KINDS:
            if len(head) == 1:
                self._record_variable_definition(head[0])
            elif len(head) == 2 and is_fence(head[1], "()") and not head[1].scripts and _is_argument_list(head[1]):
                self._record_function_definition(head[0], head[1].arguments[0], sides[1])

    def _record_variable_definition(self, name: Item) -> None:
        superscript = get_row_text(name.get_script("^"))
        if (layer_index := superscript.removesuffix("+1")) in ("l", "L", "ell"):
            self.layer_indices |= {"l", "L", layer_index}
        elif superscript in ("t+1", "k+1"):
            self.iterates.add(name.symbol_key)
        else:
            self._record_superscript_label(name)

    def _record_superscript_label(self, name: Item) -> None:
        """Record that the superscript of `name`, which is defined or differentiated by, is no exponent."""
        superscript = name.get_script("^")
        if name.get_script("_") and is_single_name(superscript) and superscript[0].text not in ("T", "n"):
            self.superscript_labels.add(superscript[0].text)

    def _record_function_definition(self, name: Item, arguments: Row, body: Row) -> None:
        if name.text in MOMENT_BY_NAME and not _is_sample_statistic(arguments[0], body):
            return
        builtin_name = FUNCTIONS.get(name.text.lower())
        if builtin_name or name.text == "E":
            body_texts = {item.text for item in walk_items(body)}
            if arguments[0].text not in body_texts:
                return
            if name.text == "E":  # E(w) = ... may be an error function
                is_moment = arguments[0].text in "XYZ" or not body_texts.isdisjoint(("E", "int", "p", "P", "Var"))
                if is_moment or name.font == "blackboard":
                    return
            elif builtin_name not in _REDEFINABLE_FUNCTIONS:
                return
        if name.symbol_key not in self.functions:  # the e of ρ(e) = ... is not Euler's number
            self.variables.update({"e", "pi"}.intersection(item.symbol_key for item in arguments))
        self.functions.add(name.symbol_key)

    def _record_row(self, row: Row) -> None:
        for item, following in zip_longest(row, row[1:]):
            if item.kind in NAME_KINDS and item.text not in ("Sigma", "Pi"):
                self._record_name(item, following, len(row))
            elif item.kind == "FACTORIAL":
                self.has_factorial = True
            elif item.kind == "PARTIAL" and following:
                self._record_superscript_label(following)
                if not following.scripts:
                    self.variables.add(following.symbol_key)
            elif item.kind == "BIG_OPERATOR" or (
                item.kind == "LETTER" and contains_kind(item.get_script("_"), "RELATION")
            ):
                self.upper_limits.update(part.text for part in item.get_script("^"))
                bound = split_row(item.get_script("_"), "RELATION")[0]
                self.indices.update(part.text for part in bound if part.kind == "LETTER" and not part.font)
            elif item.kind == "LETTER":
                self._record_name(item, following, len(row))

    def _record_name(self, item: Item, following: Item | None, row_length: int) -> None:
        if item.scripts:
            self._record_scripts(item)
            if item.text == "lim" and _is_delta_letter(split_row(item.get_script("_"), "RELATION")[0]):
                self.delta_is_increment = True
            self.prime_is_transpose |= item.prime_count > 0 and _is_array_factor(item, following)
        if row_length > 1 and _is_italic_d(item) and (not following or following.kind == "SIGN"):
            self._has_variable_d = True
        if item.text == "E" and is_fence(following, "()", "[]"):
            self.has_expectation = True
            if is_fence(following, "[]"):
                return
        if following is None or not is_fence(following, "()"):
            self.bare.add(item.symbol_key)
        elif _is_argument_list(following):
            self.called.add(item.symbol_key)
            if not item.scripts:
                self.unsubscripted_calls.add(item.symbol_key)

    def _record_scripts(self, item: Item) -> None:
        key, subscript, superscript = item.symbol_key, item.get_script("_"), item.get_script("^")
        if len(subscript) == 1 and subscript[0].kind == "LETTER":
            self.subscripts.add((key, subscript[0].text))
            if subscript[0].text in ("i", "j", "k"):
                self.indexed.add(key)
        elif len(subscript) == 2:
            self.double_subscripts.update((key, part.text) for part in subscript)
        elif contains_kind(subscript, "SIGN"):
            self.sequences.add(key)
        if subscript and subscript[0].text == "0":
            self.priors.add(key)
        if superscript and is_fence(superscript[0], "()"):
            self.superscript_indices.add((key, get_row_text(superscript[0].arguments[0])))
        elif len(superscript) == 1 and superscript[0].kind == "NUMBER":
            self.superscripts.add((key, superscript[0].text))

    def is_posterior_label(self, name: Item, subscript: Row) -> bool:
        """Return whether the `subscript` of `name` starts with the n that marks a posterior value, as in μ_n beside
        μ_0.
        """
        key = name.symbol_key
        if subscript[0].text != "n" or key not in self.priors or key in self.sequences or "n" in self.indices:
            return False
        return (key, "0") in self.double_subscripts if len(subscript) == 2 else key not in self.indexed

    def is_posterior_superscript(self, name: Item, superscript: Row) -> bool:
        """Return whether the `superscript` of `name` is the n of γ^(n) beside γ^(0), which marks a posterior value."""
        key = name.symbol_key
        is_pair = {letter for other, letter in self.superscript_indices if other == key} == {"0", "n"}
        return get_row_text(superscript) == "n" and is_pair and "n" not in self.indices

    def is_index_list(self, name: Item, subscript: Row) -> bool:
        """Return whether `subscript` of `name` holds indices, as in x_{ij}, rather than a label, as in S_{xy}."""
        if any(part.kind in ("WORD", "TEXT", "FENCE", "UNKNOWN") or part.font for part in subscript):
            return False
        key = name.symbol_key
        letters = [part.text for part in subscript if part.kind in ("LETTER", "DIFFERENTIAL")]
        capitals = {letter for letter in letters if letter.isupper()} - _CONVENTIONAL_SIZES - self.indices
        if capitals - self.upper_limits and not contains_kind(subscript, "SIGN"):
            return False  # Σ_{XX}, f_{Y_1}
        if any(part.kind == "SIGN" or part.scripts for part in subscript):
            return bool(letters)
        if (
            letters == ["n"]
            and key in self.unsubscripted_calls
            and "n" not in self.indices
            and key not in self.sequences
        ):
            return False  # the estimate F_n(x) of F(x)
        if len(letters) == 1 and key in self.indexed:
            return len(letters[0]) == 1 or letters[0] == "ell"
        if len(letters) == 2:
            known_indices = self.indices | {"i", "j", "k"}
            if any(index in letters or (key, index) in self.double_subscripts for index in known_indices):
                return True
        allowed_letters = self.indices | (_CONVENTIONAL_INDICES if len(letters) < 3 else set("ijkl"))
        return bool(letters) and allowed_letters.issuperset(letters)

    def is_function(self, name: Item) -> bool:
        """Return whether `name` is known or conventionally taken to be a function."""
        key = name.symbol_key
        return key in self.functions or key in self.called or (key in ("f", "g") and key not in self.variables)

    def is_call(self, name: Item, parentheses: Item) -> bool | None:
        """Return whether `name` is applied to `parentheses` rather than multiplied by them, or None if ambiguous."""
        key, content = name.symbol_key, parentheses.arguments[0]
        if contains_kind(content, "COMMA", "MID", "RELATION", "SET_OPERATOR"):
            is_numeric_tuple = all(part.kind in ("NUMBER", "SIGN", "COMMA") for part in content)
            return key in self.functions or key in self.variables or not (is_numeric_tuple and key in self.bare)
        is_coefficient = key in self.bare and key not in self.functions and name.text not in CONVENTIONAL_FUNCTIONS
        if is_coefficient and name.text.islower() and len(content) == 1 and parentheses.get_script("^"):  # a (x_i)^2
            return False
        if is_single_name(content):
            return content[0].symbol_key != key or name.text == "p" or bool(name.scripts and not content[0].scripts)
        for part, following in zip_longest(content, content[1:]):  # n(n - 1)
            if part.symbol_key == key and not is_fence(following, "()") and len(part.scripts) == len(name.scripts):
                return False
        if key in self.functions or key == "blackboard P" or (len(content) == 1 and content[0].kind == "NUMBER"):
            return True
        if key in self.called or name.text in CONVENTIONAL_FUNCTIONS:
            return None if key in self.bare else True
        if key in self.bare or key in self.variables:
            return False
        if name.kind != "LETTER" or name.is_upright or name.font in ("script", "blackboard"):
            return True
        return None if name.text in _POSSIBLE_FUNCTIONS else False


def _is_italic_d(item: Item) -> bool:
    return item.text == "d" and item.kind == "LETTER" and not (item.scripts or item.accent or item.font)


def _is_sample_statistic(argument: Item, body: Row) -> bool:
    """Return whether `body` sums over the elements of the data `argument`, as in var(x) = (1/n) ∑ (x_i - x̄)²."""
    items = list(walk_items(body))
    has_element = any(item.text == argument.text and item.get_script("_") for item in items)
    has_probability = any(item.text in ("E", "p", "P", "Pr", *MOMENT_BY_NAME) for item in items)
    return argument.text.islower() and has_element and contains_kind(items, "BIG_OPERATOR") and not has_probability


def _is_delta_letter(row: Row) -> bool:
    return len(row) == 2 and row[0].text == "delta" and not row[0].scripts and row[1].kind in NAME_KINDS


def _is_argument_list(parentheses: Item) -> bool:
    content = parentheses.arguments[0]
    return is_single_name(content) or contains_kind(content, "COMMA", "MID", "RELATION")


def _is_array_factor(primed: Item, following: Item | None) -> bool:
    """Return whether the `primed` letter is likely a vector or matrix in a product with `following`."""
    if primed.font == "bold" or primed.text in ("X", "A", "Z", "W"):
        return True
    if following is None or following.kind != "LETTER":
        return False
    return following.text in (primed.text, "beta") or following.text.isupper()
