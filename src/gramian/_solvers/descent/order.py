"""A seeded order of the rows for each epoch, from a keyed bijection that needs no sort."""

import math
from collections.abc import Iterator

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling, kernel, xp
from gramian._core.block import Block
from gramian._data.host import HostRows
from gramian._solvers.descent.problem import Config

_ROUNDS, _WINDOW = 6, 65_536


@kernel()
def _scrambled(cell: Array, n: Array, seed: Array, epoch: Array) -> Array:
    """A Feistel network, which permutes a grid of a x b cells that just covers n < 2³⁰.

    b is a power of two, because integer division does not vectorise. All arguments are uint32.
    """
    bits = (n >> xp.arange(32, dtype=n.dtype) > 0).sum(dtype=n.dtype) >> 1
    b = 1 << bits
    a = (n + b - 1) >> bits

    def turn(digit: Array, by: Array, key: Array, base: Array) -> Array:
        digit = digit + (((_mix(by ^ _mix(key)) >> 16) * base) >> 16)
        return xp.minimum(digit, digit - base)  # which wraps round where it would be negative

    def two_rounds(state: tuple[Array, Array]) -> tuple[Array, Array]:
        (cell, key), step = state, np.uint32(0x9E3779B9)
        column = cell & (b - 1)
        row = turn(cell >> bits, column, key, a)
        return (row << bits) | turn(column, row, key + step, b), key + step + step

    return backend.repeat(_ROUNDS // 2, two_rounds, (cell, _mix(_mix(seed + 1) + epoch)))[0]


def _mix(x: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def _cells(n: int) -> Array:
    return xp.arange(n + 2 * math.isqrt(n) + 2, dtype=np.uint32)


def orders(n: Array, seed: Array, epochs: Array, size: int, shuffle: bool) -> Array:
    """(..., size) for ``epochs`` (...): the rows below n in each one's order, then padding."""
    n = xp.maximum(n, 1).astype(np.uint32)
    places = xp.minimum(xp.arange(size, dtype=np.int32), n.astype(np.int32) - 1)
    if not shuffle:
        return xp.broadcast_to(places, (*epochs.shape, size))
    cells = _cells(int(n) if backend.host else size)
    table = _scrambled(cells, n, seed, epochs.astype(np.uint32)[..., None]).astype(np.int32)

    def again(index: Array) -> Array:  # a cell that is no row is scrambled until it is one
        return xp.where(index >= n, xp.take_along_axis(table, index, -1), index)

    return backend.while_loop(lambda index: (index >= n).any(), again, table[..., places])


def permutation(n: int, seed: Array, epoch: int) -> np.ndarray:
    """One order, of many rows on the host."""
    if n > limits.MAX_SHUFFLED:
        raise ValueError(f"{n:,} rows are too many to shuffle in memory: pass them as batches")
    cells, key = _cells(n), (xp.uint32(n), xp.reshape(seed, 1), xp.uint32(epoch))
    with compiling(n > _WINDOW):
        windows = (cells[:_WINDOW] + first for first in cells[::_WINDOW])
        table = np.concatenate([_scrambled(window, *key) for window in windows]).view(np.int32)
    index = table[:n]
    while len(beyond := np.flatnonzero(index >= n)):
        index[beyond] = table[index[beyond]]
    return index


def shuffled_stream(
    rows: HostRows, size: int, seed: Array, epoch: int, config: Config
) -> Iterator[Block]:
    """Pieces of ``size`` rows of positive weight: shuffle a full buffer, give out half, refill it.

    A stream that fits in the buffer takes the order that it would have in memory.
    """
    buffer = limits.SHUFFLE_BUFFER // (rows.n_features + rows.n_responses + 1)
    room = max(config.shuffle_buffer or buffer, size) if config.shuffle else size
    parts: list[Block] = []
    rng, held = np.random.default_rng([int(seed), epoch]), 0
    for piece in rows.pieces(size):
        parts.append(piece if piece.w.all() else take(piece, np.flatnonzero(piece.w)))
        held += len(parts[-1].w)
        if held > room:
            order = rng.permutation(held) if config.shuffle else np.arange(held)
            out = max(held // 2 // size, 1) * size
            yield from _dealt(parts, order[:out], size)
            parts, held = [take(parts[0], order[out:])], held - out
    order = permutation(held, seed, epoch) if config.shuffle else np.arange(held)
    yield from _dealt(parts, order, size)


def _dealt(parts: list[Block], order: np.ndarray, size: int) -> Iterator[Block]:
    """The parts are joined in place, so that the rows are not held twice."""
    parts[:] = [Block._make(map(np.concatenate, zip(*parts, strict=True)))]
    return (take(parts[0], order[i : i + size]) for i in range(0, len(order), size))


def take(block: Block, index: Array | np.ndarray) -> Block:
    return Block(*(part.take(index, 0, mode="clip") for part in block))


def counted_first(block: Block) -> Block:
    """The block with its rows of zero weight, which are dropped rows, moved to the end."""
    return take(block, xp.argsort(block.w <= 0, stable=True))
