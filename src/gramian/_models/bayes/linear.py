"""``bayes`` and ``update`` under Gaussian noise."""

import dataclasses

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.alignment import aligned, match_responses, responses_of
from gramian._data.checks import has_tracer
from gramian._data.dataset import Dataset
from gramian._data.parse import check_columns
from gramian._data.warn import warn
from gramian._models.bayes.priors import PriorOptions, widened_prior
from gramian._models.inference.kind import UNEVEN
from gramian._models.inference.least_squares import has_uneven_noise
from gramian._models.options.models import parse_model, schema_of
from gramian._results.posterior import Posterior
from gramian._solvers.bayes.gibbs import LEAST_ESS, MOST_RHAT
from gramian._solvers.bayes.observed import Observed, observe
from gramian._solvers.bayes.posterior import Method, posterior
from gramian._solvers.bayes.priors import Prior
from gramian._solvers.bayes.ratio import Unknown


def linear_posterior(
    data: Dataset, options: PriorOptions, level: Array, fit_intercept: bool, student: bool
) -> Posterior:
    prior, unknown = options.prior(data, data.rows.n_responses), options.unknown(data)
    # Under a prior that is flat throughout, σ integrates out exactly.
    flat = not has_tracer(prior.cov) and bool(np.isinf(prior.cov).all()) and prior.cov.ndim == 1
    method = Method(unknown, fit_intercept, student or (flat and unknown.noise))
    post = _fit(data, prior, None, level, method)
    if backend.host and post.status == Status.OK and has_uneven_noise(data, fit_intercept):
        warn(
            f"{UNEVEN}, and this posterior takes it to be even, so some intervals are too narrow: "
            "give weights that are inverse to its variance, or use gm.infer with cov_type='HC3'"
        )
    return post


def greatest_evidence_posterior(data: Dataset, fit_intercept: bool) -> Posterior:
    """Of one response, at the σ and τ of greatest evidence, on the columns as they are."""
    prior = PriorOptions(standardize=False).prior(data, 1)
    method = Method(Unknown(True, True), fit_intercept, plug_in=True)
    return _fit(data, prior, None, xp.asarray(0.95), method)


def updated(post: Posterior, data: Dataset) -> Posterior:
    """The rows were parsed by the posterior's schema, with new levels allowed."""
    (earlier, vector), schema = parse_model(post), schema_of(post)
    prior, seen = earlier._prior, earlier._observed
    match_responses(responses_of(data.schema), responses_of(schema), strict=True)
    if schema and data.schema and data.schema.columns != schema.columns:
        old, schema = schema, dataclasses.replace(schema, columns=data.schema.columns)
        prior = widened_prior(prior, old, schema)
        parts = {name: vars(seen)[name]._replace(_schema=old) for name in ("moments", "factor")}
        seen = seen._replace(**{name: aligned(part, schema) for name, part in parts.items()})
    check_columns(data, len(prior.mean))
    shape = () if data.vector else (data.rows.n_responses,)
    if shape != np.shape(post.intercept):
        raise ValueError(
            f"each row of y has shape {shape}, but in the rows before it had "
            f"{np.shape(post.intercept)}"
        )
    unknown = Unknown(post._learnt_noise, post.prior_scale is not None)
    method = Method(unknown, post._fit_intercept, student=post.dof is not None)
    named = Dataset(rows=data.rows, schema=schema, vector=vector)
    return _fit(named, prior, seen, earlier.level, method)


def _fit(
    data: Dataset, prior: Prior, earlier: Observed | None, level: Array, method: Method
) -> Posterior:
    if prior.shape == "laplace":
        _check_sampling(data.rows, earlier)
    post, no_noise, no_signal = data.run(_solve, prior, earlier, level, method=method)
    post = data.deliver(post)
    if backend.host and post.status != Status.OK:
        warn(_doubt(post, bool(np.any(no_noise)), bool(no_signal)))
    return post


def _check_sampling(rows: Rows, earlier: Observed | None) -> None:
    p, k = rows.n_features, rows.n_responses
    side = rows.n_rows if rows.wide and rows.n_rows and earlier is None else p
    if max(side, 100) ** 2 * max(p, 10) * k > limits.MAX_SWEEP_PRODUCTS:
        raise ValueError(
            f"sampling {p:,} coefficients for {k:,} response{'s' * (k > 1)} would take too long: "
            "take the Gaussian prior, or the Laplace prior's mode from map_estimate"
        )


def _solve(
    rows: Rows, prior: Prior, earlier: Observed | None, level: Array, *, method: Method
) -> tuple[Posterior, Array | bool, Array | bool]:
    seen = observe(rows) if earlier is None else earlier._merge(observe(rows))
    credibles, found, dof, status = posterior(seen, prior, level, method)
    post = Posterior(
        **credibles._asdict(),
        status=status,
        level=level,
        # As given, not rounded through its logarithm.
        noise_std=found.noise if method.unknown.noise else prior.noise_std + 0 * found.noise,
        prior_scale=found.scale if method.unknown.scale else None,
        log_evidence=found.log_evidence,
        dof=dof,
        rhat=found.rhat,
        ess=found.ess,
        _distribution=found.spread,
        _observed=seen,
        _prior=prior,
        _learnt_noise=method.unknown.noise,
        _fit_intercept=method.fit_intercept,
    )
    return post, found.no_noise, found.no_signal


def _doubt(post: Posterior, no_noise: bool, no_signal: bool) -> str:
    if post.status == Status.NONFINITE_INPUT:
        return "the prior or the moments hold values that overflow float64: rescale them"
    if post.status == Status.RANK_DEFICIENT:
        return (
            "there is no posterior, and its fields are NaN: the features under a flat prior are "
            "dependent, or leave no row to tell the noise. Add rows, or give a finite prior_cov"
        )
    if no_noise:
        return (
            "the noise falls to zero, because the model can fit y exactly. The intervals are as "
            "narrow as rounding: give noise_std"
        )
    if no_signal:
        return (
            "the evidence grows as the prior's scale falls to zero: X explains no more of y than "
            "chance would. The coefficients are held at zero, and their intervals are too narrow: "
            "use gm.bayes"
        )
    if post.status == Status.NOT_CONVERGED:
        return (
            f"the chains have not mixed: R-hat is {np.max(post.rhat):.3f} and the effective sample "
            f"size {np.min(post.ess):,.0f}, for limits of {MOST_RHAT} and {LEAST_ESS}. Give "
            "noise_std or prior_scale, or take the Gaussian prior"
        )
    if post._observed.squared:
        return (
            "moments keep fewer than half the digits of this posterior, since the columns are "
            "nearly dependent or the fit nearly exact: pass X and y, or gm.qr_factor(X, y)"
        )
    return (
        "rounding leaves fewer than half the digits of this posterior: the fit is nearly exact, "
        "or the columns are nearly dependent or of very different sizes. Give noise_std or a "
        "tighter prior_cov, or try standardize=True"
    )
