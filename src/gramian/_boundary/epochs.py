"""Epochs of descent on either side: compiled whole, in compiled chunks, or block by block."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from gramian._boundary.blocks import padded
from gramian._boundary.host import HostRows, fold
from gramian._boundary.schedules import Schedules
from gramian._boundary.shuffle import EpochOrder
from gramian._boundary.side import host_scope
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._core.traced import TracedRows
from gramian._solvers.descent import driver
from gramian._solvers.descent.driver import Course, Trace
from gramian._solvers.descent.plan import Method
from gramian._solvers.descent.progress import State
from gramian._solvers.descent.update import Mover
from gramian._solvers.descent.walk import walk

#: Up to this many rows, an epoch costs less than a round trip to Python, so they stay on device.
_RESIDENT = 2048
#: The blocks that may be read ahead of the slowest group of lanes.
_AHEAD = 3
#: The most multipliers that are evaluated at once for JAX input.
MAX_TABLE = 200_000_000


def resident(rows: Any) -> Any:
    """Small host rows as traceable ones; anything else as it is."""
    if isinstance(rows, HostRows) and (rows.n_rows or np.inf) <= min(_RESIDENT, rows.block_size):
        return TracedRows(jax.device_put(next(rows.blocks())))
    return rows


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
        if length * len(self.schedules.schedules) > MAX_TABLE:
            raise ValueError(
                f"with JAX input, schedules are evaluated for all {length:,} updates at once, and "
                f"the limit is {MAX_TABLE:,} values: pass NumPy data, or continue a shorter run"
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
        walker = _Walker(self) if method.batch_size else None
        for _ in range(epochs):
            multipliers = self.schedules.table(_clock(states), 1, 1)[:, 0]
            if walker is None:
                train = None if isinstance(course.train, HostRows) else course.train
                traceable = course._replace(train=train, held_out=None)  # type: ignore[arg-type]
                movers = driver.full_step(states, multipliers, traceable, method)
            else:
                movers = walker.epoch(states, seed)
            states = driver.close_epoch(states, movers, multipliers, course, method)
            trace = driver.trace_of(states, course.setting, method)
            yield states, jax.tree.map(lambda a: np.asarray(a)[None], trace)

    def _steps(self) -> int:
        size = self.method.batch_size
        return 1 if size is None else -(-int(self.course.setting.count) // size)


class _Walker:
    """An epoch of batches over host rows, with the lanes shared out among the cores."""

    def __init__(self, epochs: Epochs) -> None:
        self.epochs, self.method, rows = epochs, epochs.method, epochs.rows
        self.batch_size = batch_size = self.method.batch_size or 1
        self.steps = max(1, min(4096, 2**21 // rows.n_features) // batch_size)
        count, size = int(epochs.course.setting.count), self.steps * batch_size
        self.order = EpochOrder(rows, count, size, self.method.shuffle, epochs.shuffle_buffer)  # type: ignore[arg-type]
        # XLA spreads a large product over the cores, but runs a loop of tiny steps on one.
        self.count = lanes = len(epochs.course.lanes.rate)
        groups = max(1, min(os.cpu_count() or 1, lanes // 8)) if self.method.fused else 1
        self.groups = np.resize(np.arange(lanes), (groups, -(-lanes // groups)))
        self.lanes = self._split(epochs.course.lanes)

    def epoch(self, states: State, seed: Any) -> Mover:
        blocks = self._blocks(seed, int(np.max(np.asarray(states.epoch))), _clock(states))
        setting, method = self.epochs.course.setting, self.method
        if len(self.groups) == 1:
            lanes = self.lanes[0]
            return fold(
                lambda m, given: walk(m, *given, lanes, setting, method), states.mover, blocks
            )

        movers = self._split(states.mover)

        def advance(group: int, given: Any) -> None:
            with host_scope():
                moved = walk(movers[group], *given, self.lanes[group], setting, method)
                movers[group] = jax.block_until_ready(moved)

        # Each group has its own queue, so none waits for another at the end of a block.
        with contextlib.ExitStack() as stack:
            queues = [stack.enter_context(ThreadPoolExecutor(1)) for _ in movers]
            waiting: collections.deque[Future[None]] = collections.deque()
            for given in blocks:
                given = jax.device_put(given)
                waiting += [queue.submit(advance, i, given) for i, queue in enumerate(queues)]
                while len(waiting) > _AHEAD * len(queues):
                    waiting.popleft().result()
            for future in waiting:
                future.result()
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: self.count], *movers)

    def _blocks(self, seed: Any, epoch: int, clock: int) -> Iterator[tuple[Block, Any, Any]]:
        for piece in self.order(seed, epoch):
            used = -(-len(piece.w) // self.batch_size)
            table = self.epochs.schedules.table(clock, self.steps, used)
            yield padded(piece, self.steps * self.batch_size), table, np.int64(clock)
            clock += used

    def _split(self, tree: Any) -> list[Any]:
        return [
            jax.device_put(jax.tree.map(lambda leaf, i=index: np.asarray(leaf)[i], tree))
            for index in self.groups
        ]


def _clock(states: State) -> int:
    return int(np.max(np.asarray(states.updates)))
