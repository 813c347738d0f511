"""Tail probabilities of F and Student's t that keep their digits, however small they are.

The density of z = log F is smooth and log-concave, with its mode at 0. A fixed quadrature rule
integrates it outward from any point, and gives its constant too. The incomplete beta function's
continued fraction and log-gamma terms would lose a digit for each tenfold of the rows.
"""

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp

# The trapezoid rule after u = exp(t − exp(−t)), for integrands that decay on (0, ∞).
_STEP = 1 / 16
_T = np.arange(-3.625, 5, _STEP)
_NODES = np.exp(_T - np.exp(-_T))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_T))


def f_tail(root: Array, numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """P(F > root²) for those degrees of freedom. With numerator 1, P(|t| > |root|)."""
    inside = (root != 0) & ~xp.isinf(root)
    z = 2 * xp.log(xp.abs(xp.where(inside, root, 1)))
    return xp.where(inside, xp.exp(_log_tail(z, numerator, denominator)[0]), root == 0)


def critical_value(level: Array, dof: ArrayLike | None, numerator: ArrayLike = 1) -> Array:
    """The c with P(|t| < c) = level. With ``dof`` None, that of the normal distribution.

    With a ``numerator`` it is the root of F's.
    """
    normal = 2**0.5 * backend.erfinv(xp.asarray(level))
    if dof is None:
        return normal

    def newton(z: Array) -> Array:
        log_tail, log_density = _log_tail(z, numerator, dof)
        return z + (log_tail - xp.log1p(-level)) * xp.exp(log_tail - log_density)

    start = 2 * xp.log(normal) + xp.zeros(xp.shape(dof), normal.dtype)
    # The log of the tail is concave in z, so Newton's method converges from anywhere.
    return xp.exp(backend.repeat(8, newton, start) / 2)


def _log_tail(z: Array, numerator: ArrayLike, denominator: ArrayLike) -> tuple[Array, Array]:
    """The logs of P(log F > z) and of the density there."""
    # Infinite degrees of freedom give the normal and χ² tails, which these equal to rounding.
    a, b = (xp.minimum(xp.asarray(dof, z.dtype), 1e24) / 2 for dof in (numerator, denominator))
    z = xp.broadcast_arrays(z, a, b)[0]
    a, b = a[..., None], b[..., None]
    # From z away from the mode, and both ways from the mode itself.
    start = xp.stack([z, 0 * z, 0 * z], -1)
    side = xp.stack([xp.where(z < 0, -1, 1), -xp.ones_like(z), xp.ones_like(z)], -1)
    share = backend.sigmoid(start + xp.log(a / b))
    decay = xp.abs(a - (a + b) * share) + xp.sqrt((a + b) * share * (1 - share))
    width = backend.stop_gradient(1 / decay)
    nodes = np.append(0, _NODES).astype(z.dtype)
    points = start[..., None] + (side * width)[..., None] * nodes
    heights = _log_density(points, a[..., None], b[..., None])
    areas = width * (xp.exp(heights[..., 1:] - heights[..., :1]) @ _WEIGHTS.astype(z.dtype))
    log_density = heights[..., 0, 0] - xp.log(areas[..., 1] + areas[..., 2])
    outer = log_density + xp.log(areas[..., 0])
    return xp.where(z < 0, xp.log1p(-xp.exp(outer)), outer), log_density


def _log_density(z: Array, a: Array, b: Array) -> Array:
    """Less its value at the mode. Exchanging a and b mirrors it, and the smaller cancels less."""
    z, small = xp.where(a > b, -z, z), xp.minimum(a, b)
    near = xp.minimum(z, 80)  # past this exp(z) might overflow, and outweighs the 1
    return small * z - (a + b) * (xp.log1p(small / (a + b) * xp.expm1(near)) + (z - near))
