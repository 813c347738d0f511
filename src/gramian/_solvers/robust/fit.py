"""From rows to a quantile or Huber fit and its noise, by way of whitened columns."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero, norm
from gramian._core.rows import Rows
from gramian._core.status import verdict
from gramian._solvers.inference.aliasing import Aliasing, aliasing_of
from gramian._solvers.inference.sandwich import remainder
from gramian._solvers.ols import routes
from gramian._solvers.ols.direct import Solution, doubtful
from gramian._solvers.ols.estimate import loadings_of, whiten
from gramian._solvers.robust.noise import Noise, Residuals
from gramian._solvers.robust.problem import OrthonormalRows, RobustSolution
from gramian._solvers.robust.ranks import median


class Criterion(NamedTuple):
    """A loss: its solver, and its noise for a sandwich or for classical errors."""

    solve: Callable[[OrthonormalRows, Array, Array, Array], RobustSolution]
    noise: Callable[[Residuals], Noise]


class Fits(NamedTuple):
    """One response's fit, or many along leading axes (settings, k).

    ``value`` (1 + p,) has the intercept first. ``bread`` (m, m) is the inverse of the sandwich's,
    ``spread`` is that of y, and the rest are as in ``RobustSolution`` and ``Noise``.
    """

    value: Array
    residual: Array
    scores: Array
    sizes: Array
    bread: Array
    unit: Array
    spread: Array
    size: Array
    loss: Array
    gap: Array | None
    scale: Array | None
    iterations: Array
    converged: Array


class RobustEstimate(NamedTuple):
    """``squares`` is the least-squares solution that whitened the columns."""

    fits: Fits
    status: Array
    design: OrthonormalRows
    loadings: Array
    weights: Array
    leverage: Array
    n: Array
    squares: Solution
    aliasing: Aliasing | None


def robust_fits(
    rows: Rows,
    settings: Array,
    valid: Array,
    max_iter: Array,
    *,
    criterion: Criterion,
    fit_intercept: bool,
    counted: bool,
) -> RobustEstimate:
    """A fit for each of the ``settings`` (m,). Rows may be ``counted`` as often as they weigh."""
    squares = routes.solve(
        backend.stop_gradient(rows), None, "auto", fit_intercept, True, last_digits=False
    )
    X, Y, w = rows.whole()[:3]
    design, loadings = _whitened(X, w, squares, fit_intercept)
    count = w.sum() if counted else squares.centre.count
    leverage = ((w > 0) / count if counted else design.w) * (design.Z**2).sum(1)
    exact = xp.isnan(remainder(leverage))
    leverage = xp.where(exact, 0, leverage)

    def fit(y: Array, setting: Array) -> Fits:
        centre, unit = _location_and_scale(*backend.stop_gradient((y, design.w)), fit_intercept)
        found = criterion.solve(design, y := (y - centre) / unit, setting, max_iter)
        residuals = Residuals(design, y, found, setting, count, leverage, exact)
        noise = criterion.noise(residuals)
        return Fits(
            value=unit * (loadings @ found.coef) + centre * (xp.arange(len(loadings)) == 0),
            residual=residuals.values,
            scores=noise.scores,
            sizes=noise.sizes,
            bread=design.solver(design.w * noise.slopes)(xp.eye(len(found.coef), dtype=y.dtype)),
            unit=unit * noise.unit,
            spread=unit,
            size=design.size(found.coef),
            loss=found.loss * unit * (1 if found.scale is None else unit),
            gap=found.gap,
            scale=None if found.scale is None else found.scale * unit,
            iterations=found.iterations,
            converged=found.converged,
        )

    fits = backend.map(lambda setting: backend.map(lambda y: fit(y, setting), Y.T), settings)
    status = verdict(
        rank_deficient=squares.spectrum.rank < rows.n_features,
        ill_conditioned=doubtful(squares.inverse_error)
        | doubtful(xp.finfo(w.dtype).eps * fits.size.max(1)),
        not_converged=~fits.converged.all(1),
        nonfinite_input=~(squares.finite & valid),
    )
    aliasing = aliasing_of(squares.spectrum, fit_intercept * squares.centre.x_mean)
    return RobustEstimate(fits, status, design, loadings, w, leverage, count, squares, aliasing)


def is_fit_of(found: RobustEstimate, claimed: Array, eps: Array) -> Array:
    """Whether ``claimed`` (settings, k, 1 + p), of a dtype with this ``eps``, is that fit."""
    spectrum, centre = found.squares.spectrum, xp.append(1, found.squares.centre.x_mean)
    change, value = claimed - found.fits.value, abs(found.fits.value)
    distance = norm(change[..., 1:] @ spectrum.root.T, -1) + abs(change @ centre)
    terms = value @ (abs(centre) + xp.append(0, spectrum.scale))
    return (distance <= eps**0.25 * found.fits.spread + 64 * eps * terms).all(1)


def _whitened(
    X: Array, w: Array, squares: Solution, fit_intercept: bool
) -> tuple[OrthonormalRows, Array]:
    """The design, and the matrix from its coefficients to the intercept and the user's."""
    centre, inverse = squares.centre, squares.spectrum.inverse
    constant, w = xp.asarray(fit_intercept, X.dtype), w / w.sum()
    # A step scales every column by the same weights, which is quickest if each is contiguous.
    Z = backend.barrier(whiten(X, centre._x_origin, centre._x_offset, inverse, constant).T).T
    unused = xp.append(not fit_intercept, xp.arange(inverse.shape[1]) >= squares.spectrum.rank)
    loadings = loadings_of(centre.x_mean, inverse, constant)
    design = OrthonormalRows(Z, w, unused, backend.stop_gradient(w @ xp.abs(Z)))
    if backend.host:
        return design, loadings
    # The leverages need columns that stay orthonormal as the rows move.
    eye = xp.eye(len(unused), dtype=w.dtype)
    L = xp.linalg.cholesky(backend.with_derivative(eye, lambda: (Z.T * w) @ Z))
    turn = backend.solve_triangular(L, eye, lower=True).T
    return design._replace(Z=backend.with_derivative(Z, lambda: Z @ turn)), loadings @ turn


def _location_and_scale(y: Array, w: Array, fit_intercept: bool) -> tuple[Array, Array]:
    """The median, and a typical weighted distance from it, which neither ties nor outliers set."""
    centre = median(y, w) if fit_intercept else xp.zeros((), y.dtype)
    distance = xp.abs(y - centre) * (w * (w > 0).sum(dtype=w.dtype))
    differs = (distance > 0) | ~(distance > 0).any()
    return centre, nonzero(median(distance, differs.astype(y.dtype)))
