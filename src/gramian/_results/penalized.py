"""Ridge, lasso and elastic-net fits, for one penalty or along a path."""

from typing import Any, Self, overload

import numpy as np

from gramian._core.record import OccasionalValues, Values, optional
from gramian._results.fit import Fit
from gramian._results.indexing import GridIndex, grid_index, is_single, taken
from gramian._results.tidy import coef_columns, grid_columns

#: The fields of a path that have no axis for its penalties.
SHARED = ("l1_ratio", "_family")


class PenalizedFit(Fit):
    """The result of ``ridge``, ``lasso`` or ``elastic_net``: a ``Fit``, and

    - ``lam`` and ``l1_ratio``: the penalty. If each response has its own, ``lam`` and ``df``
      are (k,).
    - ``gap``: the duality gap over the null objective, the largest among the responses. The
      objective is within ``gap`` times the MSE of zero coefficients of its minimum.
    - ``df``: for ridge, the effective degrees of freedom, the intercept not counted. Else None.
      On a large sparse X it is an estimate.
    - ``iterations``: the rounds spent, as ``max_iter`` counts them. A closed form takes 0.
    """

    lam: Values
    l1_ratio: Values
    gap: Values
    df: OccasionalValues = optional(default=None)
    iterations: OccasionalValues = optional(default=None)


class Path(Fit):
    """The result of ``path``: a ``PenalizedFit`` for each of ``lams`` (L,), along a leading axis.

    ``coef`` is (L, p) or (L, p, k). ``status``, ``gap``, ``df`` and ``iterations`` are (L,).
    ``path[i]`` is the fit at ``lams[i]``, and a slice is a shorter path.
    """

    lams: Values
    l1_ratio: Values
    gap: Values
    df: OccasionalValues = optional(default=None)
    iterations: OccasionalValues = optional(default=None)

    @overload
    def __getitem__(self, index: slice) -> Self: ...
    @overload
    def __getitem__(self, index: int | Values) -> PenalizedFit: ...
    def __getitem__(self, index: object) -> Fit:
        place = grid_index(index, ("lam",), np.shape(self.status), "fit")
        return self._one(place) if is_single(place) else taken(self, place, type(self), SHARED)

    def _one(self, place: GridIndex) -> Fit:
        return taken(self, place, PenalizedFit, SHARED, lam=self.lams[place])

    def _columns(self) -> dict[str, Any]:
        measures = grid_columns({"lam": self.lams}, gap=self.gap, df=self.df, status=self.status)
        return measures | coef_columns(self)
