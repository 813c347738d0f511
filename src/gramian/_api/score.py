"""The usual measures of a model's predictions."""

import numpy as np

from gramian._core.model import Params
from gramian._core.rows import SummaryRows
from gramian._data.dataset import Dataset
from gramian._data.parse import check_columns
from gramian._models.entry import entry_point
from gramian._models.glm.options import check_labels, check_offset, parse_glm_rows
from gramian._models.options.models import parse_model, parse_rows_for, parse_scored_model
from gramian._models.options.types import Data
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._results.metrics import Metrics
from gramian._solvers.metrics import metrics


@entry_point
def score(
    model: Params | Fit, X: Data, y: Data = None, *, weights: Data = None, offset: Data = None
) -> Metrics:
    """R², the root of the mean squared error and the mean absolute error, in one pass.

    They compare y with ``predict``, for any fit; a sweep or a path gets them for each of its
    models. For classes, y is 0 or 1 and the prediction a probability.

    >>> found = gm.score(gm.ols([0, 1, 2, 3], [1, 3, 2, 6]), [4, 5], [7, 7.5])
    >>> print(found.r2.round(4), found.rmse.round(4), found.mae.round(4))
    -2.28 0.4528 0.45
    """
    data = parse_observed(model, X, y, weights, offset)
    fit = parse_model(model)[0] if isinstance(model, Linked) else parse_scored_model(data, model)[0]
    if isinstance(data.rows, SummaryRows) and fit._n_inputs != fit.coef.shape[-2]:
        raise TypeError("a polynomial needs the rows: pass X and y, not moments")
    return data.deliver(Metrics(**data.run(metrics, fit), _grid_ndim=np.ndim(fit.status)))


def parse_observed(
    model: Params | Fit, X: Data, y: Data, weights: Data = None, offset: Data = None
) -> Dataset:
    """Rows to compare with a model's predictions. Labels are numbered as the model's are."""
    check_offset(model, offset)
    if not isinstance(model, Linked):
        return parse_rows_for(model, X, y, weights)
    known = {"schema": model._schema, "classes": model.classes}
    data = parse_glm_rows(X, y, weights, offset, model._family, **known)  # type: ignore[arg-type]
    fit = parse_model(model)[0]
    check_columns(data, fit._n_inputs)
    check_labels(data, model.classes, fit.intercept.shape[-1])
    return data
