"""What a symbol refers to: its definition, the symbols that it rests on, and how it is indexed."""

import re
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import Any

from derive.checker.conventions import follows_convention, get_letters
from derive.checker.environment import DefinitionRecord, Environment
from derive.checker.resolution.usage import ROW_INDEX
from derive.expression.analysis import analyze_expression, get_base_symbol, get_element_key
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_column
from derive.expression.extended_nodes import TupleLiteral
from derive.expression.nodes import UNSPECIFIED, Alias, Indexed, Matrix, Mean, Node, Symbol, UserCall, make_number
from derive.expression.traversal import substitute, walk

MAX_DEPENDENCIES = 200  # definitions that one symbol may reach


@cache
def _get_estimate_pattern() -> re.Pattern[str]:
    return re.compile(rf"(?i)\*$|[_^,]({'|'.join(get_letters('estimate_labels'))})$")


@lru_cache(maxsize=4096)
def _get_unmarked_forms(symbol: Symbol) -> tuple[Symbol, ...]:
    accents = (symbol.accent, "") if symbol.accent in get_letters("estimate_accents") else (symbol.accent,)
    texts = dict.fromkeys((symbol.text, _get_estimate_pattern().sub("", symbol.text)))
    return tuple(Symbol(text, accent, symbol.font) for text in texts for accent in accents)


def find_estimated_unknown(node: Node, unknowns: Collection[Symbol]) -> Symbol | None:
    """Return the member of `unknowns` that `node` is, or estimates: the w of ŵ, w* or w_MLE."""
    if not isinstance(node, Symbol):
        return None
    forms, bases = _get_unmarked_forms(node), set(map(get_base_symbol, unknowns))
    exact = next((form for form in forms if form in unknowns), None)
    return exact or next((form for form in forms if get_base_symbol(form) in bases), None)


def get_mean_symbol(mean: Mean) -> Symbol | None:
    """Return `mean` as the plain symbol x̄, or None unless its body is a symbol."""
    body = mean.body
    return Symbol(body.text, f"{body.accent} bar".strip(), body.font) if isinstance(body, Symbol) else None


def get_variable_symbols(variable: Node) -> list[Symbol]:
    """Return the symbols that make up the `variable` of differentiation."""
    if isinstance(variable, Matrix | TupleLiteral):
        return [symbol for child in variable.get_children() for symbol in get_variable_symbols(child)]
    while not isinstance(variable, Symbol) and variable.get_children():
        variable = variable.get_children()[0]
    return [variable] if isinstance(variable, Symbol) else []


class NameResolver:
    """Looks symbols up in `environment`. `overrides` replaces the body of a definition, or hides it with None."""

    def __init__(
        self,
        environment: Environment,
        overrides: Mapping[Symbol, Node | None] = frozendict(),
        renamed: Mapping[Symbol, Symbol] = frozendict(),
    ) -> None:
        self.environment = environment
        self.usage = environment.usage
        self.overrides = overrides
        self.renamed = renamed
        self.has_arrays = bool(environment.shapes or environment.ranks or self.usage.has_arrays)
        self._expanding: set[Node] = set()

    def get_record(self, node: Node) -> DefinitionRecord | None:
        """Return the definition of `node`, unless it has none or this resolver hides it."""
        if not isinstance(node, Symbol) or node in self.renamed or self.overrides.get(node, node) is None:
            return None
        return self.environment.definitions.get(node)

    def resolve_font(self, symbol: Symbol) -> Symbol:
        """Return the bold or plain twin of `symbol`, if only the twin was declared."""
        environment = self.environment
        if symbol in environment.definitions or symbol in environment.shapes or symbol.font not in ("", "bold"):
            return symbol
        twin = Symbol(symbol.text, symbol.accent, "" if symbol.font else "bold")
        is_capital = symbol.text[0].isupper()
        is_array = environment.shapes.get(twin) and (symbol.font or symbol in self.usage.array_keys or is_capital)
        return twin if is_array or (twin in environment.definitions and is_capital) else symbol

    def get_listed_row_count(self, symbol: Symbol) -> Node | None:
        """Return the value of the row count `symbol`, if the data were listed."""
        if symbol != self.usage.row_count or not follows_convention(symbol, "row_counts"):
            return None
        for data in (Symbol("x"), Symbol("y"), Symbol("x", "", "bold"), *self.usage.lengths):
            if (record := self.get_record(data)) and isinstance(body := record.definition.body, TupleLiteral | Matrix):
                column = body.column if isinstance(body, TupleLiteral) else body
                return Alias(symbol, make_number(len(column.get_children())))
        return None

    def find_matrix(self, entry: Symbol) -> Symbol | None:
        """Return the matrix whose entries are written with `entry`: the X of x_ij."""
        texts = (entry.text, entry.text.upper())
        for symbol in (Symbol(text, entry.accent, font) for text in texts for font in ("", "bold")):
            record = self.get_record(symbol)
            if record and isinstance(body := record.definition.body, Matrix) and len(body.rows[0]) > 1:
                return None if symbol.text != entry.text and entry in self.environment.defined_variants else symbol
            if self.environment.is_matrix(symbol) or (symbol in self.usage.array_keys and symbol.text.isupper()):
                return symbol
        return None

    def index_by_row(self, node: Node, index: Node, includes_unknown: bool = False) -> Node:
        """Return `node` with `index` on each symbol that stands for a column, or on all if `includes_unknown`."""
        if isinstance(node, Symbol):
            return self._index_symbol(node, index, includes_unknown)
        if isinstance(node, UserCall):
            arguments = tuple(self.index_by_row(argument, index, includes_unknown) for argument in node.arguments)
            return UserCall(node.function, arguments, node.prime_count)
        if isinstance(node, Indexed | Mean | Sum):
            return node
        return node.map_children(lambda child: self.index_by_row(child, index, includes_unknown))

    def _index_symbol(self, symbol: Symbol, index: Node, includes_unknown: bool) -> Node:
        if form := self.usage.row_forms.get(symbol):
            inner = form.base if isinstance(form.base, Indexed) else form
            if len(analyze_expression(form).indices) == 1:
                return substitute(form, {inner.indices[0]: index})
            return Indexed(inner.base, (index,), inner.is_superscript)
        record = self.get_record(symbol)
        if record and not record.is_value and not record.definition.indices and symbol not in self._expanding:
            self._expanding.add(symbol)
            row = self.index_by_row(record.definition.body, index, includes_unknown)
            self._expanding.discard(symbol)
            return symbol if row == record.definition.body else row
        is_listed = record is not None and isinstance(record.definition.body, TupleLiteral | Matrix)
        is_unknown = includes_unknown and not record and symbol.text != "e"
        return Indexed(symbol, (index,)) if is_listed or is_unknown else symbol

    def index_columns(self, body: Node, index: Symbol) -> Node:
        """Return `body`, the unindexed summand of a sum or mean, with `index` added to its data columns."""
        row = self.index_by_row(body, index)
        data = {s for s in analyze_expression(body).symbols if s.text.partition("_")[0] in get_letters("data")}
        if row == body and not data:
            return self.index_by_row(body, index, includes_unknown=True)
        unindexed = {s for s in data if s not in self.usage.row_forms and s not in self.environment.definitions}
        return replace_unindexed(row, {symbol: Indexed(symbol, (index,)) for symbol in unindexed})

    def find_length(self, body: Node, index: Symbol) -> Node | None:
        """Return the upper limit of `index`, from the arrays that it indexes in `body`."""
        for part in walk(body):
            if not (isinstance(part, Indexed) and isinstance(base := part.base, Symbol) and index in part.indices):
                continue
            axis, record = part.indices.index(index), self.get_record(base)
            match record and record.definition.body:
                case TupleLiteral(Matrix(rows)):
                    return make_number(len(rows))
            array = (self.find_matrix(base) or base) if len(part.indices) == 2 else self.resolve_font(base)
            shape = self.environment.shapes.get(array, ())
            if len(shape) == len(part.indices) and not part.is_superscript:
                return shape[axis]
            if not axis and (length := self.usage.lengths.get(get_base_symbol(base))):
                return length
        return None

    def choose_upper_limit(self, body: Node, index: Symbol) -> Node:
        """Return the upper limit of a sum of `body` over `index` that omits it."""
        if stated := self.usage.upper_limits.get(index) or self.find_length(body, index):
            return stated
        for symbol in analyze_expression(body).symbols:
            variants = self.environment.defined_variants.get(symbol, ())
            if len(numbers := [key[0] for variant in variants if (key := get_element_key(variant)[1])]) > 1:
                return make_number(max(numbers))
        row_count = self.usage.row_count
        if index == ROW_INDEX or (not self.usage.upper_limits and row_count in self.usage.unindexed_symbols):
            return row_count
        capital = Symbol(index.text.upper())
        return Symbol("size") if capital in self.environment.definitions else capital

    def collect_inputs(self, symbol: Symbol) -> list[Symbol]:
        """Return the undefined symbols and the values that `symbol` rests on, in order of appearance."""
        pending, inputs = [symbol], []
        for current in pending:
            record = self.get_record(current)
            if record is None or record.is_value or len(pending) > MAX_DEPENDENCIES:
                inputs.append(current)
                continue
            definition = record.definition
            bound = definition.indices + (() if current == symbol else definition.arguments)
            summary = analyze_expression(definition.body)
            pending += (s for s in summary.symbols if s not in bound and s not in pending and s not in summary.sizes)
        return inputs

    def collect_all_inputs(self, node: Node) -> list[Symbol]:
        """Return the inputs of every symbol in `node`."""
        symbols = analyze_expression(node).symbols
        return list(dict.fromkeys(leaf for symbol in symbols for leaf in self.collect_inputs(symbol)))

    def find_variables(self, function: Symbol) -> list[Symbol]:
        """Return the variables of a gradient of `function` that names none."""
        if (record := self.get_record(function)) and record.definition.arguments:
            return list(record.definition.arguments)
        inputs = [s for s in self.collect_inputs(function) if s not in self.usage.upper_limits and s != UNSPECIFIED]
        if all(follows_convention(symbol, "coordinates") for symbol in inputs):
            return sorted(inputs, key=lambda symbol: symbol.text)
        for text in get_letters("gradient_variables"):
            for symbol in inputs:
                if get_base_symbol(symbol).text == text:
                    return [get_base_symbol(symbol) if get_element_key(symbol)[1] else symbol]
        return inputs

    def find_expression_variables(self, body: Node, is_prime: bool) -> list[Symbol]:
        """Return the variables of a prime on the expression `body` if `is_prime`, and otherwise those of a gradient."""
        symbols = [
            variable
            for symbol in analyze_expression(body).symbols
            for variable in (self.find_variables(symbol) if self.get_record(symbol) else [symbol])
        ]
        if not is_prime and all(follows_convention(symbol, "coordinates") for symbol in symbols):
            return sorted(set(symbols), key=lambda symbol: symbol.text)
        texts = get_letters("prime_variables" if is_prime else "gradient_variables")
        preferred = [symbol for text in texts for symbol in symbols if symbol.text == text]
        return preferred[:1] or (symbols[:1] if is_prime and len(set(symbols)) == 1 else [])

    def expand_variable(self, variable: Node, body: Node) -> Node:
        """Return the vector (θ_0, θ_1) for the `variable` θ, if `body` holds only those entries."""
        if not isinstance(variable, Symbol) or get_element_key(variable)[1]:
            return variable
        if self.get_record(variable) or self.environment.shapes.get(variable):
            return variable
        inputs = self.collect_all_inputs(body)
        entries = [s for s in inputs if get_base_symbol(s) == get_base_symbol(variable) and get_element_key(s)[1]]
        if isinstance(body, UserCall):
            inputs = self.collect_inputs(body.function)
        if len(entries) < 2 or variable in inputs:
            return variable
        return make_column(sorted(entries, key=lambda symbol: get_element_key(symbol)[1]))


def replace_unindexed(node: Node, replacements: Mapping[Any, Node]) -> Node:
    """Return `node` with `replacements` applied to the symbols outside entries and means."""
    if isinstance(node, Indexed | Mean) or not replacements:
        return node
    if isinstance(node, Symbol):
        return replacements.get(node, node)
    return node.map_children(lambda child: replace_unindexed(child, replacements))
