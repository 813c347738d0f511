"""Links, which take the mean μ of y to the linear predictor η."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from jax import Array

from gramian._core.backend import backend, xp

LinkName = Literal["logit", "probit", "cloglog", "log", "identity", "inverse"]


@dataclass(frozen=True)
class Link:
    """Called on μ, it gives η.

    Likelihoods are written in log μ and, for a probability, in the log of the rest, 1 − μ. Those
    keep their digits where μ rounds to 0 or 1. Their ``slopes`` are two derivatives in η.
    """

    name: ClassVar[LinkName]

    def __call__(self, mean: Array) -> Array:
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        return capped_exp(self.log_mean(eta))

    def slope(self, eta: Array) -> Array:
        """The derivative of μ."""
        return capped_exp(self.log_mean(eta)) * self.mean_slopes(eta)[0]

    def unit(self, eta: Array) -> Array | float:
        """About the change in η over which a row's curvature changes by its own size."""
        return 1.0

    def log_mean(self, eta: Array) -> Array:
        raise NotImplementedError

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def log_rest(self, eta: Array) -> Array:
        raise NotImplementedError

    def rest_slopes(self, eta: Array) -> tuple[Array, Array]:
        raise NotImplementedError


class Symmetric(Link):
    """One for which −η gives 1 − μ."""

    def log_rest(self, eta: Array) -> Array:
        return self.log_mean(-eta)

    def rest_slopes(self, eta: Array) -> tuple[Array, Array]:
        first, second = self.mean_slopes(-eta)
        return -first, second


class LogitLink(Symmetric):
    name = "logit"

    def __call__(self, mean: Array) -> Array:
        return xp.log(mean / (1 - mean))

    def mean(self, eta: Array) -> Array:
        return backend.sigmoid(eta)

    def log_mean(self, eta: Array) -> Array:
        return -xp.logaddexp(0, -eta)

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        rest = backend.sigmoid(-eta)
        return rest, -rest * backend.sigmoid(eta)


class ProbitLink(Symmetric):
    name = "probit"

    def __call__(self, mean: Array) -> Array:
        return 2**0.5 * backend.erfinv(2 * mean - 1)

    def unit(self, eta: Array) -> Array:
        return 1 / xp.maximum(xp.abs(eta), 1)

    def log_mean(self, eta: Array) -> Array:
        return backend.log_ndtr(eta)

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        # Far down the tail the density over μ cancels, and Laplace's continued fraction does not.
        far = eta < -(float(xp.finfo(eta.dtype).eps) ** -0.1)
        near = xp.where(far, 0, xp.minimum(eta, 40))
        ratio = xp.exp(-near * near / 2 - backend.log_ndtr(near)) / (2 * xp.pi) ** 0.5

        def with_tail() -> tuple[Array, Array]:
            x = xp.where(far, -eta, 1)
            excess = 1 / (x + 2 / (x + 3 / (x + 4 / (x + 5 / (x + 6 / x)))))
            return xp.where(far, x + excess, ratio), xp.where(far, excess, ratio + near)

        first, excess = backend.seldom(far.any(), with_tail, (ratio, ratio + near))
        return first, -first * excess


class CLogLogLink(Link):
    """μ = 1 − exp(−t), for t = exp η. Where t is small, series take the place of what cancels."""

    name = "cloglog"

    def __call__(self, mean: Array) -> Array:
        return xp.log(-xp.log1p(-mean))

    def unit(self, eta: Array) -> Array:
        return 1 / capped_exp(xp.maximum(eta, 0))

    def log_mean(self, eta: Array) -> Array:
        t = capped_exp(eta)
        s = xp.minimum(t, 0.03)
        series = eta - s / 2 + s**2 / 24 * (1 - s**2 / 120 * (1 - s**2 / 63))
        return xp.where(t < 0.03, series, _log_one_less_exp(-xp.maximum(t, 0.02)))

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        t = capped_exp(eta)
        s, large = xp.minimum(t, 0.03), xp.maximum(t, 0.02)
        lack = s / 2 - s**2 / 12 * (1 - s**2 / 60 * (1 - s**2 / 42))
        first = xp.where(t < 0.03, 1 - lack, -large * xp.exp(-large) / xp.expm1(-large))
        return first, first * (xp.where(t < 0.03, lack, 1 - first) - t)

    def log_rest(self, eta: Array) -> Array:
        return -capped_exp(eta)

    def rest_slopes(self, eta: Array) -> tuple[Array, Array]:
        return self.log_rest(eta), self.log_rest(eta)


class LogLink(Link):
    name = "log"

    def __call__(self, mean: Array) -> Array:
        return xp.log(mean)

    def log_mean(self, eta: Array) -> Array:
        return eta

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        return xp.ones_like(eta), xp.zeros_like(eta)

    def log_rest(self, eta: Array) -> Array:
        return _log_one_less_exp(-_positive(-eta))

    def rest_slopes(self, eta: Array) -> tuple[Array, Array]:
        below = -_positive(-eta)
        first = xp.exp(below) / xp.expm1(below)
        return first, first * (1 - first)


class IdentityLink(Link):
    name = "identity"

    def __call__(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array) -> Array:
        return xp.ones_like(eta)

    def unit(self, eta: Array) -> Array:
        return _positive(xp.abs(eta))

    def log_mean(self, eta: Array) -> Array:
        return xp.log(_positive(eta))

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        first = 1 / _positive(eta)
        return first, -first * first

    def log_rest(self, eta: Array) -> Array:
        return xp.where(eta < 0.5, xp.log1p(-xp.minimum(eta, 0.5)), self.log_mean(1 - eta))

    def rest_slopes(self, eta: Array) -> tuple[Array, Array]:
        first, second = self.mean_slopes(1 - eta)
        return -first, second


class InverseLink(Link):
    name = "inverse"

    def __call__(self, mean: Array) -> Array:
        return 1 / mean

    def mean(self, eta: Array) -> Array:
        return 1 / eta

    def unit(self, eta: Array) -> Array:
        return _positive(eta)

    def log_mean(self, eta: Array) -> Array:
        return -xp.log(_positive(eta))

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        first = -1 / _positive(eta)
        return first, first * first


LINKS: dict[str, Link] = {
    kind.name: kind()
    for kind in (LogitLink, ProbitLink, CLogLogLink, LogLink, IdentityLink, InverseLink)
}
LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY, INVERSE = LINKS.values()


def capped(x: Array) -> Array:
    """A step that overshoots must leave sums finite, so that it can be measured and shortened."""
    return xp.minimum(x, 0.4 * xp.log(xp.finfo(x.dtype).max))


def capped_exp(x: Array) -> Array:
    return xp.exp(capped(x))


def _positive(x: Array) -> Array:
    """Likewise for a predictor past the end of its range."""
    return xp.maximum(x, float(xp.finfo(x.dtype).tiny) ** 0.4)


def _log_one_less_exp(x: Array) -> Array:
    """log(1 − eˣ), for negative x."""
    return xp.where(x < -1, xp.log1p(-xp.exp(xp.minimum(x, -0.5))), xp.log(-xp.expm1(x)))
