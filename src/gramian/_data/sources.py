"""Which kind of source the user's X is. This is asked once, and here."""

from typing import Any

import jax
import numpy as np

from gramian._data.batches import Source
from gramian._data.kinds import (
    ImputedFrame,
    is_bare_column,
    is_dask,
    is_frame,
    is_series,
    is_sparse,
    is_stream,
)
from gramian._data.streams import Stream


def source_of(X: object) -> Source:
    if isinstance(X, np.ndarray):
        return Source(X)
    return Stream(X) if is_stream(X) and not is_dask(X) else column_source(X)


def column_source(values: object) -> Source:
    """For an argument that has a value for each row, and so is no stream."""
    if not is_dask(values):
        return Source(values)
    from gramian._data.cluster import Cluster

    return Cluster(values)


def take_rows(value: Any, index: np.ndarray) -> object:
    """Some rows of an argument in memory, in its own container. A name or a number stays."""
    if isinstance(value, ImputedFrame):
        return ImputedFrame(take_rows(value.frame, index))
    if is_frame(value) or is_series(value):
        import narwhals.stable.v2 as nw

        from gramian._data.frames import Frame

        rows = nw.from_native(value, series_only=True) if is_series(value) else Frame(value).table
        return rows[index].to_native()
    if is_bare_column(value):
        return value.take(index)
    if is_sparse(value):
        return value.tocsr()[index]
    if isinstance(value, list | tuple):
        return [value[i] for i in index]
    if np.ndim(value) == 0:
        return value
    return (value if isinstance(value, np.ndarray | jax.Array) else np.asarray(value))[index]
