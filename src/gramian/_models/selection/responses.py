"""The search over ridge's penalties for many responses, on the host."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.host import ArrayRows
from gramian._data.threads import narrow_blas
from gramian._models.selection.penalties import LeastSquaresSearch
from gramian._models.selection.search import Validated, longer, penalty_reach
from gramian._results.candidates import CandidateFits, ShrinkageFits
from gramian._selection.choice import pooled
from gramian._selection.degrees import Candidates
from gramian._selection.folds import Folds, check_refits
from gramian._selection.host_splits import make_splits
from gramian._selection.imputed import imputes
from gramian._selection.metrics import MeanLoss, Metric
from gramian._selection.spectral import (
    RowByRow,
    Shrinkage,
    SpectralEstimator,
    lams_of,
    left_out,
    scored,
)
from gramian._selection.validate import Scores, Trial, trial_of, validate
from gramian._solvers.path import stays_sparse


def suits(rows: Rows, given: Candidates, metric: Metric) -> bool:
    many = metric.per_response or rows.n_responses >= limits.MANY_RESPONSES
    plain = given.basis is None and not (given.unpenalised or given.ratios.ndim)
    ridge = plain and given.specs[0].solver == "ridge" and not stays_sparse(rows, "ridge")
    return backend.host and many and ridge and rows.n_features > 0


class RidgeSearch(LeastSquaresSearch):
    """By an eigenbasis, and as any other search where that cannot tell."""

    def run(self) -> Validated:
        data, given, metric = self.data, self.candidates, self.metric
        estimator, score = SpectralEstimator(spec=given.specs[0]), functools.partial(scored, metric)
        rows, folds, known = data.rows, self.folds, self.splits
        closed = self.one_by_one and isinstance(metric, MeanLoss) and not imputes(rows)
        if not closed:
            check_refits(folds)
        with narrow_blas(
            rows, rows.n_features if rows.n_responses < limits.NARROW else limits.BROAD
        ):
            whole = Folds(1, given=np.zeros(rows.n_rows or 0, int)) if closed else folds
            splits = known[0] = known.get(0) or make_splits(rows, whole)
            full = estimator.fit(splits.whole, None)
            self.lams, summary = lams_of(full), None
            if closed:
                found, status = self._left_out(full if isinstance(full, Shrinkage) else None)
                scores = Scores(found.errors, found.weights, status[None])
                summary = None if found.stderr is None else (found.errors, found.stderr)
            else:
                scores = validate(estimator, splits, score, full)
            train = score(full, splits.whole).values
        fits: CandidateFits | ShrinkageFits = (
            ShrinkageFits(fits=full, schema=data.schema)
            if isinstance(full, Shrinkage)
            else self._fits([full.solution])
        )
        trial = trial_of(scores, full, train, fits)
        joined = functools.partial(given.joined, per_response=metric.per_response)
        errors, train = joined([trial.errors]), joined([train])
        trial = Trial(errors, trial.weights, given.joined([trial.status]), train, fits)
        summary = summary and (joined([summary[0]]), joined([summary[1]]))
        settings = given.settings(given.joined([self.lams]))
        return Validated(settings, trial, Status.NOT_CONVERGED, summary)

    def grown(self, ends: Mapping[str, str]) -> Self:
        return self._at(xp.asarray(longer(self.lams, ends["lam"], penalty_reach(self.data))))

    def _at(self, lams: Array) -> Self:
        given = self.candidates
        given = dataclasses.replace(given, lams=lams, specs=[given.specs[0]._replace(lams=lams)])
        return dataclasses.replace(self, candidates=given)

    def _left_out(self, full: Shrinkage | None) -> tuple[RowByRow, Array]:
        """With each penalty's status. The plain search takes a few responses at a time."""
        data, metric = self.data, self.metric
        rows, status = data.rows, xp.zeros(len(self.lams), np.int32)
        assert isinstance(rows, ArrayRows)
        assert isinstance(metric, MeanLoss)
        if full and not self.options.standardize and (found := left_out(full, rows, metric)):
            return found, status
        size, parts = max(limits.ROW_ERRORS // (rows.n_rows * len(self.lams)), 1), list[Array]()
        for start in range(0, rows.n_responses, size):
            some = data._replace(rows=rows.replaced(y=rows.y[:, start : start + size]))
            trial = dataclasses.replace(self._at(self.lams), data=some, splits={})._trials(None)[0]
            status = xp.maximum(status, trial.status)
            if metric.per_response:
                parts.append(xp.array(pooled(trial.errors, trial.weights)))
            else:
                parts = [sum(parts, trial.errors)]
        if not metric.per_response:
            return RowByRow(trial.weights, parts[0]), status
        return RowByRow(trial.weights, *xp.concatenate(parts, -1)), status
