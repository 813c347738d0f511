"""An epoch of every lane, and a compiled run of epochs.

``start`` and ``close_epoch`` only call kernels, so the host runs them as Python when a surface is
rows that it must read, and ``run_epochs`` traces them otherwise.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.backend import compiled
from gramian._core.block import Block
from gramian._solvers.descent import progress
from gramian._solvers.descent.order import counted_first, in_order
from gramian._solvers.descent.plan import Lane, Method, Setting
from gramian._solvers.descent.progress import Point, State
from gramian._solvers.descent.surface import Reading, Surface, read
from gramian._solvers.descent.update import Mover, update
from gramian._solvers.descent.walk import decayed, walk


class Course(NamedTuple):
    train: Surface
    held_out: Surface | None
    lanes: Lane
    setting: Setting


class Trace(NamedTuple):
    """What the history keeps of an epoch, for every lane."""

    objective: Array
    held_out: Array | None
    params: Any


def start(thetas: Any, course: Course, method: Method) -> State:
    return _begin(points_at(thetas, course, method), course.lanes, course.setting, method)


def points_at(thetas: Any, course: Course, method: Method) -> Point:
    train, held_out, lanes, setting = course
    held = None if held_out is None else read(held_out, thetas, setting, method).loss
    return _points(thetas, read(train, thetas, setting, method), held, lanes, setting, method)


def close_epoch(
    states: State, movers: Mover, multipliers: Array, course: Course, method: Method
) -> State:
    """``multipliers`` (S,) are the schedules' at the epoch's first update."""
    points = points_at(movers.theta, course, method)
    return _settle(states, points, movers, multipliers, course.lanes, course.setting, method)


@compiled("method")
def full_step(states: State, multipliers: Array, course: Course, method: Method) -> Mover:
    """A step on the gradient that closed the last epoch. A line search needs ``course.train``."""
    multipliers = decayed(multipliers[:, None], states.updates.max(), course.setting)[:, 0]

    def of_lane(state: State, lane: Lane) -> Mover:
        def objective(theta: Any) -> Array:
            alone = jax.tree.map(lambda leaf: leaf[None], theta)
            loss = read(course.train, alone, course.setting, method).loss[0]
            return loss + progress.penalty_at(theta, lane, course.setting, method)

        loss = None if course.train is None or method.mesh else objective
        gradient, multiplier = state.point.gradient, multipliers[lane.schedule]
        return update(state.mover, gradient, loss, multiplier, lane, course.setting, method)

    return jax.vmap(of_lane)(states, course.lanes)


@compiled("method", "epochs", "steps")
def run_epochs(
    states: State,
    course: Course,
    block: Block | None,
    table: Array,
    seed: Array,
    wanted: Array | int,
    method: Method,
    epochs: int,
    steps: int,
) -> tuple[State, Trace]:
    """Up to ``wanted`` of ``epochs`` epochs, with a trace of all. Batches come from ``block``.

    ``table`` (S, epochs · steps) holds the schedules' multipliers from the first update on. One
    of (1, steps) serves every epoch.
    """
    block = None if block is None else counted_first(block)

    def epoch(states: State, e: Array) -> State:
        first = e * progress.steps_per_epoch(course.setting, method)
        multipliers = lax.dynamic_slice_in_dim(table, first, steps, 1)
        if block is None:
            movers = full_step(states, multipliers[:, 0], course, method)
        else:
            size = steps * method.batch_size  # type: ignore[operator]
            rows = in_order(block, seed, states.epoch.max(), method.shuffle, size)
            shared = states.updates.max(), course.lanes, course.setting, method
            movers = walk(states.mover, rows, multipliers, *shared)
        return close_epoch(states, movers, multipliers[:, 0], course, method)

    def unless_done(states: State, e: Array) -> tuple[State, Trace]:
        going = (e < wanted) & any_live(states, course.setting)
        states = lax.cond(going, epoch, lambda states, _: states, states, e)
        return states, trace_of(states, course.setting, method)

    return lax.scan(unless_done, states, jnp.arange(epochs))


@compiled()
def any_live(states: State, setting: Setting) -> Array:
    return progress.is_live(states, setting).any()


@compiled("method")
def trace_of(states: State, setting: Setting, method: Method) -> Trace:
    point = states.point
    params = progress.user_params(point.theta, setting, method) if method.record_path else None
    return Trace(point.objective, point.held_out, params)


@compiled("method")
def _points(
    thetas: Any, train: Reading, held: Array | None, lanes: Lane, setting: Setting, method: Method
) -> Point:
    point_at = partial(progress.point_at, setting=setting, method=method)
    return jax.vmap(point_at)(thetas, train, held, lanes)


@compiled("method")
def _begin(points: Point, lanes: Lane, setting: Setting, method: Method) -> State:
    return jax.vmap(partial(progress.begin, setting=setting, method=method))(points, lanes)


@compiled("method")
def _settle(
    states: State,
    points: Point,
    movers: Mover,
    multipliers: Array,
    lanes: Lane,
    setting: Setting,
    method: Method,
) -> State:
    rates = lanes.rate * multipliers[lanes.schedule]
    settle = partial(progress.settle, setting=setting, method=method)
    return jax.vmap(settle)(states, points, movers.opt_state, rates)
