"""The Gaussian posterior and the evidence at a given noise σ and prior scale τ.

With δ = w − μ, minus twice the log posterior is χ²(δ) = ‖Pδ‖²/τ² + ‖Aδ − r‖²/σ². One QR
factorisation of the two stacked gives its minimum, the mean, and a root U of the covariance UUᵀ.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, custom_jvp, xp
from gramian._core.moments import Quadratic
from gramian._core.rows import T


class GaussianModel(NamedTuple):
    """One response. ``A`` (m, p) and ``r`` (m,) are a root of the rows, with r = y − Xμ.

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

    def each_response(self, function: Callable[["GaussianModel", Array], T], scales: Array) -> T:
        """For a model that holds all responses, as ``scales`` and the result do, on a last axis."""

        def one(own: tuple[Array, ...]) -> T:
            drift = Quadratic(self.drift.gram, *own[1:3])
            return function(self._replace(r=own[0], drift=drift), own[3])

        items = self.r.T, self.drift.cross.T, self.drift.null, scales.T
        return jax.tree.map(lambda a: xp.moveaxis(a, 0, -1), backend.map(one, items, at_once=True))


class Conditioned(NamedTuple):
    shift: Array
    root: Array
    chi2: Array
    log_evidence: Array


def condition(model: GaussianModel, log_scales: Array) -> Conditioned:
    """``log_scales`` is (log σ, log τ). A flat prior counts as a density of 1 in the evidence."""
    A, r, drift, P, flat, dof = model
    noise, scale = xp.exp(log_scales)
    # With the prior's rows first, one far tighter than the data does not round them away.
    M, t = xp.vstack([P / scale, A / noise]), xp.pad(r / noise, (len(P), 0))
    shift, root, chi2 = _minimum(M, t, jax.tree.map(lambda a: a / noise / noise, drift))
    shrinkage = xp.abs(xp.diag(root)) * xp.where(flat, 1, xp.diag(P) / scale)
    constant = (dof - flat.sum()) * math.log(2 * math.pi)
    log_evidence = xp.log(shrinkage).sum() - dof * log_scales[0] - (constant + chi2) / 2
    return Conditioned(shift, root, chi2, log_evidence)


def _minimum_jvp(primals: Any, tangents: Any) -> Any:
    (M, t, _), (dM, dt, (dgram, dcross, dnull)) = primals, tangents
    shift, U, chi2 = _minimum(*primals)
    error, derror, push = M @ shift - t, dM @ shift - dt, dgram @ shift - dcross
    dshift = -U @ (U.T @ (M.T @ derror + dM.T @ error + push))
    half = (M @ U).T @ (dM @ U)
    whitened = half + half.T + U.T @ dgram @ U
    dU = -U @ (xp.triu(whitened) - xp.diag(xp.diag(whitened)) / 2)
    return (shift, U, chi2), (dshift, dU, 2 * error @ derror + shift @ (push - dcross) + dnull)


@custom_jvp(_minimum_jvp)
def _minimum(M: Array, t: Array, drift: Quadratic) -> tuple[Array, Array, Array]:
    """The minimiser of ‖Mδ − t‖² + drift(δ), an upper-triangular root of (MᵀM)⁻¹, the minimum."""
    p = M.shape[1]
    R = xp.linalg.qr(xp.column_stack([M, t]), mode="r")
    sides = xp.column_stack([xp.eye(p, dtype=M.dtype), R[:p, p]])
    solved = backend.solve_triangular(R[:p, :p], sides, lower=False)
    return solved[:, p], solved[:, :p] * xp.sign(xp.diag(R)[:p]), R[p, p] ** 2


def _at_maximum_jvp(primals: Any, tangents: Any) -> Any:
    model, _, stationary = primals
    log_scales, given = at_maximum(*primals), xp.where(stationary, 0, tangents[1])
    slope = jax.grad(lambda *args: condition(*args).log_evidence, 1)
    _, push = jax.jvp(slope, (model, log_scales), (tangents[0], given))
    curvature = jax.jacfwd(slope, 1)(model, log_scales)
    curvature = xp.where(stationary & stationary[:, None], curvature, xp.eye(2, dtype=push.dtype))
    return log_scales, given - xp.linalg.inv(curvature) @ xp.where(stationary, push, 0)


@custom_jvp(_at_maximum_jvp)
def at_maximum(model: GaussianModel, log_scales: Array, stationary: Array) -> Array:
    """``log_scales``, whose ``stationary`` entries follow the evidence's maximum in derivatives."""
    return log_scales
