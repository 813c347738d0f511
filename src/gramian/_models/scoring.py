"""A model's measures on rows that come with their y."""

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.family import Family
from gramian._core.loss import Pinball
from gramian._core.model import Params, summary_mse
from gramian._core.record import drop_response_axis
from gramian._core.rows import SummaryRows
from gramian._data.dataset import Dataset
from gramian._data.parse import check_columns, parse_data
from gramian._models.glm.options import check_labels, check_offset, parse_glm_rows
from gramian._models.glm.responses import response_of
from gramian._models.options.models import (
    check_responses,
    parse_model,
    parse_scored_model,
    schema_of,
    width_of,
)
from gramian._models.options.types import Data
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._results.glm_responses import SeparateResponses
from gramian._results.metrics import Metrics
from gramian._solvers.metrics import ErrorSums, error_sums, explained


def parse_observed(
    model: Params | Fit,
    X: Data,
    y: Data,
    weights: Data = None,
    offset: Data = None,
    *,
    lenient: bool = False,
) -> Dataset:
    """Rows to compare with a model's predictions. Labels are numbered as the model's are.

    If ``lenient``, they may hold a level or a class that the model has not seen.
    """
    if not isinstance(X, Dataset):
        check_offset(model, offset)
    schema = schema_of(model)
    if not isinstance(model, Linked):
        data = parse_data(
            X,
            y,
            weights,
            schema,
            width=width_of(model),
            offset=offset,
            keeps_offset=True,
            lenient=lenient,
        )
        parse_scored_model(data, model)
        return data
    several = isinstance(model, SeparateResponses)
    data = parse_glm_rows(
        X,
        y,
        weights,
        offset,
        model._family,
        True,
        schema,
        model.classes,
        lenient=lenient,
        several=several,
    )
    fit = parse_model(model)[0]
    if several:
        check_responses(data.rows.n_responses, fit)
    check_columns(data, fit._n_inputs)
    check_labels(data, model.classes, fit.intercept.shape[-1])
    return data


def measures(model: Params | Fit, data: Dataset) -> Metrics:
    fit = parse_model(model)[0]
    if isinstance(model, SeparateResponses):
        return data.deliver(_for_each(fit, data))
    if not isinstance(data.rows, SummaryRows):
        return data.deliver(metrics_of(fit, sums_of(fit, data)))
    if fit._n_inputs != fit.coef.shape[-2]:
        raise TypeError("a polynomial needs the rows: pass X and y, not moments")
    return data.deliver(data.run(_from_summary, fit))


def _for_each(fit: Fit, data: Dataset) -> Metrics:
    """Every measure with a last axis of responses, each of which is a model of its own."""

    def one(index: Array) -> Metrics:
        own = jax.tree.map(lambda a: a[..., index, None] if a.ndim else a, fit)
        own = own._replace(_family=jax.tree.map(xp.squeeze, own._family))
        found = drop_response_axis(metrics_of(own, sums_of(own, response_of(data, index))))
        return found._replace(confusion=None)

    stack = backend.map(one, xp.arange(data.rows.n_responses))
    return stack._replace(count=stack.count[0])


def sums_of(fit: Fit, data: Dataset) -> ErrorSums:
    """For a fit that has its response axis."""
    loss = fit._loss
    classes = isinstance(loss, Family) and loss.classifies
    own = ("own",) * isinstance(loss, Family | Pinball) + ("log_loss", "brier") * classes
    return data.run(error_sums, fit, names=("mae", *own), classes=classes)


def metrics_of(fit: Fit, sums: ErrorSums) -> Metrics:
    found = Metrics(
        r2=sums.r2,
        rmse=xp.sqrt(sums.mean("mse")),
        mae=sums.mean("mae"),
        count=sums.variation.count,
        pinball=sums.mean("own") if isinstance(fit._loss, Pinball) else None,
        deviance=xp.maximum(sums.mean("own").sum(-1), 0) if isinstance(fit._loss, Family) else None,
        _grid_ndim=np.ndim(fit.status),
    )
    if sums.confusion is None:
        return found
    shares = sums.confusion / sums.variation.weight + 0 * found.deviance[..., None, None]
    return found._replace(
        accuracy=xp.trace(shares, axis1=-2, axis2=-1),
        baseline_accuracy=shares.sum(-1).max(-1),
        log_loss=sums.mean("log_loss").sum(-1),
        brier=sums.mean("brier").sum(-1),
        auc=sums.auc,
        confusion=sums.confusion,
    )


def _from_summary(rows: SummaryRows, fit: Fit) -> Metrics:
    m, mse = rows.moments(), summary_mse(fit.params, rows.summary)
    r2, ndim = explained(mse, m.yy / m.weight), np.ndim(fit.status)
    return Metrics(r2=r2, rmse=xp.sqrt(mse), mae=None, count=m.count, _grid_ndim=ndim)
