"""What ``descend`` and ``sweep`` share: from their arguments to a grid of finished runs."""

import math
from dataclasses import replace

import jax
import numpy as np
from jax import Array

from gramian._api.options import descent as options
from gramian._api.options.descent import SweepArguments
from gramian._api.options.grid import Grid, open_grid, open_optimizer
from gramian._api.options.penalty import open_penalty
from gramian._api.options.training import open_training
from gramian._core.backend import backend, compiling, xp
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._data.checks import in_dtype, integer
from gramian._results.descent import Descent, Sweep
from gramian._solvers.descent.auto_rate import auto_rate
from gramian._solvers.descent.driver import descend_all
from gramian._solvers.descent.models import OwnModel, PyTree
from gramian._solvers.descent.outcome import Saved
from gramian._solvers.descent.problem import DescentProblem
from gramian._solvers.descent.schedules import named_schedules
from gramian._solvers.descent.survey import not_a_mean, survey


def run_grid(given: SweepArguments, sweeping: bool) -> Sweep:
    optimizer, numeric = open_optimizer(given.optimizer, given.optimizer_options)
    data = open_training(given.X, given.y, given.weights, given.fit_intercept, given.init)
    held_out = options.open_held_out(data, given.validation)
    grid, loss = open_grid(given, numeric, sweeping), options.open_loss(given)
    config = options.open_config(given, data.rows, loss, optimizer)
    spec = options.open_spec(given, data, config.batch_size is None)
    config = replace(config, optimizer=replace(optimizer, vector=spec.linear and data.vector))
    stopping = options.open_stopping(given, loss, config)
    penalty = open_penalty(data, 0, given.standardize, given.penalty_factor, given.bounds)
    epochs = _default_epochs(config.batch_size, data.rows.n_rows)
    epochs = epochs if given.epochs is None else integer("epochs", given.epochs)
    params = options.open_start(data, given.init, spec)
    size = sum(leaf.size for leaf in jax.tree.leaves(params))
    grid.check_size(epochs, 1 + (held_out is not None) + size * config.record_path, size)
    seeds = len(grid.seeds)

    def by_seed(leaf: Array, had: int = 0) -> Array:
        own = np.shape(leaf)[had:]
        flat = math.prod(grid.shape) // seeds, seeds, *own
        return xp.broadcast_to(leaf, (*grid.shape, *own)).reshape(flat).swapaxes(0, 1)

    saved = jax.tree.map(lambda a: by_seed(a, np.ndim(given.init.status)), _saved(given.init, grid))
    with compiling(False):
        model, objectives, unit = data.run(survey, held_out, loss, penalty, spec=spec)
        model = _checked(model, data.rows, params) if isinstance(model, OwnModel) else model
        hyper, decay = grid.hyperparameters(unit), None
        if isinstance(given.learning_rates, str):
            rate, decay = data.run(auto_rate, model, hyper, config=config)
            hyper, decay = hyper._replace(rate=rate), decay if given.schedule is None else None
        problem = DescentProblem(model, hyper, stopping, decay)
        starts = jax.tree.map(by_seed, params), saved, grid.seeds
        done = descend_all(problem, objectives, data.rows, starts, grid.schedules, config, epochs)
    done = jax.tree.map(lambda a: a.swapaxes(0, 1).reshape((*grid.shape, *a.shape[2:])), done)
    if penalty.bounds is not None:
        snap, path = penalty.bounds.as_columns().snap, done["_linear_path"]
        done["coef"] = snap(done["coef"])
        done["_linear_path"] = path and Params(snap(path.coef), path.intercept)

    named = named_schedules(given.schedule) or {}
    result = Sweep(
        **done,
        stability_limit=model.stability_limit,
        _axis_names=tuple(grid.axes),
        _axis_values=tuple(grid.axes.values()),
        _schedule_names=tuple(name for name in named if isinstance(name, str)) or None,
    )
    return data.deliver(result)


def _checked(model: OwnModel, rows: Rows, params: PyTree) -> OwnModel:
    theta = params if model.coordinates is None else model.coordinates.from_user(params)
    is_mean = rows.total(not_a_mean, theta, model) == 0
    if backend.host and not is_mean:
        raise ValueError(
            "loss must be a mean over rows, because weights, batches and streams take it a row "
            "at a time, but its value on many rows differs from their mean"
        )
    return model._replace(in_range=is_mean)


def _default_epochs(batch_size: int | None, n_rows: int | None) -> int:
    if batch_size is None:
        return 10_000
    return 100 if n_rows is None else min(max(100, 2_000_000 // n_rows), 10_000)


def _saved(init: object, grid: Grid) -> Saved | None:
    if not isinstance(init, Descent):
        return None
    if (had := np.shape(init.status)) not in ((), grid.shape):
        raise ValueError(
            f"init is a sweep of shape {had}, and this grid's shape is {grid.shape}: "
            "repeat its grid, or continue one run with init=result[index]"
        )
    return in_dtype(Saved(init._checkpoint, init.history[..., -1]))
