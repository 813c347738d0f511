"""Ordinary least squares: the choice of a route, and the verdict on it."""

from typing import Any, NamedTuple

import jax
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.factor import block_root
from gramian._core.model import Params
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._core.traced import TracedControl, TracedRows
from gramian._solvers.direct import Solution, ample, doubtful, from_factor, from_moments
from gramian._solvers.optimality import differentiable
from gramian._solvers.refine import refine

METHODS = ("auto", "normal", "qr", "svd")

#: Up to this many products in Xᵀy, the best route costs about a millisecond.
SMALL = 2**16

#: Up to this many host rows of a small problem reach a kernel as one block.
ONE_BLOCK = 2048

#: Moments whose inverse is this accurate refine in fewer passes than a QR factor costs.
REFINABLE = 1e-5

#: A large problem is not read once more just to confirm the digits past these.
LARGE_TOL = 1e-13


class Answer(NamedTuple):
    """``params`` has derivatives, and ``solution`` has the rest."""

    params: Params
    status: Array
    solution: Solution


def least_squares(
    rows: Rows, basis: Any, *, method: str, fit_intercept: bool, covariance: bool = False
) -> Answer:
    """The fit to the rows, or to their expansion in a polynomial ``basis``.

    With ``covariance`` the residual must be accurate too, and the inverse of XᵀX, which refinement
    does not mend.
    """
    if not isinstance(rows, TracedControl):
        if method in ("auto", "qr") and _tiny(features(rows, basis)):
            return rows.total(_in_one_call, basis, fit_intercept)
        return _answer(_solve(rows, basis, method, fit_intercept, covariance))
    solution = _solve(
        jax.tree.map(lax.stop_gradient, rows), basis, method, fit_intercept, covariance
    )
    params = differentiable(features(rows, basis), solution, fit_intercept)
    return Answer(params, _status(solution), solution)


def features(rows: Rows, basis: Any) -> Rows:
    return rows if basis is None else basis.expanded(rows)


def _small(rows: Rows) -> bool:
    return rows.n_rows is not None and rows.n_rows * rows.n_features * rows.n_responses <= SMALL


def _tiny(rows: Rows) -> bool:
    """Whether the rows are one block, and each call of a kernel costs more than its arithmetic."""
    return _small(rows) and not rows.wide and (rows.n_rows or 0) <= ONE_BLOCK


@kernel("fit_intercept")
def _in_one_call(block: Block, basis: Any, fit_intercept: bool) -> Answer:
    return _answer(_solve(TracedRows(block), basis, "qr", fit_intercept, False))


def _answer(solution: Solution) -> Answer:
    return Answer(Params(solution.coef.hi, solution.intercept.hi), _status(solution), solution)


def _solve(raw: Rows, basis: Any, method: str, fit_intercept: bool, covariance: bool) -> Solution:
    rows = features(raw, basis)

    def factorised() -> Solution:
        return from_factor(block_root(rows.whole()) if rows.wide else rows.factor(), fit_intercept)

    def refined(start: Solution, tol: float = 0.0) -> Solution:
        return refine(raw, basis, start, fit_intercept, tol) if rows.rereadable else start

    if rows.wide and method == "normal":
        method = "svd"  # the normal equation would be singular, and larger than the data
    if method == "normal" or (method == "auto" and not rows.has_factor):
        return from_moments(rows.moments(), fit_intercept)
    if method == "svd":
        return factorised()
    if method == "qr" or _small(rows) or rows.wide or not rows.rereadable:
        return refined(factorised())

    quick = from_moments(rows.moments(), fit_intercept)
    enough, refinable = _assess(quick, covariance)

    def improved() -> Solution:
        return refined(rows.branch(refinable, lambda: quick, factorised), LARGE_TOL)

    # The change from a basis to monomials can cancel any number of digits.
    return rows.branch(enough, lambda: quick, improved) if basis is None else improved()


@kernel("covariance")
def _assess(quick: Solution, covariance: bool) -> tuple[Array, Array]:
    """Whether a solution from moments can stand, and whether refinement can start from it."""
    sound = quick.finite & (quick.spectrum.rank == len(quick.coef.hi))
    if covariance:
        return sound & quick.enough & ample(quick.misfit_error), sound & ample(quick.inverse_error)
    return sound & quick.enough, sound & (quick.inverse_error <= REFINABLE)


@kernel()
def _status(solution: Solution) -> Array:
    coef = solution.coef
    return verdict(
        rank_deficient=solution.spectrum.rank < len(coef.hi),
        ill_conditioned=doubtful(solution.error) | ~all_finite((coef.hi, solution.intercept.hi)),
        nonfinite_input=~solution.finite,
    )
