"""One pass over host rows, for the moments or the QR factor of each part."""

from typing import Any, NamedTuple

import numpy as np

from gramian._core.basis import Basis
from gramian._data.blocks import sparse_size
from gramian._data.host import ArrayRows, HostRows
from gramian._selection.folds import Folds


class Tally(NamedTuple):
    """The summary of each part that has been met, and the number of rows: all, and weighty."""

    summaries: dict[int, Any]
    rows: int
    counted: int

    def merge(self, other: "Tally") -> "Tally":
        summaries = dict(self.summaries)
        for part, summary in other.summaries.items():
            summaries[part] = summaries[part]._merge(summary) if part in summaries else summary
        return Tally(summaries, self.rows + other.rows, self.counted + other.counted)

    def complete(self, folds: Folds) -> list[Any]:
        """The summaries in order, once a stream has shown what it holds."""
        folds.check_stream(self.rows, self.counted)
        if sum(float(summary.weight) > 0 for summary in self.summaries.values()) < folds.parts:
            raise ValueError(
                "one of the folds has no rows of positive weight: merge it with another"
            )
        return [self.summaries[part] for part in range(folds.parts)]


def by_part(rows: ArrayRows, ids: np.ndarray, basis: Basis | None, factors: bool) -> dict[int, Any]:
    """Rows of part −1 are left out."""
    order = np.argsort(ids.astype(np.int16), kind="stable")  # a radix sort
    summaries = {}
    for index in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        if (part := int(ids[index[0]])) >= 0:
            own = rows.subset(index) if basis is None else basis.expanded(rows.subset(index))
            summaries[part] = own.factor() if factors else own.moments()
    return summaries


def tally(
    rows: HostRows, folds: Folds, basis: Basis | None, factors: bool, row: int = 0, rank: int = 0
) -> Tally:
    """``row`` and ``rank`` are as for ``Folds.deal``."""
    # A piece gives each part one whole block, if that takes no more than 64 MB.
    width = rows.n_features + rows.n_responses
    size = folds.parts * (2048 if folds.parts * 2048 * width <= 2**23 else 512)
    total, pieces = Tally({}, 0, 0), rows.pieces(min(size, max(2**24 // width, 512)))
    if rows.stored is not None and basis is None and not factors:
        pieces = rows.sparse_pieces(sparse_size(None, rows.stored, folds.parts * width**2))
    for piece in pieces:
        counts = piece.w > 0
        ids = folds.deal(counts, row + total.rows, rank + total.counted)
        found = by_part(ArrayRows.of(piece), ids, basis, factors)
        total = total.merge(Tally(found, len(counts), int(counts.sum())))
    return total
