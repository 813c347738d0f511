"""The rows that a model is fitted to, and the column among them that gives the answer away."""

import itertools
from collections.abc import Iterable

import numpy as np

from gramian._core.backend import backend
from gramian._data.dataset import Dataset
from gramian._data.host import ArrayRows
from gramian._data.parse import parse_data
from gramian._data.warn import warn
from gramian._models.options.models import schema_of
from gramian._models.options.types import Data
from gramian._solvers.ols.direct import Solution


def parse_training(
    X: Data,
    y: Data,
    weights: Data,
    fit_intercept: bool,
    start: object = None,
    *,
    aside: Iterable[object] = (),
) -> Dataset:
    """A model to ``start`` from sets the encoding, if it has one."""
    data = parse_data(
        X, y, weights, schema_of(start), fit_intercept=bool(fit_intercept), aside=aside
    )
    if data is not X:
        warn_of_leak(data)
    return data


def warn_of_leak(data: Dataset, solution: Solution | None = None) -> None:
    # A line through the points (x, x) is an example rather than a mistake.
    if (data.schema or data.rows.n_features > 1) and (column := leaked(data, solution)):
        warn(f"column {column} equals the target, so the fit learns nothing: leave it out of X")


def leaked(data: Dataset, solution: Solution | None = None) -> str | None:
    """The label of a feature that equals a response which varies.

    Rows in memory are compared. Others are not read again for this, and need a ``solution``.
    """
    if not backend.host:
        return None
    if isinstance(data.rows, ArrayRows):
        pairs = _equal_columns(data.rows)
    elif solution is not None:
        centre, rounding = solution.centre, 1e-6 * solution.spread
        exact = (solution.misfit < rounding) & (abs(solution.coef.hi - 1) < 1e-6)
        pairs = np.argwhere(exact & (abs(centre.x_mean[:, None] - centre.y_mean) < rounding))
    else:
        return None
    return data.label(int(pairs[0, 0])) if len(pairs) else None


def _equal_columns(rows: ArrayRows) -> np.ndarray:
    """(feature, response) pairs. The first few rows nearly always settle it."""
    head = next(rows.pieces(8, check=False))
    if not (same := head.X[0, :, None] == head.y[0]).any():
        return np.empty((0, 2))
    pairs = np.argwhere(same)
    for X, y, *_ in itertools.chain([head], rows.pieces(rows.block_size, check=False)):
        pairs = pairs[(X[:, pairs[:, 0]] == y[:, pairs[:, 1]]).all(0)]
        if not len(pairs):
            return pairs
    return pairs[(rows.y != rows.y[0]).any(0)[pairs[:, 1]]]
