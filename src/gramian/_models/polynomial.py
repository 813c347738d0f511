"""Polynomials on parsed data: their terms, least squares on them, and any other fit to them."""

from collections.abc import Callable
from typing import cast, get_args

import numpy as np
from jax import Array

from gramian._core.backend import backend, run
from gramian._core.basis import Basis, expand
from gramian._core.limits import MAX_TERMS
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._models.least_squares import bounded_fit, bounded_spec, fit_of, warn_of
from gramian._models.options.polynomial import check_values, expanded, parse_basis, stable_basis
from gramian._models.options.types import Integer, Interval
from gramian._results.fit import Fit
from gramian._results.polynomial import PolynomialFit
from gramian._solvers.ols.polynomial import monomial_params
from gramian._solvers.ols.routes import Method, least_squares


def fit_polynomial(
    data: Dataset,
    degree: Integer | None,
    interaction_only: bool = False,
    method: Method = "auto",
    fit_intercept: bool = True,
    bounds: Interval | None = None,
) -> PolynomialFit:
    checks.choice("method", method, get_args(Method))
    basis = parse_basis(data, degree, interaction_only)
    if bounds is not None and (
        spec := bounded_spec(terms := expanded(data, basis), bounds, fit_intercept)
    ):
        return wrapped(data, basis, bounded_fit(terms, spec, method))
    basis = stable_basis(data, basis, fit_intercept)
    with narrow_blas(data.rows, len(basis.terms)):
        answer = data.run(least_squares, basis, method=method, fit_intercept=fit_intercept)
    params, status = run(monomial_params, answer, basis)
    inner = fit_of(answer, fit_intercept)
    fit = PolynomialFit(
        coef=params.coef, intercept=params.intercept, status=status, _basis=basis, _inner=inner
    )
    fit = data.deliver(fit)
    warn_of(data, answer._replace(params=params, status=status), method, basis)
    return fit


def on_monomials(data: Dataset, degree: Integer, fit: Callable[[Dataset], Fit]) -> PolynomialFit:
    """``fit`` of the plain monomials, on which a penalty or a prior means what the user expects."""
    basis = parse_basis(data, degree)
    return wrapped(data, basis, fit(expanded(data, basis)))


def wrapped(data: Dataset, monomials: Basis, inner: Fit) -> PolynomialFit:
    """A delivered fit to ``expanded(data, monomials)``, as a model of the raw columns."""
    return PolynomialFit(
        coef=inner.coef,
        intercept=inner.intercept,
        status=inner.status,
        _basis=monomials,
        _inner=inner._replace(_schema=None),
        _schema=data.schema,
    )


def features_of(data: Dataset, degree: Integer, interaction_only: bool) -> Values:
    basis = parse_basis(data, degree, interaction_only, MAX_TERMS)
    check_values(data, basis)
    features = data.run(_features, basis)
    if backend.host and not np.isfinite(features).all():
        raise ValueError(f"X to the power {degree} overflows float64: rescale X")
    return cast(Values, features)


def _features(rows: Rows, basis: Basis) -> Array:
    return rows.map(lambda block: expand(block.X, basis))
