"""The families for classes, or for their proportions."""

import math
from typing import ClassVar

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.family.base import Family, FamilyName, peak, x_log_x
from gramian._core.link import (
    CLOGLOG,
    IDENTITY,
    LOG,
    LOGIT,
    PROBIT,
    Link,
)
from gramian._core.record import static


class Binomial(Family):
    """Under the logit, terms go by the sign of η, so that a nearly certain row keeps its digits."""

    link: Link = static(default=LOGIT)

    name: ClassVar[FamilyName] = "binomial"
    links: ClassVar[tuple[Link, ...]] = LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY
    support, classifies = "a proportion from 0 to 1, or one of two labels", True

    @property
    def edges(self) -> tuple[float, float]:
        return {LOG: (-math.inf, 0.0), IDENTITY: (0.0, 1.0)}.get(self.link, super().edges)

    @property
    def ceiling(self) -> float | None:
        return {LOGIT: 0.5, PROBIT: 2.0}.get(self.link)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def escape(self, y: Array) -> Array:
        down, up = map(math.isinf, self.edges)
        return ((y == 1) & up).astype(y.dtype) - ((y == 0) & down).astype(y.dtype)

    def saturated(self, y: Array, precision: Array) -> Array:
        return peak(precision * y) + peak(precision * (1 - y)) - peak(precision)

    def value(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            likelier, away = _sides(eta)
            cost = _log1p_share(xp.exp(away * eta)) + (likelier - y) * eta
            return 2 * (cost + _negative_entropy(y))
        eta = self.inside(eta)
        # The term that y leaves out may overflow.
        yes = self.link.log_mean(xp.where(y > 0, eta, 0))
        no = self.link.log_rest(xp.where(y < 1, eta, 0))
        return 2 * (_negative_entropy(y) - (y * yes + (1 - y) * no))

    def gradient(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            likelier, away = _sides(eta)
            return 2 * ((likelier - y) + away * backend.sigmoid(away * eta))
        return -2 * (y * self.link.mean_slopes(eta)[0] + (1 - y) * self.link.rest_slopes(eta)[0])

    def curvature(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            return self.working_weights(eta, y)
        return -2 * (y * self.link.mean_slopes(eta)[1] + (1 - y) * self.link.rest_slopes(eta)[1])

    def working_weights(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            unlikely = backend.sigmoid(_sides(eta)[1] * eta)
            return 2 * unlikely * (1 - unlikely)
        return -2 * self.link.mean_slopes(eta)[0] * self.link.rest_slopes(eta)[0]


class Probit(Binomial):
    """The binomial with the probit link, under a name of its own."""

    link: Link = static(default=PROBIT)

    name, links = "probit", (PROBIT,)


class Multinomial(Family):
    """The softmax over the last axis. ``curvature`` is the diagonal of a row's Hessian.

    Its link is the logit of each class against another.
    """

    link: Link = static(default=LOGIT)

    name, support = "multinomial", "a label, or a row of proportions that sum to 1"
    links, classifies, joint = (LOGIT,), True, True

    @property
    def ceiling(self) -> float:
        return 1.0

    def predictor(self, mean: Array) -> Array:
        return xp.log(mean)

    def mean(self, eta: Array) -> Array:
        return xp.exp(_log_softmax(eta))

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (xp.abs(y.sum(-1, keepdims=True) - 1) < 1e-4)

    def saturated(self, y: Array, precision: Array) -> Array:
        return peak(precision * y).sum(-1, keepdims=True) - peak(precision)

    def value(self, eta: Array, y: Array) -> Array:
        return 2 * (x_log_x(y) - y * _log_softmax(eta))

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * xp.where(y > 0.5, xp.expm1(_log_softmax(eta)) + (1 - y), self.mean(eta) - y)

    def curvature(self, eta: Array, y: Array) -> Array:
        return -2 * self.mean(eta) * xp.expm1(_log_softmax(eta))


def _sides(eta: Array) -> tuple[Array, Array]:
    """The likelier class, and the sign of −η. NumPy multiplies by these sooner than it selects."""
    likelier = xp.asarray(eta > 0, xp.result_type(eta, float))
    return likelier, 1 - 2 * likelier


def _log1p_share(x: Array) -> Array:
    """log(1 + x) for x from 0 to 1. XLA's own does not vectorise, and 2 artanh's series does."""
    if backend.host:
        return xp.log1p(x)
    s = x / (2 + x)
    fourth, even, odd = (s * s) ** 2, 0 * s, 0 * s
    for k in range(29, 0, -4):
        even, odd = even * fourth + 2 / k, odd * fourth + 2 / (k + 2)
    return s * (even + s * s * odd)


def _negative_entropy(y: Array) -> Array:
    mixed = xp.vdot(y, 1 - y) > 0  # XLA compiles a product far sooner than a search
    return backend.seldom(mixed, lambda: x_log_x(y) + x_log_x(1 - y), xp.zeros_like(y))


def _log_softmax(eta: Array) -> Array:
    first = xp.arange(eta.shape[-1]) == eta.argmax(-1)[..., None]
    below = eta - xp.where(first, eta, 0).sum(-1, keepdims=True)
    return below - xp.log1p(xp.where(first, 0, xp.exp(below)).sum(-1, keepdims=True))
