"""Assembles the evaluation rules of all node types, and sets the arithmetic in which they run."""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager

from derive.verification.errors import NUMBER_TOO_LARGE, DomainError, UnsupportedError
from derive.verification.numeric.environment import RuleTable
from derive.verification.numeric.rules import (
    arithmetic,
    branches,
    builtin_calls,
    finite_differences,
    integrals,
    limits,
    reductions,
    user_calls,
)

PRECISION = 50  # decimal digits
_MAX_EXPONENT = 999_999
_TRAPS = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow, decimal.Underflow]
_CONTEXT = decimal.Context(Emax=_MAX_EXPONENT, Emin=-_MAX_EXPONENT, traps=_TRAPS)
_RULE_MODULES = (arithmetic, branches, builtin_calls, finite_differences, integrals, limits, reductions, user_calls)

RULES = RuleTable({node_type: rule for module in _RULE_MODULES for node_type, rule in module.RULES.items()})


@contextmanager
def use_precision(digit_count: int = PRECISION) -> Iterator[None]:
    """Compute with `digit_count` digits, and convert each arithmetic failure to an `EvaluationError`."""
    try:
        with decimal.localcontext(_CONTEXT, prec=digit_count):
            yield
    except decimal.Overflow, decimal.Underflow:
        raise DomainError(NUMBER_TOO_LARGE) from None
    except ArithmeticError:
        raise DomainError from None
    except RecursionError:
        raise UnsupportedError("its definitions are circular, or are nested too deeply") from None
