"""Leave-one-out in closed form; on the host, with a refit for each row that it gives up."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._data.dataset import Dataset
from gramian._selection.degrees import DegreeGroup
from gramian._selection.estimators import PathEstimator, PathModels
from gramian._selection.folds import Folds, check_refits, counting
from gramian._selection.host_splits import make_splits
from gramian._selection.leave_one_out import leave_one_out
from gramian._selection.metrics import Metric
from gramian._selection.splits import Split, Splits
from gramian._selection.validate import Trial, validate
from gramian._solvers.path import PathSpec


def by_row(
    data: Dataset, group: DegreeGroup, standardize: bool, stable: bool, metric: Metric
) -> list[list[Trial[PathModels]]]:
    options = {"standardize": standardize, "dual": not stable, "per_response": metric.per_response}
    counts = counting(data.rows)
    assert counts is not None

    def mended(whole: Splits, spec: PathSpec, active: Array | None) -> Trial[PathModels]:
        trial = leave_one_out(whole, spec, active, **options)
        rows = np.flatnonzero(np.isnan(np.einsum("ij->i", trial.errors.reshape(len(counts), -1))))
        if len(rows):
            ids = np.zeros(len(counts), int)
            ids[rows] = held = np.arange(len(rows)) + (len(rows) < counts.sum())
            folds, alone = Folds(held[-1] + 1, given=ids), Split(held, held, held + 1)
            check_refits(folds)
            splits = make_splits(data.rows, folds, group.basis, alone, stable=stable)
            estimator = PathEstimator(spec=spec._replace(lams=trial.solution.lams), active=active)
            again = validate(estimator, splits, metric)
            errors = backend.put(trial.errors, rows, again.errors, reuse=True)
            trial = trial._replace(
                errors=errors, status=xp.maximum(trial.status, again.status.max(0))
            )
        if counts.all():
            return trial
        return trial._replace(errors=trial.errors[counts], weights=trial.weights[counts])

    whole = make_splits(data.rows, Folds(1, given=np.zeros(len(counts), int)), group.basis)
    return (
        group.each(mended, whole) if backend.host else group.each(leave_one_out, whole, **options)
    )
