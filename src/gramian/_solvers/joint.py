"""What concerns several coefficients at once: Wald's test, and the inflation of variances."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.factor import pseudo_rows
from gramian._core.magnitude import nonzero, norm
from gramian._core.moments import quadratic
from gramian._core.rows import Rows
from gramian._core.tails import f_tail
from gramian._solvers.ols import spectrum as spectra
from gramian._solvers.sandwich import robust_length


class Sampling(NamedTuple):
    """The parameters ``value`` (d, k) vary as ``unit`` (k,) · ``loadings`` (d, m) · whitened ones.

    Those have the ``shape``. The intercept is first, and a multinomial's classes run fastest.
    """

    value: Array
    loadings: Array
    unit: Array
    shape: Array | None


class Wald(NamedTuple):
    """The statistic is ``length``² (k,). ``rank`` counts the independent restrictions."""

    length: Array
    rank: Array
    consistent: Array
    condition: Array


def wald_length(sampling: Sampling, matrix: Array, target: Array) -> Wald:
    """For ``matrix`` (q, d) times the parameters equal to ``target`` (q,).

    Their covariance is not formed, since that would square its condition number.
    """
    A, size = _unit_rows(matrix @ sampling.loadings)
    miss, inverse = (matrix @ sampling.value - target[:, None]) / size, _pseudo_inverse(A)
    vectors, projection, shape = inverse @ miss, inverse @ A, sampling.shape
    length = norm(vectors) if shape is None else robust_length(vectors, shape, projection)
    scale = (abs(matrix) @ abs(sampling.value) + abs(target[:, None])) / size
    rounding = xp.finfo(A.dtype).eps ** 0.5 * scale.max(0)
    return Wald(
        length=length / sampling.unit,
        rank=xp.round(backend.stop_gradient(xp.trace(projection))),
        consistent=~(abs(A @ vectors - miss) > rounding).any(),
        condition=xp.linalg.norm(inverse),
    )


def joint_test(square: Array, df: Array, dof: Array) -> dict[str, Array]:
    """``square`` is χ² on ``df``, or with finite ``dof`` it is ``df`` times F."""
    dof = xp.where(dof > 0, dof, xp.nan)
    pvalue = xp.vectorize(f_tail)(xp.sqrt(square / df), df, dof)
    return {"statistic": xp.where(dof == xp.inf, square, square / df), "pvalue": pvalue}


def inflation_of_rows(rows: Rows) -> Array:
    if rows.has_factor:
        factor = rows.factor()
        spectrum = spectra.of_rows(*pseudo_rows(factor, True), factor.x_mean)[0]
    else:
        moments = rows.moments()
        spectrum = spectra.of_gram(quadratic(moments, True).gram, moments.x_mean)
    inflation = (spectrum.scale * norm(spectrum.inverse, 1)) ** 2
    return xp.where(spectrum.dependent | (spectrum.scale == 0), xp.inf, inflation)


def inflation_of_loadings(loadings: Array) -> Array:
    """The diagonal of the inverse of the coefficients' correlations."""
    A = _unit_rows(loadings)[0]
    inverse = _pseudo_inverse(A)
    independent = (A * inverse.T).sum(1) > 1 - xp.finfo(A.dtype).eps ** 0.5
    return xp.where(independent, (inverse**2).sum(0), xp.inf)


def _unit_rows(A: Array) -> tuple[Array, Array]:
    size = nonzero(norm(A, 1))[:, None]
    return A / size, size


def _pseudo_inverse(A: Array) -> Array:
    inverse = xp.linalg.pinv(xp.nan_to_num(A), rtol=xp.finfo(A.dtype).eps ** 0.85)
    return xp.where(xp.isfinite(A).all(), inverse, xp.nan)
