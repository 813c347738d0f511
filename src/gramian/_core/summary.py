"""What moments and QR factors share: total weight and means that survive large offsets."""

from typing import Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.double import Double, exact_sum
from gramian._core.magnitude import nonzero
from gramian._core.record import Record, Values, per_response, static
from gramian._core.schema import Schema


class Summary(Record):
    """A mergeable digest of rows. One of weight zero, such as all zeros, changes no merge.

    A mean is kept in two floats: the origin is its rounded value, and the offset what rounding
    left. Differences from the origin are exact where the data sit far from zero, and a constant
    column centres to exactly 0.
    """

    weight: Values
    count: Values
    _log_weight: Values  # summed over the rows that count; the likelihood needs it
    _x_origin: Values
    _x_offset: Values
    _y_origin: Values = per_response()
    _y_offset: Values = per_response()
    _schema: Schema | None = static(default=None)

    def scaled(self, factor: ArrayLike) -> Self:
        """As if every row's weight had been multiplied by ``factor``: below 1, it forgets.

        A stack takes one factor, or one for each of its members.
        """
        traced = isinstance(factor, jax.core.Tracer)
        if not traced and not (np.isfinite(factor) & (np.asarray(factor) >= 0)).all():
            raise ValueError(f"factor must be finite and non-negative, not {factor}")
        ops = jnp if traced or isinstance(self.weight, jax.Array) else np
        by = ops.asarray(factor).astype(ops.asarray(self.weight).dtype)
        if by.shape not in ((), np.shape(self.weight)):
            raise ValueError(f"factor must be one number for each summary, not of shape {by.shape}")
        by, kept = ops.where(by >= 0, by, np.nan), (by > 0).astype(by.dtype)

        def grown(name: str, power: float) -> Values:
            value = getattr(self, name)
            return value * by.reshape(by.shape + (1,) * (np.ndim(value) - by.ndim)) ** power

        return self._replace(
            weight=self.weight * by,
            count=self.count * kept,
            _log_weight=kept * (self._log_weight + self.count * ops.log(by + (1 - kept))),
            **{name: grown(name, power) for name, power in self._powers().items()},
        )

    @property
    def x_mean(self) -> Values:
        return self._x_origin + self._x_offset

    @property
    def y_mean(self) -> Values:
        return self._y_origin + self._y_offset

    @property
    def _centre(self) -> "Summary":
        """The fields above, alone."""
        return Summary(**{name: getattr(self, name) for name in Summary.__dataclass_fields__})

    def _powers(self) -> dict[str, float]:
        """That of the weights with which each further field grows."""
        raise NotImplementedError

    def _merge(self, other: Self) -> Self:
        raise NotImplementedError


class Mergeable(Protocol):
    def _merge(self, other: Self) -> Self: ...


S = TypeVar("S", bound=Mergeable)


def merge(a: S, b: S) -> S:
    return a._merge(b)


def merged_stack(stack: S) -> S:
    """Of the summaries along the first axis."""
    empty = jax.tree.map(lambda leaf: xp.zeros_like(leaf, shape=leaf.shape[1:]), stack)
    return backend.scan(lambda total, part: (total._merge(part), None), empty, stack)[0]


def is_unit(w: Array) -> bool:
    """Whether the weights are known to be all 1, which spares a small fit much of its work."""
    return backend.host and not np.count_nonzero(w != 1)


def weights_of(w: Array) -> tuple[Array, Array, Array]:
    """A summary's ``weight``, ``count`` and ``_log_weight``. A negative weight makes it NaN."""
    if is_unit(w):
        return (count := w.sum()), count, 0 * count
    weight = xp.where(xp.any(w < 0), xp.nan, w.sum())[()]
    return weight, (w > 0).sum(dtype=w.dtype), xp.log(xp.where(w > 0, w, 1)).sum()


def summary_of(weights: tuple[Array, Array, Array], x_mean: Double, y_mean: Double) -> Summary:
    return Summary(
        weight=weights[0],
        count=weights[1],
        _log_weight=weights[2],
        _x_origin=x_mean.hi,
        _x_offset=x_mean.lo,
        _y_origin=y_mean.hi,
        _y_offset=y_mean.lo,
    )


def heaviest_row(block: Block) -> tuple[Array, Array]:
    """Its x and y, or zeros if no row counts. A constant column differs from it by exactly 0."""
    at = block.w.argmax()
    counts = block.w[at] > 0
    return xp.where(counts, block.X[at], 0), xp.where(counts, block.y[at], 0)


def centre_of(block: Block) -> Summary:
    weights, (x, y) = weights_of(block.w), heaviest_row(block)
    share = block.w / nonzero(weights[0])
    x_rest, y_rest = (backend.weighted_sum(share, part) for part in (block.X - x, block.y - y))
    return summary_of(weights, exact_sum(x, x_rest), exact_sum(y, y_rest))


def centred(block: Block, summary: Summary) -> Block:
    """The block less the summary's means."""
    X = (block.X - summary._x_origin) - summary._x_offset
    return block._replace(X=X, y=(block.y - summary._y_origin) - summary._y_offset)


def mean_shift(a: Summary, b: Summary) -> tuple[Array, Array]:
    """The means of ``b`` less those of ``a``, for X (p,) and y (k,)."""
    dx = (b._x_origin - a._x_origin) + (b._x_offset - a._x_offset)
    return dx, (b._y_origin - a._y_origin) + (b._y_offset - a._y_offset)


def merge_centres(a: Summary, b: Summary) -> tuple[Summary, Array]:
    """The merged summary, and the weight that ``mean_shift`` has in the products."""
    weights = a.weight + b.weight, a.count + b.count, a._log_weight + b._log_weight
    total = nonzero(weights[0])
    dx, dy = mean_shift(a, b)
    # From the heavier side's mean: the lighter may be empty, or an outlier.
    first = a.weight >= b.weight
    share = xp.where(first, b.weight, -a.weight) / total
    x, x_rest = xp.where(first, a._x_origin, b._x_origin), xp.where(first, a._x_offset, b._x_offset)
    y, y_rest = xp.where(first, a._y_origin, b._y_origin), xp.where(first, a._y_offset, b._y_offset)
    means = exact_sum(x, x_rest + share * dx), exact_sum(y, y_rest + share * dy)
    return summary_of(weights, *means)._replace(_schema=a._schema), a.weight * (b.weight / total)


def intercept_of(summary: Summary, coef: Array, fit_intercept: bool = True) -> Array:
    """The best intercept (..., k) for ``coef`` (..., p, k), or zeros."""
    if not fit_intercept:
        return xp.zeros_like(coef.sum(-2))
    at_origin = summary._y_origin - summary._x_origin @ coef
    return at_origin + (summary._y_offset - summary._x_offset @ coef)
