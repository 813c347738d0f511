"""Huber regression, whose corner δ follows the median absolute residual.

The fit solves ZᵀW clip(r, ±δ) = 0 together with δ = threshold · median|r| / 0.6745. Reweighted
least squares leads there from least squares. Once it is known which rows lie beyond δ and which
is the median, both equations are linear, and a Newton step ends on the solution.
"""

from statistics import NormalDist
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.loss import Huber
from gramian._solvers.robust.problem import OrthonormalRows, RobustSolution
from gramian._solvers.robust.quantile import fit_quantile
from gramian._solvers.robust.ranks import median_shares

_NORMAL_MAD = NormalDist().inv_cdf(0.75)


class HuberState(NamedTuple):
    """The scale is ``shares @ residual``, and ``imbalance`` (q,) is ZᵀW clip(r, ±delta)."""

    coef: Array
    residual: Array
    shares: Array
    delta: Array
    imbalance: Array

    @property
    def error(self) -> Array:
        return xp.abs(self.imbalance).max()


def fit_huber(
    design: OrthonormalRows, y: Array, threshold: Array, max_iter: Array
) -> RobustSolution:
    """``y`` (n,) is of about unit size, apart from outliers."""
    w = design.w
    found, iterations, converged = _fixed_point(
        *backend.stop_gradient((design, y, threshold)), max_iter
    )

    def regular() -> tuple[Array, Array]:
        def exact() -> Array:
            return _newton(design, threshold, _at(design, y, threshold, found.coef))[0]

        return backend.implicitly(found.coef, exact), converged

    def limit() -> tuple[Array, Array]:
        """As δ goes to zero, the fit goes to the median regression."""
        median = fit_quantile(design, y, xp.full_like(threshold, 0.5), max_iter)
        stays = _collapsed(design, _at(design, y, threshold, median.coef))
        # Of many median regressions, only some may pass through half of the rows.
        ties = w @ xp.abs(found.residual) <= 2 * median.loss * (1 + xp.finfo(y.dtype).eps ** 0.5)
        return xp.where(stays, median.coef, found.coef), median.converged & (stays | ties)

    coef, converged = backend.cond(_collapsed(design, found), limit, regular)
    end = _at(design, y, threshold, coef)
    collapsed = _collapsed(design, end)
    delta = xp.where(collapsed, 0, end.delta)
    return RobustSolution(
        coef=coef,
        scores=xp.clip(end.residual, -delta, delta),
        loss=w @ Huber(delta=delta).value(y - end.residual, y),
        iterations=iterations,
        converged=converged,
        scale=delta / threshold,
    )


def _at(design: OrthonormalRows, y: Array, threshold: Array, coef: Array) -> HuberState:
    residual = y - design.Z @ coef
    shares = median_shares(*backend.stop_gradient((xp.abs(residual), design.w)))
    shares = shares * xp.sign(residual) / _NORMAL_MAD
    delta = threshold * (shares @ residual)
    imbalance = (design.w * xp.clip(residual, -delta, delta)) @ design.Z
    return HuberState(coef, residual, shares, delta, imbalance)


def _collapsed(design: OrthonormalRows, at: HuberState) -> Array:
    """Whether more than half of the residuals are only rounding."""
    return at.shares @ at.residual <= xp.finfo(at.coef.dtype).eps ** 0.7 * design.size(at.coef)


def _fixed_point(
    design: OrthonormalRows, y: Array, threshold: Array, max_iter: Array
) -> tuple[HuberState, Array, Array]:
    def settled(at: HuberState) -> Array:
        return at.error <= design.rounding(at.coef)

    def going(state: tuple[HuberState, Array, Array]) -> Array:
        at, _, count = state
        return (count < max_iter) & xp.isfinite(at.error) & ~settled(at) & ~_collapsed(design, at)

    def advance(state: tuple[HuberState, Array, Array]) -> tuple[HuberState, Array, Array]:
        at, least, count = state
        coef, stable = _newton(design, threshold, at)
        trial = _at(design, y, threshold, coef)

        def reweighted() -> HuberState:
            weights = Huber(delta=at.delta).working_weights(y - at.residual, y) / 2
            step = design.solver(design.w * weights)(at.imbalance)
            return _at(design, y, threshold, at.coef + step)

        # Where all the rows of a rare column lie beyond δ, the step along it is almost infinite.
        near = design.w @ xp.abs(trial.residual) <= 2 * design.w @ xp.abs(at.residual)
        at = backend.cond(stable & near & (trial.error <= least / 2), lambda: trial, reweighted)
        return at, xp.minimum(least, at.error), count + 1

    start = _at(design, y, threshold, (design.w * y) @ design.Z)
    end, _, count = backend.while_loop(going, advance, (start, start.error, xp.zeros((), xp.int32)))
    return end, count, settled(end)


def _newton(design: OrthonormalRows, threshold: Array, at: HuberState) -> tuple[Array, Array]:
    """The solution if no row changes sides, and whether reweighting would be drawn to it."""
    Z, w = design.Z, design.w
    beyond = xp.abs(at.residual) > at.delta
    solve = design.solver(w * xp.where(beyond, xp.finfo(w.dtype).eps ** 0.85, 1))
    step, per_delta = solve(at.imbalance), solve((w * beyond * xp.sign(at.residual)) @ Z)
    slope = threshold * (at.shares @ Z)
    feedback = 1 + slope @ per_delta
    fall = (slope @ step) / feedback
    # A fit through half of the rows is a solution too, and a long step could pass a better one.
    share = 0.9 / xp.maximum(fall / at.delta, 0.9)
    return at.coef + share * (step - per_delta * fall), feedback > 0
