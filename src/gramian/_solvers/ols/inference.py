"""Standard errors, tests and measures of fit for least squares."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.likelihood import negative_log_likelihood
from gramian._core.magnitude import nonzero, norm
from gramian._core.tails import f_tail
from gramian._solvers.inference.aliasing import aliasing_of
from gramian._solvers.inference.sandwich import Sandwich, robust_length
from gramian._solvers.inference.tests import Sampling, Tests, t_tests
from gramian._solvers.ols.estimate import Estimate
from gramian._solvers.ols.polynomial import monomial_params
from gramian._solvers.ols.scores import ScoredEstimate


class Measures(NamedTuple):
    """As in an ``Inference``. ``f_dof`` is that of F's denominator."""

    r2: Array
    adjusted_r2: Array
    fvalue: Array
    f_pvalue: Array
    f_dof: Array
    rss: Array
    log_likelihood: Array
    aic: Array
    bic: Array


def statistics(
    model: ScoredEstimate, sandwich: Sandwich, level: Array, with_cov: bool
) -> tuple[Sampling, Tests, Measures]:
    fit, basis, spectrum = model.fit, model.basis, model.fit.answer.solution.spectrum
    params = fit.answer.params if basis is None else monomial_params(fit.answer, basis)[0]
    aliasing = None
    if not backend.host or fit.dof > 0:
        aliasing = aliasing_of(spectrum, fit.constant * fit.centre.x_mean, basis)
    sampling = Sampling(
        value=xp.vstack([params.intercept, params.coef]),
        loadings=model.loadings,
        unit=fit.noise_std / xp.sqrt(fit.centre.count),
        shape=sandwich.shape,
        dof=sandwich.test_dof(fit.dof),
        effective=sandwich.effective,
        aliasing=aliasing,
    )
    return sampling, t_tests(sampling, level, with_cov=with_cov), _measures(fit, sampling)


def _measures(fit: Estimate, sampling: Sampling) -> Measures:
    n, rank, shape = fit.centre.count, fit.answer.solution.spectrum.rank, sampling.shape
    # Columns that span a constant hold an intercept, which explains nothing and is not tested.
    ones = fit.centre.x_mean @ fit.inverse
    ones = fit.spans_constant * ones / nonzero(norm(ones[:, None]))
    slopes = fit.signal - xp.outer(ones, ones @ fit.signal)
    tested, explained = (rank - fit.spans_constant).astype(n.dtype), norm(slopes)
    total = xp.hypot(explained, fit.misfit)
    length, factor, f_dof = explained, xp.ones_like(n), sampling.dof
    if shape is not None:
        projection = xp.diag(xp.arange(len(slopes)) < rank) - xp.outer(ones, ones)
        length = robust_length(slopes, shape[1:, 1:], projection)
        factor, f_dof = sampling.within(xp.pad(projection, (1, 0)), tested)
    root_f = length * xp.sqrt(factor / xp.where(tested > 0, tested, xp.nan)) / sampling.unit
    log_likelihood = -negative_log_likelihood(
        xp.ones_like(fit.misfit), fit.misfit, fit.centre.weight, n, fit.centre._log_weight
    )
    free = (n - fit.constant - fit.spans_constant) / xp.where(fit.dof > 0, fit.dof, xp.nan)
    return Measures(
        r2=(explained / total) ** 2,
        adjusted_r2=1 - (fit.misfit / total) ** 2 * free,
        fvalue=root_f**2,
        f_pvalue=f_tail(root_f, tested, f_dof),
        f_dof=f_dof,
        rss=n * fit.misfit**2,
        log_likelihood=log_likelihood,
        aic=2 * (fit.size + 1) - 2 * log_likelihood,
        bic=xp.log(n) * (fit.size + 1) - 2 * log_likelihood,
    )
