"""What every fitted model has."""

from typing import Any

import jax
import numpy as np
from jax import Array

from gramian._core.model import Params, predict
from gramian._core.record import Record, Statuses, Values, brief, per_response, static
from gramian._core.schema import Schema
from gramian._core.sparse import takes_sparse
from gramian._core.status import Status


class Result(Record):
    """A result that remembers the columns it was made from."""

    _schema: Schema | None = static(default=None)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The features' names, in the order of ``coef``, where the data had names."""
        return self._schema.features if self._schema else None


class Fit(Result):
    """A fitted linear model, or a grid of them along leading axes.

    - ``coef``: (p,), or (p, k) for k responses. ``intercept``: () or (k,).
    - ``status``: a ``Status``, one for all responses.
    - ``names``: the features' names, or None. ``params``: the model as ``Params``.
    """

    coef: Values = per_response()
    intercept: Values = per_response()
    status: Statuses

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

    @takes_sparse
    def _predict(self, X: Array) -> Array:
        """(..., n, k) from encoded columns; pure, on a fit that has its response axis."""
        return predict(self.params, X)

    def _show(self, name: str) -> str:
        value: Any = getattr(self, name)
        if isinstance(value, jax.core.Tracer):
            return brief(value)
        if name == "status":
            codes, counts = np.unique(value, return_counts=True)
            if np.ndim(value) == 0:
                return Status(codes[0]).name
            return brief({Status(c).name: int(n) for c, n in zip(codes, counts, strict=True)})
        if name == "coef" and self.names and np.ndim(self.status) == 0 and len(value) <= 30:
            pairs = zip(self.names, value, strict=True)
            return "{\n" + "".join(f"    {key!r}: {brief(v)},\n" for key, v in pairs) + "  }"
        return brief(value)
