"""``gramian study``: its options, and its steps in order."""

from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from gramian._cli.options import (
    FILE_HELP,
    Columns,
    Exclude,
    Weights,
    check_output,
    option,
    with_read_options,
)
from gramian._cli.reading import read_table
from gramian._cli.terminal import progress
from gramian._io.tables.options import ReadOptions

OUTPUTS = ("report.html", "results.csv", "models.csv")


@with_read_options
def study(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]",
            help=f"{FILE_HELP} Without one, the diabetes data of Efron and others (2004).",
            show_default=False,
        ),
    ] = None,
    target: Annotated[
        str | None, option("Columns", "--target", "COLUMN", "The column to predict.")
    ] = None,
    weights: Weights = None,
    columns: Columns = None,
    exclude: Exclude = None,
    epochs: Annotated[
        int, option("Study", "--epochs", "N", "For each run; by default 100.", min=1, max=10_000)
    ] = 100,
    seed: Annotated[
        int,
        option("Study", "--seed", "N", "Sets the folds and the rows' order.", min=0, max=2**32 - 1),
    ] = 0,
    out: Annotated[
        Path, option("Study", "--out", "DIR", "For the report. The default is gramian-study.")
    ] = Path("gramian-study"),
    *,
    options: ReadOptions,
) -> None:
    """Find which learning rate, schedule and model suit a table, and write a report."""
    if file is not None and target is None:
        raise ValueError(f"Name the column of {file} to predict, with --target COLUMN.")
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out takes a folder, and {out} is a file.")
    path = file or str(resources.files("gramian") / "data" / "diabetes.csv")
    target = target or "progression"
    table = read_table(
        path, target, weights=weights, columns=columns, exclude=exclude, options=options
    )

    from gramian._cli.study.output import print_summary, write_files
    from gramian._cli.study.run import run_study
    from gramian._cli.study.subject import check_table

    check_table(table)
    out.mkdir(parents=True, exist_ok=True)
    for name in OUTPUTS:
        check_output(out / name, "--out", path)
    with progress("Studying") as update:
        found = run_study(table, file, epochs, seed, update)
        update("Writing the report")
        write_files(found, *(out / name for name in OUTPUTS))
    print_summary(found, out, OUTPUTS)
