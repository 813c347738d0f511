"""Wald's joint test of coefficients, and the inflation of their variances."""

from collections.abc import Sequence

from gramian._models.entry import entry_point
from gramian._models.inference.wald import restriction_test, variance_inflation
from gramian._models.options.types import Data, Numbers
from gramian._results.estimates import Inferred
from gramian._results.joint import JointTest, VarianceInflation


@entry_point
def wald(
    inference: Inferred,
    restrictions: str | Sequence[str] | Data,
    value: Numbers = 0,
) -> JointTest:
    """The test that several coefficients, or combinations of them, all equal ``value``.

    ``restrictions`` names features, whole terms or ``"intercept"``; or it is a matrix (q, p) whose
    rows are combinations, or (q, 1 + p) with the intercept first. ``value`` is a number or (q,).

    It uses the inference's covariance. It is an F test if the inference has t tests, and otherwise
    a χ² test. A multinomial is tested in all its classes at once. A quantile or Huber fit has
    standard errors of its own, so you can pass it directly.

    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 0]], [1, 3, 2, 6, 5]
    >>> test = gm.wald(gm.infer(gm.ols(X, y), X, y), [1, -1])  # are the two slopes equal?
    >>> print(test.distribution, test.df, test.dof)
    F 1.0 2.0
    """
    return restriction_test(inference, restrictions, value)


@entry_point
def vif(X: Inferred | Data, y: Data = None) -> VarianceInflation:
    """Each feature's variance inflation factor, 1 / (1 − R²) on the others and an intercept.

    ``X`` is the rows or their moments, with ``y`` if that is a formula or a column to leave out.
    Or it is an inference, whose weights then count, and for a GLM its working weights. The factor
    is infinite for a column that is constant, or in a linear dependence.

    >>> gm.vif([[0, 0], [1, 2], [2, 1], [3, 3]]).vif.round(4)
    array([2.7778, 2.7778])
    """
    return variance_inflation(X, y)
