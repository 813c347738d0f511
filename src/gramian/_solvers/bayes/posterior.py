"""Bayesian linear regression: pose the model, integrate out what is unknown, and give a status."""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.factor import pseudo_rows
from gramian._core.moments import Quadratic, quadratic
from gramian._core.status import all_finite, verdict
from gramian._core.summary import intercept_of
from gramian._core.tails import critical_value
from gramian._solvers.bayes import routes
from gramian._solvers.bayes.gaussian import GaussianModel
from gramian._solvers.bayes.gibbs import converged
from gramian._solvers.bayes.mixture import Margins
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.bayes.priors import Prior, PriorRoot, prior_root
from gramian._solvers.bayes.ratio import Unknown
from gramian._solvers.bayes.routes import Integrated


class Method(NamedTuple):
    """With ``student`` the prior is in units of σ. ``plug_in`` maximises the evidence."""

    unknown: Unknown
    fit_intercept: bool
    student: bool = False
    plug_in: bool = False


class Credibles(NamedTuple):
    """The fields that every posterior has."""

    coef: Array
    intercept: Array
    std: Array
    lower: Array
    upper: Array
    intercept_std: Array
    intercept_lower: Array
    intercept_upper: Array

    @classmethod
    def of(cls, mean: Array, margins: Margins) -> "Credibles":
        """From arrays (1 + p, k) with the intercept first."""
        std, lower, upper = margins.std, mean + margins.lower, mean + margins.upper
        return cls(mean[1:], mean[0], std[1:], lower[1:], upper[1:], std[0], lower[0], upper[0])


class LinearPosterior(NamedTuple):
    credibles: Credibles
    found: Integrated
    dof: Array | None
    status: Array


def posterior(seen: Observed, prior: Prior, level: Array, method: Method) -> LinearPosterior:
    m, fit_intercept = seen.moments, method.fit_intercept
    root = prior_root(prior, m, xp.diag(m.xx), learnt=method.unknown.scale and not method.plug_in)
    model = _pose(seen, root, fit_intercept)
    found, dof = _integrate(model, prior, method)

    coef, p = root.mean + found.shift, len(root.P)
    levers = xp.vstack([-m.x_mean * fit_intercept, xp.eye(p, dtype=coef.dtype)])
    shares = xp.pad(fit_intercept / m.count[None, None], ((0, 0), (0, p)))
    margins = Margins(*(a[0] for a in found.spread.margins(levers, shares, level, dof)))
    mean = xp.vstack([intercept_of(m, coef, fit_intercept), coef])
    std = (margins.upper - margins.lower)[1:] / (2 * critical_value(level, dof))
    improper, blurred = _doubts(model, found, std, seen.squared)
    improper = improper | (method.unknown.noise & (not method.plug_in) & (model.noise_dof <= 0))

    # Moments cannot tell an exact fit from a good one.
    no_noise = xp.asarray(found.no_noise & ~(seen.squared & blurred) & ~improper)
    unmixed = found.rhat is not None and found.ess is not None and ~converged(found.rhat, found.ess)
    valid = root.valid & all_finite((model.A, model.r, root.P, xp.log(prior.noise_std)))
    status = verdict(
        rank_deficient=improper,
        ill_conditioned=(blurred | found.lost_digits).any() & ~improper,
        not_converged=(no_noise | found.no_signal | unmixed).any() & ~improper,
        nonfinite_input=~(valid & (level > 0) & (level < 1)),
    )

    log_evidence, void = found.log_evidence, xp.where(improper, xp.nan, 1)
    if log_evidence is not None:
        weights = m._log_weight - m.count * xp.log(m.weight / m.count)
        log_evidence = void * (log_evidence + (weights - fit_intercept * xp.log(m.count)) / 2)
    found = found._replace(
        spread=jax.tree.map(lambda a: void * a, found.spread),
        scale=found.scale / root.unit,
        log_evidence=log_evidence,
        no_noise=no_noise,
    )
    credibles = Credibles(*(void * a for a in Credibles.of(mean, margins)))
    return LinearPosterior(credibles, found, dof, status)


def _pose(seen: Observed, root: PriorRoot, fit_intercept: bool) -> GaussianModel:
    n, mean = seen.moments.count, root.mean  # the weights are taken to average 1
    A, b = (xp.sqrt(n) * part for part in pseudo_rows(seen.factor, fit_intercept))
    moments = quadratic(seen.moments, fit_intercept)
    drift = Quadratic(*(n * (a - backend.stop_gradient(a)) for a in moments))
    cross = drift.cross - drift.gram @ mean
    drift = Quadratic(drift.gram, cross, drift.null - (mean * (drift.cross + cross)).sum(0))
    return GaussianModel(A, b - A @ mean, drift, root.P, root.flat, n - fit_intercept)


def _integrate(
    model: GaussianModel, prior: Prior, method: Method
) -> tuple[Integrated, Array | None]:
    """With Student's degrees of freedom, if σ was integrated out exactly."""
    unknown, dof = method.unknown, model.noise_dof
    dof = xp.where(dof > 0, dof, xp.nan) if unknown.noise else dof
    noise = xp.broadcast_to(prior.noise_std, model.r.shape[1:])
    if prior.shape == "laplace":
        return routes.by_sampling(model, dof, noise, backend.key(prior.seed), unknown), None
    if method.plug_in:
        return routes.at_greatest_evidence(model), None
    if method.student and not unknown.scale:
        return routes.over_noise(model, dof), dof
    if not any(unknown) and (len(prior.noise_std) == 1):
        return routes.at_given_scales(model, noise[0], xp.ones_like(dof)), None
    return routes.over_ratio(model, dof, noise, unknown), dof if all(unknown) else None


def _doubts(
    model: GaussianModel, found: Integrated, std: Array, squared: Array
) -> tuple[Array, Array]:
    """Whether there is no posterior, and (k,) whether it has under half its digits."""
    eps, noise = xp.finfo(std.dtype).eps, found.noise
    # Rounding in a column of A reaches the posterior magnified by its ``gain``, and rounding in
    # the residual reaches χ² by its ``size``. Moments square both.
    columns = xp.linalg.norm(model.A, axis=0)[:, None] / noise
    gain = columns * std
    size = xp.linalg.norm(model.r, axis=0) / noise + xp.linalg.norm(columns * found.shift, axis=0)
    chi2 = (((model.r - model.A @ found.shift) / noise) ** 2).sum(0)
    magnified = xp.maximum(gain.max(0, initial=0), size / xp.sqrt(xp.maximum(chi2, model.dof + 1)))
    blurred = ~(xp.where(squared, magnified**2, magnified) < eps**-0.5)
    # Along a dependence among the columns, a misfit turns rounding into a shift of the mean.
    blurred |= gain.max(0, initial=0) ** 2 * xp.sqrt(chi2) > eps**-0.5 * size
    return (model.flat[:, None] & ~(gain < 0.03 / eps)).any(), blurred
