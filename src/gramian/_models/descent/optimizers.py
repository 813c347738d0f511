"""The optimisers of a sweep, each with its own options."""

import functools
import inspect
from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import jax
import numpy as np
import optax

from gramian._core.frozen import Frozen
from gramian._data.checks import has_tracer
from gramian._solvers.descent.optimizer import Factory, Optimizer


class ListedOptimizer(NamedTuple):
    """With the options that may differ among its runs, each one value or a list."""

    optimizer: Optimizer
    reals: dict[str, object]
    #: These may set the shape of its state, so each value is compiled.
    integers: dict[str, object]


def parse_optimizers(
    given: object, options: Mapping[str, object] | None
) -> tuple[dict[str, ListedOptimizer], np.ndarray]:
    """``parse_optimizer`` of each by name, and the place among those of each that was listed."""
    if isinstance(given, Mapping):
        listed = [(str(name), factory) for name, factory in given.items()]
    elif isinstance(given, list | tuple) and not isinstance(given, optax.GradientTransformation):
        listed = [(_name(factory), factory) for factory in given]
    else:
        return {"": parse_optimizer(given, options)}, np.zeros((), np.int32)
    named, options = dict(listed), options or {}
    if any(named[name] is not factory for name, factory in listed):
        raise ValueError(
            "two optimizers have one name: give them as a dict, with names of your own"
        )
    shared = {key: value for key, value in options.items() if key not in named}
    for key, value in shared.items():
        if isinstance(value, Mapping) and "mask" not in key:
            raise ValueError(
                f"optimizer_options has options for {key!r}, which is not an optimizer"
            )
    parsed = {}
    for name, factory in named.items():
        own = options.get(name) or {}
        if not isinstance(own, Mapping):
            raise TypeError(
                f"optimizer_options[{name!r}] must be a dict of that optimizer's options"
            )
        parsed[name] = parse_optimizer(factory, shared | dict(own))
    return parsed, np.array([list(named).index(name) for name, _ in listed], np.int32)


def _name(factory: object) -> str:
    return getattr(getattr(factory, "func", factory), "__name__", "optimizer")


def parse_optimizer(optimizer: object, options: Mapping[str, object] | None) -> ListedOptimizer:
    """Looking inside a ``partial`` makes equal ones share their compiled code."""
    if isinstance(optimizer, optax.GradientTransformation) or not callable(optimizer):
        raise TypeError(
            "optimizer must be a factory that takes the rate, such as optax.adam rather than "
            "optax.adam(0.1); give its other arguments as optimizer_options"
        )
    bound: dict[str, object] = {}
    if isinstance(optimizer, functools.partial) and not optimizer.args:
        bound, optimizer = optimizer.keywords, optimizer.func
    reals, integers, flags = {}, {}, {}
    for name, value in {**bound, **(options or {})}.items():
        if name == "learning_rate":
            raise TypeError("the optimizer is given its rate: pass learning_rate as an argument")
        if not _is_numeric(optimizer, name, value):
            flags[name] = Frozen(value)
        elif _is_integers(optimizer, name, value):
            integers[name] = value
        else:
            reals[name] = value
    return ListedOptimizer(Optimizer(optimizer, tuple(sorted(flags.items()))), reals, integers)


def _is_integers(factory: Factory, name: str, value: object) -> bool:
    """Whether an option is an axis of integers, other than whole values of a real number."""
    if has_tracer(value) or (array := np.asarray(value)).ndim == 0:
        return False
    return array.dtype.kind in "iu" and not isinstance(_default(factory, name), float)


def _default(factory: Factory, name: str) -> object:
    return getattr(inspect.signature(factory).parameters.get(name), "default", None)


def _is_numeric(factory: Factory, name: str, value: object) -> bool:
    """Whether an option is a real number or an axis of numbers, rather than one fixed value."""
    if "mask" in name or name in ("key", "seed"):
        return False
    if not isinstance(value, list | tuple | range):
        return isinstance(value, float | np.ndarray | np.floating | jax.Array)
    if type(value) in (list, tuple) and bool in map(type, value):
        raise TypeError(
            f"optimizer_options[{name!r}] is a list of switches, and only numbers can be an "
            "axis: run one sweep for each"
        )
    takes_tuple = isinstance(_default(factory, name), tuple)
    return not takes_tuple and all(isinstance(v, Real | np.ndarray | jax.Array) for v in value)
