"""The whole study, from a table to its findings."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import gramian as gm
from _gramian_cli.reading import opened
from _gramian_cli.study.dataset import StudyData, study_data
from _gramian_cli.study.models import Comparison, compare_models
from _gramian_cli.study.paths import Paths, first_updates
from _gramian_cli.study.rates import RateTrial, rate_trials
from gramian._io.tables.table import Table


@dataclass
class Findings:
    dataset: StudyData
    epochs: int
    seed: int
    paths: Paths
    models: Comparison
    sweeps: Future[list[RateTrial]]

    @property
    def trials(self) -> list[RateTrial]:
        return self.sweeps.result()


@contextlib.contextmanager
def studying(
    table: Table, file: str | None, epochs: int, seed: int, update: Callable[[str], None]
) -> Iterator[Findings]:
    """The sweeps are mostly compilation, so they go on in threads while the caller draws."""
    data = opened(table, lambda at: update(f"Reading all rows: {at}"))
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        # A study tries settings that fail on purpose, and reports each one's status itself.
        warnings.simplefilter("ignore", gm.FitWarning)
        update("Solving the normal equation")
        dataset = study_data(table, file, data)
        # A table's rows are for one thread at a time, and batch descent needs only their moments.
        summary = data if data.rows.wide else dataset.moments
        beside = ThreadPoolExecutor(3)
        stack.callback(beside.shutdown, wait=False, cancel_futures=True)
        sweeps = beside.submit(rate_trials, dataset, summary, epochs, seed, beside)
        update("Comparing models")
        models = compare_models(dataset, data, seed)
        yield Findings(dataset, epochs, seed, first_updates(dataset, seed), models, sweeps)
