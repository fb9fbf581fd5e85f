"""When loops are compiled, and the accuracy of the functions that compiled loops inline."""

import numpy as np
import pytest

from derive.codegen import jit


@pytest.fixture
def compiled_sources(monkeypatch):
    sources = []
    monkeypatch.setattr(jit, "_compile_loop", lambda source: sources.append(source) or print)
    monkeypatch.setattr(jit, "_compiled_loops", {})
    return sources


def test_long_run_is_compiled_at_once(compiled_sources):
    assert jit.request_compiled_loop("long", 0.01, 100) is print
    assert jit.request_compiled_loop("long", 0, 0) is print
    assert compiled_sources == ["long"]


def test_short_run_is_compiled_only_after_repetition(compiled_sources):
    loops = [jit.request_compiled_loop("short", jit.COMPILATION_SECONDS * 0.4, 0) for _ in range(3)]
    assert loops == [None, None, print]


@pytest.mark.usefixtures("numba")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("exp", [*np.linspace(-708, 709, 5001), 0, 1e-20, -800, 710, np.inf, -np.inf, np.nan]),
        ("log1p", [*np.linspace(0, 1, 5001), *np.logspace(-300, 0, 500), np.nan]),
    ],
)
def test_inlined_function_matches_numpy(name, arguments):
    from derive.codegen.simd_math import SIMD_FUNCTIONS

    with np.errstate(over="ignore"):
        expected = getattr(np, name)(arguments)
    np.testing.assert_allclose([SIMD_FUNCTIONS[name](float(value)) for value in arguments], expected, rtol=1e-15)
