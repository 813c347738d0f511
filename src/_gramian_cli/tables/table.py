"""Tables for the command line: files as batches of encoded rows."""

import tempfile
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from _gramian_cli import limits
from _gramian_cli.tables.formats import find_files, open_source
from _gramian_cli.tables.gaps import rare_gaps, tally
from _gramian_cli.tables.layout import Layout
from _gramian_cli.tables.levels import ClusterCodes, Codes, Floats, settle_classes
from _gramian_cli.tables.meaning import Field, TargetKind, Wanted, choose_fields, count_cells
from _gramian_cli.tables.options import Patterns, ReadOptions, title
from _gramian_cli.tables.parquet import hive_partitions
from _gramian_cli.tables.remembered import remember
from _gramian_cli.tables.sample import RandomRows
from _gramian_cli.tables.scan import Chunk, scan
from _gramian_cli.tables.source import Source
from _gramian_cli.tables.spelling import find_spelling, missing_spellings
from _gramian_cli.tables.suspects import Totals, missing_codes
from gramian._for_command import (
    MISSING_LEVEL,
    Batch,
    Coded,
    CodedBatches,
    Column,
    FirstPass,
    Reading,
    Schema,
    listing,
)

_SEEKING = threading.Lock()
#: Follows the first pass: its batches have codes, for the levels that the schema has so far.
Watch = Callable[[Iterator[tuple[Batch, Schema]]], object]


class Table:
    """The usable rows of some files. Each ``iter`` gives them again, in file order.

    Few rows stay in memory. Many wait in a temporary file if ``copy`` is set, and are otherwise
    parsed again. ``rows_read`` leaves out blank rows, ``missing`` counts the missing cells by
    column, and ``notices`` are for the user.
    """

    def __init__(
        self, files: list[Path], fields: list[Field], options: ReadOptions, impute: bool, copy: bool
    ) -> None:
        self.impute, self.rows_read, self.rows_used = impute, 0, 0
        self.missing, self.notices = Counter[str](), list[str]()
        self._files, self._fields, self._options, self._copy = files, fields, options, copy
        self._inputs = sum(field.role == "feature" for field in fields)
        self._width = sum(field.role != "cluster" for field in fields)
        self._coded = {
            j: (Codes if j < self._width else ClusterCodes)(
                field.name, missing_spellings(options, field.keeps_na)
            )
            for j, field in enumerate(fields)
            if field.categorical
        }
        self._levelled = {j: codes for j, codes in self._coded.items() if j < self._width}
        self.layout = self._layout([Column(field.name) for field in fields])
        self.known: FirstPass | None = None  # for whoever watched the first pass to set
        self.lookups: dict[int, Floats] = {}  # from a column's codes to its levels' positions
        self._lows, self._highs = np.full((2, len(fields)), np.nan)
        self._sample = RandomRows(len(fields))
        self._rows = tempfile.SpooledTemporaryFile(8 * limits.HELD_VALUES + 1)  # noqa: SIM115
        weakref.finalize(self, self._rows.close)

    @property
    def schema(self) -> Schema:
        return self.layout.schema

    def __iter__(self) -> Iterator[Batch]:
        size = max(1, limits.BATCH_VALUES // len(self.schema.features))
        for values, *rest in self.coded():
            X = Coded(values, self.schema)
            for rows in (slice(start, start + size) for start in range(0, len(values), size)):
                yield X[rows], *(part[rows] for part in rest)

    def values(self) -> Iterator[Floats]:
        """The rows, as the ``layout`` describes them. Any clusters come last."""
        return map(self._settled, self._parsed() if self._rows.closed else self._held())

    def sample(self) -> Batch:
        return self.layout.batch(self._settled(self._sample.rows()))

    def _settled(self, values: Floats) -> Floats:
        for j, lookup in self.lookups.items():
            values[:, j] = lookup[values[:, j].astype(np.intp)]
        return values

    def coded(self) -> Iterator[Batch]:
        return map(self.layout.batch, self.values())

    def clusters(self) -> np.ndarray | None:
        """The number of each row's cluster, with a column for each grouping."""
        if self._width == len(self._fields):
            return None
        return np.concatenate([values[:, self._width :].astype(int) for values in self.values()])

    @property
    def reading(self) -> Reading:
        """For a model to keep."""
        ends = zip(self._fields, self._lows.tolist(), self._highs.tolist(), strict=True)
        ranges = {
            field.name: (low, high)
            for field, low, high in ends
            if field.role == "feature" and not field.categorical and low <= high
        }
        return remember(self._options, ranges)

    def _layout(self, columns: list[Column]) -> Layout:
        beside = slice(self._inputs, self._width)
        schema = Schema(tuple(columns[: self._inputs]), columns[self._inputs].name)
        return Layout(schema, tuple(columns[beside]), tuple(f.role for f in self._fields[beside]))

    def _held(self) -> Iterator[Floats]:
        width = len(self._fields)
        size = max(1, limits.BATCH_VALUES // width)
        for start in range(0, self.rows_used, size):
            values = np.empty((min(size, self.rows_used - start), width))
            with _SEEKING:  # folds read side by side
                self._rows.seek(start * width * 8)
                self._rows.readinto(values.data)
            yield values

    def _parsed(self) -> Iterator[Floats]:
        for path in self._files:
            for chunk in self._scan(open_source(path, self._options), []):
                if any(len(self._coded[j].labels) > len(to) for j, to in self.lookups.items()):
                    raise ValueError(f"{path} changed while it was being read.")
                yield self._usable(chunk)

    def _scan(self, source: Source, notices: list[str]) -> Iterator[Chunk]:
        numeric = [source.find(field.name) for field in self._fields if not field.categorical]
        spelling = find_spelling(source, numeric, self._options)
        notices += source.notices
        if spelling.decimal == "," and not (self._options.decimal or self._options.thousands):
            notices.append(f"{source.path}: read commas in numbers as decimal marks.")
        return scan(source, self._fields, spelling, self._coded)

    def _usable(self, chunk: Chunk) -> Floats:
        if chunk.blank is None:
            return chunk.values
        values = chunk.values[~np.isnan(chunk.values[:, self.impute * self._inputs :]).any(axis=1)]
        for j, codes in self._coded.items():
            if (absent := np.isnan(values[:, j])).any():
                values[absent, j] = codes.code(MISSING_LEVEL)
        return values

    def _first_pass(self, first: Source, tell_extra: bool) -> Iterator[tuple[Batch, Schema]]:
        names, known = [field.name for field in self._fields], set(map(str.casefold, first.names))
        for path in self._files:
            source = first if path is first.path else open_source(path, self._options)
            totals = Totals(self._fields)
            for chunk in self._scan(source, self.notices):
                totals.add(chunk)
                self.rows_read += len(chunk.values)
                if chunk.blank is not None:
                    self.rows_read -= int(chunk.blank.sum())
                    absent = np.isnan(chunk.values[~chunk.blank]).sum(axis=0)
                    self.missing += dict(zip(names, absent.tolist(), strict=True))
                if not len(values := self._usable(chunk)):
                    continue
                self._sample.add(values)
                yield self.layout.batch(values), self._keep(values)
            self.notices += totals.check(source, self.impute)
            if tell_extra and (extra := [n for n in source.names if n.casefold() not in known]):
                self.notices.append(f"Left out {listing(extra)} of {path}: not in {first.path}.")
        self.notices += missing_codes(self._sample.rows(), self._fields)
        for field, high in zip(self._fields, self._highs, strict=True):
            if field.role == "weights" and high == 0:
                raise ValueError(f"{first.path}: every weight in column {field.name!r} is zero.")

    def _keep(self, values: Floats) -> Schema:
        self.rows_used += len(values)
        self._lows = np.fmin(self._lows, np.fmin.reduce(values))
        self._highs = np.fmax(self._highs, np.fmax.reduce(values))
        columns = [Column(field.name) for field in self._fields]
        for j, codes in self._levelled.items():
            codes.counts += np.bincount(values[:, j].astype(np.intp), minlength=len(codes.counts))
            columns[j] = Column(codes.name, tuple(codes.labels), reference=False)
        levels = sum(int(np.count_nonzero(codes.counts)) - 2 for codes in self._levelled.values())
        if self._inputs + levels > limits.MAX_FEATURES:
            raise ValueError(
                f"The columns and their levels make more than {limits.MAX_FEATURES:,} features, "
                "which is the limit. Choose fewer with --columns or --exclude."
            )
        if not self._copy and self.rows_used * len(self._fields) > limits.HELD_VALUES:
            self._rows.close()
        try:
            self._rows.closed or self._rows.write(values.tobytes())
        except OSError as error:
            error.filename = f"The copy of the rows in TMPDIR, {tempfile.gettempdir()}"
            raise
        return Schema(tuple(columns[: self._inputs]))

    def _finish(self, name: str, kind: TargetKind, fit_intercept: bool) -> None:
        if not self.rows_used:
            why = f"each of its {self.rows_read:,} has a missing cell, in {tally(self.missing)}."
            advice = " Pass --impute, or leave columns out with --exclude." * (not self.impute)
            raise ValueError(f"{name} has no usable rows: {why}{advice}")
        columns, classes, y = [Column(field.name) for field in self._fields], None, self._inputs
        for j, codes in self._levelled.items():
            columns[j], self.lookups[j] = codes.settle(self._fields[j], self.notices)
        if y in self.lookups and kind != "anything":
            columns[y], classes, numbers = settle_classes(columns[y], kind == "two classes")
            self.lookups[y] = numbers[self.lookups[y].astype(np.intp)]
        self.layout = replace(self._layout(columns), classes=classes)
        for j, place in rare_gaps(self.layout, kind, self.coded()).items() if self.impute else ():
            *levels, _ = columns[j].levels or ()
            columns[j] = replace(columns[j], levels=tuple(levels), gap=levels[place])
            self.lookups[j][self.lookups[j] == len(levels)] = place
        schema = self._layout(columns).schema
        schema = schema if fit_intercept else schema.without_intercept()
        if fixed := [c.name for c in schema.columns if not c.features]:
            self.notices.append(f"No feature comes from {listing(fixed, 5)}, with only one level.")
        if not schema.features:
            raise ValueError(f"{name} has no column that varies, to predict the target from.")
        if twice := [f for f, count in Counter(schema.features).items() if count > 1]:
            raise ValueError(f"Two features would be named {listing(twice)}. Rename a column.")
        schema = CodedBatches(self.coded, schema).imputing().schema if self.impute else schema
        self.layout = replace(self.layout, schema=schema)


def open_table(
    patterns: Patterns,
    wanted: Wanted,
    options: ReadOptions,
    *,
    fit_intercept: bool = True,
    impute: bool = False,
    copy: bool = True,
    watch: Watch = iter,
) -> Table:
    """Read and check every row."""
    options, passed_over = replace(options, wanted=(wanted.target,)), list[str]()
    files = find_files(patterns, passed_over.append)
    first, cells = _survey(files, options)
    if not any(cells):
        raise ValueError(f"{title(patterns)} has no data rows.{first.other}")
    fields, notices = choose_fields(first, cells, wanted, options)
    table = Table(files, fields, options, impute, copy)
    table.notices += passed_over + notices
    watch(batches := table._first_pass(first, wanted.columns is None and not wanted.formula))
    deque(batches, 0)
    table._finish(title(patterns), wanted.kind, fit_intercept)
    return table


def _survey(files: Sequence[Path], options: ReadOptions) -> tuple[Source, list[Counter[str]]]:
    """The first file, and a sample of its columns, which goes on into later ones if it is small."""
    cells = count_cells(first := open_source(files[0], options), options)
    for path in files[1:]:
        if all(cells) and max(counts.total() for counts in cells) >= 500:
            break
        source = open_source(path, options)
        more = dict(zip(source.names, count_cells(source, options), strict=True))
        for name, counts in zip(first.names, cells, strict=True):
            counts.update(more.get(name, ()) if counts.total() < 10_000 else ())
    # A partition that differs between the files is a column like any other.
    varied = {
        key
        for path in {path.parent: path for path in files if first.partitions}.values()
        for key, _ in first.partitions.items() - hive_partitions(path).items()
    }
    reserved = {name: held for name, held in first.reserved.items() if name not in varied}
    return replace(first, reserved=reserved), cells
