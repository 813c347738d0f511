"""Batches of any sizes, from an iterable or a function that gives one, as blocks of one size."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gramian._core.block import Block
from gramian._core.rows import T
from gramian._core.schema import Schema
from gramian._data.batches import BatchReader, Source, has_rows, on_batch
from gramian._data.blocks import joined
from gramian._data.dataset import Dataset
from gramian._data.encoding import has_text, merge_surveys
from gramian._data.host import HostRows
from gramian._data.messages import READ_AGAIN
from gramian._data.reading import Arguments, ReadOptions

Numbered = Iterator[tuple[int, object]]

_LATE_LEVEL = (
    ". An iterator is read once, so its first batch sets the levels: give the column a "
    f"categorical type that lists them all, or {READ_AGAIN}"
)


class StreamRows(HostRows):
    def __init__(self, source: object, reader: BatchReader, begun: Numbered | None) -> None:
        """``begun`` is the first pass, where opening the source has already started it."""
        assert reader.shape is not None
        self.source, self.reader, self._begun = source, reader, begun
        self.n_features, self.n_responses = reader.shape
        self.stored, self.has_offset = reader.stored, reader.has_offset
        self.rereadable = not isinstance(source, Iterator)

    def encode_by(self, schema: Schema) -> None:
        self.n_features = len(schema.features)
        shape = self.n_features, self.n_responses
        self.reader = dataclasses.replace(self.reader.encoding(schema), shape=shape)

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        parts = self._parts(lambda rows: rows.pieces(size, check))
        return self._counting(reblocked(parts, size))

    def sparse_pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        parts = self._parts(lambda rows: rows.sparse_pieces(size, check))
        return self._counting(_restacked(parts, size))

    def _counting(self, pieces: Iterator[Block]) -> Iterator[Block]:
        count, weighty = 0, False
        for piece in pieces:
            count, weighty = count + len(piece.w), weighty or bool(piece.w.any())
            yield piece
        self.check_pass(count, weighty)

    def check_pass(self, count: int, weighty: bool) -> None:
        if not count:
            raise ValueError(f"the stream came back empty when it was read again: {READ_AGAIN}")
        if self.counted not in (None, count):
            raise ValueError(
                f"the stream gave {self.counted:,} rows on one pass and {count:,} on the next: "
                "each pass must give the same rows"
            )
        if not weighty:
            raise ValueError("weights are all zero, which leaves no rows")
        self.counted = count

    def _parts(self, pieces: Callable[[HostRows], Iterator[Block]]) -> Iterator[Block]:
        if self._begun is None and not self.rereadable:
            raise ValueError(
                f"this reads the rows more than once, and X is an iterator: {READ_AGAIN}"
            )
        batches, self._begun = self._begun or start_batches(self.source), None
        for number, batch in batches:
            if rows := self.reader.rows(batch, number):
                with self.reader.naming(number):
                    yield from pieces(rows)


class Stream(Source):
    """An iterable of batches, or a function that gives one."""

    unit = "batch"

    def __init__(self, X: object) -> None:
        super().__init__(X)
        self.once = isinstance(X, Iterator)

    def first(self) -> tuple[int, object]:
        return self._first

    @functools.cached_property
    def _first(self) -> tuple[int, object]:
        """What this takes from an iterator is put back in front of ``X``."""
        seen = []
        for _, batch in start_batches(self.X):
            seen.append(batch)
            if has_rows(batch):
                break
        if isinstance(self.X, Iterator):
            self.X = itertools.chain(seen, self.X)
        return len(seen) - 1, seen[-1] if seen else None

    def each(self, task: Callable[[object], T]) -> Iterator[T]:
        """An iterator gives only its first."""
        for number, batch in [self.first()] if self.once else start_batches(self.X):
            yield from on_batch(self.unit, task, number, batch)

    def parse(self, given: Arguments, reading: ReadOptions) -> Dataset:
        """Read up to the first row; and all of a source with text columns, for its levels."""
        reader, batches = BatchReader(given._replace(X=None), reading), start_batches(self.X)
        for number, first in batches:
            survey = reader.survey(first, number)
            if survey or reader.parse(first, number):
                break
        else:
            raise ValueError(f"X is a stream with no rows. If it is a spent iterator, {READ_AGAIN}")

        begun: Numbered | None = itertools.chain([(number, first)], batches)
        if survey and self.once:
            reader = dataclasses.replace(
                reader.settled(survey, unseen=True), late_level=_LATE_LEVEL
            )
        elif survey:
            if has_text(survey):
                begun = None
                rest = (reader.survey(batch, i) for i, batch in batches)
                survey = functools.reduce(merge_surveys, rest, survey)
            reader = reader.settled(survey)
        reader, data = reader.shaped_by(first, number)
        return data._replace(rows=StreamRows(self.X, reader, begun))


def start_batches(source: object) -> Numbered:
    batches = source() if callable(source) and not isinstance(source, Iterable) else source
    if not isinstance(batches, Iterable):
        raise TypeError(f"X is a function, so it must return batches, not {type(batches).__name__}")
    return enumerate(batches)


def reblocked(parts: Iterator[Block], size: int) -> Iterator[Block]:
    """Each block is a fresh copy: a kernel may still be reading it when the source moves on."""
    block, filled = None, 0
    for part in parts:
        start = 0
        while start < len(part.w):
            block = block or part.each(lambda a: np.empty((size, *a.shape[1:]), a.dtype))
            n = min(size - filled, len(part.w) - start)
            block.at(slice(filled, filled + n)).each(np.copyto, part.at(slice(start, start + n)))
            start, filled = start + n, filled + n
            if filled == size:
                yield block
                block, filled = None, 0
    if block:
        yield block.at(slice(filled))


def _restacked(parts: Iterator[Block], size: int) -> Iterator[Block]:
    """``reblocked`` for sparse parts."""
    held: list[Block] = []

    def emptied() -> Block:
        block = joined(held)
        held.clear()
        return block._replace(X=block.X.balanced(block.w))

    room = size
    for part in parts:
        start = 0
        while start < len(part.w):
            n = min(room, len(part.w) - start)
            held.append(copy.deepcopy(part.at(slice(start, start + n))))
            start, room = start + n, room - n or size
            if room == size:
                yield emptied()
    if held:
        yield emptied()
