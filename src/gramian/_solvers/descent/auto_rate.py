"""The automatic learning rate, and the decay that goes with it."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._core.backend import compiled
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._solvers.descent.plan import Decay, Lane, Method, Setting
from gramian._solvers.descent.update import optimiser_step


def auto_rate(
    rows: Rows, lanes: Lane, setting: Setting, *, method: Method, decay: bool
) -> tuple[Lane, Setting]:
    """The lanes with their rates; with ``decay``, the setting with one where the run needs it."""
    sharpest = setting.steepest
    if method.batch_size is not None:
        sharpest = rows.reduce(_sharpest_row, sharpest, setting, method.fit_intercept)
    rates, decayed = _rates(lanes, setting, sharpest, method)
    return lanes._replace(rate=rates), setting._replace(decay=decayed) if decay else setting


@compiled("fit_intercept")
def _sharpest_row(sharpest: Array, block: Block, setting: Setting, fit_intercept: bool) -> Array:
    """The largest curvature of any one row's loss."""
    Z = setting.coordinates.rows(block).X
    curvatures = 2 * (((block.w / setting.mean_weight)[:, None] * Z * Z).sum(1))
    curvatures += 2 * fit_intercept * block.w / setting.mean_weight
    return jnp.maximum(sharpest, curvatures.max())


@compiled("method")
def _rates(lanes: Lane, setting: Setting, sharpest: Array, method: Method) -> tuple[Array, Decay]:
    setting, sharpest = jax.lax.stop_gradient((setting, sharpest))
    n, zero = setting.n_rows, jnp.zeros_like(sharpest)

    def smoothness(size: Array, row: Array = sharpest) -> Array:
        # Expected smoothness of a batch drawn without replacement (Gower et al. 2019).
        lone = (n - size) / (size * jnp.maximum(n - 1, 1))
        return (1 - lone) * setting.steepest + lone * row

    size = n if method.batch_size is None else jnp.minimum(n, method.batch_size)
    steps = jnp.ceil(n / size)
    last = n - (steps - 1) * size
    rate = jnp.minimum(1 / smoothness(size), 2 / smoothness(last))
    pull = 2 * setting.y_spread.max()

    decay = Decay(zero, zero)
    if method.loss == "quantile":
        # Its gradient has no units and does not fade, so the rate carries y's units and must.
        rate, pull = rate * (pull + 2 * setting.y_level), zero + 0.5
        decay = Decay(zero, 1 / jnp.maximum(200, 5 * steps))
    elif method.batch_size is not None:
        # 2 / (flattest · t) is the classical rate. Where that would hardly fall, settle anyway.
        classical = rate * setting.flattest / 2 if method.loss == "squared" else 0
        # A rate that one extreme row holds down is quiet already, and settles that much later.
        z = setting.coordinates
        typical = 2 * ((z.stretch**2 + z.shift**2).sum() + method.fit_intercept)
        noisy = jnp.minimum(1, 2 * rate * smoothness(size, typical))
        harmonic = jnp.maximum(classical, noisy / jnp.maximum(500, 2 * steps))
        decay = Decay(jnp.where(steps > 1, harmonic, 0), zero)
    if method.factory is optax.lbfgs:
        # Its directions are Newton's, whose natural length is 1, and its line search does the rest.
        return jnp.ones_like(lanes.rate), decay
    return jax.vmap(lambda lane: rate / _gain(lane, pull, method))(lanes), decay


def _gain(lane: Lane, pull: Array, method: Method) -> Any:
    """How far the optimiser moves under a steady gradient, against plain descent at its rate.

    Momentum builds up to 1 / (1 − momentum), which batch noise cannot bear but a full batch can,
    so there only the first step counts. Adam's steps are in the parameters' units.
    """
    if method.factory is optax.sgd and not lane.options:
        return 1
    theta = Params(jnp.zeros((1, 1), pull.dtype), jnp.zeros(1, pull.dtype))
    gradient = jax.tree.map(lambda leaf: leaf + pull, theta)
    rate = jnp.asarray(1e-3, pull.dtype)
    optimizer = method.optimizer(rate, lane.options)

    def steady(state: Any, _: None) -> tuple[Any, Array]:
        moved, state = optimiser_step(
            optimizer, theta, state, gradient, lambda t: pull * (t.coef.sum() + t.intercept.sum())
        )
        return state, jnp.abs(moved.coef[0, 0])

    count = 1 if method.batch_size is None else 300
    gain = jax.lax.scan(steady, optimizer.init(theta), length=count)[1].max() / (rate * pull)
    return jnp.where(gain > 0, gain, 1)
