"""What concerns several coefficients at once: Wald's test, and the inflation of variances."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.factor import pseudo_rows
from gramian._core.magnitude import nonzero, norm
from gramian._core.moments import quadratic
from gramian._core.rows import Rows
from gramian._core.tails import f_tail
from gramian._solvers.inference.aliasing import tolerance
from gramian._solvers.inference.effective import unit_rows
from gramian._solvers.inference.sandwich import robust_length
from gramian._solvers.inference.tests import Sampling
from gramian._solvers.ols import spectrum as spectra


class JointStatistic(NamedTuple):
    """F on ``df`` and ``dof``, or χ² on ``df`` where ``dof`` is infinite."""

    statistic: Array
    pvalue: Array
    df: Array
    dof: Array


class Wald(NamedTuple):
    """``test`` is of the independent restrictions. It is ``partial`` if some are not identified."""

    test: JointStatistic
    consistent: Array
    partial: Array
    condition: Array


def wald_test(sampling: Sampling, matrix: Array, target: Array) -> Wald:
    """For ``matrix`` (q, d) times the parameters equal to ``target`` (q,).

    Their covariance is not formed, since that would square its condition number.
    """
    mix, partial = _identified_part(sampling, matrix)
    A, miss = mix @ (matrix @ sampling.loadings), mix @ (matrix @ sampling.value - target[:, None])
    A = xp.where(xp.linalg.norm(A) < xp.finfo(A.dtype).eps ** 0.7, 0, A)
    inverse, shape = _pseudo_inverse(A), sampling.shape
    vectors, projection = inverse @ miss, inverse @ A
    length = norm(vectors) if shape is None else robust_length(vectors, shape, projection)
    scale = abs(mix) @ (abs(matrix) @ abs(sampling.value) + abs(target[:, None]))
    consistent = ~(abs(A @ vectors - miss) > xp.finfo(A.dtype).eps ** 0.5 * scale.max(0)).any()
    rank = xp.round(backend.stop_gradient(xp.trace(projection)))
    factor, dof = sampling.within(projection, rank)
    square = xp.where(consistent & (rank > 0), factor * (length / sampling.unit) ** 2, xp.nan)
    return Wald(joint_test(square, rank, dof), consistent, partial, xp.linalg.norm(inverse))


def joint_test(square: Array, df: Array, dof: Array) -> JointStatistic:
    """``square`` is χ² on ``df``, or with finite ``dof`` it is ``df`` times F."""
    known = xp.where(dof > 0, dof, xp.nan)
    pvalue = f_tail(xp.sqrt(square / df), df, known)
    return JointStatistic(xp.where(known == xp.inf, square, square / df), pvalue, df, dof)


def _identified_part(sampling: Sampling, matrix: Array) -> tuple[Array, Array]:
    """(q, q), which scales the restrictions and leaves their identified combinations.

    The test of those is that of the fits with and without all the restrictions.
    """
    size = nonzero(norm(matrix @ sampling.loadings, 1))
    if sampling.aliasing is None:
        return xp.diag(1 / size), xp.asarray(False)
    missed, own = sampling.aliasing.missed(backend.stop_gradient(matrix))
    values, vectors = xp.linalg.eigh(missed @ missed.T)
    lost = values > tolerance(values) ** 2 / 2
    return (vectors * ~lost).T / xp.where(missed.any(1), own, size), lost.any()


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
    A = unit_rows(loadings)
    inverse = _pseudo_inverse(A)
    independent = (A * inverse.T).sum(1) > 1 - xp.finfo(A.dtype).eps ** 0.5
    return xp.where(independent, (inverse**2).sum(0), xp.inf)


def _pseudo_inverse(A: Array) -> Array:
    inverse = xp.linalg.pinv(xp.nan_to_num(A), rtol=xp.finfo(A.dtype).eps ** 0.85)
    return xp.where(xp.isfinite(A).all(), inverse, xp.nan)
