"""Gaussian and Laplace priors, as densities and as penalties."""

import math
from typing import Literal

from jax import Array

from gramian._core.backend import xp
from gramian._core.rows import Rows

PriorName = Literal["gaussian", "laplace"]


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
