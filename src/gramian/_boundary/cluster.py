"""Dask arrays and frames: each partition is summarised where it lies, and a tree merges them."""

import dataclasses
import functools
import operator
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import jax

from gramian._boundary.batches import BatchReader
from gramian._boundary.checks import as_numeric, check_shapes
from gramian._boundary.host import ExpandedRows, HostRows
from gramian._boundary.kinds import column_names, is_dask
from gramian._boundary.levels import has_text, merge_surveys, settle
from gramian._boundary.memory import Opened
from gramian._boundary.side import host_scope
from gramian._boundary.streams import StreamRows
from gramian._core.rows import S, T
from gramian._core.schema import Schema

_FAN_IN = 8


class Partial(NamedTuple):
    """What some partitions add up to."""

    value: Any
    rows: int
    weighty: bool


class ClusterRows(StreamRows):
    """Passes that need the rows in order fetch the partitions one at a time."""

    def __init__(self, partitions: Sequence[Any], reader: BatchReader) -> None:
        super().__init__(lambda: (part.compute() for part in partitions), reader, None)
        self.partitions = partitions

    def summarise(self, of_block: Callable[..., S], *args: Any) -> S:
        return self.gather("summarise", None, of_block, args)

    def total(self, of_block: Callable[..., T], *args: Any) -> T:
        return self.gather("total", None, of_block, args)

    def expanded(self, expand: Callable[..., Any], basis: Any, n_features: int) -> HostRows:
        return ExpandedClusterRows(self, expand, basis, n_features)

    def gather(self, method: str, expansion: Any, of_block: Any, args: Any) -> Any:
        """``method`` of each partition's rows, combined."""
        task = functools.partial(
            _on_partition, self.reader, method, expansion, _name(of_block), jax.device_get(args)
        )
        whole = tree(task, functools.partial(_combine, method), self.partitions)
        self.check_pass(*(whole[1:] if whole else (0, False)))
        return whole.value


class ExpandedClusterRows(ExpandedRows):
    rows: ClusterRows

    def summarise(self, of_block: Callable[..., S], *args: Any) -> S:
        return self.rows.gather("summarise", self._expansion(), of_block, args)

    def total(self, of_block: Callable[..., T], *args: Any) -> T:
        return self.rows.gather("total", self._expansion(), of_block, args)

    def _expansion(self) -> tuple[str, Any, int]:
        return _name(self.expand), jax.device_get(self.basis), self.n_features


def open_cluster(X: Any, y: Any, weights: Any, responses: bool, schema: Schema | None) -> Opened:
    """Fetch one row for the shapes. Text columns take a pass on the workers, for their levels."""
    X = _by_rows(X)
    if column_names(y) and not (weights is None or column_names(weights)):
        raise TypeError("y is a column's name, so weights must be one too")
    beside = [
        _like(X, role, value)
        for role, value in (("y", y), ("weights", weights))
        if not (value is None or column_names(value))
    ]
    partitions = _partitions(X)
    if beside:
        partitions = list(map(dask.delayed, zip(partitions, *beside, strict=True)))
    names = (value if column_names(value) else None for value in (y, weights))
    reader = BatchReader(next(names), next(names), responses, schema, unit="partition")

    for number, partition in enumerate(partitions):
        first = dask.delayed(_first_row)(partition).compute()
        survey = reader.survey(first, number) if schema is None else {}
        if survey or reader.open(first, number):
            break
    else:
        raise ValueError("X has no rows")
    if has_text(survey):
        survey = tree(functools.partial(BatchReader.survey, reader), merge_surveys, partitions)
    if survey:
        reader = dataclasses.replace(reader, schema=settle(survey))
    reader, opened = reader.shaped_by(first, number)
    return opened._replace(rows=ClusterRows(partitions, reader))


def _by_rows(value: Any) -> Any:
    """An array whose chunks hold whole rows."""
    return value.rechunk({1: -1}) if hasattr(value, "chunks") and value.ndim == 2 else value


def _like(X: Any, role: str, value: Any) -> list[Any]:
    """The partitions of ``y`` or ``weights`` that go with those of X."""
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
        check_shapes(X.shape, *((value.shape, None) if role == "y" else (X.shape, value.shape)))
        value = value.rechunk({0: sizes})
    partitions = _partitions(_by_rows(value))
    if len(partitions) != X.npartitions:
        raise ValueError(f"X has {X.npartitions} partitions but {role} has {len(partitions)}")
    return partitions


def _partitions(value: Any) -> list[Any]:
    delayed = value.to_delayed()
    return list(getattr(delayed, "flat", delayed))


def _first_row(batch: Any) -> Any:
    if isinstance(batch, tuple):
        return tuple(map(_first_row, batch))
    return getattr(batch, "iloc", batch)[:1]


def _name(kernel: Any) -> str:
    """A kernel travels by name: a pickled copy would be compiled again for every task."""
    return f"{kernel.__module__}:{kernel.__qualname__}"


def tree(task: Callable[[Any, int], Any], combine: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """The tree's shape is fixed, so the answer does not depend on which worker does what."""
    leaf = dask.delayed(task)
    node = dask.delayed(functools.partial(functools.reduce, combine))
    level = [leaf(part, number) for number, part in enumerate(parts)]
    while len(level) > 1:
        level = [node(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def _on_partition(
    reader: BatchReader, method: str, expansion: Any, kernel: str, args: Any, batch: Any, n: int
) -> Partial | None:
    if (opened := reader.open(batch, n)) is None:
        return None
    rows = opened.rows
    weighty = rows.weights is None or bool(rows.weights.any())
    if expansion:
        rows = rows.expanded(pkgutil.resolve_name(expansion[0]), *expansion[1:])
    with host_scope(), reader.naming(n):
        value = getattr(rows, method)(pkgutil.resolve_name(kernel), *args)
        return Partial(jax.device_get(value), rows.n_rows, weighty)


def _combine(method: str, a: Partial | None, b: Partial | None) -> Partial | None:
    if a is None or b is None:
        return a or b
    if method == "total":
        value = jax.tree.map(operator.add, a.value, b.value)
    else:
        with host_scope():
            value = jax.device_get(a.value._merge(b.value))
    return Partial(value, a.rows + b.rows, a.weighty or b.weighty)
