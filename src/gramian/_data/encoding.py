"""Categorical columns as indicators, and their levels across parts that each saw some."""

import copy
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from gramian._core import limits
from gramian._core.schema import Column, Schema
from gramian._core.sparse import SparseMatrix
from gramian._data.imputation import with_fills
from gramian._data.messages import listing, show, suggestion


class Levels(NamedTuple):
    """The levels that a column's type lists, in its order, and those that occur."""

    declared: tuple[str, ...]
    seen: frozenset[str]
    #: As a ``Column``'s.
    gap: str | None = None

    def ordered(self, unseen: bool) -> tuple[str, ...]:
        declared = (level for level in self.declared if unseen or level in self.seen)
        return (*declared, *sorted(self.seen.difference(self.declared)))


#: The input columns in order, with None for a numeric one.
Survey = dict[str, Levels | None]

BOOLEAN = Levels(("False", "True"), frozenset(("False", "True")))

#: What pandas and Dask call an index with no name, when they store it as a column.
STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")

#: The level that missing text is, where it is imputed.
MISSING_LEVEL = "(missing)"


def gap_place(column: Column) -> int | None:
    """The position of the level that a missing cell takes, if the training rows had any."""
    level, levels = MISSING_LEVEL if column.gap is None else column.gap, column.levels or ()
    return levels.index(level) if level in levels else None


def encode(values: np.ndarray, schema: Schema) -> np.ndarray:
    """(rows, features) from (rows, columns), in which a level is its position.

    Where a column is imputed, NaN and a level that no training row had become its features' means.
    """
    if not schema.imputes:
        return _indicators(values, schema)
    values, unseen, start = values.astype(np.float64), [], 0
    for x, column in zip(values.T, schema.columns, strict=True):
        width = len(column.levels) - column.reference if column.levels else 1
        if column.fill is not None:
            gaps, fill = np.isnan(x), np.array(column.fill)
            x[gaps] = 0 if column.levels else fill[0]
            if column.levels and (gaps := gaps | (fill == 0)[x.astype(np.intp)]).any():
                unseen.append((gaps, slice(start, start + width), fill[column.reference :]))
        start += width
    X = _indicators(values, schema)
    for rows, features, means in unseen:
        X[rows, features] = means
    return X


def _indicators(values: np.ndarray, schema: Schema) -> np.ndarray:
    if all(column.levels is None for column in schema.columns):
        return np.ascontiguousarray(values)
    X, i, j = np.zeros((len(values), len(schema.features))), 0, 0
    # Neighbouring numeric columns are copied together.
    for column, neighbours in itertools.groupby(
        schema.columns, lambda c: c.levels is not None and c
    ):
        count = len(list(neighbours))
        if column:
            places = values[:, i].astype(np.intp) - column.reference
            rows = np.flatnonzero(places >= 0)
            X[rows, j + places[rows]] = 1
        else:
            X[:, j : j + count] = values[:, i : i + count]
        i, j = i + count, j + (len(column.features) if column else count)
    return X


class Indexed(Protocol):
    """Rows that a slice or an index array turns into an ndarray."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray: ...


class Coded:
    """``encode(values, schema)`` as a matrix, whose rows are formed when they are asked for."""

    ndim = 2

    def __init__(self, values: Indexed, schema: Schema) -> None:
        self.values, self.schema = values, schema
        widths = [len(c.levels) - c.reference if c.levels else 1 for c in schema.columns]
        self.shape = len(values), sum(widths)
        self._starts = np.cumsum([0, *widths])
        self._numeric = [j for j, column in enumerate(schema.columns) if column.levels is None]
        self._coded = [j for j, c in enumerate(schema.columns) if c.levels and widths[j]]
        zeros, count = self.shape[1] - len(widths), len(widths)
        sparse = zeros >= max(limits.SPARSE_FEATURES, 4 * count) and not schema.imputes
        self.stored = count if sparse else None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        plain = len(self._numeric) == len(self.schema.columns) and not self.schema.imputes
        return self.values[index] if plain else encode(self.values[index], self.schema)

    @property
    def learns(self) -> bool:
        """Whether one row's features depend on the other rows."""
        return self.schema.imputes

    def refilled(self, weights: np.ndarray | None) -> "Coded":
        """The same rows, whose features have learnt from them under these weights."""
        size = max(1, limits.BATCH_VALUES // max(1, len(self.schema.columns)))
        pieces = (
            (np.asarray(self.values[rows], np.float64), None if weights is None else weights[rows])
            for rows in (slice(start, start + size) for start in range(0, len(self), size))
        )
        filled = copy.copy(self)
        filled.schema = with_fills(self.schema, pieces)
        return filled

    def sparse_rows(self, index: slice | np.ndarray) -> SparseMatrix:
        """Each row stores one value for each category, which is zero for a reference level."""
        from scipy import sparse

        (dense, codes), count = self._parted(index), len(self._coded)
        n, p = len(dense), self.shape[1]
        columns, ones = np.empty((n, count), np.int32), np.ones((n, count))
        for i, j in enumerate(self._coded):
            places = codes[i].astype(np.int32, copy=False) - self.schema.columns[j].reference
            columns[:, i] = np.maximum(places, 0) + int(self._starts[j])
            ones[places < 0, i] = 0
        ends = np.arange(0, n * count + 1, count, dtype=np.int32)
        stored = sparse.csr_array((ones.ravel(), columns.ravel(), ends), (n, p))
        dense = np.asarray(dense, np.float64)
        return SparseMatrix(stored, dense, self._starts[self._numeric], np.zeros(p))

    def _parted(self, index: slice | np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The numeric columns, and the codes of each category. A frame holds them apart already."""
        if hasattr(self.values, "parted") and (found := self.values.parted(index, self._coded)):
            return found
        values = self.values[index]
        return values[:, self._numeric], [values[:, j] for j in self._coded]


def find_level(label: str, levels: Sequence[str], *forms: Callable[[str], str]) -> int | None:
    """The position of a label, or else of the one level that equals it in one of these forms."""
    if label in levels:
        return levels.index(label)
    for form in forms:
        if (known := list(map(form, levels))).count(form(label)) == 1:
            return known.index(form(label))
    return None


def has_text(survey: Survey) -> bool:
    """Whether further rows could bring further levels."""
    return any(found not in (None, BOOLEAN) for found in survey.values())


def merge_surveys(a: Survey, b: Survey) -> Survey:
    """The columns of ``a``, with the levels of both. Empty data have an empty survey."""
    merged = dict(a or b)
    for name, ours in a.items():
        if ours is not None and (theirs := b.get(name)) is not None:
            merged[name] = Levels(_union(ours.declared, theirs.declared), ours.seen | theirs.seen)
    return merged


def settle(survey: Survey, *, unseen: bool = False) -> Schema:
    """A declared level that never occurs would be a column of zeros: ``unseen`` keeps it."""
    columns = (
        Column(name, found.ordered(unseen), gap=found.gap) if found else Column(name)
        for name, found in survey.items()
    )
    return Schema(tuple(columns))


def with_levels(schema: Schema, other: Schema) -> Schema:
    """The schema, with any further levels that the other has in columns of the same names."""
    if schema.imputes:  # it has an answer for any level
        return schema
    theirs = {column.name: column.levels for column in other.columns}
    # A formula may have chosen its reference, which has to stay first.
    union = (lambda a, b: tuple(dict.fromkeys(a + b))) if schema.formula else _union
    columns = (
        replace(c, levels=union(c.levels, more)) if c.levels and (more := theirs.get(c.name)) else c
        for c in schema.columns
    )
    return replace(schema, columns=tuple(columns))


def find_column(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise ValueError(
            f"X has no column {name!r}: {suggestion(name, list(names), 'its columns')}"
        )
    return name


class UnseenLevel(ValueError):
    def __init__(self, column: Column, level: str, row: int | None = None) -> None:
        super().__init__(column, level, row)  # so that it pickles, on its way from a worker

    def __str__(self) -> str:
        column, level, row = self.args
        place = "" if row is None else f" at row {row}"
        return (
            f"column {column.name!r} has the unseen level {show(level)}{place}: the known "
            f"levels are {listing(column.levels)}"
        )


def _union(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    if set(a) <= set(b) or set(b) <= set(a):
        return max(a, b, key=len)
    joined = tuple(dict.fromkeys(a + b))
    return tuple(sorted(joined)) if list(a) == sorted(a) and list(b) == sorted(b) else joined
