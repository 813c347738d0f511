"""What ``--family`` asks of the target, and what its classes are called."""

from collections.abc import Iterable

import numpy as np

import gramian as gm
from _gramian_cli.arguments import FitArguments
from _gramian_cli.reading import read_options
from _gramian_cli.tables.formats import find_files
from _gramian_cli.tables.inputs import read_inputs
from _gramian_cli.tables.options import Patterns, title
from _gramian_cli.tables.source import where
from gramian._for_command import (
    Batch,
    Column,
    Schema,
    formula_columns,
    out_of_range,
    parse_family,
    schema_of,
)


def check_range(given: FitArguments, batches: Iterable[Batch], files: Patterns) -> None:
    """Name the first row whose target the family cannot give. A formula checks what it computes."""
    if given.formula and formula_columns(given.formula).responses != (given.target,):
        return
    family = parse_family(given.family, given.link)
    for _, y, *weights in batches:
        if (outside := out_of_range(family, y) & (weights[0] > 0 if weights else True)).any():
            value = y[int(outside.argmax())]
            more = family.classifies * (
                " For more classes, pass --family multinomial; or make two of them, as in "
                f"--formula 'I(`{given.target}` > 0) ~ .'"
            )
            raise ValueError(
                f"{_place(given, files, value)}, column {given.target!r}: {value:g} is out of "
                f"range. For --family {given.family} it must be {family.support}.{more}"
            )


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


def class_labels(fit: gm.Fit) -> list[str]:
    """A classifier's classes, the columns of its ``cbind``, or else their numbers."""
    schema, count = schema_of(fit), max(2, np.size(fit.intercept))
    counted = schema.formula.responses if schema and schema.formula else ()
    if len(counted) == count:  # successes come first there, and second among classes
        return list(counted if np.ndim(fit.intercept) else counted[::-1])
    return [str(label) for label in getattr(fit, "classes", None) or range(count)]
