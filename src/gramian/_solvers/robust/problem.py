"""The whitened columns that both solvers work on, and their weighted least-squares step."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero


class OrthonormalRows(NamedTuple):
    """``Z`` (n, q) has the constant first, and ZᵀWZ = I for weights ``w`` that add up to 1.

    The ``unused`` (q,) columns are zero: those past the rank, and an absent constant.
    ``magnitude`` (q,) is the mean of |Z|.
    """

    Z: Array
    w: Array
    unused: Array
    magnitude: Array

    def size(self, coef: Array) -> Array:
        """That of the terms of a typical residual, where y is of size 1."""
        return 1 + self.magnitude @ xp.abs(coef)

    def rounding(self, coef: Array) -> Array:
        return 4 * xp.finfo(coef.dtype).eps * self.size(coef)

    def gram(self, weights: Array) -> Array:
        """Zᵀ diag(weights) Z, with its unused places filled so that it has an inverse."""
        Z = self.Z
        quick = backend.gram(Z, xp.zeros_like(self.magnitude), xp.sqrt(weights), Z.T[:0])[0]
        # The root of a zero weight has no derivative.
        gram = backend.with_derivative(quick, lambda: (Z.T * weights) @ Z)
        return gram + xp.diag(self.unused * nonzero(xp.diag(gram).max()))

    def solver(self, weights: Array) -> Callable[[Array], Array]:
        """The inverse of ``gram``, damped for the directions in which the loss is flat."""
        gram = self.gram(weights)
        damping = 4 * len(gram) ** 0.5 * xp.finfo(gram.dtype).eps
        L = backend.cholesky(gram + damping * xp.diag(xp.diag(gram)))
        triangular = backend.solve_triangular
        return lambda b: triangular(L, triangular(L, b, lower=True), lower=True, transposed=True)


class RobustSolution(NamedTuple):
    """What either solver finds for one response.

    - ``coef`` (q,), on the design's columns. ``scores`` (n,): the slope of each row's loss.
    - ``loss``: its mean over the rows. ``gap`` is a quantile's, and ``scale`` is Huber's.
    """

    coef: Array
    scores: Array
    loss: Array
    iterations: Array
    converged: Array
    gap: Array | None = None
    scale: Array | None = None
