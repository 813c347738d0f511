"""``train``: from any loss, parameters and data to a grid of finished runs."""

from collections.abc import Collection
from dataclasses import replace

import jax
import numpy as np

from gramian._core.backend import backend
from gramian._core.frozen import Frozen
from gramian._data.checks import has_tracer
from gramian._data.dataset import export
from gramian._models.descent.arguments import TrainArguments
from gramian._models.descent.budget import parse_budget
from gramian._models.descent.checkpoints import checkpointing
from gramian._models.descent.grid import parse_grid
from gramian._models.descent.groups import Task, check_size, run_groups, saved_runs
from gramian._models.descent.networks import is_wide, parse_networks
from gramian._models.descent.options import optional_integer, parse_stopping
from gramian._models.descent.pytrees import has_x64, parse_examples
from gramian._models.descent.report import warn_of_sweep
from gramian._models.descent.resume import with_kept_options
from gramian._models.entry import backend_for
from gramian._results.descent import Sweep
from gramian._solvers.descent.driver import Budget
from gramian._solvers.descent.example_stream import ExampleStream
from gramian._solvers.descent.examples import Examples
from gramian._solvers.descent.objective import Objectives
from gramian._solvers.descent.problem import Config, Stopping
from gramian._solvers.descent.schedules import probe


def fit_any(given: TrainArguments, named: Collection[str]) -> Sweep:
    given = with_kept_options(given, named)
    if isinstance(given.learning_rates, str) and not given.tunes:
        raise ValueError(
            'the curvature of your own loss is unknown: give learning_rates, or "tune"'
        )
    rows, x64 = parse_examples("data", given.data), has_x64()
    held_out = None if given.validation is None else parse_examples("validation", given.validation)
    if given.checkpoint is not None and isinstance(rows, Examples) and not has_tracer(rows):
        rows = jax.device_get(rows)  # only the host can stop between periods, and dtypes are kept
    buffer = optional_integer("shuffle_buffer", given.shuffle_buffer)
    if isinstance(held_out, ExampleStream) and isinstance(rows, Examples):
        whole = jax.tree.map(np.asarray, rows.data)  # the host must then drive the steps too
        rows, buffer = ExampleStream(lambda: [whole]), rows.n_rows
    streaming = isinstance(rows, ExampleStream)
    sample = rows.sample if isinstance(rows, ExampleStream) else rows.data
    networks = parse_networks(given, sample, rows.n_rows)
    models, thetas, _, closed_over = zip(*networks.values(), strict=True)

    def plan(config: Config) -> tuple[Config, Stopping, Budget]:
        # The full batch is one like any other, so that its steps get a key.
        if streaming and not config.batch_size and buffer != rows.n_rows:
            raise ValueError("a source of batches is never held whole: give a batch_size")
        size = min(config.batch_size or rows.n_rows, rows.n_rows)
        shuffle = config.shuffle and size < rows.n_rows
        config = replace(config, batch_size=size, shuffle=shuffle, shuffle_buffer=buffer)
        stopping = parse_stopping(replace(given, tol=0) if given.tol is None else given, 1.0)
        return config, stopping, parse_budget(given, size, None)

    with (
        backend_for(rows, (vars(given), probe(given.schedule), closed_over)),
        checkpointing(given.checkpoint) as file,
    ):
        if streaming and not backend.host:
            raise TypeError("a source of batches cannot be traced: pass arrays")
        names = None if "" in networks else tuple(networks)
        names = given.init._axes.texts("init") if isinstance(given.init, Sweep) else names
        grid = parse_grid(given, sweeping=True, models=names)
        check_size(given, grid, thetas)
        data = Objectives(rows, held_out)
        tasks = [
            Task(
                model,
                data,
                rows,
                None,
                theta,
                start,
                saved_runs(given.init, grid, name),
                plan,
                name=name,
            )
            for name, (model, theta, start, _) in networks.items()
        ]
        # The host's float64 would change the caller's own defaults, and their random draws.
        with jax.enable_x64(x64 or (backend.host and is_wide(thetas))):
            result = run_groups(given, grid, tasks, file)
        fixed = [model.fixed for model in models]
        each = {name: part and part.value for name, part in zip(networks, fixed, strict=True)}
        result = export(result)._replace(
            _fixed=Frozen(each) if names else fixed[0], _options=result._options
        )
        if file:
            file.save(result)
        warn_of_sweep(result, given)
        return result
