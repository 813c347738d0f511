"""Gaussian and Laplace priors: the log posterior for a sampler, and its maximum."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from gramian._api.likelihood import gaussian_nll
from gramian._api.penalized import MAX_ITER, TOL, lasso, ridge
from gramian._boundary.checks import choice
from gramian._boundary.data import Data
from gramian._boundary.models import open_model, schema_of
from gramian._boundary.open import open_data
from gramian._boundary.priors import shaped
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.precision import kernel
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._core.traced import SummaryRows
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit

__all__ = ["log_posterior", "map_estimate"]

_PRIORS = ("gaussian", "laplace")


def log_posterior(
    params: Params | Fit,
    X: Any,
    y: Any = None,
    *,
    noise_std: Any,
    prior_scale: Any,
    prior: str = "gaussian",
    weights: Any = None,
) -> Values:
    """log p(y | w, b, σ) + log p(w): the log posterior plus the log evidence.

    Each coefficient is N(0, s²) for ``prior="gaussian"``, or has density exp(−|w|/s) / 2s for
    ``"laplace"``. ``prior_scale`` is s, a number or (p,); infinity is a flat prior, as the
    intercept has. Both densities are normalised, so σ and s can be sampled too. With moments as
    ``X``, an evaluation costs the same for any number of rows.

    >>> line = gm.Params([1.4], 0.9)
    >>> gm.log_posterior(line, [0, 1, 2, 3], [1, 3, 2, 6], noise_std=1, prior_scale=1).round(4)
    np.float64(-7.6747)
    """
    choice("prior", prior, _PRIORS)
    with open_data(X, y, weights, params, noise_std, prior_scale, schema=schema_of(params)) as data:
        fit, scale = open_model(data, params)[0], _open_scale(data, prior_scale)
        likelihood = -gaussian_nll(params, data, noise_std=noise_std)
        return data.leave(_add_log_prior(likelihood, fit.coef, scale, prior))


def map_estimate(
    X: Any,
    y: Any = None,
    *,
    noise_std: Any,
    prior_scale: Any,
    prior: str = "gaussian",
    weights: Any = None,
    fit_intercept: bool = True,
    tol: Any = TOL,
    max_iter: int = MAX_ITER,
) -> PenalizedFit:
    """The maximum of ``log_posterior``, for one ``noise_std`` σ and n rows of positive weight.

    For the Gaussian prior it is ``ridge`` with lam = σ²/(n s²), and for the Laplace prior ``lasso``
    with lam = σ²/(n s), to which ``tol`` and ``max_iter`` apply. A flat prior gives least squares.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> fit = gm.map_estimate(x, y, noise_std=2, prior_scale=2, prior="laplace")
    >>> print(fit.lam, fit.coef)
    0.5 [1.]
    """
    choice("prior", prior, _PRIORS)
    with open_data(X, y, weights, noise_std, prior_scale, tol) as data:
        noise, scale = data.numbers("noise_std", noise_std, above=0), _open_scale(data, prior_scale)
        if data.host and not (data.rows.rereadable or isinstance(data.rows, SummaryRows)):
            data = dataclasses.replace(data, rows=SummaryRows(summary=data.rows.moments()))
        lam, factor = data.run(_penalty, noise, scale, power=2 if prior == "gaussian" else 1)
        options: Any = {"lam": lam, "penalty_factor": factor, "fit_intercept": fit_intercept}
        if prior == "gaussian":
            return ridge(data, **options)
        return lasso(data, **options, tol=tol, max_iter=max_iter)


def _open_scale(data: Data, scale: Any) -> Any:
    return shaped(data, "prior_scale", scale, [(data.rows.n_features,)], above=0, infinite=True)


def _penalty(rows: Rows, noise: Array, scale: Array, *, power: int) -> tuple[Array, Array | None]:
    count = rows.summary.count if isinstance(rows, SummaryRows) else rows.total(_count)
    return _as_penalty(count, noise, scale, power)


@kernel()
def _count(block: Block) -> Array:
    return (block.w > 0).sum(dtype=block.w.dtype)


@kernel("power")
def _as_penalty(count: Array, noise: Array, scale: Array, power: int) -> tuple[Array, Array | None]:
    lam = jnp.where((noise > 0) & (scale > 0).all(), noise**2 / count, jnp.nan)
    return (lam, (1 / scale) ** power) if scale.ndim else (lam * (1 / scale) ** power, None)


@kernel("prior")
def _add_log_prior(likelihood: Array, coef: Array, scale: Array, prior: str) -> Array:
    flat = scale[..., None] == jnp.inf
    scale = jnp.where(flat, 1, scale[..., None])
    if prior == "gaussian":
        cost = ((coef / scale) ** 2 + math.log(2 * math.pi)) / 2
    else:
        cost = jnp.abs(coef / scale) + math.log(2)
    return likelihood - jnp.where(flat, 0, cost + jnp.log(scale)).sum((-2, -1))
