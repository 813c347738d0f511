"""``optax.adam`` with one division for each entry, where it has three, and without a power.

Divisions and roots are nearly all of the time of a linear model's small steps.
"""

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from gramian._core.model import Params

_State = tuple[optax.ScaleByAdamState, optax.EmptyState]


def quick_adam(
    rate: ArrayLike,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
) -> optax.GradientTransformation:
    def update(gradient: Params, state: _State, params: None = None) -> tuple[Params, _State]:
        count = optax.safe_increment(state[0].count)
        mu = optax.tree.update_moment(gradient, state[0].mu, b1, 1)
        nu = optax.tree.update_moment(gradient, state[0].nu, b2, 2)
        t = count.astype(gradient.coef.dtype)
        first, second = (-1 / jnp.expm1(t * jnp.log(b)) for b in (b1, b2))
        step = -first * rate
        updates = jax.tree.map(
            lambda m, v: step * m / (jnp.sqrt(second * v + eps_root) + eps), mu, nu
        )
        return updates, (optax.ScaleByAdamState(count, mu, nu), state[1])

    return optax.GradientTransformation(optax.adam(rate).init, update)
