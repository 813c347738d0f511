"""What a group of updates at one rate does to the stochastic recurrence, in closed form."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import xp
from gramian._core.magnitude import nonzero
from gramian._solvers.forecast.groups import Groups
from gramian._solvers.forecast.quadratic import NoisyQuadratic


class Gains(NamedTuple):
    """Each broadcasts to (G, runs, q). A mean is over the group's updates."""

    #: The power of c at the end, its mean, and the mean of its square.
    decay: Array
    mean_decay: Array
    mean_square: Array
    #: What a unit of v adds to Q, and to the mean of F.
    into_q: Array
    into_mean: Array
    #: What is added to S, and to its mean.
    into_s: Array
    into_mean_s: Array
    #: The share of the rows that a batch leaves out.
    others: Array


def gains_of(model: NoisyQuadratic, rate: Array, power: Array, groups: Groups) -> Gains:
    """For the rate's mean and mean square, (G, runs)."""
    own, noise, n, rate = model.directions, model.noise, model.n_rows, rate[..., None]
    assert noise is not None
    count, rows = (xp.asarray(a, rate.dtype)[:, None, None] for a in (groups.updates, groups.rows))
    brake = model.proximal_factor(rate, own.ridge @ own.basis**2)
    rate, power = rate * brake, power[..., None] * brake**2
    x = rate * own.curvature
    # An epoch's batches have a fixed mean curvature, so the more they differ, the smaller is the
    # product of their c, over the updates that a direction remembers. If c > 0, T holds half.
    before = xp.cumsum(count, 0) - (count + 1) / 2
    memory = before / (1 + before * xp.maximum(x * (2 - x), 0))
    jitter = xp.where(noise.owned, 0.5, 1) * noise.jitter / n  # the kick has the rest
    x = x - (1 - x) * xp.expm1(-xp.where(x > 1, 2, 1) * power * jitter * memory)
    # Each row that owns a direction comes once an epoch, and multiplies m by (1 − kick)². Drawn
    # independently it would give exp(kick² − 2 kick), so only a share of kick² counts: past the
    # limit of 2 for all noise, and below it for the echo, which is noise that feeds on itself.
    # The share is nothing at 1.28. Past 10, a group's sums could not tell growth from decay.
    kick = xp.clip(rate * noise.feedback / rows[0], 1.28, 10)
    share = xp.where(noise.owned, 2 * (kick + xp.log(kick - 1)) / kick**2, 1)
    power, echo = power * xp.where(kick > 2, share, 1), xp.where(kick > 2, 1, share)

    decay, total = _geometric(x, count)
    squares = total * (1 + decay) / nonzero(2 - x)
    uncancelled = echo * xp.maximum(1 - rows / n * total**2 / nonzero(squares), 0)
    return Gains(
        decay=decay,
        mean_decay=total / count,
        mean_square=squares / count,
        into_q=power / rows * squares,
        into_mean=power / rows * _mean_partial_sum(x * (2 - x), count, squares) * uncancelled,
        into_s=rate * total,
        into_mean_s=rate * _mean_partial_sum(x, count, total),
        others=(1 - rows / n) * echo,
    )


def _geometric(x: Array, count: Array) -> tuple[Array, Array]:
    """c^count and 1 + c + ... + c^(count − 1), for c = 1 − x. A huge power is cut short."""
    eps = xp.finfo(x.dtype).eps
    logarithm = xp.log1p(xp.maximum(xp.where(x < 1, -x, x - 2), eps - 1))
    change = xp.expm1(xp.minimum(count * logarithm, 15))
    change = xp.where((x > 1) & (count % 2 == 1), -2 - change, change)
    slow = count * x < eps**0.5
    series = count * (1 - (count - 1) / 2 * x)
    return 1 + change, xp.where(slow, series, -change / xp.where(slow, 1, x))


def _mean_partial_sum(x: Array, count: Array, total: Array) -> Array:
    """Of the series in 1 − x that has this ``total``. The closed form cancels near x = 0."""
    slow = xp.abs(count * x) < xp.finfo(x.dtype).eps ** (1 / 3)
    return xp.where(slow, (count - 1) / 2, xp.abs((1 - total / count) / xp.where(slow, 1, x)))
