"""An epoch's updates in a few groups, so that a forecast's cost does not grow with the rows."""

from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._solvers.descent.schedules import Schedules


class Groups(NamedTuple):
    #: (G,): the updates in each group, and the rows in each of those.
    updates: np.ndarray
    rows: np.ndarray
    #: (G, samples): the updates of an epoch at which a schedule is read.
    samples: np.ndarray

    @property
    def steps(self) -> int:
        return int(self.updates.sum())

    def multipliers(self, schedules: Schedules, epochs: int) -> tuple[Array, Array]:
        """(epochs, G, schedules): their mean over each group, and their mean square."""
        counts = np.arange(epochs)[:, None, None] * self.steps + self.samples
        table = schedules.stretched(epochs * self.steps).checked_at(counts.ravel())
        table = table.T.reshape(*counts.shape, -1)
        return table.mean(2), (table**2).mean(2)


class Rates(NamedTuple):
    """The rates of some runs: each has a ``base``, which one of the schedules multiplies."""

    base: Array
    schedule: Array
    #: As from ``Groups.multipliers``.
    mean: Array
    square: Array


def groups_of(n_rows: int, batch_size: int, most: int = limits.FORECAST_GROUPS) -> Groups:
    """Short at an epoch's ends, where the loss falls fastest and where it is reported.

    The last update stands alone, since its batch may be smaller. The size 0 is the full batch.
    """
    batch_size = min(batch_size or n_rows, n_rows)
    before = (n_rows - 1) // batch_size
    edges = np.arange(before + 1 if before <= most else 0)
    if before > most:
        edges = np.unique(np.rint(before * np.sin(np.linspace(0, np.pi / 2, most + 1)) ** 2))
    updates = np.diff(edges, append=before + 1)
    count = int(min(updates.max(), limits.FORECAST_SAMPLES))
    samples = edges[:, None] + updates[:, None] * (np.arange(count) + 0.5) // count
    rows = np.append(np.full(len(edges) - 1, batch_size), n_rows - before * batch_size)
    return Groups(updates.astype(float), rows.astype(float), samples.astype(int))
