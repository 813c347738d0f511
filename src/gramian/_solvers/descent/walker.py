"""An epoch of batches over host rows, with the lanes shared out among the cores."""

import collections
import contextlib
import functools
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from gramian._core.backend import NUMPY, using
from gramian._core.block import Block
from gramian._data.blocks import padded
from gramian._data.host import fold
from gramian._solvers.descent.driver import Course
from gramian._solvers.descent.plan import Method
from gramian._solvers.descent.progress import State
from gramian._solvers.descent.schedules import Schedules
from gramian._solvers.descent.shuffle import EpochOrder
from gramian._solvers.descent.update import Mover
from gramian._solvers.descent.walk import walk

#: The blocks that may be read ahead of the slowest group of lanes.
_AHEAD = 3


class Walker:
    def __init__(
        self, rows: Any, course: Course, schedules: Schedules, method: Method, buffer: int | None
    ) -> None:
        self.setting, self.schedules, self.method = course.setting, schedules, method
        self.batch_size = batch_size = self.method.batch_size or 1
        self.steps = max(1, min(8192, 2**21 // rows.n_features) // batch_size)
        count, size = int(course.setting.n_rows), self.steps * batch_size
        self.order = EpochOrder(rows, count, size, self.method.shuffle, buffer)
        # XLA spreads a large product over the cores, but runs a loop of tiny steps on one.
        self.count = lanes = len(course.lanes.rate)
        groups = max(1, min(os.cpu_count() or 1, lanes // 8)) if self.method.fused else 1
        self.groups = np.resize(np.arange(lanes), (groups, -(-lanes // groups)))
        self.lanes = self._split(course.lanes)

    def epoch(self, states: State, seed: Any, clock: int) -> Mover:
        blocks = self._blocks(seed, int(np.max(np.asarray(states.epoch))), clock)
        if len(self.groups) == 1:
            return fold(functools.partial(self._walk, 0), states.mover, blocks)

        movers = self._split(states.mover)

        def advance(group: int, given: Any) -> None:
            with using(NUMPY):
                movers[group] = jax.block_until_ready(self._walk(group, movers[group], given))

        # Each group has its own queue, so none waits for another at the end of a block.
        with contextlib.ExitStack() as stack:
            queues = [stack.enter_context(ThreadPoolExecutor(1)) for _ in movers]
            waiting: collections.deque[Future[None]] = collections.deque()
            for given in blocks:
                waiting += [queue.submit(advance, i, given) for i, queue in enumerate(queues)]
                while len(waiting) > _AHEAD * len(queues):
                    waiting.popleft().result()
            for future in waiting:
                future.result()
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: self.count], *movers)

    def _walk(self, group: int, movers: Mover, given: tuple[Block, Any, Any]) -> Mover:
        return walk(movers, *given, self.lanes[group], self.setting, self.method)

    def _blocks(self, seed: Any, epoch: int, clock: int) -> Iterator[tuple[Block, Any, Any]]:
        for piece in self.order(seed, epoch):
            used = -(-len(piece.w) // self.batch_size)
            table = self.schedules.table(clock, self.steps, used)
            yield padded(piece, self.steps * self.batch_size), table, np.int64(clock)
            clock += used

    def _split(self, tree: Any) -> list[Any]:
        return [
            jax.device_put(jax.tree.map(lambda leaf, i=index: np.asarray(leaf)[i], tree))
            for index in self.groups
        ]
