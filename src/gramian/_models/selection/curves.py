"""Learning curves, of the exact solvers or of any model."""

import numpy as np

from gramian._core.backend import xp
from gramian._core.limits import MAX_FOLDS
from gramian._core.loss import Squared
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._models.glm.options import FamilyOptions
from gramian._models.options.candidates import parse_candidates
from gramian._models.options.models import parse_model
from gramian._models.options.penalty import FitOptions
from gramian._models.options.types import Data, Integer, Number
from gramian._models.selection.functions import Model, ModelEstimator, parse_folded_sample, scorer
from gramian._models.selection.grids import parse_folded
from gramian._models.selection.metrics import MetricOption, parse_metric
from gramian._models.selection.penalties import glm_estimators
from gramian._models.selection.search import check_defined
from gramian._results.selection import LearningCurve
from gramian._selection.choice import pooled
from gramian._selection.curves import Bands, fewest_trained, learning_scores
from gramian._selection.estimators import PathEstimator
from gramian._selection.folds import FoldOptions, Folds, check_refits, counting
from gramian._selection.metrics import Metric
from gramian._selection.samples import Sample, SampleSplits, cut_by
from gramian._selection.validate import Scores, validate
from gramian._solvers.ols.routes import features


def exact_curve(
    sample: Sample,
    sizes: Data,
    settings: tuple[Number, Number, Integer | None],
    likelihood: FamilyOptions,
    options: FitOptions,
    folds: FoldOptions,
    given: MetricOption,
) -> LearningCurve:
    """Of least squares or a family, at one penalty, mix and degree."""
    lam, ratio = (
        checks.numbers("lam", settings[0], at_least=0),
        checks.numbers("l1_ratio", settings[1]),
    )
    degree = None if settings[2] is None else checks.integer("degree", settings[2], 1)
    family = likelihood.unless_plain(sample.offset)
    data, plan = parse_folded(sample, family, options.fit_intercept, folds)
    metric = parse_metric(given, [family or Squared()], data)
    candidates = parse_candidates(data, lam, ratio, degree, options)
    rows = features(data.rows, candidates.basis)
    bands = _bands(data, plan, folds.seed, sizes, 2 * (rows.n_features + 1))
    with narrow_blas(rows, rows.n_features):
        if family is None:
            own = PathEstimator(spec=candidates.specs[0])
            scores = learning_scores(
                own, data.rows, bands, metric, candidates.basis, candidates.stable
            )
        else:
            (estimator,) = glm_estimators(data, family, candidates, options)
            scores = learning_scores(estimator, data.rows, bands, metric)
    return _curve(data, bands, metric, scores)


def model_curve(
    model: Model, sample: Sample, sizes: Data, folds: FoldOptions, given: MetricOption
) -> LearningCurve:
    folded = parse_folded_sample(sample, [estimator := ModelEstimator(model)], folds)
    fit = parse_model(folded.fits[0])[0]
    metric = parse_metric(given, [fit._loss], folded.data)
    # A model may cut its rows into ten folds of its own.
    bands = _bands(folded.data, folded.folds, folds.seed, sizes, max(2 * (len(fit.coef) + 1), 20))
    steps = bands.splits.each()
    keys = [(fold, step) for fold in folded.folds.splits.each() for step in steps]
    splits = SampleSplits(lambda key: cut_by(folded.sample, bands.of(key[0]), key[1]), keys)
    scores = validate(estimator, splits, scorer(metric), train=True)
    estimator.warn()
    return _curve(folded.data, bands, metric, scores)


def _curve(data: Dataset, bands: Bands, metric: Metric, scores: Scores) -> LearningCurve:
    assert scores.train is not None
    flat = scores.errors, scores.weights, scores.status, scores.train
    errors, weights, status, seen = (values.reshape(-1, len(bands.sizes)) for values in flat)
    check_defined(metric, weights := weights.min(1))
    (mean, stderr), (train, train_stderr) = pooled(errors, weights), pooled(seen, weights)
    curve = LearningCurve(
        sizes=xp.asarray(bands.sizes),
        mean=mean,
        stderr=stderr,
        train=train,
        train_stderr=train_stderr,
        errors=errors,
        status=status.max(0),
        _measure=metric.label,
        _maximize=metric.maximize,
    )
    return data.deliver(curve)


def _bands(data: Dataset, folds: Folds, seed: Integer, sizes: Data, fewest: int) -> Bands:
    """Least squares is wild on ``fewest`` rows or under, as many as twice its coefficients."""
    if (counts := counting(data.rows)) is None:
        raise TypeError("learning_curve needs the rows in memory: pass a sample of them")
    check_refits(folds)
    order = np.flatnonzero(counts)
    order = order[::-1] if folds.forward else np.random.default_rng(int(seed)).permutation(order)
    return Bands(folds, order, _sizes(sizes, fewest_trained(folds, order), fewest))


def _sizes(given: Data, most: int, fewest: int) -> np.ndarray:
    if given is None:
        first = max(min(fewest, most // 2), 1)
        return np.unique(np.geomspace(first, most, 10).round().astype(int))
    listed = np.asarray(given, object)
    if listed.ndim != 1 or len(listed) == 0:
        raise ValueError("sizes must be a list of row counts, and not empty")
    if len(listed) > MAX_FOLDS:
        raise ValueError(f"sizes has {len(listed):,} values and the limit is {MAX_FOLDS:,}")
    sizes = np.array([checks.integer("each of sizes", size, at_least=1) for size in listed])
    if (np.diff(sizes) <= 0).any():
        raise ValueError(f"sizes must rise, but they are {sizes.tolist()!r:.60}")
    if sizes[-1] > most:
        raise ValueError(
            f"sizes reach {sizes[-1]:,}, but one fold leaves only {most:,} rows to train on: "
            "lower them"
        )
    return sizes
