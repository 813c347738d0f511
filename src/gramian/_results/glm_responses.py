"""A generalised linear model for each of several responses on one design, and their tests."""

from typing import Any

import jax
import numpy as np

from gramian._core.record import OccasionalValues, Values, optional, static
from gramian._core.status import Status
from gramian._data.checks import has_tracer
from gramian._results.estimates import COLUMNS
from gramian._results.glm import GLMFit, Linked
from gramian._results.tidy import row_columns

#: The most responses that a table prints.
_MOST_SHOWN = 10


class SeparateResponses(Linked):
    """Its ``status`` (k,) is for each response, and not for each model of a grid."""

    @property
    def _vector(self) -> bool:
        return False

    @property
    def _n_inputs(self) -> int:
        return self.coef.shape[-2]

    @property
    def _joined(self) -> Linked:
        """As one model with the worst status, for predictions and scores."""
        own = {name: getattr(self, name) for name in ("coef", "intercept", "_family", "_offset")}
        return Linked(**own, status=self.status.max(-1), _schema=self._schema)

    def _columns(self) -> dict[str, Any]:
        if np.ndim(self.status) > 1:
            raise ValueError("this is a stack of results: take each one inside jax.vmap")
        firsts = {"coef": "intercept"} | {name: f"intercept_{name}" for name in COLUMNS}
        skip = int(not getattr(self, "_fit_intercept", True))
        columns = {
            name: np.vstack([getattr(self, first), getattr(self, name)])[skip:]
            for name, first in firsts.items()
            if getattr(self, name, None) is not None
        }
        names = np.array([Status(code).name for code in np.asarray(self.status)])
        columns["status"] = np.broadcast_to(names, columns["coef"].shape)
        terms = ["intercept", *(self.names or (f"x{j}" for j in range(self._n_inputs)))]
        return row_columns(columns, True, self._schema, term=terms[skip:])


class GLMFits(SeparateResponses, GLMFit):
    """A ``GLMFit`` whose ``coef`` is (p, k), and whose other numbers are (k,)."""

    def _response(self, index: int | jax.Array) -> GLMFit:
        return GLMFit(**vars(jax.tree.map(lambda a: a[..., index], self._replace(_schema=None))))


class GLMTests(SeparateResponses):
    """From ``infer``: the fields of a ``GLMInference``, each with a last axis of responses.

    They are NaN for a response whose fit has no standard errors, as its ``status`` says.
    """

    stderr: Values
    tvalue: Values
    pvalue: Values
    lower: Values
    upper: Values
    intercept_stderr: Values
    intercept_tvalue: Values
    intercept_pvalue: Values
    intercept_lower: Values
    intercept_upper: Values
    cov: Values
    deviance: Values
    null_deviance: Values
    dispersion: Values
    log_likelihood: Values
    aic: Values
    bic: Values
    count: Values
    dof: Values
    test_dof: OccasionalValues = optional(default=None)
    intercept_test_dof: OccasionalValues = optional(default=None)
    level: Values
    cov_type: str = static()
    _fit_intercept: bool = static()

    def __repr__(self) -> str:
        if has_tracer(self) or np.ndim(self.status) > 1:
            return super().__repr__()
        columns, k = self._columns(), len(self.status)
        columns["response"] = columns.pop("response_name", columns["response"])
        shown = len(columns["term"]) // k * min(k, _MOST_SHOWN)
        formats = COLUMNS | {"coef": ".6g"}
        cells = [
            [name, *(format(value, formats.get(name, "")) for value in values[:shown])]
            for name, values in columns.items()
        ]
        cells = [[printable(cell) for cell in column] for column in cells]
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
        heading = (
            f"Maximum likelihood for {k:,} responses: family {self.family}, link {self.link}, "
            f"{self.cov_type} standard errors, {100 * float(self.level):g}% intervals"
        )
        rest = [f"... and {k - _MOST_SHOWN:,} more responses, which to_frame() has"] * (
            k > _MOST_SHOWN
        )
        return "\n".join([heading, *map("  ".join, zip(*padded, strict=True)), *rest])


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def check_one_response(model: object, call: str) -> None:
    if isinstance(model, SeparateResponses):
        raise TypeError(f"{call} takes a GLM of one response: fit and infer that column of y alone")
