"""Iterative refinement: the corrected semi-normal equations, in double-double.

Each round takes Xᵀr from the rows with twice the working digits, and solves for a correction with
the factorisation at hand. The rounds converge to the exact solution for the rows as given.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.double import Double, contract, double, exact_sum, power_of_two
from gramian._core.magnitude import nonzero, norm
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._solvers.direct import Solution

MAX_ROUNDS = 12


class Progress(NamedTuple):
    """``step`` (k,) is the root mean square by which the last round moved the predictions."""

    coef: Double
    intercept: Double
    misfit: Array
    error: Array
    step: Array
    rounds: Array
    going: Array


class Pull(NamedTuple):
    """Σ wᵢ rᵢ xᵢ, (p, k), Σ wᵢ rᵢ and Σ wᵢ rᵢ², (k,), with weights and residuals in ``_units``."""

    coef: Double
    intercept: Double
    squares: Array


def refine(rows: Rows, basis: Any, start: Solution, fit_intercept: bool, tol: float) -> Solution:
    """``rows`` are those of ``start``, before their expansion if there is a ``basis``.

    It ends once each coefficient is sure to a relative error of ``tol``, or to its last digit.
    """
    first, zero, units = _begin(start)

    def one_round(now: Progress) -> Progress:
        pull = rows.reduce(_add_pull, zero, basis, now.coef, now.intercept, units)
        return _corrected(now, pull, start, tol, fit_intercept, exhaust=basis is not None)

    last = rows.loop(lambda now: now.going, one_round, first)
    return start._replace(
        coef=last.coef,
        intercept=last.intercept,
        misfit=last.misfit,
        error=last.error,
        misfit_error=last.error,
    )


def precise_features(X: Array, basis: Any) -> Double | Array:
    return X if basis is None else basis.precise(X)


def precise_residual(X: Double | Array, y: Array, coef: Double, intercept: Double) -> Double:
    return -(contract(X, coef, 1) + intercept - y)


def _units(start: Solution) -> tuple[Array, Array]:
    """Exact factors that bring weights and residuals near 1, so that no product leaves range."""
    return 1 / power_of_two(start.centre.weight), 1 / power_of_two(start.spread)


@kernel()
def _begin(start: Solution) -> tuple[Progress, Pull, tuple[Array, Array]]:
    step, zeros = jnp.full_like(start.spread, jnp.inf), jnp.zeros_like(start.spread)
    first = Progress(
        start.coef, start.intercept, start.misfit, start.error, step, jnp.int32(0), start.finite
    )
    zero = Pull(double(jnp.zeros_like(start.coef.hi)), double(zeros), zeros)
    return first, zero, _units(start)


@kernel()
def _add_pull(
    pull: Pull, block: Block, basis: Any, coef: Double, intercept: Double, units: Any
) -> Pull:
    X = precise_features(block.X, basis)
    residual = precise_residual(X, block.y, coef, intercept)
    weighted = residual * (units[0] * block.w)[:, None]
    weighted = Double(hi=units[1] * weighted.hi, lo=units[1] * weighted.lo)
    squares = pull.squares + (weighted.hi * residual.hi * units[1]).sum(0)
    # A branch is the one thing that XLA does not fuse across. Without it each cell of X would work
    # out its row's residual again.
    coef = lax.cond(
        weighted.hi.any(), lambda: pull.coef + contract(X, weighted, 0), lambda: pull.coef
    )
    return Pull(coef, pull.intercept + weighted.sum(0), squares)


@kernel("fit_intercept", "exhaust")
def _corrected(
    now: Progress, pull: Pull, start: Solution, tol: float, fit_intercept: bool, exhaust: bool
) -> Progress:
    """With ``exhaust`` the low parts must settle too: a change of basis will cancel the high."""
    centre, inverse, scale = start.centre, start.spectrum.inverse, start.spectrum.scale[:, None]
    eps, units = jnp.finfo(inverse.dtype).eps, _units(start)
    total = centre.weight * units[0] * units[1]
    if fit_intercept:
        mean = exact_sum(centre._x_origin, centre._x_offset)
        whitened = inverse.T @ (pull.coef - mean[:, None] * pull.intercept).hi / total
        level = pull.intercept.hi / total
        change = inverse @ whitened
        intercept = now.intercept + (level - mean.hi @ change)
    else:
        whitened, level = inverse.T @ pull.coef.hi / total, 0
        change, intercept = inverse @ whitened, now.intercept
    coef, step = now.coef + change, jnp.hypot(norm(whitened), level)
    mse = pull.squares / (centre.weight * units[0]) - (step * units[1]) ** 2
    misfit = jnp.sqrt(jnp.maximum(mse, 0)) / units[1]

    # An error e in the predictions moves a coefficient by at most e times its row of the inverse.
    reach = norm(inverse, 1)[:, None]
    slack = jnp.where(reach == 0, jnp.inf, jnp.abs(coef.hi) / reach).min(0)
    if fit_intercept:
        slack = jnp.minimum(slack, jnp.abs(intercept.hi) / (1 + norm(mean.hi @ inverse)))
    slack = jnp.maximum(0 if exhaust else slack, eps * start.spread)
    settled = 64 * start.inverse_error * step <= jnp.maximum(eps, tol) * slack
    size = nonzero(jnp.maximum(norm(scale * coef.hi), start.spread))
    error = jnp.where(settled, eps, norm(scale * change) / size).max()
    going = (~settled & (step < now.step)).any() & (now.rounds + 1 < MAX_ROUNDS)
    return Progress(coef, intercept, misfit, error, step, now.rounds + 1, going)
