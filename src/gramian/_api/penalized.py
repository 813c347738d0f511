"""Ridge, the lasso, the elastic net and their paths."""

from typing import Any

import jax
import numpy as np

from gramian._boundary import checks
from gramian._boundary.data import Data
from gramian._boundary.open import open_data, shifted
from gramian._boundary.penalty import open_lams, open_penalty
from gramian._boundary.side import has_tracer
from gramian._boundary.warn import warn
from gramian._core.penalty import Penalty
from gramian._core.status import Status
from gramian._results.penalized import Path, PenalizedFit
from gramian._solvers.penalized.routes import Answer, lasso_path, ridge_path

__all__ = ["Path", "PenalizedFit", "elastic_net", "lasso", "path", "ridge"]

TOL, MAX_ITER = 1e-6, 500


def ridge(
    X: Any,
    y: Any = None,
    lam: Any = None,
    *,
    weights: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
) -> PenalizedFit:
    """The minimiser of MSE + lam · ‖w‖², in closed form. The options are those of ``elastic_net``.

    scikit-learn's ``Ridge`` has ``alpha = n · lam``. For many penalties at the cost of one, use
    ``path`` with ``l1_ratio=0``.

    >>> fit = gm.ridge([0, 1, 2, 3], [1, 3, 2, 6], 1.25)
    >>> print(fit.coef, round(fit.intercept, 9), round(fit.df, 9))
    [0.7] 1.95 0.5
    """
    y, lam = shifted(X, y, lam)
    return elastic_net(
        X,
        y,
        lam,
        l1_ratio=0.0,
        weights=weights,
        fit_intercept=fit_intercept,
        standardize=standardize,
        penalty_factor=penalty_factor,
    )


def lasso(
    X: Any,
    y: Any = None,
    lam: Any = None,
    *,
    weights: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: Any = TOL,
    max_iter: int = MAX_ITER,
) -> PenalizedFit:
    """The minimiser of MSE + 2 · lam · ‖w‖₁, with exact zeros. See ``elastic_net`` for the options.

    ``lam`` is the ``alpha`` of scikit-learn's ``Lasso``.

    >>> gm.lasso([[0, 1], [1, 0], [2, 1], [3, 0]], [1, 3, 2, 6], 0.75).coef
    array([0.8, 0. ])
    """
    y, lam = shifted(X, y, lam)
    return elastic_net(
        X,
        y,
        lam,
        l1_ratio=1.0,
        weights=weights,
        fit_intercept=fit_intercept,
        standardize=standardize,
        penalty_factor=penalty_factor,
        tol=tol,
        max_iter=max_iter,
    )


def elastic_net(
    X: Any,
    y: Any = None,
    lam: Any = None,
    l1_ratio: Any = None,
    *,
    weights: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: Any = TOL,
    max_iter: int = MAX_ITER,
) -> PenalizedFit:
    """The minimiser of MSE + lam · Σⱼ fⱼ (2 · l1_ratio · |sⱼwⱼ| + (1 − l1_ratio) · (sⱼwⱼ)²).

    ``X`` is (n, p), or moments, a QR factor or batches in place of ``X, y``. Each response of a
    ``y`` (n, k) is fitted on its own. Derivatives come from the optimality condition.

    - ``standardize``: sⱼ is column j's standard deviation, and not 1. ``coef`` is still in the
      units of X.
    - ``penalty_factor``: f, (p,), used as given. Zero leaves a feature free.
    - ``tol``: stop when the duality gap is at most this fraction of the null objective.
    - ``max_iter``: the most rounds for a penalty, each a run of proximal steps or a Newton step.

    >>> gm.elastic_net([0, 1, 2, 3], [1, 3, 2, 6], 1.5, 0.5).coef
    array([0.5])
    """
    y, lam, l1_ratio = shifted(X, y, lam, l1_ratio)
    for name, value in (("lam", lam), ("l1_ratio", l1_ratio)):
        if value is None:
            raise TypeError(f"{name} is missing: give it after the data, or see gm.path")
    with open_data(X, y, weights, lam, l1_ratio, penalty_factor, tol) as data:
        lams = data.numbers("lam", lam, at_least=0)[None]
        penalty = open_penalty(data, l1_ratio, standardize, penalty_factor)
        answer = _solve(data, lams, penalty, fit_intercept, tol, max_iter)
        answer = jax.tree.map(lambda leaf: leaf[0], answer)
        fit = data.deliver(PenalizedFit(lam=answer.lams, **_fields(answer, penalty)))
        if data.host and fit.status != Status.OK:
            warn(_doubt(data, fit))
        return fit


def path(
    X: Any,
    y: Any = None,
    lams: Any = None,
    l1_ratio: Any = 1.0,
    *,
    weights: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: Any = TOL,
    max_iter: int = MAX_ITER,
) -> Path:
    """``elastic_net`` at each of ``lams`` (L,), in the order given. Check ``status`` for each.

    Without ``lams`` it takes 100, falling from the smallest that keeps every penalised feature at
    zero to 1e-3 of that, or 1e-2 where there are no more rows than features. With ``l1_ratio=0``
    one factorisation serves all, and they run from almost no fit to almost no penalty.

    >>> path = gm.path([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(path.lams[0], path.coef[0], path.coef[-1])
    1.75 [0.] [1.3986]
    """
    if y is not None and lams is not None and shifted(X, y, None)[0] is None:
        y, lams, l1_ratio = shifted(X, y, lams, None)  # path(m, lams, l1_ratio)
    y, lams = shifted(X, y, lams)
    with open_data(X, y, weights, lams, l1_ratio, penalty_factor, tol) as data:
        lams = None if lams is None else open_lams(data, lams)
        penalty = open_penalty(data, l1_ratio, standardize, penalty_factor)
        answer = _solve(data, lams, penalty, fit_intercept, tol, max_iter)
        return data.deliver(Path(lams=answer.lams, **_fields(answer, penalty)))


def _solve(
    data: Data, lams: Any, penalty: Penalty, fit_intercept: bool, tol: Any, max_iter: int
) -> Answer:
    tol = data.numbers("tol", tol, at_least=0)
    rounds = np.int32(min(checks.integer("max_iter", max_iter, 1), 2**31 - 1))
    if _zero(penalty.l1_ratio) or (lams is not None and _zero(lams)):
        penalty = penalty._replace(l1_ratio=np.zeros((), data.dtype))  # type: ignore[arg-type]
        answer = data.run(ridge_path, lams, penalty, fit_intercept=bool(fit_intercept))
    else:
        answer = data.run(lasso_path, lams, penalty, tol, rounds, fit_intercept=bool(fit_intercept))
    return jax.device_get(answer) if data.host else answer


def _fields(answer: Answer, penalty: Penalty) -> dict[str, Any]:
    return answer.solution._asdict() | {"intercept": answer.intercept, "l1_ratio": penalty.l1_ratio}


def _zero(value: Any) -> bool:
    return not has_tracer(value) and not np.any(value)


def _doubt(data: Data, fit: PenalizedFit) -> str:
    if fit.status == Status.NOT_CONVERGED:
        return (
            f"The duality gap is {fit.gap:.1e} of the null objective, above tol. Raise max_iter, "
            "tol or lam."
        )
    if fit.status == Status.NONFINITE_INPUT:
        return "X, y or the penalty is too large or too small for float64: rescale it."
    remedy = "Raise lam or drop nearly dependent columns"
    if fit.df is not None and not data.rows.has_factor:
        remedy += ", or fit the rows or a gm.qr_factor of them, which keep twice the digits"
    if fit.status == Status.RANK_DEFICIENT:
        return (
            "X has constant or linearly dependent columns that the penalty is too small to "
            f"settle, so many coefficients fit equally well and these are the shortest. {remedy}."
        )
    return f"X is so ill-conditioned that under half of the digits can be trusted. {remedy}."
