"""Each loss as a weighted sum over a block, with its gradient in θ."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.block import Block
from gramian._core.model import Params, predict, squared, squared_grad
from gramian._solvers.descent.plan import Method, Setting


def prepared(block: Block, setting: Setting, method: Method) -> Block:
    """The block as the loss reads it. A user's own loss sees the user's own rows."""
    return block if callable(method.loss) else setting.coordinates.rows(block)


def total_loss(theta: Any, block: Block, setting: Setting, method: Method) -> Array:
    if callable(method.loss):
        return _own_loss(theta, block, setting, method)
    r, knot = predict(theta, block.X) - block.y, setting.options.knot
    if method.loss == "squared":
        return squared(r, block.w).sum()
    if method.loss == "huber":
        # Twice the textbook's, so that it is the squared error inside delta.
        inner = jnp.clip(r, -knot, knot)
        return block.w @ (inner * (2 * r - inner)).sum(1)
    return block.w @ (r * ((r > 0) - knot)).sum(1)


def total_gradient(theta: Any, block: Block, setting: Setting, method: Method) -> Any:
    if method.loss == "squared":
        return free_part(squared_grad(theta, block), method)
    return free_part(jax.grad(total_loss)(theta, block, setting, method), method)


def free_part(gradient: Any, method: Method) -> Any:
    if method.fit_intercept or not method.linear:
        return gradient
    return gradient._replace(intercept=jnp.zeros_like(gradient.intercept))


def total_at_kink(theta: Any, block: Block, setting: Setting, method: Method) -> Array:
    """The weight of the rows within tolerance of the quantile loss's kink: they pull either way."""
    if method.loss != "quantile":
        return jnp.zeros((), block.w.dtype)
    r = predict(theta, block.X) - block.y
    # Zeros in y lie on the starting point whatever the minimiser is, so they count for nothing.
    moved = (theta.coef != 0).any(0) | (theta.intercept != 0) | (setting.y_level == 0)
    return moved * (block.w @ (jnp.abs(r) <= setting.options.tol * setting.y_bulk))


def _own_loss(theta: Any, block: Block, setting: Setting, method: Method) -> Array:
    params, y = theta, block.y[:, 0] if method.vector else block.y
    if method.linear:
        params = setting.coordinates.to_user(theta)
        params = Params(params.coef[:, 0], params.intercept[0]) if method.vector else params

    # One row at a time, so that weights and padding need nothing of the user's function.
    def of_row(x: Array, y: Array) -> Array:
        value = method.loss(params, x[None], y[None])  # type: ignore[operator]
        if jnp.size(value) != 1:
            raise ValueError(f"loss must return one number, but its shape is {jnp.shape(value)}")
        return jnp.asarray(value, block.w.dtype).reshape(())

    return block.w @ jax.vmap(of_row)(block.X, y)
