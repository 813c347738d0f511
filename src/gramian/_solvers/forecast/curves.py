"""The loss curves of many settings at one batch size and penalty, and the verdict on each."""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.backend.traced import Arrays
from gramian._core.status import Status, all_finite, verdict
from gramian._solvers.descent.state import LOST, WORSE
from gramian._solvers.forecast.groups import Groups, Rates
from gramian._solvers.forecast.quadratic import NoisyQuadratic
from gramian._solvers.forecast.stochastic import stochastic_excess


class Curves(NamedTuple):
    """Each has the runs first."""

    history: Array
    noise: Array
    status: Array
    stability_limit: Array
    floor: Array
    critical_batch_size: Array | None


def excess_curves(
    model: NoisyQuadratic, rates: Rates, groups: Groups, momentum: Array, nesterov: bool
) -> Arrays:
    """The loss above the floor after each epoch, and its noise, both (epochs, runs)."""
    ceiling = LOST * model.reference
    if len(groups.updates) > 1:
        return stochastic_excess(model, rates, groups, ceiling)
    excess = _full_batch_excess(model, rates, momentum, nesterov, ceiling)
    return excess, xp.zeros_like(excess)


def curves(
    model: NoisyQuadratic, rates: Rates, groups: Groups, momentum: Array, *, nesterov: bool
) -> Curves:
    excess, noise = excess_curves(model, rates, groups, momentum, nesterov)
    history = model.directions.floor + xp.vstack([xp.full_like(excess[0], model.excess), excess])
    noise = xp.pad(noise, ((1, 0), (0, 0)))

    shared = model.directions.floor, model.critical_batch_size()
    model, rates, seen = backend.stop_gradient((model, rates, history))
    taken = rates.base * rates.mean[..., rates.schedule]
    size = groups.rows[0] if len(groups.updates) > 1 else model.n_rows
    limit = model.stability_limit(size) * (1 + momentum) / (1 + 2 * nesterov * momentum)
    climbing = (seen[-1] > seen[-2] + 1e-6 * model.reference) & (taken[-1].min(0) > limit)
    diverged = climbing | ~(seen[-1] <= WORSE * model.reference)
    valid = all_finite(model) & (taken >= 0).all((0, 1)) & xp.isfinite(taken).all((0, 1))
    status = verdict(diverged=diverged, nonfinite_input=~valid)
    # Under `jit` the rows of zero weight are not known when the updates are counted.
    doubtful = model.unreliable(taken.max((0, 1)), size) | (
        (len(groups.updates) > 1) & (xp.abs(groups.updates @ groups.rows / model.n_rows - 1) > 1e-6)
    )
    status = xp.where(doubtful & (status == Status.OK), Status.UNRELIABLE.value, status)
    floor, critical = jax.tree.map(lambda value: xp.full_like(limit, value), shared)
    return Curves(history.T, noise.T, status, limit, floor, critical)


def _full_batch_excess(
    model: NoisyQuadratic, rates: Rates, momentum: Array, nesterov: bool, ceiling: Array
) -> Array:
    """Descent's own steps. A proximal step mixes the directions, so they are not taken apart."""
    own, beta = model.directions, momentum[:, None, None]
    root = own.basis * xp.sqrt(own.curvature / 2)

    def epoch(state: Arrays, multipliers: Array) -> tuple[Arrays, Array]:
        offset, trace, image, excess = state
        rate = (rates.base * multipliers[0, rates.schedule])[:, None, None]
        gradient = 2 * _times(image, root.T) * model.proximal_factor(rate, own.ridge)
        trace = gradient + beta * trace
        moved = offset - rate * (gradient + beta * trace if nesterov else trace)
        offset = xp.where((excess < ceiling)[:, None, None], moved, offset)
        image = _times(offset, root)
        excess = (image**2).sum((1, 2))
        return (offset, trace, image, excess), excess

    offset = xp.broadcast_to(model.offset.T, (len(rates.base), *model.offset.T.shape))
    start: Arrays = offset, 0 * offset, _times(offset, root), xp.full_like(rates.base, model.excess)
    return backend.scan(epoch, start, rates.mean)[1]


def _times(runs: Array, matrix: Array) -> Array:
    """(runs, k, q) by (q, q), as one product."""
    return (runs.reshape(-1, len(matrix)) @ matrix).reshape(runs.shape)
