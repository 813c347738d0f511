"""The Gaussian likelihood, and the log posterior with its maximum."""

from typing import get_args

import numpy as np
from jax import Array

from gramian._core.backend import NUMPY, backend, run, using
from gramian._core.factor import moments_root
from gramian._core.model import Params
from gramian._core.moments import Moments
from gramian._core.record import add_response_axis, drop_response_axis
from gramian._core.rows import SummaryRows
from gramian._data.checks import choice, jax_arrays, numbers
from gramian._data.dataset import Dataset
from gramian._models.bayes.priors import shaped
from gramian._models.options.labels import by_feature, by_response
from gramian._models.options.models import parse_model, parse_rows_for, parse_scored_model
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.types import Data, Labelled, Numbers
from gramian._models.penalized import penalized_fit
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._results.penalized import PenalizedFit
from gramian._solvers.bayes.priors import PriorName, as_penalty, log_prior
from gramian._solvers.evaluate import gaussian_likelihood


def parse_likelihood_rows(model: Params | Fit, X: Data, y: Data, weights: Data) -> Dataset:
    if isinstance(model, Linked) and model.family != "gaussian":
        raise TypeError(
            f"this likelihood is Gaussian, and the fit is {model.family}: "
            "gm.infer gives its own log_likelihood"
        )
    from_host = isinstance(X, Moments) and not list(jax_arrays(X)) and X.xx.dtype == np.float64
    if from_host and backend.dtype == np.float32:
        # The residual would cancel in rounded moments, and does not in their rounded root.
        with using(NUMPY):
            vector = np.ndim(X.yy) == 0
            root = moments_root(add_response_axis(X) if vector else X)[0]
            X = drop_response_axis(root) if vector else root
    return parse_rows_for(model, X, y, weights)


def negative_log_likelihood_of(data: Dataset, model: Params | Fit, noise_std: Labelled) -> Array:
    sigma = numbers("noise_std", by_response("noise_std", noise_std, data), ndim=(0, 1), above=0)
    if sigma.shape not in ((), (data.rows.n_responses,)):
        raise ValueError(
            f"noise_std has {len(sigma)} values but y has {data.rows.n_responses} responses"
        )
    value, resolved = data.run(gaussian_likelihood, parse_scored_model(data, model)[0], sigma)
    if backend.host and not resolved:
        raise ValueError(
            "moments cannot resolve residuals as small as this noise_std: pass X and y, or "
            "gm.qr_factor(X, y)"
        )
    return value


def log_prior_of(data: Dataset, model: Params | Fit, prior: PriorName, scale: Labelled) -> Array:
    choice("prior", prior, get_args(PriorName))
    return run(log_prior, parse_model(model)[0].coef, parse_scale(data, scale), prior=prior)


def posterior_mode(
    data: Dataset, noise_std: Numbers, prior: PriorName, scale: Labelled, options: FitOptions
) -> PenalizedFit:
    choice("prior", prior, get_args(PriorName))
    noise, scales = numbers("noise_std", noise_std, above=0), parse_scale(data, scale)
    if backend.host and not (data.rows.rereadable or isinstance(data.rows, SummaryRows)):
        data = data._replace(rows=SummaryRows(summary=data.rows.moments()))
    lam, factor = data.run(as_penalty, noise, scales, prior=prior)
    options = options._replace(penalty_factor=factor)
    if prior == "gaussian":
        return penalized_fit(data, lam, 0.0, options._replace(tol=TOL, max_iter=MAX_ITER))
    return penalized_fit(data, lam, 1.0, options)


def parse_scale(data: Dataset, scale: Labelled) -> Array:
    scale = by_feature("prior_scale", scale, data)
    return shaped("prior_scale", scale, [(data.rows.n_features,)], above=0, infinite=True)
