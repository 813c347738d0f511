"""The result of comparing models."""

from typing import Any

import jax

from gramian._core.record import OptionalValues, Record, Statuses, Values, static
from gramian._results.tidy import Tabular, grid_columns


class Comparison(Record, Tabular):
    """The result of ``compare``, for each of the models in ``names``.

    - ``metric``: what was measured. ``mean``: its held-out value, each fold counted by its weight.
      ``errors`` (folds, models): each fold's own.
    - ``best``: the index of the best model that did not fail, as in ``result.names[result.best]``.
      If all failed it is None, or −1 for JAX input.
    - ``difference``: ``mean`` less the best's. ``stderr``: the standard error of that difference,
      from its value on each fold. Both are zero for the best.
    - ``status``: the worst over the folds. ``fold_ids``: as in a ``CrossValidation``.
    - ``to_frame()``: a row for each model.
    """

    names: tuple[str, ...] = static()
    metric: str = static()
    mean: Values
    difference: Values
    stderr: Values
    errors: Values
    status: Statuses
    fold_ids: OptionalValues
    _best: Values

    @property
    def best(self) -> Any:
        if isinstance(self._best, jax.Array):
            return self._best
        return int(self._best) if self._best >= 0 else None

    def __repr__(self) -> str:
        return super().__repr__().replace("(\n", f"(\n  best={self.best},\n", 1)

    def _columns(self) -> dict[str, Any]:
        measures = {
            name: getattr(self, name) for name in ("mean", "difference", "stderr", "status")
        }
        return grid_columns({"model": self.names}, **measures)
