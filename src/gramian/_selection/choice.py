"""From each fold's errors to a choice."""

from jax import Array

from gramian._core.backend import backend, xp


def pooled(errors: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean of ``errors`` (K, ...) over the folds, and its standard error.

    ``weights`` are (K,), or (K, k) if they differ between the responses on the last axis.
    """
    if weights.ndim == 2:
        each = backend.map(
            lambda own: pooled(*own), (xp.moveaxis(errors, -1, 0), weights.T), at_once=True
        )
        return xp.moveaxis(each[0], 0, -1), xp.moveaxis(each[1], 0, -1)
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
    turn. If ``mean`` and ``stderr`` have a last axis of responses, so have the indices.
    """
    shape, kin = mean.shape[usable.ndim :], kin.reshape(-1, 1)
    mean, stderr = mean.reshape(len(kin), -1), stderr.reshape(len(kin), -1)
    mean = xp.where(usable.reshape(-1, 1) & xp.isfinite(mean), mean, xp.inf)
    best, least = mean.argmin(0), mean.min(0)
    near = (mean <= least + xp.take_along_axis(stderr, best[None], 0)) & (kin == kin[best, 0])
    for measure in plainness:
        among = xp.where(near, measure.reshape(-1, 1), -xp.inf)
        near &= among == among.max(0)
    found, plainest = xp.isfinite(least), xp.where(near, mean, xp.inf).argmin(0)
    return xp.where(found, best, -1).reshape(shape), xp.where(found, plainest, -1).reshape(shape)


def edges(values: Array, axis: int, best: Array) -> tuple[Array, Array]:
    """Whether the best's value is the least, and the greatest, of several along ``axis``."""
    low, high = (
        xp.broadcast_to(end(axis, keepdims=True), values.shape).ravel()[best]
        for end in (values.min, values.max)
    )
    own, several = values.ravel()[best], (low < high) & (best >= 0)
    return several & (own == low), several & (own == high)
