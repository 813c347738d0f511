"""``descend`` and ``sweep``: from their arguments to a grid of finished runs."""

import inspect
import math
from collections.abc import Callable, Collection
from dataclasses import replace

import jax
import numpy as np
import optax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling
from gramian._core.family import Family
from gramian._core.frozen import Traced, trace_of
from gramian._core.model import Params
from gramian._core.penalty import PenaltyOptions
from gramian._core.rows import Rows
from gramian._data.blocks import on_cpu
from gramian._data.checks import in_dtype, is_zero
from gramian._data.dataset import Dataset
from gramian._data.parse import shifted
from gramian._data.threads import narrow_blas, one_blas_thread
from gramian._models.descent import options
from gramian._models.descent.arguments import DescendArguments, SweepArguments
from gramian._models.descent.budget import Metrics, parse_budget, parse_metrics
from gramian._models.descent.checkpoints import CheckpointFile, checkpointing
from gramian._models.descent.grid import Grid, parse_grid
from gramian._models.descent.groups import Task, check_size, run_groups, saved_runs
from gramian._models.descent.guidance import check_switches, with_switches
from gramian._models.descent.report import warn_of_run, warn_of_sweep
from gramian._models.descent.resume import LOSS_NUMBERS, with_kept_options
from gramian._models.options.penalty import parse_penalty
from gramian._results.descent import Descent, Sweep
from gramian._results.glm import GLMSweep
from gramian._solvers.descent.driver import Budget
from gramian._solvers.descent.models import Model, OwnModel, PyTree
from gramian._solvers.descent.problem import Config, Stopping
from gramian._solvers.descent.survey import not_a_mean, survey


def fit_descent(given: DescendArguments, named: Collection[str]) -> Descent:
    fields = dict(vars(given))
    rate = fields.pop("learning_rate")
    rate = None if isinstance(rate, str) and rate == "auto" else rate
    fields["y"], rate, fields["epochs"] = shifted(given.X, given.y, rate, given.epochs)
    continued = isinstance(given.init, Descent) and not isinstance(given.init, Sweep)
    if rate is None and ("learning_rate" in named or not continued):
        rate = "auto"
    alone = SweepArguments(**fields, learning_rates=rate)
    alone = with_switches(with_kept_options(alone, named) if continued else alone, named)
    with checkpointing(given.checkpoint) as file:
        fit = _run_grid(alone, sweeping=False, file=file)[()]
        if file:
            file.save(fit)
    if backend.host:
        warn_of_run(fit, alone)
    return fit


def fit_sweep(given: SweepArguments, named: Collection[str]) -> Sweep:
    y, rates, epochs = shifted(given.X, given.y, given.learning_rates, given.epochs)
    given = with_kept_options(replace(given, y=y, learning_rates=rates, epochs=epochs), named)
    given = with_switches(given, named)
    with checkpointing(given.checkpoint) as file:
        result = _run_grid(given, sweeping=True, file=file)
        if file:
            file.save(result)
    warn_of_sweep(result, given)
    return result


def run_sweep(data: Dataset, given: SweepArguments) -> Sweep:
    """A sweep that never warns. ``data`` are from ``parse_rows``, for its X, y and weights."""
    return _run_grid(given, sweeping=True, data=data)


def _run_grid(
    given: SweepArguments,
    sweeping: bool,
    data: Dataset | None = None,
    file: CheckpointFile | None = None,
) -> Sweep:
    grid, loss = parse_grid(given, sweeping), options.parse_loss(given)
    check_switches(given, loss)
    data = options.parse_rows(given, loss) if data is None else data
    options.check_no_offset(data, loss)
    rows, held_out = data.rows, options.parse_held_out(data, given.validation, loss)
    sizes = np.unique(grid.settings["batch_size"])
    batched = (sizes > 0) & (sizes < (rows.n_rows or np.inf))
    options.check_passes(rows, loss, bool(batched.any()))
    spec = options.parse_spec(given, data, not batched.all())
    penalty = parse_penalty(data, 0, given.standardize, given.penalty_factor, given.bounds)
    params, metrics = options.parse_start(data, given.init, spec), parse_metrics(given.metrics)
    watched = options.metric_rows(rows if held_out is None else held_out) if metrics else None
    buffer = options.optional_integer("shuffle_buffer", given.shuffle_buffer)

    def plan(config: Config) -> tuple[Config, Stopping, Budget]:
        size = config.batch_size if (config.batch_size or 0) < (rows.n_rows or np.inf) else None
        optimizer = replace(config.optimizer, vector=spec.linear and data.vector)
        fusible = loss is not None and optimizer.entrywise and size is not None
        exact = size is None or (config.guidance and config.guidance.variance_reduction)
        fusible = fusible and not (config.guidance and config.guidance.rank)
        fused = fusible and backend.host and config.mesh is None and on_cpu()
        return (
            replace(
                config, optimizer=optimizer, batch_size=size, fused=fused, shuffle_buffer=buffer
            ),
            options.parse_stopping(given, options.default_tol(loss, not exact)),
            parse_budget(given, size, _default_epochs(size, rows.n_rows)),
        )

    # What can be refused without reading the rows is refused now.
    options.parse_stopping(given, 1.0)
    check_size(
        given, grid, params, 0 if given.record_every else parse_budget(given, 1, 0).epochs or 0
    )
    if backend.host and batched.all() and not _follows_curvature(given, grid, penalty):
        epochs = parse_budget(given, 1, _default_epochs(1, rows.n_rows)).epochs
        spec = spec._replace(evaluations=math.prod(grid.shape) * (epochs or 1))
    saved = in_dtype(saved_runs(given.init, grid))
    numbers = {name: getattr(loss, name) for name in LOSS_NUMBERS if hasattr(loss, name)}
    # After a product, BLAS's own threads would spin on the cores that the steps need.
    stepping = backend.host and batched.any() and rows.n_features < limits.BROAD
    blas = one_blas_thread() if stepping else narrow_blas(rows, rows.n_features)
    with compiling(False), blas:
        model, objectives, unit = data.run(survey, held_out, loss, penalty, spec=spec)
        # From zero, a log link is too far from large amounts for any one rate.
        from_mean = given.init is None and given.fit_intercept and isinstance(loss, Family)
        if from_mean or isinstance(given.init, str):
            params = Params(params.coef, model.at_mean())
        if callable(given.loss):
            model = _with_own_loss(model, given.loss, rows, params)
        model = _with_metrics(model, metrics, params, *watched) if watched else model
        objectives = objectives._replace(watched=watched)
        task = Task(model, objectives, rows, unit, params, None, saved, plan, numbers)
        result = run_groups(given, grid, [task], file)
    if penalty.bounds is not None:
        snap, path = penalty.bounds.as_columns().snap, result._linear_path
        path = path and Params(snap(path.coef), path.intercept)
        result = result._replace(coef=snap(result.coef), _linear_path=path)
    if isinstance(loss, Family):
        result = GLMSweep(**vars(result), _family=loss, classes=data.classes)
    return data.deliver(result)._replace(_options=result._options)


def _follows_curvature(given: SweepArguments, grid: Grid, penalty: PenaltyOptions) -> bool:
    """It sets the automatic rate, and a proximal step where the rate is in other units."""
    proximal = penalty.bounds is not None or not is_zero(grid.settings["lam"])
    other_units = any(listed.optimizer.factory is not optax.sgd for listed in grid.optimizers)
    return isinstance(given.learning_rates, str | None) or (proximal and other_units)


def _with_metrics(model: Model, metrics: Metrics, params: PyTree, *rows: Array) -> Model:
    def traced(metric: Callable[..., Array]) -> Traced:
        weighted = "weights" in inspect.signature(metric).parameters

        def measure(params: PyTree, X: Array, y: Array, w: Array) -> Array:
            return metric(params, X, y, weights=w) if weighted else metric(params, X, y)

        def call(model: Model, *given: PyTree) -> Array:
            return model.call(measure, *given)

        return Traced(measure, trace_of(call, model, params, *rows))

    return model._replace(metrics=tuple((name, traced(metric)) for name, metric in metrics))


def _with_own_loss(
    seen: Model, function: Callable[..., Array], rows: Rows, params: PyTree
) -> OwnModel:
    def of_row(model: Model, theta: PyTree, X: Array, y: Array) -> tuple[Array, PyTree]:
        return jax.value_and_grad(model.call, 1)(function, theta, X, y)

    row = (np.zeros((1, width), backend.dtype) for width in (rows.n_features, rows.n_responses))
    model = OwnModel(**vars(seen), function=Traced(function, trace_of(of_row, seen, params, *row)))
    theta = params if model.coordinates is None else model.coordinates.from_user(params)
    is_mean = rows.total(not_a_mean, theta, model) == 0
    if backend.host and not is_mean:
        raise ValueError(
            "loss must be a mean over rows, because weights, batches and streams take it a row "
            "at a time, but its value on many rows differs from their mean; "
            "gm.train takes a loss of a whole batch"
        )
    return model._replace(in_range=is_mean)


def _default_epochs(batch_size: int | None, n_rows: int | None) -> int:
    if batch_size is None:
        return 10_000
    return 100 if n_rows is None else min(max(100, 2_000_000 // n_rows), 10_000)
