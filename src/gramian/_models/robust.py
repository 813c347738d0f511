"""Quantile and Huber regression on parsed data, and their warnings."""

import numpy as np
from jax import Array

from gramian._core.backend import backend
from gramian._core.status import Status
from gramian._data.checks import numbers
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.inference.options import Given, InferenceOptions
from gramian._models.inference.robust import MAX_ITER, RobustModel
from gramian._models.least_squares import check_overflow, dependence
from gramian._models.options.penalty import parse_max_iter
from gramian._models.options.types import Integer, Number, Numbers
from gramian._results.robust import RobustFit
from gramian._solvers.ols.spectrum import Spectrum

THRESHOLD = 1.345


def quantile_fit(
    data: Dataset,
    quantile: Numbers | None = None,
    fit_intercept: bool = True,
    level: Number = 0.95,
    max_iter: Integer = MAX_ITER,
) -> RobustFit:
    tau = numbers("quantile", 0.5 if quantile is None else quantile, ndim=(0, 1), above=0, below=1)
    if not tau.size:
        raise ValueError("quantile is empty: pass a number between 0 and 1, or several")
    return _fit(data, False, tau, fit_intercept, level, max_iter)


def huber_fit(
    data: Dataset,
    threshold: Number = THRESHOLD,
    fit_intercept: bool = True,
    level: Number = 0.95,
    max_iter: Integer = MAX_ITER,
) -> RobustFit:
    corner = numbers("threshold", threshold, above=0)
    fit = _fit(data, True, corner, fit_intercept, level, max_iter)
    if backend.host and fit.status < Status.NOT_CONVERGED and np.any(fit.scale == 0):
        warn(
            "more than half of the rows are fitted exactly, so the scale is zero: this is the "
            "median regression, and its standard errors are NaN. If y is mostly one value, model "
            "the other rows apart"
        )
    return fit


def _fit(
    data: Dataset,
    huber: bool,
    setting: Array,
    fit_intercept: bool,
    level: Number,
    max_iter: Integer,
) -> RobustFit:
    options = InferenceOptions(numbers("level", level, above=0, below=1))
    with narrow_blas(data.rows, data.rows.n_features):
        model = RobustModel(data, options, huber, setting, fit_intercept, parse_max_iter(max_iter))
        fit = model.result(model.sandwich(Given(data)))
    if backend.host:
        _warn_of(data, fit, model.found.squares.spectrum)
    return fit


def _warn_of(data: Dataset, fit: RobustFit, spectrum: Spectrum) -> None:
    check_overflow(worst := np.max(fit.status))
    if spectrum.rank < data.rows.n_features:
        warn(f"{dependence(data.label, spectrum)}. Drop columns or add rows.")
    if worst == Status.ILL_CONDITIONED:
        warn(
            "fewer than half of the digits can be trusted, as X has condition number "
            f"{float(spectrum.condition):.1e} or the fit passes through a few huge values of y. "
            "Drop nearly dependent columns, and such rows."
        )
    if worst == Status.NOT_CONVERGED:
        short = "" if fit.gap is None else f", with a duality gap of {np.max(fit.gap):.1e}"
        warn(
            f"the fit stopped short of the solution after {np.max(fit.iterations):,} iterations"
            f"{short}. Raise max_iter if that was its limit, or else drop extreme rows of X."
        )
