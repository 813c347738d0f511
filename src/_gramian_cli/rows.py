"""A table's rows as the library takes them: coded already, or as frames for a formula."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.arguments import ROBUST, FitArguments
from _gramian_cli.formula import as_frame, as_labels
from _gramian_cli.tables.layout import Layout
from _gramian_cli.tables.table import Table
from gramian._for_command import CodedBatches, FirstPass, Sample, coded_rows, formula_columns

Values = Callable[[], Iterator[np.ndarray]]


def in_passes(table: Table, update: Callable[[str], None]) -> Values:
    """``update`` is told how far each pass over the rows has come."""
    passes = itertools.count(1)

    def values() -> Iterator[np.ndarray]:
        number, done = next(passes), 0
        for part in table.values():
            update(f"pass {number}, {done / table.rows_used:.0%}")
            done += len(part)
            yield part

    return values


def is_small(table: Table, share: float = 1) -> bool:
    """Few or wide rows are held in memory, where every route is open."""
    rows, width = table.rows_used, len(table.schema.features)
    return rows * width <= share * limits.HELD_VALUES or rows < width


def training_rows(given: FitArguments, table: Table, values: Values) -> Sample:
    needs = f"--model {given.model}" if given.model in ROBUST else ""
    needs = "--impute with --formula" if given.formula and given.impute else needs
    if needs and table.rows_used * len(table.schema.features) > limits.MAX_VALUES:
        raise ValueError(
            f"{needs} holds all rows in memory, up to {limits.MAX_VALUES:,} values. Fit a sample "
            "of the rows, or fewer --columns."
        )
    # A formula may make many features of few columns.
    held = bool(needs) or is_small(table, 1 / 8 if given.formula else 1)
    rows = library_rows(given, table.layout, values, held, table.known)
    return rows._replace(X=gm.impute(rows.X)) if given.formula and given.impute else rows


def library_rows(
    given: FitArguments,
    layout: Layout,
    values: Values,
    held: bool,
    known: FirstPass | None = None,
) -> Sample:
    if given.formula is not None:
        return _frames(given.formula, layout, values, held)

    source = CodedBatches(lambda: map(layout.batch, values()), layout.schema)
    return Sample(coded_rows(source, held, known, layout.classes, given.family == "multinomial"))


def _frames(formula: str, layout: Layout, values: Values, held: bool) -> Sample:
    columns, mentioned = list(layout.columns), formula_columns(formula).mentioned
    target = layout.beside[0]

    def frame(part: np.ndarray) -> object:
        found = as_frame(part, columns, mentioned)
        if layout.classes:
            found[target.name] = as_labels(part[:, len(layout.schema.columns)], layout.classes)
        return found

    X = frame(np.concatenate(list(values()))) if held else lambda: map(frame, values())
    names = {role: column.name for role, column in zip(layout.roles, layout.beside, strict=True)}
    return Sample(X, formula, names.get("weights"))
