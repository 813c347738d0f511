"""Bayesian linear regression: pose the problem, learn what is unknown, condition and judge."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from gramian._core.factor import pseudo_rows
from gramian._core.moments import Quadratic, quadratic
from gramian._core.penalty import Penalty, strengths
from gramian._core.precision import kernel
from gramian._core.record import Record, Values, per_response
from gramian._core.status import all_finite, verdict
from gramian._core.summary import intercept_of
from gramian._core.tails import critical_value
from gramian._solvers.evidence import Learnt, learn
from gramian._solvers.gaussian import EACH_RESPONSE, Problem, condition
from gramian._solvers.observed import Observed


class Prior(Record):
    """``mean`` (p, k), ``cov`` (p,) or (p, p), ``noise_std`` (k,) and ``penalty_factor`` (p,).

    What is to be learnt holds ones.
    """

    mean: Values = per_response()
    cov: Values
    noise_std: Values = per_response()
    penalty_factor: Values
    standardize: Values


def posterior(
    seen: Observed, prior: Prior, level: Array, unknown: tuple[bool, bool], fit_intercept: bool
) -> tuple[dict[str, Any], Array]:
    """The fields of a ``Posterior``, and (2, k): whether σ and τ, where ``unknown``, fell to 0."""
    problem, mean, log_scales, valid = _pose(seen, prior, fit_intercept)
    learnt = learn(problem, log_scales, np.array(unknown)) if any(unknown) else None  # type: ignore[arg-type]
    return _conclude(seen, problem, mean, log_scales, learnt, valid, level, fit_intercept)


@kernel("fit_intercept")
def _pose(seen: Observed, prior: Prior, fit_intercept: bool) -> tuple[Problem, Array, Array, Array]:
    n = seen.moments.count  # the weights are taken to average 1
    gram, cross, null = quadratic(seen.moments, fit_intercept)
    penalty = Penalty(jnp.zeros_like(n), prior.standardize, prior.penalty_factor)
    strength = strengths(penalty, jnp.diag(seen.moments.xx) / seen.moments.weight).l2
    P, flat, valid = _precision_root(prior.cov, strength)
    mean = jnp.where(flat[:, None], 0, prior.mean)

    A, b = (jnp.sqrt(n) * part for part in pseudo_rows(seen.factor, fit_intercept))
    drift = Quadratic(*(n * (a - lax.stop_gradient(a)) for a in (gram, cross, null)))
    pull = drift.cross - drift.gram @ mean
    drift = Quadratic(drift.gram, pull, drift.null - (mean * (drift.cross + pull)).sum(0))
    problem = Problem(A, b - A @ mean, drift, P, flat, n - fit_intercept)
    log_scales = jnp.log(jnp.stack([prior.noise_std, jnp.ones_like(prior.noise_std)]))
    return problem, mean, log_scales, valid & all_finite((A, problem.r, P, log_scales))


def _precision_root(cov: Array, strength: Array) -> tuple[Array, Array, Array]:
    """P with PᵀP the prior's precision, the features whose prior is flat, and whether it is one."""
    variances = cov if cov.ndim == 1 else jnp.diag(cov)
    flat = (variances == jnp.inf) | (strength == 0)
    root = jnp.where(flat, 0, jnp.sqrt(jnp.where(flat, 1, strength)))
    if cov.ndim == 1:
        return jnp.diag(root / jnp.sqrt(jnp.where(flat, 1, cov))), flat, jnp.array(True)
    cov = jnp.where(flat | flat[:, None], jnp.eye(len(flat), dtype=cov.dtype), cov)
    P, std = (
        solve_triangular(jnp.linalg.cholesky(cov), jnp.diag(root), lower=True),
        jnp.diag(cov) ** 0.5,
    )
    return P, flat, (jnp.abs(cov - cov.T) <= 1e-3 * jnp.outer(std, std)).all()


@kernel("fit_intercept")
def _conclude(
    seen: Observed,
    problem: Problem,
    mean: Array,
    log_scales: Array,
    learnt: Learnt | None,
    valid: Array,
    level: Array,
    fit_intercept: bool,
) -> tuple[dict[str, Any], Array]:
    m, eps = seen.moments, jnp.finfo(mean.dtype).eps
    log_scales = log_scales if learnt is None else learnt.log_scales
    shift, root, chi2, log_evidence = jax.vmap(condition, (EACH_RESPONSE, -1), -1)(
        problem, log_scales
    )
    coef, (noise, scale) = mean + shift, jnp.exp(log_scales)
    std = jnp.linalg.norm(root, axis=1)
    log_evidence += (m._log_weight - m.count * jnp.log(m.weight / m.count)) / 2
    intercept_std = jnp.zeros_like(noise)
    if fit_intercept:
        log_evidence -= jnp.log(m.count) / 2
        lever = jnp.einsum("i,ijk->jk", m.x_mean, root)
        intercept_std = jnp.linalg.norm(jnp.vstack([lever, noise / jnp.sqrt(m.count)]), axis=0)

    # Rounding in a column of A reaches the posterior magnified by its ``gain``, and rounding in
    # the residual reaches χ² by its ``cancellation``. Moments square both.
    columns = jnp.linalg.norm(problem.A, axis=0)[:, None] / noise
    gain = columns * std
    size = jnp.linalg.norm(problem.r, axis=0) / noise + jnp.linalg.norm(columns * shift, axis=0)
    typical = jnp.maximum(chi2, m.count)
    magnified = jnp.maximum(gain.max(0), size / jnp.sqrt(typical))
    blurred = ~(jnp.where(seen.squared, magnified**2, magnified) < eps**-0.5)
    # Along a dependence among the columns, a misfit turns rounding into a shift of the mean.
    blurred |= gain.max(0) ** 2 * jnp.sqrt(chi2) > eps**-0.5 * size
    improper = (problem.flat[:, None] & ~(gain < 0.03 / eps)).any()
    collapsed = jnp.zeros(log_scales.shape, bool)
    if learnt is not None:
        # Moments cannot tell an exact fit from a good one.
        collapsed = learnt.collapsed & ~(seen.squared & blurred) & ~improper
        blurred |= ~seen.squared & ~(jnp.abs(learnt.chi2 - chi2) < eps**0.5 * typical)

    intercept, critical = intercept_of(m, coef, fit_intercept), critical_value(level, None)
    fields = {
        "coef": coef,
        "lower": coef - critical * std,
        "upper": coef + critical * std,
        "intercept": intercept,
        "intercept_lower": intercept - critical * intercept_std,
        "intercept_upper": intercept + critical * intercept_std,
        "cov": jnp.einsum("ijk,ljk->ilk", root, root),
        "std": std,
        "intercept_std": intercept_std,
        "log_evidence": log_evidence,
        "_root": root,
    }
    fields = {name: jnp.where(improper, jnp.nan, value) for name, value in fields.items()}
    status = verdict(
        rank_deficient=improper,
        ill_conditioned=blurred.any() & ~improper,
        not_converged=collapsed.any(),
        nonfinite_input=~(valid & (level > 0) & (level < 1)),
    )
    fields |= {"noise_std": noise, "prior_scale": scale, "level": level, "status": status}
    return fields, collapsed
