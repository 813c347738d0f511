"""Derivatives of a minimiser, from its optimality condition and not from the iterations."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.precision import full_precision
from gramian._solvers.penalized.problem import Problem


@jax.custom_jvp
def minimiser(problem: Problem, lams: Array, coef: Array) -> Array:
    """``coef`` (L, p, k), which solves the problem, with the derivatives of a solution."""
    return coef


@minimiser.defjvp
@full_precision
def _tangent(
    primals: tuple[Problem, Array, Array], tangents: tuple[Problem, Array, Array]
) -> tuple[Array, Array]:
    problem, lams, _ = primals
    coef = minimiser(*primals)
    count, p, k = coef.shape

    def condition(problem: Problem, lams: Array) -> Array:
        pull = jax.vmap(problem.form.pull)(coef)[0]
        return pull - lams[:, None, None] * (problem.l1 * jnp.sign(coef) + problem.l2 * coef)

    @jax.checkpoint  # or reverse mode would keep a factor for every penalty
    def follow(lane: tuple[Array, Array, Array]) -> Array:
        lam, w, push = lane
        face, ridge = (w != 0) | (lam * problem.l1[:, 0] == 0), lam * problem.l2[:, 0]
        # The damping lets dependent columns through, and one refinement takes its bias out.
        inverse = problem.form.inverse(face, ridge + 4 * p**0.5 * jnp.finfo(w.dtype).eps)
        move = inverse(push)
        return move + inverse(push - problem.form.curve(move) - ridge * move)

    push = jax.jvp(condition, primals[:2], tangents[:2])[1]
    lanes = jnp.repeat(lams, k), coef.mT.reshape(-1, p), push.mT.reshape(-1, p)
    return coef, lax.map(follow, lanes).reshape(count, k, p).mT
