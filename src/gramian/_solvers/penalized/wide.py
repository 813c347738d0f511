"""The lasso on wide data: small working sets, checked against all the features.

Penalties go in falling order and in groups, so that a check is one matrix product for the whole
group. The working set has one of a few fixed sizes, each compiled when it is first needed.
"""

import functools
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.magnitude import nonzero
from gramian._solvers.penalized.forms import Root
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.grid import entering_lam
from gramian._solvers.penalized.lasso import PathSolution, conclude, solve
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.proximal import GROUP

#: No penalty is tried below this fraction of the last one solved: its working set would be a guess.
REACH = 0.3
#: A working set is too small once the support takes this share of it.
_FULL = 0.85


class _Groups(NamedTuple):
    """``groups`` (G, B) of penalties; each response's gradient at the origin, and the lam for it.

    ``level`` is the first whose working set holds the features that bounds keep from zero.
    """

    groups: Array
    neg_gradient: Array
    largest: Array
    level: Array
    tol: Array
    max_iter: Array


class _Job(NamedTuple):
    """A job is one group for one response; ``gaps`` and ``rounds`` (jobs, B) are its record.

    ``level`` indexes the size of the working set, and is −1 at the end. Penalties below ``floor``
    are raised to it for now. ``coef`` and ``neg_gradient`` (p, B) are where the job stands.
    """

    job: Array
    level: Array
    floor: Array
    spent: Array
    coef: Array
    neg_gradient: Array
    gaps: Array
    rounds: Array


#: With the solutions of all jobs, (jobs, p, B).
_Progress = tuple[_Job, Array]


class _Request(NamedTuple):
    """What one round asks of its working set. A ``stopover`` is short of the job's penalties.

    ``aim`` is a little under ``tol``, so that rounding cannot fail what the working set passed.
    """

    lams: Array
    tol: Array
    aim: Array
    max_iter: Array
    stopover: Array
    scouting: Array


def wide_lasso(problem: Problem, lams: Array, tol: Array, max_iter: Array) -> PathSolution:
    """Every penalty of ``lams`` (L,), for a problem in ``Root`` form."""
    p, n = problem.form.columns.shape
    fixed = backend.stop_gradient(problem)
    plan, progress = _begin(fixed, lams, tol, max_iter)
    fixed = backend.keep(fixed)

    def one_round(progress: _Progress, size: int) -> _Progress:
        state, coefs = progress
        task, chosen, part, start = _choose(fixed, plan, state, size)
        square = size <= 2 * n and size < p
        coef, _, spent = solve(part, task.lams, start, task.aim, task.max_iter, square)
        coef, residual, crowded = _widen(state.coef, chosen, part.form, coef)
        checked = _check(fixed, plan, state, task, spent, coef, residual, crowded)
        return checked, backend.put(coefs, state.job, coef, reuse=True)

    def climb(progress: _Progress) -> _Progress:
        for level, size in enumerate(_sizes(n, p)):
            step = functools.partial(one_round, size=size)
            progress = backend.while_loop(functools.partial(_at_level, level), step, progress)
        return progress

    state, coefs = backend.while_loop(lambda progress: progress[0].level != -1, climb, progress)
    return _end(problem, lams, tol, coefs, state.gaps, state.rounds)


def _sizes(n: int, p: int) -> list[int]:
    """A lasso has at most n features, so up to 512 rows it needs only the first size."""
    lasso = max(3 * n // 2, 128)
    sizes = {min(768, lasso), min(3072, lasso), lasso, 4 * lasso}
    return [*sorted(size for size in sizes if 2 * size <= p), p]


def _at_level(level: int, progress: _Progress) -> Array:
    return progress[0].level == level


def _begin(problem: Problem, lams: Array, tol: Array, max_iter: Array) -> tuple[_Groups, _Progress]:
    lams, tol = backend.stop_gradient((lams, tol))
    width = GROUP if len(lams) > 1 else 1
    groups = xp.pad(-xp.sort(-lams), (-len(lams) % width, 0), mode="edge").reshape(-1, width)
    (columns, target), coef, zero = problem.form, problem.origin(width), xp.int32(0)
    level = zero
    if problem.penalty.bounds is not None:
        target, sizes = problem.form.residual(coef[:, :1]), _sizes(*columns.shape[::-1])
        level = (xp.count_nonzero(coef[:, 0]) > _FULL * xp.asarray(sizes[:-1])).sum(dtype=xp.int32)
    neg_gradient = columns @ target
    largest = entering_lam(problem, neg_gradient).max(0)
    coefs = xp.zeros((len(groups) * len(largest), len(neg_gradient), width), lams.dtype)
    record = coefs[:, 0].copy(), coefs[:, 0].astype(xp.int32)
    first = xp.repeat(neg_gradient[:, :1], width, 1)
    state = _Job(zero, level, REACH * largest[0], zero, coef, first, *record)
    return _Groups(groups, neg_gradient, largest, level, tol, max_iter), (state, coefs)


@kernel("size")
def _choose(
    problem: Problem, plan: _Groups, state: _Job, size: int
) -> tuple[_Request, Array, Problem, Array]:
    """The support and the features nearest to joining it: their indices, problem and start."""
    response, group = xp.divmod(state.job, len(plan.groups))
    columns, target = form = problem.response(response).form
    lams = xp.maximum(plan.groups[group], state.floor)
    stopover = state.floor > xp.maximum(plan.groups[group, -1], 0)
    tol = xp.maximum(plan.tol, xp.where(stopover, 1e-3 * state.floor / plan.largest[response], 0))
    # A group's first working set misses a few features, so where steps are dear it gets only few.
    scouting = (state.spent == 0) & (128 < size < len(columns))
    budget = xp.where(scouting, 1, plan.max_iter - state.spent)
    task = _Request(lams, tol, 0.8 * tol, budget, stopover, scouting)

    # Penalties that are solved would crowd out the smaller breaches of those that are not.
    open_ = (state.spent == 0) | (state.gaps[state.job] > tol)
    breach = problem.penalty.times(lams).violation(state.coef, state.neg_gradient)
    breach = xp.where(open_, breach, -xp.inf)
    urge = xp.where(state.coef == 0, breach, xp.inf).max(1)
    chosen = backend.top_k(urge / nonzero(xp.sqrt(form.null)), size)
    root = Root(columns[chosen], target)
    part = Problem(root, *jax.tree.map(lambda a: a[chosen], (problem.penalty, problem.scale)))
    return task, chosen, part, state.coef[chosen]


@kernel()
def _widen(old: Array, chosen: Array, root: Root, coef: Array) -> tuple[Array, Array, Array]:
    """The coefficients of all features, the residual, and whether the working set is too small."""
    crowded = (coef != 0).any(1).sum() > _FULL * len(coef)
    return backend.put(old, chosen, coef), root.residual(coef), crowded


@kernel()
def _check(
    problem: Problem,
    plan: _Groups,
    state: _Job,
    task: _Request,
    spent: Array,
    coef: Array,
    residual: Array,
    crowded: Array,
) -> _Job:
    """Judge the round on all features. A finished job's last solution starts the next."""
    problem = problem.response(state.job // len(plan.groups))
    neg_gradient = problem.form.columns @ residual
    gap = assess(problem, task.lams, coef, (neg_gradient, (residual**2).sum(0))).gap
    idle, spent = ~spent.any(), state.spent + xp.maximum(spent.max(), 1)
    done = ~(gap > task.tol).any() | (spent >= plan.max_iter)

    job = state.job + (done & ~task.stopover)
    response, group = xp.divmod(job % len(state.gaps), len(plan.groups))
    anew, largest = (job > state.job) & (group == 0), plan.largest[response]
    floor = REACH * xp.where(anew, largest, xp.minimum(task.lams[-1], largest))
    floor = xp.where(floor > 1e-6 * largest, floor, 0)  # or lam = 0 would never be reached
    # A working set with nothing to do, though the job is open, lacks the features that matter.
    grow = (crowded & ~task.scouting) | (idle & ~done)
    last = len(_sizes(len(residual), len(coef))) - 1
    level = xp.where(anew, plan.level, xp.minimum(state.level + grow, last))
    return _Job(
        job=job,
        level=xp.where(job < len(state.gaps), level, -1),
        floor=xp.where(done, floor, state.floor),
        spent=xp.where(done, 0, spent),
        coef=xp.where(anew, problem.origin(1), xp.where(done, coef[:, -1:], coef)),
        neg_gradient=xp.where(
            anew,
            plan.neg_gradient[:, response, None],
            xp.where(done, neg_gradient[:, -1:], neg_gradient),
        ),
        gaps=backend.put(state.gaps, state.job, gap),
        rounds=backend.put(state.rounds, state.job, spent),
    )


def _end(problem: Problem, lams: Array, tol: Array, coefs: Array, *record: Array) -> PathSolution:
    k, p = len(problem.form.null), len(problem.scale)
    place = xp.argsort(xp.argsort(-lams, stable=True)) - len(lams)
    coef = coefs.mT.reshape(k, -1, p)[:, place].transpose(1, 2, 0)
    return conclude(problem, lams, tol, coef, *(a.reshape(k, -1)[:, place].max(0) for a in record))
