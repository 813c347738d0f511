"""Dask's shuffles, after which the order of a partition's rows cannot be taken for granted."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gramian._data.host import ArrayRows

if TYPE_CHECKING:
    import pandas
    from dask.array import Array
    from dask.dataframe import DataFrame, Series
    from dask.delayed import Delayed

Collection: TypeAlias = "Array | DataFrame | Series"

#: Tasks that collect rows as they arrive, in another order on each run.
_RACING = "diskshuffle|p2pshuffle|hashjoinp2p"
#: Tasks whose order is fixed by the plan, which Dask makes anew for each choice of columns.
_PLANNED = "taskshuffle|broadcastjoin"


def shuffles(value: "Collection | Delayed", racing_only: bool = False) -> set[str]:
    """The names of the shuffles that a Dask collection, or one of its partitions, comes through."""
    kinds = re.compile(_RACING if racing_only else f"{_RACING}|{_PLANNED}")
    names = {str(key[0] if isinstance(key, tuple) else key) for key in value.__dask_graph__()}
    return set(filter(kinds.search, names))


def ordered_by_index(values: Iterable[Collection]) -> bool:
    """Whether a sorted index without ties fixes each one's order, as ``set_index`` may."""
    return all(
        hasattr(value, "map_partitions")
        and getattr(value, "known_divisions", False)
        and value.map_partitions(_strictly_rising).compute().all()
        for value in values
    )


def in_fixed_order(rows: ArrayRows) -> ArrayRows:
    """Sorted by a hash of their values: an order that is arbitrary, and the same on every run."""
    width = rows.n_features + rows.n_responses + 1 + rows.has_offset
    odd = np.random.PCG64(0).random_raw(width) | np.uint64(1)
    pieces = rows.pieces(rows.block_size)
    bits = (np.column_stack(piece[: 3 + rows.has_offset]).view(np.uint64) for piece in pieces)
    # The shift brings down the high bits, which are all that a whole number sets.
    hashes = np.concatenate([((b ^ (b >> np.uint64(32))) * odd).sum(1) for b in bits])
    return rows.subset(hashes.argsort())


def _strictly_rising(partition: "pandas.DataFrame") -> bool:
    return partition.index.is_unique and partition.index.is_monotonic_increasing
