"""The sandwich for rows that depend on one another: within clusters, or along a series.

Each is the sum of the squares of totals of the scores, over clusters or over moving windows.
"""

from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import kernel, xp
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._data.groups import GroupedRows
from gramian._solvers.sandwich import Scored


def autocorrelated(rows: Rows, model: Scored, lags: int) -> Array:
    """Newey and West's. The windows of ``lags`` + 1 that two rows share give Bartlett's weight."""
    (k, m), dtype = model.dimensions, model.count.dtype
    none = xp.zeros((k, m, lags), dtype)
    carry = rows.reduce(_block_windows, (xp.zeros((k, m, m), dtype), none), model)
    return _windows(carry, none)[0].T / (lags + 1)


def clustered(rows: GroupedRows, model: Scored) -> tuple[Array, Array]:
    """The shape, and the number of clusters in the grouping that has fewer."""

    def add(totals: list[np.ndarray], block: Block) -> list[np.ndarray]:
        scores = _block_scores(block._replace(groups=None), model)
        return [_added(*pair, scores) for pair in zip(totals, block.groups.T, strict=True)]

    empty = [np.zeros((0, 1 + np.prod(model.dimensions)))] * rows.ways
    return _combined(rows.reduce(add, empty), model)


def clustered_traced(rows: Rows, model: Scored, codes: Array) -> tuple[Array, Array]:
    """For JAX input, where there may be as many clusters as rows."""
    scores = rows.map(_block_scores, model)
    return _combined([jax.ops.segment_sum(scores, way, len(scores)) for way in codes.T], model)


@kernel()
def _block_scores(block: Block, model: Scored) -> Array:
    """(b, 1 + km): whether the row counts, and its scores."""
    return xp.column_stack([block.w > 0, model.scores(block)[0].reshape(-1, len(block.w)).T])


def _added(totals: np.ndarray, codes: np.ndarray, scores: Array) -> np.ndarray:
    from scipy import sparse

    if (needed := codes.max() + 1) > len(totals):
        if needed * totals.shape[1] > limits.MAX_VALUES // 2:
            raise ValueError(
                f"the scores of {needed:,} clusters are more than the limit of "
                f"{limits.MAX_VALUES // 2:,} values: use fewer clusters or features"
            )
        totals = np.pad(totals, ((0, needed + needed // 2 - len(totals)), (0, 0)))
    present, places = np.unique(codes, return_inverse=True)
    members = sparse.csr_array((np.ones(len(codes)), (places, np.arange(len(codes)))))
    totals[present] += members @ scores
    return totals


def _combined(totals: Sequence[Array | np.ndarray], model: Scored) -> tuple[Array, Array]:
    """Of two groupings, the pairs of rows that share both were counted twice."""
    counts = [(total[:, 0] > 0).sum(dtype=total.dtype) for total in totals]
    shape = xp.zeros((), totals[0].dtype)
    for sign, total, count in zip((1, 1, -1), totals, counts, strict=False):
        sums = total[:, 1:].T.reshape(*model.dimensions, -1)
        shape = shape + sign * count / xp.where(count > 1, count - 1, xp.nan) * (sums @ sums.mT).T
    return shape * (model.count - 1) / model.dof, xp.stack(counts).min()


@kernel()
def _block_windows(carry: tuple[Array, Array], block: Block, model: Scored) -> tuple[Array, Array]:
    return _windows(carry, model.scores(block)[0])


def _windows(carry: tuple[Array, Array], scores: Array) -> tuple[Array, Array]:
    """Adds the windows that end at these scores (k, m, b). ``carry`` also has those just before."""
    (products, before), b = carry, scores.shape[-1]
    series = xp.concatenate([before, scores], -1)
    running = xp.cumsum(xp.pad(series, ((0, 0), (0, 0), (1, 0))), -1)
    sums = running[..., before.shape[-1] + 1 :] - running[..., :b]
    return products + sums @ sums.mT, series[..., b:]
