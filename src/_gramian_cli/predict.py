"""``gramian predict``: from a saved model and a table to CSV or Parquet."""

import contextlib
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

import gramian as gm
from _gramian_cli.arguments import CLASSIFIERS, PredictArguments
from _gramian_cli.families import class_labels
from _gramian_cli.formula import as_frame
from _gramian_cli.reading import check_output, read_options
from _gramian_cli.tables.inputs import Inputs, read_inputs
from _gramian_cli.tables.options import title
from _gramian_cli.terminal import notice, progress
from _gramian_cli.writing import Columns, write_csv, write_parquet
from gramian._for_command import (
    Coded,
    Column,
    Linked,
    Schema,
    atomic,
    has_intervals,
    has_offset,
    listing,
    model_columns,
    one_blas_thread,
    schema_of,
)


def run(given: PredictArguments) -> None:
    model, files, level = given.model, given.files, given.level
    out = None if given.out == Path("-") else given.out
    suffix = "" if out is None else out.suffix.lower()
    if out is not None:
        check_output(out, "--out", files, model)
    if suffix in (".gz", ".zst", ".tsv", ".xlsx", ".json"):
        raise ValueError(f"--out writes plain CSV or Parquet, so {out} would be misnamed.")
    fit, schema = _load(model)
    if level is not None and not has_intervals(fit):
        raise ValueError(
            f"--level does not apply: {model} has no intervals. ols and bayes do, and so does any "
            "regression that was fitted with --folds."
        )
    done = incomplete = 0
    doing, notices = f"Predicting {title(files)}", list[str]()
    features, offsets = model_columns(schema)
    wanted = Schema(features + offsets, reading=schema.reading)
    batches = read_inputs(files, wanted, read_options(given), given.keep or (), notices.append)

    def counted() -> Iterator[tuple[int, Inputs]]:
        nonlocal done, incomplete
        for batch in batches:
            yield done, batch
            done, incomplete = done + len(batch.values), incomplete + int((~batch.complete).sum())
            update(f"{doing}: {done:,} rows")

    def predicted(item: tuple[int, Inputs]) -> tuple[Columns, Columns]:
        before, batch = item
        columns = _predictions(fit, schema, wanted.columns, batch, before, level or 0.95)
        if twice := [name for name in batch.kept if name in columns]:
            raise ValueError(f"--keep {listing(twice)} would be a second column of that name.")
        return batch.kept, columns

    with _whole(out) as output, progress(doing) as update, one_blas_thread():
        if suffix == ".parquet":
            write_parquet(output, predicted, counted())
        else:
            write_csv(output, predicted, counted(), printed=out is None)
    formula = schema.formula
    computed = [name for name in formula.responses if name not in formula.names] if formula else []
    if computed and not _classifies(fit):
        notice(f"These are predictions of {listing(computed)}, and so are on that scale.")
    for text in notices:
        notice(text)
    if incomplete:
        notice(
            f"{incomplete:,} of {done:,} rows have a missing cell, so their prediction is NaN. "
            "A model fitted with --impute predicts every row."
        )


def _load(path: Path) -> tuple[gm.Fit, Schema]:
    fit = gm.load(path)
    if not isinstance(fit, gm.Fit) or np.ndim(fit.status):
        raise ValueError(f"{path} holds a {type(fit).__name__}, not one model. Save a single fit.")
    if not (schema := schema_of(fit)):
        raise ValueError(
            f"{path} was fitted on arrays, so it has no column names to look for. Fit it on a "
            "data frame, or with gramian fit."
        )
    if has_offset(fit) and not schema.has_offset:
        raise ValueError(
            f"{path} was fitted with an offset of numbers, which only gm.predict can be given. "
            "Fit it with the name of the offset's column."
        )
    return fit, schema


def _classifies(fit: gm.Fit) -> bool:
    return isinstance(fit, Linked) and fit.family in CLASSIFIERS


def _predictions(
    fit: gm.Fit, schema: Schema, read: Sequence[Column], batch: Inputs, before: int, level: float
) -> Columns:
    """The output for a batch, which has ``before`` rows above it and may have none."""
    values, complete, _ = batch
    if not complete.any():  # the features of a row of zeros tell which columns there are
        blank = Coded(np.zeros((1, len(schema.columns))), schema)
        columns = _columns(fit, blank, np.zeros(1) if schema.has_offset else None, level)
        columns = {name: column.repeat(len(values)) for name, column in columns.items()}
    elif schema.formula or schema.offset:
        values = np.where(complete[:, None], values, values[complete.argmax()])
        try:
            columns = _columns(fit, as_frame(values, read), None, level)
        except ValueError as error:
            raise ValueError(f"With data row {before + 1:,} as row 0, {error}.") from None
    else:
        columns = _columns(fit, Coded(values, schema), None, level)
    for column in columns.values():
        column[~complete] = None if column.dtype == object else np.nan
    return columns


def _columns(fit: gm.Fit, X: object, offset: np.ndarray | None, level: float) -> Columns:
    """By name: floats, or text in an array of objects."""
    if has_intervals(fit):
        at = gm.predictive(fit, X, level=level, offset=offset)
        own = isinstance(fit, gm.GLMInference | gm.GLMPosterior)
        names = ("mean_lower", "mean_upper") if own else ("lower", "upper")
        columns = {"prediction": at.mean} | {name: getattr(at, name) for name in names}
    else:
        columns = {"prediction": gm.predict(fit, X, offset=offset)}
    if _classifies(fit):
        return _classified(fit, columns)
    if not np.ndim(fit.intercept):
        return {name: np.asarray(values) for name, values in columns.items()}
    pairs = itertools.product(columns, range(len(fit.intercept)))
    return {f"{name}[{k}]": np.asarray(columns[name])[:, k] for name, k in pairs}


def _classified(fit: gm.Fit, columns: Columns) -> Columns:
    """The likeliest class, then the ``columns`` for each class, or for the second of two."""
    shares, labels, two = columns.pop("prediction"), class_labels(fit), not np.ndim(fit.intercept)
    likeliest = (shares > 0.5).astype(int) if two else shares.argmax(1)
    return {"prediction": np.array(labels, object)[likeliest]} | {
        f"{name}[{label}]": values.reshape(len(values), -1)[:, k]
        for name, values in ({"probability": shares} | columns).items()
        for k, label in enumerate(labels[two:])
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
