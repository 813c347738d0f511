"""Newton steps on the support, which finish what collinear columns leave to proximal steps.

With the signs fixed the objective is a quadratic. A round lets the features that most violate
optimality join the support, factorises once, and walks to that quadratic's minimum, dropping each
feature whose coefficient reaches zero on the way.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._solvers.penalized.forms import Inverse
from gramian._solvers.penalized.gap import Point, duality_gap, objective, point_at, rounding
from gramian._solvers.penalized.problem import Problem


class _State(NamedTuple):
    point: Point
    gap: Array
    damping: Array
    rounds: Array


class _Walk(NamedTuple):
    coef: Array
    direction: Array
    face: Array
    downdates: Array
    drops: Array
    blocked: Array


def newton(
    problem: Problem, lams: Array, points: Point, gaps: Array, tol: Array, max_iter: Array
) -> tuple[Array, Array, Array]:
    """Coefficients (p, B), gaps and the most rounds spent, after solving each gap above ``tol``.

    Each penalty starts from its own point or from the one before it, whichever is better.
    """
    least = jnp.asarray(8 * jnp.finfo(gaps.dtype).eps)

    def solve(last: Point, lane: tuple[Array, Point, Array]) -> tuple[Point, tuple[Array, ...]]:
        lam, own, gap = lane
        worse = ~(objective(problem, lam, own) <= objective(problem, lam, last))
        start = _choose(worse & (gap > tol) & (max_iter > 0), last, own)

        def going(state: _State) -> Array:
            return (state.gap[0] > tol) & (state.rounds < max_iter) & (state.damping < 1)

        def one_round(state: _State) -> _State:
            old = state.point
            new = point_at(problem, _descend(problem, lam, old, state.damping))
            rise = objective(problem, lam, new) - objective(problem, lam, old)
            # Dependent columns make the Hessian singular: damp it more until the step is sound.
            sound = (rise <= rounding(problem, old.coef)[1])[0]
            damping = jnp.where(sound, jnp.maximum(least, state.damping / 2), 30 * state.damping)
            point = _choose(sound, new, old)
            return _State(point, duality_gap(problem, lam, point), damping, state.rounds + 1)

        end = lax.while_loop(going, one_round, _State(start, gap, least, jnp.int32(0)))
        return end.point, (end.point.coef[:, 0], end.gap[0], end.rounds)

    lanes = jax.tree.map(lambda a: a.T[..., None], (lams, points, gaps))
    origin = point_at(problem, jnp.zeros_like(points.coef[:, :1]))
    coef, gaps, rounds = lax.scan(solve, origin, lanes)[1]
    return coef.T, gaps, rounds.max()


def _descend(problem: Problem, lam: Array, point: Point, damping: Array) -> Array:
    w, l1, l2 = point.coef[:, 0], lam * problem.l1[:, 0], lam * problem.l2[:, 0]
    pull = point.pull[:, 0] - l2 * w
    room = min(len(w), 64, max(8, len(w) // 16))
    excess = jnp.where(w == 0, jnp.abs(pull) - l1 - rounding(problem, point.coef)[0], 0)
    chosen = lax.top_k(excess.astype(jnp.float32), room)[1]
    face = (w != 0) | (jnp.zeros(len(w), bool).at[chosen].set(True) & (excess > 0))
    sign = jnp.where(l1 > 0, jnp.sign(jnp.where(w == 0, pull, w)), 0)
    inverse = problem.form.inverse(face, l2 + damping)
    return _walk(w, inverse(pull - l1 * sign), sign, face, inverse, 3 * room)[:, None]


def _walk(
    coef: Array, direction: Array, sign: Array, face: Array, inverse: Inverse, max_drops: int
) -> Array:
    """Holding a feature at zero takes one rank from the inverse; ``downdates`` are those taken."""

    def advance(walk: _Walk) -> _Walk:
        direction = jnp.where(walk.face, walk.direction, 0)
        reach = jnp.where(sign * direction < 0, -walk.coef / direction, jnp.inf)
        first = jnp.argmin(reach)
        length = jnp.minimum(reach[first], 1)
        hit = jnp.arange(len(coef)) == first
        column = inverse(hit.astype(coef.dtype)) - walk.downdates[:, first] @ walk.downdates
        return _Walk(
            coef=jnp.where(reach <= length, 0, walk.coef + length * direction),
            direction=(1 - length) * (direction - column * (direction[first] / column[first])),
            face=walk.face & ~hit,
            downdates=walk.downdates.at[walk.drops].set(column / jnp.sqrt(column[first])),
            drops=walk.drops + 1,
            blocked=(length < 1) & (column[first] > 0),
        )

    downdates = jnp.zeros((max_drops, len(coef)), coef.dtype)
    walk = _Walk(coef, direction, face, downdates, jnp.int32(0), jnp.bool_(True))
    return lax.while_loop(lambda w: w.blocked & (w.drops < max_drops), advance, walk).coef


def _choose(first: Array, a: Point, b: Point) -> Point:
    return jax.tree.map(lambda x, y: jnp.where(first, x, y), a, b)
