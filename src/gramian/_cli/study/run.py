"""The whole study, from a table to its findings."""

import contextlib
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import gramian as gm
from gramian._cli.reading import opened
from gramian._cli.study.models import Comparison, compare_models, polynomials
from gramian._cli.study.paths import Paths, first_updates
from gramian._cli.study.rates import Trial, batch_trial, stability_limit, stochastic_trials
from gramian._cli.study.subject import Subject, subject_of
from gramian._io.tables.table import Table


@dataclass
class Findings:
    subject: Subject
    epochs: int
    seed: int
    trials: list[Trial]
    paths: Paths
    models: Comparison


def run_study(
    table: Table, file: str | None, epochs: int, seed: int, update: Callable[[str], None]
) -> Findings:
    with (
        opened(table, lambda at: update(f"Reading all rows: {at}")) as data,
        warnings.catch_warnings(),
        contextlib.ExitStack() as stack,
    ):
        # A study tries settings that fail on purpose, and reports each one's status itself.
        warnings.simplefilter("ignore", gm.FitWarning)
        # Most of the time is compilation, so the work on the sample goes on in a second thread.
        beside = ThreadPoolExecutor(1)
        stack.callback(beside.shutdown, wait=False, cancel_futures=True)
        update("Solving the normal equation")
        subject = subject_of(table, file, data)
        by_degree = beside.submit(polynomials, subject, seed)
        update("Sweeping rates and schedules")
        limit = stability_limit(data)
        stochastic = beside.submit(stochastic_trials, subject, limit, epochs, seed)
        batch, paths = batch_trial(subject, data, limit, epochs), first_updates(subject, seed)
        update("Comparing models")
        models = compare_models(subject, data, seed, by_degree.result)
        return Findings(subject, epochs, seed, [batch, *stochastic.result()], paths, models)
