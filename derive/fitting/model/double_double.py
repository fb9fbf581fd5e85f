"""Double-double arithmetic on arrays: each number is an unevaluated sum of two floats, with about 32 digits."""

from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

_SPLIT_FACTOR = 2.0**27 + 1


class DoubleDouble:
    """The number or array `high + low`, where `low` is below the rounding error of `high`."""

    __array_ufunc__ = None  # makes NumPy defer `array * value` to the reflected operators

    def __init__(self, high: Any, low: Any = 0.0) -> None:
        self.high = high
        self.low = low

    @cached_property
    def _halves(self) -> tuple[Any, Any]:
        return _split_mantissa(self.high)

    @staticmethod
    def from_value(value: Any) -> DoubleDouble:
        """Convert `value`, which is a fraction, a number, an array or already a `DoubleDouble`."""
        if isinstance(value, Fraction):
            return DoubleDouble(float(value), float(value - Fraction(float(value))))
        return value if isinstance(value, DoubleDouble) else DoubleDouble(value * 1.0)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.high)

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.high, -self.low)

    def __add__(self, value: Any) -> DoubleDouble:
        other = DoubleDouble.from_value(value)
        high_sum = _add_exactly(self.high, other.high)
        return _add_exactly(high_sum.high, high_sum.low + self.low + other.low)

    def __mul__(self, value: Any) -> DoubleDouble:
        other = DoubleDouble.from_value(value)
        product = self.high * other.high
        left_high, left_low = self._halves
        right_high, right_low = other._halves
        error = (left_high * right_high - product) + left_high * right_low + left_low * right_high
        error = error + left_low * right_low + (self.high * other.low + self.low * other.high)
        high = product + error
        return DoubleDouble(high, error - (high - product))

    def __truediv__(self, value: Any) -> DoubleDouble:
        other = DoubleDouble.from_value(value)
        quotient = self.high / other.high
        return _add_exactly(quotient, (self - other * quotient).high / other.high)

    def __sub__(self, value: Any) -> DoubleDouble:
        return self + -DoubleDouble.from_value(value)

    def __rsub__(self, value: Any) -> DoubleDouble:
        return -self + DoubleDouble.from_value(value)

    def __rtruediv__(self, value: Any) -> DoubleDouble:
        return DoubleDouble.from_value(value) / self

    __radd__ = __add__
    __rmul__ = __mul__


def _add_exactly(left: Any, right: Any) -> DoubleDouble:
    """Return the rounded sum of `left` and `right` with its rounding error (Knuth's two-sum)."""
    total = left + right
    right_part = total - left
    return DoubleDouble(total, (left - (total - right_part)) + (right - right_part))


def _split_mantissa(value: Any) -> tuple[Any, Any]:
    """Split `value` into two floats of 26 bits, whose products are exact (Dekker's algorithm)."""
    scaled = value * _SPLIT_FACTOR
    high = scaled - (scaled - value)
    return high, value - high
