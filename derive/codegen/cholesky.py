"""The Cholesky factorization unrolled for one size. On a tiny matrix it costs less than calling LAPACK."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from derive.codegen.kernel import compile_function

type FloatRows = Sequence[Sequence[float]]


def invert_cholesky_factor(matrix: FloatRows) -> FloatRows | None:
    """Return the lower triangular `inverse` with `inverse.T @ inverse == inv(matrix)`.

    Only the lower triangle of the symmetric `matrix` is read. Return None if a pivot is not positive and finite.
    """
    return _compile_inversion(len(matrix))(matrix)


def bound_scaled_condition(matrix: FloatRows, inverse: FloatRows) -> float:
    """Return an upper bound on the condition number of `matrix` when scaled to a unit diagonal.

    `inverse` is its `invert_cholesky_factor`. The bound is the product of the scaled matrix's trace and its inverse's.
    """
    columns = enumerate(zip(*inverse, strict=True))
    return len(matrix) * sum([matrix[index][index] * math.sumprod(column, column) for index, column in columns])


@cache
def _compile_inversion(size: int) -> Callable[[FloatRows], FloatRows | None]:
    lines = []
    for row in range(size):
        for column in range(row + 1):
            products = "".join(f" - lower{row}_{inner} * lower{column}_{inner}" for inner in range(column))
            lines.append(f"rest = matrix[{row}][{column}]{products}")
            if column < row:
                lines.append(f"lower{row}_{column} = rest * inverse{column}_{column}")
        lines += ["if not 0.0 < rest < math.inf: return None", f"inverse{row}_{row} = rest**-0.5"]
        for column in range(row):
            products = " + ".join(f"lower{row}_{inner} * inverse{inner}_{column}" for inner in range(column, row))
            lines.append(f"inverse{row}_{column} = -({products}) * inverse{row}_{row}")
    rows = ([f"inverse{row}_{column}" if column <= row else "0.0" for column in range(size)] for row in range(size))
    lines.append(f"return [{', '.join(f'[{", ".join(entries)}]' for entries in rows)}]")
    return compile_function("\n    ".join(["def invert(matrix):", *lines]), "invert")
