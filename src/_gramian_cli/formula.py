"""``--formula``: the columns of a file, as the terms that a formula makes of them."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from _gramian_cli.arguments import FitArguments
from _gramian_cli.tables.table import Table
from gramian._for_command import Batch, Column, formulas, listing

coded = formulas()

#: Stands for a dot before the file's columns are known. No header holds it.
_REST = "\0"


def with_columns(given: FitArguments) -> tuple[FitArguments, bool]:
    """The arguments that read just the formula's columns, and whether it computes the response."""
    assert given.formula is not None
    if "~" not in given.formula:
        raise ValueError("--formula needs a ~, as in 'y ~ a + b'. For one column, use --target.")
    parsed = coded.parse(given.formula, [_REST])
    if len(parsed.responses) > 1:
        raise ValueError(f"--formula takes one response, not {listing(parsed.responses)}.")
    if parsed.offsets:
        raise ValueError("--formula takes no offset.")
    if given.impute:
        raise ValueError("--impute cannot be combined with --formula: fill the cells first.")
    if not parsed.terms:
        raise ValueError("--formula has no term to predict from.")
    target, *used = coded.inputs_of(*parsed.trees.values())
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

    mentioned = coded.parse(given.formula).mentioned
    unread = dict.fromkeys(mentioned - {column.name for column in columns}, 0)

    def frames() -> Iterator[pd.DataFrame]:
        for batch in table.coded():
            yield coded.decoded_frame(np.column_stack(batch), columns).assign(**unread)

    *_, schema = coded.resolve(frames, given.formula, given.weights, None, given.fit_intercept)
    assert schema is not None
    read, table.classes = table.coded, table.classes if schema.target == target.name else None

    def derived() -> Iterator[Batch]:
        return coded.with_terms(map(np.column_stack, read()), columns, schema, given.weights)

    table.schema, table.coded = schema, derived  # type: ignore[method-assign]
