"""Predictions with their uncertainty."""

from typing import Any

import numpy as np

from gramian._core.record import Record, Values
from gramian._results.tidy import Tabular, row_columns


class Predictive(Record, Tabular):
    """The result of ``predictive``. Each array is (n,), or (n, k) for k responses.

    - ``mean``: the prediction.
    - ``std``, ``lower`` and ``upper``: for a new observation, so with the noise. ``lower``
      and ``upper`` are None for a family other than the Gaussian.
    - ``mean_std``, ``mean_lower`` and ``mean_upper``: for the regression function alone.
    - ``level``: the probability that each interval holds.
    - ``to_frame()``: a row for each prediction.
    """

    mean: Values
    std: Values
    lower: Values
    upper: Values
    mean_std: Values
    mean_lower: Values
    mean_upper: Values
    level: Values

    def _columns(self) -> dict[str, Any]:
        measures = {name: values for name, values in vars(self).items() if name != "level"}
        return row_columns(measures, np.ndim(self.mean) > 1)
