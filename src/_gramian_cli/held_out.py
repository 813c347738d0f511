"""Any model's error on rows that it was not fitted to: a second table, or each fold in turn."""

import collections
from collections.abc import Callable, Iterator

import numpy as np

from _gramian_cli.arguments import FitArguments
from _gramian_cli.families import check_range
from _gramian_cli.reading import read_options
from _gramian_cli.rows import library_rows
from _gramian_cli.tables.inputs import read_inputs
from _gramian_cli.tables.layout import Layout
from _gramian_cli.terminal import notice
from gramian._for_command import Reading, Sample, Schema


def open_test(given: FitArguments, file: str, layout: Layout, reading: Reading) -> Sample:
    """The usable rows of ``--test``. It is read once now, so that a fault comes before the fit."""
    schema, options = Schema(layout.columns, reading=reading), read_options(given)

    def usable(tell: Callable[[str], object] = lambda text: None) -> Iterator[np.ndarray]:
        rows = used = 0
        weighty = False
        for values, complete, _ in read_inputs(file, schema, options, tell=tell):
            values, rows, used = values[complete], rows + len(values), used + int(complete.sum())
            weights = layout.part(values, "weights")
            if weights is not None and (weights < 0).any():
                raise ValueError(f"{file}: a weight in column {given.weights!r} is negative.")
            if len(values) if weights is None else weights.any():
                weighty = True
                yield values
        if not weighty:
            raise ValueError(f"{file} has no usable rows to score the model on.")
        if used < rows:
            tell(f"Left out {rows - used:,} of {rows:,} rows of {file}, for missing cells.")

    batches = map(layout.batch, usable(notice))
    if given.linked and not layout.classes:
        check_range(given, batches, file)
    collections.deque(batches, 0)
    return library_rows(given, layout, usable, held=False)
