"""A prior, checked."""

from typing import NamedTuple, Unpack, get_args

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.schema import Schema
from gramian._data.alignment import spans
from gramian._data.checks import (
    Range,
    as_numeric,
    check_range,
    choice,
    has_tracer,
    integer,
    numbers,
)
from gramian._data.dataset import Dataset
from gramian._models.options.labels import by_feature, by_response
from gramian._models.options.penalty import parse_penalty
from gramian._models.options.types import Integer, Labelled
from gramian._solvers.bayes.priors import Prior, PriorName
from gramian._solvers.bayes.ratio import Unknown

PRIORS = get_args(PriorName)


class PriorOptions(NamedTuple):
    """As the user gave them."""

    shape: PriorName = "gaussian"
    mean: Labelled = 0.0
    cov: Labelled | None = None
    scale: Labelled | None = None
    noise_std: Labelled | None = None
    standardize: bool | None = None
    penalty_factor: Labelled | None = None
    seed: Integer = 0

    def unknown(self, data: Dataset) -> Unknown:
        learnt = self.cov is None and self.scale is None and data.rows.n_features > 0
        return Unknown(noise=self.noise_std is None, scale=learnt)

    def prior(self, data: Dataset, k: int) -> Prior:
        """For ``k`` responses."""
        p, laplace = data.rows.n_features, choice("prior", self.shape, PRIORS) == "laplace"
        if self.cov is not None and (laplace or self.scale is not None):
            raise TypeError("prior_cov is for a Gaussian prior, in place of prior_scale")
        if p * p > limits.MAX_COVARIANCES:
            raise ValueError(
                f"the posterior covariance of {p:,} features has {p * p:,} entries, and the limit "
                f"is {limits.MAX_COVARIANCES:,}: map_estimate and ridge give the mean alone"
            )
        mean = by_feature("prior_mean", self.mean, data, default=0)
        mean = shaped("prior_mean", mean, [(p,)] if data.vector else [(p,), (p, k)])
        noise = 1 if self.noise_std is None else by_response("noise_std", self.noise_std, data)
        noise = shaped("noise_std", noise, [] if data.vector else [(k,)], above=0)
        standardize = self.unknown(data).scale if self.standardize is None else self.standardize
        penalty = parse_penalty(data, 0, standardize, self.penalty_factor)
        if self.scale is None:
            cov = _covariance(data, 1 if self.cov is None else self.cov)
        else:
            cov = parse_scale(data, self.scale) ** 2 + np.zeros(p, backend.dtype)
        seed = self.seed if has_tracer(self.seed) else np.uint32(integer("seed", self.seed) % 2**32)
        return Prior(
            mean=(mean[:, None] if mean.ndim == 1 else mean) + np.zeros((p, k), backend.dtype),
            cov=cov,
            noise_std=noise.reshape(-1),
            penalty_factor=np.ones(p, backend.dtype) if penalty.factor is None else penalty.factor,
            standardize=penalty.standardize,
            shape="laplace" if laplace and p else "gaussian",
            seed=xp.asarray(seed) if laplace else None,
        )


def parse_scale(data: Dataset, scale: Labelled) -> Array:
    scale = by_feature("prior_scale", scale, data)
    return shaped("prior_scale", scale, [(data.rows.n_features,)], above=0, infinite=True)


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
    cov: Array = prior.cov[at]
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


def shaped(
    name: str, value: object, shapes: list[tuple[int, ...]], **bounds: Unpack[Range]
) -> Array:
    """A numeric option that is a number or has one of these shapes."""
    array = numbers(name, value, ndim=None, **bounds)
    if array.shape not in [(), *shapes]:
        others = "".join(f" or have shape {shape}" for shape in shapes)
        raise ValueError(f"{name} must be a number{others}, but its shape is {array.shape}")
    return array


def _covariance(data: Dataset, given: Labelled) -> Array:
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
