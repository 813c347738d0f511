"""The families for counts and for other amounts that cannot be negative."""

import math
from typing import ClassVar

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import xp
from gramian._core.family.base import Family, peak, towards_zero
from gramian._core.link import (
    IDENTITY,
    INVERSE,
    LOG,
    Link,
    capped,
    capped_exp,
)
from gramian._core.record import static


class Amounts(Family):
    """A family whose mean is positive. It gives its deviance and two derivatives in m = log μ."""

    link: Link = static(default=LOG)

    links: ClassVar[tuple[Link, ...]] = LOG, IDENTITY
    support = "0 or more"

    @property
    def edges(self) -> tuple[float, float]:
        return super().edges if self.link == LOG else (0.0, math.inf)

    def allows(self, y: Array) -> Array:
        return y >= 0

    def escape(self, y: Array) -> Array:
        return towards_zero(self.link, y)

    def value(self, eta: Array, y: Array) -> Array:
        return self._value(self.link.log_mean(eta), y)

    def gradient(self, eta: Array, y: Array) -> Array:
        slope = self._gradient(self.link.log_mean(eta), y)
        return slope if self.link == LOG else slope * self.link.mean_slopes(eta)[0]

    def curvature(self, eta: Array, y: Array) -> Array:
        if self.link == LOG:
            return self._curvature(eta, y)
        m, (first, second) = self.link.log_mean(eta), self.link.mean_slopes(eta)
        return self._curvature(m, y) * first**2 + self._gradient(m, y) * second

    def working_weights(self, eta: Array, y: Array) -> Array:
        m = self.link.log_mean(eta)
        return self._curvature(m, capped_exp(m)) * self.link.mean_slopes(eta)[0] ** 2

    def _value(self, m: Array, y: Array) -> Array:
        raise NotImplementedError

    def _gradient(self, m: Array, y: Array) -> Array:
        raise NotImplementedError

    def _curvature(self, m: Array, y: Array) -> Array:
        raise NotImplementedError


class Poisson(Amounts):
    name = "poisson"

    def variance(self, mean: Array) -> Array:
        return mean

    def saturated(self, y: Array, precision: Array) -> Array:
        return precision * peak(y)

    def _value(self, m: Array, y: Array) -> Array:
        r = _log_ratio(m, y)  # in which large counts do not cancel
        return 2 * xp.where(y > 0, y * (_expm1(r) - r), capped_exp(m))

    def _gradient(self, m: Array, y: Array) -> Array:
        return 2 * (capped_exp(m) - y)

    def _curvature(self, m: Array, y: Array) -> Array:
        return 2 * capped_exp(m)


class NegativeBinomial(Amounts):
    """Counts of variance μ + μ² / ``theta``."""

    theta: Array

    name = "negative_binomial"

    def variance(self, mean: Array) -> Array:
        return mean + mean**2 / self.theta

    def saturated(self, y: Array, precision: Array) -> Array:
        total = y + self.theta
        return precision * (peak(y) + peak(self.theta) - peak(total) - xp.log1p(y / self.theta))

    def _value(self, m: Array, y: Array) -> Array:
        mean, total = capped_exp(m), y + self.theta
        near = xp.abs(mean - y) < total / 2
        change = xp.log1p(xp.where(near, (mean - y) / total, 0))
        change = xp.where(near, change, xp.log((mean + self.theta) / total))
        return 2 * (total * (change + (m - capped(m))) - y * _log_ratio(m, y))

    def _gradient(self, m: Array, y: Array) -> Array:
        return 2 * (capped_exp(m) - y) / (1 + capped_exp(m) / self.theta)

    def _curvature(self, m: Array, y: Array) -> Array:
        total = capped_exp(m) + self.theta
        return 2 * (capped_exp(m) / total) * (self.theta / total) * (y + self.theta)

    def in_range(self) -> ArrayLike:
        return self.theta > 0


class Gamma(Amounts):
    name, support, dispersed = "gamma", "positive", True
    links = LOG, IDENTITY, INVERSE

    def variance(self, mean: Array) -> Array:
        return mean**2

    def allows(self, y: Array) -> Array:
        return y > 0

    def saturated(self, y: Array, precision: Array) -> Array:
        return peak(precision) + xp.log(precision / y)

    def _value(self, m: Array, y: Array) -> Array:
        return 2 * (_expm1(-_log_ratio(m, y)) + _log_ratio(m, y))

    def _gradient(self, m: Array, y: Array) -> Array:
        return -2 * _expm1(-_log_ratio(m, y))

    def _curvature(self, m: Array, y: Array) -> Array:
        return 2 * capped_exp(-_log_ratio(m, y))


class Tweedie(Amounts):
    """Amounts that may be zero, of variance proportional to μ to a ``power`` between 1 and 2."""

    power: Array

    name, dispersed = "tweedie", True
    links = LOG, IDENTITY, INVERSE

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def saturated(self, y: Array, precision: Array) -> Array:
        """A Poisson number j of gamma amounts, summed over the j that matter.

        Where those are many, the terms are so smooth that every few of them give the sum.
        """
        amount, shape = xp.where(y > 0, y, 1), (2 - self.power) / (self.power - 1)
        rate = (precision * amount ** (2 - self.power) / (2 - self.power))[..., None]
        stride = xp.maximum(xp.floor(xp.sqrt(rate * (self.power - 1)) / 1.5), 1)
        j = xp.maximum(xp.floor(rate) - 24 * stride, 1) + stride * xp.arange(48, dtype=y.dtype)
        falls = (1 + shape) * (j * xp.log1p((rate - j) / j) + (j - rate))
        terms = peak(j) + peak(shape * j) + xp.log(shape * j * stride) + falls
        top = terms.max(-1)
        return xp.where(y > 0, top + xp.log(xp.exp(terms - top[..., None]).sum(-1) / amount), 0)

    def _value(self, m: Array, y: Array) -> Array:
        a, b, r = 2 - self.power, 1 - self.power, _log_ratio(m, y)
        positive = xp.where(y > 0, y, 1) ** a * (_expm1(a * r) / a - _expm1(b * r) / b)
        return 2 * xp.where(y > 0, positive, capped_exp(a * m) / a)

    def _gradient(self, m: Array, y: Array) -> Array:
        return 2 * (capped_exp((2 - self.power) * m) - y * capped_exp((1 - self.power) * m))

    def _curvature(self, m: Array, y: Array) -> Array:
        a, b = 2 - self.power, 1 - self.power
        return 2 * (a * capped_exp(a * m) - b * y * capped_exp(b * m))

    def in_range(self) -> ArrayLike:
        return (self.power > 1) & (self.power < 2)


def _expm1(x: Array) -> Array:
    return xp.expm1(capped(x)) + (x - capped(x))


def _log_ratio(m: Array, y: Array) -> Array:
    """log(μ / y), for positive y."""
    return m - xp.log(xp.where(y > 0, y, 1))
