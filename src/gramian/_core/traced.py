"""Rows and summaries that are JAX arrays, for solvers that are traced whole."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gramian._core.block import Block
from gramian._core.factor import Factor, factor_moments
from gramian._core.moments import Moments
from gramian._core.record import Record
from gramian._core.rows import Rows, S, T


class TracedControl(Rows):
    def branch(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return lax.cond(condition, if_true, if_false)

    def loop(self, going: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
        return lax.while_loop(going, body, state)


@jax.tree_util.register_pytree_node_class
class TracedRows(TracedControl):
    def __init__(self, block: Block) -> None:
        self.block = block

    def tree_flatten(self) -> tuple[tuple[Block], None]:
        return (self.block,), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[Block]) -> "TracedRows":
        return cls(*children)

    n_rows = property(lambda self: self.block.X.shape[0])
    n_features = property(lambda self: self.block.X.shape[1])
    n_responses = property(lambda self: self.block.y.shape[1])

    def summarise(self, of_block: Callable[..., S], *args: Any) -> S:
        # Short sums, merged on two levels, keep float32 right at many millions of rows.
        count = self._block_count()
        if count == 1:
            return of_block(self.block, *args)
        groups = math.isqrt(count)
        blocks = self._split(groups, -(-count // groups))
        shapes = jax.eval_shape(of_block, jax.tree.map(lambda a: a[0, 0], blocks), *args)
        empty = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), shapes)

        def merged(summarise: Callable[[Block], S], parts: Block) -> S:
            return lax.scan(lambda s, part: (s._merge(summarise(part)), None), empty, parts)[0]

        return merged(lambda group: merged(lambda block: of_block(block, *args), group), blocks)

    def reduce(self, update: Callable[..., T], carry: T, *args: Any) -> T:
        count = self._block_count()
        if count == 1:
            return update(carry, self.block, *args)
        return lax.scan(
            lambda c, block: (update(c, block, *args), None), carry, self._split(count)
        )[0]

    def total(self, of_block: Callable[..., T], *args: Any) -> T:
        count = self._block_count()
        if count == 1:
            return of_block(self.block, *args)
        parts = lax.map(lambda block: of_block(block, *args), self._split(count))
        return jax.tree.map(lambda a: a.sum(0), parts)

    def map(self, per_row: Callable[..., T], *args: Any) -> T:
        return per_row(self.block, *args)

    def whole(self) -> Block:
        return self.block

    def expanded(self, expand: Callable[..., Any], basis: Any, n_features: int) -> "TracedRows":
        return TracedRows(self.block._replace(X=expand(self.block.X, basis)))

    def _block_count(self) -> int:
        n, p = self.block.X.shape
        return -(-n // max(4096 if jax.default_backend() == "cpu" else 65536, 4 * p))

    def _split(self, *counts: int) -> Block:
        n = len(self.block.w)
        size = -(-n // math.prod(counts))
        extra = (0, size * math.prod(counts) - n)
        X, y = (jnp.pad(a, (extra, (0, 0)), mode="edge") for a in self.block[:2])
        padded = Block(X, y, jnp.pad(self.block.w, extra))
        return jax.tree.map(lambda a: a.reshape(*counts, size, *a.shape[1:]), padded)


class SummaryRows(Rows, Record):
    """Moments or a factor in place of rows."""

    summary: Any

    rereadable = False
    n_features = property(lambda self: len(self.summary._x_origin))
    n_responses = property(lambda self: len(self.summary._y_origin))

    @property
    def has_factor(self) -> bool:
        return isinstance(self.summary, Factor)

    def moments(self) -> Moments:
        return factor_moments(self.summary) if self.has_factor else self.summary

    def factor(self) -> Factor:
        if not self.has_factor:
            raise TypeError("this needs a QR factor or the rows, not moments: see gm.qr_factor")
        return self.summary

    def _no_rows(self, *_: Any) -> Any:
        kind = type(self.summary).__name__
        raise TypeError(f"this needs the rows themselves: pass X and y in place of the {kind}")

    summarise = reduce = total = map = whole = expanded = _no_rows  # type: ignore[assignment]


class TracedSummaryRows(TracedControl, SummaryRows):
    pass
