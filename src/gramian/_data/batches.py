"""What X is, as a source of batches; and one batch of many as checked rows."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

from gramian._core.rows import T
from gramian._core.schema import Schema
from gramian._data.alignment import match_responses, responses_of, with_responses
from gramian._data.arrays import parse_memory
from gramian._data.dataset import Dataset
from gramian._data.encoding import Survey, UnseenLevel, settle, with_levels
from gramian._data.host import ArrayRows
from gramian._data.kinds import ImputedFrame, column_names, is_frame
from gramian._data.reading import Arguments, ReadOptions

if TYPE_CHECKING:
    from gramian._data.frames import Frame


class Source:
    """The user's X. As it is here, it is in memory: one batch."""

    #: What a message calls a batch, if there can be several.
    unit: str | None = None
    #: Whether the batches can be read only once.
    once = False

    def __init__(self, X: object) -> None:
        self.X = X

    def first(self) -> tuple[int, object]:
        """The number of the first batch that has rows, and at least its first row."""
        return 0, self.X

    def each(self, task: Callable[[object], T]) -> Iterable[T]:
        """``task`` of every batch that has rows, where it lies."""
        return [task(self.X)]

    def parse(self, given: Arguments, reading: ReadOptions) -> Dataset:
        """The rows, with the other arguments that are ``given``."""
        return parse_memory(given, reading)

    @functools.cached_property
    def frame(self) -> "Frame | None":
        """The first batch, if the batches are frames."""
        if not is_frame(batch := self.first()[1]):
            return None
        from gramian._data.frames import Frame

        return Frame(batch)


@contextlib.contextmanager
def naming(unit: str | None, number: int, late_level: str = "") -> Iterator[None]:
    """An error says which batch it is in, and for an unseen level advises ``late_level``."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if unit is None:
            raise
        advice = late_level if isinstance(error, UnseenLevel) else ""
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{unit} {number}: {error}{advice}") from None


def on_batch(unit: str | None, task: Callable[[object], T], number: int, batch: object) -> list[T]:
    """Nothing, for a batch with no rows."""
    with naming(unit, number):
        return [task(batch)] if has_rows(batch) else []


def features_of(batch: object) -> object:
    return batch[0] if isinstance(batch, tuple | list) and len(batch) else batch


def has_rows(batch: object) -> bool:
    return _length(features_of(batch)) > 0


@dataclasses.dataclass(frozen=True)
class BatchReader:
    """How all batches of one source are read. It is plain data, which a worker can be sent."""

    #: The names of columns, where the batches are frames. The offset may also be a number.
    names: Arguments = dataclasses.field(default=Arguments(None))
    reading: ReadOptions = dataclasses.field(default=ReadOptions())
    #: What a message calls a batch, and what it advises for a level outside the schema.
    unit: str = "batch"
    late_level: str = ""
    #: The features and responses of the first batch, once that has been read.
    shape: tuple[int, int] | None = None
    #: The first batch's ``Rows.stored`` and ``Rows.has_offset``.
    stored: float | None = None
    has_offset: bool = False

    def __post_init__(self) -> None:
        for role, value in (("y", self.names.y), ("weights", self.names.weights)):
            if value is not None and not column_names(value):
                raise TypeError(
                    f"X is a stream, so {role} must be a column's name or be left out: each batch "
                    "is (X, y), (X, y, weights) or a frame. For rows in memory, pass arrays."
                )
        if np.ndim(self.names.offset):
            raise TypeError("for rows that are not in memory, offset must be a column's name")

    @property
    def schema(self) -> Schema | None:
        return self.reading.schema

    def encoding(self, schema: Schema | None) -> "BatchReader":
        """With a schema that is complete."""
        reading = self.reading._replace(schema=schema, new_levels=False)
        return dataclasses.replace(self, reading=reading)

    def survey(self, batch: object, number: int) -> Survey:
        """What a batch that is a frame with rows has that is not yet settled."""
        with self.naming(number):
            given = self._arguments(batch)
            if isinstance(given.X, ImputedFrame) and not self.schema:
                raise TypeError("gm.impute takes all the rows as one frame, not each batch")
            if not is_frame(given.X) or (self.schema and not self.reading.new_levels):
                return {}
            from gramian._data.frames import Frame
            from gramian._data.tables import survey

            return survey(Frame(given.X), given, self.reading)

    def settled(self, survey: Survey, *, unseen: bool = False) -> "BatchReader":
        found = settle(survey, unseen=unseen)
        schema = with_levels(self.schema, found) if self.schema else found
        return self.encoding(with_responses(schema, responses_of(self.schema)))

    def parse(self, batch: object, number: int) -> Dataset | None:
        """None for a batch with no rows, whatever its columns are."""
        with self.naming(number):
            X, y, *_ = given = self._arguments(batch)
            if not _length(X) and (y is None or column_names(y) or not _length(y)):
                return None
            data = parse_memory(given, self.reading)
            shape = data.rows.n_features, data.rows.n_responses
            if self.shape not in (None, shape):
                raise ValueError(
                    f"it has (features, responses) of {shape}, and the first has {self.shape}"
                )
            if self.shape:
                match_responses(responses_of(data.schema), responses_of(self.schema), strict=True)
            return data

    def rows(self, batch: object, number: int) -> ArrayRows | None:
        data = self.parse(batch, number)
        return cast(ArrayRows, data.rows) if data else None

    def shaped_by(self, first: object, number: int) -> tuple["BatchReader", Dataset]:
        """A reader that holds all batches to the shape of this one, which has rows."""
        data = self.parse(first, number)
        assert data is not None
        rows, schema = data.rows, self.schema or data.schema
        reader = dataclasses.replace(
            self.encoding(with_responses(schema, responses_of(data.schema))),
            shape=(rows.n_features, rows.n_responses),
            stored=rows.stored,
            has_offset=rows.has_offset,
        )
        return reader, data

    def naming(self, number: int) -> contextlib.AbstractContextManager[None]:
        return naming(self.unit, number, self.late_level)

    def _arguments(self, batch: object) -> Arguments:
        own = batch if isinstance(batch, Arguments) else self._unpacked(batch)
        return Arguments(*(b if a is None else a for a, b in zip(own, self.names, strict=True)))

    def _unpacked(self, batch: object) -> Arguments:
        parts = batch if isinstance(batch, tuple | list) and len(batch) in (2, 3) else None
        if not self.reading.responses:
            return Arguments(parts[0] if isinstance(parts, tuple) else batch)
        if is_frame(batch):
            if self.names.y is None:
                raise TypeError("y is missing: it is a frame, so pass the response column's name")
            return Arguments(batch)
        if parts is None:
            raise TypeError(
                f"expected (X, y), (X, y, weights) or a frame, not {type(batch).__name__}"
            )
        if self.names.y is not None or (self.names.weights is not None and len(parts) == 3):
            raise TypeError("it already holds y, and any weights: do not name them too")
        if parts[1] is None:
            raise TypeError("its y is None")
        return Arguments(*parts)


def _length(value: object) -> int:
    shape = getattr(value, "shape", None)
    return shape[0] if shape else len(value) if isinstance(value, list | tuple) else 1
