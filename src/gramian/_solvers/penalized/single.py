"""Ridge at one penalty on tall JAX rows, by the route of least squares."""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.penalty import PenaltyOptions
from gramian._core.rows import Rows
from gramian._core.spread import block_spread
from gramian._core.summary import centred
from gramian._solvers.ols.cholesky import by_cholesky
from gramian._solvers.ols.direct import Solution
from gramian._solvers.ols.implicit import differentiable, neg_gradient
from gramian._solvers.ols.refine import refine
from gramian._solvers.ols.routes import status_of
from gramian._solvers.ols.widened import in_float64, widens
from gramian._solvers.penalized.lasso import PathSolution
from gramian._solvers.penalized.problem import penalty_on


def single_ridge(
    rows: Rows, options: PenaltyOptions, lams: Array, fit_intercept: bool
) -> tuple[PathSolution, Array]:
    """The solution for ``lams`` (1,), and its intercept (1, k)."""
    if options.variance is None:
        spread = rows.summarise(block_spread)
        penalty = penalty_on(options, spread.xx / spread.weight, spread)
    else:
        penalty = options.on(options.variance)
    ridge = xp.where(lams >= 0, lams * penalty.l2[:, 0], xp.nan)

    fixed, held = backend.stop_gradient((rows, ridge))
    if widens(rows):
        found = in_float64(fixed, fit_intercept, held)
    else:
        found = by_cholesky(fixed, fit_intercept, held)
        going = found.finite & ~found.enough
        found = refine(fixed, None, found, fit_intercept, ridge=held, going=going)
    coef, intercept = differentiable(rows, found, fit_intercept, ridge)

    # The gradient times the Newton step is how far the objective lies above its minimum.
    at = Params(found.coef.hi, 0 * found.spread)
    net = found.spectrum.inverse.T @ neg_gradient(fixed, held, found.centre, at, 1, False).coef
    gap = ((net / nonzero(found.spread)) ** 2).sum(0).max()
    status, df = status_of(found)[None], _freedom(rows, ridge, found)
    return PathSolution(coef[None], gap[None], status, 0 * status, df[None]), intercept[None]


def _freedom(rows: Rows, ridge: Array, found: Solution) -> Array:
    """tr(H⁻¹G) for H = G + diag(``ridge``), with its first derivative."""
    (X, _, w), inverse = centred(rows.whole(), found.centre)[:3], found.spectrum.inverse
    share, held = w / w.sum(), backend.stop_gradient(ridge)
    df = found.spectrum.rank.astype(X.dtype) - held @ (inverse * inverse).sum(1)

    def by_rows() -> Array:
        A, weights = backend.stop_gradient((X, share))
        return weights @ ((A @ inverse) ** 2).sum(1)

    def linearised() -> Array:
        solver = inverse @ inverse.T
        slope = (solver * held) @ solver
        return share @ ((X @ slope) * X).sum(1) + xp.diag(slope - solver) @ ridge

    # That difference cancels under a heavy penalty.
    return backend.with_derivative(backend.seldom(df < 0.1, by_rows, df), linearised)
