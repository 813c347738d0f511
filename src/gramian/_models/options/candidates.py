"""A grid of degrees, mixes and penalties, checked."""

import dataclasses
from collections.abc import Iterable
from typing import Unpack

import numpy as np

from gramian._core.backend import backend
from gramian._core.record import Values
from gramian._data.checks import Range, integer, is_zero, numbers
from gramian._data.dataset import Dataset
from gramian._models.options.penalty import FitOptions, parse_penalty
from gramian._models.options.polynomial import expanded, parse_basis, stable_basis
from gramian._models.options.types import Integer, Numbers
from gramian._selection.degrees import Candidates
from gramian._solvers.path import PathSpec

Degrees = Iterable[Integer] | Integer | None


def parse_candidates(
    data: Dataset,
    given_lams: Numbers | None,
    given_ratios: Numbers | None,
    given_degrees: Degrees,
    options: FitOptions,
) -> Candidates:
    """Degrees alone are unpenalised; otherwise the defaults are those of ``path``."""
    degrees = None if given_degrees is None else _degrees(given_degrees)
    if given_lams is None and given_ratios is None and degrees is not None:
        given_lams = 0.0
    lams = None if given_lams is None else _axis("lams", given_lams)
    ratios = _axis("l1_ratio", 1.0 if given_ratios is None else given_ratios, at_most=1)
    unpenalised = lams is not None and is_zero(lams)
    basis = None if degrees is None else parse_basis(data, int(degrees.max()))
    terms = data if basis is None else expanded(data, basis)

    def spec(ratio: Values) -> PathSpec:
        own = options.spec(terms, None if lams is None else lams.reshape(-1), ratio)
        if not unpenalised or own.iterative:
            return own
        solver = "ols" if lams is not None and lams.size == 1 and backend.host else "ridge"
        return own._replace(penalty=parse_penalty(terms, 0, False, None), solver=solver)

    specs = [spec(ratio) for ratio in ratios.reshape(-1)]
    found = Candidates(specs, basis, degrees, ratios, lams, unpenalised)
    # Ridge on the host scores many responses without every candidate's coefficients.
    spectral = backend.host and basis is None and not ratios.ndim and specs[0].solver == "ridge"
    found.check_size(
        terms.rows.n_features * (1 if spectral else data.rows.n_responses), "coefficients"
    )
    if basis is not None and found.stable:
        return dataclasses.replace(found, basis=stable_basis(data, basis, specs[0].fit_intercept))
    return found


def _axis(name: str, given: object, **bounds: Unpack[Range]) -> Values:
    values = numbers(name, given, ndim=(0, 1), **bounds | {"at_least": 0})
    if values.size == 0:
        raise ValueError(f"the grid is empty: {name} has no values")
    return values


def _degrees(given: Iterable[Integer] | Integer) -> np.ndarray:
    if not (isinstance(given, Iterable) and getattr(given, "ndim", True)):
        return np.array(integer("degrees", given, at_least=1))
    if not (degrees := [integer("each of degrees", degree, at_least=1) for degree in given]):
        raise ValueError("the grid is empty: degrees has no values")
    return np.array(degrees)
