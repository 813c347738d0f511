"""The elastic-net penalty, for the exact solvers and for descent."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import xp
from gramian._core.moments import unit_scale


class Penalty(NamedTuple):
    """Σⱼ (2 l1ⱼ |wⱼ| + l2ⱼ wⱼ²), where both broadcast against coefficients (..., p, k).

    Slopes are halved, as a ``neg_gradient`` is, which is minus half the loss's gradient. At a
    minimum that equals ``slope`` on the active set, and has no ``violation`` elsewhere.
    """

    l1: Array
    l2: Array

    def times(self, lam: Array) -> "Penalty":
        return Penalty(lam * self.l1, lam * self.l2)

    def rescaled(self, scale: Array) -> "Penalty":
        """The same penalty, as one on ``scale`` · w."""
        return Penalty(self.l1 / scale, self.l2 / scale**2)

    def terms(self, coef: Array) -> tuple[Array, Array]:
        """What each coefficient adds by the L1 term, and by the L2 term."""
        return 2 * self.l1 * xp.abs(coef), self.l2 * coef * coef

    def value(self, coef: Array) -> Array:
        return xp.add(*self.terms(coef)).sum((-2, -1))

    def active(self, coef: Array) -> Array:
        """Where the penalty is smooth at ``coef``."""
        return (coef != 0) | (self.l1 == 0)

    def slope(self, coef: Array) -> Array:
        return self.l1 * xp.sign(coef) + self.l2 * coef

    def subgradient(self, coef: Array, force: Array) -> Array:
        """The slope of the L1 term that comes nearest to balancing ``force``."""
        return xp.where(coef == 0, xp.clip(force, -self.l1, self.l1), self.l1 * xp.sign(coef))

    def violation(self, neg_gradient: Array) -> Array:
        """For a coefficient at zero: positive if it should join the active set."""
        return xp.abs(neg_gradient) - self.l1

    def gradient_mapping(
        self, coef: Array, gradient: Array, t: Array | float
    ) -> tuple[Array, Array]:
        """(coef − prox(coef − t·gradient)) / t, without its cancellation, and where the prox is 0.

        It is the gradient where there is no penalty, and zero exactly at the minimiser.
        """
        u, l1 = coef - t * gradient, 2 * self.l1
        zero = (xp.abs(u) <= t * l1) & (l1 > 0)
        moving = (gradient + xp.sign(u) * l1 + 2 * self.l2 * coef) / (1 + 2 * t * self.l2)
        return xp.where(zero, coef / xp.where(t > 0, t, 1), moving), zero


class PenaltyOptions(NamedTuple):
    """``factor`` is (p,), or None where all factors are 1."""

    l1_ratio: ArrayLike
    standardize: ArrayLike
    factor: Array | None

    def on(self, variance: Array) -> Penalty:
        """At lam = 1, (p, 1), on columns of these variances. Options out of range give NaN.

        ``standardize`` divides by the deviation about the mean even without an intercept, and
        leaves a constant column as it is.
        """
        ratio, factor = xp.asarray(self.l1_ratio), 1 if self.factor is None else self.factor
        factor = xp.where((factor >= 0) & (ratio >= 0) & (ratio <= 1), factor, xp.nan)
        scale = xp.where(self.standardize, unit_scale(variance), 1)
        return Penalty(
            (ratio * factor * scale)[:, None], ((1 - ratio) * factor * scale**2)[:, None]
        )
