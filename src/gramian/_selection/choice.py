"""From each fold's errors to a choice. ``xp`` is NumPy on the host, which compiles nothing."""

from typing import Any

import numpy as np

from gramian._core.precision import full_precision
from gramian._core.record import Values


@full_precision
def pooled(xp: Any, errors: Values, weights: Values) -> tuple[Values, Values]:
    """The weighted mean of ``errors`` (K, ...) over the folds, and its standard error."""
    flat, share = errors.reshape(len(errors), -1), weights / weights.sum()
    # Leave-one-out has a fold for each row, and NumPy is twice as fast on pieces that fit a cache.
    step = 512 if xp is np else len(flat)
    with np.errstate(invalid="ignore", over="ignore"):  # a diverged candidate's errors
        mean, spread = xp.einsum("i,ij->j", share, flat), 0
        for start in range(0, len(flat), step):
            apart = flat[start : start + step] - mean
            spread += xp.einsum("i,ij,ij->j", share[start : start + step], apart, apart)
    stderr = xp.sqrt(spread / ((weights > 0).sum() - 1).astype(mean.dtype))
    return mean.reshape(errors.shape[1:]), stderr.reshape(errors.shape[1:])


def choose(
    xp: Any, mean: Values, stderr: Values, usable: Values, kin: Values, plainness: list[Values]
) -> tuple[Values, Values]:
    """The flat indices of the best candidate and of the one-standard-error choice, or −1.

    That choice is among those of the best's ``kin``, and has the most of each ``plainness`` in
    turn.
    """
    mean = xp.where(usable & xp.isfinite(mean), mean, np.inf).ravel()
    best = mean.argmin()
    near = (mean <= mean[best] + stderr.ravel()[best]) & (kin.ravel() == kin.ravel()[best])
    for measure in plainness:
        among = xp.where(near, measure.ravel(), -np.inf)
        near &= among == among.max()
    found = xp.isfinite(mean[best])
    return xp.where(found, best, -1), xp.where(found, xp.where(near, mean, np.inf).argmin(), -1)


def edges(xp: Any, values: Values, axis: int, best: Values) -> tuple[Values, Values]:
    """Whether the best's value is the least, and the greatest, of several along ``axis``."""
    low, high = (
        xp.broadcast_to(end(axis, keepdims=True), values.shape).ravel()[best]
        for end in (values.min, values.max)
    )
    own, several = values.ravel()[best], (low < high) & (best >= 0)
    return several & (own == low), several & (own == high)
