"""The duality gap: a bound on how far an objective lies above its minimum."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.problem import Problem


class Point(NamedTuple):
    """``coef`` (p, B), with minus half the MSE's gradient (p, B) and the MSE (B,) there."""

    coef: Array
    pull: Array
    mse: Array


def point_at(problem: Problem, coef: Array) -> Point:
    return Point(coef, *problem.form.pull(coef))


def objective(problem: Problem, lams: Array, point: Point) -> Array:
    size = jnp.abs(point.coef)
    return point.mse + lams * (size * (2 * problem.l1 + problem.l2 * size)).sum(0)


def rounding(problem: Problem, coef: Array) -> tuple[Array, Array]:
    """The rounding errors to expect in the pull and in the objective, each (B,)."""
    size = jnp.sqrt(problem.form.null) + jnp.abs(coef).sum(0)
    # A root allows more, so that it accepts what was solved on the Gram matrix of its columns.
    error = (2 if isinstance(problem.form, Gram) else 6) * jnp.finfo(coef.dtype).eps * size
    return error, 4 * error * size


def duality_gap(problem: Problem, lams: Array, point: Point) -> Array:
    """The gap over the null objective, (B,): the smaller of those at two dual points.

    A free feature admits no dual point until its pull is zero, which holds only to rounding. So
    each pull is first moved toward its optimal value by its rounding error.
    """
    w, l1, l2 = point.coef, lams * problem.l1, lams * problem.l2
    pull = point.pull - l2 * w
    optimal = jnp.where(w == 0, jnp.clip(pull, -l1, l1), l1 * jnp.sign(w))
    slack = rounding(problem, w)[0]
    pull = jnp.clip(optimal, pull - slack, pull + slack)

    # The residual, shrunk until it is feasible for the lasso that has the L2 term as extra rows.
    shrink = jnp.where(jnp.abs(pull) > l1, l1 / jnp.abs(pull), 1).min(0)
    terms = 2 * (l1 * jnp.abs(w) - shrink * pull * w) + (1 - shrink) ** 2 * l2 * w * w
    shrunk = (1 - shrink) ** 2 * jnp.maximum(point.mse, 0) + terms.sum(0)

    # The residual itself, where the L2 term pays for what the L1 term cannot hold.
    held = jnp.clip(pull + l2 * w, -l1, l1)
    excess = jnp.where(pull == held, 0, (pull - held) ** 2 / l2)
    plain = (2 * (l1 * jnp.abs(w) - held * w) + excess).sum(0)

    null = problem.form.null
    return jnp.maximum(jnp.minimum(shrunk, plain), 0) / jnp.where(null > 0, null, 1)
