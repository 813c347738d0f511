"""Newton steps on the support, which finish what collinear columns leave to proximal steps.

With the signs fixed the objective is a quadratic. A round lets the features that most violate
optimality join the support, factorises once, and walks to that quadratic's minimum, dropping each
feature whose coefficient reaches zero on the way.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.precision import kernel
from gramian._solvers.penalized.forms import Inverse, window
from gramian._solvers.penalized.gap import Point, assess, slack
from gramian._solvers.penalized.problem import Problem


class _State(NamedTuple):
    point: Point
    damping: Array
    rounds: Array


class _Walk(NamedTuple):
    coef: Array
    direction: Array
    face: Array
    downdates: Array
    drops: Array
    blocked: Array


@kernel("square")
def newton(
    problem: Problem,
    lams: Array,
    points: Point,
    tol: Array,
    max_iter: Array,
    spent: Array,
    square: bool = False,
) -> tuple[Array, Array, Array]:
    """Coefficients (p, B), gaps and the rounds spent, after solving each gap above ``tol``.

    Each penalty starts from its own point or from the solution before it, whichever is better.
    With ``square``, the steps are taken on the Gram matrix of the problem's root.
    """
    problem = problem._replace(form=problem.form.squared()) if square else problem
    least = jnp.asarray(8 * jnp.finfo(lams.dtype).eps)

    def solve(last: Array, lane: Array) -> tuple[Array, tuple[Array, ...]]:
        one, (lam, own, (used,)) = problem.response(lane), window((lams, points, spent), lane)

        def going(state: _State) -> Array:
            open_ = jnp.where(state.rounds > used, state.point.gap[0], own.gap[0]) > tol
            return open_ & (state.rounds < max_iter) & (state.damping < 1)

        def one_round(state: _State) -> _State:
            old, stepping = state.point, state.rounds >= used
            coef = lax.cond(stepping, lambda: _descend(one, lam, old, state.damping), lambda: last)
            new = assess(one, lam, coef)
            # Dependent columns make the Hessian singular: damp it more until the step is sound.
            sound = (new.objective <= old.objective + 4 * slack(one, old.size) * old.size)[0]
            damping = jnp.where(sound | ~stepping, state.damping / 2, 30 * state.damping)
            point = jax.tree.map(lambda a, b: jnp.where(sound, a, b), new, old)
            return _State(point, jnp.maximum(damping, least), state.rounds + 1)

        point, _, rounds = lax.while_loop(going, one_round, _State(own, least, used - 1))
        return point.coef, (point.coef[:, 0], point.gap[0], rounds)

    coef, gaps, rounds = lax.scan(solve, points.coef[:, :1], jnp.arange(len(lams)))[1]
    return coef.T, gaps, jnp.maximum(rounds, spent)


def _descend(problem: Problem, lam: Array, point: Point, damping: Array) -> Array:
    w, l1, l2 = point.coef[:, 0], lam * problem.l1[:, 0], lam * problem.l2[:, 0]
    pull = point.pull[:, 0] - l2 * w
    room = min(len(w), 64, max(8, len(w) // 16))
    excess = jnp.where(w == 0, jnp.abs(pull) - l1 - slack(problem, point.size), 0)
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
