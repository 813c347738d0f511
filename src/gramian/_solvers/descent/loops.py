"""Runs from their start to their end: traced whole, in compiled chunks, or block by block."""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import TypeAlias

import jax
import numpy as np
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.backend.eager import stacked
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._data.blocks import on_cpu
from gramian._data.host import HostRows
from gramian._solvers.descent.certificate import certify, is_global
from gramian._solvers.descent.examples import Examples
from gramian._solvers.descent.feed import Feed
from gramian._solvers.descent.guide import closed, opened, with_guide
from gramian._solvers.descent.journal import Journal
from gramian._solvers.descent.models import LinearModel, PyTree
from gramian._solvers.descent.objective import Objectives, evaluate
from gramian._solvers.descent.optimizer import TrainState, scored
from gramian._solvers.descent.order import batch_order, counted_first
from gramian._solvers.descent.outcome import Outcome, Saved, first_train, outcome_of, resumed
from gramian._solvers.descent.parts import trained_part
from gramian._solvers.descent.periods import Source, one_period, run_network_periods, run_periods
from gramian._solvers.descent.problem import Certificate, Config, DescentProblem, Period, Span
from gramian._solvers.descent.schedules import Schedules
from gramian._solvers.descent.state import (
    RunState,
    Snapshot,
    begin,
    is_live,
    joined_runs,
    needs_bound,
    settle,
    snapshot_of,
    snapshots_at,
)
from gramian._solvers.descent.steps import full_step

#: The runs' parameters, their saved state, and their seed, or one for each equal part of them.
Start: TypeAlias = tuple[PyTree, Saved | None, Array]


@dataclasses.dataclass
class Loop:
    problem: DescentProblem
    data: Objectives
    rows: Rows
    span: Span
    config: Config
    #: How many periods there are, and which of their ends the history keeps.
    periods: int
    kept: Array

    proof: Certificate | None = dataclasses.field(default=None, init=False)

    def evaluated(self, train: TrainState, seed: Array) -> Snapshot:
        return snapshots_at(train, self.data, self.problem, self.config)

    def completed(self, end: Snapshot) -> Snapshot:
        """With the gradient that its evaluation left out."""
        config = dataclasses.replace(self.config, evaluates="gradient")
        mean = evaluate(self.data.train, end.theta, self.problem, config)
        whole = snapshot_of(end.theta, mean, self.problem)
        return end._replace(gradient=whole.gradient, optimality=whole.optimality)

    def advance(self, states: RunState, seed: Array) -> tuple[RunState, list[Snapshot]]:
        """The last states, and the history of each stretch of periods that was needed."""
        raise NotImplementedError

    def run(self, start: Start) -> Outcome:
        (params, saved, seed), problem, config = start, self.problem, self.config
        train = first_train(params, saved, problem, config)
        train = jax.device_get(train) if backend.host else train
        first = begin(train, self.evaluated(train, seed), problem)
        if backend.host and not first.valid.all():
            raise ValueError(
                "the loss is not finite at the starting point: check init and the loss"
            )
        first = with_guide(first, problem, config)

        def at(leaves: tuple[Values, ...]) -> Snapshot:
            there = first_train(params, saved, problem, config, leaves)
            return self.evaluated(jax.device_get(there) if backend.host else there, seed)

        first = first if saved is None else resumed(first, saved, problem.model, at)
        states, parts = self.advance(first, seed)
        if config.evaluates == "loss":
            chosen = states.best and self.completed(states.best)
            states = states._replace(last=self.completed(states.last), best=chosen)

        def joined(start: Array, *stretches: Array) -> Array:
            whole = xp.concatenate([start[None], *stretches])
            return whole[xp.minimum(self.kept, len(whole) - 1)].swapaxes(0, 1)

        history = jax.tree.map(joined, first.last.recorded(config), *parts)
        marks = self.span.before(self.kept) if config.logarithmic else None
        return outcome_of(first, states, history, marks, self.verdict(states), problem, config)

    def source(self, rows: Rows) -> tuple[Source, int]:
        """What batches are taken from, and the most updates that a period can have."""
        if self.config.batch_size is None:
            return None, 1
        source = rows if isinstance(rows, Examples) else counted_first(rows.whole())
        return source, self.config.period or self.config.steps_per_epoch(rows.n_rows or 0)

    def period(self, number: Array, steps: int, seed: Array, multipliers: Array) -> Period:
        """For one ``number``, or a vector of them."""
        span, n = self.span, self.problem.model.n_rows
        done, order = xp.asarray(span.before(number)), None
        if self.config.batch_size:
            slots = span.offset + done[..., None] + xp.arange(steps)
            of_seed = functools.partial(
                batch_order, xp.asarray(span.epoch), slots, n, config=self.config
            )
            order = (
                xp.moveaxis(backend.map(of_seed, seed, at_once=True), 0, -2)
                if seed.ndim
                else of_seed(seed)
            )
        return Period(*span.part(number), multipliers, order)

    def certify(self) -> Certificate:
        """Find the bound that serves all seeds, and from now on stop only within it."""
        self.proof = certify(self.data.train, self.rows, self.problem, None)
        enough, guidance = self.proof.enough, self.config.guidance
        # Where there is no minimum to come near, steps that are ours end at a small gradient.
        endless = xp.isneginf(enough) & bool(guidance and guidance.automatic)
        self.stop_within(xp.where(endless, xp.inf, enough))
        return self.proof

    def stop_within(self, enough: Array) -> None:
        self.problem = self.problem._replace(stopping=self.problem.stopping._replace(enough=enough))

    def verdict(self, states: RunState) -> Certificate:
        near = states.last.optimality <= self.problem.stopping.tol
        if backend.host and not near.any():
            return Certificate(states.reference, states.reference, near)
        if not is_global(self.problem):
            return certify(self.data.train, self.rows, self.problem, states.last)
        return self.proof or self.certify()


@dataclasses.dataclass
class TracedLoop(Loop):
    """``table`` has the multipliers of all updates, or of one period if they are constant."""

    table: Array

    def __post_init__(self) -> None:
        if is_global(self.problem):
            self.certify()

    def advance(self, states: RunState, seed: Array) -> tuple[RunState, list[Snapshot]]:
        source, steps = self.source(self.rows)

        def step(states: RunState, number: Array) -> tuple[RunState, Snapshot]:
            def advanced() -> RunState:
                multipliers = backend.window(self.table, self.span.before(number), steps)
                period = self.period(number, steps, seed, multipliers)
                return one_period(
                    states, period, self.data, source, seed, self.problem, self.config
                )

            going = is_live(states, self.problem.stopping).any() & (self.span.part(number)[1] > 0)
            after = backend.cond(going, advanced, lambda: states)
            return after, after.last.recorded(self.config)

        states, history = backend.scan(step, states, xp.arange(self.periods))
        return states, [history]


@dataclasses.dataclass
class HostLoop(Loop):
    schedules: Schedules
    #: It is told each further share of one seed's periods that is done.
    report: Callable[[float], None]
    journal: Journal

    def __post_init__(self) -> None:
        # A bound costs passes over the rows, so it waits until a run comes near the minimum.
        unknown = np.nan if is_global(self.problem) else np.inf
        self.stop_within(xp.full_like(self.problem.hyper.rate, unknown))

    def stretch(self, states: RunState, seed: Array, done: int) -> tuple[RunState, Snapshot]:
        """The states after one or more periods from number ``done`` on, and their history."""
        raise NotImplementedError

    def seek(self, seed: Array, done: int) -> None:
        """Make ready to read the batches of period number ``done``."""

    def position(self, done: int) -> tuple[int, int]:
        """The epoch in which that period begins, and the batches of it that lie before."""
        steps = int(self.config.steps_per_epoch(self.problem.model.n_rows))
        epochs, offset = divmod(int(self.span.offset + self.span.before(done)), steps)
        return int(self.span.epoch) + epochs, offset

    def advance(self, states: RunState, seed: Array) -> tuple[RunState, list[Snapshot]]:
        name = int(seed.ravel()[0])
        states, parts = self.journal.recall(name, states, states.last.recorded(self.config))
        done = sum(len(part.objective) for part in parts)
        if done:
            self.report(done / self.periods)
        self.seek(seed, done)
        while done < self.periods:
            if needs_bound(states, self.problem.stopping):
                self.certify()
            if not is_live(states, self.problem.stopping).any():
                break
            states, part = self.stretch(states, seed, done)
            parts.append(part)
            done += len(part.objective)
            self.journal.note(name, states, parts)
        self.report(1 - done / self.periods if self.periods else 1)
        return states, parts


@dataclasses.dataclass
class ChunkLoop(HostLoop):
    """With all its data on the device. ``batched`` is ``rows`` as they are held there."""

    batched: Rows
    #: Those that the kernel takes at once.
    seeds: int

    def __post_init__(self) -> None:
        super().__post_init__()
        source, self.steps = self.source(self.batched)
        rows = self.steps * (self.config.batch_size or 1) * self.seeds
        self.chunk = 256 if source is None else min(max(limits.CHUNK_ROWS // rows, 1), 32)
        self.on_device, self.source_on_device = jax.device_put((self.data, source))

    def evaluated(self, train: TrainState, seed: Array) -> Snapshot:
        model, far = self.problem.model, xp.full_like(self.problem.hyper.rate, np.inf)
        blank = Snapshot(
            theta=train.theta,
            gradient=trained_part(train.theta) if model.with_gradient else None,
            objective=far,
            optimality=far,
            held_out=None if self.data.held_out is None else far,
            onward=train.theta if self.config.goes_onward(train) else None,
            reads=train.reads,
            metrics=dict.fromkeys(model.metric_names(), far) or None,
        )
        states = begin(train, blank, self.problem)._replace(valid=far > 0)
        states = with_guide(states, self.problem, self.config)
        still = self._periods(seed, 0, 1)._replace(length=xp.zeros(1, int))
        return self._run(states, seed, still)[0].last

    def stretch(self, states: RunState, seed: Array, done: int) -> tuple[RunState, Snapshot]:
        periods = self._periods(
            seed, done, min(self.journal.stretch(self.chunk), self.periods - done)
        )
        states, history = self._run(states, seed, periods)
        self.report(len(history.objective) / self.periods)
        return states, history

    def _periods(self, seed: Array, done: int, count: int) -> Period:
        span, steps = self.span, int(self.span.period)
        starts = span.before(done + xp.arange(count + 1))
        first, starts = span.first + starts[0], starts - starts[0]
        table = self.schedules.table(first, count * steps, int(starts[-1]))
        multipliers = sliding_window_view(table, steps, 1).swapaxes(0, 1)[starts[:-1]]
        return self.period(done + xp.arange(count), steps, seed, multipliers)

    def _run(self, states: RunState, seed: Array, periods: Period) -> tuple[RunState, Snapshot]:
        def padded(part: Array, steps_axis: int | None = None) -> Array:
            shape = [self.steps if i == steps_axis else n for i, n in enumerate(part.shape)]
            whole = xp.zeros((self.chunk, *shape[1:]), part.dtype)
            return backend.put(whole, tuple(map(slice, part.shape)), part, reuse=True)

        first, length, multipliers, order = periods
        order = None if order is None else padded(order, 1)
        periods = Period(padded(first), padded(length), padded(multipliers, 2), order)
        given = self.on_device, self.source_on_device, seed, self.problem, self.config
        kernel = run_network_periods if isinstance(self.rows, Examples) else run_periods
        found = kernel(jax.tree.map(_canonical, states), periods, xp.int32(len(first)), *given)
        ran, states, history = jax.device_get(found)
        return states, jax.tree.map(lambda leaf: leaf[:ran], history)


def _canonical(leaf: Array) -> Array:
    """In the dtype that a kernel would give back, so that its second call does not compile."""
    return (
        leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False)
        if isinstance(leaf, np.ndarray)
        else leaf
    )


class BlockLoop(HostLoop):
    """The host reads the rows for each evaluation, or for each period's batches."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.feed, self.ahead = None, 1
        if self.config.batch_size:
            assert isinstance(self.rows, HostRows)
            self.feed = Feed(self.rows, self.problem, self.schedules, self.config)
        # Where runs stop only by diverging, one pass over the rows evaluates several periods' ends.
        stopping, linear = self.problem.stopping, isinstance(self.problem.model, LinearModel)
        watched = stopping.at_tol or stopping.patience is not None or self.data.watched is not None
        watched = watched or self.config.guidance is not None
        if self.feed and linear and not watched and not self.journal.keeps and on_cpu():
            cells = len(self.problem.hyper.rate) * self.rows.n_features * self.rows.n_responses
            self.ahead = min(limits.FEED_CELLS // (cells + 1) or 1, limits.EVALUATED_PERIODS)

    def evaluated(self, train: TrainState, seed: Array) -> Snapshot:
        """Runs that start from one point are evaluated once."""
        own = jax.tree.leaves((scored(train), train.theta, self.problem.hyper.penalty))
        if not isinstance(self.problem.model, LinearModel) or any((a != a[0]).any() for a in own):
            return super().evaluated(train, seed)
        reads, meanwhile = train.reads, self.feed.compiling if self.feed else contextlib.nullcontext
        first, hyper = jax.tree.map(lambda leaf: leaf[:1], (train, self.problem.hyper))
        with meanwhile(train):
            one = snapshots_at(first, self.data, self.problem._replace(hyper=hyper), self.config)
        return jax.tree.map(
            lambda leaf: leaf.repeat(len(self.problem.hyper.rate), 0), one
        )._replace(reads=reads)

    def seek(self, seed: Array, done: int) -> None:
        if self.feed and done < self.periods:
            self.feed.seek(seed, *self.position(done))

    def stretch(self, states: RunState, seed: Array, done: int) -> tuple[RunState, Snapshot]:
        span, problem, config = self.span, self.problem, self.config
        periods = []
        for first, length in map(span.part, range(done, min(done + self.ahead, self.periods))):
            periods.append(Period(first, length, self.schedules.table(first, 1, 1)))
        passed = functools.partial(self.report, 1 / self.periods)
        rows = self.rows if self.feed else None
        states, steered = opened(states, periods[0], self.data.train, rows, problem, config)
        if self.feed is None:
            passed()
            data = None if isinstance(self.data.train, HostRows) else self.data.train
            trains = [jax.device_get(full_step(states, periods[0], data, steered, config))]
        else:
            self.feed.pose(steered)
            trains = self.feed.advance(states.train, periods, passed)

        runs, sets = len(problem.hyper.rate), len(trains)
        repeated = problem._replace(hyper=joined_runs([problem.hyper] * sets))
        together = dataclasses.replace(config, sets=sets)
        ends, history = snapshots_at(joined_runs(trains), self.data, repeated, together), []
        for i, (train, period) in enumerate(zip(trains, periods, strict=True)):
            reached = jax.tree.map(operator.itemgetter(slice(i * runs, (i + 1) * runs)), ends)
            given = period, problem, config
            states = settle(*closed(states, train, reached, *given), *given)
            history.append(states.last.recorded(config))
        return states, stacked(history)
