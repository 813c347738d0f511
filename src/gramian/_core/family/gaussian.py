"""The Gaussian family, under any of its links."""

import math

from jax import Array

from gramian._core.backend import xp
from gramian._core.family.base import Family, towards_zero
from gramian._core.link import (
    IDENTITY,
    INVERSE,
    LOG,
    Link,
    capped_exp,
)
from gramian._core.record import static


class Gaussian(Family):
    """Under the identity it is the squared error. The other links give a positive mean."""

    link: Link = static(default=IDENTITY)

    name, support, dispersed = "gaussian", "finite", True
    links = IDENTITY, LOG, INVERSE

    @property
    def quadratic(self) -> bool:
        return self.link == IDENTITY

    @property
    def convex(self) -> bool:
        return self.quadratic

    @property
    def edges(self) -> tuple[float, float]:
        return (0.0, math.inf) if self.link == INVERSE else super().edges

    def unit(self, eta: Array) -> Array | float:
        return math.inf if self.quadratic else super().unit(eta)

    def variance(self, mean: Array) -> Array:
        return xp.ones_like(mean)

    def allows(self, y: Array) -> Array:
        return xp.isfinite(y)

    def escape(self, y: Array) -> Array:
        return towards_zero(self.link, y)

    def saturated(self, y: Array, precision: Array) -> Array:
        return xp.log(precision / (2 * xp.pi)) / 2

    def value(self, eta: Array, y: Array) -> Array:
        return self._residual(eta, y) ** 2

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * self._residual(eta, y) * self.link.slope(eta)

    def curvature(self, eta: Array, y: Array) -> Array:
        if self.quadratic:
            return xp.full_like(eta - y, 2)
        first, second = self.link.mean_slopes(eta)
        return self.working_weights(eta, y) + self.gradient(eta, y) * (first + second / first)

    def working_weights(self, eta: Array, y: Array) -> Array:
        return 2 * self.link.slope(eta) ** 2

    def _residual(self, eta: Array, y: Array) -> Array:
        return (eta if self.quadratic else capped_exp(self.link.log_mean(eta))) - y
