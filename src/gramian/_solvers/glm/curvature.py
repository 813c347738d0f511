"""A block's Hessian from the curvature of its rows, or a triangular root of it."""

import itertools
from typing import NamedTuple, Self

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.record import Record
from gramian._core.sparse import SparseMatrix
from gramian._solvers.inference.sandwich import root_of


class Hessian(NamedTuple):
    """The blocks for coefficients (pK, pK), for both (K, pK) and for intercepts (K, K).

    Coefficients are in the order of ``coef.ravel()``.
    """

    coef: Array
    cross: Array
    intercept: Array

    @property
    def whole(self) -> Array:
        """With the intercepts first."""
        return xp.block([[self.intercept, self.cross], [self.cross.T, self.coef]])

    @property
    def diagonal(self) -> Array:
        return xp.concatenate([self.intercept.diagonal(), self.coef.diagonal()])


class HessianRoot(Record):
    """RᵀR is the ``whole`` Hessian, without the loss of digits that its products bring."""

    R: Array

    def _merge(self, other: Self) -> Self:
        return self._replace(R=triangular(self.R, other.R))


def weighted_hessian(X: Array, shift: Array, weights: Array) -> Hessian:
    """Of the rows X − ``shift``, each of which has one predictor and these ``weights`` (b,)."""
    root = root_of(weights)
    return Hessian(*backend.gram(X, shift, root, root[None]), (root @ root)[None, None])


def weighted_root(X: Array, weights: Array) -> HessianRoot:
    rows = root_of(weights)[:, None] * _with_ones(X)
    return HessianRoot(R=triangular(rows, xp.zeros((rows.shape[1],) * 2, X.dtype)))


def softmax_hessian(X: Array, shift: Array, w: Array, mean: Array) -> Hessian:
    """The blocks are those of a graph's Laplacian. As the sums of the others, those on the
    diagonal do not cancel where a class is nearly certain."""
    (n, p), K = X.shape, mean.shape[1]
    roots, same = root_of(2 * w)[:, None] * mean, xp.eye(K, dtype=bool)[:, None]
    if isinstance(X, SparseMatrix):
        pairs = _sparse_pairs(X, shift, roots)
    else:
        # With the rows last, since NumPy's loops over a few classes are slow.
        columns, classes = (backend.barrier(part.T) for part in (_with_ones(X - shift), roots))
        A = (columns[:, None] * classes).reshape(-1, n)
        pairs = xp.where(same, 0, backend.dot(A, A.T).reshape(p + 1, K, p + 1, K))
    whole = xp.where(same, pairs.sum(3, keepdims=True), -pairs).reshape((p + 1) * K, -1)
    return Hessian(whole[K:, K:], whole[:K, K:], whole[:K, :K])


def softmax_root(X: Array, w: Array, mean: Array) -> HessianRoot:
    """A row's Hessian is the variance of its class, to which each class in turn adds a square."""
    rows, K = _with_ones(X), mean.shape[1]

    def add(R: Array, own: Array) -> tuple[Array, None]:
        others = xp.where(own, 0, mean)
        deviation = xp.where(own, others.sum(1, keepdims=True), -others)
        deviation = root_of(2 * w * (mean * own).sum(1))[:, None] * deviation
        return triangular((rows[:, :, None] * deviation[:, None]).reshape(len(X), -1), R), None

    empty = xp.zeros((rows.shape[1] * K,) * 2, X.dtype)
    return HessianRoot(R=backend.scan(add, empty, xp.eye(K, dtype=bool))[0])


def triangular(*rows: Array) -> Array:
    """A square root of the sum of these matrices' products with themselves."""
    return xp.linalg.qr(xp.vstack(rows), mode="r")


def _with_ones(X: Array) -> Array:
    return xp.hstack([xp.ones((len(X), 1), X.dtype), X])


def _sparse_pairs(X: SparseMatrix, shift: Array, roots: Array) -> Array:
    """(1 + p, K, 1 + p, K): the products of a 1 and the rows, for each two different classes."""
    p, K = X.shape[1], roots.shape[1]
    pairs = np.zeros((p + 1, K, p + 1, K))
    for a, b in itertools.combinations(range(K), 2):
        root = xp.sqrt(roots[:, a] * roots[:, b])
        square, cross = X.gram(shift, root, root[None])
        pairs[:, a, :, b] = pairs[:, b, :, a] = np.block([[root @ root, cross], [cross.T, square]])
    return xp.asarray(pairs)
