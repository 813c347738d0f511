"""The results of ``forecast`` and ``design_schedule``."""

from typing import Any

import numpy as np
from jax.typing import ArrayLike

from gramian._core.record import (
    OptionalValues,
    Record,
    Statuses,
    Values,
    static,
)
from gramian._core.status import Status
from gramian._results.ranking import best_place, labelled, space
from gramian._results.tidy import Tabular, grid_columns


class Forecast(Record, Tabular):
    """What a sweep would do, on average over its seeds. Fields have the grid's axes first.

    - ``history`` (..., epochs + 1): the expected objective at the start and after each epoch.
      ``loss`` is its last value, and ``noise``, of the same shape, the part of it that the
      parameters' variance over the seeds adds.
    - ``floor``: the least objective. ``loss − floor`` is the excess loss.
    - ``status``: ``OK``; ``DIVERGED``; or ``UNRELIABLE``, where extreme rows make it a rough guide.
    - ``stability_limit``: the constant rate above which the expected loss grows without bound.
    - ``critical_batch_size``: no larger batch can save more than half of the updates that bring
      a constant rate within 1% of the floor. None if the rows could not be read twice.
    - ``axes``, ``best``, ``learning_rate`` and ``to_frame()``: as for a ``Sweep``.

    ``floor`` and the two limits are single numbers unless an axis changes them.
    """

    loss: Values
    floor: Values
    status: Statuses
    learning_rate: Values
    stability_limit: Values
    critical_batch_size: OptionalValues
    history: Values
    noise: Values
    _axis_names: tuple[str, ...] = static()
    _axis_values: tuple[Values, ...]
    _schedule_names: tuple[str, ...] | None = static()
    _optimizer_names: tuple[str, ...] | None = static()
    #: Each run's value of what differs among them.
    _settings: dict[str, Values]

    @property
    def axes(self) -> dict[str, Any]:
        return labelled(dict(zip(self._axis_names, self._axis_values, strict=True)), self._labels)

    @property
    def best(self) -> Any:
        cost = space(self.loss).where(self._failed, np.inf, self.loss)
        return best_place(cost, tuple(axis.shape[-1] for axis in self._axis_values))

    @property
    def _failed(self) -> Any:
        return (self.status >= Status.DIVERGED) & (self.status != Status.UNRELIABLE)

    @property
    def _labels(self) -> dict[str, tuple[str, ...]]:
        labels = {"optimizer": self._optimizer_names, "schedule": self._schedule_names}
        return {name: names for name, names in labels.items() if names}

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = dict.fromkeys(self._axis_names) | self._settings
        for name in self._labels.keys() & columns:
            columns[name] = np.take(self._labels[name], columns[name])
        for name in ("learning_rate", "status", "loss", "floor", "stability_limit"):
            columns[name] = np.broadcast_to(getattr(self, name), self.loss.shape)
        return grid_columns({}, **columns, noise=self.noise[..., -1])


class PiecewiseLinear(Record):
    """A schedule: linear between ``multipliers`` at the update ``counts``, and flat beyond."""

    counts: Values
    multipliers: Values

    def __call__(self, count: ArrayLike) -> Values:
        return space(count).interp(count, self.counts, self.multipliers)


class ScheduleDesign(Forecast):
    """The result of ``design_schedule``: the ``Forecast`` of one setting, and its ``schedule``.

    - ``learning_rate``: the largest rate of the run.
    - ``schedule``: its multiplier, at most 1, as a function of the number of updates so far.
    - ``updates``: the number of updates in the run.
    """

    schedule: PiecewiseLinear
    updates: int = static()
