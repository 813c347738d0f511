"""A Newton step, as the least-squares problem that the exact solvers take."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.moments import Moments, block_moments
from gramian._core.rows import Rows, SummaryRows
from gramian._core.spread import block_spread
from gramian._core.status import Status, verdict
from gramian._core.summary import intercept_of
from gramian._data.block_rows import BlockRows
from gramian._data.host import ArrayRows
from gramian._data.threads import one_blas_thread
from gramian._solvers.glm.direct import solve_smooth
from gramian._solvers.glm.matrix_free import approximate_step, lams_from
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import Sums, predictor, response
from gramian._solvers.glm.products import stack
from gramian._solvers.ols.direct import doubtful
from gramian._solvers.path import PathSpec, fit_path, penalties, pose, pose_sparse, stays_sparse

#: A predictor is known to about this many roundings of its terms.
_ROUNDINGS = 100


class Step(NamedTuple):
    """``decrement`` is the fall in the objective that the step's curvature accounts for, and
    ``noise`` the decrement that rounding alone would give.

    ``status`` is that of the least-squares problem. ``nullity`` is its lack of rank, if known.
    """

    change: Params
    decrement: Array
    noise: Array
    status: Array
    nullity: Array


class Working(NamedTuple):
    """Rows whose MSE is ``scale`` times the mean deviance's second-order model, and their spec."""

    rows: Rows
    spec: PathSpec
    scale: Array | float


def newton_step(
    objective: Objective, model: Params, sums: Sums, lam: Array, nullity: Array
) -> Step:
    """``nullity`` is that of the step before."""
    if objective.products:
        return _unformed_step(objective, model, sums, lam, nullity)
    if sums.hessian is None:
        return _wide_step(objective, model, sums, lam)
    gram, force, with_intercept = _reduced(objective, sums)
    sizes = xp.sqrt(sums.hessian.diagonal / (2 * objective.weight))
    noise = _noise(objective, model, sizes)
    change: Array
    decrement: Array
    if objective.penalised and objective.spec.iterative:
        coef, working = model.coef.reshape(-1, 1), _tall(objective, model, sums, gram, force)
        found, status, _ = _solved(working, lam, coef)
        residual, before = force - gram @ (found - coef), objective.value(model, sums, lam)
        polished = _polished(objective, lam, found, residual, xp.diag(gram)[:, None], before)
        change = (polished - coef)[:, 0]
        decrement, nullity = change @ gram @ change, xp.int32(0)
    else:
        change, decrement, error, nullity = solve_smooth(
            objective, model, gram, force[:, 0], sizes[objective.width :], lam, nullity
        )
        noise = noise + xp.minimum(error**2, xp.finfo(gram.dtype).eps ** 0.5) * (
            sums.deviance / objective.weight
        )
        status = verdict(rank_deficient=nullity > 0, ill_conditioned=doubtful(error))
    intercept, more = with_intercept(change)
    both = Params(change.reshape(model.coef.shape), intercept)
    return Step(both, decrement + more, noise, status, nullity)


def default_lams(objective: Objective, model: Params, sums: Sums) -> Array:
    """Those that ``path`` would take for the least-squares problem of a step from here."""
    if objective.products:
        return lams_from(objective, model, sums)
    if sums.hessian is None:
        rows, spec, scale = _wide(objective, model)[0]
    else:
        rows, spec, scale = _tall(objective, model, sums, *_reduced(objective, sums)[:2])
    spec = spec._replace(lams=None)
    problem, centre = (pose_sparse if stays_sparse(rows, spec.solver) else pose)(rows, spec)
    return penalties(problem, centre._replace(count=objective.count), spec) / scale


def _noise(objective: Objective, model: Params, sizes: Array) -> Array:
    terms = stack(Params(model.coef, xp.abs(model.intercept) + _unit(objective))).ravel()
    return ((_ROUNDINGS * xp.finfo(terms.dtype).eps * sizes * terms) ** 2).sum()


def _unformed_step(
    objective: Objective, model: Params, sums: Sums, lam: Array, nullity: Array
) -> Step:
    """The host forms the Hessian after all once products have cost as much, and to settle a doubt
    about the columns if that is quick."""
    unknowns = model.coef.size
    formable = _formable(unknowns)
    budget = min(max(unknowns // 2, 200), limits.MAX_PRODUCTS) if formable else limits.MAX_PRODUCTS
    with one_blas_thread(backend.host):  # its threads would spin on the cores that ours need
        found = approximate_step(objective, model, sums, lam, budget)
    change, decrement, sizes, status, own = found
    doubt = Status.RANK_DEFICIENT if unknowns <= limits.BRIEF_FACTOR else Status.NOT_CONVERGED
    if formable and status >= doubt:
        formed = objective._replace(products=None)
        sums = formed.sums(model, jax.tree.map(xp.zeros_like, model))
        return newton_step(formed, model, sums, lam, nullity)
    return Step(change, decrement, _noise(objective, model, sizes.ravel()), status, own)


def _formable(unknowns: int) -> bool:
    return backend.host and unknowns <= limits.MAX_FEATURES


def _reduced(
    objective: Objective, sums: Sums
) -> tuple[Array, Array, Callable[[Array], tuple[Array, Array]]]:
    """Half the Hessian and minus half the gradient in the coefficients, at the best intercepts.

    The function gives the intercepts' change for that of the coefficients, and their decrement.
    """
    halved = jax.tree.map(lambda a: a / (2 * objective.weight), (sums.hessian, sums.gradient))
    (gram, cross, own), (slope, level) = halved
    free = objective.free_intercepts()
    sides = xp.where(free[:, None], xp.column_stack([cross, level]), 0)
    own = xp.where(free[:, None] & free, own, 0)
    # A class that is certain in every row has lost its curvature.
    own = own + xp.diag(xp.diag(own) == 0)
    solved = sides / own if objective.width == 1 else xp.linalg.solve(own, sides)
    gram, force = gram - cross.T @ solved[:, :-1], solved[:, :-1].T @ level - slope.ravel()

    def with_intercept(change: Array) -> tuple[Array, Array]:
        return -solved[:, -1] - solved[:, :-1] @ change, level @ solved[:, -1]

    return gram, force[:, None], with_intercept


def _unit(objective: Objective) -> bool:
    """Whether the link rounds as if 1 were among a predictor's terms."""
    return not (objective.design.family.quadratic or objective.design.family.bounded)


def _polished(
    objective: Objective, lam: Array, coef: Array, force: Array, curvature: Array, size: Array
) -> Array:
    """``coef`` (pK, 1), after a step in each coordinate that its solver could not resolve.

    That stops at a share of the objective's ``size``. A far row can give a column such curvature
    that a step gains less, though it is on the way to one that gains much.
    """
    penalty = objective.penalty(lam)
    best = penalty._replace(l2=penalty.l2 + curvature).balancing(force + curvature * coef)
    tol = 100 * xp.maximum(objective.spec.tol, xp.finfo(coef.dtype).eps)
    faint = (penalty.l1**2 <= tol * size * curvature) & (curvature > 0)
    unseen = curvature * (best - coef) ** 2 <= tol * size
    share = curvature * xp.abs(best - coef) / nonzero(curvature * xp.abs(coef) + penalty.l1)
    share = xp.where(faint & unseen, share, 0)
    # Steps in many coordinates at once may overshoot, so of the slight ones only one is taken.
    least = xp.clip(share.max(initial=0), xp.finfo(coef.dtype).eps ** 0.6, 1e-3)
    return xp.where(share >= least, best, coef)


def _moments(gram: Array, cross: Array, null: Array | float) -> Moments:
    x, y, one = xp.zeros_like(cross[:, 0]), xp.zeros(1, gram.dtype), xp.ones((), gram.dtype)
    return Moments(
        weight=one,
        count=one,
        _log_weight=y[0],
        _x_origin=x,
        _x_offset=x,
        _y_origin=y,
        _y_offset=y,
        xx=gram,
        xy=cross,
        yy=y + null,
    )


def _tall(objective: Objective, model: Params, sums: Sums, gram: Array, force: Array) -> Working:
    coef = model.coef.reshape(-1, 1)
    if objective.width > 1:  # a class without weight stays where it is
        gram = gram + xp.diag(~objective.free_coefficients())
    cross = gram @ coef + force
    null = sums.deviance / objective.weight + (coef * (cross + force)).sum()
    spec = objective.spec._replace(fit_intercept=False)
    return Working(SummaryRows(summary=_moments(gram, cross, null)), spec, 1.0)


def _solved(working: Working, lam: Array, start: Array) -> tuple[Array, Array, Array]:
    """Coefficients (p, 1), the status, and the intercept."""
    rows, spec, scale = working
    _, solution, centre, _ = fit_path(rows, spec._replace(lams=(scale * lam)[None]), start[None])
    coef = solution.coef[0]
    return coef, solution.status[0], intercept_of(centre, coef, spec.fit_intercept)


def _wide(objective: Objective, model: Params) -> tuple[Working, Block]:
    """On the rows themselves, with the working response and weights."""
    rows, design = objective.rows, objective.design
    block = rows.whole_sparse() if rows.compact else rows.whole()
    X, (y, offset) = block.X - design.centre, response(block, design.family, 1)
    fitted = predictor(X, 0 * design.centre, model)
    eta = xp.where(block.w[:, None] > 0, fitted + offset, 0)
    slope, curvature = design.loss(eta, y)[1], design.curvature(eta, y)[0]
    # A row that is far off has little curvature, and would have a huge working response.
    curvature = xp.maximum(curvature, 1e-3 * xp.abs(slope) * _unit(objective))
    target = xp.where(curvature > 0, fitted - slope / nonzero(curvature), 0)
    block = Block(X, target, block.w * curvature[:, 0])
    scale = 2 * objective.weight / block.w.sum()
    working = ArrayRows.of(block) if rows.compact else BlockRows(block=block)
    return Working(working, objective.spec._replace(inexact=True), scale), block


def _wide_step(objective: Objective, model: Params, sums: Sums, lam: Array) -> Step:
    (rows, spec, scale), block = _wide(objective, model)
    chosen: Array | slice = slice(None)
    if backend.host and spec.solver == "lasso" and spec.penalty.bounds is None and not rows.stored:
        # The active set and the features nearest to joining it, from where the last step ended.
        residual = block.y - block.X @ model.coef - model.intercept
        force = (block.w * residual[:, 0]) @ block.X / (2 * objective.weight)
        excess = xp.abs(force) - objective.penalty(lam).l1[:, 0]
        urge = xp.where(model.coef[:, 0] != 0, xp.inf, excess / objective.deviation)
        if (size := 2 * int(xp.count_nonzero(model.coef)) + 32) <= 4 * len(block.w):
            chosen = backend.top_k(urge, size)
            rows = SummaryRows(summary=block_moments(block._replace(X=block.X[:, chosen])))
            own = jax.tree.map(lambda a: a[chosen] if xp.ndim(a) else a, spec.penalty)
            spec = spec._replace(penalty=own)
    coef, status, intercept = _solved(Working(rows, spec, scale), lam, model.coef[chosen])
    coef, share = backend.put(0 * model.coef, chosen, coef), block.w / (2 * objective.weight)
    if spec.iterative:
        columns, residual = block_spread(block), block.y - block.X @ coef - intercept
        mean, force = columns.x_mean, ((share * residual[:, 0]) @ block.X)[:, None]
        curvature = columns.xx + (not spec.fit_intercept) * columns.weight * mean**2
        curvature, before = curvature / (2 * objective.weight), objective.value(model, sums, lam)
        coef, rough = _polished(objective, lam, coef, force, curvature[:, None], before), coef
        intercept = intercept - spec.fit_intercept * mean @ (coef - rough)
    change = Params(coef - model.coef, intercept - model.intercept)
    moved = (block.X @ change.coef + change.intercept)[:, 0]
    rounding = _ROUNDINGS * xp.finfo(moved.dtype).eps * (xp.abs(block.y[:, 0]) + _unit(objective))
    return Step(change, share @ moved**2, share @ rounding**2, status, xp.int32(0))
