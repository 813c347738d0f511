"""Polynomial features and fits."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from gramian._api.ols import fit_of, warn_of
from gramian._boundary import checks
from gramian._boundary.data import Data
from gramian._boundary.open import open_data, open_features, shifted
from gramian._boundary.polynomial import MAX_TERMS, check_values, expanded, open_basis
from gramian._core.basis import Basis, expand
from gramian._core.block import Block
from gramian._core.precision import kernel
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._core.schema import Column, Schema
from gramian._results.fit import Fit
from gramian._results.polynomial import PolynomialFit
from gramian._solvers.least_squares import METHODS, least_squares
from gramian._solvers.polynomial import fit_basis, monomial_params

__all__ = ["PolynomialFit", "polyfit", "polynomial_features", "polynomial_names"]


def polynomial_features(X: Any, degree: int, *, interaction_only: bool = False) -> Values:
    """All products of 1 to ``degree`` columns of X (n, p), by total degree: (n, terms).

    There is no constant column, as every fit has an intercept. With ``interaction_only`` no
    column is used twice in a product; nor, in any case, are the indicators of one text column.
    More than 100,000 terms or 500 million values are refused.

    >>> gm.polynomial_features([[2, 3]], 2)
    array([[2., 3., 4., 6., 9.]])
    """
    with open_features(X) as data:
        basis = open_basis(data, degree, interaction_only, MAX_TERMS)
        check_values(data, basis)
        features = data.run(_features, basis)
        if data.host and not np.isfinite(features).all():
            raise ValueError(f"X to the power {degree} overflows float64: rescale X")
        return features


def polynomial_names(X: Any, degree: int, *, interaction_only: bool = False) -> tuple[str, ...]:
    """The names of the columns of ``polynomial_features``. ``X`` may also be a list of names.

    >>> gm.polynomial_names(["a", "b"], 2)
    ('a', 'b', 'a^2', 'a*b', 'b^2')
    """
    named = isinstance(X, list | tuple) and all(isinstance(name, str) for name in X)
    with open_features(np.zeros((1, len(X))) if named else X) as data:
        schema = Schema(tuple(map(Column, X))) if named else data.schema
        return open_basis(data, degree, interaction_only, MAX_TERMS).names(schema)


def polyfit(
    X: Any,
    y: Any = None,
    degree: Any = None,
    *,
    interaction_only: bool = False,
    method: str = "auto",
    weights: Any = None,
    fit_intercept: bool = True,
) -> PolynomialFit:
    """Least squares on the terms of ``polynomial_features``, at most 10,000 of them.

    It works in Chebyshev polynomials on each feature's range, and reports the coefficients of
    ordinary monomials. ``method`` is as for ``ols``. The rows are read more than once.

    >>> fit = gm.polyfit([0, 1, 2], [1, 6, 17], 2)
    >>> print(fit.intercept, fit.coef, gm.predict(fit, [3]))
    1.0 [2. 3.] [34.]
    """
    y, degree = shifted(X, y, degree)
    checks.choice("method", method, METHODS)
    fit_intercept = bool(fit_intercept)
    with open_data(X, y, weights) as data:
        basis = stable_basis(data, degree, fit_intercept, interaction_only)
        answer = data.run(least_squares, basis, method=method, fit_intercept=fit_intercept)
        params, status = monomial_params(answer, basis)
        inner = fit_of(answer, fit_intercept)
        fit = PolynomialFit(**params._asdict(), status=status, _basis=basis, _inner=inner)
        fit = data.deliver(fit)
        warn_of(data, answer._replace(params=params, status=status), method, basis)
        return fit


def stable_basis(
    data: Data, degree: Any, fit_intercept: bool, interaction_only: bool = False
) -> Basis:
    """The basis of ``polyfit``. That of a lower degree is its first columns."""
    basis = open_basis(data, degree, interaction_only)
    if not data.rows.rereadable:
        raise TypeError(
            "a polynomial fit reads the rows more than once: pass X and y, or batches that can "
            "be read again, not moments or an iterator"
        )
    return data.run(fit_basis, basis, fit_intercept=fit_intercept)


def on_monomials(data: Data, degree: Any, fit: Callable[[Data], Fit]) -> PolynomialFit:
    """``fit`` of the plain monomials, on which a penalty or a prior means what the user expects."""
    basis = open_basis(data, degree)
    return wrapped(data, basis, fit(expanded(data, basis)))


def wrapped(data: Data, monomials: Basis, inner: Fit) -> PolynomialFit:
    """A delivered fit to ``expanded(data, monomials)``, as a model of the raw columns."""
    return PolynomialFit(
        coef=inner.coef,
        intercept=inner.intercept,
        status=inner.status,
        _basis=monomials,
        _inner=dataclasses.replace(inner, _schema=None),
        _schema=data.schema,
    )


def _features(rows: Rows, basis: Basis) -> Array:
    return rows.map(_block_features, basis)


@kernel()
def _block_features(block: Block, basis: Basis) -> Array:
    return expand(block.X, basis)
