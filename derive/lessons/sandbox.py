"""Evaluation of a lesson's Jinja with bounded time and memory, and a map from output lines to source lines."""

import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from derive.errors import DeriveError, InputError

MAX_OPERATIONS = 20_000  # calls and loop iterations
MAX_VALUE_SIZE = 1_000_000  # characters and elements of one value, or of the output
MAX_TOTAL_SIZE = 5_000_000  # the same, summed over every value that is built, filtered or compared

LINE_MARKER = re.compile("\ue002(\\d+)\ue003")
_MANUAL_REMEDY = "docs/lessons.md lists what a lesson can call."
_BRACES_REMEDY = "In LaTeX, put a space between two braces that are not Jinja's: { {x} }. " + _MANUAL_REMEDY
# Jinja's other filters, and string methods, can produce arbitrarily long output from short input.
_ALLOWED_FILTERS = ("abs", "first", "last", "length", "list", "max", "min", "int", "float", "sort", "reverse")
_CONSTANT_TIME_FILTERS = ("first", "last", "length")


@dataclass(frozen=True)
class RenderedSource:
    markdown: str
    source_lines: list[int]  # the line number in the lesson file of each line of `markdown`


class LessonSandbox(ImmutableSandboxedEnvironment):
    """A Jinja environment without access to Python or files, and with limits on work.

    `finalize` maps each interpolated value to its output. `filters` extends the allowed built-in filters.
    """

    intercepted_binops = frozenset(("*", "**", "%", "+"))

    def __init__(self, finalize: Callable[[Any], Any], filters: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(
            undefined=StrictUndefined,
            autoescape=True,  # marks the output of macros, so that `finalize` can tell it from data
            finalize=pass_context(lambda _, value: finalize(value)),  # `pass_context` disables constant folding
            comment_start_string="{##",
            keep_trailing_newline=True,
            optimized=False,
        )
        self.filters = {name: self.filters[name] for name in _ALLOWED_FILTERS} | dict(filters)
        self.filters |= {"round": _round_float, "sum": math.fsum}
        self.filters |= {"_count_iterations": self._count_iterations, "_charge_size": self._charge_size}
        self.globals = {"range": self.globals["range"], "dict": dict}
        self._operation_count = 0
        self._total_size = 0

    def render_source(self, source: str, label: str, context: Mapping[str, object]) -> RenderedSource:
        """Render `source` with `context`. Any error raises a `DeriveError` at its line of the file `label`."""
        chunks = []
        output_size = 0
        try:
            template = _LimitInstrumenter().visit(self.parse(source + "\n"))
            template.set_environment(self)
            for chunk in self.from_string(template).generate(context):
                chunks.append(chunk)
                output_size += len(chunk)
                _validate_size(output_size)
        except TemplateSyntaxError as error:
            raise InputError(str(error.message), _BRACES_REMEDY, location=f"{label}:{error.lineno}") from None
        except Exception as error:  # an author's template can raise any exception
            raise _locate_error(error, label) from None
        output = "".join(chunks)
        markers = [LINE_MARKER.search(line) for line in output.split("\n")]
        return RenderedSource(LINE_MARKER.sub("", output), [int(marker[1]) if marker else 1 for marker in markers])

    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        """Return whether a lesson may read `value`, the attribute `attr` of `obj`. Strings and numbers expose none."""
        return not isinstance(obj, str | int | float) and super().is_safe_attribute(obj, attr, value)

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Call `function` with `arguments` and `keywords` in `context`, counting the call and its result's size."""
        self._count_operation()
        return self._charge_size(super().call(context, function, *arguments, **keywords))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply `operator` to `left` and `right` in `context`, with the size of the result bounded."""
        if operator == "+":
            return self._charge_size(left + right)
        if any(isinstance(operand, str | list | tuple) for operand in (left, right)):
            raise InputError(f"the operands of {operator} must be numbers", "Join text with ~, or use a loop.")
        # With floats, a huge power overflows immediately.
        value = super().call_binop(context, operator, left + 0.0, right + 0.0)
        return int(value) if isinstance(left + right, int) and value.is_integer() and abs(value) < 2**53 else value

    def _count_operation(self) -> None:
        self._operation_count += 1
        if self._operation_count > MAX_OPERATIONS:
            cause = f"the lesson makes over {MAX_OPERATIONS:,} calls and loop iterations"
            raise InputError(cause, "Shorten its loops.")

    def _count_iterations(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._count_operation()
            yield item

    def _charge_size(self, value: Any) -> Any:
        """Add the size of `value` to the total and return `value`. Raise `InputError` past either size limit."""
        size = _measure_size(value, {})
        _validate_size(size)
        self._total_size += size
        if self._total_size > MAX_TOTAL_SIZE:
            cause = f"the lesson processes over {MAX_TOTAL_SIZE:,} characters and list elements"
            raise InputError(cause, "Shorten its loops, or move long lists to a table file.")
        return value


class _LimitInstrumenter(NodeTransformer):
    """Adds line markers to the text of a template, and limit checks to its loops and to the values it builds."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **keywords: Any) -> nodes.Node:
        node = super().generic_visit(node, *arguments, **keywords)
        match node:
            case nodes.TemplateData():
                *lines, last_line = node.data.split("\n")
                marked = (f"{line}\ue002{number}\ue003\n" for number, line in enumerate(lines, node.lineno))
                node.data = "".join(marked) + last_line
            case nodes.For():
                node.iter = _apply_filter("_count_iterations", node.iter)
            case nodes.Output():  # bounds the buffer of a macro or of a block assignment
                node.nodes = [_apply_filter("_charge_size", child) for child in node.nodes]
            case nodes.Compare() | nodes.Operand():
                node.expr = _apply_filter("_charge_size", node.expr)
            case nodes.Filter() | nodes.Test() if node.node and node.name not in (*_CONSTANT_TIME_FILTERS, "defined"):
                node.node = _apply_filter("_charge_size", node.node)
                node.args = [_apply_filter("_charge_size", argument) for argument in node.args]
            case (
                nodes.Concat()
                | nodes.List()
                | nodes.Dict()
                | nodes.Getitem(arg=nodes.Slice())
                | nodes.Tuple(ctx="load")
            ):
                return _apply_filter("_charge_size", node)
        return node


def _apply_filter(name: str, operand: nodes.Node) -> nodes.Filter:
    return nodes.Filter(operand, name, [], [], None, None, lineno=operand.lineno)


def _round_float(value: float, places: int = 0) -> float:
    return round(float(value), places)


def _measure_size(value: object, sizes_by_id: dict[int, int]) -> int:
    """Return the characters and elements in `value`, counting a shared part each time. `sizes_by_id` is a cache."""
    if not isinstance(value, list | tuple | dict):
        return len(value) if isinstance(value, str | range) else 0
    if id(value) not in sizes_by_id:
        children = [*value, *value.values()] if isinstance(value, dict) else value
        sizes_by_id[id(value)] = len(value) + sum(_measure_size(child, sizes_by_id) for child in children)
    return sizes_by_id[id(value)]


def _validate_size(size: int) -> None:
    if size > MAX_VALUE_SIZE:
        raise InputError(f"the lesson grows past {MAX_VALUE_SIZE:,} characters", "Split it into several.")


def _locate_error(error: Exception, label: str) -> DeriveError:
    """Return `error` as a `DeriveError` at the line of the lesson `label` that raised it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
    location = f"{label}:{lines[-1]}" if lines else label
    if isinstance(error, RecursionError):
        remedy = f"Use fewer brackets, blocks or macro calls inside one another. {_BRACES_REMEDY}"
        return InputError("the lesson is nested too deeply", remedy, location=location)
    if isinstance(error, OverflowError):
        return InputError("a number exceeds the range of a float", "Keep numbers below 1e308.", location=location)
    if not isinstance(error, DeriveError):
        remedy = _BRACES_REMEDY if "undefined" in str(error) else _MANUAL_REMEDY
        return InputError(str(error), remedy, location=location)
    error_class = type(error) if type(error).__init__ is DeriveError.__init__ else InputError
    location = f"{location}: {error.location}" if error.location else location
    return error_class(error.cause, error.remedy, location=location, excerpt=error.excerpt)
