"""Polynomial features and fits."""

import numpy as np

from gramian._core.limits import MAX_TERMS
from gramian._core.record import Values
from gramian._core.schema import Column, Schema
from gramian._data.parse import parse_features, shifted
from gramian._models.entry import entry_point
from gramian._models.options.polynomial import parse_basis
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Interval
from gramian._models.polynomial import features_of, fit_polynomial
from gramian._results.polynomial import PolynomialFit
from gramian._solvers.ols.routes import Method


@entry_point
def polynomial_features(X: Data, degree: Integer, *, interaction_only: bool = False) -> Values:
    """All products of 1 to ``degree`` columns of X (n, p), by total degree: (n, terms).

    There is no constant column, as every fit has an intercept. With ``interaction_only`` no
    column is used twice in a product; nor, in any case, are the indicators of one text column.
    More than 100,000 terms or 500 million values are refused.

    >>> gm.polynomial_features([[2, 3]], 2)
    array([[2., 3., 4., 6., 9.]])
    """
    return features_of(parse_features(X), degree, interaction_only)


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
    data = parse_training(X, y, weights, fit_intercept)
    return fit_polynomial(data, degree, interaction_only, method, bool(fit_intercept), bounds)
