"""The lasso, the elastic net and bounded fits on all of a problem's features at once."""

from typing import NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.status import verdict
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.gap import unassessed
from gramian._solvers.penalized.implicit import minimiser
from gramian._solvers.penalized.newton import newton
from gramian._solvers.penalized.pivoting import pivoting
from gramian._solvers.penalized.problem import Problem, by_penalty
from gramian._solvers.penalized.proximal import proximal


class PathSolution(NamedTuple):
    """``coef`` (L, p, k) in the user's units; the others are (L,), and ``df`` is ridge's."""

    coef: Array
    gap: Array
    status: Array
    iterations: Array
    df: Array | None = None


def tall_lasso(
    problem: Problem, lams: Array, tol: Array, max_iter: Array, start: Array | None
) -> PathSolution:
    """Each of ``lams`` (L,) for a problem in ``Gram`` form, from ``start`` (L, p, k) or zero."""
    p, k = problem.form.cross.shape
    start = xp.zeros((len(lams), p, k), lams.dtype) if start is None else start * problem.scale
    start = problem.penalty.clip(start.transpose(1, 2, 0).reshape(p, -1))
    columns = *problem.by_column(lams), start, tol
    found = (by_penalty(a, lams) for a in solve(*backend.stop_gradient(columns), max_iter))
    return conclude(problem, lams, tol, next(found), *(measure.max(1) for measure in found))


def solve(
    problem: Problem, lams: Array, start: Array, tol: Array, max_iter: Array, square: bool = False
) -> tuple[Array, Array, Array]:
    """Coefficients (p, B), gaps and rounds spent (B,); the problem has 1 or B responses.

    Newton steps finish, one penalty at a time, what a method for many at once has left open.
    """
    if len(start) > limits.FEW_FEATURES:
        found, spent = proximal(problem, lams, start, tol, max_iter, square)
    elif isinstance(problem.form, Gram) and 1 < len(lams) <= limits.MAX_PIVOTED:
        found, spent = pivoting(problem, lams, start, max_iter)
    else:
        idle = xp.zeros(len(lams), xp.int32)
        return newton(problem, lams, unassessed(problem.origin(len(lams))), tol, max_iter, idle)
    return backend.cond(
        ((found.gap > tol) & (spent < max_iter)).any(),
        lambda: newton(problem, lams, found, tol, max_iter, spent, square),
        lambda: (found.coef, found.gap, spent),
    )


def conclude(
    problem: Problem, lams: Array, tol: Array, coef: Array, gap: Array, rounds: Array
) -> PathSolution:
    """The solution in the user's units, with its derivatives and its verdict."""
    # Large coefficients that cancel leave the objective itself with few digits.
    expected, bounds = problem.form.null, problem.penalty.bounds
    if bounds is not None:
        expected = expected + xp.where(bounds.reached(coef), coef**2, 0).sum(1)
    cancels = (coef**2).sum(1) * xp.finfo(coef.dtype).eps ** 0.5 > expected
    invalid = problem.invalid(lams) | ~(tol >= 0)
    status = verdict(
        ill_conditioned=cancels.any(-1), not_converged=~(gap <= tol), nonfinite_input=invalid
    )
    coef = minimiser(problem, lams, xp.where(invalid[:, None, None], xp.nan, coef))
    return PathSolution(coef / problem.scale, gap, status, rounds)
