"""``--formula``: the columns that it has the reader take, and their rows as frames."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from _gramian_cli.arguments import CLASSIFIERS, FitArguments
from _gramian_cli.reading import read_options
from _gramian_cli.tables.formats import find_files, open_source
from gramian._for_command import Column, formula_columns, gap_place, listing

if TYPE_CHECKING:
    import pandas as pd


def with_formula(given: FitArguments) -> FitArguments:
    """With any offset as part of a formula, whose response's first column is the target."""
    if given.formula is not None and "~" not in given.formula:
        raise ValueError("--formula needs a ~, as in 'y ~ a + b'. For one column, use --target.")
    text = given.formula if given.offset is None else _with_offset(given, given.offset)
    if text is None:
        return given
    found = formula_columns(text)
    if len(found.responses) > 1 and given.family not in CLASSIFIERS:
        raise ValueError(
            f"--formula takes one response, not {listing(found.responses)}. For counts of classes, "
            "write cbind(yes, no) and pass --family binomial or multinomial."
        )
    if not (found.inputs or found.dotted):
        raise ValueError("--formula has no term to predict from.")
    if (given.columns or given.exclude) and not found.dotted:
        raise ValueError("--columns and --exclude need a dot in --formula, which they narrow.")
    intercept = given.fit_intercept and found.intercept
    return dataclasses.replace(
        given, formula=text, target=found.outputs[0], offset=None, fit_intercept=intercept
    )


def _with_offset(given: FitArguments, offset: str) -> str:
    """It is a column or a call, such as log(years). What it reads is no part of a dot."""
    options = dataclasses.replace(read_options(given), wanted=tuple(filter(None, [given.target])))
    source = open_source(find_files(given.files)[0], options)

    def quoted(name: str) -> str:
        return f"`{source.names[source.find(name)]}`"

    call = re.fullmatch(r"[\w.]+\(.+\)", offset) and offset not in source.names
    text, term = (
        given.formula or f"{quoted(str(given.target))} ~ .",
        offset if call else quoted(offset),
    )
    unused = set(formula_columns(f"{term} ~ .").outputs) - formula_columns(text).mentioned
    return f"{text} + offset({term})" + "".join(f" - `{name}`" for name in sorted(unused))


def as_frame(
    values: np.ndarray, columns: Sequence[Column], unused: Iterable[str] = ()
) -> "pd.DataFrame":
    """A formula must find even the ``unused`` columns, which it names only to take them away."""
    import pandas as pd  # it takes longer to import than most files do to read

    def decoded(cells: np.ndarray, column: Column) -> object:
        if column.levels is None:
            return cells
        gaps = np.isnan(cells)
        # The reader has put gaps in their level. What is left gets the column's average effect.
        new = gap_place(column) is not None and bool(gaps.any())
        if column.levels == ("False", "True") and not new:
            return pd.array(cells, "boolean") if gaps.any() else cells.astype(bool)
        codes = np.where(gaps, len(column.levels) if new else -1, cells).astype(np.intp)
        return pd.Categorical.from_codes(codes, [*column.levels, *["(new)"] * new])

    found = {column.name: decoded(values[:, j], column) for j, column in enumerate(columns)}
    return pd.DataFrame(dict.fromkeys(unused, 0.0) | found, range(len(values)))


def as_labels(places: np.ndarray, classes: Sequence[str | float]) -> "pd.Categorical":
    """It lists all the classes, also those that these rows lack."""
    import pandas as pd

    return pd.Categorical.from_codes(places.astype(np.intp), classes)
