"""Several models on the same folds."""

from collections.abc import Mapping

import jax
import numpy as np

from gramian._core.backend import backend, xp
from gramian._core.status import Status
from gramian._data.dataset import export
from gramian._data.messages import show
from gramian._data.warn import warn
from gramian._models.options.models import parse_model
from gramian._models.selection.functions import Model, ModelEstimator, parse_folded_sample, scorer
from gramian._models.selection.metrics import MetricOption, parse_metric
from gramian._models.selection.search import check_defined
from gramian._results.comparison import Comparison
from gramian._selection.choice import pooled
from gramian._selection.folds import FoldOptions
from gramian._selection.samples import Sample
from gramian._selection.validate import validate


def comparison(
    models: Mapping[str, Model], sample: Sample, folds: FoldOptions, given: MetricOption
) -> Comparison:
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dict of functions by name, such as {"ols": gm.ols}')
    names = tuple(map(str, models))
    estimators = [ModelEstimator(m, f"the model {show(str(name))}") for name, m in models.items()]
    folded = parse_folded_sample(sample, estimators, folds)
    metric = parse_metric(given, [parse_model(fit)[0]._loss for fit in folded.fits], folded.data)
    each = [validate(estimator, folded.splits, scorer(metric)) for estimator in estimators]
    errors, weights, status, _ = jax.tree.map(lambda *leaves: xp.stack(leaves, 1), *each)
    weights, status = weights.min(1), status.max(0).astype(np.int32)
    check_defined(metric, weights)
    mean = pooled(errors, weights)[0]
    usable = (status < Status.DIVERGED) & xp.isfinite(mean)
    best = xp.where(usable, -mean if metric.maximize else mean, xp.inf).argmin()
    difference, stderr = pooled(errors - errors[:, best][:, None], weights)
    for estimator in estimators:
        estimator.warn()
    if backend.host and not usable.any():
        warn("Every model failed on some fold, so there is no best one.")
    result = Comparison(
        names=names,
        metric=metric.label,
        mean=mean,
        difference=difference,
        stderr=stderr,
        errors=errors,
        status=status,
        fold_ids=folded.folds.held_out(folded.data.rows),
        _best=xp.where(usable.any(), best, -1),
    )
    return export(result)
