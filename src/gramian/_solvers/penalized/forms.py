"""The MSE in two forms with the same methods: by its Gram matrix, and by a root of that.

Columns have unit mean square, or are zero. Coefficients are (p, B): a column for each response,
or for each of B penalties on a single response.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.rows import T

Inverse = Callable[[Array], Array]


class Gram(NamedTuple):
    """MSE(w) = wᵀ gram w − 2 crossᵀw + null, with ``cross`` (p, k) and ``null`` (k,)."""

    gram: Array
    cross: Array
    null: Array

    def response(self, index: Array, count: int = 1) -> "Gram":
        return Gram(self.gram, *window((self.cross, self.null), index, count))

    def repeated(self, count: int) -> "Gram":
        return Gram(self.gram, xp.repeat(self.cross, count, 1), xp.repeat(self.null, count))

    def neg_gradient(self, coef: Array) -> tuple[Array, Array]:
        """Minus half the gradient (p, B), and the MSE (B,)."""
        neg_gradient = self.cross - self.gram @ coef
        return neg_gradient, self.null - (coef * (self.cross + neg_gradient)).sum(0)

    def curve(self, change: Array) -> Array:
        """Half the Hessian times ``change``."""
        return self.gram @ change

    def along(self, row: Array) -> "Gram":
        """The same columns, with a response of zero, and one more ``row`` (p, 1) whose own is 1."""
        return Gram(self.gram + row * row.T, row, xp.ones(1, row.dtype))

    def inverse(self, active: Array, ridge: Array) -> Inverse:
        """Solves (gram + diag(ridge)) x = v among the ``active`` features, and is 0 elsewhere."""
        both = active[:, None] & active
        solve = _cholesky(xp.where(both, self.gram, 0) + xp.diag(xp.where(active, ridge, 1)))
        return lambda v: solve(xp.where(active, v, 0))


class Root(NamedTuple):
    """MSE(w) = ‖columnsᵀw − target‖², with ``columns`` (p, n) and ``target`` (n, k)."""

    columns: Array
    target: Array

    @property
    def null(self) -> Array:
        return (self.target**2).sum(0)

    def response(self, index: Array, count: int = 1) -> "Root":
        return Root(self.columns, window(self.target, index, count))

    def repeated(self, count: int) -> "Root":
        return Root(self.columns, xp.repeat(self.target, count, 1))

    def residual(self, coef: Array) -> Array:
        return self.target - (coef.T @ self.columns).T

    def neg_gradient(self, coef: Array) -> tuple[Array, Array]:
        residual = self.residual(coef)
        return self.columns @ residual, (residual**2).sum(0)

    def curve(self, change: Array) -> Array:
        return self.columns @ (change.T @ self.columns).T

    def along(self, row: Array) -> "Root":
        target = xp.vstack([xp.zeros_like(self.target[:, :1]), xp.ones_like(row[:1])])
        return Root(xp.hstack([self.columns, row]), target)

    def squared(self) -> Gram:
        return Gram(self.columns @ self.columns.T, self.columns @ self.target, self.null)

    def inverse(self, active: Array, ridge: Array) -> Inverse:
        """As for ``Gram``, with n x n matrices only.

        Woodbury's identity divides by the ridge, which is next to nothing in a lasso. So the n
        features with the least ridge are solved for directly, and it serves for the rest.
        """
        p, n = self.columns.shape
        direct = backend.top_k(xp.where(active, -ridge, -xp.inf), min(n, p))
        rest = backend.put(active, direct, False)
        give = xp.where(rest, 1 / xp.where(rest, ridge, 1), 0)
        through = _cholesky(xp.eye(n, dtype=give.dtype) + (self.columns.T * give) @ self.columns)
        A = xp.where(active[direct, None], self.columns[direct], 0)
        spread = through(A.T)
        solve = _cholesky(A @ spread + xp.diag(xp.where(active, ridge, 1)[direct]))

        def apply(v: Array) -> Array:
            fitted = through((give * v) @ self.columns)
            x = solve(xp.where(active, v, 0)[direct] - A @ fitted)
            others = give * (v - self.columns @ (fitted + spread @ x))
            return others + backend.put(xp.zeros_like(others), direct, x)

        return apply


def window(tree: T, index: Array, count: int = 1) -> T:
    """``count`` places from ``index`` on, along each leaf's last axis."""
    return jax.tree.map(lambda a: backend.window(a, index, count), tree)


def _cholesky(matrix: Array) -> Inverse:
    lower, solve = backend.cholesky(matrix), backend.solve_triangular
    return lambda v: solve(lower, solve(lower, v, lower=True), lower=True, transposed=True)
