"""pandas, Polars and Arrow tables, through narwhals. This is imported when the first is met."""

import copy
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2 import Series

from gramian._core import limits
from gramian._core.schema import Column
from gramian._data.checks import as_numeric
from gramian._data.encoding import (
    BOOLEAN,
    MISSING_LEVEL,
    STORED_INDEX,
    Levels,
    Survey,
    UnseenLevel,
    find_column,
    find_level,
    gap_place,
)
from gramian._data.imputation import too_rare
from gramian._data.kinds import ImputedFrame, column_names, is_bare_column, is_frame, is_series
from gramian._data.messages import listing
from gramian._data.warn import warn

if TYPE_CHECKING:
    from pyarrow import Array, ChunkedArray


_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


class Frame:
    """A table, or one column, whose columns go by their names as text.

    A ``lenient`` one takes a level that a model has not seen as the first, and warns of nothing.
    """

    def __init__(self, native: Any, lenient: bool = False) -> None:
        self.imputed, self.lenient = isinstance(native, ImputedFrame), lenient
        native = native.frame if self.imputed else native
        if type(native).__name__ == "LazyFrame":
            raise TypeError("a LazyFrame is not rows: pass X.collect(), or X.collect_batches")
        if type(native).__name__ == "RecordBatch":
            native = sys.modules["pyarrow"].table(native)
        if is_bare_column(native):
            library = sys.modules[type(native).__module__.partition(".")[0]]
            arrow = library.__name__ == "pyarrow"
            native = library.table({"": native}) if arrow else library.Series(native, name="")
        table = nw.from_native(native, allow_series=True)
        self._hold(table.to_frame() if isinstance(table, Series) else table)

    def _hold(self, table: nw.DataFrame) -> None:
        self.table, self.keys = table, {str(key): key for key in table.columns}
        if len(self.keys) < len(table.columns):
            ((name, _),) = Counter(map(str, table.columns)).most_common(1)
            raise ValueError(f"two columns are named {name!r}, as text and not: rename one")
        self.dtypes = {
            str(key): nw.Boolean() if dtype == nw.Object and _booleans(table, key) else dtype
            for key, dtype in table.schema.items()
        }

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> Series:
        series = self.table.get_column(self.keys[find_column(name, self.keys)])
        if series.dtype == nw.Object and self.dtypes[name] == nw.Boolean:
            return nw.from_native(series.to_native().astype("boolean"), series_only=True)
        return series

    @property
    def columns(self) -> list[str]:
        """The names, but for those under which Arrow or Parquet has stored a pandas index."""
        schema = self.table.to_native().schema if self.table.implementation.is_pyarrow() else None
        stored = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", ())
        return [name for name in self.keys if not (name in stored or STORED_INDEX.fullmatch(name))]

    def like(self, table: nw.DataFrame) -> "Frame":
        """Another table, which is read as this one is."""
        frame = copy.copy(self)
        frame._hold(table)
        return frame

    def with_columns(self, added: Sequence[Series]) -> "Frame":
        return self.like(self.table.with_columns(*added)) if added else self

    def new_series(self, name: str, values: np.ndarray) -> Series:
        return nw.new_series(name, values, backend=self.table.implementation)

    def survey(self, others: Collection[str] = ()) -> Survey:
        """The input columns: all but a stored index and the ``others``."""
        taken = {find_column(name, self.keys) for name in others}
        names = [name for name in self.columns if name not in taken] if len(self) else []
        return {name: self.levels(name) for name in names}

    def beside(self, role: str, value: object) -> object:
        """An argument as numbers, if it is names of columns, a series or a frame."""
        if names := column_names(value):
            matrix = self.matrix(names, role)
        elif is_series(value) or is_frame(value):
            self.check_order(role, source := Frame(value))
            matrix = source.matrix(role=role)
        else:
            return value
        return matrix[:, 0] if isinstance(value, str) or is_series(value) else matrix

    def check_order(self, role: str, other: "Frame") -> None:
        ours, theirs = (nw.maybe_get_index(frame.table) for frame in (self, other))
        if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
            return
        if ours.isin(theirs).all():
            raise ValueError(
                f"{role} has the index of X in another order, and rows are paired by position: "
                f"pass {role}.loc[X.index], or {role}.to_numpy() if the order is meant"
            )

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

    def labels(self, name: str) -> tuple[np.ndarray, list[object]]:
        """A column's values as they are, and those that its type lists."""
        values = self._complete(name).to_numpy()
        listed = self.dtypes[name] in (nw.Categorical, nw.Enum)
        return values, list(_categories(self[name])) if listed else []

    def holds_text(self, name: str) -> bool:
        return self.dtypes.get(name) in (nw.String, nw.Categorical, nw.Enum)

    def is_category(self, name: str) -> bool:
        return self.holds_text(name) or self.dtypes[name] == nw.Boolean

    def values(self, name: str) -> np.ndarray:
        """A column's texts, or else its numbers."""
        return self.labels(name)[0] if self.holds_text(name) else self.numbers(name)

    def levels(self, name: str, forced: bool = False) -> Levels | None:
        """Those of a category, which ``C`` can have ``forced`` any column to be."""
        if not (forced or self.is_category(name)):
            return None
        gaps, known = self.gaps(name) if self.imputed else (np.zeros(0, bool), self)
        found = BOOLEAN
        if self.dtypes[name] != nw.Boolean:
            seen = frozenset(map(label, known._complete(name).unique().to_list()))
            listed = self.dtypes[name] in (nw.Categorical, nw.Enum)
            declared = (
                (label(v) for v in _categories(self[name]) if v is not None) if listed else ()
            )
            found = Levels(tuple(dict.fromkeys(declared)), seen)
            if not (forced or listed):
                _check_text(name, seen)
        if not gaps.any():
            return found
        if too_rare(int(gaps.sum()), len(gaps)) and MISSING_LEVEL not in found.seen:
            order = found.ordered(False)
            return found._replace(gap=order[np.bincount(known.codes(Column(name, order))).argmax()])
        levels = *(level for level in found.ordered(False) if level != MISSING_LEVEL), MISSING_LEVEL
        return Levels(levels, frozenset(levels))

    def codes(self, column: Column) -> np.ndarray:
        """Each row's position among the column's levels."""
        labels, found, places = self._placed(column)
        if None in found and not self.lenient:
            unseen = found.index(None)
            raise UnseenLevel(column, labels[unseen], int((places == unseen).argmax()))
        return np.array([place or 0 for place in found], np.int32)[places]

    def with_gaps(self, column: Column) -> np.ndarray:
        """The numbers or codes of a column that is imputed, with NaN where the model has none."""
        (gaps, known), levels = self.gaps(column.name), column.levels
        values = np.full(len(gaps), np.nan)
        if (place := gap_place(column)) is not None:
            values[gaps] = place
        if gaps.all():
            return values
        if levels is None:
            values[~gaps] = known.numbers(column.name)
            return values
        labels, found, places = known._placed(column)
        values[~gaps] = np.array(found, float)[places]
        new = sorted(text for text, place in zip(labels, found, strict=True) if place is None)
        if new and not self.lenient:
            warn(
                f"column {column.name!r} has levels that the model has not seen, which get the "
                f"column's average effect: {listing(new, 5)}"
            )
        return values

    def texts_with_gaps(self, name: str) -> np.ndarray:
        """A column's texts, in which a gap is a text of its own."""
        gaps, known = self.gaps(name)
        if not gaps.any():
            return self.values(name)
        values = np.full(len(gaps), MISSING_LEVEL, object)
        values[~gaps] = known.values(name) if len(known) else []
        return values

    def _placed(self, column: Column) -> tuple[list[str], list[int | None], np.ndarray]:
        """The different labels, their positions among the levels, and each row's among them."""
        values, places = _factorised(self._complete(column.name))
        labels, levels = list(map(label, values)), column.levels or ()
        # A model fitted on a file spells a boolean as the file did.
        forms = [str.capitalize] * BOOLEAN.seen.issuperset(labels)
        exact = {level: place for place, level in enumerate(levels)}
        found = [exact[t] if t in exact else find_level(t, levels, *forms) for t in labels]
        return labels, found, places

    def gaps(self, name: str) -> tuple[np.ndarray, "Frame"]:
        """Which of a column's cells are missing, and the others."""
        series = _plain(self[name])
        gaps = _missing(series)
        known = series.filter(~gaps).alias(name).to_frame()
        return gaps.to_numpy().astype(bool), self.like(known)

    def _complete(self, name: str) -> Series:
        series = _plain(self[name])
        if series.null_count() or (series.dtype.is_float() and np.isnan(series.to_numpy()).any()):
            raise ValueError(
                f"column {name!r} has a missing value at row {_missing(series).arg_true()[0]}: "
                "drop the row or fill the value, as gm.impute(X) does for features"
            )
        return series


def _missing(series: Series) -> Series:
    """Polars and Arrow tell NaN from null."""
    gaps = series.is_null()
    return gaps | series.is_nan().fill_null(False) if series.dtype.is_float() else gaps


def _booleans(table: nw.DataFrame, key: str) -> bool:
    """pandas holds booleans with a gap among them as objects."""
    if not table.implementation.is_pandas():
        return False
    return bool(sys.modules["pandas"].api.types.infer_dtype(table.to_native()[key]) == "boolean")


def _factorised(series: Series) -> tuple[list[object], np.ndarray]:
    """The different values in the order in which they appear, and each row's place among them."""
    if series.implementation.is_pandas():
        places, distinct = series.to_native().factorize()
        return distinct.tolist(), places
    if not (values := series.unique(maintain_order=True).to_list()):
        return values, np.empty(0, np.int32)
    return values, series.replace_strict(
        values, range(len(values)), return_dtype=nw.Int32
    ).to_numpy()


def _arrow(series: Series) -> "ChunkedArray | None":
    """The Arrow array of an Arrow table's column, or of a pandas column of an ``ArrowDtype``."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        return native.array.__arrow_array__()
    return native if series.implementation.is_pyarrow() else None


def _plain(series: Series) -> Series:
    """Arrow and Polars compare categories by their codes; their values are what counts here."""
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return series
    if (array := _arrow(series)) is None:
        return series.cast(nw.String) if series.implementation.is_polars() else series
    pa = sys.modules["pyarrow"]
    if pa.types.is_dictionary(array.type):  # whose own nulls show once it is decoded
        chunks = array.chunks or [pa.array([], array.type)]
        array = pa.chunked_array([_entries(c.dictionary).take(c.indices) for c in chunks])
    return nw.from_native(_entries(array), series_only=True)


def _entries(array: "Array | ChunkedArray") -> "Array | ChunkedArray":
    """Of a type that Arrow's kernels take, which string_view and pandas' intervals are not."""
    pa = sys.modules["pyarrow"]
    if isinstance(array.type, pa.BaseExtensionType):
        return pa.array(map(str, array.to_pandas()), pa.large_string())
    return array.cast(pa.large_string()) if array.type in (pa.string(), pa.string_view()) else array


def _categories(series: Series) -> Iterable[object]:
    """The levels that a categorical column's type lists."""
    if (array := _arrow(series)) is not None:
        return (v for chunk in array.chunks for v in _entries(chunk.dictionary).to_pylist())
    if series.implementation.is_polars():
        # A Polars Categorical shares its list of categories with other columns.
        return getattr(series.dtype, "categories", ())
    return list(series.cat.get_categories().to_list())


def label(value: object) -> str:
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
