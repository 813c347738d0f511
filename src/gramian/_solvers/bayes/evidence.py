"""The noise σ and prior scale τ of greatest evidence, which scikit-learn's ``BayesianRidge`` takes.

With t = τ²/σ², and s, c and ρ as in a ``Pencil``, minus twice the log evidence is a constant plus

    dof · log σ² + Σ log(1 + t s²) + Q(t)/σ²,    Q(t) = ρ + Σ c²/(1 + t s²).

σ² is best at Q(t)/dof, so t is the one unknown. The function can have several minima, which a
fixed-point iteration would not tell apart.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._solvers.bayes.gaussian import GaussianModel
from gramian._solvers.bayes.pencil import diagonalise

#: Points in log t. The function bends over about 1 there, and the range is rarely past 100.
_GRID = 512


class Greatest(NamedTuple):
    """σ and τ, and whether the evidence still grows as each falls to zero."""

    noise: Array
    scale: Array
    no_noise: Array
    no_signal: Array


def greatest_evidence(model: GaussianModel) -> Greatest:
    """For one response, and a prior that is nowhere flat."""
    pencil, response = diagonalise(model)
    eps, dof = xp.finfo(model.A.dtype).eps, xp.maximum(model.dof, 1)
    log_s2, size = 2 * xp.log(pencil.s), response.rho[0] + (response.c**2).sum()
    c2, rho = response.c[0] ** 2 / size, response.rho[0] / size

    def profile(u: Array) -> tuple[Array, Array, Array]:
        """At u = log t: the function, its slope and Q."""
        z = u[..., None] + log_s2
        fitted, left = backend.sigmoid(z), backend.sigmoid(-z)
        Q = rho + left @ c2
        slope = fitted.sum(-1) - (fitted * left) @ c2 * dof / Q
        return dof * xp.log(Q) + xp.logaddexp(z, 0).sum(-1), slope, Q

    # Every minimum has τ² below 1/s² for the least s, and σ² between ρ/dof and 1. Where ρ is zero
    # the range ends once the noise is negligible, as it starts where the prior's variance is.
    widest = xp.where(log_s2 > -xp.inf, -log_s2, 0).max()
    quietest = xp.where(pencil.saturated, xp.log(eps) / 2, xp.log(rho / dof))
    grid = xp.linspace(xp.log(eps), widest + 2 - quietest, _GRID)
    values, slopes, _ = profile(grid)
    dips = xp.where(
        (slopes[:-1] < 0) & (slopes[1:] >= 0), xp.minimum(values[:-1], values[1:]), xp.inf
    )

    def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        falling = profile(middle)[1] < 0
        return xp.where(falling, middle, ends[0]), xp.where(falling, ends[1], middle)

    best = xp.argmin(dips)
    u, _ = backend.repeat(50, halve, (grid[best], grid[best + 1]))
    inner = dips[best] + 16 * eps * (dof + xp.abs(dips[best])) < xp.minimum(values[0], values[-1])
    rising = values[0] <= values[-1] + 16 * eps * dof
    u = xp.where(inner, u, xp.where(rising, grid[0], grid[-1]))
    noise = xp.sqrt(size * profile(u)[2] / dof)
    scale = noise * xp.exp((u - pencil.log_unit) / 2)
    return Greatest(noise, scale, response.exact[0] | (~inner & ~rising), ~inner & rising)
