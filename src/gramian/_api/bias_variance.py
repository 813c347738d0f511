"""The held-out error of each candidate, split into bias, variance and noise."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from gramian._api.penalized import MAX_ITER, TOL
from gramian._api.selection_grid import Tier, by_degree, joined, tiers_of, walk
from gramian._boundary import checks
from gramian._boundary.candidates import open_candidates
from gramian._boundary.data import Data
from gramian._boundary.folds import counting
from gramian._boundary.open import open_data, shifted
from gramian._boundary.polynomial import check_values
from gramian._core.block import Block
from gramian._core.model import squared
from gramian._core.precision import kernel
from gramian._results.selection import BiasVariance
from gramian._selection.resample import Source, Spread, resample
from gramian._solvers.least_squares import features

__all__ = ["BiasVariance", "bias_variance"]

_NOTE = (
    "Without the true function, bias and noise cannot be told apart: only their sum is reported."
)


def bias_variance(
    X: Any,
    y: Any = None,
    lams: Any = None,
    l1_ratio: Any = None,
    degrees: Any = None,
    *,
    truth: Callable[[Any], Any] | Any = None,
    noise_std: Any = None,
    resamples: int = 200,
    seed: int = 0,
    weights: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: Any = TOL,
    max_iter: int = MAX_ITER,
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
    call = SimpleNamespace(**locals())
    y, call.lams = shifted(X, y, lams)
    resamples, seed = checks.integer("resamples", resamples, 2), checks.integer("seed", seed)
    if truth is None and noise_std is not None:
        raise TypeError("noise_std is the noise about the true function: give truth with it")
    if callable(truth):
        truth = truth(checks.as_numeric("X", X) if isinstance(X, list | tuple) else X)
    with open_data(
        X, y, weights, call.lams, l1_ratio, penalty_factor, tol, truth, noise_std
    ) as data:
        if (counts := counting(data)) is None:
            raise TypeError("bias_variance needs the rows in memory: pass a sample of them")
        if counts.sum() < 2:
            raise ValueError("X has only one row of positive weight, which cannot be resampled")
        xp: Any = np if data.host else jnp
        candidates = open_candidates(data, call)
        candidates.check_size(len(counts) * data.rows.n_responses, "predictions")
        responses, noise_std = _responses(data, truth, noise_std)

        def of_tier(tier: Tier) -> list[list[Spread]]:
            if tier.basis is not None:
                check_values(data, tier.basis)
            block = features(data.rows, tier.basis).whole()._replace(y=responses)
            source = Source(block, noise_std, xp.uint32(seed % 2**32))
            return [
                by_degree(data.host, _resample, source, tier, family, resamples=resamples)
                for family in tier.families
            ]

        spreads = walk(data, list(tiers_of(data, candidates)), of_tier)
        lams, offset, variance, error, status = (
            joined(data, list(parts), candidates.shape) for parts in zip(*spreads, strict=True)
        )
        noise = None if truth is None else (noise_std**2).sum()
        result = BiasVariance(
            **candidates.settings(xp, lams),
            error=error,
            variance=variance,
            bias_squared=None if noise is None else offset,
            noise=noise,
            bias_squared_plus_noise=offset if noise is None else offset + noise,
            note=_NOTE if noise is None else None,
            status=status,
        )
        return data.deliver(result)


_resample = kernel("resamples")(resample)


def _responses(data: Data, truth: Any, noise_std: Any) -> tuple[Any, Any]:
    """What the resamples scatter about, padded as the rows are, and the noise (k,) or None."""
    xp: Any = np if data.host else jnp
    block: Block = data.rows.whole()
    if truth is None:
        return block.y, None
    (n, k), y, w = (data.rows.n_rows or 0, data.rows.n_responses), *map(xp.asarray, block[1:])
    truth = data.numbers("truth", truth, ndim=(1, 2))
    if truth.shape not in ((n, k), (n,) * (k == 1)):
        wanted = (n,) if data.vector else (n, k)
        raise ValueError(f"truth must have the shape of y, {wanted}, not {truth.shape}")
    truth = xp.pad(truth.reshape(n, k), ((0, len(y) - n), (0, 0)), mode="edge")
    if noise_std is None:
        return truth, xp.sqrt(squared(y - truth, w) / w.sum())
    noise_std = data.numbers("noise_std", noise_std, ndim=(0, 1), at_least=0)
    if noise_std.shape not in ((), (k,)):
        raise ValueError(f"noise_std must be one number, or one for each of the {k} responses")
    return truth, xp.broadcast_to(noise_std, (k,))
