"""Fit on one set of rows and score on another, for every split and candidate."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import xp
from gramian._core.status import Status
from gramian._core.summary import intercept_of
from gramian._selection.nested import fit_degree
from gramian._selection.score import Models, score
from gramian._selection.splits import Splits, TrainTest
from gramian._solvers.path import PathFit, PathSpec
from gramian._solvers.penalized.lasso import PathSolution


class Trial(NamedTuple):
    """A path's held-out ``errors`` (K, L), and the ``weights`` (K,) of the held-out sets.

    ``status`` (L,) is the worst over the splits. The rest is about the fit to all the rows:
    ``train`` (L,) is its MSE there.
    """

    lams: Array
    errors: Array
    weights: Array
    status: Array
    train: Array
    solution: PathSolution
    intercept: Array


class CurvePoint(NamedTuple):
    """For each split: the MSE on its test and training rows, the test weight and the status."""

    test: Array
    train: Array
    weight: Array
    status: Array


def validate(splits: Splits, spec: PathSpec, active: Array | None) -> Trial:
    full = fit_degree(splits.whole, spec, active)
    spec = spec._replace(lams=full.lams)

    def judge(pair: TrainTest) -> tuple[Array, Array, Array]:
        pair, found = _fit(pair, spec, active, full)
        return *score(pair.test, models_of(found, spec)), found.solution.status

    errors, weights, status = splits.each(judge)
    return trial_of(splits, spec, full, errors, weights, status.max(0))


def learn(splits: Splits, spec: PathSpec) -> CurvePoint:
    """For a path of one candidate."""

    def judge(pair: TrainTest) -> CurvePoint:
        pair, found = _fit(pair, spec, None, None)
        (train, _), (test, weight) = (score(rows, models_of(found, spec)) for rows in pair[:2])
        return CurvePoint(test[0], train[0], weight, found.solution.status[0])

    return splits.each(judge)


def trial_of(
    splits: Splits, spec: PathSpec, full: PathFit, errors: Array, weights: Array, status: Array
) -> Trial:
    train, solution = score(splits.whole, models_of(full, spec))[0], full.solution
    if solution.df is None:
        solution = solution._replace(df=xp.full_like(solution.gap, xp.nan))
    intercept = intercept_of(full.centre, solution.coef, spec.fit_intercept)
    status = xp.maximum(status, solution.status)
    return Trial(full.lams, errors, weights, status, train, solution, intercept)


def models_of(found: PathFit, spec: PathSpec) -> Models:
    return found.solution.coef, found.centre if spec.fit_intercept else None


def _fit(
    pair: TrainTest, spec: PathSpec, active: Array | None, full: PathFit | None
) -> tuple[TrainTest, PathFit]:
    found = fit_degree(pair.train, spec, active, None if full is None else full.solution.coef)
    if pair.rebased is None or found.rank is None:
        return pair, found
    # A basis that is shared changes no fit, unless the training rows leave the fit open or span
    # so little of its range that digits go.
    settled = pair.train.n_features if full is None or full.rank is None else int(full.rank)
    open_, status = int(found.rank) < settled, found.solution.status[0]
    if (open_ or status >= Status.ILL_CONDITIONED) and (own := pair.rebased(open_)):
        return own, fit_degree(own.train, spec, active)
    return pair, found
