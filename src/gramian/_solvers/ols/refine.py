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
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._core.sparse import sparse_if
from gramian._core.summary import is_unit
from gramian._solvers.ols.direct import Solution

MAX_ROUNDS = 12


class Refinement(NamedTuple):
    """``step`` (k,) is how far the last round moved the predictions: a mean square, in units."""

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


class Goal(NamedTuple):
    """The options of ``refine``. With ``exhaust`` every coefficient counts as a tiny one."""

    tol: float
    exhaust: bool
    fit_intercept: bool
    ridge: Array | None


def refine(
    rows: Rows,
    basis: Basis | None,
    start: Solution,
    fit_intercept: bool,
    *,
    tol: float = 0.0,
    ridge: Array | None = None,
    going: Array | None = None,
) -> Solution:
    """``rows`` are those of ``start``, before their expansion if there is a ``basis``.

    It ends once each coefficient is sure to a relative error of ``tol``, or to its last digit.
    ``ridge`` (p,) is the penalty of ``start``, and ``going`` whether to begin at all.
    """
    zeros, units = xp.zeros_like(start.spread), _units(start)
    state = start.coef, start.intercept, start.misfit, start.error, zeros + xp.inf, xp.int32(0)
    add_block = sparse_if(basis is None, _add_block)
    zero = ResidualSums(double(xp.zeros_like(start.coef.hi)), double(zeros), zeros)
    # A change of basis will cancel the high parts, so there the low ones must settle too.
    goal = Goal(tol, basis is not None, fit_intercept, ridge)

    def one_round(now: Refinement) -> Refinement:
        sums = rows.reduce(add_block, zero, basis, now.coef, now.intercept, units)
        return _corrected(now, sums, start, units, goal)

    first = Refinement(*state, start.finite if going is None else going)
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
    # Tied to the coefficients, the halves of X are not worked out before the loop and stored.
    block, coef = backend.tied((block, coef))
    X = precise_features(block.X, basis)
    residual = precise_residual(X, block.y, coef, intercept)
    if is_unit(block.w):
        weighted = Double(hi=units[0] * residual.hi, lo=units[0] * residual.lo)
    else:
        weighted = residual * (units[0] * block.w)[:, None]
    weighted = Double(hi=units[1] * weighted.hi, lo=units[1] * weighted.lo)
    squares = sums.squares + (weighted.hi * residual.hi * units[1]).sum(0)
    # Fused with what comes before, each cell of X would work out its row's residual again.
    coef = backend.apart(lambda: sums.coef + contract(X, weighted, 0), sums.coef)
    return ResidualSums(coef, sums.intercept + weighted.sum(0), squares)


def _corrected(
    now: Refinement, sums: ResidualSums, start: Solution, units: tuple[Array, Array], goal: Goal
) -> Refinement:
    """Sizes are taken in unit scale, where their squares stay in range."""
    centre, inverse, scale = start.centre, start.spectrum.inverse, start.spectrum.scale[:, None]
    eps, unit, weight = float(xp.finfo(inverse.dtype).eps), units[1], centre.weight * units[0]
    mean = exact_sum(centre._x_origin, centre._x_offset)
    centred = sums.coef - mean[:, None] * sums.intercept if goal.fit_intercept else sums.coef
    pull: Array = centred.hi / weight
    if goal.ridge is not None:
        pull = pull - goal.ridge[:, None] * (unit * now.coef.hi)
    whitened, level = inverse.T @ pull, goal.fit_intercept * sums.intercept.hi / weight
    change, step = inverse @ whitened / unit, (whitened * whitened).sum(0) + level * level
    coef, intercept = now.coef + change, now.intercept
    if goal.fit_intercept:
        intercept = intercept + (level / unit - mean.hi @ change)
    misfit = xp.sqrt(xp.maximum(sums.squares / weight - step, 0)) / unit

    # An error e in the predictions moves a coefficient by at most e times its row of the inverse.
    reach, spread = ((scale * inverse) ** 2).sum(1, keepdims=True), (start.spread * unit) ** 2
    own = (scale * coef.hi * unit) ** 2
    moved, size, tight = backend.totals(
        [(scale * change * unit) ** 2, own], [xp.where(reach == 0, 0, reach / own)]
    )
    if goal.fit_intercept:
        reach = 1 + ((mean.hi @ inverse) ** 2).sum()
        tight = xp.maximum(tight, reach / (intercept.hi * unit) ** 2)
    slack = xp.maximum(0 if goal.exhaust else 1 / tight, eps**2 * spread)
    settled = (64 * start.inverse_error / max(eps, goal.tol)) ** 2 * step <= slack
    error = xp.where(settled, eps, xp.sqrt(moved / nonzero(xp.maximum(size, spread)))).max()
    going = (~settled & (step < now.step)).any() & (now.rounds + 1 < MAX_ROUNDS)
    return Refinement(coef, intercept, misfit, error, step, now.rounds + 1, going)
