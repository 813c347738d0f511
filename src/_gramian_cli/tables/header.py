"""Where a table starts among the first rows of a text or a sheet, and what its columns are."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from _gramian_cli.tables.options import ReadOptions
from _gramian_cli.tables.source import Cells, Row, Source
from _gramian_cli.tables.spelling import PLAIN, missing_spellings
from gramian._for_command import listing

TOP_ROWS = 200


def usual_width(top: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the commonest number of fields above one, and that number."""
    widths = Counter(len(row) for row in top if len(row) > 1 and any(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def named_row(top: Sequence[Row], options: ReadOptions) -> int | None:
    """The fullest row that holds a wanted column's name, and is not below a row of data."""
    wanted, width, found = {name.casefold() for name in options.wanted}, usual_width(top)[1], {}
    for i, row in enumerate(top):
        if wanted.intersection(map(str.casefold, row)):
            found[i] = sum(map(bool, row))
        if 2 * sum(bool(PLAIN.fullmatch(cell)) for cell in row) > width:
            break
    return max(found, key=found.__getitem__, default=None)


def parse_rows(
    path: Path,
    top: Sequence[Row],
    separator: str,
    options: ReadOptions,
    read: Callable[[int, int], Iterator[Cells]],
    notices: list[str],
) -> Source:
    """``top`` starts below ``--skip``, and ``read`` takes the rows to pass over and the width."""
    if not any(map(any, top)):
        raise ValueError(f"{path} is empty{f' below line {options.skip}' * bool(options.skip)}.")
    first, named = _first_row(top, options)
    names, data = list(top[first]), [row for row in top[first + 1 :] if any(row)]
    if any(map(any, top[:first])):
        notices.append(f"{path}: the table starts on line {first + 1}; --skip changes that.")
    missing, header = missing_spellings(options), options.header
    if header is None and not (header := named or _words_over(names, data, missing) != 0):
        advice = "If the first row holds names, pass --header."
        notices.append(f"{path} seems to have no header: its columns are column1, ... {advice}")
    start = first + bool(header)
    if not header:
        names = [""] * len(names)
    elif data[1:] and _is_units(data[0], data[1:], missing):
        start = top.index(data[0], start) + 1
        second = listing([cell for cell in data.pop(0) if cell], 3)
        notices.append(f"{path}: left out the row under the header ({second}), as a second header.")
    if header and _has_row_names(names, data):
        names.insert(0, "")
        notices.append(f"{path}: the header is one field short, so rows start with a row name.")
    # A separator at the end of the header does not oblige the rows to have one.
    while header and not names[-1] and not any(any(row[len(names) - 1 :]) for row in data):
        names.pop()
    unnamed = (i for i, name in enumerate(names) if re.fullmatch(r"|Unnamed: \d+", name))
    return Source(
        path=path,
        names=tuple(name or f"column{i + 1}" for i, name in enumerate(names)),
        storage=tuple("text" for _ in names),
        batches=lambda _: read(start, len(names)),
        unnamed=frozenset(unnamed if header else ()),
        separator=separator,
        notices=tuple(notices),
        above=start,
    )


def _first_row(top: Sequence[Row], options: ReadOptions) -> tuple[int, bool]:
    """The header or else the first data row, and whether a wanted name is in it."""
    filled, width = [i for i, row in enumerate(top) if any(row)], usual_width(top)[1]
    named = None if options.header is False else named_row(top, options)
    if options.skip is not None:
        return filled[0], named == filled[0]
    if named is not None and (len(top[named]) > 1 or named == filled[0]):
        return named, True
    for i in filled:
        cells = [cell for cell in top[i] if cell]
        title = width > 2 and len(cells) == 1 and not PLAIN.fullmatch(cells[0])
        if len(top[i]) >= width - (width > 2) and not title:
            return i, False
    return filled[0], False


def _words_over(row: Row, below: Sequence[Row], missing: frozenset[str]) -> int | None:
    """How many of the row's cells are words over a column of numbers. None if nothing tells."""
    numeric = [
        cell
        for cell, *rest in zip(row, *(r for r in below[:20] if len(r) == len(row)), strict=True)
        if all(PLAIN.fullmatch(other) or other in missing for other in rest or [cell])
    ]
    words = sum(not (cell in missing or PLAIN.fullmatch(cell)) for cell in numeric)
    return words if words or (any(map(PLAIN.fullmatch, numeric)) and row[0] + row[-1]) else None


def _is_units(row: Row, below: Sequence[Row], missing: frozenset[str]) -> bool:
    here, next_row = (sum(map(bool, map(PLAIN.fullmatch, cells))) for cells in (row, below[0]))
    return not here and next_row > 1 and bool(_words_over(row, below, missing))


def _has_row_names(names: Row, data: Sequence[Row]) -> bool:
    """Whether the rows start with a distinct label that the header leaves out, as R writes them."""
    return (
        len(names) > 1
        and all(len(row) == len(names) + 1 and row[0] for row in data)
        and any(row[-1] for row in data)
        and len({row[0] for row in data}) == len(data)
    )
