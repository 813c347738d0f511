"""The coordinates θ that descent runs in, and the column statistics that set them."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.moments import Moments, unit_scale
from gramian._core.penalty import Penalty
from gramian._core.sparse import SparseMatrix
from gramian._core.spread import Spread
from gramian._core.summary import Summary


def variances(summary: Moments | Spread) -> Array:
    return (summary.xx if isinstance(summary, Spread) else xp.diag(summary.xx)) / summary.weight


class Coordinates(NamedTuple):
    """θ is a model of z = (x − centre) / scale. Every field is (p,).

    ``shift`` and ``stretch`` would standardise z in turn. Optimality is judged there, so that
    ``tol`` means the same with and without scaling.
    """

    centre: Array
    scale: Array
    shift: Array
    stretch: Array
    #: 1 / scale, which a loop would otherwise work out again at each step.
    inverse: Array

    def rows(self, block: Block) -> Block:
        if len(block.w) == 1 and not backend.host:
            # XLA keeps a quotient, where it would work a product out again for each run.
            return block._replace(X=((block.X[0] - self.centre) / self.scale)[None])
        return block._replace(X=(block.X - self.centre) * self.inverse)

    def deferred(self, block: Block, reach: float = 4.0) -> tuple[Block, "Coordinates"]:
        """The block part of the way to z, and the coordinates that are left to apply to θ.

        The host spares itself a copy of the rows if no mean is over ``reach`` deviations from zero,
        which is then the factor by which rounding grows. A constant column has the scale 1.
        """
        zero = xp.zeros_like(self.centre)
        if not backend.host or isinstance(block.X, SparseMatrix):
            return self.rows(block), self._replace(centre=zero, scale=zero + 1, inverse=zero + 1)
        X = xp.asarray(block.X)
        if (xp.abs(self.centre) <= xp.where(self.scale == 1, 1e-9, reach * self.scale)).all():
            return block._replace(X=X), self
        return block._replace(X=X - self.centre), self._replace(centre=zero)

    def mean_of(self, summary: Summary) -> Array:
        return ((summary._x_origin - self.centre) + summary._x_offset) / self.scale

    def to_user(self, theta: Params) -> Params:
        coef = theta.coef / self.scale[:, None]
        return Params(coef, theta.intercept - self.centre @ coef)

    def from_user(self, params: Params) -> Params:
        intercept = params.intercept + self.centre @ params.coef
        return Params(params.coef * self.scale[:, None], intercept)

    def gradient_from_user(self, gradient: Params) -> Params:
        coef = gradient.coef - self.centre[:, None] * gradient.intercept[..., None, :]
        return Params(coef / self.scale[:, None], gradient.intercept)

    def gradient_mapping(self, theta: Params, gradient: Params, penalty: Penalty | None) -> Params:
        """For standardised columns. It is zero at the minimiser, with a penalty too."""
        stretch = self.stretch[:, None]
        level = self.shift[:, None] * gradient.intercept[..., None, :]
        slope: Array = (gradient.coef - level) / stretch
        if penalty is not None:
            slope = penalty.rescaled(stretch).gradient_mapping(theta.coef * stretch, slope, 0.5)[0]
        return Params(slope, gradient.intercept)


def coordinates_of(summary: Moments | Spread, scale: bool, fit_intercept: bool) -> Coordinates:
    # Without an intercept, centring would change the model.
    mean, zero = summary.x_mean, xp.zeros_like(summary.x_mean)
    size = unit_scale(variances(summary) + (0 if fit_intercept else mean**2))
    divisor = size if scale else zero + 1
    centre = mean if scale and fit_intercept else zero
    z = Coordinates(centre, divisor, zero, size / divisor, 1 / divisor)
    return z._replace(shift=z.mean_of(summary)) if fit_intercept else z
