"""The budget of a group of runs that share a kernel, and the loop that takes them through it."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, overload

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, run, xp
from gramian._core.rows import Rows, T
from gramian._data.block_rows import BlockRows
from gramian._data.checks import is_zero
from gramian._data.host import HostRows
from gramian._solvers.descent.example_stream import ExampleStream, StreamLoop
from gramian._solvers.descent.examples import Examples
from gramian._solvers.descent.guide import first_probes
from gramian._solvers.descent.journal import Journal
from gramian._solvers.descent.loops import BlockLoop, ChunkLoop, Start, TracedLoop
from gramian._solvers.descent.models import LinearModel, PyTree
from gramian._solvers.descent.objective import Objectives
from gramian._solvers.descent.on_moments import MomentLoop, is_affine
from gramian._solvers.descent.outcome import Outcome, Saved
from gramian._solvers.descent.problem import Averaging, Config, Count, DescentProblem, Span
from gramian._solvers.descent.schedules import Schedules


class Budget(NamedTuple):
    """The most ``epochs`` or ``updates``, and the updates between entries of the history."""

    epochs: int | None
    updates: int | None
    every: int | None
    #: The share of the updates that is averaged, where that is the last of them, and the decay.
    average: tuple[float | None, float] | None
    #: The entries for each tenfold of updates, where they are spaced by the logarithm.
    per_decade: int | None = None

    @overload
    def total(self, steps: int) -> int: ...
    @overload
    def total(self, steps: Array) -> Count: ...
    def total(self, steps: Count) -> Count:
        """The updates, where an epoch has this many."""
        return (self.updates or 0) if self.epochs is None else self.epochs * steps

    def entries(self, steps: int) -> int:
        """Those of the history, after the start."""
        if self.per_decade:
            return len(self._logarithmic(steps)) - 1
        return -(-self.total(steps) // (self.every or steps))

    def marks(self, steps: Count, most: int) -> Array:
        """The updates at each entry, where an epoch has ``steps``, and ``most`` at most."""
        even = xp.arange(self.entries(most) + 1) * (self.every or steps)
        return xp.minimum(self._logarithmic(most) if self.per_decade else even, self.total(steps))

    def _logarithmic(self, steps: int) -> np.ndarray:
        total, each = self.total(steps), self.per_decade or 1
        rising = np.rint(10 ** np.arange(0, np.log10(max(total, 1)), 1 / each))
        return np.unique(np.append(rising, [0, total])).astype(int)


def descend_all(
    problem: DescentProblem,
    data: Objectives,
    rows: Rows,
    starts: Start,
    schedules: Schedules,
    config: Config,
    budget: Budget,
    report: Callable[[float], None],
    journal: Journal,
) -> Outcome:
    """Leaves have the seeds first, here as in ``starts``."""
    params, saved, seeds = starts
    if isinstance(rows, Examples | ExampleStream) and seeds.ndim == 1:
        # A network's steps are many small operations, so one kernel takes all its seeds.
        count, runs = len(seeds), len(problem.hyper.rate)
        problem, (params, saved) = run(_seeds_as_runs, problem, (params, saved), count=count)
        rest = schedules, config, budget, lambda share: report(share * count), journal
        fields = descend_all(problem, data, rows, (params, saved, seeds[None]), *rest)
        return run(_by_seed, fields, shape=(count, runs))
    steps = config.steps_per_epoch(problem.model.n_rows)
    # Which traced rows have no weight is not known, and shapes must be.
    most = config.steps_per_epoch(rows.n_rows or 0) if config.traced else int(steps)
    if config.traced and budget.epochs is None:
        budget = budget._replace(every=budget.every or most)
    config = dataclasses.replace(config, period=budget.every, logarithmic=bool(budget.per_decade))
    span, periods, kept = _periods(budget, saved, steps, most, config)
    if config.guidance and (rank := config.guidance.rank):
        probes = run(first_probes, data.train, problem.model, rank=rank)
        problem = problem._replace(probes=probes)
    schedules = schedules.stretched(span.first + span.total)
    if budget.average is not None:
        tail, decay = budget.average
        start = -1 if tail is None else schedules.tail_start(span.first, tail)
        problem = problem._replace(averaging=Averaging(start, decay))

    # With tol=0, the gradient on all rows only says how far the runs have come at the end.
    late = bool(config.batch_size) and config.guidance is None and is_zero(problem.stopping.at_tol)
    late = late and isinstance(problem.model, LinearModel) and isinstance(data.train, Rows)
    if config.traced:
        config = dataclasses.replace(config, evaluates="loss" if late else "all")
        table = schedules.whole(
            span.first, (budget.every or most) if config.batch_size else 1, periods
        )
        fixed = {"config": config, "periods": periods}
        return run(_traced, problem, data, rows, span, kept, table, starts, **fixed)
    data = data._replace(train=_resident(data.train), held_out=_resident(data.held_out))
    if config.batch_size is None and (isinstance(data.train, HostRows) or config.mesh):
        data = _searchable(data, jax.tree.map(lambda a: a[0, 0], starts[0]), problem, config)
    batched = _resident(rows) if config.batch_size else None
    on_host = any(isinstance(part, HostRows) for part in (*data, batched))
    config = dataclasses.replace(config, evaluates="loss" if late and on_host else "all")

    def attempt(config: Config) -> Outcome:
        given = (
            problem,
            data,
            rows,
            span,
            config,
            periods,
            kept,
            schedules,
            report,
            journal,
        )
        if isinstance(rows, ExampleStream):
            return backend.map(StreamLoop(*given).run, starts)
        if is_affine(problem, data, config):
            return backend.map(MomentLoop(*given).run, starts)
        loop = BlockLoop(*given) if on_host else ChunkLoop(*given, batched or rows, seeds[0].size)
        return backend.map(loop.run, starts)

    try:
        return attempt(config)
    except jax.errors.JaxRuntimeError:
        if not config.fused:
            raise
    # Which loops XLA can compile whole depends on its version and on the shapes.
    return attempt(dataclasses.replace(config, fused=False))


def _traced(
    problem: DescentProblem,
    data: Objectives,
    rows: Rows,
    span: Span,
    kept: Array,
    table: Array,
    starts: Start,
    config: Config,
    periods: int,
) -> Outcome:
    loop = TracedLoop(problem, data, rows, span, config, periods, kept, table)
    return backend.map(loop.run, starts, at_once=len(starts[2]) > 1)


def _seeds_as_runs(problem: DescentProblem, starts: T, count: int) -> tuple[DescentProblem, T]:
    hyper = jax.tree.map(lambda leaf: xp.concatenate([leaf] * count), problem.hyper)
    return problem._replace(hyper=hyper), _by_seed(starts, (1, len(hyper.rate)))


def _by_seed(tree: T, shape: tuple[int, int]) -> T:
    return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[2:]), tree)


def _periods(
    budget: Budget, saved: Saved | None, steps: Count, most: int, config: Config
) -> tuple[Span, int, Array]:
    """Their span and their number, and which of their ends the history keeps."""
    marks = budget.marks(steps, most)
    # Each full-batch update needs an evaluation.
    if config.batch_size is None:
        return Span(*_position(saved), budget.total(1), 1), budget.total(1), marks
    span = Span(*_position(saved), budget.total(steps), budget.every or steps)
    if not budget.per_decade and not (config.guidance and (budget.every or saved)):
        return span, len(marks) - 1, xp.arange(len(marks))
    # A snapshot is taken as each epoch ends, wherever the entries are.
    count, epoch = budget.total(most) // most + 1, most if budget.epochs is None else steps
    epochs = xp.clip(epoch * xp.arange(1, count + 1) - span.offset, 0, span.total)
    ends = (xp.unique if backend.host else xp.sort)(xp.concatenate([marks, epochs]))
    return span._replace(ends=ends), len(ends) - 1, xp.searchsorted(ends, marks)


def _position(saved: Saved | None) -> tuple[Count, Count, Count]:
    """The epoch, the offset and the updates of the run that has come furthest."""
    if saved is None:
        return 0, 0, 0
    then = saved.checkpoint
    latest, offset = (
        xp.argmax(then.updates),
        0 * then.updates if then.offset is None else then.offset,
    )
    return then.epoch.ravel()[latest], offset.ravel()[latest], then.updates.ravel()[latest]


def _resident(source: T) -> T | BlockRows:
    """Few host rows as one block that a kernel can take; anything else as it is."""
    if isinstance(source, HostRows) and source.n_rows is not None:
        few = source.n_rows <= min(limits.RESIDENT_ROWS, source.block_size) and not source.compact
        return BlockRows(block=next(source.blocks())) if few else source
    return source


def _searchable(
    data: Objectives, params: PyTree, problem: DescentProblem, config: Config
) -> Objectives:
    """With the training rows in one block, if the optimiser evaluates the loss within a step."""
    if config.optimizer.entrywise or not config.optimizer.needs_loss(params, problem.hyper):
        return data
    if config.mesh or not isinstance(data.train, HostRows) or data.train.n_rows is None:
        raise ValueError(
            "this optimizer evaluates the loss within a step, so it needs the rows in memory and "
            "on one device: pass arrays and no devices, or give a batch_size"
        )
    return data._replace(train=BlockRows(block=jax.device_put(data.train.whole())))
