"""Functional least squares and gradient descent on JAX."""

from gramian._api.bayes import Posterior, bayes, sample, update
from gramian._api.ols import LeastSquaresFit, ols
from gramian._api.summaries import Factor, Moments, merge, moments, qr_factor
from gramian._api.textbook import Fit, FitWarning, Params, Status, mse, mse_grad, predict, step

__all__ = [
    "Factor",
    "Fit",
    "FitWarning",
    "LeastSquaresFit",
    "Moments",
    "Params",
    "Posterior",
    "Status",
    "bayes",
    "merge",
    "moments",
    "mse",
    "mse_grad",
    "ols",
    "predict",
    "qr_factor",
    "sample",
    "step",
    "update",
]
