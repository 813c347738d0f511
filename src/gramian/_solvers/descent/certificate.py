"""What ``OK`` rests on: a bound on how far a run's objective lies above the least."""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from gramian._core import limits
from gramian._core.backend import backend, compiled, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.moments import unit_scale
from gramian._core.penalty import Penalty
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._solvers.descent.bound import Bound, least_objective
from gramian._solvers.descent.models import LinearModel, LinkedModel, Model, PyTree
from gramian._solvers.descent.objective import Objective, QuadraticLoss
from gramian._solvers.descent.optimizer import Hyperparameters
from gramian._solvers.descent.parts import trained_part, with_trained
from gramian._solvers.descent.problem import Certificate, DescentProblem
from gramian._solvers.descent.state import Snapshot
from gramian._solvers.descent.survey import bulk_spread
from gramian._solvers.glm.routes import GLMSpec, fit_glm
from gramian._solvers.path import PathSpec


def is_global(problem: DescentProblem) -> bool:
    """Whether one bound serves wherever the runs go. Otherwise it comes from where they end."""
    model = problem.model
    if not isinstance(model, LinearModel):
        return False
    p, k = len(model.coordinates.scale), len(model.y_spread)
    if isinstance(model, LinkedModel):
        return k * p <= limits.NEWTON_BOUND
    if problem.hyper.penalty is not None:
        return k * p * p <= limits.PENALIZED_BOUND**2
    return (1 if model.quadratic else k) * p * p <= limits.NEWTON_BOUND**2


def certify(
    data: Objective, rows: Rows, problem: DescentProblem, end: Snapshot | None
) -> Certificate:
    """For each run. ``end`` is needed unless the problem ``is_global``."""
    data, rows, problem, end = backend.stop_gradient((data, rows, problem, end))
    model, tol, penalty = problem.model, problem.stopping.tol, problem.hyper.penalty
    allowed = xp.maximum(tol, xp.minimum(xp.sqrt(tol), limits.MAX_EXCESS))
    if not isinstance(model, LinearModel):
        assert end is not None
        each = functools.partial(_by_decrement, rows, model, tol, allowed)
        return backend.map(each, (end, penalty))

    def of_error(size: Array) -> Array:
        return (model.gradient_size(size) * size).sum()

    eps = xp.finfo(tol.dtype).eps
    rounding = of_error(eps**0.75 * model.y_spread + 8 * eps * xp.abs(model.at_mean()))
    if not is_global(problem):
        assert end is not None
        bound = _by_tangent(end, model, penalty)
    elif isinstance(model, LinkedModel):
        bound = _by_newton(rows, model, problem.hyper)
    elif penalty is None and isinstance(data, QuadraticLoss) and _is_round(model):
        bound = _by_solving(data, model)
    elif penalty is None:
        bound = least_objective(data, model, None, rounding, allowed)
    else:
        bound = _each_distinct(
            lambda one: least_objective(data, model, one, rounding, allowed), penalty
        )

    # Nothing is within a share of zero, so a perfect fit is held to the size of y's usual values.
    def slack() -> Array:
        robust = rows.rereadable and not isinstance(model, LinkedModel)
        return of_error(100 * tol * (bulk_spread(rows, model) if robust else model.y_spread))

    perfect = bound.upper <= 2 * rounding
    slack_or_none = backend.cond(perfect.any(), slack, lambda: rounding)
    enough = bound.lower * (1 + allowed) + rounding + perfect * slack_or_none
    parts = bound.lower, enough, bound.unique
    return Certificate(*(xp.broadcast_to(part, problem.hyper.rate.shape) for part in parts))


def _is_round(model: LinearModel) -> bool:
    """Whether the Hessian is known to be so well conditioned that one solve finds the minimum."""
    return backend.host and bool(model.min_curvature > 1e-6 * model.max_curvature)


def _by_solving(mse: QuadraticLoss, model: LinearModel) -> Bound:
    """A loss of least curvature m lies within |gradient|² / 2m of its minimum."""
    free, k = len(mse.gram) + model.fit_intercept, len(mse.y_mean)
    start = Params(mse.anchor, model.fit_intercept * (mse.y_mean - mse.z_mean @ mse.anchor))
    gradient = xp.vstack(mse.value_and_grad(start)[1])[:free]
    step = xp.vstack([xp.linalg.solve(mse.hessian()[:free, :free], gradient), xp.zeros((1, k))])
    p = len(mse.gram)
    value, left = mse.value_and_grad(Params(start.coef - step[:p], start.intercept - step[p]))
    gap = (xp.vstack(left)[:free] ** 2).sum() / (2 * model.min_curvature)
    return Bound(xp.maximum(value - gap, 0), value, xp.asarray(True))


def _each_distinct(bound: Callable[[Penalty], Bound], penalties: Penalty) -> Bound:
    if not backend.host:
        return backend.map(bound, penalties)
    distinct, which = np.unique(np.stack(penalties[:2], 1), axis=0, return_inverse=True)
    shared = jax.tree.map(lambda side: side[0], penalties.bounds)
    found = backend.map(lambda pair: bound(Penalty(pair[0], pair[1], shared)), distinct)
    return jax.tree.map(lambda part: part[which.ravel()], found)


def _by_newton(rows: Rows, model: LinkedModel, hyper: Hyperparameters) -> Bound:
    """A family's minimum as ``glm`` finds it. Under separation there is none, and no run is OK."""
    tol, steps = xp.asarray(xp.finfo(hyper.rate.dtype).eps ** 0.7), xp.int32(100)

    def at(strength: Array, penalty: Penalty | None) -> Bound:
        options = model.penalty._replace(l1_ratio=strength[1])
        solver: Literal["lasso", "ridge", "bounded"] = "lasso"
        if backend.host and not strength.all():
            solver = "ridge" if options.bounds is None else "bounded"
        path = PathSpec(
            lams=strength[:1],
            penalty=options,
            tol=tol,
            max_iter=5 * steps,
            solver=solver,
            fit_intercept=model.fit_intercept,
        )
        free = penalty is None or (backend.host and not strength[0] and options.bounds is None)
        spec = GLMSpec(
            family=model.loss, path=path, max_iter=steps, width=len(model.level), penalised=not free
        )
        found = fit_glm(rows, spec)
        theta = model.coordinates.from_user(Params(*(part[0] for part in found.params)))
        least = found.deviance[0] + (0 if penalty is None else penalty.value(theta.coef))
        status = found.status[0]
        known = status <= Status.RANK_DEFICIENT
        lower = xp.where(known, least * (1 - xp.minimum(found.gap[0], 1)), -xp.inf)
        return Bound(lower, xp.where(known, least, xp.inf), status == Status.OK)

    if hyper.strength is None:
        return at(xp.zeros(2, tol.dtype), None)
    if not backend.host:
        return backend.map(lambda run: at(*run), (hyper.strength, hyper.penalty))
    _, firsts, which = np.unique(hyper.strength, True, True, axis=0)
    distinct = jax.tree.map(lambda a: a[firsts], (hyper.strength, hyper.penalty))
    return jax.tree.map(lambda a: a[which.ravel()], backend.map(lambda run: at(*run), distinct))


def _by_tangent(end: Snapshot, model: LinearModel, penalty: Penalty | None) -> Bound:
    """For many features: the loss lies above any share, up to 1, of its tangent plane."""
    wide = xp.asarray(model.n_rows) < len(model.coordinates.scale) + model.fit_intercept
    if penalty is None:
        return Bound(0 * end.objective, xp.where(wide, 0, end.objective), ~wide)
    (l1, l2, _), coef, (slope, drift) = penalty, end.theta.coef, end.gradient
    slope = slope - model.coordinates.shift[:, None] * drift[:, None]
    plane = end.objective - penalty.value(coef) - (slope * coef).sum((1, 2))
    plane = plane - (xp.abs(drift) * model.y_spread).sum(1)
    # Only an L2 term or a bound can pay for a slope that the L1 term does not hold.
    endless = xp.isinf(penalty.balancing(-slope / 2))
    share = xp.where(endless, 2 * l1 / xp.abs(slope), 1).min((1, 2))
    force = -share[:, None, None] * slope / 2
    force = xp.where(endless, xp.clip(force, -l1, l1), force)
    best = penalty.balancing(force)
    paid = 2 * force * best - xp.add(*penalty.terms(best))
    unique = ~wide | (l1 + l2 > 0).any((1, 2))
    return Bound(xp.maximum(share * plane - paid.sum((1, 2)), 0), end.objective, unique)


def _by_decrement(
    rows: Rows, model: Model, tol: Array, allowed: Array, run: tuple[Snapshot, Penalty | None]
) -> Certificate:
    """For a user's loss: the minimum of its parabola at the end of the run, if it has one."""
    end, penalty = run
    unknown = Certificate(end.objective - xp.inf, end.objective - xp.inf, xp.asarray(True))
    size = sum(leaf.size for leaf in jax.tree.leaves(trained_part(end.theta)))
    if size > limits.OWN_LOSS_BOUND or not model.with_gradient:
        return unknown

    def flat(tree: PyTree) -> Array:
        return xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(tree)])

    def found() -> Certificate:
        theta, gradient = flat(trained_part(end.theta)), flat(end.gradient)
        hessian, weight = rows.total(_block_hessian, end.theta, model)
        hessian, free = hessian / weight, xp.ones(len(theta), bool)
        if model.coordinates is not None:
            coef, zero = end.theta.coef, 0 * end.theta.intercept
            terms = penalty or Penalty(0 * coef, 0 * coef)
            force = -end.gradient.coef / 2 - terms.l2 * coef
            gradient = flat((2 * (terms.subgradient(coef, force) - force), end.gradient.intercept))
            hessian = hessian + 2 * xp.diag(flat((terms.l2 + 0 * coef, zero)))
            free = flat((terms.active(coef), (zero == 0) & model.fit_intercept)) | (gradient != 0)
        scale, identity = unit_scale(xp.abs(xp.diag(hessian))), xp.diag(free | True)
        scaled = xp.where(xp.outer(free, free), hessian / xp.outer(scale, scale), identity)
        values, vectors = xp.linalg.eigh(scaled)
        flat_enough = 16 * len(theta) * xp.finfo(theta.dtype).eps
        along = (gradient / scale) @ vectors
        excess = (along**2 / xp.maximum(xp.abs(values), flat_enough)).sum() / 2
        least = xp.where(values[0] > -xp.sqrt(tol), end.objective - excess, -xp.inf)
        # Nothing is within a share of zero, so a perfect fit is held to the size of θ.
        perfect = xp.abs(least) <= 0.01 * excess + flat_enough**2 * (theta @ hessian @ theta)
        slack = perfect * tol**1.5 * (theta @ hessian @ theta)
        enough = least + allowed * xp.abs(end.objective) + slack
        return Certificate(least, enough, values[0] > flat_enough)

    return backend.cond(end.optimality <= tol, found, lambda: unknown)


@compiled()
def _block_hessian(block: Block, theta: PyTree, model: Model) -> tuple[Array, Array]:
    point, unravel = ravel_pytree(trained_part(theta))
    slope = jax.grad(lambda at: model.total(with_trained(theta, unravel(at)), block))
    times = jax.linearize(slope, point)[1]
    return jax.lax.map(times, jnp.eye(len(point), dtype=point.dtype)), block.w.sum()
