"""Ridge's leave-one-out for wide rows of equal weight, from their n x n products alone.

With K = XXᵀ/n and H = (K + lam)⁻¹, a fit leaves the residual lam · Hy, and a row that is held out
has the residual (Hy)ᵢ / Hᵢᵢ, at the penalty that n − 1 rows make of lam.
"""

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._core.summary import centre_of, centred, intercept_of
from gramian._selection.estimators import PathModels
from gramian._selection.validate import Trial
from gramian._solvers.path import PathSpec, penalties, pose
from gramian._solvers.penalized.lasso import PathSolution


def dual_leave_one_out(rows: Rows, spec: PathSpec) -> Trial[PathModels] | None:
    """On the host. None unless K, which squares the condition, keeps 12 digits."""
    block = rows.whole()
    if spec.penalty.factor is not None or np.ptp(block.w) or spec.solver != "ridge":
        return None
    centre, n = centre_of(block), len(block.w)
    X, y, *_ = centred(block, centre) if spec.fit_intercept else block
    lams = penalties(*pose(rows, spec), spec) if spec.lams is None else spec.lams
    values, vectors = xp.linalg.eigh(products := X @ X.T / n)
    values, U = values[int(spec.fit_intercept) :], vectors[:, int(spec.fit_intercept) :]
    if not (lams.min() > 0 and np.finfo(float).tiny ** 0.5 < values[-1] < 1e4 * values[0]):
        return None

    def solved(gains: Array) -> Array:
        """Hy, (L, k, n)."""
        return ((gains[:, None] * (y.T @ U)).reshape(-1, len(values)) @ U.T).reshape(
            len(lams), -1, n
        )

    held, gains = (1 / (values + share * lams[:, None]) for share in (1 - 1 / n, 1))
    errors = (solved(held) ** 2).sum(1).T / (U**2 @ held.T) ** 2
    dual = solved(gains)
    residual = lams[:, None, None] * dual
    coef = (dual.reshape(-1, n) @ X / n).reshape(len(lams), -1, X.shape[1]).mT
    # The duality gap is the square of what the dual solution leaves of its equation.
    gap = ((y.T - dual @ products - residual) ** 2).sum(-1) / nonzero((y**2).sum(0))
    if not np.isfinite(errors).all():
        return None
    ok = xp.zeros(len(lams), np.int32)
    solution = PathSolution(coef, gap.max(1), ok, ok, gains @ values)
    intercept = intercept_of(centre, coef, spec.fit_intercept)
    train = (residual**2).sum((1, 2)) / n
    return Trial(errors, block.w, ok, train, PathModels(lams, solution, intercept))
