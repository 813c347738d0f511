"""A seeded order of the rows for each epoch, from a keyed bijection that needs no sort."""

import math

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.backend import compiled
from gramian._core.block import Block

_ROUNDS = 6


def cells(n: int) -> int:
    """A bound on the size of the grid that ``scrambled`` permutes for n rows."""
    return n + 2 * math.isqrt(n) + 2


@compiled("size")
def scrambled(first: Array, n: Array, seed: Array, epoch: Array, size: int) -> Array:
    """Entries ``first`` to ``first + size`` of this epoch's permutation of a grid of a x b cells.

    The grid just covers n < 2³⁰, and a Feistel network permutes it. b is a power of two, because
    integer division does not vectorise.
    """
    n = jnp.maximum(n, 1).astype(jnp.uint32)
    bits = (32 - lax.clz(n)) >> 1
    b = 1 << bits
    a = (n + b - 1) >> bits
    stream = _mix(_mix(seed.astype(jnp.uint32) + 1) + epoch.astype(jnp.uint32))

    def turn(digit: Array, by: Array, round_: Array, base: Array) -> Array:
        key = _mix(stream + round_.astype(jnp.uint32) * jnp.uint32(0x9E3779B9))
        digit += ((_mix(by ^ key) >> 16) * base) >> 16
        return jnp.where(digit >= base, digit - base, digit)

    def rounds(i: Array, index: Array) -> Array:
        row, column = index >> bits, index & (b - 1)
        row = turn(row, column, 2 * i, a)
        return (row << bits) | turn(column, row, 2 * i + 1, b)

    index = first.astype(jnp.uint32) + jnp.arange(size, dtype=jnp.uint32)
    return lax.fori_loop(0, _ROUNDS // 2, rounds, index).astype(jnp.int32)


def _shuffled(n: Array, seed: Array, epoch: Array, size: int) -> Array:
    """The permutation of range(n), then its last entry again. Those past n are scrambled anew."""
    table = scrambled(jnp.int32(0), n, seed, epoch, cells(size))
    n = jnp.maximum(n, 1)
    index = table[jnp.minimum(jnp.arange(size), n - 1)]
    return lax.while_loop(lambda i: i.max() >= n, lambda i: jnp.where(i >= n, table[i], i), index)


def _mix(x: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def counted_first(block: Block) -> Block:
    """The block with its rows of zero weight, which are dropped rows, moved to the end."""
    index = jnp.argsort(block.w <= 0, stable=True)
    return Block(*(part[index] for part in block))


def in_order(block: Block, seed: Array, epoch: Array, shuffle: bool, size: int) -> Block:
    """``size`` rows: those that count, which come first in ``block``, then padding."""
    n, place = (block.w > 0).sum(), jnp.arange(size)
    index = _shuffled(n, seed, epoch, size) if shuffle else jnp.minimum(place, n - 1)
    return Block(block.X[index], block.y[index], jnp.where(place < n, block.w[index], 0))
