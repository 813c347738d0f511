"""Where each run stands: its objective, how far it is from optimal, and whether it goes on."""

import dataclasses
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.rows import T
from gramian._core.status import verdict
from gramian._solvers.descent.models import Evaluation, PyTree
from gramian._solvers.descent.objective import Objectives, evaluate, measured
from gramian._solvers.descent.optimizer import (
    Hyperparameters,
    TrainState,
    is_scored_elsewhere,
    scored,
    within_bounds,
)
from gramian._solvers.descent.preconditioner import SketchedInverse
from gramian._solvers.descent.problem import Certificate, Config, DescentProblem, Period, Stopping
from gramian._solvers.descent.sketch import Sketch

#: A run freezes once its objective is this many times the reference. Momentum can overshoot
#: far and return, so the verdict at the end, ``WORSE``, is the stricter one.
LOST, WORSE = 1e10, 10


class Snapshot(NamedTuple):
    theta: PyTree
    #: Of the loss alone.
    gradient: PyTree
    objective: Array
    optimality: Array
    held_out: Array | None
    #: Where θ is not the optimiser's own iterate, the gradient at that one, for a full-batch step.
    onward: PyTree = None
    metrics: dict[str, Array] | None = None
    #: As the ``TrainState`` had them.
    reads: Array | None = None

    def recorded(self, config: Config) -> "Snapshot":
        """What the history keeps."""
        theta = self.theta if config.record_path else None
        return self._replace(theta=theta, gradient=None, optimality=None, onward=None)  # type: ignore[arg-type]


class Sketching(NamedTuple):
    """A run's preconditioner, and the θ and the objective at which its sketch is taken."""

    theta: PyTree
    objective: Array
    #: False until the first is.
    taken: Array
    sketch: Sketch
    inverse: SketchedInverse


class Guide(NamedTuple):
    """What variance reduction and preconditioning carry through an epoch, and on to the next."""

    #: The iterate at which the epoch opened.
    anchor: Snapshot
    #: Whether the next period opens an epoch.
    due: Array
    #: The automatic rate is its ``scale`` times a ``damping``, which falls on going uphill.
    damping: Array
    scale: Array
    sketching: Sketching | None = None


class RunState(NamedTuple):
    """Each leaf has the runs on its first axis."""

    train: TrainState
    last: Snapshot
    #: With early stopping, the iterate of least held-out loss, and the evaluations since it.
    best: Snapshot | None
    stale: Array
    #: These count from the first part of a continued run.
    epoch: Array
    offset: Array
    updates: Array
    #: The larger of the objective at the start and that of predicting the mean.
    reference: Array
    lost: Array
    #: Plain descent has just climbed, at a rate above the stability limit.
    unstable: Array
    valid: Array
    guide: Guide | None = None


def objective_at(theta: PyTree, loss: Array, hyper: Hyperparameters) -> Array:
    return loss if hyper.penalty is None else loss + hyper.penalty.value(theta.coef)


def snapshots_at(
    train: TrainState, data: Objectives, problem: DescentProblem, config: Config
) -> Snapshot:
    apart = is_scored_elsewhere(train)
    thetas = within_bounds(scored(train), problem.hyper) if apart else train.theta
    judged = mean = evaluate(data.train, thetas, problem, config)
    snapshot = snapshot_of(thetas, mean, problem)._replace(reads=train.reads)
    if data.held_out is not None:
        loss_only = dataclasses.replace(config, evaluates="loss")
        judged = evaluate(data.held_out, thetas, problem, loss_only)
        snapshot = snapshot._replace(held_out=judged.loss)
    metrics = (
        judged.metrics if data.watched is None else measured(thetas, problem.model, *data.watched)
    )
    snapshot = snapshot._replace(metrics=jax.device_get(metrics) if backend.host else metrics)
    if not config.goes_onward(train):
        return snapshot
    return snapshot._replace(onward=evaluate(data.train, train.theta, problem, config).gradient)


def snapshot_of(thetas: PyTree, train: Evaluation, problem: DescentProblem) -> Snapshot:
    model, seen = backend.stop_gradient((problem.model, (thetas, train, problem.hyper.penalty)))
    objective = objective_at(thetas, train.loss, problem.hyper)
    far = train.gradient is None
    optimality = xp.full_like(objective, xp.inf) if far else model.optimality(*seen)
    return Snapshot(thetas, train.gradient, objective, optimality, None)


def begin(train: TrainState, first: Snapshot, problem: DescentProblem) -> RunState:
    model, hyper, count = problem.model, problem.hyper, len(first.objective)
    valid = (hyper.rate >= 0) & model.in_range & (problem.stopping.tol > 0)
    finite = hyper._replace(penalty=hyper.penalty and hyper.penalty._replace(bounds=None))
    for leaf in jax.tree.leaves((first.objective, first.held_out, finite)):
        valid = valid & xp.isfinite(leaf).reshape(count, -1).all(1)
    return RunState(
        train=train,
        last=first,
        best=None if problem.stopping.patience is None else first,
        stale=xp.zeros(count, xp.int32),
        epoch=xp.zeros(count, xp.int32),
        offset=xp.zeros(count, int),
        updates=xp.zeros(count, int),
        reference=backend.stop_gradient(xp.maximum(xp.abs(first.objective), model.null_loss)),
        lost=xp.zeros(count, bool),
        unstable=xp.zeros(count, bool),
        valid=valid & xp.isfinite(model.mean_weight),
    )


def settle(
    state: RunState,
    train: TrainState,
    reached: Snapshot,
    period: Period,
    problem: DescentProblem,
    config: Config,
) -> RunState:
    """The runs at the end of a period. A stopped run stays put."""
    model, hyper = problem.model, problem.hyper
    live, finite = is_live(state, problem.stopping), xp.isfinite(reached.objective)
    train, last = choose(live & finite, (train, reached), (state.train, state.last))
    taken, steps = live * period.length, config.steps_per_epoch(model.n_rows)
    epochs, offset = (
        (taken, state.offset)
        if config.batch_size is None
        else xp.divmod(state.offset + taken, steps)
    )
    state = state._replace(
        epoch=state.epoch + epochs.astype(state.epoch.dtype),
        offset=offset,
        updates=state.updates + taken,
        lost=state.lost | (live & is_lost(reached, state.reference)),
    )
    if config.optimizer.is_plain(hyper) and config.batch_size is None and model.quadratic:
        climbed = reached.objective > state.last.objective + 1e-6 * state.reference
        above = hyper.rate * period.multipliers[hyper.schedule, 0] > 2 / model.max_curvature
        state = state._replace(unstable=xp.where(live, climbed & above, state.unstable))
    if state.best is not None:
        better = live & xp.less(reached.held_out, state.best.held_out)  # type: ignore[arg-type]
        stale = xp.where(better, 0, state.stale + live)
        state = state._replace(best=choose(better, reached, state.best), stale=stale)
    return state._replace(train=train, last=last)


def is_lost(reached: Snapshot, reference: Array) -> Array:
    return ~(xp.isfinite(reached.objective) & (reached.objective <= LOST * reference))


def is_converged(reached: Snapshot, stopping: Stopping) -> Array:
    small = stopping.at_tol & (reached.optimality <= stopping.tol)
    return small & (reached.objective <= stopping.enough)


def is_live(state: RunState, stopping: Stopping) -> Array:
    stopped = state.lost | is_converged(state.last, stopping) | out_of_patience(state, stopping)
    return state.valid & ~stopped


def needs_bound(state: RunState, stopping: Stopping) -> Array:
    """Whether a run would stop here if it had its certificate."""
    small = stopping.at_tol & (state.last.optimality <= stopping.tol)
    return (small & xp.isnan(stopping.enough)).any()


def out_of_patience(state: RunState, stopping: Stopping) -> Array:
    patience = stopping.patience
    return xp.zeros_like(state.lost) if patience is None else state.stale >= patience


def status_of(state: RunState, stopping: Stopping, proof: Certificate) -> Array:
    worse = state.last.objective > WORSE * state.reference
    minimal = (state.last.optimality <= stopping.tol) & (state.last.objective <= proof.enough)
    return verdict(
        rank_deficient=minimal & ~proof.unique,
        not_converged=~minimal & ~out_of_patience(state, stopping),
        diverged=state.lost | state.unstable | worse,
        nonfinite_input=~state.valid,
    )


def choose(condition: Array, new: T, old: T) -> T:
    """``condition`` is one value, or one for each entry of the leaves' first axis."""
    if backend.host and condition.all():
        return new

    def pick(a: Array, b: Array) -> Array:
        shape = condition.shape + (1,) * (a.ndim - condition.ndim)
        return _space_of(a).where(condition.reshape(shape), a, b)

    return jax.tree.map(pick, new, old)


def joined_runs(trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: _space_of(leaves[0]).concatenate(leaves), *trees)


def _space_of(leaf: Array) -> ModuleType:
    """An optimiser's random keys stay JAX arrays on the host too."""
    return np if backend.host and isinstance(leaf, np.ndarray) else jnp
