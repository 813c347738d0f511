"""Quantile and Huber regression."""

from gramian._data.parse import shifted
from gramian._models.entry import entry_point
from gramian._models.inference.robust import MAX_ITER
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Number, Numbers
from gramian._models.robust import THRESHOLD, huber_fit, quantile_fit
from gramian._results.robust import RobustFit


@entry_point
def quantile(
    X: Data,
    y: Data = None,
    quantile: Numbers | None = None,
    *,
    weights: Data = None,
    fit_intercept: bool = True,
    level: Number = 0.95,
    max_iter: Integer = MAX_ITER,
) -> RobustFit:
    """The linear model of a ``quantile`` of y, by default its median, or of each of several.

    It minimises Σ weightᵢ ρ(yᵢ − xᵢ·w − b), where ρ(r) is ``quantile`` · r above zero and
    (``quantile`` − 1) · r below. That linear program is solved to rounding, and ``gap`` certifies
    it. The standard errors are a sandwich, which holds under uneven noise; ``infer`` gives others.
    The rows must be in memory.

    >>> fit = gm.quantile([0, 1, 2, 3, 4], [1, 3, 2, 6, 5], [0.5, 0.9])
    >>> print(fit.coef.round(9).ravel(), fit.intercept.round(9))
    [1.  1.5] [1.  1.5]
    """
    y, quantile = shifted(X, y, quantile)
    data = parse_training(X, y, weights, fit_intercept)
    return quantile_fit(data, quantile, bool(fit_intercept), level, max_iter)


@entry_point
def huber(
    X: Data,
    y: Data = None,
    *,
    threshold: Number = THRESHOLD,
    weights: Data = None,
    fit_intercept: bool = True,
    level: Number = 0.95,
    max_iter: Integer = MAX_ITER,
) -> RobustFit:
    """A fit whose loss is squared up to ``threshold`` times the residuals' scale, and then linear.

    The ``scale`` is the median absolute residual of the fit itself over 0.6745, so the units of y
    do not matter. statsmodels' ``RLM`` does the same. The standard errors are a sandwich, as for
    ``quantile``. If more than half of the residuals are zero, so is the scale: the fit is then its
    limit, the median regression, with a warning and no standard errors. The rows must be in memory.

    >>> fit = gm.huber([0, 1, 2, 3, 4, 5, 6], [1, 3, 2, 60, 5, 7, 6])
    >>> print(fit.coef.round(3), fit.intercept.round(3), fit.scale.round(3))
    [0.929] 1.499 1.272
    """
    data = parse_training(X, y, weights, fit_intercept)
    return huber_fit(data, threshold, bool(fit_intercept), level, max_iter)
