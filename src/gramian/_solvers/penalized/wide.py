"""The lasso on wide data: small working sets, checked against all the features.

Penalties go in falling order and in groups, so that a check is one matrix product for the whole
group. The working set has one of a few fixed sizes, each compiled when it is first needed.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._solvers.penalized.forms import Root
from gramian._solvers.penalized.gap import Point, duality_gap
from gramian._solvers.penalized.lasso import Solution, conclude, solve
from gramian._solvers.penalized.problem import Problem

GROUP = 16
#: No penalty is tried below this fraction of the last one solved: its working set would be a guess.
REACH = 0.3


class _Plan(NamedTuple):
    """``groups`` (G, B) of penalties; for each response the pull at zero, and where it is held."""

    groups: Array
    pull: Array
    largest: Array
    tol: Array
    max_iter: Array


class _State(NamedTuple):
    """A job is one group for one response. ``coef`` (jobs, p, B) and ``gap`` hold their results."""

    job: Array
    level: Array
    floor: Array
    spent: Array
    point: Point
    coef: Array
    gap: Array


def wide_lasso(rows: Rows, problem: Problem, lams: Array, tol: Array, max_iter: Array) -> Solution:
    """Every penalty of ``lams`` (L,), for a problem in ``Root`` form."""
    p, n = problem.form.columns.shape
    sizes = [size for size in (128, 768, 4608) if 2 * size <= p and size <= max(768, 6 * n)] + [p]
    plan, state = _begin(problem, lams, tol, max_iter)

    def climb(state: _State) -> _State:
        for level, size in enumerate(sizes):
            work = functools.partial(_work, problem, plan, state, level, size)
            state = rows.branch(_due(state, level), work, lambda state=state: state)  # type: ignore[misc]
        return state

    return _end(problem, lams, tol, rows.loop(lambda s: _due(s, s.level), climb, state))


@kernel()
def _begin(problem: Problem, lams: Array, tol: Array, max_iter: Array) -> tuple[_Plan, _State]:
    problem, lams, tol = lax.stop_gradient((problem, lams, tol))
    width = GROUP if len(lams) > 1 else 1
    groups = jnp.pad(-jnp.sort(-lams), (-len(lams) % width, 0), mode="edge").reshape(-1, width)
    pull = problem.form.columns @ problem.form.target
    largest = jnp.where(problem.l1 > 0, jnp.abs(pull) / problem.l1, 0).max(0)
    jobs = len(groups) * len(largest)
    coef, gap = (
        jnp.zeros((jobs, len(pull), width), lams.dtype),
        jnp.zeros((jobs, width), lams.dtype),
    )
    point = Point(coef[0], jnp.broadcast_to(pull[:, :1], coef[0].shape), gap[0])
    zero = jnp.int32(0)
    state = _State(zero, zero, REACH * largest[0], zero, point, coef, gap)
    return _Plan(groups, pull, largest, tol, max_iter), state


@kernel()
def _due(state: _State, level: Array) -> Array:
    return (state.job < len(state.gap)) & (state.level == level)


@kernel("size")
def _work(problem: Problem, plan: _Plan, state: _State, level: Array, size: int) -> _State:
    """Rounds with working sets of ``size`` features, for as long as that size suits."""
    problem = lax.stop_gradient(problem)
    return lax.while_loop(lambda s: _due(s, level), lambda s: _round(problem, plan, s, size), state)


def _round(problem: Problem, plan: _Plan, state: _State, size: int) -> _State:
    response, group = jnp.divmod(state.job, len(plan.groups))
    problem, largest = problem.response(response), plan.largest[response]
    lams = jnp.maximum(plan.groups[group], state.floor)
    stopover = state.floor > plan.groups[group, -1]
    tol = jnp.where(stopover, jnp.maximum(plan.tol, 1e-3 * state.floor / largest), plan.tol)

    # A group's first working set misses a few features, so where steps are dear it gets only few.
    whole = size == len(problem.scale)
    scouting = (state.spent == 0) & (state.level > 0) & (not whole)
    budget = jnp.minimum(plan.max_iter - state.spent, jnp.where(scouting, 3, plan.max_iter))
    point, spent = _improve(problem, lams, state.point, size, tol, budget)
    gap, spent = duality_gap(problem, lams, point), state.spent + jnp.maximum(spent, 1)

    done = ~(gap > tol).any() | (spent >= plan.max_iter) | whole
    crowded = ((point.coef != 0).any(1).sum() > 0.85 * size) & ~scouting & (not whole)
    state = state._replace(
        level=state.level + crowded,
        spent=spent.astype(jnp.int32),
        point=point,
        coef=state.coef.at[state.job].set(point.coef),
        gap=state.gap.at[state.job].set(gap),
    )
    moved = _move_on(plan, state, lams[-1], stopover)
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(done, a, b), moved, state)


def _improve(
    problem: Problem, lams: Array, point: Point, size: int, tol: Array, max_iter: Array
) -> tuple[Point, Array]:
    """Solve on the support and the features nearest to joining it."""
    columns, target = problem.form
    urge = jnp.where(point.coef == 0, jnp.abs(point.pull) - lams * problem.l1, jnp.inf).max(1)
    unit = jnp.sqrt(jnp.where(problem.form.null > 0, problem.form.null, 1))
    chosen = lax.top_k((urge / unit).astype(jnp.float32), size)[1]
    root = Root(columns[chosen], target)
    form = root.squared() if size <= 2 * len(target) and size < len(columns) else root
    part = Problem(form, problem.l1[chosen], problem.l2[chosen], problem.scale[chosen])
    coef, _, spent = solve(part, lams, point.coef[chosen], 0.99 * tol, max_iter)
    residual = root.residual(coef)
    return Point(point.coef.at[chosen].set(coef), columns @ residual, (residual**2).sum(0)), spent


def _move_on(plan: _Plan, state: _State, solved: Array, stopover: Array) -> _State:
    """Start the next penalties from the last solution, or the next response from zero."""
    job = state.job + ~stopover
    response, group = jnp.divmod(job, len(plan.groups))
    anew, largest = (group == 0) & ~stopover, plan.largest[response]
    coef = jnp.where(anew, 0, state.point.coef[:, -1])
    pull = jnp.where(anew, plan.pull[:, response], state.point.pull[:, -1])
    coef, pull = (jnp.broadcast_to(a[:, None], state.point.coef.shape) for a in (coef, pull))
    floor = REACH * jnp.where(anew, largest, jnp.minimum(solved, largest))
    return state._replace(
        job=job,
        level=jnp.where(anew, 0, state.level),
        floor=jnp.where(floor > 1e-6 * largest, floor, 0),  # or lam = 0 would never be reached
        spent=jnp.int32(0),
        point=Point(coef, pull, state.point.mse),
    )


@kernel()
def _end(problem: Problem, lams: Array, tol: Array, state: _State) -> Solution:
    k, p = len(problem.form.null), len(problem.scale)
    place = jnp.argsort(jnp.argsort(-lams)) - len(lams)
    coef = state.coef.mT.reshape(k, -1, p)[:, place].transpose(1, 2, 0)
    return conclude(problem, lams, coef, state.gap.reshape(k, -1)[:, place].max(0), tol)
