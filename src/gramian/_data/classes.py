"""A response of labels, as the numbers of its classes, from any kind of data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gramian._core.limits import MAX_LEVELS
from gramian._data.encoding import listing
from gramian._data.frames import Frame
from gramian._data.kinds import ImputedFrame, is_dask, is_frame, is_series, is_stream
from gramian._data.streams import start_batches

Label = str | bool | int | float
Classes = tuple[Label, ...]


def find_classes(X: Any, y: Any, binary: bool) -> Classes | None:
    """In a categorical type's order, or else sorted.

    None for a matrix, and for a ``binary`` response of numbers, unless they are two labels.
    """
    if is_dask(X):
        column = X[y] if isinstance(y, str) else y
        if is_dask(column) and column.ndim == 1:
            column = np.unique(column) if hasattr(column, "chunks") else column.drop_duplicates()
        parts: Iterable[Any] = [column.compute() if is_dask(column) else column]
    elif is_stream(X):
        parts = (_response(batch, y) for _, batch in start_batches(X))
    else:
        parts = [_response(X, y) if isinstance(y, str) else y]
    seen: dict[Label, None] = {}
    declared: list[Label] = []
    for part in parts:
        values, own = _values(part)
        if values.ndim != 1:
            return None
        if binary and values.dtype.kind in "iuf" and len(values):
            ends = np.array([values.min(), values.max()])
            values = ends if ((values == ends[0]) | (values == ends[1])).all() else np.r_[ends, 0.5]
        declared, seen = declared or own, seen | dict.fromkeys(_distinct(values))
        if binary and len(seen) > 2 and _numeric(seen):
            return None
        if len(seen) > MAX_LEVELS:
            break
    if binary and _numeric(seen) and (len(seen) < 2 or all(0 <= v <= 1 for v in seen)):  # type: ignore[operator]
        return None
    return _ordered(seen, declared, binary)


def coded(X: Any, y: Any, classes: Classes) -> tuple[Any, Any]:
    """X and y with each label replaced by its place among the classes."""
    if is_dask(X) and isinstance(y, str):
        return X.map_partitions(_coded_batch, y, classes, meta=dict(X.dtypes, **{y: float})), y
    if is_dask(y):
        chunked = hasattr(y, "chunks")
        each = y.map_blocks if chunked else y.map_partitions
        return X, each(
            _codes, classes, **({"dtype": float} if chunked else {"meta": (y.name, float)})
        )
    if is_stream(X):
        return lambda: (_coded_batch(batch, y, classes) for _, batch in start_batches(X)), y
    return (_coded_batch(X, y, classes), y) if isinstance(y, str) else (X, _codes(y, classes))


def _ordered(seen: dict[Label, None], declared: list[Label], binary: bool) -> Classes:
    if binary and set(map(type, seen)) == {bool}:
        return False, True
    labels = listing([str(label) for label in seen], 6)
    if len(seen) < 2:
        raise ValueError(f"y has only the class {labels}: there is nothing to tell apart")
    if binary and len(seen) > 2:
        raise ValueError(f'y has more than two classes, {labels}: use family="multinomial"')
    if not binary and any(isinstance(label, float) and label % 1 for label in seen):
        raise ValueError(f"y holds {labels}, which are amounts rather than classes")
    if len(seen) > MAX_LEVELS:
        raise ValueError(f"y has more than {MAX_LEVELS:,} classes, which is the limit")
    try:
        rest = sorted(label for label in seen if label not in declared)
    except TypeError:
        raise TypeError(f"y has labels of several types, {labels}: convert them to one") from None
    return *(label for label in declared if label in seen), *rest


def _numeric(labels: Iterable[Label]) -> bool:
    return all(type(label) in (int, float) for label in labels)


def _distinct(values: np.ndarray) -> list[Label]:
    labels = (
        dict.fromkeys(values.tolist()) if values.dtype == object else np.unique(values).tolist()
    )
    if any(label is None or label != label for label in labels):
        row = next(i for i, label in enumerate(values.tolist()) if label is None or label != label)
        raise ValueError(f"y has a missing value at row {row}: drop the row or fill the value")
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def _values(y: Any) -> tuple[np.ndarray, list[Label]]:
    """The labels, and those that a categorical type lists."""
    if not is_series(y):
        return np.asarray(y), []
    frame = Frame(y)
    return frame.labels(frame.columns[0])


def _response(batch: Any, y: Any) -> Any:
    if isinstance(y, str) and is_frame(batch):
        return Frame(batch)[y]
    if isinstance(y, str) or is_frame(batch) or not isinstance(batch, tuple | list):
        raise TypeError(
            "y must be a column's name for a frame, and otherwise the labels themselves"
        )
    return batch[1]


def _codes(y: Any, classes: Classes) -> Any:
    """A pandas series keeps its index, by which its rows are checked."""
    values, places = _values(y)[0].tolist(), {label: float(i) for i, label in enumerate(classes)}
    codes = np.array([places.get(label, np.nan) for label in values])
    if np.isnan(codes).any():
        row, known = int(np.isnan(codes).argmax()), listing([str(label) for label in classes])
        raise ValueError(
            f"y has the unknown class {values[row]!r:.60} at row {row}, beside {known}"
        )
    if not is_series(y):
        return codes
    frame = Frame(y)
    return frame.with_numbers(frame.columns[0], codes)[:, 0].to_native()


def _coded_batch(batch: Any, y: Any, classes: Classes) -> Any:
    codes = _codes(_response(batch, y), classes)
    if isinstance(y, str):
        frame = Frame(batch)
        numbered = frame.with_numbers(y, np.asarray(codes)).to_native()
        return ImputedFrame(numbered) if frame.imputed else numbered
    return batch[0], codes, *batch[2:]
