"""``gramian predict``: from a saved model and a table to CSV."""

import contextlib
import functools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from gramian._cli.options import Files, Level, check_output, option, with_read_options
from gramian._cli.terminal import notice, progress
from gramian._io.atomic import atomic
from gramian._io.tables.options import ReadOptions, title


@functools.partial(with_read_options, without=("categorical",))
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from gramian fit --save or gm.save.")
    ],
    files: Files,
    out: Annotated[
        Path | None, option("Output", "--out", "CSV", "Write here, not to standard output.")
    ] = None,
    level: Level = None,
    *,
    options: ReadOptions,
) -> None:
    """Write one row of CSV for each row of a table, with intervals where the model has them."""
    from gramian._io.tables.table import read_for_prediction

    out = None if out == Path("-") else out
    if out is not None:
        check_output(out, "--out", files, model)
        if out.suffix.lower() in (".parquet", ".gz", ".zst", ".tsv", ".xlsx", ".json"):
            raise ValueError(f"--out writes plain CSV, so {out} would be misnamed.")
    fit = _load(model)
    if level is not None and not hasattr(fit, "noise_std"):
        raise ValueError(f"--level does not apply: {model} has no intervals. ols and bayes do.")
    done = incomplete = 0
    doing = f"Predicting {title(files)}"
    with _whole(out) as output, progress(doing) as update:
        output.write(",".join(_header(fit)) + "\n")
        for X, complete in read_for_prediction(files, fit._schema, options=options):
            output.write(_lines(_values(fit, X, level or 0.95), complete))
            done, incomplete = done + len(X), incomplete + int((~complete).sum())
            update(f"{doing}: {done:,} rows")
    if incomplete:
        notice(f"{incomplete:,} of {done:,} rows have a missing cell, so their prediction is NaN.")


def _load(path: Path) -> Any:
    import numpy as np

    import gramian as gm

    fit = gm.load(path)
    if not isinstance(fit, gm.Fit) or np.ndim(fit.status):
        raise ValueError(f"{path} holds a {type(fit).__name__}, not one model. Save a single fit.")
    if fit._schema is None:
        raise ValueError(
            f"{path} was fitted on arrays, so it has no column names to look for. Fit it on a "
            "data frame, or with gramian fit."
        )
    return fit


def _header(fit: Any) -> list[str]:
    names = ["prediction", "lower", "upper"] if hasattr(fit, "noise_std") else ["prediction"]
    return names if fit._vector else [f"{n}[{k}]" for n in names for k in range(len(fit.intercept))]


def _values(fit: Any, X: Any, level: float) -> Any:
    """(rows, columns), in the order of the header."""
    import numpy as np

    import gramian as gm

    if not hasattr(fit, "noise_std"):
        return np.column_stack([gm.predict(fit, X)])
    at = gm.predictive(fit, X, level=level)
    return np.column_stack([at.mean, at.lower, at.upper])


def _lines(values: Any, complete: Any) -> str:
    """Numbers that read back exactly. A gap is NaN, since most readers skip an empty line."""
    values[~complete] = float("nan")
    line = ",".join(["%r"] * values.shape[1]) + "\n"
    return (line * len(values) % tuple(values.ravel().tolist())).replace("nan", "NaN")


@contextlib.contextmanager
def _whole(out: Path | None) -> Iterator[IO[str]]:
    """Output that appears only once every row has been read, also on standard output."""
    if out is not None:
        with atomic(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    with tempfile.SpooledTemporaryFile(2**22, "w+", encoding="utf-8", newline="") as held:
        yield held
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout)
