"""The arguments of a sweep, checked against what a forecast models."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import optax
from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._data.checks import check_range, has_tracer, integer, is_zero
from gramian._models.descent.arguments import SweepArguments
from gramian._models.descent.grid import Grid, parse_grid
from gramian._results.descent import Descent

#: What is modelled, or cannot change an expectation. Any other argument must keep its default.
_MODELLED = (
    "X y learning_rates epochs batch_size schedule warmup optimizer optimizer_options paired lam "
    "standardize penalty_factor weights fit_intercept scale init seed shuffle_buffer devices"
)


class RunSet(NamedTuple):
    """Runs that share an eigenbasis and a grouping of their updates, and so go together."""

    #: Their places in the flattened grid, and that of their penalty among those given.
    places: np.ndarray
    penalty: int
    #: 0 for the full batch.
    batch_size: int
    momentum: Array
    nesterov: bool


class ForecastSettings(NamedTuple):
    grid: Grid
    run_sets: list[RunSet]
    epochs: int


def parse_settings(given: SweepArguments) -> ForecastSettings:
    _refuse_the_rest(given)
    grid = parse_grid(dataclasses.replace(given, seed=0), sweeping=True)
    epochs = integer("epochs", given.epochs, 1)
    if epochs > limits.MAX_FORECAST_EPOCHS:
        raise ValueError(
            f"epochs are forecast in turn, and the limit is {limits.MAX_FORECAST_EPOCHS:,}: "
            "use fewer"
        )
    grid.check_size(epochs, 2, 0)
    return ForecastSettings(grid, list(_run_sets(grid)), epochs)


def _run_sets(grid: Grid) -> Iterator[RunSet]:
    lams = grid.settings["lam"]
    penalties = np.broadcast_to(np.arange(lams.size).reshape(lams.shape), grid.shape).ravel()
    for runs, optimizer, reals, size, *_ in grid.groups():
        if optimizer.factory is not optax.sgd:
            raise _not_modelled(f"the optimizer {getattr(optimizer.factory, '__name__', '')}")
        options = {name: flag.value for name, flag in optimizer.flags}
        options |= {name: grid.flat(name)[runs, 0] for name in reals}
        for name in options.keys() - {"momentum", "nesterov"}:
            raise _not_modelled(f"optimizer_options[{name!r}]")
        momentum = 0 if options.get("momentum") is None else options["momentum"]
        if not has_tracer(momentum):
            check_range("momentum", np.asarray(momentum), at_least=0, below=1)
        if size and not is_zero(momentum):
            raise _not_modelled("momentum with a batch_size")
        momentum, nesterov = xp.broadcast_to(momentum, runs.shape), bool(options.get("nesterov"))
        for penalty in np.unique(penalties[runs]):
            own = penalties[runs] == penalty
            yield RunSet(runs[own], int(penalty), size, momentum[own], nesterov)


def _refuse_the_rest(given: SweepArguments) -> None:
    for name in ("learning_rates", "epochs"):
        if getattr(given, name) is None and given.updates is None:
            raise TypeError(f"{name} is missing: give it after the data")
    if isinstance(given.learning_rates, str):
        raise _not_modelled(f"learning_rates={given.learning_rates!r}")
    if isinstance(given.init, Descent):
        raise ValueError("a forecast does not continue a run: to start there, pass its params")
    for field in dataclasses.fields(given):
        value = getattr(given, field.name)
        usual = value is field.default or (np.isscalar(value) and value == (field.default or 0))
        if field.name not in _MODELLED.split() and not usual:
            raise _not_modelled(f"{field.name}={value!r}" if np.isscalar(value) else field.name)


def _not_modelled(what: str) -> ValueError:
    return ValueError(f"a forecast does not model {what}: leave it out, or run gm.sweep")
