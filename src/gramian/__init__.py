"""Functional least squares and gradient descent on JAX."""

from gramian import datasets as datasets
from gramian._api.anova import anova
from gramian._api.bayes import bayes, sample, update
from gramian._api.bias_variance import bias_variance
from gramian._api.compare import compare
from gramian._api.conformal import conformal
from gramian._api.cross_validate import cross_validate
from gramian._api.descent import descend, sweep
from gramian._api.forecast import design_schedule, forecast
from gramian._api.glm import glm
from gramian._api.impute import impute
from gramian._api.inference import infer, influence
from gramian._api.learning_curve import learning_curve
from gramian._api.likelihood import gaussian_nll
from gramian._api.ols import ols
from gramian._api.penalized import elastic_net, lasso, path, ridge
from gramian._api.polynomial import polyfit, polynomial_features, polynomial_names
from gramian._api.predictive import predictive
from gramian._api.priors import log_posterior, map_estimate
from gramian._api.robust import huber, quantile
from gramian._api.saving import load, save
from gramian._api.score import score
from gramian._api.summaries import merge, moments, qr_factor
from gramian._api.textbook import gradient, mse, mse_grad, objective, predict, step
from gramian._api.train import train
from gramian._api.wald import vif, wald
from gramian._core.factor import Factor
from gramian._core.model import Params
from gramian._core.moments import Moments
from gramian._core.status import Status
from gramian._data.warn import FitWarning
from gramian._results.comparison import Comparison
from gramian._results.descent import Descent, Sweep
from gramian._results.fit import Fit
from gramian._results.forecast import Forecast, ScheduleDesign
from gramian._results.glm import GLMFit
from gramian._results.glm_uncertainty import GLMInference, GLMPosterior
from gramian._results.inference import Inference, Influence
from gramian._results.joint import JointTest, VarianceInflation
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.metrics import Metrics
from gramian._results.penalized import Path, PenalizedFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.posterior import Posterior
from gramian._results.predictive import Predictive
from gramian._results.robust import RobustFit
from gramian._results.seeds import SeedSummary
from gramian._results.selection import BiasVariance, CrossValidation, LearningCurve

__all__ = [
    "BiasVariance",
    "Comparison",
    "CrossValidation",
    "Descent",
    "Factor",
    "Fit",
    "FitWarning",
    "Forecast",
    "GLMFit",
    "GLMInference",
    "GLMPosterior",
    "Inference",
    "Influence",
    "JointTest",
    "LearningCurve",
    "LeastSquaresFit",
    "Metrics",
    "Moments",
    "Params",
    "Path",
    "PenalizedFit",
    "PolynomialFit",
    "Posterior",
    "Predictive",
    "RobustFit",
    "ScheduleDesign",
    "SeedSummary",
    "Status",
    "Sweep",
    "VarianceInflation",
    "anova",
    "bayes",
    "bias_variance",
    "compare",
    "conformal",
    "cross_validate",
    "descend",
    "design_schedule",
    "elastic_net",
    "forecast",
    "gaussian_nll",
    "glm",
    "gradient",
    "huber",
    "impute",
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
    "objective",
    "ols",
    "path",
    "polyfit",
    "polynomial_features",
    "polynomial_names",
    "predict",
    "predictive",
    "qr_factor",
    "quantile",
    "ridge",
    "sample",
    "save",
    "score",
    "step",
    "sweep",
    "train",
    "update",
    "vif",
    "wald",
]
