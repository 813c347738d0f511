"""Each part's summary from Dask partitions, which are cut where they lie."""

import functools
from typing import Any

import dask
import numpy as np

from gramian._core.backend import NUMPY, using
from gramian._core.basis import Basis
from gramian._data.batches import BatchReader
from gramian._data.cluster import ClusterRows, tree
from gramian._data.shuffles import in_fixed_order
from gramian._selection.fold_summaries import Tally, tally
from gramian._selection.folds import Folds


def starts_of(rows: ClusterRows) -> list[list[int]]:
    """How many rows precede each partition, and how many of positive weight.

    That takes a pass, unless their ``sizes`` are known and all rows count.
    """
    if (sizes := rows.sizes) is None:
        count = dask.delayed(functools.partial(_count, rows.reader))
        counts = dask.compute(*(count(part, n) for n, part in enumerate(rows.partitions)))
    else:
        counts = tuple(zip(sizes, sizes, strict=True))
    return np.cumsum([(0, 0), *counts], 0).tolist()


def cluster_tally(
    rows: ClusterRows, starts: list[list[int]], folds: Folds, basis: Basis | None, factors: bool
) -> Tally:
    if folds.given is not None:
        rows.check_ordered("fold ids or groups")
    # Every pass must deal a row to the same fold. Forward folds keep a sort's order.
    reorder = not (folds.forward or rows.ordered)
    task = functools.partial(_tally, rows.reader, starts, folds, basis, factors, reorder)
    total = tree(task, _merge, rows.partitions)
    rows.check_pass(total.rows, total.counted > 0)
    return total


def _count(reader: BatchReader, batch: Any, number: int) -> tuple[int, int]:
    if (rows := reader.rows(batch, number)) is None:
        return 0, 0
    n, weights = rows.n_rows, rows.weights
    return n, n if weights is None else int(np.count_nonzero(weights))


def _tally(
    reader: BatchReader,
    starts: list[list[int]],
    folds: Folds,
    basis: Basis | None,
    factors: bool,
    reorder: bool,
    batch: Any,
    number: int,
) -> Tally:
    if (rows := reader.rows(batch, number)) is None:
        return Tally({}, 0, 0)
    with using(NUMPY), reader.naming(number):
        return tally(
            in_fixed_order(rows) if reorder else rows, folds, basis, factors, *starts[number]
        )


def _merge(a: Tally, b: Tally) -> Tally:
    with using(NUMPY):
        return a.merge(b)
