"""A primal-dual interior-point method for quantiles, with Mehrotra's corrector.

For rows that carry their weights, the dual of the linear program is

    maximise yᵀd  subject to  Zᵀd = 0  and  τ − 1 ≤ d ≤ τ.

Its multipliers are the coefficients, and the two parts of the residuals. Each Newton step towards
the central path is a weighted least-squares fit (Portnoy and Koenker, 1997).
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._solvers.robust.problem import OrthonormalRows


class Interior(NamedTuple):
    """``floor`` is d − (τ − 1) and ``ceiling`` τ − d. Both are kept, as either may be tiny.

    The residual is ``above`` − ``below``. All but ``coef`` are (n,) and positive.
    """

    coef: Array
    floor: Array
    ceiling: Array
    below: Array
    above: Array

    @property
    def slackness(self) -> Array:
        """The mean of the products that are zero at the optimum."""
        return (self.floor @ self.below + self.ceiling @ self.above) / len(self.floor)

    @property
    def stiffness(self) -> Array:
        """The weights of a step. They grow on the rows that the fit ends on, and else fade."""
        return 1 / (self.below / self.floor + self.above / self.ceiling)

    def dual(self, tau: Array) -> Array:
        return tau * self.floor - (1 - tau) * self.ceiling


def optimum(
    rows: OrthonormalRows, y: Array, enough: float, tau: Array, max_iter: Array
) -> tuple[Interior, Array]:
    """The last point and the steps to it, which end early once the slackness is ``enough``."""

    def going(state: tuple[Interior, Array, Array]) -> Array:
        point, count, sound = state
        done = settled(rows, tau, point) | (point.slackness < enough)
        return sound & (count < max_iter) & ~done

    def advance(state: tuple[Interior, Array, Array]) -> tuple[Interior, Array, Array]:
        point, count, _ = state
        moved = _step(rows, y, tau, point)
        sound = xp.isfinite(moved.slackness)
        return backend.cond(sound, lambda: moved, lambda: point), count + 1, sound

    start = _start(rows, y, tau), xp.zeros((), xp.int32), xp.asarray(True)
    return backend.while_loop(going, advance, start)[:2]


def settled(design: OrthonormalRows, tau: Array, point: Interior) -> Array:
    """At rounding. A tolerance relative to the loss would let one outlier hide the other rows."""
    return point.slackness <= 4 * tau * (1 - tau) * design.rounding(point.coef)


def _start(rows: OrthonormalRows, y: Array, tau: Array) -> Interior:
    """Least squares, and d = 0, which is feasible."""
    ones = xp.ones_like(y)
    coef = rows.solver(ones)(y @ rows.Z)
    residual = y - rows.Z @ coef
    margin = xp.abs(residual).mean() + rows.rounding(coef)
    below, above = xp.maximum(-residual, 0), xp.maximum(residual, 0)
    return Interior(coef, (1 - tau) * ones, tau * ones, below + margin, above + margin)


def _step(rows: OrthonormalRows, y: Array, tau: Array, point: Interior) -> Interior:
    coef, floor, ceiling, below, above = point
    Z, stiffness, dual = rows.Z, point.stiffness, point.dual(tau)
    solve, residual = rows.solver(stiffness), y - Z @ coef

    def towards(low: Array | float, high: Array | float) -> tuple[Interior, Array, Array]:
        """Newton's step to floor · below = low and ceiling · above = high, and what it neglects."""
        low, high = low / floor, high / ceiling
        target = residual + low - high
        d_coef = solve((stiffness * target + dual) @ Z)
        d_dual = stiffness * (target - Z @ d_coef)
        rise, fall = d_dual / floor, d_dual / ceiling
        d_below, d_above = low - below * (1 + rise), high - above * (1 - fall)
        a = _length(xp.maximum(-rise.min(), fall.max())) * d_dual
        b = _length(-xp.minimum((d_below / below).min(), (d_above / above).min()))
        end = Interior(
            coef + b * d_coef, floor + a, ceiling - a, below + b * d_below, above + b * d_above
        )
        return end, d_dual * d_below, -d_dual * d_above

    trial, low_excess, high_excess = towards(0.0, 0.0)
    aim = 2 * point.slackness * xp.maximum(trial.slackness / point.slackness, 0.05) ** 3
    # With equal barriers the path starts far beyond the data, and a tail takes hundreds of steps.
    tilt = 1 / (1 + (1 / tau - 1) ** (2 / 3))
    return towards((1 - tilt) * aim - low_excess, tilt * aim - high_excess)[0]


def _length(loss: Array) -> Array:
    """The share to take of a step by which some variable would lose ``loss`` times its value.

    A step that is blocked early stays well clear of the bound, or the next would be blocked too.
    """
    room = 1 / xp.maximum(loss, 0.5)
    return xp.minimum(room * xp.clip(room, 0.9, 0.9995), 1)
