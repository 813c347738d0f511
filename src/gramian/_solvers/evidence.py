"""The noise σ and prior scale τ of greatest evidence, by a search along one line.

Let s be the singular values of the whitened data AP⁻¹, c the response in their basis, and ρ the
square of what lies outside it. With t = τ²/σ², minus twice the log evidence is, up to a constant,

    dof · log σ² + Σ log(1 + t s²) + Q(t)/σ²,    Q(t) = ρ + Σ c²/(1 + t s²).

σ² is given, or follows from t and a given τ, or is best at Q(t)/dof. So t is the one unknown. The
function can have several minima, which a fixed-point iteration would not tell apart.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from gramian._core.magnitude import nonzero
from gramian._core.precision import kernel
from gramian._solvers.gaussian import EACH_RESPONSE, Problem, at_maximum

#: Points in log t. The function bends over about 1 there, and the range is rarely past 100.
_GRID = 512


class Spectrum(NamedTuple):
    """In units where the largest s and ‖r‖ are 1, whose logarithms are ``units``."""

    log_s2: Array
    c2: Array
    rho: Array
    dof: Array
    units: Array
    #: The features span all the rows' degrees of freedom, so ρ is zero by construction.
    saturated: Array
    #: ρ is mere rounding although they do not.
    exact: Array
    #: A feature is too small beside the others for the SVD to see it.
    blind: Array


class Learnt(NamedTuple):
    """(log σ, log τ); which of them would fall to zero; and χ² as the search saw it."""

    log_scales: Array
    collapsed: Array
    chi2: Array


@kernel()
def learn(problem: Problem, log_scales: Array, unknown: Array) -> Learnt:
    """``log_scales`` (2, k), with the rows that ``unknown`` (2,) marks filled in."""

    def one(problem: Problem, given: Array) -> Learnt:
        found = _search(_spectrum(lax.stop_gradient(problem)), lax.stop_gradient(given), unknown)
        scales = jnp.where(unknown, found.log_scales, given)
        return found._replace(log_scales=at_maximum(problem, scales, unknown & ~found.collapsed))

    return jax.vmap(one, (EACH_RESPONSE, -1), -1)(problem, log_scales)


def _spectrum(problem: Problem) -> Spectrum:
    A, r, _, P, flat, dof = problem
    eps, n_flat = jnp.finfo(A.dtype).eps, flat.sum()
    Z = solve_triangular(P + jnp.diag(flat), A.T, lower=True, trans="T").T
    # Flat columns go first, so that dropping their rows of R integrates them out. The others go
    # by falling size, which lets the SVD keep the digits of small singular values.
    norms = jnp.linalg.norm(Z, axis=0)
    Q, R = jnp.linalg.qr(Z[:, jnp.argsort(jnp.where(flat, -jnp.inf, -norms))])
    R = jnp.where(jnp.arange(len(R))[:, None] < n_flat, 0, R)
    U, s, _ = jnp.linalg.svd(jnp.nan_to_num(R, posinf=0, neginf=0), full_matrices=False)
    largest, size, dof = nonzero(s[0]), nonzero(jnp.linalg.norm(r)), dof - n_flat

    cutoff = 4 * eps * jnp.maximum(s[0], jnp.where(flat, 0, norms).max())
    kept = (s > cutoff) & (jnp.arange(len(s)) < dof)
    inside = Q.T @ (r / size)
    c = U.T @ inside * kept
    left = jnp.where(jnp.arange(len(R)) < n_flat, 0, inside - U @ c)
    rho = ((r / size - Q @ inside) ** 2).sum() + (left**2).sum()
    saturated, rounding = kept.sum() >= dof, (16 * eps) ** 2
    exact = ~saturated & (rho <= rounding)
    # Along a dependence among the columns, noise as small as rounding would let rounding be fitted.
    # This much noise makes that error no larger than the shrinkage of the true directions.
    relative = jnp.where(kept, s / largest, 1)
    settled = (eps * relative.min() ** 2) ** (2 / 3) * ((c / relative) ** 2).sum()
    rho = jnp.where(exact & (kept.sum() < len(flat) - n_flat), settled, rho)
    return Spectrum(
        log_s2=2 * jnp.log(jnp.where(kept, s / largest, 0)),
        c2=c**2,
        rho=jnp.where(saturated, rounding, jnp.maximum(rho, rounding)),
        dof=jnp.maximum(dof, 1),
        units=jnp.log(jnp.stack([size, size / largest])),
        saturated=saturated,
        exact=exact,
        blind=~saturated & (~flat & (norms > 0) & (norms < cutoff)).any(),
    )


def _search(spectrum: Spectrum, given: Array, unknown: Array) -> Learnt:
    log_s2, c2, rho, dof, units, saturated, exact, blind = spectrum
    eps = jnp.finfo(rho.dtype).eps
    log_noise2, log_scale2 = 2 * (given - units)

    def profile(u: Array) -> tuple[Array, Array, Array, Array]:
        """At u = log t: the function, its slope, log σ² and χ²."""
        fitted, left = jax.nn.sigmoid(u + log_s2), jax.nn.sigmoid(-u - log_s2)
        Q = rho + c2 @ left
        log_var = jnp.where(unknown[1], jnp.log(Q / dof), log_scale2 - u)
        log_var = jnp.where(unknown[0], log_var, log_noise2)
        precision = jnp.exp(-log_var)
        # Terms that do not change with t are left out: they would round the rest away.
        fit = jnp.where(unknown[0], dof * (log_var + jnp.log(dof)), 0)
        fit += jnp.where(unknown[0], Q * precision - dof, c2 @ left * precision)
        slope = fitted.sum() - (c2 * fitted) @ left * precision
        slope += jnp.where(unknown[1], 0, Q * precision - dof)
        return fit + jax.nn.softplus(u + log_s2).sum(), slope, log_var, Q * precision

    # Every minimum has τ² below 1/s² for the least s, and σ² between ρ/dof and 1. Where ρ is zero
    # the range ends once the noise is negligible, as it starts where the prior's variance is.
    widest = jnp.where(log_s2 > -jnp.inf, -log_s2, 0).max()
    low = jnp.where(unknown[1], jnp.log(eps), log_scale2 - 2)
    top = jnp.where(unknown[1], widest, jnp.maximum(widest, log_scale2))
    quietest = jnp.where(saturated, jnp.log(eps) / 2, jnp.log(rho / dof))
    high = top + 2 - jnp.where(unknown[0], quietest, jnp.minimum(log_noise2, 0))
    high = jnp.where(unknown[1], high, jnp.minimum(high, log_scale2 + 2 - jnp.log(rho / dof)))
    grid = jnp.linspace(low, high, _GRID)
    values, slopes, _, _ = jax.vmap(profile)(grid)
    dips = jnp.where(
        (slopes[:-1] < 0) & (slopes[1:] >= 0), jnp.minimum(values[:-1], values[1:]), jnp.inf
    )

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        falling = profile(middle)[1] < 0
        return jnp.where(falling, middle, ends[0]), jnp.where(falling, ends[1], middle)

    best = jnp.argmin(dips)
    u, _ = lax.fori_loop(0, 50, halve, (grid[best], grid[best + 1]))
    inner = dips[best] + 16 * eps * (dof + jnp.abs(dips[best])) < jnp.minimum(values[0], values[-1])
    rising = unknown[1] & (values[0] <= values[-1] + 16 * eps * dof)
    u = jnp.where(inner, u, jnp.where(rising, low, high))
    _, _, log_var, chi2 = profile(u)
    no_noise = unknown[0] & (exact | (~inner & ~rising))
    return Learnt(
        log_scales=units + jnp.stack([log_var, log_var + u]) / 2,
        collapsed=jnp.stack([no_noise, ~inner & rising]),
        chi2=jnp.where(blind, jnp.nan, chi2),
    )
