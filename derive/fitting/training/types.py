"""The records and the protocol that the parts of a descent share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from derive.fitting.types import FloatArray, IndexArray

FULLY_RECORDED_EPOCHS = 1000
_SUBSAMPLED_EPOCHS = 1000

DEFAULT_BATCH_SIZES = {"sgd": 1, "minibatch": 32}

type LossFunction = Callable[[FloatArray], FloatArray]  # from points, one per row, to their losses
type StopCondition = Callable[[FloatArray, FloatArray], NDArray[np.bool_]]  # for each of some points and their losses


class Schedule(NamedTuple):
    """How a descent runs. Update t has the rate `rate/(1 + decay*t)`."""

    method: str
    rate: float
    decay: float
    epochs: int
    batch_size: int | None  # None for all rows
    seed: int
    may_stop_early: bool = False


class Trajectory(NamedTuple):
    """The point and the loss after each of `epochs`."""

    epochs: NDArray[np.int64]
    points: FloatArray
    losses: FloatArray

    def truncate(self, should_stop: NDArray[np.bool_]) -> Trajectory:
        """Return the entries up to and including the first at which `should_stop` is true."""
        count = int(np.argmax(should_stop)) + 1 if should_stop.any() else None
        return Trajectory(self.epochs[:count], self.points[:count], self.losses[:count])


class BatchObjective(Protocol):
    """An objective whose gradient can be estimated from a batch of rows. Chunks and batches are opaque to callers."""

    row_count: int
    shares_loss_with_gradient: bool  # whether `evaluate` is faster than computing the losses apart

    def compute_losses(self, points: FloatArray) -> FloatArray:
        """Return the loss on all rows at each of `points`. It may run beside the other methods, on another thread."""

    def evaluate(self, point: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and the gradient on all rows at `point`."""

    def compute_gradient(self, point: FloatArray, batch: Any) -> FloatArray:
        """Return the gradient at `point` as estimated from `batch`, or on all rows if `batch` is None."""

    def iterate_chunks(self) -> Iterable[tuple[Any, int]]:
        """Yield each chunk of the table that is shuffled separately, with its row count."""

    def iterate_batches(self, chunk: Any, orders: IndexArray, batch_size: int) -> Iterable[Any]:
        """Yield batches of `batch_size` rows of `chunk` for each row of `orders`, which lists row indices."""


def choose_recorded_epochs(epoch_count: int) -> NDArray[np.int64]:
    """Return the epochs that the history of a run of `epoch_count` keeps, starting with 0."""
    if epoch_count <= FULLY_RECORDED_EPOCHS + _SUBSAMPLED_EPOCHS:
        return np.arange(epoch_count + 1)
    subsampled = np.linspace(FULLY_RECORDED_EPOCHS, epoch_count, _SUBSAMPLED_EPOCHS + 1)
    return np.append(np.arange(FULLY_RECORDED_EPOCHS), subsampled.round().astype(np.int64))
