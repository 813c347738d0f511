"""A stream whose categories are still codes, so that another schema can encode it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gramian._core.moments import Moments
from gramian._core.rows import Rows
from gramian._core.schema import Schema
from gramian._data.arrays import parse_memory
from gramian._data.batches import BatchReader
from gramian._data.dataset import Dataset
from gramian._data.encoding import Coded
from gramian._data.imputation import with_fills
from gramian._data.reading import Arguments, ReadOptions
from gramian._data.streams import StreamRows

#: ``(values, y)``, or ``(values, y, weights)``, for one response.
Batch = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class CodedBatches:
    batches: Callable[[], Iterator[Batch]]
    schema: Schema

    def __call__(self) -> Iterator[tuple[Coded | np.ndarray, ...]]:
        return ((Coded(values, self.schema), *rest) for values, *rest in self.batches())

    def imputing(self) -> "CodedBatches":
        """With the gaps filled from these very rows."""
        weighted = ((values, w[0] if w else None) for values, _, *w in self.batches())
        return replace(self, schema=with_fills(self.schema, weighted))

    def held(self) -> Dataset:
        """All the rows, in memory."""
        values, *rest = map(np.concatenate, zip(*self.batches(), strict=True))
        data = parse_memory(Arguments(Coded(values, self.schema), *rest), ReadOptions())
        return data._replace(schema=self.schema)

    def opened(self, moments: Moments | None = None, sample: Rows | None = None) -> Dataset:
        """Nothing is read yet. ``moments``, with a response axis, and a ``sample`` save passes."""
        X = Coded(np.empty((0, len(self.schema.columns))), self.schema)
        reader = BatchReader(shape=(X.shape[1], 1), stored=X.stored)
        rows = CodedRows(self, reader, None)
        rows.known, rows.sample = moments, sample
        return Dataset(rows=rows, schema=self.schema, vector=True)


class CodedRows(StreamRows):
    source: CodedBatches
    known: Moments | None = None
    #: Some of the rows, drawn at random.
    sample: Rows | None = None

    def moments(self) -> Moments:
        self.known = super().moments() if self.known is None else self.known
        return self.known
