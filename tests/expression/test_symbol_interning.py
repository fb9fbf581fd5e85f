"""Equal symbols are one object, however they are made."""

import copy
import pickle

from derive.expression.nodes import Add, Dummy, Symbol


def test_equal_symbols_are_identical():
    symbol = Symbol("x")
    assert symbol is Symbol("x", "") is Symbol(text="x") is copy.replace(Symbol("x", "hat"), accent="")
    assert symbol != Dummy("x")


def test_unpickled_tree_equals_the_original():
    tree = Add((Symbol("x"), Dummy("x", purpose="row")))
    assert pickle.loads(pickle.dumps(tree)) in {tree}
