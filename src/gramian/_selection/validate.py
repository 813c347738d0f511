"""Fit on one set of rows and score on another, for every split and candidate."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.status import Status
from gramian._core.summary import intercept_of
from gramian._selection.family import Family, Fitted, fit
from gramian._selection.score import Model, score
from gramian._selection.splits import Split, Splits
from gramian._solvers.penalized.lasso import Solution


class Trial(NamedTuple):
    """A family's held-out ``errors`` (K, L), and the ``weights`` (K,) of the held-out sets.

    ``status`` (L,) is the worst over the splits. The rest is about the fit to all the rows:
    ``train`` (L,) is its MSE there, and ``error`` is as in ``Fitted``.
    """

    lams: Array
    errors: Array
    weights: Array
    status: Array
    train: Array
    solution: Solution
    intercept: Array
    error: Array | None


class Point(NamedTuple):
    """For each split: the MSE on its test and training rows, the test weight and the status."""

    test: Array
    train: Array
    weight: Array
    status: Array


def validate(splits: Splits, family: Family) -> Trial:
    full = fit(splits.whole, family)
    family = dataclasses.replace(family, lams=full.lams)

    def judge(split: Split) -> tuple[Array, Array, Array]:
        split, found = _fit(split, family, full)
        return *score(split.test, model_of(found, family)), found.solution.status

    errors, weights, status = splits.each(judge)
    return trial_of(splits, family, full, errors, weights, status.max(0))


def learn(splits: Splits, family: Family) -> Point:
    """For a family of one candidate."""

    def judge(split: Split) -> Point:
        split, found = _fit(split, family, None)
        (train, _), (test, weight) = (score(rows, model_of(found, family)) for rows in split[:2])
        return Point(test, train, weight, found.solution.status)

    test, train, weight, status = splits.each(judge)
    return Point(test[:, 0], train[:, 0], weight, status[:, 0])


def trial_of(
    splits: Splits, family: Family, full: Fitted, errors: Array, weights: Array, status: Array
) -> Trial:
    xp: Any = np if splits.host else jnp
    train = score(splits.whole, model_of(full, family))[0]
    lams, solution, centre, _, error = jax.tree.map(xp.asarray, full)
    if solution.df is None:
        solution = solution._replace(df=xp.full_like(solution.gap, np.nan))
    intercept = intercept_of(centre, solution.coef) * family.fit_intercept
    status = xp.maximum(xp.asarray(status), solution.status)
    return Trial(lams, errors, weights, status, train, solution, intercept, error)


def model_of(found: Fitted, family: Family) -> Model:
    return found.solution.coef, found.centre if family.fit_intercept else None


def _fit(split: Split, family: Family, full: Fitted | None) -> tuple[Split, Fitted]:
    found = fit(split.train, family, None if full is None else full.solution.coef)
    if split.rebased is None or found.rank is None:
        return split, found
    # A basis that is shared changes no fit, unless the training rows leave the fit open or span
    # so little of its range that digits go.
    settled = split.train.n_features if full is None or full.rank is None else int(full.rank)
    open_, status = int(found.rank) < settled, np.asarray(found.solution.status)[0]
    if (open_ or status >= Status.ILL_CONDITIONED) and (own := split.rebased(open_)):
        return own, fit(own.train, family)
    return split, found
