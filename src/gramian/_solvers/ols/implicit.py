"""Derivatives of a least-squares solution, from its optimality condition Xᵀr = 0."""

from collections.abc import Callable

from jax import Array, lax

from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._core.moments import quadratic
from gramian._core.rows import Rows
from gramian._core.summary import Summary, centre_of, centred, intercept_of
from gramian._solvers.ols.direct import Solution


def differentiable(rows: Rows, solution: Solution, fit_intercept: bool) -> Params:
    """The solution, which was found with gradients stopped, as a function of traced rows.

    At full rank derivatives of every order are right. Otherwise the first is, for changes that
    keep the rank.
    """
    centre, neg_gradient = _normal_equation(rows, fit_intercept)
    spectrum, found = solution.spectrum, solution.coef.hi
    deficient = spectrum.rank < len(found)
    # The shortest solution lies in the range of XᵀX: it is XᵀX times these multipliers.
    multipliers = xp.where(deficient, spectrum.solve(found), 0)

    def newton_step(coef: Array) -> Array:
        stray = -neg_gradient(multipliers, 0) - coef
        stray = stray - spectrum.inverse @ (spectrum.root @ stray)
        return spectrum.solve(neg_gradient(coef, 1)) + xp.where(
            spectrum.dependent[:, None], stray, 0
        )

    def tangent_solve(jacobian: Callable[[Array], Array], value: Array) -> Array:
        # The Jacobian of a Newton step is −I at the solution.
        return lax.custom_linear_solve(jacobian, value, lambda _, v: -v, lambda _, v: -v)

    coef = lax.custom_root(newton_step, found, lambda _, root: root, tangent_solve)
    intercept = intercept_of(centre, coef, fit_intercept)
    return Params(coef, backend.with_derivative(solution.intercept.hi, lambda: intercept))


def _normal_equation(
    rows: Rows, fit_intercept: bool
) -> tuple[Summary, Callable[[Array, int], Array]]:
    """The means, and (w, c) -> Xᵀ(c y − X w) / n."""
    if rows.n_rows is None:
        m = rows.moments()
        gram, cross, _ = quadratic(m, fit_intercept)
        return m, lambda coef, c: c * cross - gram @ coef
    centre = Summary(**centre_of(rows.whole()))
    X, y, w, *_ = centred(rows.whole(), centre) if fit_intercept else rows.whole()
    share = (w / centre.weight)[:, None]
    return centre, lambda coef, c: X.T @ (share * (c * y - X @ coef))
