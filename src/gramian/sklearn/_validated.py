"""The lasso and the elastic net with the ``alpha`` of least held-out error."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gramian._api.cross_validate import cross_validate
from gramian._api.penalized import elastic_net, path
from gramian._api.textbook import mse
from gramian._core.status import Status
from gramian._data.checks import integer
from gramian._models.options.penalty import MAX_ITER, TOL
from gramian._results.fit import Fit
from gramian.sklearn._base import Matrix, Regressor, listed, number, row_weights
from gramian.sklearn._folds import Checked, Splits, as_folds, splits_of, validate_paths


class ElasticNetCV(Regressor):
    """``ElasticNet`` at the ``alpha_`` and ``l1_ratio_`` with the least held-out MSE.

    ``alphas`` is a list, or a count of them from the largest useful one down to ``eps`` times
    that. ``l1_ratio`` may be a list. ``cv=None`` is five unshuffled folds, and
    every split counts alike. ``alphas_`` and ``mse_path_`` (alphas, splits) gain a first axis for
    several ratios.
    """

    _several_targets = False

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: ArrayLike = 100,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        cv: object = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        random_state: object = None,
        positive: bool = False,
    ) -> None:
        self.l1_ratio, self.eps, self.alphas, self.cv = l1_ratio, eps, alphas, cv
        self.fit_intercept, self.max_iter, self.tol = fit_intercept, max_iter, tol
        self.copy_X, self.n_jobs, self.random_state = copy_X, n_jobs, random_state
        self.positive = positive

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        ratios = listed("l1_ratio", self.l1_ratio, at_least=0, at_most=1)
        w = row_weights(y, weights)
        grids = self._grids(X, y, w, ratios)
        whole, splits = Checked(X, y, weights), splits_of(self.cv, X, y, w)
        options: dict[str, Any] = {"fit_intercept": self.fit_intercept}
        options |= {"tol": self.tol, "max_iter": self.max_iter, "bounds": self._bounds}
        trials = [_trial(whole, splits, *grid, options) for grid in zip(grids, ratios, strict=True)]
        errors, status = map(np.array, zip(*trials, strict=True))
        if not (usable := status < Status.NOT_CONVERGED).any():
            raise ValueError(
                "no alpha could be fitted on every fold: raise the alphas, max_iter or tol"
            )
        best = np.unravel_index(np.where(usable, errors.mean(2), np.inf).argmin(), grids.shape)
        self.alpha_, self.l1_ratio_ = float(grids[best]), float(ratios[best[0]])
        # Afresh, so that it equals ElasticNet's: a path's fit may stop elsewhere within tol.
        fit = elastic_net(X, y, self.alpha_, self.l1_ratio_, weights=weights, **options)
        self.n_iter_ = int(fit.iterations)
        self.mse_path_ = errors.squeeze()
        self.alphas_ = grids if len(ratios) > 1 and not np.ndim(self.alphas) else grids[0]
        return fit

    def _grids(self, X: Matrix, y: np.ndarray, w: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        """scikit-learn's falling alphas for each ratio."""
        if np.ndim(self.alphas):
            falling = -np.sort(-listed("alphas", self.alphas, at_least=0))
            return np.tile(falling, (len(ratios), 1))
        if not ratios.all():
            raise ValueError("with l1_ratio=0 no alpha is the largest useful one: list the alphas")
        share = w / w.sum()
        mean = share @ X if self.fit_intercept else np.zeros(X.shape[1])
        target = share * (y - share @ y if self.fit_intercept else y)
        # A centred y sums to zero only to rounding, which a column's offset would multiply.
        slopes = target @ X - target.sum() * mean if sparse.issparse(X) else target @ (X - mean)
        top = (slopes if self.positive else np.abs(slopes)).max(initial=0) or 1.0
        steps = np.geomspace(1, number("eps", self.eps, above=0), integer("alphas", self.alphas, 1))
        return np.outer(top / ratios, steps)


class LassoCV(ElasticNetCV):
    """``Lasso`` at the ``alpha_`` with the least held-out MSE: ``ElasticNetCV`` at ratio 1."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: ArrayLike = 100,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        cv: object = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        random_state: object = None,
        positive: bool = False,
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
        self.copy_X, self.n_jobs, self.random_state = copy_X, n_jobs, random_state
        self.positive = positive


def _trial(
    whole: Checked, splits: Splits, alphas: np.ndarray, ratio: float, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out MSE (alphas, splits), and each alpha's worst status."""
    X, y, weights = whole
    if folds := as_folds(splits, len(y)):  # one pass then serves all the splits
        ids, forward = folds
        found = cross_validate(
            X, y, alphas, ratio, None, ids, forward=forward, weights=weights, **options
        )
        return found.errors.T, found.status
    scores = validate_paths(
        lambda rows: path(rows.X, rows.y, alphas, ratio, weights=rows.weights, **options),
        lambda fits, rows: mse(fits, rows.X, rows.y, weights=rows.weights),
        whole,
        splits,
    )
    return np.transpose(scores.errors), np.max(scores.status, 0)
