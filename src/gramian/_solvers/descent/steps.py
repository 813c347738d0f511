"""The updates of every run: one on the full batch, or one for each batch of a block of rows."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core import limits
from gramian._core.backend import backend, compiled
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.rows import T
from gramian._solvers.descent.examples import Batch, ExampleBatches
from gramian._solvers.descent.models import LinearModel, LinkedModel, Model, PyTree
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
from gramian._solvers.descent.state import RunState, choose, objective_at
from gramian._solvers.descent.steering import for_batch, steered_update

_Runs: TypeAlias = tuple[TrainState, Hyperparameters]


class RowBatches(NamedTuple):
    """The weights are (steps, batch size), and each is its row's share of the step.

    X and y keep their rows on one axis: XLA would copy them to give them another.
    """

    rows: Block

    def apply(self, i: Array, model: Model, function: Callable[[Block], T]) -> T:
        size = self.rows.w.shape[1]
        X, y = (
            lax.dynamic_slice_in_dim(part, i * size, size, allow_negative_indices=False)
            for part in self.rows[:2]
        )
        return function(model.prepared(Block(X, y, entry(self.rows.w, i))))


def row_batches(block: Block, model: Model, size: int | None) -> RowBatches:
    w = block.w.reshape(-1, size)
    # Weights are relative to the mean over all rows. Relative to the batch's own, they would bias
    # the gradient, and do nothing at all in a batch of one.
    counts = jnp.maximum((w > 0).sum(1, dtype=w.dtype, keepdims=True), 1)
    return RowBatches(block._replace(w=w / (model.mean_weight * counts)))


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
    source: Block | PackedBatches | ExampleBatches,
    period: Period,
    problem: DescentProblem,
    config: Config,
) -> TrainState:
    """One step for each batch of the period. A block has its rows in order, and then padding."""
    own, model = (trains, problem.hyper), problem.model
    batches = row_batches(source, model, config.batch_size) if isinstance(source, Block) else source
    shared = model, *_per_update(period, problem), period.length
    if isinstance(source, ExampleBatches):
        steps = functools.partial(_steps, config, _each_gradient, False)

        def of_seed(own: _Runs, order: Array, keys: Array) -> TrainState:
            batches = source._replace(order=order, keys=keys)
            return config.shared_out(steps, own, batches, *shared)

        seeds = len(source.order)
        own = jax.tree.map(lambda a: a.reshape(seeds, len(a) // seeds, *a.shape[1:]), own)
        stepped = jax.vmap(of_seed)(own, source.order, source.keys)
        return jax.tree.map(lambda new, old: new.reshape(old.shape), stepped, trains)

    dense = isinstance(source, Block) and isinstance(model, LinearModel)
    # Where nothing differentiates the steps or searches a line, a run is bounded only after them.
    late = config.optimizer.entrywise and not config.traced
    if dense and config.fused and _is_small(trains.theta, model, config.batch_size or 1):
        trains = as_one_kernel(_steps, config, fused_gradients, False, own, batches, *shared)
    else:
        steps = functools.partial(_steps, config, batch_gradients if dense else _each_gradient)
        trains = config.shared_out(functools.partial(steps, not late), own, batches, *shared)
    if not late:
        return trains
    theta = jax.tree.map(lambda leaf: jnp.where(jnp.isnan(leaf), jnp.inf, leaf), trains.theta)
    return bounded(trains._replace(theta=theta))


# XLA's quicker code generator does not vectorise an update in place, unless that is one kernel.
fused_steps, unfused_steps = (compiled("config", quick=q)(batch_steps) for q in (True, False))


def _is_small(thetas: Params, model: Model, size: int) -> bool:
    """Whether a step is quicker in line than by library calls."""
    runs, p, responses = thetas.coef.shape
    # In line, XLA does not vectorise a link, which then costs as much as some 128 products.
    work = size * runs * (p + 128 * isinstance(model, LinkedModel))
    return responses == 1 and (size == 1 or work <= limits.FUSED)


def _each_gradient(model: Model, thetas: PyTree, batch: Block | Batch) -> PyTree:
    return jax.vmap(model.gradient, (0, None))(thetas, batch)


def _steps(
    config: Config,
    gradients: Callable[..., PyTree],
    bound: bool,
    own: _Runs,
    batches: RowBatches | PackedBatches | ExampleBatches,
    model: Model,
    multipliers: Array,
    keeps: Array | None,
    count: Array,
) -> TrainState:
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

        found = batches.apply(i, model, functools.partial(gradients, model, trains.theta))
        hyper = own[1]
        if config.guidance:
            hyper = batches.apply(i, model, functools.partial(for_batch, gradients, model, hyper))
        if config.fused and gradients is not fused_gradients:
            return as_one_kernel(jax.vmap(of_run), trains, found, hyper)
        return jax.vmap(of_run)(trains, found, hyper)

    def unless_padding(trains: TrainState, i: Array) -> tuple[TrainState, None]:
        return choose(i < count, step(i, trains), trains), None

    if config.traced:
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


def entry(array: Array, i: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(array, i, axis, keepdims=False, allow_negative_indices=False)


def as_one_kernel(function: Callable[..., T], *args: object) -> T:
    """``function(*args)``, inside a kernel.

    XLA's CPU runtime schedules each operation of a loop body on its own, which costs more than a
    step of stochastic descent does. It compiles a loop whole only when the body touches under
    1 KiB, and marks such a call with these attributes. They change no result. Compilation raises
    ``JaxRuntimeError`` if ``function`` holds what XLA leaves to a library: a matrix-matrix product,
    a long sum, a factorisation, a scatter or a callback. Its first output must be computed rather
    than passed through.
    """
    try:
        from jax.experimental.xla_metadata import set_xla_metadata
    except ImportError:
        return function(*args)
    closed, shapes = jax.make_jaxpr(lambda: function(*args), return_shape=True)()

    def kernel(*operands: Array) -> tuple[list[Array], Array]:
        # XLA aborts on such a call once it has optimised the last use of an operand away.
        uses = sum(lax.convert_element_type(a.ravel()[0], float) for a in operands)
        given = iter(operands)
        consts = [next(given) if a.size else jnp.zeros_like(a) for a in closed.consts]
        return jax.core.eval_jaxpr(closed.jaxpr, consts), jnp.asarray(uses)

    leaves, uses = jax.jit(kernel)(*(a for a in closed.consts if a.size))
    leaves[0] = set_xla_metadata(leaves[0], xla_cpu_small_call="true", inlineable="false")
    leaves[0], _ = lax.optimization_barrier((leaves[0], uses))
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)
