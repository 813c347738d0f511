"""Files as the input of a fitted model, with one row for each data row."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from _gramian_cli.tables.formats import find_files, open_source
from _gramian_cli.tables.gaps import tally
from _gramian_cli.tables.levels import Floats, KnownCodes
from _gramian_cli.tables.meaning import Field
from _gramian_cli.tables.options import Patterns, ReadOptions
from _gramian_cli.tables.remembered import FarValues, recalled
from _gramian_cli.tables.scan import scan
from _gramian_cli.tables.spelling import find_spelling, missing_spellings
from gramian._for_command import Reading, Schema, gap_place


class Inputs(NamedTuple):
    #: (rows, columns), as ``encode`` takes them. A cell that the model cannot do without is zero.
    values: Floats
    complete: np.ndarray
    kept: dict[str, pa.Array]


def read_inputs(
    patterns: Patterns,
    schema: Schema,
    options: ReadOptions,
    keep: Sequence[str] = (),
    tell: Callable[[str], object] = lambda notice: None,
) -> Iterator[Inputs]:
    """Each file starts with a batch of no rows, which has the names of the ``kept`` columns."""
    fields = [Field(c.name, c.levels is not None, role="input") for c in schema.columns]
    names, remembered = tuple(field.name for field in fields), schema.reading or Reading()
    options = replace(recalled(options, remembered, tell), wanted=names)
    far = FarValues(remembered, names)
    missing = missing_spellings(options)
    codes = {j: KnownCodes(c, missing) for j, c in enumerate(schema.columns) if c.levels}
    imputed = {j: column for j, column in enumerate(schema.columns) if column.fill is not None}
    gaps, unseen = Counter[str](), Counter[str]()
    for path in find_files(patterns, tell):
        source = open_source(path, options)
        kept = {source.names[i]: i for i in source.find_all(keep)}
        numeric = [source.find(field.name) for field in fields if not field.categorical]
        for notice in source.notices:
            tell(notice)
        nothing = dict.fromkeys(kept, source.sample[0][:0].combine_chunks())
        yield Inputs(np.empty((0, len(fields))), np.empty(0, bool), nothing)
        spelling = find_spelling(source, numeric, options)
        for _, values, blank, cells in scan(source, fields, spelling, codes, [*kept.values()]):
            far.add(values)
            complete: np.ndarray = np.ones(len(values), bool)
            if blank is not None:
                absent = np.isnan(values)
                for j, column in imputed.items():
                    gaps[column.name] += int(absent[:, j].sum())
                    if (place := gap_place(column)) is not None:
                        values[absent[:, j], j] = place
                    absent[:, j] = False
                values[absent], complete = 0, np.asarray(~absent.any(axis=1))
            for j in (j for j, column in imputed.items() if column.levels):
                unseen[fields[j].name] += int((new := values[:, j] < 0).sum())
                values[new, j] = np.nan
            yield Inputs(values, complete, {name: cells[i] for name, i in kept.items()})
    for notice in far.notices():
        tell(notice)
    if +gaps:
        tell(f"Imputed missing cells in {tally(+gaps)}.")
    if +unseen:
        tell(f"Levels that the model has not seen got their column's average: {tally(+unseen)}.")
