"""The held-out error of each candidate, split into bias, variance and noise."""

from collections.abc import Callable, Iterable
from typing import Any

from gramian._core import limits
from gramian._core.backend import compiling, xp
from gramian._core.model import squared
from gramian._data import checks
from gramian._data.checks import numbers
from gramian._data.dataset import Dataset
from gramian._data.parse import shifted
from gramian._models.entry import entry_point, strict_booleans
from gramian._models.options.candidates import parse_candidates
from gramian._models.options.labels import by_response
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.polynomial import check_values
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._results.selection import BiasVariance
from gramian._selection.degrees import DegreeGroup
from gramian._selection.folds import counting
from gramian._selection.resample import Decomposition, Population, resample
from gramian._solvers.ols.routes import features

_NOTE = (
    "Without the true function, bias and noise cannot be told apart: only their sum is reported."
)


@strict_booleans
def bias_variance(
    X: Data,
    y: Data = None,
    lams: Numbers | None = None,
    l1_ratio: Numbers | None = None,
    degrees: Iterable[Integer] | Integer | None = None,
    *,
    truth: Callable[[Any], Numbers] | Numbers | None = None,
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
    return _decompose(X, y, weights, (lams, l1_ratio, degrees), options, truth, noise_std, *draws)


@entry_point
def _decompose(
    X: Data,
    y: Data,
    weights: Data,
    grid: tuple[object, object, object],
    options: FitOptions,
    truth: Numbers | None,
    noise_std: Labelled | None,
    resamples: int,
    seed: int,
) -> BiasVariance:
    data = parse_training(X, y, weights, options.fit_intercept)
    if (counts := counting(data.rows)) is None:
        raise TypeError("bias_variance needs the rows in memory: pass a sample of them")
    if counts.sum() < 2:
        raise ValueError("X has only one row of positive weight, which cannot be resampled")
    candidates = parse_candidates(data, *grid, options)
    candidates.check_size(len(counts) * data.rows.n_responses, "predictions")
    responses, deviation = _responses(data, truth, noise_std)

    def of_group(group: DegreeGroup) -> list[list[Decomposition]]:
        if group.basis is not None:
            check_values(data, group.basis)
        block = features(data.rows, group.basis).whole()._replace(y=responses)
        population = Population(block, deviation, xp.uint32(seed % 2**32))
        with compiling(resamples * block.X.size > 16 * limits.COMPILE_CELLS):
            return group.each(resample, population, resamples=resamples)

    parts = zip(*candidates.results(data.rows, of_group), strict=True)
    lams, offset, variance, error, status = map(candidates.joined, parts)
    noise = None if truth is None else (deviation**2).sum()
    settings = candidates.settings(lams)
    result = BiasVariance(
        lams=settings.lams,
        l1_ratio=settings.l1_ratio,
        degrees=settings.degrees,
        _axes=settings.axes,
        error=error,
        variance=variance,
        bias_squared=None if noise is None else offset,
        noise=noise,
        bias_squared_plus_noise=offset if noise is None else offset + noise,
        note=_NOTE if noise is None else None,
        status=status,
    )
    return data.deliver(result)


def _responses(data: Dataset, truth: Any, noise_std: Any) -> tuple[Any, Any]:
    """What the resamples scatter about, and the noise (k,) or None."""
    block = data.rows.whole()
    if truth is None:
        return block.y, None
    (n, k), y, w = block.y.shape, block.y, block.w
    truth = numbers("truth", truth, ndim=(1, 2))
    if truth.shape not in ((n, k), (n,) * (k == 1)):
        wanted = (n,) if data.vector else (n, k)
        raise ValueError(f"truth must have the shape of y, {wanted}, not {truth.shape}")
    truth = truth.reshape(n, k)
    if noise_std is None:
        return truth, xp.sqrt(squared(y - truth, w) / w.sum())
    noise_std = by_response("noise_std", noise_std, data)
    noise_std = numbers("noise_std", noise_std, ndim=(0, 1), at_least=0)
    if noise_std.shape not in ((), (k,)):
        raise ValueError(f"noise_std must be one number, or one for each of the {k} responses")
    return truth, xp.broadcast_to(noise_std, (k,))
