"""``gramian predict``: from a saved model and a table to CSV or Parquet."""

import contextlib
import dataclasses
import itertools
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
from _gramian_cli.tables.inputs import Inputs, read_inputs
from _gramian_cli.tables.options import title
from _gramian_cli.terminal import notice, progress
from _gramian_cli.writing import Columns, write_csv, write_parquet
from gramian._for_command import (
    Coded,
    Linked,
    LinkedCovariance,
    atomic,
    formulas,
    listing,
    one_blas_thread,
)


def run(given: PredictArguments) -> None:
    model, files, level = given.model, given.files, given.level
    out = None if given.out == Path("-") else given.out
    suffix = "" if out is None else out.suffix.lower()
    if out is not None:
        check_output(out, "--out", files, model)
    if suffix in (".gz", ".zst", ".tsv", ".xlsx", ".json"):
        raise ValueError(f"--out writes plain CSV or Parquet, so {out} would be misnamed.")
    fit = _load(model)
    if level is not None and not (hasattr(fit, "noise_std") or isinstance(fit, LinkedCovariance)):
        raise ValueError(f"--level does not apply: {model} has no intervals. ols and bayes do.")
    done = incomplete = 0
    doing, notices = f"Predicting {title(files)}", list[str]()
    schema = fit._schema
    if schema.formula:
        inputs_schema, terms_of = formulas().inputs_schema, formulas().terms_of
    wanted = inputs_schema(schema) if schema.formula else schema
    wanted = dataclasses.replace(wanted, reading=schema.reading)
    batches = read_inputs(files, wanted, read_options(given), given.keep or (), notices.append)

    def counted() -> Iterator[Inputs]:
        nonlocal done, incomplete
        for batch in batches:
            if schema.formula:
                batch = batch._replace(values=terms_of(batch.values, batch.complete, schema, done))
            done, incomplete = done + len(batch.values), incomplete + int((~batch.complete).sum())
            update(f"{doing}: {done:,} rows")
            yield batch

    def predicted(batch: Inputs) -> tuple[Columns, Columns]:
        columns = predictions(fit, batch.values, level or 0.95)
        if twice := [name for name in batch.kept if name in columns]:
            raise ValueError(f"--keep {listing(twice)} would be a second column of that name.")
        for values in columns.values():
            values[~batch.complete] = None if values.dtype == object else np.nan
        return batch.kept, columns

    with _whole(out) as output, progress(doing) as update, one_blas_thread():
        if suffix == ".parquet":
            write_parquet(output, predicted, counted())
        else:
            write_csv(output, predicted, counted(), printed=out is None)
    for text in notices:
        notice(text)
    if incomplete:
        notice(
            f"{incomplete:,} of {done:,} rows have a missing cell, so their prediction is NaN. "
            "A model fitted with --impute predicts every row."
        )


def _load(path: Path) -> Any:
    fit = gm.load(path)
    if not isinstance(fit, gm.Fit) or np.ndim(fit.status):
        raise ValueError(f"{path} holds a {type(fit).__name__}, not one model. Save a single fit.")
    if not fit._schema:
        raise ValueError(
            f"{path} was fitted on arrays, so it has no column names to look for. Fit it on a "
            "data frame, or with gramian fit."
        )
    if isinstance(fit, Linked) and fit._offset:
        raise ValueError(f"{path} was fitted with an offset, which only gm.predict can be given.")
    return fit


def predictions(fit: Any, values: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The output for coded rows, of which there may be none."""
    X = Coded(values if len(values) else np.zeros((1, values.shape[1])), fit._schema)
    return {name: column[: len(values)] for name, column in _columns(fit, X, level).items()}


def _columns(fit: Any, X: Coded, level: float) -> dict[str, np.ndarray]:
    """By name: floats, or text in an array of objects."""
    if hasattr(fit, "noise_std"):
        at = gm.predictive(fit, X, level=level)
        columns = {"prediction": at.mean, "lower": at.lower, "upper": at.upper}
    elif isinstance(fit, LinkedCovariance):
        at = gm.predictive(fit, X, level=level)
        columns = {"prediction": at.mean, "mean_lower": at.mean_lower, "mean_upper": at.mean_upper}
    else:
        columns = {"prediction": gm.predict(fit, X)}
    if isinstance(fit, Linked) and fit._family.classifies:
        return _classified(fit, columns)
    if fit._vector:
        return {name: np.asarray(values) for name, values in columns.items()}
    pairs = itertools.product(columns, range(len(fit.intercept)))
    return {f"{name}[{k}]": np.asarray(columns[name])[:, k] for name, k in pairs}


def _classified(fit: Linked, columns: dict[str, Any]) -> dict[str, np.ndarray]:
    """The likeliest class, then the ``columns`` for each class, or for the second of two."""
    shares = columns.pop("prediction")
    labels = [str(label) for label in fit.classes or range(max(2, np.size(fit.intercept)))]
    likeliest = (shares > 0.5).astype(int) if fit._vector else shares.argmax(1)
    return {"prediction": np.array(labels, object)[likeliest]} | {
        f"{name}[{label}]": values.reshape(len(values), -1)[:, k]
        for name, values in ({"probability": shares} | columns).items()
        for k, label in enumerate(labels[fit._vector :])
    }


@contextlib.contextmanager
def _whole(out: Path | None) -> Iterator[IO[bytes]]:
    """Output that appears only once every row has been read, also on standard output."""
    if out is not None:
        with atomic(out) as draft, draft.open("wb") as file:
            yield file
        return
    with tempfile.SpooledTemporaryFile(2**22) as held:
        try:
            yield held
        except OSError as error:
            error.filename = error.filename or tempfile.gettempdir()
            raise
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)
