"""The preconditioner of steps that form no Hessian, from the columns' moments.

Each class's own block of the Hessian is taken to be the columns' covariance times that class's
mean curvature, about the mean of the rows that curve it. One basis then serves every class, step,
penalty and fold.
"""

from typing import NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.magnitude import nonzero
from gramian._core.moments import quadratic
from gramian._core.rows import Rows
from gramian._solvers.glm.products import Diagonal
from gramian._solvers.ols.spectrum import by_cholesky, of_gram
from gramian._solvers.path import PathSpec
from gramian._solvers.penalized.eigenbasis import Eigenbasis

#: A column with less than this share of the curvature that the moments promise goes by its own.
_FAINT = 0.03


class MomentBasis(NamedTuple):
    """``eigen`` is in the user's units, and ``variance`` (p,) is the diagonal of the moments."""

    eigen: Eigenbasis
    variance: Array


def whitening(rows: Rows, spec: PathSpec, penalised: bool) -> MomentBasis | None:
    """None where the moments would be far larger than the rows."""
    p = rows.n_features
    rotated = p <= limits.BRIEF_FACTOR
    if penalised and not rotated and (rows.wide or rows.compact or p > limits.MAX_FEATURES):
        return None
    moments = rows.moments()
    gram, mean = quadratic(moments, spec.fit_intercept).gram, moments.x_mean * spec.fit_intercept
    variance, l2 = xp.diag(gram), spec.penalty.on(xp.diag(moments.xx) / moments.weight).l2[:, 0]
    l2 = l2 * penalised
    felt = (l2 > 0) & (variance > 0)
    logs = xp.log(xp.where(felt, variance / nonzero(l2), 1))
    middle = xp.exp(logs.sum() / xp.maximum(felt.sum(), 1).astype(logs.dtype))
    if not rotated and spec.lams is not None:  # the basis then suits just one penalty
        middle = xp.clip(10 * spec.lams.max(), 1e-6 * middle, middle)
    both = gram + xp.diag(middle * l2)
    basis = (by_cholesky(both, mean) or of_gram(both, mean)).inverse
    if penalised and rotated:
        # The shift keeps the directions that are lost, which are zero, apart from the others.
        inner = basis.T @ gram @ basis - xp.diag(~basis.any(0))
        basis = basis @ xp.linalg.eigh(inner)[1]
    curvature = (basis * (gram @ basis)).sum(0)
    kept = curvature > xp.finfo(gram.dtype).eps ** 0.85 * (variance @ basis**2)
    return MomentBasis(Eigenbasis(basis, xp.where(kept, curvature, 0), l2 @ basis**2), variance)


class Preconditioner(NamedTuple):
    """``level`` (K,) is the inverse of each intercept's curvature, and ``mean`` (p, K) the rows'
    mean by it. ``own`` (p, K) is the Hessian's diagonal about that mean.

    ``gains`` (r, K) go with the ``basis``, and ``share`` (p, K) is ``own`` over what it implies.
    """

    level: Array
    mean: Array
    own: Array
    basis: Array | None = None
    gains: Array | None = None
    share: Array | None = None

    @classmethod
    def of(
        cls, columns: MomentBasis | None, diagonal: Diagonal, lam: Array, l2: Array, intercept: bool
    ) -> "Preconditioner":
        """For half the Hessian of the mean deviance, and ``l2`` (p, K) at ``lam``."""
        total, squares = diagonal.own[0], diagonal.own[1:]
        mean = diagonal.first[1:] / nonzero(total) * intercept
        own = xp.maximum(squares - mean * diagonal.first[1:], 1e-5 * squares) + l2
        plain = cls(_inverse(total) * intercept, mean, own)
        if columns is None:
            return plain
        basis, curvature, penalty = columns.eigen
        gains = _inverse(curvature[:, None] * total + lam * penalty[:, None])
        implied = columns.variance[:, None] * total + l2
        share = xp.where(implied > 0, own / nonzero(implied), 1)
        return plain._replace(basis=basis, gains=gains, share=share)

    def solve(self, force: Array, free: Array, by_moments: Array | bool = True) -> Array:
        """About the Hessian's inverse among the ``free`` unknowns, times ``force`` (1 + p, K)."""
        force = force * free
        net = (force[1:] - self.mean * force[0]) * free[1:]
        coef = net * _inverse(self.own)
        if self.basis is not None and self.gains is not None and self.share is not None:
            whitened = self.basis @ (self.gains * (self.basis.T @ net))
            coef = xp.where(by_moments, whitened * free[1:] + (self.share < _FAINT) * coef, coef)
        return xp.vstack([force[0] * self.level - (self.mean * coef).sum(0), coef]) * free

    def coarse(self) -> Array:
        """Whether float32 can tell all directions apart. Far rows leave a column a tiny share."""
        even = xp.asarray(True) if self.share is None else self.share.min() > 1e-4
        return even & (self.inflation() < 1e7)

    def inflation(self) -> Array:
        """The largest variance inflation factor that the moments show."""
        if self.basis is None or self.gains is None:
            return xp.ones((), self.own.dtype)
        return (self.own * (self.basis**2 @ self.gains)).max()


def _inverse(values: Array) -> Array:
    return xp.where(values > xp.finfo(values.dtype).tiny, 1 / nonzero(values), 0)
