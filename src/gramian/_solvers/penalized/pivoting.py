"""Block principal pivoting (Júdice and Pires 1994): many penalties at once, on few features.

A round guesses every penalty's signs, solves for them in one batched call, and mends the guesses
that break optimality. It can cycle on collinear columns, so it has only a few rounds.
"""

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._solvers.penalized.gap import Iterate, assess, slack
from gramian._solvers.penalized.problem import Problem

_ROUNDS = 16


@kernel()
def pivoting(problem: Problem, lams: Array, start: Array, max_iter: Array) -> tuple[Iterate, Array]:
    """The iterates (p, B), from the signs of ``start``, and the rounds that each took (B,).

    A penalty that is left open is back at the origin, with all its rounds still to spend.
    """
    (gram, cross, null), penalty = problem.form, problem.penalty.times(lams)
    identity = xp.eye(len(gram), dtype=gram.dtype)
    damped, signed = penalty.l2 + 8 * xp.finfo(gram.dtype).eps, penalty.l1 > 0
    bounded = penalty.bounds is not None

    def one_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        coef, sign, open_, rounds = state
        active = sign != 0
        held = xp.where(active, 0, coef) if bounded else 0
        remaining = cross - gram @ held if bounded else cross
        both = active.T[:, None] & active.T[..., None]
        matrices = xp.where(both, gram, 0) + identity * xp.where(active, damped, 1).T[:, None]
        sides = xp.where(active, remaining - penalty.l1 * sign, 0).T[..., None]
        coef = xp.where(active, xp.linalg.solve(matrices, sides)[..., 0].T, held)
        neg_gradient, error = cross - gram @ coef, slack(problem, null**0.5 + xp.abs(coef).sum(0))
        if bounded:
            neg_gradient, inside = neg_gradient - penalty.l2 * coef, penalty.piece(sign).clip(coef)
            coef, leaves = inside, inside != coef
        else:
            leaves = signed & (sign * coef < 0)
        # With wrong signs among the coefficients, the gradient is a poor guide to who should join.
        joins = ~active & (penalty.violation(coef, neg_gradient) > error) & ~leaves.any(0)
        heading = xp.where(coef == 0, neg_gradient, coef) if bounded else neg_gradient
        sign = xp.where(leaves, 0, xp.where(joins, xp.sign(heading), sign))
        return coef, sign, (leaves | joins).any(0), rounds + open_

    def going(state: tuple[Array, ...]) -> Array:
        return state[2].any() & (state[3].max() < xp.minimum(max_iter, _ROUNDS))

    counts = xp.zeros(len(lams), xp.int32)
    signs = xp.where(penalty.resting(start), 0, xp.sign(start))
    begin: tuple[Array, ...] = start, signs, counts == 0, counts
    coef, _, open_, rounds = backend.while_loop(going, one_round, begin)
    solved = ~open_ & xp.isfinite(coef).all(0)
    return assess(problem, lams, xp.where(solved, coef, problem.origin(1))), rounds * solved
