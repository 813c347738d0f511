"""Logistic and Poisson regression, by ``glm``."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import d2_tweedie_score, get_scorer, log_loss, make_scorer
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._api.glm import glm
from gramian._api.penalized import path
from gramian._core.status import Status
from gramian._data.checks import integer
from gramian._results.fit import Fit
from gramian._results.penalized import Path
from gramian.sklearn._base import (
    INPUT,
    Matrix,
    Regressor,
    checked_weights,
    listed,
    number,
    row_weights,
)
from gramian.sklearn._folds import Checked, Scoring, Splits, score_of, splits_of, validate_paths


class PoissonRegressor(Regressor):
    """Half the mean Poisson deviance, with the log link, plus ``alpha / 2 * |coef|²``."""

    _several_targets = False

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | None = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.max_iter, self.tol = (
            alpha,
            fit_intercept,
            max_iter,
            tol,
        )

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        lam = number("alpha", self.alpha, at_least=0)
        fit = glm(X, y, "poisson", lam=lam, weights=weights, **_options(self))
        self.n_iter_ = int(fit.iterations)
        return fit

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean count."""
        return np.exp(super().predict(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """D², the share of the deviance that the model explains."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """``C`` times the summed log loss, plus the elastic net's penalty; multinomial past 2 classes.

    ``C=np.inf`` is no penalty. ``tol`` is that of ``glm``.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: str | dict[object, float] | None = None,
        max_iter: int = 100,
        tol: float | None = None,
        n_jobs: int | None = None,
        random_state: object = None,
    ) -> None:
        self.C, self.l1_ratio, self.fit_intercept = C, l1_ratio, fit_intercept
        self.class_weight, self.max_iter, self.tol = class_weight, max_iter, tol
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n, p) and labels. A row of integer weight counts as that many copies of it."""
        rows, labels = validate_data(self, X, y, **INPUT)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}, and there must be two")
        whole = Checked(rows, labels, checked_weights(sample_weight, labels))
        C, ratio = self._penalty(whole)
        target, options = self._problem(whole, whole)
        fit = glm(rows, target, lam=1 / (C * options["weights"].sum()), l1_ratio=ratio, **options)
        self.result_, self.n_iter_ = fit, np.array([fit.iterations])
        return self._adopt(fit.coef, fit.intercept)

    def _penalty(self, whole: Checked) -> tuple[float, float]:
        C = np.inf if np.array_equal(self.C, np.inf) else number("C", self.C, above=0)
        return C, number("l1_ratio", self.l1_ratio, at_least=0, at_most=1)

    def _problem(self, rows: Checked, whole: Checked) -> tuple[np.ndarray, dict[str, Any]]:
        """y as indicators, so that a split keeps every class, and the options of ``glm``."""
        target, w = rows.y[:, None] == self.classes_, row_weights(rows.y, rows.weights)
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = row_weights(whole.y, whole.weights) @ (whole.y[:, None] == self.classes_)
            w = w * totals.mean() / np.where(w > 0, target @ totals, 1)
        elif self.class_weight is not None:
            w = w * compute_sample_weight(self.class_weight, rows.y)
        if len(self.classes_) == 2:
            return target[:, 1], _options(self) | {"weights": w, "family": "binomial"}
        return target.astype(float), _options(self) | {"weights": w, "family": "multinomial"}

    def _adopt(self, coef: np.ndarray, intercept: np.ndarray) -> Self:
        self.coef_, self.intercept_ = np.atleast_2d(coef.T), np.atleast_1d(intercept)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log odds (n,) of the second class, or each class's score (n, K)."""
        check_is_fitted(self, "coef_")
        scores = validate_data(self, X, reset=False, **INPUT) @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The log of ``predict_proba``."""
        scores = self.decision_function(X)
        return log_softmax(scores, 1) if scores.ndim == 2 else log_expit(np.c_[-scores, scores])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's probability (n, K), in the order of ``classes_``."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(1) if scores.ndim == 2 else (scores > 0).astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LogisticRegressionCV(LogisticRegression):
    """``LogisticRegression`` at the ``C_`` and ``l1_ratio_`` with the best held-out ``scoring``.

    ``Cs`` is a list, or a count of them from 1e-4 to 1e4. ``cv=None`` is five stratified folds.
    ``scores_`` is (splits, ratios, Cs). ``scoring="auto"`` chooses by the log loss, and ``score``
    is then the accuracy. The attributes are those that scikit-learn has announced for its 1.11.
    """

    def __init__(
        self,
        *,
        Cs: ArrayLike = 10,
        l1_ratios: ArrayLike = (0.0,),
        cv: object = None,
        scoring: Scoring | None = "auto",
        fit_intercept: bool = True,
        class_weight: str | dict[object, float] | None = None,
        max_iter: int = 100,
        tol: float | None = None,
        n_jobs: int | None = None,
        random_state: object = None,
    ) -> None:
        self.Cs, self.l1_ratios, self.cv, self.scoring = Cs, l1_ratios, cv, scoring
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.max_iter, self.tol, self.n_jobs, self.random_state = (
            max_iter,
            tol,
            n_jobs,
            random_state,
        )

    def _penalty(self, whole: Checked) -> tuple[float, float]:
        Cs = self.Cs if np.ndim(self.Cs) else np.logspace(-4, 4, integer("Cs", self.Cs, 1))
        self.Cs_ = listed("Cs", Cs, above=0)
        self.l1_ratios_ = listed("l1_ratios", self.l1_ratios, at_least=0, at_most=1)
        splits = splits_of(self.cv, whole.X, whole.y, row_weights(whole.y, whole.weights), True)
        trials = [self._trial(whole, splits, ratio) for ratio in self.l1_ratios_]
        self.scores_ = np.stack(trials, 1)
        if np.isnan(mean := self.scores_.mean(0)).all():
            raise ValueError("no C could be fitted on every fold: each must hold every class")
        ratio, C = np.unravel_index(np.nanargmax(mean), mean.shape)
        self.C_, self.l1_ratio_ = float(self.Cs_[C]), float(self.l1_ratios_[ratio])
        return self.C_, self.l1_ratio_

    def _trial(self, whole: Checked, splits: Splits, ratio: float) -> np.ndarray:
        """The score on each split at each C, or NaN where its fit failed."""
        model = copy.copy(self)
        model.__dict__.pop("feature_names_in_", None)  # the rows are arrays by now
        scoring = self._scorer("neg_log_loss")

        def fit(rows: Checked) -> Path:
            target, options = self._problem(rows, whole)
            return path(rows.X, target, 1 / (self.Cs_ * options["weights"].sum()), ratio, **options)

        def score(fits: Path, rows: Checked) -> list[float]:
            return [
                score_of(scoring, model._adopt(coef, level), rows)
                if status < Status.NOT_CONVERGED
                else np.nan
                for coef, level, status in zip(fits.coef, fits.intercept, fits.status, strict=True)
            ]

        return np.asarray(validate_paths(fit, score, whole, splits).errors)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """By ``scoring``."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(get_scorer(self._scorer("accuracy"))(self, X, y, **weights))

    def _scorer(self, auto: str) -> Scoring:
        scoring = auto if self.scoring == "auto" else self.scoring or "accuracy"
        if scoring != "neg_log_loss":
            return scoring
        about = {"response_method": "predict_proba", "labels": self.classes_}  # rows may lack one
        return make_scorer(log_loss, greater_is_better=False, **about)


def _options(model: PoissonRegressor | LogisticRegression) -> dict[str, Any]:
    options = {"fit_intercept": model.fit_intercept, "max_iter": model.max_iter}
    return options if model.tol is None else options | {"tol": model.tol}
