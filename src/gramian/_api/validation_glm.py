"""Cross-validation of a family: the trials, and the winner's fit."""

from typing import get_args

import jax
import numpy as np

from gramian._api.glm import fit_of
from gramian._api.validation_run import Judged
from gramian._core.backend import backend, run, xp
from gramian._core.family import Family
from gramian._core.status import Status
from gramian._data.checks import choice
from gramian._data.dataset import Dataset
from gramian._data.host import ArrayRows
from gramian._data.threads import narrow_blas
from gramian._models.glm.options import glm_spec
from gramian._models.options.penalty import FitOptions
from gramian._results.candidates import CandidateFits
from gramian._selection.degrees import Candidates
from gramian._selection.folds import Folds, check_refits
from gramian._selection.glm import Metric, MetricName, validate_glm
from gramian._selection.host_splits import make_splits
from gramian._solvers.glm.routes import GLMSpec


def judge_family(
    data: Dataset, folds: Folds, candidates: Candidates, specs: list[GLMSpec], metric: Metric
) -> Judged:
    candidates.check_size(folds.parts, "folds")
    check_refits(folds)
    splits = make_splits(data.rows, folds, gathered=True)
    with narrow_blas(data.rows, data.rows.n_features * specs[0].width):
        trials = [run(validate_glm, splits, spec, metric=metric) for spec in specs]
    lams, errors, status, train = (
        candidates.joined([getattr(trial, name) for trial in trials])
        for name in ("lams", "errors", "status", "train")
    )
    fields = candidates.settings(lams) | {"errors": errors, "status": status, "train": train}
    fields["_measure"] = measure_name(metric)

    full = jax.tree.map(lambda *leaves: xp.concatenate(leaves), *(trial.full for trial in trials))
    # The stack keeps its response axis, and all of its leaves have the leading one.
    stack = fit_of(data._replace(schema=None, vector=False), specs[0], full, slice(None))
    family = jax.tree.map(lambda a: xp.broadcast_to(a, len(full.lams)), stack._family)
    stack = stack._replace(l1_ratio=fields["l1_ratio"].ravel(), _family=family)
    fits = CandidateFits(stack=stack, schema=data.schema, vector=data.vector)
    return Judged(fields, trials[0].weights, Status.NOT_CONVERGED, fits)


def parse_specs(
    data: Dataset, family: Family, candidates: Candidates, options: FitOptions
) -> list[GLMSpec]:
    if candidates.degrees is not None:
        raise TypeError(
            "degrees cannot be combined with a family: pass gm.polynomial_features as X"
        )
    lams = None if candidates.lams is None else candidates.lams.reshape(-1)
    ratios = candidates.ratios.reshape(-1)
    return [glm_spec(data, family, lams, ratio, options) for ratio in ratios]


def parse_metric(metric: Metric | None, family: Family) -> Metric:
    if callable(metric):
        if not backend.host:
            raise TypeError("your own metric is called on NumPy arrays: pass NumPy data, or a name")
        return metric
    metric = "deviance" if metric is None else metric
    choice("metric", metric, get_args(MetricName))
    if metric == "misclassification" and not family.classifies:
        raise ValueError(f"misclassification is for classes, not for the {family.name} family")
    return metric


def measure_name(metric: Metric) -> str:
    names = {"deviance": "mean deviance", "mse": "mean squared error"}
    return "your metric" if callable(metric) else names.get(metric, metric)


def strata_of(data: Dataset, family: Family | None) -> np.ndarray | None:
    """Each row's class, where y is one of labels in memory."""
    if not (family and family.classifies and isinstance(data.rows, ArrayRows)):
        return None
    y = data.rows.y[:, 0]
    return y if data.classes or (not family.joint and np.isin(y, (0, 1)).all()) else None
