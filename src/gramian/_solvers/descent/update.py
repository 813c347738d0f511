"""One update of one lane: the optimiser's step, made proximal where there is a penalty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._core.model import Params, apply_gradient
from gramian._core.penalty import Penalty
from gramian._solvers.descent.plan import Lane, Method, Setting


class Mover(NamedTuple):
    theta: Any
    opt_state: Any


def penalty_of(lane: Lane, setting: Setting) -> Penalty:
    l1, l2 = setting.strengths
    return Penalty(lane.l1_ratio * l1, (1 - lane.l1_ratio) * l2).times(lane.lam)


def update(
    mover: Mover,
    gradient: Any,
    loss: Callable[[Any], Array] | None,
    multiplier: Array,
    lane: Lane,
    setting: Setting,
    method: Method,
) -> Mover:
    rate = lane.rate * multiplier
    theta, opt_state = mover
    if method.penalised:
        # With plain descent this is the proximal step itself. Another optimiser's rate can be in
        # other units, so the mapping's step is held within the stability limit.
        t = jnp.minimum(rate, 2 / setting.steepest)
        mapping, zero = penalty_of(lane, setting).gradient_mapping(theta.coef, gradient.coef, t)
        gradient = Params(mapping, gradient.intercept)
    # Built anew for each step, so that the rate is data and a new one does not compile.
    optimizer = method.optimizer(rate, lane.options)
    moved, opt_state = optimiser_step(optimizer, theta, opt_state, gradient, loss)
    if method.penalised:
        moved = Params(jnp.where(zero, 0, moved.coef), moved.intercept)
    if method.linear and not method.fit_intercept:
        moved = Params(moved.coef, theta.intercept)
    return Mover(moved if method.fused else jax.tree.map(bounded, moved), opt_state)


def optimiser_step(
    optimizer: Any, theta: Any, opt_state: Any, gradient: Any, loss: Callable[[Any], Array] | None
) -> tuple[Any, Any]:
    # Only line searches and Polyak steps ask for the loss; otherwise it is compiled away.
    extra = {} if loss is None else {"value": loss(theta), "grad": gradient, "value_fn": loss}
    stepped = apply_gradient(theta, opt_state, gradient, optimizer, **extra)
    return jax.tree.map(
        lambda new, old: jnp.asarray(new, jnp.result_type(old)), stepped, (theta, opt_state)
    )


def needs_loss(theta: Any, lanes: Lane, method: Method) -> bool:
    """Whether the optimiser refuses a gradient alone. optax has no other way to tell."""
    if method.factory in (optax.sgd, optax.adam):
        return False

    def step(lane: Lane) -> Any:
        optimizer = method.optimizer(lane.rate, lane.options)
        return optimiser_step(optimizer, theta, optimizer.init(theta), theta, None)

    try:
        jax.eval_shape(jax.vmap(step), lanes)
    except TypeError as error:
        if "'value'" not in str(error):
            raise
        return True
    return False


def bounded(leaf: Array) -> Array:
    # A diverging lane stays finite, squares included, so no NaN enters its neighbours' gradients.
    bound = float(jnp.finfo(leaf.dtype).max) ** 0.4
    return jax.lax.clamp(jnp.asarray(-bound, leaf.dtype), leaf, jnp.asarray(bound, leaf.dtype))
