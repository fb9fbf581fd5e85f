"""The interface that every solver implements."""

import math
from typing import NamedTuple, Protocol

from derive.fitting.model.bound_problem import BoundProblem
from derive.fitting.types import FloatArray, Optimum


class SolverRequest(NamedTuple):
    """The user's `start`, with NaN for each parameter that it omits, and the `seed` of any search.

    With `allow_restart`, a search replaces a start that leads to no minimum or to a poor one. Without
    `needs_full_precision`, eight digits of a closed form suffice.
    """

    start: FloatArray
    seed: int
    allow_restart: bool
    needs_full_precision: bool

    @property
    def has_complete_start(self) -> bool:
        return not any(map(math.isnan, self.start.tolist()))


class Solver(Protocol):
    """A method for one class of problems."""

    def __call__(self, problem: BoundProblem, request: SolverRequest, /) -> Optimum | None:
        """Return the verified minimum of `problem` for `request`, or None to leave it to the next solver.

        Raise `NoAnswerError` if it has no unique minimum, and `NotFiniteError` if its rows make it undefined.
        """
