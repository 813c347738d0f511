"""One pass over the rows: the deviance of a model, its derivatives, and how far a step moved it."""

import itertools
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.model import Params
from gramian._core.record import Record
from gramian._core.sparse import SparseMatrix, takes_sparse


class Design(NamedTuple):
    """Models are of x − ``centre`` (p,), so that a large offset in a column costs no digits.

    Unless the centre is ``far`` from zero, the intercept absorbs it and the rows are not copied.
    """

    family: Family
    centre: Array
    far: Array

    def centred(self, X: Array) -> tuple[Array, Array]:
        """The rows, and what is still to be taken from them."""
        return backend.cond(
            self.far, lambda: (X - self.centre, 0 * self.centre), lambda: (X, self.centre)
        )


class Hessian(NamedTuple):
    """The blocks for coefficients (pK, pK), for both (K, pK) and for intercepts (K, K).

    Coefficients are in the order of ``coef.ravel()``.
    """

    coef: Array
    cross: Array
    intercept: Array


class Sums(Record):
    """Weighted sums over rows, and two maxima over them for the step that led here.

    ``reach`` is the most that the step moved a linear predictor, and ``against`` the most that it
    moved one in a direction in which the row's loss cannot fall for ever.
    """

    deviance: Array
    gradient: Params
    hessian: Hessian | None
    reach: Array
    against: Array

    def _merge(self, other: Self) -> Self:
        return jax.tree.map(xp.add, self, other)._replace(
            reach=xp.maximum(self.reach, other.reach),
            against=xp.maximum(self.against, other.against),
        )

    def after(self, step: Params) -> Self:
        """To second order, for a step so short that no pass is needed."""
        assert self.hessian is not None
        (gram, cross, own), (slope, level), flat = self.hessian, self.gradient, step.coef.ravel()
        bend = (gram @ flat + step.intercept @ cross).reshape(slope.shape)
        rise = cross @ flat + own @ step.intercept
        fall = ((slope + bend / 2) * step.coef).sum() + (level + rise / 2) @ step.intercept
        deviance = xp.maximum(self.deviance + fall, 0)
        return self._replace(deviance=deviance, gradient=Params(slope + bend, level + rise))


def response(block: Block, family: Family, width: int) -> tuple[Array, Array]:
    """y (b, K) and the offset (b, 1).

    A multinomial's y is the class's number or each class's proportion.
    """
    y = block.y
    if family.joint and y.shape[1] != width:
        y = (y == xp.arange(width)).astype(y.dtype)
    return y, (xp.zeros_like(block.w) if block.offset is None else block.offset)[:, None]


def predictor(X: Array, shift: Array, model: Params) -> Array:
    return X @ model.coef + (model.intercept - shift @ model.coef)


@takes_sparse
def block_sums(block: Block, design: Design, model: Params, step: Params, curved: bool) -> Sums:
    """At ``model``, which ``step`` has just reached. Only if ``curved`` is there a Hessian."""
    (X, shift), family, w = design.centred(block.X), design.family, block.w[:, None]
    y, offset = response(block, family, len(model.intercept))
    both = jax.tree.map(lambda a, b: xp.concatenate([a, b], -1), model, step)
    eta, moved = xp.split(predictor(X, shift, both), 2, -1)
    eta, moved = xp.where(w > 0, eta + offset, 0), moved * (w > 0)
    slope = w * family.gradient(eta, y)
    total = slope.sum(0)
    if family.joint:  # only differences between the classes count
        moved = moved.max(1, keepdims=True) - moved
        against = xp.where(y > 0, moved, 0)
    else:
        against = xp.where(family.escape(y) * moved > 0, 0, xp.abs(moved))
    return Sums(
        deviance=(block.w @ family.value(eta, y)).sum(),
        gradient=Params((slope.T @ X).T - xp.outer(shift, total), total),
        hessian=block_hessian(Block(X, y, block.w), shift, eta, family) if curved else None,
        reach=xp.abs(moved).max(),
        against=against.max(),
    )


def block_hessian(
    block: Block, shift: Array, eta: Array, family: Family, expected: bool = False
) -> Hessian:
    """With ``expected``, twice Fisher's information."""
    X = block.X
    if not family.joint:
        curvature = (family.working_weights if expected else family.curvature)(eta, block.y)
        root = xp.sqrt(block.w * curvature[:, 0])
        return Hessian(*backend.gram(X, shift, root, root[None]), (root @ root)[None, None])
    # The blocks are those of a graph's Laplacian. As the sums of the others, those on the
    # diagonal do not cancel where a class is nearly certain.
    (n, p), K = X.shape, eta.shape[1]
    roots, same = xp.sqrt(2 * block.w)[:, None] * family.mean(eta), xp.eye(K, dtype=bool)[:, None]
    if isinstance(X, SparseMatrix):
        pairs = _sparse_pairs(X, shift, roots)
    else:
        rows = xp.hstack([X - shift, xp.ones((n, 1), X.dtype)])
        A = (rows[:, :, None] * roots[:, None]).reshape(n, -1)
        pairs = xp.where(same, 0, (A.T @ A).reshape(p + 1, K, p + 1, K))
    whole = xp.where(same, pairs.sum(3, keepdims=True), -pairs).reshape((p + 1) * K, -1)
    return Hessian(whole[:-K, :-K], whole[-K:, :-K], whole[-K:, -K:])


def _sparse_pairs(X: SparseMatrix, shift: Array, roots: Array) -> Array:
    """(p + 1, K, p + 1, K): the products of the rows and a 1, for each two different classes."""
    p, K = X.shape[1], roots.shape[1]
    pairs = np.zeros((p + 1, K, p + 1, K))
    for a, b in itertools.combinations(range(K), 2):
        root = xp.sqrt(roots[:, a] * roots[:, b])
        square, cross = X.gram(shift, root, root[None])
        pairs[:, a, :, b] = pairs[:, b, :, a] = np.block([[square, cross.T], [cross, root @ root]])
    return xp.asarray(pairs)
