"""A posterior as draws from it, and whether the chains that made them can be trusted."""

import numpy as np
from jax import Array
from scipy import special

from gramian._core.backend import backend, xp
from gramian._core.record import Record, Values, per_response
from gramian._solvers.bayes.mixture import Margins

#: The rows whose draws are sorted at once: they fit a cache.
_ROWS = 16


class Draws(Record):
    """N joint draws of the coefficients less their mean, ``coef`` (N, p, k), and of σ (N, k).

    Its methods are those of a ``Mixture``.
    """

    coef: Values = per_response()
    noise: Values = per_response()

    def margins(self, X: Array, shares: Array, level: Array, dof: Array | None) -> Margins:
        (n, p), count = X.shape, len(self.coef)
        # Normal quantiles in the order of the golden ratio: evenly spread, where draws would clump.
        normals = special.ndtri((np.arange(count) * (5**0.5 - 1) / 2 + 0.5 / count) % 1)
        noise, places = self.noise.T * normals.astype(X.dtype), xp.stack([1 - level, 1 + level]) / 2
        places = xp.clip(places * count - 0.5, 0, count - 1.001)
        below, beyond = places.astype(xp.int32), places % 1

        def some(rows: Array) -> Array:
            """(rows, k, s, 3), from rows of X beside their shares."""
            values, own = rows[:, :p] @ self.coef.T, rows[:, p:].T[:, None, :, None]
            variance = (values**2).mean(-1) + own[..., 0] * (self.noise**2).mean(0)[:, None]
            ranked = xp.sort(values + xp.sqrt(own) * noise[:, None])
            ends = ranked[..., below] * (1 - beyond) + ranked[..., below + 1] * beyond
            return xp.concatenate([xp.sqrt(variance)[..., None], ends], -1).swapaxes(0, 2)

        rows, size = xp.hstack([X, xp.broadcast_to(shares.T, (n, len(shares)))]), min(n + 1, _ROWS)
        rows = xp.pad(rows, ((0, size - n % size), (0, 0))).reshape(-1, size, rows.shape[1])
        found = backend.map(some, rows)
        return Margins(*found.reshape(-1, *found.shape[2:])[:n].transpose(3, 2, 0, 1))

    def covariance(self, dof: Array | None) -> Array:
        return (self.coef.T @ self.coef.T.mT).T / len(self.coef)

    def draws(self, key: Array, count: int, dof: Array | None) -> tuple[Array, Array]:
        """None is repeated until all have been given."""
        keys, dtype = backend.split(key, 2), self.coef.dtype
        order = xp.argsort(backend.normal(keys[0], (len(self.coef),), dtype))
        chosen = order[xp.arange(count) % len(order)]
        noise = self.noise[chosen]
        return self.coef[chosen], noise * backend.normal(keys[1], noise.shape, dtype)


def diagnose(chains: Array) -> tuple[Array, Array]:
    """Split R-hat and the effective sample size (d,), of draws (chains, length, d).

    They are those of Gelman and others (2013), with Geyer's initial positive sequence.
    """
    halves = chains.reshape(2 * len(chains), -1, chains.shape[-1])
    n, means = halves.shape[1], halves.mean(1, keepdims=True)
    power = xp.abs(xp.fft.rfft(halves - means, 2 * n, 1)) ** 2
    covariances = xp.fft.irfft(power.mean(0), 2 * n, 0)[:n] / n
    within = covariances[0] * n / (n - 1)
    pooled = covariances[0] + means[:, 0].var(0, ddof=1)
    pairs = (1 - (within - covariances) / pooled).reshape(n // 2, 2, -1).sum(1)
    time = 2 * (pairs * xp.cumprod(pairs > 0, 0)).sum(0) - 1
    return xp.sqrt(pooled / within), len(halves) * n / time
