"""Proximal gradient steps for many penalties at once, each step one matrix product.

Step lengths alternate between Barzilai and Borwein's two estimates of the curvature along the
last step, so they follow the support's conditioning and need no Lipschitz constant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._solvers.penalized.gap import Point, duality_gap, point_at
from gramian._solvers.penalized.problem import Problem


class _State(NamedTuple):
    point: Point
    gap: Array
    length: Array
    steps: Array
    rounds: Array


def proximal(
    problem: Problem, lams: Array, start: Array, tol: Array, max_iter: Array
) -> tuple[Point, Array, Array]:
    """The point reached from ``start`` (p, B), its gaps and the rounds spent, for one response.

    A round finds a correction in float32, at twice the speed, to a pull taken in full precision.
    It gives up after about p steps, by when Newton steps would have been as cheap.
    """
    rough = jax.tree.map(lambda a: a.astype(jnp.float32), problem.form)

    def going(state: _State) -> Array:
        open_ = (state.gap > tol).any() & (state.steps < min(len(start), 1000))
        return (state.rounds < 0) | (open_ & (state.rounds < max_iter))

    def one_round(state: _State) -> _State:
        # Round −1 takes no step and measures the start, so that the gap is compiled only once.
        pairs = jnp.where(state.rounds < 0, 0, jnp.maximum(4, state.steps // 8))
        coef, length = _correct(problem._replace(form=rough), lams, state, pairs)
        moves = (state.gap > tol) & jnp.isfinite(length)
        point = point_at(problem, jnp.where(moves, coef, state.point.coef))
        gap = duality_gap(problem, lams, point)
        return _State(point, gap, length, state.steps + 2 * pairs, state.rounds + 1)

    zeros, length = jnp.zeros_like(start[0]), jnp.full(lams.shape, 0.5, jnp.float32)
    state = _State(Point(start, start, zeros), zeros - 1, length, jnp.int32(0), jnp.int32(-1))
    state = lax.while_loop(going, one_round, state)
    return state.point, state.gap, state.rounds


def _correct(problem: Problem, lams: Array, state: _State, pairs: Array) -> tuple[Array, Array]:
    w, l1, l2 = state.point.coef, lams * problem.l1, lams * problem.l2
    pull = state.point.pull - l2 * w
    # In units of the largest pull, and with the terms that cancel combined before rounding.
    unit = jnp.abs(state.point.pull).max(0) + jnp.finfo(w.dtype).tiny ** 0.5
    to_zero, low, high, ridge = (
        jnp.clip(a, -1e30, 1e30).astype(jnp.float32)
        for a in (-w / unit, (pull - l1) / unit, (pull + l1) / unit, l2)
    )

    def step(change: Array, bend: Array, length: Array) -> tuple[Array, Array, Array, Array]:
        # Soft thresholding is the median of zero and the steps for a positive and a negative sign.
        ends = ((change + length * (end - bend)) / (1 + length * ridge) for end in (low, high))
        new = jnp.clip(to_zero, *ends)
        move = new - change
        curved = problem.form.curve(move)
        return new, bend + curved, move, curved

    def pair(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        change, bend, short = carry
        change, bend, move, curved = step(change, bend, short)
        long = _ratio(move * move, move * curved, short)
        change, bend, move, curved = step(change, bend, long)
        return change, bend, _ratio(move * curved, jnp.where(move == 0, 0, curved**2), short)

    zeros = jnp.zeros_like(low)
    change, _, length = lax.fori_loop(0, pairs, pair, (zeros, zeros, state.length))
    return jnp.where(change == to_zero, 0, w + unit * change), length + 0 * change.sum(0)


def _ratio(above: Array, below: Array, default: Array) -> Array:
    ratio = above.sum(0) / below.sum(0)
    return jnp.where(ratio > 0, jnp.minimum(ratio, 1e4), default)
