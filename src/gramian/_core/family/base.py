"""What every family gives, and the terms that several of them share."""

import math
from typing import ClassVar, Literal

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.link import (
    INVERSE,
    LOG,
    Link,
)
from gramian._core.loss import Loss
from gramian._core.record import static

FamilyName = Literal[
    "gaussian",
    "binomial",
    "probit",
    "multinomial",
    "poisson",
    "negative_binomial",
    "gamma",
    "tweedie",
]


class Family(Loss):
    """A loss that is twice the negative log-likelihood less its least value, at unit dispersion.

    ``curvature`` is the observed one, which may be negative unless the family is ``convex``.
    ``working_weights`` is the curvature that y has on average: twice Fisher's information.
    """

    link: Link = static()

    name: ClassVar[FamilyName]
    #: The links that make sense, with its own first.
    links: ClassVar[tuple[Link, ...]]
    #: What y must be, for a message.
    support: ClassVar[str]
    #: Whether y stands for classes, and whether its columns are those of one row's distribution.
    classifies: ClassVar[bool] = False
    joint: ClassVar[bool] = False
    #: Whether y has a scale of its own to estimate, beyond what its mean implies.
    dispersed: ClassVar[bool] = False

    @property
    def edges(self) -> tuple[float, float]:
        """The range of η that gives a possible mean. Past it, η counts as being on its edge."""
        return -math.inf, math.inf

    @property
    def bounded(self) -> bool:
        return any(map(math.isfinite, self.edges))

    @property
    def convex(self) -> bool:
        """Whether every row's curvature is positive, at every η."""
        return not self.bounded

    @property
    def ceiling(self) -> float | None:
        """The most curvature that any row can have, if there is a most."""
        return None

    def inside(self, eta: Array, margin: Array | float = 0.0) -> Array:
        low, high = self.edges
        return xp.clip(eta, low + margin, high - margin) if self.bounded else eta

    def room(self, eta: Array) -> Array:
        """The distance to the nearer edge."""
        return xp.minimum(eta - self.edges[0], self.edges[1] - eta)

    def unit(self, eta: Array) -> Array | float:
        """About the change in η over which a row's curvature changes by its own size."""
        unit = self.link.unit(eta)
        return xp.minimum(unit, self.room(eta)) if self.bounded else unit

    def predictor(self, mean: Array) -> Array:
        """The η that gives this mean of y."""
        return self.link(mean)

    def mean(self, eta: Array) -> Array:
        return self.link.mean(self.inside(eta))

    def variance(self, mean: Array) -> Array:
        raise NotImplementedError

    def allows(self, y: Array) -> Array:
        raise NotImplementedError

    def escape(self, y: Array) -> Array:
        """+1 or −1 where a row's loss only falls as η runs off that way, and 0 where it cannot."""
        raise NotImplementedError

    def saturated(self, y: Array, precision: Array) -> Array:
        """The log-likelihood where the mean is y. ``precision`` is weight / dispersion."""
        raise NotImplementedError


def towards_zero(link: Link, y: Array) -> Array:
    """The way in which η takes a positive mean to zero without end, where y is not above that."""
    return {LOG: -1, INVERSE: 1}.get(link, 0) * (y <= 0).astype(y.dtype)


def x_log_x(x: Array) -> Array:
    return x * xp.log(xp.where(x > 0, x, 1))


def peak(x: Array) -> Array:
    """log(xˣ e⁻ˣ / x!), by Stirling's series where its terms would cancel."""
    large = xp.maximum(x, 20)
    tail = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / large**2) / large**2) / large**2) / large
    series = -xp.log(2 * xp.pi * large) / 2 - tail
    return xp.where(x > 20, series, x_log_x(x) - x - backend.lgamma(x + 1))
