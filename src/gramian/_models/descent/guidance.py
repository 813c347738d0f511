"""``variance_reduction`` and ``precondition``: their defaults, and what they cannot go with."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import optax

from gramian._core.loss import Loss
from gramian._data.checks import has_tracer, is_zero
from gramian._models.descent.arguments import SweepArguments

SWITCHES = "variance_reduction", "precondition"


def with_switches(given: SweepArguments, named: Collection[str]) -> SweepArguments:
    """A switch stays None only if the steps are left to us. It is then on for runs in batches."""
    rate = given.learning_rates
    ours = (
        (rate is None or (isinstance(rate, str) and rate == "auto"))
        and "optimizer" not in named
        and given.optimizer is optax.sgd
        and not given.optimizer_options
        and given.schedule is None
        and given.average is None
        and is_zero(given.warmup)
        and isinstance(given.loss, str)
        and given.loss != "quantile"
    )
    if ours:
        return given
    reduced, preconditioned = (
        False if s is None else s for s in (given.variance_reduction, given.precondition)
    )
    return replace(given, variance_reduction=reduced, precondition=preconditioned)


def parse_switches(given: SweepArguments) -> dict[str, np.ndarray]:
    """Those that are set for some run: True, or a list for an axis."""
    found = {}
    for name in SWITCHES:
        if (value := getattr(given, name)) is None:
            continue
        array = np.asarray("traced" if has_tracer(value) else value)
        if array.ndim > 1 or (array.size and array.dtype != bool):
            raise TypeError(
                f"{name} must be True or False, or in a sweep a list, not {value!r:.60}"
            )
        if array.ndim or array:
            found[name] = array
    return found


def check_switches(given: SweepArguments, loss: Loss | None) -> None:
    for name, value in parse_switches(given).items():
        if not value.any():
            continue
        if loss is not None and not loss.smooth:
            raise ValueError(
                f"{name} needs a smooth loss, and the gradient of quantile loss jumps: use "
                'gm.quantile, or loss="huber" with a small delta'
            )
        if loss is None and name == "precondition":
            raise ValueError("precondition needs a built-in loss, whose curvature is known")
