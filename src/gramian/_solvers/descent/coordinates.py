"""The coordinates θ that descent runs in, and the column statistics that set them."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.moments import Moments, unit_scale
from gramian._core.penalty import Penalty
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

    def rows(self, block: Block) -> Block:
        return block._replace(X=(block.X - self.centre) * (1 / self.scale))

    def mean_of(self, summary: Summary) -> Array:
        return ((summary._x_origin - self.centre) + summary._x_offset) / self.scale

    def to_user(self, theta: Params) -> Params:
        coef = theta.coef / self.scale[:, None]
        return Params(coef, theta.intercept - self.centre @ coef)

    def from_user(self, params: Params) -> Params:
        intercept = params.intercept + self.centre @ params.coef
        return Params(params.coef * self.scale[:, None], intercept)

    def gradient_mapping(self, theta: Params, gradient: Params, penalty: Penalty | None) -> Params:
        """For standardised columns. It is zero at the minimiser, with a penalty too."""
        stretch = self.stretch[:, None]
        slope: Array = (gradient.coef - self.shift[:, None] * gradient.intercept) / stretch
        if penalty is not None:
            slope = penalty.rescaled(stretch).gradient_mapping(theta.coef * stretch, slope, 0.5)[0]
        return Params(slope, gradient.intercept)


def coordinates_of(summary: Moments | Spread, scale: bool, fit_intercept: bool) -> Coordinates:
    # Without an intercept, centring would change the model.
    mean, zero = summary.x_mean, xp.zeros_like(summary.x_mean)
    size = unit_scale(variances(summary) + (0 if fit_intercept else mean**2))
    divisor = size if scale else zero + 1
    z = Coordinates(mean if scale and fit_intercept else zero, divisor, zero, size / divisor)
    return z._replace(shift=z.mean_of(summary)) if fit_intercept else z
