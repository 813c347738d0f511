"""Gaussian and Laplace priors: the log posterior for a sampler, and its maximum."""

from typing import Any, get_args

from gramian._api.likelihood import gaussian_nll
from gramian._core.backend import backend, run
from gramian._core.model import Params
from gramian._core.record import Values
from gramian._core.rows import SummaryRows
from gramian._data.checks import choice, numbers
from gramian._data.dataset import Dataset, export
from gramian._models.bayes.priors import shaped
from gramian._models.entry import entry_point
from gramian._models.options.labels import by_feature
from gramian._models.options.models import parse_model, parse_rows_for
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._models.penalized import penalized_fit
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit
from gramian._solvers.bayes.priors import PriorName, as_penalty, log_prior


@entry_point
def log_posterior(
    params: Params | Fit,
    X: Data,
    y: Data = None,
    *,
    noise_std: Numbers,
    prior_scale: Labelled,
    prior: PriorName = "gaussian",
    weights: Data = None,
) -> Values:
    """log p(y | w, b, σ) + log p(w): the log posterior plus the log evidence.

    Each coefficient is N(0, s²) for ``prior="gaussian"``, or has density exp(−|w|/s) / 2s for
    ``"laplace"``. ``prior_scale`` is s, a number or (p,); infinity is a flat prior, as the
    intercept has. Both densities are normalised, so σ and s can be sampled too. With moments as
    ``X``, an evaluation costs the same for any number of rows.

    >>> line = gm.Params([1.4], 0.9)
    >>> gm.log_posterior(line, [0, 1, 2, 3], [1, 3, 2, 6], noise_std=1, prior_scale=1).round(4)
    np.float64(-7.6747)
    """
    choice("prior", prior, get_args(PriorName))
    data = parse_rows_for(params, X, y, weights)
    fit, scale = parse_model(params)[0], _parse_scale(data, prior_scale)
    likelihood = -gaussian_nll(params, data, noise_std=noise_std)
    return export(likelihood + run(log_prior, fit.coef, scale, prior=prior))


@entry_point
def map_estimate(
    X: Data,
    y: Data = None,
    *,
    noise_std: Numbers,
    prior_scale: Labelled,
    prior: PriorName = "gaussian",
    weights: Data = None,
    fit_intercept: bool = True,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
) -> PenalizedFit:
    """The maximum of ``log_posterior``, for one ``noise_std`` σ and n rows of positive weight.

    For the Gaussian prior it is ``ridge`` with lam = σ²/(n s²), and for the Laplace prior ``lasso``
    with lam = σ²/(n s), to which ``tol`` and ``max_iter`` apply. A flat prior gives least squares.
    ``bounds``, as for ``elastic_net``, cut the prior off.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> fit = gm.map_estimate(x, y, noise_std=2, prior_scale=2, prior="laplace")
    >>> print(fit.lam, fit.coef)
    0.5 [1.]
    """
    choice("prior", prior, get_args(PriorName))
    data = parse_training(X, y, weights, fit_intercept)
    noise, scale = numbers("noise_std", noise_std, above=0), _parse_scale(data, prior_scale)
    if backend.host and not (data.rows.rereadable or isinstance(data.rows, SummaryRows)):
        data = data._replace(rows=SummaryRows(summary=data.rows.moments()))
    lam, factor = data.run(as_penalty, noise, scale, prior=prior)
    options = FitOptions(fit_intercept, False, factor, bounds=bounds)
    if prior == "gaussian":
        return penalized_fit(data, lam, 0.0, options)
    return penalized_fit(data, lam, 1.0, options._replace(tol=tol, max_iter=max_iter))


def _parse_scale(data: Dataset, scale: Any) -> Any:
    scale = by_feature("prior_scale", scale, data)
    return shaped("prior_scale", scale, [(data.rows.n_features,)], above=0, infinite=True)
