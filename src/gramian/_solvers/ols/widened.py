"""Least squares and ridge on float32 rows, by the normal equation in float64.

The products of the rows are then exact and in range, and their sums have more than twice the
digits of the data. So they show the rank as the rows would, and nearly always give each coefficient
to its last digit. That is quicker than refinement, and there is far less to compile.
"""

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.double import in_two
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._core.summary import heaviest_row, summary_of, weights_of
from gramian._data.blocks import on_cpu
from gramian._solvers.ols.direct import Solution
from gramian._solvers.ols.spectrum import condition_of, inverted, of_gram

#: The rounding of the data, and that of the sums.
_EPS, _FINE = (float(np.finfo(dtype).eps) for dtype in (np.float32, np.float64))


def widens(rows: Rows) -> bool:
    """Whether rows that suit a Cholesky factor are float32 on a CPU, and have few columns."""
    few = rows.n_features < limits.WIDENED_FEATURES
    return few and rows.whole().X.dtype == np.float32 and on_cpu()


def in_float64(rows: Rows, fit_intercept: bool, ridge: Array | None = None) -> Solution:
    """With Σⱼ ``ridge``ⱼ wⱼ² added to the MSE. It does not know its ``misfit``."""
    origin = heaviest_row(rows.whole())
    origin = origin if fit_intercept else jax.tree.map(xp.zeros_like, origin)
    return backend.in_float64(
        lambda: jax.tree.map(_narrow, _solved(rows, origin, float(fit_intercept), ridge))
    )


def _solved(rows: Rows, origin: tuple[Array, Array], c: float, ridge: Array | None) -> Solution:
    """``c`` is 1 with an intercept, and 0 without."""
    (X, y, w), p = rows.whole()[:3], rows.n_features
    weight, identity = w.sum(dtype=xp.float64), xp.eye(p)

    def products(block: Block) -> tuple[Array, Array, Array]:
        root = xp.sqrt(block.w / weight)[:, None]
        A, b = (part - row.astype(xp.float64) for part, row in zip(block, origin, strict=False))
        A = xp.pad(A, ((0, 0), (1, 0)), constant_values=c)
        A, b = backend.tall(root * A, 32), root * b
        return A.T @ A, (b.T @ A).T, (b * b).sum(0)

    xx, xy, yy = backend.in_parts(lambda: rows.total(products), (X, w))
    x_rest, y_rest = xx[0, 1:], xy[0]
    mean, held = origin[0] + x_rest, xp.zeros(p) if ridge is None else ridge
    gram = xx[1:, 1:] - x_rest[:, None] * x_rest + held * identity
    quick, own = inverted(gram)
    squares = quick.scale**2
    # The first bounds the inverse's error, and the second how near the rank is to being in doubt.
    blur, doubt = backend.totals([own * (squares + x_rest**2), own * (p * squares + mean**2)])
    sound = doubt < 1e-3 / _EPS**2
    # A ridge holds a column however little it varies.
    spectrum = backend.singly(~sound, lambda: of_gram(gram, mean * (held == 0), _EPS), quick)

    def solve(force: Array) -> Array:
        return backend.product(spectrum.inverse, backend.product(spectrum.inverse, force, 0))

    coef, scale = solve(xy[1:] - x_rest[:, None] * y_rest), spectrum.scale[:, None]
    unit, far = abs(scale * coef), xp.broadcast_to(abs(mean[:, None]) / scale, coef.shape)
    shift, size, far, tight = backend.totals(
        [mean[:, None] * coef, unit, far], [(unit > 0) / nonzero(unit)]
    )
    intercept = origin[1] + y_rest - shift
    tight = xp.maximum(tight, far / abs(intercept)) if c else tight
    sure = sound & (_FINE * blur * size * tight <= _EPS).all()

    def refined() -> tuple[Array, Array]:
        # Tied, the two products do not share a widened copy of X.
        fitted = backend.product(*backend.tied((X, coef)))
        residual = (y - intercept - fitted) * (w / weight)[:, None]
        force, level = backend.product(*backend.tied((X, residual)), 0), c * residual.sum(0)
        force = (force - mean[:, None] * level) * (xp.diag(xx)[1:, None] > 0)
        change = solve(force - held[:, None] * coef)
        return coef + change, intercept + level - (mean[:, None] * change).sum(0)

    coef, intercept = backend.seldom(~sure, refined, (coef, intercept))
    spread, error = xp.sqrt(xp.maximum(yy - y_rest**2, 0)), xp.full_like(blur, _EPS)
    return Solution(
        coef=in_two(coef),
        intercept=in_two(intercept),
        centre=summary_of(weights_of(w), in_two(mean), in_two(origin[1] + y_rest)),
        spectrum=spectrum._replace(condition=condition_of(spectrum, sound)),
        spread=spread,
        misfit=spread,
        misfit_error=xp.full_like(blur, xp.inf),
        error=error,
        inverse_error=error,
        enough=xp.asarray(True),
        finite=xp.isfinite(shift + y_rest).all(),
    )


def _narrow(array: Array) -> Array:
    return array.astype(xp.float32) if array.dtype == xp.float64 else array
