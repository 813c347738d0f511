"""Proximal gradient steps for many penalties at once, each step one matrix product.

Step lengths alternate between Barzilai and Borwein's two estimates of the curvature along the
last step, so they follow the support's conditioning and need no Lipschitz constant.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.penalty import Bounds
from gramian._solvers.penalized.forms import Gram, Root, window
from gramian._solvers.penalized.gap import Iterate, assess, no_worse, unassessed
from gramian._solvers.penalized.problem import Problem

#: The most steps in a round, and the most penalties in a step.
STEPS, GROUP = 32, 16


class _Descent(NamedTuple):
    iterate: Iterate
    length: Array
    rounds: Array


class _Steps(NamedTuple):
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
) -> tuple[Iterate, Array]:
    """The iterate reached from ``start`` (p, B), and the rounds spent (B,).

    Penalties go in groups, since large ones need fewer steps and give small ones their start.
    With ``square``, the steps are taken on the Gram matrix of the problem's root.
    """
    rough = jax.tree.map(lambda a: a.astype(xp.float32), problem.form)
    rough = rough.squared() if square else rough
    null = xp.broadcast_to(problem.form.null, lams.shape)

    def solve_group(
        carry: tuple[Iterate, Array], first: Array
    ) -> tuple[tuple[Iterate, Array], Array]:
        iterates, last = carry
        own, own_lams, own_null = window((iterates.coef, lams, null), first, GROUP)
        before, lam_before, null_before = window((iterates.coef, lams, null), last)
        fresh = (own == problem.origin(1)).all(0)
        follows = fresh & (own_lams <= lam_before) & (own_null == null_before)
        part, begin = problem.response(first, GROUP), xp.where(follows, before, own)
        iterate, rounds = _rounds(part, rough, own_lams, begin, tol, max_iter)
        iterates = jax.tree.map(lambda a, b: backend.put_window(a, first, b), iterates, iterate)
        return (iterates, first + GROUP - 1), rounds

    if len(lams) <= GROUP:
        iterate, rounds = _rounds(problem, rough, lams, start, tol, max_iter)
    else:
        # The first two groups overlap where the count does not divide: they are the cheapest.
        firsts = np.arange(len(lams) - GROUP, -GROUP, -GROUP, dtype=np.int32)[::-1].clip(0)
        carry = unassessed(start), xp.int32(0)
        (iterate, _), spent = backend.scan(solve_group, carry, xp.asarray(firsts))
        rounds = spent[np.searchsorted(firsts, np.arange(len(lams)), "right") - 1]
    return iterate, xp.broadcast_to(rounds, lams.shape)


def _rounds(
    problem: Problem, rough: Gram | Root, lams: Array, start: Array, tol: Array, max_iter: Array
) -> tuple[Iterate, Array]:
    """A round finds a correction in float32, at twice the speed, to a gradient in full precision.

    It gives up after about p steps, by when Newton steps would have been as cheap.
    """
    patience = xp.minimum(max_iter, 3 + min(len(start), 1000) // STEPS)

    def one_round(state: _Descent) -> _Descent:
        # Round −1 takes no step and assesses the start, so that the gap is compiled only once.
        old, stepping = state.iterate, state.rounds >= 0
        open_ = (old.gap > tol) & stepping
        goal = xp.where(open_, xp.maximum(0.5 * tol / old.gap, 1e-6), xp.inf)
        coef, length = _correct(problem._replace(form=rough), lams, state, goal.astype(xp.float32))
        new = assess(problem, lams, xp.where(stepping & xp.isfinite(length), coef, old.coef))
        # A penalty that has met its tolerance keeps the group's further steps only if they help.
        keep = open_ | ~stepping | (new.gap < old.gap)
        if problem.penalty.bounds is not None:
            # Long steps can end in a far corner, which Newton steps are slow to leave.
            keep = keep & no_worse(problem, new, old)
        iterate = jax.tree.map(lambda a, b: xp.where(keep, a, b), new, old)
        return _Descent(iterate, length, state.rounds + 1)

    state = _Descent(unassessed(start), xp.full(lams.shape, 0.5, xp.float32), xp.int32(-1))
    iterate, _, rounds = backend.while_loop(
        lambda state: (state.iterate.gap > tol).any() & (state.rounds < patience), one_round, state
    )
    return iterate, rounds


def _correct(problem: Problem, lams: Array, state: _Descent, goal: Array) -> tuple[Array, Array]:
    """Step until the proximal gradient, which the gap follows, has fallen to ``goal`` of it."""
    w, (l1, l2, bounds) = state.iterate.coef, problem.penalty.times(lams)
    neg_gradient, unit = state.iterate.neg_gradient - l2 * w, state.iterate.size
    # Terms that cancel are combined before they are rounded, and brought into float32's range.
    to_zero, low, high, ridge = map(
        _rough, (-w / unit, (neg_gradient - l1) / unit, (neg_gradient + l1) / unit, l2)
    )
    room = bounds and Bounds(*(_rough((side - w) / unit) for side in bounds))

    def step(change: Array, bend: Array, length: Array) -> tuple[Array, Array, Array, Array]:
        # Soft thresholding is the median of zero and the steps for a positive and a negative sign.
        rate, drag, home = length / (1 + length * ridge), bend + ridge * change, to_zero - change
        least, most = rate * (low - drag), rate * (high - drag)
        move = xp.where(home <= least, least, xp.where(home <= most, home, most))
        moved = xp.where(move == home, to_zero, change + move)
        if room is not None:
            move, moved = (
                xp.where(room.reached(moved), room.clip(moved) - change, move),
                room.clip(moved),
            )
        curved = problem.form.curve(move)
        return moved, bend + curved, move, curved

    def two_steps(run: _Steps) -> _Steps:
        change, bend, move, curved = step(run.change, run.bend, run.length)
        moved = (move * move).sum(0)
        long = _ratio(moved, (move * curved).sum(0), run.length)
        change, bend, move, curved = step(change, bend, long)
        short = _ratio((move * curved).sum(0), xp.where(move == 0, 0, curved**2).sum(0), run.length)
        slope = moved / run.length**2
        first = xp.where(run.steps == 0, slope, run.first_slope)
        return _Steps(change, bend, short, slope, first, run.steps + 2)

    def going(run: _Steps) -> Array:
        return (run.slope > goal**2 * run.first_slope).any() & (run.steps < STEPS)

    zeros, ones = xp.zeros_like(low), xp.ones_like(goal)
    run = backend.while_loop(
        going, two_steps, _Steps(zeros, zeros, state.length, ones, ones, xp.int32(0))
    )
    coef = xp.where(run.change == to_zero, 0, w + unit * run.change)
    if bounds is not None and room is not None:
        coef = xp.where(run.change <= room.lower, bounds.lower, bounds.clip(coef))
        coef = xp.where(run.change >= room.upper, bounds.upper, coef)
    return coef, xp.where(xp.isfinite(run.slope), run.length, xp.nan)


def _rough(values: Array) -> Array:
    return xp.clip(values, -1e30, 1e30).astype(xp.float32)


def _ratio(above: Array, below: Array, default: Array) -> Array:
    return xp.where(above / below > 0, xp.minimum(above / below, 1e4), default)
