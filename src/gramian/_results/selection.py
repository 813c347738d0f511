"""The results of cross-validation, learning curves and the split into bias and variance."""

from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.axes import Axes, Labelled
from gramian._core.backend import xp
from gramian._core.record import (
    OccasionalValues,
    OptionalValues,
    Statuses,
    Values,
    brief,
    optional,
    static,
)
from gramian._core.status import Status
from gramian._results.candidates import CandidateFits, ShrinkageFits, backend_of
from gramian._results.fit import Fit, Result
from gramian._results.indexing import at, axes_after, grid_index, taken
from gramian._results.tidy import grid_columns, row_columns
from gramian._selection.choice import choose, edges

#: The axes whose ends are worth a warning, each with the value that nothing lies below.
_FLOORS = {"degree": 1, "lam": 0, "learning_rate": 0}


class HeldOutErrors(Result):
    """Errors of several candidates. ``status`` is the worst among each one's fits."""

    status: Statuses
    #: What the errors measure.
    _measure: str = static(default="mean squared error")
    _maximize: bool = static(default=False)


class GridScores(HeldOutErrors):
    """Errors over a grid of settings."""

    lams: Values
    l1_ratio: Values
    degrees: OptionalValues
    _axes: Axes

    @property
    def axes(self) -> Labelled:
        return self._axes.labelled()

    def _grid_columns(self, *measures: str) -> dict[str, Any]:
        if np.shape(self.status) != self._axes.shape:
            raise ValueError("this is a stack of results: take each one inside jax.vmap")
        own = {name: self._axes.spread(name) for name in self._axes.names}
        settings = {"degree": self.degrees, "l1_ratio": self.l1_ratio, "lam": self.lams}
        fields = {name: getattr(self, name) for name in (*measures, "status")}
        return grid_columns({}, **self._axes.spelled(own) | settings, **fields)


class CrossValidation(GridScores):
    """The result of ``cross_validate``. G is the grid's shape, and ``axes`` names its axes.

    - ``mean`` and ``stderr`` (G): the held-out metric, each fold counted by its weight, and
      its standard error. ``errors`` (folds, G): each fold's own.
    - ``train`` (G): the metric of the candidate when it is fitted to all rows and scored on them.
    - ``status`` (G): the worst among the candidate's fits.
    - ``lams``, ``l1_ratio`` and ``degrees`` (G): the settings, as in ``cv.lams[cv.best]``.
    - ``best``: the index of the best ``mean`` among the candidates that did not fail; a tuple
      unless there is one axis. If all failed it is None, or −1 for JAX input.
    - ``one_se``: the index of the simplest candidate whose ``mean`` is within one standard error of
      the best's. Simplest means the lowest degree, and then the largest penalty. Its other settings
      are the best's.
    - ``at_edge``: whether a value beyond the grid might beat the best.
    - ``fit``: the best candidate, fitted to all rows.
    - ``cv[index]``: any candidate so fitted, as in ``cv[cv.one_se]``. With a slice it is the
      result for that part of the grid.
    - ``fold_ids`` (n,): the fold that held each row out, or −1. None for rows not in memory.
    - ``to_frame()``: a row for each candidate.

    With ``per_response``, the metric's four fields have a last axis of k responses, and ``best``,
    ``one_se`` and ``at_edge`` have an entry for each. ``cv[index]`` takes such an index too.
    Ridge's leave-one-out then keeps no ``errors``.
    """

    mean: Values
    stderr: Values
    train: Values
    errors: OccasionalValues
    at_edge: Values
    fit: Any
    fold_ids: OptionalValues
    _best: Values
    _one_se: Values
    #: (G), for descent.
    _rates: OptionalValues = optional(default=None)
    _failure: Status = static(default=Status.NOT_CONVERGED)
    _per_response: bool = static(default=False)
    _fits: CandidateFits | ShrinkageFits | None = None
    #: Each candidate's flat place among the ``_fits``; and by that place, fuller fits of a few.
    _places: OccasionalValues = optional(default=None)
    _refits: dict[int, Fit | None] | None = None

    @property
    def best(self) -> Any:
        return self._index(self._best)

    @property
    def one_se(self) -> Any:
        return self._index(self._one_se)

    def _index(self, flat: Values) -> Any:
        # A caller's vmap adds axes in front.
        shape = np.shape(self.status)[np.ndim(flat) - self._per_response :]
        index: tuple[Any, ...]
        if isinstance(flat, jax.Array):
            index = tuple(jnp.where(flat < 0, -1, i) for i in jnp.unravel_index(flat, shape))
        elif np.any(flat < 0):
            return None
        elif np.ndim(flat):
            index = np.unravel_index(flat, shape) if shape else ()
        else:
            index = tuple(map(int, np.unravel_index(flat, shape)))
        return index[0] if len(index) == 1 else index

    def __getitem__(self, index: Any) -> Any:
        shape, each = np.shape(self.status), self._per_response
        place = grid_index(index, self._axes.names, shape, "candidate", arrays=each)
        sliced, arrays = any(isinstance(i, slice) for i in place), set(map(np.shape, place)) - {()}
        if arrays and (sliced or arrays != {np.shape(self._best)}):
            raise IndexError("an array picks one candidate for each response, as cv.best does")
        if not sliced:
            return self._fit_at(at(np.arange(np.size(self.status)).reshape(shape), place))
        shared = "at_edge", "fit", "fold_ids", "_best", "_one_se", "_fits", "_refits"
        # An automatic grid of penalties has all the axes, and is cut as the errors are.
        own = {name: v for name, v in self._axes.by_name.items() if name == "lam" and v.ndim > 1}
        plain = self._axes.by_name | {name: np.arange(v.shape[-1]) for name, v in own.items()}
        axes = axes_after(self._axes.with_values(plain), place, "candidate")
        cut = {name: v[place] for name, v in own.items() if name in axes.names}
        axes = axes.with_values(axes.by_name | cut)
        errors = None if self.errors is None else self.errors[:, *place]
        part = taken(self, place, CrossValidation, shared, errors=errors, _axes=axes)
        with backend_of(self.mean):
            part = part._chosen()
        return part._replace(fit=None if part.best is None else part._fit_at(part._best))

    def _fit_at(self, flat: Any) -> Fit:
        assert self._fits is not None
        place = at(self._places.ravel(), (flat,))
        degree = None if self.degrees is None else self.degrees.ravel()[flat]
        return (self._refits and self._refits.get(int(place))) or self._fits.pick(place, degree)

    def _at_best(self, values: Values, steps: Array | int = 0) -> Values:
        """The best's own among ``values`` like ``mean``, or those some flat ``steps`` from it."""
        flat = values.reshape(-1, *self._best.shape)
        place = xp.clip(self._best + steps, 0, len(flat) - 1)
        return cast(Values, xp.take_along_axis(flat, place[None], 0)[0])

    def _settings(self) -> dict[str, Values]:
        """(G) for those of the degree, the penalty and the rate that the candidates have."""
        settings = {"degree": self.degrees, "lam": self.lams, "learning_rate": self._rates}
        return {name: values for name, values in settings.items() if values is not None}

    @property
    def _cost(self) -> Values:
        return -1 * self.mean if self._maximize else self.mean

    def _chosen(self) -> Self:
        """With ``best``, ``one_se`` and ``at_edge`` found from the errors."""
        shape = np.shape(self.status)
        # Penalties compare only at one l1_ratio, and no rate or schedule is simpler than another.
        sizes = zip(self._axes.names, shape, strict=True)
        others = [1 if name in ("degree", "lam") else n for name, n in sizes]
        kin = xp.broadcast_to(xp.arange(np.prod(others, dtype=int)).reshape(others), shape)
        plainness: list[Any] = [self.lams] if self.degrees is None else [-self.degrees, self.lams]
        usable: Any = self.status < self._failure
        # Exact fits differ only by rounding, and the standard error of that means nothing.
        grid, tail = tuple(range(len(shape))), (1,) * self._per_response
        size = xp.where(usable.reshape(shape + tail), abs(self.train), 0).max(grid)
        cost: Array = self._cost
        stderr: Array = self.stderr + xp.finfo(self.mean.dtype).eps ** 1.5 * size
        if self._per_response:  # one that has no score, as a constant has no R², is shrunk the most
            unscored = xp.isnan(cost).all(grid)
            cost = xp.where(unscored, -self.lams[..., None], cost)
            stderr = xp.nan_to_num(stderr)
        best, one_se = choose(cost, stderr, usable, kin, plainness)
        found = self._replace(_best=best[()], _one_se=one_se[()])
        return found._replace(at_edge=xp.asarray([best < -1, *found._ends().values()]).any(0))

    def _ends(self) -> dict[tuple[str, str], Any]:
        """For each end of each axis, whether a value beyond it might beat the best."""
        ends, settings = {}, self._settings()
        for name in filter(self._axes.names.__contains__, _FLOORS):
            axis = self._axes.names.index(name)
            low, high = edges(settings[name], axis, self._best)
            if self._per_response:
                low, high = (end & self._still_falls(axis) for end in (low, high))
            ends[name, "smallest"] = low & (settings[name].ravel()[self._best] > _FLOORS[name])
            ends[name, "largest"] = high
        return ends

    def _still_falls(self, axis: int) -> Array:
        """Whether each best is clearly better than its neighbour on the inside. Among many
        responses, some are always noise, and have nothing to gain past the largest penalty."""
        stride, length = int(np.prod(self.status.shape[axis + 1 :])), self.status.shape[axis]
        inward = xp.where(self._best // stride % length == 0, stride, -stride)
        gain = self._at_best(self._cost, inward) - self._at_best(self._cost)
        return xp.greater(gain, 0.1 * self._at_best(self.stderr))

    def _averaged(self) -> Self:
        """With one choice for all responses, by their mean."""
        if not self._per_response:
            return self
        means = {name: np.nanmean(getattr(self, name), -1) for name in ("mean", "stderr", "train")}
        with backend_of(self.mean):
            return self._replace(**means, errors=None, _per_response=False)._chosen()

    def _reached(self) -> list[tuple[str, str]]:
        """On the host, those of the ``_ends``."""
        return [end for end, reached in self._ends().items() if np.any(reached)]

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"best": brief(self.best), "one_se": brief(self.one_se)}

    def _heading(self) -> list[str]:
        own = [
            f"axes={brief(self.axes)}",
            f"best={brief(self.best)}",
            f"one_se={brief(self.one_se)}",
        ]
        return [*own, *super()._heading()]

    def _columns(self) -> dict[str, Any]:
        names = "mean", "stderr", "train"
        if not self._per_response:
            return self._grid_columns(*names)
        measures = {name: getattr(self, name) for name in names}
        return row_columns(measures, True, self._schema, **self._grid_columns())


class LearningCurve(HeldOutErrors):
    """The result of ``learning_curve``, for each of ``sizes`` (S,) training rows.

    - ``mean`` and ``stderr`` (S,): the held-out metric, each fold counted by its weight, and
      its standard error. ``errors`` (folds, S): each fold's own.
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
    bias_squared: OptionalValues
    noise: OptionalValues
    bias_squared_plus_noise: Values
    note: str | None = static()

    def _columns(self) -> dict[str, Any]:
        columns = self._grid_columns("error", "variance", "bias_squared", "bias_squared_plus_noise")
        if self.noise is None:
            return columns
        return columns | {"noise": np.full(np.size(self.error), self.noise)}
