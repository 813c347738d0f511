"""The one way in: from whatever users pass as X, y and weights to ``Data``."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gramian._boundary.checks import as_numeric, check_finite, check_shapes, check_weights
from gramian._boundary.data import Data
from gramian._boundary.host import ArrayRows
from gramian._boundary.side import Side, has_tracer, side_of
from gramian._core.block import Block
from gramian._core.record import add_response_axis
from gramian._core.rows import Rows
from gramian._core.schema import Schema
from gramian._core.summary import Summary
from gramian._core.traced import SummaryRows, TracedRows, TracedSummaryRows


def shifted(X: Any, y: Any, *main: Any) -> tuple[Any, ...]:
    """``(y, *main)``, moved along where X holds its own response, as in ``ridge(m, 0.1)``.

    The main parameters default to None.
    """
    if y is None or not isinstance(X, Summary | Data):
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
    with side_of(X, y, weights, *others) as side:
        if isinstance(X, Summary):
            yield _open_summary(side, X, y, weights)
            return
        if y is None:
            raise TypeError("y is missing: pass X and y, or moments in place of both")
        data = _open_arrays(side, X, y, weights)
        if data.rows.n_rows == 0:
            raise ValueError("X has no rows")
        for name, count in (("X", data.rows.n_features), ("y", data.rows.n_responses)):
            if count == 0:
                raise ValueError(f"{name} has no columns")
        yield data


@contextlib.contextmanager
def open_features(
    X: Any, *others: Any, schema: Schema | None = None, width: int | None = None
) -> Iterator[Data]:
    """Rows without a response, for a model with this ``schema`` that takes ``width`` columns."""
    with side_of(X, *others) as side:
        X = _array("X", X, side)
        data = _open_arrays(side, X, np.empty((*X.shape[:1], 0)) if X.ndim else X, None)
        if width is not None:
            check_columns(data, width)
        yield data


def check_columns(data: Data, width: int) -> None:
    if data.rows.n_features != width:
        hint = " A 1-D X is one feature: pass one row as X[None]." * (data.rows.n_features == 1)
        raise ValueError(
            f"X has {data.rows.n_features} features but the model takes {width}.{hint}"
        )


def _open_summary(side: Side, summary: Summary, y: Any, weights: Any) -> Data:
    kind = type(summary).__name__
    if y is not None or weights is not None:
        raise TypeError(f"{kind} already holds y and the weights: do not pass them again")
    if np.ndim(summary.weight):
        raise ValueError(f"this is a stack of {kind}: use jax.vmap to fit each one")
    if side.host and not summary.weight > 0:
        raise ValueError(f"this {kind} holds no rows of positive weight")
    vector, schema = np.ndim(summary._y_origin) == 0, summary._schema
    summary = side.enter(dataclasses.replace(summary, _schema=None))
    summary = add_response_axis(summary) if vector else summary
    rows = (SummaryRows if side.host else TracedSummaryRows)(summary=summary)
    return Data(side.host, side.dtype, rows, schema, vector)


def _open_arrays(side: Side, X: Any, y: Any, weights: Any) -> Data:
    X, y = _array("X", X, side), _array("y", y, side)
    weights = None if weights is None else _array("weights", weights, side)
    check_shapes(X.shape, y.shape, None if weights is None else weights.shape)
    vector = y.ndim == 1
    rows: Rows
    if side.host:
        check_finite("y", y)
        if weights is not None:
            weights = np.asarray(weights, np.float64)
            check_weights(weights)
            if len(weights) and not weights.any():
                raise ValueError("weights are all zero, which leaves no rows")
        rows = ArrayRows(_matrix(X), _matrix(y), weights)
    else:
        weights = np.ones(len(y), side.dtype) if weights is None else weights
        parts = (jnp.asarray(a, side.dtype) for a in (_matrix(X), _matrix(y), weights))
        rows = TracedRows(Block(*parts))
    return Data(side.host, side.dtype, rows, None, vector)


def _array(name: str, value: Any, side: Side) -> Any:
    if side.host or not (isinstance(value, jax.Array) or has_tracer(value)):
        return as_numeric(name, value)
    array = jnp.asarray(value)
    if jnp.iscomplexobj(array):
        raise TypeError(f"{name} holds {array.dtype} values: convert them to real numbers")
    return array


def _matrix(array: Any) -> Any:
    return array[:, None] if array.ndim == 1 else array
