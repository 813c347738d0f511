"""From each fold's errors to a choice."""

from jax import Array

from gramian._core.backend import backend, xp


def pooled(errors: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean of ``errors`` (K, ...) over the folds, and its standard error."""
    if not (backend.host and weights.all()):  # a fold of no weight may have no value
        errors = xp.where((weights > 0).reshape(-1, *[1] * (errors.ndim - 1)), errors, 0)
    flat, share = errors.reshape(len(errors), -1), weights / weights.sum()
    # Leave-one-out has a fold for each row, and NumPy is twice as fast on pieces that fit a cache.
    step = 512 if backend.host else len(flat)
    mean, spread = xp.einsum("i,ij->j", share, flat), xp.zeros((), flat.dtype)
    for start in range(0, len(flat), step):
        apart = flat[start : start + step] - mean
        spread = spread + xp.einsum("i,ij,ij->j", share[start : start + step], apart, apart)
    stderr = xp.sqrt(spread / ((weights > 0).sum() - 1).astype(mean.dtype))
    return mean.reshape(errors.shape[1:]), stderr.reshape(errors.shape[1:])


def choose(
    mean: Array, stderr: Array, usable: Array, kin: Array, plainness: list[Array]
) -> tuple[Array, Array]:
    """The flat indices of the best candidate and of the one-standard-error choice, or −1.

    That choice is among those of the best's ``kin``, and has the most of each ``plainness`` in
    turn.
    """
    mean = xp.where(usable & xp.isfinite(mean), mean, xp.inf).ravel()
    best = mean.argmin()
    near = (mean <= mean[best] + stderr.ravel()[best]) & (kin.ravel() == kin.ravel()[best])
    for measure in plainness:
        among = xp.where(near, measure.ravel(), -xp.inf)
        near &= among == among.max()
    found = xp.isfinite(mean[best])
    return xp.where(found, best, -1), xp.where(found, xp.where(near, mean, xp.inf).argmin(), -1)


def edges(values: Array, axis: int, best: Array) -> tuple[Array, Array]:
    """Whether the best's value is the least, and the greatest, of several along ``axis``."""
    low, high = (
        xp.broadcast_to(end(axis, keepdims=True), values.shape).ravel()[best]
        for end in (values.min, values.max)
    )
    own, several = values.ravel()[best], (low < high) & (best >= 0)
    return several & (own == low), several & (own == high)
