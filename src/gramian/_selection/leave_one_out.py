"""Exact leave-one-out errors of least squares and ridge, from one factorisation.

Leaving out a row (x, y) that has the share s of the weight turns the normal equation into

    (M − γ x xᵀ) w = c − γ x y,    M = G + lam · (1 − s) · Dₛ,    γ = κ s,

with κ = 1 / (1 − s) where the means move too, and 1 without an intercept. The penalty Dₛ depends
on the row only under ``standardize``. By Sherman and Morrison the held-out residual is

    κ (y − xᵀM⁻¹c) / (1 − γ xᵀM⁻¹x).

M differs from row to row, but little: all are solved from the spectrum at the rows' mean share.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.derivative import with_derivative
from gramian._core.magnitude import nonzero
from gramian._core.precision import kernel
from gramian._core.status import verdict
from gramian._core.summary import Summary, centred
from gramian._selection.family import Family, fitted, penalties, ridges
from gramian._selection.splits import Splits
from gramian._selection.validate import Trial, trial_of
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.ridge import ridge
from gramian._solvers.penalized.routes import problem_of
from gramian._solvers.penalized.spectrum import Spectrum


class Common(NamedTuple):
    """What all rows share. ``coef`` (L, p, k) is the fit at ``lams``, in the user's units;
    the form for wide rows has no use for it.

    ``variance`` (p,) is None without ``standardize``. A row is given up, as NaN, where its
    denominator is below ``floor`` or its penalty is further than ``reach`` from the common one.
    """

    problem: Problem
    spectrum: Spectrum
    lams: Array
    coef: Array
    centre: Summary
    active: Array | None
    variance: Array | None
    floor: Array
    reach: Array


def leave_one_out(splits: Splits, family: Family, *, standardize: bool, dual: bool) -> Trial:
    """``errors`` is NaN for the rows that need a refit, where the closed form has too few digits.

    Wide rows must be on the host, and not standardised. ``dual`` allows the form that suits them.
    """
    xp: Any = np if splits.host else jnp
    whole, penalty = family.pose(splits.whole)
    intercept = family.fit_intercept
    problem, means = problem_of(whole, penalty, intercept)
    lams = xp.asarray(penalties(whole, problem, means, family))
    count = xp.asarray(means.count)
    common_lams = lams * (1 - 1 / count)
    variance = _variance(means) if standardize else None
    # The host can refit a few rows, so it gives them up sooner.
    limits = (1e-3, 0.25) if splits.host else (jnp.finfo(lams.dtype).eps ** 0.5, 0.99)

    grids, span = [lams] if whole.wide else [lams, common_lams], xp.concatenate([lams, common_lams])
    solutions, spectrum = ridges(splits.whole, family, problem, means, grids, span)
    full, coef = fitted(family, lams, solutions[0], means), solutions[-1].coef
    interpolates = False
    if whole.wide:
        interpolates = dual and bool(np.count_nonzero(spectrum.curvature) == count - intercept)
        coef = coef if interpolates else ridge(problem, spectrum, common_lams).coef
    common = Common(
        problem, spectrum, common_lams, coef, full.centre, family.active, variance, *limits
    )
    if standardize:
        errors, weights = splits.by_row(_by_iteration, common, intercept)
    elif splits.host:
        errors, weights = splits.by_row(_by_series, common, intercept, interpolates)
    else:
        quick = _by_series(*lax.stop_gradient((splits.rows.whole(), common)), intercept, False)
        errors, weights = with_derivative(quick, splits.by_row(_by_iteration, common, intercept))
    status = 0 if splits.host else verdict(ill_conditioned=jnp.isnan(errors).any(0))
    return trial_of(splits, family, full, errors, weights, xp.asarray(status, np.int32))


@kernel()
def _variance(moments: Any) -> Array:
    return jnp.diag(moments.xx) / moments.weight


def _row_terms(block: Block, common: Common, fit_intercept: bool) -> tuple[Array, ...]:
    """X and y as the fit sees them; and as columns s, κ, and the penalty's relative shortfall."""
    share = block.w[:, None] / common.centre.weight
    deviations = centred(block, common.centre)
    X, y, _ = deviations if fit_intercept else block
    X = X if common.active is None else X * common.active
    kappa = 1 / (1 - share) if fit_intercept else jnp.ones_like(share)
    lost = share
    if common.variance is not None:
        own = share / (1 - share) * deviations.X**2 / nonzero(common.variance)
        lost = jnp.where((common.variance > 0) & (common.problem.l2[:, 0] > 0), own, share)
    mean = 1 / common.centre.count
    return X, y, share, kappa, jnp.where(share > 0, (lost - mean) / (1 - mean), 0)


def _term_count(shortfall: Array, reach: Array) -> Array:
    """How many powers of the shortfall are above rounding."""
    largest = jnp.where(jnp.abs(shortfall) > reach, 0, jnp.abs(shortfall)).max()
    eps = jnp.finfo(shortfall.dtype).eps
    return lax.stop_gradient(jnp.log(16 * eps) / jnp.log(largest)).astype(jnp.int32)


def _errors(
    block: Block, residual: Array, slack: Array, trusted: Array, shortfall: Array, common: Common
) -> tuple[Array, Array]:
    """(b, L) from ``residual`` (b, L, k) and ``slack`` (b, L); and the weights."""
    near = (jnp.abs(shortfall) <= common.reach).all(1, keepdims=True)
    errors = jnp.where(trusted & near, (residual**2).sum(-1) / slack**2, jnp.nan)
    return jnp.where(block.w[:, None] > 0, errors, 0), block.w


@kernel("fit_intercept", "interpolates")
def _by_series(
    block: Block, common: Common, fit_intercept: bool, interpolates: bool
) -> tuple[Array, Array]:
    """M⁻¹ as a power series in the shortfall, which has one term where the weights are equal.

    Where the columns can fit any y, numerator and denominator both vanish with lam. They are then
    summed as what the penalty takes from an exact fit, which does not cancel.
    """
    problem, spectrum, lams = common[:3]
    X, y, share, kappa, shortfall = _row_terms(block, common, fit_intercept)
    Z = _times(X, (spectrum.basis / problem.scale).T)
    pull = spectrum.basis.T @ problem.form.pull(jnp.zeros_like(common.coef[0]))[0]
    gains = spectrum.gains(lams)
    ratio = gains * lams[:, None] * spectrum.penalty

    def sums(gains: Array) -> tuple[Array, Array]:
        return _times(Z, gains[:, None] * pull.T), _times(Z * Z, gains)

    def add_term(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        fit, spread, gains, power = state
        gains, power = gains * ratio, power * shortfall
        more_fit, more_spread = sums(gains)
        return fit + power[..., None] * more_fit, spread + power * more_spread, gains, power

    if interpolates:
        gains = gains * spectrum.penalty / nonzero(spectrum.curvature)
        first = sums(gains)
    else:
        first = _times(X, common.coef.mT), _times(Z * Z, gains)
    state = (*first, gains, jnp.ones_like(shortfall))
    fit, spread, *_ = lax.fori_loop(0, _term_count(shortfall, common.reach), add_term, state)
    if interpolates:
        return _errors(block, fit, share * spread, spread > 0, shortfall, common)
    slack = 1 - kappa * share * spread
    return _errors(block, y[:, None] - fit, slack / kappa, slack > common.floor, shortfall, common)


@kernel("fit_intercept")
def _by_iteration(block: Block, common: Common, fit_intercept: bool) -> tuple[Array, Array]:
    """M⁻¹x by a fixed-point iteration, which takes any diagonal shortfall and has derivatives."""
    problem, spectrum = common[:2]
    X, y, share, kappa, shortfall = _row_terms(block, common, fit_intercept)
    X, V, steps = X / problem.scale.T, spectrum.basis, _term_count(shortfall, common.reach)
    near = jnp.where(jnp.abs(shortfall) > common.reach, 0, shortfall)

    @jax.checkpoint
    def at(lane: tuple[Array, Array]) -> tuple[Array, Array]:
        lam, coef = lane
        brake = lam * problem.l2.T
        # Unlike x itself, the shortfall reaches directions in which G is zero.
        depth = spectrum.curvature + lam * spectrum.penalty
        damped = (V * (lam / nonzero(depth))) @ V.T

        def solve(_: Any, x: Array) -> Array:
            def step(_: Array, u: Array) -> Array:
                return first + _times(problem.l2.T * near * u, damped)

            first = _times(_times(x, V.T), V * spectrum.gains(lam[None]))
            return lax.fori_loop(0, steps, step, first)

        def times_m(u: Array) -> Array:
            return problem.form.curve(u.T).T + brake * (1 - near) * u

        u = lax.custom_linear_solve(times_m, X, solve, symmetric=True)
        return y - (X + brake * near * u) @ (coef * problem.scale), (X * u).sum(1)

    residual, spread = lax.map(at, (common.lams, common.coef))
    slack = 1 - kappa * share * spread.T
    residual = residual.swapaxes(0, 1)
    return _errors(block, residual, slack / kappa, slack > common.floor, shortfall, common)


def _times(rows: Array, table: Array) -> Array:
    """(b, r) by (..., r), giving (b, ...). XLA's fast CPU product needs the summed axis last."""
    flat = lax.optimization_barrier(table.reshape(-1, table.shape[-1]))
    return (rows @ flat.T).reshape(len(rows), *table.shape[:-1])
