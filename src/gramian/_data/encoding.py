"""Categorical columns as indicators, also across parts of the data that each saw some levels."""

import difflib
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields, replace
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

#: What pandas and Dask call an index with no name, when they store it as a column.
STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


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
            places = values[:, i].astype(np.intp) - column.reference
            rows = np.flatnonzero(places >= 0)
            X[rows, j + places[rows]] = 1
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


def with_levels(schema: Schema, other: Schema) -> Schema:
    """The schema, with any further levels that the other has in columns of the same names."""
    theirs = {column.name: column.levels for column in other.columns}
    columns = (
        replace(c, levels=_union(c.levels, more))
        if c.levels and (more := theirs.get(c.name))
        else c
        for c in schema.columns
    )
    return replace(schema, columns=tuple(columns))


def with_responses(schema: Schema | None, names: tuple[str, ...] | None) -> Schema | None:
    return replace(schema or Schema((), positional=True), responses=names) if names else schema


def responses_of(schema: Schema | None) -> tuple[str, ...] | None:
    return None if schema is None else schema.responses


def match_responses(
    given: tuple[str, ...] | None, known: tuple[str, ...] | None, *, strict: bool = False
) -> tuple[str, ...] | None:
    """The order for the ``given`` responses. Unless ``strict``, all-new names go by position."""
    if not (given and known) or sorted(given) == sorted(known):
        return known or given
    if strict or set(given) & set(known):
        raise ValueError(f"the responses are {listing(given)} here, and {listing(known)} before")
    return given


def common_schema(schemas: Sequence[Schema]) -> Schema:
    """The first schema that names its columns, with the levels of all."""
    common, responses = next(filter(None, schemas), schemas[0]), None
    for schema in filter(None, schemas):
        if odd := {c.name for c in schema.columns} ^ {c.name for c in common.columns}:
            raise ValueError(f"cannot merge: only some parts have {listing(sorted(odd))}")
        if len({schema.target, common.target} - {None}) > 1:
            raise ValueError(
                f"cannot merge rows whose responses are {common.target!r} and {schema.target!r}"
            )
        common = with_levels(common, schema)
    for schema in schemas:
        responses = match_responses(schema.responses, responses, strict=True)
    return replace(common, responses=responses)


def aligned(summary: S, schema: Schema) -> S:
    """The summary, which has its response axis, as if its rows had been encoded by ``schema``."""
    own, summary = summary._schema, summary._replace(_schema=None)
    if own is not None and own.responses and schema.responses not in (None, own.responses):
        order = np.array([own.responses.index(name) for name in schema.responses or ()])
        parts = (f.name for f in fields(summary) if f.metadata.get("per_response"))
        summary = summary._replace(**{name: getattr(summary, name)[..., order] for name in parts})
    if not own or own.columns == schema.columns:
        return summary
    return run(_recoded, summary, *(a.astype(summary.weight.dtype) for a in recoding(own, schema)))


def recoding(old: Schema, new: Schema) -> tuple[np.ndarray, np.ndarray]:
    """A and b such that rows x encoded by ``old`` are x A + b encoded by ``new``.

    The map is affine because a reference level's indicator is 1 less the others.
    """
    A, b = np.zeros((len(old.features), len(new.features))), np.zeros(len(new.features))
    sources = {column.name: (column, span) for column, span in spans(old)}
    for column, into in spans(new):
        source, span = sources[find_column(column.name, sources)]
        if source.levels is None and column.levels is None:
            A[span, into] = 1
        elif source.levels is None or column.levels is None:
            raise ValueError(f"column {column.name!r} holds numbers in one part, levels in another")
        elif unseen := [level for level in source.levels if level not in column.levels]:
            raise UnseenLevel(column, unseen[0])
        else:
            places = np.array([[column.levels.index(level)] for level in source.levels])
            rows = encode(places, Schema((column,)))
            b[into] = rows[0] * source.reference
            A[span, into] = rows[source.reference :] - b[into]
    return A, b


def spans(schema: Schema) -> list[tuple[Column, slice]]:
    """Each column, and where its features lie."""
    ends = itertools.accumulate((len(column.features) for column in schema.columns), initial=0)
    return list(
        zip(schema.columns, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
    )


def find_column(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise ValueError(
            f"X has no column {name!r}: {suggestion(name, list(names), 'its columns')}"
        )
    return name


def suggestion(name: str, names: Sequence[str], subject: str) -> str:
    close = difflib.get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"{subject} are {listing(names)}"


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
