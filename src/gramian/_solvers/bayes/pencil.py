"""One basis in which the rows' curvature and the prior's precision are both diagonal.

In it the posterior at any ratio g = τ²/σ² of the prior's variance to the noise's costs O(p), for
every response. Eigenvectors have no derivative where eigenvalues meet, as they do in any balanced
design. So the basis stays fixed, and zeros called ``drift`` carry the derivatives of what it makes
diagonal.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._solvers.bayes.gaussian import GaussianModel, rounding_of


class Pencil(NamedTuple):
    """With δ = ``basis`` θ, the rows give θ the precision s²/σ², and the prior ``held``/(σ² eᵘ).

    - ``s`` (p,): singular values, the largest of them 1. So u = log g + ``log_unit``.
    - ``held`` (p,): 1, or 0 along the first directions, whose prior is flat.
    - ``rotation`` (p, p): θ from coordinates that a diagonal prior keeps independent.
    - ``drift`` (2, p, p): for the rows and for the prior.
    - ``log_volume``: what the flat directions add to the log evidence, at σ = 1.
    - ``saturated``: the features span all the rows' degrees of freedom, and can fit any y.
    - ``blind``: a feature is too small beside the others for the SVD to see it.
    """

    basis: Array
    s: Array
    held: Array
    rotation: Array
    drift: Array
    log_unit: Array
    log_volume: Array
    saturated: Array
    blind: Array


class Projection(NamedTuple):
    """Responses, on a first axis: ``c`` (p,) along the singular vectors, and the square ``rho`` of
    what is left. That is mere rounding if the fit is ``exact`` although not saturated."""

    c: Array
    rho: Array
    cross_drift: Array
    null_drift: Array
    exact: Array


class AtRatio(NamedTuple):
    """At σ = 1: θ's ``mean`` and deviations ``scales``; the least penalised sum of squares less ρ;
    and the log of the posterior's precision over the prior's."""

    mean: Array
    scales: Array
    misfit: Array
    log_det: Array


def diagonalise(model: GaussianModel) -> tuple[Pencil, Projection]:
    A, r, _, P, flat, _ = fixed = backend.stop_gradient(model)
    p, eps, n_flat = len(P), xp.finfo(A.dtype).eps, flat.sum()
    P = P + xp.diag(flat)
    Z = backend.solve_triangular(P, A.T, lower=True, transposed=True).T
    # Flat columns go first, so that the rest of R is free of them. The others go by falling size,
    # which lets the SVD keep the digits of small singular values.
    norms = xp.linalg.norm(Z, axis=0)
    order = xp.argsort(xp.where(flat, -xp.inf, -norms), stable=True)
    Q, R = xp.linalg.qr(Z[:, order])
    m, first = len(R), xp.arange(p) < n_flat
    rest = xp.nan_to_num(xp.where(first[:m, None], 0, R), posinf=0, neginf=0)
    # A diagonal above all the singular values keeps the flat directions first, and apart.
    apart = 2 * nonzero(xp.linalg.norm(rest)) * first * xp.eye(m, p, dtype=A.dtype)
    U, s, rotation = xp.linalg.svd(rest + apart)
    # Rounding can turn a vector round, and with it the draws of a seed.
    turn = xp.where(rotation.max(1, initial=0) < -rotation.min(1, initial=0), -1, 1).astype(A.dtype)
    U, rotation = U * turn[:m], rotation * turn[:, None]
    cutoff = 4 * eps * xp.append(s, xp.where(flat, 0, norms)).max(initial=0)
    s = xp.pad(s, (0, p - m))
    kept = ~first & (s > cutoff) & (xp.arange(p) < fixed.dof)
    largest = nonzero(xp.where(kept, s, 0).max(initial=0))
    s = xp.where(first, 1, xp.where(kept, s / largest, 0))

    leading = xp.where(first[:, None], xp.pad(R, ((0, p - m), (0, 0))), xp.eye(p, dtype=A.dtype))
    whitened = backend.solve_triangular(leading, rotation.T, lower=False)[xp.argsort(order)]
    basis = backend.solve_triangular(P, whitened / xp.where(first, 1, largest), lower=True)

    inside = Q.T @ r
    c = U.T @ inside * (s[:m, None] > 0)
    rho = ((r - Q @ inside) ** 2).sum(0) + ((inside - U @ c) ** 2).sum(0)
    c, rounding = xp.pad(c, ((0, p - m), (0, 0))), rounding_of(r)
    saturated = kept.sum() >= fixed.dof - n_flat
    exact = ~saturated & (rho <= rounding)
    # Along a dependence among the columns, noise as small as rounding would let rounding be fitted.
    # This much noise makes that error no larger than the shrinkage of the true directions.
    settled = (eps * nonzero(s).min(initial=1) ** 2) ** (2 / 3) * ((kept / nonzero(s)) ** 2 @ c**2)
    rho = xp.maximum(xp.where(exact & (s == 0).any(), settled, rho * ~saturated), rounding)

    def drift() -> Array:
        prior = largest * model.P @ basis
        return xp.stack([basis.T @ model.drift.gram @ basis, prior.T @ prior])

    own = xp.log(xp.where(flat, 1, xp.diag(model.P))).sum()
    pencil = Pencil(
        basis=basis,
        s=s,
        held=(~first).astype(A.dtype),
        rotation=rotation,
        drift=backend.with_derivative(xp.zeros((2, p, p), A.dtype), drift),
        log_unit=2 * xp.log(largest),
        log_volume=own - backend.stop_gradient(own) - xp.log(xp.abs(xp.diag(leading))).sum(),
        saturated=saturated,
        blind=~saturated & (~flat & (norms > 0) & (norms < cutoff)).any(),
    )
    # The prior's mean moves r, and the rows move only the model's drift.
    cross, null = backend.with_derivative(
        (0 * c, 0 * rho),
        lambda: (
            basis.T @ (model.drift.cross + A.T @ model.r),
            model.drift.null + (model.r**2).sum(0),
        ),
    )
    return pencil, Projection(c.T, rho, cross.T, null, exact)


def at_ratios(pencil: Pencil, response: Projection, u: Array) -> AtRatio:
    """For one response at each of ``u`` (m,)."""
    s, held, shrink = pencil.s, pencil.held, xp.exp(-u)[:, None]
    variance = 1 / (s**2 + held * shrink)
    scales = xp.sqrt(variance)

    def drifted() -> tuple[Array, Array, Array]:
        roots = drifted_roots(scales, u, pencil.drift)
        pull = (s * response.c + response.cross_drift) @ roots
        log_det = held.sum() * u - 2 * xp.log(xp.diagonal(roots, 0, -2, -1)).sum(-1)
        return (roots @ pull[..., None])[..., 0], response.null_drift - (pull**2).sum(-1), log_det

    values = (
        variance * (s * response.c),
        (variance * shrink) @ (held * response.c**2),
        xp.log1p(s**2 / shrink) @ held,
    )
    mean, misfit, log_det = backend.with_derivative(values, drifted)
    return AtRatio(mean, scales, misfit, log_det)


def drifted_roots(scales: Array, u: Array, drift: Array) -> Array:
    """Roots (..., p, p) of θ's covariances at σ = 1, diag(``scales``) but for their derivatives."""
    change = drift[0] + xp.exp(-u)[..., None, None] * drift[1]
    eye = xp.broadcast_to(xp.eye(change.shape[-1], dtype=change.dtype), change.shape)
    lower = xp.linalg.cholesky(eye + scales[..., None] * change * scales[..., None, :])
    return scales[..., None] * backend.solve_triangular(lower, eye, lower=True).mT
