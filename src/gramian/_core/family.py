"""The likelihoods of generalised linear models, each as its deviance in the linear predictor η."""

from typing import ClassVar, Literal

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.loss import Loss, Squared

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

    ``working_weights`` is the curvature that y has on average: twice Fisher's information.
    """

    linked = True
    name: ClassVar[FamilyName]
    #: The most curvature that any row can have, if there is a most.
    ceiling: ClassVar[float | None] = None
    #: What y must be, for a message.
    support: ClassVar[str]
    #: Whether y stands for classes, and whether its columns are those of one row's distribution.
    classifies: ClassVar[bool] = False
    joint: ClassVar[bool] = False
    #: Whether y has a scale of its own to estimate, beyond what its mean implies.
    dispersed: ClassVar[bool] = False

    def mean(self, eta: Array) -> Array:
        raise NotImplementedError

    def link(self, mean: Array) -> Array:
        raise NotImplementedError

    def variance(self, mean: Array) -> Array:
        raise NotImplementedError

    def allows(self, y: Array) -> Array:
        raise NotImplementedError

    def escape(self, y: Array) -> Array:
        """+1 or −1 where a row's loss only falls as η runs off that way, and 0 where it cannot."""
        return xp.zeros_like(y)

    def saturated(self, y: Array, precision: Array) -> Array:
        """The log-likelihood where the mean is y. ``precision`` is weight / dispersion."""
        raise NotImplementedError


class Gaussian(Squared, Family):
    name, support, dispersed = "gaussian", "finite", True
    linked = False

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def variance(self, mean: Array) -> Array:
        return xp.ones_like(mean)

    def allows(self, y: Array) -> Array:
        return xp.isfinite(y)

    def saturated(self, y: Array, precision: Array) -> Array:
        return xp.log(precision / (2 * xp.pi)) / 2


class Binomial(Family):
    """With the logit link."""

    name: ClassVar[FamilyName] = "binomial"
    support, classifies = "a proportion from 0 to 1, or one of two labels", True
    ceiling = 0.5

    def mean(self, eta: Array) -> Array:
        return backend.sigmoid(eta)

    def link(self, mean: Array) -> Array:
        return xp.log(mean / (1 - mean))

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def escape(self, y: Array) -> Array:
        return (y == 1).astype(y.dtype) - (y == 0)

    def saturated(self, y: Array, precision: Array) -> Array:
        return _peak(precision * y) + _peak(precision * (1 - y)) - _peak(precision)

    def value(self, eta: Array, y: Array) -> Array:
        # Written by the sign of η, so that a row that is nearly certain keeps its digits.
        wrong = xp.where(eta > 0, 1 - y, y)
        size = xp.where(eta > 0, eta, -eta)
        return 2 * (xp.log1p(xp.exp(-size)) + wrong * size + _negative_entropy(y))

    def gradient(self, eta: Array, y: Array) -> Array:
        unlikely = backend.sigmoid(xp.where(eta > 0, -eta, eta))
        return 2 * xp.where(eta > 0, (1 - y) - unlikely, unlikely - y)

    def curvature(self, eta: Array, y: Array) -> Array:
        unlikely = backend.sigmoid(xp.where(eta > 0, -eta, eta))
        return 2 * unlikely * (1 - unlikely)


class Probit(Binomial):
    name, ceiling = "probit", 2.0

    def mean(self, eta: Array) -> Array:
        return xp.exp(backend.log_ndtr(eta))

    def link(self, mean: Array) -> Array:
        return 2**0.5 * backend.erfinv(2 * mean - 1)

    def value(self, eta: Array, y: Array) -> Array:
        fitted = y * backend.log_ndtr(eta) + (1 - y) * backend.log_ndtr(-eta)
        return 2 * (_negative_entropy(y) - fitted)

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * ((1 - y) * _hazard(eta) - y * _hazard(-eta))

    def curvature(self, eta: Array, y: Array) -> Array:
        up, down = _hazard(eta), _hazard(-eta)
        return 2 * xp.maximum((1 - y) * up * (up - eta) + y * down * (down + eta), 0)

    def working_weights(self, eta: Array, y: Array) -> Array:
        return 2 * _hazard(eta) * _hazard(-eta)


class Multinomial(Binomial):
    """The softmax over the last axis. ``curvature`` is the diagonal of a row's Hessian."""

    name, support, joint = "multinomial", "a label, or a row of proportions that sum to 1", True
    ceiling = 1.0

    def mean(self, eta: Array) -> Array:
        return xp.exp(_log_softmax(eta))

    def link(self, mean: Array) -> Array:
        return xp.log(mean)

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


class Poisson(Family):
    """With the log link, as the families that derive from it have."""

    name: ClassVar[FamilyName] = "poisson"
    support = "0 or more"

    def mean(self, eta: Array) -> Array:
        return _exp(eta)

    def link(self, mean: Array) -> Array:
        return xp.log(mean)

    def variance(self, mean: Array) -> Array:
        return mean

    def allows(self, y: Array) -> Array:
        return y >= 0

    def escape(self, y: Array) -> Array:
        return -(y == 0).astype(y.dtype)

    def saturated(self, y: Array, precision: Array) -> Array:
        return precision * _peak(y)

    def value(self, eta: Array, y: Array) -> Array:
        r = _log_ratio(eta, y)  # in which large counts do not cancel
        return 2 * xp.where(y > 0, y * (_expm1(r) - r), _exp(eta))

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * (_exp(eta) - y)

    def curvature(self, eta: Array, y: Array) -> Array:
        return 2 * _exp(eta)

    def working_weights(self, eta: Array, y: Array) -> Array:
        return self.curvature(eta, _exp(eta))


class NegativeBinomial(Poisson):
    """Counts of variance μ + μ² / ``theta``."""

    theta: Array

    name = "negative_binomial"

    def variance(self, mean: Array) -> Array:
        return mean + mean**2 / self.theta

    def saturated(self, y: Array, precision: Array) -> Array:
        total = y + self.theta
        return precision * (_peak(y) + _peak(self.theta) - _peak(total) - xp.log1p(y / self.theta))

    def value(self, eta: Array, y: Array) -> Array:
        mean, total = _exp(eta), y + self.theta
        near = xp.abs(mean - y) < total / 2
        change = xp.log1p(xp.where(near, (mean - y) / total, 0))
        change = xp.where(near, change, xp.log((mean + self.theta) / total))
        return 2 * (total * change - y * _log_ratio(eta, y))

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * (_exp(eta) - y) / (1 + _exp(eta) / self.theta)

    def curvature(self, eta: Array, y: Array) -> Array:
        total = _exp(eta) + self.theta
        return 2 * (_exp(eta) / total) * (self.theta / total) * (y + self.theta)

    def in_range(self) -> ArrayLike:
        return self.theta > 0


class Gamma(Poisson):
    name, support, dispersed = "gamma", "positive", True

    def variance(self, mean: Array) -> Array:
        return mean**2

    def allows(self, y: Array) -> Array:
        return y > 0

    def saturated(self, y: Array, precision: Array) -> Array:
        return _peak(precision) + xp.log(precision / y)

    def value(self, eta: Array, y: Array) -> Array:
        return 2 * (_expm1(-_log_ratio(eta, y)) + _log_ratio(eta, y))

    def gradient(self, eta: Array, y: Array) -> Array:
        return -2 * _expm1(-_log_ratio(eta, y))

    def curvature(self, eta: Array, y: Array) -> Array:
        return 2 * _exp(-_log_ratio(eta, y))


class Tweedie(Poisson):
    """Amounts that may be zero, of variance proportional to μ to a ``power`` between 1 and 2."""

    power: Array

    name, dispersed = "tweedie", True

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

    def value(self, eta: Array, y: Array) -> Array:
        a, b, r = 2 - self.power, 1 - self.power, _log_ratio(eta, y)
        positive = xp.where(y > 0, y, 1) ** a * (_expm1(a * r) / a - _expm1(b * r) / b)
        return 2 * xp.where(y > 0, positive, _exp(a * eta) / a)

    def gradient(self, eta: Array, y: Array) -> Array:
        return 2 * (_exp((2 - self.power) * eta) - y * _exp((1 - self.power) * eta))

    def curvature(self, eta: Array, y: Array) -> Array:
        a, b = 2 - self.power, 1 - self.power
        return 2 * (a * _exp(a * eta) - b * y * _exp(b * eta))

    def in_range(self) -> ArrayLike:
        return (self.power > 1) & (self.power < 2)


FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (Gaussian, Binomial, Probit, Multinomial, Poisson, NegativeBinomial, Gamma, Tweedie)
}


def _capped(x: Array) -> Array:
    """A step that overshoots must leave sums finite, so that it can be judged and shortened."""
    return xp.minimum(x, 0.4 * xp.log(xp.finfo(x.dtype).max))


def _exp(x: Array) -> Array:
    return xp.exp(_capped(x))


def _expm1(x: Array) -> Array:
    return xp.expm1(_capped(x)) + (x - _capped(x))


def _log_ratio(eta: Array, y: Array) -> Array:
    """log(μ / y), for positive y."""
    return eta - xp.log(xp.where(y > 0, y, 1))


def _x_log_x(x: Array) -> Array:
    return x * xp.log(xp.where(x > 0, x, 1))


def _peak(x: Array) -> Array:
    """log(xˣ e⁻ˣ / x!), by Stirling's series where its terms would cancel."""
    large = xp.maximum(x, 20)
    tail = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / large**2) / large**2) / large**2) / large
    series = -xp.log(2 * xp.pi * large) / 2 - tail
    return xp.where(x > 20, series, _x_log_x(x) - x - backend.lgamma(x + 1))


def _negative_entropy(y: Array) -> Array:
    mixed = ((y > 0) & (y < 1)).any()
    return backend.cond(mixed, lambda: _x_log_x(y) + _x_log_x(1 - y), lambda: xp.zeros_like(y))


def _hazard(x: Array) -> Array:
    """The normal density over its upper tail."""
    return xp.exp(-x * x / 2 - backend.log_ndtr(-x)) / (2 * xp.pi) ** 0.5


def _log_softmax(eta: Array) -> Array:
    first = xp.arange(eta.shape[-1]) == eta.argmax(-1)[..., None]
    below = eta - xp.where(first, eta, 0).sum(-1, keepdims=True)
    return below - xp.log1p(xp.where(first, 0, xp.exp(below)).sum(-1, keepdims=True))
