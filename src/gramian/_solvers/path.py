"""The one route from rows to penalised fits, which single fits, paths and folds all take."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling, xp
from gramian._core.moments import plain_moments
from gramian._core.penalty import PenaltyOptions
from gramian._core.record import Record, static
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._core.summary import Summary
from gramian._data.block_rows import BlockRows
from gramian._data.threads import one_blas_thread
from gramian._solvers.ols import routes as ols
from gramian._solvers.penalized import eigenbasis
from gramian._solvers.penalized.conjugate import ridge_step, sparse_ridge
from gramian._solvers.penalized.eigenbasis import Eigenbasis
from gramian._solvers.penalized.forms import Root
from gramian._solvers.penalized.grid import N_LAMS, default_lams, sufficient_lam
from gramian._solvers.penalized.lasso import PathSolution, tall_lasso
from gramian._solvers.penalized.lawson_hanson import mended
from gramian._solvers.penalized.problem import (
    Problem,
    block_problem,
    factor_problem,
    moments_problem,
    with_dropped_rows,
)
from gramian._solvers.penalized.ridge import (
    normal_equation,
    ridge,
    sound,
    wide_sound,
    with_derivatives,
)
from gramian._solvers.penalized.sparse import is_sparse, sparse_lasso, sparse_problem
from gramian._solvers.penalized.uniqueness import determinacy
from gramian._solvers.penalized.wide import wide_lasso


class PathSpec(Record):
    """One mix of the penalty at each of ``lams`` (L,), which is None for the default grid.

    ``lams`` of shape (1, k) are one penalty for each response.

    The solver "ols" is for one penalty of zero. It has no derivatives, so it serves the host only.
    "normal" is ridge at one penalty, on moments alone. Only "lasso" and "bounded" honour bounds;
    the latter is for no L1 term, solves down to rounding, and says if the minimiser is not unique.
    """

    lams: Array | None
    penalty: PenaltyOptions
    tol: Array
    max_iter: Array
    solver: Literal["ols", "normal", "ridge", "lasso", "bounded"] = static()
    fit_intercept: bool = static()
    #: For a Newton step, which the next one mends: sparse solvers need only gain some digits.
    inexact: bool = static(default=False)

    @property
    def iterative(self) -> bool:
        return self.solver in ("lasso", "bounded")


class PathFit(NamedTuple):
    """``centre`` has the rows' means. Only least squares knows its ``rank``."""

    lams: Array
    solution: PathSolution
    centre: Summary
    rank: Array | None = None


def fit_path(rows: Rows, spec: PathSpec, start: Array | None = None) -> PathFit:
    """An iterative solver starts from ``start`` (L, p, k), or else from zero."""
    if stays_sparse(rows, spec.solver) and (on_columns := _on_sparse(rows, spec, start)):
        return on_columns
    if spec.solver == "ols":
        fit = ols.solve(rows, None, "auto", spec.fit_intercept, True, last_digits=False)
        status = ols.status_of(fit)[None]
        solution = PathSolution(fit.coef.hi[None], xp.zeros(1), status, 0 * status)
        return PathFit(xp.zeros(1), solution, fit.centre, fit.spectrum.rank)
    steps = rows.n_features * rows.n_responses * (N_LAMS if spec.lams is None else len(spec.lams))
    with compiling(spec.iterative and steps > limits.COMPILE_STEPS):
        problem, centre = pose(rows, spec)
        lams = penalties(problem, centre, spec)
        if spec.iterative:
            found = _lasso(problem, lams, spec, start)
            if spec.solver == "bounded":
                found = _judged(rows, spec, problem, lams, found)
            return PathFit(lams, found, centre)
        if spec.solver == "normal" and rows.n_features and not rows.wide:
            return PathFit(lams, _in_turn(normal_equation, problem, lams), centre)
        return PathFit(lams, ridges(rows, spec, problem, centre, [lams])[0][0], centre)


def stays_sparse(rows: Rows, solver: str) -> bool:
    """Whether the solver works on sparse columns, rather than on moments or on dense rows."""
    if not rows.compact or solver not in ("lasso", "ridge", "ols"):
        return False
    n, p = rows.n_rows or 0, rows.n_features
    dear = min(n, p) > limits.DIRECT_SIDE or (rows.wide and n * p > limits.DIRECT_CELLS)
    return solver == "lasso" or dear


def factorable(rows: Rows) -> bool:
    """Whether sparse rows are within the limits of the direct routes."""
    if rows.wide:
        return (rows.n_rows or 0) * rows.n_features <= limits.MAX_DENSE_CELLS
    return rows.n_features <= limits.MAX_FEATURES


def pose_sparse(rows: Rows, spec: PathSpec) -> tuple[Problem, Summary]:
    return sparse_problem(rows.whole_sparse(), spec.penalty, spec.fit_intercept)


def _on_sparse(rows: Rows, spec: PathSpec, start: Array | None) -> PathFit | None:
    """None where iteration leaves a doubt that a factorisation can settle."""
    with compiling(False), one_blas_thread():
        problem, centre = pose_sparse(rows, spec)
        lams = penalties(problem, centre, spec)
        if spec.iterative:
            return PathFit(lams, _lasso(problem, lams, spec, start), centre)
        if lams.ndim == 2:
            ridge_of = functools.partial(
                sparse_ridge, max_iter=spec.max_iter, only_sure=False, with_df=True
            )
            own = _in_turn(ridge_of, problem, lams)
            return None if own.status.any() and factorable(rows) else PathFit(lams, own, centre)
        found = ridge_step(problem, lams, spec.max_iter, start) if spec.inexact else None
        # A fit that is given a start is a fold or a Newton step, and nobody reads its df.
        found = found or sparse_ridge(problem, lams, spec.max_iter, factorable(rows), start is None)
        return found and PathFit(lams, found, centre)


def pose(rows: Rows, spec: PathSpec) -> tuple[Problem, Summary]:
    """The problem on the smaller of the rows and their moments, and the rows' means."""
    if rows.wide:
        problem, centre = block_problem(block := rows.whole(), spec.penalty, spec.fit_intercept)
        if not backend.host:
            problem = with_dropped_rows(problem, block, centre, spec.penalty)
        return problem, centre
    plain = spec.solver == "normal" and type(rows) is BlockRows
    moments = plain_moments(rows.whole()) if plain else rows.moments()
    return moments_problem(moments, spec.penalty, spec.fit_intercept), moments._centre


def penalties(problem: Problem, centre: Summary, spec: PathSpec) -> Array:
    if spec.lams is not None:
        return spec.lams
    free_fit = None
    if spec.solver == "lasso" and spec.penalty.factor is not None:
        free_fit = _lasso(problem, sufficient_lam(problem), spec, None).coef
    return default_lams(problem, centre.count, free_fit)


def ridges(
    rows: Rows, spec: PathSpec, problem: Problem, centre: Summary, grids: list[Array]
) -> tuple[list[PathSolution], Eigenbasis]:
    """The solutions at each of ``grids``, from one eigenbasis."""
    if not rows.n_features:
        empty = Eigenbasis(xp.zeros((0, 0)), xp.zeros(0), xp.zeros(0))
        return [_mean_alone(lams, centre) for lams in grids], empty
    # Derivatives stay out of the branches: under vmap both run, and one may hold NaN.
    fixed, eigen = _ridges(*backend.stop_gradient((rows, spec, problem, centre, grids)))
    pairs = zip(grids, fixed, strict=True)
    return [with_derivatives(problem, eigen, lams, one) for lams, one in pairs], eigen


def _mean_alone(lams: Array, centre: Summary) -> PathSolution:
    coef = xp.zeros((len(lams), 0, len(centre.y_mean)), lams.dtype)
    status = xp.full(len(lams), verdict(nonfinite_input=~all_finite(centre)))
    return PathSolution(coef, coef.sum((1, 2)), status, 0 * status, 0 * lams)


def _in_turn(
    solve: Callable[..., PathSolution | None], problem: Problem, lams: Array
) -> PathSolution:
    """For a solver that shares its penalties, one response at a time if each has its own."""

    def solved(problem: Problem, lams: Array) -> PathSolution:
        found = solve(problem, lams)
        assert found is not None
        return found

    if lams.ndim == 1:
        return solved(problem, lams)
    each = xp.arange(lams.shape[1])
    return _side_by_side(backend.map(lambda j: solved(problem.response(j), lams[:, j]), each))


def _side_by_side(each: PathSolution) -> PathSolution:
    """From the solutions of single responses, along a first axis."""
    coef, df = xp.moveaxis(each.coef[..., 0], 0, -1), None if each.df is None else each.df.T
    return PathSolution(coef, each.gap.max(0), each.status.max(0), each.iterations.max(0), df)


def _lasso(problem: Problem, lams: Array, spec: PathSpec, start: Array | None) -> PathSolution:
    if lams.ndim == 2 and isinstance(problem.form, Root):
        return _in_turn(functools.partial(_lasso, spec=spec, start=None), problem, lams)
    tol = xp.asarray(xp.finfo(lams.dtype).eps ** 1.5) if spec.solver == "bounded" else spec.tol
    if is_sparse(problem):
        found = sparse_lasso(problem, lams, tol, spec.max_iter, start, spec.inexact)
    elif isinstance(problem.form, Root):
        found = wide_lasso(problem, lams, tol, spec.max_iter)
    else:
        found = tall_lasso(problem, lams, tol, spec.max_iter, start)
    return _on_bounds(found, spec)


def _on_bounds(found: PathSolution, spec: PathSpec) -> PathSolution:
    bounds = spec.penalty.bounds
    return found if bounds is None else found._replace(coef=bounds.as_columns().snap(found.coef))


def _judged(
    rows: Rows, spec: PathSpec, problem: Problem, lams: Array, found: PathSolution
) -> PathSolution:
    """A bounded fit with its verdict. The host solves a doubtful one again, from a root."""
    fixed = backend.stop_gradient((problem, lams, found.coef))
    found = found._replace(status=xp.maximum(found.status, determinacy(*fixed, spec.max_iter)))
    can = backend.host and rows.has_factor and rows.n_features <= limits.MENDED_FEATURES
    if not (can and found.status.any()):
        return found
    root = problem if rows.wide else factor_problem(rows.factor(), spec.penalty, spec.fit_intercept)
    if lams.ndim == 1:
        return _on_bounds(mended(root, lams, found, spec.max_iter), spec)

    def one(j: Array) -> PathSolution:
        own = found._replace(coef=found.coef[..., j, None])
        return mended(root.response(j), lams[:, j], own, spec.max_iter)

    return _on_bounds(_side_by_side(backend.map(one, xp.arange(lams.shape[1]))), spec)


def _ridges(
    rows: Rows, spec: PathSpec, problem: Problem, centre: Summary, grids: list[Array]
) -> tuple[list[PathSolution], Eigenbasis]:
    """On the cheapest eigenbasis that is sound at every penalty."""
    span = xp.concatenate([lams.ravel() for lams in grids])

    def solve(problem: Problem, eigen: Eigenbasis) -> tuple[list[PathSolution], Eigenbasis]:
        return [ridge(problem, eigen, lams) for lams in grids], eigen

    def carefully() -> tuple[list[PathSolution], Eigenbasis]:
        root = problem
        if rows.has_factor:
            root = factor_problem(rows.factor(), spec.penalty, spec.fit_intercept)
        return solve(root, eigenbasis.root_eigenbasis(root, span))

    if not rows.wide:
        quick = eigenbasis.gram_eigenbasis(problem, span)
        return backend.cond(sound(problem, quick, span), lambda: solve(problem, quick), carefully)
    free = None
    if spec.penalty.factor is not None:
        free = backend.cond(
            (problem.penalty.l2 == 0).any(),
            lambda: eigenbasis.free_directions(problem),
            lambda: xp.zeros_like(problem.form.columns),
        )
    quick = eigenbasis.wide_eigenbasis(problem, free, squared=True)
    enough = wide_sound(quick, span, centre.count, spec.fit_intercept)
    careful = functools.partial(eigenbasis.wide_eigenbasis, problem, free, squared=False)
    return solve(problem, backend.cond(enough, lambda: quick, careful))
