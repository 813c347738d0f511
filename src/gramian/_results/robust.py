"""The result of quantile and Huber regression."""

from typing import Any, Self

import jax
import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.loss import Huber, Loss, Pinball
from gramian._core.record import (
    OccasionalValues,
    OptionalValues,
    Values,
    optional,
    per_response,
    static,
)
from gramian._core.sparse import takes_sparse
from gramian._core.status import Status
from gramian._results.estimates import Inferred, table
from gramian._results.indexing import grid_index, is_single, taken
from gramian._solvers.inference.tests import Sampling


class RobustFit(Inferred):
    """A ``Fit`` from ``quantile`` or ``huber``, with its uncertainty. It prints as a table.

    - ``stderr``, ``tvalue``, ``pvalue``, ``lower``, ``upper``, the intercept's, ``cov``, ``level``,
      ``count``, ``dof``, ``rank``, ``cov_type`` and the fields that go with it: as in an
      ``Inference``. Standard errors are NaN where the residuals cannot measure them.
    - ``loss``: the mean pinball or Huber loss of each response. ``iterations``: the steps taken.
    - ``quantile``, and ``gap``: the loss is at most 1 + ``gap`` times the least that there is.
    - ``threshold``, and ``scale``: the median absolute residual over 0.6745.

    ``quantile`` and ``gap`` are None for a Huber fit, and ``threshold`` and ``scale`` are None for
    a quantile fit. Several quantiles lie along a leading axis of every field, and ``fit[i]`` is one
    of them. Their predictions are sorted in each row, so that they never cross. ``to_frame`` gives
    the table.
    """

    loss: Values = per_response()
    iterations: Values
    rank: Values
    quantile: OccasionalValues = optional(default=None)
    gap: OccasionalValues = per_response(default=None)
    threshold: OccasionalValues = optional(default=None)
    scale: OccasionalValues = per_response(default=None)
    #: As in a ``Sampling``.
    _loadings: OptionalValues = optional(default=None)
    _unit: OptionalValues = per_response(default=None)
    _shape: OptionalValues = per_response(default=None)
    #: Whether the last axis of ``status`` holds quantiles of the same rows, unlike that of a stack.
    _ordered: bool = static(default=False)

    @property
    def _loss(self) -> Loss:
        if self.scale is None:
            several = np.ndim(self.quantile)
            return Pinball(quantile=self.quantile[..., None, None] if several else self.quantile)
        return Huber(delta=self.threshold * self.scale)

    def __getitem__(self, index: object) -> Self:
        if not np.ndim(self.status):
            raise TypeError("this is a single fit: only one of several quantiles has an index")
        place = grid_index(index, ["quantile"], np.shape(self.status), "fit")
        return taken(self, place, type(self), _ordered=self._ordered and not is_single(place))

    @takes_sparse
    def _predict(self, X: Array) -> Array:
        """Where lines cross they are sorted, which brings them nearer to the true quantiles."""
        lines = super()._predict(X)
        if not (self._ordered and np.ndim(self.status)):
            return lines
        ranks = xp.argsort(xp.argsort(self.quantile, -1), -1)
        return xp.take_along_axis(xp.sort(lines, -3), ranks[..., None, None], -3)

    @property
    def _fit(self) -> Self:
        return self

    def _sampling(self) -> Sampling:
        if self._loadings is None or self._unit is None:
            raise ValueError("this fit lacks the intercept's covariances: pass it through gm.infer")
        return self._sampled(xp.vstack(self.params[::-1]), self._loadings, self._unit, self._shape)

    def __repr__(self) -> str:
        if np.ndim(self.status) == 1 and not isinstance(self.stderr, jax.core.Tracer):
            return "\n\n".join(repr(self[i]) for i in range(len(self.status)))
        return super().__repr__()

    def _table(self) -> str:
        model = f"Quantile {self.quantile:g}" if self.scale is None else "Huber regression"
        heading = [
            f"{model} on {self._errors}",
            f"rank {self.rank}, status {Status(int(self.status)).name}",
        ]
        return table(self, heading, self._measures)

    def _measures(self, k: int) -> list[str]:
        def of(values: Values) -> float:
            return float(np.ravel(values)[k])

        dof = f"{int(self.dof):,} degrees of freedom"
        if self.scale is None:
            line = f"pinball loss {of(self.loss):.6g}, duality gap {of(self.gap):.1e}, {dof}"
            cause = "too many residuals are tied, or too few rows lie beyond the quantile"
        else:
            line = f"scale {of(self.scale):.6g}, threshold {self.threshold:g}, {dof}"
            cause = "more than half of the residuals are zero"
        unknown = np.isnan(of(self.intercept_stderr if self._unit is None else self._unit))
        return [line, f"no standard errors: {cause}"] if unknown else [line]

    def _columns(self) -> dict[str, Any]:
        if np.ndim(self.status):
            parts = [self[i]._columns() for i in range(len(self.status))]
            joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            return joined | {"term": joined["term"].tolist()}
        columns = super()._columns()
        if self.quantile is None:
            return columns
        return {"quantile": np.full(len(columns["term"]), self.quantile)} | columns
