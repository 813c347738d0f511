"""Penalised fits from rows: the form, the grid and the solver that suit the data."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.penalty import Penalty
from gramian._core.precision import kernel
from gramian._core.rows import Rows, T
from gramian._core.summary import Summary, intercept_of
from gramian._core.traced import TracedControl
from gramian._solvers.penalized.grid import default_lams, sufficient_lam
from gramian._solvers.penalized.lasso import Solution, tall_lasso
from gramian._solvers.penalized.problem import (
    Problem,
    block_problem,
    factor_problem,
    moments_problem,
)
from gramian._solvers.penalized.ridge import ridge, sound, wide_sound, with_derivatives
from gramian._solvers.penalized.spectrum import (
    Spectrum,
    free_directions,
    gram_spectrum,
    root_spectrum,
    wide_spectrum,
)
from gramian._solvers.penalized.wide import wide_lasso


class Answer(NamedTuple):
    """For ``lams`` (L,), with ``intercept`` (L, k)."""

    lams: Array
    solution: Solution
    intercept: Array


def problem_of(rows: Rows, penalty: Penalty, fit_intercept: bool) -> tuple[Problem, Summary]:
    """The problem on the smaller of the rows and their moments, and the data's means."""
    if rows.wide:
        return block_problem(rows.whole(), penalty, fit_intercept)
    moments = rows.moments()
    return moments_problem(moments, penalty, fit_intercept), moments


def lasso_path(
    rows: Rows,
    lams: Array | None,
    penalty: Penalty,
    tol: Array,
    max_iter: Array,
    *,
    fit_intercept: bool,
) -> Answer:
    problem, means = problem_of(rows, penalty, fit_intercept)

    def solve(lams: Array) -> Solution:
        return (wide_lasso if rows.wide else tall_lasso)(rows, problem, lams, tol, max_iter)

    if lams is None:
        free_fit = None if penalty.factor is None else solve(sufficient_lam(problem)).coef
        lams = default_lams(problem, means.count, free_fit)
    return _answer(lams, solve(lams), means, fit_intercept)


def ridge_path(rows: Rows, lams: Array | None, penalty: Penalty, *, fit_intercept: bool) -> Answer:
    problem, means = problem_of(rows, penalty, fit_intercept)
    grid = default_lams(problem, means.count) if lams is None else lams
    given = rows, problem, means, grid, penalty
    if not isinstance(rows, TracedControl):
        return _answer(grid, _ridge(*given, fit_intercept)[0], means, fit_intercept)
    # Derivatives stay out of the branches: under vmap both run, and one may hold NaN.
    solution, spectrum = _ridge(*lax.stop_gradient(given), fit_intercept)
    return _answer(grid, with_derivatives(problem, spectrum, grid, solution), means, fit_intercept)


def _ridge(
    rows: Rows, problem: Problem, means: Summary, lams: Array, penalty: Penalty, fit_intercept: bool
) -> tuple[Solution, Spectrum]:
    def solve(problem: Problem, spectrum: Spectrum) -> tuple[Solution, Spectrum]:
        return ridge(problem, spectrum, lams), spectrum

    return with_spectrum(rows, problem, means, lams, penalty, fit_intercept, solve)


def with_spectrum(
    rows: Rows,
    problem: Problem,
    means: Summary,
    lams: Array,
    penalty: Penalty,
    fit_intercept: bool,
    use: Callable[[Problem, Spectrum], T],
) -> T:
    """``use(problem, spectrum)`` on the cheapest spectrum that is sound at all of ``lams``.

    Where moments are not enough, the problem that ``use`` gets is that of a QR factor.
    """
    if problem.wide:
        free = None
        if penalty.factor is not None:
            some, none = _free_features(problem)
            free = rows.branch(some, lambda: free_directions(problem), lambda: none)
        quick = wide_spectrum(problem, free, squared=True)
        enough = wide_sound(quick, lams, means.count, fit_intercept)
        return use(
            problem,
            rows.branch(enough, lambda: quick, lambda: wide_spectrum(problem, free, squared=False)),
        )
    if rows.wide:  # so small that padding has made it tall
        return use(problem, root_spectrum(problem, lams))

    def carefully() -> T:
        root = factor_problem(rows.factor(), penalty, fit_intercept) if rows.has_factor else problem
        return use(root, root_spectrum(root, lams))

    quick = gram_spectrum(problem, lams)
    return rows.branch(sound(problem, quick, lams), lambda: use(problem, quick), carefully)


@kernel()
def _free_features(problem: Problem) -> tuple[Array, Array]:
    return (problem.l2 == 0).any(), jnp.zeros_like(problem.form.columns)


def _answer(lams: Array, solution: Solution, means: Summary, fit_intercept: bool) -> Answer:
    return Answer(lams, solution, _intercept(means, solution.coef, fit_intercept))


_intercept = kernel("fit_intercept")(intercept_of)
