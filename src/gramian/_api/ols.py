"""Ordinary least squares."""

from gramian._models.entry import entry_point
from gramian._models.least_squares import fit_least_squares
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Interval
from gramian._results.least_squares import LeastSquaresFit
from gramian._solvers.ols.routes import Method


@entry_point
def ols(
    X: Data,
    y: Data = None,
    *,
    method: Method = "auto",
    weights: Data = None,
    fit_intercept: bool = True,
    bounds: Interval | None = None,
) -> LeastSquaresFit:
    """The minimiser of Σ weightᵢ (xᵢ·w + b − yᵢ)², and the shortest w if there are many.

    ``X`` is (n, p), or moments or a QR factor in place of ``X, y``. ``method`` is one of:

    - ``"auto"``: ``"normal"`` where that keeps about 11 digits, and refinement where it does
      not, as in float32. Small problems always get the digits of ``"qr"``.
    - ``"normal"``: the normal equation on centred, scaled moments. One pass, and the fastest.
    - ``"svd"``: the singular value decomposition of a QR factor. One pass.
    - ``"qr"``: a QR factor, then refinement with twice the working digits, which reaches the
      exact solution for the data as given. It reads the rows again, where they allow that.

    ``bounds`` are as for ``elastic_net``: ``(0, None)`` gives non-negative least squares.
    Derivatives with respect to X, y, weights and bounds come from the optimality condition.

    >>> fit = gm.ols([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(fit.coef, fit.intercept, fit.rank)
    [1.4] 0.9 1
    """
    data = parse_training(X, y, weights, fit_intercept)
    return fit_least_squares(data, method, bool(fit_intercept), bounds)
