"""Polynomial options on their way in: the size limits, and the data as terms."""

import dataclasses
import math
from typing import Any

import numpy as np

from gramian._boundary import checks
from gramian._boundary.data import Data
from gramian._core.basis import Basis
from gramian._core.moments import MAX_FEATURES
from gramian._core.schema import Column, Schema
from gramian._core.terms import count_terms

MAX_DEGREE = 1_000
#: For ``polynomial_features``. A fit takes ``MAX_FEATURES`` terms, as moments do.
MAX_TERMS = 100_000
#: For an expansion that is held whole: 4 GB in float64.
MAX_VALUES = 500_000_000


def open_basis(
    data: Data, degree: Any, interaction_only: bool = False, max_terms: int = MAX_FEATURES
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
        columns = [column for column in data.schema.columns if column.features]
        groups = tuple(numeric if c.levels is None else len(c.features) for c in columns)
    count = count_terms(groups, degree)
    if count > max_terms:
        raise ValueError(
            f"degree {degree} in {width:,} features gives {_count(count)} terms and the limit is "
            f"{max_terms:,}: lower the degree or use fewer features"
        )
    centre, scale = np.zeros(width, data.dtype), np.ones(width, data.dtype)
    basis = Basis(centre=centre, scale=scale, degree=degree, groups=groups, chebyshev=False)
    if not data.host:
        check_values(data, basis)
    return basis


def check_values(data: Data, basis: Basis) -> None:
    """For an expansion that is held whole, as that of JAX arrays always is."""
    n_rows, n_terms = data.rows.n_rows or 0, len(basis.terms)
    if n_rows * n_terms > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of {n_terms:,} terms are {n_rows * n_terms:,} values and the limit "
            f"is {MAX_VALUES:,}: lower the degree, or give NumPy rows to gm.polyfit, which "
            "expands them a block at a time"
        )


def expanded(data: Data, basis: Basis) -> Data:
    """The data with the basis's columns, named after the monomials, in place of X."""
    schema = Schema(tuple(map(Column, basis.names(data.schema))))
    return dataclasses.replace(data, rows=basis.expanded(data.rows), schema=schema)


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**24 else f"about 10^{math.log10(number):.0f}"
