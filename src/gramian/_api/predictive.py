"""Predictions with intervals, from least-squares inference or from a posterior."""

import jax
import numpy as np
from jax import Array

from gramian._core.rows import Rows
from gramian._data.checks import numbers
from gramian._data.dataset import export
from gramian._data.parse import check_columns
from gramian._models.entry import entry_point
from gramian._models.glm.options import parse_inputs
from gramian._models.options.models import parse_model
from gramian._models.options.types import Data, Number
from gramian._results.fit import Fit
from gramian._results.glm_uncertainty import LinkedCovariance
from gramian._results.polynomial import PolynomialFit
from gramian._results.posterior import Posterior
from gramian._results.predictive import Predictive
from gramian._results.robust import RobustFit
from gramian._solvers.evaluate import intervals


@entry_point
def predictive(model: Fit, X: Data, *, level: Number = 0.95, offset: Data = None) -> Predictive:
    """The mean, deviation and intervals at new rows, from the result of ``infer`` or ``bayes``.

    After ``infer`` these are Student's confidence and prediction intervals, and after ``bayes``
    credible intervals. The noise is that of a row of average weight. With a ``family``, the mean's
    interval is that of the linear predictor through the link, and ``offset`` is as for ``predict``.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> at = gm.predictive(gm.infer(gm.ols(x, y), x, y), [4])
    >>> print(at.mean, at.std.round(3), at.upper.round(3))
    [6.5] [2.291] [16.359]
    """
    if isinstance(model, RobustFit):
        raise TypeError(
            "a quantile or Huber fit has no model of the noise: for a band, predict from "
            "gm.quantile at two quantiles"
        )
    banded = isinstance(getattr(model, "_inner", model), LinkedCovariance | Posterior)
    if not (banded or (hasattr(model, "_spread") and hasattr(model, "noise_std"))):
        raise TypeError(
            f"this {type(model).__name__} has no uncertainty: pass the result of "
            "gm.infer(fit, X, y) or of gm.bayes"
        )
    if np.ndim(model.status):
        raise ValueError("this is a stack of models: use jax.vmap to predict from each one")
    data = parse_inputs(model, X, offset)
    level = numbers("level", level, above=0, below=1)
    fit, vector = parse_model(model)
    check_columns(data, fit._n_inputs)
    fields = data.run(_band if banded else intervals, fit, level)
    fields = jax.tree.map(lambda values: values[:, 0] if vector else values, fields)
    return export(Predictive(**fields, level=level))


def _band(
    rows: Rows, model: LinkedCovariance | Posterior | PolynomialFit, level: Array
) -> dict[str, Array | None]:
    return rows.map(lambda block: model._band(block.X, block.shift, level))
