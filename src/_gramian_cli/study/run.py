"""The whole study, from a table to its findings."""

import contextlib
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import gramian as gm
from _gramian_cli.reading import opened
from _gramian_cli.study.dataset import StudyData, study_data
from _gramian_cli.study.models import Comparison, compare_models, polynomials
from _gramian_cli.study.paths import Paths, first_updates
from _gramian_cli.study.rates import RateTrial, batch_trial, stability_limit, stochastic_trials
from gramian._io.tables.table import Table


@dataclass
class Findings:
    dataset: StudyData
    epochs: int
    seed: int
    trials: list[RateTrial]
    paths: Paths
    models: Comparison


def run_study(
    table: Table, file: str | None, epochs: int, seed: int, update: Callable[[str], None]
) -> Findings:
    data = opened(table, lambda at: update(f"Reading all rows: {at}"))
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        # A study tries settings that fail on purpose, and reports each one's status itself.
        warnings.simplefilter("ignore", gm.FitWarning)
        # Most of the time is compilation, so the work on the sample goes on in a second thread.
        beside = ThreadPoolExecutor(1)
        stack.callback(beside.shutdown, wait=False, cancel_futures=True)
        update("Solving the normal equation")
        dataset = study_data(table, file, data)
        by_degree = beside.submit(polynomials, dataset, seed)
        update("Sweeping rates and schedules")
        limit = stability_limit(data)
        stochastic = beside.submit(stochastic_trials, dataset, limit, epochs, seed)
        batch, paths = batch_trial(dataset, data, limit, epochs), first_updates(dataset, seed)
        update("Comparing models")
        models = compare_models(dataset, data, seed, by_degree.result)
        return Findings(dataset, epochs, seed, [batch, *stochastic.result()], paths, models)
