"""The options that every penalised fit takes, checked."""

from typing import Literal, NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.penalty import PenaltyOptions
from gramian._core.record import Values
from gramian._data.checks import integer, is_zero, numbers
from gramian._data.dataset import Dataset
from gramian._models.options.bounds import parse_bounds
from gramian._models.options.labels import by_feature, by_response
from gramian._models.options.types import Integer, Interval, Labelled, Number, Numbers
from gramian._solvers.path import PathSpec
from gramian._solvers.penalized.grid import N_LAMS

TOL = 1e-6
MAX_ITER = 500


class FitOptions(NamedTuple):
    """As the user gave them."""

    fit_intercept: bool
    standardize: bool
    penalty_factor: Labelled | None
    tol: Number = TOL
    max_iter: Integer = MAX_ITER
    bounds: Interval | None = None

    def spec(self, data: Dataset, lams: Array | np.ndarray | None, l1_ratio: Numbers) -> PathSpec:
        """For ``lams`` that have been checked."""
        penalty = parse_penalty(data, l1_ratio, self.standardize, self.penalty_factor, self.bounds)
        if lams is None and not data.rows.n_features:
            lams = np.zeros(N_LAMS, backend.dtype)  # every penalty gives the mean
        closed = (
            not data.rows.n_features or is_zero(l1_ratio) or (lams is not None and is_zero(lams))
        )
        quadratic: Literal["ridge", "bounded"] = "ridge" if penalty.bounds is None else "bounded"
        return PathSpec(
            lams=None if lams is None else xp.asarray(lams),
            penalty=penalty._replace(l1_ratio=numbers("l1_ratio", 0)) if closed else penalty,
            tol=numbers("tol", self.tol, at_least=0),
            max_iter=parse_max_iter(self.max_iter, at_least=1),
            solver=quadratic if closed else "lasso",
            fit_intercept=bool(self.fit_intercept),
        )


def parse_lam(data: Dataset, given: Numbers | Labelled) -> Values:
    """One penalty, or (k,) with one for each response."""
    lam, k = (
        numbers("lam", by_response("lam", given, data), ndim=(0, 1), at_least=0),
        data.rows.n_responses,
    )
    if lam.ndim and (data.vector or len(lam) != k):
        raise ValueError(
            f"lam must be a number, or one for each column of y, but it has {len(lam):,} values "
            f"and y {'is a vector' if data.vector else f'has {k:,} columns'}. For several "
            "penalties on one response, use gm.path"
        )
    return lam


def parse_max_iter(given: Integer, at_least: int = 0) -> Array:
    return xp.asarray(min(integer("max_iter", given, at_least), 2**31 - 1), np.int32)


def parse_penalty(
    data: Dataset,
    l1_ratio: Numbers,
    standardize: bool,
    factor: Labelled | None,
    bounds: Interval | None = None,
) -> PenaltyOptions:
    ratio = numbers("l1_ratio", l1_ratio, at_least=0, at_most=1)
    factors = None if factor is None else _factors(data, factor)
    return PenaltyOptions(ratio, np.asarray(bool(standardize)), factors, parse_bounds(data, bounds))


def _factors(data: Dataset, given: Labelled) -> Values:
    given = by_feature("penalty_factor", given, data, default=1)
    factor = numbers("penalty_factor", given, ndim=1, at_least=0)
    if len(factor) != data.rows.n_features:
        raise ValueError(
            f"penalty_factor has {len(factor)} values but X has {data.rows.n_features} features: "
            "give one for each"
        )
    return factor
