"""One sweep of a study, and the choice of a rate among its runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import gramian as gm
from _gramian_cli.arguments import OptimizerName

#: Settings tie when their mean excess is within this factor. Two seeds of one setting differ so.
TIE = 3
#: An excess under this share of the loss is as good as none: the summary shows six digits.
NEGLIGIBLE = 1e-6


@dataclass(eq=False)
class RateTrial:
    """One batch size and optimiser, over the grid (rate, schedule, seed)."""

    #: 0 for the full batch.
    batch_size: int
    optimizer: OptimizerName
    #: It read the rows ``[::step]``, on which the exact solution has the loss ``floor``.
    step: int
    rows: int
    floor: float
    #: An excess below this is rounding.
    rounding: float
    sweep: gm.Sweep
    #: The distance from the solution over its length, in standardised units; NaN if not unique.
    coef_error: np.ndarray
    #: Of each rate, under the first schedule.
    forecast: gm.Forecast | None
    #: The sweep has its schedule last, and its rate among the others.
    design: gm.ScheduleDesign | None

    @property
    def kind(self) -> str:
        return {0: "batch", 1: "stochastic"}.get(self.batch_size, "mini-batch")

    @property
    def name(self) -> str:
        return self.kind + f" of {self.batch_size}" * (self.batch_size > 1)

    @property
    def title(self) -> str:
        return self.name + f", {self.optimizer}" * (self.optimizer != "sgd")

    @property
    def rates(self) -> np.ndarray:
        return self.sweep.axes["learning_rate"]

    @property
    def schedules(self) -> tuple[str, ...]:
        """The usual ones."""
        return self.sweep.axes["schedule"][: None if self.design is None else -1]

    @cached_property
    def summary(self) -> gm.SeedSummary:
        return self.sweep.over_seeds()

    @cached_property
    def excess(self) -> np.ndarray:
        """(rate, schedule): the mean over the seeds, or infinity for a setting unfit to advise.

        That is one which on any seed diverged, or blew up and was then saved by its schedule.
        """
        history = self.sweep.history
        steady = (history.max(-1) <= 10 * history[..., 0]).all(-1)
        return np.where(steady, np.maximum(self.summary.mean - self.floor, self.rounding), np.inf)

    @property
    def ends_at_edge(self) -> bool:
        """Whether no rate is steady, or one at an end of the grid is the best."""
        excess = self.excess[:, : len(self.schedules)].min(1)
        least = max(min(excess[0], excess[-1]), NEGLIGIBLE * self.floor)
        return bool(np.isinf(excess).all() or excess[1:-1].min() > least)

    def bar(self, least: float) -> float:
        """The largest excess that ties with ``least``."""
        return TIE * max(least, NEGLIGIBLE * self.floor)

    def choices(self) -> list["Choice"]:
        """For each usual schedule, the rates about its best that tie with it, and their middle."""
        found = []
        for schedule, excess in enumerate(self.excess.T[: len(self.schedules)]):
            best = int(excess.argmin())
            if np.isfinite(excess[best]):
                apart = np.flatnonzero(np.r_[True, excess > self.bar(excess[best]), True]) - 1
                low, high = int(apart[apart < best].max()) + 1, int(apart[apart > best].min()) - 1
                found.append(Choice(self, (low + high) // 2, schedule, low, high))
        return found

    @property
    def designed(self) -> "Choice | None":
        if self.design is None:
            return None
        rate = int(np.abs(self.rates - self.design.learning_rate).argmin())
        return Choice(self, rate, len(self.schedules), rate, rate)


class Reduced(NamedTuple):
    """The default in batches, with variance reduction and preconditioning, for each seed."""

    batch_size: int
    rows: int
    floor: float
    sweep: gm.Sweep
    coef_error: np.ndarray

    @property
    def title(self) -> str:
        return f"variance-reduced of {self.batch_size}"


class Choice(NamedTuple):
    """A setting of a trial and the ends of its range of tied rates, as places in the grid."""

    trial: RateTrial
    rate: int
    schedule: int
    low: int
    high: int

    @property
    def place(self) -> tuple[int, int]:
        return self.rate, self.schedule

    @property
    def learning_rate(self) -> float:
        return float(self.trial.rates[self.rate])

    @property
    def schedule_name(self) -> str:
        return str(self.trial.sweep.axes["schedule"][self.schedule])

    @property
    def excess(self) -> float:
        return float(self.trial.excess[self.place])

    @property
    def least(self) -> float:
        """The excess at the best of the tied rates."""
        return float(self.trial.excess[self.low : self.high + 1, self.schedule].min())

    @property
    def span(self) -> str:
        ends = dict.fromkeys([self.low, self.high])
        return " to ".join(f"{self.trial.rates[end]:.3g}" for end in ends)


def advised(trials: list[RateTrial]) -> Choice | None:
    """The first that ties with the best, since which of those is ahead depends on the seeds.

    One whose rate has a tied rate on either side comes before one that is good at a point only.
    """
    choices = [choice for trial in trials for choice in trial.choices()]
    bar = min((choice.trial.bar(choice.least) for choice in choices), default=0)
    tied = (choice for choice in choices if choice.least <= bar)
    return min(tied, key=lambda choice: not choice.low < choice.rate < choice.high, default=None)
