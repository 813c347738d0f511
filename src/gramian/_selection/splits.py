"""Training and test sets, as a solver gets them on any backend."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax import Array

from gramian._core.rows import Rows, T


class Split(NamedTuple):
    """Test on the part ``held``, and train on those before ``stop`` and from ``start`` on."""

    held: Any
    stop: Any
    start: Any

    def trains(self, ids: Array | np.ndarray) -> Any:
        """For each row's part; a row of part −1 is not used."""
        return ((ids >= 0) & (ids < self.stop)) | (ids >= self.start)


class TrainTest(NamedTuple):
    """``rebased(always)`` gives the same rows in the polynomial basis of the training rows' range.

    Unless ``always``, it gives None if that basis would gain few digits.
    """

    train: Rows
    test: Rows
    rebased: "Callable[[bool], TrainTest | None] | None" = None


class Splits(Protocol):
    """``rows`` are all of them, and ``whole`` is the same in the form that fits best take."""

    @property
    def rows(self) -> Rows: ...

    @property
    def whole(self) -> Rows: ...

    def each(self, judge: Callable[[TrainTest], T]) -> T:
        """``judge`` of every split, stacked."""

    def by_row(self, per_row: Callable[..., tuple[Any, ...]], common: Any, *static: Any) -> Any:
        """As ``Rows.map``, for rows that a fit has already checked."""
