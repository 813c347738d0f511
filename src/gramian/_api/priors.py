"""Gaussian and Laplace priors: the log posterior for a sampler, and its maximum."""

from gramian._core.model import Params
from gramian._core.record import Values
from gramian._data.dataset import export
from gramian._models.bayes.densities import (
    log_prior_of,
    negative_log_likelihood_of,
    parse_likelihood_rows,
    posterior_mode,
)
from gramian._models.entry import entry_point
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit
from gramian._solvers.bayes.priors import PriorName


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
    data = parse_likelihood_rows(params, X, y, weights)
    density = log_prior_of(data, params, prior, prior_scale)
    return export(density - negative_log_likelihood_of(data, params, noise_std))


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
    data = parse_training(X, y, weights, fit_intercept)
    options = FitOptions(fit_intercept, False, None, tol, max_iter, bounds)
    return posterior_mode(data, noise_std, prior, prior_scale, options)
