"""Training and test sets, as an estimator gets them on any backend."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from jax import Array

from gramian._core.rows import Rows, T

#: A set of rows: parsed, or as the user gave them.
R = TypeVar("R")


class Fitted(Protocol):
    @property
    def status(self) -> Array: ...


class Split(NamedTuple):
    """Test on the part ``held``, and train on those before ``stop`` and from ``start`` on."""

    held: np.ndarray
    stop: np.ndarray
    start: np.ndarray

    def each(self) -> "list[Split]":
        """Those that this holds along an axis."""
        return [Split(*one) for one in zip(*self, strict=True)]

    def trains(self, ids: np.ndarray) -> np.ndarray:
        """For each row's part; a row of part −1 is not used."""
        return ((ids >= 0) & (ids < self.stop)) | (ids >= self.start)

    def tests(self, ids: np.ndarray) -> np.ndarray:
        return ids == self.held


class TrainTest(NamedTuple, Generic[R]):
    """``rebased(fits, start)`` gives the same rows in a basis of their own, if the fits need it."""

    train: R
    test: R
    rebased: "Callable[..., TrainTest[R] | None] | None" = None


class Splitter(Protocol[R]):
    def each(self, function: Callable[[TrainTest[R]], T]) -> T:
        """``function`` of every split, stacked."""


class Splits(Splitter[Rows], Protocol):
    """``rows`` are all of them, and ``whole`` is the same in the form that fits best take."""

    @property
    def rows(self) -> Rows: ...

    @property
    def whole(self) -> Rows: ...

    def by_row(
        self, per_row: Callable[..., tuple[Array, ...]], common: object, *static: object
    ) -> tuple[Array, ...]:
        """As ``Rows.map``, for rows that a fit has already checked."""
