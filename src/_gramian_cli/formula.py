"""``--formula``: the columns of a file, as the terms that a formula makes of them."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from _gramian_cli.arguments import FitArguments
from gramian._core.schema import Column, Schema
from gramian._data.coded import Batch
from gramian._data.encoding import BOOLEAN, listing
from gramian._data.formula.design import input_levels
from gramian._data.formula.resolve import resolve
from gramian._data.formula.syntax import inputs_of, parse
from gramian._data.frames import Frame
from gramian._io.tables.table import Table

#: Stands for a dot before the file's columns are known. No header holds it.
_REST = "\0"


def with_columns(given: FitArguments) -> tuple[FitArguments, bool]:
    """The arguments that read just the formula's columns, and whether it computes the response."""
    assert given.formula is not None
    if "~" not in given.formula:
        raise ValueError("--formula needs a ~, as in 'y ~ a + b'. For one column, use --target.")
    parsed = parse(given.formula, [_REST])
    if len(parsed.responses) > 1:
        raise ValueError(f"--formula takes one response, not {listing(parsed.responses)}.")
    if given.impute:
        raise ValueError("--impute cannot be combined with --formula: fill the cells first.")
    if not parsed.terms:
        raise ValueError("--formula has no term to predict from.")
    target, *used = inputs_of(*parsed.trees.values())
    computed = parsed.responses != (target,)
    if computed and given.family == "multinomial":
        raise ValueError(
            f"--family multinomial takes a column as its response, not {listing(parsed.responses)}."
        )
    if _REST in used:
        unused = sorted(parsed.mentioned - {target, *used, given.weights})
        chosen = {"exclude": [*(given.exclude or ()), *unused]}
    elif given.columns or given.exclude:
        raise ValueError("--columns and --exclude need a dot in --formula, which they narrow.")
    else:
        chosen = {"columns": [name for name in used if name != given.weights]}
    intercept = given.fit_intercept and parsed.intercept
    return dataclasses.replace(given, target=target, fit_intercept=intercept, **chosen), computed  # type: ignore[arg-type]


def apply_formula(table: Table, given: FitArguments, target: Column) -> None:
    """From here on the table's schema, classes and batches are the formula's."""
    columns = (*table.schema.columns, target, *map(Column, filter(None, [given.weights])))

    def frames() -> Iterator[pd.DataFrame]:
        return (_frame(np.column_stack(batch), columns) for batch in table.coded())

    *_, schema = resolve(frames, given.formula, given.weights, None, given.fit_intercept)
    assert schema is not None
    read, table.classes = table.coded, table.classes if schema.target == target.name else None

    def derived() -> Iterator[Batch]:
        return with_terms(map(np.column_stack, read()), columns, schema, given.weights)

    table.schema, table.coded = schema, derived  # type: ignore[method-assign]


def with_terms(
    batches: Iterator[np.ndarray], columns: Sequence[Column], schema: Schema, weights: str | None
) -> Iterator[Batch]:
    """The model's batches, from coded rows of all the ``columns`` that its formula reads."""
    done, beside = 0, [str(schema.target), *filter(None, [weights])]
    # A response of labels stays the numbers of its classes.
    columns = [Column(c.name) if c.name == schema.target else c for c in columns]
    for values in batches:
        with _placed("usable", done):
            frame = Frame(_frame(values, columns)).under(schema, schema.target)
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
        frame = Frame(_frame(values, inputs_schema(schema).columns))
        return _coded(frame.under(schema, None), schema)


@contextlib.contextmanager
def _placed(kind: str, before: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"With {kind} row {before + 1:,} as row 0, {error}.") from None


def _frame(values: np.ndarray, columns: Sequence[Column]) -> pd.DataFrame:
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
