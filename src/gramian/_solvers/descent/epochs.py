"""Epochs of descent on either side: compiled whole, in compiled chunks, or block by block."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from gramian._core.block import Block
from gramian._core.limits import MAX_MULTIPLIERS
from gramian._core.rows import Rows
from gramian._data.block_rows import BlockRows
from gramian._data.host import HostRows
from gramian._solvers.descent import driver
from gramian._solvers.descent.driver import Course, Trace
from gramian._solvers.descent.plan import Lane, Method
from gramian._solvers.descent.progress import State
from gramian._solvers.descent.schedules import Schedules
from gramian._solvers.descent.update import needs_loss
from gramian._solvers.descent.walker import Walker

#: Up to this many rows, an epoch costs less than a round trip to Python, so they stay on device.
_RESIDENT = 2048


def resident(rows: Any) -> Any:
    """Small host rows as traceable ones; anything else as it is."""
    if isinstance(rows, HostRows) and (rows.n_rows or np.inf) <= min(_RESIDENT, rows.block_size):
        return BlockRows(block=jax.device_put(next(rows.blocks())))
    return rows


def searchable(train: Any, params: Any, lanes: Lane, method: Method) -> Any:
    """The training surface, in one piece where the optimiser evaluates the loss within a step."""
    out_of_reach = isinstance(train, HostRows) or method.mesh
    if method.batch_size or not out_of_reach or not needs_loss(params, lanes, method):
        return train
    if method.mesh or train.n_rows is None:
        raise ValueError(
            "this optimizer evaluates the loss within a step, so it needs the rows in memory and "
            "on one device: pass arrays and no devices, or give a batch_size"
        )
    return BlockRows(block=jax.device_put(train.whole()))


@dataclasses.dataclass
class Epochs:
    rows: Rows
    course: Course
    schedules: Schedules
    method: Method
    shuffle_buffer: int | None

    def run(self, states: State, seed: Any, epochs: int) -> tuple[State, list[Trace]]:
        """The last states, and traces of consecutive epochs; the host omits those not run."""
        if epochs == 0:
            return states, []
        if not self.method.host:
            return self._whole(states, seed, epochs)
        try:
            return self._on_host(states, seed, epochs)
        except jax.errors.JaxRuntimeError:
            if not self.method.fused:
                raise
        # Which loops XLA can compile whole depends on its version and on the shapes.
        self.method = dataclasses.replace(self.method, fused=False)
        return self._on_host(states, seed, epochs)

    def _on_host(self, states: State, seed: Any, epochs: int) -> tuple[State, list[Trace]]:
        read = [*self.course[:2], self.rows if self.method.batch_size else None]
        on_host = any(isinstance(surface, HostRows) for surface in read)
        advances = (self._by_block if on_host else self._by_chunk)(states, seed, epochs)
        traces = []
        for latest, trace in advances:
            states = latest
            traces.append(jax.device_get(trace))
            if not driver.any_live(states, self.course.setting):
                break
        return states, traces

    def _batches(self) -> tuple[Block | None, int]:
        """The rows that batches come from, and the most steps that an epoch can take."""
        if self.method.batch_size is None:
            return None, 1
        block = self.rows.whole()
        return block, -(-len(block.w) // self.method.batch_size)

    def _whole(self, states: State, seed: Any, epochs: int) -> tuple[State, list[Trace]]:
        block, steps = self._batches()
        length = steps if self.schedules.constant else epochs * steps
        if length * len(self.schedules.schedules) > MAX_MULTIPLIERS:
            raise ValueError(
                f"with JAX input, schedules are evaluated for all {length:,} updates at once, "
                f"and the limit is {MAX_MULTIPLIERS:,} values: pass NumPy data, or continue a "
                "shorter run"
            )
        table = self.schedules.table(states.updates.max(), length, length)
        states, trace = driver.run_epochs(
            states, self.course, block, table, seed, epochs, self.method, epochs, steps
        )
        return states, [trace]

    def _by_chunk(self, states: State, seed: Any, epochs: int) -> Iterator[tuple[State, Trace]]:
        block, steps = self._batches()
        chunk = 256 if block is None else 32
        for done in range(0, epochs, chunk):
            wanted = min(chunk, epochs - done)
            table = self.schedules.table(_clock(states), chunk * steps, wanted * self._steps())
            states, trace = driver.run_epochs(
                states, self.course, block, table, seed, wanted, self.method, chunk, steps
            )
            yield states, jax.tree.map(lambda a, n=wanted: np.asarray(a)[:n], trace)

    def _by_block(self, states: State, seed: Any, epochs: int) -> Iterator[tuple[State, Trace]]:
        method, course = self.method, self.course
        shared = self.rows, course, self.schedules, method, self.shuffle_buffer
        walker = Walker(*shared) if method.batch_size else None
        for _ in range(epochs):
            multipliers = self.schedules.table(_clock(states), 1, 1)[:, 0]
            if walker is None:
                train = None if isinstance(course.train, HostRows) else course.train
                traceable = course._replace(train=train, held_out=None)  # type: ignore[arg-type]
                movers = driver.full_step(states, multipliers, traceable, method)
            else:
                movers = walker.epoch(states, seed, _clock(states))
            states = driver.close_epoch(states, movers, multipliers, course, method)
            trace = driver.trace_of(states, course.setting, method)
            yield states, jax.tree.map(lambda a: np.asarray(a)[None], trace)

    def _steps(self) -> int:
        size = self.method.batch_size
        return 1 if size is None else -(-int(self.course.setting.n_rows) // size)


def _clock(states: State) -> int:
    return int(np.max(np.asarray(states.updates)))
