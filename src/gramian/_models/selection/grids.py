"""The options of ``cross_validate``, as the search that answers them."""

import dataclasses
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast

from gramian._core import limits
from gramian._core.backend import backend
from gramian._core.family import Family
from gramian._core.link import LinkName
from gramian._core.loss import Loss, Pinball, Squared
from gramian._core.rows import SummaryRows
from gramian._data.checks import choice, numbers
from gramian._data.dataset import Dataset
from gramian._models.descent.arguments import SweepArguments
from gramian._models.descent.guidance import with_switches
from gramian._models.descent.options import parse_loss
from gramian._models.entry import strict_booleans
from gramian._models.glm.options import FamilyOptions, parse_glm_rows, with_indicators
from gramian._models.options.candidates import parse_candidates
from gramian._models.options.penalty import TOL, FitOptions
from gramian._models.options.training import parse_training
from gramian._models.options.types import Integer, Number, Numbers
from gramian._models.selection.descent import DescentOptions, DescentSearch
from gramian._models.selection.metrics import MetricOption, parse_metric
from gramian._models.selection.penalties import FamilySearch, LeastSquaresSearch
from gramian._models.selection.responses import RidgeSearch, suits
from gramian._models.selection.search import choose
from gramian._results.selection import CrossValidation
from gramian._selection.folds import FoldOptions, Folds, strata_of
from gramian._selection.samples import Sample

#: How often the automatic grid of penalties grows without being asked to.
_OWN_EXTENSIONS = 3


class SearchOptions(NamedTuple):
    """As the user gave them."""

    lams: Numbers | None
    l1_ratio: Numbers | None
    degrees: Iterable[Integer] | Integer | None
    learning_rates: Numbers | Literal["auto"] | None
    descent: DescentOptions
    likelihood: FamilyOptions
    fit: FitOptions
    tol: Number | None
    folds: FoldOptions
    metric: MetricOption
    extend: bool | None
    per_response: bool


def cross_validation(sample: Sample, grid: SearchOptions) -> CrossValidation:
    if grid.extend and not backend.host:
        raise TypeError("extend changes the grid's shape, so it needs NumPy data or a frame")
    rounds = limits.MAX_EXTENSIONS * bool(grid.extend)
    # With the pinball loss as the metric, the quantile is the metric's too.
    of_metric = {"quantile"} if grid.metric == "pinball" else set()
    if grid.learning_rates is not None or grid.descent.keys() - of_metric:
        return choose(_descent(sample, grid), rounds)
    search = _exact(sample, grid)
    if grid.extend is None and search.candidates.lams is None and backend.host:
        return choose(search, _OWN_EXTENSIONS, only="lam")
    return choose(search, rounds)


def parse_folded(
    sample: Sample, family: Family | None, fit_intercept: bool, folds: FoldOptions
) -> tuple[Dataset, Folds]:
    """The rows of a family, or else of least squares, and their folds."""
    X, y, weights, offset = sample
    if family is not None:
        data = parse_glm_rows(X, y, weights, offset, family, fit_intercept, aside=folds.columns)
    else:
        data = parse_training(X, y, weights, fit_intercept, aside=folds.columns)
        if isinstance(data.rows, SummaryRows):
            raise TypeError("moments cannot be cut into folds: pass X and y, or batches of them")
    return data, folds.of(X, data.rows, strata_of(data, family))


def _exact(sample: Sample, grid: SearchOptions) -> LeastSquaresSearch | FamilySearch:
    family = grid.likelihood.unless_plain(sample.offset)
    data, plan = parse_folded(sample, family, grid.fit.fit_intercept, grid.folds)
    loss: Loss = family or Squared()
    if grid.descent:
        loss = Pinball(quantile=numbers("quantile", grid.descent["quantile"], above=0, below=1))
    metric = parse_metric(grid.metric, [loss], data)
    options = grid.fit._replace(tol=TOL if grid.tol is None else grid.tol)
    if family is not None:
        _check_shared(grid, "a family or an offset")
    candidates = parse_candidates(data, grid.lams, grid.l1_ratio, grid.degrees, options)
    if family is not None:
        return FamilySearch(data, plan, metric, candidates, options, family)
    metric = metric._replace(per_response=bool(grid.per_response) and not data.vector)
    kind = RidgeSearch if suits(data.rows, candidates, metric) else LeastSquaresSearch
    return kind(data, plan, metric, candidates, options, grid.folds.one_by_one)


def _descent(sample: Sample, grid: SearchOptions) -> DescentSearch:
    _check_shared(grid, "descent")
    given = _sweep(grid)
    if (loss := parse_loss(given)) is None and grid.metric is None:
        raise TypeError(
            "your own loss may hold a penalty, so it is no held-out score: name a metric"
        )
    if sample.offset is not None:
        raise TypeError("descent takes no offset: leave out its options, to fit by Newton's method")
    family = loss if isinstance(loss, Family) else None
    data, plan = parse_folded(sample, family, grid.fit.fit_intercept, grid.folds)
    asked = loss = Squared() if loss is None else loss
    if grid.metric == "pinball":
        asked = Pinball(quantile=numbers("quantile", given.quantile))
    metric = parse_metric(grid.metric, [asked], data)
    return DescentSearch(
        with_indicators(data, family) if family else data, plan, metric, given, loss
    )


def _check_shared(grid: SearchOptions, model: str) -> None:
    if grid.per_response:
        raise TypeError(
            f"per_response is for the exact fits of squared loss, and not for {model}: "
            "cross-validate each response by itself"
        )


def _sweep(grid: SearchOptions) -> SweepArguments:
    likelihood, options = grid.likelihood, grid.fit
    if grid.degrees is not None:
        raise TypeError("degrees cannot be combined with descent: pass gm.polynomial_features as X")
    if grid.lams is None and grid.l1_ratio is not None:
        raise TypeError("descent has no automatic grid of penalties: give lams with l1_ratio")
    if isinstance(grid.learning_rates, str):
        choice("learning_rates", grid.learning_rates, ["auto"])  # every fold must take the same
    given = strict_booleans(SweepArguments)(
        None,
        learning_rates="auto" if grid.learning_rates is None else grid.learning_rates,
        lam=0.0 if grid.lams is None else grid.lams,
        l1_ratio=float(grid.lams is not None) if grid.l1_ratio is None else grid.l1_ratio,
        tol=grid.tol,
        standardize=options.standardize,
        penalty_factor=options.penalty_factor,
        fit_intercept=options.fit_intercept,
        bounds=options.bounds,
        seed=int(grid.folds.seed),
        power=likelihood.power,
        theta=likelihood.theta,
        link=cast("LinkName | None", likelihood.link),
        **grid.descent,
    )
    if likelihood.name == "gaussian" and (likelihood.link is None or "loss" in grid.descent):
        return with_switches(given, grid.descent)
    if grid.descent.get("loss", likelihood.name) != likelihood.name:
        raise TypeError(f"family is {likelihood.name!r} and loss is another: give one of them")
    return with_switches(dataclasses.replace(given, loss=likelihood.name), grid.descent)
