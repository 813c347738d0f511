"""The loss of a row, as a function of its linear predictor η and its response y."""

import dataclasses
from typing import ClassVar

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import xp
from gramian._core.magnitude import nonzero
from gramian._core.record import Record


class Loss(Record):
    """On the scale of a deviance. Methods are elementwise, and derivatives are in η.

    The fields are the loss's parameters, named as the options that set them.
    """

    #: False where the gradient jumps at η = y, and so does not fade near the minimum.
    smooth: ClassVar[bool] = True
    #: The loss has the units of y to this power.
    degree: ClassVar[int] = 2

    @property
    def quadratic(self) -> bool:
        """Whether it is the squared error, so that moments can stand in for the rows."""
        return False

    def value(self, eta: Array, y: Array) -> Array:
        raise NotImplementedError

    def gradient(self, eta: Array, y: Array) -> Array:
        raise NotImplementedError

    def curvature(self, eta: Array, y: Array) -> Array:
        raise NotImplementedError

    def working_weights(self, eta: Array, y: Array) -> Array:
        """What reweighted least squares takes for the curvature. It is positive."""
        return self.curvature(eta, y)

    def smoothed(self, eta: Array, y: Array, width: Array) -> tuple[Array, Array]:
        """The gradient and a positive curvature, with any corner rounded over about ``width``."""
        return self.gradient(eta, y), self.curvature(eta, y)

    def dual_gap(self, eta: Array, y: Array, slope: Array) -> Array:
        """How far the value lies above the tangent of this slope; infinite if there is none.

        Here it is to second order, which makes a duality gap the Newton decrement.
        """
        return (slope - self.gradient(eta, y)) ** 2 / (2 * nonzero(self.curvature(eta, y)))

    def curvature_bound(self, y_size: Array) -> ArrayLike:
        """The curvature that a safe step allows for, where |y| is about ``y_size``."""
        return 2.0

    def gradient_size(self, y_spread: Array) -> ArrayLike:
        """The size of a row's gradient far from the minimum, given the deviation of y."""
        return 2 * y_spread

    def in_range(self) -> ArrayLike:
        """Whether the parameters are valid. Traced ones cannot be checked on their way in."""
        return True


class Squared(Loss):
    """r², for r = η − y."""

    @property
    def quadratic(self) -> bool:
        return True

    def value(self, eta: Array, y: Array) -> Array:
        return (eta - y) ** 2

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * (eta - y)

    def curvature(self, eta: Array, y: Array) -> Array:
        return xp.full_like(eta - y, 2)


class Huber(Loss):
    """r² up to ``delta``, and 2·delta·|r| − delta² beyond: twice the textbook's."""

    delta: Array

    def value(self, eta: Array, y: Array) -> Array:
        inner = xp.clip(eta - y, -self.delta, self.delta)
        return inner * (2 * (eta - y) - inner)

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * xp.clip(eta - y, -self.delta, self.delta)

    def curvature(self, eta: Array, y: Array) -> Array:
        return 2 * (xp.abs(eta - y) <= self.delta).astype(eta.dtype)

    def working_weights(self, eta: Array, y: Array) -> Array:
        return 2 * self.delta / xp.maximum(xp.abs(eta - y), self.delta)

    def smoothed(self, eta: Array, y: Array, width: Array) -> tuple[Array, Array]:
        # The gradient is |r + delta| − |r − delta|, and each term becomes a hypotenuse.
        r = xp.abs(eta - y)
        far, near = r + self.delta, r - self.delta
        long, short = xp.hypot(far, width), xp.hypot(near, width)
        # Beyond delta the curvature is a difference of cosines near 1, so it is taken by the sines.
        cosines = far / long, near / short
        outside = (width / long / short) ** 2 * 4 * self.delta * r / nonzero(xp.add(*cosines))
        curvature = xp.where(near > 0, outside, xp.subtract(*cosines))
        return 4 * self.delta * (eta - y) / (long + short), curvature

    def dual_gap(self, eta: Array, y: Array, slope: Array) -> Array:
        inner = xp.clip(eta - y, -self.delta, self.delta)
        gap = (inner - slope / 2) ** 2 + (2 * inner - slope) * (eta - y - inner)
        return _within(slope, 2 * self.delta, gap)

    def gradient_size(self, y_spread: Array) -> Array:
        return 2 * xp.minimum(y_spread, self.delta)

    def in_range(self) -> Array:
        return self.delta > 0


class Pinball(Loss):
    """(1 − quantile)·r where r is positive, and −quantile·r where it is not."""

    quantile: Array

    smooth = False
    degree = 1

    def value(self, eta: Array, y: Array) -> Array:
        return (eta - y) * self.gradient(eta, y)

    def gradient(self, eta: Array, y: Array) -> Array:
        return (eta > y) - self.quantile

    def curvature(self, eta: Array, y: Array) -> Array:
        return xp.zeros_like(eta - y)

    def working_weights(self, eta: Array, y: Array) -> Array:
        """That of the least parabola above the loss. It is infinite at the kink."""
        return 0.5 / xp.abs(eta - y)

    def smoothed(self, eta: Array, y: Array, width: Array) -> tuple[Array, Array]:
        """As by the logarithmic barrier of an interior-point method."""
        root = xp.hypot(eta - y, width)
        half = 0.5 / (width + root)
        return half * (eta - y) + (0.5 - self.quantile), half * width / root

    def dual_gap(self, eta: Array, y: Array, slope: Array) -> Array:
        gap = (eta - y) * (self.gradient(eta, y) - slope)
        return _within(slope - (0.5 - self.quantile), 0.5, gap)

    def curvature_bound(self, y_size: Array) -> Array:
        """There is none. This is the gradient's jump over the range that η must cross."""
        return 1 / y_size

    def gradient_size(self, y_spread: Array) -> float:
        return 0.5

    def in_range(self) -> Array:
        return (self.quantile > 0) & (self.quantile < 1)


def _within(slope: Array, most: Array | float, gap: Array) -> Array:
    return xp.where(xp.abs(slope) <= most * (1 + 8 * xp.finfo(gap.dtype).eps), gap, xp.inf)


LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "huber": Huber,
    "quantile": Pinball,
}


def loss_named(name: str, **options: ArrayLike) -> Loss:
    """The loss of this name, which takes its own parameters from ``options``."""
    kind = LOSSES[name]
    return kind(**{field.name: options[field.name] for field in dataclasses.fields(kind)})
