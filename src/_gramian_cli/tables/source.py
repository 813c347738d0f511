"""One file as Arrow batches, and its columns by name."""

import contextlib
import difflib
import functools
import itertools
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from gramian._for_command import find_level, listing, show

Storage = Literal["text", "number", "dates", "durations", "nested or binary values"]
#: Some rows, by the position of the column.
Cells = dict[int, pa.Array]
Row = list[str]


@dataclass(frozen=True)
class Source:
    path: Path
    names: tuple[str, ...]
    storage: tuple[Storage, ...]
    #: The data rows in these columns. Text and spreadsheets give all columns.
    batches: Callable[[Sequence[int]], Iterator[Cells]]
    #: Where it is quicker: all columns, with those given as floats if they parse so.
    with_numbers: Callable[[Collection[int]], Iterator[Cells]] | None = None
    unnamed: frozenset[int] = frozenset()
    #: The columns that are used only on request, each with what it holds.
    reserved: dict[str, str] = field(default_factory=dict)
    partitions: dict[str, str] = field(default_factory=dict)
    separator: str | None = None  # None for Parquet, and empty for a sheet
    notices: tuple[str, ...] = ()
    #: The rows above the data.
    above: int = 0
    #: A sheet's cells that hold numbers, by data row and column. The others are NaN.
    stored: np.ndarray | None = None
    #: Where else to look for the table.
    other: str = ""

    @functools.cached_property
    def sample(self) -> list[pa.Array]:
        """The first rows as text, by column."""
        width = len(self.names)
        left, parts = min(10_000, max(500, 200_000 // width)), []
        for cells in self.batches(range(width)):
            parts.append([as_text(cells[i][:left]) for i in range(width)])
            if not (left := left - len(parts[-1][0])):
                break
        columns = ([part[i] for part in parts] for i in range(width))
        return [pa.chunked_array(column, pa.string()) for column in columns]

    def written(self, i: int) -> list[str | None]:
        """The cells of a column's sample that were written as text, with None for the others."""
        cells = self.sample[i].to_pylist()
        if self.stored is None:
            return cells
        stored = ~np.isnan(self.stored[: len(cells), i])
        return [None if number else cell for cell, number in zip(cells, stored, strict=True)]

    def find(self, name: str) -> int:
        """The position of a column. Letter case counts only where it tells two columns apart."""
        if (found := find_level(tidy(name), self.names, str.casefold)) is None:
            advice = self._advice(tidy(name)) + self.other
            raise ValueError(f"{self.path} has no column {name!r}. {advice}")
        return found

    def find_all(self, names: Sequence[str]) -> list[int]:
        """The positions of columns. An item that is not itself a name is a list with commas."""
        known = {name.casefold() for name in self.names}
        lists = ([name] if tidy(name).casefold() in known else name.split(",") for name in names)
        return list(dict.fromkeys(self.find(name) for items in lists for name in items))

    def _advice(self, name: str) -> str:
        folded = [known.casefold() for known in self.names]
        if close := difflib.get_close_matches(name.casefold(), folded, n=1):
            nearest = self.names[folded.index(close[0])]
            if len(self.names) > 1 or name not in nearest:
                return f"Did you mean {nearest!r}?"
        advice = f"Its columns are {listing(self.names)}."
        if self.separator is not None:
            flags = "--separator, " * bool(self.separator) + "--skip, --header or --no-header"
            advice += f" If that is wrong, pass {flags}."
        return advice


@contextlib.contextmanager
def reading(path: Path, fault: type[Exception] = pa.ArrowException) -> Iterator[None]:
    try:
        yield
    except (OSError, fault) as error:
        damage = f"it may be damaged or cut short ({show(str(error))})"
        reason = getattr(error, "strerror", None) or damage
        raise ValueError(f"{path} cannot be read: {reason}.") from error


def where(path: Path, row: int) -> str:
    return f"{path}, data row {row + 1:,}"


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: padding and the form of accents."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").rstrip("\0").strip()


def as_text(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # nested or binary values
        return pa.array([cell if cell is None else str(cell) for cell in cells.to_pylist()], "str")


def in_batches(rows: Iterable[Row], width: int) -> Iterator[Cells]:
    rows, size = iter(rows), max(16, 2**17 // width)
    while some := list(itertools.islice(rows, size)):
        yield {i: pa.array([row[i] for row in some], "str") for i in range(width)}
