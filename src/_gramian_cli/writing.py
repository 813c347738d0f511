"""Batches of predictions as CSV or Parquet, worked out and formatted in several threads."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from _gramian_cli import limits
from _gramian_cli.tables.source import as_text
from _gramian_cli.terminal import plain
from gramian._for_command import in_threads

T = TypeVar("T")
Columns = dict[str, pa.Array | np.ndarray]
#: From a batch to the columns that are copied, and those that are computed.
Work = Callable[[T], tuple[Columns, Columns]]

#: How a cell that a spreadsheet would run starts. A plain number with a sign is none.
_FORMULA, _NUMBER = r"^(\s*[-+=@]|[\t\r])", r"^\s*[-+]\d*\.?\d+([eE][-+]?\d+)?$"
#: What a terminal would obey: control characters, and those that turn the direction of text.
_ESCAPES = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def write_csv(file: IO[bytes], work: Work[T], batches: Iterator[T], printed: bool) -> None:
    """Numbers read back exactly. A gap is NaN, since most readers skip an empty line."""
    # A pipe may end on a terminal too, but its reader needs the line ends and joiners in a cell.
    hidden = r"[\p{Cc}\p{Cf}]" if sys.stdout.isatty() else _ESCAPES
    shown = hidden if printed else None

    def formatted(batch: T) -> tuple[list[str], bytes]:
        kept, computed = work(batch)
        columns = [_inert(as_text(cells), shown) for cells in kept.values()]
        for values in computed.values():
            cells = _arrow(values)
            if values.dtype == object:
                cells = _inert(cells, shown)
            elif (gaps := np.isnan(values)).any():
                cells = pc.if_else(pa.array(gaps), "NaN", as_text(cells))
            columns.append(cells)
        return [*kept, *computed], _lines(columns)

    for number, (names, lines) in enumerate(in_threads(formatted, batches, limits.FILE_THREADS)):
        if not number:
            header = io.StringIO()
            names = _inert(_texts(names), shown).to_pylist()
            csv.writer(header, lineterminator="\n").writerow(names)
            file.write(header.getvalue().encode())
        file.write(lines)


def write_parquet(file: IO[bytes], work: Work[T], batches: Iterator[T]) -> None:
    def gathered(batch: T) -> pa.Table:
        kept, computed = work(batch)
        columns = {name: as_text(cells) for name, cells in kept.items()}
        columns |= {name: _arrow(values) for name, values in computed.items()}
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    tables = in_threads(gathered, batches, limits.FILE_THREADS)
    schema = next(tables).schema  # of no rows
    # Predictions neither repeat nor compress.
    texts = [field.name for field in schema if field.type == pa.string()]
    packing = {name: "snappy" if name in texts else "none" for name in schema.names}
    with pyarrow.parquet.ParquetWriter(
        file, schema, compression=packing, use_dictionary=texts
    ) as writer:
        for table in filter(len, tables):
            writer.write_table(table.rename_columns(schema.names))


def _arrow(values: np.ndarray) -> pa.Array:
    if values.dtype == object:
        return pa.array(values, pa.string())
    # pa.array would import pandas.
    buffer = pa.py_buffer(np.ascontiguousarray(values, np.float64))
    return pa.Array.from_buffers(pa.float64(), len(values), [None, buffer])


def _texts(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), *map(pa.py_buffer, (ends, b"".join(encoded))))


def _inert(cells: pa.Array, hidden: str | None) -> pa.Array:
    """With an apostrophe before what would be a formula, and what is ``hidden`` spelt out."""
    if hidden and pc.any(found := pc.match_substring_regex(cells, hidden)).as_py():
        cells = pc.replace_with_mask(
            cells, found, _texts(map(plain, cells.filter(found).to_pylist()))
        )
    if not pc.any(risky := pc.match_substring_regex(cells, _FORMULA)).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _lines(columns: list[pa.Array]) -> bytes:
    """Arrow quotes all text or none, so it is none where that is safe in any dialect."""
    texts = (cells for cells in columns if cells.type == pa.string())
    quoted = any(pc.any(pc.match_substring_regex(t, '[,;\t"\r\n]')).as_py() for t in texts)
    style = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.Table.from_arrays(columns, [""] * len(columns)), sink, style)
    return sink.getvalue()
