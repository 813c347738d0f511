"""Standard errors, tests and measures of fit for least squares."""

from typing import Any, Literal

from jax import Array

from gramian._core.backend import (
    kernel,
    xp,
)
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.likelihood import negative_log_likelihood
from gramian._core.magnitude import nonzero, norm
from gramian._core.rows import Rows
from gramian._core.tails import critical_value, f_tail
from gramian._solvers.ols.estimate import Estimate, diagnose, remainder
from gramian._solvers.ols.polynomial import monomial_params

CovType = Literal["classical", "HC0", "HC1", "HC2", "HC3"]


def sandwich(rows: Rows, basis: Basis | None, fit: Estimate, kind: int) -> Array:
    """The HC``kind`` covariance of the whitened parameters over σ²/n: (1 + q, 1 + q, k)."""
    return rows.total(_block_sandwich, basis, fit, kind)


def relative_std(Z: Array, shape: Array | None) -> Array:
    """The deviation of ``Z`` (m, 1 + q) times the whitened parameters over σ/√n: (m, k) or (m, 1).

    ``shape`` is a ``sandwich``, or None for the classical identity.
    """
    length = norm(Z, 1)[:, None]
    if shape is None:
        return length
    unit = Z / nonzero(length)
    return length * xp.sqrt(xp.maximum(((unit @ shape.T) * unit).sum(-1).T, 0))


def statistics(
    fit: Estimate, basis: Basis | None, shape: Array | None, level: Array, with_cov: bool
) -> dict[str, Any]:
    """The fields of an ``Inference``."""
    n, rank = fit.centre.count, fit.answer.solution.spectrum.rank
    dof, unit = xp.where(fit.dof > 0, fit.dof, xp.nan), fit.noise_std / xp.sqrt(n)

    # Each parameter, the intercept first, as a combination of the whitened ones.
    first = fit.constant * xp.append(1, -fit.centre.x_mean @ fit.inverse)
    loadings = xp.vstack([first, xp.pad(fit.inverse, ((0, 0), (1, 0)))])
    params = fit.answer.params
    if basis is not None:
        loadings, params = basis.monomials(loadings), monomial_params(fit.answer, basis)[0]
    value = xp.vstack([params.intercept, params.coef])
    stderr = unit * relative_std(loadings, shape)
    t, margin = value / stderr, critical_value(level, dof) * stderr
    table = {
        "stderr": stderr,
        "tvalue": t,
        "pvalue": f_tail(t, 1, dof),
        "lower": value - margin,
        "upper": value + margin,
    }

    explained = norm(fit.signal)
    total = xp.hypot(explained, fit.misfit)
    root_f = _wald(fit.signal, shape, rank) / unit
    log_likelihood = -negative_log_likelihood(
        xp.ones_like(unit), fit.misfit, fit.centre.weight, n, fit.centre._log_weight
    )
    return {
        **params._asdict(),
        **{name: column[1:] for name, column in table.items()},
        **{f"intercept_{name}": column[0] for name, column in table.items()},
        "cov": _covariance(loadings[1:], shape, unit) if with_cov else None,
        "r2": (explained / total) ** 2,
        "adjusted_r2": 1 - (fit.misfit / total) ** 2 * (n - fit.constant) / dof,
        "fvalue": root_f**2,
        "f_pvalue": f_tail(root_f, rank, dof),
        "rss": n * fit.misfit**2,
        "noise_std": fit.noise_std,
        "noise_std_mle": fit.misfit,
        "log_likelihood": log_likelihood,
        "aic": 2 * (fit.size + 1) - 2 * log_likelihood,
        "bic": xp.log(n) * (fit.size + 1) - 2 * log_likelihood,
        "count": n,
        "dof": fit.dof,
        "rank": rank,
        "condition": fit.answer.solution.spectrum.condition,
        "level": level,
        "status": fit.status,
    }


@kernel()
def _block_sandwich(block: Block, basis: Basis | None, fit: Estimate, kind: Array) -> Array:
    Z, residual, leverage = diagnose(block, basis, fit)
    n, left = fit.centre.count, remainder(leverage)
    correction = xp.select([kind == 0, kind == 1, kind == 2], [1, n / fit.dof, 1 / left], left**-2)
    score = (block.w / fit.centre.weight)[:, None] * residual / nonzero(fit.noise_std)
    return ((Z.T * (n * correction[:, None] * score**2).T[:, None]) @ Z).T


def _wald(signal: Array, shape: Array | None, rank: Array) -> Array:
    """The root of F times σ/√n, for the hypothesis that every slope is zero."""
    length = norm(signal)
    if shape is not None:
        unused = xp.diag(xp.arange(len(signal)) >= rank)
        direction = (signal / nonzero(length)).T[..., None]
        solved = xp.linalg.solve(xp.moveaxis(shape[1:, 1:], -1, 0) + unused, direction)
        length = length * xp.sqrt((direction * solved).sum((1, 2)))
    return length / xp.sqrt(rank.astype(signal.dtype))


def _covariance(loadings: Array, shape: Array | None, unit: Array) -> Array:
    if shape is None:
        return (loadings @ loadings.T)[..., None] * unit**2
    return (loadings @ shape.T @ loadings.T).T * unit**2
