"""A seeded order of the rows for each epoch, from a keyed bijection that needs no sort."""

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.precision import kernel

_ROUNDS = 6


@kernel("size")
def shuffled(first: Array, n: Array, seed: Array, epoch: Array, size: int) -> Array:
    """Entries ``first`` to ``first + size`` of this epoch's permutation of range(n), n < 2³¹.

    Entries past n repeat the last. A Feistel network permutes a grid of a x b cells that just
    covers n, and is applied again to the few that land beyond it.
    """
    n = jnp.maximum(n, 1).astype(jnp.uint32)
    a = jnp.ceil(jnp.sqrt(n.astype(jnp.float32))).astype(jnp.uint32)
    b = (n + a - 1) // a
    stream = _mix(_mix(seed.astype(jnp.uint32) + 1) + epoch.astype(jnp.uint32))
    keys = _mix(stream + jnp.arange(_ROUNDS, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9))

    def turn(digit: Array, by: Array, key: Array, base: Array) -> Array:
        digit += ((_mix(by ^ key) >> 16) * base) >> 16
        return jnp.where(digit >= base, digit - base, digit)

    def scramble(state: tuple[Array, Array]) -> tuple[Array, Array]:
        index, pending = state
        row, column = index // b, index % b
        for i in range(0, _ROUNDS, 2):
            row = turn(row, column, keys[i], a)
            column = turn(column, row, keys[i + 1], b)
        index = jnp.where(pending, row * b + column, index)
        return index, index >= n

    index = jnp.minimum(first.astype(jnp.uint32) + jnp.arange(size, dtype=jnp.uint32), n - 1)
    index, _ = lax.while_loop(lambda state: state[1].any(), scramble, (index, jnp.ones(size, bool)))
    return index.astype(jnp.int32)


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
    index = shuffled(jnp.int32(0), n, seed, epoch, size) if shuffle else jnp.minimum(place, n - 1)
    return Block(block.X[index], block.y[index], jnp.where(place < n, block.w[index], 0))
