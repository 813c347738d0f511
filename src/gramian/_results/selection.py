"""The results of cross-validation, learning curves and the split into bias and variance."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gramian._core.record import Statuses, Values, brief, static
from gramian._results.fit import Fit, Result
from gramian._results.tidy import grid_columns


class Scores(Result):
    """Errors of several candidates. ``status`` is the worst among each one's fits."""

    status: Statuses

    _show = Fit._show


class GridScores(Scores):
    """Scores over a grid of settings."""

    lams: Values
    l1_ratio: Values
    degrees: Values | None
    _axis_names: tuple[str, ...] = static()
    _axis_values: tuple[Values, ...]
    _schedule_names: tuple[str, ...] | None = static(default=None)

    @property
    def axes(self) -> dict[str, Any]:
        axes = dict(zip(self._axis_names, self._axis_values, strict=True))
        return axes | ({"schedule": self._schedule_names} if self._schedule_names else {})

    def _grid_columns(self, *measures: str) -> dict[str, Any]:
        places = dict(zip(self._axis_names, map(range, np.shape(self.status)), strict=True))
        axes = places | {name: values for name, values in self.axes.items() if name != "lam"}
        settings = {"degree": self.degrees, "l1_ratio": self.l1_ratio, "lam": self.lams}
        fields = {name: getattr(self, name) for name in (*measures, "status")}
        return grid_columns(axes, **settings, **fields)


class CrossValidation(GridScores):
    """The result of ``cross_validate``. G is the grid's shape, and ``axes`` names its axes.

    - ``mean`` and ``stderr`` (G): the held-out MSE, each fold counted by its weight, and its
      standard error. ``errors`` (folds, G): each fold's own.
    - ``train`` (G): the MSE of the candidate when it is fitted to all rows and scored on them.
    - ``status`` (G): the worst among the candidate's fits.
    - ``lams``, ``l1_ratio`` and ``degrees`` (G): the settings, as in ``cv.lams[cv.best]``.
    - ``best``: the index of the least ``mean`` among the candidates that did not fail; a tuple
      unless there is one axis. If all failed it is None, or −1 for JAX input.
    - ``one_se``: that of the lowest degree, and then the largest penalty, whose ``mean`` is within
      one standard error of the best's. Its other settings are the best's.
    - ``at_edge``: whether a value beyond the grid might beat the best.
    - ``fit``: the best candidate, fitted to all rows.
    - ``fold_ids`` (n,): the fold that held each row out, or −1. None for rows not in memory.
    - ``to_frame()``: a row for each candidate.
    """

    mean: Values
    stderr: Values
    train: Values
    errors: Values
    at_edge: Values
    fit: Any
    fold_ids: Values | None
    _best: Values
    _one_se: Values

    @property
    def best(self) -> Any:
        return self._index(self._best)

    @property
    def one_se(self) -> Any:
        return self._index(self._one_se)

    def _index(self, flat: Values) -> Any:
        shape = np.shape(self.status)[np.ndim(flat) :]  # a caller's vmap adds axes in front
        index: tuple[Any, ...]
        if isinstance(flat, jax.Array):
            index = tuple(jnp.where(flat < 0, -1, i) for i in jnp.unravel_index(flat, shape))
        elif flat < 0:
            return None
        else:
            index = tuple(map(int, np.unravel_index(flat, shape)))
        return index[0] if len(index) == 1 else index

    def __repr__(self) -> str:
        lead = f"(\n  axes={brief(self.axes)},\n  best={self.best},\n  one_se={self.one_se},\n"
        return super().__repr__().replace("(\n", lead, 1)

    def _columns(self) -> dict[str, Any]:
        return self._grid_columns("mean", "stderr", "train")


class LearningCurve(Scores):
    """The result of ``learning_curve``, for each of ``sizes`` (S,) training rows.

    - ``mean`` and ``stderr`` (S,): the held-out MSE, each fold counted by its weight, and its
      standard error. ``errors`` (folds, S): each fold's own.
    - ``train`` and ``train_stderr`` (S,): the same on the rows that each fit was given.
    - ``status`` (S,): the worst over the folds.
    - ``to_frame()``: a row for each size.
    """

    sizes: Values
    mean: Values
    stderr: Values
    train: Values
    train_stderr: Values
    errors: Values

    def _columns(self) -> dict[str, Any]:
        measures = "mean", "stderr", "train", "train_stderr", "status"
        return grid_columns(
            {"size": self.sizes}, **{name: getattr(self, name) for name in measures}
        )


class BiasVariance(GridScores):
    """The result of ``bias_variance``. The grid G and its settings are as in ``CrossValidation``.

    - ``error`` (G): the MSE on responses that a fit has not seen, over all resamples.
    - ``variance`` (G): that of the prediction at a row, from one resample to another.
    - ``bias_squared`` (G): the squared distance of the mean prediction from the true function.
    - ``noise``: the variance of y about the true function.
    - ``bias_squared_plus_noise`` (G): their sum. Without the true function only this is known:
      ``bias_squared`` and ``noise`` are then None, and ``note`` says so.
    - ``status`` (G): the worst over the resamples.
    - ``to_frame()``: a row for each candidate.
    """

    error: Values
    variance: Values
    bias_squared: Values | None
    noise: Values | None
    bias_squared_plus_noise: Values
    note: str | None = static()

    def _columns(self) -> dict[str, Any]:
        columns = self._grid_columns("error", "variance", "bias_squared", "bias_squared_plus_noise")
        if self.noise is None:
            return columns
        return columns | {"noise": np.full(np.size(self.error), self.noise)}
