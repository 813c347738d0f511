"""Stochastic and mini-batch steps through one block of rows, for every lane."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.backend import compiled
from gramian._core.block import Block
from gramian._solvers.descent import losses
from gramian._solvers.descent.fusion import as_one_kernel
from gramian._solvers.descent.plan import Lane, Method, Setting
from gramian._solvers.descent.update import Mover, bounded, update


def decayed(multipliers: Array, first: Array, setting: Setting) -> Array:
    """Schedules' multipliers (S, steps) from update ``first``, times the automatic decay."""
    t = (first + jnp.arange(multipliers.shape[1])).astype(multipliers.dtype)
    return multipliers * jnp.exp2(-setting.decay.halving * t) / (1 + setting.decay.harmonic * t)


@compiled("method")
def walk(
    movers: Mover,
    block: Block,
    multipliers: Array,
    first: Array,
    lanes: Lane,
    setting: Setting,
    method: Method,
) -> Mover:
    """One step for each batch of ``block``, whose padding comes last; ``first`` is the clock."""
    size = method.batch_size
    X, y, w = (part.reshape(-1, size, *part.shape[1:]) for part in block)
    # Weights are relative to the mean over all rows. Relative to the batch's own, they would bias
    # the gradient, and do nothing at all in a batch of one.
    counts = (w > 0).sum(1)
    w = w / (setting.mean_weight * jnp.maximum(counts, 1).astype(w.dtype))[:, None]
    multipliers = decayed(multipliers, first, setting)

    def of_lane(own: tuple[Mover, Lane], shared: Any) -> Mover:
        (mover, lane), (batches, multipliers, steps, setting) = own, shared

        def step(i: Array, mover: Mover) -> Mover:
            batch = losses.prepared(Block(*(_entry(part, i) for part in batches)), setting, method)
            multiplier = _entry(multipliers, i, 1)
            moved = update(
                mover,
                losses.total_gradient(mover.theta, batch, setting, method),
                lambda theta: losses.total_loss(theta, batch, setting, method),
                multiplier[lane.schedule if len(multiplier) > 1 else 0],
                *(lane, setting, method),
            )
            return moved if method.host else choose(i < steps, moved, mover)

        # Reverse mode needs a fixed count of steps; the host needs no derivative.
        return lax.fori_loop(0, steps if method.host else len(X), step, mover)

    shared = Block(X, y, w), multipliers, (counts > 0).sum(), setting
    if not method.fused:
        return method.each_lane(of_lane, (movers, lanes), shared)
    # An entrywise optimiser lets the lanes stand where the responses would, on the last axis. A
    # step is then whole vectors of lanes, where vmap would transpose the parameters at each one.
    columns = jax.tree.map(lambda leaf: leaf[..., 0].T if leaf.ndim > 1 else leaf, movers)
    columns = as_one_kernel(of_lane, (columns, lanes), shared)
    theta, opt_state = jax.tree.map(lambda new, old: new.T.reshape(old.shape), columns, movers)
    # Nothing differentiates these steps, so a diverging lane is bounded once, not at each of them.
    return Mover(jax.tree.map(lambda a: bounded(jnp.nan_to_num(a, nan=jnp.inf)), theta), opt_state)


def _entry(array: Array, i: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(array, i, axis, keepdims=False, allow_negative_indices=False)


def choose(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
