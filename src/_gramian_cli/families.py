"""What ``--family`` asks of the target, and how a model with one is scored."""

from collections.abc import Iterable
from typing import Any

import jax

from _gramian_cli.arguments import FitArguments
from _gramian_cli.reading import read_options
from _gramian_cli.tables.formats import find_files
from _gramian_cli.tables.inputs import read_inputs
from _gramian_cli.tables.options import Patterns, title
from _gramian_cli.tables.source import where
from gramian._for_command import (
    FAMILIES,
    Batch,
    Column,
    MetricName,
    Rows,
    Schema,
    parse_model,
    score_glm,
)


def check_range(
    given: FitArguments, batches: Iterable[Batch], files: Patterns, response: str | None
) -> None:
    """``response`` is the target's name, or what a formula computes from it."""
    kind: Any = FAMILIES[given.family]
    before = 0
    for _, y, *weights in batches:
        if (outside := ~kind.allows(None, y) & (weights[0] > 0 if weights else True)).any():
            value, more = y[row := int(outside.argmax())], ""
            if response == given.target:
                place = f"{_place(given, files, value)}, column {response!r}"
                more = " For more classes, pass --family multinomial." * kind.classifies
            else:
                place = f"{title(files)}, usable row {before + row + 1:,}, {response!r}"
            raise ValueError(
                f"{place}: {value:g} is out of range. For --family {given.family} it must be "
                f"{kind.support}.{more}"
            )
        before += len(y)


def _place(given: FitArguments, files: Patterns, value: float) -> str:
    """The first row with this target. A table keeps no row numbers, so the files are read again."""
    schema = Schema(tuple(map(Column, filter(None, [given.target, given.weights]))))
    for path in find_files(files):
        before = 0
        for values, complete, _ in read_inputs(path, schema, read_options(given)):
            if (found := complete & (values[:, 0] == value) & (values[:, 1:] > 0).all(1)).any():
                return where(path, before + int(found.argmax()))
            before += len(values)
    return title(files)


def measures(fit: Any, rows: Rows) -> dict[str, float]:
    """The mean deviance, and for classes the share of the weight whose class is the likeliest."""
    models = jax.tree.map(lambda values: values[None], parse_model(fit)[0].params)

    def mean(metric: MetricName) -> float:
        return float(score_glm(rows, fit._family, models, metric)[0][0])

    accuracy = {"accuracy": 1 - mean("misclassification")} if fit._family.classifies else {}
    return {"mean_deviance": mean("deviance")} | accuracy
