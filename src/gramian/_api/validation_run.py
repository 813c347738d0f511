"""Cross-validation of the closed forms and the lasso: the trials, and the winner's fit."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import jax

from gramian._api.ols import ols
from gramian._api.polynomial import polyfit
from gramian._core.backend import backend, xp
from gramian._core.rows import SummaryRows
from gramian._core.status import Status
from gramian._data.checks import has_tracer
from gramian._data.dataset import Dataset
from gramian._results.candidates import CandidateFits
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit
from gramian._selection.degrees import Candidates, DegreeGroup
from gramian._selection.folds import Folds, check_refits
from gramian._selection.host_splits import make_splits
from gramian._selection.imputed import imputes
from gramian._selection.row_by_row import by_row
from gramian._selection.validate import Trial, validate
from gramian._solvers.ols.routes import features


class Judged(NamedTuple):
    """``fields`` of the result, the folds' ``weights``, and each candidate's fit to all rows.

    A candidate has failed if its status is ``failure`` or worse. ``refit`` may have a fuller fit
    for a flat index, as ``ols`` gives.
    """

    fields: dict[str, Any]
    weights: Any
    failure: Status
    fits: CandidateFits
    refit: Callable[[Any], Fit | None] = lambda flat: None


def judge_solvers(
    data: Dataset, folds: Folds, candidates: Candidates, sizes: Any, one_by_one: bool
) -> Judged:
    candidates.check_size(folds.parts, "folds")
    wholes: list[Any] = []
    first = candidates.specs[0]
    standardize, closed = (
        bool(first.penalty.standardize),
        not any(s.iterative for s in candidates.specs),
    )

    def of_group(group: DegreeGroup) -> list[list[Trial]]:
        wide = features(data.rows, group.basis).wide
        refits = imputes(data.rows) or (wide and (standardize or not backend.host))
        if one_by_one and closed and not refits:
            return by_row(data, group, standardize, candidates.stable)
        check_refits(folds)
        splits = make_splits(data.rows, folds, group.basis, stable=candidates.stable, sizes=sizes)
        wholes.append(splits.whole)
        return group.each(validate, splits)

    trials = candidates.results(data.rows, of_group)
    lams, errors, status, train = (
        candidates.joined([getattr(trial, name) for trial in trials])
        for name in ("lams", "errors", "status", "train")
    )
    fields = candidates.settings(lams) | {"errors": errors, "status": status, "train": train}

    fits = _fits(data, candidates, trials)

    def refit(best: Any) -> Fit | None:
        degrees, basis, traced = candidates.degrees, candidates.basis, has_tracer(best)
        if not candidates.unpenalised or (traced and degrees is not None and degrees.size > 1):
            return None
        if basis is not None and not traced:
            basis = basis._replace(degree=int(fields["degrees"].ravel()[best]))
        bounds: Any = first.penalty.bounds
        if basis is not None:
            bounds = jax.tree.map(lambda side: side[: len(basis.terms)], bounds)
            return polyfit(
                data, degree=basis.degree, fit_intercept=first.fit_intercept, bounds=bounds
            )
        rows = data.rows if data.rows.n_rows else SummaryRows(summary=wholes[0].summary())
        return ols(data._replace(rows=rows), fit_intercept=first.fit_intercept, bounds=bounds)

    return Judged(fields, trials[0].weights, Status.NOT_CONVERGED, fits, refit)


def _fits(data: Dataset, candidates: Candidates, trials: list[Trial]) -> CandidateFits:
    """Each trial has its fits to all rows."""
    basis, specs = candidates.basis, candidates.specs
    width = data.rows.n_features if basis is None else len(basis.terms)

    def item(number: int, trial: Trial) -> dict[str, Any]:
        coef = trial.solution.coef[:, :width]
        return trial.solution._asdict() | {
            "coef": xp.pad(coef, ((0, 0), (0, width - coef.shape[1]), (0, 0))),
            "intercept": trial.intercept,
            "lam": trial.lams,
            "l1_ratio": xp.broadcast_to(specs[number % len(specs)].penalty.l1_ratio, len(coef)),
        }

    fields = jax.tree.map(lambda *parts: xp.concatenate(parts), *map(item, count(), trials))
    if all(spec.iterative for spec in specs):
        fields["df"] = None
    how = {"stable": candidates.stable, "schema": data.schema, "vector": data.vector}
    return CandidateFits(stack=PenalizedFit(**fields), basis=basis, **how)
