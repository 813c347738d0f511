"""The commands, under one name."""

import importlib
import inspect
from typing import Annotated

import typer

from _gramian_cli.arguments import FitArguments, PredictArguments, StudyArguments, TableArguments

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gramian {version('gramian')}")
        raise typer.Exit


@app.callback()
def _gramian(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Linear models for tables: least squares, penalties, Bayes and gradient descent."""


def _add(name: str, arguments: type, module: str) -> None:
    """A command with a flag for each field of ``arguments``, which go to the module's ``run``."""

    def command(**given: object) -> None:
        if "formula" in given and (given["target"] is None) == (given["formula"] is None):
            raise typer.BadParameter("give one of the two.", param_hint="'--target' or '--formula'")
        from _gramian_cli.process import run_reported

        run_reported(importlib.import_module(f"_gramian_cli.{module}").run, arguments(**given))

    shared = inspect.signature(TableArguments).parameters
    flags = sorted(inspect.signature(arguments).parameters.values(), key=lambda p: p.name in shared)
    vars(command)["__signature__"] = inspect.Signature(flags)
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    app.command(name, help=arguments.__doc__)(command)


_add("fit", FitArguments, "fit")
_add("predict", PredictArguments, "predict")
_add("study", StudyArguments, "study.command")
