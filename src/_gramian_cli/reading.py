"""A command's files: read with progress, with what the reader decided told to the user."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from _gramian_cli.arguments import FitArguments, ReadArguments, StudyArguments
from _gramian_cli.terminal import notice, progress
from gramian._core import limits
from gramian._data.dataset import Dataset
from gramian._data.open import open_data
from gramian._io.tables.formats import find_files
from gramian._io.tables.options import Patterns, ReadOptions, title
from gramian._io.tables.table import Table, open_table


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
    return ReadOptions(*layout, given.encoding, tuple(given.missing or ()), tuple(categorical))


def read_table(
    file: Patterns, target: str, given: FitArguments | StudyArguments, fit_intercept: bool = True
) -> Table:
    with progress(f"Reading {title(file)}") as update:
        table = open_table(
            file,
            target,
            weights=given.weights,
            columns=given.columns,
            exclude=given.exclude or (),
            options=read_options(given, given.categorical or ()),
            progress=lambda rows: update(f"Reading {title(file)}: {rows:,} rows"),
            fit_intercept=fit_intercept,
        )
    for text in table.notices:
        notice(text)
    if table.missing:
        counts = ", ".join(f"{name!r} ({count:,})" for name, count in table.missing.items())
        dropped = table.rows_read - table.rows_used
        notice(f"Left out {dropped:,} of {table.rows_read:,} rows, for missing cells in {counts}.")
    return table


def opened(table: Table, update: Callable[[str], None]) -> Dataset:
    """The rows with their names, for the library's ``X``: a stream, unless small or wide.

    ``update`` is told how far each pass over a stream has come.
    """
    passes = itertools.count(1)

    def batches() -> Iterator[tuple[np.ndarray, ...]]:
        number, done = next(passes), 0
        for batch in table:
            update(f"pass {number}, {done / table.rows_used:.0%}")
            done += len(batch[1])
            yield batch

    width = len(table.schema.features)
    streamed = table.rows_used * width > limits.HELD_VALUES and table.rows_used >= width
    arrays = (batches, None) if streamed else map(np.concatenate, zip(*table, strict=True))
    return open_data(*arrays)._replace(schema=table.schema)
