"""A generalised linear model for each of several responses on one design, and their tests."""

from typing import Any

import jax
import numpy as np

from gramian._core.status import Status
from gramian._data.checks import has_tracer
from gramian._results.estimates import COLUMNS, Tested, aligned
from gramian._results.glm import GLMFit, Linked
from gramian._results.glm_uncertainty import GoodnessOfFit
from gramian._results.tidy import row_columns, term_columns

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
        terms, columns = term_columns(self, COLUMNS)
        names = np.array([Status(code).name for code in np.asarray(self.status)])
        columns["status"] = np.broadcast_to(names, columns["coef"].shape)
        return row_columns(columns, True, self._schema, term=terms)


class GLMFits(SeparateResponses, GLMFit):
    """A ``GLMFit`` whose ``coef`` is (p, k), and whose other numbers are (k,)."""

    def _response(self, index: int | jax.Array) -> GLMFit:
        return GLMFit(**vars(jax.tree.map(lambda a: a[..., index], self._replace(_schema=None))))


class GLMTests(SeparateResponses, Tested, GoodnessOfFit):
    """From ``infer``: a ``GLMInference``'s tests and measures, with a last axis of responses.

    They are NaN for a response whose fit has no standard errors, as its ``status`` says.
    """

    def __repr__(self) -> str:
        if has_tracer(self) or np.ndim(self.status) > 1:
            return super().__repr__()
        columns, k = self._columns(), len(self.status)
        columns["response"] = columns.pop("response_name", columns["response"])
        shown = len(columns["term"]) // k * min(k, _MOST_SHOWN)
        formats = COLUMNS | {"coef": ".6g"}
        cells = [
            [format(value, formats.get(name, "")) for value in values[:shown]]
            for name, values in columns.items()
        ]
        heading = (
            f"Maximum likelihood for {k:,} responses: family {self.family}, link {self.link}, "
            f"{self.cov_type} standard errors, {100 * float(self.level):g}% intervals"
        )
        rest = [f"... and {k - _MOST_SHOWN:,} more responses, which to_frame() has"] * (
            k > _MOST_SHOWN
        )
        return "\n".join([heading, *aligned(list(columns), cells), *rest])


def check_one_response(model: object, call: str) -> None:
    if isinstance(model, SeparateResponses):
        raise TypeError(f"{call} takes a GLM of one response: fit and infer that column of y alone")
