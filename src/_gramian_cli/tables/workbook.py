"""A sheet of an Excel or OpenDocument workbook."""

import dataclasses
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from _gramian_cli.tables.header import TOP_ROWS, parse_rows
from _gramian_cli.tables.options import ReadOptions
from _gramian_cli.tables.source import Source, in_batches, reading, tidy
from gramian._for_command import find_level, listing


def open_sheet(path: Path, options: ReadOptions) -> Source:
    with reading(path, CalamineError), CalamineWorkbook.from_path(path) as book:
        sheets = book.sheet_names
        at = 0 if options.sheet is None else find_level(options.sheet, sheets, str.casefold)
        if at is None:
            raise ValueError(f"{path} has no sheet {options.sheet!r}. It has {listing(sheets)}.")
        merges = path.suffix.lower() != ".ods"  # whose reader refuses to look for them
        sheet = book.get_sheet_by_index(at, load_merged_cells=merges)
        cells = sheet.to_python(skip_empty_area=False)
        # Merged cells store their value once, at the top left.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
            for row in cells[top + 1 : bottom + 1]:
                row[left : left + 1] = cells[top][left : left + 1]
    cells = cells[options.skip :]
    rows = [list(map(_text, row)) for row in cells]
    others = f"the first sheet of {listing(sheets, 5)}; --sheet changes that."
    chosen = options.sheet is not None or len(sheets) == 1
    advice = "" if chosen else f" This is {others}"
    if not any(map(any, top_rows := [list(map(tidy, row)) for row in rows[:TOP_ROWS]])):
        raise ValueError(f"{path}: the sheet {sheets[at]!r} is empty.{advice}")
    notices = [] if chosen else [f"{path}: read {others}"]
    source = parse_rows(path, top_rows, "", options, lambda i, n: in_batches(rows[i:], n), notices)
    numbers = [[v if type(v) in (int, float) else np.nan for v in row] for row in cells]
    return dataclasses.replace(
        source, stored=np.array(numbers, float)[source.above :], other=advice
    )


def _text(cell: object) -> str:
    # A workbook stores the name 2024 and the code 7 as floats.
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e21
    return f"{cell:.0f}" if whole else str(cell)
