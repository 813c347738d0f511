"""A frame, a stream of frames or a Dask frame, as the frames that a formula learns from."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gramian._data.batches import BatchReader
from gramian._data.frames import Frame
from gramian._data.kinds import is_dask, is_frame, is_stream
from gramian._data.streams import start_batches

T = TypeVar("T")


class Frames:
    """``first`` is the first frame with rows. Afterwards read ``X``, which an iterator's is in."""

    def __init__(self, X: Any) -> None:
        self.X, self.once = X, isinstance(X, Iterator)
        self.several = not (self.once or is_frame(X))
        self._reader = BatchReader(None, None, False, None, "partition" if is_dask(X) else "batch")
        self._head: Any = X
        self._number = 0
        if is_dask(X) and hasattr(X, "columns"):
            self._find(enumerate(part.head(1).compute() for part in X.to_delayed()))
        elif is_stream(X) and not is_dask(X):
            seen = self._find(start_batches(X))
            self.X = itertools.chain(seen, X) if self.once else X

    @property
    def found(self) -> bool:
        """Whether X is made of frames at all."""
        return is_frame(self._head)

    @functools.cached_property
    def first(self) -> Frame:
        return Frame(self._head)

    def at_first(self, task: Callable[[Frame], T]) -> T:
        if is_frame(self.X):
            return task(self.first)
        with self._reader.naming(self._number):
            return task(self.first)

    def each(self, task: Callable[[Frame], T]) -> list[T]:
        """``task`` of every frame with rows, where it lies. An iterator gives only its first."""
        run = functools.partial(_on_batch, self._reader, task)
        if not self.several:
            return [self.at_first(task)]
        if is_dask(self.X):
            import dask

            tasks = [dask.delayed(run)(*numbered) for numbered in enumerate(self.X.to_delayed())]
            found = dask.compute(*tasks)
        else:
            found = itertools.starmap(run, start_batches(self.X))
        return [value for values in found for value in values]

    def mapped(self, change: Callable[[Frame], Frame]) -> Any:
        """X with each frame changed."""

        def native(batch: Any) -> Any:
            return change(Frame(batch)).table.to_native() if len(batch) else batch

        if is_dask(self.X):
            return self.X.map_partitions(
                native, meta=native(self._head)[:0], enforce_metadata=False
            )
        if is_frame(self.X):
            return native(self.X)
        return lambda: (native(batch) for _, batch in start_batches(self.X) if len(batch))

    def _find(self, batches: Iterator[tuple[int, Any]]) -> list[Any]:
        seen = []
        for self._number, self._head in batches:
            seen.append(self._head)
            if not is_frame(self._head) or len(self._head):
                break
        return seen


def _on_batch(reader: BatchReader, task: Callable[[Frame], T], number: int, batch: Any) -> list[T]:
    with reader.naming(number):
        if not is_frame(batch):
            raise TypeError(f"a formula needs frames, and this is a {type(batch).__name__}")
        return [task(Frame(batch))] if len(batch) else []
