"""The labels of groupings of the rows, as the numbers of their clusters or folds."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._data.batches import features_of
from gramian._data.checks import has_tracer
from gramian._data.host import HostRows
from gramian._data.kinds import column_names, is_dask, is_frame, is_series
from gramian._data.labels import distinct, in_order, labels_of, places_among
from gramian._data.messages import READ_AGAIN
from gramian._data.sources import source_of
from gramian._data.streams import StreamRows, reblocked, start_batches

#: A grouping's labels, and those that its type lists.
Grouping = tuple[np.ndarray, list[object]]


class Numbering:
    """Numbers clusters as they are met. Two groupings make a third, of their intersections."""

    def __init__(self) -> None:
        self._known: list[dict[Hashable, int]] = [{}, {}, {}]

    def __call__(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        """(rows, 1) or (rows, 3)."""
        codes = [self._codes(way, values) for way, values in enumerate(labels)]
        if len(codes) == 2:
            codes.append(self._codes(2, codes[0] << 32 | codes[1]))
        return np.column_stack(codes)

    def _codes(self, way: int, values: np.ndarray) -> np.ndarray:
        known = self._known[way]
        for label in distinct("groups", values):
            known.setdefault(label, len(known))
        return np.fromiter(map(known.__getitem__, values.tolist()), np.int64, len(values))


class GroupedRows(HostRows):
    """Rows with the numbers of their clusters in ``ways`` groupings.

    ``groups`` holds those numbers, or the names of the columns of a stream that give them.
    """

    def __init__(self, rows: HostRows, groups: np.ndarray | list[str]) -> None:
        self.rows, self.groups = rows, groups
        self.ways = 2 * len(groups) - 1 if isinstance(groups, list) else groups.shape[1]
        self.n_rows, self.n_features = rows.n_rows, rows.n_features
        self.n_responses, self.has_offset = rows.n_responses, rows.has_offset

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        if isinstance(self.groups, list):
            return reblocked(self._by_name(self.groups, size, check), size)
        return _beside(self.rows.pieces(size, check), self.groups)

    def subset(self, index: np.ndarray) -> "GroupedRows":
        return GroupedRows(self.rows.subset(index), np.asarray(self.groups)[index])

    def _by_name(self, names: list[str], size: int, check: bool) -> Iterator[Block]:
        assert isinstance(self.rows, StreamRows)
        reader, number_of, count = self.rows.reader, Numbering(), 0
        for number, batch in start_batches(self.rows.source):
            if rows := reader.rows(batch, number):
                with reader.naming(number):
                    labels = [values for values, _ in _named(names, batch)]
                    yield from _beside(rows.pieces(size, check), number_of(labels))
                count += rows.n_rows
        self.rows.check_pass(count, True)


def parse_groups(rows: Rows, X: object, groups: object) -> Array | np.ndarray | list[str]:
    """As ``GroupedRows`` takes them, for rows that have been read once."""
    names = column_names(groups)
    if names and len(names) <= 2 and rows.n_rows is None:
        return names
    found = _named(names, X) if names and len(names) <= 2 else _given(X, "groups", groups)
    labels = [values for values, _ in found]
    if len(labels) not in (1, 2) or any(np.ndim(values) != 1 for values in labels):
        raise ValueError("groups must be one or two groupings: names of columns, (n,) or (n, 2)")
    for values in labels:
        if len(values) != row_count(rows):
            raise ValueError(
                f"groups has {len(values):,} labels but X has {row_count(rows):,} rows"
            )
    rows.check_ordered("groups")
    if not has_tracer(labels):
        return Numbering()(labels)
    labels = [values if has_tracer(values) else Numbering()([values])[:, 0] for values in labels]
    codes = [_traced_codes(values[:, None]) for values in labels]
    pairs = [_traced_codes(jnp.stack(codes, 1))] if len(codes) == 2 else []
    return jnp.stack(codes + pairs, 1)


def row_count(rows: Rows) -> int:
    """Of rows that have been read once, with those of weight zero."""
    return rows.n_rows or rows.counted or 0


def row_codes(X: object, role: str, labels: Any, counts: np.ndarray | None) -> np.ndarray:
    """Each row's label as 0, 1, ... in their order. ``labels`` may name a column of X.

    For rows in memory, ``counts`` marks those that have a weight: others' labels get no number.
    """
    if has_tracer(labels):
        raise TypeError(f"{role} sets the number of folds, so it cannot be traced: close over it")
    found = [_gathered(X, role, labels)] if isinstance(labels, str) else _given(X, role, labels)
    values, declared = found[0]
    if len(found) > 1 or values.ndim != 1 or (counts is not None and len(values) != len(counts)):
        rows = "" if counts is None else f"{len(counts):,} "
        shape = values.shape if isinstance(labels, str) else np.shape(labels)
        raise ValueError(
            f"{role} must have one value for each of the {rows}rows, not the shape {shape}"
        )
    seen = distinct(role, values)
    counts = np.ones(len(values), bool) if counts is None else counts
    order = in_order(role, seen if counts.all() else distinct(role, values[counts]), declared)
    return places_among(values, order) * counts


def _traced_codes(labels: Array | np.ndarray) -> Array:
    return jnp.unique(labels, axis=0, size=len(labels), return_inverse=True)[1].ravel()


def _beside(pieces: Iterator[Block], codes: np.ndarray) -> Iterator[Block]:
    start = 0
    for piece in pieces:
        yield piece._replace(groups=codes[start : start + len(piece.w)])
        start += len(piece.w)


def _named(names: list[str], batch: object) -> list[Grouping]:
    if not is_frame(X := features_of(batch)):
        raise TypeError(f"columns go by name only in a data frame, and X is {type(X).__name__}")
    from gramian._data.frames import Frame

    return list(map(Frame(X).labels, names))


def _gathered(X: object, role: str, name: str) -> Grouping:
    """A column of all the batches."""
    if (source := source_of(X)).once:
        raise TypeError(
            f"{role} by name takes a pass of its own, and X is an iterator: {READ_AGAIN}"
        )
    parts = [(values.copy(), own) for ((values, own),) in source.each(partial(_named, [name]))]
    return np.concatenate([values for values, _ in parts]), parts[0][1]


def _given(X: object, role: str, groups: Any) -> list[Grouping]:
    if isinstance(groups, tuple | list) and len(groups) <= 2 and all(map(_is_column, groups)):
        return [grouping for part in groups for grouping in _given(X, role, part)] or [
            labels_of([])
        ]
    groups = groups.compute() if is_dask(groups) else groups
    if is_series(groups) or is_frame(groups):
        from gramian._data.frames import Frame

        frame = Frame(groups)
        if is_frame(X) or is_series(X):
            Frame(X).check_order(role, frame)
        return list(map(frame.labels, frame.columns))
    array, declared = (groups, []) if has_tracer(groups) else labels_of(groups)
    return [(values, declared) for values in (array.T if array.ndim == 2 else [array])]


def _is_column(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str)
