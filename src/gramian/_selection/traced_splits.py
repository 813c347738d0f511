"""Training and test sets of JAX rows, all of one shape: a row outside a set has no weight."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.moments import Moments
from gramian._core.record import OptionalValues, Record, Values, optional
from gramian._core.rows import Rows, T
from gramian._data.block_rows import BlockRows
from gramian._selection.splits import Split, TrainTest


class TracedSplits(Record):
    """``ids`` (n,) are the rows' parts.

    With ``members`` (parts, m), each part's rows padded with −1, a part's moments are taken once.
    """

    rows: BlockRows
    ids: Values
    splits: Split
    members: OptionalValues = optional(default=None)

    whole = property(lambda self: self.rows)

    def each(self, function: Callable[[TrainTest[Rows]], T]) -> T:
        members = None if self.members is None else xp.asarray(self.members)
        parts = (
            None if members is None else backend.map(lambda own: self._at(own).moments(), members)
        )

        @backend.checkpoint  # or reverse mode would keep a copy of the rows for every split
        def one(split: Split) -> T:
            train = self._where(split.trains(self.ids))
            if members is None or parts is None:
                return function(TrainTest(train, self._where(self.ids == split.held)))
            moments = _merged(parts, split.trains(np.arange(len(members))))
            return function(
                TrainTest(
                    _Summarised(block=train.block, known=moments), self._at(members[split.held])
                )
            )

        return backend.map(one, self.splits)

    def by_row(
        self, per_row: Callable[..., tuple[Array, ...]], common: object, *static: object
    ) -> tuple[Array, ...]:
        return self.rows.map(per_row, common, *static)

    def _where(self, mask: Array | np.ndarray) -> BlockRows:
        return BlockRows(block=self.rows.block._replace(w=self.rows.block.w * mask))

    def _at(self, index: Array) -> BlockRows:
        block = jax.tree.map(lambda values: values[index], self.rows.block)
        return BlockRows(block=block._replace(w=block.w * (index >= 0)))


class _Summarised(BlockRows):
    known: Moments

    def moments(self) -> Moments:
        return self.known


def _merged(parts: Moments, chosen: Array | np.ndarray) -> Moments:
    def add(total: Moments, item: tuple[Moments, Array]) -> tuple[Moments, None]:
        return total._merge(jax.tree.map(lambda leaf: xp.where(item[1], leaf, 0), item[0])), None

    return backend.scan(add, jax.tree.map(lambda a: xp.zeros_like(a[0]), parts), (parts, chosen))[0]
