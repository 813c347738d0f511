"""A search over the settings of descent: a sweep on each training set."""

import dataclasses
import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self, TypedDict

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.loss import Loss
from gramian._core.model import Params
from gramian._core.record import add_response_axis
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.dataset import Dataset
from gramian._data.sharding import Devices
from gramian._models.descent.arguments import Average, Schedule, SweepArguments, Switch
from gramian._models.descent.run import run_sweep
from gramian._models.options.types import Integer, Number
from gramian._models.selection.search import Validated, longer, penalty_reach
from gramian._results.candidates import CandidateFits
from gramian._results.descent import Sweep
from gramian._results.selection import CrossValidation
from gramian._selection.degrees import GridSettings
from gramian._selection.estimators import LinearFits, trial
from gramian._selection.folds import Folds, check_refits
from gramian._selection.host_splits import make_splits
from gramian._selection.metrics import Metric
from gramian._selection.validate import Needs, Trial
from gramian._solvers.descent.optimizer import Factory

_RATE_REACH = 5.0


class DescentOptions(TypedDict, total=False):
    """Those of ``sweep`` that ``cross_validate`` passes on.

    The others are its own, or would show a fold rows that it is to be scored on.
    """

    epochs: Integer | None
    batch_size: Integer | Sequence[Integer | None] | None
    schedule: Schedule | Sequence[Schedule] | Mapping[str, Schedule]
    optimizer: Factory | Sequence[Factory] | Mapping[str, Factory]
    optimizer_options: Mapping[str, object] | None
    loss: str | Callable[..., Array]
    delta: Number
    quantile: Number
    scale: bool
    shuffle: bool
    devices: Devices
    warmup: float
    updates: Integer | None
    average: Average
    variance_reduction: Switch
    precondition: Switch


def check_names(options: Collection[str], others: Collection[str]) -> None:
    for name in options:
        if name not in DescentOptions.__annotations__:
            close = difflib.get_close_matches(name, [*others, *DescentOptions.__annotations__], 1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"cross_validate has no option {name!r}{hint}")


@dataclasses.dataclass
class DescentSearch:
    """It is its own estimator. ``loss`` is how its runs predict."""

    data: Dataset
    folds: Folds
    metric: Metric
    given: SweepArguments
    loss: Loss

    def __post_init__(self) -> None:
        check_refits(self.folds)
        self.splits = make_splits(self.data.rows, self.folds, needs=self.needs)

    @property
    def needs(self) -> Needs:
        squared = self.loss.quadratic and not callable(self.given.loss)
        return "summary" if squared and self.given.batch_size is None else "rows"

    def fit(self, rows: Rows, start: LinearFits[Sweep] | None) -> LinearFits[Sweep]:
        sweep = run_sweep(self.data._replace(rows=rows), self.given)
        own = add_response_axis(sweep) if sweep._vector else sweep
        return LinearFits(Params(own.coef, own.intercept), sweep.status, self.loss, sweep)

    def run(self) -> Validated:
        found = trial(self, self.splits, self.metric)
        sweep, shape = found.solution, np.shape(found.status)

        def setting(name: str) -> Array:
            return xp.broadcast_to(xp.asarray(sweep._settings[name], backend.dtype), shape)

        settings = GridSettings(
            sweep._axes, setting("lam"), setting("l1_ratio"), None, sweep.learning_rate
        )
        fits = CandidateFits(stack=sweep)
        return Validated(settings, Trial(*found[:-1], fits), Status.DIVERGED)

    def grown(self, ends: Mapping[str, str]) -> Self:
        grown, given = dataclasses.replace(self), self.given
        if end := ends.get("lam"):
            given = dataclasses.replace(given, lam=longer(given.lam, end, penalty_reach(self.data)))
        if end := ends.get("learning_rate"):
            rates = given.learning_rates
            rates = (
                {name: longer(own, end, _RATE_REACH) for name, own in rates.items()}
                if isinstance(rates, Mapping)
                else longer(rates, end, _RATE_REACH)
            )
            given = dataclasses.replace(given, learning_rates=rates)
        grown.given, grown.splits = given, self.splits
        return grown

    def refit(self, result: CrossValidation, place: Array | int) -> None:
        return None
