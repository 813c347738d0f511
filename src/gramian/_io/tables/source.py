"""One file as a DuckDB query, with DuckDB's failures put in plain words."""

import difflib
import functools
import glob
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import duckdb

from gramian._core import limits
from gramian._data.encoding import find_level, listing, show

Storage = Literal["text", "number", "date", "other"]


@dataclass(frozen=True)
class Source:
    """A file's data rows. In SQL its columns are ``c0``, ``c1``, ...: names never enter a query."""

    path: Path
    query: str
    names: tuple[str, ...]
    storage: tuple[Storage, ...]
    unnamed: frozenset[int] = frozenset()
    index: frozenset[str] = frozenset()  # the columns that were a pandas frame's index
    separator: str | None = None
    spare: int = 0  # columns read past the last name, which show up rows that are too long
    notices: tuple[str, ...] = ()
    top: tuple[tuple[int, tuple[str, ...]], ...] = ()  # first rows, with the lines above each
    reached_end: Callable[[int], bool] = lambda rows: True  # whether these rows were all there are
    memory: int | None = None  # bytes, for a scan that would otherwise keep what it has read

    def rows(self, select: str, *, skip: int = 0, size: int) -> Iterator[list[tuple[Any, ...]]]:
        """Stream a select list over the rows, ``size`` rows at a time."""
        with connect(self.path, self.memory) as database:
            database.execute(f"SELECT {select} FROM ({self.query}) OFFSET {skip}")
            while rows := database.fetchmany(size):
                yield rows

    def cells(self, count: int, *, skip: int = 0) -> list[tuple[str | None, ...]]:
        """Some rows as text."""
        with connect(self.path, self.memory) as database:
            return database.execute(
                f"SELECT COLUMNS(*)::VARCHAR FROM ({self.query}) LIMIT {count} OFFSET {skip}"
            ).fetchall()

    def find(self, name: str) -> int:
        """The position of a column. Letter case counts only where it tells two columns apart."""
        if (found := find_level(tidy(name), self.names, str.casefold)) is None:
            raise ValueError(f"{self.path} has no column {name!r}. {self._advice(tidy(name))}")
        return found

    def find_all(self, names: Sequence[str]) -> list[int]:
        """The positions of columns. An item that is not itself a name is a list with commas."""
        known = {name.casefold() for name in self.names}
        lists = ([name] if tidy(name).casefold() in known else name.split(",") for name in names)
        return list(dict.fromkeys(self.find(name) for items in lists for name in items))

    def _advice(self, name: str) -> str:
        folded = [known.casefold() for known in self.names]
        for above, row in self.top:
            if name in row:
                return (
                    f"That name is on line {above + 1}: if the header is there, "
                    f"pass `--skip {above} --header`."
                )
        if close := difflib.get_close_matches(name.casefold(), folded, n=1):
            nearest = self.names[folded.index(close[0])]
            if len(self.names) > 1 or name not in nearest:
                return f"Did you mean {nearest!r}?"
        advice = f"Its columns are {listing(self.names)}."
        if self.separator is not None:
            advice += " If that is wrong, pass --separator, --skip, --header or --no-header."
        return advice

    def where(self, row: int) -> str:
        return f"{self.path}, data row {row + 1:,}"


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: padding and the form of accents."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    # DuckDB expands patterns, `~` and URL schemes; an escaped absolute path is only ever itself.
    return literal(glob.escape(str(path.absolute())))


def check_width(path: Path, width: int) -> None:
    if width > limits.MAX_FEATURES:
        raise ValueError(
            f"{path} has {width:,} columns, and the limit is {limits.MAX_FEATURES:,}. "
            "Load it as an array and call the library."
        )


@functools.cache
def _spill_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gramian-", ignore_cleanup_errors=True)


@functools.lru_cache(4)
def _database(memory: int | None) -> duckdb.DuckDBPyConnection:
    # Starting a database costs more than reading a small table. This one never holds data.
    # At its limit DuckDB drops text that it can read again, and moves decompressed text to disk.
    limit = {"memory_limit": f"{memory}B", "temp_directory": _spill_folder().name} if memory else {}
    return duckdb.connect(
        config={
            **limit,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # More threads would read ahead of the consumer and the cache would keep what was
            # read: either way memory would grow with the file.
            "threads": 1,
            "enable_external_file_cache": False,
            # These take seconds over a few hundred columns, and find nothing in a plain scan.
            "disabled_optimizers": "common_subexpressions,expression_rewriter,"
            "statistics_propagation",
        }
    )


@contextmanager
def connect(path: Path, memory: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for reading ``path``, whose errors come out as ``ValueError``."""
    try:
        with _database(memory).cursor() as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.InterruptException:
        raise  # not the file's fault
    except duckdb.OutOfMemoryException as error:
        if memory is None:
            raise MemoryError from error
        raise ValueError(
            f"{path} has cells of several lines that are far longer than those at its top, or "
            f"{tempfile.gettempdir()} is full. Convert the file to Parquet."
        ) from error
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise ValueError(_explain(path, str(error))) from error


def undecodable(place: object, encoding: str) -> str:
    return (
        f"{place} is not {encoding} text. Name the file's encoding with --encoding, "
        "such as `--encoding cp1252` or `--encoding utf-16`."
    )


def _explain(path: Path, error: str) -> str:
    line = re.search(r"Error on Line: (\d+)", error)
    place = f"{path}, line {int(line[1]):,}," if line else str(path)
    if re.search(r"Invalid unicode|not utf-8 encoded|codec can't decode", error):
        return undecodable(place, "UTF-8")
    if "unterminated quote" in error:
        return f"{place} has a quote that is never closed, or text after a closing quote."
    if "Expected Number of Columns" in error:
        return (
            f"{place} has more fields than the header. Put quotes around cells that hold the "
            "separator, or pass --separator or --skip."
        )
    if "Maximum line size" in error:
        return f"{place} has a row of over 2 MB, or a quote that is never closed."
    if "state machine reached an invalid state" in error or "when sniffing" in error:
        return f"{place} cannot be split into rows and fields. A quote may never be closed."
    reason = error.partition("\n")[0].split("Error: ", 1)[-1]
    return f"{path} cannot be read, and may be damaged or cut short: {show(reason)}."
