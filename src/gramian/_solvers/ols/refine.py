"""Iterative refinement: the corrected semi-normal equations, in double-double.

Each round takes Xᵀr from the rows with twice the working digits, and solves for a correction with
the factorisation at hand. The rounds converge to the exact solution for the rows as given.
"""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.double import Double, contract, double, exact_sum, power_of_two
from gramian._core.magnitude import nonzero, norm
from gramian._core.rows import Rows
from gramian._core.sparse import sparse_if
from gramian._solvers.ols.direct import Solution

MAX_ROUNDS = 12


class Refinement(NamedTuple):
    """``step`` (k,) is the root mean square by which the last round moved the predictions."""

    coef: Double
    intercept: Double
    misfit: Array
    error: Array
    step: Array
    rounds: Array
    going: Array


class ResidualSums(NamedTuple):
    """Σ wᵢ rᵢ xᵢ, (p, k), Σ wᵢ rᵢ and Σ wᵢ rᵢ², (k,), with weights and residuals in ``_units``."""

    coef: Double
    intercept: Double
    squares: Array


def refine(
    rows: Rows, basis: Basis | None, start: Solution, fit_intercept: bool, tol: float
) -> Solution:
    """``rows`` are those of ``start``, before their expansion if there is a ``basis``.

    It ends once each coefficient is sure to a relative error of ``tol``, or to its last digit.
    """
    zeros, units = xp.zeros_like(start.spread), _units(start)
    state = start.coef, start.intercept, start.misfit, start.error
    first = Refinement(*state, zeros + xp.inf, xp.int32(0), start.finite)
    zero = ResidualSums(double(xp.zeros_like(start.coef.hi)), double(zeros), zeros)

    add_block = sparse_if(basis is None, _add_block)

    def one_round(now: Refinement) -> Refinement:
        sums = rows.reduce(add_block, zero, basis, now.coef, now.intercept, units)
        return _corrected(now, sums, start, tol, fit_intercept, exhaust=basis is not None)

    last = backend.while_loop(lambda now: now.going, one_round, first)
    return start._replace(
        coef=last.coef,
        intercept=last.intercept,
        misfit=last.misfit,
        error=last.error,
        misfit_error=last.error,
    )


def precise_features(X: Array, basis: Basis | None) -> Double | Array:
    return X if basis is None else basis.precise(X)


def precise_residual(X: Double | Array, y: Array, coef: Double, intercept: Double) -> Double:
    return -(contract(X, coef, 1) + intercept - y)


def _units(start: Solution) -> tuple[Array, Array]:
    """Exact factors that bring weights and residuals near 1, so that no product leaves range."""
    return 1 / power_of_two(start.centre.weight), 1 / power_of_two(start.spread)


@kernel()
def _add_block(
    sums: ResidualSums,
    block: Block,
    basis: Basis | None,
    coef: Double,
    intercept: Double,
    units: tuple[Array, Array],
) -> ResidualSums:
    X = precise_features(block.X, basis)
    residual = precise_residual(X, block.y, coef, intercept)
    weighted = residual * (units[0] * block.w)[:, None]
    weighted = Double(hi=units[1] * weighted.hi, lo=units[1] * weighted.lo)
    squares = sums.squares + (weighted.hi * residual.hi * units[1]).sum(0)
    # A branch is the one thing that XLA does not fuse across. Without it each cell of X would work
    # out its row's residual again.
    moved = weighted.hi.any()
    coef = backend.cond(moved, lambda: sums.coef + contract(X, weighted, 0), lambda: sums.coef)
    return ResidualSums(coef, sums.intercept + weighted.sum(0), squares)


def _corrected(
    now: Refinement,
    sums: ResidualSums,
    start: Solution,
    tol: float,
    fit_intercept: bool,
    exhaust: bool,
) -> Refinement:
    """With ``exhaust`` the low parts must settle too: a change of basis will cancel the high."""
    centre, inverse, scale = start.centre, start.spectrum.inverse, start.spectrum.scale[:, None]
    eps, units = xp.finfo(inverse.dtype).eps, _units(start)
    total = centre.weight * units[0] * units[1]
    if fit_intercept:
        mean = exact_sum(centre._x_origin, centre._x_offset)
        whitened = inverse.T @ (sums.coef - mean[:, None] * sums.intercept).hi / total
        level = sums.intercept.hi / total
        change = inverse @ whitened
        intercept = now.intercept + (level - mean.hi @ change)
    else:
        whitened, level = inverse.T @ sums.coef.hi / total, 0 * total
        change, intercept = inverse @ whitened, now.intercept
    coef, step = now.coef + change, xp.hypot(norm(whitened), level)
    mse = sums.squares / (centre.weight * units[0]) - (step * units[1]) ** 2
    misfit = xp.sqrt(xp.maximum(mse, 0)) / units[1]

    # An error e in the predictions moves a coefficient by at most e times its row of the inverse.
    reach = norm(inverse, 1)[:, None]
    slack = xp.where(reach == 0, xp.inf, xp.abs(coef.hi) / reach).min(0, initial=xp.inf)
    if fit_intercept:
        slack = xp.minimum(slack, xp.abs(intercept.hi) / (1 + norm(mean.hi @ inverse)))
    slack = xp.maximum(0 if exhaust else slack, eps * start.spread)
    settled = 64 * start.inverse_error * step <= xp.maximum(eps, tol) * slack
    size = nonzero(xp.maximum(norm(scale * coef.hi), start.spread))
    error = xp.where(settled, eps, norm(scale * change) / size).max()
    going = (~settled & (step < now.step)).any() & (now.rounds + 1 < MAX_ROUNDS)
    return Refinement(coef, intercept, misfit, error, step, now.rounds + 1, going)
