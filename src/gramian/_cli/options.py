"""The arguments and options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from gramian._files.options import ReadOptions

FILE_HELP = "A CSV, TSV or Parquet file, or a quoted pattern such as 'parts/*.csv'."
_LIST = "Repeat it, or separate names with commas."


def _option(panel: str, flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


_column = functools.partial(_option, "Columns")
_reading = functools.partial(_option, "Reading")

File = Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP, show_default=False)]
Target = Annotated[str, _column("--target", "COLUMN", "The column to predict.")]
Weights = Annotated[str | None, _column("--weights", "COLUMN", "Each row's relative weight.")]
Columns = Annotated[list[str] | None, _column("--columns", "NAMES", f"Use only these. {_LIST}")]
Exclude = Annotated[list[str] | None, _column("--exclude", "NAMES", f"Leave these out. {_LIST}")]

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
