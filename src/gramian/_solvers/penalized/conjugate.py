"""Ridge and least squares on sparse columns by conjugate gradients, with proof of their digits.

A small residual alone proves nothing. Either the penalty bounds the error that it can leave, or
the same steps must find a random solution again, which they cannot among dependent columns.
"""

from typing import NamedTuple

import numpy as np
from jax import Array
from scipy.linalg import eigvalsh_tridiagonal

from gramian._core.backend import xp
from gramian._core.magnitude import nonzero, norm
from gramian._core.status import Status
from gramian._solvers.penalized.lasso import PathSolution
from gramian._solvers.penalized.problem import Problem

_EPS = np.finfo(float).eps
#: The steps that count as one round of ``max_iter``, and the most probes that estimate ``df``.
_STEPS, _PROBES = 10, 4


class Solved(NamedTuple):
    """``coef`` (p, k) in unit scale. ``rank`` is −1 and ``condition`` NaN where not known.

    Unless it is ``sure``, a factorisation might give a better answer or another status.
    """

    coef: Array
    gap: Array | float
    status: Status
    steps: int
    sure: bool
    rank: int = -1
    condition: float = np.nan


class _Run(NamedTuple):
    """``lengths`` and ``ratios`` (steps, B) define Lanczos's tridiagonal matrices."""

    solution: Array
    converged: bool
    lengths: Array
    ratios: Array


def sparse_ridge(
    problem: Problem, lams: Array, max_iter: Array, only_sure: bool, with_df: bool
) -> PathSolution | None:
    """None, with ``only_sure``, as soon as a solution is not."""
    found: dict[int, Solved] = {}
    last = problem.origin(len(problem.form.null))
    for i in np.argsort(-lams, kind="stable"):
        found[i] = one = conjugate_solve(problem, lams[i], last, max_iter, only_sure)
        if only_sure and not one.sure:
            return None
        last = one.coef if one.sure else last
    coef, gap, status, steps = (xp.array([found[i][j] for i in sorted(found)]) for j in range(4))
    df = xp.array([_freedom(problem, lam, max_iter) for lam in lams]) if with_df else None
    return PathSolution(
        coef / problem.scale, gap, status.astype(np.int32), steps.astype(np.int32), df
    )


def ridge_step(
    problem: Problem, lams: Array, max_iter: Array, start: Array | None
) -> PathSolution | None:
    """Three digits nearer than ``start``, or None if the penalty does not settle the problem."""
    assert start is not None
    ridge, coef = lams[0] * problem.penalty.l2, start[0] * problem.scale
    if not ridge.min() > _EPS**0.5:
        return None
    net = problem.form.neg_gradient(coef)[0] - ridge * coef
    run = _steps(problem, ridge, net, _STEPS * int(max_iter), tol=1e-3)
    ok = xp.zeros(1, np.int32)
    found = PathSolution(((coef + run.solution) / problem.scale)[None], np.nan * lams, ok, ok)
    return found if run.converged else None


def conjugate_solve(
    problem: Problem, lam: Array, start: Array | None, max_iter: Array, only_sure: bool
) -> Solved:
    """Where many solutions fit equally well, the one that has the least penalty."""
    form, ridge, budget = problem.form, lam * problem.penalty.l2, _STEPS * int(max_iter)
    live, cross = form.columns.live, form.columns @ form.target
    if problem.invalid(lam[None])[0]:
        return Solved(np.nan * cross, np.nan, Status.NONFINITE_INPUT, 0, True)

    def judged(run: _Run) -> tuple[Solved, Array]:
        net = live * (form.neg_gradient(run.solution)[0] - ridge * run.solution)
        gap = ((net**2 / xp.where(ridge > 0, ridge, 1)).sum(0) / nonzero(form.null)).max()
        return Solved(run.solution, gap, Status.NOT_CONVERGED, len(run.lengths), False), net

    rank = int(live.sum())
    if (live & (ridge == 0)).sum() <= len(form.target):
        found, net = judged(run := _steps(problem, ridge, cross, budget, start=start))
        if not run.converged:
            return found
        loose = (~live & (ridge == 0)).any()
        sound = found._replace(status=Status.RANK_DEFICIENT if loose else Status.OK, sure=True)
        size = norm(run.solution) + _EPS**0.25 * form.null**0.5
        if (norm(net) + _EPS * size <= _EPS**0.5 * size * ridge[live].min(initial=np.inf)).all():
            return sound._replace(rank=rank)
        known = live * np.random.default_rng(0).standard_normal(ridge.shape) / xp.sqrt(1 + ridge)
        probe = _steps(problem, ridge, form.curve(known) + ridge * known, budget)
        miss = np.abs(probe.solution - known).max()
        if miss <= _EPS**0.5:
            return sound._replace(rank=rank, condition=_condition(probe))
        if miss <= _EPS**0.25 or not probe.converged:
            return found._replace(status=Status.ILL_CONDITIONED)
    if only_sure:
        return Solved(np.nan * cross, np.nan, Status.RANK_DEFICIENT, 0, False)
    # Steps that are scaled by the penalty never enter a direction that X does not see.
    metric = xp.where(problem.penalty.l2 > 0, problem.penalty.l2, problem.scale**-2)
    found, _ = judged(run := _steps(problem, ridge, cross, budget, metric=metric))
    status = Status.ILL_CONDITIONED if ridge[live].all() else Status.RANK_DEFICIENT
    return found._replace(status=status) if run.converged else found


def _steps(
    problem: Problem,
    ridge: Array,
    side: Array,
    budget: int,
    *,
    start: Array | None = None,
    metric: Array | None = None,
    tol: float = 16 * _EPS,
) -> _Run:
    """Solves (G + diag(ridge)) x = ``side`` (p, B), preconditioned by ``metric`` or Jacobi."""
    give = problem.form.columns.live / (1 + ridge if metric is None else metric)

    def times(v: Array) -> Array:
        return problem.form.curve(v) + ridge * v

    def dot(a: Array, b: Array) -> Array:
        return xp.einsum("ij,ij->j", a, b)

    x, residual = xp.zeros_like(side), side.copy()
    if start is not None and start.any():
        x, residual = start.copy(), side - times(start)
    direction, goal = give * residual, tol**2 * dot(side, give * side)
    size, lengths, ratios = dot(residual, direction), list[Array](), list[Array]()
    while (size > goal).any() and len(lengths) < budget:
        curved = times(direction)
        length = xp.where(size > goal, size / dot(direction, curved), 0)
        x += length * direction
        residual -= length * curved
        scaled, before = give * residual, size
        size = dot(residual, scaled)
        ratio = xp.where(before > goal, size / before, 0)
        direction = scaled + ratio * direction
        lengths.append(length)
        ratios.append(ratio)
    return _Run(x, bool((size <= goal).all()), xp.array(lengths), xp.array(ratios))


def _condition(run: _Run) -> float:
    length, ratio = run.lengths[:, 0], run.ratios[:-1, 0]
    diagonal = 1 / length + np.append(0, ratio / length[:-1])
    values = eigvalsh_tridiagonal(diagonal, xp.sqrt(ratio) / length[:-1])
    return float(xp.sqrt(values[-1] / values[0]))


def _freedom(problem: Problem, lam: Array, max_iter: Array) -> float:
    """Hutchinson's estimate of tr(H⁻¹G). With m probes its variance is at most 2 · df / m."""
    ridge, live = lam * problem.penalty.l2, problem.form.columns.live
    rng, found = np.random.default_rng(0), list[float]()
    while len(found) < _PROBES and sum(found) < 2e4:  # by when it is sure to a percent
        side = live * xp.sqrt(ridge) * rng.choice([-1, 1], ridge.shape)
        run = _steps(problem, ridge, side, _STEPS * int(max_iter), tol=1e-3)
        found.append(live.sum() - (side * run.solution).sum() if run.converged else np.nan)
    return float(np.clip(np.mean(found), 0, len(problem.form.target)))
