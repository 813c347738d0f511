"""The penalties that a path tries when it is given none."""

import jax.numpy as jnp
from jax import Array

from gramian._core.precision import kernel
from gramian._solvers.penalized.problem import Problem

N_LAMS = 100


@kernel()
def sufficient_lam(problem: Problem) -> Array:
    """A penalty, (1,), that holds every feature with an L1 term at zero: no pull exceeds √null."""
    return 2 * _largest(jnp.sqrt(problem.form.null)[None], problem.l1)[None]


@kernel()
def default_lams(problem: Problem, count: Array, free_fit: Array | None = None) -> Array:
    """Evenly spaced in the logarithm, falling, for data of ``count`` rows.

    With an L1 term they start where the first feature is about to enter; ``free_fit`` (1, p, k)
    is the solution at ``sufficient_lam``, needed where some features are free. Ridge's run from a
    fit shrunk a hundredfold to one that the smallest column hardly feels.
    """
    p, k = len(problem.scale), len(problem.form.null)
    coef = jnp.zeros((p, k), count.dtype) if free_fit is None else free_fit[0] * problem.scale
    top = _largest(jnp.abs(problem.form.pull(coef)[0]), problem.l1)
    top = jnp.where(top > 0, top, 1)  # a constant response: every penalty gives the same fit
    lasso = top, jnp.where(count > p, 1e-3, 1e-2).astype(top.dtype)

    felt = _inverse(problem.l2)
    top = jnp.where(felt.any(), 100 * felt.sum(), 1)
    bottom = 1e-4 * jnp.where(felt > 0, felt, top).min()
    ridge = top, jnp.maximum(bottom / top, jnp.finfo(top.dtype).eps)

    top, span = (jnp.where(problem.l1.any(), a, b) for a, b in zip(lasso, ridge, strict=True))
    return top * span ** jnp.linspace(0, 1, N_LAMS, dtype=top.dtype)


def _largest(pull: Array, l1: Array) -> Array:
    return (pull * _inverse(l1)).max()


def _inverse(strength: Array) -> Array:
    return jnp.where(strength > 0, 1 / jnp.where(strength > 0, strength, 1), 0)
