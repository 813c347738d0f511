"""Tables for the command line: CSV, TSV and Parquet files as batches of encoded rows."""

import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gramian._core import limits
from gramian._core.schema import Column, Schema
from gramian._data.encoding import encode, listing
from gramian._io.tables.formats import find_files, open_source
from gramian._io.tables.levels import Codes, Floats, KnownCodes, check_features
from gramian._io.tables.meaning import Field, choose_fields, count_cells, take_sample
from gramian._io.tables.options import Patterns, ReadOptions, title
from gramian._io.tables.scan import scan
from gramian._io.tables.source import Source
from gramian._io.tables.spelling import Spelling, find_spelling, missing_spellings
from gramian._io.tables.totals import Totals

BATCH_BYTES = 4 << 20
_IN_MEMORY_BYTES = 16 << 20
_DEFAULTS = ReadOptions()

Progress = Callable[[int], object]


class Table:
    """The usable rows of some files. Each ``iter`` gives them again, in file order.

    A batch is ``(X, y)``, or ``(X, y, w)`` with weights, and all but the last have the same length.
    The files are parsed once, by :func:`open_table`. The parsed rows wait in memory if they are
    few, and otherwise in a temporary file that has no name and goes with the table.

    Attributes:
        schema: The columns behind ``X``, and the target.
        rows_read: Data rows, not counting blank ones.
        rows_used: Rows with no missing cell in a column that is used.
        missing: The number of missing cells in each used column that has any.
        notices: What the reader decided, as plain text for the user.
    """

    def __init__(self, fields: Sequence[Field], options: ReadOptions) -> None:
        self.schema = Schema(())
        self.rows_read = self.rows_used = 0
        self.missing: dict[str, int] = {}
        self.notices: list[str] = []
        self._fields = fields
        self._options = options
        missing = missing_spellings(options)
        self._codes = {f.name: Codes(f.name, missing) for f in fields if f.categorical}
        self._counts = {name: np.zeros(limits.MAX_LEVELS, np.int64) for name in self._codes}
        self._absent = np.zeros(len(fields), np.int64)
        self._any_weight = False
        self._lookups: dict[int, Floats] = {}
        self._rows = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._rows.close)

    def __iter__(self) -> Iterator[tuple[Floats, ...]]:
        width, inputs = len(self._fields), len(self.schema.columns)
        size = _batch_rows(max(width, len(self.schema.features)))
        for start in range(0, self.rows_used, size):
            values = np.empty((min(size, self.rows_used - start), width))
            self._rows.seek(start * width * 8)  # each time, so that two iterators can interleave
            self._rows.readinto(values.data)
            for j, lookup in self._lookups.items():
                values[:, j] = lookup[values[:, j].astype(np.intp)]
            yield encode(values[:, :inputs], self.schema), *values[:, inputs:].T.copy()

    def _add(self, source: Source, progress: Progress | None) -> None:
        spelling = _spelling(source, self._fields, self._options)
        self.notices += source.notices
        if spelling.decimal == "," and not (self._options.decimal or self._options.thousands):
            self.notices.append(f"{source.path}: read commas in numbers as decimal marks.")
        totals = Totals(self._fields)
        for chunk in scan(source, self._fields, spelling, self._codes):
            totals.add(chunk)
            values = chunk.values[~chunk.blank]
            absent = np.isnan(values)
            self.rows_read += len(values)
            self._absent += absent.sum(axis=0)
            self._keep(values[~absent.any(axis=1)])
            if progress is not None:
                progress(self.rows_read)
        self.notices += totals.check(source)

    def _keep(self, values: Floats) -> None:
        self.rows_used += len(values)
        self._any_weight |= bool(values[:, -1].any())
        for j, field in enumerate(self._fields):
            if field.categorical:
                codes = values[:, j].astype(np.intp)
                self._counts[field.name] += np.bincount(codes, minlength=limits.MAX_LEVELS)
        inputs = sum(field.role == "feature" and not field.categorical for field in self._fields)
        check_features(inputs + sum(int(np.count_nonzero(c)) - 1 for c in self._counts.values()))
        try:
            self._rows.write(values.tobytes())
        except OSError as error:
            raise ValueError(
                f"The parsed rows cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error

    def _finish(self, name: str, forced: set[str], fit_intercept: bool) -> None:
        counts = zip(self._fields, self._absent.tolist(), strict=True)
        self.missing = {field.name: count for field, count in counts if count}
        if not self.rows_used:
            worst = ", ".join(f"{c!r} ({n:,})" for c, n in Counter(self.missing).most_common(5))
            raise ValueError(
                f"{name} has no usable rows: each of its {self.rows_read:,} rows has a missing "
                f"cell. Most are in {worst}. Leave columns out with --exclude."
            )
        if self._fields[-1].role == "weights" and not self._any_weight:
            raise ValueError(f"{name}: every weight in column {self._fields[-1].name!r} is zero.")
        columns = []
        for j, field in enumerate(self._fields):
            if field.categorical:
                column, self._lookups[j], notices = self._codes[field.name].settle(
                    self._counts[field.name].tolist(), field.name in forced
                )
                columns.append(column)
                self.notices += notices
            elif field.role == "feature":
                columns.append(Column(field.name))
        self.schema = Schema(tuple(columns), self._fields[len(columns)].name)
        self.schema = self.schema if fit_intercept else self.schema.without_intercept()
        self.notices += [
            f"Column {column.name!r} is always {column.levels[0]!r}, so it has no feature."
            for column in self.schema.columns
            if column.levels and not column.features
        ]
        if not self.schema.features:
            raise ValueError(f"{name} has no column that varies, to predict the target from.")
        if twice := [f for f, count in Counter(self.schema.features).items() if count > 1]:
            raise ValueError(f"Two features would be named {listing(twice)}. Rename a column.")


def open_table(
    patterns: Patterns,
    target: str,
    *,
    weights: str | None = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    options: ReadOptions = _DEFAULTS,
    progress: Progress | None = None,
    fit_intercept: bool = True,
) -> Table:
    """Read and check every row. ``progress`` is called with the number of rows read so far.

    Raises:
        ValueError: For anything wrong with the files or the options, with a message for the user.
    """
    files = find_files(patterns)
    with open_source(files[0], options) as first:
        cells = _survey(first, files[1:], options)
        if not any(cells):
            if sum(any(row) for _, row in first.top) > 1:  # the rows may have passed for a title
                first.find(target)
            raise ValueError(f"{title(patterns)} has no data rows.")
        fields, notices = choose_fields(first, cells, target, weights, columns, exclude, options)
        table = Table(fields, options)
        table.notices += notices
        table._add(first, progress)
    known = {name.casefold() for name in first.names}
    for path in files[1:]:
        with open_source(path, options) as source:
            table._add(source, progress)
        extra = [name for name in source.names if name.casefold() not in known]
        if extra and columns is None:
            table.notices.append(f"Left out {listing(extra)} of {path}: not in {first.path}.")
    forced = {first.names[i] for i in first.find_all(options.categorical)}
    table._finish(title(patterns), forced, fit_intercept)
    return table


def read_for_prediction(
    patterns: Patterns, schema: Schema, *, options: ReadOptions = _DEFAULTS
) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
    """Stream ``(X, complete)`` with one row for each data row. Missing cells are zero in ``X``.

    Raises:
        ValueError: During the iteration, for a missing column, an unseen level or a bad cell.
    """
    fields = [Field(c.name, c.levels is not None, role="input") for c in schema.columns]
    missing = missing_spellings(options)
    codes = {c.name: KnownCodes(c.name, missing, c.levels) for c in schema.columns if c.levels}
    size = _batch_rows(len(schema.features))
    for path in find_files(patterns):
        with open_source(path, options) as source:
            for chunk in scan(source, fields, _spelling(source, fields, options), codes):
                for start in range(0, len(chunk.values), size):
                    values = chunk.values[start : start + size]
                    complete = np.asarray(~np.isnan(values).any(axis=1))
                    yield encode(np.nan_to_num(values), schema), complete


def _survey(first: Source, later: Sequence[Path], options: ReadOptions) -> list[Counter[str]]:
    """A sample of the first file's columns, which goes on into later files if it is small."""
    cells = count_cells(first, take_sample(first), options)
    for path in later:
        if all(cells) and max(counts.total() for counts in cells) >= 500:
            break
        with open_source(path, options) as source:
            found = count_cells(source, take_sample(source), options)
        more = dict(zip(source.names, found, strict=True))
        for name, counts in zip(first.names, cells, strict=True):
            if counts.total() < 10_000:
                counts.update(more.get(name, ()))
    return cells


def _spelling(source: Source, fields: Sequence[Field], options: ReadOptions) -> Spelling:
    numeric = [source.find(field.name) for field in fields if not field.categorical]
    return find_spelling(source, take_sample(source), numeric, options)


def _batch_rows(width: int) -> int:
    return max(1, BATCH_BYTES // (8 * max(1, width)))
