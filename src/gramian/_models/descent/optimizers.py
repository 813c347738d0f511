"""The optimisers of a sweep, each with its own options."""

import functools
import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

import jax
import numpy as np
import optax

from gramian._solvers.descent.optimizer import Factory, Optimizer, frozen


def parse_optimizers(
    given: object, options: Mapping[str, Any] | None
) -> tuple[dict[str, tuple[Optimizer, dict[str, object]]], np.ndarray]:
    """``parse_optimizer`` of each by name, and the place among those of each that was listed."""
    if isinstance(given, Mapping):
        listed = [(str(name), factory) for name, factory in given.items()]
    elif type(given) in (list, tuple):
        listed = [(_name(factory), factory) for factory in given]  # type: ignore[attr-defined]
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
    opened = {
        name: parse_optimizer(f, shared | (options.get(name) or {})) for name, f in named.items()
    }
    return opened, np.array([list(named).index(name) for name, _ in listed], np.int32)


def _name(factory: object) -> str:
    return getattr(getattr(factory, "func", factory), "__name__", "optimizer")


def parse_optimizer(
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
