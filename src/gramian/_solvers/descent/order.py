"""A seeded order of the rows for each epoch, from a keyed bijection that needs no sort."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.rows import T
from gramian._core.sparse import SparseMatrix
from gramian._data.blocks import joined
from gramian._data.host import HostRows
from gramian._solvers.descent.problem import Config

_ROUNDS, _STEP, _WINDOW = 6, np.uint32(0x9E3779B9), 16_384


def _grid(n: Array) -> tuple[Array, Array, Array]:
    """The a x b cells that just cover n < 2³⁰, and the bits of b: division does not vectorise."""
    bits = (n >> xp.arange(32, dtype=n.dtype) > 0).sum(dtype=n.dtype) >> 1
    b = 1 << bits
    return (n + b - 1) >> bits, b, bits


def _first_key(seed: Array, epoch: Array) -> Array:
    return _mix(_mix(xp.reshape(seed, 1) + 1) + epoch)


def _shift(by: Array, key: Array, base: Array) -> Array:
    return ((_mix(by ^ _mix(key)) >> 16) * base) >> 16


def _scrambled(cell: Array, n: Array, seed: Array, epoch: Array) -> Array:
    """A Feistel network, which shifts a cell's row and its column in turn. All are uint32."""
    a, b, bits = _grid(n)

    def turn(digit: Array, by: Array, key: Array, base: Array) -> Array:
        digit = digit + _shift(by, key, base)
        return xp.minimum(digit, digit - base)  # which wraps round where it would be negative

    def two_rounds(state: tuple[Array, Array]) -> tuple[Array, Array]:
        cell, key = state
        column = cell & (b - 1)
        row = turn(cell >> bits, column, key, a)
        return (row << bits) | turn(column, row, key + _STEP, b), key + _STEP + _STEP

    return backend.repeat(_ROUNDS // 2, two_rounds, (cell, _first_key(seed, epoch)))[0]


def _by_tables(n: int, seed: Array, epoch: int) -> Callable[[np.ndarray], np.ndarray]:
    """``_scrambled`` for one epoch. Its tables repeat, so no digit is wrapped until the end."""
    a, b, bits = map(int, _grid(xp.asarray(n, np.uint32)))
    rounds = xp.arange(_ROUNDS, dtype=np.uint32).reshape(-1, 2, 1)
    keys = _first_key(seed, xp.asarray(epoch, np.uint32)) + _STEP * rounds
    rows, columns = (xp.arange((len(keys) + 1) * size, dtype=np.uint32) % size for size in (a, b))
    downs = _shift(columns, keys[:, 0], xp.uint32(a)).astype(int)
    sideways = _shift(rows, keys[:, 1], xp.uint32(b)).astype(int)
    starts = rows.astype(int) << bits

    def scrambled(cells: np.ndarray) -> np.ndarray:
        row, column = cells >> bits, cells & (b - 1)
        for down, across in zip(downs, sideways, strict=True):
            row += down.take(column, mode="clip")
            column += across.take(row, mode="clip")
        return np.take(starts, row, mode="clip") | (column & (b - 1))

    return scrambled


def _mix(x: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def _shuffled(places: Array, n: Array, seed: Array, epochs: Array) -> Array:
    """The row that each epoch takes at a place. A cell that is no row is scrambled until it is."""
    n, epochs = xp.asarray(n, np.uint32), epochs.astype(np.uint32)
    index = _scrambled(places.astype(np.uint32), n, seed, epochs)
    if not backend.host:
        again = functools.partial(_scrambled, n=n, seed=seed, epoch=epochs)
        return backend.while_loop(
            lambda i: i.max() >= n, lambda i: xp.where(i >= n, again(i), i), index
        )
    index, epochs = index.copy(), xp.broadcast_to(epochs, index.shape)
    while (beyond := index >= n).any():
        moved = _scrambled(index[beyond], n, seed, epochs[beyond])
        index = backend.put(index, beyond, moved, reuse=True)
    return index


def batch_order(epoch: Array, slots: Array, n: Array, seed: Array, config: Config) -> Array:
    """The rows (..., batch size) of the batches at ``slots``, which count on from ``epoch``.

    An epoch's last batch is filled up with −1.
    """
    size = config.batch_size or 1
    epochs, batch = xp.divmod(slots[..., None], xp.maximum(config.steps_per_epoch(n), 1))
    places = index = batch * size + xp.arange(size)
    if config.shuffle:
        index = _shuffled(xp.where(places < n, places, 0), xp.maximum(n, 1), seed, epoch + epochs)
    return xp.where(places < n, index.astype(np.int32), -1)


def permutation(n: int, seed: Array, epoch: int) -> np.ndarray:
    """One epoch's order, of many rows on the host."""
    if n > limits.MAX_SHUFFLED:
        raise ValueError(f"{n:,} rows are too many to shuffle in memory: pass them as batches")
    scrambled, index = _by_tables(max(n, 1), seed, epoch), np.empty(n, np.int32)
    for start in range(0, n, _WINDOW):
        index[start : start + _WINDOW] = scrambled(np.arange(start, min(start + _WINDOW, n)))
    beyond = np.flatnonzero(index >= n)
    while len(beyond):
        index[beyond] = moved = scrambled(index[beyond].astype(int))
        beyond = beyond[moved >= n]
    return index


class Dealer(NamedTuple, Generic[T]):
    """How to count some rows, to take from them and to join them."""

    length: Callable[[T], int]
    take: Callable[[T, np.ndarray], T]
    join: Callable[[list[T]], T]

    def dealt(
        self, pieces: Iterable[T], size: int, room: int, drawn: tuple[Array, int] | None
    ) -> Iterator[T]:
        """Pieces of ``size`` rows: shuffle a full buffer, give out half, and refill it.

        The order is ``drawn`` from a seed and an epoch, or else kept. A stream that fits in the
        buffer takes the order that it would have in memory.
        """
        parts: list[T] = []
        rng, held = drawn and np.random.default_rng([int(drawn[0]), drawn[1]]), 0
        for piece in pieces:
            parts.append(piece)
            held += self.length(piece)
            if held > room:
                order = rng.permutation(held) if rng else np.arange(held)
                out = max(max(held // 2, held - room) // size, 1) * size
                yield from self._in_order(parts, order[:out], size)
                parts, held = [self.take(parts[0], order[out:])], held - out
        yield from self._in_order(
            parts, permutation(held, *drawn) if drawn else np.arange(held), size
        )

    def _in_order(self, parts: list[T], order: np.ndarray, size: int) -> Iterator[T]:
        """The parts are joined in place, so that the rows are not held twice."""
        parts[:] = [self.join(parts)]
        return (self.take(parts[0], order[i : i + size]) for i in range(0, len(order), size))


def shuffled_stream(
    rows: HostRows, size: int, seed: Array, epoch: int, config: Config, sparse: bool
) -> Iterator[Block]:
    """Pieces of ``size`` rows of positive weight."""
    buffer = limits.SHUFFLE_BUFFER // (rows.n_features + rows.n_responses + 1)
    room = max(config.shuffle_buffer or buffer, size) if config.shuffle else size
    pieces = rows.sparse_pieces(size) if sparse else rows.pieces(size)
    counted = (piece if piece.w.all() else take(piece, np.flatnonzero(piece.w)) for piece in pieces)
    dealer = Dealer[Block](lambda block: len(block.w), take, joined)
    return dealer.dealt(counted, size, room, (seed, epoch) if config.shuffle else None)


def take(block: Block, index: Array | np.ndarray) -> Block:
    if isinstance(block.X, SparseMatrix):
        return block.at(index)
    return block.each(lambda part: part.take(index, 0, mode="clip"))


def counted_first(block: Block) -> Block:
    """The block with its rows of zero weight, which are dropped rows, moved to the end."""
    return take(block, xp.argsort(block.w <= 0, stable=True))
