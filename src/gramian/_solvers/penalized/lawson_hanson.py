"""Lawson and Hanson's active-set method by QR, which keeps twice the digits of the Gram matrix.

It mends bounded fits that have no L1 term. The free columns change shape, so it is for the host.
"""

from typing import NamedTuple

import numpy as np
from jax import Array
from scipy.linalg import qr, solve_triangular

from gramian._core.backend import xp
from gramian._core.penalty import Bounds
from gramian._core.status import Status, verdict
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.lasso import PathSolution
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.uniqueness import determinacy

_EPS = np.finfo(float).eps


class _Minimum(NamedTuple):
    """``pressed`` marks the coefficients that the fit is worse for moving off their bounds."""

    coef: Array
    pressed: Array
    misfit: float
    rounds: int


def mended(problem: Problem, lams: Array, found: PathSolution, max_iter: Array) -> PathSolution:
    """``found``, solved again where it is not ``OK``, on a problem in ``Root`` form."""
    assert problem.penalty.bounds is not None
    bounds = Bounds(*(side[:, 0] for side in problem.penalty.bounds))
    coef, gap, status, rounds = (xp.array(part) for part in found[:4])
    scale, (p, k) = np.asarray(problem.scale)[:, 0], coef.shape[1:]
    for i in np.flatnonzero((status > Status.OK) & (status < Status.NONFINITE_INPUT)):
        ridge, lam = np.sqrt(lams[i] * problem.penalty.l2[:, 0]), lams[i : i + 1]
        A = xp.vstack([problem.form.columns.T, xp.diag(ridge)[ridge > 0]])
        targets = np.pad(problem.form.target, [(0, len(A) - len(problem.form.target)), (0, 0)]).T
        starts = [bounds.clip(bounds.snap(w * scale)) for w in coef[i].T]
        budget = int(max_iter) + 3 * p
        ends = [_minimum(A, b, bounds, w, budget) for b, w in zip(targets, starts, strict=True)]
        scaled = xp.array([end.coef for end in ends]).T
        coef[i], spent = scaled / problem.scale, max(end.rounds for end in ends)
        statuses = [_status(A, end) for end in ends]
        for j in range(k):
            if statuses[j] == Status.RANK_DEFICIENT:  # which the bounds may yet settle
                alone = coef[i][None, :, j : j + 1]
                statuses[j] = determinacy(problem.response(xp.asarray(j)), lam, alone, max_iter)[0]
        status[i] = max(*statuses, verdict(not_converged=spent >= budget))
        gap[i], rounds[i] = assess(problem, lam, scaled).gap.max(), rounds[i] + spent
    return PathSolution(coef, gap, status, rounds)


def _minimum(A: Array, b: Array, bounds: Bounds, w: Array, budget: int) -> _Minimum:
    """Of ‖Aw − b‖. A round steps to the free columns' minimum, then holds or frees one column."""
    noise, free = 4 * len(w) ** 0.5 * _EPS, np.flatnonzero(~bounds.reached(w))
    pressed, misfit = xp.zeros(len(w), bool), np.inf
    for rounds in range(budget):
        Q, R, order = qr(A[:, free], mode="economic", pivoting=True)
        rank = np.count_nonzero(np.abs(xp.diag(R)) > noise)
        Q, R, free = Q[:, :rank], R[:rank, :rank], free[order[:rank]]
        residual, step = b - A @ w, xp.zeros_like(w)
        step[free] = solve_triangular(R, Q.T @ residual)
        end = xp.where(step < 0, bounds.lower, bounds.upper)
        reach = xp.where(step != 0, (end - w) / step, np.inf)
        length = reach.min(initial=1)
        w = xp.where(reach <= length, end, bounds.clip(w + length * step))
        if length < 1:
            free = free[reach[free] > length]
            continue
        # Only what the free columns cannot make counts, of the residual and of each other column.
        residual, within = residual - Q @ (Q.T @ residual), Q.T @ A
        outside, misfit = A - Q @ within, float(np.linalg.norm(residual))
        lengths = np.linalg.norm(outside, axis=0)
        blur = noise * (1 + np.linalg.norm(solve_triangular(R, within), axis=0))
        force = residual @ outside
        clear = np.abs(force) > blur * misfit + _EPS * lengths * (
            np.linalg.norm(b) + np.abs(w).sum()
        )
        blocked = bounds.blocks(w, force)
        pressed = (clear & blocked) | (bounds.lower == bounds.upper)
        if not (joining := clear & ~blocked).any():
            return _Minimum(w, pressed, misfit, rounds + 1)
        free = np.append(free, xp.where(joining, np.abs(force) / lengths, 0).argmax())
    return _Minimum(w, pressed, misfit, budget)


def _status(A: Array, end: _Minimum) -> Array:
    """From the columns that are not pressed, and least squares' bound on its rounding error."""
    loose, size = A[:, ~end.pressed], np.linalg.norm(end.coef) + end.misfit
    least = np.linalg.svd(loose, compute_uv=False).min(initial=1)
    if loose.shape[1] > len(A) or least <= 4 * len(end.coef) ** 0.5 * _EPS:
        return verdict(rank_deficient=True)
    return verdict(ill_conditioned=_EPS**0.5 * (size + end.misfit / least) > least * size)
