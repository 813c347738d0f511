"""Each part's summary from Dask partitions, which are cut where they lie."""

import functools
from typing import Any

import dask
import jax
import numpy as np

from gramian._boundary.batches import BatchReader
from gramian._boundary.cluster import ClusterRows, tree
from gramian._boundary.fold_summaries import Tally, tally
from gramian._boundary.folds import Folds
from gramian._boundary.side import host_scope
from gramian._core.basis import Basis


def starts_of(rows: ClusterRows, sizes: tuple[int, ...] | None) -> list[list[int]]:
    """How many rows precede each partition, and how many of positive weight.

    That takes a pass, unless their ``sizes`` are known and all rows count.
    """
    if sizes is None:
        count = dask.delayed(functools.partial(_count, rows.reader))
        counts = dask.compute(*(count(part, n) for n, part in enumerate(rows.partitions)))
    else:
        counts = tuple(zip(sizes, sizes, strict=True))
    return np.cumsum([(0, 0), *counts], 0).tolist()


def cluster_tally(
    rows: ClusterRows, starts: list[list[int]], folds: Folds, basis: Basis | None, factors: bool
) -> Tally:
    task = functools.partial(_tally, rows.reader, starts, folds, jax.device_get(basis), factors)
    total = tree(task, _merge, rows.partitions)
    rows.check_pass(total.rows, total.counted > 0)
    return total


def _count(reader: BatchReader, batch: Any, number: int) -> tuple[int, int]:
    if (opened := reader.open(batch, number)) is None:
        return 0, 0
    n, weights = opened.rows.n_rows, opened.rows.weights
    return n, n if weights is None else int(np.count_nonzero(weights))


def _tally(
    reader: BatchReader,
    starts: list[list[int]],
    folds: Folds,
    basis: Basis | None,
    factors: bool,
    batch: Any,
    number: int,
) -> Tally:
    if (opened := reader.open(batch, number)) is None:
        return Tally({}, 0, 0)
    with host_scope(), reader.naming(number):
        return _portable(tally(opened.rows, folds, basis, factors, *starts[number]))


def _merge(a: Tally, b: Tally) -> Tally:
    with host_scope():
        return _portable(a.merge(b))


def _portable(total: Tally) -> Tally:
    return total._replace(summaries=jax.device_get(total.summaries))
