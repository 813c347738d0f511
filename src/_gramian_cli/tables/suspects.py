"""Cells that read as numbers and may not be data: a totals row, and codes for missing values."""

from collections.abc import Sequence

import numpy as np

from _gramian_cli.tables.meaning import Field
from _gramian_cli.tables.scan import TOTAL, Chunk
from _gramian_cli.tables.source import Source, as_text, tidy, where
from gramian._for_command import listing, show


class Totals:
    """Follows one file, to see whether its last row is the sum of the others."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._numeric = np.array([not field.categorical for field in fields])
        self._sum = self._last = np.zeros(len(fields))
        self._row = 0

    def add(self, chunk: Chunk) -> None:
        values, blank = chunk.values, chunk.blank
        with np.errstate(over="ignore", invalid="ignore"):
            self._sum = self._sum + (np.sum if blank is None else np.nansum)(values, axis=0)
        for row in [len(values) - 1] if blank is None else np.flatnonzero(~blank)[-1:]:
            self._last, self._row, self._chunk = values[row], chunk.start + int(row), chunk

    def check(self, source: Source, impute: bool) -> list[str]:
        """Refuse a totals row that says it is one. One that only adds up may be chance."""
        # The tolerance allows for cells that were rounded for display after they were added.
        sums = np.isclose(self._last, self._sum / 2, rtol=1e-4, atol=0) & (self._last != 0)
        sums, place = sums[self._numeric], where(source.path, self._row)
        if (np.isnan(self._last).any() and not impute) or self._row < 2 or not sums.any():
            return []
        row = self._row - self._chunk.start
        texts = (tidy(as_text(column)[row].as_py() or "") for column in self._chunk.cells.values())
        if mark := next(filter(TOTAL.fullmatch, texts), None):
            fault = f"the row marked {show(mark)} is the sum of the rows above it, not data"
            raise ValueError(f"{place}: {fault}. Delete it.")
        if source.separator is None or self._row < 5 or 2 * sums.sum() <= len(sums):
            return []
        return [f"{place} is the sum of the rows above it, and was used. Is it a totals row?"]


def missing_codes(sample: np.ndarray, fields: Sequence[Field]) -> list[str]:
    """A notice for each value that fills much of some columns, far outside their other values."""
    columns: dict[float, list[str]] = {}
    for values, field in zip(sample[:: 1 + len(sample) // 2_000].T, fields, strict=True):
        found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        for end, rest in ((0, found[1:]), (-1, found[:-1])) if len(found) > 3 else ():
            code, gap = found[end], abs(rest[end] - found[end])
            far = (gap > np.ptp(rest) and not -9 < code < 99) or code <= -9 < 0 <= rest[0]
            if far and not field.categorical and counts[end] >= max(2, 0.02 * counts.sum()):
                columns.setdefault(code, []).append(field.name)
    return [
        f"{code:.15g} fills much of {listing(names, 5)}, far from the other values, and was "
        f"fitted as a number. If it stands for a missing value, pass --missing={code:.15g}."
        for code, names in list(columns.items())[:5]
    ]
