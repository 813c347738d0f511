"""Predictions with intervals."""

from gramian._models.entry import entry_point
from gramian._models.options.types import Data, Number
from gramian._models.predictive import predictive_at
from gramian._results.fit import Fit
from gramian._results.predictive import Predictive


@entry_point
def predictive(model: Fit, X: Data, *, level: Number = 0.95, offset: Data = None) -> Predictive:
    """The mean and intervals at new rows, from ``infer``, ``bayes`` or ``conformal``.

    After ``infer`` these are Student's confidence and prediction intervals, and after ``bayes``
    credible intervals. The noise is that of a row of average weight. With a ``family``, the mean's
    interval is that of the linear predictor through the link, and ``offset`` is as for ``predict``.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> at = gm.predictive(gm.infer(gm.ols(x, y), x, y), [4])
    >>> print(at.mean, at.std.round(3), at.upper.round(3))
    [6.5] [2.291] [16.359]
    """
    return predictive_at(model, X, level, offset)
