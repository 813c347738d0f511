"""From a grid's held-out errors to a choice, and to a wider grid if the choice is at an end."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.status import Status
from gramian._data.dataset import Dataset
from gramian._data.warn import warn
from gramian._results.candidates import CandidateFits, ShrinkageFits
from gramian._results.fit import Fit
from gramian._results.selection import CrossValidation
from gramian._selection.choice import pooled
from gramian._selection.degrees import GridSettings
from gramian._selection.folds import Folds
from gramian._selection.metrics import Metric
from gramian._selection.validate import Trial

#: The values that an axis gains at a time.
_MOST_ADDED = 30


class Validated(NamedTuple):
    """A trial in the grid's shape. A candidate has failed if its status is ``failure`` or worse.

    Errors that are too many to keep come ``pooled``, as their mean and its standard error.
    """

    settings: GridSettings
    trial: Trial[CandidateFits | ShrinkageFits]
    failure: Status
    pooled: tuple[Array, Array] | None = None


class GridSearch(Protocol):
    """A grid of one kind of model, on folds and by a metric that are settled."""

    data: Dataset
    folds: Folds
    metric: Metric

    def run(self) -> Validated: ...

    def grown(self, ends: Mapping[str, str]) -> "GridSearch":
        """With further values at the "smallest" or the "largest" end of these axes."""

    def refit(self, result: CrossValidation, place: Array | int) -> Fit | None:
        """A fuller fit of the candidate at this flat place, if there is one, as from ``ols``."""


def choose(search: GridSearch, extensions: int, only: str | None = None) -> CrossValidation:
    """The grid grows at most ``extensions`` times, for as long as that improves the best.

    It grows along the axis ``only``, or along all.
    """
    result, settled = _chosen(search), False
    for _ in range(extensions):
        ends = {name: end for name, end in result._reached() if only in (None, name)}
        if settled or not ends:
            break
        wider = search.grown(ends)
        further = _chosen(wider)
        if further.best is None:
            break
        least = np.nansum(result._at_best(result._cost))
        settled = bool(
            np.nansum(further._at_best(further._cost)) >= least - limits.MIN_GAIN * abs(least)
        )
        if not (settled and np.any(further.at_edge)):
            search, result = wider, further
    if not backend.host:
        return result._replace(
            fit=search.refit(result, result._best) or result._fit_at(result._best)
        )
    open_ = [end for end in result._reached() if not (settled and only in (None, end[0]))]
    result = result._replace(at_edge=result.at_edge & (open_ != []))
    _warn_of(result, open_)
    if result.best is None:
        return result
    chosen = {} if result._per_response else dict.fromkeys(map(int, (result._best, result._one_se)))
    result = result._replace(_refits={place: search.refit(result, place) for place in chosen})
    return result._replace(fit=result._fit_at(result._best))


def beyond(values: np.ndarray, end: str, reach: float) -> np.ndarray:
    """Factors that go on from that ``end`` by ``reach``, or by one of the values' own steps."""
    positive = np.unique(values[values > 0])
    step = (positive[-1] / positive[0]) ** (1 / (len(positive) - 1)) if positive[1:].size else 10.0
    count = int(np.clip(np.round(np.log(reach) / np.log(step)), 1, _MOST_ADDED))
    return np.geomspace(1, max(reach, step), count + 1)[1:] ** (1 if end == "largest" else -1)


def added(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return factors * (values.max() if factors[0] > 1 else values[values > 0].min())


def in_order(values: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The order of both together that runs the way that ``values`` do."""
    order = np.argsort(np.concatenate([values, more]))
    return order if values[0] < values[-1] else order[::-1]


def longer(given: object, end: str, reach: float) -> np.ndarray:
    """The values, with more of them past that ``end``."""
    values = np.asarray(given, float)
    more = added(values, beyond(values, end, reach))
    return np.concatenate([values, more])[in_order(values, more)]


def penalty_reach(data: Dataset) -> float:
    """A small penalty is slow to solve on wide data, so that grid grows a little at a time."""
    return 5.0 if data.rows.wide else 1e3


def _chosen(search: GridSearch) -> CrossValidation:
    data, metric = search.data, search.metric
    settings, trial, failure, known = search.run()
    check_defined(metric, trial.weights)
    mean, stderr = known or pooled(trial.errors, trial.weights)
    result = CrossValidation(
        status=trial.status,
        lams=settings.lams,
        l1_ratio=settings.l1_ratio,
        degrees=settings.degrees,
        mean=mean,
        stderr=stderr,
        train=trial.train,
        errors=mean,
        at_edge=False,
        fit=None,
        fold_ids=search.folds.held_out(data.rows),
        _axes=settings.axes,
        _rates=settings.rates,
        _measure=metric.label,
        _maximize=metric.maximize,
        _best=-1,
        _one_se=-1,
        _places=xp.arange(trial.status.size).reshape(trial.status.shape),
        _per_response=metric.per_response,
        _failure=failure,
    )
    # The errors of leave-one-out are too many to copy for nothing.
    errors = None if known else trial.errors
    return data.deliver(result._chosen())._replace(errors=errors, _fits=trial.solution)


def check_defined(metric: Metric, weights: Array) -> None:
    if backend.host and not weights.any():
        raise ValueError(
            f"{metric.label} has no value on any fold, as where y is the same in all of a fold's "
            "rows: use fewer folds, or another metric"
        )


def _warn_of(result: CrossValidation, ends: list[tuple[str, str]]) -> None:
    for name, end in ends:
        values = np.ravel(result._settings()[name].ravel()[result._best])
        values = values[np.ravel(result._ends()[name, end])]
        whose = f" of {len(values):,} of {np.size(result._best):,} responses" * result._per_response
        warn(
            f"The best {name}{whose}, {values[0]:.3g}, is the {end} "
            "that was tried, at the edge of the grid. A better one may lie beyond: extend the "
            "grid, as extend=True does."
        )
    stalled = np.count_nonzero(result.status == Status.NOT_CONVERGED)
    if result.best is None:
        kinds = ", ".join(Status(code).name for code in np.unique(result.status))
        return warn(f"Every candidate failed ({kinds}), so there is no best one and no fit.")
    if stalled and result._failure == Status.NOT_CONVERGED:
        warn(
            f"{stalled:,} of {np.size(result.status):,} candidates did not converge on every fold, "
            "and could not win. Raise max_iter or tol."
        )
    if np.any(np.asarray(result.status)[result.best] == Status.ILL_CONDITIONED):
        warn(
            "The best candidate is so ill-conditioned on some fold that under half of the digits "
            "of its error can be trusted. Raise lams or drop nearly dependent columns."
        )
