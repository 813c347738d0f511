"""The duality gap: a bound on how far an objective lies above its minimum."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.magnitude import nonzero
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.problem import Problem


class Point(NamedTuple):
    """``coef`` (p, B), and ``pull`` (p, B), which is minus half the MSE's gradient there.

    The others are (B,). ``gap`` is relative to the null objective, and ``size`` is √null + ‖coef‖₁,
    which sets the rounding errors.
    """

    coef: Array
    pull: Array
    objective: Array
    gap: Array
    size: Array


def unassessed(coef: Array) -> Point:
    """A point that any other beats."""
    unknown = jnp.full_like(coef[0], jnp.inf)
    return Point(coef, coef, unknown, unknown, unknown)


def slack(problem: Problem, size: Array) -> Array:
    """The rounding error to expect in a pull."""
    # A root allows more, so that it accepts what was solved on the Gram matrix of its columns.
    return (2 if isinstance(problem.form, Gram) else 6) * jnp.finfo(size.dtype).eps * size


def assess(
    problem: Problem, lams: Array, coef: Array, known: tuple[Array, Array] | None = None
) -> Point:
    """The point at ``coef``, whose pull and MSE may be ``known``.

    The gap is the smaller of those at two dual points: the residual, shrunk until it is feasible
    for the lasso that has the L2 term as extra rows; and the residual itself, where the L2 term
    pays for any pull that the L1 term cannot hold.
    """
    w, l1, l2, null = coef, lams * problem.l1, lams * problem.l2, problem.form.null
    pull, mse = known or problem.form.pull(w)
    length, lasso_term, ridge_term = _reduce(jnp.abs(w), l1 * jnp.abs(w), l2 * w * w)
    size = jnp.sqrt(null) + length

    # A free feature admits no dual point until its pull is zero, which holds only to rounding. So
    # each pull is first moved toward its optimal value by its rounding error.
    net, error = pull - l2 * w, slack(problem, size)
    optimal = jnp.where(w == 0, jnp.clip(net, -l1, l1), l1 * jnp.sign(w))
    net = jnp.clip(optimal, net - error, net + error)
    held = jnp.clip(net + l2 * w, -l1, l1)
    slackness, work, plain, cut = _reduce(
        (optimal - net) * w,
        net * w,
        2 * (optimal - held) * w + jnp.where(net == held, 0, (net - held) ** 2 / l2),
        jnp.where(jnp.abs(net) > l1, 1 - l1 / jnp.abs(net), 0),
        last=jnp.maximum,
    )
    shrunk = cut**2 * (jnp.maximum(mse, 0) + ridge_term) + 2 * (slackness + cut * work)
    gap = jnp.maximum(jnp.minimum(shrunk, plain), 0) / nonzero(null)
    return Point(coef, pull, mse + 2 * lasso_term + ridge_term, gap, size)


def _reduce(*terms: Array, last: Callable[[Array, Array], Array] = jnp.add) -> tuple[Array, ...]:
    """Sums over the features. XLA makes one kernel of them, and three of each ``jnp.sum``."""

    def combine(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
        return (*map(jnp.add, a[:-1], b[:-1]), last(a[-1], b[-1]))

    return lax.reduce(terms, (terms[0].dtype.type(0),) * len(terms), combine, (0,))
