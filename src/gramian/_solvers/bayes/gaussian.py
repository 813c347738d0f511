"""The Gaussian posterior and the evidence at a given noise σ and prior scale τ.

With δ = w − μ, minus twice the log posterior is χ²(δ) = ‖Pδ‖²/τ² + ‖Aδ − r‖²/σ². One QR
factorisation of the two stacked gives its minimum, the mean, and a root U of the covariance UUᵀ.
"""

import math
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, custom_jvp, xp
from gramian._core.magnitude import nonzero
from gramian._core.moments import Quadratic


class GaussianModel(NamedTuple):
    """``A`` (m, p) and ``r`` (m, k) are a root of the rows, with r = y − Xμ.

    - ``drift``: zeros that carry the derivatives of AᵀA, Aᵀr and rᵀr.
    - ``P`` (p, p): the lower-triangular root of the prior's precision, zero where ``flat`` (p,).
    - ``dof``: the number of rows, less one for an intercept.
    """

    A: Array
    r: Array
    drift: Quadratic
    P: Array
    flat: Array
    dof: Array

    @property
    def noise_dof(self) -> Array:
        """The rows that the flat priors leave to tell of σ."""
        return self.dof - self.flat.sum(dtype=self.A.dtype)


class Conditioned(NamedTuple):
    """``shift`` (p, k), ``root`` (p, p), and the others (k,)."""

    shift: Array
    root: Array
    chi2: Array
    #: The log evidence, but for −χ²/2. A flat prior counts as a density of 1.
    log_volume: Array


def condition(model: GaussianModel, noise: Array, scale: Array) -> Conditioned:
    """At one σ and τ for all the responses, which then share the factorisation."""
    A, r, drift, P, flat, dof = model
    # With the prior's rows first, one far tighter than the data does not round them away.
    M, t = xp.vstack([P / scale, A / noise]), xp.pad(r / noise, ((len(P), 0), (0, 0)))
    shift, root, chi2 = _minimum(M, t, jax.tree.map(lambda a: a / noise / noise, drift))
    shrinkage = xp.abs(xp.diag(root)) * xp.where(flat, 1, xp.diag(P) / scale)
    constant = dof * xp.log(noise) + model.noise_dof * math.log(2 * math.pi) / 2
    return Conditioned(shift, root, chi2, xp.log(shrinkage).sum() - constant)


def rounding_of(r: Array) -> Array:
    """The least sum of squares that a residual of each column can be told from zero by."""
    info = xp.finfo(r.dtype)
    return (16 * info.eps) ** 2 * nonzero((r**2).sum(0)) + info.tiny


_Stacked = tuple[Array, Array, Quadratic]
_Minimum = tuple[Array, Array, Array]


def _minimum_jvp(primals: _Stacked, tangents: _Stacked) -> tuple[_Minimum, _Minimum]:
    (M, t, _), (dM, dt, (dgram, dcross, dnull)) = primals, tangents
    shift, U, chi2 = _minimum(*primals)
    error, derror, push = M @ shift - t, dM @ shift - dt, dgram @ shift - dcross
    dshift = -U @ (U.T @ (M.T @ derror + dM.T @ error + push))
    half = (M @ U).T @ (dM @ U)
    whitened = half + half.T + U.T @ dgram @ U
    dU = -U @ (xp.triu(whitened) - xp.diag(xp.diag(whitened)) / 2)
    dchi2 = 2 * (error * derror).sum(0) + (shift * (push - dcross)).sum(0) + dnull
    return (shift, U, chi2), (dshift, dU, dchi2)


@custom_jvp(_minimum_jvp)
def _minimum(M: Array, t: Array, drift: Quadratic) -> _Minimum:
    """The minimiser of ‖Mδ − t‖² + drift(δ), an upper-triangular root of (MᵀM)⁻¹, the minimum."""
    p = M.shape[1]
    R = xp.linalg.qr(xp.column_stack([M, t]), mode="r")
    sides = xp.column_stack([xp.eye(p, dtype=M.dtype), R[:p, p:]])
    solved = backend.solve_triangular(R[:p, :p], sides, lower=False)
    return solved[:, p:], solved[:, :p] * xp.sign(xp.diag(R)[:p]), (R[p:, p:] ** 2).sum(0)
