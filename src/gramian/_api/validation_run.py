"""Cross-validation of the closed forms and the lasso: the trials, and the winner's fit."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gramian._api.ols import ols
from gramian._api.polynomial import polyfit, wrapped
from gramian._api.selection_grid import Tier, by_degree, joined, of_degree, tiers_of, walk
from gramian._boundary.candidates import Candidates, open_candidates
from gramian._boundary.data import Data
from gramian._boundary.folds import Folds, check_refits, counting
from gramian._boundary.side import has_tracer
from gramian._boundary.splits import open_splits
from gramian._core.status import Status
from gramian._core.traced import SummaryRows
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit
from gramian._selection.family import FEW_ROWS, Family
from gramian._selection.leave_one_out import leave_one_out
from gramian._selection.splits import Cut
from gramian._selection.validate import Trial, validate
from gramian._solvers.direct import ample


class Outcome(NamedTuple):
    """``fields`` of the result, the folds' ``weights``, and ``refit`` for a flat index.

    A candidate has failed if its status is ``failure`` or worse.
    """

    fields: dict[str, Any]
    weights: Any
    failure: Status
    refit: Callable[[Any], Any]


def solver_outcome(data: Data, folds: Folds, call: Any, sizes: Any) -> Outcome:
    candidates = open_candidates(data, call)
    candidates.check_size(folds.parts, "folds")
    tiers = list(tiers_of(data, candidates))
    wholes: list[Any] = []
    one_by_one = isinstance(call.folds, str) and call.groups is None
    standardize = bool(call.standardize) and not candidates.unpenalised

    def of_tier(tier: Tier) -> list[list[Trial]]:
        stable = candidates.unpenalised and tier.basis is not None
        wide = (data.rows if tier.basis is None else tier.basis.expanded(data.rows)).wide
        closed = all(family.solver != "lasso" for family in tier.families)
        if one_by_one and closed and not (wide and (standardize or not data.host)):
            return [_by_row(data, tier, family, standardize, stable) for family in tier.families]
        check_refits(folds)
        splits = open_splits(data, folds, tier.basis, stable=stable, sizes=sizes)
        wholes.append(splits.whole)
        return [by_degree(data.host, validate, splits, tier, family) for family in tier.families]

    trials = walk(data, tiers, of_tier)
    lams, errors, status, train = (
        joined(data, [getattr(trial, name) for trial in trials], candidates.shape)
        for name in ("lams", "errors", "status", "train")
    )
    fields = candidates.settings(np if data.host else jnp, lams)
    fields |= {"errors": errors, "status": status, "train": train}

    def refit(best: Any) -> Fit:
        degrees, degree, traced = candidates.degrees, None, has_tracer(best)
        if degrees is not None:
            degree = int(degrees.max() if traced else fields["degrees"].ravel()[best])
        if not candidates.unpenalised or (traced and degrees is not None and degrees.size > 1):
            basis = tiers[0].basis and of_degree(tiers[0].basis, degree)
            return _picked(data, candidates, trials, best, basis)
        # Where the folds' own route is accurate enough, refinement need not be compiled.
        error = trials[best // len(trials[0].lams)].error if data.host else None
        quick = error is not None and (data.rows.n_rows or np.inf) <= FEW_ROWS and ample(error)
        options = {"fit_intercept": call.fit_intercept, "method": "svd" if quick else "auto"}
        if degree is not None:
            return polyfit(data, degree=degree, **options)
        if data.rows.n_rows is not None:
            return ols(data, **options)
        rows = SummaryRows(summary=wholes[0].summary())
        return ols(dataclasses.replace(data, rows=rows), **options)

    return Outcome(fields, trials[0].weights, Status.NOT_CONVERGED, refit)


def _by_row(data: Data, tier: Tier, family: Family, standardize: bool, stable: bool) -> list[Trial]:
    """Leave-one-out in closed form; on the host, with a refit for each row that it gives up."""
    counts = counting(data)
    assert counts is not None
    splits = open_splits(data, Folds(1, given=np.zeros(len(counts), int)), tier.basis)
    options = {"standardize": standardize, "dual": not stable}
    trials = by_degree(data.host, leave_one_out, splits, tier, family, **options)
    if not data.host:
        return trials

    def mended(trial: Trial, active: Any) -> Trial:
        errors: Any = trial.errors
        rows = np.flatnonzero(np.isnan(np.einsum("ij->i", errors)))
        if len(rows):
            ids, held = (
                np.zeros(len(counts), int),
                np.arange(len(rows)) + (len(rows) < counts.sum()),
            )
            ids[rows] = held
            folds, cuts = Folds(held[-1] + 1, given=ids), Cut(held, held, held + 1)
            check_refits(folds)
            own = dataclasses.replace(family, lams=trial.lams, active=active)
            again = validate(open_splits(data, folds, tier.basis, cuts, stable=stable), own)
            errors[rows] = again.errors
            status: Any = np.maximum(trial.status, again.status)
            trial = trial._replace(status=status)
        if counts.all():
            return trial
        return trial._replace(errors=errors[counts], weights=trial.weights[counts])

    return list(map(mended, trials, [None] if tier.actives is None else tier.actives))


def _picked(data: Data, candidates: Candidates, trials: list[Trial], best: Any, basis: Any) -> Fit:
    """The winner's fit to all rows, which its trial has. A traced choice pads a lower degree."""
    xp: Any = np if data.host else jnp
    width = data.rows.n_features if basis is None else len(basis.terms)
    which, place = divmod(best, len(trials[0].lams))

    def lane(trial: Trial) -> Any:
        fields = trial.solution._asdict() | {"intercept": trial.intercept, "lam": trial.lams}
        fields = {name: xp.asarray(values)[place] for name, values in fields.items()}
        coef = fields["coef"][:width]
        return fields | {"coef": xp.pad(coef, ((0, width - len(coef)), (0, 0)))}

    fields = jax.tree.map(lambda *values: xp.stack(values)[which], *map(lane, trials))
    ratios = xp.stack([family.penalty.l1_ratio for family in candidates.families])
    ratio = ratios[which % len(ratios)]
    if all(f.solver == "lasso" for f in candidates.families) or (data.host and ratio > 0):
        fields["df"] = None
    fit = data.deliver(PenalizedFit(l1_ratio=ratio, **fields))
    if basis is None:
        return fit
    if candidates.unpenalised:
        both = basis.monomials(xp.vstack([fields["intercept"], fields["coef"]]))
        plain = data.deliver(Fit(coef=both[1:], intercept=both[0], status=fit.status))
        return dataclasses.replace(
            wrapped(data, basis, fit), coef=plain.coef, intercept=plain.intercept
        )
    return wrapped(data, basis, fit)
