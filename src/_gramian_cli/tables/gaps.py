"""Missing cells: their counts in a message, and text too rare to be a level of its own."""

from collections.abc import Iterable, Mapping

import numpy as np

from _gramian_cli import limits
from _gramian_cli.tables.layout import Layout
from _gramian_cli.tables.meaning import TargetKind
from gramian._for_command import MISSING_LEVEL, Batch, show, too_rare


def tally(counts: Mapping[str, int], most: int = 5) -> str:
    """The columns with the largest counts, and how many others there are."""
    names = sorted(counts, key=counts.__getitem__, reverse=True)
    rest = f" and {len(names) - most:,} more columns" if len(names) > most else ""
    return ", ".join(f"{show(name)} ({counts[name]:,})" for name in names[:most]) + rest


def rare_gaps(layout: Layout, kind: TargetKind, batches: Iterable[Batch]) -> dict[int, int]:
    """The columns whose gaps are to take their commonest level, and that level.

    A level that lacks a class, or has no count above zero, would have an infinite coefficient.
    """
    sizes = {
        j: len(column.levels)
        for j, column in enumerate(layout.schema.columns)
        if column.levels and column.levels[1:] and column.levels[-1] == MISSING_LEVEL
    }
    counts = {j: np.zeros(size, int) for j, size in sizes.items()}
    outcomes = dict.fromkeys(sizes, np.zeros(1, int))
    for values, y, *_ in batches if sizes else ():
        for j, size in sizes.items():
            counts[j] += np.bincount(values[:, j].astype(np.intp), minlength=size)
            outcomes[j] = outcomes[j] + _outcomes(y[values[:, j] == size - 1], layout, kind)
    return {
        j: int(found[:-1].argmax())
        for j, found in counts.items()
        if 2 * found[-1] < found.sum()
        and (too_rare(found[-1], found.sum()) or outcomes[j].min() < limits.MIN_GAPS_OF_CLASS)
    }


def _outcomes(y: np.ndarray, layout: Layout, kind: TargetKind) -> np.ndarray:
    """How many rows have each kind of outcome that a level needs."""
    if layout.classes:
        return np.bincount(y.astype(np.intp), minlength=len(layout.classes))
    if kind == "two classes":
        return np.array([(y < 1).sum(), (y > 0).sum()])
    return np.array([(y > 0).sum() if kind == "counts" else limits.MIN_GAPS_OF_CLASS])
