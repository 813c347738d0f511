"""A run's ends: its starting point, what it reports, and what it keeps in order to continue."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import xp
from gramian._core.frozen import is_key, plain
from gramian._core.model import Params
from gramian._core.record import OptionalValues, Record, Values, optional, static
from gramian._solvers.descent.coordinates import Coordinates
from gramian._solvers.descent.models import Model, PyTree
from gramian._solvers.descent.optimizer import Optimizer, TrainState, first_states, line_searches
from gramian._solvers.descent.parts import arrays_of, in_parts
from gramian._solvers.descent.problem import Certificate, Config, DescentProblem
from gramian._solvers.descent.state import RunState, Snapshot, choose, out_of_patience, status_of


class Checkpoint(Record):
    """A run's state as plain arrays. The tuples hold the leaves of pytrees."""

    theta: tuple[Values, ...]
    best: tuple[Values, ...]
    opt_state: tuple[Values, ...]
    stale: Values
    epoch: Values
    updates: Values
    reference: Values
    #: The coordinates that ``theta`` and ``best`` are in.
    centre: Values
    scale: Values
    #: The batches of the epoch that have been taken.
    offset: OptionalValues = optional(default=None)
    average: tuple[Values, ...] | None = None
    mass: OptionalValues = optional(default=None)
    #: As a ``TrainState`` and a ``Guide`` have them. A ``damping`` of zero stands for no guide.
    reads: OptionalValues = optional(default=None)
    damping: OptionalValues = optional(default=None)
    anchor: tuple[Values, ...] | None = None
    sketched: tuple[Values, ...] | None = None
    #: The place of each leaf of ``opt_state``, after its optimiser's name and a slash if several.
    opt_names: tuple[str, ...] | None = static(default=None)
    #: If it holds several models in turn: each one's name, and its leaves of θ and ``opt_state``.
    models: tuple[tuple[str, int, int], ...] = static(default=())

    def of_model(self, name: str) -> "Checkpoint":
        names, *counts = zip(*self.models, strict=True)
        at = names.index(name)
        theta, state = (slice(sum(each[:at]), sum(each[: at + 1])) for each in counts)
        return self._replace(
            theta=self.theta[theta],
            best=self.best[theta],
            average=self.average and self.average[theta],
            opt_state=self.opt_state[state],
            opt_names=tuple(key[len(name) + 1 :] for key in (self.opt_names or ())[state]),
            models=(),
        )

    def of_optimizer(self, name: str) -> "Checkpoint":
        """With the state that goes by this ``owner_name`` alone."""
        if not name:
            return self
        named = dict(zip(self.opt_names or (), self.opt_state, strict=True))
        own = {
            key[len(name) + 1 :]: v for key, v in named.items() if key.rpartition("/")[0] == name
        }
        return self._replace(opt_state=tuple(own.values()), opt_names=tuple(own))


def owner_name(label: str | None, integers: Mapping[str, int]) -> str:
    """What the state of a run goes by, where runs differ in their optimiser or its integers."""
    return " ".join([*filter(None, [label]), *(f"{k}={v}" for k, v in sorted(integers.items()))])


class UpdateCounts(Record):
    """The updates before the ``first`` entry of a history, between two, and in an ``epoch``."""

    first: Values
    period: Values
    epoch: Values
    #: Those of an epoch. The first release did not keep them.
    rows: OptionalValues = optional(default=None)
    #: For each entry: the updates since the first, if not by ``period``, and any further batches.
    marks: OptionalValues = optional(default=None)
    reads: OptionalValues = optional(default=None)


class Outcome(NamedTuple):
    """What each run reports, as ``Descent`` describes it."""

    params: PyTree
    path: PyTree
    status: Array
    loss: Array
    optimality: Array
    excess: Array
    epochs_run: Array
    learning_rate: Array
    history: Array
    validation_loss: Array | None
    validation_history: Array | None
    stopped_early: Array | None
    metrics: PyTree
    metric_history: PyTree
    checkpoint: Checkpoint
    counts: UpdateCounts


class Saved(NamedTuple):
    """Where an earlier run stopped, and its objective there."""

    checkpoint: Checkpoint
    objective: Array


def first_train(
    params: PyTree,
    saved: Saved | None,
    problem: DescentProblem,
    config: Config,
    at: tuple[Values, ...] = (),
) -> TrainState:
    """The state at ``params``, or that of a checkpoint, or a new one ``at`` another θ of that."""
    z, then = problem.model.coordinates, saved and saved.checkpoint
    if then is None:
        theta = params if z is None else z.from_user(params)
    else:
        theta = _restored(at or then.theta, params, then, z)
    train = first_states(theta, problem.hyper, config.optimizer)
    if problem.averaging is not None:
        train = train._replace(average=(train.theta, xp.zeros_like(problem.hyper.rate)))
    if config.guidance or line_searches(train.opt_state):
        before = 0 if then is None or then.reads is None else then.reads
        train = train._replace(reads=xp.zeros(len(problem.hyper.rate), int) + before)
    if then is None or at:
        return train
    if train.average is not None and then.average is not None and then.mass is not None:
        train = train._replace(average=(_restored(then.average, params, then, z), then.mass))
    return _with_saved(train, then)


def _restored(
    leaves: tuple[Values, ...], like: PyTree, then: Checkpoint, now: Coordinates | None
) -> PyTree:
    """A checkpoint's θ in the coordinates of this run's data."""
    theta = in_parts(jax.tree.unflatten(jax.tree.structure(arrays_of(like)), leaves), like)
    if now is None:
        return theta
    # Written so that θ keeps every bit where the coordinates are the same.
    moved = (((now.centre - then.centre) / then.scale)[..., None] * theta.coef).sum(-2)
    ratio = xp.where(now.scale == then.scale, 1, now.scale / then.scale)
    return Params(theta.coef * ratio[..., None], theta.intercept + moved)


def _with_saved(train: TrainState, then: Checkpoint) -> TrainState:
    leaves, structure = jax.tree.flatten(train.opt_state)
    if [plain(leaf).size for leaf in leaves] != [leaf.size for leaf in then.opt_state]:
        raise ValueError(
            "init is a run of another optimizer, so it cannot be continued: "
            "pass init=result.params to start afresh from its parameters"
        )
    return train._replace(
        opt_state=jax.tree.unflatten(structure, map(_like, leaves, then.opt_state))
    )


def resumed(
    fresh: RunState, saved: Saved, model: Model, at: Callable[[tuple[Values, ...]], Snapshot]
) -> RunState:
    """``at`` evaluates the leaves of one of the checkpoint's θ."""
    then, objective = saved
    # A jump means other data or another loss, against which the old start proves no divergence.
    jumped = fresh.last.objective - objective > xp.abs(objective)
    guide = fresh.guide
    offset = fresh.offset if then.offset is None else xp.asarray(then.offset, fresh.offset.dtype)
    if guide is not None and then.anchor is not None and then.damping is not None:
        damping, due = xp.where(jumped, 1, then.damping), offset == 0
        kept = guide._replace(anchor=at(then.anchor), due=due, damping=damping)
        if (sketching := guide.sketching) is not None and then.sketched is not None:
            theta = _restored(then.sketched[:-1], sketching.theta, then, model.coordinates)
            kept = kept._replace(
                sketching=sketching._replace(theta=theta, objective=then.sketched[-1])
            )
        guide = choose(xp.greater(then.damping, 0), kept, guide)
    return fresh._replace(
        best=fresh.best and at(then.best),
        guide=guide,
        stale=then.stale,
        epoch=then.epoch,
        offset=offset,
        updates=xp.asarray(then.updates, fresh.updates.dtype),
        reference=xp.maximum(then.reference, xp.where(jumped, fresh.reference, 0)),
    )


def _like(leaf: Array, kept: Array) -> Array:
    if is_key(leaf):
        return jax.random.wrap_key_data(kept, impl=jax.random.key_impl(leaf))
    return kept.astype(leaf.dtype).reshape(leaf.shape)


def checkpoint_of(state: RunState, model: Model, optimizer: Optimizer) -> Checkpoint:
    named = jax.tree.leaves_with_path(state.train.opt_state)
    names = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in named)
    (average, mass), guide = state.train.average or (None, None), state.guide
    squeeze = optimizer.vector and optimizer.entrywise  # others have seen no response axis
    each, z = xp.ones_like(state.reference)[..., None], model.coordinates

    def stored(leaf: PyTree) -> PyTree:
        return leaf[..., 0] if squeeze and leaf.ndim > 1 else plain(leaf)

    return Checkpoint(
        theta=_leaves(state.train.theta),
        best=_leaves((state.best or state.last).theta),
        opt_state=tuple(map(stored, jax.tree.leaves(state.train.opt_state))),
        opt_names=tuple(name.replace("/", ".") for name in names),
        average=None if mass is None else _leaves(average),
        mass=mass,
        reads=state.train.reads,
        damping=guide and guide.damping,
        anchor=guide and _leaves(guide.anchor.theta),
        sketched=guide and guide.sketching and _leaves(guide.sketching[:2]),
        offset=state.offset,
        stale=state.stale,
        epoch=state.epoch,
        updates=state.updates,
        reference=state.reference,
        centre=each * (0 if z is None else z.centre),
        scale=each * (1 if z is None else z.scale),
    )


def _leaves(theta: PyTree) -> tuple[Values, ...]:
    return tuple(jax.tree.leaves(arrays_of(theta)))


def outcome_of(
    first: RunState,
    state: RunState,
    history: Snapshot,
    marks: Array | None,
    proof: Certificate,
    problem: DescentProblem,
    config: Config,
) -> Outcome:
    model, end, stopping = problem.model, state.best or state.last, problem.stopping
    small = state.last.optimality <= stopping.tol
    steps, each = config.steps_per_epoch(model.n_rows), 0 * first.updates
    guide = state.guide
    return Outcome(
        params=model.to_user(end.theta),
        path=None if history.theta is None else model.to_user(history.theta),
        status=status_of(state, stopping, proof),
        loss=end.objective,
        optimality=end.optimality,
        excess=xp.where(small, xp.maximum(end.objective - proof.least, 0), xp.inf),
        epochs_run=state.epoch - first.epoch,
        learning_rate=problem.hyper.rate * (guide.damping * guide.scale if guide else 1),
        history=history.objective,
        validation_loss=end.held_out,
        validation_history=history.held_out,
        stopped_early=None if state.best is None else out_of_patience(state, stopping),
        metrics=end.metrics,
        metric_history=history.metrics,
        checkpoint=checkpoint_of(state, model, config.optimizer),
        counts=UpdateCounts(
            first=first.updates,
            period=each + (config.period or steps),
            epoch=each + steps,
            rows=each + model.n_rows,
            marks=None if marks is None else each[:, None] + marks,
            reads=history.reads,
        ),
    )
