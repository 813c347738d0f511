"""The study's first part: sweeps of rates and schedules, against the exact solution."""

import functools
import itertools
from concurrent.futures import Executor
from typing import Any

import numpy as np

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.arguments import OptimizerName
from _gramian_cli.optimizers import OPTIMIZERS
from _gramian_cli.study.dataset import StudyData
from _gramian_cli.study.plan import Plan
from _gramian_cli.study.trial import RateTrial, Reduced
from gramian._for_command import Dataset

_MANTISSAS = (1, 1.5, 2.2, 3.3, 4.7, 6.8)
_DECADES = 4


def rate_trials(
    dataset: StudyData, data: Dataset | gm.Moments, plan: Plan, pool: Executor
) -> tuple[list[RateTrial], Reduced | None]:
    """Batch descent on squared loss reads ``data``, and every other run the sample."""
    X, y, weights = dataset.sample
    count = len(y if weights is None else y[weights > 0])
    sizes, curvature = plan.sizes(count), _curvatures(dataset)
    modelled = dataset.linear and X.shape[1] <= limits.STUDY_FORECAST_FEATURES
    largest = next((size for size in sizes if size), None)
    exact, floor = dataset.exact, dataset.floor
    if dataset.linear and dataset.step > 1:
        exact = gm.ols(X, y, weights=weights)
        floor = float(gm.mse(exact, X, y, weights=weights))

    def trial(size: int, optimizer: OptimizerName) -> RateTrial:
        whole = dataset.linear and not size
        rows, target = (data, None) if whole else (X, y)
        options: dict[str, Any] = {} if whole else {"weights": weights, "batch_size": size or None}
        options |= OPTIMIZERS[optimizer].arguments | dataset.descent_options
        seeds = plan.seeds if size else plan.seeds[:1]
        runs = functools.partial(gm.sweep, rows, target, epochs=plan.epochs, seed=seeds, tol=0)
        foreseen, design = modelled and optimizer == "sgd", None
        if foreseen and plan.design and size == largest:
            design = gm.design_schedule(X, y, plan.epochs, batch_size=size, weights=weights)

        def at(rates: np.ndarray) -> RateTrial:
            listed: dict[str, Any] = {"schedule": plan.schedules}
            if design is not None:
                # It joins the grid, and its rate takes the nearest one's place: one compilation.
                rates[np.abs(np.log(rates / design.learning_rate)).argmin()] = design.learning_rate
                own = {"designed": design.schedule(np.arange(design.updates))}
                listed["schedule"] = {name: name for name in plan.schedules} | own
            sweep, forecast = runs(rates, **listed, **options), None
            if foreseen:
                forecast = gm.forecast(
                    rows, target, rates, plan.epochs, schedule=plan.schedules[0], **options
                )
            return RateTrial(
                size,
                optimizer,
                *(
                    (1, dataset.table.rows_used, dataset.floor)
                    if whole
                    else (dataset.step, len(y), floor)
                ),
                1e-12 * dataset.variance,
                sweep,
                _coef_error(sweep, dataset.exact if whole else exact, dataset),
                forecast,
                design,
            )

        found = at(_rates(_edge(dataset, optimizer, *curvature, size or count, count)))
        if not found.ends_at_edge:
            return found
        tuned = runs("tune", schedule=plan.schedules, **options)
        # The grid moves, so that its rates stay round and reach a decade past the best.
        return found if tuned.best is None else at(_rates(3 * tuned.learning_rate[tuned.best]))

    def reduced(size: int) -> Reduced:
        options: dict[str, Any] = {
            "weights": weights,
            "seed": plan.seeds,
            **dataset.descent_options,
        }
        sweep = gm.sweep(X, y, "auto", plan.epochs, batch_size=size, **options)
        return Reduced(size, len(y), floor, sweep, _coef_error(sweep, exact, dataset))

    trials = pool.map(trial, *zip(*itertools.product(sizes, plan.optimizers), strict=True))
    arrived = None if largest is None else reduced(largest)
    return list(trials), arrived


def _curvatures(dataset: StudyData) -> tuple[float, float]:
    """Half the largest curvature of the loss on the sample, and half that of a row.

    A batch averages out the second, which is the mean over the rows unless one is extreme.
    """
    X, _, weights = dataset.sample
    Z = (X - dataset.moments.x_mean) / np.where(dataset.deviations > 0, dataset.deviations, 1)
    relative = np.ones(len(X)) if weights is None else weights / weights[weights > 0].mean()
    # Power iteration, since the result only places a grid.
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    for _ in range(30):
        unit = direction / (np.linalg.norm(direction) or 1)
        direction = relative * (Z @ unit) @ Z / relative.sum()
    row = max(X.shape[1] + 1, np.max(relative * (1 + (Z * Z).sum(1))) / 4)
    return dataset.curvature * max(1, float(np.linalg.norm(direction))), dataset.curvature * row


def _edge(
    dataset: StudyData, optimizer: OptimizerName, whole: float, row: float, size: int, count: int
) -> float:
    """About the rate at which a run turns unstable, or for an adaptive one is all noise."""
    recipe = OPTIMIZERS[optimizer]
    if recipe.factory == "sgd":
        momentum = recipe.options.get("momentum", 0)
        noise = row / size * (size < count)
        return 1 / (whole / (1 + momentum) + noise / (1 - momentum))
    # These step by about the rate, in the parameters' units, and Adagrad by less and less.
    fit = dataset.exact
    centre = fit.intercept + dataset.moments.x_mean @ fit.coef
    distance = max(np.abs(_standardised(fit.coef, dataset)).max(), np.abs(centre).max()) or 1
    return 3 * distance if optimizer == "adagrad" else distance * np.sqrt(size / count)


def _rates(edge: float) -> np.ndarray:
    """Round rates, up to about three times ``edge``."""
    top = int(np.floor(np.log10(3 * edge)))
    rates = [float(f"{m}e{power}") for power in range(top - _DECADES, top + 1) for m in _MANTISSAS]
    return np.array([rate for rate in rates if rate <= 3 * edge][-_DECADES * len(_MANTISSAS) :])


def _coef_error(sweep: gm.Sweep, exact: gm.Fit, dataset: StudyData) -> np.ndarray:
    length = np.linalg.norm(_standardised(exact.coef, dataset))
    if exact.status != gm.Status.OK or length == 0:
        return np.full(sweep.loss.shape, np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.linalg.norm(_standardised(sweep.coef - exact.coef, dataset), axis=-1) / length


def _standardised(coef: np.ndarray, dataset: StudyData) -> np.ndarray:
    """Along one axis. A shift that all classes share changes no probability, and is taken out."""
    if dataset.family != "multinomial":
        return coef * dataset.deviations
    scaled = (coef - coef.mean(-1, keepdims=True)) * dataset.deviations[:, None]
    return scaled.reshape(*scaled.shape[:-2], -1)
