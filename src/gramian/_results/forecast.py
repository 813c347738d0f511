"""The results of ``forecast`` and ``design_schedule``."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gramian._core.axes import Axes, Labelled
from gramian._core.record import (
    OptionalValues,
    Record,
    Statuses,
    Values,
    static,
)
from gramian._core.status import Status
from gramian._results.ranking import Best, best_place, space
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
    - ``axes``, ``best``, ``learning_rate`` and ``to_frame()``: as for a ``Sweep``. An
      ``UNRELIABLE`` setting is ``best`` only where none is ``OK``.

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
    _axes: Axes
    #: Each run's value of what differs among them.
    _settings: dict[str, Values]

    @property
    def axes(self) -> Labelled:
        return self._axes.labelled()

    @property
    def best(self) -> Best:
        return best_place(self._cost, self._axes.shape)

    @property
    def _cost(self) -> Values:
        """The loss, but infinite where it diverges, or is unreliable while another's is not."""
        xp, grid = space(self.loss), tuple(range(-len(self._axes.names), 0))
        reliable = xp.equal(self.status, Status.OK.value)
        passed_over = self._failed | (~reliable & xp.any(reliable, grid, keepdims=True))
        return xp.where(passed_over, np.inf, self.loss)

    @property
    def _failed(self) -> Array:
        return (self.status >= Status.DIVERGED) & (self.status != Status.UNRELIABLE)

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, ArrayLike] = {}
        columns |= self._axes.spelled(self._settings)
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
