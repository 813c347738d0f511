"""What stands in for a missing cell: its column's mean, or the mean of its indicators."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gramian._core import limits
from gramian._core.schema import Schema


def in_pieces(
    values: Any, weights: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Coded values in memory, as ``with_fills`` takes them."""
    size = max(1, limits.BATCH_VALUES // max(1, values[:1].shape[1]))
    for rows in (slice(start, start + size) for start in range(0, len(values), size)):
        yield np.asarray(values[rows], np.float64), None if weights is None else weights[rows]


def with_fills(schema: Schema, batches: Iterable[tuple[np.ndarray, np.ndarray | None]]) -> Schema:
    """The schema, imputing from these rows: pairs of coded values and any weights."""
    sums = [np.zeros(len(column.levels or "1")) for column in schema.columns]
    totals = np.zeros(len(sums))
    for values, weights in batches:
        for j, column in enumerate(schema.columns):
            known = np.isfinite(values[:, j])
            x = values[known, j]
            w = np.ones(len(x)) if weights is None else weights[known]
            sums[j] += np.bincount(x.astype(int), w, len(sums[j])) if column.levels else w @ x
            totals[j] += w.sum()
    fills = (
        tuple((part / (total or 1)).tolist()) for part, total in zip(sums, totals, strict=True)
    )
    columns = (replace(c, fill=fill) for c, fill in zip(schema.columns, fills, strict=True))
    return replace(schema, columns=tuple(columns))
