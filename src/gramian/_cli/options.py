"""The arguments and options that several commands share."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gramian._io.tables.options import Patterns, ReadOptions

FILE_HELP = "A CSV, TSV or Parquet file, or a pattern such as 'parts/*.csv'."
_LIST = "Repeat it, or separate names with commas."


def option(panel: str, flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more
    )


def _check_level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter(f"{level:g} is not between 0 and 1, as 0.95 is.")
    return level


_column = functools.partial(option, "Columns")
_reading = functools.partial(option, "Reading")

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help=FILE_HELP, show_default=False)]
Target = Annotated[str, _column("--target", "COLUMN", "The column to predict.")]
Weights = Annotated[str | None, _column("--weights", "COLUMN", "Each row's relative weight.")]
Columns = Annotated[list[str] | None, _column("--columns", "NAMES", f"Use only these. {_LIST}")]
Exclude = Annotated[list[str] | None, _column("--exclude", "NAMES", f"Leave these out. {_LIST}")]
Level = Annotated[
    float | None,
    option("Output", "--level", "X", "Of intervals. The default is 0.95.", callback=_check_level),
]

_READ_OPTIONS = {
    "separator": Annotated[
        str | None, _reading("--separator", "CHAR", "The character between fields, or 'tab'.")
    ],
    "header": Annotated[
        bool | None, _reading("--header/--no-header", None, "Whether the first row holds names.")
    ],
    "skip": Annotated[int | None, _reading("--skip", "N", "The number of lines above the header.")],
    "decimal": Annotated[str | None, _reading("--decimal", "CHAR", "The decimal mark: . or ,")],
    "thousands": Annotated[
        str | None, _reading("--thousands", "CHAR", "The mark between groups of three digits.")
    ],
    "encoding": Annotated[
        str | None, _reading("--encoding", "NAME", "Such as cp1252. The default is UTF-8.")
    ],
    "missing": Annotated[
        list[str] | None, _reading("--missing", "TEXT", "Another spelling of a missing value.")
    ],
    "categorical": Annotated[
        list[str] | None, _column("--categorical", "NAMES", f"Read these as categories. {_LIST}")
    ],
}


def check_output(path: Path, flag: str, files: Patterns, *others: Path) -> None:
    """Refuse, before the work, a path that cannot be written or that is one of the inputs."""
    from gramian._io.tables.formats import find_files

    if path.is_dir():
        raise ValueError(f"{flag} takes a file's name, and {path} is a folder.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ValueError(f"{flag} {path}: the folder {path.parent} is absent or cannot be written.")
    if path.exists() and any(map(path.samefile, [*find_files(files), *others])):
        raise ValueError(f"{flag} {path} would overwrite an input. Choose another name.")


def with_read_options(
    command: Callable[..., None], *, without: tuple[str, ...] = ()
) -> Callable[..., None]:
    """The command, with a flag for each field of its argument ``options: ReadOptions``."""
    names = [field.name for field in dataclasses.fields(ReadOptions) if field.name not in without]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in names if (value := arguments.pop(name)) is not None}
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in given.items()}
        command(**arguments, options=ReadOptions(**fields))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(n, keyword, default=None, annotation=_READ_OPTIONS[n]) for n in names
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return run
