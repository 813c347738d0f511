"""Order statistics under weights, as shares of the values, which gives them derivatives."""

from collections.abc import Callable

from jax import Array

from gramian._core.backend import backend, xp


def median_shares(values: Array, w: Array) -> Array:
    """``shares @ values`` is the median, as if whole weights were repeated rows."""
    order = xp.argsort(values, stable=False)
    below = xp.cumsum(w[order] / w.max())
    slack = 4 * xp.finfo(w.dtype).eps * below[-1]
    lower, upper = (order[xp.argmax(below > below[-1] / 2 + side)] for side in (-slack, slack))
    rows = xp.arange(len(w))
    return ((rows == lower).astype(w.dtype) + (rows == upper)) / 2


def median(values: Array, w: Array) -> Array:
    return median_shares(*backend.stop_gradient((values, w))) @ values


def percentiles(values: Array, w: Array, count: Array) -> Callable[[float], Array]:
    """The mean over one average row's weight, which with equal weights is NumPy's interpolation."""
    order = xp.argsort(values, stable=False)
    below = xp.cumsum(w[order] * (count / w.sum()))

    def at(share: float) -> Array:
        covered = xp.clip(below - share * (count - 1), 0, 1)
        return xp.diff(covered, prepend=xp.zeros(1, w.dtype)) @ values[order]

    return at
