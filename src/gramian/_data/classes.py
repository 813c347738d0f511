"""The classes of a response of labels, from any kind of data."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramian._core.limits import FEW_CLASSES, MAX_LEVELS
from gramian._core.schema import Formula
from gramian._data.batches import Source
from gramian._data.kinds import is_frame
from gramian._data.labels import distinct, in_order, labels_of
from gramian._data.messages import listing
from gramian._data.reading import Classes, Label
from gramian._data.sources import column_source


class Seen(NamedTuple):
    """The different labels in some rows, and those that their type lists."""

    labels: list[Label]
    declared: list[object]
    rows: int


def find_classes(
    source: Source, y: object, binary: bool, formula: Formula | None = None
) -> Classes | None:
    """In a categorical type's order, or else sorted.

    None for a matrix, and for a ``binary`` response of numbers, unless they are two labels.
    """
    if y is None or isinstance(y, str):
        parts = source.each(lambda batch: _seen(binary, _response(batch, y, formula)))
    else:
        parts = column_source(y).each(functools.partial(_seen, binary))
    seen: dict[Label, None] = {}
    declared: list[object] = []
    rows = 0
    for part in parts:
        if part is None:
            return None
        seen |= dict.fromkeys(part.labels)
        declared, rows = declared or part.declared, rows + part.rows
        if binary and len(seen) > 2 and _numeric(seen):
            return None
        if len(seen) > MAX_LEVELS:
            break
    if binary and _numeric(seen) and (len(seen) < 2 or all(0 <= float(v) <= 1 for v in seen)):
        return None
    if binary and set(map(type, seen)) == {bool}:
        return False, True
    _check(list(seen), rows, binary)
    return in_order("y", seen, declared)


def _seen(binary: bool, y: object) -> Seen | None:
    values, declared = labels_of(y)
    if values.ndim != 1:
        return None
    rows = len(values)
    if binary and values.dtype.kind in "iuf" and rows:
        # Three different numbers tell that they are no labels, and save sorting them all.
        low, high = values.min(), values.max()
        between = values[(low < values) & (values < high)]
        values = values if np.isnan(low) else np.r_[low, high, between[:1]]
    return Seen(distinct("y", values)[: MAX_LEVELS + 1], declared, rows)


def _check(seen: list[Label], rows: int, binary: bool) -> None:
    labels = listing([str(label) for label in seen], 6)
    if len(seen) < 2:
        raise ValueError(f"y has only the class {labels}: there is nothing to tell apart")
    if binary and len(seen) > 2:
        raise ValueError(f'y has more than two classes, {labels}: use family="multinomial"')
    if not binary and any(isinstance(label, float) and label % 1 for label in seen):
        raise ValueError(f"y holds {labels}, which are amounts rather than classes")
    if len(seen) > MAX_LEVELS:
        raise ValueError(f"y has more than {MAX_LEVELS:,} classes, which is the limit")
    if len(seen) > max(FEW_CLASSES, rows / 2):
        raise ValueError(
            f"y has {len(seen):,} classes in {rows:,} rows, as an id or an amount would: {labels}. "
            f"More than {FEW_CLASSES} classes need two rows each on average, so merge rare ones, "
            "or choose another response"
        )


def _numeric(labels: Iterable[Label]) -> bool:
    return all(type(label) in (int, float) for label in labels)


def _response(batch: object, y: str | None, formula: Formula | None) -> object:
    if y is not None and is_frame(batch):
        from gramian._data.formula.design import with_responses
        from gramian._data.frames import Frame

        return with_responses(Frame(batch), formula, [y])[y]
    if y is not None or not isinstance(batch, tuple | list):
        raise TypeError(
            "y must be a column's name for a frame, and otherwise the labels themselves"
        )
    return batch[1]
