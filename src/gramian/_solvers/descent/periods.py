"""The kernels that take all runs through many periods, each of updates and then an evaluation."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.backend import backend, compiled
from gramian._core.block import Block
from gramian._solvers.descent.examples import ExampleBatches, Examples
from gramian._solvers.descent.objective import Objectives
from gramian._solvers.descent.optimizer import TrainState
from gramian._solvers.descent.order import take
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.state import (
    RunState,
    Snapshot,
    is_live,
    needs_bound,
    settle,
    snapshots_at,
)
from gramian._solvers.descent.steps import batch_steps, full_step

#: What batches are taken from; None for the full batch.
Source = Block | Examples | None


@compiled("config")
def run_periods(
    states: RunState,
    periods: Period,
    data: Objectives,
    source: Source,
    seed: Array,
    problem: DescentProblem,
    config: Config,
) -> tuple[RunState, tuple[Snapshot, Array]]:
    """For the host: the runs after a stack of periods, their history, and which of them ran.

    One of length 0 evaluates the runs where they are, so that their start needs no kernel of its
    own, and one of length −1 is padding.
    """

    def step(states: RunState, period: Period) -> tuple[RunState, tuple[Snapshot, Array]]:
        going = (period.length >= 0) & ~needs_bound(states, problem.stopping)
        going &= is_live(states, problem.stopping).any()
        after = one_period(going, states, lambda: period, data, source, seed, problem, config)
        return after, (after.last.recorded(config), going)

    return backend.scan(step, states, periods)


def one_period(
    going: Array,
    states: RunState,
    plan: Callable[[], Period],
    data: Objectives,
    source: Source,
    seed: Array,
    problem: DescentProblem,
    config: Config,
) -> RunState:
    def stepped(period: Period) -> TrainState:
        if source is None or period.order is None:
            step = functools.partial(full_step, states, period, data.train, problem, config)
            return (
                step() if config.traced else lax.cond(period.length > 0, step, lambda: states.train)
            )
        if isinstance(source, Examples):
            batches = ExampleBatches(rows=source, order=period.order, seed=seed, first=period.first)
            return batch_steps(states.train, batches, period, problem, config)
        order = period.order.ravel()
        rows = take(source, order)
        rows = rows._replace(w=jnp.where(order >= 0, rows.w, 0))
        return batch_steps(states.train, rows, period, problem, config)

    def advanced() -> RunState:
        train = stepped(period := plan())
        reached = snapshots_at(train, data, problem, config)
        return settle(states, train, reached, period, problem, config)

    return backend.cond(going, advanced, lambda: states)
