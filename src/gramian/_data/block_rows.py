"""Rows that are one block of the backend's arrays, for solvers that can be traced whole."""

import math
from collections.abc import Callable
from typing import Self

import jax

from gramian._core.backend import backend, run, xp
from gramian._core.block import Block
from gramian._core.limits import SHORT_SUM
from gramian._core.record import Record
from gramian._core.rows import Rows, S, T, Transform
from gramian._data.blocks import on_cpu


class BlockRows(Rows, Record):
    block: Block

    n_rows = property(lambda self: self.block.X.shape[0])
    n_features = property(lambda self: self.block.X.shape[1])
    n_responses = property(lambda self: self.block.y.shape[1])
    has_offset = property(lambda self: self.block.offset is not None)

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        # Short sums, merged on two levels, keep float32 right at many millions of rows.
        count = self._block_count()
        if count == 1:
            return of_block(self.block, *args)
        groups = math.isqrt(count)
        blocks = self._split(groups, -(-count // groups))
        empty = jax.tree.map(
            xp.zeros_like, of_block(jax.tree.map(lambda a: a[0, 0], blocks), *args)
        )

        def merged(summarise: Callable[[Block], S], parts: Block) -> S:
            return backend.scan(lambda s, part: (s._merge(summarise(part)), None), empty, parts)[0]

        return merged(lambda group: merged(lambda block: of_block(block, *args), group), blocks)

    def reduce(self, update: Callable[..., T], carry: T, *args: object) -> T:
        count = self._block_count()
        if count == 1:
            return update(carry, self.block, *args)
        return backend.scan(
            lambda c, block: (update(c, block, *args), None), carry, self._split(count)
        )[0]

    def total(self, of_block: Callable[..., T], *args: object) -> T:
        count = self._block_count()
        if count == 1:
            return of_block(self.block, *args)
        parts = backend.map(lambda block: of_block(block, *args), self._split(count))
        return jax.tree.map(lambda a: a.sum(0), parts)

    def map(self, per_row: Callable[..., T], *args: object) -> T:
        return per_row(self.block, *args)

    def whole(self) -> Block:
        return self.block

    def transformed(self, transform: Transform, argument: object, n_features: int) -> Self:
        return self._replace(block=run(transform, self.block, argument))

    def _block_count(self) -> int:
        n, p = self.block.X.shape
        return -(-n // max(SHORT_SUM if n <= SHORT_SUM or on_cpu() else 65536, 4 * p))

    def _split(self, *counts: int) -> Block:
        n = len(self.block.w)
        size = -(-n // math.prod(counts))
        block = lengthened(self.block, size * math.prod(counts) - n)
        return block.each(lambda a: a.reshape(*counts, size, *a.shape[1:]))


def lengthened(block: Block, extra: int) -> Block:
    """With ``extra`` copies of its last row, at weight zero."""
    copies = block.each(lambda a: xp.pad(a, [(0, extra), *[(0, 0)] * (a.ndim - 1)], mode="edge"))
    return copies._replace(w=xp.pad(block.w, (0, extra)))
