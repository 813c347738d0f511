"""The settings of a run or a sweep, checked and laid out as a grid of runs."""

import functools
import inspect
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gramian._api.options.descent import SweepArguments
from gramian._core.backend import xp
from gramian._core.limits import MAX_HISTORY
from gramian._core.penalty import Penalty
from gramian._data.checks import has_tracer, is_zero, numbers
from gramian._solvers.descent.optimizer import Factory, Hyperparameters, Optimizer, frozen
from gramian._solvers.descent.schedules import Schedules, named_schedules


class Grid(NamedTuple):
    """``values`` has every setting; those that are vectors are ``axes``, with the seed last."""

    values: dict[str, Any]
    axes: dict[str, Any]
    schedules: Schedules
    seeds: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes.values())

    def check_size(self, epochs: int, per_epoch: int, per_run: int) -> None:
        runs = math.prod(self.shape)
        if (total := runs * ((epochs + 1) * per_epoch + per_run)) > MAX_HISTORY:
            raise ValueError(
                f"the history of {runs:,} runs over {epochs:,} epochs would hold {total:,} "
                f"numbers, and the limit is {MAX_HISTORY:,}: use a smaller grid, no record_path, "
                "or fewer epochs, and continue the run with init=result"
            )

    def hyperparameters(self, unit: Penalty) -> Hyperparameters:
        """One run for each combination of the axes other than the seed."""
        names = [name for name in self.axes if name != "seed"]
        shape = [len(self.axes[name]) for name in names]

        def spread(name: str) -> Any:
            along = [-1 if other == name else 1 for other in names]
            return xp.broadcast_to(xp.reshape(self.values[name], along), shape).ravel()

        rate, schedule, lam, l1_ratio, *rest = map(spread, self.values)
        options = dict(zip([*self.values][4:], rest, strict=True))
        if is_zero(self.values["lam"]) and unit.bounds is None:
            return Hyperparameters(rate, schedule, None, options)
        lam = xp.where((lam >= 0) & (l1_ratio >= 0) & (l1_ratio <= 1), lam, xp.nan)
        lam, ratio = lam[:, None, None], l1_ratio[:, None, None]
        penalty = unit._replace(l1=ratio * unit.l1, l2=(1 - ratio) * unit.l2).times(lam)
        bounds = jax.tree.map(lambda side: xp.broadcast_to(side, penalty.l1.shape), unit.bounds)
        return Hyperparameters(rate, schedule, penalty._replace(bounds=bounds), options)


def open_grid(given: SweepArguments, numeric_options: Mapping[str, object], sweeping: bool) -> Grid:
    ndim = (0, 1) if sweeping else 0
    named = named_schedules(given.schedule)
    if named is not None and not sweeping:
        raise ValueError("descend takes one schedule: use gm.sweep to compare several")
    rate, rate_name = given.learning_rates, "learning_rates" if sweeping else "learning_rate"
    if isinstance(rate, str) and rate != "auto":
        raise ValueError(f'{rate_name} must be "auto" or numbers, not {rate!r}')
    if callable(rate):
        raise TypeError(f"{rate_name} is a function: pass it as schedule=, with a rate of 1.0")
    rate = 1 if isinstance(rate, str) else rate
    values = {
        "learning_rate": numbers(rate_name, rate, ndim=ndim, at_least=0),
        "schedule": np.int32(0) if named is None else np.arange(len(named), dtype=np.int32),
        "lam": numbers("lam", given.lam, ndim=ndim, at_least=0),
        "l1_ratio": numbers("l1_ratio", given.l1_ratio, ndim=ndim, at_least=0, at_most=1),
    }
    for name, value in numeric_options.items():
        values[name] = numbers(f"optimizer_options[{name!r}]", value, ndim=ndim)
    seeds = _seeds(given.seed, sweeping)
    axes = {name: value for name, value in {**values, "seed": seeds}.items() if value.ndim}
    for name, axis in axes.items():
        if len(axis) == 0:
            raise ValueError(f"the grid is empty: {name} has no values")
    schedules = Schedules([given.schedule] if named is None else [*named.values()])
    if schedules.constant:
        values["schedule"] = values["schedule"] * 0
    return Grid(values, axes, schedules, seeds.reshape(-1))


def open_optimizer(
    optimizer: object, options: Mapping[str, object] | None
) -> tuple[Optimizer, dict[str, object]]:
    """The optimiser, and its options that are real numbers.

    Looking inside a ``partial`` makes equal ones share their compiled code.
    """
    if isinstance(optimizer, optax.GradientTransformation) or not callable(optimizer):
        raise TypeError(
            "optimizer must be a factory that takes the rate, such as optax.adam rather than "
            "optax.adam(0.1); give its other arguments as optimizer_options"
        )
    bound: dict[str, Any] = {}
    if isinstance(optimizer, functools.partial) and not optimizer.args:
        bound, optimizer = optimizer.keywords, optimizer.func
    numeric: dict[str, object] = {}
    flags = {}
    for name, value in {**bound, **(options or {})}.items():
        if name == "learning_rate":
            raise TypeError("the optimizer is given its rate: pass learning_rate as an argument")
        if _is_numeric(optimizer, name, value):
            numeric[name] = value
        else:
            flags[name] = frozen(value)
    return Optimizer(optimizer, tuple(sorted(flags.items()))), numeric


def _is_numeric(factory: Factory, name: str, value: object) -> bool:
    """Whether an option is a real number or an axis of them, rather than one fixed value."""
    if "mask" in name or name in ("key", "seed"):
        return False
    if not isinstance(value, list | tuple):
        return isinstance(value, float | np.ndarray | np.floating | jax.Array)
    if type(value) in (list, tuple) and bool in map(type, value):
        raise TypeError(
            f"optimizer_options[{name!r}] is a list of switches, and only numbers can be an "
            "axis: run one sweep for each"
        )
    parameter = inspect.signature(factory).parameters.get(name)
    takes_tuple = parameter is not None and isinstance(parameter.default, tuple)
    return not takes_tuple and all(isinstance(v, Real | np.ndarray | jax.Array) for v in value)


def _seeds(seed: Any, sweeping: bool) -> Any:
    if isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        seed = jax.random.bits(seed, dtype=jnp.uint32)
    seeds = jnp.asarray(seed) if has_tracer(seed) else np.asarray(seed)
    if (seeds.size and seeds.dtype.kind not in "iu") or seeds.ndim > sweeping:
        raise TypeError(
            f"seed must be an integer{' or a list of them' * sweeping}, not {seed!r:.60}"
        )
    if not has_tracer(seed) and ((seeds < 0) | (seeds >= 2**32)).any():
        raise ValueError(f"seed must be from 0 to 2**32 - 1, not {seed!r:.60}")
    return seeds.astype(np.uint32)
