"""Examples that are read from a source of batches in every epoch."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import compiled, xp
from gramian._core.frozen import PyTree
from gramian._core.rows import Rows, T
from gramian._solvers.descent.examples import Batch, ExampleBatches, Examples, length_of
from gramian._solvers.descent.loops import HostLoop
from gramian._solvers.descent.optimizer import TrainState
from gramian._solvers.descent.order import Dealer
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.state import RunState, Snapshot, settle
from gramian._solvers.descent.steps import batch_steps


def _take(data: PyTree, index: np.ndarray | slice) -> PyTree:
    return jax.tree.map(operator.itemgetter(index), data)


def joined_examples(parts: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


_DEALER = Dealer(length_of, _take, joined_examples)


class ExampleStream(Rows):
    """``read`` gives the batches anew, as pytrees of NumPy arrays. A first pass counts them."""

    n_rows: int

    def __init__(self, read: Callable[[], Iterable[PyTree]]) -> None:
        self.read, self.n_rows, self.sample = read, 0, None
        for batch in read():
            self.sample = self.sample if self.n_rows else batch
            self.n_rows += length_of(batch)
        self.width = sum(np.size(a[0]) for a in jax.tree.leaves(self.sample)) or 1

    def _checked(self) -> Iterator[PyTree]:
        count = 0
        for batch in self.read():
            count += length_of(batch)
            if count <= self.n_rows:
                yield batch
        if count != self.n_rows:
            raise ValueError(f"the batches held {self.n_rows:,} rows, and now hold {count:,}")

    def pieces(self, size: int) -> Iterator[PyTree]:
        return _DEALER.dealt(self._checked(), size, size, None)

    def batches(self, seed: Array, first: int, config: Config) -> Iterator[PyTree]:
        """Those of each epoch from the ``first`` on."""
        size = config.batch_size or 1
        room = max(config.shuffle_buffer or limits.SHUFFLE_BUFFER // self.width, size)
        for epoch in itertools.count(first):
            drawn = (seed, epoch) if config.shuffle else None
            yield from _DEALER.dealt(self._checked(), size, room if drawn else size, drawn)

    def total(self, of_block: Callable[..., T], *args: object) -> T:
        totals = None
        for data in self.pieces(limits.EVALUATED_ROWS):
            found = jax.device_get(of_block(Batch(data, None, np.float32(length_of(data))), *args))
            totals = found if totals is None else jax.tree.map(np.add, totals, found)
        assert totals is not None
        return totals


class StreamLoop(HostLoop):
    """Each seed reads the source for its own batches, and a kernel takes a few steps of all."""

    rows: ExampleStream

    def seek(self, seed: Array, done: int) -> None:
        epoch, offset = self.position(done)
        each = (self.rows.batches(own, epoch, self.config) for own in seed)
        self.steps = itertools.islice(zip(*each, strict=True), offset, None)

    def stretch(self, states: RunState, seed: Array, done: int) -> tuple[RunState, Snapshot]:
        span, config, size = self.span, self.config, self.config.batch_size or 1
        first, length = map(int, span.part(done))
        most = min(limits.FEED_CELLS // (len(seed) * size * self.rows.width) or 1, int(span.period))
        train = states.train
        for at in range(first, first + length, most):
            steps = list(itertools.islice(self.steps, min(most, first + length - at)))
            batches = [batch for step in steps for batch in step]
            # Every call has the same shapes, so that one kernel serves.
            counts = np.resize(list(map(length_of, batches)), most * len(seed))
            order = (np.cumsum(counts) - counts)[:, None] + np.arange(size)
            real = np.arange(size) < counts[:, None]
            data = _take(
                joined_examples(batches), np.arange(order.size) % sum(counts[: len(batches)])
            )
            slots = xp.where(real, order, -1).astype(np.int32).reshape(most, -1, size)
            table = self.schedules.table(at, most, len(steps))
            part = Period(xp.asarray(at), xp.asarray(len(steps)), table, slots)
            given = Examples(data=data), part, seed, self.problem, config, self.rows.n_rows
            train = _stepped(jax.block_until_ready(train), *given)
        train = jax.device_get(train)
        period = Period(xp.asarray(first), xp.asarray(length), table)
        states = settle(states, train, self.evaluated(train, seed), period, self.problem, config)
        self.report(1 / self.periods)
        return states, jax.tree.map(lambda leaf: leaf[None], states.last.recorded(config))


@compiled("config", "n_rows", quick=False)
def _stepped(
    train: TrainState,
    rows: Examples,
    period: Period,
    seed: Array,
    problem: DescentProblem,
    config: Config,
    n_rows: int,
) -> TrainState:
    assert period.order is not None
    batches = ExampleBatches.of(rows, period.order, seed, period.first, n_rows)
    return batch_steps(train, batches, period, problem, config)
