"""The noise integrated out, under p(σ) ∝ 1/σ and a prior on w whose variance goes with σ².

The posterior is Student's, about the Gaussian one at σ² = Q / ν. Q is the least of the penalised
sum of squares, and ν the rows less the parameters under a flat prior. The evidence is then greatest
at the same τ / σ as where σ is learnt.
"""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._solvers.bayes.evidence import Learnt
from gramian._solvers.bayes.gaussian import GaussianModel, condition

#: Each accepts over 95% of the draws that are left.
_ROUNDS = 12


def degrees(model: GaussianModel) -> Array:
    dof = model.dof - model.flat.sum(dtype=model.A.dtype)
    return xp.where(dof > 0, dof, xp.nan)


def relative_scales(model: GaussianModel) -> Learnt:
    """For a given covariance, which is in units of σ²: then τ = σ."""
    info, dof = xp.finfo(model.A.dtype), degrees(model)
    least = model.each_response(condition, xp.zeros((2, model.r.shape[1]), info.dtype)).chi2
    rounding = (16 * info.eps) ** 2 * (model.r**2).sum(0) + info.tiny**0.5
    log_scale = xp.log(xp.maximum(least, rounding) / xp.nan_to_num(dof, nan=1)) / 2
    collapsed = xp.stack([least <= rounding, xp.zeros(len(least), bool)])
    return Learnt(xp.stack([log_scale, log_scale]), collapsed, dof + 0 * least)


def evidence_change(dof: Array) -> Array:
    """What the integral over σ adds to the log evidence at its best."""
    return backend.lgamma(dof / 2) + dof / 2 * (1 - xp.log(dof / 2)) - xp.log(2.0)


def widening(dof: Array) -> Array:
    """Student's variance over its squared scale."""
    return xp.where(dof > 2, dof / xp.where(dof > 2, dof - 2, 1), xp.inf)


def noise_draws(key: Array, shape: tuple[int, ...], dof: Array) -> Array:
    """Draws of √(ν / χ²), by Marsaglia and Tsang's method for a gamma variable of shape ν/2 + 1."""
    d, keys = dof / 2 + 2 / 3, backend.split(key, _ROUNDS + 1)

    def attempt(found: Array, key: Array) -> tuple[Array, None]:
        x, z = backend.normal(key, (2, *shape), dof.dtype)
        v = (1 + x / xp.sqrt(9 * d)) ** 3
        bound = x * x / 2 + d * (1 - v + xp.log(xp.where(v > 0, v, 1)))
        return xp.where((v > 0) & (backend.log_ndtr(z) < bound), v, found), None

    gamma = d * backend.scan(attempt, xp.ones(shape, dof.dtype), keys[1:])[0]
    lowered = xp.exp(backend.log_ndtr(backend.normal(keys[0], shape, dof.dtype)) * 2 / dof)
    return xp.sqrt(dof / (2 * gamma * lowered))
