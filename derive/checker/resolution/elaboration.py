"""Makes explicit what an author omits: the limits of a sum, what a bar averages, the variables of a gradient."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from derive.checker.conventions import follows_convention, get_letters
from derive.checker.environment import DefinitionRecord, Environment
from derive.checker.resolution.name_resolution import NameResolver, find_estimated_unknown, get_mean_symbol
from derive.checker.resolution.usage import ROW_INDEX, get_paired_index
from derive.expression.analysis import (
    analyze_expression,
    get_base_symbol,
    get_element_key,
    get_element_shape_key,
    get_indexed_base,
)
from derive.expression.binders.integral import Antiderivative
from derive.expression.binders.product import Product
from derive.expression.binders.summation import Sum
from derive.expression.constructors import make_column
from derive.expression.extended_nodes import (
    FiniteSet,
    InverseCall,
    Opaque,
    Substitution,
    TupleLiteral,
    VectorComprehension,
)
from derive.expression.functions import ARITY
from derive.expression.nodes import (
    ONE,
    TWO,
    UNSPECIFIED,
    Add,
    Alias,
    BuiltinCall,
    Constant,
    Derivative,
    Identity,
    Indexed,
    Mean,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Quotient,
    Symbol,
    Transpose,
    UserCall,
    make_call,
    make_dummy,
    make_number,
)
from derive.expression.probability_nodes import Probability
from derive.expression.scope import Definition
from derive.expression.traversal import get_bound_symbol, make_fresh_symbol, substitute, walk
from derive.parsing.latex.commands import FUNCTIONS

type Bound = tuple[Symbol, ...]

_ARGUMENT = make_dummy("argument", "z")
_CONVENTIONAL_FUNCTIONS = {Symbol("sigma"): "sigmoid", Symbol("Gamma"): "Gamma"}


class Elaborator(NameResolver):
    """Elaborates expressions under one reading of `environment`. `rewrites` gives a value to a compound expression."""

    def __init__(
        self,
        environment: Environment,
        overrides: Mapping[Symbol, Node | None] = frozendict(),
        renamed: Mapping[Symbol, Symbol] = frozendict(),
        rewrites: Mapping[Node, Node] = frozendict(),
    ) -> None:
        super().__init__(environment, overrides, renamed)
        self.rewrites = rewrites
        self._definitions: dict[Symbol, Definition] = {}
        self._symbols: dict[Symbol, Node] = {}

    def add_definition(self, definition: Definition) -> None:
        """Add `definition` for a function that the environment does not define."""
        self._definitions[definition.symbol] = definition

    def get_definition(self, symbol: Symbol) -> Definition | None:
        """Return the definition of `symbol` with its body elaborated."""
        if symbol not in self._definitions and (record := self.get_record(symbol)):
            definition = record.definition
            body = self.elaborate(self.overrides.get(symbol) or definition.body, definition.indices)
            self._definitions[symbol] = replace(definition, body=body)
        return self._definitions.get(symbol)

    def elaborate(self, node: Node, bound: Bound = ()) -> Node:
        """Return `node` in the form that the verifier evaluates. `bound` lists the indices of enclosing binders."""
        if isinstance(node, Number):
            return node
        if (value := self.rewrites.get(node)) is not None and node not in self._expanding and node not in bound:
            return Alias(node, self._expand_once(node, value, bound))
        match node:
            case Symbol() if node in bound:
                return node
            case Symbol():
                if node not in self._symbols:
                    self._symbols[node] = node  # a default call may mention its own symbol
                    self._symbols[node] = self._elaborate_symbol(node)
                return self._symbols[node]
            case Indexed():
                return self._elaborate_indexed(node, bound)
            case InverseCall(function, arguments):
                return InverseCall(function, tuple(self.elaborate(argument, bound) for argument in arguments))
            case Probability(label=label):  # `label` names the measure, whatever else that symbol means
                return replace(node.map_children(lambda child: self.elaborate(child, bound)), label=label)
            case Sum() | Product():
                return self._elaborate_reduction(node, bound)
            case Mean(body):
                return self._elaborate_mean(node, body, None, bound)
            case UserCall(function) if (record := self.get_record(function)) and record.definition.indices:
                name = "Pr" if function.text == "p" else function.text + "ʺ"  # p(y) beside p_i, or F beside F_k
                return self.elaborate(UserCall(Symbol(name), *node.fields[1:]), bound)
            case UserCall():
                return self._elaborate_call(node, bound)
            case Derivative():
                return self._elaborate_derivative(node, bound)
            case BuiltinCall("ones", (size,)) if size == UNSPECIFIED:
                return make_call("ones", self.usage.row_count)
            case Power(Symbol() as base, Symbol("t", "", "")) if self._is_oblong(base):
                return Transpose(base)
            case Power(Symbol("e", "", "") as base, exponent) if not self.get_record(base):
                return Power(base, self.elaborate(exponent, bound))
        inner = (*bound, variable) if (variable := get_bound_symbol(node)) else bound
        if isinstance(node, Antiderivative):
            inner = (*bound, node.variable)
        return node.map_children(lambda child: self.elaborate(child, inner))

    def _expand_once(self, key: Node, value: Node, bound: Bound) -> Node:
        self._expanding.add(key)
        expanded = self.elaborate(value, bound)
        self._expanding.discard(key)
        return expanded

    def _is_oblong(self, symbol: Symbol) -> bool:
        """Return whether `symbol` is a vector or a non-square matrix, and so has no power."""
        shape = self.environment.shapes.get(symbol, ())
        return len(set(shape)) == len(shape) > 0

    def _elaborate_symbol(self, written: Symbol) -> Node:
        symbol = self.resolve_font(self.renamed.get(written, written))
        if record := self.get_record(symbol):
            return self.elaborate(record.default_call) if record.default_call else symbol
        if symbol in self.overrides:
            return symbol
        if constant := self._resolve_constant(symbol):
            return constant
        meaning = self._resolve_marked_derivative(symbol) or self._resolve_label(symbol)
        return Alias(symbol, meaning) if meaning else self.get_listed_row_count(symbol) or symbol

    def _resolve_constant(self, symbol: Symbol) -> Node | None:
        """Return Euler's number, the identity matrix or a unit vector i, j, k if `symbol` denotes one, or else None."""
        environment, table = self.environment, self.environment.symbol_table
        letter, _, label = symbol.text.partition("_")
        if letter == "I" and not symbol.accent and (symbol.font or self.usage.has_arrays or environment.shapes):
            return Identity((make_number(int(label[:3])) if label.isdigit() else Symbol(label)) if label else None)
        if symbol == Symbol("e"):
            is_variable = "e" in table.variables or "e" in table.indexed
            is_array = symbol in environment.shapes or symbol in self.usage.array_keys
            return None if is_variable or is_array else Constant("e")
        if symbol.text in ("i", "j", "k") and (symbol.font == "bold" or symbol.accent == "hat"):
            axes = [axis for axis in "ijk" if Symbol(axis, symbol.accent, symbol.font) in self.usage.unindexed_symbols]
            if len(axes) > 1:
                entries = [make_number(int(axis == symbol.text)) for axis in ("ijk" if "k" in axes else "ij")]
                return Alias(symbol, make_column(entries))
        return None

    def _resolve_marked_derivative(self, symbol: Symbol) -> Node | None:
        """Return the derivative if `symbol` has the form y′, ẏ or z′_x, and otherwise None."""
        order = symbol.text.count("′") or {"dot": 1, "ddot": 2}.get(symbol.accent, 0)
        text, accent = symbol.text.rstrip("′"), "" if "dot" in symbol.accent else symbol.accent
        if order and (record := self.get_record(plain := Symbol(text, accent, symbol.font))) and not record.is_value:
            return Derivative(plain, tuple(self.find_expression_variables(plain, is_prime=True)) * order)
        letter, _, label = text.partition("_")
        if order == len(label) > 0 and self.get_record(plain := Symbol(letter, accent, symbol.font)):
            return Derivative(plain, tuple(map(Symbol, label)))
        return None

    def _resolve_label(self, symbol: Symbol) -> Node | None:
        """Return the partial derivative f_x, entry a_12 or sample covariance s_xy that `symbol` denotes, or None."""
        letter, _, label = symbol.text.partition("_")
        if not label:
            return None
        base = Symbol(letter, symbol.accent, symbol.font)
        if (record := self.get_record(base)) and record.definition.arguments:
            arguments = {argument.text: argument for argument in record.definition.arguments}
            texts = [label] if label in arguments else list(label)
            return Derivative(base, tuple(arguments[text] for text in texts)) if {*texts} <= arguments.keys() else None
        if len(label) == 2 and label.isdigit() and (matrix := self.find_matrix(base)):
            return Indexed(matrix, tuple(make_number(int(digit)) for digit in label))
        if symbol in self.environment.sample_moments and len(label) <= 2 and label.isalpha():
            return self.elaborate(_make_sample_moment(label, self.usage.row_count))
        return None

    def _elaborate_indexed(self, node: Indexed, bound: Bound) -> Node:
        base = node.base
        indices = tuple(index if isinstance(index, Symbol) else self.elaborate(index, bound) for index in node.indices)
        if isinstance(base, Mean):
            if (record := self.get_record(get_mean_symbol(base) or base)) and record.definition.indices:
                return Indexed(record.definition.symbol, indices, node.is_superscript)
            return self._elaborate_mean(node, base.body, indices[0], bound)
        if isinstance(base, UserCall):
            return self._elaborate_indexed_call(base, indices, bound)
        if not isinstance(base, Symbol):
            return Indexed(self.elaborate(base, bound), indices, node.is_superscript)
        if len(indices) == 1 and isinstance(label := indices[0], Symbol) and self._is_label(label):
            return Alias(node, Symbol(f"{base.text}_{label.text}", base.accent, base.font))
        base = self.renamed.get(base, base)
        if record := self.get_record(base):
            if row := self._expand_row(base, record.definition, indices[0], bound):
                return Alias(node, row)
        elif base.text == "I" and len(indices) == 1 and not node.is_superscript:
            return Identity(indices[0])
        elif len(indices) == 2:
            if base.text in ("delta", "I") and not base.accent:
                return BuiltinCall("kronecker", indices)
            key = get_element_shape_key(base)
            if not self.environment.shapes.get(key) and key not in self.usage.array_keys:
                base = self.find_matrix(base) or base
        return Indexed(base, indices, node.is_superscript)

    def _is_label(self, index: Symbol) -> bool:
        """Return whether `index` is a capital that denotes no integer, as the data set D of y_D does."""
        record = self.environment.definitions.get(index)
        is_random = any(get_indexed_base(fact.expression.left) == index for fact in self.environment.random_facts)
        is_set = record is not None and isinstance(record.definition.body, Opaque | FiniteSet)
        return index.text.isupper() and not follows_convention(index, "row_counts") and (is_random or is_set)

    def _elaborate_indexed_call(self, call: UserCall, indices: tuple[Node, ...], bound: Bound) -> Node:
        """Elaborate `call` with `indices`, as in f_i(x), under `bound`.

        If f is undefined, each index names a function.
        """
        function = call.function
        if self.get_record(function) or not isinstance(self._elaborate_call(call, bound), UserCall):
            return Indexed(self._elaborate_call(call, bound), indices)
        arguments = tuple(self.elaborate(argument, bound) for argument in call.arguments)
        if all(isinstance(index, Symbol) and index.text[0].isupper() for index in indices):
            label = ",".join(index.text for index in indices if isinstance(index, Symbol))
            return UserCall(Symbol(f"{function.text}_{label}", function.accent), arguments, call.prime_count)
        if call.prime_count:
            return Indexed(UserCall(function, arguments, call.prime_count), indices)
        member = Symbol(function.text + "ʹ", function.accent, function.font)
        return Alias(Indexed(call, indices), UserCall(member, (*indices, *arguments)))

    def _expand_row(self, symbol: Symbol, definition: Definition, index: Node, bound: Bound) -> Node | None:
        """Return row `index` of `symbol` under `bound`, given a scalar `definition` such as ŷ = wx + b, or None."""
        if definition.indices or definition.arguments or self.usage.has_arrays or self.environment.shapes:
            return None
        is_data = symbol.text == "y" or Symbol(symbol.text, "hat") in self.environment.definitions
        if symbol in self._expanding or (is_data and not symbol.accent):
            return None
        row = self.index_by_row(definition.body, index)
        if row == definition.body and symbol.accent != "hat":
            return None
        return self._expand_once(symbol, row, bound)

    def _elaborate_mean(self, label: Node, body: Node, subscript: Node | None, bound: Bound) -> Node:
        symbol = get_mean_symbol(Mean(body))
        record = self.environment.definitions.get(symbol) if symbol else None
        is_defined = record is not None and bool(record.definition.indices) == (subscript is not None)
        if symbol and (is_defined or symbol in self.environment.unresolved_symbols):
            return symbol if subscript is None else Indexed(symbol, (subscript,))
        if isinstance(body, Symbol) and (total := self.usage.group_sums.get(body)):
            return Alias(label, _make_group_mean(total, subscript))
        index = make_fresh_symbol("ijkl", {*bound, *walk(label)})
        own_indices = [own for own in analyze_expression(body).indices if own not in bound]
        row = substitute(body, {own_indices[0]: index}) if own_indices else self.index_columns(body, index)
        if symbol and row == body:  # there are no rows to average
            return symbol
        count = self.find_length(row, index) or self.usage.row_count
        if subscript is not None and isinstance(row, Indexed):
            form = self.usage.row_forms.get(body) if isinstance(body, Symbol) else None
            if form and len(analyze_expression(form).indices) > 1:  # the mean of one column
                row = Indexed(row, (subscript,)) if row.is_superscript else Indexed(row.base, (index, subscript))
            else:  # the mean of the first rows
                count = subscript
        count = self.elaborate(count, bound)
        return Alias(label, Quotient(Sum(self.elaborate(row, (*bound, index)), index, ONE, count), count))

    def _elaborate_reduction(self, node: Sum | Product, bound: Bound) -> Node:
        body, index, upper = node.body, node.index, node.upper
        if index == UNSPECIFIED:
            summary = analyze_expression(body)
            free = [symbol for symbol in summary.indices if symbol.text not in ("n", "N")]
            unbound = (symbol for symbol in (ROW_INDEX, *free) if symbol in free and symbol not in bound)
            index = next(unbound, free[0] if free else ROW_INDEX)
            if not free and Sum not in summary.node_types and self._has_unindexed_columns(body):
                body = self.index_columns(body, index)
        if upper == UNSPECIFIED:
            upper = self.choose_upper_limit(body, index)
        if (paired := get_paired_index(node)) and paired not in bound and paired not in self.usage.free_indices:
            return self.elaborate(Sum(Sum(body, index, node.lower, upper), paired, node.lower, upper), bound)
        limits = (self.elaborate(limit, bound) for limit in (node.lower, upper))
        return type(node)(self.elaborate(body, (*bound, index)), index, *limits)

    def _has_unindexed_columns(self, body: Node) -> bool:
        symbols = analyze_expression(body).symbols
        records = filter(None, map(self.get_record, symbols))
        if any(isinstance(record.definition.body, TupleLiteral) for record in records):
            return True
        has_data = any(symbol.text[0] in get_letters("data") for symbol in symbols)
        return has_data and self.usage.row_forms.keys().isdisjoint(symbols)

    def _elaborate_call(self, node: UserCall, bound: Bound) -> Node:
        function, prime_count = self.resolve_font(node.function), node.prime_count
        record = self.get_record(function)
        if record and len(node.arguments) == len(record.definition.arguments):
            arguments = (self._bind_argument(a, position, record, bound) for position, a in enumerate(node.arguments))
            return UserCall(function, tuple(arguments), prime_count)
        given = tuple(self.elaborate(argument, bound) for argument in node.arguments)
        if record is None:
            return self._elaborate_undefined_call(function, given, prime_count)
        return self._adapt_arguments(record, given, prime_count)

    def _bind_argument(self, argument: Node, position: int, record: DefinitionRecord, bound: Bound) -> Node:
        parameter = record.definition.arguments[position]
        reads_rows = parameter in self.usage.row_forms and Sum in analyze_expression(record.definition.body).node_types
        if reads_rows and not self.has_arrays and isinstance(argument, Add | Multiply | Negate | Quotient):
            index = make_fresh_symbol("ijkl", {*bound, *walk(argument)})
            if (row := self.index_by_row(argument, index)) != argument:  # var(ax + b) takes a column
                row_count = self.elaborate(self.usage.row_count)
                return VectorComprehension(self.elaborate(row, (*bound, index)), index, ONE, row_count)
        value = self.elaborate(argument, bound)
        if any(record.squared_arguments[position : position + 1]):  # a function of σ² is stored as one of σ
            written = value.label if isinstance(value, Alias) else value
            return make_call("sqrt", value) if strip_square(written) == written else strip_square(written)
        if record.default_call and follows_convention(parameter, "indices") and isinstance(value, Indexed):
            return value.indices[0]
        return value

    def _adapt_arguments(self, record: DefinitionRecord, given: tuple[Node, ...], prime_count: int) -> Node:
        """Elaborate a call with `prime_count` primes whose `given` arguments differ in number from those
        of `record`.
        """
        function, parameters = record.definition.symbol, record.definition.arguments
        if parameters and not given:
            return UserCall(function, parameters, prime_count)
        inputs, values = self.collect_inputs(function), tuple(map(strip_square, given))
        matches = [find_estimated_unknown(value, inputs) for value in values]
        if all(matches) and not record.is_value:  # L(w), where L was defined without arguments or with more
            variables = tuple(filter(None, matches)) or tuple(self.find_variables(function)[:1])
            body = Derivative(function, variables[:1] * prime_count) if prime_count else function
            return body if values in (variables, ()) else Substitution(body, variables, values)
        if len(parameters) == 1:
            return UserCall(function, (make_column(given),), prime_count)
        if len(given) == 1 and parameters:
            entries = tuple(Indexed(given[0], (make_number(axis + 1),)) for axis in range(len(parameters)))
            return UserCall(function, entries, prime_count)
        variables = tuple(self.find_variables(function))
        if len(variables) == len(given) and function.text not in self.environment.symbol_table.bare:
            body = Derivative(function, variables[:1] * prime_count) if prime_count else function
            return Substitution(body, variables, given)
        if len(given) == 1 and not prime_count:
            return Multiply((function, *given))
        return UserCall(function, given, prime_count)

    def _elaborate_undefined_call(self, function: Symbol, given: tuple[Node, ...], prime_count: int) -> Node:
        base, numbers = get_element_key(function)
        if numbers and (general := self.get_record(base)):
            if general.definition.indices and not prime_count:  # f_1(x), from f_k(x)
                return Indexed(UserCall(base, given), tuple(map(make_number, numbers)))
            if "^(" in function.text and len(general.definition.arguments) == 1:  # f^(3)(x)
                return UserCall(base, given, numbers[0])
        name = _CONVENTIONAL_FUNCTIONS.get(function) or (
            len(function.text) > 1 and FUNCTIONS.get(function.text.lower())
        )
        if name and ARITY.get(name) == len(given) and function not in self.overrides:
            if not prime_count:
                return BuiltinCall(name, given)
            self.add_definition(Definition(function, make_call(name, _ARGUMENT), (), (_ARGUMENT,)))
        letter, _, label = function.text.partition("_")
        record = self.get_record(Symbol(letter)) if label else None
        if record and isinstance(partial := self._elaborate_symbol(function), Alias):  # f_x(1, 2)
            parameters = record.definition.arguments
            return Substitution(partial, parameters, given) if len(given) == len(parameters) else partial
        if label in get_letters("function_parameters") and not prime_count and Symbol(label) not in given:
            return Alias(UserCall(function, given), UserCall(function, (*given, Symbol(label))))  # π_θ(a) depends on θ
        return UserCall(function, given, prime_count)

    def _elaborate_derivative(self, node: Derivative, bound: Bound) -> Node:
        body = self.elaborate(node.body, bound)
        if isinstance(body, Symbol) and not self.get_record(body) and body not in node.variables:
            body = self.usage.calls.get(body, body)  # ∇f, where f is written f(x, y) elsewhere
        call = body if isinstance(body, UserCall) and not body.prime_count else None
        record = self.get_record(call.function) if call else None
        order, is_implicit = len(node.variables), UNSPECIFIED in node.variables
        variables: tuple[Node, ...]
        if not is_implicit:
            variables = tuple(self.elaborate(variable, bound) for variable in node.variables)
        elif call and not record:
            return UserCall(call.function, call.arguments, order)
        elif isinstance(body, Substitution):
            variable = self.expand_variable(_stack_variables(body.variables), body.body)
            return Substitution(Derivative(body.body, (variable,) * order, True), body.variables, body.values)
        else:
            named = call.function if call else body
            if isinstance(named, Symbol) and node.uses_nabla:
                symbols = self.find_variables(named)
            else:
                symbols = self.find_expression_variables(body, is_prime=not node.uses_nabla)
            if symbols in ([], [body]):
                return Derivative(body, (), True)
            variables = (_stack_variables(tuple(symbols)),) * order
        variables = tuple(self.expand_variable(variable, body) for variable in variables)
        bases = collect_base_symbols(variables)
        if isinstance(body, Substitution) and bases & collect_base_symbols(body.variables):
            return Substitution(Derivative(body.body, variables, node.uses_nabla), body.variables, body.values)
        if call and record and _differentiates_before_call(call, record.definition.arguments, variables, is_implicit):
            parameters = record.definition.arguments
            derivative = Derivative(UserCall(call.function, parameters), variables, node.uses_nabla)
            return Substitution(derivative, parameters, call.arguments)
        return Derivative(body, variables, node.uses_nabla)


def strip_square(node: Node) -> Node:
    """Return the base of `node` if it is a square, and otherwise `node`."""
    return node.base if isinstance(node, Power) and node.exponent == TWO else node


def _stack_variables(variables: tuple[Node, ...]) -> Node:
    return variables[0] if len(variables) == 1 else make_column(variables)


def collect_base_symbols(nodes: Iterable[Node]) -> set[Symbol]:
    """Return the symbols of `nodes`, without numeric subscripts or bold font."""
    return {get_base_symbol(symbol) for node in nodes for symbol in analyze_expression(node).symbols}


def _differentiates_before_call(
    call: UserCall, parameters: tuple[Symbol, ...], variables: tuple[Node, ...], is_implicit: bool
) -> bool:
    """Return whether the derivative of `call` by `variables` is that of f(`parameters`), evaluated at the arguments.

    `is_implicit` states that the variables were not written.
    """
    bases = collect_base_symbols(variables)
    if len(parameters) != len(call.arguments) or parameters == call.arguments:
        return False
    if bases.isdisjoint(map(get_base_symbol, parameters)):
        return False
    if is_implicit or bases.isdisjoint(collect_base_symbols(call.arguments)):
        return True
    passes_entries = all(isinstance(get_indexed_base(argument), Symbol) for argument in call.arguments)
    return passes_entries and parameters[0] in variables and call.arguments[0] not in variables


def _make_group_mean(total: Sum, group: Node | None) -> Node:
    """Return the mean of one `group` of the double sum `total`, or of all groups if that is None."""
    inner = total.body
    assert isinstance(inner, Sum)
    if group is None:
        return Quotient(total, total.replace_body(inner.upper))
    return substitute(Quotient(inner, inner.upper), {total.index: group})


def _make_sample_moment(letters: str, row_count: Node) -> Node:
    """Return the sample standard deviation for one of `letters`, or the covariance for two, over `row_count` rows."""
    columns = (Symbol(letters[0]), Symbol(letters[-1]))
    deviations = tuple(Add((Indexed(column, (ROW_INDEX,)), Negate(Mean(column)))) for column in columns)
    moment = Quotient(Sum(Multiply(deviations), ROW_INDEX, ONE, row_count), Add((row_count, Negate(ONE))))
    return moment if len(letters) == 2 else make_call("sqrt", moment)
