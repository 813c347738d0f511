"""Laplace's approximation to a GLM's posterior, with the prior's scale given or integrated out.

With w = μ + Tv, the prior is N(0, τ²I) on v, or flat. So the mode is a ridge fit to the columns
XT with the offset Xμ, and the posterior is the normal distribution of the curvature there. Over a
learnt τ those are mixed, and the normal distribution of the mixture's mean and covariance is kept.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.spread import block_spread
from gramian._core.status import Status, all_finite, verdict
from gramian._core.tails import critical_value
from gramian._data.host import without_features
from gramian._solvers.bayes.maximum import maximum
from gramian._solvers.bayes.mixture import Margins
from gramian._solvers.bayes.posterior import Credibles
from gramian._solvers.bayes.priors import Prior, prior_root
from gramian._solvers.glm.information import (
    CentredModel,
    free_places,
    information,
    inverse_root,
    saturated,
    uncentred,
)
from gramian._solvers.glm.newton import NewtonState, begin, newton
from gramian._solvers.glm.objective import centre_for, survey
from gramian._solvers.glm.routes import GLMSpec, fit_glm
from gramian._solvers.ols.direct import doubtful

#: The values of τ that are mixed.
_NODES = 17

#: A mode about the centre, its log τ and its status.
_Node = tuple[Params, Array, Array]


class Whitening(NamedTuple):
    """T is (p, p), or its diagonal."""

    T: Array
    mean: Array

    def of_rows(self, X: Array) -> Array:
        return X * self.T if self.T.ndim == 1 else X @ self.T

    def of_coef(self, v: Array) -> Array:
        return self.T[:, None] * v if self.T.ndim == 1 else self.T @ v


class Laplace(NamedTuple):
    """The posterior of v: ``root`` is (m, 1 + p, K). The evidence lacks its constant terms."""

    root: Array
    log_evidence: Array
    status: Array


class Approximation(NamedTuple):
    """What a ``GLMPosterior`` holds. The parameters about ``centre`` vary as ``root``."""

    credibles: Credibles
    cov: Array
    log_evidence: Array
    scale: Array | None
    status: Array
    centre: Array
    root: Array


def laplace_posterior(
    rows: Rows, spec: GLMSpec, prior: Prior, level: Array, learn: bool
) -> Approximation:
    columns, family, K = rows.summarise(block_spread), spec.family, spec.width
    P, flat, mean, unit, valid = prior_root(prior, columns, columns.xx, learn)
    T = 1 / (xp.diag(P) + flat)
    if prior.cov.ndim == 2:
        T = backend.solve_triangular(P + xp.diag(flat), xp.eye(len(P), dtype=P.dtype), lower=True)
    whitening = Whitening(T, mean[:, 0])
    transform = _whitened if family.joint else _whitened_with_offset
    plain, rows = without_features(rows), rows.transformed(transform, whitening, len(P))
    penalty = spec.path.penalty._replace(factor=(~flat).astype(P.dtype))
    spec = spec._replace(path=spec.path._replace(penalty=penalty), penalised=True)
    centre = centre_for(columns.x_mean, columns.xx / columns.weight, spec.path.fit_intercept)
    own_centre, one = whitening.of_rows(centre), xp.ones_like(columns.weight)

    rule = _rule(*backend.stop_gradient((rows, spec))) if learn else None
    log_scales = 0 * one[None] if rule is None else rule[0]
    lams = xp.exp(-2 * log_scales) / columns.weight
    modes = fit_glm(rows, spec._replace(path=spec.path._replace(lams=lams)))
    v, b = modes.params
    centred = Params(v, b + own_centre @ v)

    def at(item: tuple[Params, Array, Array]) -> Laplace:
        found = _laplace(rows, spec, CentredModel(family, item[0], own_centre, one), item[1])
        return found._replace(status=xp.maximum(found.status, item[2]))

    nodes = centred, log_scales, modes.status
    if rule is None:
        weights, (root, log_evidence, status) = one[None], at(jax.tree.map(lambda a: a[0], nodes))
    else:
        weights, (root, log_evidence, status) = _mixed(at, nodes, rule[1], spec)
    coef, intercept = ((xp.where(weights > 0, a.T, 0) @ weights).T for a in (v, b))

    params = Params(mean + whitening.of_coef(coef), intercept)
    root = xp.concatenate([root[:, :1], whitening.of_coef(root[:, 1:])], 1)
    if family.joint:  # the intercepts sum to zero
        shared = uncentred(root, centre)[:, :1].mean(-1, keepdims=True)
        root = xp.concatenate([root[:, :1] - shared, root[:, 1:]], 1)
    improper = (status == Status.RANK_DEFICIENT) | (status == Status.DIVERGED)
    root, loadings = xp.where(improper, xp.nan, xp.stack([root, uncentred(root, centre)]))
    slopes, std = loadings[:, 1:].T, xp.linalg.norm(loadings, axis=0)
    constant = saturated(plain, CentredModel(family, params, centre, one), one)
    constant = constant + (len(root) - K * (~flat).sum(dtype=P.dtype)) * math.log(2 * math.pi) / 2
    valid = valid & all_finite(whitening) & (level > 0) & (level < 1)
    reach = critical_value(level, None) * std
    return Approximation(
        credibles=Credibles.of(xp.vstack(params[::-1]), Margins(std, -reach, reach)),
        cov=(slopes @ slopes.mT).T,
        log_evidence=xp.where(improper, xp.nan, log_evidence + constant),
        scale=xp.exp(weights @ log_scales) / unit if learn else None,
        status=xp.maximum(status, verdict(nonfinite_input=~valid)),
        centre=centre,
        root=root,
    )


def _mixed(
    at: Callable[[_Node], Laplace], nodes: _Node, log_widths: Array, spec: GLMSpec
) -> tuple[Array, Laplace]:
    """The nodes' weights, and the mixture's root. One covariance is held at a time."""
    (v, b), log_scales, _ = nodes
    count, p, K = v.shape
    free, dtype = free_places(p, K, spec.path.fit_intercept, reference=False), v.dtype

    def add(
        total: tuple[Array, Array], item: tuple[_Node, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """The sum of the covariances, whose weights are relative to the greatest so far."""
        root, log_evidence, status = at(item[0])
        usable = xp.isfinite(log_evidence) & (
            (status == Status.OK) | (status == Status.ILL_CONDITIONED)
        )
        log_weight = xp.where(usable, log_evidence + item[1], -xp.inf)
        peak = backend.stop_gradient(xp.maximum(total[1], log_weight))
        root = xp.where(usable, root.reshape(len(free), -1)[:, free], 0)
        within = total[0] * xp.exp(total[1] - peak) + xp.exp(log_weight - peak) * root.T @ root
        return (within, peak), (log_weight, status)

    start = xp.zeros((len(free), len(free)), dtype), xp.array(xp.finfo(dtype).min, dtype)
    (within, peak), (log_weights, statuses) = backend.scan(
        add, start, (nodes, log_widths + _log_prior(log_scales))
    )
    weights = xp.exp(log_weights - peak)
    total, middle = weights.sum(), count // 2
    weights = xp.where(total > 0, weights / total, xp.arange(count) == middle)
    both = xp.concatenate([(b - spec.family.joint * b[:, :1])[:, None], v], 1)
    both = xp.where(weights[:, None] > 0, both.reshape(count, -1)[:, free], 0)
    both = both - weights @ both
    lower = backend.cholesky(within / total + (weights * both.T) @ both)
    root = backend.put(xp.zeros((len(free), (1 + p) * K), dtype), (slice(None), free), lower.T)
    # A node that failed counts where its neighbours show that it might have mattered.
    near = xp.convolve(weights, xp.ones(3, dtype), "same") > 1e-3
    status = xp.where(near, statuses, 0).max()
    return weights, Laplace(root.reshape(-1, 1 + p, K), peak + xp.log(total), status)


def _log_prior(log_scale: Array) -> Array:
    """The density of log τ under half of Student's t with 3 degrees of freedom.

    Under a half-Cauchy, classes that are separated would have no posterior mean.
    """
    squares = xp.logaddexp(0, 2 * log_scale - math.log(3))
    return math.log(4 / (math.pi * 3**0.5)) + log_scale - 2 * squares


def _laplace(rows: Rows, spec: GLMSpec, model: CentredModel, log_scale: Array) -> Laplace:
    v, held = model.params.coef, xp.asarray(spec.path.penalty.factor)
    found, (p, K) = information(rows, model, expected=False), v.shape
    precision = xp.repeat(xp.pad(held, (1, 0)), K) * xp.exp(-2 * log_scale)
    free = free_places(p, K, spec.path.fit_intercept, reference=False)
    root, spectrum, error = inverse_root(found.matrix + xp.diag(precision), free)
    misfit = found.deviance + precision[K:] @ v.ravel() ** 2
    return Laplace(
        root=root.T.reshape(-1, 1 + p, K),
        log_evidence=xp.linalg.slogdet(root[free])[1] - K * held.sum() * log_scale - misfit / 2,
        status=verdict(
            rank_deficient=spectrum.rank < len(free),
            ill_conditioned=doubtful(error),
            # A class without weight has an intercept that nothing holds.
            diverged=spec.family.joint & spec.path.fit_intercept & (found.y_total == 0).any(),
        ),
    )


def _rule(rows: Rows, spec: GLMSpec) -> tuple[Array, Array]:
    """Values of log τ about its posterior's mode, and the logs of the widths they stand for."""
    objective, start = survey(rows, None, spec.family, spec.path, spec.width, True)
    one = xp.ones_like(objective.weight)

    def centred(params: Params) -> CentredModel:
        return CentredModel(spec.family, params, objective.design.centre, one)

    def evidence(state: NewtonState, log_scale: Array) -> tuple[NewtonState, Array]:
        state = newton(objective, state, xp.exp(-2 * log_scale) / objective.weight, spec.max_iter)
        found = _laplace(rows, spec, centred(state.model), log_scale)
        density = found.log_evidence + _log_prior(log_scale)
        return state, xp.where(state.converged & ~state.on_edge, density, -xp.inf)

    curvatures = xp.diag(information(rows, centred(start), expected=True).matrix)[:: spec.width]
    informed = (curvatures[1:] > 0) & (xp.asarray(spec.path.penalty.factor) > 0)
    scales = -xp.log(xp.where(informed, curvatures[1:], 1)) / 2
    # From where the prior outweighs all the rows to where it restrains no column, and past 1.
    count = informed.sum(dtype=one.dtype)
    low = xp.where(informed, scales, 0).min() - xp.log1p(count) / 2 - 1
    high = (
        xp.maximum(xp.where(informed, scales, -xp.inf).max() + xp.log1p(curvatures[0]) / 2, 0) + 4
    )
    # Even coefficients that were known would leave log τ nearly this uncertain.
    width = 1.5 / xp.sqrt(2 * count * spec.width + 1)
    mode = maximum(evidence, begin(objective, start), low, high, width / 2)
    # The trapezoid rule after a sinh serves a posterior of that width or of any greater.
    t = xp.arcsinh(8 / width) * xp.linspace(-1, 1, _NODES, dtype=one.dtype)
    return mode + width * xp.sinh(t), xp.log(width * xp.cosh(t) * (t[1] - t[0]))


def _whitened(block: Block, whitening: Whitening) -> Block:
    return block._replace(X=whitening.of_rows(block.X))


def _whitened_with_offset(block: Block, whitening: Whitening) -> Block:
    offset = block.X @ whitening.mean + (0 if block.offset is None else block.offset)
    return _whitened(block, whitening)._replace(offset=offset)
