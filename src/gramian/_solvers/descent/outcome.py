"""A run's ends: its starting point, what it reports, and what it keeps in order to continue."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.backend import xp
from gramian._core.model import Params
from gramian._core.record import Record, Values
from gramian._solvers.descent.models import Model, PyTree
from gramian._solvers.descent.optimizer import TrainState, plain
from gramian._solvers.descent.problem import Certificate, DescentProblem
from gramian._solvers.descent.state import RunState, Snapshot, out_of_patience, status_of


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


class Saved(NamedTuple):
    """Where an earlier run stopped, and its objective there."""

    checkpoint: Checkpoint
    objective: Array


def first_thetas(params: PyTree, saved: Saved | None, model: Model, best: bool = False) -> PyTree:
    """``params``, or a checkpoint's last or best θ, in the coordinates of this run's data."""
    now = model.coordinates
    if saved is None:
        return params if now is None else now.from_user(params)
    then = saved.checkpoint
    theta = jax.tree.unflatten(jax.tree.structure(params), then.best if best else then.theta)
    if now is None:
        return theta
    # Written so that θ keeps every bit where the coordinates are the same.
    moved = (((now.centre - then.centre) / then.scale)[..., None] * theta.coef).sum(-2)
    ratio = xp.where(now.scale == then.scale, 1, now.scale / then.scale)
    return Params(theta.coef * ratio[..., None], theta.intercept + moved)


def with_saved(train: TrainState, then: Checkpoint) -> TrainState:
    leaves, structure = jax.tree.flatten(train.opt_state)
    if [plain(leaf).size for leaf in leaves] != [leaf.size for leaf in then.opt_state]:
        raise ValueError(
            "init is a run of another optimizer, so it cannot be continued: "
            "pass init=result.params to start afresh from its parameters"
        )
    return train._replace(
        opt_state=jax.tree.unflatten(structure, map(_like, leaves, then.opt_state))
    )


def resumed(fresh: RunState, saved: Saved) -> RunState:
    then, objective = saved
    # A jump means other data or another loss, against which the old start proves no divergence.
    jumped = fresh.last.objective - objective > xp.abs(objective)
    return fresh._replace(
        stale=then.stale,
        epoch=then.epoch,
        updates=xp.asarray(then.updates, fresh.updates.dtype),
        reference=xp.maximum(then.reference, xp.where(jumped, fresh.reference, 0)),
    )


def _like(leaf: Array, kept: Array) -> Array:
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(kept, impl=jax.random.key_impl(leaf))
    return kept.astype(leaf.dtype).reshape(leaf.shape)


def checkpoint_of(state: RunState, model: Model) -> Checkpoint:
    each, z = xp.ones_like(state.reference)[..., None], model.coordinates
    return Checkpoint(
        theta=tuple(jax.tree.leaves(state.train.theta)),
        best=tuple(jax.tree.leaves((state.best or state.last).theta)),
        opt_state=tuple(map(plain, jax.tree.leaves(state.train.opt_state))),
        stale=state.stale,
        epoch=state.epoch,
        updates=state.updates,
        reference=state.reference,
        centre=each * (0 if z is None else z.centre),
        scale=each * (1 if z is None else z.scale),
    )


def fields_of(
    before: Array, state: RunState, history: Snapshot, proof: Certificate, problem: DescentProblem
) -> dict[str, PyTree]:
    """Those of a result that each run has. ``before`` is the epoch at which it began."""
    model, end, stopping = problem.model, state.best or state.last, problem.stopping
    params, linear = model.to_user(end.theta), model.coordinates is not None
    small = state.last.optimality <= stopping.tol
    path = None if history.theta is None else model.to_user(history.theta)
    return {
        "coef": params.coef if linear else None,
        "intercept": params.intercept if linear else None,
        "status": status_of(state, stopping, proof),
        "loss": end.objective,
        "optimality": end.optimality,
        "excess": xp.where(small, xp.maximum(end.objective - proof.least, 0), xp.inf),
        "epochs_run": state.epoch - before,
        "learning_rate": problem.hyper.rate,
        "history": history.objective,
        "validation_loss": end.held_out,
        "validation_history": history.held_out,
        "stopped_early": None if state.best is None else out_of_patience(state, stopping),
        "_linear_path": path if linear else None,
        "_own_params": None if linear else params,
        "_own_path": None if linear else path,
        "_checkpoint": checkpoint_of(state, model),
    }
