"""Markov chains for the posterior under a Laplace prior, from a root of the moments.

A Laplace variable is a normal one whose variance v is exponential (Park and Casella 2008). Given
those, the model is Gaussian. A sweep moves the ratio u by a Metropolis step, with the coefficients
and σ integrated out, which would hold it nearly still. It then draws σ, the coefficients and v.
"""

import functools
from typing import NamedTuple

import jax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiled, xp
from gramian._solvers.bayes.draws import diagnose
from gramian._solvers.bayes.pencil import Pencil, Projection
from gramian._solvers.bayes.ratio import RatioDensity, Unknown, gauss_rule
from gramian._solvers.bayes.student import NORMALS, exponential, noise_draws

CHAINS = 4
#: What Vehtari and others (2021) ask of every quantity.
MOST_RHAT, LEAST_ESS = 1.01, 400
#: The most sweeps between two draws that are kept.
_MOST_THINNED = 32


class Target(NamedTuple):
    """The rows are ``c`` ≈ ``rows`` ξ, where each ξ is Laplace of scale σ e^(u/2)."""

    rows: Array
    c: Array
    density: RatioDensity
    step: Array


class ChainState(NamedTuple):
    """``mean`` is that of ξ given the rest, whose average varies far less."""

    u: Array
    noise: Array
    xi: Array
    mean: Array
    variances: Array


class Sampled(NamedTuple):
    """Draws of θ less its ``mean`` (N, p), σ and u (N,), with the worst of their diagnostics."""

    mean: Array
    theta: Array
    noise: Array
    u: Array
    rhat: Array
    ess: Array


def converged(rhat: Array, ess: Array) -> Array:
    return (rhat < MOST_RHAT) & (ess > LEAST_ESS)


def run_chains(
    pencil: Pencil,
    response: Projection,
    density: RatioDensity,
    key: Array,
    rank: int,
    unknown: Unknown,
) -> Sampled:
    """For one response. Only the first ``rank`` singular values may be positive."""
    p, dtype, (key, last) = len(pencil.s), pencil.s.dtype, backend.split(key, 2)
    length = 2048 if rank <= limits.FEW_FEATURES else 512
    centre, spread = pencil.log_unit - xp.log(density.variance), 0 * pencil.log_unit
    if any(unknown):  # the Gaussian prior's posterior says where u lies
        nodes, weights, _ = gauss_rule(pencil, response, density, unknown)
        centre = weights @ nodes
        spread = xp.sqrt(weights @ (nodes - centre) ** 2)
    held = (pencil.held * pencil.s)[:rank, None] * pencil.rotation[:rank]
    target = Target(held, (pencil.held * response.c)[:rank], density, 2 * spread)

    def watched(kept: ChainState) -> Array:
        scales = [xp.log(kept.noise)] * unknown.noise + [kept.u] * any(unknown)
        return xp.dstack([kept.xi, *scales])

    def longer(
        state: tuple[ChainState, Array, Array, Array],
    ) -> tuple[ChainState, Array, Array, Array]:
        start, thin = jax.tree.map(lambda a: a[:, -1], state[0]), xp.maximum(2 * state[1], 1)
        kept = jax.tree.map(xp.asarray, _advance(target, start, key, thin, length, unknown))
        rhat, ess = diagnose(watched(kept))
        return kept, thin, rhat.max(), ess.min()

    def going(state: tuple[ChainState, Array, Array, Array]) -> Array:
        """The first round only warms the chains up. Each later one is as long as all before it."""
        _, thin, rhat, ess = state
        return (thin < 2) | ((thin < _MOST_THINNED) & ~converged(rhat, ess) & ~xp.isnan(rhat))

    ones = xp.ones((CHAINS, length, p), dtype)
    u = ones[..., 0] * (centre + spread * xp.linspace(-2, 2, CHAINS, dtype=dtype)[:, None])
    start = ChainState(u, ones[..., 0], ones, ones, 2 * ones)
    kept, _, rhat, ess = backend.while_loop(going, longer, (start, xp.int32(0), spread, spread))

    u, noise, xi, means, _ = (a.reshape(CHAINS * length, *a.shape[2:]) for a in kept)
    free = noise[:, None] * backend.normal(last, xi.shape, dtype)
    theta = xp.where(pencil.held > 0, xi @ pencil.rotation.T, free)
    mean = xp.where(pencil.held > 0, pencil.rotation @ means.mean(0), response.c)
    return Sampled(mean, theta - theta.mean(0), noise, u, rhat, ess)


@compiled("length", "unknown")
def _advance(
    target: Target, start: ChainState, key: Array, thin: Array, length: int, unknown: Unknown
) -> ChainState:
    """``length`` draws from each chain, ``thin`` sweeps apart."""
    m, p = target.rows.shape
    sweep = jax.vmap(functools.partial(_sweep, target, unknown=unknown))

    def keep(states: ChainState, first: Array) -> tuple[ChainState, ChainState]:
        def step(count: Array, states: ChainState) -> ChainState:
            own = jax.random.fold_in(key, thin * first + count)
            shape = CHAINS, 4 * p + m + NORMALS + 3
            return sweep(states, backend.normal(own, shape, states.u.dtype))

        return 2 * (jax.lax.fori_loop(0, thin, step, states),)

    # As thin doubles from round to round, no two sweeps get one key.
    kept = backend.scan(keep, start, xp.arange(length, 2 * length, dtype=thin.dtype))[1]
    return jax.tree.map(lambda a: a.swapaxes(0, 1), kept)


def _sweep(target: Target, state: ChainState, normals: Array, unknown: Unknown) -> ChainState:
    (rows, c, density, step), (m, p) = target, target.rows.shape
    local, errors, gamma, move = xp.split(normals, (4 * p, 4 * p + m, len(normals) - 3))
    prior, chi, *uniform = local.reshape(4, p)
    # The rows' covariance is well conditioned however dependent the columns, in this basis.
    spread = (rows * state.variances) @ rows.T

    def factor(u: Array) -> tuple[Array, Array, Array, Array]:
        lower = backend.cholesky(xp.eye(m, dtype=u.dtype) + xp.exp(u) * spread)
        misfit = (backend.solve_triangular(lower, c, lower=True) ** 2).sum()
        return u, lower, misfit, density.at(u, misfit, 2 * xp.log(xp.diag(lower)).sum(), unknown)

    if any(unknown):
        both = jax.vmap(factor)(xp.stack([state.u, state.u + step * move[0]]))
        accepted = exponential(*move[1:]) > both[3][0] - both[3][1]
        u, lower, misfit, _ = (xp.where(accepted, new, old) for old, new in both)
    else:
        u, lower, misfit, _ = factor(state.u)
    noise = xp.sqrt(density.noise_variance(u, misfit, unknown))
    noise = noise * noise_draws(gamma, density.dof) if all(unknown) else noise

    # A draw from the prior, moved by the rows (Bhattacharya, Chakraborty and Mallick 2016).
    variances = xp.exp(u) * state.variances
    xi = noise * xp.sqrt(variances) * prior
    sides = xp.stack([c, c - rows @ xi - noise * errors], 1)
    mean, moved = variances * (jax.scipy.linalg.cho_solve((lower, True), sides).T @ rows)
    xi = xi + moved

    # 1/v is inverse Gaussian: one of two roots, by the method of Michael, Schucany and Haas (1976).
    size, half = xp.abs(xi) * xp.exp(-u / 2) / noise, chi**2 / 2
    root = size + half + xp.sqrt(half * (half + 2 * size))
    first = exponential(*uniform) > xp.log1p(size / root)
    return ChainState(u, noise, xi, mean, xp.where(first, root, size**2 / root))
