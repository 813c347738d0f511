"""Descent from start to end: in compiled chunks of epochs, or on the host block by block."""

import dataclasses
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from gramian._core import limits
from gramian._core.backend import backend, compiled, run, xp
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._data.block_rows import BlockRows
from gramian._data.host import HostRows
from gramian._solvers.descent.certificate import certify, is_global
from gramian._solvers.descent.feed import Feed
from gramian._solvers.descent.models import PyTree
from gramian._solvers.descent.objective import Objectives
from gramian._solvers.descent.optimizer import TrainState, first_states, scored
from gramian._solvers.descent.order import counted_first, orders, take
from gramian._solvers.descent.outcome import Saved, fields_of, first_thetas, resumed, with_saved
from gramian._solvers.descent.problem import Certificate, Config, DescentProblem
from gramian._solvers.descent.schedules import Schedules
from gramian._solvers.descent.state import (
    RunState,
    Snapshot,
    begin,
    is_live,
    needs_bound,
    settle,
    snapshots_at,
)
from gramian._solvers.descent.steps import batch_steps, full_step

#: The runs' parameters, their saved state, and their seed.
Start: TypeAlias = tuple[PyTree, Saved | None, Array]


def descend_all(
    problem: DescentProblem,
    data: Objectives,
    rows: Rows,
    starts: Start,
    schedules: Schedules,
    config: Config,
    epochs: int,
) -> dict[str, PyTree]:
    """``fields_of`` the runs. Leaves have the seeds first, here as in ``starts``."""
    batches = _resident(rows) if config.batch_size else None
    if config.traced:
        first = 0 if starts[1] is None else starts[1].checkpoint.updates.max()
        table = schedules.whole(first, config.steps_per_epoch(rows.n_rows), epochs)
        return run(_traced, problem, data, rows, table, starts, config=config, epochs=epochs)
    data = Objectives(*map(_resident, data))
    # A bound costs passes over the rows, so it waits until a run comes near the minimum.
    problem = with_enough(
        problem, np.full(len(problem.hyper.rate), np.nan if is_global(problem) else np.inf)
    )
    if config.batch_size is None and (isinstance(data.train, HostRows) or config.mesh):
        data = _searchable(data, jax.tree.map(lambda a: a[0, 0], starts[0]), problem, config)
    kind = _ByBlock if any(isinstance(part, HostRows) for part in (*data, batches)) else _ByChunk
    try:
        return backend.map(kind(problem, data, config, epochs, rows, schedules).run, starts)
    except jax.errors.JaxRuntimeError:
        if not config.fused:
            raise
    # Which loops XLA can compile whole depends on its version and on the shapes.
    config = dataclasses.replace(config, fused=False)
    return backend.map(kind(problem, data, config, epochs, rows, schedules).run, starts)


def with_enough(problem: DescentProblem, enough: ArrayLike) -> DescentProblem:
    return problem._replace(stopping=problem.stopping._replace(enough=enough))


def _resident(source: Any) -> Any:
    """Few host rows as one block that a kernel can take; anything else as it is."""
    if isinstance(source, HostRows) and source.n_rows is not None:
        few = source.n_rows <= min(limits.RESIDENT_ROWS, source.block_size)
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


@dataclasses.dataclass
class _Loop:
    """For JAX input, which takes all epochs in one chunk from one table of multipliers."""

    problem: DescentProblem
    data: Objectives
    config: Config
    epochs: int
    rows: Any
    schedules: Any
    proof: Certificate | None = None

    def __post_init__(self) -> None:
        self.chunk = max(self.epochs, 1)

    def evaluated(self, train: TrainState, seed: Array) -> Snapshot:
        return snapshots_at(train, self.data, self.problem, self.config)

    def advance(self, states: RunState, seed: Array, wanted: int) -> tuple[RunState, Snapshot]:
        """The states after up to ``wanted`` epochs, and the history of those."""
        block = counted_first(self.rows.whole()) if self.config.batch_size else None
        given = self.data, block, self.schedules, seed, None, self.config, self.chunk
        return _run_epochs(states, self.problem, *given)[:2]

    def run(self, start: Start) -> dict[str, PyTree]:
        (params, saved, seed), problem = start, self.problem
        thetas = first_thetas(params, saved, problem.model)
        train = first_states(thetas, problem.hyper, self.config.optimizer)
        train = train if saved is None else with_saved(train, saved.checkpoint)
        states = begin(train, self.evaluated(train, seed), problem)
        if backend.host and not states.valid.all():
            raise ValueError(
                "the loss is not finite at the starting point: check init and the loss"
            )
        states = states if saved is None else resumed(states, saved)
        if saved is not None and states.best is not None:
            thetas = first_thetas(params, saved, problem.model, best=True)
            best = first_states(thetas, problem.hyper, self.config.optimizer)
            states = states._replace(best=self.evaluated(best, seed))

        before, parts, done = states.epoch, [self.record(states)], 0
        while done < self.epochs:
            if backend.host and needs_bound(states, self.problem.stopping):
                self.certify()
            if backend.host and not is_live(states, self.problem.stopping).any():
                break
            states, part = self.advance(states, seed, min(self.chunk, self.epochs - done))
            parts.append(part)
            done += len(part.objective)

        def joined(*stretches: Array) -> Array:
            whole = xp.concatenate(stretches)
            return whole[xp.minimum(xp.arange(self.epochs + 1), len(whole) - 1)].swapaxes(0, 1)

        return fields_of(
            before, states, jax.tree.map(joined, *parts), self.verdict(states), problem
        )

    def certify(self) -> Certificate:
        """Find the bound that serves all seeds, and from now on stop only within it."""
        self.proof = certify(self.data.train, self.rows, self.problem, None)
        self.problem = with_enough(self.problem, self.proof.enough)
        return self.proof

    def verdict(self, states: RunState) -> Certificate:
        near = states.last.optimality <= self.problem.stopping.tol
        if backend.host and not near.any():
            return Certificate(states.reference, states.reference, near)
        if not is_global(self.problem):
            return certify(self.data.train, self.rows, self.problem, states.last)
        return self.proof or self.certify()

    def record(self, states: RunState) -> Snapshot:
        return jax.tree.map(lambda leaf: leaf[None], states.last.recorded(self.config))


def _traced(
    problem: DescentProblem, data: Objectives, *rest: Any, config: Config, epochs: int
) -> Any:
    rows, table, starts = rest
    loop = _Loop(problem, data, config, epochs, rows, table)
    if is_global(problem):
        loop.certify()
    return backend.map(loop.run, starts, at_once=len(starts[2]) > 1)


class _ByChunk(_Loop):
    def __post_init__(self) -> None:
        block = counted_first(_resident(self.rows).whole()) if self.config.batch_size else None
        self.steps = 1 if block is None else self.config.steps_per_epoch(len(block.w))
        self.chunk = 256 if block is None else 32
        self.on_device = jax.device_put((self.data, block))

    def evaluated(self, train: TrainState, seed: Array) -> Snapshot:
        far = xp.full(len(self.problem.hyper.rate), np.inf)
        held_out = None if self.data.held_out is None else far
        onward = None if self.config.batch_size or scored(train) is train.theta else train.theta
        blank = Snapshot(train.theta, train.theta, far, far, held_out, onward)
        states = begin(train, blank, self.problem)
        return self.advance(states._replace(valid=far > 0), seed, 0)[0].last

    def advance(self, states: RunState, seed: Array, wanted: int) -> tuple[RunState, Snapshot]:
        (data, block), config, n = self.on_device, self.config, self.problem.model.n_rows
        used = wanted * config.steps_per_epoch(n)
        table = self.schedules.table(states.updates.max(), self.chunk * self.steps, used)
        if config.batch_size:
            epochs = states.epoch.max() + xp.arange(wanted or 1)
            found = orders(n, seed, epochs, self.steps * config.batch_size, config.shuffle)
            seed = xp.resize(found, (self.chunk, found.shape[1]))
        given = table, seed, xp.int32(wanted), config, self.chunk
        states, history, ran = jax.device_get(
            _run_epochs(states, self.problem, data, block, *given)
        )
        return states, jax.tree.map(lambda leaf: leaf[ran], history)


class _ByBlock(_Loop):
    def __post_init__(self) -> None:
        given = self.rows, self.problem, self.schedules, self.config
        self.chunk, self.feed = 1, Feed(*given) if self.config.batch_size else None

    def evaluated(self, train: TrainState, seed: Array) -> Snapshot:
        return jax.device_get(super().evaluated(train, seed))

    def advance(self, states: RunState, seed: Array, wanted: int) -> tuple[RunState, Snapshot]:
        table, given = self.schedules.table(states.updates.max(), 1, 1), (self.problem, self.config)
        data = None if isinstance(self.data.train, HostRows) else self.data.train
        train = (
            self.feed.epoch(states, seed) if self.feed else full_step(states, table, data, *given)
        )
        states = jax.device_get(
            settle(states, train, super().evaluated(train, seed), table, *given)
        )
        return states, self.record(states)


@compiled("config", "epochs")
def _run_epochs(
    states: RunState,
    problem: DescentProblem,
    data: Objectives,
    block: Block | None,
    table: Array,
    order: Array,
    wanted: Array | None,
    config: Config,
    epochs: int,
) -> tuple[RunState, Snapshot, Array]:
    """Up to ``wanted`` of ``epochs`` epochs on batches of ``block``, their history, and which ran.

    With ``wanted`` 0 it evaluates the runs where they are, so that their start needs no kernel of
    its own. ``order`` is the seed, or the epochs' orders. ``table`` (S, epochs · steps) holds the
    schedules' multipliers from the first update on; one of (1, steps) serves every epoch.
    """
    n, steps = problem.model.n_rows, 1 if block is None else config.steps_per_epoch(len(block.w))

    def epoch(states: RunState, e: Array) -> RunState:
        multipliers = backend.window(table, e * config.steps_per_epoch(n), steps)

        def stepped() -> TrainState:
            if block is None or config.batch_size is None:
                return full_step(states, multipliers, data.train, problem, config)
            size = steps * config.batch_size
            now = states.epoch.max()
            rows = take(
                block, order[e] if order.ndim else orders(n, order, now, size, config.shuffle)
            )
            rows = rows._replace(w=xp.where(xp.arange(size) < n, rows.w, 0))
            return batch_steps(
                states.train, rows, multipliers, states.updates.max(), problem, config
            )

        train = stepped() if wanted is None else lax.cond(wanted > 0, stepped, lambda: states.train)
        reached = snapshots_at(train, data, problem, config)
        return settle(states, train, reached, multipliers, problem, config)

    def unless_done(states: RunState, e: Array) -> tuple[RunState, tuple[Snapshot, Array]]:
        going = is_live(states, problem.stopping).any()
        if wanted is not None:
            going &= ((e < wanted) | (e == 0)) & ~needs_bound(states, problem.stopping)
        after = backend.cond(going, lambda: epoch(states, e), lambda: states)
        return after, (after.last.recorded(config), going)

    states, (history, ran) = backend.scan(unless_done, states, xp.arange(epochs))
    return states, history, ran
