"""The MSE in two forms with the same methods: by its Gram matrix, and by a root of that.

Columns have unit mean square, or are zero. Coefficients are (p, B): a column for each response,
or for each of B penalties on a single response.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")
Inverse = Callable[[Array], Array]


class Gram(NamedTuple):
    """MSE(w) = wᵀ gram w − 2 crossᵀw + null, with ``cross`` (p, k) and ``null`` (k,)."""

    gram: Array
    cross: Array
    null: Array

    def response(self, index: Array, count: int = 1) -> "Gram":
        return Gram(self.gram, *window((self.cross, self.null), index, count))

    def pull(self, coef: Array) -> tuple[Array, Array]:
        """Minus half the gradient (p, B), and the MSE (B,)."""
        pull = self.cross - self.gram @ coef
        return pull, self.null - (coef * (self.cross + pull)).sum(0)

    def curve(self, change: Array) -> Array:
        """Half the Hessian times ``change``."""
        return self.gram @ change

    def inverse(self, face: Array, ridge: Array) -> Inverse:
        """Solves (gram + diag(ridge)) x = v among the features in ``face``, and is 0 elsewhere."""
        both = face[:, None] & face
        solve = _cholesky(jnp.where(both, self.gram, 0) + jnp.diag(jnp.where(face, ridge, 1)))
        return lambda v: solve(jnp.where(face, v, 0))


class Root(NamedTuple):
    """MSE(w) = ‖columnsᵀw − target‖², with ``columns`` (p, n) and ``target`` (n, k)."""

    columns: Array
    target: Array

    @property
    def null(self) -> Array:
        return (self.target**2).sum(0)

    def response(self, index: Array, count: int = 1) -> "Root":
        return Root(self.columns, window(self.target, index, count))

    def residual(self, coef: Array) -> Array:
        return self.target - (coef.T @ self.columns).T

    def pull(self, coef: Array) -> tuple[Array, Array]:
        residual = self.residual(coef)
        return self.columns @ residual, (residual**2).sum(0)

    def curve(self, change: Array) -> Array:
        return self.columns @ (change.T @ self.columns).T

    def squared(self) -> Gram:
        return Gram(self.columns @ self.columns.T, self.columns @ self.target, self.null)

    def inverse(self, face: Array, ridge: Array) -> Inverse:
        """As for ``Gram``, with n x n matrices only.

        Woodbury's identity divides by the ridge, which is next to nothing in a lasso. So the n
        features with the least ridge are solved for directly, and it serves for the rest.
        """
        p, n = self.columns.shape
        order = jnp.where(face, -ridge, -jnp.inf).astype(jnp.float32)
        direct = lax.top_k(lax.stop_gradient(order), min(n, p))[1]
        rest = face.at[direct].set(False)
        give = jnp.where(rest, 1 / jnp.where(rest, ridge, 1), 0)
        through = _cholesky(jnp.eye(n, dtype=give.dtype) + (self.columns.T * give) @ self.columns)
        A = jnp.where(face[direct, None], self.columns[direct], 0)
        spread = through(A.T)
        solve = _cholesky(A @ spread + jnp.diag(jnp.where(face, ridge, 1)[direct]))

        def apply(v: Array) -> Array:
            fitted = through((give * v) @ self.columns)
            x = solve(jnp.where(face, v, 0)[direct] - A @ fitted)
            others = give * (v - self.columns @ (fitted + spread @ x))
            return others.at[direct].add(x)

        return apply


def window(tree: T, index: Array, count: int = 1) -> T:
    """``count`` places from ``index`` on, along each leaf's last axis."""
    return jax.tree.map(
        lambda a: lax.dynamic_slice_in_dim(a, index, count, -1, allow_negative_indices=False), tree
    )


def _cholesky(matrix: Array) -> Inverse:
    # LAPACK's matrices are column-major, so these transposes save copies.
    upper = lax.linalg.cholesky(matrix.T, symmetrize_input=False).T

    def solve(v: Array) -> Array:
        for back in (False, True):
            v = lax.linalg.triangular_solve(
                upper.T, v, left_side=True, lower=True, transpose_a=back
            )
        return v

    return solve
