"""Quantile regression: its optimum, the proof of that, and its derivatives."""

import functools

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.loss import Pinball
from gramian._solvers.robust.interior import Interior, optimum, settled
from gramian._solvers.robust.problem import OrthonormalRows, RobustSolution
from gramian._solvers.robust.screening import screened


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
        converged=closed & settled(design, tau, point),
        gap=gap,
    )


def _optimum(
    design: OrthonormalRows, y: Array, tau: Array, max_iter: Array
) -> tuple[Interior, Array]:
    # The loss is homogeneous, so a row's weight can go into the row.
    scale, solve = design.w * len(y), functools.partial(optimum, tau=tau, max_iter=max_iter)
    rows, y = design._replace(Z=design.Z * scale[:, None]), scale * y
    found = screened(rows, y, solve) if backend.host else None
    if found is not None and settled(rows, tau, found[0]):
        return found
    return solve(rows, y, 0.0)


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
