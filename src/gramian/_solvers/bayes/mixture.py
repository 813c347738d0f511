"""A posterior as a mixture of normal or Student distributions that are diagonal in one basis."""

import math
from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.record import OptionalValues, Record, Values, optional, per_response
from gramian._core.tails import critical_value
from gramian._solvers.bayes.pencil import drifted_roots
from gramian._solvers.bayes.student import NORMALS, noise_draws, normal_score, widened


class Margins(NamedTuple):
    """Standard deviations, and the ends of intervals less the means."""

    std: Array
    lower: Array
    upper: Array


class Mixture(Record):
    """The coefficients less their mean are ``basis`` (p, p, k or 1) times θ.

    Each of m components has its ``weights`` and σ, ``noise`` (m, k). In it the entries of θ lie
    about ``shifts`` (m, p, k), with σ times ``scales`` (m, p, k or 1). They are normal, or t
    with ``dof``. ``ratios`` and ``drift`` are those of a ``Pencil``, if the basis is its.
    """

    basis: Values = per_response()
    weights: Values = per_response()
    noise: Values = per_response()
    shifts: Values = per_response()
    scales: Values = per_response()
    ratios: OptionalValues = per_response(default=None)
    drift: OptionalValues = optional(default=None)

    def margins(self, X: Array, shares: Array, level: Array, dof: Array | None) -> Margins:
        """(s, n, k), of X (n, p) times the coefficients, plus noise of ``shares`` (s, n) of σ²."""
        Z = X @ self.basis.T.mT
        variances = self._follow(
            Z**2 @ self.scales.T**2, lambda roots: ((Z[:, None] @ roots) ** 2).sum(-1).mT
        )
        means = backend.barrier((Z @ self.shifts.T).T)[:, None]
        weights, noise = self.weights[:, None, None], self.noise[:, None, None]
        variances = noise**2 * (variances.T[:, None] + shares[..., None])
        variance = widened((weights * variances).sum(0), dof) + (weights * means**2).sum(0)
        known = variance == 0
        scales = xp.sqrt(xp.where(known, 1, variances))
        signs = xp.array([-1, 1], X.dtype).reshape(2, 1, 1, 1)
        ends = signs * _upper_end(
            weights[:, None], signs * means[:, None], scales[:, None], level, dof
        )
        return Margins(*(xp.where(known, 0, a) for a in (xp.sqrt(nonzero(variance)), *ends)))

    def covariance(self, dof: Array | None) -> Array:
        """(p, p, k)."""
        B, mass = self.basis.T.mT, self.weights * self.noise**2
        within = self._follow(
            (B * (mass[:, None] * self.scales**2).sum(0).T[:, None]) @ B.mT,
            lambda roots: B @ (mass.T[..., None, None] * roots @ roots.mT).sum(1) @ B.mT,
        )
        means = B @ self.shifts.T
        within = xp.sign(within) * widened(xp.abs(within), dof)
        return (within + (means * self.weights.T[:, None]) @ means.mT).T

    def draws(self, key: Array, count: int, dof: Array | None) -> tuple[Array, Array]:
        """Of the coefficients less their mean (count, p, k), and of one row's noise (count, k)."""
        (_, p, k), dtype, keys = self.shifts.shape, self.shifts.dtype, backend.split(key, 2)
        z = backend.normal(key, (count, p + 1, k), dtype)
        if dof is not None:
            z = z * noise_draws(backend.normal(keys[1], (NORMALS, count, 1, k), dtype), dof)
        uniform = xp.exp(backend.log_ndtr(backend.normal(keys[0], (count, 1, k), dtype)))
        chosen = (uniform > xp.cumsum(self.weights, 0)[:-1]).sum(1, keepdims=True)

        def own(values: Array) -> Array:
            return xp.take_along_axis(values, chosen, 0)

        z = z * own(self.noise[:, None])
        spread = self._follow(
            own(self.scales) * z[:, :p],
            lambda roots: xp.take_along_axis(
                (roots @ z[:, :p].T[:, None]).T, chosen[:, :, None], 2
            )[:, :, 0],
        )
        return (self.basis.T.mT @ (own(self.shifts) + spread).T).T, z[:, p]

    def _follow(self, value: Array, of_roots: Callable[[Array], Array]) -> Array:
        """``value``, with the derivative that it has from θ's roots (k, m, p, p)."""
        ratios, drift, scales = self.ratios, self.drift, self.scales.T.mT
        if ratios is None or drift is None:
            return value
        return backend.with_derivative(
            value, lambda: of_roots(drifted_roots(scales, ratios.T, drift))
        )


def _upper_end(
    weights: Array, means: Array, scales: Array, level: Array, dof: Array | None
) -> Array:
    """The point with (1 − level)/2 of the mixture above it. Components lie along the first axis."""
    critical = critical_value(level, dof)
    ends = means + critical * scales
    if len(ends) == 1:
        return ends[0]
    # The target goes through the same approximation, whose error then cancels but for the spread.
    target = backend.log_ndtr(-normal_score(critical, dof)[0])

    def newton(x: Array, weights: Array, means: Array, scales: Array, target: Array) -> Array:
        """The step that makes the log of the tail its target."""
        z, slope = normal_score((x - means) / scales, dof)
        tail = (weights * xp.exp(backend.log_ndtr(-z))).sum(0)
        density = (weights * slope / scales * xp.exp(-z * z / 2)).sum(0) / math.sqrt(2 * math.pi)
        return (xp.log(tail) - target) * tail / density

    fixed, ends = backend.stop_gradient(((weights, means, scales, target), ends))
    width = (fixed[0] * fixed[2]).sum(0) * xp.finfo(ends.dtype).eps ** 0.4

    def improve(search: _QuantileSearch) -> _QuantileSearch:
        step = newton(search.x, *fixed)
        low, high = (
            xp.where(step > 0, search.x, search.low),
            xp.where(step > 0, search.high, search.x),
        )
        x = search.x + step
        x = xp.where((low - width <= x) & (x <= high + width), x, (low + high) / 2)
        return _QuantileSearch(x, low, high, (xp.abs(x - search.x) > width).any(), search.steps + 1)

    start = _QuantileSearch(
        (fixed[0] * ends).sum(0), ends.min(0), ends.max(0), xp.array(True), xp.int32(0)
    )
    x = backend.while_loop(lambda search: search.moved & (search.steps < 100), improve, start).x
    # Each further step doubles the order to which the derivatives are right.
    return backend.with_derivative(
        x, lambda: backend.repeat(2, lambda x: x + newton(x, weights, means, scales, target), x)
    )


class _QuantileSearch(NamedTuple):
    x: Array
    low: Array
    high: Array
    moved: Array
    steps: Array
