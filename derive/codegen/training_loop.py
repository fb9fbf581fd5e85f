"""The source of a training loop, generated from the update rule that the documents print and a derived gradient.

A vector loop updates all weights at once with NumPy, and calls back for each gradient. A scalar loop has the gradient
inlined and uses only floats, so it is fast on tiny batches in plain Python, and Numba can compile it.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from derive.calculus import update_rules
from derive.codegen.statement_printer import StatementPrinter
from derive.expression.nodes import Add, Node, Number, Symbol
from derive.expression.traversal import get_free_symbols, substitute

LOOP_FUNCTION_NAME = "run_loop"

# The variables of a `RowProgram`, besides the numbered ones of `make_variables`.
PREDICTOR = Symbol("z")  # sorts last in a product, so that the other factors need not wait for the weights
SCALE = Symbol("scale")  # multiplies a sum over the batch to give its term of the objective

_STEP_SIZE, _COUNT, _GRADIENT = Symbol("step"), Symbol("count"), Symbol("gradient")
_SINGLE_ROW_HEADER = "for row in order"
_ADVANCE_SCHEDULE = ["step = rate / (1.0 + decay * count)", "count += 1.0"]


class BatchLayout(Enum):
    """The rows that each update of a scalar loop uses."""

    SINGLE_ROW = auto()
    MINI_BATCH = auto()
    ALL_ROWS = auto()


class RowProgram(NamedTuple):
    """A gradient as scalar expressions in the numbered variables `weight`, `column` and `constant`.

    If `is_affine`, `PREDICTOR` is the dot product of the weights with the first columns, plus the next column.
    """

    column_count: int
    constant_count: int
    is_affine: bool
    definitions: tuple[tuple[Symbol, Node], ...]  # evaluated once per update, from the weights
    row_loss: Node
    row_terms: tuple[Node, ...]  # each is summed over the batch into the variable `total` of the same number
    gradient: tuple[Node, ...]  # by each weight, in terms of the totals and `SCALE`


def make_variables(prefix: str, count: int) -> list[Symbol]:
    """Return `count` symbols, each named `prefix` followed by its zero-based index."""
    return [Symbol(f"{prefix}{index}") for index in range(count)]


@cache
def get_state_updates(method: str) -> Mapping[Symbol, Node]:
    """Return the new value of each state variable of `method` in terms of the old ones. The parameters come first."""
    rule = update_rules.UPDATE_RULES[method]
    values: dict[Node, Node] = {symbol: Number(value) for symbol, value in rule.hyperparameters.items()}
    values[update_rules.NEWTON_DIRECTION] = update_rules.GRADIENT  # the caller supplies H⁻¹g as the gradient
    for assignment in rule.assignments:
        values[assignment.left] = substitute(assignment.right, values)
    state = (update_rules.PARAMETERS, *get_free_symbols(Add(tuple(values.values()))))
    return {symbol: values[symbol] for symbol in state if symbol in values}


def generate_vector_loop(method: str) -> str:
    """Return the source of `run_loop(state, batches, compute_gradient, rate, decay, count)` for `method`.

    It makes one update per batch, after `count` earlier ones, and returns the new `state`, a list of arrays.
    """
    state = make_variables("state", len(get_state_updates(method)))
    printer = StatementPrinter("numpy")
    results = printer.format_expressions(_instantiate_updates(method, state, _GRADIENT))
    body = ["gradient = compute_gradient(state0, batch)", *_ADVANCE_SCHEDULE, *printer.statements]
    body.append(f"{_join_names(state)} = {', '.join(results)}")
    lines = [
        f"[{_join_names(state)}] = state",
        *_format_block("for batch in batches", body),
        f"return [{_join_names(state)}]",
    ]
    return "\n".join(
        _format_block(f"def {LOOP_FUNCTION_NAME}(state, batches, compute_gradient, rate, decay, count)", lines)
    )


@lru_cache(64)
def generate_scalar_loop(method: str, program: RowProgram, layout: BatchLayout) -> str:
    """Return the source of a `run_loop` that trains `program` with `method`, in batches of the kind `layout`.

    It updates the flat `state` in place, and visits `row_count` rows in each of `epoch_count` epochs, in the flat
    `order`. `factor` is `SCALE` for a batch of one row.
    """
    weight_count = len(program.gradient)
    prefixes = ["weight", *(f"moment{index}x" for index in range(1, len(get_state_updates(method))))]
    state = [make_variables(prefix, weight_count) for prefix in prefixes]
    flat_state = [variable for variables in state for variable in variables]
    lines = [f"{variable.text} = state[{index}]" for index, variable in enumerate(flat_state)]
    lines += ["scale = factor", *_ScalarLoopWriter(program).write_training(method, state, layout)]
    lines += [f"state[{index}] = {variable.text}" for index, variable in enumerate(flat_state)]
    arguments = "state, constants, order, row_count, epoch_count, batch_size, factor, rate, decay, count"
    return _format_scalar_function(program, arguments, lines)


@lru_cache(64)
def generate_loss_loop(program: RowProgram) -> str:
    """Return the source of a `run_loop` that sums `program.row_loss` over `row_count` rows at each of `points`.

    It stores the sums in `totals`.
    """
    arguments = "points, constants, totals, row_count"
    return _format_scalar_function(program, arguments, _ScalarLoopWriter(program).write_losses())


def has_row_sums(source: str) -> bool:
    """Return whether the scalar loop `source` sums over rows, as against updating the weights after each."""
    return _SINGLE_ROW_HEADER not in source


def _format_scalar_function(program: RowProgram, arguments: str, body: Iterable[str]) -> str:
    """Return a function of `arguments` and of `program`'s columns that unpacks its constants and runs `body`."""
    constants = [f"constant{index} = constants[{index}]" for index in range(program.constant_count)]
    columns = _join_names(make_variables("cells", program.column_count))
    return "\n".join(_format_block(f"def {LOOP_FUNCTION_NAME}({arguments}, {columns})", [*constants, *body]))


class _ScalarLoopWriter:
    """Writes the statements of a scalar loop over the rows of `program`."""

    def __init__(self, program: RowProgram) -> None:
        self._program = program
        self._printer = StatementPrinter("python")
        self._definitions = self._write_assignments(dict(program.definitions))

    def write_losses(self) -> list[str]:
        weights = [f"weight{index} = points[point, {index}]" for index in range(len(self._program.gradient))]
        row_body = [*self._write_row_inputs(), *self._write_accumulation({Symbol("loss"): self._program.row_loss})]
        row_loop = _format_block("for row in range(row_count)", row_body)
        body = [*weights, *self._definitions, "loss = 0.0", *row_loop, "totals[point] = loss"]
        return _format_block("for point in range(len(points))", body)

    def write_training(self, method: str, state: Sequence[Sequence[Symbol]], layout: BatchLayout) -> list[str]:
        """Return the loop for `layout`. `state` has one list of variables per state variable of `method`."""
        program, definitions = self._program, self._definitions
        summands = dict(zip(make_variables("total", len(program.row_terms)), program.row_terms, strict=True))
        if layout is BatchLayout.SINGLE_ROW:
            update = self._write_update(method, state, [substitute(entry, summands) for entry in program.gradient])
            return _format_block(_SINGLE_ROW_HEADER, [*definitions, *self._write_row_inputs(), *update])
        resets = [f"{total.text} = 0.0" for total in summands]
        row_body = [*self._write_row_inputs(), *self._write_accumulation(summands)]
        update = self._write_update(method, state, program.gradient)
        if layout is BatchLayout.ALL_ROWS:
            row_loop = _format_block("for row in range(row_count)", row_body)
            epoch_body = [*definitions, *resets, *row_loop, "scale = factor / row_count", *update]
        else:
            row_loop = _format_block("for position in range(first, last)", ["row = order[position]", *row_body])
            batch_body = ["last = min(first + batch_size, end)", *definitions, *resets, *row_loop]
            batch_body += ["scale = factor / (last - first)", *update]
            batch_loop = _format_block("for first in range(end - row_count, end, batch_size)", batch_body)
            epoch_body = ["end = (epoch + 1) * row_count", *batch_loop]
        return _format_block("for epoch in range(epoch_count)", epoch_body)

    def _write_row_inputs(self) -> list[str]:
        lines = [f"column{index} = cells{index}[row]" for index in range(self._program.column_count)]
        if self._program.is_affine:
            weight_count = len(self._program.gradient)
            products = [f"weight{index} * column{index}" for index in range(weight_count)]
            lines.append(f"{PREDICTOR.text} = {_format_balanced_sum([f'column{weight_count}', *products])}")
        return lines

    def _write_accumulation(self, summands: Mapping[Symbol, Node]) -> list[str]:
        sources = self._printer.format_expressions(list(summands.values()))
        additions = [f"{total.text} += {source}" for total, source in zip(summands, sources, strict=True)]
        return [*self._printer.take_statements(), *additions]

    def _write_update(self, method: str, state: Sequence[Sequence[Symbol]], gradient: Sequence[Node]) -> list[str]:
        new_values: dict[Symbol, Node] = {}
        for variables, entry in zip(zip(*state, strict=True), gradient, strict=True):
            new_values.update(zip(variables, _instantiate_updates(method, variables, entry), strict=True))
        return [*_ADVANCE_SCHEDULE, *self._write_assignments(new_values)]

    def _write_assignments(self, values: Mapping[Symbol, Node]) -> list[str]:
        """Return statements that assign all `values` simultaneously."""
        sources = self._printer.format_expressions(list(values.values()))
        lines = [f"new_{variable.text} = {source}" for variable, source in zip(values, sources, strict=True)]
        return [*self._printer.take_statements(), *lines, *(f"{name.text} = new_{name.text}" for name in values)]


def _instantiate_updates(method: str, state: Sequence[Symbol], gradient: Node) -> list[Node]:
    """Return the new values of the variables `state` after one update of `method` with `gradient`."""
    updates = get_state_updates(method)
    replacements: dict[Node, Node] = dict(zip(updates, state, strict=True))
    replacements[update_rules.GRADIENT] = gradient
    replacements[update_rules.LEARNING_RATE] = _STEP_SIZE
    replacements[update_rules.UPDATE_COUNT] = _COUNT
    return [substitute(value, replacements) for value in updates.values()]


def _format_balanced_sum(terms: Sequence[str]) -> str:
    """Return the sum of `terms` as a balanced tree, whose branches the CPU evaluates in parallel."""
    if len(terms) <= 2:
        return " + ".join(terms)
    middle = (len(terms) + 1) // 2
    return f"({_format_balanced_sum(terms[:middle])}) + ({_format_balanced_sum(terms[middle:])})"


def _format_block(header: str, body: Iterable[str]) -> list[str]:
    return [f"{header}:", *(f"    {line}" for line in body)]


def _join_names(variables: Iterable[Symbol]) -> str:
    return ", ".join(variable.text for variable in variables)
