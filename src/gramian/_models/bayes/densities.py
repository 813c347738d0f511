"""The Gaussian likelihood, and the log posterior with its maximum."""

from typing import cast

import numpy as np

from gramian._core.backend import NUMPY, backend, run, using
from gramian._core.factor import Factor, moments_root
from gramian._core.model import Params
from gramian._core.moments import Moments
from gramian._core.record import Values, add_response_axis, drop_response_axis
from gramian._core.rows import SummaryRows
from gramian._data.checks import choice, jax_arrays, numbers
from gramian._data.dataset import Dataset
from gramian._models.bayes.priors import PRIORS, parse_scale
from gramian._models.options.labels import by_response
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
    if isinstance(X, Moments) and backend.dtype == np.float32:
        X = _root_before_rounding(X)
    return parse_rows_for(model, X, y, weights)


def _root_before_rounding(m: Moments) -> Moments | Factor:
    """The residual would cancel in rounded moments, and does not in their rounded root."""
    if list(jax_arrays(m)) or m.xx.dtype != np.float64:
        return m
    with using(NUMPY):
        if np.ndim(m.yy):
            return moments_root(m)[0]
        return drop_response_axis(moments_root(add_response_axis(m))[0])


def negative_log_likelihood_of(data: Dataset, model: Params | Fit, noise_std: Labelled) -> Values:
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
    return cast(Values, value)


def log_prior_of(data: Dataset, model: Params | Fit, prior: PriorName, scale: Labelled) -> Values:
    choice("prior", prior, PRIORS)
    coef = parse_model(model)[0].coef
    return cast(Values, run(log_prior, coef, parse_scale(data, scale), prior=prior))


def posterior_mode(
    data: Dataset, noise_std: Numbers, prior: PriorName, scale: Labelled, options: FitOptions
) -> PenalizedFit:
    choice("prior", prior, PRIORS)
    noise, scales = numbers("noise_std", noise_std, above=0), parse_scale(data, scale)
    if backend.host and not (data.rows.rereadable or isinstance(data.rows, SummaryRows)):
        data = data._replace(rows=SummaryRows(summary=data.rows.moments()))
    lam, factor = data.run(as_penalty, noise, scales, prior=prior)
    options = options._replace(penalty_factor=factor)
    if prior == "gaussian":
        return penalized_fit(data, lam, 0.0, options._replace(tol=TOL, max_iter=MAX_ITER))
    return penalized_fit(data, lam, 1.0, options)
