"""A table for a command: read with progress, with what the reader decided told to the user."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gramian._cli.terminal import notice, progress
from gramian._io.tables.options import Patterns, ReadOptions, title

if TYPE_CHECKING:
    from gramian._data.dataset import Dataset
    from gramian._io.tables.table import Table

#: Tables of up to this many values (32 MiB) are held in memory, where every route is open.
IN_MEMORY_VALUES = 2**22


def read_table(
    file: Patterns,
    target: str,
    *,
    weights: str | None = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    options: ReadOptions,
) -> "Table":
    from gramian._io.tables.table import open_table

    with progress(f"Reading {title(file)}") as update:
        table = open_table(
            file,
            target,
            weights=weights,
            columns=columns,
            exclude=exclude or (),
            options=options,
            progress=lambda rows: update(f"Reading {title(file)}: {rows:,} rows"),
        )
    for text in table.notices:
        notice(text)
    if table.missing:
        counts = ", ".join(f"{name!r} ({count:,})" for name, count in table.missing.items())
        dropped = table.rows_read - table.rows_used
        notice(f"Left out {dropped:,} of {table.rows_read:,} rows, for missing cells in {counts}.")
    return table


@contextlib.contextmanager
def opened(table: "Table", update: Callable[[str], None] = lambda at: None) -> Iterator["Dataset"]:
    """The rows with their names, for the library's ``X``: a stream, unless small or wide.

    ``update`` is told how far each pass over a stream has come.
    """
    import numpy as np

    from gramian._data.open import open_data

    passes = itertools.count(1)

    def batches() -> Iterator[Any]:
        number, done = next(passes), 0
        for batch in table:
            update(f"pass {number}, {done / table.rows_used:.0%}")
            done += len(batch[1])
            yield batch

    width = len(table.schema.features)
    streamed = table.rows_used * width > IN_MEMORY_VALUES and table.rows_used >= width
    arrays = (batches, None) if streamed else map(np.concatenate, zip(*table, strict=True))
    yield open_data(*arrays)._replace(schema=table.schema)
