"""Text without quotes, in which every line is a row, so that threads can share the parsing."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from _gramian_cli import limits
from _gramian_cli.tables.source import Cells, reading
from gramian._for_command import in_threads


def unquoted_batches(
    path: Path, separator: str, above: int, width: int, numbers: Collection[int]
) -> Iterator[Cells | None]:
    """The columns of ``numbers`` are floats where they can be. None is a block of another kind."""
    names = list(map(str, range(width)))
    texts = dict.fromkeys(names, pa.string())
    attempts = [texts | {names[i]: pa.float64() for i in numbers}, texts]

    def parsed(block: bytes | None) -> Cells | None:
        for types in attempts.copy() if block and b'"' not in block else ():
            try:
                table = pyarrow.csv.read_csv(
                    pa.BufferReader(block),
                    pyarrow.csv.ReadOptions(
                        use_threads=False, block_size=2 * limits.MAX_LINE, column_names=names
                    ),
                    pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False),
                    pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
                )
            except pa.ArrowInvalid:
                attempts[:] = [texts]  # a file with one gap has more
                continue
            return dict(enumerate(table.to_batches()[0].columns)) if len(table) else None
        return None

    return in_threads(parsed, _blocks(path, above), limits.FILE_THREADS)


def _blocks(path: Path, above: int) -> Iterator[bytes | None]:
    """Whole lines, below the first ``above``. None if those cannot be told by their line feeds."""
    with reading(path), path.open("rb") as file:
        top = (file.readline(limits.MAX_LINE) for _ in range(above))
        if not all(line.endswith(b"\n") and b"\r" not in line[:-2] for line in top):
            yield None
        while file.peek(1):
            start = file.tell()
            file.seek(2 * limits.MAX_ROW_BYTES, 1)
            if len(rest := file.readline(limits.MAX_ROW_BYTES)) == limits.MAX_ROW_BYTES:
                yield None
            size = 2 * limits.MAX_ROW_BYTES + len(rest)
            file.seek(start)
            yield file.read(size)
