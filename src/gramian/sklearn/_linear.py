"""Least squares, the penalised fits and the Bayesian one."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gramian._api.ols import ols
from gramian._api.penalized import elastic_net, ridge
from gramian._api.predictive import predictive
from gramian._api.summaries import qr_factor
from gramian._core.backend import NUMPY, using
from gramian._models.bayes.linear import greatest_evidence_posterior
from gramian._models.options.penalty import MAX_ITER, TOL
from gramian._models.options.training import parse_training
from gramian._results.fit import Fit
from gramian.sklearn._base import Matrix, Regressor, listed, row_weights


def _alpha(given: ArrayLike, y: np.ndarray) -> np.ndarray:
    alpha = listed("alpha", given, at_least=0)
    if len(alpha) not in (1, y[0].size):
        raise ValueError(
            f"alpha must be one number, or one for each target, but it has {len(alpha):,} values "
            f"and y has {y[0].size:,}"
        )
    return alpha.squeeze()


class LinearRegression(Regressor):
    """Least squares, by ``gm.ols``. It also has ``rank_``.

    >>> from gramian.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 2, 6]).coef_
    array([1.4])
    """

    _keeps_one_column = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.n_jobs = fit_intercept, copy_X, n_jobs
        self.positive = positive

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        fit = ols(X, y, weights=weights, fit_intercept=self.fit_intercept, bounds=self._bounds)
        self.rank_ = int(fit.rank)
        return fit


class Ridge(Regressor):
    """The minimiser of Σ weightᵢ rᵢ² + alpha · ‖w‖²: ``gm.ridge`` with lam = alpha / Σ weightᵢ.

    ``alpha`` is a number, or one for each target.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        random_state: object = None,
        positive: bool = False,
    ) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept
        self.copy_X, self.random_state, self.positive = copy_X, random_state, positive

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        lam = _alpha(self.alpha, y) / row_weights(y, weights).sum()
        return ridge(
            X, y, lam, weights=weights, fit_intercept=self.fit_intercept, bounds=self._bounds
        )


class ElasticNet(Regressor):
    """``gm.elastic_net`` with lam = alpha. It also has ``n_iter_``.

    ``tol`` bounds the duality gap, which is relative to the objective of zero coefficients.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        copy_X: bool = True,
        random_state: object = None,
        positive: bool = False,
    ) -> None:
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept
        self.max_iter, self.tol = max_iter, tol
        self.copy_X, self.random_state, self.positive = copy_X, random_state, positive

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        fit = elastic_net(
            X,
            y,
            _alpha(self.alpha, y),
            self.l1_ratio,
            weights=weights,
            fit_intercept=self.fit_intercept,
            tol=self.tol,
            max_iter=self.max_iter,
            bounds=self._bounds,
        )
        self.n_iter_ = int(fit.iterations)
        return fit


class Lasso(ElasticNet):
    """``gm.lasso`` with lam = alpha: ``ElasticNet`` with ``l1_ratio=1``."""

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        copy_X: bool = True,
        random_state: object = None,
        positive: bool = False,
    ) -> None:
        super().__init__(
            alpha, l1_ratio=1.0, fit_intercept=fit_intercept, max_iter=max_iter, tol=tol
        )
        self.copy_X, self.random_state, self.positive = copy_X, random_state, positive


class BayesianRidge(Regressor):
    """``gm.bayes`` at the noise and the prior's scale of greatest evidence, on unscaled columns.

    ``alpha_`` and ``lambda_`` are the precisions of the noise and of the prior, and ``sigma_`` is
    the covariance of ``coef_``. There are no priors on the precisions.
    """

    _several_targets = False

    def __init__(self, *, fit_intercept: bool = True, copy_X: bool = True) -> None:
        self.fit_intercept, self.copy_X = fit_intercept, copy_X

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        data: tuple[object, object] = (X, y)
        if weights is not None:
            # Here a weight counts copies of a row, where to `bayes` it is a relative precision.
            if weights.sum() < 2:
                raise ValueError(
                    f"sample_weight counts copies of each row, and its sum is {weights.sum():g}: "
                    "scale it to the number of rows"
                )
            rows = qr_factor(X, y, weights=weights)
            data = (dataclasses.replace(rows, count=rows.weight, _log_weight=0.0), None)
        with using(NUMPY):
            parsed = parse_training(*data, None, self.fit_intercept)
            post = greatest_evidence_posterior(parsed, bool(self.fit_intercept))
        self.alpha_, self.lambda_ = post.noise_std**-2, post.prior_scale**-2
        self.sigma_ = post.cov
        return post

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The predictive mean, and with ``return_std`` also the deviation of a new observation."""
        mean = super().predict(X)
        return (mean, predictive(self.result_, self._features(X)).std) if return_std else mean
