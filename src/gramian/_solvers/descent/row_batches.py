"""Dense rows inside descent's kernels, a batch at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.rows import T
from gramian._solvers.descent.inline import entry, window
from gramian._solvers.descent.models import Model


class RowBatches(NamedTuple):
    """The weights are (steps, batch size), and each is its row's share of the step.

    X and y keep their rows on one axis: XLA would copy them to give them another.
    """

    rows: Block

    @staticmethod
    def of(block: Block, model: Model, size: int) -> "RowBatches":
        """From rows in order, and then padding."""
        return RowBatches(block._replace(w=shares(block.w.reshape(-1, size), model)))

    def apply(self, i: Array, model: Model, function: Callable[[Block], T]) -> T:
        return function(self._part(i, 0, entry(self.rows.w, i), model))

    def summed(
        self, i: Array, model: Model, function: Callable[[Block], T], zero: T, most: int
    ) -> T:
        """``apply`` for a weighted sum over rows, in equal tiles of at ``most`` so many."""
        size = self.rows.w.shape[1]
        count = -(-size // most)
        if count == 1:
            return self.apply(i, model, function)
        height, weights = -(-size // count), entry(self.rows.w, i)

        def add(tile: Array, total: T) -> T:
            first = tile * height
            w = window(weights, first, height)
            if size % height:  # The last reaches back, and the rows that it repeats have no weight.
                first = jnp.minimum(first, size - height)
                w = w * (first + jnp.arange(height) >= tile * height)
            return jax.tree.map(jnp.add, total, function(self._part(i, first, w, model)))

        return lax.fori_loop(0, count, add, zero)

    def _part(self, i: Array, first: Array | int, w: Array, model: Model) -> Block:
        X, y = (window(part, i * self.rows.w.shape[1] + first, len(w)) for part in self.rows[:2])
        return model.prepared(Block(X, y, w))


def shares(w: Array, model: Model) -> Array:
    """Of its step, for each weight of (steps, batch size).

    Weights are relative to the mean over all rows. Relative to the batch's own, they would bias the
    gradient, and do nothing at all in a batch of one.
    """
    counts = (w > 0).sum(1, dtype=w.dtype, keepdims=True)
    return w / (model.mean_weight * counts.clip(1))
