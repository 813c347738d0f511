"""Training and held-out error against the number of training rows."""

from typing import Any

import numpy as np

from gramian._api.validation_glm import measure_name, parse_metric, parse_specs, strata_of
from gramian._core.backend import xp
from gramian._core.family import FamilyName
from gramian._core.limits import MAX_FOLDS
from gramian._data import checks
from gramian._data.checks import numbers
from gramian._data.parse import shifted
from gramian._data.threads import narrow_blas
from gramian._models.entry import entry_point
from gramian._models.glm.options import FamilyOptions
from gramian._models.options.candidates import parse_candidates
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number
from gramian._results.selection import LearningCurve
from gramian._selection.choice import pooled
from gramian._selection.curves import Learner, fewest_trained, learning_points
from gramian._selection.folds import check_refits, counting, parse_folds
from gramian._selection.glm import Metric, learn_glm
from gramian._selection.validate import learn
from gramian._solvers.ols.routes import features


@entry_point
def learning_curve(
    X: Data,
    y: Data = None,
    sizes: Data = None,
    *,
    lam: Number = 0.0,
    l1_ratio: Number = 0.0,
    degree: Integer | None = None,
    folds: Data = 10,
    groups: Data = None,
    forward: bool = False,
    seed: Integer = 0,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
    family: FamilyName = "gaussian",
    offset: Data = None,
    power: Number = 1.5,
    theta: Number | None = None,
    metric: Metric | None = None,
) -> LearningCurve:
    """The MSE of one model on its training rows and on held-out ones, as the former grow.

    The model is least squares; ridge with ``lam``; the elastic net with ``l1_ratio`` too; and
    polynomial with ``degree``. The folds, ``family``, ``metric`` and the other options are those
    of ``cross_validate``. The rows must be in memory.

    ``sizes`` (S,) are rising numbers of rows; by default ten, up to all that every fold leaves.
    Each training set holds the smaller ones. They are drawn by ``seed``, or with ``forward`` are
    the latest rows.

    >>> x = np.linspace(-2, 2, 60)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> curve = gm.learning_curve(x, y, [6, 18, 54], degree=3)
    >>> print(curve.train[0] < curve.train[-1] < curve.mean[-1] < curve.mean[0])
    True
    """
    y, sizes = shifted(X, y, sizes)
    likelihood = FamilyOptions(family, power, theta)
    data, linked = likelihood.open(X, y, weights, offset, fit_intercept, metric)
    if (counts := counting(data)) is None:
        raise TypeError("learning_curve needs the rows in memory: pass a sample of them")
    lam, l1_ratio = numbers("lam", lam, at_least=0), numbers("l1_ratio", l1_ratio)
    degree = None if degree is None else checks.integer("degree", degree, 1)
    plan = parse_folds(data, folds, groups, forward, seed, strata_of(data, linked))
    check_refits(plan)
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    candidates = parse_candidates(data, lam, l1_ratio, degree, options)

    order = np.flatnonzero(counts)
    order = order[::-1] if forward else np.random.default_rng(int(seed)).permutation(order)
    rows = features(data.rows, candidates.basis)
    sizes = _sizes(sizes, fewest_trained(plan, order), rows.n_features)
    with narrow_blas(rows, rows.n_features):
        if linked:
            (spec,) = parse_specs(data, linked, candidates, options)
            learner = Learner(learn_glm, spec, {"metric": parse_metric(metric, linked)}, True)
        else:
            learner = Learner(learn, candidates.specs[0], {}, False)
        points = learning_points(data.rows, candidates, learner, plan, order, sizes)
    mean, stderr = pooled(points.test, points.weight[:, 0])
    train, train_stderr = pooled(points.train, points.weight[:, 0])
    curve = LearningCurve(
        sizes=xp.asarray(sizes),
        mean=mean,
        stderr=stderr,
        train=train,
        train_stderr=train_stderr,
        errors=points.test,
        status=points.status.max(0),
    )
    if linked:
        curve = curve._replace(_measure=measure_name(parse_metric(metric, linked)))
    return data.deliver(curve)


def _sizes(given: Any, most: int, width: int) -> np.ndarray:
    if given is None:
        # Least squares is wild where the rows are about as many as the coefficients.
        first = max(min(2 * (width + 1), most // 2), 1)
        return np.unique(np.geomspace(first, most, 10).round().astype(int))
    if np.ndim(given) != 1 or len(given) == 0:
        raise ValueError("sizes must be a list of row counts, and not empty")
    if len(given) > MAX_FOLDS:
        raise ValueError(f"sizes has {len(given):,} values and the limit is {MAX_FOLDS:,}")
    sizes = np.array([checks.integer("each of sizes", size, at_least=1) for size in given])
    if (np.diff(sizes) <= 0).any():
        raise ValueError(f"sizes must rise, but they are {sizes.tolist()!r:.60}")
    if sizes[-1] > most:
        raise ValueError(
            f"sizes reach {sizes[-1]:,}, but one fold leaves only {most:,} rows to train on: "
            "lower them"
        )
    return sizes
