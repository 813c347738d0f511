"""Laplace's approximation to a GLM's posterior, and the prior's scale of greatest evidence.

With w = μ + Tv, the prior is N(0, τ²I) on v, or flat. So the mode is a ridge fit to the columns
XT with the offset Xμ, and the posterior is the normal distribution of the curvature there.
"""

import math
from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.model import Params
from gramian._core.penalty import PenaltyOptions
from gramian._core.rows import Rows
from gramian._core.spread import block_spread
from gramian._core.status import Status, all_finite, verdict
from gramian._core.tails import critical_value
from gramian._data.host import without_features
from gramian._solvers.bayes.maximum import maximum
from gramian._solvers.bayes.posterior import Prior, credible, precision_root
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


def laplace_posterior(
    rows: Rows, spec: GLMSpec, prior: Prior, level: Array, learn: bool
) -> tuple[dict[str, Array | None], Array]:
    """The fields of a ``GLMPosterior``, and −1 or 1 if τ would run off to zero or to infinity."""
    columns, family, K = rows.summarise(block_spread), spec.family, spec.width
    options = PenaltyOptions(0 * columns.weight, prior.standardize, prior.penalty_factor)
    P, flat, valid = precision_root(prior.cov, options.on(columns.xx / columns.weight).l2[:, 0])
    T = 1 / (xp.diag(P) + flat)
    if prior.cov.ndim == 2:
        T = backend.solve_triangular(P + xp.diag(flat), xp.eye(len(P), dtype=P.dtype), lower=True)
    whitening = Whitening(T, xp.where(flat, 0, prior.mean[:, 0]))
    transform = _whitened if family.joint else _whitened_with_offset
    plain, rows = without_features(rows), rows.transformed(transform, whitening, len(P))
    penalty = spec.path.penalty._replace(factor=(~flat).astype(P.dtype))
    spec = spec._replace(path=spec.path._replace(penalty=penalty), penalised=True)
    centre = centre_for(columns.x_mean, columns.xx / columns.weight, spec.path.fit_intercept)
    own_centre, one = whitening.of_rows(centre), xp.ones_like(columns.weight)

    def modes(log_scales: Array) -> tuple[Params, Laplace]:
        lams = xp.exp(-2 * log_scales) / columns.weight
        found = fit_glm(rows, spec._replace(path=spec.path._replace(lams=lams)))
        v, b = found.params

        def at(item: tuple[Params, Array]) -> Laplace:
            return _laplace(rows, spec, CentredModel(family, item[0], own_centre, one), item[1])

        each = backend.map(at, (Params(v, b + own_centre @ v), log_scales))
        return found.params, each._replace(status=xp.maximum(each.status, found.status))

    log_scale, edge = 0 * one, 0 * one
    if learn:
        log_scale, edge = _search(*backend.stop_gradient((rows, spec)))

        def following() -> Array:
            """A Newton step on the evidence, by differences, moves as its maximum does."""
            h = xp.finfo(P.dtype).eps ** 0.2
            a, b, c = modes(log_scale + h * xp.arange(-1, 2, dtype=P.dtype))[1].log_evidence
            bend = backend.stop_gradient(xp.where(edge == 0, a - 2 * b + c, xp.inf))
            return h * (a - c) / (2 * bend)

        log_scale = backend.with_derivative(log_scale, following)
    (v, intercept), (root, log_evidence, status) = jax.tree.map(
        lambda a: a[0], modes(log_scale[None])
    )

    params = Params(whitening.mean[:, None] + whitening.of_coef(v), intercept)
    root = xp.concatenate([root[:, :1], whitening.of_coef(root[:, 1:])], 1)
    if family.joint:  # the intercepts sum to zero
        shared = uncentred(root, centre)[:, :1].mean(-1, keepdims=True)
        root = xp.concatenate([root[:, :1] - shared, root[:, 1:]], 1)
    improper = (status == Status.RANK_DEFICIENT) | (status == Status.DIVERGED)
    root, loadings = xp.where(improper, xp.nan, xp.stack([root, uncentred(root, centre)]))
    slopes, std = loadings[:, 1:].T, xp.linalg.norm(loadings, axis=0)
    constant = saturated(plain, CentredModel(family, params, centre, one), one)
    constant = constant + (len(root) - K * (~flat).sum(dtype=P.dtype)) * math.log(2 * math.pi) / 2
    own = verdict(
        not_converged=edge != 0,
        nonfinite_input=~(valid & all_finite(whitening) & (level > 0) & (level < 1)),
    )
    fields = {
        **credible(params, std[1:], std[0], critical_value(level, None)),
        "cov": (slopes @ slopes.mT).T,
        "log_evidence": xp.where(improper, xp.nan, log_evidence + constant),
        "prior_scale": xp.exp(log_scale) if learn else None,
        "level": level,
        "status": xp.maximum(status, own),
        "_centre": centre,
        "_root": root,
    }
    return fields, edge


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


def _search(rows: Rows, spec: GLMSpec) -> tuple[Array, Array]:
    """log τ, from where the prior outweighs all the rows to where it restrains no column."""
    objective, start = survey(rows, None, spec.family, spec.path, spec.width, True)
    one = xp.ones_like(objective.weight)

    def centred(params: Params) -> CentredModel:
        return CentredModel(spec.family, params, objective.design.centre, one)

    def evidence(state: NewtonState, log_scale: Array) -> tuple[NewtonState, Array]:
        state = newton(objective, state, xp.exp(-2 * log_scale) / objective.weight, spec.max_iter)
        found = _laplace(rows, spec, centred(state.model), log_scale)
        return state, xp.where(state.converged & ~state.on_edge, found.log_evidence, -xp.inf)

    curvatures = xp.diag(information(rows, centred(start), expected=True).matrix)[:: spec.width]
    informed = (curvatures[1:] > 0) & (xp.asarray(spec.path.penalty.factor) > 0)
    scales = -xp.log(xp.where(informed, curvatures[1:], 1)) / 2
    low = xp.where(informed, scales, xp.inf).min() - xp.log(informed.sum(dtype=one.dtype)) / 2 - 3
    high = xp.where(informed, scales, -xp.inf).max() + xp.log1p(curvatures[0]) / 2 + 6
    low, high = (xp.where(informed.any(), end, 0) for end in (low, high))
    return maximum(evidence, begin(objective, start), low, high)


def _whitened(block: Block, whitening: Whitening) -> Block:
    return block._replace(X=whitening.of_rows(block.X))


def _whitened_with_offset(block: Block, whitening: Whitening) -> Block:
    offset = block.X @ whitening.mean + (0 if block.offset is None else block.offset)
    return _whitened(block, whitening)._replace(offset=offset)
