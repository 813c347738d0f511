"""One basis in which both the Gram matrix G and the ridge penalty D are diagonal.

G + μD is whitened first, for a μ in the middle of the penalties, and G is diagonalised after. The
usual D^(-1/2) G D^(-1/2) would lose the small columns beside the large, and fail on free ones.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.moments import unit_scale
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.problem import Problem


class Eigenbasis(NamedTuple):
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
        return xp.where(
            kept, 1 / xp.where(kept, self.curvature + lams[:, None] * self.penalty, 1), 0
        )


def gram_eigenbasis(problem: Problem, lams: Array) -> Eigenbasis:
    """By Cholesky, so NaN where G + μD is singular. For one penalty it holds at that one only."""
    gram, l2 = problem.form.gram, problem.penalty.l2[:, 0]
    middle = lams[0] if len(lams) == 1 else _middle(problem, lams)
    lower = backend.cholesky(gram + xp.diag(middle * l2))
    identity = xp.eye(len(gram), dtype=gram.dtype)
    basis = backend.solve_triangular(lower, identity, lower=True).T
    if len(lams) > 1:
        basis = basis @ xp.linalg.eigh(basis.T @ gram @ basis)[1]
    curvature = (basis * (gram @ basis)).sum(0)
    return Eigenbasis(basis, xp.maximum(curvature, xp.finfo(gram.dtype).tiny ** 0.5), l2 @ basis**2)


def root_eigenbasis(problem: Problem, lams: Array) -> Eigenbasis:
    """By two SVDs of a root: the problem's own, or else one taken from its Gram matrix."""
    l2, noise = problem.penalty.l2[:, 0], _noise(problem)
    if isinstance(problem.form, Gram):
        values, vectors = xp.linalg.eigh(problem.form.gram)
        A = xp.sqrt(xp.where(values > noise * values[-1], values, 0))[:, None] * vectors.T
    else:
        A = problem.form.columns.T
    stack = xp.vstack([A, xp.diag(xp.sqrt(_middle(problem, lams) * l2))])
    whiten = _whitening(stack, noise)
    _, values, turn = xp.linalg.svd(A @ whiten, full_matrices=False)
    basis = whiten @ turn.T
    # Rounding in A reaches a direction in proportion to its length.
    lengths = xp.linalg.norm(basis, axis=0)
    kept = (values > noise * xp.maximum(lengths, 1)) & (lengths > 0)
    return Eigenbasis(basis, xp.where(kept, values**2, 0), l2 @ basis**2)


def wide_eigenbasis(problem: Problem, free: Array | None, squared: bool) -> Eigenbasis:
    """From the n x n form: the eigenvectors of A D⁻¹Aᵀ if ``squared``, or else an SVD.

    The directions ``free`` (p, n) are projected out first, and then join the basis.
    """
    columns, l2, noise = problem.form.columns, problem.penalty.l2, _noise(problem)
    give = xp.where(l2 > 0, 1 / xp.sqrt(l2), 0)
    left = columns
    if free is not None:
        span = columns.T @ free
        left = columns - (columns @ span) @ span.T
    left = give * left
    if squared:
        values, vectors = xp.linalg.eigh(left.T @ left)
        kept = values > noise * values[-1]
        turn = left @ (vectors / xp.sqrt(xp.where(kept, values, xp.inf)))
    else:
        # Householder steps keep the digits of small features only if the large ones come first.
        order = xp.argsort(-(left**2).sum(1), stable=True)
        turn, values, _ = xp.linalg.svd(left[order], full_matrices=False)
        turn = turn[xp.argsort(order)]
        kept, values = values > noise * xp.linalg.norm(give * turn, axis=0), values**2
        kept &= values > noise**2 * values[0]
    basis, curvature = give * turn, xp.where(kept, values, 0)
    if free is None:
        return Eigenbasis(basis, curvature, xp.ones_like(values))
    basis = basis - free @ (span.T @ (columns.T @ basis))
    return Eigenbasis(
        xp.hstack([basis, free]),
        xp.hstack([curvature, (span**2).sum(0)]),
        xp.hstack([xp.ones_like(values), xp.zeros_like(values)]),
    )


def free_directions(problem: Problem) -> Array:
    """(p, n): directions among the free features whose fitted values are orthonormal, or zero."""
    free = problem.penalty.l2 == 0
    return free * _whitening((free * problem.form.columns).T, _noise(problem))


def _whitening(A: Array, noise: Array) -> Array:
    scale = unit_scale((A * A).sum(0))
    _, values, turn = xp.linalg.svd(A / scale, full_matrices=False)
    return turn.T / scale[:, None] / xp.where(values > noise * values[0], values, xp.inf)


def _middle(problem: Problem, lams: Array) -> Array:
    # A penalty that is small beside every column acts as 0 does, and need not pull μ down.
    felt = 1 / xp.where(problem.penalty.l2.max() > 0, problem.penalty.l2.max(), 1)
    return xp.sqrt(xp.maximum(lams.min(), felt)) * xp.sqrt(xp.maximum(lams.max(), felt))


def _noise(problem: Problem) -> Array:
    return 4 * len(problem.scale) ** 0.5 * xp.finfo(problem.scale.dtype).eps
