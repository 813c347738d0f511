"""Cross-validation of the closed forms and the lasso: the trials, and the winner's fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from gramian._api.ols import ols
from gramian._api.polynomial import polyfit, wrapped
from gramian._core.backend import (
    backend,
    xp,
)
from gramian._core.rows import SummaryRows
from gramian._core.status import Status
from gramian._data.checks import has_tracer
from gramian._data.dataset import Dataset
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit
from gramian._selection.degrees import Candidates, DegreeGroup
from gramian._selection.folds import Folds, check_refits
from gramian._selection.host_splits import open_splits
from gramian._selection.imputed import imputes
from gramian._selection.row_by_row import by_row
from gramian._selection.validate import Trial, validate
from gramian._solvers.ols.routes import features


class Judged(NamedTuple):
    """``fields`` of the result, the folds' ``weights``, and ``refit`` for a flat index.

    A candidate has failed if its status is ``failure`` or worse.
    """

    fields: dict[str, Any]
    weights: Any
    failure: Status
    refit: Callable[[Any], Any]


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
        splits = open_splits(data.rows, folds, group.basis, stable=candidates.stable, sizes=sizes)
        wholes.append(splits.whole)
        return group.each(validate, splits)

    trials = candidates.results(data.rows, of_group)
    lams, errors, status, train = (
        candidates.joined([getattr(trial, name) for trial in trials])
        for name in ("lams", "errors", "status", "train")
    )
    fields = candidates.settings(lams) | {"errors": errors, "status": status, "train": train}

    def refit(best: Any) -> Fit:
        degrees, basis, traced = candidates.degrees, candidates.basis, has_tracer(best)
        if basis is not None and not traced:
            basis = basis._replace(degree=int(fields["degrees"].ravel()[best]))
        if not candidates.unpenalised or (traced and degrees is not None and degrees.size > 1):
            return _picked(data, candidates, trials, best, basis)
        bounds: Any = first.penalty.bounds
        if basis is not None:
            bounds = jax.tree.map(lambda side: side[: len(basis.terms)], bounds)
            return polyfit(
                data, degree=basis.degree, fit_intercept=first.fit_intercept, bounds=bounds
            )
        rows = data.rows if data.rows.n_rows else SummaryRows(summary=wholes[0].summary())
        return ols(data._replace(rows=rows), fit_intercept=first.fit_intercept, bounds=bounds)

    return Judged(fields, trials[0].weights, Status.NOT_CONVERGED, refit)


def _picked(
    data: Dataset, candidates: Candidates, trials: list[Trial], best: Any, basis: Any
) -> Fit:
    """The winner's fit to all rows, which its trial has. A traced choice pads a lower degree."""
    width = data.rows.n_features if basis is None else len(basis.terms)
    which, place = divmod(best, len(trials[0].lams))

    def item(trial: Trial) -> Any:
        fields = trial.solution._asdict() | {"intercept": trial.intercept, "lam": trial.lams}
        fields = {name: xp.asarray(values)[place] for name, values in fields.items()}
        coef = fields["coef"][:width]
        return fields | {"coef": xp.pad(coef, ((0, width - len(coef)), (0, 0)))}

    fields = jax.tree.map(lambda *values: xp.stack(values)[which], *map(item, trials))
    ratios = xp.stack([spec.penalty.l1_ratio for spec in candidates.specs])
    ratio = ratios[which % len(ratios)]
    if all(f.iterative for f in candidates.specs) or (backend.host and ratio > 0):
        fields["df"] = None
    fit = data.deliver(PenalizedFit(l1_ratio=ratio, **fields))
    if basis is None:
        return fit
    if candidates.stable:
        both = basis.monomials(xp.vstack([fields["intercept"], fields["coef"]]))
        plain = data.deliver(Fit(coef=both[1:], intercept=both[0], status=fit.status))
        return wrapped(data, basis, fit)._replace(coef=plain.coef, intercept=plain.intercept)
    return wrapped(data, basis, fit)
