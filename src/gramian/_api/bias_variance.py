"""The held-out error of each candidate, split into bias, variance and noise."""

from collections.abc import Callable, Iterable

from gramian._data import checks
from gramian._data.parse import shifted
from gramian._models.entry import strict_booleans
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._models.selection.bias_variance import decomposition
from gramian._results.selection import BiasVariance


@strict_booleans
def bias_variance(
    X: Data,
    y: Data = None,
    lams: Numbers | None = None,
    l1_ratio: Numbers | None = None,
    degrees: Iterable[Integer] | Integer | None = None,
    *,
    truth: Callable[..., Numbers] | Numbers | None = None,
    noise_std: Labelled | None = None,
    resamples: Integer = 200,
    seed: Integer = 0,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
) -> BiasVariance:
    """E(y − f̂)² = (f − E f̂)² + Var f̂ + σ², averaged over the rows, for each candidate f̂.

    The grid and the options of the fits are those of ``cross_validate``. The rows must be in
    memory.

    - Without ``truth``, each of the ``resamples`` draws the rows with replacement and is tested
      on those that it missed. Bias and noise cannot be told apart, and only their sum is given.
    - ``truth`` is f, as a function of ``X`` or as its values. Each resample then trains on f plus
      normal noise at the rows of X, and is tested there under other noise. ``noise_std`` is σ, by
      default the root mean square of y − f.

    >>> x = np.linspace(-2, 2, 60)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> split = gm.bias_variance(x, y, degrees=[1, 3, 9], truth=x**3 - x, noise_std=0.3)
    >>> print(split.bias_squared.round(1), split.error.argmin())
    [1.6 0.  0. ] 1
    """
    y, lams = shifted(X, y, lams)
    if truth is None and noise_std is not None:
        raise TypeError("noise_std is the noise about the true function: give truth with it")
    if callable(truth):  # first, since it may close over a tracer
        truth = truth(checks.as_numeric("X", X) if isinstance(X, list | tuple) else X)
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    draws = checks.integer("resamples", resamples, 2), checks.integer("seed", seed)
    return decomposition(
        X, y, weights, (lams, l1_ratio, degrees), options, truth, noise_std, *draws
    )
