"""Norms of values whose squares might overflow or underflow."""

from jax import Array

from gramian._core.backend import backend, xp


def norm(values: Array, axis: int = 0) -> Array:
    """The Euclidean norm along ``axis``."""
    peak = backend.stop_gradient(xp.abs(values).max(axis, keepdims=True, initial=0))
    peak = nonzero(peak)
    return peak.squeeze(axis) * xp.sqrt(((values / peak) ** 2).sum(axis))


def nonzero(divisor: Array) -> Array:
    """1 in place of 0, for a quotient whose numerator is then zero too."""
    return xp.where(divisor == 0, 1, divisor)
