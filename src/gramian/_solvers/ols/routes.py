"""Ordinary least squares: the choice of a route, and the verdict on it."""

from typing import Literal, NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.basis import Basis
from gramian._core.factor import block_root
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._solvers.ols.cholesky import by_cholesky, suits
from gramian._solvers.ols.dependence import confirmed
from gramian._solvers.ols.direct import Solution, ample, doubtful, from_factor, from_moments
from gramian._solvers.ols.implicit import differentiable
from gramian._solvers.ols.refine import refine
from gramian._solvers.ols.small import by_exact_sums
from gramian._solvers.ols.widened import in_float64, widens

Method = Literal["auto", "normal", "qr", "svd"]


class Answer(NamedTuple):
    """``params`` has derivatives, and ``solution`` has the rest."""

    params: Params
    status: Array
    solution: Solution


def least_squares(
    rows: Rows,
    basis: Basis | None,
    *,
    method: Method,
    fit_intercept: bool,
    covariance: bool = False,
) -> Answer:
    """The fit to the rows, or to their expansion in a polynomial ``basis``, with derivatives."""
    found = solve(backend.stop_gradient(rows), basis, method, fit_intercept, covariance)
    if backend.host:
        return Answer(Params(found.coef.hi, found.intercept.hi), status_of(found), found)
    params = differentiable(features(rows, basis), found, fit_intercept)
    return Answer(params, status_of(found), found)


def features(rows: Rows, basis: Basis | None) -> Rows:
    return rows if basis is None else basis.expanded(rows)


def solve(
    raw: Rows,
    basis: Basis | None,
    method: Method,
    fit_intercept: bool,
    covariance: bool,
    last_digits: bool = True,
) -> Solution:
    """With ``covariance`` the residual must be accurate too, and the inverse of XᵀX, which
    refinement does not mend. Without ``last_digits`` there is no refinement."""
    rows = features(raw, basis)
    refines = last_digits and rows.rereadable

    def factorised() -> Solution:
        return from_factor(block_root(rows.whole()) if rows.wide else rows.factor(), fit_intercept)

    def refined(start: Solution, tol: float = 0.0) -> Solution:
        return refine(raw, basis, start, fit_intercept, tol=tol) if refines else start

    if rows.wide and method == "normal":
        method = "svd"  # the normal equation would be singular, and larger than the data
    if method == "normal" or (method == "auto" and not rows.has_factor):
        return from_moments(rows.moments(), fit_intercept)
    if method == "svd":
        return factorised()
    small = (rows.n_rows or xp.inf) * rows.n_features * rows.n_responses <= limits.SMALL
    if method == "auto" and not covariance and suits(rows):
        return _traced(raw, basis, fit_intercept, small)
    plain = method == "auto" and refines and not covariance and basis is None
    if plain and small and backend.host and (exact := by_exact_sums(rows, fit_intercept)):
        return exact
    if method == "qr" or small or rows.wide or rows.factored:
        return refined(factorised())

    quick = from_moments(rows.moments(), fit_intercept)
    enough, refinable = _assess(quick, covariance, confirmed(rows, quick, fit_intercept))

    def improved() -> Solution:
        start = backend.seldom(~xp.asarray(refinable & refines), factorised, quick)
        return refined(start, limits.LARGE_TOL)

    # The change from a basis to monomials can cancel any number of digits.
    return backend.seldom(~enough, improved, quick) if basis is None else improved()


def _traced(raw: Rows, basis: Basis | None, fit_intercept: bool, small: bool) -> Solution:
    if basis is None and widens(raw):
        return in_float64(raw, fit_intercept)
    start = by_cholesky(features(raw, basis), fit_intercept)
    # A large problem that has float64's digits to spare is not read again for the last ones.
    if basis is None and not small and xp.finfo(start.error.dtype).bits > 32:
        return refine(raw, None, start, fit_intercept, going=start.finite & ~start.enough)
    return refine(raw, basis, start, fit_intercept)


def _assess(quick: Solution, covariance: bool, sure_of_rank: bool) -> tuple[Array, Array]:
    """Whether a solution from moments can stand, and whether refinement can start from it."""
    sound = quick.finite & ((quick.spectrum.rank == len(quick.coef.hi)) | sure_of_rank)
    if covariance:
        return sound & quick.enough & ample(quick.misfit_error), sound & ample(quick.inverse_error)
    return sound & quick.enough, sound & (quick.inverse_error <= limits.REFINABLE)


def status_of(solution: Solution) -> Array:
    coef = solution.coef
    return verdict(
        rank_deficient=solution.spectrum.rank < len(coef.hi),
        ill_conditioned=doubtful(solution.error) | ~all_finite((coef.hi, solution.intercept.hi)),
        nonfinite_input=~solution.finite,
    )
