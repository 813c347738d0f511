"""The Gaussian likelihood, whose maximum is least squares."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from gramian._api.textbook import _scored
from gramian._boundary.models import schema_of
from gramian._boundary.open import open_data, shifted
from gramian._core.block import Block
from gramian._core.likelihood import negative_log_likelihood
from gramian._core.model import Params, squared, summary_mse
from gramian._core.precision import kernel
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._core.traced import SummaryRows
from gramian._results.fit import Fit

__all__ = ["gaussian_nll"]


def gaussian_nll(
    params: Params | Fit, X: Any, y: Any = None, noise_std: Any = None, *, weights: Any = None
) -> Values:
    """The negative log-likelihood Σ [log(σ √(2π)) + rᵢ² / (2σ²)], summed over the responses too.

    ``noise_std`` is σ, a number or one for each response, and 1 by default. With weights, scaled
    to mean 1, row i has variance σ² / weightᵢ. The minimum is at the least-squares coefficients
    and σ² = RSS / n.

    >>> gm.gaussian_nll(gm.Params([1.4], 0.9), [0, 1, 2, 3], [1, 3, 2, 6], 1.05**0.5).round(6)
    np.float64(5.773334)
    """
    y, noise_std = shifted(X, y, noise_std)
    with open_data(X, y, weights, params, noise_std, schema=schema_of(params)) as data:
        sigma = data.numbers(
            "noise_std", 1 if noise_std is None else noise_std, ndim=(0, 1), above=0
        )
        if sigma.shape not in ((), (data.rows.n_responses,)):
            raise ValueError(
                f"noise_std has {len(sigma)} values but y has {data.rows.n_responses} responses"
            )
        return data.leave(data.run(_nll, _scored(data, params)[0], sigma))


def _nll(rows: Rows, fit: Fit, sigma: Array) -> Array:
    if isinstance(rows, SummaryRows):
        return _from_summary(fit.params, rows.summary, sigma)
    return _from_sums(rows.total(_block_sums, fit), sigma)


@kernel()
def _block_sums(block: Block, fit: Fit) -> tuple[Array, ...]:
    errors, w = squared(fit._predict(block.X) - block.y, block.w), block.w
    return errors, w.sum(), (w > 0).sum(dtype=w.dtype), jnp.log(jnp.where(w > 0, w, 1)).sum()


@kernel()
def _from_sums(sums: tuple[Array, ...], sigma: Array) -> Array:
    errors, weight, count, logs = sums
    return negative_log_likelihood(errors / weight / sigma**2, sigma, weight, count, logs).sum(-1)


@kernel()
def _from_summary(params: Params, summary: Any, sigma: Array) -> Array:
    errors = summary_mse(params, summary) * summary.weight
    return _from_sums((errors, summary.weight, summary.count, summary._log_weight), sigma)
