"""Bayesian linear regression: pose the model, learn what is unknown, condition and judge."""

from typing import Any

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.factor import pseudo_rows
from gramian._core.model import Params
from gramian._core.moments import Quadratic, quadratic
from gramian._core.penalty import PenaltyOptions
from gramian._core.record import Record, Values, per_response
from gramian._core.status import all_finite, verdict
from gramian._core.summary import intercept_of
from gramian._core.tails import critical_value
from gramian._solvers.bayes.evidence import Learnt, learn
from gramian._solvers.bayes.gaussian import GaussianModel, condition
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.bayes.student import degrees, evidence_change, relative_scales, widening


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
    seen: Observed,
    prior: Prior,
    level: Array,
    unknown: tuple[bool, bool],
    fit_intercept: bool,
    student: bool,
) -> tuple[dict[str, Any], Array]:
    """The fields of a ``Posterior``, and (2, k): whether σ and τ, where ``unknown``, fell to 0."""
    model, mean, log_scales, valid = _pose(seen, prior, fit_intercept)
    learnt: Learnt | None
    if student and not unknown[1]:
        learnt = relative_scales(model)
    else:
        learnt = learn(model, log_scales, xp.array(unknown)) if any(unknown) else None
    dof = degrees(model) if student else None
    return _conclude(seen, model, mean, log_scales, learnt, valid, level, fit_intercept, dof)


def credible(mode: Params, std: Array, intercept_std: Array, critical: Array) -> dict[str, Array]:
    """The parameters, their deviations, and intervals of ``critical`` deviations either way."""
    return {
        **mode._asdict(),
        "std": std,
        "lower": mode.coef - critical * std,
        "upper": mode.coef + critical * std,
        "intercept_std": intercept_std,
        "intercept_lower": mode.intercept - critical * intercept_std,
        "intercept_upper": mode.intercept + critical * intercept_std,
    }


def _pose(
    seen: Observed, prior: Prior, fit_intercept: bool
) -> tuple[GaussianModel, Array, Array, Array]:
    n = seen.moments.count  # the weights are taken to average 1
    gram, cross, null = quadratic(seen.moments, fit_intercept)
    options = PenaltyOptions(xp.zeros_like(n), prior.standardize, prior.penalty_factor)
    strength = options.on(xp.diag(seen.moments.xx) / seen.moments.weight).l2[:, 0]
    P, flat, valid = precision_root(prior.cov, strength)
    mean = xp.where(flat[:, None], 0, prior.mean)

    A, b = (xp.sqrt(n) * part for part in pseudo_rows(seen.factor, fit_intercept))
    drift = Quadratic(*(n * (a - backend.stop_gradient(a)) for a in (gram, cross, null)))
    cross = drift.cross - drift.gram @ mean
    drift = Quadratic(drift.gram, cross, drift.null - (mean * (drift.cross + cross)).sum(0))
    model = GaussianModel(A, b - A @ mean, drift, P, flat, n - fit_intercept)
    log_scales = xp.log(xp.stack([prior.noise_std, xp.ones_like(prior.noise_std)]))
    return model, mean, log_scales, valid & all_finite((A, model.r, P, log_scales))


def precision_root(cov: Array, strength: Array) -> tuple[Array, Array, Array]:
    """P with PᵀP the prior's precision, the features whose prior is flat, and whether it is one."""
    variances = cov if cov.ndim == 1 else xp.diag(cov)
    flat = (variances == xp.inf) | (strength == 0)
    root = xp.where(flat, 0, xp.sqrt(xp.where(flat, 1, strength)))
    if cov.ndim == 1:
        return xp.diag(root / xp.sqrt(xp.where(flat, 1, cov))), flat, xp.array(True)
    cov = xp.where(flat | flat[:, None], xp.eye(len(flat), dtype=cov.dtype), cov)
    P = backend.solve_triangular(backend.cholesky((cov + cov.T) / 2), xp.diag(root), lower=True)
    std = xp.diag(cov) ** 0.5
    return P, flat, (xp.abs(cov - cov.T) <= 1e-3 * xp.outer(std, std)).all()


def _conclude(
    seen: Observed,
    model: GaussianModel,
    mean: Array,
    log_scales: Array,
    learnt: Learnt | None,
    valid: Array,
    level: Array,
    fit_intercept: bool,
    dof: Array | None,
) -> tuple[dict[str, Any], Array]:
    m, eps = seen.moments, xp.finfo(mean.dtype).eps
    log_scales = log_scales if learnt is None else learnt.log_scales
    shift, root, chi2, log_evidence = model.each_response(condition, log_scales)
    coef, (noise, scale) = mean + shift, xp.exp(log_scales)
    std = xp.linalg.norm(root, axis=1)
    log_evidence = log_evidence + (m._log_weight - m.count * xp.log(m.weight / m.count)) / 2
    intercept_std = xp.zeros_like(noise)
    if fit_intercept:
        log_evidence = log_evidence - xp.log(m.count) / 2
        lever = xp.einsum("i,ijk->jk", m.x_mean, root)
        intercept_std = xp.linalg.norm(xp.vstack([lever, noise / xp.sqrt(m.count)]), axis=0)

    # Rounding in a column of A reaches the posterior magnified by its ``gain``, and rounding in
    # the residual reaches χ² by its ``cancellation``. Moments square both.
    columns = xp.linalg.norm(model.A, axis=0)[:, None] / noise
    gain = columns * std
    size = xp.linalg.norm(model.r, axis=0) / noise + xp.linalg.norm(columns * shift, axis=0)
    typical = xp.maximum(chi2, m.count)
    magnified = xp.maximum(gain.max(0, initial=0), size / xp.sqrt(typical))
    blurred = ~(xp.where(seen.squared, magnified**2, magnified) < eps**-0.5)
    # Along a dependence among the columns, a misfit turns rounding into a shift of the mean.
    blurred |= gain.max(0, initial=0) ** 2 * xp.sqrt(chi2) > eps**-0.5 * size
    improper = (model.flat[:, None] & ~(gain < 0.03 / eps)).any()
    improper = improper if dof is None else improper | xp.isnan(dof)
    collapsed = xp.zeros(log_scales.shape, bool)
    if learnt is not None:
        # Moments cannot tell an exact fit from a good one.
        collapsed = learnt.collapsed & ~(seen.squared & blurred) & ~improper
        blurred |= ~seen.squared & ~(xp.abs(learnt.chi2 - chi2) < eps**0.5 * typical)

    intercept, critical = intercept_of(m, coef, fit_intercept), critical_value(level, dof)
    fields = {
        **credible(Params(coef, intercept), std, intercept_std, critical),
        "cov": (root.T.mT @ root.T).T,
        "log_evidence": log_evidence,
        "_root": root,
    }
    if dof is not None:
        wide = widening(dof)
        for name, factor in {"cov": wide, "std": wide**0.5, "intercept_std": wide**0.5}.items():
            fields[name] = fields[name] * xp.where(fields[name] == 0, 1, factor)
        fields["log_evidence"] = log_evidence + evidence_change(dof)
    fields = {name: xp.where(improper, xp.nan, value) for name, value in fields.items()}
    status = verdict(
        rank_deficient=improper,
        ill_conditioned=blurred.any() & ~improper,
        not_converged=collapsed.any(),
        nonfinite_input=~(valid & (level > 0) & (level < 1)),
    )
    fields |= {"noise_std": noise, "prior_scale": scale, "level": level, "status": status}
    return fields | {"dof": dof}, collapsed
