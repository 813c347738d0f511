"""One batch of a stream, or one partition of a cluster's data, as checked rows."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from gramian._core.schema import Schema
from gramian._data.alignment import match_responses, responses_of, with_responses
from gramian._data.arrays import parse_memory
from gramian._data.dataset import Dataset
from gramian._data.encoding import Survey, UnseenLevel, settle, with_levels
from gramian._data.host import ArrayRows
from gramian._data.kinds import ImputedFrame, column_names, is_frame


class Parts(NamedTuple):
    """A batch's arguments."""

    X: Any
    y: Any = None
    weights: Any = None
    offset: Any = None


@dataclasses.dataclass(frozen=True)
class BatchReader:
    """How all batches of one source are read. It is plain data, which a worker can be sent."""

    #: The names of columns, where the batches are frames.
    y: Any
    weights: Any
    responses: bool
    schema: Schema | None
    #: What a message calls a batch, and what it advises for a level outside the schema.
    unit: str = "batch"
    late_level: str = ""
    #: The features and responses of the first batch, once that has been read.
    shape: tuple[int, int] | None = None
    #: Whether the batches may add levels to ``schema``.
    new_levels: bool = False
    #: The first batch's ``Rows.stored``.
    stored: float | None = None
    #: A column's name or a number.
    offset: Any = None
    has_offset: bool = False

    def __post_init__(self) -> None:
        for role, value in (("y", self.y), ("weights", self.weights)):
            if value is not None and not column_names(value):
                raise TypeError(
                    f"X is a stream, so {role} must be a column's name or be left out: each batch "
                    "is (X, y), (X, y, weights) or a frame. For rows in memory, pass arrays."
                )
        if np.ndim(self.offset):
            raise TypeError("for rows that are not in memory, offset must be a column's name")

    def survey(self, batch: Any, number: int) -> Survey:
        """What a batch that is a frame with rows has that is not yet settled."""
        with self.naming(number):
            X, y, weights, offset = self._parts(batch)
            if isinstance(X, ImputedFrame) and not self.schema:
                raise TypeError("gm.impute takes all the rows as one frame, not each batch")
            if not is_frame(X) or (self.schema and not self.new_levels):
                return {}
            from gramian._data.frames import Frame

            return Frame(X).under(self.schema, y).survey((y, weights, offset), self.schema)

    def settled(self, survey: Survey, *, unseen: bool = False) -> "BatchReader":
        found = settle(survey, unseen=unseen)
        schema = with_levels(self.schema, found) if self.schema else found
        return dataclasses.replace(self, schema=with_responses(schema, responses_of(self.schema)))

    def open(self, batch: Any, number: int) -> Dataset | None:
        """None for a batch with no rows, whatever its columns are."""
        with self.naming(number):
            X, y, weights, offset = self._parts(batch)
            if not _length(X) and (y is None or column_names(y) or not _length(y)):
                return None
            opened = parse_memory(X, y, weights, self.schema, offset=offset)
            shape = opened.rows.n_features, opened.rows.n_responses
            if self.shape not in (None, shape):
                raise ValueError(
                    f"it has (features, responses) of {shape}, and the first has {self.shape}"
                )
            if self.shape:
                match_responses(responses_of(opened.schema), responses_of(self.schema), strict=True)
            return opened

    def rows(self, batch: Any, number: int) -> ArrayRows | None:
        opened = self.open(batch, number)
        return cast(ArrayRows, opened.rows) if opened else None

    def shaped_by(self, first: Any, number: int) -> tuple["BatchReader", Dataset]:
        """A reader that holds all batches to the shape of this one, which has rows."""
        opened = self.open(first, number)
        assert opened is not None
        shape = opened.rows.n_features, opened.rows.n_responses
        schema = with_responses(self.schema or opened.schema, responses_of(opened.schema))
        stored, has_offset = opened.rows.stored, opened.rows.has_offset
        reader = dataclasses.replace(
            self, shape=shape, schema=schema, stored=stored, has_offset=has_offset
        )
        return reader, opened

    @contextlib.contextmanager
    def naming(self, number: int) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            advice = self.late_level if isinstance(error, UnseenLevel) else ""
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.unit} {number}: {error}{advice}") from None

    def _parts(self, batch: Any) -> Parts:
        if not isinstance(batch, Parts):
            return Parts(*self._unpacked(batch), self.offset)
        named = None, self.y, self.weights, self.offset
        return Parts(*(b if a is None else a for a, b in zip(batch, named, strict=True)))

    def _unpacked(self, batch: Any) -> tuple[Any, Any, Any]:
        paired = isinstance(batch, tuple | list) and len(batch) in (2, 3)
        if not self.responses:
            return batch[0] if paired and isinstance(batch, tuple) else batch, None, None
        if is_frame(batch):
            if self.y is None:
                raise TypeError("y is missing: it is a frame, so pass the response column's name")
            return batch, self.y, self.weights
        if not paired:
            raise TypeError(
                f"expected (X, y), (X, y, weights) or a frame, not {type(batch).__name__}"
            )
        if self.y is not None or (self.weights is not None and len(batch) == 3):
            raise TypeError("it already holds y, and any weights: do not name them too")
        if batch[1] is None:
            raise TypeError("its y is None")
        return batch[0], batch[1], batch[2] if len(batch) == 3 else self.weights


def _length(value: Any) -> int:
    shape = getattr(value, "shape", None)
    return shape[0] if shape else len(value) if isinstance(value, list | tuple) else 1
