"""A line through the rows along one feature, on which the others stand still."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramian._core.schema import Schema
from gramian._data.kinds import is_frame
from gramian._data.parse import check_columns, parse_data, parse_features
from gramian._models.glm.options import parse_glm_rows
from gramian._models.options.models import schema_of
from gramian._models.options.types import Data
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian.plot._columns import feature_index, input_names


class Section(NamedTuple):
    name: str
    #: The feature in each of the ``rows``, which are as ``predict`` takes them.
    x: np.ndarray
    rows: Data
    responses: np.ndarray | None
    #: Such rows, from values of the feature.
    held: Callable[[np.ndarray], Data]
    #: Where the others stand, in words, if there are any.
    others: str
    #: How far beyond the rows to draw, as a share of their range.
    margin: float


def no_offset(model: Fit) -> int | None:
    """The ``offset`` that leaves a model's own out."""
    schema = schema_of(model)
    had = (isinstance(model, Linked) and model._offset) or (schema and schema.has_offset)
    return 0 if had else None


def section_of(model: Fit, X: Data, y: Data, feature: int | str | None) -> Section:
    schema = schema_of(model)
    formula = schema.formula if schema else None
    if y is None and formula and is_frame(X):
        from gramian._data.frames import Frame

        if formula.names <= Frame(X).keys.keys():
            y = list(formula.responses) if formula.responses[1:] else formula.responses[0]
    offset = no_offset(model)
    if y is None:
        data = parse_features(X, schema, offset=offset)
    elif isinstance(model, Linked):
        data = parse_glm_rows(X, y, None, offset, model._family, True, schema, model.classes)
    else:
        data = parse_data(X, y, schema=schema)
    check_columns(data, model._n_inputs)
    rows, found = (np.asarray(a, float) for a in data.rows.map(lambda block: block[:2]))
    if not len(rows):
        raise ValueError("X has no rows")
    responses = None if y is None else found
    if schema and schema.formula:
        return _of_formula(schema, X, feature, responses)
    names = input_names(model)
    j = _chosen(feature, names)

    def held(x: np.ndarray) -> np.ndarray:
        return np.where(np.arange(len(names)) == j, x[:, None], rows.mean(0))

    others = "other features at their means" * (len(names) > 1)
    return Section(names[j], rows[:, j], rows, responses, held, others, 0.05)


def _of_formula(
    schema: Schema, X: Data, feature: int | str | None, responses: np.ndarray | None
) -> Section:
    """A median, unlike a mean, is a value that ``C`` knows; and ``log`` may know none beyond."""
    from gramian._data.formula.design import Factors
    from gramian._data.frames import Frame

    if not is_frame(X):
        raise TypeError("the band of a formula needs the rows as one frame in memory")
    frame, names = Frame(X), [column.name for column in schema.inputs]
    name = names[_chosen(feature, names)]
    assert schema.formula is not None
    x = (
        frame.numbers(name)
        if frame.holds_text(name)
        else Factors(frame, schema.formula).column(name)
    )

    def typical(other: str) -> object:
        values = frame.gaps(other)[1].values(other)
        if not frame.holds_text(other):
            return np.sort(values)[len(values) // 2]
        levels, counts = np.unique(values, return_counts=True)
        return levels[counts.argmax()]

    def held(x: np.ndarray) -> Data:
        import pandas

        return pandas.DataFrame({other: x if other == name else typical(other) for other in names})

    others = "other columns at their medians or commonest levels" * (len(names) > 1)
    return Section(name, x.astype(float), X, responses, held, others, 0.0)


def _chosen(feature: int | str | None, names: Sequence[str]) -> int:
    if feature is None and len(names) > 1:
        raise ValueError(
            f"the model has {len(names)} features: pick one, as in feature={names[0]!r}"
        )
    return feature_index("feature", 0 if feature is None else feature, names)
