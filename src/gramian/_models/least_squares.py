"""Least squares on parsed data: its routes, with and without bounds, and its warnings."""

from collections.abc import Callable
from typing import get_args

import numpy as np

from gramian._core.backend import backend, xp
from gramian._core.basis import Basis
from gramian._core.rows import SummaryRows
from gramian._core.status import Status
from gramian._core.summary import intercept_of
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.options.penalty import FitOptions
from gramian._models.options.polynomial import expanded
from gramian._models.options.training import warn_of_leak
from gramian._models.options.types import Interval
from gramian._results.least_squares import LeastSquaresFit
from gramian._solvers.bounded import bounded_least_squares
from gramian._solvers.ols.routes import Answer, Method, least_squares
from gramian._solvers.ols.spectrum import Spectrum
from gramian._solvers.path import PathSpec, factorable, pose_sparse, stays_sparse
from gramian._solvers.penalized.conjugate import conjugate_solve

_ITERATED = {
    Status.RANK_DEFICIENT: (
        "X has constant or linearly dependent columns, or columns too nearly so for iteration to "
        "tell: many coefficients fit equally well and these are the shortest"
    ),
    Status.ILL_CONDITIONED: "X is so ill-conditioned that under half of the digits can be trusted",
    Status.NOT_CONVERGED: "X is so ill-conditioned that the steps ran out short of the minimum",
}


def fit_least_squares(
    data: Dataset,
    method: Method = "auto",
    fit_intercept: bool = True,
    bounds: Interval | None = None,
) -> LeastSquaresFit:
    checks.choice("method", method, get_args(Method))
    if (spec := bounded_spec(data, bounds, fit_intercept)) is not None:
        return bounded_fit(data, spec, method)
    iterates = method == "auto" and stays_sparse(data.rows, "ols")
    if iterates and (found := _iterated(data, fit_intercept)):
        return found
    with narrow_blas(data.rows, data.rows.n_features):
        answer = data.run(least_squares, None, method=method, fit_intercept=fit_intercept)
    fit = data.deliver(fit_of(answer, fit_intercept))
    if data.rows.n_rows is None:
        warn_of_leak(data, answer.solution)
    warn_of(data, answer, method)
    return fit


def _iterated(data: Dataset, fit_intercept: bool) -> LeastSquaresFit | None:
    """On sparse columns. None where a doubt is left that a factorisation can settle."""
    spec, direct = (
        FitOptions(fit_intercept, False, None).spec(data, np.zeros(1), 0),
        factorable(data.rows),
    )
    problem, centre = pose_sparse(data.rows, spec)
    found = conjugate_solve(problem, xp.zeros(()), None, spec.max_iter, direct)
    if direct and not found.sure:
        return None
    check_overflow(found.status)
    if found.status != Status.OK:
        warn(f"{_ITERATED[found.status]}. Drop columns, add rows or use gm.ridge.")
    coef = found.coef / problem.scale
    fit = LeastSquaresFit(
        coef=coef,
        intercept=intercept_of(centre, coef, fit_intercept),
        status=np.int32(found.status),
        rank=np.int32(found.rank),
        condition=np.float64(found.condition),
        _fit_intercept=fit_intercept,
    )
    return data.deliver(fit)


def bounded_spec(data: Dataset, bounds: Interval | None, fit_intercept: bool) -> PathSpec | None:
    """None if no coefficient is bounded."""
    if bounds is None:
        return None
    options = FitOptions(fit_intercept, False, None, bounds=bounds)
    spec = options.spec(data, np.zeros(1, backend.dtype), 0)
    return spec if spec.iterative else None


def bounded_fit(data: Dataset, spec: PathSpec, method: Method) -> LeastSquaresFit:
    rows = data.rows
    if not (rows.rereadable or isinstance(rows, SummaryRows)):
        summary = rows.moments() if method == "normal" else rows.factor()
        data = data._replace(rows=SummaryRows(summary=summary))
    with narrow_blas(data.rows, data.rows.n_features):
        answer, held = data.run(bounded_least_squares, spec, method=method)
    fit = fit_of(answer, spec.fit_intercept)
    if backend.host and rows.n_rows is None:
        warn_of_leak(data, answer.solution)
    if backend.host and not held:
        warn_of(data, answer, method)
        return data.deliver(fit)
    fit = data.deliver(fit._replace(_on_bound=held))
    if backend.host and fit.status != Status.OK:
        warn(bounded_doubt(Status(fit.status), "Drop columns, add rows or use gm.ridge"))
    return fit


def bounded_doubt(status: Status, remedy: str) -> str:
    """Why a bounded fit without an L1 term is not ``OK``."""
    if status == Status.NONFINITE_INPUT:
        return "X, y or the bounds are too large or too small for float64: rescale them."
    if status == Status.RANK_DEFICIENT:
        return (
            "X has constant or linearly dependent columns that the bounds do not settle, so many "
            f"coefficients fit equally well and these are one choice. {remedy}."
        )
    if status == Status.NOT_CONVERGED:
        return f"The steps ran out before the minimum within the bounds was reached. {remedy}."
    return (
        "The columns that no bound holds are so nearly dependent that under half of the digits "
        f"can be trusted. {remedy}."
    )


def fit_of(answer: Answer, fit_intercept: bool) -> LeastSquaresFit:
    return LeastSquaresFit(
        coef=answer.params.coef,
        intercept=answer.params.intercept,
        status=answer.status,
        rank=answer.solution.spectrum.rank,
        condition=answer.solution.spectrum.condition,
        _fit_intercept=fit_intercept,
    )


def warn_of(data: Dataset, answer: Answer, method: str, basis: Basis | None = None) -> None:
    """On the host, say why a fit is doubtful and what to do."""
    if not backend.host or int(answer.status) == Status.OK:
        return
    check_overflow(int(answer.status))
    spectrum, reasons = answer.solution.spectrum, []
    label = (data if basis is None else expanded(data, basis)).label
    on_moments = method == "normal" or (method == "auto" and not data.rows.has_factor)
    better = "the rows with the default method" + " or a gm.qr_factor of them" * on_moments
    if spectrum.rank < len(spectrum.scale):
        remedy = "Drop columns, add rows or use gm.ridge" if basis is None else "Lower the degree"
        reasons.append(f"{dependence(label, spectrum)}. {remedy}.")
        if on_moments:
            reasons.append(
                f"Moments cannot tell this from near dependence: to check, fit {better}."
            )
    if int(answer.status) == Status.ILL_CONDITIONED:
        refined = method in ("auto", "qr") and data.rows.rereadable
        cause = f"X has condition number {float(spectrum.condition):.1e}"
        if not np.isfinite(answer.solution.error) or not np.isfinite(answer.params.coef).all():
            cause = "X or y is too large or too small for float64 and needs rescaling"
        remedy = "Drop nearly dependent columns or use gm.ridge" if refined else f"Fit {better}"
        reasons.append(f"{cause}, and fewer than half of the digits can be trusted. {remedy}.")
    warn(" ".join(reasons))


def check_overflow(status: int) -> None:
    if status == Status.NONFINITE_INPUT:
        raise ValueError("X, y or weights hold values whose sums overflow float64: rescale them")


def dependence(label: Callable[[int], str], spectrum: Spectrum) -> str:
    """Which columns lower the rank, as a sentence without its stop."""
    columns = np.flatnonzero(spectrum.dependent)
    named = ", ".join(label(int(j)) for j in columns[:10])
    named += f" and {len(columns) - 10:,} more" * (len(columns) > 10)
    which = f"column {named} is" if len(columns) == 1 else f"columns {named} are"
    return (
        f"X has rank {int(spectrum.rank):,} but {len(spectrum.scale):,} columns: {which} constant "
        "or linearly dependent, so many coefficients fit equally well and these are the shortest"
    )
