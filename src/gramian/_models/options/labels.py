"""Options with a value for each feature or response, put in the data's order by their labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian._data.dataset import Dataset
from gramian._data.kinds import is_frame, is_series
from gramian._data.messages import listing, suggestion
from gramian._data.warn import warn


def by_feature(
    name: str, value: object, data: Dataset, *, default: object = None, square: bool = False
) -> Any:
    """The option ``name``, with its first axis in the order of the features.

    A series or a frame becomes an array, and a dict a list of its values; all else is returned
    as it is. The caller checks the numbers and their shape.

    The name of a category or a term stands for all its features. A dict may leave features out if
    there is a ``default``. The second axis is the responses, or if ``square`` the features again.
    """
    terms = data.schema.terms if data.schema else {}
    groups = {term: features for term, features in terms.items() if features != (term,)}
    features = _Axis("feature", data.rows.n_features, data.features, groups)
    return _ordered(name, value, features, features if square else _responses(data), default)


def by_response(name: str, value: object, data: Dataset) -> Any:
    """As ``by_feature``, for one value for each response."""
    return _ordered(name, value, _responses(data), None, None)


class _Axis(NamedTuple):
    noun: str
    size: int
    names: Sequence[str] | None
    groups: Mapping[str, Sequence[str]]

    def places(self, name: str, keys: Sequence[object], partial: bool = False) -> list[int]:
        """The place of each entry's label, or -1 if ``partial`` lets it have none."""
        labels = list(map(str, keys))
        if twice := [label for label, count in Counter(labels).items() if count > 1]:
            raise ValueError(f"{name} has the label {listing(twice)} more than once")
        names = self.names or [str(j) for j in range(self.size)]
        place = {label: i for i, label in enumerate(labels)}
        if unknown := place.keys() - {*names, *self.groups}:
            label = min(unknown, key=place.__getitem__)
            raise ValueError(
                f"{name} has the label {label!r:.60}, which is not a {self.noun}: "
                + (suggestion(label, names, "they") if self.names else "these data have no names")
            )
        for group in place.keys() & self.groups:
            place = dict.fromkeys(self.groups[group], place[group]) | place
        if not partial and (absent := [entry for entry in names if entry not in place]):
            raise ValueError(f"{name} has no value for the {self.noun} {listing(absent)}")
        return [place.get(entry, -1) for entry in names]

    def order(self, name: str, keys: Sequence[object]) -> list[int] | slice:
        """``places`` for the labels of a series or a frame, which has some whether meant or not."""
        labels = list(map(str, keys))
        if list(keys) == list(range(len(keys))) and set(labels) != set(self.names or ()):
            return slice(None)
        if self.names is None and not all(map(str.isdigit, labels)):
            if self.size > 1:
                warn(
                    f"{name} has labels, but the {self.noun}s have no names to match them to, so "
                    "it is taken in order: pass the data as a frame, or the option as an array"
                )
            return slice(None)
        return self.places(name, keys)


def _responses(data: Dataset) -> _Axis:
    return _Axis("response", data.rows.n_responses, data.responses, {})


def _ordered(name: str, value: Any, rows: _Axis, columns: _Axis | None, default: object) -> Any:
    if isinstance(value, Mapping):
        entries = [*value.values(), default]
        entries = [entries[i] for i in rows.places(name, list(value), default is not None)]
        return [_ordered(name, v, columns, None, None) for v in entries] if columns else entries
    if not (is_series(value) or is_frame(value)):
        return value
    import narwhals.stable.v2 as nw

    table = nw.from_native(value, eager_only=True, allow_series=True)
    array, index = np.asarray(table.to_numpy()), nw.maybe_get_index(table)
    keys = list(range(len(array)) if index is None else index)
    if isinstance(table, nw.DataFrame) and columns:
        array = array[:, columns.order(name, table.columns)]
        if columns is rows and keys == list(range(len(table.columns))):
            keys = list(table.columns)  # a matrix with no index has its rows as its columns
    return array[rows.order(name, keys)]
