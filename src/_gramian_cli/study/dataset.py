"""The table under study: all its rows for what moments can do, and a sample for the rest."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import gramian as gm
from gramian._core import limits
from gramian._data.dataset import Dataset
from gramian._io.tables.table import Table


class Arrays(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None


@dataclass
class StudyData:
    table: Table
    #: The file as the user named it, or None for the diabetes data.
    file: str | None
    #: The rows ``[::step]``.
    sample: Arrays
    step: int
    moments: gm.Moments
    #: Least squares on all rows, and its MSE there.
    exact: Any
    floor: float

    @property
    def features(self) -> tuple[str, ...]:
        return self.table.schema.features

    @property
    def variance(self) -> float:
        return float(self.moments.yy / self.moments.weight)

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.diag(self.moments.xx) / self.moments.weight)


def check_table(table: Table) -> None:
    if table.rows_used < limits.MIN_STUDY_ROWS:
        raise ValueError(
            f"A study needs {limits.MIN_STUDY_ROWS} rows to hold some out, and there are "
            f"{table.rows_used}. gramian fit takes any number."
        )
    if (width := len(table.schema.features)) > limits.MAX_STUDY_FEATURES:
        raise ValueError(
            f"A study takes at most {limits.MAX_STUDY_FEATURES:,} features, and there are "
            f"{width:,}. Choose some with --columns or --exclude, or run gramian fit --model lasso."
        )


def study_data(table: Table, file: str | None, data: Dataset) -> StudyData:
    moments = gm.moments(data)
    if moments.yy == 0:
        raise ValueError(
            f"Column {table.schema.target!r} is constant: there is nothing to predict."
        )
    if moments.count < limits.MIN_STUDY_ROWS:
        raise ValueError(f"A study needs {limits.MIN_STUDY_ROWS} rows of positive weight.")
    exact = gm.ols(data)
    step = _step(table.rows_used, len(table.schema.features))
    sample = _every(table, step)
    return StudyData(table, file, sample, step, moments, exact, float(gm.mse(exact, data)))


def _step(rows: int, width: int) -> int:
    """A prime, so that it seldom keeps time with a cycle in the rows."""
    fewest, most = limits.SAMPLE_ROWS
    least = -(-rows // min(most, max(fewest, limits.SAMPLE_VALUES // width)))
    return next(
        step
        for step in itertools.count(least)
        if all(step % factor for factor in range(2, math.isqrt(step) + 1))
    )


def _every(table: Table, step: int) -> Arrays:
    parts, seen = [], 0
    for batch in table:
        parts.append([part[-seen % step :: step].copy() for part in batch])
        seen += len(batch[1])
    return Arrays(*map(np.concatenate, zip(*parts, strict=True)))
