"""A frame's columns as the X, y, weights and offset of a model."""

import copy
from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from gramian._core.backend import backend
from gramian._core.schema import Schema
from gramian._data.checks import as_numeric
from gramian._data.encoding import BOOLEAN, Coded, Survey, find_column, settle, with_levels
from gramian._data.formula.design import (
    offset_of,
    with_means,
    with_responses,
    with_shares,
    with_terms,
)
from gramian._data.formula.state import learning_calls, relearnt
from gramian._data.frames import Frame
from gramian._data.imputation import with_fills
from gramian._data.kinds import column_names, is_frame, names_among
from gramian._data.labels import class_codes
from gramian._data.reading import Arguments, ReadOptions


class FrameValues:
    """A frame's input columns as numbers and codes, gathered when rows are asked for."""

    def __init__(self, frame: Frame, schema: Schema) -> None:
        self._length = len(frame)
        self._schema = schema
        self._converted: dict[int, np.ndarray] = {}
        self._plain: dict[str, int] = {}
        for j, column in enumerate(schema.columns):
            dtype = frame.dtypes.get(column.name, nw.Unknown())
            if column.levels is None and (dtype.is_float() or dtype.is_integer()):
                self._plain[frame.keys[column.name]] = j
            elif column.fill is not None:
                self._converted[j] = frame.with_gaps(column)
            elif column.levels is not None:
                self._converted[j] = frame.codes(column)
            else:
                self._converted[j] = frame.numbers(column.name)
        self._table = frame.table
        if list(self._plain) != frame.table.columns:
            positions = {key: i for i, key in enumerate(frame.table.columns)}
            self._table = frame.table[:, [positions[key] for key in self._plain]]

    def __len__(self) -> int:
        return self._length

    def parted(
        self, index: slice | np.ndarray, coded: list[int]
    ) -> tuple[np.ndarray, list[np.ndarray]] | None:
        """The numbers and the ``coded`` columns, if the former need no conversion."""
        columns = self._schema.columns
        if not self._plain or any(columns[j].levels is None for j in self._converted):
            return None
        return self._table[index].to_numpy(), [self._converted[j][index] for j in coded]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        # A missing number comes out as NaN, which the rows' own check then places.
        if self._plain and not self._converted:
            return self._table[index].to_numpy()
        n = len(range(self._length)[index] if isinstance(index, slice) else index)
        values = np.empty((n, len(self._schema.columns)), order="F")  # as frames hold them
        if self._plain:
            values[:, list(self._plain.values())] = self._table[index].to_numpy()
        for j, converted in self._converted.items():
            values[:, j] = converted[index]
        return values


class FrameFeatures(Coded):
    """The features that a schema, and any formula in it, makes of a frame."""

    def __init__(self, frame: Frame, schema: Schema) -> None:
        super().__init__(FrameValues(with_terms(frame, schema.formula), schema), schema)
        self.frame = frame

    @property
    def learns(self) -> bool:
        formula = self.schema.formula
        return self.schema.imputes or bool(formula and learning_calls(formula))

    def refilled(self, weights: np.ndarray | None) -> Coded:
        if (formula := self.schema.formula) is None:
            return super().refilled(weights)
        frame = copy.copy(self.frame)
        frame.lenient = True  # the other rows may lie beyond a spline's ends
        formula = with_means(formula, frame, weights) if self.schema.imputes else formula
        formula = relearnt(formula, frame, slice(None) if weights is None else weights > 0)
        schema = replace(self.schema, formula=formula)
        return imputed(frame, schema, weights) if schema.imputes else FrameFeatures(frame, schema)


def imputed(frame: Frame, schema: Schema, weights: np.ndarray | None) -> Coded:
    """The frame's features, with gaps filled from its own rows. A formula has its ``means``."""
    formula = schema.formula and with_shares(schema.formula, frame, weights)
    schema = with_fills(replace(schema, formula=formula), ())  # until the rows are read
    return Coded.refilled(FrameFeatures(frame, schema), weights)


def survey(frame: Frame, given: Arguments, reading: ReadOptions) -> Survey:
    """The input columns of a frame; or, once there is a schema, its columns of text."""
    if not (schema := reading.schema):
        return frame.survey(names_among((*given[1:], reading.aside)))
    if schema.imputes or not len(frame):
        return {}
    frame, forced = with_terms(frame, schema.formula), schema.formula is not None
    names = [find_column(column.name, frame.keys) for column in schema.columns if column.levels]
    return {name: found for name in names if (found := frame.levels(name, forced)) != BOOLEAN}


def parse_frame(given: Arguments, reading: ReadOptions) -> tuple[Arguments, Schema]:
    """The arguments as arrays, and the schema: the one given, or else the frame's own."""
    frame, schema, y = Frame(given.X, reading.lenient), reading.schema, given.y
    if not schema:
        schema = settle(survey(frame, given, reading))
    elif frame.imputed and not schema.imputes:
        raise ValueError("the model was fitted without gm.impute, so it has no values for gaps")
    elif not is_frame(given.X) and len(schema.inputs) == 1:
        frame = frame.like(frame.table.rename({frame.table.columns[0]: schema.inputs[0].name}))
    elif reading.new_levels:
        schema = with_levels(schema, settle(survey(frame, given, reading)))
    names = response_names(y) or [getattr(y, "name", "")]
    if len(names) == 1 and names[0]:
        schema = replace(schema, target=str(names[0]))
    responding = with_responses(frame, schema.formula, column_names(y) or ())
    if reading.classes and isinstance(y, str):
        y = class_codes(responding.labels(y)[0], reading.classes, reading.lenient)
    fresh = frame.imputed and not reading.schema
    X = (
        imputed(frame, schema, row_weights(frame, given.weights))
        if fresh
        else FrameFeatures(frame, schema)
    )
    y, weights = responding.beside("y", y), frame.beside("weights", given.weights)
    offset = offset_of(frame, schema) if given.offset is None else given.offset
    return Arguments(X, y, weights, frame.beside("offset", offset)), X.schema


def row_weights(frame: Frame, weights: object) -> np.ndarray | None:
    """The weights for the means. Faulty ones are refused later, with the other arrays."""
    if not backend.host:
        raise TypeError("gm.impute reads the rows on the host, so its fit cannot be traced")
    if weights is None:
        return None
    numbers = as_numeric("weights", frame.beside("weights", weights))
    return numbers if numbers.shape == (len(frame),) else None


def response_names(y: object) -> list[str] | None:
    return Frame(y).columns if is_frame(y) else column_names(y)
