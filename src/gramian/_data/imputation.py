"""What stands in for a missing cell: its column's mean, or the mean of its indicators."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gramian._core import limits
from gramian._core.schema import Column, Schema


def with_fills(schema: Schema, batches: Iterable[tuple[np.ndarray, np.ndarray | None]]) -> Schema:
    """The schema, imputing from these rows: pairs of coded values and any weights."""
    means = [_Mean(column) for column in schema.columns]
    for values, weights in batches:
        for j, mean in enumerate(means):
            mean.add(values[:, j], weights)
    return replace(schema, columns=tuple(mean.column() for mean in means))


def with_fill(column: Column, values: np.ndarray, weights: np.ndarray | None) -> Column:
    return with_fills(Schema((column,)), [(values[:, None], weights)]).columns[0]


def too_rare(gaps: int, rows: int) -> bool:
    """Whether a level of so few gaps would only fit those rows, or separate them from a class."""
    return gaps < min(limits.MIN_GAPS, limits.MIN_GAP_SHARE * rows)


class _Mean:
    """It is taken about the first value, so that a constant column stays constant to the bit."""

    def __init__(self, column: Column) -> None:
        self.of, self.sums = column, np.zeros(len(column.levels or "1"))
        self.origin = self.weight = 0.0

    def add(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        weights = np.ones(len(values)) if weights is None else weights
        known = np.isfinite(values) & (weights > 0)
        x, w = values[known], weights[known]
        if self.of.levels:
            self.sums += np.bincount(x.astype(int), w, len(self.sums))
            self.weight = self.sums.sum()
        elif len(x):
            self.origin = self.origin if self.weight else x[0]
            self.sums += w @ (x - self.origin)
            self.weight += w.sum()

    def column(self) -> Column:
        fill = self.origin + self.sums / (self.weight or 1)
        return replace(self.of, fill=tuple(fill.tolist()))
