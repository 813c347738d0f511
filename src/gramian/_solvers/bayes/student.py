"""The noise integrated out, under p(σ) ∝ 1/σ and a prior on w whose variance goes with σ².

The posterior is Student's, about the Gaussian one at σ² = Q / ν. Q is the least of the penalised
sum of squares, and ν the rows less the parameters under a flat prior.
"""

from jax import Array

from gramian._core.backend import backend, xp

#: Each attempt accepts over 95% of the draws that are left.
_ATTEMPTS = 5
#: The standard normal draws that one of σ is made from.
NORMALS = 3 * _ATTEMPTS + 2


def evidence_change(dof: Array) -> Array:
    """What the integral over σ adds to the log evidence at its best."""
    return backend.lgamma(dof / 2) + dof / 2 * (1 - xp.log(dof / 2)) - xp.log(2.0)


def widened(variance: Array, dof: Array | None) -> Array:
    """Student's variance, from its squared scale."""
    if dof is None:
        return variance
    finite = variance * dof / xp.where(dof > 2, dof - 2, 1)
    return xp.where((dof <= 2) & (variance > 0), xp.inf, finite)


def noise_draws(normals: Array, dof: Array) -> Array:
    """Draws of √(ν / χ²) from ``normals`` (NORMALS, ...).

    It is Marsaglia and Tsang's method for a gamma variable of shape ν/2 + 1, which is then lowered.
    """
    x, a, b = xp.split(normals[2:], 3)
    d = dof / 2 + 2 / 3
    v = (1 + x / xp.sqrt(9 * d)) ** 3
    bound = x * x / 2 + d * (1 - v + xp.log(xp.where(v > 0, v, 1)))
    accepted = (v > 0) & (exponential(a, b) > -bound)
    first = xp.take_along_axis(xp.where(accepted, v, 1), accepted.argmax(0)[None], 0)[0]
    return xp.exp(exponential(*normals[:2]) / dof) * xp.sqrt(dof / (2 * d * first))


def exponential(a: Array, b: Array) -> Array:
    """A standard exponential draw, which is minus the log of a uniform one, from two normal."""
    return (a * a + b * b) / 2


def normal_score(t: Array, dof: Array | None) -> tuple[Array, Array]:
    """The z with the tail that Student's t has, by Hill's (1970) expansion, and nearly dz/dt.

    It is off by 1e-3 at 2 degrees of freedom and by 1e-6 at 10, and costs one logarithm.
    """
    if dof is None:
        return t, xp.ones_like(t)
    a, square = dof - 0.5, t * t / dof + xp.finfo(t.dtype).tiny ** 0.25
    y, b = a * xp.log1p(square), 48 * a * a
    series = y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    ratio = xp.sqrt(y / (square * dof))
    return t * ratio * (1 + series / b), a * (1 + (series + 2 * y) / b) / (
        dof * (1 + square) * ratio
    )
