"""Compilation of scalar training loops with Numba, which the `jit` extra installs."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

lazy import numba

from derive.codegen.kernel import compile_function
from derive.codegen.training_loop import LOOP_FUNCTION_NAME, has_row_sums
lazy from derive.codegen.simd_math import SIMD_FUNCTIONS

COMPILATION_SECONDS = 1.5  # to import Numba and compile one loop

_compiled_loops: dict[str, Callable[..., Any]] = {}
_uncompiled_seconds: defaultdict[str, float] = defaultdict(float)


@cache
def is_jit_available() -> bool:
    """Return whether Numba is installed, without importing it."""
    return find_spec("numba") is not None


def request_compiled_loop(source: str, next_seconds: float, planned_seconds: float) -> Callable[..., Any] | None:
    """Return the scalar loop `source` compiled, or None while compiling it would not be repaid.

    `next_seconds` estimates the uncompiled time of the next call, and `planned_seconds` that of all calls that are
    certain to follow. Earlier uncompiled calls count too, so a loop that is run repeatedly is compiled eventually.
    """
    if source not in _compiled_loops:
        _uncompiled_seconds[source] += next_seconds
        if "special." in source or _uncompiled_seconds[source] + planned_seconds < COMPILATION_SECONDS:
            return None
        _compiled_loops[source] = _compile_loop(source)
    return _compiled_loops[source]


def _compile_loop(source: str) -> Callable[..., Any]:
    for name in SIMD_FUNCTIONS:
        source = source.replace(f"math.{name}(", f"{name}(")
    function = compile_function(source, LOOP_FUNCTION_NAME, **SIMD_FUNCTIONS)
    # Reassociation lets the sums over rows use SIMD. Without such sums, it only serializes the balanced additions.
    flags = {"contract", "nsz", "reassoc"} if has_row_sums(source) else {"contract", "nsz"}
    compile_with_numba = numba.njit(fastmath=flags, error_model="numpy", nogil=True)  # NaN and ∞ keep their meaning
    compiled: Callable[..., Any] = compile_with_numba(function)
    return compiled
