"""The results of ``descend`` and ``sweep``."""

from typing import Any, ClassVar, TypeVar

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gramian._core.axes import Axes, Labelled
from gramian._core.frozen import Frozen
from gramian._core.loss import LOSSES, Loss, loss_named
from gramian._core.model import Params
from gramian._core.record import (
    OptionalValues,
    Values,
    brief,
    optional,
    per_response,
    static,
)
from gramian._core.status import Status
from gramian._data.checks import choice, has_tracer
from gramian._results.fit import Fit
from gramian._results.indexing import GridIndex, at, axes_after, grid_index, is_single, taken
from gramian._results.ranking import Best, best_place, ranks, space, top_places
from gramian._results.run_options import RunOptions
from gramian._results.seeds import SeedSummary, mean_and_stderr
from gramian._results.tidy import coef_columns, frame_of, grid_columns
from gramian._solvers.descent.models import PyTree
from gramian._solvers.descent.outcome import Checkpoint, UpdateCounts, owner_name
from gramian._solvers.descent.parts import assembled

D = TypeVar("D", bound="Descent")

_SHARED = "stability_limit", "_family", "_options"
#: The loss's numbers have this before their names, which an optimiser's may have too.
LOSS_SETTING = "loss."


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
    - ``updates``: the count of updates at each entry of ``history``, from the first part of a
      continued run on. With ``record_every``, an entry stands for that many, not for an epoch.
    - ``passes``: the passes over the rows that the steps had taken at each entry, with those for
      snapshots, sketches and line searches.
    - ``metrics`` and ``metric_history``: dicts by name, like ``loss`` and ``history``.
    - ``opt_state``: the optimiser's arrays, by their place in its state, as in ``"0.mu.coef"``.
    - ``path``: with ``record_path``, the parameters along a leading axis of epochs + 1.
    - ``params``: ``Params``, or your own pytree; ``coef`` and ``intercept`` are then None.
    """

    loss: Values
    optimality: Values
    excess: OptionalValues = optional(default=None)
    epochs_run: Values
    learning_rate: Values
    stability_limit: OptionalValues
    history: Values
    validation_loss: OptionalValues
    validation_history: OptionalValues
    stopped_early: OptionalValues
    metrics: dict[str, Values] | None = None
    metric_history: dict[str, Values] | None = None
    _linear_path: Params | None = per_response()
    _own_params: PyTree
    _own_path: PyTree
    _checkpoint: Checkpoint
    _counts: UpdateCounts
    #: As a ``Grid`` has them, for each run, and the loss's numbers.
    _settings: dict[str, Values]
    _options: RunOptions
    #: The measure that runs are judged by, and whether more is better.
    _goal: tuple[str, bool] | None = static(default=None)
    #: The leaves of a user's parameters that are not trained.
    _fixed: Frozen | None = static(default=None)

    @property
    def params(self) -> PyTree:
        return self._assembled(self._own_params) if self.coef is None else super().params

    @property
    def path(self) -> PyTree:
        return self._own_path if self.coef is None else self._linear_path

    def _assembled(self, arrays: PyTree) -> PyTree:
        if not self._checkpoint.models:
            return assembled(arrays, self._fixed)
        return {name: assembled(arrays[name], self._fixed_of(name)) for name in self._models}

    @property
    def _models(self) -> list[str]:
        return [name for name, *_ in self._checkpoint.models]

    def _fixed_of(self, model: str) -> Frozen | None:
        fixed = self._fixed and self._fixed.value[model]
        return None if fixed is None else Frozen(fixed)

    def _first_params(self) -> dict[str, PyTree]:
        """Those of one run, for each model by name. A single model's name is empty."""
        first = self._assembled(at(self._own_params, (0,) * np.ndim(self.status)))
        return first if self._models else {"": first}

    @property
    def opt_state(self) -> dict[str, Values]:
        leaves = self._checkpoint.opt_state
        return dict(
            zip(self._checkpoint.opt_names or map(str, range(len(leaves))), leaves, strict=True)
        )

    @property
    def updates(self) -> Values:
        xp, counts, entries = space(self.history), self._counts, np.arange(self.history.shape[-1])
        since = counts.period[..., None] * entries if counts.marks is None else counts.marks
        return xp.minimum(counts.first[..., None] + since, self._checkpoint.updates[..., None])

    @property
    def passes(self) -> Values:
        reads = self._counts.reads
        return (self.updates + (0 if reads is None else reads)) / self._counts.epoch[..., None]

    def steps_to(self, target: float, measure: str | None = None) -> Values:
        """The updates at the first entry of the history that is as good as ``target``.

        They are infinite for a run that never got there, or diverged. ``measure`` is ``"loss"``,
        ``"validation_loss"`` or a metric's name; by default the one that ``best`` goes by.
        """
        (_, _, history, maximize), xp = self._measure(measure), space(self.history)
        reached = history >= target if maximize else history <= target
        steps = xp.where(reached, self.updates, np.inf).min(-1)
        return xp.where(self.status < Status.DIVERGED, steps, np.inf)[()]

    def _measure(self, name: str | None = None) -> tuple[str, Values, Values, bool]:
        """Its name, its last values, their history, and whether more is better."""
        known = {"loss": (self.loss, self.history)}
        if self.validation_loss is not None and self.validation_history is not None:
            known["validation_loss"] = self.validation_loss, self.validation_history
        goal, maximize = self._goal or (list(known)[-1], False)
        for metric, last in (self.metrics or {}).items():
            known.setdefault(metric, (last, (self.metric_history or {})[metric]))
        name = choice("measure", goal if name is None else name, list(known))
        return name, *known[name], maximize and name == goal

    @property
    def _loss(self) -> Loss:
        """That which it minimised; the squared error if that was a user's own, or is unknown."""
        name, first = self._options.plain.get("loss"), (0,) * np.ndim(self.status)
        numbers = {k.removeprefix(LOSS_SETTING): v[first] for k, v in self._settings.items()}
        own = loss_named(str(name) if name in LOSSES else "squared", **numbers)
        return getattr(self, "_family", own)

    @property
    def _n_inputs(self) -> int:
        if self.coef is None:
            raise TypeError(
                "this run fitted your own pytree: use result.params with your own model"
            )
        return super()._n_inputs

    def _columns(self) -> dict[str, Any]:
        return super()._columns() if self.coef is not None else grid_columns({}, **self._curves())

    def _curves(self) -> dict[str, ArrayLike]:
        """Each entry of the history."""
        updates = np.asarray(self.updates)
        curves: dict[str, ArrayLike | None] = {
            "epoch": updates / np.asarray(self._counts.epoch)[..., None],
            "updates": updates,
            "passes": self.passes,
        }
        curves |= {"loss": self.history, "validation_loss": self.validation_history}
        curves |= {k: v for k, v in (self.metric_history or {}).items() if k not in curves}
        return {name: curve for name, curve in curves.items() if curve is not None}


class Sweep(Descent):
    """A grid of runs. Each field of ``Descent`` but ``stability_limit`` gains the grid's axes.

    - ``axes``: each axis's name and values, in order, and ``shape``: their lengths. Where the
      optimisers have their own rates, those have a row for each.
    - ``settings``: for the rate and all else that differs among the runs, each run's value.
    - ``best``: the index of the best run that did not fail, by the metric ``best_by``, or else by
      ``validation_loss``, or else by ``loss``. It is a tuple for several axes. If all failed it is
      None, or −1 for JAX input. With several seeds it is the best run of the setting that is best
      on their mean, among those at which the fewest failed.
    - ``result[index]``: as for an array, a smaller ``Sweep``, or one run as a ``Descent``.
    - ``to_frame()``: a row for each run. ``history_frame()``: a row for each entry of its history.
    """

    _run_kind: ClassVar[type[Descent]] = Descent

    _axes: Axes
    #: The settings that differ among the runs, and the optimisers' integers among them.
    _varied: tuple[str, ...] = static()
    _integers: tuple[str, ...] = static(default=())

    @property
    def axes(self) -> Labelled:
        return self._axes.labelled()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._axes.shape

    @property
    def settings(self) -> dict[str, Values]:
        return self._axes.spelled(self._as_run)

    @property
    def best(self) -> Best:
        return best_place(self._ranking, self.shape)

    def top(self, count: int) -> tuple[Values, ...]:
        """An index of the best ``count`` runs that did not fail, in the order of ``best``."""
        return top_places(self._ranking, count)

    def over_seeds(self, measure: str | None = None) -> SeedSummary:
        """Means and standard errors over the seeds, of a ``measure`` as for ``steps_to``."""
        (name, last, history, maximize), xp = self._measure(measure), space(self.loss)
        failed, runs, axis = self.status >= Status.DIVERGED, self, np.ndim(self.status)
        if "seed" in self._axes.names:
            axis = self._axes.names.index("seed")
            runs = self._part(self._checked((slice(None),) * axis + (0,)))
        elif "seed" in self._varied and np.ptp(np.asarray(self._settings["seed"])):
            raise ValueError("these runs were picked from several seeds: keep the seed axis whole")
        else:
            last, history, failed = (xp.expand_dims(a, axis) for a in (last, history, failed))
        (mean, stderr), curves = mean_and_stderr(last, axis), mean_and_stderr(history, axis)
        return SeedSummary(
            measure=name,
            seeds=last.shape[axis],
            mean=xp.where(failed.any(axis), -np.inf if maximize else np.inf, mean)[()],
            stderr=xp.where(failed.any(axis), np.nan, stderr)[()],
            history=curves[0],
            history_stderr=curves[1],
            diverged=failed.sum(axis),
            _axes=runs._axes,
            _settings=runs._as_run,
            _maximize=maximize,
        )

    def history_frame(self, backend: str = "pandas") -> Any:
        """A long table of settings, ``epoch``, ``updates``, ``passes`` and measures."""
        curves = self._curves()
        real = np.diff(curves["updates"], prepend=-1) > 0
        runs = np.flatnonzero(real) // real.shape[-1]
        columns = {name: np.asarray(c)[runs] for name, c in self._setting_columns().items()}
        columns |= {name: np.asarray(curve)[real] for name, curve in curves.items()}
        return frame_of(grid_columns({}, **columns), backend)

    def __getitem__(self, index: object) -> Any:
        place = self._checked(index)
        if not is_single(place):
            return self._part(place)
        run = self._of_one_model(taken(self, place, self._run_kind, _SHARED))
        return run._replace(_checkpoint=run._checkpoint.of_optimizer(self._owner(place) or ""))

    def __repr__(self) -> str:
        best = brief(self.best) if np.ndim(self.status) < 2 else self.best
        return (
            super().__repr__().replace("(\n", f"(\n  axes={brief(self.axes)},\n  best={best},\n", 1)
        )

    def _owner(self, index: GridIndex) -> str | None:
        """What one run's state goes by among several optimisers'; None if that is traced."""
        labels = self._axes.texts("optimizer")
        names = (*self._integers, "optimizer") if labels else self._integers
        own = at({name: self._settings[name] for name in names}, index)
        if has_tracer(own):
            return None
        label = labels[int(own.pop("optimizer"))] if labels else None
        return owner_name(label, {name: int(v) for name, v in own.items() if not np.isnan(v)})

    def _checked(self, index: object) -> GridIndex:
        return grid_index(index, self._axes.names, np.shape(self.status), "run", arrays=True)

    def _part(self, index: GridIndex) -> "Sweep":
        part = taken(self, index, type(self), _SHARED, _axes=axes_after(self._axes, index, "run"))
        chosen = dict(zip(self._axes.names, index, strict=True)).get("init", slice(None))
        if not is_single((chosen,)) or has_tracer(part._settings["init"]):
            return part
        labels = tuple(pair for pair in part._axes.labels if pair[0] != "init")
        varied = tuple(name for name in part._varied if name != "init")
        return self._of_one_model(part)._replace(
            _axes=part._axes._replace(labels=labels), _varied=varied
        )

    def _of_one_model(self, runs: D) -> D:
        """Some of its ``runs`` that share a model, without the zeros that stand for the others."""
        names, places = self._axes.texts("init"), runs._settings.get("init")
        if names is None or places is None or has_tracer(places):
            return runs
        name = names[int(places.ravel()[0])]
        return runs._replace(
            _own_params=runs._own_params[name],
            _own_path=runs._own_path and runs._own_path[name],
            _fixed=runs._fixed_of(name),
            _checkpoint=runs._checkpoint.of_model(name),
            _settings={key: value for key, value in runs._settings.items() if key != "init"},
        )

    @property
    def _as_run(self) -> dict[str, Values]:
        """The settings with the rates that were chosen, and the full batch as its size."""
        settings = {name: self._settings[name] for name in self._varied}
        settings["learning_rate"] = self.learning_rate
        if (size := settings.get("batch_size")) is not None:
            settings["batch_size"] = size + (size == 0) * self._counts.rows
        return settings

    @property
    def _cost(self) -> Array:
        """Of each run. It is infinite for one that failed."""
        (_, last, _, maximize), xp = self._measure(), space(self.loss)
        usable = (self.status < Status.DIVERGED) & xp.isfinite(last)
        return xp.where(usable, -last if maximize else last, np.inf)

    @property
    def _setting_cost(self) -> tuple[Array, Array]:
        """For each run, how many seeds failed at its setting, and the mean cost of the others."""
        cost, xp, names = self._cost, space(self.loss), self._axes.names
        seeds = (names.index("seed") - len(names),) if "seed" in names else ()
        usable = xp.isfinite(cost)
        share = usable / xp.maximum(usable.sum(seeds, keepdims=True), 1)
        mean = (share * xp.where(usable, cost, 0)).sum(seeds, keepdims=True)
        return xp.broadcast_arrays((~usable).sum(seeds, keepdims=True), mean, cost)[:2]

    @property
    def _ranking(self) -> Array:
        seeded = "seed" in self._axes.names
        return ranks(self._cost, self.shape, *self._setting_cost) if seeded else self._cost

    def _setting_columns(self) -> dict[str, Any]:
        return grid_columns({}, **self._axes.columns(self._as_run))

    def _columns(self) -> dict[str, Any]:
        names = "status", "loss", "validation_loss", "optimality", "epochs_run"
        measures = {name: getattr(self, name) for name in names}
        measures |= {name: last for name, last in (self.metrics or {}).items() if name not in names}
        columns = self._setting_columns() | grid_columns({}, **measures)
        return columns if self.coef is None else columns | coef_columns(self)
