"""One pass over a file: its cells as numbers, or a message that names the first bad one."""

import difflib
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from _gramian_cli import limits
from _gramian_cli.tables.levels import Codes, Floats, KnownCodes
from _gramian_cli.tables.meaning import Field, looks_numeric
from _gramian_cli.tables.source import Cells, Source, as_text, tidy, where
from _gramian_cli.tables.spelling import Spelling, as_numpy
from gramian._for_command import in_threads, listing, show

TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


class Chunk(NamedTuple):
    start: int  # data rows of this file above the chunk
    values: Floats  # (rows, fields): a number or a level's code, NaN where missing
    blank: np.ndarray | None  # rows of nothing but separators; None if no cell is missing
    cells: Cells


def scan(
    source: Source,
    fields: Sequence[Field],
    spelling: Spelling,
    codes: Mapping[int, Codes],
    also: Sequence[int] = (),
) -> Iterator[Chunk]:
    """``also`` are further columns to have among the ``cells``."""
    positions = [source.find(field.name) for field in fields]
    weights = [j for j, field in enumerate(fields) if field.role == "weights"]

    def convert(cells: Cells) -> tuple[Cells, Floats, dict[int, pa.DictionaryArray]]:
        values, coded = np.empty((len(cells[positions[0]]), len(fields)), order="F"), {}
        for j, (field, i) in enumerate(zip(fields, positions, strict=True)):
            if not field.categorical:
                values[:, j] = spelling.numbers(
                    cells[i], source.storage[i] != "number" and cells[i].type != pa.float64()
                )
            elif pa.types.is_dictionary(cells[i].type) and not cells[i].null_count:
                coded[j] = cells[i]
            else:
                coded[j] = as_text(cells[i]).dictionary_encode("encode")
        return cells, values, coded

    if source.with_numbers and spelling.decimal == ".":
        texts = (i for field, i in zip(fields, positions, strict=True) if field.categorical)
        batches = source.with_numbers(set(positions).difference(texts, also))
    else:
        batches = source.batches(sorted({*positions, *also}))
    start = 0
    for cells, values, coded in in_threads(convert, _ahead(batches), limits.FILE_THREADS):
        for j, labels in coded.items():
            values[:, j] = codes[j].of(labels)
        if source.stored is not None:  # the flags that say how text spells a number are not for it
            stored = source.stored[start : start + len(values), positions]
            numbers = ~np.isnan(stored) & [not field.categorical for field in fields]
            values[numbers] = spelling.without_codes(stored[numbers])
        blank, negative = None, (values[:, weights] < 0).any()
        if negative or not np.isfinite(values).all():
            bad = np.isinf(values)
            bad[:, weights] |= values[:, weights] < 0
            if bad.any():
                row, j = map(int, np.argwhere(bad)[0])
                cell = tidy(as_text(cells[positions[j]])[row].as_py())
                place = f"{where(source.path, start + row)}, column {fields[j].name!r}"
                why = _fault(cell, values[row, j], fields[j], spelling, codes.get(j))
                raise ValueError(f"{place}: {show(cell)} {why}")
            blank = np.asarray(np.isnan(values).all(axis=1) & (source.separator is not None))
            for column in cells.values() if blank.any() else ():
                blank &= as_numpy(pc.utf8_length(pc.utf8_trim_whitespace(as_text(column)))) == 0
        yield Chunk(start, values, blank, cells)
        start += len(values)


def _ahead(batches: Iterator[Cells]) -> Iterator[Cells]:
    """Reading is the one step that threads cannot share, so it never waits."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, batches, None) for _ in range(2))
        while (cells := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, batches, None))
            yield cells


def _fault(cell: str, value: float, field: Field, spelling: Spelling, codes: Codes | None) -> str:
    if isinstance(codes, KnownCodes):
        close = difflib.get_close_matches(cell, codes.levels, n=1)
        hint = f"Did you mean {show(close[0])}?" if close else f"It knows {listing(codes.levels)}."
        return f"is a level that the model has not seen. {hint} A fit with --impute allows that."
    if np.isfinite(value):
        return "is negative, and a weight must be zero or more."
    advice = f"Correct it, or pass --missing={show(cell)} to treat it as missing."
    if re.fullmatch(r"[-+]?(inf|infinity|[0-9.]+e\+?[0-9]{3,})", cell, re.IGNORECASE):
        return f"is infinite. {advice}"
    if flags := spelling.advice(cell):
        return f"cannot be read as a number without a guess. {flags}"
    if cell.casefold() == field.name.casefold():
        return "repeats the header. Delete that row."
    if TOTAL.fullmatch(cell):
        return "marks a row of totals, which is not data. Delete that row."
    if "\n" in cell:
        return "is not a number. A quote opens there and may never close."
    if looks_numeric({cell: 1}):
        advice = "Write it as a plain number, with no unit and any minus sign in front."
    if field.role == "feature":
        name = repr(field.name)
        advice += (
            f" If the column holds labels, pass --categorical {name}; or else --exclude {name}."
        )
    return f"is not a number. {advice}"
