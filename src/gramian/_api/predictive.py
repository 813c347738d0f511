"""Predictions with intervals, from least-squares inference or from a posterior."""

import numpy as np

from gramian._api.entry import entry_point
from gramian._api.options.models import open_model, schema_of
from gramian._api.types import Data, Number
from gramian._data.checks import numbers
from gramian._data.dataset import export
from gramian._data.open import check_columns, open_features
from gramian._results.fit import Fit
from gramian._results.predictive import Predictive
from gramian._solvers.evaluate import intervals


@entry_point
def predictive(model: Fit, X: Data, *, level: Number = 0.95) -> Predictive:
    """The mean, deviation and intervals at new rows, from the result of ``infer`` or ``bayes``.

    After ``infer`` these are Student's confidence and prediction intervals, and after ``bayes``
    credible intervals. The noise is that of a row of average weight.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> at = gm.predictive(gm.infer(gm.ols(x, y), x, y), [4])
    >>> print(at.mean, at.std.round(3), at.upper.round(3))
    [6.5] [2.291] [16.359]
    """
    if not (hasattr(model, "_spread") and hasattr(model, "noise_std")):
        raise TypeError(
            f"this {type(model).__name__} has no uncertainty: pass the result of "
            "gm.infer(fit, X, y) or of gm.bayes"
        )
    if np.ndim(model.status):
        raise ValueError("this is a stack of models: use jax.vmap to predict from each one")
    data = open_features(X, schema_of(model))
    level = numbers("level", level, above=0, below=1)
    fit, vector = open_model(model)
    check_columns(data, fit._n_inputs)
    fields = data.run(intervals, fit, level)
    fields = {name: values[:, 0] if vector else values for name, values in fields.items()}
    return export(Predictive(**fields, level=level))
