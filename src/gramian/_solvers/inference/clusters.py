"""The sandwich for rows that depend on one another within clusters: the squares of their totals."""

from typing import Literal, NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._data.groups import GroupedRows
from gramian._solvers.inference.cr2 import (
    Shares,
    adjusted,
    effective_dof,
    gathered_shares,
    traced_shares,
)
from gramian._solvers.inference.sandwich import Sandwich, Scored

#: "CR1" has the usual errors, "CR2" the corrected ones, and "cluster" whichever cover.
Method = Literal["cluster", "CR1", "CR2"]

#: While no cluster has this much leverage, every coefficient's usual interval covers.
_HARMLESS = 0.045


class Clustered(NamedTuple):
    """``usual_covers`` is for CR1, whichever the ``sandwich`` is."""

    sandwich: Sandwich
    usual_covers: Array


def clustered(rows: GroupedRows, model: Scored, method: Method) -> Clustered:
    def add(totals: list[Array], block: Block) -> list[Array]:
        scores = _block_scores(block._replace(groups=None), model)
        return [_added(*pair, scores) for pair in zip(totals, block.groups.T, strict=True)]

    totals = rows.reduce(add, [xp.zeros((0, 2 + np.prod(model.dimensions)))] * rows.ways)
    totals = [total[: np.flatnonzero(total[:, 0])[-1] + 1] for total in totals]
    usual = _usual(totals, model)
    if method != "CR2" and not max(total[:, 1].max() for total in totals) >= _HARMLESS:
        return Clustered(usual, xp.asarray(True))
    shares = gathered_shares(rows, model, [(total[:, 0], total[:, 1]) for total in totals])
    return _chosen(totals, shares, model, usual, method)


def clustered_traced(
    rows: Rows, model: Scored, codes: Array, size: int, method: Method
) -> Sandwich:
    """For JAX input, with at most ``size`` clusters."""
    scores = rows.map(_block_scores, model)
    totals = [jax.ops.segment_sum(scores, way, size) for way in codes.T]
    usual = _usual(totals, model)
    if method == "CR1":
        return usual
    roots = rows.map(model.roots)
    shares = [traced_shares(roots, way, t[:, 1]) for way, t in zip(codes.T, totals, strict=True)]
    return _chosen(totals, shares, model, usual, method).sandwich


@kernel()
def _block_scores(block: Block, model: Scored) -> Array:
    """(b, 2 + km): whether the row counts, its leverage and its scores."""
    scores, leverage = model.scores(block)
    return xp.column_stack([block.w > 0, leverage, scores.reshape(-1, len(block.w)).T])


def _added(totals: Array, codes: np.ndarray, scores: Array) -> Array:
    from scipy import sparse

    if (needed := codes.max() + 1) > len(totals):
        if needed * totals.shape[1] > limits.MAX_VALUES // 2:
            raise ValueError(
                f"the scores of {needed:,} clusters are more than the limit of "
                f"{limits.MAX_VALUES // 2:,} values: use fewer clusters or features"
            )
        totals = xp.pad(totals, ((0, needed + needed // 2 - len(totals)), (0, 0)))
    present, places = np.unique(codes, return_inverse=True)
    members = sparse.csr_array((np.ones(len(codes)), (places, np.arange(len(codes)))))
    return backend.put(totals, present, totals[present] + members @ scores, reuse=True)


def _usual(totals: list[Array], model: Scored) -> Sandwich:
    """CR1. The number of clusters is that of the grouping that has fewer."""
    counts = xp.stack([_count(total) for total in totals])
    factors = counts / xp.where(counts > 1, counts - 1, xp.nan) * (model.count - 1) / model.dof
    return Sandwich(_combined([_sums(total, model) for total in totals], factors), counts.min())


def _chosen(
    totals: list[Array], shares: list[Shares], model: Scored, usual: Sandwich, method: Method
) -> Clustered:
    assert usual.shape is not None
    counts = [_count(total) for total in totals[:2]]
    effective, covers = effective_dof(shares[:2], counts, model)
    if method == "CR1":
        return Clustered(usual, covers)
    sums = [adjusted(_sums(total, model), own) for total, own in zip(totals, shares, strict=True)]
    used = (~covers | (method == "CR2")) & (xp.stack(counts).min() > 1)
    shape = xp.where(used, _combined(sums, xp.ones_like(model.count)), usual.shape)
    return Clustered(usual._replace(shape=shape, effective=effective._replace(used=used)), covers)


def _count(total: Array) -> Array:
    return (total[:, 0] > 0).sum(dtype=total.dtype)


def _sums(total: Array, model: Scored) -> Array:
    """(G, k, m)."""
    return total[:, 2:].reshape(-1, *model.dimensions)


def _combined(sums: list[Array], factors: Array) -> Array:
    """Of two groupings, the pairs of rows that share both were counted twice."""
    squares = xp.stack([(own.transpose(1, 2, 0) @ own.swapaxes(0, 1)).T for own in sums], -1)
    return squares @ (factors * xp.asarray([1, 1, -1][: len(sums)], squares.dtype))
