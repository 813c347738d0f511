"""The degrees of freedom of a robust covariance, which differ between directions.

A variance that rests on two clusters has one, however many other clusters there are.
"""

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero, norm
from gramian._core.record import Record, Values
from gramian._core.tails import critical_value, f_tail

#: The coverage of a 95% interval below which the usual errors give way to corrected ones.
_LEAST_COVERAGE = 0.925
#: The share of a variance that the residuals may fail to show.
MOST_UNSEEN = 0.1
# The log of a critical value is a smooth function of 1 / dof, which lies between 0 and 1.
_NODES = np.polynomial.chebyshev.chebpts1(20)
_TO_SERIES = np.linalg.inv(np.polynomial.chebyshev.chebvander(_NODES, len(_NODES) - 1))


class EffectiveDof(Record):
    """Along a unit direction c of the whitened parameters, 1 / dof ≤ cᵀ ``concentration`` c.

    Along the coefficients, the ``anchors`` (d, m), it is known to be ``tightness`` (d,) times that
    bound, and between them this ratio is interpolated. Its exact value there would need each
    cluster's own moments, which are as good as the rows. cᵀ ``unseen`` c is the share of the
    variance that lies within one cluster, which the fit passes through.

    Where they are not ``used``, each coefficient's usual test covers, but a joint one may not.
    """

    concentration: Values
    unseen: Values
    anchors: Values
    tightness: Values
    used: Values

    def along(self, directions: Array) -> Array:
        """(r,) for ``directions`` (r, m) of any length. NaN where the variance cannot be known."""
        c = unit_rows(directions)
        bound, own = (quadratic_form(self.concentration, rows) for rows in (c, self.anchors))
        # Two directions are near if the same clusters make their bounds.
        cosines = (c @ self.concentration @ self.anchors.T) ** 2 / nonzero(xp.outer(bound, own))
        nearness = (abs(1 - cosines) + xp.finfo(c.dtype).eps) ** -2 * (self.tightness > 0)
        nearness = backend.stop_gradient(nearness)
        tightness = nearness @ self.tightness / nonzero(nearness.sum(1))
        dof = xp.maximum(1 / nonzero(tightness * bound), 1)
        return xp.where(quadratic_form(self.unseen, c) > MOST_UNSEEN, xp.nan, dof)

    def within(self, projection: Array, rank: Array, usual: Array) -> tuple[Array, Array]:
        """What multiplies Wald's F on a subspace, and its degrees of freedom, as in Hotelling's T².

        The covariance there is taken for the Wishart matrix whose entries vary as much in all.
        """
        eye = xp.eye(len(projection), dtype=projection.dtype)
        spread = projection @ (self.concentration + self.unseen + eye) @ projection
        values, directions = xp.linalg.eigh(xp.nan_to_num(backend.stop_gradient(spread)))
        noise = xp.where(values > 0.5, 1 / self.along(directions.T), 0)
        size = rank * (rank + 1) / (noise.sum() + xp.minimum(noise[:, None], noise).sum())
        dof = xp.where(size - rank + 1 > 0, size - rank + 1, xp.nan)
        needed = self.used | ~would_cover(*backend.stop_gradient((dof / size, dof, usual, rank)))
        return xp.where(needed, dof / size, 1), xp.where(needed, dof, usual)

    def critical(self, directions: Array, usual: Array, level: Array) -> Array:
        """Student's critical value along each direction, interpolated, as they may be millions."""
        nodes, inverse = (part.astype(directions.dtype) for part in (_NODES, _TO_SERIES))
        series = inverse @ xp.log(critical_value(level, 2 / (1 + nodes)))
        u = 2 / self.along(directions) - 1
        after = later = xp.zeros_like(u)
        for term in series[:0:-1]:  # Clenshaw's recurrence
            after, later = term + 2 * u * after - later, after
        own = xp.exp(series[0] + u * after - later)
        return xp.where(self.used, own, critical_value(level, usual))


def uniform_dof(dof: Array, loadings: Array) -> EffectiveDof:
    """The same in every direction."""
    eye = xp.eye(loadings.shape[1], dtype=loadings.dtype)
    return EffectiveDof(
        concentration=eye / dof,
        unseen=0 * eye,
        anchors=unit_rows(loadings),
        tightness=xp.ones(len(loadings), loadings.dtype),
        used=xp.asarray(True),
    )


def would_cover(share: Array, dof: Array, assumed_dof: Array, rank: ArrayLike = 1) -> Array:
    """For a variance that has these ``dof``, and on average is this ``share`` of the true one."""
    critical = critical_value(xp.asarray(0.95, share.dtype), assumed_dof, rank)
    return f_tail(critical * xp.sqrt(xp.maximum(share, 0)), rank, dof) <= 1 - _LEAST_COVERAGE


def new_margin(own: Array, mean_std: Array, usual: Array, noise_std: Array) -> Array:
    """Half of a prediction interval, whose mean has a critical value of its ``own`` if known."""
    return xp.hypot(xp.where(xp.isnan(own), usual, own) * mean_std, usual * noise_std)


def unit_rows(A: Array) -> Array:
    return A / nonzero(norm(xp.where(A.any(1)[:, None], A, 1), 1))[:, None]


def quadratic_form(matrix: Array, rows: Array) -> Array:
    return ((rows @ matrix) * rows).sum(1)
