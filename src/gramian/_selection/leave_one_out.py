"""Exact leave-one-out errors of least squares and ridge, from one factorisation.

Leaving out a row (x, y) that has the share s of the weight turns the normal equation into

    (M − γ x xᵀ) w = c − γ x y,    M = G + lam · (1 − s) · Dₛ,    γ = κ s,

with κ = 1 / (1 − s) where the means move too, and 1 without an intercept. The penalty Dₛ depends
on the row only under ``standardize``. By Sherman and Morrison the held-out residual is

    κ (y − xᵀM⁻¹c) / (1 − γ xᵀM⁻¹x).

M differs from row to row, but little: all are solved from the eigenbasis at the rows' mean share.
"""

import math
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.status import verdict
from gramian._core.summary import Summary, centred
from gramian._selection.dual import dual_leave_one_out
from gramian._selection.estimators import PathEstimator, PathModels
from gramian._selection.metrics import SquaredError
from gramian._selection.nested import restricted, without_stand_ins
from gramian._selection.splits import Splits
from gramian._selection.validate import Scores, Trial, trial_of
from gramian._solvers.path import PathFit, PathSpec, penalties, pose, ridges
from gramian._solvers.penalized.eigenbasis import Eigenbasis
from gramian._solvers.penalized.problem import Problem


class Common(NamedTuple):
    """What all rows share. ``coef`` (L, p, k) is the fit at ``lams``, in the user's units.

    ``variance`` (p,) is None without ``standardize``. A row is given up, as NaN, where its
    denominator is below ``floor`` or its penalty is further than ``reach`` from the common one.
    """

    problem: Problem
    eigen: Eigenbasis
    lams: Array
    coef: Array
    centre: Summary
    active: Array | None
    variance: Array | None
    floor: Array
    reach: Array


def leave_one_out(
    splits: Splits,
    spec: PathSpec,
    active: Array | None,
    *,
    standardize: bool,
    dual: bool,
    per_response: bool,
) -> Trial[PathModels]:
    """``errors`` is NaN for the rows that need a refit, where the closed form has too few digits.

    Wide rows must be on the host, and not standardised. ``dual`` allows the form that suits them.
    """
    plain = backend.host and dual and active is None and splits.rows.wide and not per_response
    if plain and (trial := dual_leave_one_out(splits.rows, spec)):
        return trial
    (whole, spec), intercept = restricted(splits.whole, spec, active), spec.fit_intercept
    problem, centre = pose(whole, spec)
    lams = penalties(problem, centre, spec)
    common_lams = lams * (1 - 1 / centre.count)
    variance = xp.diag(whole.moments().xx) / centre.weight if standardize else None
    # The host can refit a few rows, so it gives them up sooner.
    bounds = (1e-3, 0.25) if backend.host else (xp.finfo(lams.dtype).eps ** 0.5, 0.99)

    (solution, shared), eigen = ridges(whole, spec, problem, centre, [lams, common_lams])
    full = without_stand_ins(PathFit(lams, solution, centre), active)
    exact = dual and whole.wide and xp.count_nonzero(eigen.curvature) == centre.count - intercept
    common = Common(problem, eigen, common_lams, shared.coef, centre, active, variance, *bounds)
    if standardize:
        errors, weights = splits.by_row(_by_iteration, common, intercept, per_response)
    else:
        fixed, fixed_common = backend.stop_gradient((splits, common))
        errors, weights = backend.with_derivative(
            fixed.by_row(_by_series, fixed_common, intercept, bool(exact), per_response),
            lambda: splits.by_row(_by_iteration, common, intercept, per_response),
        )
    status = verdict(
        ill_conditioned=not backend.host and xp.isnan(errors).any((0, 2)[: 1 + per_response])
    )
    fits = PathEstimator(spec=spec).fits_of(full)
    scores = Scores(errors, weights, xp.asarray(status)[None])
    train = SquaredError(per_response=per_response)(fits, splits.whole).values
    return trial_of(scores, fits, train, fits.solution)


def _row_terms(block: Block, common: Common, fit_intercept: bool) -> tuple[Array, ...]:
    """X and y as the fit sees them; and as columns s, κ, and the penalty's relative shortfall."""
    share = block.w[:, None] / common.centre.weight
    deviations = centred(block, common.centre)
    X, y, *_ = deviations if fit_intercept else block
    X = X if common.active is None else X * common.active
    kappa = 1 / (1 - share) if fit_intercept else xp.ones_like(share)
    lost = share
    if common.variance is not None:
        own = share / (1 - share) * deviations.X**2 / nonzero(common.variance)
        lost = xp.where((common.variance > 0) & (common.problem.penalty.l2[:, 0] > 0), own, share)
    mean = 1 / common.centre.count
    return X, y, share, kappa, xp.where(share > 0, (lost - mean) / (1 - mean), 0)


def _term_count(shortfall: Array, reach: Array) -> Array:
    """How many powers of the shortfall are above rounding."""
    largest = xp.where(xp.abs(shortfall) > reach, 0, xp.abs(shortfall)).max()
    eps = xp.finfo(shortfall.dtype).eps
    return backend.stop_gradient(xp.log(16 * eps) / xp.log(largest)).astype(xp.int32)


def _errors(
    block: Block,
    residual: Array,
    slack: Array,
    trusted: Array,
    shortfall: Array,
    common: Common,
    per_response: bool,
) -> tuple[Array, Array]:
    """(b, L) or (b, L, k), from ``residual`` (b, L, k) and ``slack`` (b, L); and the weights."""
    near = (xp.abs(shortfall) <= common.reach).all(1, keepdims=True)
    squares = residual**2 if per_response else (residual**2).sum(-1, keepdims=True)
    errors = xp.where((trusted & near)[..., None], squares / slack[..., None] ** 2, xp.nan)
    errors = xp.where(block.w[:, None, None] > 0, errors, 0)
    return errors if per_response else errors[..., 0], block.w


@kernel("fit_intercept", "interpolates", "per_response")
def _by_series(
    block: Block, common: Common, fit_intercept: bool, interpolates: bool, per_response: bool
) -> tuple[Array, Array]:
    """M⁻¹ as a power series in the shortfall, which has one term where the weights are equal.

    Where the columns can fit any y, numerator and denominator both vanish with lam. They are then
    summed as what the penalty takes from an exact fit, which does not cancel.
    """
    problem, eigen, lams = common[:3]
    X, y, share, kappa, shortfall = _row_terms(block, common, fit_intercept)
    Z = _times(X, (eigen.basis / problem.scale).T)
    cross = eigen.basis.T @ problem.form.neg_gradient(xp.zeros_like(common.coef[0]))[0]
    gains = eigen.gains(lams)
    ratio = gains * lams[:, None] * eigen.penalty

    def sums(gains: Array) -> tuple[Array, Array]:
        return _times(Z, gains[:, None] * cross.T), _times(Z * Z, gains)

    def add_term(state: tuple[Array, ...]) -> tuple[Array, ...]:
        fit, spread, gains, power = state
        gains, power = gains * ratio, power * shortfall
        more_fit, more_spread = sums(gains)
        return fit + power[..., None] * more_fit, spread + power * more_spread, gains, power

    if interpolates:
        gains = gains * eigen.penalty / nonzero(eigen.curvature)
        first = sums(gains)
    else:
        first = _times(X, common.coef.mT), _times(Z * Z, gains)
    state: tuple[Array, ...] = (*first, gains, xp.ones_like(shortfall))
    fit, spread, *_ = backend.repeat(_term_count(shortfall, common.reach), add_term, state)
    if interpolates:
        return _errors(block, fit, share * spread, spread > 0, shortfall, common, per_response)
    slack = 1 - kappa * share * spread
    return _errors(
        block,
        y[:, None] - fit,
        slack / kappa,
        slack > common.floor,
        shortfall,
        common,
        per_response,
    )


@kernel("fit_intercept", "per_response")
def _by_iteration(
    block: Block, common: Common, fit_intercept: bool, per_response: bool
) -> tuple[Array, Array]:
    """M⁻¹x by a fixed-point iteration, which takes any diagonal shortfall and has derivatives."""
    problem, eigen = common[:2]
    X, y, share, kappa, shortfall = _row_terms(block, common, fit_intercept)
    X, V, steps = X / problem.scale.T, eigen.basis, _term_count(shortfall, common.reach)
    near = xp.where(xp.abs(shortfall) > common.reach, 0, shortfall)

    @backend.checkpoint
    def at(item: tuple[Array, Array]) -> tuple[Array, Array]:
        lam, coef = item
        brake = lam * problem.penalty.l2.T
        # Unlike x itself, the shortfall reaches directions in which G is zero.
        depth = eigen.curvature + lam * eigen.penalty
        damped = (V * (lam / nonzero(depth))) @ V.T

        def solve(x: Array) -> Array:
            def step(u: Array) -> Array:
                return first + _times(problem.penalty.l2.T * near * u, damped)

            first = _times(_times(x, V.T), V * eigen.gains(lam[None]))
            return backend.repeat(steps, step, first)

        def times_m(u: Array) -> Array:
            return problem.form.curve(u.T).T + brake * (1 - near) * u

        u = backend.linear_solve(times_m, X, solve)
        return y - (X + brake * near * u) @ (coef * problem.scale), (X * u).sum(1)

    residual, spread = backend.map(at, (common.lams, common.coef))
    slack = 1 - kappa * share * spread.T
    residual = residual.swapaxes(0, 1)
    return _errors(
        block, residual, slack / kappa, slack > common.floor, shortfall, common, per_response
    )


def _times(rows: Array, table: Array) -> Array:
    """(b, r) by (..., r), giving (b, ...). XLA's fast CPU product needs the summed axis last."""
    flat = backend.barrier(table.reshape(math.prod(table.shape[:-1]), table.shape[-1]))
    return (rows @ flat.T).reshape(len(rows), *table.shape[:-1])
