"""Derivatives of a GLM's minimiser, from its optimality condition and not from the steps."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.backend import custom_jvp
from gramian._core.model import Params
from gramian._core.moments import unit_scale
from gramian._core.penalty import Penalty
from gramian._solvers.glm.matrix_free import solve_exactly
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import block_sums


def _tangent(
    primals: tuple[Objective, Array, Params], tangents: tuple[Objective, Array, Params]
) -> tuple[Params, Params]:
    objective, lam, _ = primals
    model = minimiser(*primals)
    coef, still = model.coef.reshape(-1, 1), jax.tree.map(jnp.zeros_like, model)
    penalty, K = objective.penalty(lam), objective.width
    moving = objective.free_coefficients() & penalty.active(coef)[:, 0]
    moving = jnp.append(objective.free_intercepts(), moving)

    def condition(objective: Objective, lam: Array) -> Array:
        """Half the gradient, with the coefficients that a bound holds following it."""
        own = objective.penalty(lam)
        at = _held(own, coef)
        moved = Params(at.reshape(model.coef.shape), model.intercept)
        slope, level = objective.sums(moved, still, curved=False).gradient
        half = jnp.append(level, slope) / (2 * objective.weight)
        return half + jnp.pad(own.slope(at)[:, 0], (K, 0))

    push = jax.jvp(condition, primals[:2], tangents[:2])[1]
    push = jnp.where(moving, push, 0)
    if objective.products:
        both = push.reshape(-1, K), moving.reshape(-1, K)
        change = -solve_exactly(objective, model, lam, *both).ravel()
    else:
        sums = objective.rows.summarise(block_sums, objective.design, model, still)
        assert sums.hessian is not None
        hessian = sums.hessian.whole - (0 if sums.excess is None else sums.excess.whole)
        hessian = hessian / (2 * objective.weight) + jnp.diag(jnp.pad(penalty.l2[:, 0], (K, 0)))
        change = -_solve(jnp.where(moving[:, None] & moving, hessian, 0), push)
    held = jax.jvp(lambda o, lam: _held(o.penalty(lam), coef), primals[:2], tangents[:2])[1]
    slope = (change[K:, None] + held).reshape(model.coef.shape)
    return model, Params(slope, change[:K])


@custom_jvp(_tangent)
def minimiser(objective: Objective, lam: Array, model: Params) -> Params:
    """``model``, which minimises the objective, with the derivatives of a minimiser."""
    return model


def _held(penalty: Penalty, coef: Array) -> Array:
    """``coef``, with the derivative of the bound where it is on one."""
    if penalty.bounds is None:
        return coef
    lower, upper = penalty.bounds
    return jnp.where(coef <= lower, lower, jnp.where(coef >= upper, upper, coef))


def _solve(matrix: Array, side: Array) -> Array:
    """The damping lets dependent columns through, and one refinement takes its bias out."""
    scale = lax.stop_gradient(unit_scale(jnp.abs(jnp.diag(matrix))))
    unit, damping = (
        matrix / scale / scale[:, None],
        4 * len(side) ** 0.5 * jnp.finfo(side.dtype).eps,
    )
    damped = unit + damping * jnp.eye(len(side), dtype=side.dtype)
    move = jnp.linalg.solve(damped, side / scale)
    return (move + jnp.linalg.solve(damped, side / scale - unit @ move)) / scale
