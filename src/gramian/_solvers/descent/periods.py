"""The kernels that take all runs through many periods, each of updates and then an evaluation."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.backend import compiled
from gramian._core.block import Block
from gramian._data.block_rows import BlockRows
from gramian._solvers.descent.examples import ExampleBatches, Examples
from gramian._solvers.descent.guide import closed, opened
from gramian._solvers.descent.inline import entry
from gramian._solvers.descent.models import Model
from gramian._solvers.descent.objective import Objectives
from gramian._solvers.descent.order import take
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.row_batches import RowBatches
from gramian._solvers.descent.state import (
    RunState,
    Snapshot,
    choose,
    is_live,
    needs_bound,
    settle,
    snapshots_at,
)
from gramian._solvers.descent.steps import batch_steps, full_step, within_range

#: What batches are taken from; None for the full batch.
Source = Block | Examples | None


def _run_periods(
    states: RunState,
    periods: Period,
    count: Array,
    data: Objectives,
    source: Source,
    seed: Array,
    problem: DescentProblem,
    config: Config,
) -> tuple[Array, RunState, Snapshot]:
    """For the host: how many of the first ``count`` periods ran, the runs, and their history.

    A period of length 0 evaluates the runs where they are, so that their start needs no kernel of
    its own.
    """

    def going(carry: tuple[Array, RunState, Snapshot]) -> Array:
        i, states, _ = carry
        live = is_live(states, problem.stopping).any()
        return (i < count) & live & ~needs_bound(states, problem.stopping)

    def step(carry: tuple[Array, RunState, Snapshot]) -> tuple[Array, RunState, Snapshot]:
        i, states, history = carry
        period = jax.tree.map(lambda leaf: entry(leaf, i), periods)
        states = one_period(states, period, data, source, seed, problem, config)

        def written(whole: Array, new: Array) -> Array:
            return lax.dynamic_update_index_in_dim(whole, new, i, 0, allow_negative_indices=False)

        return i + 1, states, jax.tree.map(written, history, states.last.recorded(config))

    size, kept = len(periods.length), states.last.recorded(config)
    empty = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), kept)
    return lax.while_loop(going, step, (jnp.zeros_like(count), states, empty))


run_periods = compiled("config")(_run_periods)
run_network_periods = compiled("config", quick=False)(_run_periods)


def one_period(
    states: RunState,
    period: Period,
    data: Objectives,
    source: Source,
    seed: Array,
    problem: DescentProblem,
    config: Config,
) -> RunState:
    rows = BlockRows(block=source) if isinstance(source, Block) else None
    states, steered = opened(states, period, data.train, rows, problem, config)
    if source is None or period.order is None:
        train = full_step(states, period, data.train, steered, config)
        train = choose(period.length > 0, train, states.train)
    else:
        batches = _batches(source, period.order, seed, period.first, problem.model)
        train = batch_steps(states.train, batches, period, steered, config)
        train = train if rows is None else within_range(train, config)
    reached = snapshots_at(train, data, problem, config)
    given = period, problem, config
    return settle(*closed(states, train, reached, *given), *given)


def _batches(
    source: Block | Examples, order: Array, seed: Array, first: Array, model: Model
) -> RowBatches | ExampleBatches:
    if isinstance(source, Examples):
        return ExampleBatches.of(source, order, seed, first, source.n_rows)
    rows = take(source, order.ravel())
    rows = rows._replace(w=jnp.where(order.ravel() >= 0, rows.w, 0))
    return RowBatches.of(rows, model, order.shape[-1])
