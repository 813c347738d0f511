"""From a path or a pattern to open sources: which files, and in which format."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from _gramian_cli import limits
from _gramian_cli.tables.delimited import open_delimited
from _gramian_cli.tables.options import Patterns, ReadOptions, listed
from _gramian_cli.tables.parquet import open_parquet
from _gramian_cli.tables.source import Source, reading
from _gramian_cli.tables.workbook import open_sheet
from gramian._for_command import listing

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
#: What is not read, by its suffix or its first four bytes.
_OTHERS = {
    "a Stata file": ("", rb"<sta|[f-s][\x01\x02]\x01\x00"),
    "an SPSS file": (r"\.(z?sav|por)", rb"\$FL[23]"),
    "a SAS file": (r"\.(sas7bdat|xpt)", b""),
    "an R data file": (r"\.(rds|rda|rdata)", b""),
    "an archive, a misnamed workbook or another format": (
        r"\.(zip|bz2|xz|zst|jsonl?|np[yz]|feather|arrow|numbers)",
        rb"PK\x03\x04",
    ),
}


def find_files(patterns: Patterns, tell: Callable[[str], object] = lambda text: None) -> list[Path]:
    return [path for pattern in listed(patterns) for path in _matches(pattern, tell)]


def _matches(text: str, tell: Callable[[str], object]) -> list[Path]:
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
    pattern = os.path.expanduser(text)
    matches = [Path(m) for m in sorted(glob.glob(pattern, recursive=True)) if os.path.isfile(m)]
    # Spark and Hive keep drafts and notes under such names, and Arrow's datasets pass over them.
    asked = [part for part in Path(pattern).parts if part.startswith("_")]
    files = [p for p in matches if sum(part.startswith("_") for part in p.parts) <= len(asked)]
    if drafts := sorted(map(str, set(matches).difference(files))):
        tell(f"Passed over {listing(drafts, 2)}: a wildcard matches no name that starts with _.")
    if files:
        return files
    wild = re.search(r"[*?\[]", text)
    raise ValueError(f"No file matches {text}." if wild else f"There is no file {text}.")


def open_source(path: Path, options: ReadOptions) -> Source:
    suffix = path.suffix.lower()
    with reading(path), path.open("rb") as file:
        start, _, end = file.read(4), file.seek(max(0, path.stat().st_size - 4)), file.read()
    if not start:
        raise ValueError(f"{path} is empty.")
    for kind, (suffixes, first) in _OTHERS.items() if suffix not in _WORKBOOKS else ():
        if (suffix and re.fullmatch(suffixes, suffix)) or re.fullmatch(first, start):
            raise ValueError(
                f"{path} is {kind}, which is not read. Use CSV or TSV, plain or gzipped, Excel or "
                "Parquet."
            )
    if suffix in _WORKBOOKS:
        source = open_sheet(path, options)
    elif options.sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {path} is not one.")
    elif start.startswith(b"\x1f\x8b") and suffix != ".gz":
        raise ValueError(f"{path} is gzipped. Add .gz to its name.")
    elif start == end == b"PAR1" or suffix == ".parquet":
        source = open_parquet(path)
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
