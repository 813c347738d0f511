"""A continued run keeps the options that are not given again, or is refused."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from gramian._core.frozen import PyTree, is_key
from gramian._core.model import Params
from gramian._data.checks import has_tracer, is_zero
from gramian._data.messages import listing
from gramian._models.descent.arguments import RunArguments, SweepArguments, TrainArguments
from gramian._models.descent.grid import parse_schedules
from gramian._models.descent.guidance import SWITCHES
from gramian._models.descent.optimizers import parse_optimizers
from gramian._results.descent import LOSS_SETTING, Descent, Sweep
from gramian._results.run_options import RunOptions
from gramian._solvers.descent.optimizer import Factory, optax_factories, optax_name

A = TypeVar("A", SweepArguments, TrainArguments)

#: These belong to one call.
_OF_A_CALL = "X", "y", "data", "init", "epochs", "updates", "progress", "devices", "checkpoint"
#: A result has these among its ``_settings``, as arrays.
LOSS_NUMBERS = "delta", "quantile", "power", "theta"
_NUMBERS = "learning_rates", "lam", "l1_ratio", "seed", *LOSS_NUMBERS
#: A result holds no rows, so it knows only that there were some.
_ROWS = "weights", "validation"


def kept_options(given: RunArguments) -> RunOptions:
    options = {name: v for name, v in vars(given).items() if name not in _OF_A_CALL + _NUMBERS}
    rows = [name for name in _ROWS if options.pop(name, None) is not None]
    options["optimizer"] = _each(lambda factory: optax_name(factory) or factory, given.optimizer)
    plain, at_hand = {}, {}
    for name, value in options.items():
        try:
            plain[name] = _plain(value)
        except TypeError:
            at_hand[name] = value
    return RunOptions(plain, (*rows, *at_hand), at_hand)


def _plain(value: object) -> object:
    """A copy that a file can hold."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array) and not is_key(value):
        if (array := np.array(value)).dtype.kind in "biuf":  # a tracer raises TypeError
            return array[()]
    elif isinstance(value, Params):
        return Params(*map(_plain, value))
    elif isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(item) for key, item in value.items()}
    elif isinstance(value, list | range):
        return list(map(_plain, value))
    elif isinstance(value, tuple) and type(value) is tuple:
        return tuple(map(_plain, value))
    raise TypeError


def with_kept_options(given: A, named: Collection[str]) -> A:
    """The arguments, with those of the run in ``init`` for all that the call has not ``named``."""
    earlier = given.init
    if not isinstance(earlier, Descent):
        return given
    wanted, known = vars(given).keys() - set(named), earlier._options.known
    if lost := [name for name in earlier._options.lost if name in wanted - known.keys()]:
        raise ValueError(
            f"the run in init could not keep its {listing(lost)}: give that again, or None for "
            "none, or start afresh from init=result.params"
        )
    whole = isinstance(earlier, Sweep) and _goes_on_whole(earlier, given, named)
    settings = _Settings(earlier, whole)
    kept: dict[str, PyTree] = {name: known[name] for name in wanted & known.keys()}
    kept |= settings.numbers(wanted) | settings.optimizer(given, wanted)
    if (
        given.epochs is None
        and given.updates is None
        and kept.get("tol") is not None
        and is_zero(kept["tol"])
    ):
        del kept["tol"]  # which asked for all of a budget, and now there is none
    if whole:
        kept["learning_rates"] = None
        return dataclasses.replace(given, **kept)
    if np.ndim(kept.get("batch_size", 0)):
        kept["batch_size"] = settings.integer("batch_size") or None
    kept |= {name: bool(settings.integer(name)) for name in SWITCHES if np.ndim(kept.get(name, 0))}
    schedules, _, places = parse_schedules(kept.get("schedule"))
    if places.ndim:
        kept["schedule"] = schedules[settings.integer("schedule")]
    if given.learning_rates is None:
        automatic = "learning_rate" not in earlier._settings
        kept["learning_rates"] = "auto" if automatic else settings.value("learning_rate")
    return dataclasses.replace(given, **kept)


def _goes_on_whole(earlier: Sweep, given: RunArguments, named: Collection[str]) -> bool:
    """Whether the call gives no rates, or of the sweep's axes repeats the rates alone."""
    rates, before = given.learning_rates, earlier._axes.by_name.get("learning_rate")
    if rates is None or before is None or has_tracer((rates, before)):
        return rates is None
    each = list(rates.values()) if isinstance(rates, Mapping) else rates
    same = np.shape(np.asarray(each, object)) == before.shape
    same = same and np.array_equal(np.asarray(each, before.dtype), before)
    return same and {*earlier._varied, "optimizer_options"}.isdisjoint(set(named) - {"init"})


class _Settings(NamedTuple):
    """Those of earlier runs. In a ``whole`` grid, ``parse_grid`` gives each run its own."""

    earlier: Descent
    whole: bool

    def value(self, name: str) -> np.ndarray:
        """The one that all the runs have."""
        values = self.earlier._settings[name]
        varied = isinstance(self.earlier, Sweep) and name in self.earlier._varied
        if varied and not self.whole and (has_tracer(values) or np.unique(values).size > 1):
            raise ValueError(
                f"the runs of init differ in {name}: repeat that option, or leave out "
                "learning_rates to continue each run at its own settings"
            )
        return values.ravel()[0]

    def integer(self, name: str) -> int:
        if has_tracer(value := self.value(name)):
            raise ValueError(f"the {name} of the run in init is traced: give it again")
        return int(value)

    def numbers(self, wanted: Collection[str]) -> dict[str, np.ndarray]:
        stored = self.earlier._settings
        names = {n.removeprefix(LOSS_SETTING): n for n in stored if n.startswith(LOSS_SETTING)}
        names |= {"seed": "seed"}
        names |= {} if self.earlier.coef is None else {"lam": "lam", "l1_ratio": "l1_ratio"}
        return {
            name: self.value(at) for name, at in names.items() if name in wanted and at in stored
        }

    def optimizer(self, given: RunArguments, wanted: Collection[str]) -> dict[str, PyTree]:
        """With its options, unless the call names another, whose options they are not."""
        known = self.earlier._options.known
        was = _each(_factory_named, known.get("optimizer", given.optimizer))
        now = was if "optimizer" in wanted else given.optimizer
        options = known.get("optimizer_options") if "optimizer_options" in wanted else None
        if not self.whole and (
            ("optimizer" in wanted and not callable(was)) or (options and callable(now))
        ):
            was, options = self._of_one_run(was, options)
        if "optimizer" not in wanted and _factories(was) != _factories(now):
            options = None
        found = {"optimizer": was, "optimizer_options": options}
        return {name: value for name, value in found.items() if name in wanted}

    def _of_one_run(self, listed: object, options: PyTree) -> tuple[Factory, dict[str, object]]:
        parsed, places = parse_optimizers(listed, options)
        one = list(parsed.values())[self.integer("optimizer") if places.ndim else 0]
        own = {name: flag.value for name, flag in one.optimizer.flags}
        own |= {name: self.value(name) for name in one.reals}
        return one.optimizer.factory, own | {name: self.integer(name) for name in one.integers}


def _each(function: Callable[[object], object], optimizers: object) -> object:
    if isinstance(optimizers, Mapping):
        return {name: function(one) for name, one in optimizers.items()}
    if isinstance(optimizers, list | tuple):
        return list(map(function, optimizers))
    return function(optimizers)


def _factory_named(stored: object) -> object:
    return optax_factories().get(stored) if isinstance(stored, str) else stored


def _factories(optimizers: object) -> object:
    """The names of those that are optax's. A user's own are made anew, so they count as alike."""
    return _each(lambda factory: optax_name(getattr(factory, "func", factory)), optimizers)
