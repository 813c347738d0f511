"""Conformal intervals for any regression model, from its errors on held-out rows."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.record import drop_response_axis
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.dataset import export
from gramian._data.host import HostRows
from gramian._data.parse import parse_data
from gramian._models.glm.options import FamilyOptions, glm_spec
from gramian._models.options.models import parse_model
from gramian._models.options.penalty import FitOptions
from gramian._models.scoring import metrics_of, sums_of
from gramian._models.selection.functions import (
    Model,
    ModelEstimator,
    held_out_rows,
    parse_folded_sample,
)
from gramian._results.calibration import Calibration, ramps
from gramian._results.fit import Fit
from gramian._results.glm_responses import check_one_response
from gramian._results.metrics import Metrics
from gramian._selection.estimators import GLMEstimator, LinearFits
from gramian._selection.folds import FoldOptions
from gramian._selection.host_splits import make_splits
from gramian._selection.metrics import Deviance
from gramian._selection.samples import Sample
from gramian._selection.validate import Score, validate
from gramian._solvers.glm.routes import GLMSolution
from gramian._solvers.metrics import ErrorSums, Outcomes

#: The held-out rows that the intervals rest on, and their errors' quantiles that are kept.
_MOST_ROWS, _MOST_SCORES = 20_000, 2_000
#: The width varies from so many rows on, and with X only up to so many features.
_SPREAD_ROWS, _SPREAD_FEATURES = 30, 500
#: The penalties that the model of the errors' size is tried at. The first leaves it constant.
_LAMS = np.array([1e4, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01])
#: The size of an error mostly follows the prediction, whose effect is therefore penalised less.
_RAMP_FACTOR = 0.01
#: The quantiles of the width that no row's goes beyond.
_RANGE = [0.002, 0.998]


class HeldOut(NamedTuple):
    """Rows as the final fit encodes them, with predictions and errors by fits that lacked them."""

    X: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    w: np.ndarray


def conformal_fit(model: Model | Fit, sample: Sample, folds: FoldOptions) -> Fit:
    if not backend.host:
        raise TypeError("conformal ranks the errors on the host: pass NumPy data or a frame")
    if isinstance(model, Fit):
        _check_regression(fit := model)
        return _calibrated(fit, _held_out(fit, fit, sample, _MOST_ROWS), folds)
    fit = ModelEstimator(model)(sample.without(folds.columns))
    _check_regression(fit)
    return cross_scored(model, fit, sample, folds, intervals=True)[1]


def cross_scored(
    model: Model, fit: Fit, sample: Sample, folds: FoldOptions, intervals: bool
) -> tuple[Metrics, Fit]:
    """The measures of all held-out predictions together, and the ``fit`` of the model to all the
    rows, with ``intervals`` if those are wanted."""
    folded = parse_folded_sample(sample, [estimator := ModelEstimator(model)], folds)
    sums: list[ErrorSums] = []
    parts: list[HeldOut] = []

    def collect(own: Fit, rows: Sample) -> Score:
        if own.status >= Status.DIVERGED:
            raise ValueError(f"the fit without fold {len(sums) + 1} is {Status(own.status).name}")
        sums.append(sums_of(parse_model(own)[0], held_out_rows(own, rows)))
        if intervals:
            parts.append(_held_out(own, fit, rows, _MOST_ROWS // folded.folds.parts))
        return Score(sums[-1].mean("mse"), sums[-1].variation.weight)

    validate(estimator, folded.splits, collect)
    estimator.warn()
    found = metrics_of(parse_model(fit)[0], functools.reduce(ErrorSums._merge, sums))
    if intervals:
        fit = _calibrated(fit, HeldOut(*map(np.concatenate, zip(*parts, strict=True))), folds)
    return folded.data.deliver(found), fit


def _check_regression(fit: Fit) -> None:
    check_one_response(fit, "conformal")
    if np.ndim(fit.status):
        raise ValueError("conformal takes one fit, and this is a grid of them: pick one")
    if isinstance(fit._loss, Family) and fit._loss.classifies:
        raise TypeError("conformal gives intervals for amounts, and this model predicts classes")
    if fit.status >= Status.DIVERGED:
        raise ValueError(f"the fit is {Status(fit.status).name}, so its predictions mean nothing")


def _held_out(own: Fit, final: Fit, sample: Sample, most: int) -> HeldOut:
    """At ``most`` so many of the rows, drawn evenly."""
    model = parse_model(own)[0]

    def per_row(block: Block) -> tuple[Array, ...]:
        at = Outcomes.of(model, block)
        return at.mean, at.y - at.mean, at.w

    mean, error, w = map(np.asarray, held_out_rows(own, sample).rows.map(per_row))
    kept = np.flatnonzero(w > 0)
    kept = np.sort(np.random.default_rng(0).permutation(kept)[: max(most, 1)])
    rows, start, columns = held_out_rows(final, sample).rows, 0, []
    assert isinstance(rows, HostRows)
    width = rows.n_features * (rows.n_features <= _SPREAD_FEATURES)
    for block in rows.pieces(rows.block_size) if width else ():
        columns.append(block.X[kept[(kept >= start) & (kept < start + len(block.w))] - start])
        start += len(block.w)
    X = np.concatenate(columns) if width else np.empty((len(kept), 0))
    return HeldOut(X, mean[kept], error[kept], w[kept])


def _calibrated(fit: Fit, held: HeldOut, folds: FoldOptions) -> Fit:
    each = [
        _calibration(held.X, mean, np.abs(error), held.w, int(folds.seed))
        for mean, error in zip(held.mean.T, held.error.T, strict=True)
    ]
    found = jax.tree.map(lambda *leaves: np.stack(leaves, -1), *each)
    unused = parse_model(fit)[0]._n_inputs - held.X.shape[1]
    found = found._replace(slopes=np.pad(found.slopes, ((0, unused), (0, 0))))
    return fit._replace(_calibration=export(drop_response_axis(found) if fit._vector else found))


def _calibration(
    X: np.ndarray, mean: np.ndarray, size: np.ndarray, w: np.ndarray, seed: int
) -> Calibration:
    """For one response."""
    knots = np.quantile(mean, np.linspace(0.01, 0.99, np.clip(len(w) // 80, 2, 9)))
    Z = np.column_stack(
        [np.asarray(ramps(xp.asarray(mean[:, None]), xp.asarray(knots[:, None])))[..., 0], X]
    )
    slopes, level, unseen = np.zeros(Z.shape[1]), np.zeros(()), np.zeros(len(w))
    if len(w) >= _SPREAD_ROWS and size.any():
        slopes, level, unseen = _log_spread(Z, size, w, len(knots) - 1, seed)
    ends = np.quantile(Z @ slopes + level, _RANGE)
    scores = size / np.exp(np.clip(unseen, *ends))
    # A new row counts as one more, of average weight, that may lie above all of these.
    order = np.argsort(scores)
    covers = w[order].cumsum() / (w.sum() + w.mean())
    kept = np.linspace(0, len(w) - 1, min(len(w), _MOST_SCORES)).round().astype(int)
    return Calibration(
        knots=knots,
        slopes=slopes,
        level=level,
        limits=ends,
        scores=scores[order][kept],
        covers=covers[kept],
    )


def _log_spread(
    Z: np.ndarray, size: np.ndarray, w: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slopes and the level of log σ, and its value for each row by a fit that lacked the row.

    It is a gamma regression of the errors' square roots, which a few huge errors cannot steer.
    """
    root = np.sqrt(size) + 1e-3 * np.sqrt(size).mean()
    root = np.minimum(root, np.quantile(root, 0.995))
    data = parse_data(Z, root, w)
    factor = np.where(np.arange(Z.shape[1]) < count, _RAMP_FACTOR, 1.0)
    family, options = FamilyOptions("gamma").family(), FitOptions(True, True, factor, 1e-4)
    estimator = GLMEstimator(spec=glm_spec(data, family, _LAMS, 0, options))
    folds, etas = FoldOptions(5, seed=seed).of(Z, data.rows), []

    def collect(fits: LinearFits[GLMSolution], rows: Rows) -> Score:
        etas.append(rows.map(lambda block: Outcomes.of(fits, block).eta[..., 0].T))
        return Deviance()(fits, rows)

    status = validate(estimator, make_splits(data.rows, folds, needs="rows"), collect).status
    unseen = np.empty((len(w), len(_LAMS)))
    unseen[np.argsort(folds.ids, kind="stable")] = np.concatenate(etas)
    # They are scored as they will be used: kept within the range that most rows have.
    unseen = np.clip(unseen, *np.quantile(unseen, _RANGE, axis=0))
    deviance = w @ family.value(xp.asarray(unseen), xp.asarray(root[:, None]))
    best = xp.where(status.max(0) < Status.NOT_CONVERGED, deviance, xp.inf).argmin()
    coef, level = estimator.at(xp.asarray(_LAMS[best, None])).fit(data.rows, None).params
    return 2 * coef[0, :, 0], 2 * level[0, 0], 2 * unseen[:, best]
