"""Rank, condition and the pseudo-inverse, judged on unit-scaled columns.

A is the centred, weighted X over the root of the total weight, so that AᵀA is the Gram matrix of
the MSE. Without an intercept it is not centred.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from gramian._core.magnitude import nonzero, norm


class Spectrum(NamedTuple):
    """AᵀA = rootᵀ root, and its pseudo-inverse is inverse inverseᵀ.

    ``root`` is (q, p) and ``inverse`` (p, q), zero past the ``rank``. ``scale`` (p,) has the
    columns' norms, and ``dependent`` marks those in a linear dependency. ``condition`` is the
    ratio of the largest singular value to the smallest that counts.
    """

    root: Array
    inverse: Array
    scale: Array
    dependent: Array
    rank: Array
    condition: Array

    def solve(self, cross: Array) -> Array:
        return self.inverse @ (self.inverse.T @ cross)


def of_rows(A: Array, b: Array, mean: Array) -> tuple[Spectrum, Array]:
    """The spectrum of A, from which ``mean`` was taken, and the shortest minimiser of ‖Aw − b‖."""
    scale = _above_rounding(norm(A), mean)
    U, values, Vt = jnp.linalg.svd(jnp.where(scale == 0, 0, A / nonzero(scale)), False)
    noise = jnp.finfo(A.dtype).eps ** 0.85 * values[0]  # 220 roundings in float64, 11 in float32
    spectrum, order = _spectrum(values, Vt.T, scale, mean, noise, noise)
    return spectrum, spectrum.inverse @ (U.T @ b)[order]


def of_gram(gram: Array, mean: Array) -> Spectrum:
    """The spectrum from AᵀA, which resolves singular values only to about the root of eps."""
    scale = _above_rounding(jnp.sqrt(jnp.diag(gram)), mean)
    squares, V = jnp.linalg.eigh(unit_gram(gram, scale))
    values = jnp.sqrt(jnp.maximum(squares[::-1], 0))
    noise = jnp.finfo(gram.dtype).eps ** 0.85 * squares[-1]
    blur = noise / jnp.where(values**2 > noise, values, jnp.inf).min()
    return _spectrum(values, V[:, ::-1], scale, mean, jnp.sqrt(noise), blur)[0]


def unit_gram(gram: Array, scale: Array) -> Array:
    factor = jnp.where(scale == 0, 0, 1 / nonzero(scale))
    return factor[:, None] * gram * factor


def _above_rounding(scale: Array, mean: Array) -> Array:
    """A column that varies by less than the rounding of its values is a constant."""
    return jnp.where(scale <= jnp.finfo(scale.dtype).eps / 2 * jnp.abs(mean), 0, scale)


def _spectrum(
    values: Array, V: Array, scale: Array, mean: Array, noise: Array, blur: Array
) -> tuple[Spectrum, Array]:
    """``noise`` hides a singular value, and ``blur`` over a gap is the error of a vector."""
    eps, (p, q) = jnp.finfo(V.dtype).eps, V.shape
    # Inputs were rounded before they were centred: x and x + 1000 differ by that rounding alone.
    rounding = jnp.where(scale == 0, 0, eps * mean / nonzero(scale))
    rounding = jnp.sqrt(rounding**2 @ V**2)
    kept = values > noise + rounding
    blur = blur + jnp.where(kept, 0, rounding).max()
    order = jnp.argsort(~kept, stable=True)
    values, V, kept = values[order], V[:, order], kept[order]
    rank, smallest = kept.sum(dtype=jnp.int32), jnp.where(kept, values, jnp.inf).min()

    if q == p:
        dependent = jnp.sqrt(V**2 @ ~kept) > jnp.minimum(blur / smallest, 0.01 / p**0.5)
    else:
        dependent = 1 - V**2 @ kept > eps**0.75
    reciprocal = jnp.where(kept, 1 / jnp.where(kept, values, 1), 0)
    plain = V / nonzero(scale)[:, None]
    inverse = lax.cond(
        rank < p,
        lambda: jnp.where(dependent[:, None], _shortest(V, kept, scale, dependent), plain),
        lambda: plain,
    )
    spectrum = Spectrum(
        root=(kept * values)[:, None] * V.T * scale,
        inverse=jnp.where(scale[:, None] == 0, 0, inverse * reciprocal),
        scale=scale,
        dependent=dependent,
        rank=rank,
        condition=jnp.maximum(values.max() / smallest, 1),
    )
    return spectrum, order


def _shortest(V: Array, kept: Array, scale: Array, dependent: Array) -> Array:
    """The pseudo-inverse of Vᵀ diag(scale), whose solutions are shortest in the user's units.

    Only the rows for dependent columns hold. The other columns have no say in those rows, so
    they get a scale at which their rounding errors have none either.
    """
    largest = nonzero(jnp.where(dependent, scale, 0).max())
    relative = jnp.where(dependent & (scale > 0), scale / largest, 1)
    order = jnp.argsort(-relative)  # Householder QR keeps small rows accurate if they come last
    Q, R = jnp.linalg.qr((relative[:, None] * V)[order])
    R = jnp.where(kept, R, jnp.eye(len(R), dtype=R.dtype))
    return jnp.zeros_like(V).at[order].set(solve_triangular(R, (Q * kept).T).T) / largest
