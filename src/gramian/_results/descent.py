"""The results of ``descend`` and ``sweep``."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gramian._core.model import Params
from gramian._core.record import Values, brief, per_response, static
from gramian._core.status import Status
from gramian._results.fit import Fit
from gramian._results.tidy import coef_columns, grid_columns
from gramian._solvers.descent.outcome import Checkpoint


class Descent(Fit):
    """A run of descent. Pass it as ``init`` to continue it.

    - ``status``: ``OK`` if it converged or stopped early, ``RANK_DEFICIENT`` if it converged to one
      minimiser of many, ``NOT_CONVERGED`` or ``DIVERGED``.
    - ``loss``: the objective at the returned parameters. ``optimality``: the measure there that
      ``tol`` bounds. ``excess``: a bound on how far ``loss`` is above the least; it is infinite
      until ``optimality`` is within ``tol``.
    - ``history`` (epochs + 1,): the objective at the start and after each epoch. After the
      ``epochs_run`` epochs that were needed, its last value repeats.
    - ``learning_rate``: the rate, as given or as chosen. ``stability_limit``: the rate above which
      plain full-batch descent on squared loss diverges, in the coordinates that ``scale`` sets.
    - ``validation_loss`` and ``validation_history``: held-out loss, without the penalty.
      ``stopped_early``: whether ``patience`` ran out.
    - ``path``: with ``record_path``, the parameters along a leading axis of epochs + 1.
    - ``params``: ``Params``, or your own pytree; ``coef`` and ``intercept`` are then None.
    """

    loss: Values
    optimality: Values
    excess: Values | None = None
    epochs_run: Values
    learning_rate: Values
    stability_limit: Values | None
    history: Values
    validation_loss: Values | None
    validation_history: Values | None
    stopped_early: Values | None
    _linear_path: Params | None = per_response()
    _own_params: Any
    _own_path: Any
    _checkpoint: Checkpoint

    @property
    def params(self) -> Any:
        return self._own_params if self.coef is None else super().params

    @property
    def path(self) -> Any:
        return self._own_path if self.coef is None else self._linear_path

    @property
    def _n_inputs(self) -> int:
        if self.coef is None:
            raise TypeError(
                "this run fitted your own pytree: use result.params with your own model"
            )
        return super()._n_inputs

    def _columns(self) -> dict[str, Any]:
        if self.coef is not None:
            return super()._columns()
        losses = {"loss": self.history, "validation_loss": self.validation_history}
        return grid_columns({"epoch": np.arange(len(self.history))}, **losses)

    def _run(self, index: Any) -> "Descent":
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(Descent)}
        shared = {name: fields.pop(name) for name in ("stability_limit", "_schema")}
        if np.ndim(self.status):
            fields = jax.tree.map(lambda leaf: leaf[index], fields)
        if isinstance(fields["status"], np.integer):
            fields["status"] = Status(int(fields["status"]))
        return Descent(**fields, **shared)


class Sweep(Descent):
    """A grid of runs. Each field of ``Descent`` but ``stability_limit`` gains the grid's axes.

    - ``axes``: each axis's name and values, in order.
    - ``best``: the index of the run of least ``validation_loss``, or else least ``loss``, among
      those that did not fail. It is a tuple for several axes. If all failed it is None, or −1 for
      JAX input.
    - ``result[index]``: one run as a ``Descent``. ``to_frame()``: a row for each run.
    """

    _axis_names: tuple[str, ...] = static()
    _axis_values: tuple[Values, ...]
    _schedule_names: tuple[str, ...] | None = static()

    @property
    def axes(self) -> dict[str, Any]:
        axes = dict(zip(self._axis_names, self._axis_values, strict=True))
        return axes | ({"schedule": self._schedule_names} if self._schedule_names else {})

    @property
    def best(self) -> Any:
        host = not isinstance(self.loss, jax.Array)
        xp = np if host else jnp
        score = self.loss if self.validation_loss is None else self.validation_loss
        usable = (self.status < Status.DIVERGED) & xp.isfinite(score)
        grid = [len(axis.T) for axis in self._axis_values]
        flat = (*usable.shape[: usable.ndim - len(grid)], -1)  # a caller's vmap adds axes in front
        score, found = xp.where(usable, score, xp.inf).reshape(flat), usable.reshape(flat).any(-1)
        if host and not found:
            return None
        index = xp.unravel_index(score.argmin(-1), grid) if grid else ()
        best = tuple(int(i) if host else jnp.where(found, i, -1) for i in index)
        return best[0] if len(best) == 1 else best

    def __getitem__(self, index: Any) -> Descent:
        if index is None:
            raise IndexError("every run failed, so there is no best one")
        index = index if isinstance(index, tuple) else (index,)
        if len(index) != len(self._axis_names) or any(np.ndim(i) or i is None for i in index):
            raise IndexError(f"a run takes one integer for each of the axes {self._axis_names}")
        if any(isinstance(i, slice) for i in index):
            raise IndexError("a run takes integers, not slices: slice a field, such as .history")
        # JAX would clamp such an index, and a loop over the runs would then never end.
        for i, size in zip(index, np.shape(self.status), strict=False):
            if not isinstance(i, jax.core.Tracer) and not -size <= i < size:
                raise IndexError(f"run {i} is out of range for an axis of {size}")
        return self._run(index)

    def __repr__(self) -> str:
        best = brief(self.best) if np.ndim(self.status) < 2 else self.best
        return (
            super().__repr__().replace("(\n", f"(\n  axes={brief(self.axes)},\n  best={best},\n", 1)
        )

    def _columns(self) -> dict[str, Any]:
        measures = "learning_rate", "status", "loss", "validation_loss", "optimality", "epochs_run"
        columns = grid_columns(self.axes, **{name: getattr(self, name) for name in measures})
        return columns if self.coef is None else columns | coef_columns(self)
