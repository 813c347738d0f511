"""Polynomial options on their way in: the size limits, and the data as terms."""

import math

import numpy as np

from gramian._core.backend import backend
from gramian._core.basis import Basis
from gramian._core.limits import MAX_DEGREE, MAX_FEATURES, MAX_VALUES
from gramian._core.schema import Column, Schema
from gramian._core.terms import ALONE, count_terms
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._models.options.types import Integer
from gramian._solvers.ols.polynomial import fit_basis


def parse_basis(
    data: Dataset,
    degree: Integer | None,
    interaction_only: bool = False,
    max_terms: int = MAX_FEATURES,
) -> Basis:
    """Plain monomials in the data's columns. No row is read."""
    degree = checks.integer("degree", degree, at_least=1)
    if degree > MAX_DEGREE:
        raise ValueError(f"degree is {_count(degree)} and the limit is {MAX_DEGREE:,}: lower it")
    width, numeric = data.rows.n_features, int(bool(interaction_only))
    if width == 0:
        raise ValueError("X has no columns")
    groups = (numeric,) * width
    if data.schema:
        groups = tuple(size for column in data.schema.columns for size in _groups(column, numeric))
    count = count_terms(groups, degree)
    if count > max_terms:
        raise ValueError(
            f"degree {degree} in {width:,} features gives {_count(count)} terms and the limit is "
            f"{max_terms:,}: lower the degree or use fewer features"
        )
    centre, scale = np.zeros(width, backend.dtype), np.ones(width, backend.dtype)
    basis = Basis(centre=centre, scale=scale, degree=degree, groups=groups, chebyshev=False)
    if not backend.host:
        check_values(data, basis)
    return basis


def _groups(column: Column, numeric: int) -> list[int]:
    if column.levels is None:
        return [numeric]
    return [ALONE] * (not column.reference) + [len(column.levels) - 1] * (len(column.levels) > 1)


def stable_basis(data: Dataset, monomials: Basis, fit_intercept: bool) -> Basis:
    """The basis of ``polyfit``. That of a lower degree is its first columns."""
    if not data.rows.rereadable:
        raise TypeError(
            "a polynomial fit reads the rows more than once: pass X and y, or batches that can "
            "be read again, not moments or an iterator"
        )
    return data.run(fit_basis, monomials, fit_intercept=fit_intercept)


def check_values(data: Dataset, basis: Basis) -> None:
    """For an expansion that is held whole, as that of JAX arrays always is."""
    n_rows, n_terms = data.rows.n_rows or 0, len(basis.terms)
    if n_rows * n_terms > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of {n_terms:,} terms are {n_rows * n_terms:,} values and the limit "
            f"is {MAX_VALUES:,}: lower the degree, or give NumPy rows to gm.polyfit, which "
            "expands them a block at a time"
        )


def expanded(data: Dataset, basis: Basis) -> Dataset:
    """The data with the basis's columns, named after the monomials, in place of X."""
    schema = Schema(tuple(map(Column, basis.names(data.schema))))
    return data._replace(rows=basis.expanded(data.rows), schema=schema)


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**24 else f"about 10^{math.log10(number):.0f}"
