"""A column of labels, in any container: its values, their order and their codes."""

from collections.abc import Collection, Sequence

import numpy as np

from gramian._data.kinds import is_bare_column, is_frame, is_series
from gramian._data.messages import listing
from gramian._data.reading import Classes, Label


def labels_of(column: object) -> tuple[np.ndarray, list[object]]:
    """The labels, and those that a categorical type lists."""
    if is_series(column) or is_bare_column(column) or is_frame(column):
        from gramian._data.frames import Frame

        frame = Frame(column)
        if len(names := frame.columns) == 1 and (not is_frame(column) or frame.is_category(*names)):
            return frame.labels(*names)
    values = np.asarray(column)
    # As objects, the labels of a list keep their types: 1 is not "1", nor NaN "nan".
    mixed = isinstance(column, list | tuple) and values.dtype.kind == "U"
    return np.asarray(column, object) if mixed else values, []


def distinct(role: str, values: np.ndarray) -> list[Label]:
    """The different labels, as Python's own types. A missing one is refused."""
    plain = values.dtype != object
    labels = np.unique(values).tolist() if plain else list(dict.fromkeys(values.tolist()))
    if any(map(_is_missing, labels)):
        row = next(i for i, label in enumerate(values.tolist()) if _is_missing(label))
        raise ValueError(f"{role} has a missing value at row {row}: drop the row or fill the value")
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def in_order(role: str, seen: Collection[Label], declared: Sequence[object]) -> Classes:
    """In the order that a categorical type has ``declared``, or else sorted."""
    own = {label: label for label in seen}
    listed = [own.pop(label) for label in declared if label in own]
    try:
        return *listed, *sorted(own)
    except TypeError:
        labels = listing([str(label) for label in seen], 6)
        raise TypeError(
            f"{role} has labels of several types, {labels}: convert them to one"
        ) from None


def places_among(values: np.ndarray, labels: Sequence[Label]) -> np.ndarray:
    """Each value's place among the labels, or their number where it is none of them."""
    if values.dtype.kind in "biuf":  # so that Python looks up each number only once
        numbers = np.unique(values)
        return places_among(numbers.astype(object), labels)[np.searchsorted(numbers, values)]
    places = {label: place for place, label in enumerate(labels)}
    return np.array([places.get(value, len(labels)) for value in values.tolist()], int)


def class_codes(y: object, classes: Classes, lenient: bool = False) -> object:
    """The labels' places. A pandas column keeps its index, by which its rows are checked."""
    values = labels_of(y)[0]
    codes = places_among(values, classes)
    if (unknown := codes == len(classes)).any():
        distinct("y", values)
        if not lenient:
            row, known = int(unknown.argmax()), listing([str(label) for label in classes])
            raise ValueError(
                f"y has the unknown class {values.tolist()[row]!r:.60} at row {row}, beside {known}"
            )
    if not (is_series(y) or is_frame(y)):
        return codes.astype(float)
    from gramian._data.frames import Frame

    frame = Frame(y)
    numbered = frame.new_series(frame.keys[frame.columns[0]], codes.astype(float))
    return frame.with_columns([numbered])[frame.columns[0]].to_native()


def _is_missing(label: object) -> bool:
    """None, or what is not surely equal to itself: NaN, NaT and pandas' NA."""
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
