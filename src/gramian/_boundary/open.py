"""The one way in: from whatever users pass as X, y and weights to ``Data``."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian._boundary.batches import BatchReader
from gramian._boundary.data import Data
from gramian._boundary.kinds import column_names, is_dask, is_stream
from gramian._boundary.levels import aligned
from gramian._boundary.memory import open_memory
from gramian._boundary.side import Side, side_of
from gramian._boundary.streams import open_stream
from gramian._core.record import add_response_axis
from gramian._core.schema import Schema
from gramian._core.summary import Summary
from gramian._core.traced import SummaryRows, TracedSummaryRows


def shifted(X: Any, y: Any, *main: Any) -> tuple[Any, ...]:
    """``(y, *main)``, moved along where X holds its own response, as in ``ridge(m, 0.1)``.

    The main parameters default to None.
    """
    if y is None or not (isinstance(X, Summary | Data) or (is_stream(X) and not column_names(y))):
        return (y, *main)
    free = next((i for i, value in enumerate(main) if value is None), None)
    if free is None:
        return (y, *main)
    return (None, y, *main[:free], *main[free + 1 :])


@contextlib.contextmanager
def open_data(
    X: Any, y: Any, weights: Any = None, *others: Any, schema: Schema | None = None
) -> Iterator[Data]:
    """Rows to fit or to score. ``others`` are the arguments that might hold a tracer.

    With a model's ``schema``, a frame's columns are matched to it by name.
    """
    if isinstance(X, Data):
        yield X  # its opener's scope is still in force
        return
    with _side(X, y, weights, *others) as side:
        if isinstance(X, Summary):
            yield _open_summary(side, X, y, weights, schema)
            return
        if y is None and not is_stream(X):
            raise TypeError(
                "y is missing: pass X and y, a frame and a column's name, or moments or batches "
                "in place of both"
            )
        data = _open_rows(side, X, y, weights, schema, responses=True)
        if data.rows.n_rows == 0:
            raise ValueError("X has no rows")
        for name, count in (("X", data.rows.n_features), ("y", data.rows.n_responses)):
            if count == 0:
                raise ValueError(f"{name} has no columns")
        weights = getattr(data.rows, "weights", None)
        if weights is not None and not weights.any():
            raise ValueError("weights are all zero, which leaves no rows")
        yield data


@contextlib.contextmanager
def open_features(
    X: Any, *others: Any, schema: Schema | None = None, width: int | None = None
) -> Iterator[Data]:
    """Rows without a response, for a model with this ``schema`` that takes ``width`` columns."""
    with _side(X, *others) as side:
        if isinstance(X, Summary):
            raise TypeError(f"this needs the rows themselves: pass X, not {type(X).__name__}")
        data = _open_rows(side, X, None, None, schema, responses=False)
        if width is not None:
            check_columns(data, width)
        yield data


def check_columns(data: Data, width: int) -> None:
    if data.rows.n_features != width:
        hint = " A 1-D X is one feature: pass one row as X[None]." * (data.rows.n_features == 1)
        raise ValueError(
            f"X has {data.rows.n_features} features but the model takes {width}.{hint}"
        )


def _side(X: Any, *others: Any) -> contextlib.AbstractContextManager[Side]:
    # A stream is read on the host, also where its batches are JAX arrays.
    return side_of(None if is_stream(X) else X, *others)


def _open_rows(
    side: Side, X: Any, y: Any, weights: Any, schema: Schema | None, *, responses: bool
) -> Data:
    if not (is_dask(X) or is_stream(X)):
        opened = open_memory(side, X, y, weights, schema)
    elif not side.host:
        raise TypeError("rows that are not in memory cannot be traced: pass their gm.moments")
    elif is_dask(X):
        from gramian._boundary.cluster import open_cluster

        opened = open_cluster(X, y, weights, responses, schema)
    else:
        opened = open_stream(X, BatchReader(y, weights, responses, schema))
    return Data(side.host, side.dtype, *opened)


def _open_summary(side: Side, summary: Summary, y: Any, weights: Any, model: Schema | None) -> Data:
    kind = type(summary).__name__
    if y is not None or weights is not None:
        raise TypeError(f"{kind} already holds y and the weights: do not pass them again")
    if np.ndim(summary.weight):
        raise ValueError(f"this is a stack of {kind}: use jax.vmap to fit each one")
    if side.host and not summary.weight > 0:
        raise ValueError(f"this {kind} holds no rows of positive weight")
    vector, schema = np.ndim(summary._y_origin) == 0, summary._schema
    summary = side.enter(summary)
    summary = add_response_axis(summary) if vector else summary
    if schema is not None:
        schema = model or schema
        summary = aligned(summary, schema)
    rows = (SummaryRows if side.host else TracedSummaryRows)(summary=summary)
    return Data(side.host, side.dtype, rows, schema, vector)
