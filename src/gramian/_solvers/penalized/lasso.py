"""The lasso and the elastic net on all of a problem's features at once."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.status import verdict
from gramian._solvers.penalized.forms import Gram
from gramian._solvers.penalized.gap import unassessed
from gramian._solvers.penalized.implicit import minimiser
from gramian._solvers.penalized.newton import newton
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.proximal import proximal

#: Up to this many features Newton steps alone are as quick, and their answer is exact.
FEW_FEATURES = 32


class Solution(NamedTuple):
    """``coef`` (L, p, k) in the user's units; the others are (L,), and ``df`` is ridge's."""

    coef: Array
    gap: Array
    status: Array
    df: Array | None = None
    iterations: Any = np.zeros(1, np.int32)  # as for one closed form


def tall_lasso(
    rows: Rows,
    problem: Problem,
    lams: Array,
    tol: Array,
    max_iter: Array,
    start: Array | None = None,
) -> Solution:
    """Every penalty of ``lams`` (L,) for a problem in ``Gram`` form, from ``start`` (L, p, k) or 0.

    ``rows`` gives only the control flow.
    """
    found = solve(rows, *_spread(problem, lams, start, tol), max_iter)
    return _gather(problem, lams, tol, *found)


def solve(
    rows: Rows,
    problem: Problem,
    lams: Array,
    start: Array,
    tol: Array,
    max_iter: Array,
    square: bool = False,
) -> tuple[Array, Array, Array]:
    """Coefficients (p, B), gaps and rounds spent (B,); the problem has 1 or B responses."""
    if len(start) <= FEW_FEATURES:
        return _newton_alone(problem, lams, start, tol, max_iter)
    point, spent, stalled = proximal(problem, lams, start, tol, max_iter, square)
    return rows.branch(
        stalled,
        lambda: newton(problem, lams, point, tol, max_iter, spent, square),
        lambda: (point.coef, point.gap, spent),
    )


@kernel()
def _newton_alone(
    problem: Problem, lams: Array, start: Array, tol: Array, max_iter: Array
) -> tuple[Array, Array, Array]:
    return newton(problem, lams, unassessed(start), tol, max_iter, jnp.zeros(len(lams), jnp.int32))


@kernel()
def _spread(
    problem: Problem, lams: Array, start: Array | None, tol: Array
) -> tuple[Problem, Array, Array, Array]:
    """A column for each response and penalty."""
    (gram, cross, null), count = problem.form, len(lams)
    p, k = cross.shape
    start = jnp.zeros((count, p, k), lams.dtype) if start is None else start * problem.scale
    if k > 1:
        form = Gram(gram, jnp.repeat(cross, count, 1), jnp.repeat(null, count))
        problem = problem._replace(form=form)
    start = start.transpose(1, 2, 0).reshape(p, -1)
    return lax.stop_gradient((problem, jnp.tile(lams, k), start, tol))


@kernel()
def _gather(problem: Problem, lams: Array, tol: Array, coef: Array, *measures: Array) -> Solution:
    coef = coef.reshape(len(coef), -1, len(lams)).transpose(2, 0, 1)
    return conclude(problem, lams, tol, coef, *(a.reshape(-1, len(lams)).max(0) for a in measures))


def conclude(
    problem: Problem, lams: Array, tol: Array, coef: Array, gap: Array, rounds: Array
) -> Solution:
    """The solution in the user's units, with its derivatives and its verdict."""
    # Large coefficients that cancel leave the objective itself with few digits.
    cancels = (coef**2).sum(1) * jnp.finfo(coef.dtype).eps ** 0.5 > problem.form.null
    invalid = problem.invalid(lams) | ~(tol >= 0)
    status = verdict(
        ill_conditioned=cancels.any(-1), not_converged=~(gap <= tol), nonfinite_input=invalid
    )
    coef = minimiser(problem, lams, jnp.where(invalid[:, None, None], jnp.nan, coef))
    return Solution(coef / problem.scale, gap, status, iterations=rounds)
