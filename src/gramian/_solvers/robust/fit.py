"""From rows to a quantile or Huber fit with standard errors, by way of whitened columns."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._solvers.ols import routes
from gramian._solvers.ols.direct import Solution, doubtful
from gramian._solvers.ols.estimate import whiten
from gramian._solvers.ols.inference import t_tests
from gramian._solvers.robust.problem import OrthonormalRows, RobustSolution
from gramian._solvers.robust.ranks import median

Solver = Callable[[OrthonormalRows, Array, Array, Array], RobustSolution]


def robust_fits(
    rows: Rows,
    settings: Array,
    valid: Array,
    level: Array,
    max_iter: Array,
    *,
    method: Solver,
    fit_intercept: bool,
) -> tuple[dict[str, Any], Solution]:
    """The fields of a ``RobustFit``, and the least-squares solution that whitened the columns.

    There is a fit for each of the method's ``settings`` (m,), along a leading axis.
    """
    squares = routes.solve(
        backend.stop_gradient(rows), None, "auto", fit_intercept, True, last_digits=False
    )
    X, Y, w = rows.whole()[:3]
    design, loadings = _whitened(X, w, squares, fit_intercept)
    count, spectrum = squares.centre.count, squares.spectrum
    dof = count - spectrum.rank - fit_intercept

    def fit_all(setting: Array) -> dict[str, Any]:
        def fit(y: Array) -> dict[str, Any]:
            return _fit(design, loadings, y, setting, max_iter, method, fit_intercept)

        return jax.tree.map(lambda a: xp.moveaxis(a, 0, -1), backend.map(fit, Y.T))

    found = backend.map(fit_all, settings)
    value, root, size = found.pop("value"), found.pop("root"), found.pop("size")
    variance = (root * root).sum(2)
    known = (variance.max(1, keepdims=True) > 0) & (dof > 0)
    unit = xp.where(known, found.pop("unit")[:, None], xp.nan)
    stderr = unit * xp.where(variance > 0, xp.sqrt(nonzero(variance)), 0)
    slopes = xp.moveaxis(root[:, 1:] * unit[:, None], -1, 1)
    status = verdict(
        rank_deficient=spectrum.rank < rows.n_features,
        ill_conditioned=doubtful(squares.inverse_error)
        | doubtful(xp.finfo(w.dtype).eps * size.max(1)),
        not_converged=~found.pop("converged").all(1),
        nonfinite_input=~(squares.finite & all_finite(level) & valid),
    )
    shared = {"count": count, "dof": dof, "rank": spectrum.rank, "level": level}
    return {
        **found,
        **t_tests(value, stderr, level, xp.where(dof > 0, dof, xp.nan)),
        **{name: xp.broadcast_to(a, settings.shape) for name, a in shared.items()},
        "intercept": value[:, 0],
        "coef": value[:, 1:],
        "cov": None if rows.wide else xp.moveaxis(slopes @ slopes.mT, 1, -1),
        "iterations": found["iterations"].max(1),
        "status": status,
    }, squares


def _whitened(
    X: Array, w: Array, squares: Solution, fit_intercept: bool
) -> tuple[OrthonormalRows, Array]:
    """The design, and the matrix from its coefficients to the intercept and the user's."""
    centre, inverse = squares.centre, squares.spectrum.inverse
    constant, w = xp.asarray(fit_intercept, X.dtype), w / w.sum()
    # A step scales every column by the same weights, which is quickest if each is contiguous.
    Z = backend.barrier(whiten(X, centre._x_origin, centre._x_offset, inverse, constant).T).T
    unused = xp.append(not fit_intercept, xp.arange(inverse.shape[1]) >= squares.spectrum.rank)
    first = constant * xp.append(1, -centre.x_mean @ inverse)
    loadings = xp.vstack([first, xp.pad(inverse, ((0, 0), (1, 0)))])
    return OrthonormalRows(Z, w, unused, backend.stop_gradient(w @ xp.abs(Z))), loadings


def _fit(
    design: OrthonormalRows,
    loadings: Array,
    y: Array,
    setting: Array,
    max_iter: Array,
    method: Solver,
    fit_intercept: bool,
) -> dict[str, Any]:
    """One response. The covariance of its parameters is ``unit``² times ``root`` rootᵀ."""
    centre, unit = _location_and_scale(*backend.stop_gradient((y, design.w)), fit_intercept)
    found = method(design, (y - centre) / unit, setting, max_iter)
    meat = backend.cholesky(design.gram((design.w * found.scores) ** 2))
    root = loadings @ xp.linalg.solve(design.gram(design.w), meat)
    deviation = xp.where(found.variance > 0, xp.sqrt(nonzero(found.variance)), 0)
    fields = {
        "value": unit * (loadings @ found.coef) + centre * (xp.arange(len(loadings)) == 0),
        "root": deviation * root,
        "unit": unit,
        "size": design.size(found.coef),
        "iterations": found.iterations,
        "converged": found.converged,
    }
    if found.scale is None:
        return fields | {"loss": found.loss * unit, "gap": found.gap}
    return fields | {"loss": found.loss * unit * unit, "scale": found.scale * unit}


def _location_and_scale(y: Array, w: Array, fit_intercept: bool) -> tuple[Array, Array]:
    """The median, and a typical weighted distance from it, which neither ties nor outliers set."""
    centre = median(y, w) if fit_intercept else xp.zeros((), y.dtype)
    distance = xp.abs(y - centre) * (w * (w > 0).sum(dtype=w.dtype))
    differs = (distance > 0) | ~(distance > 0).any()
    return centre, nonzero(median(distance, differs.astype(y.dtype)))
