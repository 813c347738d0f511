"""What moments and QR factors share: total weight and means that survive large offsets."""

from typing import Any, Protocol, Self, TypeVar

from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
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

    @property
    def _centre(self) -> "Summary":
        """The fields above, alone."""
        return Summary(**{name: getattr(self, name) for name in Summary.__dataclass_fields__})

    def _merge(self, other: Self) -> Self:
        raise NotImplementedError


class Mergeable(Protocol):
    def _merge(self, other: Self) -> Self: ...


S = TypeVar("S", bound=Mergeable)


def merge(a: S, b: S) -> S:
    return a._merge(b)


def origin_of(block: Block) -> dict[str, Any]:
    """The fields of a ``Summary`` but its offsets. Negative weights make them NaN."""
    X, y, w = block[:3]
    heaviest = xp.argmax(w)
    return {
        "weight": xp.where(xp.any(w < 0), xp.nan, w.sum())[()],
        "count": (w > 0).sum(dtype=w.dtype),
        "_log_weight": xp.log(xp.where(w > 0, w, 1)).sum(),
        "_x_origin": X[heaviest].copy(),  # a view would keep the whole block
        "_y_origin": y[heaviest].copy(),
    }


def centre_of(block: Block) -> dict[str, Any]:
    """The fields of a ``Summary``."""
    fields = origin_of(block)
    share = block.w / nonzero(fields["weight"])
    return fields | {
        "_x_offset": share @ (block.X - fields["_x_origin"]),
        "_y_offset": share @ (block.y - fields["_y_origin"]),
    }


def centred(block: Block, summary: Summary) -> Block:
    """The block less the summary's means."""
    X = (block.X - summary._x_origin) - summary._x_offset
    return block._replace(X=X, y=(block.y - summary._y_origin) - summary._y_offset)


def mean_shift(a: Summary, b: Summary) -> tuple[Array, Array]:
    """The means of ``b`` less those of ``a``, for X (p,) and y (k,)."""
    dx = (b._x_origin - a._x_origin) + (b._x_offset - a._x_offset)
    return dx, (b._y_origin - a._y_origin) + (b._y_offset - a._y_offset)


def merge_centres(a: Summary, b: Summary) -> tuple[dict[str, Any], Array]:
    """The merged ``Summary`` fields, and the weight that ``mean_shift`` has in the products."""
    weight = a.weight + b.weight
    total = nonzero(weight)
    dx, dy = mean_shift(a, b)
    # The heavier side keeps its origin: the lighter may be empty, or an outlier.
    first = a.weight >= b.weight
    share = xp.where(first, b.weight, -a.weight) / total
    fields = {
        "weight": weight,
        "count": a.count + b.count,
        "_log_weight": a._log_weight + b._log_weight,
        "_x_origin": xp.where(first, a._x_origin, b._x_origin),
        "_x_offset": xp.where(first, a._x_offset, b._x_offset) + share * dx,
        "_y_origin": xp.where(first, a._y_origin, b._y_origin),
        "_y_offset": xp.where(first, a._y_offset, b._y_offset) + share * dy,
        "_schema": a._schema,
    }
    return fields, a.weight * (b.weight / total)


def intercept_of(summary: Summary, coef: Array, fit_intercept: bool = True) -> Array:
    """The best intercept (..., k) for ``coef`` (..., p, k), or zeros."""
    if not fit_intercept:
        return xp.zeros_like(coef.sum(-2))
    at_origin = summary._y_origin - summary._x_origin @ coef
    return at_origin + (summary._y_offset - summary._x_offset @ coef)
