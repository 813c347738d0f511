"""Least squares and ridge on tall JAX rows, written to be quick in a stack of many problems.

A Cholesky factor of the rows' products gives the solution, or a start from which refinement reaches
it. Singular values take the factor's place only where it cannot be trusted.
"""

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.double import Double, double
from gramian._core.factor import pseudo_rows
from gramian._core.moments import rough_means
from gramian._core.rows import Rows
from gramian._core.summary import Summary, summary_of, weights_of
from gramian._data.block_rows import BlockRows
from gramian._solvers.ols.direct import Solution, ample
from gramian._solvers.ols.spectrum import Spectrum, condition_of, of_rows


def suits(rows: Rows) -> bool:
    """Whether the rows are JAX arrays on one device, and not wide."""
    return type(rows) is BlockRows and not backend.host and 0 < rows.n_features <= rows.n_rows


def by_cholesky(rows: Rows, fit_intercept: bool, ridge: Array | None = None) -> Solution:
    """With Σⱼ ``ridge``ⱼ wⱼ² added to the MSE. It does not know its ``misfit``.

    The solution is ``enough`` if it is right to the last digit of its size, or with a ``ridge`` to
    ``ample`` digits. Any other is a start for refinement.
    """
    X, y, w = (block := rows.whole())[:3]
    (n, p), info, c, weights = X.shape, xp.finfo(X.dtype), int(fit_intercept), weights_of(w)
    x_row, y_row = rough_means(block) if c else (xp.zeros_like(X[0]), xp.zeros_like(y[0]))
    root = xp.sqrt(w / weights[0])[:, None]
    # With a first column for the intercept, the factorisation itself finishes the centring.
    A = backend.tall(xp.hstack([root] * c + [root * (X - x_row)]))
    b, identity = root * (y - y_row), xp.eye(c + p, dtype=X.dtype)
    held = xp.zeros(c + p, X.dtype) if ridge is None else xp.pad(ridge, (c, 0))
    matrix = A.T @ A + held * identity
    lower = backend.cholesky(matrix)
    inverse = backend.invert(lower).T

    # The second round mends, in working precision, what the sums in the matrix lost.
    def correction(residual: Array, pull: Array | float) -> Array:
        return inverse @ (inverse.T @ ((residual.T @ A).T - pull))

    solved = correction(b, 0.0)
    solved = solved + correction(b - A @ solved, held[:, None] * solved)

    offsets = (matrix[0, 1:], (root * b).sum(0)) if c else (x_row, y_row)
    lower, inverse = lower[c:, c:], inverse[c:, c:]
    squares, own = backend.totals([lower.T**2, inverse.T**2])
    # Rounding blurs a column's square: that of its sum, that of its values, and underflow.
    blur = info.eps * (1 + n / limits.SHORT_SUM) ** 0.5 * (squares + offsets[0] ** 2)
    errors = own * (blur + (info.eps * x_row) ** 2 + n * info.tiny)
    total, worst, far = backend.totals([errors], [errors, own * x_row * x_row])
    sound = total <= info.eps ** (1 / 3)
    means = (Double(hi=row, lo=rest) for row, rest in zip((x_row, y_row), offsets, strict=True))
    centre = summary_of(weights, *means)

    quick = Spectrum(lower.T, inverse, xp.sqrt(squares), xp.zeros(p, bool), xp.int32(p), total)
    spectrum = backend.singly(~sound, lambda: _of_rows(rows, centre, fit_intercept, ridge), quick)

    null, peak = backend.totals([b * b], [abs(b)])
    in_range = (null > info.tiny / info.eps) & (null < info.max)
    finite = xp.isfinite(xp.append(spectrum.scale, peak)).all()
    usable = sound & (in_range | (peak == 0)).all()
    solved = xp.where(usable, solved, xp.where(finite, 0, xp.nan))
    plain = (worst <= limits.INFLATION * info.eps) & (far <= limits.INFLATION)
    return Solution(
        coef=double(solved[c:]),
        intercept=double(y_row + (solved[0] - x_row @ solved[1:]) if c else y_row),
        centre=centre,
        spectrum=spectrum._replace(condition=condition_of(spectrum, sound)),
        spread=xp.where(in_range, xp.sqrt(null), peak),
        misfit=peak,
        misfit_error=xp.full_like(worst, xp.inf),
        error=worst,
        inverse_error=xp.where(sound, total / p**0.5, info.eps * spectrum.condition),
        enough=usable & (plain if ridge is None else ample(worst)),
        finite=finite,
    )


def _of_rows(rows: Rows, centre: Summary, fit_intercept: bool, ridge: Array | None) -> Spectrum:
    """It reads no y where it can, so that problems that share their X share this too."""
    X, _, w = rows.whole()[:3]
    if len(X) <= limits.SHORT_SUM:
        A = (X - centre._x_origin) - centre._x_offset
        A = xp.sqrt(w / centre.weight)[:, None] * A
    else:
        A = pseudo_rows(rows.factor(), fit_intercept)[0]
    mean: Array = centre._x_origin
    if ridge is not None:  # which holds a column however little it varies
        A, mean = xp.vstack([A, xp.diag(xp.sqrt(ridge))]), xp.where(ridge > 0, 0, mean)
    return of_rows(A, A[:, :0], mean)[0]
