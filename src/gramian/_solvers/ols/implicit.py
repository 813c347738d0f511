"""Derivatives of a least-squares or ridge solution, from its optimality condition."""

import jax
from jax import Array

from gramian._core.backend import backend, custom_jvp, xp
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.summary import Summary, centred, mean_shift
from gramian._solvers.ols.direct import Solution

Inputs = tuple[Rows, Array | None, Solution]


def differentiable(
    rows: Rows, solution: Solution, fit_intercept: bool, ridge: Array | None = None
) -> Params:
    """The solution, which was found with gradients stopped, as a function of rows and ``ridge``.

    At full rank derivatives of every order are right. Otherwise the first is, for changes that
    keep the rank.
    """

    def tangent(primals: Inputs, tangents: Inputs) -> tuple[Params, Params]:
        (rows, ridge, solution), params = primals, solved(*primals)
        # The unknowns are the coefficients and the prediction at the means, which stay fixed.
        centre = solution.centre if fit_intercept else jax.tree.map(xp.zeros_like, solution.centre)
        level = params.intercept + centre.x_mean @ params.coef
        at = Params(params.coef, level - backend.stop_gradient(level))
        spectrum = solution.spectrum

        def change(params: Params, of_y: int) -> Params:
            def imbalance(rows: Rows, ridge: Array | None) -> Params:
                return neg_gradient(rows, ridge, centre, params, of_y, fit_intercept)

            return jax.jvp(imbalance, (rows, ridge), tangents[:2])[1]

        def times(move: Array) -> Array:
            moved = Params(move[:-1], move[-1])
            return -xp.vstack(neg_gradient(rows, ridge, centre, moved, 0, fit_intercept))

        def solve(push: Array) -> Array:
            """A second round gains the digits that a Cholesky factor lacks."""
            rough = spectrum.solve(push[:-1])
            left = push - times(xp.vstack([rough, push[-1]]))
            return xp.vstack([rough + spectrum.solve(left[:-1]), push[-1]])

        # One array, since reverse mode fails where only a part of the right side moves.
        both = backend.linear_solve(times, xp.vstack(change(at, 1)), solve)
        coef: Array = both[:-1]
        # The shortest solution is XᵀX times these multipliers, and so turns with the range of XᵀX.
        multipliers = spectrum.solve(solution.coef.hi)
        multipliers = xp.where(spectrum.rank < len(coef), multipliers, 0)
        stray: Array = -change(Params(multipliers, 0 * at.intercept), 0).coef
        stray = stray - spectrum.inverse @ (spectrum.root @ stray)
        stray = xp.where(spectrum.dependent[:, None], stray, 0)
        return params, Params(coef + stray, both[-1] - centre.x_mean @ (coef + stray))

    @custom_jvp(tangent)
    def solved(rows: Rows, ridge: Array | None, solution: Solution) -> Params:
        return Params(solution.coef.hi, solution.intercept.hi)

    return solved(rows, ridge, solution)


def neg_gradient(
    rows: Rows, ridge: Array | None, centre: Summary, params: Params, of_y: int, fit_intercept: bool
) -> Params:
    """Minus half the objective's gradient, for rows less ``centre`` and ``of_y`` times their y."""
    coef, level = params.coef, fit_intercept * params.intercept
    if rows.n_rows is None:
        dx, dy = mean_shift(centre, m := rows.moments())
        mean = of_y * dy - level - dx @ coef
        pull = (of_y * m.xy - m.xx @ coef) / m.weight + xp.outer(dx, mean)
    else:
        X, y, w = centred(rows.whole(), centre)[:3]
        fitted = X @ coef + level
        residual = (w / w.sum())[:, None] * (y - fitted if of_y else -fitted)
        pull, mean = (residual.T @ X).T, residual.sum(0)
    return Params(pull if ridge is None else pull - ridge[:, None] * coef, fit_intercept * mean)
