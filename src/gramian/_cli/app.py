"""The commands, under one name."""

import importlib.metadata
from typing import Annotated

import typer

from gramian._cli.fit import fit
from gramian._cli.predict import predict
from gramian._cli.process import reported
from gramian._cli.study.command import study

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gramian {importlib.metadata.version('gramian')}")
        raise typer.Exit


@app.callback()
def _gramian(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Linear models for tables: least squares, penalties, Bayes and gradient descent."""


for _command in (fit, predict, study):
    app.command()(reported(_command))
