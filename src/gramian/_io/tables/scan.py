"""One pass over a file: its cells as numbers, or a message that names the first bad one."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramian._data.encoding import listing, show
from gramian._io.tables.levels import Codes, Floats, KnownCodes
from gramian._io.tables.meaning import Field, looks_numeric
from gramian._io.tables.source import Source, tidy
from gramian._io.tables.spelling import Spelling, trimmed

# Without pandas or Arrow, DuckDB streams only Python objects, at some 40 bytes a cell.
_CHUNK_CELLS = 1 << 16

_FULL, _BLANK, _UNEVEN = range(3)


class Chunk(NamedTuple):
    start: int  # data rows of this file above the chunk
    values: Floats  # (rows, fields): a number or a level's code, NaN where missing
    blank: NDArray[np.bool_]  # rows of nothing but separators and spaces


def scan(
    source: Source, fields: Sequence[Field], spelling: Spelling, codes: Mapping[str, Codes]
) -> Iterator[Chunk]:
    positions = [source.find(field.name) for field in fields]
    select = [_select(source, i, f, spelling) for i, f in zip(positions, fields, strict=True)]
    numeric = np.array([not field.categorical for field in fields])
    weights = np.array([field.role == "weights" for field in fields])
    start = 0
    size = max(64, _CHUNK_CELLS // (len(fields) + 1))
    for rows in source.rows(", ".join([*select, _shape(source)]), size=size):
        values = np.empty((len(rows), len(fields)))
        for j, field in enumerate(fields):
            cells = map(itemgetter(j), rows)
            if field.categorical:
                cells = map(codes[field.name].__getitem__, cells)
            values[:, j] = np.fromiter(cells, np.float64, len(rows))
        shape = np.fromiter(map(itemgetter(-1), rows), np.int8, len(rows))
        values[np.isin(values, spelling.missing_numbers) & numeric] = np.nan

        bad = np.isinf(values) | ((values < 0) & weights)
        # Uneven rows come first: their shifted cells can make a sound cell look like the stray one.
        faults = np.r_[np.flatnonzero(shape == _UNEVEN), np.flatnonzero(bad.any(axis=1))]
        if len(faults):
            row = int(faults[0])
            [text] = source.cells(1, skip=start + row)
            if shape[row] == _UNEVEN:
                raise ValueError(f"{source.where(start + row)}: {_uneven(source, text)}")
            j = int(bad[row].argmax())
            field, cell = fields[j], tidy(text[positions[j]] or "")
            if isinstance(known := codes.get(field.name), KnownCodes):
                problem = _unseen(cell, known.levels)
            elif np.isfinite(values[row, j]):
                problem = "is negative, and a weight must be zero or more."
            else:
                no_numbers = not np.isfinite(values[row, numeric]).any()
                problem = _not_a_number(cell, field, spelling, start + row == 0 and no_numbers)
            raise ValueError(
                f"{source.where(start + row)}, column {field.name!r}: {show(cell)} {problem}"
            )
        yield Chunk(start, values, shape == _BLANK)
        start += len(rows)
    if not source.reached_end(start):
        raise ValueError(
            f"{source.where(start)}: a quote opens here or just above and never closes."
        )


def _select(source: Source, i: int, field: Field, spelling: Spelling) -> str:
    if field.categorical:
        return f"c{i}::VARCHAR"
    if source.storage[i] == "number":
        return f"coalesce(c{i}::DOUBLE, 'nan'::DOUBLE)"
    return spelling.number(f"c{i}::VARCHAR")


def _shape(source: Source) -> str:
    """SQL that tells full rows from blank ones and from those with the wrong number of fields."""
    if source.separator is None:
        return str(_FULL)
    named = len(source.names)
    columns = [f"c{i}" for i in range(named + source.spare)]

    def empty(cells: list[str]) -> str:
        return f"{trimmed('concat(' + ', '.join(cells) + ')')} = ''"

    # A cell that starts above '!' and within ASCII is not blank, which spares most rows the trim.
    blank = f"CASE WHEN c0 >= '!' AND c0 < '~' THEN false ELSE {empty(columns)} END"
    uneven = f"c{named - 1} IS NULL"
    if source.spare:
        uneven += f" OR CASE WHEN c{named} IS NULL THEN false ELSE NOT {empty(columns[named:])} END"
    return f"CASE WHEN {blank} THEN {_BLANK} WHEN {uneven} THEN {_UNEVEN} ELSE {_FULL} END"


def _uneven(source: Source, row: Sequence[str | None]) -> str:
    cells = [cell for cell in row if cell is not None]
    text = show((source.separator or "").join(cells))
    if len(cells) < len(source.names):
        return (
            f"{text} has only {len(cells)} of the {len(source.names)} fields. "
            "Complete the row, close any open quote, or delete the row if it is a note."
        )
    return (
        f"{text} has {len(cells)} fields where the header has {len(source.names)}. Put quotes "
        "around cells that hold the separator, or pass --separator or --skip."
    )


def _unseen(cell: str, levels: Sequence[str]) -> str:
    close = difflib.get_close_matches(cell, levels, n=1)
    advice = f"Did you mean {show(close[0])}?" if close else f"It knows {listing(levels)}."
    return f"is a level that the model has not seen. {advice}"


def _not_a_number(cell: str, field: Field, spelling: Spelling, under_header: bool) -> str:
    if re.fullmatch(r"[-+]?(inf|infinity|[0-9.]+e\+?[0-9]{3,})", cell, re.IGNORECASE):
        return f"is infinite. Correct it, or pass --missing={show(cell)} to treat it as missing."
    if advice := spelling.advice(cell):
        return f"cannot be read as a number without a guess. {advice}"
    if tidy(cell).casefold() == field.name.casefold():
        return "repeats the header. Delete that row."
    if looks_numeric({cell: 1}):
        advice = "Write it as a plain number, with no unit and any minus sign in front."
    else:
        advice = f"Correct it, or pass --missing={show(cell)} to treat it as missing."
    if under_header:
        advice = (
            "If this is a row of units, delete it, or leave it out with "
            f"--missing={show(cell)} and the same for its other cells."
        )
    if field.role == "feature":
        advice += f" If the column holds labels, pass --categorical {field.name!r}."
    return f"is not a number. {advice}"
