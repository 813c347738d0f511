"""What moments and QR factors share: total weight and means that survive large offsets."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from gramian._core.block import Block
from gramian._core.record import Record, Values, per_response, static
from gramian._core.schema import Schema


class Summary(Record):
    """A mergeable digest of rows. One of weight zero, such as all zeros, changes no merge.

    A mean is kept as an origin, which is one of the rows, plus an offset. Differences from the
    origin are exact where the data sit far from zero, and a constant column centres to exactly 0.
    """

    weight: Values
    count: Values
    _log_weight: Values  # summed over the rows that count; the likelihood needs it
    _x_origin: Values
    _x_offset: Values
    _y_origin: Values = per_response()
    _y_offset: Values = per_response()
    _schema: Schema | None = static(default=None)

    @property
    def x_mean(self) -> Values:
        return self._x_origin + self._x_offset

    @property
    def y_mean(self) -> Values:
        return self._y_origin + self._y_offset

    def _merge(self, other: Self) -> Self:
        raise NotImplementedError


def centre_of(block: Block) -> dict[str, Any]:
    """The fields of a ``Summary``. Negative weights make them NaN."""
    X, y, w = block
    weight = jnp.where(jnp.any(w < 0), jnp.nan, w.sum())
    share = w / jnp.where(weight == 0, 1, weight)
    heaviest = jnp.argmax(w)
    return {
        "weight": weight,
        "count": (w > 0).sum(dtype=w.dtype),
        "_log_weight": jnp.log(jnp.where(w > 0, w, 1)).sum(),
        "_x_origin": X[heaviest],
        "_x_offset": share @ (X - X[heaviest]),
        "_y_origin": y[heaviest],
        "_y_offset": share @ (y - y[heaviest]),
    }


def centred(block: Block, summary: Summary) -> Block:
    """The block less the summary's means."""
    X = (block.X - summary._x_origin) - summary._x_offset
    return Block(X, (block.y - summary._y_origin) - summary._y_offset, block.w)


def mean_shift(a: Summary, b: Summary) -> tuple[Array, Array]:
    """The means of ``b`` less those of ``a``, for X (p,) and y (k,)."""
    dx = (b._x_origin - a._x_origin) + (b._x_offset - a._x_offset)
    return dx, (b._y_origin - a._y_origin) + (b._y_offset - a._y_offset)


def merge_centres(a: Summary, b: Summary) -> tuple[dict[str, Any], Array]:
    """The merged ``Summary`` fields, and the weight that ``mean_shift`` has in the products."""
    weight = a.weight + b.weight
    where = weight.__array_namespace__().where  # NumPy's or JAX's
    total = where(weight == 0, 1, weight)
    dx, dy = mean_shift(a, b)
    # The heavier side keeps its origin: the lighter may be empty, or an outlier.
    first = a.weight >= b.weight
    pull = where(first, b.weight, -a.weight) / total
    fields = {
        "weight": weight,
        "count": a.count + b.count,
        "_log_weight": a._log_weight + b._log_weight,
        "_x_origin": where(first, a._x_origin, b._x_origin),
        "_x_offset": where(first, a._x_offset, b._x_offset) + pull * dx,
        "_y_origin": where(first, a._y_origin, b._y_origin),
        "_y_offset": where(first, a._y_offset, b._y_offset) + pull * dy,
        "_schema": a._schema,
    }
    return fields, a.weight * (b.weight / total)


def intercept_of(summary: Summary, coef: Array, fit_intercept: bool = True) -> Array:
    """The best intercept (..., k) for ``coef`` (..., p, k), or zeros."""
    if not fit_intercept:
        return jnp.zeros_like(coef.sum(-2))
    at_origin = summary._y_origin - summary._x_origin @ coef
    return at_origin + (summary._y_offset - summary._x_offset @ coef)
