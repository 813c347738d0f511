"""The Gaussian posterior and the evidence at a given noise σ and prior scale τ.

With δ = w − μ, minus twice the log posterior is χ²(δ) = ‖Pδ‖²/τ² + ‖Aδ − r‖²/σ². One QR
factorisation of the two stacked gives its minimum, the mean, and a root U of the covariance UUᵀ.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from gramian._core.moments import Quadratic
from gramian._core.precision import full_precision


class Problem(NamedTuple):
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


#: ``in_axes`` for a ``Problem`` that holds all the responses.
EACH_RESPONSE = Problem(None, -1, Quadratic(None, -1, -1), None, None, None)  # type: ignore[arg-type]


class Conditioned(NamedTuple):
    shift: Array
    root: Array
    chi2: Array
    log_evidence: Array


def condition(problem: Problem, log_scales: Array) -> Conditioned:
    """``log_scales`` is (log σ, log τ). A flat prior counts as a density of 1 in the evidence."""
    A, r, drift, P, flat, dof = problem
    noise, scale = jnp.exp(log_scales)
    # With the prior's rows first, one far tighter than the data does not round them away.
    M, t = jnp.vstack([P / scale, A / noise]), jnp.pad(r / noise, (len(P), 0))
    shift, root, chi2 = _minimum(M, t, jax.tree.map(lambda a: a / noise / noise, drift))
    shrinkage = jnp.abs(jnp.diag(root)) * jnp.where(flat, 1, jnp.diag(P) / scale)
    constant = (dof - flat.sum()) * math.log(2 * math.pi)
    log_evidence = jnp.log(shrinkage).sum() - dof * log_scales[0] - (constant + chi2) / 2
    return Conditioned(shift, root, chi2, log_evidence)


@jax.custom_jvp
@full_precision
def _minimum(M: Array, t: Array, drift: Quadratic) -> tuple[Array, Array, Array]:
    """The minimiser of ‖Mδ − t‖² + drift(δ), an upper-triangular root of (MᵀM)⁻¹, the minimum."""
    p = M.shape[1]
    R = jnp.linalg.qr(jnp.column_stack([M, t]), mode="r")
    solved = solve_triangular(R[:p, :p], jnp.column_stack([jnp.eye(p, dtype=M.dtype), R[:p, p]]))
    return solved[:, p], solved[:, :p] * jnp.sign(jnp.diag(R)[:p]), R[p, p] ** 2


@_minimum.defjvp
@full_precision
def _minimum_jvp(primals: Any, tangents: Any) -> Any:
    (M, t, _), (dM, dt, (dgram, dcross, dnull)) = primals, tangents
    shift, U, chi2 = _minimum(*primals)
    error, derror, pull = M @ shift - t, dM @ shift - dt, dgram @ shift - dcross
    dshift = -U @ (U.T @ (M.T @ derror + dM.T @ error + pull))
    half = (M @ U).T @ (dM @ U)
    whitened = half + half.T + U.T @ dgram @ U
    dU = -U @ (jnp.triu(whitened) - jnp.diag(jnp.diag(whitened)) / 2)
    return (shift, U, chi2), (dshift, dU, 2 * error @ derror + shift @ (pull - dcross) + dnull)


@jax.custom_jvp
def at_maximum(problem: Problem, log_scales: Array, stationary: Array) -> Array:
    """``log_scales``, whose ``stationary`` entries follow the evidence's maximum in derivatives."""
    return log_scales


@at_maximum.defjvp
@full_precision
def _at_maximum_jvp(primals: Any, tangents: Any) -> Any:
    problem, _, stationary = primals
    log_scales, given = at_maximum(*primals), jnp.where(stationary, 0, tangents[1])
    slope = jax.grad(lambda *args: condition(*args).log_evidence, 1)
    _, push = jax.jvp(slope, (problem, log_scales), (tangents[0], given))
    curvature = jax.jacfwd(slope, 1)(problem, log_scales)
    curvature = jnp.where(stationary & stationary[:, None], curvature, jnp.eye(2, dtype=push.dtype))
    return log_scales, given - jnp.linalg.inv(curvature) @ jnp.where(stationary, push, 0)
