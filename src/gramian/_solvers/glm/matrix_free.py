"""Newton's equation by conjugate gradients, from products with a Hessian that is never formed.

Unknowns are (1 + p, K), the intercepts first. Forces are minus half the objective's gradient.
"""

import functools
from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.backend.traced import Linear
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.penalty import Bounds, Penalty
from gramian._core.status import verdict
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import Sums
from gramian._solvers.glm.products import Held, held, hessian_at, stack, unstack
from gramian._solvers.glm.whitening import Preconditioner
from gramian._solvers.penalized.forms import Root
from gramian._solvers.penalized.grid import default_lams
from gramian._solvers.penalized.problem import Problem, column_scale


class Equation(NamedTuple):
    """Half the objective's Hessian as ``times``, among the ``free`` unknowns.

    ``diagonal`` is that of the loss alone, and ``penalty`` is in the unknowns' shape.
    """

    times: Linear
    inverse: Preconditioner
    diagonal: Array
    penalty: Penalty
    free: Array


class Iterated(NamedTuple):
    """A ``change``, and the ``force`` that is left after it, whose squared length is ``size``."""

    change: Array
    force: Array
    size: Array
    products: Array


class Approximate(NamedTuple):
    """As a ``Step``. ``sizes`` is the root of the Hessian's diagonal."""

    change: Params
    decrement: Array
    sizes: Array
    status: Array
    nullity: Array


def equation(objective: Objective, model: Params, lam: Array, kept: Held | None) -> Equation:
    assert objective.products is not None
    half, shape = 1 / (2 * objective.weight), model.coef.shape
    product, diagonal = hessian_at(objective.rows, objective.design, model, kept)
    diagonal, (l1, l2, bounds) = jax.tree.map(lambda a: half * a, diagonal), objective.penalty(lam)

    def padded(values: Array, first: float) -> Array:
        values = xp.broadcast_to(values, (model.coef.size, 1)).reshape(shape)
        return xp.vstack([xp.full_like(values[:1], first), values])

    lower, upper = bounds or (xp.full_like(l1, -xp.inf), xp.full_like(l1, xp.inf))
    bounds = Bounds(padded(lower, -xp.inf), padded(upper, xp.inf))
    penalty = Penalty(padded(l1, 0), padded(l2, 0), bounds)
    intercept, columns = objective.spec.fit_intercept, objective.products.columns
    return Equation(
        times=lambda v: half * product(v) + penalty.l2 * v,
        inverse=Preconditioner.of(columns, diagonal, lam, penalty.l2[1:], intercept),
        diagonal=diagonal.own,
        penalty=penalty,
        free=objective.present & (xp.arange(1 + shape[0]) >= 1 - intercept)[:, None],
    )


def conjugate_gradients(
    times: Linear, inverse: Linear, force: Array, share: Array | float, budget: Array | int
) -> Iterated:
    """Until the force's squared length, by ``inverse``, has fallen to this ``share``."""

    def step(state: tuple[Iterated, Array]) -> tuple[Iterated, Array]:
        now, direction = state
        bent = times(direction)
        curvature = xp.vdot(direction, bent)
        length = xp.where(curvature > 0, now.size / nonzero(curvature), 0)
        force = now.force - length * bent
        size = xp.vdot(force, scaled := inverse(force))
        products = xp.where(curvature > 0, now.products + 1, budget)
        after = Iterated(now.change + length * direction, force, size, products)
        return after, scaled + size / now.size * direction

    def going(state: tuple[Iterated, Array]) -> Array:
        return (state[0].size > share * start.size) & (state[0].products < budget)

    first = inverse(force)
    start = Iterated(xp.zeros_like(force), force, xp.vdot(force, first), xp.int32(0))
    return backend.while_loop(going, step, (start, first))[0]


def approximate_step(
    objective: Objective, model: Params, sums: Sums, lam: Array, budget: int
) -> Approximate:
    """As exact as the step's own second-order model is, from at most ``budget`` products."""
    assert objective.products is not None
    point, eps = stack(model), xp.finfo(lam.dtype).eps
    before, rough = objective.value(model, sums, lam), objective.products.rough

    def posed(kept: Held | None) -> tuple[Equation, Array, Array, Array]:
        system = equation(objective, model, lam, kept)
        force = -stack(sums.gradient) / (2 * objective.weight) - system.penalty.l2 * point
        net = (force - system.penalty.subgradient(point, force)) * system.free
        size = xp.vdot(net, system.inverse.solve(net, system.free, not _kinked(objective)))
        # Long steps that gain next to nothing may be on the way out, where every digit counts.
        loose = (system.penalty.l1 + system.penalty.l2 == 0)[1:].any() & (sums.reach > 0.5)
        return system, force * system.free, size, loose & (size < 1e-6 * before)

    exact = objective.products.exact or held(objective.rows, objective.design, objective.width)
    system, force, size, delicate = posed(rough or exact)
    if rough and (delicate or not (system.inverse.coarse() and xp.isfinite(size))):
        system, force, size, delicate = posed(exact)
    # Newton's method doubles the digits, and those far past tol are not needed.
    enough = 1e-4 * objective.spec.tol * before / nonzero(size)
    share = xp.clip(xp.maximum(size / nonzero(before), enough), eps**0.5, 0.05)
    share = xp.where(delicate, eps**0.5, share)
    if _kinked(objective):
        found, nullity = _within_pieces(system, point, force, share, budget), xp.int32(0)
        bent = force - found.force - system.penalty.l2 * found.change
        solved = found.size <= share * size
    else:
        inverse = _balanced(objective, functools.partial(system.inverse.solve, free=system.free))
        found = conjugate_gradients(system.times, inverse, force, share, budget)
        bent, solved, nullity = force, found.products < budget, _nullity(objective, lam)
    status = verdict(
        rank_deficient=nullity > 0,
        ill_conditioned=system.inverse.inflation() > eps**-0.75,
        not_converged=~solved,
        nonfinite_input=~xp.isfinite(size),
    )
    decrement, change = abs(xp.vdot(found.change, bent)), _referenced(objective, found.change)
    return Approximate(change, decrement, xp.sqrt(abs(system.diagonal)), status, nullity)


def solve_exactly(
    objective: Objective, model: Params, lam: Array, push: Array, free: Array
) -> Array:
    """The Hessian's inverse among the ``free`` unknowns, times ``push``, with derivatives."""
    kept = held(objective.rows, objective.design, objective.width)
    system = equation(objective, model, lam, kept)
    inverse = functools.partial(backend.stop_gradient(system.inverse).solve, free=free)
    share, fixed = xp.finfo(push.dtype).eps ** 1.7, backend.stop_gradient

    def times(v: Array) -> Array:
        return xp.where(free, system.times(v * free), v)

    def solve(side: Array) -> Array:
        found = conjugate_gradients(times, inverse, side * free, share, limits.MAX_PRODUCTS)
        return fixed(xp.where(free, found.change, side))

    return backend.linear_solve(times, push, solve)


def lams_from(objective: Objective, model: Params, sums: Sums) -> Array:
    """The default penalties, which need only the gradient and the Hessian's diagonal."""
    kept = held(objective.rows, objective.design, objective.width)
    inverse = equation(objective, model, 0 * objective.weight, kept).inverse
    force = -stack(sums.gradient) / (2 * objective.weight)
    scale = column_scale(inverse.own.ravel())
    column = (force[1:] - inverse.mean * force[0]).reshape(-1, 1) / scale
    penalty = objective.unit_penalty.rescaled(scale)
    # One row, with a residual of 1 at the start, has that gradient.
    form = Root(column, 1 + column.T @ penalty.clip(xp.zeros_like(column)))
    return default_lams(Problem(form, penalty, scale), objective.count)


def _kinked(objective: Objective) -> bool:
    return objective.penalised and objective.spec.iterative


def _balanced(objective: Objective, inverse: Linear) -> Linear:
    """No probability moves if all classes do alike, and a ridge is least where they sum to zero."""
    if objective.width == 1:
        return inverse
    share = (objective.present / objective.present.sum()).astype(objective.weight.dtype)

    def centred(v: Array) -> Array:
        return (v - (v @ share)[:, None]) * objective.present

    return lambda force: centred(inverse(centred(force)))


def _referenced(objective: Objective, change: Array) -> Params:
    """The same move, with the first class's intercept and unpenalised coefficients kept still."""
    if objective.width == 1:
        return unstack(change)
    moved = (change - change[:, objective.present.argmax(), None]) * objective.present
    return Params((change if objective.penalised else moved)[1:], moved[0])


def _nullity(objective: Objective, lam: Array) -> Array:
    assert objective.products is not None
    if (columns := objective.products.columns) is None:
        return xp.int32(0)
    lost = ~(columns.eigen.curvature + lam * columns.eigen.penalty > 0)
    return (lost.sum() * xp.maximum(objective.present.sum() - 1, 1)).astype(xp.int32)


def _within_pieces(
    system: Equation, point: Array, force: Array, share: Array, budget: int
) -> Iterated:
    """With an L1 term or bounds: conjugate gradients among the unknowns that are free to move,
    then as much of their step as gains, cut off where a sign would change or a bound is met."""
    penalty = system.penalty

    def pressure(at: Array, force: Array) -> tuple[Array, Array]:
        net = (force - penalty.subgradient(at, force)) * system.free
        return net, xp.vdot(net, system.inverse.solve(net, system.free, False))

    def one_round(now: Iterated) -> Iterated:
        at, net = now.change, pressure(now.change, now.force)[0]
        inverse = _on_face(system, at, net)
        found = conjugate_gradients(
            system.times,
            inverse,
            net,
            xp.maximum(0.5 * goal / now.size, 0.01),
            xp.minimum(budget - now.products, 25),
        )
        piece = penalty.piece(xp.sign(xp.where(at == 0, net, at)))

        def attempt(last: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            there = piece.clip(at + found.change * 0.25 ** last[0].astype(at.dtype))
            bent = system.times(there - at) * system.free
            return last[0] + 1, xp.vdot(there - at, 2 * net - bent) > 0, there, now.force - bent

        start = xp.int32(0), xp.asarray(False), at, now.force
        tries, gains, *after = backend.while_loop(lambda s: ~s[1] & (s[0] < 12), attempt, start)
        at, force = (xp.where(gains, new, old) for new, old in zip(after, start[2:], strict=True))
        shift = _least_penalty(system, at)
        at, force = penalty.clip(at - shift), force + penalty.l2 * shift
        products = xp.where(gains | shift.any(), now.products + found.products + tries, budget)
        return Iterated(at, force, pressure(at, force)[1], products)

    start = Iterated(point, force, pressure(point, force)[1], xp.int32(0))
    goal = share * start.size
    end = backend.while_loop(lambda s: (s.size > goal) & (s.products < budget), one_round, start)
    return end._replace(change=end.change - point)


def _on_face(system: Equation, at: Array, net: Array) -> Linear:
    """The preconditioner among the unknowns that can move from ``at``.

    The loss has no curvature as a feature's classes move alike. So where at most one of them rests,
    the others move against that one, and where none does, against their mean.
    """
    resting = system.free & ~system.penalty.active(at)
    free = system.free & (~resting | (net != 0))
    if at.shape[1] == 1:
        return functools.partial(system.inverse.solve, free=free, by_moments=free.mean() > 0.5)
    flat = (free != system.free).sum(1, keepdims=True) <= 1
    calmest = xp.where(resting, abs(net), xp.inf).argmin(1, keepdims=True)
    anchor = xp.where(resting.any(1, keepdims=True), xp.arange(at.shape[1]) == calmest, system.free)
    anchor = (flat * anchor / nonzero(anchor.sum(1, keepdims=True))).astype(at.dtype)
    free = xp.where(flat, system.free, free)

    def inverse(force: Array) -> Array:
        force = force * free
        move = system.inverse.solve(
            force - anchor * force.sum(1, keepdims=True), free, free.mean() > 0.5
        )
        return (move - (anchor * move).sum(1, keepdims=True)) * free

    return inverse


def _least_penalty(system: Equation, at: Array) -> Array:
    """What to take from all of each feature's classes, by Li and Osher's (2009) median."""
    (l1, l2, bounds), present = system.penalty, system.free[-1]
    if at.shape[1] == 1 or bounds is None:
        return xp.zeros_like(at)
    count = present.sum()
    steps = (count - 2 * xp.arange(at.shape[1] + 1)).astype(at.dtype) / count.astype(at.dtype)
    reach = xp.where(steps * l1[:, :1] == 0, 0, steps * l1[:, :1] / l2[:, :1])
    smooth = xp.where(steps >= -1, at.mean(1, keepdims=True, where=present) + reach, xp.inf)
    shift = xp.sort(xp.hstack([xp.where(present, at, xp.inf), smooth]), 1)[:, count, None]
    least = (at - bounds.upper).max(1, keepdims=True, where=present, initial=-xp.inf)
    most = (at - bounds.lower).min(1, keepdims=True, where=present, initial=xp.inf)
    return xp.clip(shift, least, most) * system.free
