"""Quantile and Huber regression on parsed data, and their warnings."""

import jax
import numpy as np

from gramian._core import limits
from gramian._core.backend import backend
from gramian._core.record import Values
from gramian._core.status import Status
from gramian._data.checks import numbers
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.least_squares import dependence
from gramian._models.options.penalty import parse_max_iter
from gramian._models.options.types import Integer, Number, Numbers
from gramian._results.robust import RobustFit
from gramian._solvers.ols.spectrum import Spectrum
from gramian._solvers.robust.fit import robust_fits
from gramian._solvers.robust.huber import fit_huber
from gramian._solvers.robust.quantile import fit_quantile

THRESHOLD, MAX_ITER = 1.345, 500
_SOLVERS = {"quantile": fit_quantile, "threshold": fit_huber}


def quantile_fit(
    data: Dataset,
    quantile: Numbers | None = None,
    fit_intercept: bool = True,
    level: Number = 0.95,
    max_iter: Integer = MAX_ITER,
) -> RobustFit:
    _check_rows(data, "quantile")
    tau = numbers("quantile", 0.5 if quantile is None else quantile, ndim=(0, 1), above=0, below=1)
    if not tau.size:
        raise ValueError("quantile is empty: pass a number between 0 and 1, or several")
    return _fit(data, "quantile", tau, (tau > 0) & (tau < 1), fit_intercept, level, max_iter)


def huber_fit(
    data: Dataset,
    threshold: Number = THRESHOLD,
    fit_intercept: bool = True,
    level: Number = 0.95,
    max_iter: Integer = MAX_ITER,
) -> RobustFit:
    _check_rows(data, "huber")
    corner = numbers("threshold", threshold, above=0)
    valid = (corner > 0) & (corner < np.inf)
    fit = _fit(data, "threshold", corner, valid, fit_intercept, level, max_iter)
    if backend.host and fit.status < Status.NOT_CONVERGED and np.any(fit.scale == 0):
        warn(
            "more than half of the rows are fitted exactly, so the scale is zero: this is the "
            "median regression, and its standard errors are NaN. If y is mostly one value, model "
            "the other rows apart"
        )
    return fit


def _check_rows(data: Dataset, loss: str) -> None:
    n, p = data.rows.n_rows, data.rows.n_features
    remedy = f"a sample of them, or use gm.descend(..., loss={loss!r}), which reads batches"
    if n is None:
        raise TypeError(
            f"gm.{loss} ranks all residuals at each step, so it needs the rows in memory: pass "
            f"arrays or a frame of the rows or of {remedy}"
        )
    if n * p > limits.MAX_VALUES:
        raise ValueError(
            f"gm.{loss} holds dense copies of X, which has {n:,} x {p:,} values; the limit is "
            f"{limits.MAX_VALUES:,}. Drop rows to leave {remedy}"
        )


def _fit(
    data: Dataset,
    name: str,
    setting: Values,
    valid: Values,
    fit_intercept: bool,
    level: Number,
    max_iter: Integer,
) -> RobustFit:
    """``setting`` is the option called ``name``: one value, or a vector that gives as many fits."""
    level = numbers("level", level, above=0, below=1)
    options = setting.ravel(), valid, level, parse_max_iter(max_iter)
    with narrow_blas(data.rows, data.rows.n_features):
        fields, squares = data.run(
            robust_fits, *options, method=_SOLVERS[name], fit_intercept=fit_intercept
        )
    fields = fields if setting.ndim else jax.tree.map(lambda leaf: leaf[0], fields)
    fields |= {name: setting, "_ordered": bool(setting.ndim)}
    fit = data.deliver(RobustFit(**fields, _fit_intercept=fit_intercept))
    if backend.host:
        _warn_of(data, fit, squares.spectrum)
    return fit


def _warn_of(data: Dataset, fit: RobustFit, spectrum: Spectrum) -> None:
    worst = np.max(fit.status)
    if worst == Status.NONFINITE_INPUT:
        raise ValueError("X, y or weights hold values whose sums overflow float64: rescale them")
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
