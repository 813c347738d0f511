"""Quantile regression, by a primal-dual interior-point method with Mehrotra's corrector.

For rows that carry their weights, the dual of the linear program is

    maximise yᵀd  subject to  Zᵀd = 0  and  τ − 1 ≤ d ≤ τ.

Its multipliers are the coefficients, and the two parts of the residuals. Each Newton step towards
the central path is a weighted least-squares fit (Portnoy and Koenker, 1997).
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.loss import Pinball
from gramian._solvers.robust.problem import OrthonormalRows, RobustSolution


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


def fit_quantile(design: OrthonormalRows, y: Array, tau: Array, max_iter: Array) -> RobustSolution:
    """``y`` (n,) is of about unit size, apart from outliers."""
    w = design.w
    point, iterations = _optimum(*backend.stop_gradient((design, y, tau)), max_iter)
    gap, closed = _certificate(*backend.stop_gradient((design, y, tau)), point)
    coef = backend.implicitly(point.coef, lambda: _vertex(design, y, point))
    fitted = design.Z @ coef
    return RobustSolution(
        coef=coef,
        # Where a residual is zero, the dual tells from which side it came.
        scores=xp.where(point.dual(tau) > 0, tau, tau - 1),
        loss=w @ Pinball(quantile=tau).value(fitted, y),
        iterations=iterations,
        converged=closed & _settled(design, tau, point),
        gap=gap,
    )


def _weighted(design: OrthonormalRows, y: Array) -> tuple[OrthonormalRows, Array]:
    """The loss is homogeneous, so a row's weight can go into the row."""
    scale = design.w * len(y)
    return design._replace(Z=design.Z * scale[:, None]), scale * y


def _optimum(
    design: OrthonormalRows, y: Array, tau: Array, max_iter: Array
) -> tuple[Interior, Array]:
    rows, y = _weighted(design, y)

    def going(state: tuple[Interior, Array, Array]) -> Array:
        point, count, sound = state
        return sound & (count < max_iter) & ~_settled(design, tau, point)

    def advance(state: tuple[Interior, Array, Array]) -> tuple[Interior, Array, Array]:
        point, count, _ = state
        moved = _step(rows, y, tau, point)
        sound = xp.isfinite(moved.slackness)
        return backend.cond(sound, lambda: moved, lambda: point), count + 1, sound

    start = _start(rows, y, tau), xp.zeros((), xp.int32), xp.asarray(True)
    return backend.while_loop(going, advance, start)[:2]


def _settled(design: OrthonormalRows, tau: Array, point: Interior) -> Array:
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


def _certificate(
    design: OrthonormalRows, y: Array, tau: Array, point: Interior
) -> tuple[Array, Array]:
    """The duality gap over the least loss, and whether it is small.

    Any feasible d bounds the loss from below. Ours is projected on Zᵀd = 0, and drawn towards
    zero until it is back within its bounds.
    """
    Z, w, dual = design.Z, design.w, point.dual(tau)
    fitted = Z @ point.coef
    dual = xp.where(w > 0, dual - Z @ ((w * dual) @ Z), 0)
    dual = dual / xp.maximum(xp.maximum(dual.max() / tau, dual.min() / (tau - 1)), 1)
    loss = w @ Pinball(quantile=tau).value(fitted, y)
    bound, rounding = xp.maximum(w @ (dual * (y - fitted)), 0), 4 * design.rounding(point.coef)
    gap = xp.where(loss <= rounding, 0, xp.maximum(loss - bound, 0) / bound)
    return gap, loss - bound <= xp.finfo(y.dtype).eps ** 0.5 * bound + rounding


def _vertex(design: OrthonormalRows, y: Array, point: Interior) -> Array:
    """The fit through the rows that the optimum passes through, as a function of those rows."""
    stiffness = point.stiffness * backend.stop_gradient(design.w) ** 2
    # Where the optimum is not unique, the other rows settle the rest.
    held = stiffness / stiffness.sum() + xp.finfo(y.dtype).eps ** 0.85 * design.w
    return point.coef + design.solver(held)((held * (y - design.Z @ point.coef)) @ design.Z)
