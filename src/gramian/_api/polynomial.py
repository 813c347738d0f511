"""Polynomial features and fits."""

from collections.abc import Callable
from typing import Any, cast, get_args

import numpy as np
from jax import Array

from gramian._api.ols import bounded_fit, bounded_spec, fit_of, warn_of
from gramian._core.backend import backend, run
from gramian._core.basis import Basis, expand
from gramian._core.limits import MAX_TERMS
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._core.schema import Column, Schema
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.parse import parse_features, shifted
from gramian._data.threads import narrow_blas
from gramian._models.entry import entry_point
from gramian._models.options.polynomial import check_values, expanded, parse_basis, stable_basis
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Interval
from gramian._results.fit import Fit
from gramian._results.polynomial import PolynomialFit
from gramian._solvers.ols.polynomial import monomial_params
from gramian._solvers.ols.routes import Method, least_squares


@entry_point
def polynomial_features(X: Data, degree: Integer, *, interaction_only: bool = False) -> Values:
    """All products of 1 to ``degree`` columns of X (n, p), by total degree: (n, terms).

    There is no constant column, as every fit has an intercept. With ``interaction_only`` no
    column is used twice in a product; nor, in any case, are the indicators of one text column.
    More than 100,000 terms or 500 million values are refused.

    >>> gm.polynomial_features([[2, 3]], 2)
    array([[2., 3., 4., 6., 9.]])
    """
    data = parse_features(X)
    basis = parse_basis(data, degree, interaction_only, MAX_TERMS)
    check_values(data, basis)
    features = data.run(_features, basis)
    if backend.host and not np.isfinite(features).all():
        raise ValueError(f"X to the power {degree} overflows float64: rescale X")
    return cast(Values, features)


@entry_point
def polynomial_names(
    X: Data, degree: Integer, *, interaction_only: bool = False
) -> tuple[str, ...]:
    """The names of the columns of ``polynomial_features``. ``X`` may also be a list of names.

    >>> gm.polynomial_names(["a", "b"], 2)
    ('a', 'b', 'a^2', 'a*b', 'b^2')
    """
    names = list(X) if isinstance(X, list | tuple) and all(isinstance(n, str) for n in X) else None
    data = parse_features(X if names is None else np.zeros((1, len(names))))
    schema = data.schema if names is None else Schema(tuple(map(Column, names)))
    return parse_basis(data, degree, interaction_only, MAX_TERMS).names(schema)


@entry_point
def polyfit(
    X: Data,
    y: Data = None,
    degree: Integer | None = None,
    *,
    interaction_only: bool = False,
    method: Method = "auto",
    weights: Data = None,
    fit_intercept: bool = True,
    bounds: Interval | None = None,
) -> PolynomialFit:
    """Least squares on the terms of ``polynomial_features``, at most 10,000 of them.

    It works in Chebyshev polynomials on each feature's range, and reports the coefficients of
    ordinary monomials. ``method`` is as for ``ols``. The rows are read more than once.
    ``bounds`` hold the monomials' coefficients, and the fit then works in monomials too.

    >>> fit = gm.polyfit([0, 1, 2], [1, 6, 17], 2)
    >>> print(fit.intercept, fit.coef, gm.predict(fit, [3]))
    1.0 [2. 3.] [34.]
    """
    y, degree = shifted(X, y, degree)
    checks.choice("method", method, get_args(Method))
    fit_intercept = bool(fit_intercept)
    data = parse_training(X, y, weights, fit_intercept)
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
    fit = PolynomialFit(**params._asdict(), status=status, _basis=basis, _inner=inner)
    fit = data.deliver(fit)
    warn_of(data, answer._replace(params=params, status=status), method, basis)
    return fit


def on_monomials(data: Dataset, degree: Any, fit: Callable[[Dataset], Fit]) -> PolynomialFit:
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


def _features(rows: Rows, basis: Basis) -> Array:
    return rows.map(lambda block: expand(block.X, basis))
