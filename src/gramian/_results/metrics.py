"""How well a model predicts some rows."""

from typing import Any

import numpy as np

from gramian._core.record import OccasionalValues, Values, optional, per_response, static
from gramian._results.fit import Result
from gramian._results.tidy import row_columns


class Metrics(Result):
    """The result of ``score``. Each measure has a path's or a sweep's axes first.

    For every model, with a last axis where there are several responses or classes:

    - ``r2``: 1 less the MSE over the variance of these rows' y. It is NaN if y is constant.
    - ``rmse`` and ``mae``: the root of the mean squared error, and the mean absolute error.
      Moments do not hold the second, which is then None.
    - ``count``: the rows of positive weight.

    The others are None for a model that they do not suit:

    - ``deviance``: its mean, for a model with a family. ``pinball``: a quantile fit's mean loss.
    - ``accuracy``: the share of the weight whose class is the likeliest. ``baseline_accuracy``:
      that of always naming the commonest class of these rows.
    - ``log_loss`` and ``brier``: the mean of minus the log of the true class's probability, and of
      the squared error of the probabilities.
    - ``auc``: the area under the ROC curve; with more than two classes, the mean of each against
      the rest. It is NaN if the rows hold one class.
    - ``confusion`` (classes, classes): the weight of each true class, by row, and predicted class,
      by column, in the order of the model's ``classes``.

    For a GLM of several responses these too have a last axis, and there is no ``confusion``.
    """

    r2: Values = per_response()
    rmse: Values = per_response()
    mae: OccasionalValues = per_response()
    count: Values
    pinball: OccasionalValues = per_response(default=None)
    deviance: OccasionalValues = optional(default=None)
    accuracy: OccasionalValues = optional(default=None)
    baseline_accuracy: OccasionalValues = optional(default=None)
    log_loss: OccasionalValues = optional(default=None)
    brier: OccasionalValues = optional(default=None)
    auc: OccasionalValues = optional(default=None)
    confusion: OccasionalValues = optional(default=None)
    _grid_ndim: int = static()

    def _columns(self) -> dict[str, Any]:
        measures = {name: getattr(self, name) for name in ("r2", "rmse", "mae", "pinball")}
        several = np.ndim(self.r2) > self._grid_ndim
        for name in ("deviance", "accuracy", "baseline_accuracy", "log_loss", "brier", "auc"):
            if (value := getattr(self, name)) is not None:
                value = np.expand_dims(value, -1) if np.ndim(value) < np.ndim(self.r2) else value
                measures[name] = np.broadcast_to(value, np.shape(self.r2))
        return row_columns(measures, several, self._schema)
