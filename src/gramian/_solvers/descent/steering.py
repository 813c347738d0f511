"""An update whose gradient is corrected by a snapshot (SVRG), or is preconditioned, or both."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._core.block import Block
from gramian._core.model import Params
from gramian._solvers.descent.models import LinearModel, Model, PyTree
from gramian._solvers.descent.optimizer import (
    Hyperparameters,
    Optimizer,
    TrainState,
    ValueFunction,
    is_scored_elsewhere,
    update,
)
from gramian._solvers.descent.preconditioner import (
    SketchedInverse,
    flat_penalty,
    plain_step,
    within_piece,
)
from gramian._solvers.descent.sketch import displacement, flat, flat_gradient, unflat


def for_batch(
    gradients: Callable[..., PyTree], model: Model, hyper: Hyperparameters, batch: Block
) -> Hyperparameters:
    """Of all runs, with what the snapshot's gradient on all rows has over that on the batch."""
    own = hyper.steering
    assert own is not None
    # A short last batch is noisier, so it takes a shorter step.
    own = own._replace(scale=own.scale * (batch.w > 0).mean(dtype=own.scale.dtype))
    if own.gradient is not None:
        own = own._replace(
            gradient=optax.tree.sub(own.gradient, gradients(model, own.theta, batch))
        )
    return hyper._replace(steering=own)


def steered_update(
    state: TrainState,
    gradient: PyTree,
    loss: ValueFunction | None,
    multiplier: Array,
    hyper: Hyperparameters,
    model: Model,
    optimizer: Optimizer,
) -> TrainState:
    """As ``update``, which it is for a run without ``steering``."""
    if (own := hyper.steering) is None:
        return update(state, gradient, loss, multiplier, hyper, model, optimizer)
    if own.gradient is not None:
        gradient = optax.tree.add(gradient, own.gradient)
        loss = loss and functools.partial(_tilted, loss, own.theta, own.gradient)
    given = state, gradient, loss, multiplier * own.scale, hyper
    if own.preconditioner is None:
        return update(*given, model, optimizer)
    assert isinstance(model, LinearModel)
    return _preconditioned(*given, model, optimizer, own.preconditioner)


def _tilted(loss: ValueFunction, origin: PyTree, slope: PyTree, theta: PyTree) -> Array:
    """The batch's loss, with the gradient that the optimiser is given."""
    return loss(theta) + optax.tree.vdot(slope, optax.tree.sub(theta, origin))


def _preconditioned(
    state: TrainState,
    gradient: Params,
    loss: ValueFunction | None,
    multiplier: Array,
    hyper: Hyperparameters,
    model: LinearModel,
    optimizer: Optimizer,
    inverse: SketchedInverse,
) -> TrainState:
    x, slope = flat(state.theta, model), flat_gradient(gradient, model)
    penalty, bare = flat_penalty(hyper.penalty, model, len(x)), slope
    if hyper.penalty is not None:
        slope = slope + 2 * penalty.l2 * x
    if inverse.peak is not None:
        slope = slope + 2 * penalty.subgradient(x, -slope / 2)

    def moved(step: Array) -> Params:
        return optax.tree.add(state.theta, displacement(step, model))

    # Steps that are linear in the gradient are the same either way, and a schedule-free state must
    # hold θ itself. Any other optimiser works in the coordinates in which P is the identity.
    if optimizer.factory is optax.sgd or is_scored_elsewhere(state._replace(average=None)):
        direction = displacement(inverse.solve(slope), model)
        stepped = optimizer.step(state, direction, loss, multiplier, hyper)
    else:
        coef, intercept = state.theta
        centred = Params(coef, intercept + model.coordinates.shift @ coef)
        start = inverse.whitened(flat(centred, model))

        def restored(white: Params) -> Params:
            return moved(inverse.coloured(flat(white, model) - start))

        stepped = optimizer.step(
            state._replace(theta=unflat(start, model)),
            unflat(inverse.whitened_gradient(slope), model),
            loss and (lambda white: loss(restored(white))),
            multiplier,
            hyper,
        )
        stepped = stepped._replace(theta=restored(stepped.theta))
    if inverse.peak is None:
        return stepped

    # A step that leaves its piece of the penalty is cut back, unless that costs most of its gain.
    change = jax.tree.map(jnp.subtract, stepped.theta, state.theta)
    change = change._replace(intercept=change.intercept + model.coordinates.shift @ change.coef)
    face, step = inverse.root > 0, flat(change, model)
    cut = within_piece(x + step, jnp.sign(jnp.where(x == 0, -slope, x)), penalty)
    cost, gain = ((inverse.whitened(d) ** 2).sum(-1) for d in (cut - (x + step), step))
    plain = plain_step(x, bare, jnp.minimum(hyper.rate * multiplier, 1) / inverse.peak, penalty)
    new = jnp.where(face, jnp.where((2 * cost <= gain)[:, None], cut, plain), x)
    return stepped._replace(theta=Params(unflat(new, model).coef, moved(new - x).intercept))
