"""CSV, TSV and columns aligned with spaces.

Arrow reads regular rows, in several threads for as long as there are no quotes. At the first row
that it cannot read, Python's reader takes over, and makes sense of it or says what is wrong.
"""

import _csv
import codecs
import collections
import contextlib
import csv
import functools
import gzip
import itertools
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv

from _gramian_cli import limits
from _gramian_cli.tables.header import TOP_ROWS, named_row, parse_rows, usual_width
from _gramian_cli.tables.options import ReadOptions
from _gramian_cli.tables.source import Cells, Row, Source, in_batches, tidy, where
from _gramian_cli.tables.unquoted import unquoted_batches
from gramian._for_command import show

_ALIGNED = "  "  # any run of spaces and tabs


def open_delimited(path: Path, options: ReadOptions) -> Source:
    csv.field_size_limit(limits.MAX_ROW_BYTES)
    with _lines(path, options) as lines:
        head = list(_head(lines))
        if head and 4 * head[0].count("\0") > len(head[0]):  # as in UTF-16
            raise UnicodeError
    separator, top, ends = _split(head, options)
    mark = re.escape(separator)
    padded = separator != " " and bool(re.search(f'{mark} +"|" +{mark}', "".join(head)))
    text = _Text(path, options, separator, padded, usual_width(top)[1], ends)
    source = parse_rows(path, top, separator[0], options, text.batches, [])
    plain = codecs.lookup(options.encoding).name == "utf-8" and path.suffix.lower() != ".gz"
    if plain and separator != _ALIGNED and 1 < text.fields == len(source.names):
        return replace(source, with_numbers=functools.partial(text.with_numbers, source.above))
    return source


def _head(lines: Iterator[str]) -> Iterator[str]:
    """The first lines: fewer if they are long."""
    size = 0
    for count, line in enumerate(itertools.islice(lines, TOP_ROWS), 1):
        yield line
        if (size := size + len(line)) > (limits.MAX_LINE if count < 20 else 2**20):
            return


def _split(head: list[str], options: ReadOptions) -> tuple[str, list[Row], list[int]]:
    """The separator that splits most rows alike, the rows, and the lines above each."""
    given, found = options.separator, list[tuple[tuple[float, ...], str, list[Row], list[int]]]()
    for separator in [given, *[_ALIGNED] * (given == " ")] if given else [*",;\t|", _ALIGNED]:
        reader, top, ends = _reader(head, separator, True, strict=False), [], [0]
        with contextlib.suppress(csv.Error):
            for row in reader:
                top.append(list(map(tidy, row)))
                ends.append(reader.line_num)
        named, (alike, width), lead = named_row(top, options), usual_width(top), 0.0
        if separator == _ALIGNED and not given:
            # Spaces are in cells too, so on a tie they separate only where they line numbers up.
            lined_up = any(re.search(r"\d  +[-.\d]", line) for line in head)
            lead = 0.5 if lined_up and max(found[i][0][1] for i in (0, 1, 3)) < alike else -0.5
        names = 0 if named is None else min(2, len(top[named]))
        # Commas may be decimal marks, so they give way on a tie.
        merit = names, alike + lead, width > 1 and separator in ";\t"
        found.append((merit, separator, top, ends))
    best = max(found, key=lambda candidate: candidate[0])
    return (found[0] if best[0][0] == 1 and not best[0][1] else best)[1:]


def _reader(lines: Iterable[str], separator: str, padded: bool, strict: bool) -> "_csv.Reader":
    if separator == _ALIGNED:
        lines = (line.replace("\t", " ").strip().removeprefix("# ") + "\n" for line in lines)
    elif padded := padded and separator != " ":
        after_quote = re.compile(f'(?<=") +(?={re.escape(separator)}|\r?$)')
        lines = (after_quote.sub("", line) for line in lines)
    skip = padded or separator == _ALIGNED
    return csv.reader(lines, delimiter=separator[0], skipinitialspace=skip, strict=strict)


@dataclass(frozen=True)
class _Text:
    path: Path
    options: ReadOptions
    separator: str
    padded: bool  # whether there are spaces outside quotes
    fields: int  # in most rows
    lines_above: list[int]  # each of the first rows

    def batches(self, start: int, width: int) -> Iterator[Cells]:
        above, done, multiline = self.lines_above[start], 0, False
        if self.separator != _ALIGNED and not self.padded:
            with contextlib.suppress(pa.ArrowInvalid, OSError, UnicodeError):
                for batch in self._arrow(above, max(width, self.fields)):
                    texts = (column.buffers()[2].to_pybytes() for column in batch.columns)
                    if any(column.buffers()[2].size for column in batch.columns[width:]):
                        break
                    multiline = multiline or any(b"\n" in text or b"\r" in text for text in texts)
                    done += len(batch)
                    yield dict(enumerate(batch.columns[:width]))
                else:
                    if multiline:  # to Arrow, a quote that never closes is one long cell
                        collections.deque(self._rows(above, width), 0)
                    return
        yield from in_batches(itertools.islice(self._rows(above, width), done, None), width)

    def with_numbers(self, start: int, numbers: Collection[int]) -> Iterator[Cells]:
        above, done = (self.options.skip or 0) + self.lines_above[start], 0
        for cells in unquoted_batches(self.path, self.separator, above, self.fields, numbers):
            if cells is None:
                break
            done += len(cells[0])
            yield cells
        else:
            return
        for cells in self.batches(start, self.fields):
            if done < len(cells[0]):
                yield {i: column[done:] for i, column in cells.items()}
            done = max(0, done - len(cells[0]))

    def _arrow(self, above: int, fields: int) -> Iterator[pa.RecordBatch]:
        names = list(map(str, range(fields)))
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=min(4, 1 + fields // 500) * limits.MAX_ROW_BYTES,
            skip_rows=(self.options.skip or 0) + above,
            column_names=names,
            encoding=self.options.encoding,
        )
        # In a single column, an empty line is a missing cell.
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=fields > 1
        )
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        packing = {".gz": "gzip"}.get(self.path.suffix.lower())
        with pa.input_stream(self.path.absolute(), packing) as file:
            yield from filter(len, pyarrow.csv.open_csv(file, reading, parsing, types))

    def _rows(self, above: int, width: int) -> Iterator[Row]:
        with _lines(self.path, self.options) as lines:
            rows = _reader(itertools.islice(lines, above, None), self.separator, self.padded, True)
            done = 0
            try:
                for row in filter(None, rows) if width > 1 else rows:
                    yield row if len(row) == width else self._evened(row, width, done)
                    done += 1
            except csv.Error as error:
                long = "a cell of over 2 MB, or " * ("limit" in str(error))
                faults = f"{long}a quote that never closes, or text after a closing quote"
                raise ValueError(f"{where(self.path, done)} has {faults}.") from None

    def _evened(self, row: Row, width: int, number: int) -> Row:
        if not "".join(row[width:] if len(row) > width else row).strip():
            return (row + [""] * width)[:width]
        start = f"{where(self.path, number)}: {show(self.separator[0].join(row))} has"
        raise ValueError(
            f"{start} only {len(row)} of the {width} fields. Complete the row, close any open "
            "quote, or delete the row if it is a note."
            if len(row) < width
            else f"{start} {len(row)} fields where the header has {width}. Put quotes around "
            "cells that hold the separator, or pass --separator or --skip."
        )


@contextlib.contextmanager
def _lines(path: Path, options: ReadOptions) -> Iterator[Iterator[str]]:
    """Those below ``--skip``."""
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as text:
            yield itertools.islice(_bounded(path, text), options.skip or 0, None)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text. Name the file's encoding with --encoding, "
            "such as `--encoding cp1252` or `--encoding utf-16`."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be read: {error}.") from error


def _bounded(path: Path, text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(functools.partial(text.readline, limits.MAX_LINE), ""), 1):
        if len(line) == limits.MAX_LINE:
            raise ValueError(
                f"{path}, line {number:,} is longer than the limit of 16 MB, or 2 MB for a cell."
            )
        yield line
