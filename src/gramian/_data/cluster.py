"""Dask arrays and frames: each partition is summarised where it lies, and a tree merges them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import jax
import numpy as np

from gramian._core.backend import NUMPY, using
from gramian._core.rows import Rows, S, T, Transform
from gramian._core.schema import Schema
from gramian._core.summary import merge
from gramian._data.batches import BatchReader, Parts
from gramian._data.checks import as_numeric, check_offset_shape, check_shapes
from gramian._data.dataset import Dataset
from gramian._data.encoding import has_text, merge_surveys
from gramian._data.host import HostRows, TransformedRows, add
from gramian._data.kinds import column_names, is_dask
from gramian._data.shuffles import ordered_by_index, shuffles
from gramian._data.streams import StreamRows

_FAN_IN = 8


class Partial(NamedTuple):
    """What some partitions add up to."""

    value: Any
    rows: int
    weighty: bool


class ClusterRows(StreamRows):
    """Passes that need the rows in order fetch the partitions one at a time."""

    def __init__(self, X: Any, partitions: Sequence[Any], reader: BatchReader) -> None:
        super().__init__(lambda: (part.compute() for part in partitions), reader, None)
        self.collection, self.partitions = X, partitions

    @functools.cached_property
    def ordered(self) -> bool:
        """Whether a partition's rows come in the same order each time that it is computed."""
        racing = shuffles(self.partitions[0], racing_only=True)
        return not racing or ordered_by_index([self.collection])

    def check_ordered(self, what: str) -> None:
        if not self.ordered:
            raise ValueError(
                f"X comes through a shuffle, which orders its rows anew on each run, so {what} "
                "cannot be paired with them: persist() the frame first, and take all from that"
            )

    def map(self, per_row: Callable[..., T], *args: Any) -> T:
        self.check_ordered("a result for each row")
        return super().map(per_row, *args)

    def summarise(self, of_block: Callable[..., S], *args: Any) -> S:
        args = jax.device_get(args)
        return self.gather(lambda rows: rows.summarise(of_block, *args), merge)

    def total(self, of_block: Callable[..., T], *args: Any) -> T:
        args = jax.device_get(args)
        return self.gather(lambda rows: rows.total(of_block, *args), add)

    def transformed(self, transform: Transform, argument: Any, n_features: int) -> HostRows:
        return TransformedClusterRows(self, transform, argument, n_features)

    def gather(self, of_rows: Callable[[Rows], T], combine: Callable[[T, T], T]) -> T:
        """``of_rows`` of each partition, combined."""
        task = functools.partial(_on_partition, self.reader, of_rows)
        whole = tree(task, functools.partial(_combine, combine), self.partitions)
        self.check_pass(*(whole[1:] if whole else (0, False)))
        return whole.value


class TransformedClusterRows(TransformedRows):
    rows: ClusterRows

    summarise, total = ClusterRows.summarise, ClusterRows.total

    def map(self, per_row: Callable[..., T], *args: Any) -> T:
        self.rows.check_ordered("a result for each row")
        return super().map(per_row, *args)

    def gather(self, of_rows: Callable[[Rows], T], combine: Callable[[T, T], T]) -> T:
        how = self.transform, self.argument, self.n_features
        return self.rows.gather(lambda rows: of_rows(rows.transformed(*how)), combine)


def parse_cluster(
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    responses: bool,
    schema: Schema | None,
    new_levels: bool,
) -> Dataset:
    """Fetch one row for the shapes. Text columns take a pass on the workers, for their levels."""
    X = _by_rows(X)
    if column_names(y) and not (weights is None or column_names(weights)):
        raise TypeError("y is a column's name, so weights must be one too")
    by_row = is_dask(offset) or np.ndim(offset)
    beside = {
        role: _like(X, role, value)
        for role, value in (("y", y), ("weights", weights), ("offset", offset if by_row else None))
        if not (value is None or column_names(value))
    }
    partitions = _paired(X, beside) if beside else _partitions(X.to_delayed())
    names = (value if column_names(value) else None for value in (y, weights))
    reader = BatchReader(
        next(names),
        next(names),
        responses,
        schema,
        unit="partition",
        new_levels=new_levels,
        offset=None if by_row else offset,
    )

    for number, partition in enumerate(partitions):
        first = dask.delayed(_first_row)(partition).compute()
        survey = reader.survey(first, number)
        if survey or reader.open(first, number):
            break
    else:
        raise ValueError("X has no rows")
    if has_text(survey):
        survey = tree(functools.partial(BatchReader.survey, reader), merge_surveys, partitions)
    if survey:
        reader = reader.settled(survey)
    reader, opened = reader.shaped_by(first, number)
    return opened._replace(rows=ClusterRows(X, partitions, reader))


def _by_rows(value: Any) -> Any:
    """An array whose chunks hold whole rows."""
    return value.rechunk({1: -1}) if hasattr(value, "chunks") and value.ndim == 2 else value


def _like(X: Any, role: str, value: Any) -> Any:
    """An argument as a Dask collection, cut as X is where the sizes of both are known."""
    sizes = X.chunks[0] if hasattr(X, "chunks") else ()
    known = sizes and all(isinstance(size, int) for size in sizes)
    if not is_dask(value):
        if not known:
            raise TypeError(
                f"the sizes of X's partitions are unknown, so {role} must be partitioned as X is"
            )
        import dask.array as da

        value = da.from_array(as_numeric(role, value))
    if known and hasattr(value, "chunks") and isinstance(value.shape[0], int):
        if role == "offset":
            check_offset_shape(value.shape, X.shape[0])
        else:
            check_shapes(X.shape, *((value.shape, None) if role == "y" else (X.shape, value.shape)))
        value = value.rechunk({0: sizes})
    return _by_rows(value)


def _paired(X: Any, beside: dict[str, Any]) -> list[Any]:
    """Each partition's ``Parts``, in one graph, in which what they share is run once."""
    own = shuffles(X)
    for role, value in beside.items():
        theirs = shuffles(value)
        shuffled = [side for side, found in ((X, own), (value, theirs)) if found]
        if own != theirs and not ordered_by_index(shuffled):
            raise ValueError(
                f"X and {role} do not come through the same shuffle, so their rows cannot be "
                f"paired. Pass one frame and {role} as a column's name, not their .values; or "
                "persist() the frame first, and take both from that"
            )
    partitions = [_partitions(_unfused(value)) for value in (X, *beside.values())]
    counts = [len(parts) for parts in partitions]
    for role, count in zip(beside, counts[1:], strict=True):
        if count != counts[0]:
            raise ValueError(
                f"X has {counts[0]} partitions but {role} has {count}, so their "
                f"rows cannot be paired. Pass one frame and {role} as a column's name, not their "
                ".values"
            )
    rows = (
        dict(zip(("X", *beside), parts, strict=True)) for parts in zip(*partitions, strict=True)
    )
    return [dask.delayed(Parts)(**parts) for parts in rows]


def _unfused(value: Any) -> Any:
    """The partitions as the user wrote them.

    Optimising would join a frame's partitions by the columns that are read, and give each choice
    of columns a shuffle of its own. Where there is no shuffle, unused columns can still go unread.
    """
    if hasattr(value, "chunks"):
        return value.to_delayed(optimize_graph=not shuffles(value))
    return (value if shuffles(value) else value.simplify()).to_delayed(optimize_graph=False)


def _partitions(delayed: Any) -> list[Any]:
    return list(getattr(delayed, "flat", delayed))


def _first_row(batch: Any) -> Any:
    if isinstance(batch, Parts):
        return Parts(*(part if part is None else _first_row(part) for part in batch))
    return getattr(batch, "iloc", batch)[:1]


def tree(task: Callable[[Any, int], Any], combine: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """The tree's shape is fixed, so the answer does not depend on which worker does what."""
    leaf = dask.delayed(task)
    node = dask.delayed(functools.partial(functools.reduce, combine))
    level = [leaf(part, number) for number, part in enumerate(parts)]
    while len(level) > 1:
        level = [node(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def _on_partition(
    reader: BatchReader, of_rows: Callable[[Rows], Any], batch: Any, number: int
) -> Partial | None:
    if (rows := reader.rows(batch, number)) is None:
        return None
    with using(NUMPY), reader.naming(number):
        return Partial(of_rows(rows), rows.n_rows, rows.weights is None or bool(rows.weights.any()))


def _combine(combine: Callable[..., Any], a: Partial | None, b: Partial | None) -> Partial | None:
    if a is None or b is None:
        return a or b
    with using(NUMPY):
        return Partial(combine(a.value, b.value), a.rows + b.rows, a.weighty or b.weighty)
