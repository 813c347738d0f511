"""The layout of a CSV or TSV file. DuckDB finds the separator and the header."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from gramian._data.encoding import listing
from gramian._io.tables.options import ReadOptions
from gramian._io.tables.source import (
    Source,
    Storage,
    check_width,
    connect,
    literal,
    path_literal,
    tidy,
)

_TOP_ROWS = 50
# Left free, the sniffer takes an apostrophe for a quote and a row that starts with # for a comment.
_QUOTING = "quote='\"', escape='\"', comment=''"
_NO_QUOTING = "quote='', escape='', comment=''"


class _Layout(NamedTuple):
    separator: str
    skip: int
    header: bool
    width: int
    multiline: bool = True  # whether a quoted cell may hold a line break
    memory: int | None = None


def open_delimited(path: Path, stored: Path, options: ReadOptions) -> Source:
    """The table in ``path``, whose UTF-8 text is in ``stored``."""
    compression = "gzip" if stored.suffix.lower() == ".gz" else "none"
    file = f"{path_literal(stored)}, compression='{compression}', {_QUOTING}"
    with connect(path) as database:
        layout = _sniff(database, file, options)
        check_width(path, layout.width)
        read = _read(file, layout, layout.width + 64)
        top = [
            tuple(tidy(cell) for cell in row if cell is not None)
            for row in database.execute(f"{read} LIMIT {_TOP_ROWS}").fetchall()
        ]
    first = next((i for i, row in enumerate(top) if any(row)), None)
    if first is None:
        below = f" below line {options.skip}" if options.skip else ""
        raise ValueError(f"{path} is empty{below}.")

    notices = []
    if layout.skip and options.skip is None:
        notices.append(f"{path}: the table starts on line {layout.skip + 1}; --skip changes that.")
    start = first + layout.header
    data = [row for row in top[start:] if any(row)]
    names = list(top[first]) if layout.header else [""] * len(top[first])
    if layout.header and _has_row_names(names, data):
        names.insert(0, "")
        notices.append(f"{path}: the header is one field short, so rows start with a row name.")
    # A separator at the end of the header does not oblige the rows to have one.
    while layout.header and not names[-1] and not any(any(row[len(names) - 1 :]) for row in data):
        names.pop()
    unnamed = {i for i, name in enumerate(names) if re.fullmatch(r"|Unnamed: \d+", name)}
    names = [name or f"column{i + 1}" for i, name in enumerate(names)]
    if not layout.header:
        unnamed = set()
        if options.header is None:
            notices.append(
                f"{path} seems to have no header, so its columns are {listing(names, 3)}. "
                "If the first row holds names, pass --header."
            )

    # DuckDB's parallel scanner cannot pad rows in a file that has line breaks inside quotes. The
    # serial one can, but keeps the text that it has read until it meets a memory limit.
    with connect(path) as database:
        odd = "contains(c0, '\"') AND (strlen(c0) - strlen(replace(c0, '\"', ''))) % 2 = 1"
        found = database.execute(f"{_read_lines(file, layout)} WHERE {odd} LIMIT 1").fetchall()
    layout = layout._replace(multiline=bool(found), memory=_memory(top) if found else None)

    # Only when it reads a single column does DuckDB keep an empty line, there a missing cell.
    widest = max(len(names), *map(len, top))
    width = 1 if widest == 1 else widest + 1
    if width == 1:
        with connect(path) as database:
            lines = database.execute(f"{_read(file, layout, 1)} LIMIT {_TOP_ROWS}").fetchall()
        start = next((i for i, (cell,) in enumerate(lines) if tidy(cell or "")), 0) + layout.header
    storage: tuple[Storage, ...] = ("text",)
    return Source(
        path=path,
        query=f"{_read(file, layout, width)} OFFSET {start}",
        names=tuple(names),
        storage=storage * len(names),
        unnamed=frozenset(unnamed),
        separator=layout.separator,
        spare=width - len(names),
        notices=tuple(notices),
        top=_lines(path, file, layout),
        reached_end=lambda rows: _reached_end(path, file, layout, width, start + rows),
        memory=layout.memory,
    )


def _memory(top: list[tuple[str, ...]]) -> int:
    """Room for the scanner's buffers, and for a few of its chunks of 2,048 rows like these."""
    row = max(sum(len(cell) + 64 for cell in row) for row in top)
    return (64 + row // 128) * 2**20


def _sniff(database: duckdb.DuckDBPyConnection, file: str, options: ReadOptions) -> _Layout:
    given = "sample_size=2048, auto_type_candidates=['DOUBLE']"
    if options.separator is not None:
        given += f", delim={literal(options.separator)}"
    if options.skip is not None:
        given += f", skip={options.skip}"
    # On its own the sniffer splits at decimal commas, and answers one uneven row with a single
    # column or by skipping the header. Ask it again until it finds columns with names.
    hints = ["", ", delim=';'", ", ignore_errors=true", ", null_padding=true, parallel=false"]
    if options.separator is not None:
        del hints[1]
    attempts = [f"{file}, {given}{hint}" for hint in hints]
    # A quote that is never closed hides the separator too, and deserves its own message.
    attempts.append(f"{file.replace(_QUOTING, _NO_QUOTING)}, {given}")
    found = []
    for arguments in attempts:
        with suppress(duckdb.InvalidInputException):
            [answer] = database.execute(
                f"SELECT Delimiter, SkipRows, HasHeader, len(Columns) FROM sniff_csv({arguments})"
            ).fetchall()
            found.append(_Layout(*answer))
            if found[-1].header and found[-1].width > 1:
                break
    # With no answer at all, reading the rows will say what is wrong with them.
    best = max(
        found,
        key=lambda layout: (layout.width > 1, layout.header),
        default=_Layout(options.separator or ",", options.skip or 0, True, 1),
    )
    return best if options.header is None else best._replace(header=options.header)


def _read(file: str, layout: _Layout, width: int) -> str:
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    # No unquoted cell is a line end, so an empty cell stays '' and NULL marks an absent field.
    # With a single column no field can be absent, and DuckDB keeps empty lines only as NULL.
    nulls = "null_padding=true, nullstr=chr(10)" if width > 1 else "nullstr=''"
    return (
        f"FROM read_csv({file}, auto_detect=false, header=false, columns={{{columns}}}, "
        f"delim={literal(layout.separator)}, skip={layout.skip}, "
        f"{nulls}, allow_quoted_nulls=false, hive_partitioning=false, "
        f"parallel={width == 1 or not layout.multiline}, "
        "buffer_size=4000000, max_line_size=2000000)"
    )


def _read_lines(file: str, layout: _Layout) -> str:
    unquoted = file.replace(_QUOTING, _NO_QUOTING) + ", strict_mode=false"
    return _read(unquoted, layout._replace(separator="\x1f"), 1)


def _reached_end(path: Path, file: str, layout: _Layout, width: int, rows: int) -> bool:
    """Whether the rows cover every line: at a quote that never closes, DuckDB stops in silence."""
    with connect(path, layout.memory) as database:
        count = f"SELECT count(*) {_read_lines(file, layout)} WHERE c0 <> ''"
        [(lines,)] = database.execute(count).fetchall()
        if lines <= rows:
            return True
        cells = ", ".join(f"c{i}" for i in range(width))
        breaks = f"len(regexp_extract_all(concat_ws(',', {cells}), '[\\r\\n]+'))"
        count = f"SELECT coalesce(sum({breaks}), 0) {_read(file, layout, width)}"
        [(inside_cells,)] = database.execute(count).fetchall()
    return bool(lines <= rows + inside_cells)


def _has_row_names(names: list[str], data: list[tuple[str, ...]]) -> bool:
    """Whether the rows start with a distinct label that the header leaves out, as R writes them."""
    return (
        len(names) > 1
        and all(len(row) == len(names) + 1 and row[0] for row in data)
        and any(row[-1] for row in data)
        and len({row[0] for row in data}) == len(data)
    )


def _lines(path: Path, file: str, layout: _Layout) -> tuple[tuple[int, tuple[str, ...]], ...]:
    """The first lines, empty ones too, so that a message can say which ``--skip`` would help."""
    read = _read_lines(file, layout._replace(skip=0))
    with suppress(ValueError), connect(path) as database:
        lines = database.execute(f"{read} LIMIT {_TOP_ROWS}").fetchall()
        return tuple(
            (above, tuple(tidy(cell).strip('"') for cell in (line or "").split(layout.separator)))
            for above, (line,) in enumerate(lines)
        )
    return ()
