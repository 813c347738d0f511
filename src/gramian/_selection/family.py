"""Candidates that one call of a solver fits together, and that call."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from gramian._core.factor import block_root
from gramian._core.penalty import Penalty
from gramian._core.precision import kernel
from gramian._core.record import Record, Values, static
from gramian._core.rows import Rows
from gramian._core.status import verdict
from gramian._core.summary import Summary
from gramian._core.traced import TracedControl
from gramian._selection.nested import Leading
from gramian._solvers import direct
from gramian._solvers.least_squares import SMALL
from gramian._solvers.penalized.grid import default_lams, sufficient_lam
from gramian._solvers.penalized.lasso import FEW_FEATURES, Solution, tall_lasso
from gramian._solvers.penalized.problem import Problem
from gramian._solvers.penalized.ridge import ridge, with_derivatives
from gramian._solvers.penalized.routes import problem_of, with_spectrum
from gramian._solvers.penalized.spectrum import Spectrum
from gramian._solvers.penalized.wide import wide_lasso

#: Up to this many rows, QR factors cost less than it does to compile the route by moments.
FEW_ROWS = 2048


class Family(Record):
    """One ``l1_ratio`` and one degree at each of ``lams`` (L,), which is None for the default grid.

    ``solver`` is "ols", "ridge" or "lasso"; "ols" has no derivatives, so it serves the host only.
    ``active`` (p,) marks the degree's own columns, where the rows hold a higher degree's.
    """

    lams: Values | None
    penalty: Penalty
    tol: Values
    max_iter: Values
    active: Values | None = None
    solver: str = static()
    fit_intercept: bool = static()

    def pose(self, rows: Rows) -> tuple[Rows, Penalty]:
        """The rows and the penalty as the solver is to see them."""
        if self.active is None:
            return rows, self.penalty
        factor = self.active * (1 if self.penalty.factor is None else self.penalty.factor)
        return Leading(rows, self.active), self.penalty._replace(factor=factor)


class Fitted(NamedTuple):
    """``centre`` has the training rows' means. Only least squares knows its ``rank``, and the
    relative ``error`` of its coefficients.
    """

    lams: Array
    solution: Solution
    centre: Summary
    rank: Array | None = None
    error: Array | None = None


def fit(rows: Rows, family: Family, start: Array | None = None) -> Fitted:
    """Every candidate of the family. A lasso starts from ``start`` (L, p, k), or else from zero."""
    posed, penalty = family.pose(rows)
    if family.solver == "ols":
        return _least_squares(posed, family)
    problem, means = problem_of(posed, penalty, family.fit_intercept)
    lams = penalties(posed, problem, means, family)
    if family.solver == "lasso":
        return fitted(family, lams, _lasso(posed, problem, lams, family, start), means)
    return fitted(family, lams, ridges(rows, family, problem, means, [lams], lams)[0][0], means)


def ridges(
    rows: Rows, family: Family, problem: Problem, means: Summary, grids: list[Array], span: Array
) -> tuple[list[Solution], Spectrum]:
    """The solutions at each of ``grids``, from one spectrum that holds at all of ``span``."""
    given = rows, family, problem, means, grids, span
    if not isinstance(rows, TracedControl):
        return _ridges(*given)
    # Derivatives stay out of the branches: under vmap both run, and one may hold NaN.
    fixed, spectrum = _ridges(*lax.stop_gradient(given))
    pairs = zip(grids, fixed, strict=True)
    return [with_derivatives(problem, spectrum, lams, one) for lams, one in pairs], spectrum


def _ridges(
    rows: Rows, family: Family, problem: Problem, means: Summary, grids: list[Array], span: Array
) -> tuple[list[Solution], Spectrum]:
    def solve(problem: Problem, spectrum: Spectrum) -> tuple[list[Solution], Spectrum]:
        return [ridge(problem, spectrum, lams) for lams in grids], spectrum

    rows, penalty = family.pose(rows)
    return with_spectrum(rows, problem, means, span, penalty, family.fit_intercept, solve)


def penalties(rows: Rows, problem: Problem, means: Summary, family: Family) -> Array:
    """The family's own, or else those that ``path`` would take on these rows."""
    if family.lams is not None:
        return family.lams
    free_fit = None
    if family.solver == "lasso" and family.penalty.factor is not None:
        free_fit = _lasso(rows, problem, sufficient_lam(problem), family, None).coef
    return default_lams(problem, means.count, free_fit)


def fitted(family: Family, lams: Array, solution: Solution, means: Summary) -> Fitted:
    if family.active is not None:
        solution = _without_stand_ins(solution, family.active)
    fields = {field.name: getattr(means, field.name) for field in dataclasses.fields(Summary)}
    return Fitted(lams, solution, Summary(**fields))


def _lasso(
    rows: Rows, problem: Problem, lams: Array, family: Family, start: Array | None
) -> Solution:
    if rows.wide:
        return wide_lasso(rows, problem, lams, family.tol, family.max_iter)
    start = start if rows.n_features > FEW_FEATURES else None  # it would save nothing
    return tall_lasso(rows, problem, lams, family.tol, family.max_iter, start)


def _least_squares(rows: Rows, family: Family) -> Fitted:
    """On moments where both the fit and its residual keep their digits, and else on a factor."""

    def factorised() -> direct.Solution:
        root = block_root(rows.whole()) if rows.wide else rows.factor()
        return direct.from_factor(root, family.fit_intercept)

    n, p = rows.n_rows or np.inf, rows.n_features
    if rows.wide or n <= FEW_ROWS or n * p * rows.n_responses <= SMALL:
        found = factorised()
    else:
        quick = direct.from_moments(rows.moments(), family.fit_intercept)
        found = rows.branch(_accurate(quick), lambda: quick, factorised)
    lams: Any = family.lams
    result = fitted(family, lams, _as_path(found), found.centre)
    return result._replace(rank=found.spectrum.rank, error=found.error)


@kernel()
def _accurate(found: direct.Solution) -> Array:
    full = found.spectrum.rank == len(found.coef.hi)
    return full & found.enough & ~direct.doubtful(found.misfit_error)


@kernel()
def _as_path(found: direct.Solution) -> Solution:
    status = verdict(
        rank_deficient=found.spectrum.rank < len(found.coef.hi),
        ill_conditioned=direct.doubtful(found.error),
        nonfinite_input=~found.finite,
    )
    return Solution(found.coef.hi[None], jnp.zeros_like(found.error)[None], status[None])


@kernel()
def _without_stand_ins(solution: Solution, active: Array) -> Solution:
    df = None if solution.df is None else solution.df - (1 - active).sum()
    return solution._replace(coef=solution.coef * active[:, None], df=df)
