"""Predictions with their uncertainty."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from gramian._core.record import OccasionalValues, Record, Values
from gramian._results.tidy import Tabular, row_columns


class Intervals(NamedTuple):
    """Those of a ``Predictive`` for some rows, each (n, k)."""

    mean: Array
    std: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    mean_std: Array | None = None
    mean_lower: Array | None = None
    mean_upper: Array | None = None


class Predictive(Record, Tabular):
    """The result of ``predictive``. Each array is (n,), or (n, k) for k responses.

    - ``mean``: the prediction.
    - ``std``, ``lower`` and ``upper``: for a new observation, so with the noise. ``lower``
      and ``upper`` are None for a family other than the Gaussian.
    - ``mean_std``, ``mean_lower`` and ``mean_upper``: for the regression function alone.
    - After ``conformal`` there are only ``mean``, ``lower`` and ``upper``.
    - ``level``: the probability that each interval holds.
    - ``to_frame()``: a row for each prediction.
    """

    mean: Values
    std: OccasionalValues
    lower: OccasionalValues
    upper: OccasionalValues
    mean_std: OccasionalValues
    mean_lower: OccasionalValues
    mean_upper: OccasionalValues
    level: Values

    def _columns(self) -> dict[str, Any]:
        measures = {name: values for name, values in vars(self).items() if name != "level"}
        return row_columns(measures, np.ndim(self.mean) > 1)
