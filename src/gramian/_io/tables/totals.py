"""A spreadsheet's totals row, which as data would be the fit's most influential point."""

import re
from collections.abc import Sequence

import numpy as np

from gramian._data.encoding import show
from gramian._io.tables.meaning import Field
from gramian._io.tables.scan import Chunk
from gramian._io.tables.source import Source, tidy

_LABEL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


class Totals:
    """Follows one file, to see whether its last row is the sum of the others."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._numeric = np.array([not field.categorical for field in fields])
        self._sum = self._last = np.zeros(self._numeric.sum())
        self._row = 0
        self._used = False

    def add(self, chunk: Chunk) -> None:
        if len(rows := np.flatnonzero(~chunk.blank)):
            with np.errstate(over="ignore", invalid="ignore"):
                self._sum = self._sum + np.nansum(chunk.values[:, self._numeric], axis=0)
            self._last = chunk.values[rows[-1], self._numeric]
            self._used = not np.isnan(chunk.values[rows[-1]]).any()
            self._row = chunk.start + int(rows[-1])

    def check(self, source: Source) -> list[str]:
        """Refuse a totals row that says it is one. One that only adds up may be chance."""
        # The tolerance allows for cells that were rounded for display after they were added.
        sums = np.isclose(self._last, self._sum / 2, rtol=1e-4, atol=0) & (self._last != 0)
        if not self._used or self._row < 2 or not sums.any():
            return []
        [cells] = source.cells(1, skip=self._row)
        for cell in map(tidy, filter(None, cells)):
            if _LABEL.fullmatch(cell):
                raise ValueError(
                    f"{source.where(self._row)}: the row marked {show(cell)} is the sum of the "
                    "rows above it, not data. Delete it."
                )
        if source.separator is None or self._row < 5 or 2 * sums.sum() <= len(sums):
            return []
        return [
            f"{source.where(self._row)} is the sum of the rows above it, and was used. "
            "Delete it if it is a totals row."
        ]
