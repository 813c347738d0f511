"""The penalties that a path tries when it is given none."""

from jax import Array

from gramian._core.backend import xp
from gramian._solvers.penalized.gap import slack
from gramian._solvers.penalized.problem import Problem

N_LAMS = 100


def sufficient_lam(problem: Problem) -> Array:
    """A penalty, (1,), that holds all features with an L1 term at rest, by Cauchy-Schwarz."""
    mse = problem.form.null
    if problem.penalty.bounds is not None:
        mse = xp.maximum(mse, problem.form.neg_gradient(problem.origin(len(mse)))[1])
    return 2 * (xp.sqrt(mse) * _inverse(problem.penalty.l1)).max()[None]


def entering_lam(problem: Problem, neg_gradient: Array) -> Array:
    """Where each feature that has an L1 term leaves ``problem.origin``, (p, k), or 0 for never."""
    l1, l2, bounds = problem.penalty
    if bounds is None:
        return xp.abs(neg_gradient) * _inverse(l1)
    origin = problem.origin(1)
    pull = xp.where(bounds.blocks(origin, neg_gradient) | (l1 == 0), 0, xp.abs(neg_gradient))
    return pull * _inverse(l1 + l2 * xp.abs(origin))


def default_lams(problem: Problem, count: Array, free_fit: Array | None = None) -> Array:
    """Evenly spaced in the logarithm, falling, for data of ``count`` rows.

    With an L1 term they start where the first feature is about to enter; ``free_fit`` (1, p, k)
    is the solution at ``sufficient_lam``, needed where some features are free. Ridge's run from a
    fit shrunk a hundredfold to one that the smallest column hardly feels.
    """
    p, k = len(problem.scale), len(problem.form.null)
    coef = problem.origin(k) if free_fit is None else free_fit[0] * problem.scale
    pull = problem.form.neg_gradient(coef)[0]
    if free_fit is not None:  # The path solves that again, and rounding must let no feature in.
        error = slack(problem, xp.sqrt(problem.form.null) + xp.abs(coef).sum(0))
        pull = pull + 4 * error * xp.sign(pull)
    top = entering_lam(problem, pull).max()
    top = xp.where(top > 0, top, 1)  # a constant response: every penalty gives the same fit
    lasso = top, xp.where(count > p, 1e-3, 1e-2).astype(top.dtype)

    felt = _inverse(problem.penalty.l2)
    top = xp.where(felt.any(), 100 * felt.sum(), 1)
    bottom = 1e-4 * xp.where(felt > 0, felt, top).min()
    ridge = top, xp.maximum(bottom / top, xp.finfo(top.dtype).eps)

    top, span = (
        xp.where(problem.penalty.l1.any(), a, b) for a, b in zip(lasso, ridge, strict=True)
    )
    return top * span ** xp.linspace(0, 1, N_LAMS, dtype=top.dtype)


def _inverse(strength: Array) -> Array:
    return xp.where(strength > 0, 1 / xp.where(strength > 0, strength, 1), 0)
