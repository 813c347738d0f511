"""Dask arrays and frames: each partition is summarised where it lies, and a tree merges them."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import jax
import numpy as np
from dask.delayed import Delayed

from gramian._core.backend import NUMPY, using
from gramian._core.rows import Rows, S, T, Transform
from gramian._core.summary import merge
from gramian._data.batches import BatchReader, Source, has_rows, on_batch
from gramian._data.checks import as_numeric, check_offset_shape, check_shapes
from gramian._data.dataset import Dataset
from gramian._data.encoding import has_text, merge_surveys
from gramian._data.host import HostRows, TransformedRows, add
from gramian._data.kinds import column_names, is_dask
from gramian._data.reading import Arguments, ReadOptions
from gramian._data.shuffles import Collection, ordered_by_index, shuffles
from gramian._data.streams import StreamRows

_FAN_IN = 8


class Partial(NamedTuple):
    """What some partitions add up to."""

    value: Any
    rows: int
    weighty: bool


class ClusterRows(StreamRows):
    """Passes that need the rows in order fetch the partitions one at a time."""

    #: The rows in each partition, where they are known and none has a weight.
    sizes: tuple[int, ...] | None = None

    def __init__(self, X: Collection, partitions: Sequence[Delayed], reader: BatchReader) -> None:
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

    def map(self, per_row: Callable[..., T], *args: object) -> T:
        self.check_ordered("a result for each row")
        return super().map(per_row, *args)

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        args = jax.device_get(args)
        return self.gather(lambda rows: rows.summarise(of_block, *args), merge)

    def total(self, of_block: Callable[..., T], *args: object) -> T:
        args = jax.device_get(args)
        return self.gather(lambda rows: rows.total(of_block, *args), add)

    def transformed(self, transform: Transform, argument: object, n_features: int) -> HostRows:
        return TransformedClusterRows(self, transform, argument, n_features)

    def gather(self, of_rows: Callable[[Rows], T], combine: Callable[[T, T], T]) -> T:
        """``of_rows`` of each partition, combined."""
        task = functools.partial(_on_partition, self.reader, of_rows)
        whole = tree(task, functools.partial(_combine, combine), self.partitions)
        self.check_pass(*(whole[1:] if whole else (0, False)))
        assert whole is not None
        return whole.value


class TransformedClusterRows(TransformedRows):
    rows: ClusterRows

    summarise, total = ClusterRows.summarise, ClusterRows.total

    def map(self, per_row: Callable[..., T], *args: object) -> T:
        self.rows.check_ordered("a result for each row")
        return super().map(per_row, *args)

    def gather(self, of_rows: Callable[[Rows], T], combine: Callable[[T, T], T]) -> T:
        how = self.transform, self.argument, self.n_features
        return self.rows.gather(lambda rows: of_rows(rows.transformed(*how)), combine)


class Cluster(Source):
    """A Dask array, frame or series."""

    unit = "partition"
    X: Collection

    def first(self) -> tuple[int, object]:
        for number, partition in enumerate(self._partitions):
            if has_rows(head := dask.delayed(_first_row)(partition).compute()):
                return number, head
        raise ValueError("X has no rows")

    def each(self, task: Callable[[object], T]) -> list[T]:
        run = dask.delayed(functools.partial(on_batch, self.unit, task))
        found = dask.compute(*itertools.starmap(run, enumerate(self._partitions)))
        return [value for values in found for value in values]

    def parse(self, given: Arguments, reading: ReadOptions) -> Dataset:
        """Fetch one row for the shapes. Text takes a pass on the workers, for its levels."""
        X = _by_rows(self.X)
        if column_names(given.y) and not (given.weights is None or column_names(given.weights)):
            raise TypeError("y is a column's name, so weights must be one too")
        beside = {
            role: _like(X, role, value)
            for role, value in given._replace(X=None)._asdict().items()
            if is_dask(value) or not (column_names(value) or np.ndim(value) == 0)
        }
        partitions = _paired(X, beside) if beside else self._partitions
        reader = BatchReader(given._replace(X=None, **dict.fromkeys(beside)), reading, self.unit)

        for number, partition in enumerate(partitions):
            first = dask.delayed(_first_row)(partition).compute()
            survey = reader.survey(first, number)
            if survey or reader.parse(first, number):
                break
        else:
            raise ValueError("X has no rows")
        if has_text(survey):
            survey = tree(functools.partial(BatchReader.survey, reader), merge_surveys, partitions)
        if survey:
            reader = reader.settled(survey)
        reader, data = reader.shaped_by(first, number)
        rows = ClusterRows(X, partitions, reader)
        rows.sizes = _sizes(X) if given.weights is None else None
        return data._replace(rows=rows)

    @functools.cached_property
    def _partitions(self) -> list[Delayed]:
        return _partitions(_by_rows(self.X).to_delayed())


def _by_rows(value: Collection) -> Collection:
    """An array whose chunks hold whole rows."""
    return value.rechunk({1: -1}) if isinstance(value, da.Array) and value.ndim == 2 else value


def _sizes(X: object) -> tuple[int, ...] | None:
    """The rows in each of an array's chunks, if they are known."""
    sizes = X.chunks[0] if isinstance(X, da.Array) else ()
    return sizes if sizes and all(isinstance(size, int) for size in sizes) else None


def _like(X: Collection, role: str, value: Any) -> Collection:
    """An argument as a Dask collection, cut as X is where the sizes of both are known."""
    sizes = _sizes(X)
    if not is_dask(value):
        if not sizes:
            raise TypeError(
                f"the sizes of X's partitions are unknown, so {role} must be partitioned as X is"
            )
        value = da.from_array(as_numeric(role, value))
    if sizes and isinstance(value, da.Array) and isinstance(value.shape[0], int):
        if role == "offset":
            check_offset_shape(value.shape, X.shape[0])
        else:
            check_shapes(X.shape, *((value.shape, None) if role == "y" else (X.shape, value.shape)))
        value = value.rechunk({0: sizes})
    return _by_rows(value)


def _paired(X: Collection, beside: dict[str, Collection]) -> list[Delayed]:
    """Each partition's ``Arguments``, in one graph, in which what they share is run once."""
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
    return [dask.delayed(Arguments)(**parts) for parts in rows]


def _unfused(value: Collection) -> Iterable[Delayed]:
    """The partitions as the user wrote them.

    Optimising would join a frame's partitions by the columns that are read, and give each choice
    of columns a shuffle of its own. Where there is no shuffle, unused columns can still go unread.
    """
    if isinstance(value, da.Array):
        return value.to_delayed(optimize_graph=not shuffles(value))
    return (value if shuffles(value) else value.simplify()).to_delayed(optimize_graph=False)


def _partitions(delayed: Iterable[Delayed]) -> list[Delayed]:
    return list(getattr(delayed, "flat", delayed))


def _first_row(batch: Any) -> object:
    if isinstance(batch, Arguments):
        return Arguments(*(part if part is None else _first_row(part) for part in batch))
    return getattr(batch, "iloc", batch)[:1]


def tree(
    task: Callable[[object, int], T], combine: Callable[[T, T], T], parts: Sequence[Delayed]
) -> T:
    """The tree's shape is fixed, so the answer does not depend on which worker does what."""
    leaf = dask.delayed(task)
    node = dask.delayed(functools.partial(functools.reduce, combine))
    level = [leaf(part, number) for number, part in enumerate(parts)]
    while len(level) > 1:
        level = [node(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def _on_partition(
    reader: BatchReader, of_rows: Callable[[Rows], object], batch: object, number: int
) -> Partial | None:
    if (rows := reader.rows(batch, number)) is None:
        return None
    with using(NUMPY), reader.naming(number):
        return Partial(of_rows(rows), rows.n_rows, rows.weights is None or bool(rows.weights.any()))


def _combine(
    combine: Callable[..., object], a: Partial | None, b: Partial | None
) -> Partial | None:
    if a is None or b is None:
        return a or b
    with using(NUMPY):
        return Partial(combine(a.value, b.value), a.rows + b.rows, a.weighty or b.weighty)
