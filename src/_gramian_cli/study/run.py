"""The whole study, from a table to its findings."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import gramian as gm
from _gramian_cli.arguments import Likelihood
from _gramian_cli.rows import in_passes, is_small
from _gramian_cli.study.dataset import StudyData, study_data
from _gramian_cli.study.models import Comparison, compare_models
from _gramian_cli.study.paths import Paths, first_updates
from _gramian_cli.study.plan import Plan
from _gramian_cli.study.rates import rate_trials
from _gramian_cli.study.trial import RateTrial, Reduced
from _gramian_cli.tables.table import Table
from gramian._for_command import CodedBatches, coded_rows


@dataclass
class Findings:
    dataset: StudyData
    plan: Plan
    #: For squared loss.
    paths: Paths | None
    models: Comparison
    sweeps: Future[tuple[list[RateTrial], Reduced | None]]

    @property
    def trials(self) -> list[RateTrial]:
        return self.sweeps.result()[0]

    @property
    def reduced(self) -> Reduced | None:
        """None if the study has only the full batch."""
        return self.sweeps.result()[1]


@contextlib.contextmanager
def studying(
    table: Table, file: str | None, family: Likelihood, plan: Plan, update: Callable[[str], None]
) -> Iterator[Findings]:
    """The sweeps are mostly compilation, so they go on in threads while the caller draws."""
    values = in_passes(table, lambda at: update(f"Reading all rows: {at}"))
    source = CodedBatches(lambda: map(table.layout.batch, values()), table.schema)
    data = coded_rows(source, is_small(table))
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        # A study tries settings that fail on purpose, and reports each one's status itself.
        warnings.simplefilter("ignore", gm.FitWarning)
        update("Finding the exact solution")
        dataset = study_data(table, file, data, family)
        # A table's rows are for one thread at a time, and batch descent needs only their moments.
        summary = data if data.rows.wide else dataset.moments
        beside = ThreadPoolExecutor(4)
        stack.callback(beside.shutdown, wait=False, cancel_futures=True)
        sweeps = beside.submit(rate_trials, dataset, summary, plan, beside)
        update("Comparing models")
        models = compare_models(dataset, data, plan.seed)
        paths = first_updates(dataset, plan.seed) if dataset.linear else None
        yield Findings(dataset, plan, paths, models, sweeps)
