"""Training and test sets, as a solver gets them on either side."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import lax

from gramian._core.record import Values
from gramian._core.rows import Rows, T


class Cut(NamedTuple):
    """Test on the part ``held``, and train on those before ``stop`` and from ``start`` on."""

    held: Any
    stop: Any
    start: Any

    def trains(self, ids: Values) -> Values:
        """For each row's part; a row of part −1 is not used."""
        return ((ids >= 0) & (ids < self.stop)) | (ids >= self.start)


class Split(NamedTuple):
    """``rebased(always)`` gives the same rows in the polynomial basis of the training rows' range.

    Unless ``always``, it gives None if that basis would gain few digits.
    """

    train: Rows
    test: Rows
    rebased: "Callable[[bool], Split | None] | None" = None


class Splits(Protocol):
    """``rows`` are all of them, and ``whole`` is the same in the form that fits best take."""

    host: bool

    @property
    def rows(self) -> Rows: ...

    @property
    def whole(self) -> Rows: ...

    def each(self, judge: Callable[[Split], T]) -> T:
        """``judge`` of every split, stacked."""

    def by_row(self, per_row: Callable[..., tuple[Any, ...]], common: Any, *static: Any) -> Any:
        """As ``Rows.map``, for rows that a fit has already checked."""


def over(host: bool, function: Callable[[Any], T], values: Any) -> T:
    """``lax.map``, or on the host a loop whose results are stacked by NumPy."""
    if not host:
        return lax.map(function, values)
    items = zip(*values, strict=True) if isinstance(values, tuple) else values
    return stacked(list(map(function, items)))


def stacked(trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
