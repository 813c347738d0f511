"""Functional least squares and gradient descent on JAX."""

from gramian._api.bayes import Posterior, bayes, sample, update
from gramian._api.bias_variance import BiasVariance, bias_variance
from gramian._api.cross_validate import CrossValidation, cross_validate
from gramian._api.descent import Descent, Sweep, descend, sweep
from gramian._api.inference import Inference, Influence, infer, influence
from gramian._api.learning_curve import LearningCurve, learning_curve
from gramian._api.likelihood import gaussian_nll
from gramian._api.ols import LeastSquaresFit, ols
from gramian._api.penalized import Path, PenalizedFit, elastic_net, lasso, path, ridge
from gramian._api.polynomial import PolynomialFit, polyfit, polynomial_features, polynomial_names
from gramian._api.predictive import Predictive, predictive
from gramian._api.priors import log_posterior, map_estimate
from gramian._api.saving import load, save
from gramian._api.summaries import Factor, Moments, merge, moments, qr_factor
from gramian._api.textbook import Fit, FitWarning, Params, Status, mse, mse_grad, predict, step

__all__ = [
    "BiasVariance",
    "CrossValidation",
    "Descent",
    "Factor",
    "Fit",
    "FitWarning",
    "Inference",
    "Influence",
    "LearningCurve",
    "LeastSquaresFit",
    "Moments",
    "Params",
    "Path",
    "PenalizedFit",
    "PolynomialFit",
    "Posterior",
    "Predictive",
    "Status",
    "Sweep",
    "bayes",
    "bias_variance",
    "cross_validate",
    "descend",
    "elastic_net",
    "gaussian_nll",
    "infer",
    "influence",
    "lasso",
    "learning_curve",
    "load",
    "log_posterior",
    "map_estimate",
    "merge",
    "moments",
    "mse",
    "mse_grad",
    "ols",
    "path",
    "polyfit",
    "polynomial_features",
    "polynomial_names",
    "predict",
    "predictive",
    "qr_factor",
    "ridge",
    "sample",
    "save",
    "step",
    "sweep",
    "update",
]
