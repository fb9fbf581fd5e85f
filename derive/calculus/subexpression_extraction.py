"""Definitions that shorten the steps: a long residual, or the layers of a network."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from derive.algebra.normalization import TermNormalizer
from derive.calculus.solving.sample_moments import abbreviate_means
from derive.expression.analysis import depends_on
from derive.expression.constructors import make_sum
from derive.expression.functions import BROADCASTING_FUNCTIONS
from derive.expression.index_ranges import collect_references, get_free_indices
from derive.expression.nodes import Add, BuiltinCall, Multiply, Node, Power, Symbol, Transpose, make_call, make_equation
from derive.expression.scope import Definition
from derive.expression.traversal import count_nodes, find_nodes, get_free_symbols, walk
from derive.printing import format_unicode
from derive.problem.types import Problem

_MAX_BRACKET_SIZE = 20  # nodes; a larger bracket gets a name
_MAX_BRACKET_WIDTH = 48  # characters, for brackets whose symbols are words


def extract_subexpressions(problem: Problem) -> Problem:
    """Return an equivalent `problem` in which long or recurring subexpressions are definitions."""
    problem = _SubexpressionExtractor(problem).rewrite_problem(partial(abbreviate_means, problem))
    extractor = _SubexpressionExtractor(problem)
    if not uses_arrays(problem):
        return extractor.rewrite_problem(
            lambda body: extractor.extract_long_brackets(body) if body == problem.objective else body
        )
    return extractor.rewrite_problem(extractor.extract_layers if extractor.is_network() else extractor.extract_scores)


def uses_arrays(problem: Problem) -> bool:
    """Return whether `problem` uses a vector or matrix as a whole, and not only through its elements."""
    normalizer = TermNormalizer(problem.scope)
    bodies = (definition.body for definition in problem.scope.definitions.values())
    return any(normalizer.get_shape(reference) for body in bodies for reference in collect_references(body))


class _SubexpressionExtractor:
    """Collects the definitions that the `extract` methods introduce for `problem`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.normalizer = TermNormalizer(problem.scope)
        self.definitions: dict[Symbol, Definition] = {}
        self.shapes = dict(problem.scope.shapes)
        equations = [make_equation(item.head, item.body) for item in problem.scope.definitions.values()]
        symbols = find_nodes(Add((*equations, *problem.constraints)), Symbol)
        self.used_names = {symbol.text.replace("_", "") for symbol in symbols}

    def _depends_on_parameters(self, node: Node) -> bool:
        return self.problem.scope.depends_on(node, *self.problem.parameters)

    def _define_symbol(self, preferred_names: Sequence[str], body: Node, original: Node) -> Node:
        """Return the head of a definition of `body`, named from `preferred_names`.

        `original` is `body` before its own parts were extracted.
        """
        for definition in self.definitions.values():
            if definition.body == body:
                return definition.head
        numbered_names = (f"{preferred_names[0]}_{number}" for number in itertools.count(1))
        names = itertools.chain(preferred_names, numbered_names)
        symbol = Symbol(next(name for name in names if name.replace("_", "") not in self.used_names))
        self.used_names.add(symbol.text.replace("_", ""))
        self.definitions[symbol] = definition = Definition(symbol, body, tuple(get_free_indices(body)))
        if not definition.indices and (shape := self.normalizer.get_shape(original)):
            self.shapes[symbol] = shape
        return definition.head

    def rewrite_problem(self, rewrite: Callable[[Node], Node]) -> Problem:
        """Return the problem with `rewrite` applied to the body of each definition."""
        for symbol, definition in self.problem.scope.definitions.items():
            body = rewrite(definition.body)  # adds the definitions that must precede this one
            self.definitions[symbol] = replace(definition, body=body)
        scope = replace(self.problem.scope, definitions=self.definitions, shapes=self.shapes)
        return replace(self.problem, scope=scope, objective=self.definitions[self.problem.name].body)

    def extract_long_brackets(self, node: Node) -> Node:
        """Return `node` with each long per-row bracket replaced by a residual r or a score z."""

        def rewrite_child(child: Node) -> Node:
            is_bracket = isinstance(child, Add) and isinstance(node, Power | BuiltinCall | Multiply)
            if not (is_bracket and _is_long(child) and get_free_indices(child) and self._depends_on_parameters(child)):
                return self.extract_long_brackets(child)
            model = self.problem.model
            is_residual = depends_on(child, [model.response]) if model else isinstance(node, Power)
            return self._define_symbol(["r", "rho"] if is_residual else ["z", "s"], child, child)

        return node.map_children(rewrite_child)

    def _is_linear_layer(self, node: Node) -> bool:
        """Return whether `node` is W·h, where W is a parameter and h is an array that is not."""
        if not isinstance(node, Multiply) or not self.normalizer.get_shape(node) or get_free_indices(node):
            return False
        arrays = [factor for factor in node.factors if self.normalizer.get_shape(factor)]
        operands = [array.operand if isinstance(array, Transpose) else array for array in arrays]
        return len(arrays) == 2 and sum(operand in self.problem.parameters for operand in operands) == 1

    def is_network(self) -> bool:
        """Return whether the input of some linear layer itself depends on a parameter."""
        return any(
            self._is_linear_layer(node) and all(map(self._depends_on_parameters, node.get_children()))
            for definition in self.problem.scope.definitions.values()
            for node in walk(definition.body)
        )

    def extract_layers(self, node: Node, is_root: bool = True) -> Node:
        """Return `node` with each affine layer named z and each hidden activation h.

        If `is_root`, `node` itself has a name already.
        """
        if isinstance(node, Add) and any(map(self._is_linear_layer, node.terms)):
            constant_terms = [term for term in node.terms if not self._depends_on_parameters(term)]
            body = make_sum(self.extract_layers(term) for term in node.terms if term not in constant_terms)
            if is_root and not constant_terms:
                return body
            return make_sum([self._define_layer("z", body, node), *constant_terms])
        if not self._is_linear_layer(node):
            return node.map_children(lambda child: self.extract_layers(child, is_root=False))

        def rewrite_input(factor: Node) -> Node:
            is_activation = isinstance(factor, BuiltinCall) and factor.function in BROADCASTING_FUNCTIONS
            if is_activation and self._depends_on_parameters(factor):
                return self._define_layer("h", self.extract_layers(factor), factor)
            return self.extract_layers(factor, is_root=False)

        product = node.map_children(rewrite_input)
        return product if is_root else self._define_layer("z", product, node)

    def _define_layer(self, stem: str, body: Node, original: Node) -> Node:
        names = [f"{stem}_{number}" for number in range(1, len(self.used_names) + 2)]
        return self._define_symbol(names, body, original)

    def extract_scores(self, node: Node) -> Node:
        """Return `node` with a name for the argument of a softmax, or of a named activation of several parameters."""
        match node:
            case BuiltinCall(function, (argument,)) if not isinstance(argument, Symbol) and self.normalizer.get_shape(
                node
            ):
                definitions = self.problem.scope.definitions.values()
                is_named = any(node == definition.body and not definition.indices for definition in definitions)
                is_shared = len(set(get_free_symbols(argument)).intersection(self.problem.parameters)) > 1
                if function == "softmax" or (is_named and is_shared and function in BROADCASTING_FUNCTIONS):
                    return make_call(function, self._define_symbol(["z", "s"], argument, node))
        return node.map_children(self.extract_scores)


def _is_long(bracket: Node) -> bool:
    return count_nodes(bracket) > _MAX_BRACKET_SIZE or len(format_unicode(bracket)) > _MAX_BRACKET_WIDTH
