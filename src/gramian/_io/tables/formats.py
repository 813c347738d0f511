"""From a path or a pattern to open sources: which files, and in which format."""

import codecs
import glob
import gzip
import json
import os
import re
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gramian._data.encoding import STORED_INDEX, listing
from gramian._io.tables.delimited import open_delimited
from gramian._io.tables.options import Patterns, ReadOptions, listed
from gramian._io.tables.source import (
    Source,
    Storage,
    check_width,
    connect,
    path_literal,
    tidy,
    undecodable,
)

_SPREADSHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}
# DuckDB reads zstd too, but takes a file that is cut short for a whole one.
_ARCHIVES = {".zip", ".bz2", ".xz", ".zst"}
_OTHER_FORMATS = _ARCHIVES | {".json", ".jsonl", ".npy", ".npz", ".feather", ".arrow"}


def find_files(patterns: Patterns) -> list[Path]:
    return [path for pattern in listed(patterns) for path in _matches(pattern)]


def _matches(text: str) -> list[Path]:
    """The file of that name, or else the files that match it, in sorted order."""
    if os.path.isdir(text):
        example = os.path.join(text, "*.csv")
        raise ValueError(f"{text} is a directory. Name a file, or a pattern such as '{example}'.")
    if os.path.isfile(text):
        return [Path(text)]
    if os.path.exists(text):
        raise ValueError(f"{text} is a pipe or a device. Save the table to a file first.")
    if re.match(r"\w{2,}://", text):
        raise ValueError(f"{text} is a URL, and only local files are read. Download it first.")
    matches = sorted(glob.glob(os.path.expanduser(text), recursive=True))
    if files := [Path(match) for match in matches if os.path.isfile(match)]:
        return files
    if re.search(r"[*?\[]", text):
        raise ValueError(f"No file matches {text}.")
    raise ValueError(f"There is no file {text}.")


@contextmanager
def open_source(path: Path, options: ReadOptions) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if suffix in _SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet. Save the sheet as CSV (UTF-8) and read that.")
    with ExitStack() as stack:
        try:
            with path.open("rb") as file:
                magic = file.read(4)
            if not magic:
                raise ValueError(f"{path} is empty.")
            if suffix in _OTHER_FORMATS or magic == b"PK\x03\x04":
                raise ValueError(
                    f"{path} is an archive, a spreadsheet or another format that is not read. "
                    "Use CSV or TSV, plain or gzipped, or Parquet."
                )
            if magic.startswith(b"\x1f\x8b") and suffix != ".gz":
                raise ValueError(f"{path} is gzipped. Add .gz to its name.")
            if magic == b"PAR1" or suffix == ".parquet":
                source = _open_parquet(path)
            else:
                source = open_delimited(path, _readable(path, options.encoding, stack), options)
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise ValueError(f"{path} cannot be read: {reason}.") from error
        if twice := [name for name, count in Counter(source.names).items() if count > 1]:
            advice = " If that row is not the header, pass --skip or --no-header."
            raise ValueError(
                f"{path} has more than one column named {listing(twice)}. Give each its own name."
                + (advice if source.separator else "")
            )
        yield source


def _readable(path: Path, encoding: str, stack: ExitStack) -> Path:
    """The file, or a copy in UTF-8 with one kind of line end, which is all that DuckDB takes."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        # This pass also tests a gzipped file against its checksum, which DuckDB does not.
        with opener(path, "rt", encoding="latin-1") as text:
            while text.read(1 << 20):
                pass
            if not isinstance(text.newlines, tuple):
                return path
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gramian-"))) / "table.csv"
    try:
        with opener(path, "rt", encoding=encoding) as text, copy.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(text, out)
    except UnicodeError as error:
        raise ValueError(undecodable(path, encoding)) from error
    return copy


def _open_parquet(path: Path) -> Source:
    read = f"FROM read_parquet({path_literal(path)}, hive_partitioning=false)"
    with connect(path) as database:
        types = [row[1] for row in database.execute(f"DESCRIBE {read}").fetchall()]
        tree = database.execute(
            f"SELECT name, coalesce(num_children, 0) FROM parquet_schema({path_literal(path)})"
        ).fetchall()
        notes = database.execute(
            f"SELECT value FROM parquet_kv_metadata({path_literal(path)}) WHERE key = 'pandas'"
        ).fetchall()
    check_width(path, len(types))
    index = (name for (note,) in notes for name in json.loads(note).get("index_columns", ()))
    # DuckDB renames columns that differ only by case, so take the names from the file's own tree.
    names: list[str] = []
    nested = 0
    for name, children in tree[1:]:
        if nested:
            nested -= 1
        else:
            names.append(tidy(name))
        nested += children
    unnamed = rf"|Unnamed: \d+|{STORED_INDEX.pattern}"
    return Source(
        path=path,
        query=f"{read} AS file({', '.join(f'c{i}' for i in range(len(names)))})",
        names=tuple(name or f"column{i + 1}" for i, name in enumerate(names)),
        storage=tuple(map(_storage, types)),
        unnamed=frozenset(i for i, name in enumerate(names) if re.fullmatch(unnamed, name)),
        index=frozenset(tidy(name) for name in index if isinstance(name, str)),
    )


def _storage(sql_type: str) -> Storage:
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)", sql_type):
        return "number"
    if re.fullmatch(r"(DATE|TIME|INTERVAL)[\w ]*", sql_type):
        return "date"
    return "text" if sql_type in ("VARCHAR", "BOOLEAN", "UUID") else "other"
