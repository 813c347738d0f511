"""Categorical columns as indicators, also across parts of the data that each saw some levels."""

import difflib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian._core.backend import run
from gramian._core.moments import Moments
from gramian._core.rows import S
from gramian._core.schema import Column, Schema


class Levels(NamedTuple):
    """The levels that a column's type lists, in its order, and those that occur."""

    declared: tuple[str, ...]
    seen: frozenset[str]

    def ordered(self, unseen: bool) -> tuple[str, ...]:
        declared = (level for level in self.declared if unseen or level in self.seen)
        return (*declared, *sorted(self.seen.difference(self.declared)))


#: The input columns in order, with None for a numeric one.
Survey = dict[str, Levels | None]

BOOLEAN = Levels(("False", "True"), frozenset(("False", "True")))


def encode(values: np.ndarray, schema: Schema) -> np.ndarray:
    """(rows, features) from (rows, columns), in which a level is its position."""
    if all(column.levels is None for column in schema.columns):
        return np.ascontiguousarray(values)
    X, i, j = np.zeros((len(values), len(schema.features))), 0, 0
    # Neighbouring numeric columns are copied together.
    for column, neighbours in itertools.groupby(
        schema.columns, lambda c: c.levels is not None and c
    ):
        count = len(list(neighbours))
        if column:
            rows = np.flatnonzero(values[:, i])
            X[rows, j - 1 + values[rows, i].astype(np.intp)] = 1
        else:
            X[:, j : j + count] = values[:, i : i + count]
        i, j = i + count, j + (len(column.features) if column else count)
    return X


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
    return Schema(tuple(Column(n, found and found.ordered(unseen)) for n, found in survey.items()))


def common_schema(schemas: Sequence[Schema]) -> Schema:
    """The first schema, with the levels of all."""
    levels = {column.name: column.levels for column in schemas[0].columns}
    for schema in schemas[1:]:
        if odd := {column.name for column in schema.columns}.symmetric_difference(levels):
            raise ValueError(f"cannot merge: only some parts have {listing(sorted(odd))}")
        if len({schema.target, schemas[0].target} - {None}) > 1:
            raise ValueError(
                f"cannot merge rows whose responses are {schemas[0].target!r} and {schema.target!r}"
            )
        for name, theirs in ((column.name, column.levels) for column in schema.columns):
            if theirs and (ours := levels.get(name)):
                levels[name] = _union(ours, theirs)
    return Schema(tuple(Column(*item) for item in levels.items()), schemas[0].target)


def aligned(summary: S, schema: Schema) -> S:
    """The summary, which has its response axis, as if its rows had been encoded by ``schema``."""
    if summary._schema is None or summary._schema.columns == schema.columns:
        return summary._replace(_schema=None)
    A, b = (a.astype(summary.weight.dtype) for a in recoding(summary._schema, schema))
    return run(_recoded, summary._replace(_schema=None), A, b)


def recoding(old: Schema, new: Schema) -> tuple[np.ndarray, np.ndarray]:
    """A and b such that rows x encoded by ``old`` are x A + b encoded by ``new``.

    The map is affine because the old reference level is 1 less the other indicators.
    """
    A, b = np.zeros((len(old.features), len(new.features))), np.zeros(len(new.features))
    starts = np.cumsum([0] + [len(column.features) for column in old.columns])
    places = {
        column.name: (column.levels, i) for column, i in zip(old.columns, starts[:-1], strict=True)
    }
    j = 0
    for column in new.columns:
        levels, i = places[find_column(column.name, list(places))]
        if levels is None and column.levels is None:
            A[i, j] = 1
        elif levels is None or column.levels is None:
            raise ValueError(f"column {column.name!r} holds numbers in one part, levels in another")
        else:
            for place, level in enumerate(levels):
                if level not in column.levels:
                    raise UnseenLevel(column, level)
                if (to := column.levels.index(level)) and place:
                    A[i + place - 1, j + to - 1] = 1
                elif to:
                    A[i : i + len(levels) - 1, j + to - 1], b[j + to - 1] = -1, 1
        j += len(column.features)
    return A, b


def find_column(name: str, names: Sequence[str]) -> str:
    if name in names:
        return name
    close = difflib.get_close_matches(name, names, n=1)
    advice = f"did you mean {close[0]!r}?" if close else f"its columns are {listing(names)}"
    raise ValueError(f"X has no column {name!r}: {advice}")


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


def show(cell: str) -> str:
    """A name or a cell for a message: short, and with control characters escaped."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def listing(items: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + rest


def _recoded(summary: Any, A: Any, b: Any) -> Any:
    products = (
        {"xx": A.T @ summary.xx @ A, "xy": A.T @ summary.xy}
        if isinstance(summary, Moments)
        else {"rx": summary.rx @ A}
    )
    origin, offset = summary._x_origin @ A + b, summary._x_offset @ A
    return summary._replace(_x_origin=origin, _x_offset=offset, **products)
