"""pandas, Polars and Arrow tables, through narwhals. This is imported when the first is met."""

import dataclasses
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gramian._core import limits
from gramian._core.backend import backend
from gramian._core.schema import Column, Schema
from gramian._data.checks import as_numeric
from gramian._data.encoding import (
    BOOLEAN,
    MISSING_LEVEL,
    STORED_INDEX,
    Coded,
    Levels,
    Survey,
    UnseenLevel,
    find_column,
    find_level,
    listing,
    settle,
    with_levels,
)
from gramian._data.imputation import in_pieces, with_fills
from gramian._data.kinds import ImputedFrame, column_names, is_frame, is_series
from gramian._data.warn import warn

_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


class Frame:
    """A table whose columns go by their names as text."""

    def __init__(self, native: Any) -> None:
        self.imputed = isinstance(native, ImputedFrame)
        native = native.frame if self.imputed else native
        if type(native).__name__ == "LazyFrame":
            raise TypeError("a LazyFrame is not rows: pass X.collect(), or X.collect_batches")
        if type(native).__name__ == "RecordBatch":
            native = sys.modules["pyarrow"].table(native)
        table = nw.from_native(native, allow_series=True)
        self.table: Any = table.to_frame() if isinstance(table, nw.Series) else table
        self.dtypes = {str(key): dtype for key, dtype in self.table.schema.items()}
        self.keys = {str(key): key for key in self.table.columns}

    def __getitem__(self, name: str) -> Any:
        return self.table.get_column(self.keys[find_column(name, self.keys)])

    def survey(self, others: Iterable[object], known: Schema | None = None) -> Survey:
        """The input columns: all but a stored index, and those that the ``others`` name.

        With a ``known`` schema, only its columns of text.
        """
        named = [name for other in others for name in column_names(other) or ()]
        taken = {find_column(name, self.keys) for name in named}
        if not len(self.table):
            return {}
        if known:
            names = [
                find_column(column.name, self.keys) for column in known.columns if column.levels
            ]
            find = self.as_category if known.formula else self._levels
            return {name: found for name in names if (found := find(name)) != BOOLEAN}
        find = self._levels_with_gaps if self.imputed else self._levels
        return {name: find(name) for name in self.columns if name not in taken}

    @property
    def columns(self) -> list[str]:
        """The names, but for those under which Arrow or Parquet has stored a pandas index."""
        schema = self.table.to_native().schema if self.table.implementation.is_pyarrow() else None
        stored = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", ())
        return [name for name in self.keys if not (name in stored or STORED_INDEX.fullmatch(name))]

    def beside(self, role: str, value: Any) -> Any:
        """``y`` or ``weights`` as numbers, if they are names of columns, a series or a frame."""
        if names := column_names(value):
            matrix = self.matrix(names, role)
        elif is_series(value) or is_frame(value):
            self._check_order(role, source := Frame(value))
            matrix = source.matrix(role=role)
        else:
            return value
        return matrix[:, 0] if isinstance(value, str) or is_series(value) else matrix

    def matrix(self, names: Sequence[str] = (), role: str | None = None) -> np.ndarray:
        """These columns, or all, as numbers."""
        columns = [self.numbers(name, role) for name in names or self.columns]
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)

    def numbers(self, name: str, role: str | None = None) -> np.ndarray:
        series = self._complete(name)
        if series.dtype.is_temporal() or series.dtype.is_nested():
            raise TypeError(
                f"column {name!r} holds {series.dtype} values: drop it, or convert it to numbers"
            )
        numeric = series.dtype.is_numeric() or series.dtype == nw.Boolean
        values = series.to_numpy() if numeric else series.to_list()
        return as_numeric(f"column {name!r}", values, role)

    def labels(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """A column's values as they are, and those that its type lists."""
        listed = self.dtypes[name] in (nw.Categorical, nw.Enum)
        return self._complete(name).to_numpy(), list(_categories(self[name])) if listed else []

    def holds_text(self, name: str) -> bool:
        return self.dtypes.get(name) in (nw.String, nw.Categorical, nw.Enum)

    def values(self, name: str) -> np.ndarray:
        """A column's texts, or else its numbers."""
        return self.labels(name)[0] if self.holds_text(name) else self.numbers(name)

    def as_category(self, name: str) -> Levels | None:
        """The levels of a column that ``C`` names, whatever it holds."""
        if self.dtypes[name] in (nw.Boolean, nw.Categorical, nw.Enum):
            return self._levels(name)
        return Levels((), frozenset(map(label, self._complete(name).unique().to_list())))

    def under(self, schema: Schema | None, y: Any) -> "Frame":
        """With the columns that the schema's formula makes, if it has one."""
        if not (schema and schema.formula):
            return self
        from gramian._data.formula.design import with_responses, with_terms

        responding = with_responses(self, schema.formula, column_names(y) or ())
        return with_terms(responding, schema.formula)

    def with_numbers(self, name: str, values: np.ndarray) -> Any:
        """The narwhals table, with these in place of a column."""
        column = nw.new_series(self.keys[name], values, backend=self.table.implementation)
        return self.table.with_columns(column)

    def codes(self, column: Column) -> np.ndarray:
        """Each row's position among the column's levels."""
        values, places = _factorised(self._complete(column.name))
        # A model fitted on a file spells a boolean as the file did.
        forms = [str.capitalize] * BOOLEAN.seen.issuperset(map(label, values))
        levels = column.levels or ()
        exact = {level: place for place, level in enumerate(levels)}
        labels = map(label, values)
        found = [exact[t] if t in exact else find_level(t, levels, *forms) for t in labels]
        if None in found:
            unseen = found.index(None)
            raise UnseenLevel(column, label(values[unseen]), int((places == unseen).argmax()))
        return np.array(found, np.int32)[places]

    def with_gaps(self, column: Column) -> np.ndarray:
        """The numbers or codes of a column that is imputed, with NaN where the model has none."""
        series, levels = _plain(self[column.name]), column.levels
        there = ~series.is_null().to_numpy().astype(bool)
        known = _alone(series.drop_nulls(), column.name)
        values = np.full(len(there), np.nan)
        if levels is None:
            values[there] = known.numbers(column.name) if there.any() else 0
            return values
        labels = set(map(label, known[column.name].unique().to_list()))
        forms = [str.capitalize] * BOOLEAN.seen.issuperset(labels)
        new = sorted(t for t in labels.difference(levels) if find_level(t, levels, *forms) is None)
        values[there] = known.codes(Column(column.name, (*levels, *new)))
        values[values >= len(levels)] = np.nan
        if MISSING_LEVEL in levels:
            values[~there] = levels.index(MISSING_LEVEL)
        if new:
            warn(
                f"column {column.name!r} has levels that the model has not seen, which get the "
                f"column's average effect: {listing(new, 5)}"
            )
        return values

    def _levels_with_gaps(self, name: str) -> Levels | None:
        if not (self.holds_text(name) or self.dtypes[name] == nw.Boolean):
            return None
        gaps = _plain(self[name]).is_null()
        series = _plain(self[name]) if self.dtypes[name] == nw.String else self[name]
        found = _alone(series.filter(~gaps), name)._levels(name)
        if found is None or not gaps.any():
            return found
        levels = (
            *(level for level in found.ordered(False) if level != MISSING_LEVEL),
            MISSING_LEVEL,
        )
        return Levels(levels, frozenset(levels))

    def _complete(self, name: str) -> Any:
        series = _plain(self[name])
        if series.null_count():
            raise ValueError(
                f"column {name!r} has a missing value at row {series.is_null().arg_true()[0]}: "
                "drop the row or fill the value, as gm.impute(X) does for features"
            )
        return series

    def _levels(self, name: str) -> Levels | None:
        dtype = self.dtypes[name]
        if dtype == nw.Boolean:
            return BOOLEAN
        if dtype not in (nw.String, nw.Categorical, nw.Enum):
            return None
        seen = frozenset(map(label, self._complete(name).unique().to_list()))
        if dtype == nw.String:
            _check_text(name, seen)
            return Levels((), seen)
        declared = (label(level) for level in _categories(self[name]) if level is not None)
        return Levels(tuple(dict.fromkeys(declared)), seen)

    def _check_order(self, role: str, other: "Frame") -> None:
        ours, theirs = (nw.maybe_get_index(frame.table) for frame in (self, other))
        if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
            return
        if ours.isin(theirs).all():
            raise ValueError(
                f"{role} has the index of X in another order, and rows are paired by position: "
                f"pass {role}.loc[X.index], or {role}.to_numpy() if the order is meant"
            )


class FrameValues:
    """A frame's input columns as numbers and codes, gathered when rows are asked for."""

    def __init__(self, frame: Frame, schema: Schema) -> None:
        self._length = len(frame.table)
        self._schema = schema
        self._converted: dict[int, np.ndarray] = {}
        self._plain: dict[Any, int] = {}
        for j, column in enumerate(schema.columns):
            dtype = frame.dtypes.get(column.name, nw.Unknown())
            if column.levels is None and (dtype.is_float() or dtype.is_integer()):
                self._plain[frame.keys[column.name]] = j
            elif column.fill is not None:
                self._converted[j] = frame.with_gaps(column)
            elif column.levels is not None:
                self._converted[j] = frame.codes(column)
            else:
                self._converted[j] = frame.numbers(column.name)
        self._table = frame.table
        if list(self._plain) != frame.table.columns:
            positions = {key: i for i, key in enumerate(frame.table.columns)}
            self._table = frame.table[:, [positions[key] for key in self._plain]]

    def __len__(self) -> int:
        return self._length

    def parted(self, index: slice | np.ndarray, coded: list[int]) -> tuple[Any, list[Any]] | None:
        """The numbers and the ``coded`` columns, if the former need no conversion."""
        columns = self._schema.columns
        if not self._plain or any(columns[j].levels is None for j in self._converted):
            return None
        return self._table[index].to_numpy(), [self._converted[j][index] for j in coded]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        # A missing number comes out as NaN, which the rows' own check then places.
        if self._plain and not self._converted:
            return self._table[index].to_numpy()
        n = len(range(self._length)[index] if isinstance(index, slice) else index)
        values = np.empty((n, len(self._schema.columns)), order="F")  # as frames hold them
        if self._plain:
            values[:, list(self._plain.values())] = self._table[index].to_numpy()
        for j, converted in self._converted.items():
            values[:, j] = converted[index]
        return values


def parse_frame(
    X: Any, y: Any, weights: Any, offset: Any, schema: Schema | None, new_levels: bool
) -> tuple[Any, Any, Any, Any, Schema]:
    """X, y, weights and offset as arrays, and the schema: the one given, or the frame's own."""
    frame, fresh = Frame(X), not schema
    if not schema:
        schema = settle(frame.survey((y, weights, offset)))
        schema = with_fills(schema, ()) if frame.imputed else schema  # until the rows are read
    elif frame.imputed and not schema.imputes:
        raise ValueError("the model was fitted without gm.impute, so it has no values for gaps")
    elif is_series(X) and len(schema.inputs) == 1:
        frame = Frame(frame.table.rename({frame.table.columns[0]: schema.inputs[0].name}))
    frame = frame.under(schema, y)
    if new_levels:
        schema = with_levels(schema, settle(frame.survey((y, weights, offset), schema)))
    names = response_names(y) or [getattr(y, "name", "")]
    if len(names) == 1 and names[0]:
        schema = dataclasses.replace(schema, target=str(names[0]))
    values, y, weights = (
        FrameValues(frame, schema),
        frame.beside("y", y),
        frame.beside("weights", weights),
    )
    if fresh and frame.imputed:
        if not backend.host:
            raise TypeError("gm.impute reads the rows on the host, so its fit cannot be traced")
        schema = with_fills(schema, in_pieces(values, _counting(weights, len(values))))
    return Coded(values, schema), y, weights, frame.beside("offset", offset), schema


def _counting(weights: Any, rows: int) -> np.ndarray | None:
    """The weights for the means. Faulty ones are refused later, with the other arrays."""
    return as_numeric("weights", weights) if np.shape(weights) == (rows,) else None


def response_names(y: Any) -> list[str] | None:
    return Frame(y).columns if is_frame(y) else column_names(y)


def _factorised(series: Any) -> tuple[list[Any], np.ndarray]:
    """The different values in the order in which they appear, and each row's place among them."""
    if series.implementation.is_pandas():
        places, distinct = series.to_native().factorize()
        return distinct.tolist(), places
    if not (values := series.unique(maintain_order=True).to_list()):
        return values, np.empty(0, np.int32)
    return values, series.replace_strict(
        values, range(len(values)), return_dtype=nw.Int32
    ).to_numpy()


def _alone(series: Any, name: str) -> Frame:
    return Frame(series.alias(name).to_frame().to_native())


def _arrow(series: Any) -> Any:
    """The Arrow array of an Arrow table's column, or of a pandas column of an ``ArrowDtype``."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        return native.array.__arrow_array__()
    return native if series.implementation.is_pyarrow() else None


def _plain(series: Any) -> Any:
    """Arrow and Polars compare categories by their codes; their text is what counts here."""
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return series
    if (array := _arrow(series)) is None:
        return series.cast(nw.String) if series.implementation.is_polars() else series
    # Few of Arrow's kernels take string_view, and a dictionary's own nulls show once it is decoded.
    pa = sys.modules["pyarrow"]
    if pa.types.is_dictionary(array.type):
        array = array.cast(pa.dictionary(array.type.index_type, pa.large_string()))
    return nw.from_native(array.cast(pa.large_string()), series_only=True)


def _categories(series: Any) -> Iterable[object]:
    """The levels that a categorical column's type lists."""
    if (array := _arrow(series)) is not None:
        return (v for chunk in array.chunks for v in chunk.dictionary.to_pylist())
    if series.implementation.is_polars():
        # A Polars Categorical shares its list of categories with other columns.
        return getattr(series.dtype, "categories", ())
    return list(series.cat.get_categories().to_list())


def label(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _check_text(name: str, seen: frozenset[str]) -> None:
    """Text that was surely not meant as categories, unless its type says so."""
    stray = sorted(text for text in seen if not _NUMBER.fullmatch(text))
    if len(seen) > 10 and 10 * len(stray) < len(seen):
        cause = f"holds numbers as text{f', and {stray[0]!r:.60}' if stray else ''}: convert it"
    elif len(seen) > limits.MAX_LEVELS:
        cause = (
            f"holds {len(seen):,} different texts, and the limit is {limits.MAX_LEVELS:,}: drop it"
        )
    else:
        return
    raise ValueError(f"column {name!r} {cause}, or give it a categorical type to get indicators")
