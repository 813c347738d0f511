"""The area under the ROC curve, from a ranking of the rows that merges."""

from typing import NamedTuple, Self

from jax import Array

from gramian._core.backend import backend, xp

#: A ranking is exact up to so many scores of all models and classes, and always for so many rows.
#: Past that it pools neighbours, and its memory stops growing.
_EXACT_SCORES, _EXACT_ROWS = 2**21, 2**16


class Ranking(NamedTuple):
    """Parts (..., classes, rows, 3): a row's score, and its weight in the class and outside it."""

    parts: tuple[Array, ...]

    @classmethod
    def of(cls, scores: Array, y: Array, w: Array) -> Self:
        """From ``scores`` (..., n, classes), and each row's share of each class."""
        columns = xp.broadcast_arrays(xp.nan_to_num(scores), w[:, None] * y, w[:, None] * (1 - y))
        return cls((xp.stack(columns, -1).swapaxes(-2, -3),))

    def merged(self, other: "Ranking") -> "Ranking":
        parts = self.parts + other.parts
        most = max(_EXACT_SCORES // parts[0][..., 0, 0].size, _EXACT_ROWS)
        if sum(part.shape[-2] for part in parts) <= most:
            return Ranking(parts)
        return Ranking((_pooled(_sorted(parts), most // 8),))

    def area(self) -> Array:
        """Each class against the rest, averaged over those that the rows tell anything about."""
        table = _sorted(self.parts)
        ordered, pairs = backend.map(_pairs, table.reshape(-1, *table.shape[-2:]))
        ordered, pairs = (values.reshape(table.shape[:-2]) for values in (ordered, pairs))
        areas, known = ordered / xp.where(pairs > 0, pairs, 1), (pairs > 0).sum(-1, pairs.dtype)
        return xp.where(known > 0, areas.sum(-1) / xp.maximum(known, 1), xp.nan)


def _sorted(parts: tuple[Array, ...]) -> Array:
    table = xp.concatenate(parts, -2)
    return xp.take_along_axis(table, xp.argsort(table[..., :1], -2), -2)


def _pooled(table: Array, count: int) -> Array:
    """Runs of neighbours as one row, with the score of one of them, so that ties stay ties."""
    n = table.shape[-2]
    starts = xp.arange(count) * n // count
    middles = table[..., starts + n // count // 2, :1]
    return xp.concatenate([middles, xp.add.reduceat(table[..., 1:], starts, axis=-2)], -1)


def _pairs(table: Array) -> tuple[Array, Array]:
    """The weight of the pairs that are in the right order, a tie as half; and that of all."""
    scores, inside, outside = table.T
    below = xp.concatenate([0 * outside[:1], outside.cumsum()])
    low, high = (below[xp.searchsorted(scores, scores, side)] for side in ("left", "right"))
    return inside @ (low + high) / 2, inside.sum() * below[-1]
