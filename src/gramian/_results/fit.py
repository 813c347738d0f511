"""What every fitted model has."""

from typing import Any

import numpy as np
from jax import Array

from gramian._core.loss import Loss, Squared
from gramian._core.model import Params, predict
from gramian._core.record import Record, Statuses, Values, brief, per_response, static
from gramian._core.schema import Schema
from gramian._core.sparse import takes_sparse
from gramian._data.checks import has_tracer
from gramian._data.messages import listing
from gramian._results.calibration import Calibration
from gramian._results.tidy import Tabular, coef_columns, grid_columns, row_columns, term_columns

#: The most coefficients that a fit prints.
_MOST_SHOWN = 30


class Result(Record, Tabular):
    """A result that remembers the columns it was made from."""

    _schema: Schema | None = static(default=None)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The features' names, in the order of ``coef``, where the data had names."""
        return self._schema.features if self._schema else None

    def _facts(self) -> dict[str, str]:
        formula = self._schema and self._schema.formula
        return ({"formula": str(formula)} if formula else {}) | super()._facts()

    def _heading(self) -> list[str]:
        """The lines that the text has before the fields."""
        formula = self._schema and self._schema.formula
        return [f"formula={str(formula)!r}"] if formula else []

    def __repr__(self) -> str:
        lines = "".join(f"  {line},\n" for line in self._heading())
        return super().__repr__().replace("(\n", f"(\n{lines}", 1)


class Fit(Result):
    """A fitted linear model, or a grid of them along leading axes.

    - ``coef``: (p,), or (p, k) for k responses. ``intercept``: () or (k,).
    - ``status``: a ``Status``. All responses share one, except in ``glm``, where each has its own.
    - ``names``: the features' names, or None. ``params``: the model as ``Params``.
    - ``to_frame()``: a row for each term, or in a grid for each model.
    """

    coef: Values = per_response()
    intercept: Values = per_response()
    status: Statuses
    #: From ``conformal``.
    _calibration: Calibration | None = None

    @property
    def params(self) -> Params:
        return Params(self.coef, self.intercept)

    @property
    def _vector(self) -> bool:
        """Whether the response axis has been dropped."""
        return np.ndim(self.intercept) == np.ndim(self.status)

    @property
    def _n_inputs(self) -> int:
        """The number of columns that ``_predict`` takes."""
        return self.coef.shape[np.ndim(self.status)]

    @property
    def _loss(self) -> Loss:
        """What it minimised, and so is scored by."""
        return Squared()

    @takes_sparse
    def _predict(self, X: Array) -> Array:
        """(..., n, k) from encoded columns; pure, on a fit that has its response axis."""
        return predict(self.params, X)

    def _columns(self) -> dict[str, Any]:
        if np.ndim(self.status):
            return grid_columns({}, status=self.status) | coef_columns(self)
        # A posterior has these for the intercept and for each coefficient.
        terms, columns = term_columns(self, ("std", "lower", "upper"))
        return row_columns(columns, not self._vector, self._schema, term=terms)

    def _heading(self) -> list[str]:
        unlisted = self.names and np.ndim(self.status)
        conformal = ["intervals='conformal'"] * (self._calibration is not None)
        return (
            super()._heading()
            + conformal
            + ([f"names=({listing(self.names or ())})"] if unlisted else [])
        )

    def _show(self, name: str) -> str:
        value: Any = getattr(self, name)
        if name == "coef" and self.names and np.ndim(self.status) == 0 and not has_tracer(value):
            pairs = zip(self.names[:_MOST_SHOWN], value, strict=False)
            lines = [f"    {key!r}: {brief(v)},\n" for key, v in pairs]
            if (rest := len(value) - len(lines)) > 0:
                lines.append(f"    ... and {rest:,} more, which to_frame() has\n")
            return "{\n" + "".join(lines) + "  }"
        return super()._show(name)
