"""The way into a public function: its arguments choose the backend that it runs on."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np

from gramian._core.backend import NUMPY, Backend, using
from gramian._core.rows import T
from gramian._data.checks import jax_arrays
from gramian._data.formula.resolve import drops_intercept
from gramian._data.kinds import is_stream
from gramian._solvers.descent.schedules import probe

P = ParamSpec("P")


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Run on the backend for the argument ``X``, or for the first if none has that name.

    A formula's ``0 +`` becomes ``fit_intercept=False`` here, before any option is read.
    """
    names = list(inspect.signature(function).parameters)
    place = names.index("X") if "X" in names else 0

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        given: dict[str, Any] = dict(zip(names, args, strict=False)) | kwargs
        data = given.get(names[place])
        if "fit_intercept" in names:
            data, dropped = drops_intercept(data, given.get("y"))
            if dropped and given.get("fit_intercept"):
                raise ValueError("the formula has no intercept, but fit_intercept is True")
            kwargs |= {"fit_intercept": False} if dropped else {}
            kwargs |= {"X": data} if "X" in kwargs else {}
            args = tuple(data if i == place else a for i, a in enumerate(args))
        with backend_for(data, (args, kwargs, probe(kwargs.get("schedule")))):
            return function(*args, **kwargs)

    return strict_booleans(call)


def strict_booleans(function: Callable[P, T]) -> Callable[P, T]:
    """Its boolean keywords take only booleans. Python would take ``scale="none"`` as true."""
    options = {
        name: option
        for name, option in inspect.signature(function).parameters.items()
        if isinstance(option.default, bool) or option.annotation == bool | None
    }

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        for name in options.keys() & kwargs:
            if not _suits(value := kwargs[name], options[name]):
                raise TypeError(f"{name} must be True or False, not {value!r:.60}")
        return function(*args, **kwargs)

    return call if options else function


def _suits(value: object, option: inspect.Parameter) -> bool:
    if callable(value):  # progress may be a function to report to
        return "Callable" in str(option.annotation)
    if isinstance(value, jax.Array):
        return value.dtype == np.bool_ and not value.ndim
    return isinstance(value, bool | np.bool_) or value is option.default


def backend_for(data: object, others: object = None) -> AbstractContextManager[None]:
    """JAX if the data are JAX arrays or there is a tracer among the ``others``; else the host."""
    # A stream is read on the host, also where its batches are JAX arrays.
    arrays = [] if is_stream(data) else list(jax_arrays(data))
    arrays += [array for array in jax_arrays(others) if isinstance(array, jax.core.Tracer)]
    if not arrays:
        return using(NUMPY)
    floats = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
    # Factorisations do not exist below float32.
    return using(Backend(jnp.result_type(*[jnp.float32, *floats] if floats else [float])))
