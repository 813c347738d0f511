"""Batches of host rows, epoch after epoch, with the runs shared out among the cores."""

import collections
import dataclasses
import itertools
import operator
import os
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.rows import T
from gramian._data.blocks import padded
from gramian._data.host import HostRows, fold
from gramian._data.threads import read_ahead
from gramian._solvers.descent.optimizer import TrainState
from gramian._solvers.descent.order import permutation, shuffled_stream
from gramian._solvers.descent.packed import PackedBatches, packed_batches, packs
from gramian._solvers.descent.problem import Config, DescentProblem, Period, Span
from gramian._solvers.descent.schedules import Schedules
from gramian._solvers.descent.state import RunState
from gramian._solvers.descent.steps import batch_steps

_Part = tuple[Block | PackedBatches, Period]


class Feed:
    def __init__(
        self, rows: HostRows, problem: DescentProblem, schedules: Schedules, config: Config
    ) -> None:
        self.model, self.sparse = problem.model, packs(rows, problem.model)
        config = dataclasses.replace(config, fused=config.fused and not self.sparse)
        self.schedules, self.config, self.size = schedules, config, config.batch_size or 1
        width = int(rows.stored or 1) if self.sparse else rows.n_features
        most = min(limits.FEED_ROWS, limits.FEED_CELLS // width)
        self.steps = min(max(1, most // self.size), config.period or most)
        self.rows, self.count = rows, int(problem.model.n_rows)
        if rows.n_rows not in (None, self.count):
            pieces = rows.sparse_pieces if self.sparse else rows.pieces
            weights = np.concatenate([piece.w for piece in pieces(rows.block_size)])
            self.rows = rows.subset(np.flatnonzero(weights))
        # XLA spreads a large product over the cores, but runs a loop of tiny steps on one.
        self.runs = runs = len(problem.hyper.rate)
        count = min(os.cpu_count() or 1, runs // limits.RUNS_PER_THREAD or 1) if config.fused else 1
        self.groups = np.resize(np.arange(runs), (count, -(-runs // count)))
        self.problems = [
            jax.device_put(problem._replace(hyper=h)) for h in self._split(problem.hyper)
        ]

    def seek(self, span: Span, seed: Array) -> None:
        self.pieces = self._endless(seed, int(span.epoch))
        self.rest: Block | None = None
        collections.deque(self._take(span.offset), 0)

    def advance(self, states: RunState, period: Period) -> TrainState:
        parts = self._parts(period.first, period.length)
        if len(self.groups) == 1:
            return fold(lambda train, part: self._steps(0, train, part), states.train, parts)

        trains, turns = self._split(states.train), [threading.Lock() for _ in self.groups]

        def jobs() -> Iterator[tuple[int, _Part]]:
            for part in parts:
                for group, turn in enumerate(turns):
                    turn.acquire()  # held until the group is through this part
                    yield group, part

        def work(job: tuple[int, _Part]) -> None:
            group, part = job
            try:
                trains[group] = jax.block_until_ready(self._steps(group, trains[group], part))
            finally:
                turns[group].release()

        with read_ahead(work, jobs()) as done:
            collections.deque(done, 0)
        return jax.tree.map(lambda *groups: np.concatenate(groups)[: self.runs], *trains)

    def _steps(self, group: int, train: TrainState, part: _Part) -> TrainState:
        return batch_steps(train, *part, self.problems[group], self.config)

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

    def _take(self, count: Any) -> Iterator[Block]:
        """The next ``count`` batches. Only the last batch of a piece may be short."""
        while count > 0:
            piece, end = self.rest or next(self.pieces), count * self.size
            self.rest = piece.at(slice(end, None)) if end < len(piece.w) else None
            yield piece.at(slice(end))
            count = count + len(piece.w) // -self.size

    def _parts(self, first: Array, count: Array) -> Iterator[_Part]:
        for piece in self._take(count):
            used = -(-len(piece.w) // self.size)
            table = self.schedules.table(first, self.steps, used)
            source = (
                packed_batches(piece, self.model, self.steps, self.size)
                if self.sparse
                else padded(piece, self.steps * self.size)
            )
            yield source, Period(first, xp.asarray(used), table)
            first = first + used

    def _split(self, tree: T) -> list[T]:
        return [jax.tree.map(operator.itemgetter(i), tree) for i in self.groups]
