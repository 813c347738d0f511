"""Host rows in an epoch's order, without the rows of zero weight."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian._core.block import Block
from gramian._data.host import HostRows
from gramian._solvers.descent.order import cells, scrambled

_WINDOW = 65_536


class EpochOrder:
    """Called with a seed and an epoch, it gives pieces of ``size`` rows, then the rest."""

    def __init__(
        self, rows: HostRows, count: int, size: int, shuffle: bool, buffer: int | None
    ) -> None:
        self.rows: Any = rows
        self.count, self.size, self.shuffle = count, size, shuffle
        self.buffer = buffer or 2**22 // (rows.n_features + rows.n_responses + 1)
        if rows.n_rows not in (None, count):
            weights = np.concatenate([piece.w for piece in rows.pieces(rows.block_size)])
            self.rows = rows.subset(np.flatnonzero(weights))  # type: ignore[attr-defined]

    def __call__(self, seed: Any, epoch: int) -> Iterator[Block]:
        if self.rows.n_rows is None:
            yield from self._buffered(seed, epoch)
        elif self.shuffle:
            yield from self.rows.subset(permutation(self.count, seed, epoch)).pieces(self.size)
        else:
            yield from self.rows.pieces(self.size)

    def _buffered(self, seed: Any, epoch: int) -> Iterator[Block]:
        """Shuffle a full buffer, give out half of it, and fill it again.

        A stream that fits in the buffer takes the order that it would have in memory.
        """
        room = max(self.buffer, self.size) if self.shuffle else self.size
        parts: list[Block] = []
        rng, held = np.random.default_rng([int(seed), epoch]), 0
        for piece in self.rows.pieces(self.size):
            parts.append(piece if piece.w.all() else _take(piece, np.flatnonzero(piece.w)))
            held += len(parts[-1].w)
            if held > room:
                pool, order = _joined(parts), rng.permutation(held) if self.shuffle else None
                order = np.arange(held) if order is None else order
                out = max(held // 2 // self.size, 1) * self.size
                yield from self._dealt(pool, order[:out])
                parts, held = [_take(pool, order[out:])], held - out
                del pool
        order = permutation(held, seed, epoch) if self.shuffle else np.arange(held)
        yield from self._dealt(_joined(parts), order)

    def _dealt(self, pool: Block, order: np.ndarray) -> Iterator[Block]:
        return (_take(pool, order[i : i + self.size]) for i in range(0, len(order), self.size))


def permutation(n: int, seed: Any, epoch: int) -> np.ndarray:
    if n >= 2**30:
        raise ValueError(f"{n:,} rows are too many to shuffle in memory: pass them as batches")
    args: Any = np.int32(n), seed, np.int32(epoch), _WINDOW
    firsts: Any = np.arange(0, cells(n), _WINDOW, dtype=np.int32)
    table = np.concatenate([scrambled(first, *args) for first in firsts])
    index = table[:n]
    beyond = np.flatnonzero(index >= n)
    while len(beyond):
        index[beyond] = table[index[beyond]]
        beyond = beyond[index[beyond] >= n]
    return index


def _take(block: Block, index: np.ndarray) -> Block:
    return Block(*(part.take(index, 0) for part in block))


def _joined(parts: list[Block]) -> Block:
    """The parts as one block. The list is emptied, so that the rows are not held twice."""
    joined = Block._make(map(np.concatenate, zip(*parts, strict=True)))
    parts.clear()
    return joined
