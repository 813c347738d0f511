"""One basis in which both the Gram matrix G and the ridge penalty D are diagonal.

G + μD is whitened first, for a μ in the middle of the penalties, and G is diagonalised after. The
usual D^(-1/2) G D^(-1/2) would lose the small columns beside the large, and fail on free ones.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.moments import unit_scale
from gramian._core.precision import kernel
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.problem import Problem


class Spectrum(NamedTuple):
    """A ``basis`` V (p, r), in the problem's coordinates, with VᵀGV = diag(``curvature``).

    (G + lam · D)⁻¹ is V diag(gains(lam)) Vᵀ, on all the directions that a solution can have. Those
    in which G is lost in rounding have curvature 0, and those where D is lost too are 0 themselves.
    """

    basis: Array
    curvature: Array
    penalty: Array

    def gains(self, lams: Array) -> Array:
        """(L, r)."""
        kept = self.curvature > 0
        return jnp.where(
            kept, 1 / jnp.where(kept, self.curvature + lams[:, None] * self.penalty, 1), 0
        )


@kernel()
def gram_spectrum(problem: Problem, lams: Array) -> Spectrum:
    """By Cholesky, so NaN where G + μD is singular. For one penalty it holds at that one only."""
    problem, lams = lax.stop_gradient((problem, lams))
    gram, l2 = problem.form.gram, problem.l2[:, 0]
    middle = lams[0] if len(lams) == 1 else _middle(problem, lams)
    lower = lax.linalg.cholesky(gram + jnp.diag(middle * l2), symmetrize_input=False)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    basis = lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True).T
    if len(lams) > 1:
        basis = basis @ jnp.linalg.eigh(basis.T @ gram @ basis)[1]
    curvature = (basis * (gram @ basis)).sum(0)
    return Spectrum(basis, jnp.maximum(curvature, jnp.finfo(gram.dtype).tiny ** 0.5), l2 @ basis**2)


@kernel()
def root_spectrum(problem: Problem, lams: Array) -> Spectrum:
    """By two SVDs of a root: the problem's own, or else one taken from its Gram matrix."""
    problem, lams = lax.stop_gradient((problem, lams))
    l2, noise = problem.l2[:, 0], _noise(problem)
    if isinstance(problem.form, Gram):
        values, vectors = jnp.linalg.eigh(problem.form.gram)
        A = jnp.sqrt(jnp.where(values > noise * values[-1], values, 0))[:, None] * vectors.T
    else:
        A = problem.form.columns.T
    stack = jnp.vstack([A, jnp.diag(jnp.sqrt(_middle(problem, lams) * l2))])
    whiten = _whitening(stack, noise)
    _, values, turn = jnp.linalg.svd(A @ whiten, full_matrices=False)
    basis = whiten @ turn.T
    # Rounding in A reaches a direction in proportion to its length.
    lengths = jnp.linalg.norm(basis, axis=0)
    kept = (values > noise * jnp.maximum(lengths, 1)) & (lengths > 0)
    return Spectrum(basis, jnp.where(kept, values**2, 0), l2 @ basis**2)


@kernel("squared")
def wide_spectrum(problem: Problem, free: Array | None, squared: bool) -> Spectrum:
    """From the n x n form: the eigenvectors of A D⁻¹Aᵀ if ``squared``, or else an SVD.

    The directions ``free`` (p, n) are projected out first, and then join the basis.
    """
    problem = lax.stop_gradient(problem)
    columns, l2, noise = problem.form.columns, problem.l2, _noise(problem)
    give = jnp.where(l2 > 0, lax.rsqrt(l2), 0)
    left = columns
    if free is not None:
        span = columns.T @ free
        left = columns - (columns @ span) @ span.T
    left = give * left
    if squared:
        values, vectors = jnp.linalg.eigh(left.T @ left)
        kept = values > noise * values[-1]
        turn = left @ (vectors * lax.rsqrt(jnp.where(kept, values, jnp.inf)))
    else:
        # Householder steps keep the digits of small features only if the large ones come first.
        order = jnp.argsort(-(left**2).sum(1))
        turn, values, _ = jnp.linalg.svd(left[order], full_matrices=False)
        turn = turn[jnp.argsort(order)]
        kept, values = values > noise * jnp.linalg.norm(give * turn, axis=0), values**2
        kept &= values > noise**2 * values[0]
    basis, curvature = give * turn, jnp.where(kept, values, 0)
    if free is None:
        return Spectrum(basis, curvature, jnp.ones_like(values))
    basis = basis - free @ (span.T @ (columns.T @ basis))
    return Spectrum(
        jnp.hstack([basis, free]),
        jnp.hstack([curvature, (span**2).sum(0)]),
        jnp.hstack([jnp.ones_like(values), jnp.zeros_like(values)]),
    )


@kernel()
def free_directions(problem: Problem) -> Array:
    """(p, n): directions among the free features whose fitted values are orthonormal, or zero."""
    problem = lax.stop_gradient(problem)
    free = problem.l2 == 0
    return free * _whitening((free * problem.form.columns).T, _noise(problem))


def _whitening(A: Array, noise: Array) -> Array:
    scale = unit_scale((A * A).sum(0))
    _, values, turn = jnp.linalg.svd(A / scale, full_matrices=False)
    return turn.T / scale[:, None] / jnp.where(values > noise * values[0], values, jnp.inf)


def _middle(problem: Problem, lams: Array) -> Array:
    # A penalty that is small beside every column acts as 0 does, and need not pull μ down.
    felt = 1 / jnp.where(problem.l2.max() > 0, problem.l2.max(), 1)
    return jnp.sqrt(jnp.maximum(lams.min(), felt)) * jnp.sqrt(jnp.maximum(lams.max(), felt))


def _noise(problem: Problem) -> Array:
    return 4 * len(problem.scale) ** 0.5 * jnp.finfo(problem.scale.dtype).eps
