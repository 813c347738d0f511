"""A Gaussian prior, checked."""

from typing import Any, Unpack

import numpy as np

from gramian._core.backend import backend, xp
from gramian._core.limits import MAX_COVARIANCES
from gramian._core.schema import Schema
from gramian._data.alignment import spans
from gramian._data.checks import Range, as_numeric, check_range, has_tracer, numbers
from gramian._data.dataset import Dataset
from gramian._models.options.labels import by_feature, by_response
from gramian._models.options.penalty import parse_penalty
from gramian._solvers.bayes.posterior import Prior


def parse_prior(
    data: Dataset,
    k: int,
    mean: Any,
    cov: Any,
    noise_std: Any,
    standardize: bool,
    penalty_factor: Any,
) -> Prior:
    """For ``k`` responses."""
    p = data.rows.n_features
    if p * p * k > MAX_COVARIANCES:
        raise ValueError(
            f"the posterior covariance of {p:,} features and {k:,} responses has {p * p * k:,} "
            f"entries, and the limit is {MAX_COVARIANCES:,}: fit fewer responses at a time, or use "
            "map_estimate or ridge, which give the posterior mean alone"
        )
    mean = by_feature("prior_mean", mean, data, default=0)
    mean = shaped("prior_mean", mean, [(p,)] if data.vector else [(p,), (p, k)])
    noise_std = 1 if noise_std is None else by_response("noise_std", noise_std, data)
    noise_std = shaped("noise_std", noise_std, [] if data.vector else [(k,)], above=0)
    penalty = parse_penalty(data, 0, standardize, penalty_factor)
    return Prior(
        mean=(mean[:, None] if mean.ndim == 1 else mean) + np.zeros((p, k), backend.dtype),
        cov=_covariance(data, 1 if cov is None else cov),
        noise_std=noise_std + np.zeros(k, backend.dtype),
        penalty_factor=np.ones(p, backend.dtype) if penalty.factor is None else penalty.factor,
        standardize=penalty.standardize,
    )


def widened_prior(prior: Prior, old: Schema, new: Schema) -> Prior:
    """The prior for a schema with more levels, where the earlier ones leave no doubt about it.

    The indicators of a column that has grown take the prior that they shared. One alone, or none,
    shows no rule, and then all features must share it.
    """
    places, everything = [], np.arange(len(old.features))
    for (before, span), after in zip(spans(old), new.columns, strict=True):
        own = everything[span]
        if before != after:
            alike = own if len(own) > 1 else everything
            if not _is_shared(prior, alike):
                raise ValueError(
                    f"column {after.name!r} has new levels, and the prior does not say what theirs "
                    "is: merge the gm.moments of all the rows, and pass those to gm.bayes"
                )
            own = np.full(len(after.features), alike[0])
        places.append(own)
    at = np.concatenate(places)
    cov: Any = prior.cov[at]
    if cov.ndim == 2:
        cov = xp.where((at[:, None] == at) != np.eye(len(at), dtype=bool), 0, cov[:, at])
    return prior._replace(mean=prior.mean[at], cov=cov, penalty_factor=prior.penalty_factor[at])


def _is_shared(prior: Prior, features: np.ndarray) -> bool:
    """Whether these features have one prior, and each is independent of all others."""
    if has_tracer(prior) or not len(features):
        return False
    cov = np.asarray(prior.cov)
    if cov.ndim == 2 and np.count_nonzero(cov[features]) > len(features):
        return False
    parts = np.c_[prior.mean, np.diag(cov) if cov.ndim == 2 else cov, prior.penalty_factor]
    return bool((parts[features] == parts[features[0]]).all())


def shaped(name: str, value: Any, shapes: list[tuple[int, ...]], **bounds: Unpack[Range]) -> Any:
    """A numeric option that is a number or has one of these shapes."""
    array = numbers(name, value, ndim=None, **bounds)
    if array.shape not in [(), *shapes]:
        others = "".join(f" or have shape {shape}" for shape in shapes)
        raise ValueError(f"{name} must be a number{others}, but its shape is {array.shape}")
    return array


def _covariance(data: Dataset, given: Any) -> Any:
    p, given = data.rows.n_features, by_feature("prior_cov", given, data, square=True)
    cov = shaped("prior_cov", given, [(p,), (p, p)], infinite=True)
    if not has_tracer(cov):
        _check_definite(as_numeric("prior_cov", given).astype(float))
    return cov if cov.ndim else cov + np.zeros(p, backend.dtype)


def _check_definite(cov: np.ndarray) -> None:
    failing = "prior_cov must be symmetric and positive definite, but"
    variances = np.diag(cov) if cov.ndim == 2 else np.atleast_1d(cov)
    if (variances <= 0).any():
        feature = int(np.argmax(variances <= 0))
        which = f" for feature {feature}" if cov.ndim else ""
        raise ValueError(f"{failing} its variance{which} is {variances[feature]:g}")
    if cov.ndim < 2:
        return
    between = cov.copy()
    np.fill_diagonal(between, 0)
    check_range("prior_cov", between)
    # As correlations, so that the features' units do not matter.
    correlation = between / np.sqrt(variances) / np.sqrt(variances)[:, None] + np.eye(len(cov))
    i, j = np.unravel_index(np.argmax(np.abs(correlation - correlation.T)), cov.shape)
    if abs(correlation[i, j] - correlation[j, i]) > 1e-6:
        raise ValueError(f"{failing} [{i}, {j}] is {cov[i, j]:g} and [{j}, {i}] is {cov[j, i]:g}")
    values = np.linalg.eigvalsh((correlation + correlation.T) / 2)
    if values[0] <= 4 * np.finfo(float).eps * values[-1]:
        raise ValueError(
            f"{failing} the least eigenvalue of its correlation matrix is {values[0]:.3g}: add "
            "to its diagonal"
        )
