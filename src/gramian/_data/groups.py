"""The labels of one or two groupings of the rows, as the numbers of their clusters."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._data.checks import has_tracer
from gramian._data.encoding import find_column
from gramian._data.host import HostRows
from gramian._data.kinds import column_names, is_dask, is_frame, is_series
from gramian._data.streams import StreamRows, reblocked, start_batches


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
        known, labels = self._known[way], values.tolist()
        for label in dict.fromkeys(labels):
            if label is None or (label == label) is not True:
                row = next(i for i, other in enumerate(labels) if other is label)
                raise ValueError(f"groups has a missing value at row {row}: drop or label the row")
            known.setdefault(label, len(known))
        return np.fromiter(map(known.__getitem__, labels), np.int64, len(labels))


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
                    X = batch[0] if isinstance(batch, tuple | list) else batch
                    yield from _beside(rows.pieces(size, check), number_of(_named(X, names)))
                count += rows.n_rows
        self.rows.check_pass(count, True)


def parse_groups(rows: Rows, X: Any, groups: Any) -> Array | np.ndarray | list[str]:
    """As ``GroupedRows`` takes them, for rows that have been read once."""
    names = column_names(groups)
    if names and len(names) <= 2 and rows.n_rows is None:
        return names
    labels = _named(X, names) if names and len(names) <= 2 else _given(X, groups)
    if len(labels) not in (1, 2) or any(np.ndim(values) != 1 for values in labels):
        raise ValueError("groups must be one or two groupings: names of columns, (n,) or (n, 2)")
    for values in labels:
        if len(values) != row_count(rows):
            raise ValueError(
                f"groups has {len(values):,} labels but X has {row_count(rows):,} rows"
            )
    check_ordered(rows, "groups")
    if not has_tracer(labels):
        return Numbering()(labels)
    labels = [values if has_tracer(values) else Numbering()([values])[:, 0] for values in labels]
    codes = [_traced_codes(values[:, None]) for values in labels]
    pairs = [_traced_codes(jnp.stack(codes, 1))] if len(codes) == 2 else []
    return jnp.stack(codes + pairs, 1)


def row_count(rows: Rows) -> int:
    """Of rows that have been read once, with those of weight zero."""
    return rows.n_rows or vars(rows)["counted"]


def check_ordered(rows: Rows, what: str) -> None:
    if hasattr(rows, "check_ordered"):  # on Dask, which need not be installed
        rows.check_ordered(what)


def _traced_codes(labels: Array | np.ndarray) -> Array:
    return jnp.unique(labels, axis=0, size=len(labels), return_inverse=True)[1].ravel()


def _beside(pieces: Iterator[Block], codes: np.ndarray) -> Iterator[Block]:
    start = 0
    for piece in pieces:
        yield piece._replace(groups=codes[start : start + len(piece.w)])
        start += len(piece.w)


def _named(X: Any, names: list[str]) -> list[np.ndarray]:
    if not is_frame(X):
        raise TypeError(f"columns go by name only in a data frame, and X is {type(X).__name__}")
    from gramian._data.frames import Frame

    frame = Frame(X)
    return [frame.labels(find_column(name, frame.keys))[0] for name in names]


def _given(X: Any, groups: Any) -> list[Any]:
    if isinstance(groups, tuple | list) and len(groups) <= 2 and all(map(np.iterable, groups)):
        return [values for part in groups for values in _given(X, part)]
    groups = groups.compute() if is_dask(groups) else groups
    if is_series(groups) or is_frame(groups):
        from gramian._data.frames import Frame

        frame = Frame(groups)
        if is_frame(X):
            Frame(X)._check_order("groups", frame)
        return [frame.labels(name)[0] for name in frame.columns]
    # As objects, the labels of a list keep their types: 1 is not "1", nor NaN "nan".
    kind = object if isinstance(groups, tuple | list) else None
    array = groups if has_tracer(groups) else np.asarray(groups, kind)
    return list(array.T) if array.ndim == 2 else [array]
