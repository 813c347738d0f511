"""The lasso on wide data: small working sets, checked against all the features.

Penalties go in falling order and in groups, so that a check is one matrix product for the whole
group. The working set has one of a few fixed sizes, each compiled when it is first needed.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.magnitude import nonzero
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.traced import TracedControl
from gramian._solvers.penalized.forms import Root
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.lasso import Solution, conclude, solve
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.proximal import GROUP

#: No penalty is tried below this fraction of the last one solved: its working set would be a guess.
REACH = 0.3


class _Plan(NamedTuple):
    """``groups`` (G, B) of penalties; each response's pull at zero, and the lam that holds it."""

    groups: Array
    pull: Array
    largest: Array
    tol: Array
    max_iter: Array


class _State(NamedTuple):
    """A job is one group for one response; ``gaps`` and ``rounds`` (jobs, B) are its record.

    ``level`` indexes the size of the working set, and is −1 at the end. Penalties below ``floor``
    are raised to it for now. ``coef`` and ``pull`` (p, B) are where the job stands.
    """

    job: Array
    level: Array
    floor: Array
    spent: Array
    coef: Array
    pull: Array
    gaps: Array
    rounds: Array


#: With the solutions of all jobs, (jobs, p, B).
_Progress = tuple[_State, Array]


class _Task(NamedTuple):
    """What one round asks of its working set. A ``stopover`` is short of the job's penalties.

    ``aim`` is a little under ``tol``, so that rounding cannot fail what the working set passed.
    """

    lams: Array
    tol: Array
    aim: Array
    max_iter: Array
    stopover: Array
    scouting: Array


def wide_lasso(rows: Rows, problem: Problem, lams: Array, tol: Array, max_iter: Array) -> Solution:
    """Every penalty of ``lams`` (L,), for a problem in ``Root`` form."""
    p, n = problem.form.columns.shape
    fixed = lax.stop_gradient(problem) if isinstance(rows, TracedControl) else problem
    plan, progress = _begin(fixed, lams, tol, max_iter)

    def one_round(progress: _Progress, size: int) -> _Progress:
        state, coefs = progress
        task, chosen, part, start = _choose(fixed, plan, state, size)
        square = size <= 2 * n and size < p
        coef, _, spent = solve(rows, part, task.lams, start, task.aim, task.max_iter, square)
        coef, residual, crowded = _widen(state.coef, chosen, part.form, coef)
        checked = _check(fixed, plan, state, task, spent, coef, residual, crowded)
        return checked, _store(coefs, state.job, coef)

    def climb(progress: _Progress) -> _Progress:
        for level, size in enumerate(_sizes(n, p)):
            step = functools.partial(one_round, size=size)
            progress = rows.loop(functools.partial(_at_level, level), step, progress)
        return progress

    state, coefs = rows.loop(lambda progress: progress[0].level != -1, climb, progress)
    return _end(problem, lams, tol, coefs, state.gaps, state.rounds)


def _sizes(n: int, p: int) -> list[int]:
    """A lasso has at most n features, so up to 512 rows it needs only the first size."""
    lasso = max(3 * n // 2, 128)
    sizes = {min(768, lasso), min(3072, lasso), lasso, 4 * lasso}
    return [*sorted(size for size in sizes if 2 * size <= p), p]


def _at_level(level: int, progress: _Progress) -> Array:
    return progress[0].level == level


@functools.partial(jax.jit, donate_argnames="coefs")
def _store(coefs: Array, job: Array, coef: Array) -> Array:
    return lax.dynamic_update_index_in_dim(coefs, coef, job, 0)


@kernel()
def _begin(problem: Problem, lams: Array, tol: Array, max_iter: Array) -> tuple[_Plan, _Progress]:
    lams, tol = lax.stop_gradient((lams, tol))
    width = GROUP if len(lams) > 1 else 1
    groups = jnp.pad(-jnp.sort(-lams), (-len(lams) % width, 0), mode="edge").reshape(-1, width)
    pull = problem.form.columns @ problem.form.target
    largest = jnp.where(problem.l1 > 0, jnp.abs(pull) / problem.l1, 0).max(0)
    coefs = jnp.zeros((len(groups) * len(largest), len(pull), width), lams.dtype)
    zero, coef = jnp.int32(0), coefs[0]
    record = coefs[:, 0], coefs[:, 0].astype(jnp.int32)
    state = _State(zero, zero, REACH * largest[0], zero, coef, coef + pull[:, :1], *record)
    return _Plan(groups, pull, largest, tol, max_iter), (state, coefs)


@kernel("size")
def _choose(
    problem: Problem, plan: _Plan, state: _State, size: int
) -> tuple[_Task, Array, Problem, Array]:
    """The support and the features nearest to joining it: their indices, problem and start."""
    response, group = jnp.divmod(state.job, len(plan.groups))
    columns, target = form = problem.response(response).form
    lams = jnp.maximum(plan.groups[group], state.floor)
    stopover = state.floor > jnp.maximum(plan.groups[group, -1], 0)
    tol = jnp.maximum(plan.tol, jnp.where(stopover, 1e-3 * state.floor / plan.largest[response], 0))
    # A group's first working set misses a few features, so where steps are dear it gets only few.
    scouting = (state.spent == 0) & (128 < size < len(columns))
    budget = jnp.where(scouting, 1, plan.max_iter - state.spent)
    task = _Task(lams, tol, 0.8 * tol, budget, stopover, scouting)

    # Penalties that are solved would crowd out the smaller breaches of those that are not.
    open_ = (state.spent == 0) | (state.gaps[state.job] > tol)
    breach = jnp.where(open_, jnp.abs(state.pull) - lams * problem.l1, -jnp.inf)
    urge = jnp.where(state.coef == 0, breach, jnp.inf).max(1)
    chosen = lax.top_k((urge / nonzero(jnp.sqrt(form.null))).astype(jnp.float32), size)[1]
    root = Root(columns[chosen], target)
    part = Problem(root, problem.l1[chosen], problem.l2[chosen], problem.scale[chosen])
    return task, chosen, part, state.coef[chosen]


@kernel()
def _widen(old: Array, chosen: Array, root: Root, coef: Array) -> tuple[Array, Array, Array]:
    """The coefficients of all features, the residual, and whether the working set is too small."""
    crowded = (coef != 0).any(1).sum() > 0.85 * len(coef)
    return old.at[chosen].set(coef), root.residual(coef), crowded


@kernel()
def _check(
    problem: Problem,
    plan: _Plan,
    state: _State,
    task: _Task,
    spent: Array,
    coef: Array,
    residual: Array,
    crowded: Array,
) -> _State:
    """Judge the round on all features. A finished job's last solution starts the next."""
    problem = problem.response(state.job // len(plan.groups))
    pull = problem.form.columns @ residual
    gap = assess(problem, task.lams, coef, (pull, (residual**2).sum(0))).gap
    idle, spent = ~spent.any(), state.spent + jnp.maximum(spent.max(), 1)
    done = ~(gap > task.tol).any() | (spent >= plan.max_iter)

    job = state.job + (done & ~task.stopover)
    response, group = jnp.divmod(job, len(plan.groups))
    anew, largest = (job > state.job) & (group == 0), plan.largest[response]
    floor = REACH * jnp.where(anew, largest, jnp.minimum(task.lams[-1], largest))
    floor = jnp.where(floor > 1e-6 * largest, floor, 0)  # or lam = 0 would never be reached
    # A working set with nothing to do, though the job is open, lacks the features that matter.
    grow = (crowded & ~task.scouting) | (idle & ~done)
    last = len(_sizes(len(residual), len(coef))) - 1
    level = jnp.where(anew, 0, jnp.minimum(state.level + grow, last))
    return _State(
        job=job,
        level=jnp.where(job < len(state.gaps), level, -1),
        floor=jnp.where(done, floor, state.floor),
        spent=jnp.where(done, 0, spent),
        coef=jnp.where(anew, 0, jnp.where(done, coef[:, -1:], coef)),
        pull=jnp.where(anew, plan.pull[:, response, None], jnp.where(done, pull[:, -1:], pull)),
        gaps=state.gaps.at[state.job].set(gap),
        rounds=state.rounds.at[state.job].set(spent),
    )


@kernel()
def _end(problem: Problem, lams: Array, tol: Array, coefs: Array, *record: Array) -> Solution:
    k, p = len(problem.form.null), len(problem.scale)
    place = jnp.argsort(jnp.argsort(-lams)) - len(lams)
    coef = coefs.mT.reshape(k, -1, p)[:, place].transpose(1, 2, 0)
    return conclude(problem, lams, tol, coef, *(a.reshape(k, -1)[:, place].max(0) for a in record))
