"""A Newton step, as the least-squares problem that the exact solvers take."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.moments import Moments, block_moments
from gramian._core.rows import Rows, SummaryRows
from gramian._core.status import verdict
from gramian._core.summary import intercept_of
from gramian._data.block_rows import BlockRows
from gramian._data.host import ArrayRows
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import Sums, predictor, response
from gramian._solvers.ols.direct import from_moments
from gramian._solvers.path import PathSpec, fit_path, penalties, pose, pose_sparse, stays_sparse

#: Past this relative error in the Hessian's inverse, the steps no longer mend one another.
_UNRELIABLE = 1e-4


class Step(NamedTuple):
    """``decrement`` is the fall in the objective that the step's curvature accounts for.

    ``status`` is that of the least-squares problem, and ``rank`` its rank where that is known.
    """

    change: Params
    decrement: Array
    status: Array
    rank: Array


class Working(NamedTuple):
    """Rows whose MSE is ``scale`` times the mean deviance's second-order model, and their spec."""

    rows: Rows
    spec: PathSpec
    scale: Array | float


def newton_step(objective: Objective, model: Params, sums: Sums, lam: Array) -> Step:
    if sums.hessian is None:
        return _wide_step(objective, model, lam)
    gram, force, with_intercept = _reduced(objective, sums)
    change: Array
    if objective.penalised:
        found = _solved(_tall(objective, model, sums, gram, force), lam, model.coef.reshape(-1, 1))
        change, status, rank = found[0] - model.coef.reshape(-1, 1), found[1], xp.int32(0)
    else:
        # Solved for the change itself, so that each step mends the rounding of the one before.
        free = objective.free_coefficients()
        direct = from_moments(_moments(gram[free][:, free], force[free], 1.0), False)
        change, rank = backend.put(0 * force, free, direct.coef.hi), direct.spectrum.rank
        status = verdict(
            rank_deficient=rank < len(direct.coef.hi),
            ill_conditioned=~(direct.inverse_error <= _UNRELIABLE),
        )
    intercept, decrement = with_intercept(change[:, 0])
    decrement = decrement + (change * (gram @ change)).sum()
    return Step(Params(change.reshape(model.coef.shape), intercept), decrement, status, rank)


def default_lams(objective: Objective, model: Params, sums: Sums) -> Array:
    """Those that ``path`` would take for the least-squares problem of a step from here."""
    if sums.hessian is None:
        rows, spec, scale = _wide(objective, model)[0]
    else:
        rows, spec, scale = _tall(objective, model, sums, *_reduced(objective, sums)[:2])
    spec = spec._replace(lams=None)
    problem, centre = (pose_sparse if stays_sparse(rows, spec.solver) else pose)(rows, spec)
    return penalties(problem, centre._replace(count=objective.count), spec) / scale


def _reduced(
    objective: Objective, sums: Sums
) -> tuple[Array, Array, Callable[[Array], tuple[Array, Array]]]:
    """Half the Hessian and minus half the gradient in the coefficients, at the best intercepts.

    The function gives the intercepts' change for that of the coefficients, and their decrement.
    """
    halved = jax.tree.map(lambda a: a / (2 * objective.weight), (sums.hessian, sums.gradient))
    (gram, cross, own), (slope, level) = halved
    free = objective.free_intercepts()
    sides = xp.column_stack([cross[free], level[free]])
    solved = xp.linalg.solve(own[free, free], sides)
    gram, force = (
        gram - cross[free].T @ solved[:, :-1],
        solved[:, :-1].T @ level[free] - slope.ravel(),
    )

    def with_intercept(change: Array) -> tuple[Array, Array]:
        moved = backend.put(0 * level, free, -solved[:, -1] - solved[:, :-1] @ change)
        return moved, level[free] @ solved[:, -1]

    return gram, force[:, None], with_intercept


def _moments(gram: Array, cross: Array, null: Array | float) -> Moments:
    x, y, one = xp.zeros_like(cross[:, 0]), xp.zeros(1, gram.dtype), xp.ones((), gram.dtype)
    means = {"_x_origin": x, "_x_offset": x, "_y_origin": y, "_y_offset": y}
    return Moments(weight=one, count=one, _log_weight=y[0], **means, xx=gram, xy=cross, yy=y + null)


def _tall(objective: Objective, model: Params, sums: Sums, gram: Array, force: Array) -> Working:
    coef = model.coef.reshape(-1, 1)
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
    rows, family = objective.rows, objective.design.family
    block = rows.whole_sparse() if rows.compact else rows.whole()
    X, (y, offset) = block.X - objective.design.centre, response(block, family, 1)
    fitted = predictor(X, 0 * objective.design.centre, model)
    slope = family.gradient(fitted + offset, y)
    # A row that is far off has little curvature, and would have a huge working response.
    floor = 1e-3 * xp.abs(slope) + xp.finfo(y.dtype).eps ** 2
    curvature = xp.maximum(family.curvature(fitted + offset, y), floor)
    block = Block(X, fitted - slope / curvature, block.w * curvature[:, 0])
    scale = 2 * objective.weight / block.w.sum()
    working = ArrayRows.of(block) if rows.compact else BlockRows(block=block)
    return Working(working, objective.spec._replace(inexact=True), scale), block


def _wide_step(objective: Objective, model: Params, lam: Array) -> Step:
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
    change = Params(
        backend.put(0 * model.coef, chosen, coef) - model.coef, intercept - model.intercept
    )
    moved = (block.X @ change.coef + change.intercept)[:, 0]
    return Step(change, block.w @ moved**2 / (2 * objective.weight), status, xp.int32(0))
