"""The expected excess loss of descent on batches that are drawn without replacement.

Along a direction of curvature λ, an epoch starts at the expected squared distance m₀ from the
minimiser, with A = 1 and Q = S = T = F = 0. An update of b rows at the rate η then does

    u = K A² m₀,  v = s + u + (1 − b / n) K F,  c = 1 − η λ
    A ← c A,  Q ← c² Q + η² v / b,  S ← c S + η,  T ← c T + η √u
    F = (Q − (s S² + T²) / n) · n / (n − 1),  m = A² m₀ + F

Q is the variance that independent rows would leave. An epoch sees each row once, so noise that is
fixed when it starts sums to zero, and S and T take out what cancels. For the same reason a row's
Hessian is correlated with the noise of the rows before it: the mean moves by −η D S / (n − 1).

A group of updates is summed in closed form at its mean v, which for a group of one is exact.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.backend.traced import Arrays
from gramian._core.magnitude import nonzero
from gramian._solvers.forecast.gains import Gains, gains_of
from gramian._solvers.forecast.groups import Groups, Rates
from gramian._solvers.forecast.quadratic import NoisyQuadratic


class _Epoch(NamedTuple):
    """The recurrence so far, each (runs, q)."""

    A: Array
    Q: Array
    S: Array
    T: Array
    F: Array
    #: How far the mean has moved, for each response: (k, runs, q).
    drift: Array
    #: The largest loss on the way, in any epoch.
    peak: Array


def stochastic_excess(
    model: NoisyQuadratic, rates: Rates, groups: Groups, ceiling: Array
) -> Arrays:
    """The excess loss after each epoch, and the part of it that is noise, both (epochs, runs).

    A run that passes the ``ceiling`` stays there.
    """
    own, noise, n = model.directions, model.noise, model.n_rows
    assert noise is not None
    # m is held as its loss over the ceiling, so that float32 has room for a run that is lost.
    half = nonzero(own.curvature) / 2
    root, unit, tiny = xp.sqrt(half / ceiling), half * n / (n - 1), xp.finfo(half.dtype).tiny
    K, s = noise.coupling / half[:, None], noise.additive / ceiling
    D = noise.skew.mT * root / (n - 1)

    def gains_at(*multipliers: Array) -> Gains:
        level, square = (table[:, rates.schedule] for table in multipliers)
        return gains_of(model, rates.base * level, rates.base**2 * square, groups)

    # They take over half of an epoch's time, and a constant schedule repeats them.
    tables = rates.mean, rates.square
    repeats = backend.host and all((table == table[:1]).all() for table in tables)
    steady = gains_at(rates.mean[0], rates.square[0]) if repeats and len(rates.mean) else None

    def epoch(carry: Arrays, multipliers: Arrays) -> tuple[Arrays, Arrays]:
        mean, variance, peak = carry
        start, zero = (mean**2).sum(0) + variance, xp.zeros_like(variance)

        def group(at: _Epoch, g: Gains) -> tuple[_Epoch, None]:
            u = (g.mean_square * at.A**2 * start) @ K
            fixed, fresh = s + u, (g.mean_square * at.F) @ K
            fresh = fresh + _feedback(fixed + fresh, g.into_mean * unit, K)
            A, S = _held(g.decay * at.A, 1e7), _held(g.decay * at.S + g.into_s, 1e7)
            T = _held(g.decay * at.T + g.into_s * xp.sqrt(u + tiny), 1e15)
            Q = xp.minimum(g.decay**2 * at.Q + g.into_q * unit * (fixed + g.others * fresh), 2)
            F = xp.maximum(Q - (s * S * S + T * T) * (unit / n), 0)
            pushed = g.into_s * ((g.mean_decay * at.S + g.into_mean_s) @ D)
            drift = _held(g.decay * at.drift - pushed, 1)
            return _Epoch(A, Q, S, T, F, drift, xp.maximum(at.peak, Q + A * A * start)), None

        begun = _Epoch(zero + 1, zero, zero, zero, zero, xp.zeros_like(mean), peak)
        end = backend.scan(group, begun, steady or gains_at(*multipliers))[0]
        mean = _held(end.A * mean + end.drift, 1)
        variance = xp.minimum(end.A**2 * variance + end.F, 1)
        parts, lost = ((mean**2).sum(0) + variance, variance), end.peak.max(1) >= 1
        found = tuple(xp.where(lost, 1, part.sum(1)) * ceiling for part in parts)
        return (mean, variance, end.peak), found

    zero = xp.zeros((len(rates.base), len(root)), root.dtype)
    mean = (model.offset.T @ own.basis * root)[:, None] + zero
    first: Arrays = mean, zero, zero
    return backend.scan(epoch, first, tables)[1]


def _feedback(v: Array, gain: Array, K: Array) -> Array:
    """Noise adds to m within the group, and so to itself: Mv + M²v + ..., for M = K · gain.

    K is near rank one, so from the second term on this is a geometric series.
    """
    once = xp.minimum((gain * v) @ K, 1e12)
    twice = xp.minimum((gain * once) @ K, 1e12)
    ratio = twice.sum(1) / (once.sum(1) + xp.finfo(v.dtype).tiny ** 0.4)
    return once + twice / xp.maximum(1 - ratio, 1e-4)[:, None]


def _held(values: Array, bound: float) -> Array:
    """A run that is lost stays finite, so that no NaN enters another's gradient."""
    return xp.maximum(xp.minimum(values, bound), -bound)
