"""What kind of data an argument is, told without importing the libraries that it may come from."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

_FRAMES = {"pandas", "polars", "pyarrow", "narwhals"}


@dataclass(frozen=True, eq=False)
class ImputedFrame:
    """A frame whose missing cells a fit is to fill."""

    frame: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.frame.shape)


def is_frame(value: object) -> bool:
    kinds = {"DataFrame", "LazyFrame", "Table", "RecordBatch"}
    return isinstance(value, ImputedFrame) or _comes_from(value, _FRAMES, kinds)


def is_series(value: object) -> bool:
    return _comes_from(value, _FRAMES, {"Series"})


def is_bare_column(value: object) -> bool:
    """One with no name and no index, whose type may yet list its labels in order."""
    kinds = {"ExtensionArray", "CategoricalIndex", "Array", "ChunkedArray"}
    return _comes_from(value, {"pandas", "pyarrow"}, kinds)


def is_sparse(value: object) -> bool:
    return _comes_from(value, {"scipy"}, {"sparray", "spmatrix"})


def is_dask(value: object) -> bool:
    return _comes_from(value, {"dask", "dask_expr"}, {"Array", "DataFrame", "Series"})


def is_stream(value: object) -> bool:
    """Whether this gives batches. A list or a tuple does only if its first item is one."""
    if isinstance(value, Sequence):
        first = value[0] if len(value) else None
        if isinstance(first, tuple | list) and first:
            nested = isinstance(first, tuple) and isinstance(first[0], list)
            return nested or len(getattr(first[0], "shape", ())) > 0
        return is_frame(first)
    if hasattr(value, "__array__") or isinstance(value, Mapping | Set):
        return False
    return (isinstance(value, Iterable) or callable(value)) and not (
        is_frame(value) or is_sparse(value)
    )


def column_names(value: object) -> list[str] | None:
    """The names that ``value`` is, as a list; None if it is data."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple) and value and all(isinstance(v, str) for v in value):
        return list(value)
    return None


def names_among(values: Iterable[object]) -> tuple[str, ...]:
    """The columns that any of these arguments name."""
    return tuple(name for value in values for name in column_names(value) or ())


def _comes_from(value: object, packages: set[str], names: set[str]) -> bool:
    return any(
        kind.__name__ in names and kind.__module__.partition(".")[0] in packages
        for kind in type(value).__mro__
    )
