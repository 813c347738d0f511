"""A formula on rows whose categories are codes."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gramian._core.schema import Column, Schema
from gramian._data.coded import Batch
from gramian._data.encoding import BOOLEAN
from gramian._data.formula import design
from gramian._data.formula import resolve as resolving
from gramian._data.formula.design import input_levels
from gramian._data.formula.expression import inputs_of as inputs_of
from gramian._data.formula.syntax import parse as parse
from gramian._data.frames import Frame
from gramian._data.reading import Arguments, ReadOptions
from gramian._data.sources import source_of


def resolve(
    X: object, y: str, weights: str | None, schema: None, fit_intercept: bool
) -> tuple[object, Schema | None]:
    return resolving.resolve(source_of(X), Arguments(X, y, weights), ReadOptions(), fit_intercept)


def with_terms(
    batches: Iterator[np.ndarray], columns: Sequence[Column], schema: Schema, weights: str | None
) -> Iterator[Batch]:
    """The model's batches, from coded rows of all the ``columns`` that its formula reads."""
    done, beside = 0, [str(schema.target), *filter(None, [weights])]
    # A response of labels stays the numbers of its classes.
    columns = [Column(c.name) if c.name == schema.target else c for c in columns]
    for values in batches:
        with _placed("usable", done):
            frame = Frame(decoded_frame(values, columns))
            frame = design.with_terms(
                design.with_responses(frame, schema.formula, beside), schema.formula
            )
            y, *w = (frame[name].to_numpy() for name in beside)
            coded = _coded(frame, schema)
        if y.dtype.kind not in "biuf":
            raise ValueError(
                f"The response {schema.target!r} is not numbers. For classes, name the column "
                "alone, and pass --family binomial or multinomial."
            )
        yield coded, y.astype(float), *w
        done += len(values)


@functools.lru_cache(1)
def inputs_schema(schema: Schema) -> Schema:
    """The columns to read for a model that has a formula."""
    return Schema(tuple(Column(c.name, input_levels(schema, c)) for c in schema.inputs))


def terms_of(values: np.ndarray, complete: np.ndarray, schema: Schema, before: int) -> np.ndarray:
    """The model's coded columns from its inputs. An incomplete row stands in as a complete one."""
    if not complete.any():
        return np.zeros((len(values), len(schema.columns)))
    values = np.where(complete[:, None], values, values[complete.argmax()])
    with _placed("data", before):
        frame = Frame(decoded_frame(values, inputs_schema(schema).columns))
        return _coded(design.with_terms(frame, schema.formula), schema)


@contextlib.contextmanager
def _placed(kind: str, before: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"With {kind} row {before + 1:,} as row 0, {error}.") from None


def decoded_frame(values: np.ndarray, columns: Sequence[Column]) -> pd.DataFrame:
    def decoded(cells: np.ndarray, levels: tuple[str, ...] | None) -> object:
        if levels in (None, BOOLEAN.declared):
            return cells.astype(bool) if levels else cells
        return pd.Categorical.from_codes(cells.astype(np.intp), levels)

    found = {column.name: decoded(values[:, j], column.levels) for j, column in enumerate(columns)}
    return pd.DataFrame(found, range(len(values)))


def _coded(frame: Frame, schema: Schema) -> np.ndarray:
    values = np.empty((len(frame.table), len(schema.columns)), order="F")
    for j, column in enumerate(schema.columns):
        values[:, j] = frame.codes(column) if column.levels else frame.numbers(column.name)
    return values
