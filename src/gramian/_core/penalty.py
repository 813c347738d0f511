"""The elastic-net penalty and bounds on the coefficients, for the exact solvers and for descent."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.moments import unit_scale


class Bounds(NamedTuple):
    """``lower`` ≤ w ≤ ``upper``. A side that is open is infinite."""

    lower: Array
    upper: Array

    def as_columns(self) -> "Bounds":
        return Bounds(self.lower[:, None], self.upper[:, None])

    def clip(self, coef: Array) -> Array:
        # Not ``xp.clip``, whose derivative is split in two where a coefficient is on its bound.
        return xp.where(
            coef < self.lower, self.lower, xp.where(coef > self.upper, self.upper, coef)
        )

    def reached(self, coef: Array) -> Array:
        return (coef <= self.lower) | (coef >= self.upper)

    def blocks(self, coef: Array, force: Array) -> Array:
        """Where ``force`` presses ``coef`` against a bound."""
        return xp.where(force > 0, coef >= self.upper, coef <= self.lower)

    def rescaled(self, scale: Array) -> "Bounds":
        # A product with infinity would put NaN in the derivative of ``scale``.
        return Bounds(*(side * xp.where(xp.isinf(side), 1, scale) for side in self))

    def snap(self, coef: Array) -> Array:
        """Puts back on its bound what a change of units has rounded off it."""
        snapped, eps = coef, xp.finfo(coef.dtype).eps
        for side in self:
            snapped = xp.where(xp.abs(coef - side) < 4 * eps * xp.abs(side), side, snapped)
        return backend.with_derivative(backend.stop_gradient(snapped), lambda: coef)


class Penalty(NamedTuple):
    """Σⱼ (2 l1ⱼ |wⱼ| + l2ⱼ wⱼ²) within ``bounds``. All broadcast against coefficients (..., p, k).

    Slopes are halved, as a ``neg_gradient`` is, which is minus half the loss's gradient. At a
    minimum that equals ``slope`` on the active set, and has no ``violation`` elsewhere. The methods
    take coefficients within the bounds, which ``clip`` gives.
    """

    l1: Array
    l2: Array
    bounds: Bounds | None = None

    def times(self, lam: Array) -> "Penalty":
        return Penalty(lam * self.l1, lam * self.l2, self.bounds)

    def rescaled(self, scale: Array) -> "Penalty":
        """The same penalty, as one on ``scale`` · w."""
        bounds = self.bounds and self.bounds.rescaled(scale)
        return Penalty(self.l1 / scale, self.l2 / scale**2, bounds)

    def clip(self, coef: Array) -> Array:
        return coef if self.bounds is None else self.bounds.clip(coef)

    def terms(self, coef: Array) -> tuple[Array, Array]:
        """What each coefficient adds by the L1 term, and by the L2 term."""
        return 2 * self.l1 * xp.abs(coef), self.l2 * coef * coef

    def value(self, coef: Array) -> Array:
        return xp.add(*self.terms(coef)).sum((-2, -1))

    def active(self, coef: Array) -> Array:
        """Where the penalty is smooth at ``coef``."""
        smooth = (coef != 0) | (self.l1 == 0)
        return smooth if self.bounds is None else smooth & ~self.bounds.reached(coef)

    def resting(self, coef: Array) -> Array:
        """At zero or on a bound, where a coefficient stays until it has a ``violation``."""
        return coef == 0 if self.bounds is None else (coef == 0) | self.bounds.reached(coef)

    def piece(self, sign: Array) -> Bounds:
        """The interval on the side of zero of this ``sign`` on which the penalty is smooth."""
        assert self.bounds is not None
        (lower, upper), kinked = self.bounds, self.l1 > 0
        return Bounds(
            xp.where(kinked & (sign > 0), xp.maximum(lower, 0), lower),
            xp.where(kinked & (sign < 0), xp.minimum(upper, 0), upper),
        )

    def slope(self, coef: Array) -> Array:
        return self.l1 * xp.sign(coef) + self.l2 * coef

    def subgradient(self, coef: Array, force: Array) -> Array:
        """The slope of the L1 term and the bounds that comes nearest to balancing ``force``."""
        slope = xp.where(coef == 0, xp.clip(force, -self.l1, self.l1), self.l1 * xp.sign(coef))
        if self.bounds is None:
            return slope
        return xp.where(self.bounds.blocks(coef, force - slope), force, slope)

    def violation(self, coef: Array, force: Array) -> Array:
        """For a resting coefficient: positive if it should join the active set.

        ``force`` is the negative gradient, less the slope of the L2 term.
        """
        if self.bounds is None:
            return xp.abs(force) - self.l1
        up, down = force - xp.where(coef < 0, -self.l1, self.l1), -force - self.l1
        down = xp.where(coef > 0, self.l1 - force, down)
        return xp.maximum(
            xp.where(coef < self.bounds.upper, up, -xp.inf),
            xp.where(coef > self.bounds.lower, down, -xp.inf),
        )

    def balancing(self, force: Array) -> Array:
        """The w that minimises the penalty less 2 · force · w. It is infinite if none does."""
        pull = force - xp.clip(force, -self.l1, self.l1)
        return self.clip(xp.where(pull == 0, 0, pull / self.l2))

    def gradient_mapping(
        self, coef: Array, gradient: Array, t: Array | float
    ) -> tuple[Array, Callable[[Array], Array]]:
        """(coef − prox(coef − t·gradient)) / t, without its cancellation, and a function.

        The mapping is the gradient where there is no penalty, and zero exactly at the minimiser.
        The function puts stepped coefficients exactly at zero, or on a bound, where the prox is.
        """
        u, l1 = coef - t * gradient, 2 * self.l1
        zero = (xp.abs(u) <= t * l1) & (l1 > 0)
        moving = (gradient + xp.sign(u) * l1 + 2 * self.l2 * coef) / (1 + 2 * t * self.l2)
        length = xp.where(t > 0, t, 1)
        if self.bounds is None:
            return xp.where(zero, coef / length, moving), lambda new: xp.where(zero, 0, new)
        free = xp.where(zero, 0, coef - t * moving)
        prox = self.clip(free)
        rests = zero | (prox != free) | self.bounds.blocks(coef, -moving)
        mapping = xp.where(rests, (coef - prox) / length, moving)
        return mapping, lambda new: xp.where(rests, prox, self.clip(new))


class PenaltyOptions(NamedTuple):
    """``factor``, ``variance`` and both of ``bounds`` are (p,), or None.

    Without ``factor`` all factors are 1. A ``variance`` takes the place of the data's.
    """

    l1_ratio: ArrayLike
    standardize: ArrayLike
    factor: Array | None
    bounds: Bounds | None = None
    variance: Array | None = None

    def on(self, variance: Array) -> Penalty:
        """At lam = 1, (p, 1), on columns of these variances. Options out of range give NaN.

        ``standardize`` divides by the deviation about the mean even without an intercept, and
        leaves a constant column as it is.
        """
        ratio, factor = xp.asarray(self.l1_ratio), 1 if self.factor is None else self.factor
        valid, bounds = (factor >= 0) & (ratio >= 0) & (ratio <= 1), self.bounds
        if bounds is not None:
            valid = valid & (bounds.upper - bounds.lower >= 0)
            bounds = bounds.as_columns()
        factor = xp.where(valid, factor, xp.nan)
        variance = variance if self.variance is None else self.variance
        scale = xp.where(self.standardize, unit_scale(variance), 1)
        return Penalty(
            (ratio * factor * scale)[:, None], ((1 - ratio) * factor * scale**2)[:, None], bounds
        )
