"""`exp` and `log1p` for Numba, in plain arithmetic. A call to the C library would keep a loop from being vectorized."""

import math
from collections.abc import Callable
from itertools import batched
from typing import Any

import mpmath
import numba
from numba.extending import intrinsic

from derive.codegen.kernel import compile_function

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # a small integer times the first is exact
_ROUNDING_SHIFT = 1.5 * 2**52  # adding it rounds to an integer, which is left in the low bits of the mantissa
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_MAX_EXP_ARGUMENT = 750.0  # beyond it in either direction, the result is infinity or 0

_PRECISE = mpmath.MPContext()
_PRECISE.dps = 50

_compile_inline: Any = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)


def _make_bit_cast(result_type: Any) -> Any:
    def generate_bit_cast(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result_type))

    return intrinsic(lambda _typing_context, value: (result_type(value), generate_bit_cast))


_to_bits = _make_bit_cast(numba.int64)
_from_bits = _make_bit_cast(numba.float64)


def _make_polynomial(function: Callable[[Any], Any], lower: float, upper: float, term_count: int) -> Any:
    """Return the inlined Chebyshev interpolant of `function` on [`lower`, `upper`] with `term_count` terms.

    It is evaluated in Estrin's scheme, whose latency is lower than that of Horner's.
    """
    angles = (_PRECISE.pi * (index + 0.5) / term_count for index in range(term_count))
    nodes = [lower + (upper - lower) * (1 + _PRECISE.cos(angle)) / 2 for angle in angles]
    vandermonde = [[node**order for order in range(term_count)] for node in nodes]
    terms = [repr(float(value)) for value in _PRECISE.lu_solve(vandermonde, list(map(function, nodes)))]
    statements: list[str] = []
    while len(terms) > 1:
        power = f"power{len(statements)}"
        terms = [f"({f' + {power} * '.join(pair)})" for pair in batched(terms, 2, strict=False)]
        statements.append(f"power{len(statements) + 1} = {power} * {power}")
    source = "\n    ".join(["def evaluate(power0):", *statements, f"return {terms[0]}"])
    return _compile_inline(compile_function(source, "evaluate"))


_exp_polynomial = _make_polynomial(_PRECISE.exp, -0.35, 0.35, 12)  # the interval includes ±log(2)/2
_atanh_polynomial = _make_polynomial(lambda square: 2 * _PRECISE.atanh(square**0.5) / square**0.5, 0, 1 / 9, 11)


def _compute_exp(argument: float) -> float:
    """Return exp(`argument`) as 2^k·exp(r), with the power applied in two halves so that each is a normal float."""
    clamped = -_MAX_EXP_ARGUMENT if argument < -_MAX_EXP_ARGUMENT else argument
    clamped = _MAX_EXP_ARGUMENT if clamped > _MAX_EXP_ARGUMENT else clamped
    shifted = clamped * (1 / math.log(2)) + _ROUNDING_SHIFT
    exponent = shifted - _ROUNDING_SHIFT
    remainder = clamped - exponent * _LN2_HIGH - exponent * _LN2_LOW
    biased_sum = _to_bits(shifted) - _to_bits(_ROUNDING_SHIFT) + 2 * _EXPONENT_BIAS
    biased_half = (biased_sum & 0xFFF) >> 1
    lower_half = _from_bits(biased_half << _MANTISSA_BITS)
    upper_half = _from_bits((biased_sum - biased_half) << _MANTISSA_BITS)
    result: float = _exp_polynomial(remainder) * lower_half * upper_half
    return result


def _compute_log1p(argument: float) -> float:
    """Return log(1 + `argument`) as 2·atanh(`argument`/(`argument` + 2)), or NaN outside [0, 1]."""
    ratio = argument / (argument + 2.0)
    result: float = ratio * _atanh_polynomial(ratio * ratio)
    return result if 0 <= argument <= 1 else math.nan


# Only the softplus calls log1p, with an argument in [0, 1].
SIMD_FUNCTIONS = {"exp": _compile_inline(_compute_exp), "log1p": _compile_inline(_compute_log1p)}
