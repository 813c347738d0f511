"""Derivatives of a minimiser, from its optimality condition and not from the iterations."""

import jax
from jax import Array

from gramian._core.backend import backend, custom_jvp, xp
from gramian._solvers.penalized.problem import Problem, by_response


def _tangent(
    primals: tuple[Problem, Array, Array], tangents: tuple[Problem, Array, Array]
) -> tuple[Array, Array]:
    problem, lams, _ = primals
    coef = minimiser(*primals)
    count, p, k = coef.shape

    def imbalance(problem: Problem, lams: Array, coef: Array) -> Array:
        neg_gradient = jax.vmap(problem.form.neg_gradient)(coef)[0]
        if problem.dropped is not None:
            X, y, w = problem.dropped[:3]
            neg_gradient = neg_gradient + X.T @ (w[:, None] * (y - X @ coef))
        return neg_gradient - by_response(lams, k)[:, None] * problem.penalty.slope(coef)

    def condition(problem: Problem, lams: Array) -> tuple[Array, Array]:
        """A coefficient on a bound moves with it; between equal ones, with the one it presses."""
        held = coef
        if (bounds := problem.penalty.bounds) is not None:
            up = (coef >= bounds.upper) & ((coef > bounds.lower) | (imbalance(*primals) > 0))
            held = xp.where(up, bounds.upper, xp.where(coef <= bounds.lower, bounds.lower, coef))
        return imbalance(problem, lams, held), held

    @backend.checkpoint  # or reverse mode would keep a factor for every penalty
    def follow(column: tuple[Array, Array, Array]) -> Array:
        lam, w, push = column
        penalty = problem.penalty.times(lam)
        active, ridge = penalty.active(w[:, None])[:, 0], penalty.l2[:, 0]
        # The damping lets dependent columns through, and one refinement takes its bias out.
        inverse = problem.form.inverse(active, ridge + 4 * p**0.5 * xp.finfo(w.dtype).eps)
        move = inverse(push)
        return move + inverse(push - problem.form.curve(move) - ridge * move)

    push, carried = jax.jvp(condition, primals[:2], tangents[:2])[1]
    columns = by_response(lams, k).ravel(), coef.mT.reshape(-1, p), push.mT.reshape(-1, p)
    moved = backend.map(follow, columns).reshape(count, k, p).mT
    return coef, moved if problem.penalty.bounds is None else moved + carried


@custom_jvp(_tangent)
def minimiser(problem: Problem, lams: Array, coef: Array) -> Array:
    """``coef`` (L, p, k), which solves the problem, with the derivatives of a solution."""
    return coef
