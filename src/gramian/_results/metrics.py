"""How well a model predicts some rows."""

from typing import Any

import numpy as np

from gramian._core.record import (
    OptionalValues,
    Values,
    per_response,
    static,
)
from gramian._results.fit import Result
from gramian._results.tidy import row_columns


class Metrics(Result):
    """The result of ``score``. Each measure has a path's or a sweep's axes, then the responses'.

    - ``r2``: 1 less the MSE over the variance of these rows' y. It is NaN if y is constant.
    - ``rmse`` and ``mae``: the root of the mean squared error, and the mean absolute error.
      Moments do not hold the second, which is then None.
    - ``count``: the rows of positive weight.
    """

    r2: Values = per_response()
    rmse: Values = per_response()
    mae: OptionalValues = per_response()
    count: Values
    _grid_ndim: int = static()

    def _columns(self) -> dict[str, Any]:
        measures = {name: getattr(self, name) for name in ("r2", "rmse", "mae")}
        several = np.ndim(self.r2) > self._grid_ndim
        return row_columns(measures, several, self._schema)
