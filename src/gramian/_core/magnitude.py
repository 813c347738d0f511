"""Norms of values whose squares might overflow or underflow."""

import jax.numpy as jnp
from jax import Array, lax


def norm(values: Array, axis: int = 0) -> Array:
    """The Euclidean norm along ``axis``."""
    peak = lax.stop_gradient(jnp.abs(values).max(axis, keepdims=True))
    peak = nonzero(peak)
    return peak.squeeze(axis) * jnp.sqrt(((values / peak) ** 2).sum(axis))


def nonzero(divisor: Array) -> Array:
    """1 in place of 0, for a quotient whose numerator is then zero too."""
    return jnp.where(divisor == 0, 1, divisor)
