"""The noise σ and prior scale τ of greatest evidence, by a search along one line.

Let s be the singular values of the whitened data AP⁻¹, c the response in their basis, and ρ the
square of what lies outside it. With t = τ²/σ², minus twice the log evidence is, up to a constant,

    dof · log σ² + Σ log(1 + t s²) + Q(t)/σ²,    Q(t) = ρ + Σ c²/(1 + t s²).

σ² is given, or follows from t and a given τ, or is best at Q(t)/dof. So t is the one unknown. The
function can have several minima, which a fixed-point iteration would not tell apart.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._solvers.bayes.gaussian import GaussianModel, at_maximum

#: Points in log t. The function bends over about 1 there, and the range is rarely past 100.
_GRID = 512


class Whitened(NamedTuple):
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


def learn(model: GaussianModel, log_scales: Array, unknown: Array) -> Learnt:
    """``log_scales`` (2, k), with the rows that ``unknown`` (2,) marks filled in."""

    def one(model: GaussianModel, given: Array) -> Learnt:
        found = _search(
            _whiten(backend.stop_gradient(model)), backend.stop_gradient(given), unknown
        )
        scales = xp.where(unknown, found.log_scales, given)
        return found._replace(log_scales=at_maximum(model, scales, unknown & ~found.collapsed))

    return model.each_response(one, log_scales)


def _whiten(model: GaussianModel) -> Whitened:
    A, r, _, P, flat, dof = model
    eps, n_flat = xp.finfo(A.dtype).eps, flat.sum()
    Z = backend.solve_triangular(P + xp.diag(flat), A.T, lower=True, transposed=True).T
    # Flat columns go first, so that dropping their rows of R integrates them out. The others go
    # by falling size, which lets the SVD keep the digits of small singular values.
    norms = xp.linalg.norm(Z, axis=0)
    Q, R = xp.linalg.qr(Z[:, xp.argsort(xp.where(flat, -xp.inf, -norms), stable=True)])
    R = xp.where(xp.arange(len(R))[:, None] < n_flat, 0, R)
    U, s, _ = xp.linalg.svd(xp.nan_to_num(R, posinf=0, neginf=0), full_matrices=False)
    largest, size, dof = nonzero(s.max(initial=0)), nonzero(xp.linalg.norm(r)), dof - n_flat

    cutoff = 4 * eps * xp.append(s, xp.where(flat, 0, norms)).max(initial=0)
    kept = (s > cutoff) & (xp.arange(len(s)) < dof)
    inside = Q.T @ (r / size)
    c = U.T @ inside * kept
    left = xp.where(xp.arange(len(R)) < n_flat, 0, inside - U @ c)
    rho = ((r / size - Q @ inside) ** 2).sum() + (left**2).sum()
    saturated, rounding = kept.sum() >= dof, (16 * eps) ** 2
    exact = ~saturated & (rho <= rounding)
    # Along a dependence among the columns, noise as small as rounding would let rounding be fitted.
    # This much noise makes that error no larger than the shrinkage of the true directions.
    relative = xp.where(kept, s / largest, 1)
    settled = (eps * relative.min(initial=1) ** 2) ** (2 / 3) * ((c / relative) ** 2).sum()
    rho = xp.where(exact & (kept.sum() < len(flat) - n_flat), settled, rho)
    return Whitened(
        log_s2=2 * xp.log(xp.where(kept, s / largest, 0)),
        c2=c**2,
        rho=xp.where(saturated, rounding, xp.maximum(rho, rounding)),
        dof=xp.maximum(dof, 1),
        units=xp.log(xp.stack([size, size / largest])),
        saturated=saturated,
        exact=exact,
        blind=~saturated & (~flat & (norms > 0) & (norms < cutoff)).any(),
    )


def _search(whitened: Whitened, given: Array, unknown: Array) -> Learnt:
    log_s2, c2, rho, dof, units, saturated, exact, blind = whitened
    eps = xp.finfo(rho.dtype).eps
    log_noise2, log_scale2 = 2 * (given - units)

    def profile(u: Array) -> tuple[Array, Array, Array, Array]:
        """At u = log t: the function, its slope, log σ² and χ²."""
        z = u[..., None] + log_s2
        fitted, left = backend.sigmoid(z), backend.sigmoid(-z)
        Q = rho + left @ c2
        log_var = xp.where(unknown[1], xp.log(Q / dof), log_scale2 - u)
        log_var = xp.where(unknown[0], log_var, log_noise2)
        precision = xp.exp(-log_var)
        # Terms that do not change with t are left out: they would round the rest away.
        fit = xp.where(unknown[0], dof * (log_var + xp.log(dof)), 0)
        fit = fit + xp.where(unknown[0], Q * precision - dof, left @ c2 * precision)
        slope = fitted.sum(-1) - (fitted * left) @ c2 * precision
        slope = slope + xp.where(unknown[1], 0, Q * precision - dof)
        return fit + xp.logaddexp(z, 0).sum(-1), slope, log_var, Q * precision

    # Every minimum has τ² below 1/s² for the least s, and σ² between ρ/dof and 1. Where ρ is zero
    # the range ends once the noise is negligible, as it starts where the prior's variance is.
    widest = xp.where(log_s2 > -xp.inf, -log_s2, 0).max(initial=0)
    low = xp.where(unknown[1], xp.log(eps), log_scale2 - 2)
    top = xp.where(unknown[1], widest, xp.maximum(widest, log_scale2))
    quietest = xp.where(saturated, xp.log(eps) / 2, xp.log(rho / dof))
    high = top + 2 - xp.where(unknown[0], quietest, xp.minimum(log_noise2, 0))
    high = xp.where(unknown[1], high, xp.minimum(high, log_scale2 + 2 - xp.log(rho / dof)))
    grid = xp.linspace(low, high, _GRID)
    values, slopes, _, _ = profile(grid)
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
    rising = unknown[1] & (values[0] <= values[-1] + 16 * eps * dof)
    u = xp.where(inner, u, xp.where(rising, low, high))
    _, _, log_var, chi2 = profile(u)
    no_noise = unknown[0] & (exact | (~inner & ~rising))
    return Learnt(
        log_scales=units + xp.stack([log_var, log_var + u]) / 2,
        collapsed=xp.stack([no_noise, ~inner & rising]),
        chi2=xp.where(blind, xp.nan, chi2),
    )
