"""A sweep with its seeds as replicates."""

from typing import Any, TypeVar

import numpy as np
from jax import Array

from gramian._core.axes import Axes, Labelled
from gramian._core.record import Record, Values, static
from gramian._results.ranking import Best, best_place, space, top_places
from gramian._results.tidy import Tabular, grid_columns

A = TypeVar("A", Array, np.ndarray)


class SeedSummary(Record, Tabular):
    """One measure of a sweep's runs, over the seeds of each setting.

    - ``measure``: its name. ``axes``: those of the sweep, without the seed. ``seeds``: their count.
    - ``mean`` and ``stderr``: of its last value. ``history`` and ``history_stderr``: of each entry
      of its history, on a last axis. With one seed the standard errors are NaN.
    - ``diverged``: how many seeds failed. Where any did, ``mean`` is infinitely bad.
    - ``best``: the index of the setting with the best ``mean``, as for a ``Sweep``.
      ``sweep[summary.best]`` is its runs. ``to_frame()``: a row for each setting.
    """

    measure: str = static()
    seeds: int = static()
    mean: Values
    stderr: Values
    history: Values
    history_stderr: Values
    diverged: Values
    _axes: Axes
    #: Those of the first seed's runs, with optimisers and schedules by their places.
    _settings: dict[str, Values]
    _maximize: bool = static()

    @property
    def axes(self) -> Labelled:
        return self._axes.labelled()

    @property
    def best(self) -> Best:
        return best_place(self._cost, self._axes.shape)

    def top(self, count: int) -> tuple[Values, ...]:
        """An index of the best ``count`` settings that did not fail, best first."""
        return top_places(self._cost, count)

    @property
    def _cost(self) -> Array:
        xp = space(self.mean)
        return xp.where(xp.isfinite(self.mean), -self.mean if self._maximize else self.mean, np.inf)

    def _columns(self) -> dict[str, Any]:
        settings = grid_columns({}, **self._axes.columns(self._settings))
        settings.pop("seed", None)
        return settings | {
            name: np.ravel(getattr(self, name)) for name in ("mean", "stderr", "diverged")
        }


def mean_and_stderr(values: A, axis: int) -> tuple[A, A]:
    count, xp = values.shape[axis], space(values)
    with np.errstate(all="ignore"):
        mean = values.mean(axis)
        squares = ((values - xp.expand_dims(mean, axis)) ** 2).sum(axis)
        return mean, xp.sqrt(squares / (count * (count - 1) or np.nan))
