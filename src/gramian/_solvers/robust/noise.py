"""What the residuals of a quantile or Huber fit say of its noise, as the parts of a sandwich.

The fit solves Σ wᵢ ψ(rᵢ) zᵢ = 0. Its covariance is that of this sum, between the inverses of
Σ wᵢ ψ′ᵢ zᵢzᵢᵀ. A classical one takes ψ′ to be the same in every row.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._solvers.robust.problem import OrthonormalRows, RobustSolution
from gramian._solvers.robust.ranks import median, percentiles

_Z_95 = NormalDist().inv_cdf(0.975)


class Residuals(NamedTuple):
    """Of ``y``, in ``n`` rows, under the ``solution`` at a ``setting``.

    ``leverage`` (n,) is 0 for a row that the fit must pass through, which is ``exact``.
    """

    design: OrthonormalRows
    y: Array
    solution: RobustSolution
    setting: Array
    n: Array
    leverage: Array
    exact: Array

    @property
    def values(self) -> Array:
        return self.y - self.design.Z @ self.solution.coef

    @property
    def rounding(self) -> Array:
        return 64 * self.design.rounding(backend.stop_gradient(self.solution.coef))


class Noise(NamedTuple):
    """ψ is ``scores``, its deviation in each row ``sizes``, and ψ′ ``slopes``: (n,), of about 1.

    ``unit`` is the ratio that they were scaled by, and 0 where the residuals cannot measure it.
    """

    scores: Array
    sizes: Array
    slopes: Array
    unit: Array


def quantile_noise(rows: Residuals) -> Noise:
    """Powell's estimate of each row's density, with a window that follows the spread there."""
    tau, w, r = rows.setting, rows.design.w, rows.values
    typical = median(abs(r), w)
    spread = _local_spread(rows.design, xp.where(rows.exact, typical, abs(r)), nonzero(typical))
    percentile = percentiles(r / spread, w, rows.n)
    deviation, window = (percentile(0.75) - percentile(0.25)) / 1.34, _window(tau, rows.n)
    measurable = (window > 0) & (deviation * typical > rows.rounding)
    # A wider window would blunt the density's peak.
    width = xp.where(measurable, deviation * xp.minimum(window, 1), 1)
    heights = _epanechnikov(r / spread, width)
    # The fit put these rows at zero, where they say nothing of the density.
    placed = abs(r) <= rows.rounding + xp.finfo(r.dtype).eps ** 0.5 * spread
    usual = (w * ~placed) @ heights / nonzero(w @ ~placed)
    slopes = xp.where(placed, usual, heights + xp.finfo(r.dtype).eps ** 0.5 * usual) / spread
    size, density = xp.sqrt(tau * (1 - tau)), w @ slopes
    unit = xp.where(measurable & (density > 0), size / nonzero(density), 0)
    slopes = xp.where(density > 0, slopes / nonzero(density), 1)
    return Noise(rows.solution.scores / size, xp.ones_like(r), slopes, unit)


def classical_quantile_noise(rows: Residuals) -> Noise:
    """One density of the residuals at zero, as statsmodels estimates it."""
    tau, w, r = rows.setting, rows.design.w, rows.values
    percentile, window = percentiles(r, w, rows.n), _window(tau, rows.n)
    deviation = xp.sqrt(nonzero(w @ (rows.y - w @ rows.y) ** 2))
    spread = xp.minimum(deviation, (percentile(0.75) - percentile(0.25)) / 1.34)
    measurable = (window > 0) & (spread > rows.rounding)
    density = w @ _epanechnikov(r, xp.where(measurable, spread * window, 1))
    size = xp.sqrt(tau * (1 - tau))
    scores = rows.solution.scores / size
    return Noise(scores, scores, xp.ones_like(r), xp.where(measurable, size / nonzero(density), 0))


def huber_noise(rows: Residuals) -> Noise:
    """A row counts as within the corner by its residual had it been left out, and by degrees."""
    w, (scores, size, corner) = rows.design.w, _clipped(rows)
    beyond = abs(rows.values) / (1 - rows.leverage) / nonzero(corner)
    eps = xp.finfo(w.dtype).eps
    slopes = backend.sigmoid(-2 * rows.n**0.25 * xp.log(beyond + eps)) + eps**0.5
    return Noise(
        scores, xp.where(rows.exact, 1, scores), slopes / (w @ slopes), size / (w @ slopes)
    )


def classical_huber_noise(rows: Residuals) -> Noise:
    """Huber's first estimate of the covariance, with his correction for small samples."""
    w, n, (scores, size, corner) = rows.design.w, rows.n, _clipped(rows)
    inside, free = (
        nonzero(w @ (abs(rows.values) <= corner)),
        (~rows.design.unused).sum(dtype=w.dtype),
    )
    correction = (1 + free / n * (1 - inside) / inside) * xp.sqrt(n / xp.maximum(n - free, 1))
    return Noise(scores, xp.ones_like(w), xp.ones_like(w), size * correction / inside)


def _clipped(rows: Residuals) -> tuple[Array, Array, Array]:
    """Huber's scores over their size, that size, and the corner."""
    assert rows.solution.scale is not None
    square = rows.design.w @ rows.solution.scores**2
    size = xp.sqrt(nonzero(square))
    return rows.solution.scores / size, size * (square > 0), rows.solution.scale * rows.setting


def _local_spread(design: OrthonormalRows, distance: Array, typical: Array) -> Array:
    """A linear model of the residuals' ``distance`` from zero, which outliers do not move."""

    def refitted(spread: Array) -> Array:
        clipped = xp.minimum(distance, 3 * spread)
        mean = design.w @ clipped
        return xp.maximum(mean + design.Z @ ((design.w * (clipped - mean)) @ design.Z), typical / 2)

    return backend.repeat(3, refitted, typical + xp.zeros_like(distance))


def _window(tau: Array, count: Array) -> Array:
    """Hall and Sheather's bandwidth for noise of deviation 1, or 0 where the tail is too short."""
    z = _probit(tau)
    h = (_Z_95**2 * 1.5 * xp.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / count) ** (1 / 3)
    h = xp.where(h < xp.minimum(tau, 1 - tau), h, 0)
    return xp.where(h > 0, _probit(tau + h) - _probit(tau - h), 0)


def _epanechnikov(values: Array, width: Array) -> Array:
    return 0.75 * (1 - xp.clip(values / width, -1, 1) ** 2) / width


def _probit(share: Array) -> Array:
    return 2**0.5 * backend.erfinv(2 * share - 1)
