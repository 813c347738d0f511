"""Generalised linear models, fitted on one set of rows and scored on another."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.magnitude import nonzero
from gramian._core.model import Params, predict
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._selection.splits import Splits, TrainTest
from gramian._selection.validate import CurvePoint
from gramian._solvers.glm.passes import response
from gramian._solvers.glm.routes import GLMSolution, GLMSpec, fit_glm

MetricName = Literal["deviance", "mse", "misclassification"]
#: A function is called as scikit-learn's metrics are, on y and its predicted mean.
Metric = MetricName | Callable[..., float]


class GLMTrial(NamedTuple):
    """As a ``Trial``, with the ``full`` solution on all the rows."""

    lams: Array
    errors: Array
    weights: Array
    status: Array
    train: Array
    full: GLMSolution


def validate_glm(splits: Splits, spec: GLMSpec, *, metric: Metric) -> GLMTrial:
    full = fit_glm(splits.whole, spec)
    spec = spec._replace(path=spec.path._replace(lams=full.lams))

    def judge(pair: TrainTest) -> tuple[Array, Array, Array]:
        found = fit_glm(pair.train, spec)
        return *score_glm(pair.test, spec.family, found.params, metric), found.status

    errors, weights, status = splits.each(judge)
    train = score_glm(splits.whole, spec.family, full.params, metric)[0]
    return GLMTrial(full.lams, errors, weights, xp.maximum(status.max(0), full.status), train, full)


def learn_glm(splits: Splits, spec: GLMSpec, *, metric: Metric) -> CurvePoint:
    """For one penalty."""

    def judge(pair: TrainTest) -> CurvePoint:
        found = fit_glm(pair.train, spec)
        (train, _), (test, weight) = (
            score_glm(rows, spec.family, found.params, metric) for rows in pair[:2]
        )
        return CurvePoint(test[0], train[0], weight, found.status[0])

    return splits.each(judge)


def score_glm(rows: Rows, family: Family, models: Params, metric: Metric) -> tuple[Array, Array]:
    """Each model's score (L,), of which less is better, and the weight of the rows."""
    width = models.intercept.shape[-1]

    def fitted(block: Block) -> tuple[Array, Array]:
        y, offset = response(block, family, width)
        return y, predict(models, block.X) + offset

    @takes_sparse
    def total(block: Block) -> tuple[Array, Array]:
        y, eta = fitted(block)
        eta = xp.where(block.w[:, None] > 0, eta, 0)
        return _losses(family, eta, y, metric).sum(-1) @ block.w, block.w.sum()

    @takes_sparse
    def per_row(block: Block) -> tuple[Array, ...]:
        return block.y, family.mean(fitted(block)[1]).swapaxes(0, 1), block.w

    if not callable(metric):
        errors, weight = rows.total(total)
        return errors / nonzero(weight), weight
    y, means, w = rows.map(per_row)
    y, means = (a[w > 0, ..., 0] if a.shape[-1] == 1 else a[w > 0] for a in (y, means))
    weights = {"sample_weight": w[w > 0]} if np.ptp(w[w > 0]) else {}
    return xp.array([float(metric(y, mean, **weights)) for mean in means.swapaxes(0, 1)]), w.sum()


def _losses(family: Family, eta: Array, y: Array, metric: Metric) -> Array:
    if metric == "deviance":
        return family.value(eta, y)
    if metric == "mse":
        return (family.mean(eta) - y) ** 2
    if family.joint:
        return y * (xp.arange(eta.shape[-1]) != eta.argmax(-1)[..., None])
    return xp.where(eta > 0, 1 - y, y)
