"""Ridge with the ``alpha`` of the best held-out score."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from gramian._api.cross_validate import cross_validate
from gramian._api.penalized import path, ridge
from gramian._data.parse import parse_features
from gramian._results.fit import Fit
from gramian._results.penalized import Path
from gramian.sklearn._base import Matrix, Regressor, listed, row_weights
from gramian.sklearn._folds import Checked, Scoring, Splits, score_of, splits_of, validate_paths
from gramian.sklearn._linear import Ridge


class RidgeCV(Regressor):
    """``Ridge`` at ``alpha_``, the one of ``alphas`` with the highest held-out ``best_score_``.

    ``cv=None`` is leave-one-out, in closed form, and scored by minus the mean of weight · error².
    Any other ``cv`` is scored by the mean R² of its splits, or by minus the MSE if a split tests
    one row, which has no R². ``scoring`` replaces these. With ``alpha_per_target``, which is for
    ``cv=None``, each target has its own ``alpha_`` and ``best_score_``.
    """

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        cv: object = None,
        scoring: Scoring | None = None,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.cv, self.scoring = alphas, fit_intercept, cv, scoring
        self.alpha_per_target = alpha_per_target

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        alphas, whole = listed("alphas", self.alphas, at_least=0), Checked(X, y, weights)
        w = row_weights(y, weights)
        if not isinstance(self.alpha_per_target, bool | np.bool_):
            raise TypeError(
                f"alpha_per_target must be True or False, not {self.alpha_per_target!r:.60}"
            )
        if self.alpha_per_target and self.cv is not None:
            raise ValueError(
                "alpha_per_target needs cv=None: for folds use gm.cross_validate's per_response"
            )
        if self.cv is not None:
            scores = self._split_by_split(alphas, whole, splits_of(self.cv, X, y, w))
        elif np.count_nonzero(w) > 1:
            scores = self._row_by_row(alphas, whole)
        else:
            raise ValueError("leave-one-out needs at least two rows, and X has 1 sample")
        if np.isnan(scores).all(0).any():
            raise ValueError("no alpha has a score on every split: change alphas, cv or scoring")
        self.alpha_, self.best_score_ = alphas[np.nanargmax(scores, 0)], np.nanmax(scores, 0)
        return ridge(X, y, self.alpha_ / w.sum(), weights=weights, fit_intercept=self.fit_intercept)

    def _split_by_split(self, alphas: np.ndarray, whole: Checked, splits: Splits) -> np.ndarray:
        usual = "r2" if all(len(test) > 1 for _, test in splits) else "neg_mean_squared_error"

        def fit(rows: Checked) -> Path:
            lams = alphas / row_weights(rows.y, rows.weights).sum()
            return path(
                *rows[:2], lams, 0.0, weights=rows.weights, fit_intercept=self.fit_intercept
            )

        def score(fits: Path, rows: Checked) -> list[float]:
            models = [Ridge(alpha, fit_intercept=self.fit_intercept) for alpha in alphas]
            adopted = map(Ridge._adopt, models, fits.coef, fits.intercept)
            return [score_of(self.scoring or usual, model, rows) for model in adopted]

        return np.asarray(validate_paths(fit, score, whole, splits).errors.mean(0))

    def _row_by_row(self, alphas: np.ndarray, whole: Checked) -> np.ndarray:
        X, y, weights = whole
        apart = bool(self.alpha_per_target) and y[0].size > 1
        if weights is None and self.scoring is None:
            lams = alphas / (len(y) - 1)
            found = cross_validate(
                X, y, lams, 0.0, folds="loo", fit_intercept=self.fit_intercept, per_response=apart
            )
            return -found.mean / (1 if apart else y[0].size)
        w, scores = row_weights(y, weights), []
        for error in _held_out_errors(X, y.reshape(len(y), -1), w, alphas, self.fit_intercept):
            if self.scoring is None or not np.isfinite(error).all():
                scores.append(-np.mean(w[:, None] * error**2, 0 if apart else None))
            elif apart:
                columns = (
                    Checked(own - left, own, weights)
                    for own, left in zip(y.T, error.T, strict=True)
                )
                scores.append([score_of(self.scoring, _Predictions(), one) for one in columns])
            else:
                predicted = whole._replace(X=y - error.reshape(y.shape))
                scores.append(score_of(self.scoring, _Predictions(), predicted))
        return np.array(scores)


class _Predictions(RegressorMixin, BaseEstimator):
    """A scorer takes a model and X. This is the model whose X is what it predicts."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def _held_out_errors(
    X: Matrix, y: np.ndarray, w: np.ndarray, alphas: np.ndarray, fit_intercept: bool
) -> Iterator[np.ndarray]:
    """For each alpha, every row's residual over 1 − its leverage, (n, k).

    ``cross_validate`` holds lam fixed as a row leaves, and that is one alpha only where all rows
    weigh the same. It also keeps no signs, which a scorer needs.
    """
    X = parse_features(X).rows.whole().X
    if fit_intercept:
        X, y = (a - np.average(a, 0, w) for a in (X, y))
    _, singular, basis = np.linalg.svd(np.sqrt(w)[:, None] * X, full_matrices=False)
    rounding = max(X.shape) * np.finfo(float).eps
    kept = singular > rounding * singular[0]
    whitened = X @ (basis[kept].T / singular[kept])
    along, shares = whitened.T @ (w[:, None] * y), w[:, None] * whitened**2
    # Both are least squares' plus what the penalty gives back, so a tiny alpha cancels nothing.
    slack = 1 - fit_intercept * w / w.sum() - shares.sum(1)
    free = slack > 16 * rounding
    residual, slack = (y - whitened @ along) * free[:, None], slack * free
    for alpha in alphas:
        back = alpha / (singular[kept] ** 2 + alpha)
        with np.errstate(invalid="ignore"):
            error = (residual + whitened @ (back[:, None] * along)) / (slack + shares @ back)[
                :, None
            ]
        yield error
