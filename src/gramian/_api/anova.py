"""Tests between nested fits."""

from gramian._models.inference.anova import nested_test
from gramian._models.inference.options import Given
from gramian._models.options.types import Data
from gramian._results.fit import Fit
from gramian._results.joint import JointTest


def anova(
    small: Fit,
    big: Fit,
    *bigger: Fit,
    X: Data = None,
    y: Data = None,
    weights: Data = None,
    offset: Data = None,
) -> JointTest:
    """The test that each model fits no better than the one before it, which it must contain.

    The models are results of ``infer``, or fits together with the data that ``infer`` would
    take. Where the dispersion is estimated it is an F test, against that of the largest model.
    Otherwise it is the likelihood ratio's χ².

    >>> x, y = [0, 1, 2, 3, 4], [1, 0, 2, 5, 9]
    >>> test = gm.anova(gm.ols(x, y), gm.polyfit(x, y, 2), X=x, y=y)
    >>> print(test.statistic.round(2), test.pvalue.round(4))
    37.81 0.0254
    """
    return nested_test([small, big, *bigger], Given(X, y, weights, offset))
