"""``bayes`` for a generalised linear model."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.family import Family
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.checks import has_tracer
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.bayes.priors import PriorOptions
from gramian._models.glm.options import FamilyOptions, glm_spec
from gramian._models.options.penalty import FitOptions
from gramian._models.options.types import Number
from gramian._results.glm_uncertainty import GLMPosterior
from gramian._solvers.bayes.laplace import Approximation, laplace_posterior
from gramian._solvers.bayes.priors import Prior
from gramian._solvers.glm.inference import pearson_residuals
from gramian._solvers.glm.information import CentredModel, levers
from gramian._solvers.inference.assumptions import overdispersed, sample_for

_DOUBTS = {
    Status.RANK_DEFICIENT: (
        "there is no posterior, and its spread is NaN: the features under a flat prior are "
        "dependent. Give them a finite prior_cov"
    ),
    Status.ILL_CONDITIONED: (
        "rounding leaves fewer than half the digits of this posterior, since the columns are "
        "nearly dependent: give a tighter prior_cov"
    ),
    Status.NOT_CONVERGED: (
        "Newton's method did not reach the mode, or that is on the boundary of the link's range: "
        "give a tighter prior_cov, or the family's own link"
    ),
    Status.DIVERGED: (
        "there is no posterior, and its spread is NaN: y never leaves the edge of its range, or "
        "is separated by features under a flat prior. Give those a finite prior_cov"
    ),
    Status.NONFINITE_INPUT: "the prior or the rows hold values that overflow: rescale them",
}


def fixed_family(name: str, theta: Number | None, link: str | None) -> Family:
    """One whose likelihood has no unknown but the coefficients."""
    family = FamilyOptions(name, theta=theta, link=link).family()
    if family.dispersed and not family.quadratic:
        raise ValueError(
            f"bayes has no posterior for the {name} family with the {family.link.name} link, whose "
            "dispersion is unknown: use gm.glm with gm.infer"
        )
    return family


def glm_posterior(
    data: Dataset, family: Family, given: PriorOptions, level: Array, fit_intercept: bool
) -> GLMPosterior:
    prior = _for_classes(given.prior(data, 1)) if family.joint else given.prior(data, 1)
    options = FitOptions(fit_intercept, False, None, xp.finfo(backend.dtype).eps ** 0.8)
    spec = glm_spec(data, family, np.ones(1, backend.dtype), 0, options)
    with narrow_blas(data.rows, data.rows.n_features * spec.width):
        found = data.run(laplace_posterior, spec, prior, level, learn=given.unknown(data).scale)
    post = GLMPosterior(
        **found.credibles._asdict(),
        cov=found.cov,
        level=level,
        status=found.status,
        prior_scale=found.scale,
        log_evidence=found.log_evidence,
        classes=data.classes,
        _centre=found.centre,
        _root=found.root,
        _family=family,
        _offset=data.rows.has_offset,
    )
    post = data.deliver(post)
    if backend.host and post.status != Status.OK:
        warn(_DOUBTS[post.status])
    elif backend.host and _is_overdispersed(data.rows, family, found):
        warn(
            f"y is overdispersed, so the intervals of a {family.name} posterior are too narrow: "
            "for counts take the negative binomial with the theta that gm.glm finds, or use "
            "gm.infer with cov_type='HC3'"
        )
    return post


def _is_overdispersed(rows: Rows, family: Family, found: Approximation) -> bool:
    if family.joint:
        return False
    coef, intercept = found.credibles[:2]
    centred = Params(coef, intercept + found.centre @ coef)
    model = CentredModel(family, centred, found.centre, xp.ones(()))
    block = sample_for(rows, 1, len(found.root), rows.n_rows or float(rows.count()))
    (X, y, w, *_), eta = model.at(block)
    curvature = w[:, None] * family.working_weights(eta, y) / 2
    leverage = (curvature * levers(X, found.root) ** 2).sum((0, 2))
    if (y % 1 == 0).all():  # the weights then count copies of a row, and not trials or exposure
        block, leverage = block._replace(w=xp.ones_like(w)), leverage / w
    return overdispersed(*pearson_residuals(block, model), leverage)


def _for_classes(prior: Prior) -> Prior:
    """Only differences between the classes' coefficients reach the likelihood."""
    shifted = (prior.mean != 0).any()
    if has_tracer(prior):
        return prior._replace(mean=xp.where(shifted, xp.nan, prior.mean))
    if shifted or np.isinf(prior.cov).any() or (prior.penalty_factor == 0).any():
        raise ValueError(
            "a multinomial's classes share a proper prior of mean zero: leave out prior_mean, and "
            "give no infinite prior_cov and no penalty_factor of zero"
        )
    return prior
