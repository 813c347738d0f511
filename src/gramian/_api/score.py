"""The usual measures of a model's predictions."""

from gramian._core.model import Params
from gramian._models.entry import entry_point
from gramian._models.options.types import Data
from gramian._models.scoring import measures, parse_observed
from gramian._results.fit import Fit
from gramian._results.metrics import Metrics


@entry_point
def score(
    model: Params | Fit, X: Data, y: Data = None, *, weights: Data = None, offset: Data = None
) -> Metrics:
    """How well a model predicts these rows, in one pass.

    Every model gets R², the root of the mean squared error and the mean absolute error. One with
    a family also gets its deviance, and a classifier its accuracy, log loss, Brier score, AUC and
    confusion matrix. A sweep or a path gets them for each of its models.

    >>> found = gm.score(gm.ols([0, 1, 2, 3], [1, 3, 2, 6]), [4, 5], [7, 7.5])
    >>> print(found.r2.round(4), found.rmse.round(4), found.mae.round(4))
    -2.28 0.4528 0.45
    """
    return measures(model, parse_observed(model, X, y, weights, offset))
