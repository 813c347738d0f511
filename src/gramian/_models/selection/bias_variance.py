"""The held-out error of each candidate, split into bias, variance and noise."""

from jax import Array

from gramian._core import limits
from gramian._core.backend import compiling, xp
from gramian._core.model import squared
from gramian._data.checks import numbers
from gramian._data.dataset import Dataset
from gramian._models.entry import entry_point
from gramian._models.options.candidates import Degrees, parse_candidates
from gramian._models.options.labels import by_response
from gramian._models.options.penalty import FitOptions
from gramian._models.options.polynomial import check_values
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Labelled, Numbers
from gramian._results.selection import BiasVariance
from gramian._selection.degrees import DegreeGroup
from gramian._selection.folds import counting
from gramian._selection.resample import Decomposition, Population, resample
from gramian._solvers.ols.routes import features

_NOTE = (
    "Without the true function, bias and noise cannot be told apart: only their sum is reported."
)


@entry_point
def decomposition(
    X: Data,
    y: Data,
    weights: Data,
    grid: tuple[Numbers | None, Numbers | None, Degrees],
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
    noise = None if deviation is None else (deviation**2).sum()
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


def _responses(
    data: Dataset, truth: Numbers | None, noise_std: Labelled | None
) -> tuple[Array, Array | None]:
    """What the resamples scatter about, and the noise (k,) or None."""
    block = data.rows.whole()
    if truth is None:
        return block.y, None
    (n, k), y, w = block.y.shape, block.y, block.w
    values = numbers("truth", truth, ndim=(1, 2))
    if values.shape not in ((n, k), (n,) * (k == 1)):
        wanted = (n,) if data.vector else (n, k)
        raise ValueError(f"truth must have the shape of y, {wanted}, not {values.shape}")
    values = values.reshape(n, k)
    if noise_std is None:
        return values, xp.sqrt(squared(y - values, w) / w.sum())
    sigma = numbers("noise_std", by_response("noise_std", noise_std, data), ndim=(0, 1), at_least=0)
    if sigma.shape not in ((), (k,)):
        raise ValueError(f"noise_std must be one number, or one for each of the {k} responses")
    return values, xp.broadcast_to(sigma, (k,))
