"""Gaussian and Laplace priors, as roots of their precision, as densities and as penalties."""

import math
from typing import Literal, NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.penalty import PenaltyOptions
from gramian._core.record import OccasionalValues, Record, Values, optional, per_response, static
from gramian._core.rows import Rows
from gramian._core.summary import Summary

PriorName = Literal["gaussian", "laplace"]


class Prior(Record):
    """``mean`` (p, k), ``cov`` (p,) or (p, p), ``noise_std`` (k or 1,) and ``penalty_factor`` (p,).

    What is to be learnt holds ones. A Laplace prior has the squares of its scales as ``cov``, and
    the ``seed`` of its sampler.
    """

    mean: Values = per_response()
    cov: Values
    noise_std: Values = per_response()
    penalty_factor: Values
    standardize: Values
    shape: PriorName = static(default="gaussian")
    seed: OccasionalValues = optional(default=None)


class PriorRoot(NamedTuple):
    """The lower-triangular ``P`` with PᵀP the precision at τ = 1, which is zero where ``flat``.

    A learnt τ is that of columns of unit variance, on average. The user's own is τ / ``unit``.
    """

    P: Array
    flat: Array
    mean: Array
    unit: Array
    valid: Array


def prior_root(prior: Prior, columns: Summary, squares: Array, learnt: bool) -> PriorRoot:
    """On columns whose centred sums of squares are ``squares``."""
    variance: Array = squares / columns.weight
    unit = xp.ones_like(columns.weight)
    if learnt:
        variance = xp.where(variance > 0, variance, columns.x_mean**2)
        unit = xp.where(prior.standardize, 1, nonzero(variance.mean()))
    factor: Array = prior.penalty_factor
    if prior.shape == "laplace":  # it divides the scale, and not the variance
        factor = factor * xp.abs(factor)
    strength = unit * PenaltyOptions(0 * unit, prior.standardize, factor).on(variance).l2[:, 0]
    cov: Array = prior.cov
    flat = ((cov if cov.ndim == 1 else xp.diag(cov)) == xp.inf) | (strength == 0)
    root, valid = xp.where(flat, 0, xp.sqrt(xp.where(flat, 1, strength))), xp.array(True)
    if cov.ndim == 1:
        P = xp.diag(root / xp.sqrt(xp.where(flat, 1, cov)))
    else:
        cov = xp.where(flat | flat[:, None], xp.eye(len(flat), dtype=cov.dtype), cov)
        P = backend.solve_triangular(backend.cholesky((cov + cov.T) / 2), xp.diag(root), lower=True)
        std = xp.diag(cov) ** 0.5
        valid = (xp.abs(cov - cov.T) <= 1e-3 * xp.outer(std, std)).all()
    return PriorRoot(P, flat, xp.where(flat[:, None], 0, prior.mean), xp.sqrt(unit), valid)


def log_prior(coef: Array, scale: Array, *, prior: PriorName) -> Array:
    flat = scale[..., None] == xp.inf
    scale = xp.where(flat, 1, scale[..., None])
    if prior == "gaussian":
        cost = ((coef / scale) ** 2 + math.log(2 * math.pi)) / 2
    else:
        cost = xp.abs(coef / scale) + math.log(2)
    return -xp.where(flat, 0, cost + xp.log(scale)).sum((-2, -1))


def as_penalty(
    rows: Rows, noise: Array, scale: Array, *, prior: PriorName
) -> tuple[Array, Array | None]:
    """``lam``, and the penalty factors where each feature has a scale of its own."""
    lam = xp.where((noise > 0) & (scale > 0).all(), noise**2 / rows.count(), xp.nan)
    factor = (1 / scale) ** (2 if prior == "gaussian" else 1)
    return (lam, factor) if scale.ndim else (lam * factor, None)
