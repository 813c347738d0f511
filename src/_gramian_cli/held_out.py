"""Any model's error on rows that it was not fitted to: a second table, or each fold in turn."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np

import gramian as gm
from _gramian_cli.arguments import FitArguments
from _gramian_cli.families import check_range, measures
from _gramian_cli.reading import as_dataset, read_options
from _gramian_cli.tables.inputs import read_inputs
from _gramian_cli.tables.table import Table
from _gramian_cli.terminal import notice
from gramian._for_command import (
    Batch,
    Coded,
    CodedBatches,
    Column,
    Dataset,
    Folds,
    Linked,
    Schema,
    Split,
    check_refits,
    formulas,
    parse_data,
    split_batches,
)

Scores = dict[str, float]


def open_test(given: FitArguments, table: Table, target: Column) -> CodedBatches:
    """The usable rows of ``--test``. Its columns are looked for now, before the fit."""
    assert given.test is not None
    file, inputs = given.test, table.schema.columns
    others = [given.weights]
    if formula := table.schema.formula:
        inputs_schema, with_terms = formulas().inputs_schema, formulas().with_terms

        inputs = tuple(c for c in inputs_schema(table.schema).columns if c.name != target.name)
        others = [*(name for name in formula.outputs if name != target.name), *others]
    beside = [target, *map(Column, filter(None, others))]
    read = Schema((*inputs, *beside)), read_options(given)
    next(read_inputs(file, *read, keep=[column.name for column in read[0].columns]))

    def usable(tell: Callable[[str], object]) -> Iterator[np.ndarray]:
        rows = used = 0
        for values, complete, _ in read_inputs(file, *read, tell=tell):
            values, rows, used = values[complete], rows + len(values), used + int(complete.sum())
            if given.weights and (values[:, -1] < 0).any():
                raise ValueError(f"{file}: a weight in column {given.weights!r} is negative.")
            if len(values):
                yield values
        if used < rows:
            tell(f"Left out {rows - used:,} of {rows:,} rows of {file}, for missing cells.")

    def batches(tell: Callable[[str], object] = notice) -> Iterator[Batch]:
        if formula:
            return with_terms(usable(tell), read[0].columns, table.schema, given.weights)
        return ((part[:, : len(inputs)], *part[:, len(inputs) :].T) for part in usable(tell))

    if given.linked and not table.classes:
        check_range(given, batches(lambda text: None), file, table.schema.target)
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
    rows = 0

    def weighted() -> Iterator[tuple[gm.Fit, Coded, np.ndarray, np.ndarray]]:
        nonlocal rows
        for fit, source in pairs:
            for values, y, *weights in source.batches():
                if (w := weights[0] if weights else np.ones(len(y))).any():
                    rows += int(np.count_nonzero(w))
                    yield fit, Coded(values, source.schema), y, w

    if (first := next(rest := weighted(), None)) is None:
        raise ValueError(f"{name} has no usable rows to score the model on.")
    parts = itertools.chain([first], rest)
    if isinstance(first[0], Linked):
        each = [(w.sum(), measures(fit, parse_data(X, y, w))) for fit, X, y, w in parts]
        total = sum(weight for weight, _ in each)
        return {"rows": rows} | {m: sum(w * by[m] for w, by in each) / total for m in each[0][1]}
    # Each fold has its own fit, so the predictions are scored as the identity's only feature.
    predicted = ((gm.predict(fit, X)[:, None], y, w) for fit, X, y, w in parts)
    found = gm.score(gm.Params(coef=np.ones(1), intercept=np.zeros(())), predicted)
    return {"rows": rows} | {m: float(getattr(found, m)) for m in ("rmse", "mae", "r2")}
