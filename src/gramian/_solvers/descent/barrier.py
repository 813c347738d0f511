"""Bounds on θ as a smooth barrier, so that Newton's method can find their multipliers.

Each side is logarithmic from far inside and a parabola from outside, so a step may cross
it, and equal bounds need no case of their own.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import xp
from gramian._core.penalty import Bounds


class Barrier(NamedTuple):
    """``unit`` (d, 1) is the θ that moves a prediction by 1; ``size`` (k,) is a usual slope."""

    bounds: Bounds
    unit: Array
    size: Array

    def slopes(self, theta: Array, width: Array) -> tuple[Array, Array]:
        """The first and second derivatives of both sides together."""
        (_, up, lower_bend), (_, down, upper_bend) = self._sides(theta, width)
        return down - up, lower_bend + upper_bend

    def gap(self, theta: Array, step: Array, width: Array, spread: Array) -> tuple[Array, Array]:
        """Their share of the duality gap after a Newton ``step``, and the rows (d,) held fast."""
        gap, pressed = xp.zeros((), theta.dtype), self.bounds.lower == self.bounds.upper
        for move, (beyond, push, bend) in zip(
            (-step, step), self._sides(theta, width), strict=True
        ):
            multiplier = push + bend * move
            unused = xp.where(xp.isinf(beyond), 0, -multiplier * (beyond + move))
            gap = gap + xp.where(multiplier >= 0, unused, xp.inf).sum()
            pressed = pressed | (multiplier * self.unit**2 * spread > -beyond * self.size)
        return gap, pressed.all(1)

    def _sides(self, theta: Array, width: Array) -> list[tuple[Array, Array, Array]]:
        """For the lower side and the upper: how far θ is beyond it, its push, and its curvature."""
        found, thickness = [], width * self.unit
        for beyond in (self.bounds.lower - theta, theta - self.bounds.upper):
            root = xp.hypot(beyond, thickness)
            ratio = (root + xp.abs(beyond)) / thickness
            push = self.size / self.unit / 2 * xp.where(beyond > 0, ratio, 1 / ratio)
            found.append((beyond, push, push / root))
        return found


def barrier_of(bounds: Bounds, unit: Array, size: Array) -> Barrier:
    """With a last row for the intercepts, which are open."""
    endless = xp.full((1, 1), xp.inf, unit.dtype)
    padded = Bounds(xp.vstack([bounds.lower, -endless]), xp.vstack([bounds.upper, endless]))
    return Barrier(padded, unit, size)
