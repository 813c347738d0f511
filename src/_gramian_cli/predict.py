"""``gramian predict``: from a saved model and a table to CSV."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

import gramian as gm
from _gramian_cli.arguments import PredictArguments
from _gramian_cli.reading import check_output, read_options
from _gramian_cli.terminal import notice, progress
from gramian._io.atomic import atomic
from gramian._io.tables.options import title
from gramian._io.tables.table import read_for_prediction


def run(given: PredictArguments) -> None:
    model, files, level, options = given.model, given.files, given.level, read_options(given)
    out = None if given.out == Path("-") else given.out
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
    fit = gm.load(path)
    if not isinstance(fit, gm.Fit) or np.ndim(fit.status):
        raise ValueError(f"{path} holds a {type(fit).__name__}, not one model. Save a single fit.")
    if not fit._schema:
        raise ValueError(
            f"{path} was fitted on arrays, so it has no column names to look for. Fit it on a "
            "data frame, or with gramian fit."
        )
    return fit


def _header(fit: Any) -> list[str]:
    names = ["prediction", "lower", "upper"] if hasattr(fit, "noise_std") else ["prediction"]
    return names if fit._vector else [f"{n}[{k}]" for n in names for k in range(len(fit.intercept))]


def _values(fit: Any, X: np.ndarray, level: float) -> np.ndarray:
    """(rows, columns), in the order of the header."""
    if not hasattr(fit, "noise_std"):
        return np.column_stack([gm.predict(fit, X)])
    at = gm.predictive(fit, X, level=level)
    return np.column_stack([at.mean, at.lower, at.upper])


def _lines(values: np.ndarray, complete: np.ndarray) -> str:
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
