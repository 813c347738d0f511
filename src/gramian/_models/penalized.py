"""Ridge, the lasso and the elastic net on parsed data: one fit or a path, and their warnings."""

from typing import cast

import numpy as np
from jax import Array

from gramian._core.backend import backend
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._core.summary import intercept_of
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.least_squares import bounded_doubt
from gramian._models.options.penalty import FitOptions, parse_lam
from gramian._models.options.types import Labelled, Number, Numbers
from gramian._results.penalized import Path, PenalizedFit
from gramian._solvers.ols.cholesky import suits
from gramian._solvers.path import PathSpec, fit_path
from gramian._solvers.penalized.lasso import PathSolution
from gramian._solvers.penalized.single import single_ridge


def penalized_fit(
    data: Dataset,
    lam: Numbers | Labelled | None,
    l1_ratio: Number | None,
    options: FitOptions,
    normal: bool = False,
) -> PenalizedFit:
    if lam is None or l1_ratio is None:
        name = "lam" if lam is None else "l1_ratio"
        raise TypeError(f"{name} is missing: give it after the data, or see gm.path")
    spec = options.spec(data, parse_lam(data, lam)[None], l1_ratio)
    if normal and spec.solver == "ridge":
        spec = spec._replace(solver="normal")
    if not options.standardize:  # so that no derivative passes through the variances
        ones = cast(Array, np.ones(data.rows.n_features, backend.dtype))
        spec = spec._replace(penalty=spec.penalty._replace(variance=ones))
    fit = data.deliver(solve_path(data, spec)[0])
    if backend.host and fit.status != Status.OK:
        warn(_doubt(data, spec, fit))
    return fit


def penalized_path(
    data: Dataset, lams: Values | None, l1_ratio: Number, options: FitOptions
) -> Path:
    """For ``lams`` that have been checked. It warns once, as its worst fit would."""
    spec = options.spec(data, lams, l1_ratio)
    path = data.deliver(solve_path(data, spec))
    if backend.host and (doubtful := np.count_nonzero(path.status)):
        worst = path[int(np.argmax(path.status))]
        warn(
            f"Fits that are not OK: {doubtful:,} of the path's {len(path.lams):,}. "
            f"At lam={worst.lam:.3g}: {_doubt(data, spec, worst)}"
        )
    return path


def solve_path(data: Dataset, spec: PathSpec) -> Path:
    """With a response axis, and without a warning."""
    with narrow_blas(data.rows, data.rows.n_features):
        lams, found, intercept = data.run(_solved, spec)
    return Path(lams=lams, l1_ratio=spec.penalty.l1_ratio, intercept=intercept, **found._asdict())


def _solved(rows: Rows, spec: PathSpec) -> tuple[Array, PathSolution, Array]:
    if spec.solver == "ridge" and spec.lams is not None and spec.lams.shape == (1,) and suits(rows):
        return spec.lams, *single_ridge(rows, spec.penalty, spec.lams, spec.fit_intercept)
    lams, found, centre, _ = fit_path(rows, spec)
    return lams, found, intercept_of(centre, found.coef, spec.fit_intercept)


def _doubt(data: Dataset, spec: PathSpec, fit: PenalizedFit) -> str:
    remedy = "Raise lam or drop nearly dependent columns"
    if spec.solver == "bounded":
        return bounded_doubt(Status(fit.status), remedy)
    if fit.status == Status.NOT_CONVERGED:
        return (
            f"The duality gap is {fit.gap:.1e} of the null objective, above tol. Raise max_iter, "
            "tol or lam."
        )
    if fit.status == Status.NONFINITE_INPUT:
        return "X, y or the penalty is too large or too small for float64: rescale it."
    if fit.df is not None and not data.rows.has_factor:
        remedy += ", or fit the rows or a gm.qr_factor of them, which keep twice the digits"
    elif spec.solver == "normal":
        remedy += ', or use method="auto"'
    if fit.status == Status.RANK_DEFICIENT:
        return (
            "X has constant or linearly dependent columns that the penalty is too small to "
            f"settle, so many coefficients fit equally well and these are the shortest. {remedy}."
        )
    return f"X is so ill-conditioned that under half of the digits can be trusted. {remedy}."
