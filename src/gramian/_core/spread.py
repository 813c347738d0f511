"""The columns' means and variances alone."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, kernel
from gramian._core.block import Block
from gramian._core.double import Double, exact_sum
from gramian._core.magnitude import nonzero
from gramian._core.moments import rough_means
from gramian._core.record import Values
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._core.summary import (
    Summary,
    centre_of,
    centred,
    mean_shift,
    merge_centres,
    summary_of,
    weights_of,
)


class Spread(Summary):
    """The diagonal of the moments, for data too wide for the rest."""

    xx: Values
    yy: Values

    def _merge(self, other: "Spread") -> "Spread":
        centre, between = merge_centres(self, other)
        dx, dy = mean_shift(self, other)
        xx, yy = self.xx + other.xx + between * dx * dx, self.yy + other.yy + between * dy * dy
        return Spread(**vars(centre), xx=xx, yy=yy)


@takes_sparse
@kernel()
def block_spread(block: Block) -> Spread:
    if backend.host and not isinstance(block.X, SparseMatrix):
        return _in_one_pass(block)
    centre = centre_of(block)
    X, y, w = centred(block, centre)[:3]
    xx = X.squares(w) if isinstance(X, SparseMatrix) else (w[:, None] * X * X).sum(0)
    return Spread(**vars(centre), xx=xx, yy=(w[:, None] * y * y).sum(0))


def _in_one_pass(block: Block) -> Spread:
    """About rough means, and a cache's worth of rows at a time."""
    weights, root, weighted = weights_of(block.w), np.sqrt(block.w), (block.w != 1).any()

    def of_columns(columns: Array, rough: Array) -> tuple[Double, Array]:
        step, sums, squares = max(2**17 // max(len(rough), 1), 16), 0 * rough, 0 * rough
        for start in range(0, len(root), step):
            A, own = columns[start : start + step] - rough, root[start : start + step]
            A = A * own[:, None] if weighted else A
            sums, squares = sums + np.dot(own, A), squares + np.einsum("ij,ij->j", A, A)
        rest = sums / nonzero(weights[0])
        return exact_sum(rough, rest), squares - sums * rest

    (x_mean, xx), (y_mean, yy) = map(of_columns, block[:2], rough_means(block))
    return Spread(**vars(summary_of(weights, x_mean, y_mean)), xx=xx, yy=yy)
