"""The penalty's options, and the strength that they give it on each feature."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gramian._core.moments import unit_scale


class Penalty(NamedTuple):
    """``l1_ratio`` (), ``standardize`` () and ``factor`` (p,), or None where all factors are 1."""

    l1_ratio: Array
    standardize: Array
    factor: Array | None


class Strengths(NamedTuple):
    """The penalty is lam · Σⱼ (2 l1ⱼ |wⱼ| + l2ⱼ wⱼ²), with w in the user's units. Both are (p,)."""

    l1: Array
    l2: Array


def strengths(penalty: Penalty, variance: Array) -> Strengths:
    """From the columns' weighted variances (p,). Options that are out of range give NaN.

    ``standardize`` divides by the deviation about the mean even without an intercept, and leaves
    a constant column as it is.
    """
    ratio, factor = penalty.l1_ratio, 1 if penalty.factor is None else penalty.factor
    factor = jnp.where((factor >= 0) & (ratio >= 0) & (ratio <= 1), factor, jnp.nan)
    scale = jnp.where(penalty.standardize, unit_scale(variance), 1)
    return Strengths(ratio * factor * scale, (1 - ratio) * factor * scale**2)
