"""Robust covariances, for any model that gives each row's score.

They are of whitened parameters, whose classical covariance is the identity. A ``shape`` is such a
covariance, (m, m, k) for k responses.
"""

from typing import NamedTuple, Protocol

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero, norm
from gramian._core.rows import Rows
from gramian._solvers.inference.effective import EffectiveDof


class Scored(Protocol):
    """A pytree. ``count`` is that of the rows, and ``dof`` is that less the parameters."""

    @property
    def count(self) -> Array: ...

    @property
    def dof(self) -> Array: ...

    @property
    def counted(self) -> bool:
        """Whether a row stands for as many equal rows as its weight."""

    @property
    def dimensions(self) -> tuple[int, int]:
        """k and m."""

    @property
    def used(self) -> Array:
        """(m,): the whitened parameters that the rank leaves."""

    @property
    def loadings(self) -> Array:
        """(d, m): the parameters that users see, as combinations of the whitened ones."""

    def scores(self, block: Block) -> tuple[Array, Array]:
        """What each row adds to the whitened parameters, (k, m, b), and its leverage (b,)."""

    def roots(self, block: Block) -> Array:
        """(b, K, m): a root of each row's share of the information. The shares add up to I."""


class Sandwich(NamedTuple):
    """A ``shape``, or None for the classical one, and the ``clusters`` or ``lags`` behind it."""

    shape: Array | None = None
    clusters: Array | None = None
    lags: int | None = None
    effective: EffectiveDof | None = None

    def test_dof(self, dof: Array) -> Array:
        """The usual degrees of freedom of a test, where the classical one has ``dof``."""
        dof = dof if self.clusters is None else self.clusters - 1
        return xp.where(dof > 0, dof, xp.nan)


def heteroscedastic(rows: Rows, model: Scored, kind: Array) -> Array:
    """The shape of HC``kind``."""
    return rows.total(_block_products, model, kind)


def correction(model: Scored, w: Array, leverage: Array, kind: Array) -> Array:
    """What HC``kind`` multiplies the squared score of each row of weight ``w`` by."""
    copies = nonzero(w) if model.counted else 1
    left, conditions = remainder(leverage / copies), [kind == 0, kind == 1, kind == 2]
    return xp.select(conditions, [1, model.count / model.dof, 1 / left], left**-2) / copies


def root_of(weight: Array) -> Array:
    """The square root, with the derivative 0 at 0 and below."""
    return xp.where(weight > 0, xp.sqrt(xp.where(weight > 0, weight, 1)), 0)


def remainder(leverage: Array) -> Array:
    """1 − leverage: NaN for a row that the fit must pass through, whose noise it cannot see."""
    return xp.where(1 - leverage > xp.finfo(leverage.dtype).eps ** 0.7, 1 - leverage, xp.nan)


def relative_std(Z: Array, shape: Array | None) -> Array:
    """The deviation of ``Z`` (n, m) times the whitened parameters: (n, k), or (n, 1) if classical.

    Where the shape has no variance, the rows that would show the noise are fitted exactly, and the
    deviation is NaN.
    """
    length = norm(Z, 1)[:, None]
    if shape is None:
        return length
    unit = Z / nonzero(length)
    variance = ((unit @ shape.T) * unit).sum(-1).T
    return length * xp.sqrt(
        xp.where((variance > rounding(shape)) | (length == 0), variance, xp.nan)
    )


def restricted(shape: Array, projection: Array) -> tuple[Array, Array]:
    """The covariances (k, m, m) on a subspace and the identity off it, and which are singular."""
    eye = xp.eye(len(shape), dtype=shape.dtype)
    covariance = projection @ shape.T @ projection + (eye - projection)
    values = xp.linalg.eigvalsh(xp.nan_to_num(backend.stop_gradient(covariance)))
    singular = ~(values > rounding(shape)[:, None]).all(1)
    return xp.where(singular[:, None, None], eye, covariance), singular


def robust_length(vectors: Array, shape: Array, projection: Array) -> Array:
    """Of ``vectors`` (m, k) in a subspace, by their covariance there; NaN if that is singular."""
    covariance, singular = restricted(shape, projection)
    length = norm(vectors)
    direction = (vectors / nonzero(length)).T[..., None]
    square = (direction * xp.linalg.solve(covariance, direction)).sum((1, 2))
    return xp.where(singular, xp.nan, length * xp.sqrt(square))


@kernel()
def _block_products(block: Block, model: Scored, kind: Array) -> Array:
    scores, leverage = model.scores(block)
    return ((scores * correction(model, block.w, leverage, kind)) @ scores.mT).T


def rounding(shape: Array) -> Array:
    """The variance (k,) below which a shape, whose usual size is 1, holds only rounding."""
    return xp.finfo(shape.dtype).eps ** 0.8 * xp.diagonal(shape).max(-1, initial=1)
