"""From a grid of settings to a ``Sweep``, by one call of the driver for each group of runs."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, run, xp
from gramian._core.model import Params
from gramian._core.penalty import Penalty
from gramian._core.rows import Rows
from gramian._data.checks import is_zero
from gramian._data.sharding import mesh_of
from gramian._models.descent.arguments import RunArguments
from gramian._models.descent.budget import parse_goal, showing
from gramian._models.descent.checkpoints import CheckpointFile
from gramian._models.descent.grid import TUNED_RATES, Grid, Group
from gramian._models.descent.identity import digest
from gramian._models.descent.joining import joined
from gramian._models.descent.resume import kept_options
from gramian._models.descent.tuning import ROUNDS, tuned
from gramian._results.descent import LOSS_SETTING, Descent, Sweep
from gramian._solvers.descent.auto_rate import auto_rate
from gramian._solvers.descent.driver import Budget, descend_all
from gramian._solvers.descent.journal import Journal
from gramian._solvers.descent.loops import Start
from gramian._solvers.descent.models import LinearModel, Model, PyTree
from gramian._solvers.descent.objective import Objectives
from gramian._solvers.descent.optimizer import Hyperparameters, Optimizer
from gramian._solvers.descent.outcome import Outcome, Saved
from gramian._solvers.descent.problem import Config, DescentProblem, Guidance, Stopping
from gramian._solvers.descent.sketch import sketch_rank, sketch_shape


class Task(NamedTuple):
    """What all runs share, once the data have been seen."""

    model: Model
    data: Objectives
    rows: Rows
    #: The penalty on θ at lam 1: the lasso's ``l1``, and ridge's ``l2``.
    penalty: Penalty | None
    #: The first parameters, a function of the seed in their place, and a state to continue.
    params: PyTree
    start: Callable[[Array], PyTree] | None
    saved: Saved | None
    #: The rest of the configuration for an optimiser and a batch size, and when such runs end.
    plan: Callable[[Config], tuple[Config, Stopping, Budget]]
    #: The numbers that the loss has, by the names of their options.
    loss: Mapping[str, Array] = {}
    #: That of the model, if there are several.
    name: str = ""


def run_groups(
    given: RunArguments, grid: Grid, tasks: Sequence[Task], file: CheckpointFile | None = None
) -> Sweep:
    """Several tasks are those of the grid's models, and differ in nothing else."""
    task = tasks[0]
    parse_goal(given, task.model.metric_names())
    groups = list(grid.groups())
    switches = bool(given.shuffle), bool(given.record_path), not backend.host
    base = Config(groups[0].optimizer, None, *switches, mesh_of(given.devices))
    n = int(task.model.n_rows) if backend.host else task.rows.n_rows or 0
    plans = [
        task.plan(
            replace(
                base,
                optimizer=group.optimizer,
                batch_size=group.batch_size or None,
                guidance=_guidance(task, grid, group, n),
            )
        )
        for group in groups
    ]
    entries = max(
        b.entries(c.steps_per_epoch(n)) if c.batch_size else b.total(1) for c, _, b in plans
    )
    check_size(given, grid, [each.params for each in tasks], entries, task.model.metric_names())

    by_name, ready = {each.name: each for each in tasks}, []
    for group, (config, stopping, budget) in zip(groups, plans, strict=True):
        task = by_name[group.model]
        hyper = _hyperparameters(grid, group.runs, group.reals, task.penalty)
        config = replace(config, optimizer=config.optimizer.traced(task.params, hyper))
        ready.append((group, task, hyper, config, stopping, budget))
    if file:
        file.begin(_identity(given, grid, tasks, [config.optimizer for *_, config, _, _ in ready]))

    order, journal = np.argsort(np.concatenate([group.runs for group in groups])), file or Journal()
    owners, models = tuple(group.owner for group in groups), tuple(group.model for group in groups)

    def outcome(grid: Grid, turn: int = 0) -> Outcome:
        parts, first = [], turn * len(ready)
        for journal.group, (group, task, hyper, config, stopping, budget) in enumerate(
            ready, first
        ):
            decay, hyper = None, hyper._replace(rate=_rates(grid, group.runs))
            if "learning_rate" not in grid.settings:
                rate, decay = run(auto_rate, task.rows, task.model, hyper, config=config)
                hyper, decay = hyper._replace(rate=rate), decay if given.schedule is None else None
            problem = DescentProblem(task.model, hyper, stopping, decay, None)
            starts = _starts(task, grid, group, given.init, config)
            given_too = grid.schedules, config, budget, report, journal
            parts.append(descend_all(problem, task.data, task.rows, starts, *given_too))
        return run(joined, parts, order, shape=grid.shape, owners=owners, models=models)

    result = functools.partial(_sweep, given, task, n)
    with showing(
        given.progress, len(groups) * grid.seeds * (ROUNDS if given.tunes else 1)
    ) as report:
        return (
            tuned(grid, task.model, outcome, result) if given.tunes else result(grid, outcome(grid))
        )


def _sweep(given: RunArguments, task: Task, n: int, grid: Grid, found: Outcome) -> Sweep:
    axes = grid.axes.by_name
    if "batch_size" in axes:
        axes["batch_size"] = axes["batch_size"] + (axes["batch_size"] == 0) * n
    varied = [name for name, v in grid.settings.items() if np.ndim(v) or name == "learning_rate"]
    settings: PyTree = {name: grid.spread(name) for name in grid.settings}
    settings |= {LOSS_SETTING + k: xp.broadcast_to(v, grid.shape) for k, v in task.loss.items()}
    linear = task.model.coordinates is not None
    both: PyTree = found.params if linear else (None, None)
    return Sweep(
        coef=both[0],
        intercept=both[1],
        status=found.status,
        loss=found.loss,
        optimality=found.optimality,
        excess=found.excess,
        epochs_run=found.epochs_run,
        learning_rate=found.learning_rate,
        history=found.history,
        validation_loss=found.validation_loss,
        validation_history=found.validation_history,
        stopped_early=found.stopped_early,
        metrics=found.metrics,
        metric_history=found.metric_history,
        _linear_path=found.path if linear else None,
        _own_params=None if linear else found.params,
        _own_path=None if linear else found.path,
        _checkpoint=found.checkpoint,
        _counts=found.counts,
        _axes=grid.axes.with_values(axes),
        stability_limit=task.model.stability_limit,
        _goal=parse_goal(given, task.model.metric_names()),
        _settings=settings,
        _options=kept_options(given),
        _varied=tuple(varied),
        _integers=grid.integers,
    )


def _guidance(task: Task, grid: Grid, group: Group, n_rows: int) -> Guidance | None:
    reduced, preconditioned = group.switches
    steps, model = -(-n_rows // group.batch_size) if group.batch_size else 1, task.model
    # The full batch has no variance to reduce.
    if not preconditioned and not (reduced and steps > 1):
        return None
    automatic = "learning_rate" not in grid.settings
    if not preconditioned or task.penalty is None or not isinstance(model, LinearModel):
        return Guidance(reduced, 0, False, automatic)
    lasso = not is_zero(grid.settings["lam"]) and not is_zero(grid.settings["l1_ratio"])
    kinked = lasso or task.penalty.bounds is not None
    rank = sketch_rank(model, n_rows, steps, kinked)
    if (held := len(group.runs) * rank * math.prod(sketch_shape(model))) > limits.MAX_HISTORY:
        raise ValueError(
            f"the preconditioners of {len(group.runs):,} runs would hold {held:,} numbers, and the "
            f"limit is {limits.MAX_HISTORY:,}: use a smaller grid"
        )
    return Guidance(reduced, rank, kinked, automatic)


def _identity(
    given: RunArguments, grid: Grid, tasks: Sequence[Task], optimizers: list[Optimizer]
) -> dict[str, bytes]:
    """What a checkpoint must have in common with a call that resumes from it."""
    if not backend.host:
        raise ValueError(
            "on JAX arrays a run is one compiled call: pass NumPy data to checkpoint it"
        )
    task, free = tasks[0], ("X", "y", "weights", "progress", "checkpoint", "devices")
    parts = {name: value for name, value in vars(given).items() if name not in free}
    parts |= {
        "data": task.rows if task.rows.rereadable else task.data.train,
        "validation": task.data.held_out,
        "init": [(each.name, each.params, each.saved) for each in tasks],
        "loss": [getattr(each.model, "function", given.loss) for each in tasks],
        "metrics": task.model.metrics,
        "optimizer": [(one.factory, one.flags) for one in optimizers],
        "schedule": grid.schedules.identity,
    }
    return {name: digest(value) for name, value in parts.items()}


def check_size(
    given: RunArguments, grid: Grid, params: PyTree, entries: int = 0, metrics: tuple[str, ...] = ()
) -> None:
    size = sum(leaf.size for leaf in jax.tree.leaves(params))
    each = 1 + (given.validation is not None) + len(metrics) + size * bool(given.record_path)
    grid = grid.with_rates(np.ones(ROUNDS * TUNED_RATES)) if given.tunes else grid
    grid.check_size(entries, each, size)


def saved_runs(init: object, grid: Grid, model: str = "") -> Saved | None:
    if not isinstance(init, Descent):
        return None
    if (had := np.shape(init.status)) not in ((), grid.shape):
        raise ValueError(
            f"init is a sweep of shape {had}, and this grid's shape is {grid.shape}: repeat its "
            "grid, or leave out learning_rates to continue its runs at their own settings"
        )
    if model and np.any(init._settings["init"] != grid.spread("init")):
        raise ValueError("the runs of init differ in init: leave out learning_rates to go on")
    return Saved(
        init._checkpoint.of_model(model) if model else init._checkpoint, init.history[..., -1]
    )


def _starts(task: Task, grid: Grid, group: Group, init: object, config: Config) -> Start:
    """The parameters and the saved state of each of (seeds, runs), and the seeds."""
    runs, saved = group.runs, task.saved
    seeds = grid.flat("seed")[runs[0]]
    if saved is not None:
        saved = saved._replace(checkpoint=saved.checkpoint.of_optimizer(_owner(init, grid, group)))
    params, model = task.params, task.model
    if init is None and config.guidance and config.guidance.automatic and model.fit_intercept:
        params = Params(params.coef, model.at_mean())
    firsts = [task.start(seeds[i]) if task.start else params for i in range(len(seeds))]
    return *run(_spread, firsts, saved, runs, shape=grid.shape), seeds


def _owner(init: object, grid: Grid, group: Group) -> str:
    """What the state of the group's runs went by."""
    if not isinstance(init, Sweep) or not (init._integers or init._axes.texts("optimizer")):
        return ""
    places = (np.unravel_index(run * grid.seeds, grid.shape) for run in group.runs)
    had = {init._owner(place) for place in places}
    if len(had) > 1 or (group.owner and had - {"", group.owner, None}):
        raise ValueError("the runs of init differ in optimizer: repeat that option as it was")
    return group.owner if None in had else str(had.pop())


def _spread(
    firsts: list[PyTree], saved: Saved | None, runs: Array, shape: tuple[int, ...]
) -> tuple[PyTree, Saved | None]:
    def first(*by_seed: Array) -> Array:
        return xp.broadcast_to(
            xp.stack(by_seed)[:, None], (len(firsts), len(runs), *by_seed[0].shape)
        )

    def continued(leaf: Array) -> Array:
        own = leaf.shape[saved.objective.ndim if saved else 0 :]
        flat = math.prod(shape) // len(firsts), len(firsts), *own
        return xp.broadcast_to(leaf, (*shape, *own)).reshape(flat)[runs].swapaxes(0, 1)

    return jax.tree.map(first, *firsts), jax.tree.map(continued, saved)


def _hyperparameters(
    grid: Grid, runs: np.ndarray, options: tuple[str, ...], unit: Penalty | None
) -> Hyperparameters:
    def setting(name: str) -> Array:
        return grid.flat(name)[runs, 0].astype(backend.dtype)

    schedule = grid.flat("schedule")[runs, 0] * (not grid.schedules.constant)
    own = {name: setting(name) for name in options}
    hyper = Hyperparameters(_rates(grid, runs), schedule, None, own)
    if unit is None or (is_zero(grid.settings["lam"]) and unit.bounds is None):
        return hyper
    lam, ratio = setting("lam"), setting("l1_ratio")
    return hyper._replace(
        penalty=run(_penalties, unit, lam, ratio), strength=xp.stack([lam, ratio], 1)
    )


def _rates(grid: Grid, runs: np.ndarray) -> Array:
    if "learning_rate" not in grid.settings:
        return xp.ones(len(runs), backend.dtype)
    return grid.flat("learning_rate")[runs, 0].astype(backend.dtype)


def _penalties(unit: Penalty, lam: Array, ratio: Array) -> Penalty:
    lam = xp.where((lam >= 0) & (ratio >= 0) & (ratio <= 1), lam, xp.nan)
    lam, ratio = lam[:, None, None], ratio[:, None, None]
    penalty = unit._replace(l1=ratio * unit.l1, l2=(1 - ratio) * unit.l2).times(lam)
    bounds = jax.tree.map(lambda side: xp.broadcast_to(side, penalty.l1.shape), unit.bounds)
    return penalty._replace(bounds=bounds)
