"""Newton steps on the support, which finish what collinear columns leave to proximal steps.

With the signs fixed the objective is a quadratic. A round lets the features that most violate
optimality join the support, factorises once, and moves to that quadratic's minimum, dropping each
feature whose coefficient reaches zero or a bound on the way.
"""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.magnitude import nonzero
from gramian._core.penalty import Bounds
from gramian._solvers.penalized.forms import Inverse, window
from gramian._solvers.penalized.gap import Iterate, assess, no_worse, slack
from gramian._solvers.penalized.problem import Problem


class _Round(NamedTuple):
    iterate: Iterate
    damping: Array
    rounds: Array


class _Move(NamedTuple):
    coef: Array
    direction: Array
    active: Array
    downdates: Array
    drops: Array
    blocked: Array


@kernel("square")
def newton(
    problem: Problem,
    lams: Array,
    iterates: Iterate,
    tol: Array,
    max_iter: Array,
    spent: Array,
    square: bool = False,
) -> tuple[Array, Array, Array]:
    """Coefficients (p, B), gaps and the rounds spent, after solving each gap above ``tol``.

    Each penalty starts from its own iterate or from the solution before it, whichever is better.
    With ``square``, the steps are taken on the Gram matrix of the problem's root.
    """
    problem = problem._replace(form=problem.form.squared()) if square else problem
    least = xp.asarray(8 * xp.finfo(lams.dtype).eps)

    def solve(last: Array, column: Array) -> tuple[Array, tuple[Array, ...]]:
        one, (lam, own, (used,)) = problem.response(column), window((lams, iterates, spent), column)

        def going(state: _Round) -> Array:
            open_ = xp.where(state.rounds > used, state.iterate.gap[0], own.gap[0]) > tol
            return open_ & (state.rounds < max_iter) & (state.damping < 1)

        def one_round(state: _Round) -> _Round:
            old, stepping = state.iterate, state.rounds >= used
            coef = backend.cond(
                stepping, lambda: _descend(one, lam, old, state.damping), lambda: last
            )
            new = assess(one, lam, coef)
            # Dependent columns make the Hessian singular: damp it more until the step is sound.
            sound = no_worse(one, new, old)[0] & (~stepping | (coef != old.coef).any())
            damping = xp.where(sound | ~stepping, state.damping / 2, 30 * state.damping)
            iterate = jax.tree.map(lambda a, b: xp.where(sound, a, b), new, old)
            return _Round(iterate, xp.maximum(damping, least), state.rounds + 1)

        iterate, _, rounds = backend.while_loop(going, one_round, _Round(own, least, used - 1))
        return iterate.coef, (iterate.coef[:, 0], iterate.gap[0], rounds)

    coef, gaps, rounds = backend.scan(solve, iterates.coef[:, :1], xp.arange(len(lams)))[1]
    return coef.T, gaps, xp.maximum(rounds, spent)


def _descend(problem: Problem, lam: Array, iterate: Iterate, damping: Array) -> Array:
    w, penalty = iterate.coef[:, 0], jax.tree.map(xp.ravel, problem.penalty.times(lam))
    (l1, l2, bounds), resting = penalty, penalty.resting(w)
    neg_gradient = iterate.neg_gradient[:, 0] - l2 * w
    room = min(len(w), 64, max(8, len(w) // 16))
    excess = xp.where(resting, penalty.violation(w, neg_gradient) - slack(problem, iterate.size), 0)
    largest = backend.top_k(excess / nonzero(iterate.size), room)  # which compares in float32
    chosen = backend.put(xp.zeros(len(w), bool), largest, True)
    active = ~resting | (chosen & (excess > 0))
    sign = xp.where(l1 > 0, xp.sign(xp.where(w == 0, neg_gradient, w)), 0)
    inverse = problem.form.inverse(active, l2 + damping)
    direction, piece = inverse(neg_gradient - l1 * sign), bounds and penalty.piece(sign)
    return _to_minimum(w, direction, sign, piece, active, inverse, 3 * room)[:, None]


def _to_minimum(
    coef: Array,
    direction: Array,
    sign: Array,
    piece: Bounds | None,
    active: Array,
    inverse: Inverse,
    max_drops: int,
) -> Array:
    """Holding a feature still takes one rank from the inverse; ``downdates`` are those taken."""

    def advance(move: _Move) -> _Move:
        direction = xp.where(move.active, move.direction, 0)
        if piece is None:
            end: Array | int = 0
            reach = xp.where(sign * direction < 0, -move.coef / direction, xp.inf)
        else:
            end = xp.where(direction < 0, piece.lower, piece.upper)
            reach = xp.where(direction != 0, (end - move.coef) / direction, xp.inf)
        first = xp.argmin(reach)
        length = xp.minimum(reach[first], 1)
        hit = xp.arange(len(coef)) == first
        column = inverse(hit.astype(coef.dtype)) - move.downdates[:, first] @ move.downdates
        moved = xp.where(reach <= length, end, move.coef + length * direction)
        return _Move(
            coef=moved if piece is None else xp.where(move.active, piece.clip(moved), moved),
            direction=(1 - length) * (direction - column * (direction[first] / column[first])),
            active=move.active & ~hit,
            downdates=backend.put(move.downdates, move.drops, column / xp.sqrt(column[first])),
            drops=move.drops + 1,
            blocked=(length < 1) & (column[first] > 0),
        )

    downdates = xp.zeros((max_drops, len(coef)), coef.dtype)
    move = _Move(coef, direction, active, downdates, xp.int32(0), xp.asarray(True))
    return backend.while_loop(lambda w: w.blocked & (w.drops < max_drops), advance, move).coef
