"""Functional least squares and gradient descent on JAX."""

from gramian._api.bayes import Posterior, bayes, sample, update
from gramian._api.ols import LeastSquaresFit, ols
from gramian._api.penalized import Path, PenalizedFit, elastic_net, lasso, path, ridge
from gramian._api.summaries import Factor, Moments, merge, moments, qr_factor
from gramian._api.textbook import Fit, FitWarning, Params, Status, mse, mse_grad, predict, step

__all__ = [
    "Factor",
    "Fit",
    "FitWarning",
    "LeastSquaresFit",
    "Moments",
    "Params",
    "Path",
    "PenalizedFit",
    "Posterior",
    "Status",
    "bayes",
    "elastic_net",
    "lasso",
    "merge",
    "moments",
    "mse",
    "mse_grad",
    "ols",
    "path",
    "predict",
    "qr_factor",
    "ridge",
    "sample",
    "step",
    "update",
]
