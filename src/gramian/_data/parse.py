"""The one way in: from whatever users pass as X, y and weights to ``Dataset``."""

from dataclasses import replace
from typing import Any

import numpy as np

from gramian._core.backend import backend
from gramian._core.record import add_response_axis
from gramian._core.rows import SummaryRows
from gramian._core.schema import Schema
from gramian._core.summary import Summary
from gramian._data.alignment import aligned, match_responses, responses_of
from gramian._data.arrays import parse_memory
from gramian._data.batches import BatchReader
from gramian._data.checks import in_dtype
from gramian._data.dataset import Dataset
from gramian._data.encoding import with_levels
from gramian._data.formula.resolve import resolve
from gramian._data.kinds import column_names, is_dask, is_stream
from gramian._data.streams import StreamRows, parse_stream


def shifted(X: Any, y: Any, *main: Any) -> tuple[Any, ...]:
    """``(y, *main)``, moved along where X holds its own response, as in ``ridge(m, 0.1)``.

    The main parameters default to None.
    """
    if y is None or not (
        isinstance(X, Summary | Dataset) or (is_stream(X) and not column_names(y))
    ):
        return (y, *main)
    free = next((i for i, value in enumerate(main) if value is None), None)
    if free is None:
        return (y, *main)
    return (None, y, *main[:free], *main[free + 1 :])


def parse_data(
    X: Any,
    y: Any,
    weights: Any = None,
    schema: Schema | None = None,
    *,
    fit_intercept: bool = True,
    width: int | None = None,
    new_levels: bool = False,
    offset: Any = None,
) -> Dataset:
    """Rows to fit or to score. With a model's ``schema``, a frame's columns are matched by name,
    and with ``new_levels`` they may add to it.

    Otherwise the first category keeps all its levels if there is no intercept, or if only that
    gives the ``width`` of a model that has no schema.
    """
    if isinstance(X, Dataset):
        return X
    X, y, schema = resolve(X, y, weights, schema, fit_intercept, offset)
    if y is None and not (is_stream(X) or isinstance(X, Summary)):
        raise TypeError(
            "y is missing: pass X and y, a frame and a column's name, or moments or batches "
            "in place of both"
        )
    data = _parse(X, y, weights, schema, new_levels=new_levels, offset=offset)
    if not schema and (not fit_intercept or width == data.rows.n_features + 1):
        data = _with_all_levels(data, X, y, weights, offset)
    if data.rows.n_rows == 0:
        raise ValueError("X has no rows")
    if data.rows.n_responses == 0:
        raise ValueError("y has no columns")
    if data.rows.n_features == 0 and not fit_intercept:
        raise ValueError("X has no columns and fit_intercept is False, which leaves nothing to fit")
    weights = getattr(data.rows, "weights", None)
    if weights is not None and not weights.any():
        raise ValueError("weights are all zero, which leaves no rows")
    return data


def parse_features(
    X: Any, schema: Schema | None = None, *, width: int | None = None, offset: Any = None
) -> Dataset:
    """Rows without a response, for a model with this ``schema``."""
    if isinstance(X, Summary):
        raise TypeError(f"this needs the rows themselves: pass X, not {type(X).__name__}")
    data = _parse(X, None, None, schema, responses=False, offset=offset)
    return (
        data
        if schema or width != data.rows.n_features + 1
        else _with_all_levels(data, X, offset=offset)
    )


def check_columns(data: Dataset, width: int) -> None:
    if data.rows.n_features != width:
        hint = " A 1-D X is one feature: pass one row as X[None]." * (data.rows.n_features == 1)
        raise ValueError(
            f"X has {data.rows.n_features} features but the model takes {width}.{hint}"
        )


def _with_all_levels(
    data: Dataset, X: Any, y: Any = None, weights: Any = None, offset: Any = None
) -> Dataset:
    if not data.schema or (schema := data.schema.without_intercept()) == data.schema:
        return data
    if not isinstance(data.rows, StreamRows):
        return _parse(X, y, weights, schema, offset=offset)
    data.rows.encode_by(schema)  # an iterator cannot be opened again
    return data._replace(schema=schema)


def _parse(
    X: Any,
    y: Any,
    weights: Any,
    schema: Schema | None,
    *,
    responses: bool = True,
    new_levels: bool = False,
    offset: Any = None,
) -> Dataset:
    if isinstance(X, Summary):
        grown = with_levels(schema, X._schema) if new_levels and schema and X._schema else schema
        return _parse_summary(X, y, weights, grown)
    if not (is_dask(X) or is_stream(X)):
        return parse_memory(X, y, weights, schema, new_levels, offset)
    if not backend.host:
        raise TypeError("rows that are not in memory cannot be traced: pass their gm.moments")
    if not is_dask(X):
        return parse_stream(
            X, BatchReader(y, weights, responses, schema, new_levels=new_levels, offset=offset)
        )
    from gramian._data.cluster import parse_cluster

    return parse_cluster(X, y, weights, offset, responses, schema, new_levels)


def _parse_summary(summary: Summary, y: Any, weights: Any, model: Schema | None) -> Dataset:
    kind = type(summary).__name__
    if y is not None or weights is not None:
        raise TypeError(f"{kind} already holds y and the weights: do not pass them again")
    if np.ndim(summary.weight):
        raise ValueError(f"this is a stack of {kind}: use jax.vmap to fit each one")
    if backend.host and not summary.weight > 0:
        raise ValueError(f"this {kind} holds no rows of positive weight")
    vector, schema = np.ndim(summary._y_origin) == 0, summary._schema
    summary = in_dtype(summary)
    summary = add_response_axis(summary) if vector else summary
    if schema is not None:
        order = match_responses(schema.responses, responses_of(model))
        schema = replace((schema and model) or schema, responses=order)
        summary = aligned(summary, schema)
    return Dataset(rows=SummaryRows(summary=summary), schema=schema, vector=vector)
