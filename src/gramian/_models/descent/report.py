"""The warnings of a run and of a sweep."""

import numpy as np
from jax.typing import ArrayLike

from gramian._core.backend import backend
from gramian._core.status import Status
from gramian._data.warn import warn
from gramian._models.descent.arguments import RunArguments, SweepArguments
from gramian._results.descent import Descent, Sweep
from gramian._results.glm import Linked
from gramian._results.ranking import Best


def warn_of_sweep(result: Sweep, given: RunArguments) -> None:
    if not backend.host:
        return
    if np.all(result.status >= Status.DIVERGED):
        lowest = np.min(result.learning_rate)
        warn(f"every run diverged, down to the rate {lowest:.3g}{_limit(result)}: go lower")
    elif (isinstance(given.learning_rates, str | None) and not given.tunes) or (
        best := result.best
    ) in (None, ()):
        return
    # Another rate cannot improve on a run that has reached the minimum.
    elif result.status[best] == Status.NOT_CONVERGED or np.any(result.stopped_early):
        failures, cost = map(np.asarray, result._setting_cost)
        cost = np.where(failures > failures[best], np.inf, cost)
        grids: np.ndarray = result._settings["optimizer"]
        if given.tunes:  # each setting of the axes before the rate's has a grid of its own
            count = result.axes["learning_rate"][..., 0].size
            grids = np.arange(count).repeat(cost.size // count).reshape(cost.shape)
        warn_of_edge(result.learning_rate, cost, grids, best)


def warn_of_edge(rates: np.ndarray, cost: np.ndarray, optimizers: ArrayLike, best: Best) -> None:
    """If its optimiser has rates between the two ends, and none of those does as well."""
    optimizers = np.broadcast_to(optimizers, np.shape(rates))
    own, rate = optimizers == optimizers[best], rates[best]
    low, high = np.min(rates[own]), np.max(rates[own])
    inner = cost[own & (low < rates) & (rates < high)]
    if (
        rate
        and rate in (low, high)
        and inner.size
        and inner.min() - cost[best] > 1e-9 * abs(cost[best])
    ):
        end, way = ("lowest", "down") if rate == low else ("highest", "up")
        warn(f"the best rate, {rate:.3g}, is the {end} of its grid: extend the grid {way}wards")


def warn_of_run(fit: Descent, given: SweepArguments) -> None:
    rate = f"at the rate {fit.learning_rate:.3g}{_limit(fit)}"
    if fit.status == Status.DIVERGED:
        warn(f"descent diverged {rate}: lower it")
    elif given.tol is not None and given.tol == 0:
        return
    elif fit.status == Status.RANK_DEFICIENT:
        warn(
            "the minimiser is not unique, so these coefficients depend on init and scale: drop "
            "dependent columns, add a penalty, or take the shortest from gm.ols"
        )
    elif fit.status == Status.NOT_CONVERGED:
        found = f"its optimality is {fit.optimality:.1e}"
        if fit.excess is not None and np.isfinite(fit.excess):
            found += f", but its loss of {fit.loss:.3g} may be {fit.excess:.2g} above the least"
        if len(fit.history) > 1 and fit.updates[-1] == fit.updates[-2]:
            remedy = "no bound shows that this is a minimum, so lower tol or start elsewhere"
        elif given.batch_size is not None and given.variance_reduction in (None, True):
            remedy = "run more epochs, or raise tol"
        elif given.batch_size is not None:
            remedy = "run more epochs under a decaying schedule, or raise tol"
        else:
            remedy = "run more epochs, or " + ("add momentum" if given.scale else "use scale=True")
        if isinstance(fit, Linked):
            remedy += ". gm.glm tells whether the likelihood has a maximum at all"
        warn(f"descent did not converge in {fit.epochs_run} epochs {rate}; {found}: {remedy}")


def _limit(fit: Descent) -> str:
    if fit.stability_limit is None:
        return ""
    return f" (plain full-batch descent is stable below {fit.stability_limit:.3g})"
