"""A problem whose root is a sparse matrix, and its lasso by working sets. For the host only."""

import dataclasses
import operator
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.penalty import PenaltyOptions
from gramian._core.sparse import SparseMatrix
from gramian._core.summary import Summary, centre_of, centred
from gramian._solvers.penalized.forms import Gram, Root
from gramian._solvers.penalized.gap import Iterate, assess, no_worse
from gramian._solvers.penalized.lasso import PathSolution, conclude, solve
from gramian._solvers.penalized.problem import Problem, column_scale, penalty_on
from gramian._solvers.penalized.proximal import proximal


@dataclasses.dataclass(frozen=True, eq=False)
class SparseColumns:
    """The ``columns`` (p, n) of a ``Root``, as (``root`` · X)ᵀ / ``scale``, which is never formed.

    ``live`` (p, 1) marks those that are not zero.
    """

    X: SparseMatrix
    root: np.ndarray
    scale: Array
    live: Array

    __array_ufunc__ = None

    def __matmul__(self, residual: np.ndarray) -> np.ndarray:
        return ((self.root * residual.T) @ self.X).T / self.scale

    def __rmatmul__(self, coef: np.ndarray) -> np.ndarray:
        return (self.X @ (coef.T / self.scale)).T * self.root

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.X[:, chosen], self.root, self.scale[chosen], self.live[chosen])

    def astype(self, _: object) -> Self:
        """A sparse product waits on its indices, and would gain nothing in float32."""
        return self


def sparse_problem(
    block: Block, options: PenaltyOptions, fit_intercept: bool
) -> tuple[Problem, Summary]:
    """From a block whose X is a balanced ``SparseMatrix``, with the means for the intercept."""
    centre = centre_of(block)
    share, deviations = block.w / centre.weight, centred(block, centre)
    variance = deviations.X.squares(share)
    squares = variance if fit_intercept else variance + centre.x_mean**2
    X, y = (deviations if fit_intercept else block)[:2]
    root, scale = np.sqrt(share), column_scale(squares)
    columns: Any = SparseColumns(X, root, scale, squares[:, None] > 0)
    form = Root(columns, root[:, None] * y)
    return Problem(form, penalty_on(options, variance, centre).rescaled(scale), scale), centre


def is_sparse(problem: Problem) -> bool:
    return isinstance(problem.form[0], SparseColumns)


def sparse_lasso(
    problem: Problem, lams: Array, tol: Array, max_iter: Array, start: Array | None, inexact: bool
) -> PathSolution:
    """Each of ``lams`` (L,) from the one above it, or a single one from ``start`` (1, p, k).

    An ``inexact`` solution, of one penalty and response, has a hundredth of the start's gap.
    """
    k, order = len(problem.form.null), np.argsort(-lams, kind="stable")
    coef = xp.repeat(problem.origin(k)[None], len(lams), 0)
    if start is not None and len(lams) == 1:
        coef = problem.penalty.clip(start * problem.scale)
    gaps = xp.zeros((len(lams), k))
    rounds = xp.zeros((len(lams), k), np.int32)
    for response in xp.arange(k):
        one, known = problem.response(response), None
        last = coef[0, :, response, None]
        for i in order:
            begin = assess(one, lams[i, None], last, known)
            tol = max(tol, 0.01 * begin.gap[0]) if inexact else tol
            found, known, rounds[i, response] = _minimise(one, lams[i, None], begin, tol, max_iter)
            last, gaps[i, response] = found.coef, found.gap[0]
            coef[i, :, response] = last[:, 0]
    return conclude(problem, lams, tol, coef, gaps.max(1), rounds.max(1))


def _minimise(
    problem: Problem, lam: Array, now: Iterate, tol: Array, max_iter: Array
) -> tuple[Iterate, tuple[Array, Array] | None, int]:
    """The last iterate, its negative gradient and MSE if a step was taken, and the rounds spent."""
    penalty, known, spent, idle = problem.penalty.times(lam), None, 0, 0
    while now.gap[0] > tol and spent < max_iter and idle < 4:
        chosen, complete = _working_set(
            penalty.violation(now.coef, now.neg_gradient), now, penalty.l1
        )
        part = problem
        if len(chosen) < len(now.coef):
            form = Root(problem.form.columns[chosen], problem.form.target)
            part = Problem(form, *jax.tree.map(operator.itemgetter(chosen), problem[1:]))
        # A set that leaves out features which should join is not worth solving well.
        aim = xp.maximum(0.8 * tol, 0 if complete else 0.01 * now.gap[0])
        own, used = _on_set(part, lam, now.coef[chosen], aim, max_iter - spent)
        coef = xp.zeros_like(now.coef)
        coef[chosen], residual = own, part.form.residual(own)
        found = problem.form.columns @ residual, (residual**2).sum(0)
        new, spent = assess(problem, lam, coef, found), spent + max(int(used[0]), 1)
        idle = 0 if new.objective < now.objective or new.gap < now.gap else idle + 1
        if no_worse(problem, new, now):
            now, known = new, found
    return now, known, spent


def _working_set(breach: Array, now: Iterate, l1: Array) -> tuple[np.ndarray, bool]:
    """The support and the features nearest to joining, and whether those are all that would."""
    support, p = int(np.count_nonzero(now.coef)), len(breach)
    urge = np.where(now.coef != 0, np.inf, breach)[:, 0]
    near = int(np.count_nonzero(urge >= -0.05 * l1[:, 0]))
    size = max(min(near, max(3 * support, limits.FIRST_SET)), 1)
    chosen = np.arange(p) if 4 * size > 3 * p else np.sort(np.argpartition(-urge, size)[:size])
    return chosen, len(chosen) >= int(np.count_nonzero(urge > 0))


def _on_set(
    part: Problem, lam: Array, start: Array, aim: Array, budget: Array
) -> tuple[Array, Array]:
    """On the Gram matrix where that is the smaller, or where steps on the columns have stalled."""
    X, spent = part.form.columns.X, xp.zeros(1, np.int32)
    if len(start) ** 2 > X.stored.nnz + X.dense.size + len(X):
        found, spent = proximal(part, lam, start, aim, budget)
        if found.gap[0] <= aim or len(start) > limits.SQUARED_SET or spent[0] >= budget:
            return found.coef, spent
        start = found.coef if no_worse(part, found, assess(part, lam, start)) else start
    columns, target = part.form
    gram, cross = X.gram(np.zeros(len(start)), columns.root, target.T)
    form = Gram(gram / part.scale / part.scale.T, cross.T / part.scale, part.form.null)
    coef, _, more = solve(part._replace(form=form), lam, start, aim, budget - spent[0])
    return coef, spent + more
