"""Training and test sets of JAX rows, all of one shape: a row outside a set has no weight."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gramian._core.moments import Moments
from gramian._core.record import Record, Values
from gramian._core.rows import T
from gramian._core.traced import TracedRows
from gramian._selection.splits import Cut, Split


class MaskedSplits(Record):
    """``ids`` (n,) are the rows' parts.

    With ``members`` (parts, m), each part's rows padded with −1, a part's moments are taken once.
    """

    rows: TracedRows
    ids: Values
    cuts: Cut
    members: Values | None = None

    host = False
    whole = property(lambda self: self.rows)

    def each(self, judge: Callable[[Split], T]) -> T:
        members = None if self.members is None else jnp.asarray(self.members)
        parts = None if members is None else lax.map(lambda own: self._at(own).moments(), members)

        @jax.checkpoint  # or reverse mode would keep a copy of the rows for every split
        def one(cut: Cut) -> T:
            train = self._where(cut.trains(self.ids))
            if members is None:
                return judge(Split(train, self._where(self.ids == cut.held)))
            moments = _merged(parts, cut.trains(jnp.arange(len(members))))
            return judge(Split(_Summarised(train, moments), self._at(members[cut.held])))

        return lax.map(one, self.cuts)

    def by_row(self, per_row: Callable[..., tuple[Any, ...]], common: Any, *static: Any) -> Any:
        return self.rows.map(per_row, common, *static)

    def _where(self, mask: Values) -> TracedRows:
        return TracedRows(self.rows.block._replace(w=self.rows.block.w * mask))

    def _at(self, index: Values) -> TracedRows:
        block = jax.tree.map(lambda values: values[index], self.rows.block)
        return TracedRows(block._replace(w=block.w * (index >= 0)))


@jax.tree_util.register_pytree_node_class
class _Summarised(TracedRows):
    """Rows whose moments are known."""

    def __init__(self, rows: TracedRows, moments: Moments) -> None:
        self.rows, self.block, self.known = rows, rows.block, moments

    def tree_flatten(self) -> tuple[Any, None]:
        return (self.rows, self.known), None

    def moments(self) -> Moments:
        return self.known


def _merged(parts: Any, chosen: Values) -> Moments:
    def add(total: Moments, item: tuple[Moments, Values]) -> tuple[Moments, None]:
        return total._merge(jax.tree.map(lambda leaf: jnp.where(item[1], leaf, 0), item[0])), None

    return lax.scan(add, jax.tree.map(lambda a: jnp.zeros_like(a[0]), parts), (parts, chosen))[0]
