"""The options of ``gramian study``."""

from typing import Annotated

import typer

from gramian._cli.options import Target, with_read_options
from gramian._cli.reading import read_table
from gramian._files.options import ReadOptions


@with_read_options
def study(file: Annotated[str, typer.Argument()], target: Target, *, options: ReadOptions) -> None:
    """Compare learning rates and schedules on a table."""
    read_table(file, target, options=options)
