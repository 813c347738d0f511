"""The posterior of u, the log ratio of the prior's variance to the noise's, and its quadrature.

A learnt scale has a half-Cauchy prior on τ/σ (Gelman 2006), and a learnt noise the prior 1/σ. If
both are learnt σ integrates out exactly, and if one is given the other follows from u. So whatever
is unknown, one integral over u is left.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._solvers.bayes.pencil import Pencil, Projection, at_ratios
from gramian._solvers.bayes.student import evidence_change

#: The points of the trapezoid rule, and the nodes of the Gauss rule that then stands for them.
_POINTS, NODES = 128, 12


class Unknown(NamedTuple):
    noise: bool
    scale: bool


class RatioDensity(NamedTuple):
    """For one response. ``variance`` is σ² if that is given, and ``total`` the sum of squares."""

    rho: Array
    total: Array
    dof: Array
    variance: Array
    log_unit: Array
    saturated: Array

    @classmethod
    def of(cls, pencil: Pencil, response: Projection, dof: Array, noise: Array) -> "RatioDensity":
        total = response.rho + pencil.held @ response.c**2
        return cls(response.rho, total, dof, noise**2, pencil.log_unit, pencil.saturated)

    def noise_variance(self, u: Array, misfit: Array, unknown: Unknown) -> Array:
        """σ² at u, or where it is integrated out the square of Student's scale."""
        if not unknown.noise:
            return self.variance + 0 * u
        return (self.rho + misfit) / self.dof if unknown.scale else xp.exp(self.log_unit - u)

    def at(self, u: Array, misfit: Array, log_det: Array, unknown: Unknown) -> Array:
        """The log density, less ``constant``, which for many rows would round the rest away."""
        half, variance = (u - self.log_unit) / 2, self.noise_variance(u, misfit, unknown)
        if unknown.scale:
            fit = self.dof * xp.log1p(misfit / self.rho) if unknown.noise else misfit / variance
            return -(fit + log_det) / 2 - xp.logaddexp(half, -half)
        v = xp.log(self.rho / self.dof) + 2 * half
        # Where any y can be fitted, 1/σ would put all the mass at zero. It is flat below y's.
        floor = self.saturated * xp.logaddexp(0, xp.log(self.total / self.dof) + 2 * half)
        return (self.dof * (v - xp.expm1(v)) - misfit / variance - log_det - floor) / 2

    def constant(self, unknown: Unknown) -> Array:
        variance = self.rho / self.dof if unknown.noise else self.variance
        fit = -(self.dof * xp.log(2 * math.pi * variance) + self.rho / variance) / 2
        exact = evidence_change(self.dof) if all(unknown) else 0
        return fit + exact - math.log(math.pi if unknown.scale else 2)


class Rule(NamedTuple):
    nodes: Array
    weights: Array
    log_evidence: Array


def gauss_rule(
    pencil: Pencil, response: Projection, density: RatioDensity, unknown: Unknown
) -> Rule:
    """``NODES`` values of u whose mixture stands for the integral."""

    def log_density(pencil: Pencil, response: Projection, own: RatioDensity, u: Array) -> Array:
        found = at_ratios(pencil, response, u)
        return own.at(u, found.misfit, found.log_det, unknown)

    fixed = backend.stop_gradient((pencil, response, density))
    grid = _grid(lambda u: log_density(*fixed, u), *_range(fixed[0], fixed[2], unknown))
    values = log_density(pencil, response, density, grid)
    peak = backend.stop_gradient(values.max())
    roots = xp.exp((values - peak) / 2)
    total = roots @ roots
    mass = peak + xp.log(total * (grid[-1] - grid[0]) / (_POINTS - 1))
    nodes, weights = _compressed(grid, roots / xp.sqrt(total))
    return Rule(nodes, weights, mass + density.constant(unknown) + pencil.log_volume)


def _range(pencil: Pencil, density: RatioDensity, unknown: Unknown) -> tuple[Array, Array]:
    """Past these ends the density falls at least as fast as e^(−|u|/2)."""
    unit, limit = density.log_unit, 0.9 * math.log(xp.finfo(pencil.s.dtype).max)
    weakest = -2 * xp.log(xp.where(pencil.s > 0, pencil.s, 1).min())
    if unknown.scale:
        noise = density.rho / density.dof if unknown.noise else density.variance
        low = xp.minimum(unit, 0) - xp.log(len(pencil.s))
        high = xp.maximum(unit, weakest + xp.log1p(density.total / noise))
    else:
        low, high = (unit - xp.log(a / density.dof) for a in (density.total, density.rho))
    margin = 2 * _depth(unit)
    return xp.clip(low - margin, -limit, limit - 1), xp.clip(high + margin, 1 - limit, limit)


def _depth(like: Array) -> float:
    """How far below its peak the log density is followed."""
    return -2 / 3 * math.log(xp.finfo(like.dtype).eps)


def _grid(log_density: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Even points over all the mass. Each round narrows them by up to a factor of 60."""

    def narrow(grid: Array) -> Array:
        values = xp.nan_to_num(log_density(grid), nan=-xp.inf)
        inside, step = values >= values.max() - _depth(grid), grid[1] - grid[0]
        first, last = xp.where(inside, grid, high).min(), xp.where(inside, grid, low).max()
        return xp.linspace(first - step, last + step, _POINTS)

    return backend.repeat(3, narrow, xp.linspace(low, high, _POINTS))


def _compressed(grid: Array, roots: Array) -> tuple[Array, Array]:
    """The Gauss rule of the weights ``roots``², by Golub and Welsch's method.

    It is in a variable that draws in the tails, where the posterior hardly changes with u.
    """
    centre = roots**2 @ grid
    width = 3 * xp.sqrt(roots**2 @ (grid - centre) ** 2)
    x = xp.tanh((grid - centre) / width)
    powers = [xp.ones_like(x), x]
    while len(powers) < NODES:  # Chebyshev's polynomials
        powers.append(2 * x * powers[-1] - powers[-2])
    Q = xp.linalg.qr(roots[:, None] * xp.stack(powers, 1))[0]
    nodes, vectors = xp.linalg.eigh(Q.T @ (x[:, None] * Q))
    return centre + width * xp.arctanh(xp.clip(nodes, x[0], x[-1])), vectors[0] ** 2
