"""Standard errors, tests and measures of fit for least squares."""

from typing import Any, Literal

from jax import Array

from gramian._core.backend import (
    backend,
    kernel,
    xp,
)
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.likelihood import negative_log_likelihood
from gramian._core.magnitude import nonzero, norm
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.tails import critical_value, f_tail
from gramian._solvers.ols.direct import ample
from gramian._solvers.ols.estimate import Estimate, diagnose, diagnose_sparse, remainder
from gramian._solvers.ols.polynomial import monomial_params

CovType = Literal["classical", "HC0", "HC1", "HC2", "HC3"]


def sandwich(rows: Rows, basis: Basis | None, fit: Estimate, kind: int) -> Array:
    """The HC``kind`` covariance of the whitened parameters over σ²/n: (1 + q, 1 + q, k)."""
    if rows.stored is not None and basis is None and ample(fit.squared_error):
        inverse_gram = fit.inverse @ fit.inverse.T if kind >= 2 else None
        turn = backend.put(xp.pad(fit.inverse, (1, 0)), (0, 0), fit.constant)
        shape = (turn.T @ rows.total(_sparse_sandwich, fit, kind, inverse_gram) @ turn).T
        # Whitened after the sum, a small variance may not be told from none.
        values = xp.abs(xp.linalg.eigvalsh(xp.nan_to_num(shape.T)))
        if ((values < _rounding(shape)[:, None] / 4) | (values > 1e6 * fit.squared_error)).all():
            return shape
    return rows.total(_block_sandwich, basis, fit, kind)


def relative_std(Z: Array, shape: Array | None) -> Array:
    """The deviation of ``Z`` (m, 1 + q) times the whitened parameters over σ/√n: (m, k) or (m, 1).

    ``shape`` is a ``sandwich``, or None for the classical identity. Where it has no variance, the
    rows that would show the noise are fitted exactly, and the deviation is NaN.
    """
    length = norm(Z, 1)[:, None]
    if shape is None:
        return length
    unit = Z / nonzero(length)
    variance = ((unit @ shape.T) * unit).sum(-1).T
    return length * xp.sqrt(
        xp.where((variance > _rounding(shape)) | (length == 0), variance, xp.nan)
    )


def is_singular(fit: Estimate, shape: Array) -> Array:
    """Whether a ``sandwich`` gives some combination of the parameters no variance: (k,)."""
    used = xp.append(fit.constant, xp.arange(len(fit.signal)) < fit.answer.solution.spectrum.rank)
    return _restricted(shape, xp.diag(used))[1]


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
        **t_tests(value, stderr, level, dof),
        "cov": _covariance(loadings[1:], shape, unit) if with_cov else None,
        "r2": (explained / total) ** 2,
        "adjusted_r2": 1
        - (fit.misfit / total) ** 2 * (n - fit.constant - fit.spans_constant) / dof,
        "fvalue": root_f**2,
        "f_pvalue": f_tail(root_f, tested, dof),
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
    return ((Z.T * _variances(block, residual, leverage, fit, kind).T[:, None]) @ Z).T


@takes_sparse
def _sparse_sandwich(block: Block, fit: Estimate, kind: Array, inverse_gram: Array | None) -> Array:
    """(k, 1 + p, 1 + p), for centred rows that start with a 1."""
    variances = _variances(block, *diagnose_sparse(block, fit, inverse_gram), fit, kind)
    X, zero = fit.centred(block.X), xp.zeros(len(fit.inverse))

    def products(root: Array) -> Array:
        square, cross = backend.gram(X.balanced(root**2), zero, root, root[None])
        return xp.block([[root @ root, cross], [cross.T, square]])

    return backend.map(products, xp.sqrt(variances).T)


def _variances(block: Block, residual: Array, leverage: Array, fit: Estimate, kind: Array) -> Array:
    """Each row's weight in the sandwich, (b, k)."""
    n, left = fit.centre.count, remainder(leverage)
    correction = xp.select([kind == 0, kind == 1, kind == 2], [1, n / fit.dof, 1 / left], left**-2)
    score = (block.w / fit.centre.weight)[:, None] * residual / nonzero(fit.noise_std)
    return n * correction[:, None] * score**2


def _wald(slopes: Array, shape: Array, rank: Array, ones: Array) -> Array:
    """The slopes' length in the metric of their covariance, or NaN where that is singular."""
    tested = xp.diag(xp.arange(len(slopes)) < rank) - xp.outer(ones, ones)
    covariance, singular = _restricted(shape, tested)
    length = norm(slopes)
    direction = (slopes / nonzero(length)).T[..., None]
    square = (direction * xp.linalg.solve(covariance, direction)).sum((1, 2))
    return xp.where(singular, xp.nan, length * xp.sqrt(square))


def _restricted(shape: Array, projection: Array) -> tuple[Array, Array]:
    """The covariances (k, q, q) on a subspace and the identity off it, and which are singular."""
    eye = xp.eye(len(shape), dtype=shape.dtype)
    covariance = projection @ shape.T @ projection + (eye - projection)
    values = xp.linalg.eigvalsh(xp.nan_to_num(backend.stop_gradient(covariance)))
    singular = ~(values > _rounding(shape)[:, None]).all(1)
    return xp.where(singular[:, None, None], eye, covariance), singular


def _rounding(shape: Array) -> Array:
    """The variance (k,) below which a ``sandwich``, whose usual size is 1, holds only rounding."""
    return xp.finfo(shape.dtype).eps ** 0.8 * xp.diagonal(shape).max(-1, initial=1)


def _covariance(loadings: Array, shape: Array | None, unit: Array) -> Array:
    if shape is None:
        return (loadings @ loadings.T)[..., None] * unit**2
    return (loadings @ shape.T @ loadings.T).T * unit**2
