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
from _gramian_cli.tables.table import Table
from gramian._for_command import (
    FAMILIES,
    Batch,
    Column,
    MetricName,
    Rows,
    Schema,
    find_classes,
    listing,
    parse_model,
    score_glm,
)


def settle_target(given: FitArguments, table: Table) -> None:
    """Find the classes of a target of numbers, and refuse one that the family cannot give."""
    kind, about = FAMILIES[given.family], f"Column {given.target!r}"
    if kind.classifies and table.classes is None:
        try:
            found: Any = find_classes(table.coded, None, binary=not kind.joint)
        except ValueError as error:
            raise ValueError(f"{about} cannot be a {given.family}'s target: {error}.") from None
        if found:
            table.number_classes(tuple(label if label % 1 else int(label) for label in found))
    if table.classes is None:
        return check_range(given, table.coded(), given.files, given.target)
    labels = listing([str(label) for label in table.classes], 6)
    if len(table.classes) < 2:
        raise ValueError(f"{about} has only the class {labels}, so there is nothing to tell apart.")
    if len(table.classes) > 2 and not kind.joint:
        raise ValueError(f"{about} has more than two classes, {labels}. Pass --family multinomial.")
    return None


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
