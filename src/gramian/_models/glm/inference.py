"""``infer`` and ``influence`` for a generalised linear model."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, run, xp
from gramian._core.status import Status
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.parse import check_columns, parse_data
from gramian._data.warn import warn
from gramian._models.glm.options import glm_spec, parse_glm_rows
from gramian._models.inference.kind import DEPENDENT, UNEVEN, Inferable, precision_of
from gramian._models.inference.options import Given, InferenceOptions
from gramian._models.options.models import check_responses, parse_model, schema_of
from gramian._models.options.penalty import FitOptions
from gramian._results.glm import GLMFit
from gramian._results.glm_responses import GLMFits
from gramian._results.glm_uncertainty import GLMInference
from gramian._results.inference import Influence
from gramian._solvers.glm.inference import (
    GLMEstimate,
    Reported,
    glm_estimate,
    glm_influence,
    glm_tests,
    likelihoods,
    pearson_residuals,
)
from gramian._solvers.glm.objective import ABSENT
from gramian._solvers.inference.assumptions import (
    normal_scores,
    overdispersed,
    sample_of,
    uneven_noise,
)
from gramian._solvers.inference.sandwich import Sandwich

_REFUSED = {
    Status.NOT_CONVERGED: (
        "did not converge, or is on the boundary of its range, so it has no standard errors: "
        "follow gm.glm's warning"
    ),
    Status.DIVERGED: (
        "is separated: its likelihood has no maximum, and so no standard errors. Drop the columns "
        "that gm.glm named, merge rare levels, or use gm.bayes with a prior_cov"
    ),
    Status.NONFINITE_INPUT: "is of values that are not finite or not in range: mend them",
}


class GLMModel(Inferable):
    scored: GLMEstimate

    def __init__(self, fit: GLMFit, data: Dataset, options: InferenceOptions) -> None:
        family, self.fit = fit._family, _referenced(fit)
        super().__init__(data, options, "HC1" if family.joint else "HC3")
        if family.joint and self.cov_type in ("HC2", "HC3"):
            raise ValueError(
                f"a multinomial's rows have no one leverage for {self.cov_type}: use 'HC1'"
            )
        self.disperses = not (family.dispersed or family.joint or fit.theta is not None)
        if options.estimate_dispersion and not (self.disperses or family.dispersed):
            raise ValueError(
                f"estimate_dispersion is for Poisson and binomial fits, not {fit.family}: use "
                f"cov_type={self.robust_type!r}"
            )
        own = self.fit
        found = data.run(
            glm_estimate,
            own._family,
            Reported(own.params, own.mean_deviance, own.gap, precision_of(fit)),
            fit_intercept=fit._fit_intercept,
            # The observed information keeps a sandwich right even if the model's mean is wrong.
            expected=self.cov_type == "classical",
            weight_type=options.weight_type,
            quasi=bool(options.estimate_dispersion) and self.disperses,
        )
        if backend.host:
            _warn_of(found)
        self.scored = found._replace(
            status=xp.maximum(found.status, xp.asarray(own.status, np.int32))
        )
        self.noisy = (~found.perfect & (found.deviance_dof > 0))[None]
        self.weighted = backend.host and bool(found.weight != found.count)

    def result(self, sandwich: Sandwich) -> GLMInference:
        fit, found, null = self.fit, self.scored, None
        if fit._offset:
            options = FitOptions(True, False, None, xp.finfo(backend.dtype).eps ** 0.75)
            null = glm_spec(self.data, fit._family, np.zeros(1, backend.dtype), 0, options)
        measures = self.data.run(
            likelihoods, found, null, self.data.counts, learnt_theta=fit._learnt_theta
        )
        sampling, tests = run(glm_tests, found, fit.params, sandwich, self.options.level)
        inference = GLMInference(
            **self.table(sampling, tests, sandwich),
            null_deviance=measures.null_deviance,
            log_likelihood=measures.log_likelihood,
            aic=measures.aic,
            bic=measures.bic,
            deviance=found.deviance,
            dispersion=found.dispersion,
            count=found.count,
            dof=found.deviance_dof,
            status=found.status,
            classes=fit.classes,
            _family=fit._family,
            _offset=fit._offset,
            _fit_intercept=fit._fit_intercept,
            _centre=found.model.centre,
            _root=found.root,
            _shape=sandwich.shape,
            _glm=fit,
            _quasi=found.dispersed and self.disperses,
        )
        return self.data.deliver(inference)

    def contradiction(self) -> str | None:
        found, block = self.scored, sample_of(self.rows, self.scored)
        residual, skewness, bend = pearson_residuals(block, found.model)
        roots = found.roots(block, expected=True)

        def alike() -> Array | None:
            if self.fit.family in ("gaussian", "gamma"):  # whose noise has one shape at any mean
                return residual
            ((_, y, w, *_), eta), family = found.model.at(block), found.model.family
            return normal_scores(family, y, family.mean(eta), w[:, None] / found.dispersion)

        # An estimated theta, like a dispersion, takes up whatever is common to all rows.
        if found.dispersed or self.fit._learnt_theta:
            return UNEVEN if uneven_noise(roots[:, 0], found.loadings, residual, alike) else None
        leverage = (roots**2).sum((1, 2)) / max(roots.shape[1] - 1, 1)
        return "y is overdispersed" if overdispersed(residual, skewness, bend, leverage) else None

    def influence(self) -> Influence:
        if self.fit._family.joint:
            raise TypeError(
                "a multinomial's rows have no one leverage: fit one class against the rest"
            )
        columns = self.data.run(glm_influence, self.scored)
        return self.data.deliver(Influence._of(columns, self.scored.status))


def parse_fitted_rows(fit: GLMFit, given: Given) -> Dataset:
    """The rows of a fit at its greatest likelihood. Other fits are refused."""
    X, y, weights, offset = given[:4]
    several = isinstance(fit, GLMFits)
    if np.ndim(fit.status) > several:
        raise ValueError("this is a stack of fits: use jax.vmap over the fits and their data")
    # A traced lam may yet be zero, and is judged by whether the fit is the maximum.
    if not checks.has_tracer(fit) and (fit._bounded or np.any(fit.lam != 0)):
        raise ValueError(
            "this fit has a penalty or bounds, under which standard errors and tests do not hold: "
            "fit without them, or use gm.bayes with its family"
        )
    if not (several or checks.has_tracer(fit.status)) and (
        cause := _REFUSED.get(Status(int(fit.status)))
    ):
        raise ValueError(f"this fit {cause}")
    if fit._family.joint and not checks.has_tracer(fit) and (fit.intercept <= ABSENT / 2).any():
        raise ValueError(
            "this fit has a class without weight, whose probability is zero and has no standard "
            "error: leave that class's rows out"
        )
    named = (schema := schema_of(fit)) and schema.has_offset
    if fit._offset != (offset is not None) and not (named or isinstance(X, Dataset)):
        raise TypeError(f"this fit had {'an' if fit._offset else 'no'} offset: pass what it had")
    family = checks.in_dtype(fit._family)
    data = parse_glm_rows(X, y, weights, offset, family, True, schema, fit.classes, several=several)
    check_columns(data, fit._n_inputs)
    if several:
        check_responses(data.rows.n_responses, fit)
    if family.joint and data.rows.n_responses not in (1, fit.coef.shape[1]):
        raise ValueError(f"y has {data.rows.n_responses} classes but the fit {fit.coef.shape[1]}")
    formula = schema.formula if schema and not isinstance(X, Dataset) else None
    if not several and weights is not None and formula and len(formula.responses) > 1:
        counts = parse_data(X, y, weights, schema, offset=offset, keeps_offset=True).rows
        return data._replace(counts=counts if counts.n_responses > 1 else None)
    return data


def _referenced(fit: GLMFit) -> GLMFit:
    """With its response axis. On a path even a multinomial without a penalty has no reference."""
    own = parse_model(fit)[0]
    if not own._family.joint:
        return own
    coef, intercept = (part - part[..., :1] for part in own.params)
    return own._replace(coef=coef, intercept=intercept)


def _warn_of(found: GLMEstimate) -> None:
    if found.status >= Status.NOT_CONVERGED:
        raise ValueError(
            "fit is not the fit of these data: pass the X, y, weights and offset that it was "
            "fitted to"
        )
    if found.dispersed and (found.dof <= 0 or found.perfect):
        warn(
            "the fit is perfect, and leaves nothing to measure the dispersion by: its standard "
            "errors and tests mean nothing"
        )
    elif found.status == Status.ILL_CONDITIONED:
        warn(
            "standard errors have fewer than half of their digits, because X has condition number "
            f"{float(found.condition):.1e}: drop columns"
        )
    elif found.status == Status.RANK_DEFICIENT:
        warn(DEPENDENT)
