"""Penalised fits that choose ``alpha`` by cross-validation."""

from typing import Any

import numpy as np

from gramian._api.cross_validate import cross_validate
from gramian._api.options.penalty import MAX_ITER, TOL
from gramian._api.penalized import elastic_net, ridge
from gramian._data.checks import integer
from gramian._results.fit import Fit
from gramian._results.selection import CrossValidation
from gramian.sklearn._base import Estimator, number, numbers, row_weights
from gramian.sklearn._folds import fold_ids


class RidgeCV(Estimator):
    """``Ridge`` at the one of ``alphas`` with the least held-out MSE, which is ``alpha_``.

    ``cv=None`` is leave-one-out, in closed form. ``best_score_`` is minus that MSE.
    """

    def __init__(
        self, alphas: Any = (0.1, 1.0, 10.0), *, fit_intercept: bool = True, cv: Any = None
    ) -> None:
        self.alphas, self.fit_intercept, self.cv = alphas, fit_intercept, cv

    def _fit(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        alphas, w = _listed("alphas", self.alphas, at_least=0), row_weights(y, weights)
        options: dict[str, Any] = {"weights": weights, "fit_intercept": self.fit_intercept}
        folds: Any
        # alpha is a penalty on the sum of squares, so lam depends on the weight that is trained on.
        if self.cv is not None:
            folds, forward = fold_ids(self.cv, X, y)
            parts = np.bincount(folds, w)
            trained = parts.cumsum()[:-1].mean() if forward else w.sum() - parts[1:].mean()
        elif (count := np.count_nonzero(w)) > 1:
            folds, forward, trained = "loo", False, w.sum() * (count - 1) / count
        else:
            raise ValueError("leave-one-out needs at least two rows, and X has 1 sample")
        found = cross_validate(X, y, alphas / trained, 0.0, folds=folds, forward=forward, **options)
        _check_found([found])
        self.alpha_ = float(alphas[found.best])
        self.best_score_ = -float(found.mean[found.best]) / y[0].size
        return ridge(X, y, self.alpha_ / w.sum(), **options)


class ElasticNetCV(Estimator):
    """``ElasticNet`` at the ``alpha_`` and ``l1_ratio_`` with the least held-out MSE.

    ``alphas`` is a list, or a count of them from the largest useful one down to ``eps`` times
    that. ``l1_ratio`` may be a list. ``cv=None`` is five unshuffled folds. ``alphas_`` and
    ``mse_path_`` (alphas, folds) gain a first axis for several ratios.
    """

    _several_targets = False

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        cv: Any = None,
    ) -> None:
        self.l1_ratio, self.eps, self.alphas, self.cv = l1_ratio, eps, alphas, cv
        self.fit_intercept, self.max_iter, self.tol = fit_intercept, max_iter, tol

    def _fit(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        ratios = _listed("l1_ratio", self.l1_ratio, at_least=0, at_most=1)
        grids = self._grids(X, y, row_weights(y, weights), ratios)
        folds, forward = fold_ids(self.cv, X, y)
        options: dict[str, Any] = {"weights": weights, "fit_intercept": self.fit_intercept}
        options |= {"tol": self.tol, "max_iter": self.max_iter}
        trials = [
            cross_validate(X, y, alphas, ratio, folds=folds, forward=forward, **options)
            for alphas, ratio in zip(grids, ratios, strict=True)
        ]
        best = min(_check_found(trials), key=lambda trial: trial.mean[trial.best]).fit
        self.alpha_, self.l1_ratio_ = float(best.lam), float(best.l1_ratio)
        # Afresh, so that it equals ElasticNet's: a path's fit may stop elsewhere within tol.
        fit = elastic_net(X, y, self.alpha_, self.l1_ratio_, **options)
        self.n_iter_ = int(fit.iterations)
        errors = np.array([trial.errors.T for trial in trials])
        self.mse_path_ = errors if len(ratios) > 1 else errors[0]
        self.alphas_ = grids if len(ratios) > 1 and not np.ndim(self.alphas) else grids[0]
        return fit

    def _grids(self, X: Any, y: np.ndarray, w: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        """scikit-learn's falling alphas for each ratio."""
        if np.ndim(self.alphas):
            falling = -np.sort(-_listed("alphas", self.alphas, at_least=0))
            return np.tile(falling, (len(ratios), 1))
        if not ratios.all():
            raise ValueError("with l1_ratio=0 no alpha is the largest useful one: list the alphas")
        centred = y - np.average(y, weights=w) if self.fit_intercept else y
        top = np.abs(X.T @ (w * centred)).max() / w.sum() or 1.0
        steps = np.geomspace(1, number("eps", self.eps, above=0), integer("alphas", self.alphas, 1))
        return np.outer(top / ratios, steps)


class LassoCV(ElasticNetCV):
    """``Lasso`` at the ``alpha_`` with the least held-out MSE: ``ElasticNetCV`` at ratio 1."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        cv: Any = None,
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            max_iter=max_iter,
            tol=tol,
            cv=cv,
        )


def _listed(name: str, value: Any, **bounds: Any) -> np.ndarray:
    values = np.atleast_1d(numbers(name, value, **bounds))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} must be a list of numbers, and not empty")
    return values


def _check_found(trials: list[CrossValidation]) -> list[CrossValidation]:
    """The trials that have a winner."""
    if not (found := [trial for trial in trials if trial.best is not None]):
        raise ValueError(
            "no alpha could be fitted on every fold: raise the alphas, max_iter or tol"
        )
    return found
