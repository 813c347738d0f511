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
from gramian._core.precision import full_precision, kernel
from gramian._core.rows import Rows
from gramian._core.traced import TracedControl
from gramian._solvers.penalized.forms import Root
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.lasso import Solution, conclude, solve
from gramian._solvers.penalized.problem import Problem

GROUP = 16
SIZES = 128, 768, 4608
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
    """A job is one group for one response; ``coefs`` (jobs, p, B) and ``gaps`` hold their results.

    ``level`` indexes the size of the working set, and is −1 at the end. Penalties below ``floor``
    are raised to it for now. ``coef`` and ``pull`` (p, B) are where the job stands.
    """

    job: Array
    level: Array
    floor: Array
    spent: Array
    coef: Array
    pull: Array
    coefs: Array
    gaps: Array


class _Task(NamedTuple):
    """What one round asks of its working set. A ``stopover`` is short of the job's penalties."""

    lams: Array
    tol: Array
    max_iter: Array
    stopover: Array
    scouting: Array


def wide_lasso(rows: Rows, problem: Problem, lams: Array, tol: Array, max_iter: Array) -> Solution:
    """Every penalty of ``lams`` (L,), for a problem in ``Root`` form."""
    p, n = problem.form.columns.shape
    sizes = [size for size in SIZES if 2 * size <= p and size <= max(SIZES[1], 6 * n)] + [p]
    fixed = lax.stop_gradient(problem) if isinstance(rows, TracedControl) else problem
    plan, state = _begin(fixed, lams, tol, max_iter)

    def one_round(state: _State, size: int) -> _State:
        task, chosen, columns, part, start = _choose(fixed, plan, state, size)
        coef, _, spent = solve(rows, part, task.lams, start, task.tol, task.max_iter)
        return _check(
            fixed, plan, state, task, spent, *_widen(fixed, plan, state, chosen, columns, coef)
        )

    def climb(state: _State) -> _State:
        for level, size in enumerate(sizes):
            step = functools.partial(one_round, size=size)
            state = rows.loop(functools.partial(_at_level, level), step, state)
        return state

    state = rows.loop(_unfinished, climb, state)
    return _end(problem, lams, tol, state.coefs, state.gaps)


@kernel()
def _at_level(level: int, state: _State) -> Array:
    return state.level == level


@kernel()
def _unfinished(state: _State) -> Array:
    return state.level >= 0


@kernel()
def _begin(problem: Problem, lams: Array, tol: Array, max_iter: Array) -> tuple[_Plan, _State]:
    lams, tol = lax.stop_gradient((lams, tol))
    width = GROUP if len(lams) > 1 else 1
    groups = jnp.pad(-jnp.sort(-lams), (-len(lams) % width, 0), mode="edge").reshape(-1, width)
    pull = problem.form.columns @ problem.form.target
    largest = jnp.where(problem.l1 > 0, jnp.abs(pull) / problem.l1, 0).max(0)
    coefs = jnp.zeros((len(groups) * len(largest), len(pull), width), lams.dtype)
    zero, coef = jnp.int32(0), coefs[0]
    state = _State(
        zero, zero, REACH * largest[0], zero, coef, coef + pull[:, :1], coefs, coefs[:, 0]
    )
    return _Plan(groups, pull, largest, tol, max_iter), state


@kernel("size")
def _choose(
    problem: Problem, plan: _Plan, state: _State, size: int
) -> tuple[_Task, Array, Array, Problem, Array]:
    """The support and the features nearest to joining it: their columns, problem and start."""
    response, group = jnp.divmod(state.job, len(plan.groups))
    columns, target = form = problem.form.response(response)
    lams = jnp.maximum(plan.groups[group], state.floor)
    stopover = state.floor > jnp.maximum(plan.groups[group, -1], 0)
    tol = jnp.maximum(plan.tol, jnp.where(stopover, 1e-3 * state.floor / plan.largest[response], 0))
    # A group's first working set misses a few features, so where steps are dear it gets only few.
    scouting = (state.spent == 0) & (SIZES[0] < size < len(columns))
    task = _Task(lams, tol, jnp.where(scouting, 1, plan.max_iter - state.spent), stopover, scouting)

    urge = jnp.where(state.coef == 0, jnp.abs(state.pull) - lams * problem.l1, jnp.inf).max(1)
    chosen = lax.top_k((urge / nonzero(jnp.sqrt(form.null))).astype(jnp.float32), size)[1]
    root = Root(columns[chosen], target)
    small = root.squared() if size <= 2 * len(target) and size < len(columns) else root
    part = Problem(small, problem.l1[chosen], problem.l2[chosen], problem.scale[chosen])
    return task, chosen, root.columns, part, state.coef[chosen]


@kernel()
def _widen(
    problem: Problem, plan: _Plan, state: _State, chosen: Array, columns: Array, coef: Array
) -> tuple[Array, Array, Array]:
    """The coefficients of all features, the residual, and whether the working set is too small."""
    target = problem.form.response(state.job // len(plan.groups)).target
    crowded = ((coef != 0).any(1).sum() > 0.85 * len(coef)) & (len(coef) < len(state.coef))
    return state.coef.at[chosen].set(coef), Root(columns, target).residual(coef), crowded


@functools.partial(jax.jit, donate_argnames="state")
@full_precision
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
    spent = state.spent + jnp.maximum(spent, 1)
    done = ~(gap > task.tol).any() | (spent >= plan.max_iter)

    job = state.job + (done & ~task.stopover)
    response, group = jnp.divmod(job, len(plan.groups))
    anew, largest = (job > state.job) & (group == 0), plan.largest[response]
    floor = REACH * jnp.where(anew, largest, jnp.minimum(task.lams[-1], largest))
    floor = jnp.where(floor > 1e-6 * largest, floor, 0)  # or lam = 0 would never be reached
    level = jnp.where(anew, 0, state.level + (crowded & ~task.scouting))
    return _State(
        job=job,
        level=jnp.where(job < len(state.gaps), level, -1),
        floor=jnp.where(done, floor, state.floor),
        spent=jnp.where(done, 0, spent),
        coef=jnp.where(anew, 0, jnp.where(done, coef[:, -1:], coef)),
        pull=jnp.where(anew, plan.pull[:, response, None], jnp.where(done, pull[:, -1:], pull)),
        coefs=state.coefs.at[state.job].set(coef),
        gaps=state.gaps.at[state.job].set(gap),
    )


@kernel()
def _end(problem: Problem, lams: Array, tol: Array, coefs: Array, gaps: Array) -> Solution:
    k, p = len(problem.form.null), len(problem.scale)
    place = jnp.argsort(jnp.argsort(-lams)) - len(lams)
    coef = coefs.mT.reshape(k, -1, p)[:, place].transpose(1, 2, 0)
    return conclude(problem, lams, coef, gaps.reshape(k, -1)[:, place].max(0), tol)
