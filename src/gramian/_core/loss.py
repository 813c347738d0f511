"""The loss of a row, as a function of its linear predictor η and its response y."""

import dataclasses
from typing import ClassVar

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import xp
from gramian._core.record import Record


class Loss(Record):
    """Convex in η, on the scale of a deviance. Methods are elementwise, and derivatives are in η.

    The fields are the loss's parameters, named as the options that set them.
    """

    #: Whether it is the squared error, so that moments can stand in for the rows.
    quadratic: ClassVar[bool] = False
    #: False where the gradient jumps at η = y, and so does not fade near the minimum.
    smooth: ClassVar[bool] = True
    #: The loss has the units of y to this power.
    degree: ClassVar[int] = 2

    def value(self, eta: Array, y: Array) -> Array:
        raise NotImplementedError

    def gradient(self, eta: Array, y: Array) -> Array:
        raise NotImplementedError

    def curvature(self, eta: Array, y: Array) -> Array:
        raise NotImplementedError

    def working_weights(self, eta: Array, y: Array) -> Array:
        """What reweighted least squares takes for the curvature. It is positive."""
        return self.curvature(eta, y)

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

    quadratic = True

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

    def curvature_bound(self, y_size: Array) -> Array:
        """There is none. This is the gradient's jump over the range that η must cross."""
        return 1 / y_size

    def gradient_size(self, y_spread: Array) -> float:
        return 0.5

    def in_range(self) -> Array:
        return (self.quantile > 0) & (self.quantile < 1)


LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "huber": Huber,
    "quantile": Pinball,
}


def loss_named(name: object, **options: ArrayLike) -> Loss:
    """The loss of this name, which takes its own parameters from ``options``."""
    if not isinstance(name, str) or name not in LOSSES:
        raise ValueError(f"loss must be one of {', '.join(map(repr, LOSSES))}, not {name!r}")
    kind = LOSSES[name]
    return kind(**{field.name: options[field.name] for field in dataclasses.fields(kind)})
