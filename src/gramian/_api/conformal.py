"""Prediction intervals for any regression model."""

from gramian._models.entry import entry_point
from gramian._models.options.types import Data, Integer
from gramian._models.selection.conformal import conformal_fit
from gramian._models.selection.functions import Model
from gramian._results.fit import Fit
from gramian._selection.folds import FoldOptions
from gramian._selection.samples import Sample


@entry_point
def conformal(
    model: Model | Fit,
    X: Data,
    y: Data = None,
    folds: Data = 10,
    *,
    groups: Data = None,
    forward: bool = False,
    seed: Integer = 0,
    weights: Data = None,
    offset: Data = None,
) -> Fit:
    """The model's fit to all the rows, for which ``predictive`` gives conformal intervals.

    They come from its errors on the held-out rows of each fold, and assume no distribution. Their
    width follows the size of those errors, as it changes with the prediction and with X.

    ``model`` and the folds are as for ``compare``. ``model`` may also be a finished fit: the rows
    must then be ones that it has never seen. The result holds no rows, and ``save`` takes it.

    >>> x = np.linspace(1, 10, 400)
    >>> y = x + x * np.random.default_rng(0).normal(0, 0.1, 400)
    >>> at = gm.predictive(gm.conformal(gm.huber, x, y), [2, 9])
    >>> print((at.upper - at.lower).round())
    [1. 3.]
    """
    sample = Sample(X, y, weights, offset)
    return conformal_fit(model, sample, FoldOptions(folds, groups, forward, seed))
