"""Rank, condition and the pseudo-inverse, judged on unit-scaled columns.

A is the centred, weighted X over the root of the total weight, so that AᵀA is the Gram matrix of
the MSE. Without an intercept it is not centred.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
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
    eps = float(xp.finfo(A.dtype).eps)
    scale = _above_rounding(norm(A), mean, eps)
    U, values, Vt = xp.linalg.svd(xp.where(scale == 0, 0, A / nonzero(scale)), False)
    # 220 roundings in float64, and 11 in float32.
    noise = eps**0.85 * values.max(initial=0)
    spectrum, order = _spectrum(values, Vt.T, scale, mean, noise, noise, eps)
    return spectrum, spectrum.inverse @ (U.T @ b)[order]


def of_gram(gram: Array, mean: Array, eps: float | None = None) -> Spectrum:
    """The spectrum from AᵀA, which resolves singular values only to about the root of its rounding.

    That of rows whose own ``eps`` is above this root is as good as one from the rows.
    """
    own = float(xp.finfo(gram.dtype).eps)
    scale = _above_rounding(xp.sqrt(xp.diag(gram)), mean, eps or own)
    squares, V = xp.linalg.eigh(unit_gram(gram, scale))
    values = xp.sqrt(xp.maximum(squares[::-1], 0))
    if eps is None:
        noise = own**0.85 * squares.max(initial=0)
        blur = noise / xp.where(values**2 > noise, values, xp.inf).min(initial=xp.inf)
        noise = xp.sqrt(noise)
    else:
        noise = blur = eps**0.85 * values[0]
    return _spectrum(values, V[:, ::-1], scale, mean, noise, blur, eps or own)[0]


def by_cholesky(gram: Array, mean: Array) -> Spectrum | None:
    """``of_gram`` at a tenth of the cost, for many columns on the host that are surely independent.

    The condition is then Lanczos's estimate, which is low by up to about a percent.
    """
    if not backend.host or len(gram) <= limits.NARROW:
        return None
    from scipy.linalg import blas, lapack

    p, eps, scale = len(gram), float(xp.finfo(gram.dtype).eps), xp.sqrt(xp.diag(gram))
    if not (_above_rounding(scale, mean, eps) > 0).all():
        return None
    lower, failed = lapack.dpotrf(gram.T, lower=True)
    if failed:
        return None
    inverse = lapack.dtrtri(lower, lower=True)[0]
    # The inverse's trace bounds the least singular value from below, and p the largest.
    least = (xp.einsum("ij,ij->j", inverse, inverse) @ scale**2) ** -0.5
    if not least > 2 * (xp.sqrt(eps**0.85 * p) + eps * xp.abs(mean / scale).max()):
        return None

    def square(factor: Array, units: Array, transposed: bool) -> Array:
        def times(v: Array) -> Array:
            half = blas.dtrmv(factor, units * v.ravel(), lower=True, trans=transposed)
            return units * blas.dtrmv(factor, half, lower=True, trans=not transposed)

        return largest_eigenvalue(times, p)

    condition = xp.sqrt(square(lower, 1 / scale, True) * square(inverse, scale, False))
    full = xp.asarray(p, xp.int32)
    return Spectrum(lower.T, inverse.T, scale, xp.zeros(p, bool), full, xp.maximum(condition, 1))


def inverted(gram: Array) -> tuple[Spectrum, Array]:
    """By a Cholesky factor, as if the rank were full, with the diagonal of the inverse of AᵀA.

    The ``condition`` is only within a factor √p, and NaN if the factorisation fails.
    """
    p, lower = len(gram), backend.cholesky(gram)
    inverse = backend.invert(lower).T
    squares, own = backend.totals([lower.T**2, inverse.T**2])
    full, condition = (xp.zeros(p, bool), xp.int32(p)), xp.sqrt((squares * own).sum())
    return Spectrum(lower.T, inverse, xp.sqrt(squares), *full, condition), own


def condition_of(spectrum: Spectrum, by_cholesky: Array) -> Array:
    """Its own, unless it is ``by_cholesky``. The compiler drops this where nobody reads it."""
    identity = xp.eye(len(spectrum.scale), dtype=spectrum.scale.dtype)
    unit_root = xp.where(by_cholesky, spectrum.root / spectrum.scale, identity)
    values = xp.linalg.svd(unit_root, compute_uv=False)
    return xp.where(by_cholesky, values[0] / values[-1], spectrum.condition)


def largest_eigenvalue(times: Callable[[Array], Array], size: int) -> Array:
    """Of a symmetric matrix on the host, to about a percent."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator = LinearOperator((size, size), times, dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    return eigsh(operator, 1, which="LA", v0=start, ncv=16, tol=0.03, return_eigenvectors=False)[0]


def unit_gram(gram: Array, scale: Array) -> Array:
    factor = xp.where(scale == 0, 0, 1 / nonzero(scale))
    return factor[:, None] * gram * factor


def _above_rounding(scale: Array, mean: Array, eps: float) -> Array:
    """A column that varies by less than the rounding of its values is a constant."""
    return xp.where(scale <= eps / 2 * xp.abs(mean), 0, scale)


def _spectrum(
    values: Array, V: Array, scale: Array, mean: Array, noise: Array, blur: Array, eps: float
) -> tuple[Spectrum, Array]:
    """``noise`` hides a singular value, and ``blur`` over a gap is the error of a vector."""
    p, q = V.shape
    # Inputs were rounded before they were centred: x and x + 1000 differ by that rounding alone.
    rounding = xp.where(scale == 0, 0, eps * mean / nonzero(scale))
    rounding = xp.sqrt(rounding**2 @ V**2)
    kept = values > noise + rounding
    order, values = xp.argsort(~kept, stable=True), xp.where(kept, values, 0)
    peaks = backend.stop_gradient([values, xp.where(kept, 0, rounding), kept / nonzero(values)])
    rank, largest, lost, least = backend.totals([kept.astype(values.dtype)], peaks)
    if q == p:
        dependent = V**2 @ ~kept > xp.minimum((blur + lost) * least, 0.01 / max(p, 1) ** 0.5) ** 2
    else:
        dependent = 1 - V**2 @ kept > eps**0.75
    values, V = values[order], V[:, order]
    kept = values > 0
    plain = V / nonzero(scale)[:, None]
    inverse = backend.seldom(
        rank < p,
        lambda: xp.where(dependent[:, None], _shortest(V, kept, scale, dependent), plain),
        plain,
    )
    spectrum = Spectrum(
        root=values[:, None] * V.T * scale,
        inverse=xp.where(scale[:, None] == 0, 0, inverse * (kept / nonzero(values))),
        scale=scale,
        dependent=dependent,
        rank=rank.astype(xp.int32),
        condition=xp.maximum(largest * least, 1),
    )
    return spectrum, order


def _shortest(V: Array, kept: Array, scale: Array, dependent: Array) -> Array:
    """The pseudo-inverse of Vᵀ diag(scale), whose solutions are shortest in the user's units.

    Only the rows for dependent columns hold. The other columns have no say in those rows, so
    they get a scale at which their rounding errors have none either.
    """
    largest = nonzero(xp.where(dependent, scale, 0).max(initial=0))
    relative = xp.where(dependent & (scale > 0), scale / largest, 1)
    order = xp.argsort(-relative)  # Householder QR keeps small rows accurate if they come last
    Q, R = xp.linalg.qr((relative[:, None] * V)[order])
    R = xp.where(kept, R, xp.eye(len(R), dtype=R.dtype))
    return backend.solve_triangular(R, (Q * kept).T, lower=False).T[xp.argsort(order)] / largest
