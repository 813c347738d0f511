"""Any model's error on rows that it was not fitted to: a second table, or each fold in turn."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

import gramian as gm
from _gramian_cli.arguments import FitArguments
from _gramian_cli.families import check_range, measures
from _gramian_cli.reading import as_dataset, read_options
from _gramian_cli.terminal import notice
from gramian._core.schema import Column, Schema
from gramian._data.coded import Batch, CodedBatches
from gramian._data.dataset import Dataset
from gramian._data.encoding import Coded
from gramian._data.open import open_data
from gramian._io.tables.inputs import read_inputs
from gramian._io.tables.table import Table
from gramian._results.glm import Linked
from gramian._selection.folds import Folds, check_refits
from gramian._selection.imputed import split_batches
from gramian._selection.splits import Split

Scores = dict[str, float]


def open_test(given: FitArguments, table: Table) -> CodedBatches:
    """The usable rows of ``--test``. Its columns are looked for now, before the fit."""
    assert given.test is not None
    file, inputs = given.test, table.schema.columns
    labels = table.classes and tuple(map(str, table.classes))
    beside = [Column(given.target, labels), *map(Column, filter(None, [given.weights]))]
    read = Schema((*inputs, *beside)), read_options(given)
    next(read_inputs(file, *read, keep=[column.name for column in read[0].columns]))

    def batches() -> Iterator[Batch]:
        rows = used = 0
        for values, complete, _ in read_inputs(file, *read, tell=notice):
            values, rows, used = values[complete], rows + len(values), used + int(complete.sum())
            if given.weights and (values[:, -1] < 0).any():
                raise ValueError(f"{file}: a weight in column {given.weights!r} is negative.")
            batch = values[:, : len(inputs)], *values[:, len(inputs) :].T
            if given.linked and not labels:
                check_range(given, [batch], file)
            if len(values):
                yield batch
        if used < rows:
            notice(f"Left out {rows - used:,} of {rows:,} rows of {file}, for missing cells.")

    return CodedBatches(batches, table.schema)


def on_folds(
    table: Table, folds: Folds, refit: Callable[[Dataset], gm.Fit | None], remedy: str = ""
) -> Scores:
    """Each row is predicted by the fit to the other folds. ``refit`` gives None if it fails."""
    check_refits(folds)
    source, doubtful = CodedBatches(table.coded, table.schema), list[str]()

    def fitted() -> Iterator[tuple[gm.Fit, CodedBatches]]:
        for split in zip(*folds.splits, strict=True):
            train, test = split_batches(source, folds, Split(*split))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", gm.FitWarning)  # one notice counts them
                data = as_dataset(train, table.rows_used * (folds.parts - 1) // folds.parts)
                fit = refit(data._replace(classes=table.classes))
            if fit is None:
                raise ValueError(
                    f"The fit without fold {split[0] + 1} failed, so it has no error.{remedy}"
                )
            doubtful.extend([gm.Status(fit.status).name] if fit.status else [])
            yield fit, test

    found = scores(fitted(), "The table")
    if doubtful:
        kinds = " or ".join(sorted(set(doubtful)))
        notice(f"The fit is {kinds} in {len(doubtful):,} of {folds.parts:,} folds.")
    return {"folds": folds.parts} | found


def scores(pairs: Iterable[tuple[gm.Fit, CodedBatches]], name: str) -> Scores:
    """Weighted, over all the rows together. R² is about their own mean."""
    rows, origin, sums = 0, None, np.zeros(5)
    totals = defaultdict[str, float](float)  # of a family's measures
    for fit, source in pairs:
        for values, y, *weights in source.batches():
            w = weights[0] if weights else np.ones(len(y))
            if not w.any():
                continue
            rows, X = rows + int(np.count_nonzero(w)), Coded(values, source.schema)
            if isinstance(fit, Linked):
                sums[0] += w.sum()
                for measure, mean in measures(fit, open_data(X, y, w).rows).items():
                    totals[measure] += w.sum() * mean
                continue
            origin = w @ y / w.sum() if origin is None else origin  # so that squares keep digits
            error = gm.predict(fit, X) - y
            sums += [w.sum(), w @ error**2, w @ abs(error), w @ (y - origin), w @ (y - origin) ** 2]
    if not rows:
        raise ValueError(f"{name} has no usable rows to score the model on.")
    if totals:
        return {"rows": rows} | {measure: total / sums[0] for measure, total in totals.items()}
    mse, mae, shift, square = sums[1:] / sums[0]
    variance = square - shift**2
    r2 = 1 - mse / variance if variance > 1e-12 * square else np.nan
    return {"rows": rows, "rmse": mse**0.5, "mae": mae, "r2": r2}
