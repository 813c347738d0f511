"""The best places in a grid of settings."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gramian._data.checks import integer


def space(values: object) -> Any:
    return jnp if isinstance(values, jax.Array) else np


def labelled(axes: dict[str, Any], labels: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """The axes, with names in place of the places of optimisers and schedules."""
    axes = dict(axes)
    for name in labels.keys() & axes:
        names, places = labels[name], axes[name]
        traced = isinstance(places, jax.core.Tracer) or np.ndim(places) > 1
        axes[name] = names if traced else tuple(names[i] for i in np.asarray(places))
    return axes


def best_place(cost: Any, grid: tuple[int, ...]) -> Any:
    """Where ``cost`` is least; if it is nowhere finite, None, or −1 for JAX arrays."""
    xp = space(cost)
    cost = cost.reshape((*cost.shape[: cost.ndim - len(grid)], -1))  # a vmap adds axes in front
    found = xp.isfinite(cost).any(-1)
    if xp is np and not found:
        return None
    index = xp.unravel_index(cost.argmin(-1), grid) if grid else ()
    best = tuple(int(i) if xp is np else jnp.where(found, i, -1) for i in index)
    return best[0] if len(best) == 1 else best


def top_places(cost: Any, count: int) -> tuple[Any, ...]:
    xp = space(cost)
    ranked = xp.argsort(cost.ravel(), stable=True)[: integer("count", count, 1)]
    return xp.unravel_index(
        ranked[np.isfinite(cost.ravel()[ranked])] if xp is np else ranked, cost.shape
    )
