"""The best places in a grid of settings."""

from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.record import Values
from gramian._data.checks import integer

#: An integer, a tuple of them for several axes, or None. Only the call tells which.
Best: TypeAlias = Any


def space(values: object) -> ModuleType:
    return jnp if isinstance(values, jax.Array) else np


def best_place(cost: Array, grid: tuple[int, ...]) -> Best:
    """Where ``cost`` is least; if it is nowhere finite, None, or −1 for JAX arrays."""
    xp, cost = space(cost), _flat(cost, grid)
    found = xp.isfinite(cost).any(-1)
    if xp is np and not found:
        return None
    index = xp.unravel_index(cost.argmin(-1), grid) if grid else ()
    best = tuple(int(i) if xp is np else jnp.where(found, i, -1) for i in index)
    return best[0] if len(best) == 1 else best


def top_places(cost: Array, count: int) -> tuple[Values, ...]:
    xp = space(cost)
    ranked = xp.argsort(cost.ravel(), stable=True)[: integer("count", count, 1)]
    return xp.unravel_index(
        ranked[np.isfinite(cost.ravel()[ranked])] if xp is np else ranked, cost.shape
    )


def ranks(cost: Array, grid: tuple[int, ...], *first: Array) -> Array:
    """A cost that orders the finite ones by each of ``first`` in turn, and then by their own."""
    xp = space(cost)
    keys = [_flat(xp.broadcast_to(key, cost.shape), grid) for key in (cost, *reversed(first))]
    places = xp.argsort(xp.lexsort(keys)).reshape(cost.shape)
    return xp.where(xp.isfinite(cost), places, np.inf)


def _flat(cost: Array, grid: tuple[int, ...]) -> Array:
    return cost.reshape((*cost.shape[: cost.ndim - len(grid)], -1))  # a vmap adds axes in front
