"""The ways from a posed model to its posterior: exact, mixed over what is learnt, or sampled."""

from typing import NamedTuple, NoReturn

from jax import Array

from gramian._core.backend import backend, custom_jvp, xp
from gramian._core.magnitude import norm
from gramian._solvers.bayes.draws import Draws
from gramian._solvers.bayes.evidence import greatest_evidence
from gramian._solvers.bayes.gaussian import GaussianModel, condition, rounding_of
from gramian._solvers.bayes.gibbs import Sampled, run_chains
from gramian._solvers.bayes.mixture import Mixture
from gramian._solvers.bayes.pencil import Projection, at_ratios, diagonalise
from gramian._solvers.bayes.ratio import RatioDensity, Unknown, gauss_rule
from gramian._solvers.bayes.student import evidence_change


class Integrated(NamedTuple):
    """The mean less the prior's, ``shift`` (p, k), the ``spread`` about it, and the rest (k,).

    ``noise`` and ``scale`` are typical values of σ and τ. The fit leaves ``no_noise``, or y shows
    ``no_signal``, or the route itself has ``lost_digits``.
    """

    shift: Array
    spread: Mixture | Draws
    noise: Array
    scale: Array
    log_evidence: Array | None
    no_noise: Array | bool = False
    no_signal: Array | bool = False
    lost_digits: Array | bool = False
    rhat: Array | None = None
    ess: Array | None = None


def at_given_scales(model: GaussianModel, noise: Array, scale: Array) -> Integrated:
    shift, root, chi2, log_volume = condition(model, noise, scale)
    ones = xp.ones_like(chi2)
    spread = _single(root / noise, noise * ones)
    return Integrated(shift, spread, noise * ones, scale * ones, log_volume - chi2 / 2)


def at_greatest_evidence(model: GaussianModel) -> Integrated:
    noise, scale, no_noise, no_signal = greatest_evidence(model)
    return at_given_scales(model, noise, scale)._replace(no_noise=no_noise, no_signal=no_signal)


def over_noise(model: GaussianModel, dof: Array) -> Integrated:
    """Student's posterior, for a prior in units of σ."""
    one, rounding = xp.ones_like(dof), rounding_of(model.r)
    shift, root, least, log_volume = condition(model, one, one)
    noise = xp.sqrt(xp.maximum(least, rounding) / dof)
    log_evidence = log_volume - dof * (xp.log(noise) + 0.5) + evidence_change(dof)
    return Integrated(shift, _single(root, noise), noise, noise, log_evidence, least <= rounding)


def over_ratio(model: GaussianModel, dof: Array, noise: Array, unknown: Unknown) -> Integrated:
    """A mixture for each response, all from one factorisation."""
    pencil, responses = diagonalise(model)

    def one(item: tuple[Projection, Array]) -> tuple[Array, ...]:
        density = RatioDensity.of(pencil, item[0], dof, item[1])
        if any(unknown):
            u, weights, log_evidence = gauss_rule(pencil, item[0], density, unknown)
        else:
            u, weights = pencil.log_unit - 2 * xp.log(item[1][None]), xp.ones(1, dof.dtype)
        found = at_ratios(pencil, item[0], u)
        variances = density.noise_variance(u, found.misfit, unknown)
        if not any(unknown):
            fit = (item[0].rho + found.misfit) / variances + dof * xp.log(2 * xp.pi * variances)
            log_evidence = pencil.log_volume - (fit + found.log_det)[0] / 2
        return u, weights, xp.sqrt(variances), *found[:3], log_evidence

    each = backend.map(one, (responses, noise), at_once=True)
    # In row order, as a loaded posterior has them, so that the two round alike.
    ordered = (backend.barrier(xp.moveaxis(a, 0, -1)) for a in each)
    u, weights, noises, means, scales, misfit, log_evidence = ordered
    mean = (weights[:, None] * means).sum(0)
    spread = Mixture(
        basis=pencil.basis[..., None],
        weights=weights,
        noise=noises,
        shifts=means - mean,
        scales=scales,
        ratios=u,
        drift=pencil.drift,
    )
    # The basis is checked at the middle node, whose sum of squares can also be had directly.
    j = len(u) // 2
    delta = pencil.basis @ means[j]
    direct = norm(model.r - model.A @ delta) ** 2
    direct = direct + norm(model.P @ delta) ** 2 * xp.exp(pencil.log_unit - u[j])
    allowed = xp.finfo(dof.dtype).eps ** 0.5 * xp.maximum(direct, model.dof * noises[j] ** 2)
    lost = pencil.blind | ~(xp.abs(direct - responses.rho - misfit[j]) <= allowed)
    typical = _typical(weights, noises, u - pencil.log_unit)
    exact = responses.exact & unknown.noise
    return Integrated(pencil.basis @ mean, spread, *typical, log_evidence, exact, lost_digits=lost)


def by_sampling(
    model: GaussianModel, dof: Array, noise: Array, key: Array, unknown: Unknown
) -> Integrated:
    """Under a Laplace prior."""
    model, noise = _without_derivative((model, noise))
    pencil, responses = diagonalise(model)

    def one(item: tuple[Projection, Array, Array]) -> Sampled:
        density = RatioDensity.of(pencil, item[0], dof, item[1])
        return run_chains(pencil, item[0], density, item[2], min(model.A.shape), unknown)

    found = backend.map(one, (responses, noise, backend.split(key, len(noise))))
    spread = Draws(coef=(pencil.basis @ found.theta.mT).T, noise=found.noise.T)
    typical = _typical(1 / len(spread.noise), spread.noise, found.u.T - pencil.log_unit)
    # A draw is what is left of one from the prior, which is e^(u/2) times as wide.
    lost = pencil.blind | (found.u.mean(1) > -1.5 * xp.log(xp.finfo(dof.dtype).eps))
    exact = responses.exact & unknown.noise
    shift = pencil.basis @ found.mean.T
    return Integrated(shift, spread, *typical, None, exact, False, lost, found.rhat, found.ess)


def _single(root: Array, noise: Array) -> Mixture:
    p, ones = len(root), xp.ones_like(noise[None])
    shifts, scales = xp.zeros((1, p, len(noise)), root.dtype), xp.ones((1, p, 1), root.dtype)
    return Mixture(
        basis=root[..., None], weights=ones, noise=noise[None], shifts=shifts, scales=scales
    )


def _typical(weights: Array | float, noise: Array, log_ratio: Array) -> tuple[Array, Array]:
    """The geometric means of σ and τ, which exist however long their tails."""
    log_noise = (weights * xp.log(noise)).sum(0)
    return xp.exp(log_noise), xp.exp(log_noise + (weights * log_ratio).sum(0) / 2)


def _refuse(*_: object) -> NoReturn:
    raise TypeError(
        "a sampled posterior has no derivative: differentiate gm.map_estimate or gm.log_posterior, "
        "or take the Gaussian prior"
    )


@custom_jvp(_refuse)
def _without_derivative(posed: tuple[GaussianModel, Array]) -> tuple[GaussianModel, Array]:
    return posed
