"""The arguments of each command. A flag that is given becomes the Python keyword of the same name."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn
lazy from importlib.metadata import version

from derive.cli.value_parsers import (
    make_candidates_parser,
    parse_assignments,
    parse_grid,
    parse_integer,
    parse_names,
    parse_number,
    parse_number_or_text,
    parse_output_path,
    parse_prediction_input,
    parse_start,
)
from derive.errors import InputError
from derive.problem.losses import LOSSES

OVERVIEW = """\
usage: derive COMMAND ...

  derive explain FORMULA [TABLE]    the derivation, step by step; with a table, also its numbers and figures
  derive fit FORMULA TABLE          numbers from the derived expressions
  derive check FILE... | -e EQ      is each equation true?
  derive lesson [NAME | FILE]       a complete lesson; with no name, the list
  derive serve                      the editor, in your browser

examples:
  derive explain "y = w*x + b" -o line.html
  derive fit "weight = w*height + b" heights.csv --predict height=190
  derive check notes.md

`derive COMMAND --help` lists a command's options, and `derive --version` gives the version.
exit status: 0 done, 1 a claim fails, 2 bad input, 3 no answer"""

# argparse takes an argument that starts with a minus for a flag unless it holds a space, and `-x^2=y` is a formula.
_NEGATED_FORMULA = re.compile(r"-(?![-o]|[eh]$).*[=(^*\\]")


class CommandParser(argparse.ArgumentParser):
    """An argument parser that raises `InputError` instead of exiting."""

    def error(self, message: str) -> NoReturn:
        """Raise `InputError` with argparse's `message`."""
        raise InputError(message, f"`{self.prog} --help` lists what it takes. A formula needs quotes around it.")


class MergeAction(argparse.Action):
    """Merges the mappings of a repeated flag: `--start w=0 --start b=0` is `--start w=0,b=0`."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | values)


class PredictAction(argparse.Action):
    """Collects either any number of points or the path of one table."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, [])
        if earlier and (isinstance(values, Path) or isinstance(earlier, Path)):
            raise argparse.ArgumentError(self, "it takes either one table or points such as x=190")
        setattr(namespace, self.dest, values if isinstance(values, Path) else [*earlier, values])


def parse_arguments(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Return the command that `arguments` name, and its keyword arguments. Help and version requests exit."""
    command, *rest = arguments or ["--help"]
    if command in ("--help", "-h", "help", "--version"):
        print(f"derive {version('derive-steps')}" if command == "--version" else OVERVIEW)
        raise SystemExit(0)
    if command not in COMMANDS:
        raise InputError(f"there is no command {command!r}", f"Use one of {', '.join(COMMANDS)}.")
    padded = [f"{argument} " if _NEGATED_FORMULA.match(argument) else argument for argument in rest]
    options = vars(build_parser(command).parse_intermixed_args(padded))
    return command, {name: value for name, value in options.items() if value is not None}


def build_parser(command: str) -> CommandParser:
    """Return the parser of `command`, a key of `COMMANDS`."""
    description, add_arguments = COMMANDS[command]
    parser = CommandParser(f"derive {command}", description=description, argument_default=argparse.SUPPRESS)
    add_arguments(parser)
    return parser


def _add_explain_arguments(parser: CommandParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", help='a model or an objective, such as "y = w*x + b"')
    parser.add_argument("table", metavar="TABLE", nargs="?", default=None, help="data to put into the formulas")
    _add_problem_arguments(parser, parse_number_or_text)
    add = parser.add_argument_group("the derivation").add_argument
    add("--method", metavar="newton", help="also derive Newton's update, as IRLS where it has that form")
    add("--sampling", action="store_true", help="also derive the bias and variance of the estimates")
    _add_seed_argument(parser)
    _add_output_arguments(parser, has_json=True, has_exercises=True)


def _add_fit_arguments(parser: CommandParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", help='a model or an objective, such as "y = w*x + b"')
    parser.add_argument("table", metavar="TABLE", help="a CSV, TSV, text, xlsx or Parquet file")
    parse_numbers = make_candidates_parser(parse_number)
    parse_integers = make_candidates_parser(parse_integer)
    _add_problem_arguments(parser, parse_numbers)
    add = parser.add_argument_group("the fit").add_argument
    add("--method", metavar="NAME", help="auto (default), closed, gd, sgd, minibatch, momentum, adam or newton")
    add("--lr", type=parse_numbers, metavar="RATE", help="the learning rate; by default it comes from the curvature")
    add("--epochs", type=parse_integers, metavar="N", help="the number of passes over the rows")
    add("--batch-size", type=parse_integers, metavar="N", help="the number of rows in each mini-batch")
    add("--seed", type=parse_integer, metavar="N", help="for shuffling, splitting, the start and worksheets")
    add("--start", type=parse_start, action=MergeAction, metavar="w=0,b=0", help="the initial parameters")
    predict_help = "a point to predict at, which may be repeated, or a table of points"
    add("--predict", type=parse_prediction_input, action=PredictAction, metavar="x=190|FILE", help=predict_help)
    add("--test-size", type=parse_number, metavar="FRACTION", help="hold out this fraction of the rows for scoring")
    tuning_help = "With --cv, each of --ridge, --lasso, --lr, --epochs and --batch-size takes a list such as 0.1,1,10."
    add = parser.add_argument_group("tuning", tuning_help).add_argument
    add("--cv", type=parse_integer, metavar="K", help="cross-validate on K folds, and refit the best candidate")
    add("--grid", type=parse_grid, action=MergeAction, metavar="d=1,2,3", help="candidate values of a constant")
    _add_output_arguments(parser, has_json=True, has_exercises=True)


def _add_check_arguments(parser: CommandParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="*", default=[], help="notes to check; - is standard input")
    add("-e", "--equation", help="one equation in LaTeX or plain notation, after any definitions and ;")
    add("--strict", action="store_true", help="also fail on claims that could not be checked")
    add("--allow-undecided", action="store_true", help="exit with 0, not 3, if no claim could be decided")
    add("--verbose", action="store_true", help="print the role of every relation, and the source of each assumption")
    add("--format", metavar="github", help="print annotations for GitHub Actions")
    _add_output_arguments(parser, has_json=True, has_exercises=False)


def _add_lesson_arguments(parser: CommandParser) -> None:
    parser.add_argument("name", metavar="NAME | FILE", nargs="?", default=None, help="built in, or your own Markdown")
    _add_seed_argument(parser)
    _add_output_arguments(parser, has_json=False, has_exercises=True)


def _add_serve_arguments(parser: CommandParser) -> None:
    parser.add_argument("--port", type=parse_integer, metavar="N", help="8765 by default; 0 for any free port")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _add_seed_argument(parser: CommandParser) -> None:
    parser.add_argument("--seed", type=parse_integer, metavar="N", help="for the variants of a worksheet")


def _add_problem_arguments(parser: CommandParser, parse_penalty: Callable[[str], object]) -> None:
    add = parser.add_argument_group("the problem").add_argument
    add("--loss", metavar="NAME", help=f"{', '.join(LOSSES)}; the default is mse")
    add("--family", metavar="NAME", help="for an R formula: gaussian, binomial, poisson, gamma or multinomial")
    add("--weights", metavar="COLUMN", help="a weight for each row")
    add("--params", type=parse_names, action="extend", metavar="w,b", help="which names are the parameters")
    columns_help = "the column that each name stands for; X=a+b+c makes a matrix"
    add("--columns", type=parse_assignments, action=MergeAction, metavar="x=height,y=weight", help=columns_help)
    add("--ridge", type=parse_penalty, metavar="L", help="add L times the sum of the squared weights")
    add("--lasso", type=parse_penalty, metavar="L", help="add L times the sum of the absolute weights")


def _add_output_arguments(parser: CommandParser, *, has_json: bool, has_exercises: bool) -> None:
    add = parser.add_argument_group("the output").add_argument
    output_help = ".html, .tex, .md, .pdf, .ipynb, .py for the derived code or .csv for predictions; may be repeated"
    add("-o", "--output", type=parse_output_path, action="append", metavar="FILE", help=output_help)
    add("--lang", metavar="en|zh", help="the language of the document")
    add("--templates", metavar="DIRECTORY", help="templates and wording that override the built-in ones")
    if has_exercises:
        add("--slides", action="store_true", help="write slides, for .html, .tex and .pdf")
        add("--exercises", action="store_true", help="write a worksheet, and its answers as NAME-key")
        add("--variants", type=parse_integer, metavar="N", help="with --exercises, write N different worksheets")
    if has_json:
        add("--json", action="store_true", help="print JSON instead of text")


COMMANDS: dict[str, tuple[str, Callable[[CommandParser], None]]] = {
    "explain": ("Derive a gradient, a closed form or a value. Every step is verified.", _add_explain_arguments),
    "fit": ("Fit a model to a table, with the expressions derived from it.", _add_fit_arguments),
    "check": ("Check each equation in Markdown, LaTeX or a notebook, and find the wrong line.", _add_check_arguments),
    "lesson": ("Build a lesson, by default as outputs/NAME.html. With no name, list them.", _add_lesson_arguments),
    "serve": ("Run the editor on this computer, and open it in the browser.", _add_serve_arguments),
}
