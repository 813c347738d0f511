"""Training and test sets whose features learn from the training rows alone."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gramian._core.rows import Rows
from gramian._data.coded import Batch, CodedBatches, CodedRows
from gramian._data.encoding import Coded
from gramian._data.host import ArrayRows
from gramian._selection.folds import Folds
from gramian._selection.splits import Split


def imputes(rows: Rows) -> bool:
    coded = rows.source if isinstance(rows, CodedRows) else getattr(rows, "X", None)
    return isinstance(coded, Coded | CodedBatches) and coded.schema.imputes


def learns(rows: Rows) -> bool:
    """Whether the features depend on which rows train: by imputation, or by a formula's knots."""
    return (
        rows.X.learns
        if isinstance(rows, ArrayRows) and isinstance(rows.X, Coded)
        else imputes(rows)
    )


def refilled(rows: ArrayRows, trains: np.ndarray) -> ArrayRows:
    """All the rows, whose features have learnt from those that ``trains`` marks."""
    weights = trains * (1.0 if rows.weights is None else rows.weights)
    return rows.replaced(X=rows.X.refilled(weights))


def split_batches(source: CodedBatches, folds: Folds, split: Split) -> list[CodedBatches]:
    """The training rows and the test rows. If the source imputes, both do from the first."""

    def part(chosen: Callable[[np.ndarray], np.ndarray]) -> Iterator[Batch]:
        row = rank = 0
        for batch in source.batches():
            counts = batch[2] > 0 if batch[2:] else np.ones(len(batch[1]), bool)
            if (mask := chosen(folds.deal(counts, row, rank)) & counts).any():
                yield tuple(array[mask] for array in batch)
            row, rank = row + len(counts), rank + int(counts.sum())

    train = replace(source, batches=lambda: part(split.trains))
    train = train.imputing() if source.schema.imputes else train
    return [train, replace(train, batches=lambda: part(lambda ids: ids == split.held))]
