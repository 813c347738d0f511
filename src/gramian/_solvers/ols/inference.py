"""Standard errors, tests and measures of fit for least squares."""

from typing import Any

from jax import Array

from gramian._core.backend import xp
from gramian._core.basis import Basis
from gramian._core.likelihood import negative_log_likelihood
from gramian._core.magnitude import nonzero, norm
from gramian._core.tails import critical_value, f_tail
from gramian._solvers.ols.estimate import Estimate
from gramian._solvers.ols.polynomial import monomial_params
from gramian._solvers.sandwich import (
    Sandwich,
    degrees_of_tests,
    relative_std,
    restricted,
    robust_length,
)


def is_singular(fit: Estimate, shape: Array) -> Array:
    """Whether a robust ``shape`` gives some combination of the parameters no variance: (k,)."""
    used = xp.append(fit.constant, xp.arange(len(fit.signal)) < fit.answer.solution.spectrum.rank)
    return restricted(shape, xp.diag(used))[1]


def t_tests(value: Array, stderr: Array, level: Array, dof: Array) -> dict[str, Array]:
    """The table of an ``Estimates``, for parameters (..., 1 + p, k) with the intercept first."""
    t, margin = value / stderr, critical_value(level, dof) * stderr
    table = {
        "stderr": stderr,
        "tvalue": t,
        "pvalue": f_tail(t, 1, dof),
        "lower": value - margin,
        "upper": value + margin,
    }
    return {name: column[..., 1:, :] for name, column in table.items()} | {
        f"intercept_{name}": column[..., 0, :] for name, column in table.items()
    }


def loadings_of(mean: Array, inverse: Array, constant: Array) -> Array:
    """Each parameter, the intercept first, as a combination of the whitened ones."""
    return xp.vstack([constant * xp.append(1, -mean @ inverse), xp.pad(inverse, ((0, 0), (1, 0)))])


def statistics(
    fit: Estimate, basis: Basis | None, sandwich: Sandwich, level: Array, with_cov: bool
) -> dict[str, Any]:
    """The fields of an ``Inference``."""
    n, rank = fit.centre.count, fit.answer.solution.spectrum.rank
    dof, unit = xp.where(fit.dof > 0, fit.dof, xp.nan), fit.noise_std / xp.sqrt(n)
    shape, tests = sandwich.shape, degrees_of_tests(dof, sandwich.clusters)

    loadings = loadings_of(fit.centre.x_mean, fit.inverse, fit.constant)
    params = fit.answer.params
    if basis is not None:
        loadings, params = basis.monomials(loadings), monomial_params(fit.answer, basis)[0]
    value = xp.vstack([params.intercept, params.coef])
    stderr = unit * relative_std(loadings, shape)

    # Columns that span a constant hold an intercept, which explains nothing and is not tested.
    ones = fit.centre.x_mean @ fit.inverse
    ones = fit.spans_constant * ones / nonzero(norm(ones[:, None]))
    slopes = fit.signal - xp.outer(ones, ones @ fit.signal)
    tested, explained = rank - fit.spans_constant, norm(slopes)
    total = xp.hypot(explained, fit.misfit)
    length = explained if shape is None else _wald(slopes, shape[1:, 1:], rank, ones)
    root_f = length / xp.sqrt(xp.where(tested > 0, tested, xp.nan).astype(n.dtype)) / unit
    log_likelihood = -negative_log_likelihood(
        xp.ones_like(unit), fit.misfit, fit.centre.weight, n, fit.centre._log_weight
    )
    return {
        **params._asdict(),
        **t_tests(value, stderr, level, tests),
        "cov": _covariance(loadings[1:], shape, unit) if with_cov else None,
        "r2": (explained / total) ** 2,
        "adjusted_r2": 1
        - (fit.misfit / total) ** 2 * (n - fit.constant - fit.spans_constant) / dof,
        "fvalue": root_f**2,
        "f_pvalue": f_tail(root_f, tested, tests),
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


def _wald(slopes: Array, shape: Array, rank: Array, ones: Array) -> Array:
    """The slopes' length in the metric of their covariance, or NaN where that is singular."""
    tested = xp.diag(xp.arange(len(slopes)) < rank) - xp.outer(ones, ones)
    return robust_length(slopes, shape, tested)


def _covariance(loadings: Array, shape: Array | None, unit: Array) -> Array:
    if shape is None:
        return (loadings @ loadings.T)[..., None] * unit**2
    return (loadings @ shape.T @ loadings.T).T * unit**2
