"""Cross-validation over penalties, degrees and the settings of descent."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack

import numpy as np

from gramian._api.validation_descent import (
    DescentOptions,
    check_options,
    descent_grid,
    judge_descent,
)
from gramian._api.validation_extension import extended
from gramian._api.validation_glm import judge_family, parse_metric, parse_specs, strata_of
from gramian._api.validation_run import Judged, judge_solvers
from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.family import FamilyName
from gramian._core.rows import SummaryRows
from gramian._core.status import Status
from gramian._data.dataset import Dataset
from gramian._data.kinds import is_dask
from gramian._data.parse import shifted
from gramian._data.warn import warn
from gramian._models.entry import entry_point
from gramian._models.glm.options import FamilyOptions
from gramian._models.options.candidates import parse_candidates
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._results.selection import CrossValidation
from gramian._selection.choice import pooled
from gramian._selection.folds import counting, parse_folds
from gramian._selection.glm import Metric


@entry_point
def cross_validate(
    X: Data,
    y: Data = None,
    lams: Numbers | None = None,
    l1_ratio: Numbers | None = None,
    degrees: Iterable[Integer] | Integer | None = None,
    folds: Data = 10,
    *,
    groups: Data = None,
    forward: bool = False,
    seed: Integer = 0,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number | None = None,
    max_iter: Integer = MAX_ITER,
    learning_rates: Numbers | Literal["auto"] | None = None,
    bounds: Interval | None = None,
    family: FamilyName = "gaussian",
    offset: Data = None,
    power: Number = 1.5,
    theta: Number | None = None,
    metric: Metric | None = None,
    extend: bool = False,
    **descent: Unpack[DescentOptions],
) -> CrossValidation:
    """The held-out MSE of each candidate on the same folds, and the best one refitted.

    Each of ``degrees``, ``l1_ratio`` and ``lams`` that is a list adds an axis, in that order. The
    defaults are those of ``path``, the lasso at 100 penalties; but ``degrees`` alone are fitted by
    ``polyfit``, and ``lams=0`` is least squares. A penalty acts on a polynomial's monomials.

    - ``folds``: a number, for a shuffle by ``seed``; an id for each row; or ``"loo"``, to leave
      out one row at a time, which for least squares and ridge without ``bounds`` costs about
      two fits.
    - ``groups`` (n,): rows of one group stay in one fold. With ``"loo"`` each group is a fold.
    - ``forward``: train only on earlier rows, or on those of lower fold ids.
    - ``learning_rates``, or any of ``epochs``, ``batch_size``, ``schedule``, ``optimizer``,
      ``optimizer_options``, ``loss``, ``delta``, ``quantile``, ``scale``, ``shuffle`` and
      ``devices``: the candidates are then the runs of ``sweep``, unpenalised without ``lams``.
    - ``family``, ``offset``, ``power`` and ``theta``: the candidates are fits of ``glm``, judged by
      their mean deviance. Folds that are shuffled then share out each class evenly.
    - ``metric``: in place of that, ``"mse"``, ``"misclassification"``, or a function of y and its
      predicted mean, such as one of scikit-learn's, of which less is better.
    - ``extend``: while the best penalty, degree or rate is at an end of its axis, add values
      there and start again, for as long as that lowers the error.
    - The other options are those of ``elastic_net``. Means and scales come from the training rows.

    ``X`` may be batches or a Dask collection. It warns if the best is at the edge of the grid.

    >>> x = np.linspace(-2, 2, 60)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> cv = gm.cross_validate(x, y, degrees=range(1, 9))
    >>> print(cv.degrees[cv.one_se], cv.errors.shape)
    3 (10, 8)
    """
    check_options(descent, cross_validate)
    if l1_ratio is None:
        y, lams, l1_ratio = shifted(X, y, lams, None)
    else:
        y, lams = shifted(X, y, lams)
    likelihood = FamilyOptions(family, power, theta)
    data, linked = likelihood.open(X, y, weights, offset, fit_intercept, metric)
    if isinstance(data.rows, SummaryRows):
        raise TypeError("moments cannot be cut into folds: pass X and y, or batches of them")
    plan = parse_folds(data, folds, groups, forward, seed, strata_of(data, linked))
    sizes = _chunks(X, weights)
    counts = counting(data)
    ids = None if counts is None else np.where(counts, plan.ids - plan.forward, -1)

    def judge(lams: Any, degrees: Any, learning_rates: Any) -> Judged:
        if learning_rates is not None or descent:
            if linked:
                raise TypeError(
                    "descent is cross-validated without a family, an offset or a metric"
                )
            rates = "auto" if learning_rates is None else learning_rates
            options = dict(
                descent_grid(lams, l1_ratio, degrees, descent), learning_rates=rates, tol=tol
            )
            options |= {"standardize": standardize, "penalty_factor": penalty_factor}
            options |= {"fit_intercept": fit_intercept, "seed": seed, "bounds": bounds}
            return judge_descent(data, plan, options, sizes)
        exact = TOL if tol is None else tol
        given = FitOptions(fit_intercept, standardize, penalty_factor, exact, max_iter, bounds)
        candidates = parse_candidates(data, lams, l1_ratio, degrees, given)
        if linked:
            specs = parse_specs(data, linked, candidates, given)
            return judge_family(data, plan, candidates, specs, parse_metric(metric, linked))
        one_by_one = isinstance(folds, str) and groups is None
        return judge_solvers(data, plan, candidates, sizes, one_by_one)

    grid = {"lams": lams, "degrees": degrees, "learning_rates": learning_rates}
    if extend and not backend.host:
        raise TypeError("extend changes the grid's shape, so it needs NumPy data or a frame")
    result, settled = _conclude(data, judge(**grid), ids), False
    for _ in range(limits.MAX_EXTENSIONS * bool(extend)):
        if settled or not result.at_edge:
            break
        grid |= extended(result, data.rows.wide)
        further = _conclude(data, judge(**grid), ids)
        if further.best is None:
            break
        least = result.mean[result.best] * (1 - limits.MIN_GAIN)
        settled = bool(further.mean[further.best] >= least)
        result = result if settled and further.at_edge else further
    if backend.host:
        if not settled:
            _warn_of_edges(result)
        _warn_of_failures(result, result._failure)
    return result


def _chunks(X: Any, weights: Any) -> tuple[int, ...] | None:
    """The rows in each partition of a Dask array, if they are known and none can be dropped."""
    known = is_dask(X) and hasattr(X, "chunks") and isinstance(X.shape[0], int)
    return X.chunks[0] if known and weights is None else None


def _conclude(data: Dataset, judged: Judged, fold_ids: Any) -> CrossValidation:
    fields = dict(judged.fields)
    errors = fields.pop("errors")
    mean, stderr = pooled(errors, judged.weights)
    result = CrossValidation(
        **fields,
        **dict.fromkeys(("errors", "at_edge", "fit", "_best", "_one_se")),
        mean=mean,
        stderr=stderr,
        fold_ids=None if fold_ids is None else xp.asarray(fold_ids),
        _places=xp.arange(mean.size).reshape(mean.shape),
        _failure=judged.failure,
    )
    # The errors of leave-one-out are too many to copy for nothing.
    result = data.deliver(result._chosen())._replace(errors=errors, _fits=judged.fits)
    if backend.host and result._best < 0:
        return result
    if backend.host:
        chosen = dict.fromkeys(map(int, (result._best, result._one_se)))
        result = result._replace(_refits={flat: judged.refit(flat) for flat in chosen})
        return result._replace(fit=result._fit_at(result._best))
    return result._replace(fit=judged.refit(result._best) or result._fit_at(result._best))


def _warn_of_edges(result: CrossValidation) -> None:
    for name, end in (place for place, reached in result._ends().items() if reached):
        warn(
            f"The best {name}, {result._settings()[name].ravel()[result._best]:.3g}, is the {end} "
            "that was tried, at the edge of the grid. A better one may lie beyond: extend the "
            "grid, as extend=True does."
        )


def _warn_of_failures(result: CrossValidation, failure: Status) -> None:
    stalled = np.count_nonzero(result.status == Status.NOT_CONVERGED)
    if result.best is None:
        kinds = ", ".join(Status(code).name for code in np.unique(result.status))
        warn(f"Every candidate failed ({kinds}), so there is no best one and no fit.")
    elif stalled and failure == Status.NOT_CONVERGED:
        warn(
            f"{stalled:,} of {np.size(result.status):,} candidates did not converge on every fold, "
            "and could not win. Raise max_iter or tol."
        )
    if result.best is not None and np.asarray(result.status)[result.best] == Status.ILL_CONDITIONED:
        warn(
            "The best candidate is so ill-conditioned on some fold that under half of the digits "
            "of its error can be trusted. Raise lams or drop nearly dependent columns."
        )
