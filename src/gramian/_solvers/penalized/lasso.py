"""The lasso and the elastic net on all of a problem's features at once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.precision import kernel
from gramian._core.status import verdict
from gramian._solvers.penalized.gap import point_at
from gramian._solvers.penalized.implicit import minimiser
from gramian._solvers.penalized.newton import newton
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.proximal import proximal

#: Up to this many features Newton steps alone are as quick, and their answer is exact.
FEW_FEATURES = 32


class Solution(NamedTuple):
    """``coef`` (L, p, k) in the user's units; ``gap``, ``status`` and for ridge ``df`` are (L,)."""

    coef: Array
    gap: Array
    status: Array
    df: Array | None = None


@kernel()
def lasso(
    problem: Problem, lams: Array, tol: Array, max_iter: Array, start: Array | None = None
) -> Solution:
    """Every penalty of ``lams`` (L,), best in falling order, from ``start`` (L, p, k) or zero."""
    shape = (len(lams), len(problem.scale), len(problem.form.null))
    start = jnp.zeros(shape, lams.dtype) if start is None else start * problem.scale
    fixed, fixed_lams, fixed_tol, start = lax.stop_gradient((problem, lams, tol, start))

    def respond(index: Array) -> tuple[Array, Array]:
        one = fixed.response(index)
        return solve(one, fixed_lams, start[..., index].T, fixed_tol, max_iter)[:2]

    coef, gap = lax.map(respond, jnp.arange(shape[-1]))
    return conclude(problem, lams, coef.T, gap.max(0), tol)


def solve(
    problem: Problem, lams: Array, start: Array, tol: Array, max_iter: Array
) -> tuple[Array, Array, Array]:
    """Coefficients (p, B), gaps (B,) and the rounds spent, for one response."""
    if len(start) <= FEW_FEATURES:
        point, spent = point_at(problem, start), jnp.int32(0)
        gap = jnp.where(jnp.isnan(point.mse), jnp.nan, jnp.inf).astype(start.dtype)
    else:
        point, gap, spent = proximal(problem, lams, start, tol, max_iter)
    coef, gap, more = newton(problem, lams, point, gap, tol, max_iter - spent)
    return coef, gap, spent + more


def conclude(problem: Problem, lams: Array, coef: Array, gap: Array, tol: Array) -> Solution:
    """The solution in the user's units, with its derivatives and its verdict."""
    # Large coefficients that cancel leave the objective itself with few digits.
    cancels = (coef**2).sum(1) * jnp.finfo(coef.dtype).eps ** 0.5 > problem.form.null
    invalid = problem.invalid(lams) | ~(tol >= 0)
    status = verdict(
        ill_conditioned=cancels.any(-1), not_converged=~(gap <= tol), nonfinite_input=invalid
    )
    coef = minimiser(problem, lams, jnp.where(invalid[:, None, None], jnp.nan, coef))
    return Solution(coef / problem.scale, gap, status)
