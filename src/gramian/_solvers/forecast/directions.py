"""The objective along the eigenvectors of its Hessian, in descent's coordinates.

The intercept is the last of q = p + 1 coordinates.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import xp
from gramian._core.moments import Moments, quadratic, unit_scale
from gramian._solvers.descent.coordinates import Coordinates


class Directions(NamedTuple):
    """objective(θ) = floor + Σᵢ curvatureᵢ · ‖basisᵢ · (θ − minimiser)‖² / 2."""

    #: (q, q), a direction in each column. One along which the objective is flat is all zeros.
    basis: Array
    curvature: Array
    minimiser: Array
    floor: Array
    #: The penalty is Σⱼ ridgeⱼ θⱼ².
    ridge: Array

    @property
    def data_hessian(self) -> Array:
        """That of the MSE alone, in the basis."""
        return xp.diag(self.curvature) - 2 * (self.basis.T * self.ridge) @ self.basis


class SquareRoot(NamedTuple):
    """MSE(θ) = ‖matrix · θ − target‖² + rest."""

    matrix: Array
    target: Array
    rest: Array


def square_root(m: Moments, z: Coordinates, fit_intercept: bool) -> SquareRoot:
    """The Hessian itself would lose its small eigenvalues where the columns are not scaled."""
    gram, cross, null = quadratic(m, True)
    size = unit_scale(xp.diag(gram))
    values, vectors = xp.linalg.eigh(gram / size / size[:, None])
    kept = values > 8 * len(size) ** 0.5 * xp.finfo(values.dtype).eps * values.max(initial=0)
    roots = xp.sqrt(xp.where(kept, values, 1))[:, None]
    centred = xp.pad(kept[:, None] * roots * vectors.T * (size / z.scale), ((0, 0), (0, 1)))
    target = kept[:, None] * (vectors.T @ (cross / size[:, None])) / roots
    means = xp.append(z.mean_of(m), fit_intercept * xp.ones_like(m.weight))
    rest = xp.maximum(null.sum() - (target**2).sum(), 0)
    return SquareRoot(xp.vstack([centred, means]), xp.vstack([target, m.y_mean]), rest)


def directions_of(root: SquareRoot, l2: Array) -> Directions:
    """Under the penalty Σⱼ l2ⱼ θⱼ² on the p coefficients."""
    ridge = xp.pad(l2, (0, 1))
    matrix = xp.vstack([root.matrix, xp.diag(xp.sqrt(ridge))])
    target = xp.vstack([root.target, xp.zeros_like(root.target)])
    left, singular, right = xp.linalg.svd(matrix, full_matrices=False)
    kept = singular > 4 * xp.finfo(singular.dtype).eps * singular[0]
    basis, along = right.T * kept, kept[:, None] * (left.T @ target)
    minimiser = basis @ (along / xp.where(kept, singular, 1)[:, None])
    floor = root.rest + ((target - left @ along) ** 2).sum()
    return Directions(basis, 2 * kept * singular**2, minimiser, floor, ridge)
