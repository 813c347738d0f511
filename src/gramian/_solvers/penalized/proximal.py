"""Proximal gradient steps for many penalties at once, each step one matrix product.

Step lengths alternate between Barzilai and Borwein's two estimates of the curvature along the
last step, so they follow the support's conditioning and need no Lipschitz constant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gramian._core.precision import kernel
from gramian._solvers.penalized.forms import Gram, Root, window
from gramian._solvers.penalized.gap import Point, assess, unassessed
from gramian._solvers.penalized.problem import Problem

#: The most steps in a round, and the most penalties in a step.
STEPS, GROUP = 32, 16


class _State(NamedTuple):
    point: Point
    length: Array
    rounds: Array


class _Run(NamedTuple):
    """``bend`` is the Gram matrix times ``change``; ``slope`` is the squared proximal gradient."""

    change: Array
    bend: Array
    length: Array
    slope: Array
    first_slope: Array
    steps: Array


@kernel("square")
def proximal(
    problem: Problem, lams: Array, start: Array, tol: Array, max_iter: Array, square: bool = False
) -> tuple[Point, Array, Array]:
    """The point reached from ``start`` (p, B), the rounds spent (B,), and whether it gave up early.

    Penalties go in groups, since large ones need fewer steps and give small ones their start.
    With ``square``, the steps are taken on the Gram matrix of the problem's root.
    """
    rough = jax.tree.map(lambda a: a.astype(jnp.float32), problem.form)
    rough = rough.squared() if square else rough
    null = jnp.broadcast_to(problem.form.null, lams.shape)

    def solve_group(carry: tuple[Point, Array], first: Array) -> tuple[tuple[Point, Array], Array]:
        points, last = carry
        own, own_lams, own_null = window((points.coef, lams, null), first, GROUP)
        before, lam_before, null_before = window((points.coef, lams, null), last)
        follows = (own == 0).all(0) & (own_lams <= lam_before) & (own_null == null_before)
        part, begin = problem.response(first, GROUP), jnp.where(follows, before, own)
        point, rounds = _rounds(part, rough, own_lams, begin, tol, max_iter)
        points = jax.tree.map(
            lambda a, b: lax.dynamic_update_slice_in_dim(a, b, first, -1), points, point
        )
        return (points, first + GROUP - 1), rounds

    if len(lams) <= GROUP:
        point, rounds = _rounds(problem, rough, lams, start, tol, max_iter)
    else:
        # The first two groups overlap where the count does not divide: they are the cheapest.
        firsts = np.arange(len(lams) - GROUP, -GROUP, -GROUP, dtype=np.int32)[::-1].clip(0)
        carry = unassessed(start), jnp.int32(0)
        (point, _), spent = lax.scan(solve_group, carry, jnp.asarray(firsts))
        rounds = spent[np.searchsorted(firsts, np.arange(len(lams)), "right") - 1]
    rounds = jnp.broadcast_to(rounds, lams.shape)
    return point, rounds, ((point.gap > tol) & (rounds < max_iter)).any()


def _rounds(
    problem: Problem, rough: Gram | Root, lams: Array, start: Array, tol: Array, max_iter: Array
) -> tuple[Point, Array]:
    """A round finds a correction in float32, at twice the speed, to a pull in full precision.

    It gives up after about p steps, by when Newton steps would have been as cheap.
    """
    patience = jnp.minimum(max_iter, 3 + min(len(start), 1000) // STEPS)

    def one_round(state: _State) -> _State:
        # Round −1 takes no step and assesses the start, so that the gap is compiled only once.
        old, stepping = state.point, state.rounds >= 0
        open_ = (old.gap > tol) & stepping
        goal = jnp.where(open_, jnp.maximum(0.5 * tol / old.gap, 1e-6), jnp.inf)
        coef, length = _correct(problem._replace(form=rough), lams, state, goal.astype(jnp.float32))
        new = assess(problem, lams, jnp.where(stepping & jnp.isfinite(length), coef, old.coef))
        # A penalty that has met its tolerance keeps the group's further steps only if they help.
        keep = open_ | ~stepping | (new.gap < old.gap)
        point = jax.tree.map(lambda a, b: jnp.where(keep, a, b), new, old)
        return _State(point, length, state.rounds + 1)

    state = _State(unassessed(start), jnp.full(lams.shape, 0.5, jnp.float32), jnp.int32(-1))
    point, _, rounds = lax.while_loop(
        lambda state: (state.point.gap > tol).any() & (state.rounds < patience), one_round, state
    )
    return point, rounds


def _correct(problem: Problem, lams: Array, state: _State, goal: Array) -> tuple[Array, Array]:
    """Step until the proximal gradient, which the gap follows, has fallen to ``goal`` of it."""
    w, l1, l2 = state.point.coef, lams * problem.l1, lams * problem.l2
    pull, unit = state.point.pull - l2 * w, state.point.size
    # Terms that cancel are combined before they are rounded, and brought into float32's range.
    to_zero, low, high, ridge = (
        jnp.clip(a, -1e30, 1e30).astype(jnp.float32)
        for a in (-w / unit, (pull - l1) / unit, (pull + l1) / unit, l2)
    )

    def step(change: Array, bend: Array, length: Array) -> tuple[Array, Array, Array, Array]:
        # Soft thresholding is the median of zero and the steps for a positive and a negative sign.
        rate, drag, home = length / (1 + length * ridge), bend + ridge * change, to_zero - change
        least, most = rate * (low - drag), rate * (high - drag)
        move = jnp.where(home <= least, least, jnp.where(home <= most, home, most))
        curved = problem.form.curve(move)
        return jnp.where(move == home, to_zero, change + move), bend + curved, move, curved

    def two_steps(run: _Run) -> _Run:
        change, bend, move, curved = step(run.change, run.bend, run.length)
        moved = (move * move).sum(0)
        long = _ratio(moved, (move * curved).sum(0), run.length)
        change, bend, move, curved = step(change, bend, long)
        short = _ratio(
            (move * curved).sum(0), jnp.where(move == 0, 0, curved**2).sum(0), run.length
        )
        slope = moved / run.length**2
        first = jnp.where(run.steps == 0, slope, run.first_slope)
        return _Run(change, bend, short, slope, first, run.steps + 2)

    def going(run: _Run) -> Array:
        return (run.slope > goal**2 * run.first_slope).any() & (run.steps < STEPS)

    zeros, ones = jnp.zeros_like(low), jnp.ones_like(goal)
    run = lax.while_loop(
        going, two_steps, _Run(zeros, zeros, state.length, ones, ones, jnp.int32(0))
    )
    coef = jnp.where(run.change == to_zero, 0, w + unit * run.change)
    return coef, jnp.where(jnp.isfinite(run.slope), run.length, jnp.nan)


def _ratio(above: Array, below: Array, default: Array) -> Array:
    return jnp.where(above / below > 0, jnp.minimum(above / below, 1e4), default)
