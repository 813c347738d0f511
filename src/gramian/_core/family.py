"""The likelihoods of generalised linear models, each as its deviance in the linear predictor η."""

import math
from typing import ClassVar, Literal

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.link import (
    CLOGLOG,
    IDENTITY,
    INVERSE,
    LOG,
    LOGIT,
    PROBIT,
    Link,
    capped,
    capped_exp,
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
        return _peak(precision * y) + _peak(precision * (1 - y)) - _peak(precision)

    def value(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            wrong = xp.where(eta > 0, 1 - y, y)
            size = xp.where(eta > 0, eta, -eta)
            return 2 * (_log1p_share(xp.exp(-size)) + wrong * size + _negative_entropy(y))
        eta = self.inside(eta)
        # The term that y leaves out may overflow.
        yes = self.link.log_mean(xp.where(y > 0, eta, 0))
        no = self.link.log_rest(xp.where(y < 1, eta, 0))
        return 2 * (_negative_entropy(y) - (y * yes + (1 - y) * no))

    def gradient(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            unlikely = backend.sigmoid(xp.where(eta > 0, -eta, eta))
            return 2 * xp.where(eta > 0, (1 - y) - unlikely, unlikely - y)
        return -2 * (y * self.link.mean_slopes(eta)[0] + (1 - y) * self.link.rest_slopes(eta)[0])

    def curvature(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            return self.working_weights(eta, y)
        return -2 * (y * self.link.mean_slopes(eta)[1] + (1 - y) * self.link.rest_slopes(eta)[1])

    def working_weights(self, eta: Array, y: Array) -> Array:
        if self.link == LOGIT:
            unlikely = backend.sigmoid(xp.where(eta > 0, -eta, eta))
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
        return _peak(precision * y).sum(-1, keepdims=True) - _peak(precision)

    def value(self, eta: Array, y: Array) -> Array:
        return 2 * (_x_log_x(y) - y * _log_softmax(eta))

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * xp.where(y > 0.5, xp.expm1(_log_softmax(eta)) + (1 - y), self.mean(eta) - y)

    def curvature(self, eta: Array, y: Array) -> Array:
        return -2 * self.mean(eta) * xp.expm1(_log_softmax(eta))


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
        return _towards_zero(self.link, y)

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
        return _towards_zero(self.link, y)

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


class Poisson(Amounts):
    name = "poisson"

    def variance(self, mean: Array) -> Array:
        return mean

    def saturated(self, y: Array, precision: Array) -> Array:
        return precision * _peak(y)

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
        return precision * (_peak(y) + _peak(self.theta) - _peak(total) - xp.log1p(y / self.theta))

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
        return _peak(precision) + xp.log(precision / y)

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
        terms = _peak(j) + _peak(shape * j) + xp.log(shape * j * stride) + falls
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


FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (Gaussian, Binomial, Probit, Multinomial, Poisson, NegativeBinomial, Gamma, Tweedie)
}


def _towards_zero(link: Link, y: Array) -> Array:
    """The way in which η takes a positive mean to zero without end, where y is not above that."""
    return {LOG: -1, INVERSE: 1}.get(link, 0) * (y <= 0).astype(y.dtype)


def _expm1(x: Array) -> Array:
    return xp.expm1(capped(x)) + (x - capped(x))


def _log_ratio(m: Array, y: Array) -> Array:
    """log(μ / y), for positive y."""
    return m - xp.log(xp.where(y > 0, y, 1))


def _log1p_share(x: Array) -> Array:
    """log(1 + x) for x from 0 to 1. XLA's own does not vectorise, and 2 artanh's series does."""
    if backend.host:
        return xp.log1p(x)
    s = x / (2 + x)
    fourth, even, odd = (s * s) ** 2, 0 * s, 0 * s
    for k in range(29, 0, -4):
        even, odd = even * fourth + 2 / k, odd * fourth + 2 / (k + 2)
    return s * (even + s * s * odd)


def _x_log_x(x: Array) -> Array:
    return x * xp.log(xp.where(x > 0, x, 1))


def _peak(x: Array) -> Array:
    """log(xˣ e⁻ˣ / x!), by Stirling's series where its terms would cancel."""
    large = xp.maximum(x, 20)
    tail = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / large**2) / large**2) / large**2) / large
    series = -xp.log(2 * xp.pi * large) / 2 - tail
    return xp.where(x > 20, series, _x_log_x(x) - x - backend.lgamma(x + 1))


def _negative_entropy(y: Array) -> Array:
    mixed = xp.vdot(y, 1 - y) > 0  # XLA compiles a product far sooner than a search
    return backend.seldom(mixed, lambda: _x_log_x(y) + _x_log_x(1 - y), xp.zeros_like(y))


def _log_softmax(eta: Array) -> Array:
    first = xp.arange(eta.shape[-1]) == eta.argmax(-1)[..., None]
    below = eta - xp.where(first, eta, 0).sum(-1, keepdims=True)
    return below - xp.log1p(xp.where(first, 0, xp.exp(below)).sum(-1, keepdims=True))
