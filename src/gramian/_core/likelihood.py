"""The likelihood of a linear model with Gaussian noise."""

import math

from jax import Array

from gramian._core.backend import xp


def negative_log_likelihood(
    ratio: Array, noise_std: Array, weight: Array, n: Array, log_weight: Array
) -> Array:
    """For each response, where ``ratio`` is MSE / σ². Row i has variance σ² / weightᵢ.

    The weights are scaled to mean 1 over the ``n`` rows that count; ``weight`` and ``log_weight``
    are the sums of them, and of their logs, before that.
    """
    log_weights = log_weight - n * xp.log(weight / n)
    return n * (xp.log(noise_std) + (math.log(2 * math.pi) + ratio) / 2) - log_weights / 2
