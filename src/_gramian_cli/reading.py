"""A command's files: read with progress, with what the reader decided told to the user."""

import collections
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.arguments import FitArguments, ReadArguments, StudyArguments
from _gramian_cli.tables.formats import find_files
from _gramian_cli.tables.gaps import tally
from _gramian_cli.tables.meaning import TargetKind, Wanted
from _gramian_cli.tables.options import Patterns, ReadOptions, title
from _gramian_cli.tables.table import Table, open_table
from _gramian_cli.terminal import notice, progress
from gramian._for_command import (
    NARROW,
    Batch,
    Coded,
    Column,
    FirstPass,
    Schema,
    formula_columns,
    in_threads,
    listing,
    one_blas_thread,
    schema_of,
    with_schema,
)

_KINDS: dict[str, TargetKind] = {
    "binomial": "two classes",
    "probit": "two classes",
    "multinomial": "classes",
    "poisson": "counts",
    "negative_binomial": "counts",
    "tweedie": "counts",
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
    file: Patterns, target: str, given: FitArguments | StudyArguments, one_pass: bool = False
) -> Table:
    """For a fit of ``one_pass`` the moments are taken on the way, and the rows are not copied."""
    kind, exclude = _KINDS.get(given.family, "numbers"), given.exclude or ()
    wanted = Wanted(target, kind, given.weights, columns=given.columns, exclude=exclude)
    impute, intercept, doing, moments, done = False, True, f"Reading {title(file)}", None, 0
    if isinstance(given, FitArguments):
        impute, intercept = given.impute, given.fit_intercept
        wanted = wanted._replace(clusters=given.cluster or ())
        if given.formula is not None:
            formula = functools.partial(formula_columns, given.formula)
            plain = formula().responses == (target,)
            wanted = wanted._replace(formula=formula, kind=kind if plain else "anything")

    def counted(item: tuple[Batch, Schema]) -> tuple[Batch, Schema]:
        nonlocal done
        done += len(item[0][1])
        update(f"{doing}: {done:,} rows")
        return item

    def watch(batches: Iterator[tuple[Batch, Schema]]) -> None:
        nonlocal moments
        moments = _early_moments(map(counted, batches)) if one_pass else None
        collections.deque(map(counted, batches), 0)

    with progress(doing) as update:
        options = read_options(given, given.categorical or ())
        table = open_table(
            file,
            wanted,
            options,
            fit_intercept=intercept,
            impute=impute,
            copy=not one_pass,
            watch=watch,
        )
    if moments is not None:
        table.known = FirstPass(_relabelled(moments, table), table.sample())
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
    if rare := [column.name for column in table.schema.columns if column.gap is not None]:
        notice(
            f"In {listing(rare, 5)} they took the commonest level: there are too few of them, or "
            "too few with each outcome, to be a level of their own."
        )
    if dropped:
        causes = {n: c for n, c in table.missing.items() if not (table.impute and n in inputs)}
        many = min(dropped, sum(features.values())) > limits.MANY_DROPPED * table.rows_read
        notice(
            f"Left out {dropped:,} of {table.rows_read:,} rows, for missing cells in "
            f"{tally(causes)}." + " To keep them, pass --impute." * (many and may_impute)
        )


def _early_moments(batches: Iterator[tuple[Batch, Schema]]) -> gm.Moments | None:
    """None if they are better left to a pass of their own. Then some batches remain."""

    def of_batch(item: tuple[Batch, Schema]) -> gm.Moments | None:
        (values, y, *weights), schema = item
        if (X := Coded(values, schema)).shape[1] > NARROW:  # each new level costs a recoding
            return None
        try:
            return with_schema(gm.moments(X, y, weights=weights[0] if weights else None), schema)
        except ValueError:  # weights of zero, or an overflow: the fit will say whether it matters
            return None

    total = None
    with one_blas_thread():
        for part in in_threads(of_batch, batches, limits.FILE_THREADS):
            if part is None:
                return None
            total = part if total is None else gm.merge(total, part)
    return total


def _relabelled(moments: gm.Moments, table: Table) -> gm.Moments:
    """With each label that the first pass met spelt as the level that it became."""
    met, columns = schema_of(moments), list(table.schema.columns)
    assert met is not None
    for j, final in enumerate(columns):
        if final.levels:
            # Rows that were left out may have brought further labels after the last batch.
            places = table.lookups[j][: len(met.columns[j].features)]
            levels = tuple(final.levels[int(i)] for i in places)
            columns[j] = Column(final.name, levels, reference=False)
    return with_schema(moments, Schema(tuple(columns)))
