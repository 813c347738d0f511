"""The one way in: from whatever users pass as X, y and weights to ``Dataset``."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from gramian._core.backend import backend
from gramian._core.factor import Factor
from gramian._core.family import Family
from gramian._core.moments import Moments
from gramian._core.record import add_response_axis
from gramian._core.rows import SummaryRows
from gramian._core.schema import Schema
from gramian._core.summary import Summary
from gramian._data.alignment import aligned, match_responses, responses_of
from gramian._data.batches import Source
from gramian._data.checks import has_tracer, in_dtype
from gramian._data.classes import find_classes
from gramian._data.dataset import Dataset
from gramian._data.encoding import with_levels
from gramian._data.formula.resolve import resolve
from gramian._data.kinds import column_names, is_dask, is_stream
from gramian._data.labels import class_codes
from gramian._data.reading import Arguments, Classes, ReadOptions
from gramian._data.sources import source_of
from gramian._data.streams import Stream, StreamRows


def shifted(X: object, y: object, *main: Any) -> tuple[Any, ...]:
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
    X: object,
    y: object,
    weights: object = None,
    schema: Schema | None = None,
    *,
    fit_intercept: bool = True,
    width: int | None = None,
    new_levels: bool = False,
    offset: object = None,
    aside: Iterable[object] = (),
    lenient: bool = False,
    keeps_offset: bool = False,
    family: Family | None = None,
    classes: Classes | None = None,
) -> Dataset:
    """Rows to fit or to score. With a model's ``schema``, a frame's columns are matched by name.

    Otherwise the first category keeps all its levels if there is no intercept, or if only that
    gives the ``width`` of a model that has no schema. Columns that the arguments ``aside`` name
    are not features. Without a ``family`` or ``keeps_offset``, any offset is taken from y. For a
    family that classifies, labels are numbered: as a model's ``classes``, if it has any.
    """
    if isinstance(X, Dataset):
        return X
    others = tuple(name for name in aside if isinstance(name, str))
    reading = ReadOptions(
        schema, new_levels, True, others, lenient, subtracts=not (family or keeps_offset)
    )
    if isinstance(X, Moments | Factor):
        data = _parse_summary(X, y, weights, reading)
        if not schema and (levelled := _with_all_levels(data, fit_intercept, width)):
            data = _parse_summary(X, y, weights, reading._replace(schema=levelled))
        return _checked(data, fit_intercept)
    source = source_of(X)
    y, own = resolve(source, Arguments(X, y, weights, offset), reading, fit_intercept)
    if y is None and not isinstance(source, Stream):
        raise TypeError(
            "y is missing: pass X and y, a frame and a column's name, or moments or batches "
            "in place of both"
        )
    reading = reading._replace(schema=own)
    if family is not None and family.classifies:
        y, reading, classes = _classified(source, y, reading, family, classes)
    data = _parse(source, Arguments(source.X, y, weights, offset), reading, fit_intercept, width)
    if isinstance(offset, str) and data.schema and not schema:
        data = data._replace(schema=replace(data.schema, offset=offset))
    return _checked(data._replace(classes=classes), fit_intercept)


def parse_features(
    X: object,
    schema: Schema | None = None,
    *,
    width: int | None = None,
    offset: object = None,
    lenient: bool = False,
) -> Dataset:
    """Rows without a response, for a model with this ``schema``."""
    if isinstance(X, Dataset):
        return X
    if isinstance(X, Summary):
        raise TypeError(f"this needs the rows themselves: pass X, not {type(X).__name__}")
    reading = ReadOptions(schema, responses=False, lenient=lenient)
    return _parse(source_of(X), Arguments(X, offset=offset), reading, True, width)


def check_columns(data: Dataset, width: int) -> None:
    if data.rows.n_features != width:
        hint = " A 1-D X is one feature: pass one row as X[None]." * (data.rows.n_features == 1)
        raise ValueError(
            f"X has {data.rows.n_features} features but the model takes {width}.{hint}"
        )


def _classified(
    source: Source, y: object, reading: ReadOptions, family: Family, classes: Classes | None
) -> tuple[object, ReadOptions, Classes | None]:
    """y and how to read it, and its classes if it holds labels."""
    formula = reading.schema.formula if reading.schema else None
    names = None if isinstance(y, str) else column_names(y)
    if formula and names == list(formula.responses):
        if not family.joint and len(formula.responses) > 2:
            raise ValueError('cbind takes successes and failures, or else family="multinomial"')
        return y, reading._replace(shares=len(formula.responses) if family.joint else 1), classes
    # A list of texts is each row's label, unless it names the columns of several responses.
    if names and source.frame is not None and (source.unit or len(names) != len(source.frame)):
        return y, reading, classes
    if has_tracer(y):
        if family.joint and jnp.asarray(y).ndim != 2:
            raise TypeError(
                "traced labels do not tell the number of classes: pass jax.nn.one_hot(y)"
            )
        return y, reading, None
    classes = classes or find_classes(source, y, not family.joint, formula)
    if classes is None or all(type(label) is bool for label in classes):
        return y, reading, classes
    if y is None or isinstance(y, str) or is_dask(y):
        return y, reading._replace(classes=classes), classes
    return class_codes(y, classes, reading.lenient), reading, classes


def _parse(
    source: Source, given: Arguments, reading: ReadOptions, fit_intercept: bool, width: int | None
) -> Dataset:
    if source.unit and not backend.host:
        raise TypeError("rows that are not in memory cannot be traced: pass their gm.moments")
    data = source.parse(given, reading)
    if reading.schema or not (schema := _with_all_levels(data, fit_intercept, width)):
        return data
    if not isinstance(data.rows, StreamRows):
        return source.parse(given, reading._replace(schema=schema))
    data.rows.encode_by(schema)  # an iterator cannot be started again
    return data._replace(schema=schema)


def _with_all_levels(data: Dataset, fit_intercept: bool, width: int | None) -> Schema | None:
    """The schema in which the first category has no reference, if that is called for."""
    if not data.schema or (fit_intercept and width != data.rows.n_features + 1):
        return None
    schema = data.schema.without_intercept()
    return None if schema == data.schema else schema


def _checked(data: Dataset, fit_intercept: bool) -> Dataset:
    if data.rows.n_rows == 0:
        raise ValueError("X has no rows")
    if data.rows.n_responses == 0:
        raise ValueError("y has no columns")
    if data.rows.n_features == 0 and not fit_intercept:
        raise ValueError("X has no columns and fit_intercept is False, which leaves nothing to fit")
    if data.rows.weights is not None and not data.rows.weights.any():
        raise ValueError("weights are all zero, which leaves no rows")
    return data


def _parse_summary(
    summary: Moments | Factor, y: object, weights: object, reading: ReadOptions
) -> Dataset:
    kind, model = type(summary).__name__, reading.schema
    if reading.new_levels and model and summary._schema:
        model = with_levels(model, summary._schema)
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
