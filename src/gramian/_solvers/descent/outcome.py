"""A run's ends: its starting point, what it reports, and what it keeps in order to continue."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.backend import compiled
from gramian._core.record import Record, Values
from gramian._solvers.descent import progress
from gramian._solvers.descent.plan import Method, Setting
from gramian._solvers.descent.progress import Point, State


class Checkpoint(Record):
    """A lane's state as plain arrays. The tuples hold the leaves of pytrees."""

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


class Outcome(NamedTuple):
    params: Any
    status: Array
    loss: Array
    optimality: Array
    held_out: Array | None
    stopped_early: Array
    epochs_run: Array
    checkpoint: Checkpoint


@compiled("method", "count")
def first_thetas(params: Any, setting: Setting, method: Method, count: int) -> Any:
    theta = setting.coordinates.from_user(params) if method.linear else params
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), theta)


@compiled("method")
def saved_thetas(like: Any, saved: Checkpoint, setting: Setting, method: Method) -> tuple[Any, Any]:
    """The last and the best θ of a checkpoint, in the coordinates of this run's data."""

    def restore(leaves: tuple[Array, ...], centre: Array, scale: Array) -> Any:
        theta = jax.tree.unflatten(jax.tree.structure(like), leaves)
        if not method.linear:
            return theta
        # Written so that θ keeps every bit where the coordinates are the same.
        now = setting.coordinates
        intercept = theta.intercept + ((now.centre - centre) / scale) @ theta.coef
        ratio = jnp.where(now.scale == scale, 1, now.scale / scale)
        return theta._replace(coef=theta.coef * ratio[:, None], intercept=intercept)

    each = jax.vmap(restore)
    return each(saved.theta, saved.centre, saved.scale), each(saved.best, saved.centre, saved.scale)


@compiled()
def resumed(fresh: State, best: Point | None, saved: Checkpoint, objective: Array) -> State:
    """``objective`` is where the saved run ended."""
    leaves, structure = jax.tree.flatten(fresh.opt_state)
    if [_plain(leaf).shape for leaf in leaves] != [leaf.shape for leaf in saved.opt_state]:
        raise ValueError(
            "init is a run of another optimizer, so it cannot be continued: "
            "pass init=result.params to start afresh from its parameters"
        )
    kept = [_like(new, old) for old, new in zip(saved.opt_state, leaves, strict=True)]
    # A jump means other data or another loss, against which the old start proves no divergence.
    jumped = fresh.point.objective - objective > jnp.abs(objective)
    return fresh._replace(
        opt_state=jax.tree.unflatten(structure, kept),
        best=best,
        stale=saved.stale,
        epoch=saved.epoch,
        updates=saved.updates.astype(fresh.updates.dtype),
        reference=jnp.maximum(saved.reference, jnp.where(jumped, fresh.reference, 0)),
    )


def _plain(leaf: Array) -> Array:
    """An optimiser's random key as its integers, which NumPy and a file can hold."""
    return jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf


def _like(leaf: Array, plain: Array) -> Array:
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(plain, impl=jax.random.key_impl(leaf))
    return plain.astype(leaf.dtype)


@compiled("method")
def outcome_of(states: State, epoch_before: Array, setting: Setting, method: Method) -> Outcome:
    def of_lane(state: State, epoch_before: Array) -> Outcome:
        point = state.point if state.best is None else state.best
        checkpoint = Checkpoint(
            theta=tuple(jax.tree.leaves(state.point.theta)),
            best=tuple(jax.tree.leaves(point.theta)),
            opt_state=tuple(map(_plain, jax.tree.leaves(state.opt_state))),
            stale=state.stale,
            epoch=state.epoch,
            updates=state.updates,
            reference=state.reference,
            centre=setting.coordinates.centre,
            scale=setting.coordinates.scale,
        )
        return Outcome(
            params=progress.user_params(point.theta, setting, method),
            status=progress.status_of(state, setting),
            loss=point.objective,
            optimality=point.optimality,
            held_out=point.held_out,
            stopped_early=progress.out_of_patience(state, setting),
            epochs_run=state.epoch - epoch_before,
            checkpoint=checkpoint,
        )

    return jax.vmap(of_lane)(states, epoch_before)
