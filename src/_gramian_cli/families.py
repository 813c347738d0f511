"""What ``--family`` asks of the target, and how a model with one is scored."""

from collections.abc import Iterable
from typing import Any

import gramian as gm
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
    Dataset,
    Schema,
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


def measures(fit: gm.Fit, data: Dataset) -> dict[str, float]:
    """The mean deviance, and for classes the share of the weight whose class is the likeliest."""
    found = gm.score(fit, data)
    accuracy = {} if found.accuracy is None else {"accuracy": float(found.accuracy)}
    return {"mean_deviance": float(found.deviance)} | accuracy
