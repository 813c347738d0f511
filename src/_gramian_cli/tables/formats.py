"""From a path or a pattern to open sources: which files, and in which format."""

import contextlib
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from _gramian_cli import limits
from _gramian_cli.tables.delimited import open_delimited
from _gramian_cli.tables.header import TOP_ROWS, parse_rows
from _gramian_cli.tables.options import Patterns, ReadOptions, listed
from _gramian_cli.tables.source import Cells, Source, Storage, in_batches, tidy
from gramian._for_command import STORED_INDEX, find_level, listing, show

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_OTHERS = re.compile(r"\.(zip|bz2|xz|zst|jsonl?|np[yz]|feather|arrow|numbers)")


def find_files(patterns: Patterns) -> list[Path]:
    return [path for pattern in listed(patterns) for path in _matches(pattern)]


def _matches(text: str) -> list[Path]:
    """The file of that name, or else the files that match it, in sorted order."""
    if os.path.isdir(text):
        example = os.path.join(text, "**", "*.parquet")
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
    wild = re.search(r"[*?\[]", text)
    raise ValueError(f"No file matches {text}." if wild else f"There is no file {text}.")


def open_source(path: Path, options: ReadOptions) -> Source:
    suffix = path.suffix.lower()
    with _reading(path), path.open("rb") as file:
        start, _, end = file.read(4), file.seek(max(0, path.stat().st_size - 4)), file.read()
    if not start:
        raise ValueError(f"{path} is empty.")
    if suffix in _WORKBOOKS:
        source = _open_sheet(path, options)
    elif options.sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {path} is not one.")
    elif _OTHERS.fullmatch(suffix) or start == b"PK\x03\x04":
        raise ValueError(
            f"{path} is an archive, a misnamed workbook or another format that is not read. "
            "Use CSV or TSV, plain or gzipped, Excel or Parquet."
        )
    elif start.startswith(b"\x1f\x8b") and suffix != ".gz":
        raise ValueError(f"{path} is gzipped. Add .gz to its name.")
    elif start == end == b"PAR1" or suffix == ".parquet":
        source = _open_parquet(path)
    else:
        source = open_delimited(path, options)
    if (width := len(source.names)) > limits.MAX_FEATURES:
        limit = f"the limit is {limits.MAX_FEATURES:,}. Load it as an array and call the library."
        raise ValueError(f"{path} has {width:,} columns, and {limit}")
    if twice := [name for name, count in Counter(source.names).items() if count > 1]:
        raise ValueError(
            f"{path} has more than one column named {listing(twice)}. Give each its own name."
            + " If that row is not the header, pass --skip or --no-header."
            * (source.separator is not None)
        )
    return source


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, CalamineError) as error:
        damage = f"it may be damaged or cut short ({show(str(error))})"
        reason = getattr(error, "strerror", None) or damage
        raise ValueError(f"{path} cannot be read: {reason}.") from error


def _open_sheet(path: Path, options: ReadOptions) -> Source:
    with _reading(path), CalamineWorkbook.from_path(path) as book:
        sheets = book.sheet_names
        at = 0 if options.sheet is None else find_level(options.sheet, sheets, str.casefold)
        if at is None:
            raise ValueError(f"{path} has no sheet {options.sheet!r}. It has {listing(sheets)}.")
        cells = book.get_sheet_by_index(at).to_python(skip_empty_area=False)[options.skip :]
    # A workbook stores the name 2024 and the code 7 as floats.
    rows = [[str(v).removesuffix(".0" * isinstance(v, float)) for v in row] for row in cells]
    notice = f"{path}: read the first sheet of {listing(sheets, 5)}; --sheet changes that."
    notices = [notice] if options.sheet is None and len(sheets) > 1 else []
    top = [list(map(tidy, row)) for row in rows[:TOP_ROWS]]
    return parse_rows(path, top, "", options, lambda start, n: in_batches(rows[start:], n), notices)


def _open_parquet(path: Path) -> Source:
    with _reading(path):
        schema = pq.read_schema(path.absolute())
    names = list(map(tidy, schema.names))
    folders = {unquote(p.split("=")[0]): p for p in path.parts[:-1] if re.match(r"[^=]+=", p)}
    keys = {key: folder for key, folder in folders.items() if key not in names}
    values = (unquote(re.sub(r"^.+?=|__HIVE_DEFAULT_PARTITION__", "", p)) for p in keys.values())
    partitions = dict(enumerate(values, len(names)))
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]

    def batches(wanted: Sequence[int]) -> Iterator[Cells]:
        stored = [i for i in wanted if i < len(names)]
        # Unless it is buffered, a row group is read whole, however large.
        how = {"buffer_size": 2**16, "pre_buffer": False, "read_dictionary": texts}
        with _reading(path), pq.ParquetFile(path.absolute(), **how) as file:
            columns, size = [schema.names[i] for i in stored], max(64, 2**19 // (1 + len(wanted)))
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                cells = {i: batch.column(schema.names[i]) for i in stored}
                yield cells | {i: pa.repeat(text, len(batch)) for i, text in partitions.items()}

    index = (schema.pandas_metadata or {}).get("index_columns", ())
    reserved = {name: "the index of a pandas frame" for name in names if name in index}
    unnamed = rf"|Unnamed: \d+|{STORED_INDEX.pattern}"
    return Source(
        path=path,
        names=(*(name or f"column{i + 1}" for i, name in enumerate(names)), *keys),
        storage=tuple(map(_storage, [*schema, *(pa.field(key, pa.string()) for key in keys)])),
        batches=batches,
        unnamed=frozenset(i for i, name in enumerate(names) if re.fullmatch(unnamed, name)),
        reserved=reserved | keys,
    )


def _storage(field: pa.Field) -> Storage:
    # pandas stores a period as a count, with a note that only pandas reads.
    if re.search(r"pandas\.period", f"{field.type}{field.metadata}"):
        return "dates"
    kind = str(getattr(field.type, "value_type", "") if "dict" in str(field.type) else field.type)
    if re.match(r"u?int\d|(half)?float|double|decimal", kind):
        return "number"
    if re.match(r"date|time|duration|\w*interval", kind):
        return "dates" if re.match("date|time", kind) else "durations"
    text = re.match(r"(large_)?string|bool|null|extension<arrow.(uuid|json)", kind)
    return "text" if text else "nested or binary values"
