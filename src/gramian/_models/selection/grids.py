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
from gramian._models.selection.search import GridSearch, choose
from gramian._results.selection import CrossValidation
from gramian._selection.folds import FoldOptions, Folds, strata_of
from gramian._selection.samples import Sample

#: How often the automatic grid of penalties grows without being asked to.
_OWN_EXTENSIONS = 3


class GridOptions(NamedTuple):
    """As the user gave them."""

    lams: Numbers | None
    l1_ratio: Numbers | None
    degrees: Iterable[Integer] | Integer | None
    learning_rates: Numbers | Literal["auto"] | None
    tol: Number | None
    descent: DescentOptions
    extend: bool | None
    per_response: bool = False


def cross_validation(
    sample: Sample,
    grid: GridOptions,
    likelihood: FamilyOptions,
    options: FitOptions,
    folds: FoldOptions,
    metric: MetricOption,
) -> CrossValidation:
    if grid.extend and not backend.host:
        raise TypeError("extend changes the grid's shape, so it needs NumPy data or a frame")
    rounds = limits.MAX_EXTENSIONS * bool(grid.extend)
    search: GridSearch
    # With the pinball loss as the metric, the quantile is the metric's too.
    if (
        grid.learning_rates is not None
        or grid.descent.keys() - {"quantile"}
        or (grid.descent and metric != "pinball")
    ):
        _check_shared(grid, "descent")
        search = _descent(sample, grid, likelihood, options, folds, metric)
        return choose(search.data, search.folds, search.metric, search, rounds)
    data, family, plan = parse_folded(sample, likelihood, options.fit_intercept, folds)
    losses: list[Loss] = [family or Squared()]
    if grid.descent:
        losses = [Pinball(quantile=numbers("quantile", grid.descent["quantile"], above=0, below=1))]
    measure = parse_metric(metric, losses, data)
    if family is not None:
        _check_shared(grid, "a family or an offset")
    elif grid.per_response and not data.vector:
        measure = measure._replace(per_response=True)
    options = options._replace(tol=TOL if grid.tol is None else grid.tol)
    candidates = parse_candidates(data, grid.lams, grid.l1_ratio, grid.degrees, options)
    if family is None:
        search = LeastSquaresSearch(data, plan, measure, candidates, options, folds.one_by_one)
        search = RidgeSearch(search) if suits(search) else search
    else:
        search = FamilySearch(data, plan, measure, candidates, options, family)
    if grid.extend is None and candidates.lams is None and backend.host:
        return choose(data, plan, measure, search, _OWN_EXTENSIONS, only="lam")
    return choose(data, plan, measure, search, rounds)


def _check_shared(grid: GridOptions, model: str) -> None:
    if grid.per_response:
        raise TypeError(
            f"per_response is for the exact fits of squared loss, and not for {model}: "
            "cross-validate each response by itself"
        )


def parse_folded(
    sample: Sample, likelihood: FamilyOptions, fit_intercept: bool, folds: FoldOptions
) -> tuple[Dataset, Family | None, Folds]:
    """The rows, their family unless plain least squares will do, and their folds."""
    family = likelihood.family()
    linked = None if family.quadratic and sample.offset is None else family
    data = _parse_rows(sample, linked, fit_intercept, folds)
    return data, linked, folds.of(sample.X, data.rows, strata_of(data, linked))


def _parse_rows(
    sample: Sample, family: Family | None, fit_intercept: bool, folds: FoldOptions
) -> Dataset:
    X, y, weights, offset = sample
    if family is not None:
        return parse_glm_rows(X, y, weights, offset, family, fit_intercept, aside=folds.columns)
    data = parse_training(X, y, weights, fit_intercept, aside=folds.columns)
    if isinstance(data.rows, SummaryRows):
        raise TypeError("moments cannot be cut into folds: pass X and y, or batches of them")
    return data


def _descent(
    sample: Sample,
    grid: GridOptions,
    likelihood: FamilyOptions,
    options: FitOptions,
    folds: FoldOptions,
    metric: MetricOption,
) -> DescentSearch:
    given = _sweep(grid, likelihood, options, folds.seed)
    if (loss := parse_loss(given)) is None and metric is None:
        raise TypeError(
            "your own loss may hold a penalty, so it is no held-out score: name a metric"
        )
    if sample.offset is not None:
        raise TypeError("descent takes no offset: leave out its options, to fit by Newton's method")
    family = loss if isinstance(loss, Family) else None
    data = _parse_rows(sample, family, options.fit_intercept, folds)
    plan = folds.of(sample.X, data.rows, strata_of(data, family))
    loss = Squared() if loss is None else loss
    asked = Pinball(quantile=numbers("quantile", given.quantile)) if metric == "pinball" else loss
    measure = parse_metric(metric, [asked], data)
    return DescentSearch(
        with_indicators(data, family) if family else data, plan, measure, given, loss
    )


def _sweep(
    grid: GridOptions, likelihood: FamilyOptions, options: FitOptions, seed: Integer
) -> SweepArguments:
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
        seed=int(seed),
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
