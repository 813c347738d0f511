"""The options of a study that all its runs share: budget, averaging, metrics and progress."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend
from gramian._data.checks import choice, integer, numbers
from gramian._models.descent.arguments import Average, RunArguments
from gramian._models.descent.options import optional_integer
from gramian._solvers.descent.driver import Budget

Metrics: TypeAlias = tuple[tuple[str, Callable[..., Array]], ...]


def parse_budget(given: RunArguments, size: int | None, default_epochs: int | None) -> Budget:
    epochs = None if given.epochs is None else integer("epochs", given.epochs)
    updates = None if given.updates is None else integer("updates", given.updates)
    if epochs is not None and updates is not None:
        raise TypeError("give the budget as epochs or as updates, not both")
    if updates is None and (epochs := default_epochs if epochs is None else epochs) is None:
        raise TypeError("the budget is missing: give epochs or updates")
    if isinstance(spacing := given.record_every, str | tuple):
        kind, count = spacing if isinstance(spacing, tuple) and len(spacing) == 2 else (spacing, 10)
        choice("record_every", kind, ["log"])
        per_decade = integer("the entries for each tenfold of updates", count, 1)
        return Budget(epochs, updates, None, _average(given.average), min(per_decade, 10**5))
    every = optional_integer("record_every", spacing)
    if (every or 0) * (size or 1) > limits.MAX_PERIOD_ROWS:
        raise ValueError(
            f"record_every times batch_size is at most {limits.MAX_PERIOD_ROWS:,} rows: record "
            "more often, or leave it out to record each epoch"
        )
    return Budget(epochs, updates, every, _average(given.average))


def _average(given: Average) -> tuple[float | None, float] | None:
    if given is None:
        return None
    kind, amount = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    if choice("average", kind, ["polyak", "tail", "exponential"][amount is not None :]) == "polyak":
        return None, 1.0
    default = 0.5 if kind == "tail" else 0.99
    number = float(numbers("average", default if amount is None else amount, above=0, at_most=1))
    return (number, 1.0) if kind == "tail" else (None, number)


def parse_metrics(given: object) -> Metrics:
    if given is None:
        return ()
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise TypeError("metrics must be a dict of functions by name")
    return tuple((str(name), metric) for name, metric in given.items())


def parse_goal(given: RunArguments, metrics: tuple[str, ...]) -> tuple[str, bool] | None:
    """The measure that ``best`` goes by, and whether more is better."""
    if given.best_by is None:
        if given.maximize:
            raise ValueError("maximize needs best_by, the name of a metric")
        return None
    losses = ["loss"] if given.validation is None else ["loss", "validation_loss"]
    return choice("best_by", given.best_by, [*losses, *metrics]), bool(given.maximize)


@contextlib.contextmanager
def showing(
    progress: bool | Callable[[float], object], parts: int
) -> Iterator[Callable[[float], None]]:
    """A function to be told each further share of one of the ``parts`` that is done."""
    if progress and not backend.host:
        raise ValueError(
            "on JAX arrays a run is one compiled call: pass NumPy data to see progress"
        )
    done = 0.0

    def report(share: float) -> None:
        nonlocal done
        done += share / parts
        if callable(progress):
            progress(min(round(done, 9), 1.0))
        elif progress:
            print(f"\r{done:4.0%} of the runs' updates", end="", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        if progress and not callable(progress):
            print(file=sys.stderr)
