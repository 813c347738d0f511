"""Batches of host rows, epoch after epoch, with the runs shared out among the cores."""

import collections
import contextlib
import dataclasses
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import ParamSpec

import jax
import numpy as np
import optax
from jax import Array

from gramian._core import limits
from gramian._core.backend import using, xp
from gramian._core.backend.current import current
from gramian._core.block import Block
from gramian._core.rows import T
from gramian._data.blocks import aligned_empty, on_cpu, padded
from gramian._data.host import HostRows
from gramian._data.threads import one_blas_thread
from gramian._solvers.descent.optimizer import TrainState
from gramian._solvers.descent.order import permutation, shuffled_stream
from gramian._solvers.descent.packed import PackedBatches, packed_batches, packs
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.row_batches import RowBatches
from gramian._solvers.descent.schedules import Schedules
from gramian._solvers.descent.state import joined_runs
from gramian._solvers.descent.steps import fused_steps, unfused_steps, within_range

_P = ParamSpec("_P")
_Part = tuple[RowBatches | PackedBatches, Period]


class _ThisThread(Executor):
    def submit(self, fn: Callable[_P, T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[T]:
        done: Future[T] = Future()
        done.set_result(fn(*args, **kwargs))
        return done


class Feed:
    def __init__(
        self, rows: HostRows, problem: DescentProblem, schedules: Schedules, config: Config
    ) -> None:
        self.model, self.sparse = problem.model, packs(rows, problem.model)
        self.schedules, self.size = schedules, config.batch_size or 1
        self.rows, self.count = rows, int(problem.model.n_rows)
        width = int(rows.stored or 1) if self.sparse else rows.n_features
        most = min(limits.FEED_ROWS, limits.FEED_CELLS // max(width, 1))
        self.steps = min(max(1, most // self.size), config.period or most)
        # What only evaluations read would compile the steps again.
        self.config = dataclasses.replace(config, evaluates="all", record_path=False)
        if rows.n_rows not in (None, self.count):
            pieces = rows.sparse_pieces if self.sparse else rows.pieces
            weights = np.concatenate([piece.w for piece in pieces(rows.block_size)])
            self.rows = rows.subset(np.flatnonzero(weights))
        # Each thread has its own choice of these.
        self.backend, self.device = current.get(), jax.default_device.value
        self.runs = len(problem.hyper.rate)
        count = self._group_count() if config.mesh is None and on_cpu() else 1
        self.groups = np.resize(np.arange(self.runs), (count, -(-self.runs // count)))
        self.pose(problem)

    def pose(self, problem: DescentProblem) -> None:
        self.problems = [problem._replace(hyper=hyper) for hyper in self._split(problem.hyper)]

    def _group_count(self) -> int:
        """One for each core. Steps of few rows are bound by the cache, so θ must fit in that."""
        cores = min(os.cpu_count() or 1, limits.MAX_THREADS)
        cells = self.runs * self.rows.n_features * self.rows.n_responses
        turns = -(-cells // (cores * limits.GROUP_CELLS * self.size))
        # Few runs leave a core to the rows, unless their updates are most of the work.
        light = self.config.optimizer.factory is optax.sgd or self.size >= limits.RUNS_PER_THREAD
        return max(min(cores * turns, self.runs // (limits.RUNS_PER_THREAD if light else 2)), 1)

    def seek(self, seed: Array, epoch: int, offset: int) -> None:
        self.pieces = self._endless(seed, epoch)
        self.rest: Block | None = None
        collections.deque(self._take(offset), 0)

    def advance(
        self, train: TrainState, periods: Sequence[Period], passed: Callable[[], None]
    ) -> list[TrainState]:
        """The runs after each period. This thread reads the rows, a little ahead of the steps."""
        trains = self._split(train)

        def work(group: int, part: _Part) -> TrainState:
            trains[group] = self._stepped(trains[group], part, self.problems[group])
            return trains[group]

        waiting: collections.deque[Future[TrainState]] = collections.deque()
        ends = []
        with one_blas_thread() as most, contextlib.ExitStack() as stack:
            # XLA runs the calls of one thread in turn, and those of several side by side.
            count = min(most, len(trains))
            threads = [
                stack.enter_context(ThreadPoolExecutor(1) if count > 1 else _ThisThread())
                for _ in range(count)
            ]
            for period in periods:
                for part in self._parts(int(period.first), int(period.length)):
                    sent = [threads[i % count].submit(work, i, part) for i in range(len(trains))]
                    waiting.extend(sent)
                    while len(waiting) > 2 * len(trains):
                        jax.block_until_ready(waiting.popleft().result())
                ends.append(sent)
                passed()
            for future in waiting:
                future.result()
        return [self._joined([future.result() for future in end]) for end in ends]

    @contextlib.contextmanager
    def compiling(self, train: TrainState) -> Iterator[None]:
        """While the caller compiles a loss, another thread compiles the steps, by taking none.

        Any error there is left for the first real step to raise.
        """
        with ThreadPoolExecutor(1) as thread:
            if not (self.sparse or self.model.quadratic or self.config.guidance):
                count, widths = (
                    self.steps * self.size,
                    (self.rows.n_features, self.rows.n_responses),
                )
                X, y = (aligned_empty((count, width)) for width in widths)
                part = self._part(Block(X, y, xp.zeros(count)), 0, 0)
                thread.submit(self._stepped, self._split(train)[0], part, self.problems[0])
            yield

    def _stepped(self, train: TrainState, part: _Part, problem: DescentProblem) -> TrainState:
        steps = fused_steps if self.config.fused else unfused_steps
        with jax.default_device(self.device), using(self.backend):
            return steps(train, *part, problem, self.config)

    def _endless(self, seed: Array, first: int) -> Iterator[Block]:
        for epoch in itertools.count(first):
            count = 0
            for piece in self._epoch(seed, epoch):
                count += len(piece.w)
                yield piece
            if count != self.count:
                raise ValueError(f"the batches held {self.count:,} rows, and now hold {count:,}")

    def _epoch(self, seed: Array, epoch: int) -> Iterator[Block]:
        rows, size = self.rows, self.steps * self.size
        if rows.n_rows is None:
            return shuffled_stream(rows, size, seed, epoch, self.config, self.sparse)
        if self.config.shuffle:
            rows = rows.subset(permutation(rows.n_rows, seed, epoch))
        return rows.sparse_pieces(size) if self.sparse else rows.pieces(size)

    def _take(self, count: int) -> Iterator[Block]:
        """The next ``count`` batches. Only the last batch of a piece may be short."""
        while count > 0:
            piece, end = self.rest or next(self.pieces), count * self.size
            self.rest = piece.at(slice(end, None)) if end < len(piece.w) else None
            yield piece.at(slice(end))
            count = count + len(piece.w) // -self.size

    def _parts(self, first: int, count: int) -> Iterator[_Part]:
        for piece in self._take(count):
            used = -(-len(piece.w) // self.size)
            yield self._part(piece, first, used)
            first = first + used

    def _part(self, piece: Block, first: int, used: int) -> _Part:
        table = self.schedules.table(first, self.steps, used)
        period = Period(xp.asarray(first), xp.asarray(used), table)
        if self.sparse:
            return packed_batches(piece, self.model, self.steps, self.size), period
        piece = padded(piece, self.steps * self.size, used * self.size)
        return RowBatches.of(piece, self.model, self.size), period

    def _split(self, tree: T) -> list[T]:
        return [jax.tree.map(operator.itemgetter(i), tree) for i in self.groups]

    def _joined(self, groups: list[TrainState]) -> TrainState:
        train = jax.tree.map(lambda leaf: leaf[: self.runs], joined_runs(jax.device_get(groups)))
        return within_range(train, self.config)
