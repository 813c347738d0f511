"""Sparse rows inside descent's kernels: lists of entries, in a few fixed lengths."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.record import Record, static
from gramian._core.rows import Rows, T
from gramian._solvers.descent.models import LinearModel, Model
from gramian._solvers.descent.row_batches import shares


class Packed(Record):
    """The ``height`` rows of z: ``values`` at ``rows`` and ``columns``, less ``shift`` (p,)."""

    rows: Array
    columns: Array
    values: Array
    shift: Array
    height: int = static()
    transposed: bool = static(default=False)

    T = property(lambda self: self._replace(transposed=not self.transposed))

    def __matmul__(self, other: Array) -> Array:
        if self.transposed:
            terms = self.values[:, None] * other[self.rows]
            return (-jnp.outer(self.shift, other.sum(0))).at[self.columns].add(terms)
        terms = self.values[:, None] * other[self.columns]
        return jax.ops.segment_sum(terms, self.rows, self.height) - self.shift @ other


class PackedBatches(NamedTuple):
    """But for the shift, each leaf has the steps on its first axis."""

    rows: Block

    def apply(self, i: Array | int, model: Model, function: Callable[[Block], T]) -> T:
        X, y, w = self.rows[:3]
        own = X._replace(rows=X.rows[i], columns=X.columns[i], values=X.values[i])
        return function(Block(own, y[i], w[i]))


def packs(rows: Rows, model: Model) -> bool:
    """A user's own loss is promised an array, and few features are quicker as one."""
    many = rows.stored is not None and rows.n_features > limits.NARROW
    return many and isinstance(model, LinearModel)


def packed_batches(block: Block, model: Model, steps: int, size: int) -> PackedBatches:
    """As ``RowBatches.of``, from a block whose X is a ``SparseMatrix``."""
    Z, y, w, *_ = model.prepared(block._replace(X=block.X.balanced(block.w)))
    entries = Z.unsplit().tocoo()
    step, row = np.divmod(entries.row, size)
    counts = np.bincount(step, minlength=steps)
    # Lengths are powers of two, so that few are compiled.
    used = np.arange(1 << int(counts.max()).bit_length()) < counts[:, None]

    def listed(part: np.ndarray, dtype: type) -> Array:
        return backend.put(xp.zeros(used.shape, dtype), used, part, reuse=True)

    rows, columns = listed(row, np.int32), listed(entries.col, np.int32)
    X = Packed(
        rows=rows, columns=columns, values=listed(entries.data, float), shift=Z.shift, height=size
    )
    extra = 0, steps * size - len(w)
    y, w = np.pad(y, (extra, (0, 0)), "edge"), np.pad(w, extra)
    return PackedBatches(
        Block(X, y.reshape(steps, size, -1), shares(xp.reshape(w, (-1, size)), model))
    )
