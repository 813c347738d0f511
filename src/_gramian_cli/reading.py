"""A command's files: read with progress, with what the reader decided told to the user."""

import collections
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from _gramian_cli import limits
from _gramian_cli.arguments import FitArguments, ReadArguments, StudyArguments
from _gramian_cli.first_pass import early_moments, settled
from _gramian_cli.tables.formats import find_files
from _gramian_cli.tables.meaning import TargetKind
from _gramian_cli.tables.options import Patterns, ReadOptions, title
from _gramian_cli.tables.table import Table, open_table
from _gramian_cli.terminal import notice, progress
from gramian import Moments
from gramian._for_command import Batch, Coded, CodedBatches, Dataset, Schema, parse_data, tally

_KINDS: dict[str, TargetKind] = {
    "binomial": "two classes",
    "probit": "two classes",
    "multinomial": "classes",
}


def check_output(path: Path, flag: str, files: Patterns, *others: Path) -> None:
    """Refuse, before the work, a path that cannot be written or that is one of the inputs."""
    if path.is_dir():
        raise ValueError(f"{flag} takes a file's name, and {path} is a folder.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ValueError(f"{flag} {path}: the folder {path.parent} is absent or cannot be written.")
    if path.exists() and any(map(path.samefile, [*find_files(files), *others])):
        raise ValueError(f"{flag} {path} would overwrite an input. Choose another name.")


def read_options(given: ReadArguments, categorical: Sequence[str] = ()) -> ReadOptions:
    layout = given.separator, given.header, given.skip, given.decimal, given.thousands
    missing = tuple(given.missing or ())
    return ReadOptions(*layout, given.encoding, missing, tuple(categorical), given.sheet)


def read_table(
    file: Patterns,
    target: str,
    given: FitArguments | StudyArguments,
    fit_intercept: bool = True,
    one_pass: bool = False,
    computed: bool = False,
) -> Table:
    """For a fit of ``one_pass`` the moments are taken on the way, and the rows are not copied."""
    impute, doing = isinstance(given, FitArguments) and given.impute, f"Reading {title(file)}"
    one_pass, moments, done = one_pass and not impute, None, 0

    def counted(item: tuple[Batch, Schema]) -> tuple[Batch, Schema]:
        nonlocal done
        done += len(item[0][1])
        update(f"{doing}: {done:,} rows")
        return item

    def watch(batches: Iterator[tuple[Batch, Schema]]) -> None:
        nonlocal moments
        moments = early_moments(map(counted, batches)) if one_pass else None
        collections.deque(map(counted, batches), 0)

    with progress(doing) as update:
        table = open_table(
            file,
            target,
            weights=given.weights,
            columns=given.columns,
            exclude=given.exclude or (),
            options=read_options(given, given.categorical or ()),
            fit_intercept=fit_intercept,
            impute=impute,
            kind="anything" if computed else _KINDS.get(given.family, "numbers"),
            copy=not one_pass,
            watch=watch,
        )
    table.moments = None if moments is None else settled(moments, table)
    for text in table.notices:
        notice(text)
    _tell_of_gaps(table, isinstance(given, FitArguments) and not impute)
    return table


def _tell_of_gaps(table: Table, may_impute: bool) -> None:
    inputs = {column.name for column in table.schema.columns}
    dropped = table.rows_read - table.rows_used
    features = {name: count for name, count in table.missing.items() if name in inputs}
    if table.impute and features:
        notice(f"Imputed missing cells in {tally(features)}.")
    if dropped:
        causes = {n: c for n, c in table.missing.items() if not (table.impute and n in inputs)}
        many = min(dropped, sum(features.values())) > limits.MANY_DROPPED * table.rows_read
        notice(
            f"Left out {dropped:,} of {table.rows_read:,} rows, for missing cells in "
            f"{tally(causes)}." + " To keep them, pass --impute." * (many and may_impute)
        )


def opened(table: Table, update: Callable[[str], None]) -> Dataset:
    """The rows with their names, for the library's ``X``.

    ``update`` is told how far each pass over a stream has come.
    """
    passes = itertools.count(1)

    def batches() -> Iterator[Batch]:
        number, done = next(passes), 0
        for batch in table.coded():
            update(f"pass {number}, {done / table.rows_used:.0%}")
            done += len(batch[1])
            yield batch

    return as_dataset(CodedBatches(batches, table.schema), table.rows_used, table.moments)


def as_dataset(source: CodedBatches, rows: int, moments: Moments | None = None) -> Dataset:
    """A stream, unless there are so few ``rows`` that they are small or wide."""
    width = len(source.schema.features)
    if rows * width > limits.HELD_VALUES and rows >= width:
        return source.opened(moments)
    values, y, *weights = map(np.concatenate, zip(*source.batches(), strict=True))
    X = Coded(values, source.schema)
    return parse_data(X, y, weights[0] if weights else None)._replace(schema=source.schema)
