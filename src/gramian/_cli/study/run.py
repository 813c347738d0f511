"""The whole study, from a table to its findings."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import gramian as gm
from gramian._cli.reading import opened
from gramian._cli.study.models import Comparison, compare_models
from gramian._cli.study.paths import Paths, first_updates
from gramian._cli.study.rates import Trial, batch_trial, stochastic_trials
from gramian._cli.study.subject import Subject, subject_of
from gramian._files.table import Table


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
    ):
        # A study tries settings that fail on purpose, and reports each one's status itself.
        warnings.simplefilter("ignore", gm.FitWarning)
        update("Solving the normal equation")
        subject = subject_of(table, file, data)
        update("Sweeping rates and schedules")
        batch = batch_trial(subject, data, epochs)
        trials = [batch, *stochastic_trials(subject, batch.sweep.stability_limit, epochs, seed)]
        paths = first_updates(subject, seed)
        update("Comparing models")
        models = compare_models(subject, data, seed)
    return Findings(subject, epochs, seed, trials, paths, models)
