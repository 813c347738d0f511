"""A lower bound on the least objective, from a dual point that Newton's method finds.

Corners of the loss and the L1 term are rounded over a width that shrinks, and bounds on the
coefficients become a barrier that steepens with it. The slopes that a Newton step predicts balance
exactly, so wherever each is that of a tangent, those tangents add up to a bound.
Nothing is kept for a row, so the rows may be a stream.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.loss import Pinball
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.moments import unit_scale
from gramian._core.penalty import Penalty
from gramian._solvers.descent.barrier import barrier_of
from gramian._solvers.descent.models import LinearModel
from gramian._solvers.descent.objective import Objective, QuadraticLoss

#: The steps that a line search tries, and the relative gap at which the bound is good enough.
_STEPS = np.array([0, 4.0**-6, 4.0**-4, 4.0**-3, 1 / 16, 1 / 4, 1, 4])
_GAP, _MAX_ITERATIONS = 1e-5, 200


class Bound(NamedTuple):
    """The least objective lies from ``lower`` to ``upper``."""

    lower: Array
    upper: Array
    #: Whether the columns that the penalty leaves free to trade are independent.
    unique: Array


class _Search(NamedTuple):
    """``theta`` (d, k) has the intercepts last. Steps are in ``basis`` (1 or k, d, d)."""

    iterations: Array
    theta: Array
    basis: Array
    width: Array
    lower: Array
    upper: Array
    #: The columns whose L1 term holds all that it can.
    saturated: Array
    #: The columns that are pressed against a bound, for every response.
    pressed: Array


def least_objective(
    data: Objective, model: LinearModel, penalty: Penalty | None, negligible: Array, allowed: Array
) -> Bound:
    """To well within the share ``allowed``, but not past an objective that is ``negligible``."""
    z, spread = model.coordinates, model.y_spread
    size, eps = len(z.scale) + 1, xp.finfo(spread.dtype).eps
    identity = xp.eye(size, dtype=spread.dtype)
    free = xp.ones(size, spread.dtype) if model.fit_intercept else 1 - identity[-1]
    # From standardised columns to θ.
    standard = (identity - xp.outer(identity[-1], xp.pad(z.shift, (0, 1)))) * free
    standard = standard / xp.append(z.stretch, free[0])
    zero = xp.zeros((size - 1, 1), spread.dtype)
    l1, l2 = (xp.pad(part, [(0, 1), (0, 0)]) for part in (penalty or (zero, zero))[:2])
    absolute = Pinball(quantile=xp.asarray(0.5, spread.dtype))  # which is half of |θ|
    # A basis that whitens the last Hessian resolves what the rows do, and moments half of that.
    on_moments = isinstance(data, QuadraticLoss)
    damping = 4 * size * eps if on_moments else eps**1.5
    damping = damping * (model.loss.gradient_size(spread) / spread).min()

    unit, barrier = xp.diag(standard + 1 - free)[:, None], None
    if penalty is not None and penalty.bounds is not None:
        barrier = barrier_of(penalty.bounds, unit, xp.asarray(model.loss.gradient_size(spread)))

    def penalty_slopes(theta: Array, width: Array) -> tuple[Array, Array]:
        return absolute.smoothed(theta, 0 * l1, width * unit)

    def iterate(now: _Search) -> _Search:
        theta, to_theta = now.theta, standard @ now.basis
        gradient, hessian = _derivatives(data, theta, to_theta, now.width, model)
        slope, bend = penalty_slopes(theta, now.width)
        gradient = gradient + 4 * l1 * slope + 2 * l2 * theta
        stiffness = 4 * l1 * bend + 2 * l2
        if barrier is not None:
            push, give = barrier.slopes(theta, now.width)
            gradient, stiffness = gradient + push, stiffness + give
        if penalty is not None:
            hessian = hessian + to_theta.mT @ (stiffness.T[..., None] * to_theta)
        basis = now.basis @ backend.map(_whitening, hessian + damping * now.basis.mT @ now.basis)
        step = -(standard @ basis @ (basis.mT @ (gradient.T @ standard)[..., None]))[..., 0].T

        slopes, value, gap = _trial(data, theta, step, now.width, model)
        along, end = theta + _STEPS.astype(step.dtype)[:, None, None] * step, theta + step
        pulled = 4 * l1 * penalty_slopes(along, now.width)[0] + 2 * l2 * along
        pulled = pulled if barrier is None else pulled + barrier.slopes(along, now.width)[0]
        slopes = slopes + (pulled * step).sum((1, 2))
        dual = slope + bend * step
        value = value + Penalty(l1, l2).value(end)
        gap = gap + xp.where(l1 > 0, 4 * l1 * absolute.dual_gap(end, 0 * l1, dual), 0).sum()
        reached, pressed = value, now.pressed
        if barrier is not None:
            unused, pressed = barrier.gap(theta, step, now.width, spread)
            inside, gap = barrier.bounds.clip(end), gap + unused
            reached = _trial(data, inside, 0 * step, now.width, model)[1]
            reached = reached + Penalty(l1, l2).value(inside)
        # The first basis is a guess, in which the step may be inexact.
        found = xp.isfinite(gap) & (now.iterations > 0)
        length = _root(slopes)
        centred = xp.isfinite(gap) & (length > 0.6)
        return _Search(
            iterations=now.iterations + 1,
            theta=theta + length * step,
            basis=basis,
            width=xp.where(centred, now.width / 8, now.width),
            lower=xp.where(found, xp.maximum(value - gap, 0), now.lower),
            upper=xp.fmin(now.upper, reached),
            saturated=xp.where(found, (xp.abs(dual) > 0.49).any(1), now.saturated),
            pressed=xp.where(found, pressed, now.pressed),
        )

    def unfinished(now: _Search) -> Array:
        loose = now.upper - now.lower > xp.minimum(_GAP, allowed / 4) * now.lower + negligible
        return loose & (now.iterations < _MAX_ITERATIONS) & xp.isfinite(now.theta).all()

    shared = on_moments and penalty is None
    bases = xp.broadcast_to(identity, (1 if shared else len(spread), size, size))
    start, nothing = xp.outer(identity[-1] * free, model.y_mean), 0 * spread[0]
    first = _Search(
        xp.int32(0), start, bases, spread, nothing, nothing + xp.inf, free > 1, free > 1
    )
    last = backend.while_loop(unfinished, iterate, first)

    trading = (l2[:, 0] == 0) & ((l1[:, 0] == 0) | last.saturated) & (free > 0) & ~last.pressed
    gram = _gram(data, standard, model)
    least = xp.linalg.eigvalsh(xp.where(xp.outer(trading, trading), gram, identity))[0]
    return Bound(last.lower, last.upper, least > 16 * size * eps)


def _whitening(hessian: Array) -> Array:
    """W such that Wᵀ H W is the identity, as far as rounding allows."""
    scale, identity = unit_scale(xp.diag(hessian)), xp.eye(len(hessian), dtype=hessian.dtype)
    guard = 4 * len(hessian) * xp.finfo(hessian.dtype).eps * identity
    lower = backend.cholesky(hessian / xp.outer(scale, scale) + guard)
    return backend.solve_triangular(lower, identity, lower=True).T / scale[:, None]


def _root(slopes: Array) -> Array:
    """Where the slope along a step crosses zero, from its values at ``_STEPS``."""
    steps, i = xp.asarray(_STEPS, slopes.dtype), xp.clip((slopes <= 0).sum(), 1, len(_STEPS) - 1)
    share = xp.clip(slopes[i - 1] / nonzero(slopes[i - 1] - slopes[i]), 0, 1)
    return steps[i - 1] + share * (steps[i] - steps[i - 1])


def _gram(data: Objective, basis: Array, model: LinearModel) -> Array:
    """Half the MSE's Hessian in this basis."""
    if isinstance(data, QuadraticLoss):
        mean = data.z_mean @ basis[:-1] + basis[-1]
        return basis[:-1].T @ data.gram @ basis[:-1] + xp.outer(mean, mean)
    return data.total(_block_gram, basis, model)


def _derivatives(
    data: Objective, theta: Array, bases: Array, width: Array, model: LinearModel
) -> tuple[Array, Array]:
    """The rounded loss's gradient in θ, and its Hessian in each response's basis."""
    if not isinstance(data, QuadraticLoss):
        return data.total(_block_derivatives, theta, bases, width, model)
    gradient = xp.vstack(data.value_and_grad(Params(theta[:-1], theta[-1]))[1])
    return gradient, backend.map(lambda basis: 2 * _gram(data, basis, model), bases)


def _trial(
    data: Objective, theta: Array, step: Array, width: Array, model: LinearModel
) -> tuple[Array, Array, Array]:
    """The rounded loss's slopes along the step; at its end, the loss and the rows' gap."""
    if not isinstance(data, QuadraticLoss):
        return data.total(_block_trial, theta, step, width, model)
    ends = [data.value_and_grad(Params(at[:-1], at[-1])) for at in (theta, theta + step)]
    before, after = ((xp.vstack(gradient) * step).sum() for _, gradient in ends)
    return before + _STEPS.astype(step.dtype) * (after - before), ends[1][0], 0 * before


def _design(block: Block, model: LinearModel) -> tuple[Array, Array]:
    """The rows with a column of ones, and their shares (n, 1) of the weight."""
    share = block.w[:, None] / (model.mean_weight * model.n_rows.astype(block.w.dtype))
    A = xp.concatenate([model.prepared(block).X, xp.ones_like(share)], 1)
    return xp.where(share > 0, A, 0), share


def _block_gram(block: Block, basis: Array, model: LinearModel) -> Array:
    A, share = _design(block, model)
    A = xp.sqrt(share) * (A @ basis)
    return A.T @ A


def _block_derivatives(
    block: Block, theta: Array, bases: Array, width: Array, model: LinearModel
) -> tuple[Array, Array]:
    A, share = _design(block, model)
    slope, bend = model.loss.smoothed(A @ theta, block.y, width)
    B = xp.sqrt(share * bend).T[..., None] * (A @ bases)
    return A.T @ (share * slope), B.mT @ B


@kernel()
def _block_trial(
    block: Block, theta: Array, step: Array, width: Array, model: LinearModel
) -> tuple[Array, Array, Array]:
    (A, share), loss, y = _design(block, model), model.loss, block.y
    eta, move = A @ theta, A @ step
    slopes, bends = loss.smoothed(eta + _STEPS.astype(eta.dtype)[:, None, None] * move, y, width)
    ends = loss.value(eta + move, y), loss.dual_gap(eta + move, y, slopes[0] + bends[0] * move)
    value, gap = ((share * xp.where(share > 0, part, 0)).sum() for part in ends)
    return (slopes * (share * move)).sum((1, 2)), value, gap
