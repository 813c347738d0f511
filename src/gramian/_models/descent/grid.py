"""The settings of a run or a sweep, checked and laid out as a grid of runs."""

import dataclasses
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from gramian._core import limits
from gramian._core.axes import Axes
from gramian._core.frozen import Frozen, PyTree, is_key
from gramian._data.checks import Range, has_tracer, integer, numbers
from gramian._models.descent.arguments import RunArguments, SweepArguments
from gramian._models.descent.guidance import SWITCHES, parse_switches
from gramian._models.descent.optimizers import ListedOptimizer, parse_optimizers
from gramian._results.descent import Sweep
from gramian._results.ranking import space
from gramian._solvers.descent.optimizer import Optimizer
from gramian._solvers.descent.outcome import owner_name
from gramian._solvers.descent.schedules import Schedules, is_named, listed_schedules, parse_schedule

#: Those of one round of ``"tune"``.
TUNED_RATES = 8


class Group(NamedTuple):
    """Runs that share a kernel and their orders of rows, by their places in the flattened grid."""

    runs: np.ndarray
    optimizer: Optimizer
    #: The names of its options that are real numbers.
    reals: tuple[str, ...]
    #: 0 for the full batch.
    batch_size: int
    #: What the optimiser's state goes by; empty if all runs have the same kind.
    owner: str
    #: The name of its model, if ``train`` has several.
    model: str
    #: Whether it takes ``variance_reduction``, and ``precondition``.
    switches: tuple[bool, ...]


class Grid(NamedTuple):
    """Each of ``settings`` is one value, or broadcasts against the grid's shape.

    Optimisers and schedules are there as their places, and the full batch as the size 0. There is
    no rate where it is automatic.
    """

    axes: Axes
    settings: dict[str, np.ndarray]
    optimizers: list[ListedOptimizer]
    schedules: Schedules
    #: The switches that are no setting, and are on for the runs in batches.
    defaults: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.axes.shape

    @property
    def seeds(self) -> int:
        """The replicates of each run, along a last axis."""
        return self.shape[-1] if self.axes.names[-1:] == ("seed",) else 1

    def spread(self, name: str) -> np.ndarray:
        value = self.settings[name]
        return space(value).broadcast_to(value, self.shape)

    def flat(self, name: str) -> np.ndarray:
        """(runs, seeds)."""
        return self.spread(name).reshape(-1, self.seeds)

    def with_rates(self, rates: np.ndarray) -> "Grid":
        """Other rates, along the last axis, for each setting of the axes before theirs."""
        axes = self.axes.with_values(self.axes.by_name | {"learning_rate": rates})
        own = rates.reshape(rates.shape + (1,) * (len(self.shape) - rates.ndim))
        return self._replace(axes=axes, settings=self.settings | {"learning_rate": own})

    @property
    def integers(self) -> tuple[str, ...]:
        """The optimisers' options that are axes of integers."""
        return tuple(dict.fromkeys(name for one in self.optimizers for name in one.integers))

    def groups(self) -> Iterator[Group]:
        labels, models = self.axes.texts("optimizer"), self.axes.texts("init")
        compiled = ["optimizer", "batch_size", *self.integers] + ["init"] * bool(models)
        compiled += [name for name in SWITCHES if name in self.settings]
        apart = compiled + ["seed"] * (self.seeds == 1 and np.ndim(self.settings["seed"]) > 0)
        keys = np.nan_to_num(np.stack([np.asarray(self.flat(name))[:, 0] for name in apart], 1))
        distinct, which = np.unique(keys.astype(int), axis=0, return_inverse=True)
        if len(np.unique(distinct[:, : len(compiled)], axis=0)) > limits.MAX_KERNELS:
            raise ValueError(
                "each pair of an optimizer, with its integer options, and a batch size is "
                f"compiled, and the limit is {limits.MAX_KERNELS} pairs: use fewer"
            )
        for i, key in enumerate(distinct.tolist()):
            shared = dict(zip(apart, key, strict=True))
            one, reals, listed = self.optimizers[shared["optimizer"]]
            integers = {name: shared[name] for name in listed}
            flags = one.flags + tuple((name, Frozen(value)) for name, value in integers.items())
            yield Group(
                np.flatnonzero(which == i),
                dataclasses.replace(one, flags=flags),
                tuple(reals),
                shared["batch_size"],
                owner_name(labels[shared["optimizer"]] if labels else None, integers),
                models[shared["init"]] if models else "",
                tuple(
                    bool(shared.get(name, name in self.defaults and shared["batch_size"]))
                    for name in SWITCHES
                ),
            )

    def check_size(self, entries: int, per_entry: int, per_run: int) -> None:
        runs = math.prod(self.shape)
        if (total := runs * ((entries + 1) * per_entry + per_run)) > limits.MAX_HISTORY:
            raise ValueError(
                f"the parameters and history of {runs:,} runs would hold {total:,} numbers, and "
                f"the limit is {limits.MAX_HISTORY:,}: use a smaller grid, no record_path, or "
                "fewer epochs, and continue the run with init=result"
            )


def parse_grid(given: RunArguments, sweeping: bool, models: tuple[str, ...] | None = None) -> Grid:
    """With no rates, the runs are those of the sweep that is continued."""
    ndim, resuming = (0, 1) if sweeping else 0, given.learning_rates is None
    if resuming and not isinstance(given.init, Sweep):
        raise TypeError(
            'learning_rates is missing: give a list of rates, one rate, "auto" or "tune"'
        )
    optimizers, optimizer = parse_optimizers(given.optimizer, given.optimizer_options)
    schedules, schedule_names, schedule = parse_schedules(given.schedule)
    values: dict[str, np.ndarray] = {
        "optimizer": optimizer,
        "batch_size": _batch_sizes(given.batch_size),
    } | (parse_switches(given) if isinstance(given, SweepArguments) else {})
    for name, value in (*values.items(), ("schedule", schedule)):
        if value.ndim and not sweeping:
            raise ValueError(f"descend takes one {name}: use gm.sweep to compare several")

    if models:
        places = np.arange(len(models), dtype=np.int32)
        values = {"optimizer": optimizer, "init": places} | values

    own: set[str] = set()  # the settings that have a row for each optimiser

    def add(name: str, label: str, each: list[object], **bounds: Unpack[Range]) -> None:
        rows = [
            np.array(np.nan) if v is None else numbers(label, v, ndim=ndim, **bounds) for v in each
        ]
        if len({np.shape(row) for row in rows} - {()}) > 1:
            raise ValueError(f"{label} must have as many values for one optimizer as for another")
        xp = jnp if has_tracer(rows) else np
        alike = all(value is each[0] for value in each)
        values[name] = rows[0] if alike else xp.stack(xp.broadcast_arrays(*rows))
        own.update(() if alike else [name])

    label = "learning_rates" if sweeping else "learning_rate"
    if given.tunes:
        if not sweeping or given.paired or isinstance(given.init, Sweep):
            raise ValueError(
                '"tune" adds an axis of rates: use it in a new sweep that is not paired'
            )
        add("learning_rate", label, [np.ones(TUNED_RATES)])
    elif rates := _rates(given.learning_rates, label, list(optimizers)):
        add("learning_rate", label, rates, at_least=0)
    values["schedule"] = schedule
    if isinstance(given, SweepArguments):
        add("lam", "lam", [given.lam], at_least=0)
        add("l1_ratio", "l1_ratio", [given.l1_ratio], at_least=0, at_most=1)
    numeric = [one.reals | one.integers for one in optimizers.values()]
    for name in dict.fromkeys(name for options in numeric for name in options):
        add(name, f"optimizer_options[{name!r}]", [options.get(name) for options in numeric])
        if all(name in one.integers for one in optimizers.values()):
            values[name] = values[name].astype(np.int32)
    values["seed"] = _seeds(given.seed, sweeping)

    axes, settings = ({}, values) if resuming else _laid_out(values, own, bool(given.paired))
    optimizer_names = tuple(optimizers) if optimizer.ndim else None
    grid = Grid(
        axes=Axes.of(axes, optimizer=optimizer_names, init=models, schedule=schedule_names),
        settings=settings,
        optimizers=list(optimizers.values()),
        schedules=Schedules(schedules, float(numbers("warmup", given.warmup, at_least=0))),
        defaults=tuple(name for name in SWITCHES if getattr(given, name, False) is None),
    )
    return _continued(grid, given.init) if resuming else grid


def _laid_out(
    values: dict[str, np.ndarray], own: set[str], paired: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The axes, and the settings along them."""
    lists = [name for name, value in values.items() if value.ndim > (name in own)]
    axis_of = {name: "run" if paired and name != "seed" else name for name in lists}
    axes: dict[str, np.ndarray] = {}
    for name, axis in axis_of.items():
        if (length := values[name].shape[-1]) == 0:
            raise ValueError(f"the grid is empty: {name} has no values")
        if len(axes.setdefault(axis, np.arange(length))) != length:
            raise ValueError(
                f"paired settings need one value for each run, but {lists[0]} has "
                f"{len(axes[axis])} and {name} has {length}"
            )
    places = dict(zip(axes, np.ix_(*axes.values()), strict=True))
    settings: dict[str, np.ndarray] = {}
    for name, value in values.items():
        index = [settings["optimizer"]] if name in own else []
        index += [places[axis_of[name]]] if name in axis_of else []
        settings[name] = value[tuple(index)] if index else value
    return {axis: values.get(axis, at) for axis, at in axes.items()}, settings


def _continued(grid: Grid, earlier: Sweep) -> Grid:
    """The axes of ``earlier``, and the settings that differed among its runs."""
    varied = {name: earlier._settings[name] for name in earlier._varied}
    for name in {*varied, *grid.settings} - {"learning_rate"}:
        if name not in varied and np.ndim(grid.settings[name]):
            raise ValueError(f"a continued sweep cannot gain an axis, and {name} is a list")
        listed = name not in ("optimizer", "schedule") or name not in varied
        listed = listed or np.ndim(grid.settings[name]) > 0
        same = earlier._axes.texts(name) == grid.axes.texts(name)
        if name not in grid.settings or not listed or not same:
            raise ValueError(f"the runs of init differ in {name}: repeat that option as it was")
    kept = {name: v if has_tracer(v) else np.asarray(v) for name, v in varied.items()}
    return grid._replace(axes=earlier._axes, settings=grid.settings | kept)


def _rates(given: object, label: str, optimizers: list[str]) -> list[object]:
    """For all optimisers or for each; none where they are automatic or come from ``init``."""
    if isinstance(given, str) and given != "auto":
        raise ValueError(f'{label} must be "auto" or numbers, or in a sweep "tune", not {given!r}')
    if callable(given):
        raise TypeError(f"{label} is a function: pass it as schedule=, with a rate of 1.0")
    if not isinstance(given, Mapping):
        return [] if isinstance(given, str | None) else [given]
    if set(given) != set(optimizers):
        raise ValueError(
            f"{label} is a dict, so its keys must be the names in a dict of optimizers"
        )
    return [given[name] for name in optimizers]


def parse_schedules(given: object) -> tuple[list[object], tuple[str, ...] | None, np.ndarray]:
    """The schedules, their names if they have any, and the place of each that was listed."""
    listed = listed_schedules(given)
    if listed is None:
        return [given], None, np.zeros((), np.int32)
    places = np.arange(len(listed), dtype=np.int32)
    if isinstance(given, Mapping):
        return listed, tuple(map(str, given)), places
    if not any(map(is_named, listed)) or not all(s is None or is_named(s) for s in listed):
        return listed, None, places
    named = [parse_schedule(schedule or "constant") for schedule in listed]
    distinct = list(dict.fromkeys(named))
    return [*distinct], tuple(map(str, distinct)), np.array([*map(distinct.index, named)], np.int32)


def _batch_sizes(given: object) -> np.ndarray:
    def checked(size: object) -> int:
        return 0 if size is None else min(integer("batch_size", size, 1), 2**31 - 1)

    if isinstance(given, Iterable) and np.ndim(np.asarray(given, object)):
        return np.array(list(map(checked, given)), np.int32)
    return np.array(checked(given), np.int32)


def _seeds(seed: PyTree, sweeping: bool) -> np.ndarray:
    if is_key(seed):
        seed = jax.random.bits(seed, dtype=jnp.uint32)
    if (count := operator.length_hint(seed)) > limits.MAX_SEEDS:
        raise ValueError(f"seed has {count:,} values, and the limit is {limits.MAX_SEEDS:,}")
    seeds = (jnp if has_tracer(seed) else np).asarray(seed)
    if (seeds.size and seeds.dtype.kind not in "iu") or seeds.ndim > sweeping:
        raise TypeError(
            f"seed must be an integer{' or a list of them' * sweeping}, not {seed!r:.60}"
        )
    if not has_tracer(seed) and ((seeds < 0) | (seeds >= 2**32)).any():
        raise ValueError(f"seed must be from 0 to 2**32 - 1, not {seed!r:.60}")
    return seeds.astype(np.uint32)
