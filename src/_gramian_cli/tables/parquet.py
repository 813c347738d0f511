"""A Parquet file, with the Hive partitions in its path as further columns."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from _gramian_cli.tables.source import Cells, Source, Storage, reading, tidy
from gramian._for_command import STORED_INDEX


def open_parquet(path: Path) -> Source:
    with reading(path):
        schema = pq.read_schema(path.absolute())
        names = list(map(tidy, schema.names))
        keys = {key: value for key, value in hive_partitions(path).items() if key not in names}
    partitions = dict(enumerate(keys.values(), len(names)))
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]

    def batches(wanted: Sequence[int]) -> Iterator[Cells]:
        stored = [i for i in wanted if i < len(names)]
        # Unless it is buffered, a row group is read whole, however large.
        how = {"buffer_size": 2**16, "pre_buffer": False, "read_dictionary": texts}
        with reading(path), pq.ParquetFile(path.absolute(), **how) as file:
            columns, size = [schema.names[i] for i in stored], max(64, 2**20 // (1 + len(wanted)))
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                cells = {i: batch.column(schema.names[i]) for i in stored}
                yield cells | {i: pa.repeat(text, len(batch)) for i, text in partitions.items()}

    index = (schema.pandas_metadata or {}).get("index_columns", ())
    unnamed = rf"|Unnamed: \d+|{STORED_INDEX.pattern}"
    return Source(
        path=path,
        names=(*(name or f"column{i + 1}" for i, name in enumerate(names)), *keys),
        storage=tuple(map(_storage, [*schema, *(pa.field(key, pa.string()) for key in keys)])),
        batches=batches,
        unnamed=frozenset(i for i, name in enumerate(names) if re.fullmatch(unnamed, name)),
        reserved={name: "the index of a pandas frame" for name in names if name in index}
        | {key: f"the same partition, {key}={value}, in every file" for key, value in keys.items()},
        partitions=keys,
    )


def hive_partitions(path: Path) -> dict[str, str]:
    """As text: Arrow's own guess of a type would make 7 of 07."""
    if "=" not in str(path.parent):  # this import loads pandas
        return {}
    import pyarrow.dataset as ds
    import pyarrow.fs

    how = ds.FileSystemFactoryOptions(partitioning=ds.HivePartitioning.discover())
    files = pyarrow.fs.LocalFileSystem(), [path.as_posix()], ds.ParquetFileFormat()
    names = ds.FileSystemDatasetFactory(*files, how).inspect(fragments=0).names
    as_text = ds.partitioning(pa.schema(dict.fromkeys(names, pa.string())), flavor="hive")
    values = ds.get_partition_keys(as_text.parse(path.as_posix()))
    return {name: values[name] or "" for name in names}


def _storage(field: pa.Field) -> Storage:
    kind, types = field.type, pa.types
    kind = kind.value_type if types.is_dictionary(kind) else kind
    # pandas stores a period as a count, with a note that only pandas reads.
    note = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    extension = getattr(kind, "extension_name", note)
    if types.is_duration(kind) or types.is_interval(kind):
        return "durations"
    if types.is_temporal(kind) or extension == "pandas.period":
        return "dates"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "number"
    text = kind in (pa.string(), pa.large_string(), pa.string_view(), pa.bool_(), pa.null())
    return (
        "text" if text or extension in ("arrow.uuid", "arrow.json") else "nested or binary values"
    )
