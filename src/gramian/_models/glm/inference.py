"""``infer`` and ``influence`` for a generalised linear model."""

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, run, xp
from gramian._core.status import Status
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.parse import check_columns
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.glm.options import glm_spec, parse_glm_rows
from gramian._models.options.covariance import CovarianceOptions
from gramian._models.options.models import parse_model, schema_of
from gramian._models.options.penalty import FitOptions
from gramian._models.options.types import Data
from gramian._results.glm import GLMFit
from gramian._results.glm_uncertainty import GLMInference
from gramian._results.inference import Influence
from gramian._solvers.glm.inference import (
    GLMEstimate,
    Reported,
    glm_estimate,
    glm_influence,
    glm_tests,
    likelihoods,
)
from gramian._solvers.glm.objective import ABSENT
from gramian._solvers.sandwich import restricted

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


def infer_glm(
    fit: GLMFit,
    X: Data,
    y: Data,
    weights: Data,
    offset: Data,
    covariance: CovarianceOptions,
    level: Array,
) -> GLMInference:
    cov_type = covariance.cov_type
    if fit._family.joint and cov_type in ("HC2", "HC3"):
        raise ValueError(f"a multinomial's rows have no one leverage for {cov_type}: use 'HC1'")
    data, robust = parse_fitted_rows(fit, X, y, weights, offset), cov_type != "classical"
    own = _referenced(fit)
    with narrow_blas(data.rows, own.coef.size):
        # The observed information keeps a sandwich right even if the model's mean is wrong.
        found = estimated(data, fit, expected=not robust)
        sandwich = covariance.sandwich(data, found)
        null = None
        if fit._offset:
            options = FitOptions(True, False, None, xp.finfo(backend.dtype).eps ** 0.75)
            null = glm_spec(data, own._family, np.zeros(1, backend.dtype), 0, options)
        fields = data.run(likelihoods, found, null, learnt_theta=fit._learnt_theta)
    if (
        backend.host
        and (shape := sandwich.shape) is not None
        and found.dof > 0
        and not found.perfect
    ):
        used = xp.diag(xp.arange(len(shape)) < found.size)
        covariance.judge(shape, restricted(shape, used)[1].any())
    result = GLMInference(
        **fields,
        **run(glm_tests, found, own.params, sandwich, level),
        **{name: getattr(found, name) for name in ("deviance", "dispersion", "count")},
        dof=found.deviance_dof,
        status=found.status,
        cov_type=cov_type,
        classes=fit.classes,
        _family=own._family,
        _offset=fit._offset,
        _fit_intercept=fit._fit_intercept,
        _centre=found.model.centre,
        _root=found.root,
        _shape=sandwich.shape,
        _glm=own,
        clusters=sandwich.clusters,
        lags=sandwich.lags,
    )
    return data.deliver(result)


def glm_rows(fit: GLMFit, X: Data, y: Data, weights: Data, offset: Data) -> Influence:
    if fit._family.joint:
        raise TypeError("a multinomial's rows have no one leverage: fit one class against the rest")
    data = parse_fitted_rows(fit, X, y, weights, offset)
    with narrow_blas(data.rows, len(fit.coef)):
        found = estimated(data, fit, expected=True)
        return data.deliver(Influence._of(data.run(glm_influence, found), found.status))


def parse_fitted_rows(fit: GLMFit, X: Data, y: Data, weights: Data, offset: Data) -> Dataset:
    """The rows of a fit at its greatest likelihood. Other fits are refused."""
    if np.ndim(fit.status):
        raise ValueError("this is a stack of fits: use jax.vmap over the fits and their data")
    # A traced lam may yet be zero, and is judged by whether the fit is the maximum.
    if not checks.has_tracer(fit) and (fit._bounded or fit.lam != 0):
        raise ValueError(
            "this fit has a penalty or bounds, under which standard errors and tests do not hold: "
            "fit without them, or use gm.bayes with its family"
        )
    if not checks.has_tracer(fit.status) and (cause := _REFUSED.get(Status(int(fit.status)))):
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
    data = parse_glm_rows(X, y, weights, offset, family, True, schema, fit.classes)
    check_columns(data, fit._n_inputs)
    if family.joint and data.rows.n_responses not in (1, fit.coef.shape[1]):
        raise ValueError(f"y has {data.rows.n_responses} classes but the fit {fit.coef.shape[1]}")
    return data


def estimated(data: Dataset, fit: GLMFit, expected: bool) -> GLMEstimate:
    eps = max(jax.dtypes.finfo(fit.coef.dtype).eps, xp.finfo(backend.dtype).eps)
    own = _referenced(fit)
    reported = Reported(own.params, own.mean_deviance, own.gap, backend.dtype.type(eps))
    static = {"fit_intercept": fit._fit_intercept, "expected": expected}
    found = data.run(glm_estimate, own._family, reported, **static)
    if backend.host:
        _warn_of(found)
    return found._replace(status=xp.maximum(found.status, xp.asarray(fit.status, np.int32)))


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
    if found.model.family.dispersed and (found.dof <= 0 or found.perfect):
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
        warn(
            "X has dependent columns, whose effects cannot be told apart: their standard errors "
            "and tests describe only the shortest solution. Drop the redundant ones"
        )
