"""Training and test sets of the user's own rows, for models that read those themselves."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np

from gramian._core.backend import xp
from gramian._core.rows import T
from gramian._data.batches import features_of
from gramian._data.dataset import Dataset
from gramian._data.formula.resolve import without_columns
from gramian._data.kinds import column_names, is_frame, is_stream
from gramian._data.sources import take_rows
from gramian._data.streams import start_batches
from gramian._selection.folds import Folds
from gramian._selection.host_splits import splits_kind
from gramian._selection.splits import R, Split, TrainTest

K = TypeVar("K")


class Sample(NamedTuple):
    """Each is as a fit takes it, and may be a column's name."""

    X: object
    y: object = None
    weights: object = None
    offset: object = None

    def take(self, index: np.ndarray) -> "Sample":
        # A list of texts is each row's label, unless it names the columns of several responses.
        named = is_frame(self.X) and column_names(self.y) and length(self.y) != length(self.X)
        X, weights, offset = (take_rows(part, index) for part in (self.X, *self[2:]))
        return Sample(X, self.y if named else take_rows(self.y, index), weights, offset)

    def without(self, columns: list[str]) -> "Sample":
        """Those that y names stay."""
        X, y = self[:2]
        if columns and is_stream(X):
            return self._replace(
                X=lambda: (without_columns(b, y, columns) for _, b in start_batches(X))
            )
        return self._replace(X=without_columns(X, y, columns))


class SampleSplits(Generic[K, R]):
    """``cut`` of each of the ``keys``. One is made at a time, and the ``first`` is kept."""

    def __init__(self, cut: Callable[[K], TrainTest[R]], keys: Sequence[K]) -> None:
        self.cut, self.keys, self.first = cut, keys, cut(keys[0])

    def each(self, function: Callable[[TrainTest[R]], T]) -> T:
        found = [function(self.first), *(function(self.cut(key)) for key in self.keys[1:])]
        return jax.tree.map(lambda *leaves: xp.stack(leaves), *found)


def cut_by(sample: Sample, folds: Folds, split: Split) -> TrainTest[Sample]:
    if isinstance(data := sample.X, Dataset):
        pair = splits_kind(data.rows)(data.rows, folds, split, gathered=True).split(split)
        return TrainTest(
            Sample(data._replace(rows=pair.train)), Sample(data._replace(rows=pair.test))
        )
    if is_stream(sample.X):
        train, test = (_batches(sample.X, folds, keeps) for keeps in (split.trains, split.tests))
        return TrainTest(sample._replace(X=train), sample._replace(X=test))
    train_rows, test_rows = (np.flatnonzero(f(folds.ids)) for f in (split.trains, split.tests))
    return TrainTest(sample.take(train_rows), sample.take(test_rows))


def length(rows: object) -> int:
    """Of rows in memory, or of one batch."""
    shape = getattr(rows, "shape", None)
    return int(shape[0]) if shape else operator.length_hint(rows)


def stream_length(stream: object) -> int:
    return sum(length(features_of(batch)) for _, batch in start_batches(stream))


def _batches(
    stream: object, folds: Folds, keeps: Callable[[np.ndarray], np.ndarray]
) -> Callable[[], Iterator[object]]:
    def batches() -> Iterator[object]:
        row = 0
        for _, batch in start_batches(stream):
            count = length(features_of(batch))
            index = np.flatnonzero(keeps(folds.deal(np.ones(count, bool), row, row)))
            parts = batch if isinstance(batch, tuple | list) else None
            yield (
                take_rows(batch, index)
                if parts is None
                else tuple(take_rows(p, index) for p in parts)
            )
            row += count
        folds.check_stream(row, row)

    return batches
