"""Cross-validation of a family: the trials, and the winner's fit."""

from typing import Any, get_args

import jax
import numpy as np

from gramian._api.glm import fit_of
from gramian._api.options.family import glm_spec
from gramian._api.options.penalty import FitOptions
from gramian._api.validation_run import Judged
from gramian._core.backend import backend, run, xp
from gramian._core.family import Family
from gramian._core.status import Status
from gramian._data.checks import choice
from gramian._data.dataset import Dataset
from gramian._data.host import ArrayRows
from gramian._data.threads import narrow_blas
from gramian._results.glm import GLMFit
from gramian._selection.degrees import Candidates
from gramian._selection.folds import Folds, check_refits
from gramian._selection.glm import Metric, MetricName, validate_glm
from gramian._selection.host_splits import open_splits
from gramian._solvers.glm.routes import GLMSpec


def judge_family(
    data: Dataset, folds: Folds, candidates: Candidates, specs: list[GLMSpec], metric: Metric
) -> Judged:
    candidates.check_size(folds.parts, "folds")
    check_refits(folds)
    splits = open_splits(data.rows, folds, gathered=True)
    with narrow_blas(data.rows, data.rows.n_features * specs[0].width):
        trials = [run(validate_glm, splits, spec, metric=metric) for spec in specs]
    lams, errors, status, train = (
        candidates.joined([getattr(trial, name) for trial in trials])
        for name in ("lams", "errors", "status", "train")
    )
    fields = candidates.settings(lams) | {"errors": errors, "status": status, "train": train}

    def refit(best: Any) -> GLMFit:
        which, place = divmod(best, len(trials[0].lams))
        full = jax.tree.map(lambda *leaves: xp.stack(leaves)[which], *(t.full for t in trials))
        ratio = xp.stack([xp.asarray(spec.path.penalty.l1_ratio) for spec in specs])[which]
        return fit_of(data, specs[0], full, place)._replace(l1_ratio=ratio)

    return Judged(fields, trials[0].weights, Status.NOT_CONVERGED, refit)


def open_specs(
    data: Dataset, family: Family, candidates: Candidates, options: FitOptions
) -> list[GLMSpec]:
    if candidates.degrees is not None:
        raise TypeError(
            "degrees cannot be combined with a family: pass gm.polynomial_features as X"
        )
    lams = None if candidates.lams is None else candidates.lams.reshape(-1)
    ratios = candidates.ratios.reshape(-1)
    return [glm_spec(data, family, lams, ratio, options) for ratio in ratios]


def open_metric(metric: Metric | None, family: Family) -> Metric:
    if callable(metric):
        if not backend.host:
            raise TypeError("your own metric is called on NumPy arrays: pass NumPy data, or a name")
        return metric
    metric = "deviance" if metric is None else metric
    choice("metric", metric, get_args(MetricName))
    if metric == "misclassification" and not family.classifies:
        raise ValueError(f"misclassification is for classes, not for the {family.name} family")
    return metric


def strata_of(data: Dataset, family: Family | None) -> np.ndarray | None:
    """Each row's class, where y is one of labels in memory."""
    if not (family and family.classifies and isinstance(data.rows, ArrayRows)):
        return None
    y = data.rows.y[:, 0]
    return y if data.classes or (not family.joint and np.isin(y, (0, 1)).all()) else None
