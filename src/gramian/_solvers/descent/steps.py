"""The updates of every run: one on the full batch, or one for each batch of a block of rows."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from gramian._core import limits
from gramian._core.backend import backend, compiled, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._data.blocks import on_cpu
from gramian._solvers.descent.examples import Batch, ExampleBatches
from gramian._solvers.descent.inline import as_one_kernel, entry
from gramian._solvers.descent.models import LinearModel, Model, PyTree
from gramian._solvers.descent.objective import Objective, evaluate
from gramian._solvers.descent.optimizer import (
    Hyperparameters,
    TrainState,
    averaged,
    bounded,
)
from gramian._solvers.descent.packed import PackedBatches
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.products import batch_gradients, fused_gradients
from gramian._solvers.descent.row_batches import RowBatches
from gramian._solvers.descent.state import RunState, choose, objective_at
from gramian._solvers.descent.steering import for_batch, steered_update

_Runs: TypeAlias = tuple[TrainState, Hyperparameters]
Batches: TypeAlias = RowBatches | PackedBatches | ExampleBatches


@compiled("config")
def full_step(
    states: RunState,
    period: Period,
    data: Objective | None,
    problem: DescentProblem,
    config: Config,
) -> TrainState:
    """A step on the gradient that closed the last epoch. A line search needs ``data``."""
    multipliers, keeps = _per_update(period, problem)

    def of_run(state: RunState, hyper: Hyperparameters) -> TrainState:
        def objective(data: Objective, theta: PyTree) -> Array:
            alone = jax.tree.map(lambda leaf: leaf[None], theta)
            loss = evaluate(data, alone, problem, config).loss[0]
            return objective_at(theta, loss, hyper)

        loss = None if data is None or config.mesh else functools.partial(objective, data)
        rest = multipliers[hyper.schedule, 0], hyper, problem.model, config.optimizer
        gradient = state.last.gradient if state.last.onward is None else state.last.onward
        moved = bounded(steered_update(state.train, gradient, loss, *rest))
        return moved if keeps is None else averaged(moved, keeps[0])

    return jax.vmap(of_run)(states, problem.hyper)


def batch_steps(
    trains: TrainState,
    batches: Batches,
    period: Period,
    problem: DescentProblem,
    config: Config,
) -> TrainState:
    """One step for each batch of the period. Runs on rows must then come ``within_range``."""
    own, model = (trains, problem.hyper), problem.model
    shared = model, *_per_update(period, problem), period.length
    if isinstance(batches, ExampleBatches):
        steps = functools.partial(_steps, config, _each_gradient, None)

        def of_seed(own: _Runs, order: Array, keys: Array) -> TrainState:
            return config.shared_out(steps, own, batches._replace(order=order, keys=keys), *shared)

        seeds = len(batches.order)
        own = jax.tree.map(lambda a: a.reshape(seeds, len(a) // seeds, *a.shape[1:]), own)
        stepped = jax.vmap(of_seed)(own, batches.order, batches.keys)
        return jax.tree.map(lambda new, old: new.reshape(old.shape), stepped, trains)

    dense = isinstance(batches, RowBatches) and isinstance(model, LinearModel)
    tile = None
    if dense and config.fused:
        in_line, tile = _tiling(trains.theta, config.batch_size or 1)
        if in_line:
            return as_one_kernel(_steps, config, fused_gradients, tile, own, batches, *shared)
    steps = functools.partial(_steps, config, batch_gradients if dense else _each_gradient, tile)
    return config.shared_out(steps, own, batches, *shared)


def within_range(trains: TrainState, config: Config) -> TrainState:
    """Bounded, if the steps have left that until they are over."""
    if not _bounds_late(config):
        return trains
    theta = jax.tree.map(lambda leaf: xp.where(xp.isnan(leaf), xp.inf, leaf), trains.theta)
    return bounded(trains._replace(theta=theta))


def _bounds_late(config: Config) -> bool:
    """Whether nothing differentiates the steps, or searches a line in them."""
    return config.optimizer.entrywise and not config.traced


# XLA's quicker code generator does not vectorise an update in place, unless that is one kernel.
fused_steps, unfused_steps = (compiled("config", quick=q)(batch_steps) for q in (True, False))


def _tiling(thetas: Params, size: int) -> tuple[bool, int]:
    """Whether a batch's products are quicker in line than by a library, and of how many rows.

    In line, each run reads a tile twice, which is quick while that stays in the first cache. A
    library first packs its operands, which pays only for long rows. Its tile is to stay in the
    second cache, unless there are so many runs that packing them again would cost more.
    """
    runs, p, responses = thetas.coef.shape
    first, second = (cells // max(p, 1) // 8 * 8 for cells in limits.CACHED_CELLS)
    few = runs * responses < limits.TILED_RUNS
    if responses == 1 and (size <= max(first, 8) or (first >= 16 and not few)):
        return True, min(max(first, 8), 256)
    return False, max(second, 32) if few else size


def _each_gradient(model: Model, thetas: PyTree, batch: Block | Batch) -> PyTree:
    return jax.vmap(model.gradient, (0, None))(thetas, batch)


def _steps(
    config: Config,
    gradients: Callable[..., PyTree],
    tile: int | None,
    own: _Runs,
    batches: Batches,
    model: Model,
    multipliers: Array,
    keeps: Array | None,
    count: Array,
) -> TrainState:
    bound = not (_bounds_late(config) or isinstance(batches, ExampleBatches))

    def step(i: Array, trains: TrainState) -> TrainState:
        def loss(theta: PyTree) -> Array:
            return batches.apply(i, model, functools.partial(model.total, theta))

        def of_run(train: TrainState, gradient: PyTree, hyper: Hyperparameters) -> TrainState:
            multiplier = entry(multipliers, i, 1)[hyper.schedule if len(multipliers) > 1 else 0]
            moved = steered_update(
                train, gradient, loss, multiplier, hyper, model, config.optimizer
            )
            moved = bounded(moved) if bound else moved
            return moved if keeps is None else averaged(moved, entry(keeps, i))

        of_rows = functools.partial(gradients, model, trains.theta)
        if tile and isinstance(batches, RowBatches):
            found = batches.summed(i, model, of_rows, optax.tree.zeros_like(trains.theta), tile)
        else:
            found = batches.apply(i, model, of_rows)
        hyper = own[1]
        if config.guidance:
            hyper = batches.apply(i, model, functools.partial(for_batch, gradients, model, hyper))
        if config.fused and gradients is not fused_gradients:
            return as_one_kernel(jax.vmap(of_run), trains, found, hyper)
        return jax.vmap(of_run)(trains, found, hyper)

    def unless_padding(trains: TrainState, i: Array) -> tuple[TrainState, None]:
        return choose(i < count, step(i, trains), trains), None

    # An accelerator would wait for the host at each step of a loop whose count is data.
    if config.traced or not (on_cpu() or config.logarithmic):
        return backend.scan(unless_padding, own[0], jnp.arange(multipliers.shape[1]))[0]
    return lax.fori_loop(0, count, step, own[0])


def _per_update(period: Period, problem: DescentProblem) -> tuple[Array, Array | None]:
    """The schedules' multipliers times the automatic decay, and what is kept of the average."""
    multipliers, decay, averaging = period.multipliers, problem.decay, problem.averaging
    counts = period.first + jnp.arange(multipliers.shape[1])
    if decay is not None:
        t = counts.astype(multipliers.dtype)
        multipliers = multipliers * jnp.exp2(-decay.halving * t) / (1 + decay.harmonic * t)
    return multipliers, averaging and jnp.where(counts > averaging.start, averaging.decay, 0)
