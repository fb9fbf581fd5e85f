"""A formula's statements, classified by their effect: declarations, conditions, definitions and the subject."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from graphlib import TopologicalSorter

from derive.algebra.normalization import TermNormalizer
from derive.expression import nodes
from derive.expression.binders.base import Binder
from derive.expression.nodes import Node, Relation, Symbol
from derive.expression.scope import Definition, Scope, Shape
from derive.expression.traversal import find_nodes, get_free_symbols, walk
from derive.parsing.diagnostics import make_formula_error
from derive.parsing.statement_nodes import Constraint, SenseDeclaration, SizeValue
from derive.printing import format_unicode
from derive.problem.subject import get_head_symbol, has_value_operator, is_symmetry_condition, select_subject
from derive.problem.types import Sense

DEFAULT_ROW_COUNT = Symbol("n")


@dataclass
class Statements:
    """The parts of a formula. The builders of a `Problem` update them in place."""

    subject: Node  # an equation, a `~` relation or an expression
    sense: Sense | None = None
    variables: tuple[Node, ...] = ()  # the subscript of min or max
    definitions: dict[Symbol, Definition] = field(default_factory=dict)  # each after those that it uses
    functions: dict[Symbol, Definition] = field(default_factory=dict)  # moved out of `definitions` once expanded
    shapes: dict[Symbol, Shape] = field(default_factory=dict)
    inferred_shapes: list[Symbol] = field(default_factory=list)  # the keys of `shapes` that were not declared
    row_arrays: list[Symbol] = field(default_factory=list)  # declared by row, so that the first size is provisional
    size_values: dict[Symbol, int] = field(default_factory=dict)
    conditions: list[Relation] = field(default_factory=list)  # constraints included, until the parameters are known
    distributions: list[Relation] = field(default_factory=list)  # the `~` relations other than the subject
    known: list[Symbol] = field(default_factory=list)
    values: dict[Symbol, Fraction] = field(default_factory=dict)
    unexpanded: list[Node] = field(default_factory=list)  # the subject, then the definitions, with their calls intact
    row_substitutions: dict[Symbol, Node] = field(default_factory=dict)  # x to x[i], wherever an index was supplied
    has_mean_bars: bool = False  # whether a sum was written out for a bar, as in x̄

    def make_scope(self) -> Scope:
        """Return a scope that shares the current definitions and shapes."""
        return Scope(self.definitions, self.shapes, tuple(self.conditions))

    def get_definition_trees(self) -> list[Node]:
        """Return each definition as an equation."""
        return [nodes.make_equation(definition.head, definition.body) for definition in self.definitions.values()]

    def find_input_symbols(self, *roots: Node) -> list[Symbol]:
        """Return the undefined symbols that `roots` use, directly or through definitions, in order of occurrence."""
        visited: dict[Symbol, None] = {}

        def visit(node: Node, bound: tuple[Symbol, ...]) -> None:
            for symbol in get_free_symbols(node):
                if symbol not in visited and symbol not in bound:
                    visited[symbol] = None
                    if definition := self.definitions.get(symbol):
                        visit(definition.body, (*definition.indices, *definition.arguments))

        for root in roots:
            visit(root, ())
        return [symbol for symbol in visited if symbol not in self.definitions]

    def collect_used_symbols(self) -> set[Node]:
        """Return every symbol in use, without its accent or font, so that a new symbol can avoid them."""
        declared = (*self.shapes, *(size for shape in self.shapes.values() for size in shape))
        trees = (self.subject, *declared, *self.get_definition_trees(), *self.conditions, *self.distributions)
        return {Symbol(node.text) for tree in trees for node in walk(tree) if isinstance(node, Symbol)}


def classify_statements(statement_nodes: Sequence[Node]) -> Statements:
    """Return the classification of `statement_nodes`. Raise `InputError` for one that has no role."""
    remaining = list(statement_nodes)
    statements = Statements(remaining.pop(select_subject(remaining)))
    for node in remaining:
        if isinstance(node, SenseDeclaration):
            statements.sense, statements.variables = node.sense, node.variables
    _promote_referenced_definition(statements, remaining)
    head = statements.subject.left if isinstance(statements.subject, Relation) else None
    parameters = (*statements.variables, *(head.arguments if isinstance(head, nodes.UserCall) else ()))
    for node in remaining:
        if isinstance(node, Relation) and node.operator == "=" and node.left in parameters:
            statements.conditions.append(node)
        elif not (isinstance(node, SenseDeclaration) or _describes_labels(node, parameters)):
            _classify_statement(node, statements)
    _reject_defined_bound_symbols(statements, get_head_symbol(head) if head else None)
    return statements


def _reject_defined_bound_symbols(statements: Statements, subject_name: Symbol | None) -> None:
    """Raise `InputError` if a sum or an integral runs over `subject_name` or a name that `statements` defines."""
    for tree in (statements.subject, *statements.get_definition_trees()):
        for binder in find_nodes(tree, Binder):
            if binder.bound_symbol == subject_name or binder.bound_symbol in statements.definitions:
                cause = f"{format_unicode(binder.bound_symbol)} is defined, and a sum or an integral runs over it"
                raise make_formula_error(cause, "Give one of them another letter.")


def _describes_labels(node: Node, parameters: Sequence[Node]) -> bool:
    """Return whether `node` only lists the values of data outside `parameters`, as `y[i] in {-1, 1}` does."""
    if not (isinstance(node, Relation) and node.operator == "in") or isinstance(node.right, nodes.RealSpace):
        return False
    symbol = get_head_symbol(node.left)
    return symbol not in parameters if parameters else symbol == Symbol("y")


def _promote_referenced_definition(statements: Statements, remaining: list[Node]) -> None:
    """For `f(x) = ...; minimize f(x)`, move the definition from `remaining` to the subject of `statements`."""
    symbol = get_head_symbol(statements.subject)
    if statements.sense is None or symbol is None:
        return
    for node in remaining:
        if isinstance(node, Relation) and node.operator == "=" and get_head_symbol(node.left) == symbol:
            remaining.remove(node)
            statements.subject = node
            return


def _classify_statement(node: Node, statements: Statements) -> None:
    match node:
        case nodes.ConstantDeclaration(symbols):
            statements.known += symbols
        case SizeValue(symbol, size_value):
            statements.size_values[symbol] = size_value
        case Constraint(relation):
            statements.conditions.append(relation)
        case Relation(Symbol() as symbol, "in", nodes.RealSpace(sizes)):
            if sizes:
                statements.shapes[symbol] = sizes
        case Relation(nodes.Indexed(Symbol() as symbol, (_,)), "in", nodes.RealSpace(sizes)) if len(sizes) < 2:
            statements.shapes[symbol] = (DEFAULT_ROW_COUNT, *sizes)
            statements.row_arrays.append(symbol)
        case Relation(_, "<" | "<=" | ">" | ">=" | "!="):
            statements.conditions.append(node)
        case Relation(left, "~") if get_head_symbol(left):
            statements.distributions.append(node)
        case Relation(Symbol() as symbol, "=", right) if (value := _evaluate_rational(right)) is not None:
            statements.known.append(symbol)
            statements.values[symbol] = value
        case Relation(left, "=", right) if not is_symmetry_condition(node) and (found := _make_definition(left, right)):
            _add_definition(found, statements)
        case Relation(_, "="):
            statements.conditions.append(node)
        case _:
            remedy = "Before the last equation come definitions (z = w*x), shapes (w in R^p) and domains (sigma > 0)."
            raise make_formula_error(f"{format_unicode(node)} is not a definition or a condition", remedy)


def _evaluate_rational(node: Node) -> Fraction | None:
    """Return the value of `node` if it is a rational constant."""
    if get_free_symbols(node) or has_value_operator(node):
        return None
    term = TermNormalizer(Scope()).to_term(node)
    return None if term.powers or term.array_factors else term.coefficient


def _make_definition(head: Node, body: Node) -> Definition | None:
    match head:
        case Symbol():
            return Definition(head, body)
        case nodes.Indexed(Symbol() as symbol, slots) if (indices := _get_symbols(slots)) == slots:
            return Definition(symbol, body, indices)
        case nodes.UserCall(symbol, slots, 0) if (arguments := _get_symbols(slots)) == slots:
            return Definition(symbol, body, (), arguments)
    return None


def _get_symbols(candidates: Iterable[Node]) -> tuple[Symbol, ...]:
    return tuple(node for node in candidates if isinstance(node, Symbol))


def _add_definition(definition: Definition, statements: Statements) -> None:
    """Add `definition` to `statements`, keeping each definition after those that it uses."""
    symbol, definitions = definition.symbol, statements.definitions
    if symbol in definitions:
        raise make_formula_error(f"{format_unicode(symbol)} is defined twice", "Give the second another name.")
    if symbol in statements.find_input_symbols(definition.body):
        cause = f"{format_unicode(symbol)} is defined in terms of itself"
        raise make_formula_error(cause, "Define each name from earlier ones.")
    is_used_earlier = any(symbol in get_free_symbols(other.body) for other in definitions.values())
    definitions[symbol] = definition
    if is_used_earlier:
        dependencies = {
            defined: [
                used for used in get_free_symbols(other.body) if used in definitions and used not in other.arguments
            ]
            for defined, other in definitions.items()
        }
        for defined in TopologicalSorter(dependencies).static_order():
            definitions[defined] = definitions.pop(defined)
