"""What ``descend`` and ``sweep`` share: from their arguments to a grid of finished lanes."""

import dataclasses
from typing import Any

import jax
import numpy as np

from gramian._api.options.descent import open_held_out, open_method, open_options, open_start
from gramian._api.options.grid import Grid, is_auto, open_grid, split_optimizer
from gramian._api.options.models import schema_of
from gramian._core.backend import backend, compiling, xp
from gramian._data.checks import in_dtype, integer
from gramian._data.dataset import Dataset
from gramian._data.open import open_data
from gramian._results.descent import Descent, Sweep
from gramian._solvers.descent import driver, outcome
from gramian._solvers.descent.auto_rate import auto_rate
from gramian._solvers.descent.driver import Course, Trace
from gramian._solvers.descent.epochs import Epochs, resident, searchable
from gramian._solvers.descent.outcome import Checkpoint, Outcome
from gramian._solvers.descent.schedules import named_schedules
from gramian._solvers.descent.survey import survey

#: Where an earlier run stopped, and its objective there.
Saved = tuple[Checkpoint, Any] | None


def run_grid(call: Any, sweeping: bool) -> tuple[Sweep, bool]:
    """The lanes for the arguments in ``call``, and whether they ran on the host."""
    factory, numeric, flags = split_optimizer(call.optimizer, call.optimizer_options)
    data = open_data(call.X, call.y, call.weights, schema_of(call.init))
    held_out = open_held_out(data, call.validation)
    with compiling(False):
        grid = open_grid(call, numeric, sweeping)
        method = open_method(data, call, factory, flags)
        epochs = _default_epochs(method.batch_size, data.rows.n_rows)
        epochs = epochs if call.epochs is None else integer("epochs", call.epochs)
        buffer = call.shuffle_buffer
        buffer = None if buffer is None else integer("shuffle_buffer", buffer, 1)
        params = open_start(data, call.init, method)
        size = sum(leaf.size for leaf in jax.tree.leaves(params))
        grid.check_size(epochs, 1 + (held_out is not None) + size * method.record_path, size)
        saved = _checkpoints(data, call.init, grid)

        options = open_options(data, call, method)
        setting, train, watched = data.run(survey, held_out, options, method=method)
        lanes = grid.lanes()
        if is_auto(call.learning_rate):
            decay = call.schedule is None
            lanes, setting = data.run(auto_rate, lanes, setting, method=method, decay=decay)
        train = searchable(resident(train), params, lanes, method)
        course = Course(train, resident(watched), jax.device_put(lanes), setting)
        rows = resident(data.rows) if method.batch_size else data.rows
        walk = Epochs(rows, course, grid.schedules, method, buffer)

        def of_seed(seed: Any, saved: Saved) -> tuple[Outcome, Trace, Any]:
            return (*_one_seed(walk, params, saved, seed, epochs), lanes.rate)

        if backend.host:
            parts = [of_seed(seed, _take(saved, i)) for i, seed in enumerate(grid.seeds)]
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves, 1), *parts)
        elif len(grid.seeds) == 1:
            stacked = jax.tree.map(lambda a: a[:, None], of_seed(grid.seeds[0], _take(saved, 0)))
        else:
            stacked = jax.vmap(of_seed, (0, 1), 1)(grid.seeds, saved)
        end, trace, rates = jax.tree.map(lambda a: a.reshape((*grid.shape, *a.shape[2:])), stacked)

        named = named_schedules(call.schedule) or {}
        bounded = call.loss in ("squared", "huber")
        steepest = np.asarray(setting.steepest) if backend.host else setting.steepest
        result = Sweep(
            coef=end.params.coef if method.linear else None,
            intercept=end.params.intercept if method.linear else None,
            status=end.status,
            loss=end.loss,
            optimality=end.optimality,
            epochs_run=end.epochs_run,
            learning_rate=rates,
            stability_limit=2 / steepest if bounded else None,
            history=trace.objective,
            validation_loss=end.held_out,
            validation_history=trace.held_out,
            stopped_early=end.stopped_early if method.early_stopping else None,
            _linear_path=trace.params if method.linear else None,
            _own_params=None if method.linear else end.params,
            _own_path=None if method.linear else trace.params,
            _checkpoint=end.checkpoint,
            _axis_names=tuple(grid.axes),
            _axis_values=tuple(grid.axes.values()),
            _schedule_names=tuple(name for name in named if isinstance(name, str)) or None,
        )
        return data.deliver(result), backend.host


def _default_epochs(batch_size: int | None, n_rows: int | None) -> int:
    if batch_size is None:
        return 10_000
    return 100 if n_rows is None else min(max(100, 2_000_000 // n_rows), 10_000)


def _one_seed(
    walk: Epochs, params: Any, saved: Saved, seed: Any, epochs: int
) -> tuple[Outcome, Trace]:
    """Every leaf has the lanes first; a trace then has epochs + 1."""
    # The ends of a run do not depend on its batches, so all batch sizes share their compiled code.
    course = walk.course
    method = dataclasses.replace(walk.method, batch_size=None, shuffle=True, fused=False)
    thetas = outcome.first_thetas(params, course.setting, method, len(course.lanes.rate))
    if saved is None:
        states = driver.start(thetas, course, method)
    else:
        last, best = outcome.saved_thetas(params, saved[0], course.setting, method)
        best = driver.points_at(best, course, method) if method.early_stopping else None
        states = outcome.resumed(driver.start(last, course, method), best, *saved)
    if method.host and not np.asarray(states.valid).all():
        raise ValueError("the loss is not finite at the starting point: check init and the loss")

    ends, traces = walk.run(states, seed, epochs)
    end = outcome.outcome_of(ends, states.epoch, course.setting, method)

    def history(first: Any, *parts: Any) -> Any:
        joined = xp.concatenate([xp.asarray(first)[None], *parts])
        short = [(0, epochs + 1 - len(joined))] + [(0, 0)] * (joined.ndim - 1)
        return xp.pad(joined, short, mode="edge").swapaxes(0, 1)

    return end, jax.tree.map(history, driver.trace_of(states, course.setting, method), *traces)


def _checkpoints(data: Dataset, init: Any, grid: Grid) -> Saved:
    """A continued run's state, with leaves (lanes, seeds, ...)."""
    if not isinstance(init, Descent):
        return None
    had = np.shape(init.status)
    if had not in ((), grid.shape):
        raise ValueError(
            f"init is a sweep of shape {had}, and this grid's shape is {grid.shape}: "
            "repeat its grid, or continue one lane with init=result[index]"
        )
    seeds = len(grid.seeds)

    def spread(leaf: Any) -> Any:
        own = np.shape(leaf)[len(had) :]
        lanes = int(np.prod(grid.shape)) // seeds
        return xp.broadcast_to(leaf, (*grid.shape, *own)).reshape(lanes, seeds, *own)

    return jax.tree.map(spread, in_dtype((init._checkpoint, init.history[..., -1])))


def _take(saved: Saved, seed: int) -> Saved:
    return jax.tree.map(lambda leaf: leaf[:, seed], saved)
