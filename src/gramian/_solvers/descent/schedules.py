"""Schedules, evaluated to tables of multipliers. A table is data, so a new one does not compile."""

import contextlib
import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Literal

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._data.checks import check_range, choice, numbers

#: What optax's schedules are made of. JAX would compile each of these operations on its own.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ["add", "cos", "exp", "floor", "log", "pow", "sqrt"]},
    **{name: getattr(operator, name) for name in ["sub", "mul", "neg", "lt", "le", "gt", "ge"]},
    "div": np.divide,  # which the cast to an integer result truncates, as in JAX
    "min": np.minimum,
    "max": np.maximum,
    "convert_element_type": np.asarray,
    "select_n": lambda which, *cases: np.choose(which, cases),
}


#: Each takes the share of the updates after the warm-up that are done.
SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": lambda u: 1 + 0 * u,
    "cosine": lambda u: (1 + xp.cos(np.pi * u)) / 2,
    "linear": lambda u: 1 - u,
    "exponential": lambda u: 0.01**u,
    "inverse-time": lambda u: 1 / (1 + 99 * u),
    "warmup-stable-decay": lambda u: xp.minimum(1, 5 * (1 - u)),
}


def named_schedules(given: Any) -> dict[Any, Any] | None:
    """The schedules of a grid by name or position, or None where ``given`` is a single one."""
    if isinstance(given, Mapping):
        return {str(name): schedule for name, schedule in given.items()}
    if isinstance(given, Sequence) and not isinstance(given, str):
        whole = (s is None or callable(s) or isinstance(s, str) or np.ndim(s) for s in given)
        several = not given or any(whole)
    else:
        several = np.ndim(given) == 2
    return dict(enumerate(given)) if several else None


def probe(given: object) -> list[object]:
    """Values that are tracers if a schedule holds one."""
    schedules = (named_schedules(given) or {0: given}).values()
    return [_traced(s).consts if callable(s) else s for s in schedules]


class Schedules:
    """Each is None, a name, a function of the update count, or an array whose last value holds.

    ``warmup`` is a number of updates, or below 1 a share of ``total``, to which names stretch.
    """

    def __init__(self, schedules: Sequence[Any], warmup: float = 0) -> None:
        self.schedules, self.warmup = [_checked(schedule) for schedule in schedules], warmup
        self.constant = not warmup and all(schedule is None for schedule in schedules)
        self.total: Any = None
        self._jaxprs = [_traced(s) if callable(s) else None for s in schedules]

    def stretched(self, total: Any) -> "Schedules":
        other = copy.copy(self)
        other.total = total
        return other

    def whole(self, first: Array | int, steps: int, periods: int) -> Array:
        """For JAX input: all multipliers from update ``first``, or of any period if constant."""
        length = steps if self.constant else max(periods, 1) * steps
        if length * len(self.schedules) > limits.MAX_MULTIPLIERS:
            raise ValueError(
                f"with JAX input, schedules are evaluated for all {length:,} updates at once, "
                f"and the limit is {limits.MAX_MULTIPLIERS:,} values: pass NumPy data, or continue "
                "a shorter run"
            )
        return self.table(0, length, 0) if self.constant else self.at(first + xp.arange(length))

    def table(self, first: Any, length: int, used: int) -> Any:
        """(S, length) multipliers from update ``first``, of which the run takes ``used``."""
        if self.constant:
            return np.ones((1, length), backend.dtype)
        return np.pad(self.checked_at(first + np.arange(used)), [(0, 0), (0, length - used)])

    def checked_at(self, counts: Any) -> Any:
        """(S, len(counts)). On the host, a negative or infinite multiplier is an error."""
        if not backend.host:
            return self.at(counts)
        table = np.asarray(self.at(counts))
        good = (np.isfinite(table) & (table >= 0)).all(0)
        if not good.all():
            at = int(np.argmin(good))
            check_range(f"the schedule at update {counts[at]}", table[:, at].min(), at_least=0)
            raise ValueError(f"the schedule at update {counts[at]} is infinite")
        return table

    def at(self, counts: Any) -> Array:
        ramp = (
            self.warmup if self.warmup >= 1 else self.warmup and xp.round(self.warmup * self.total)
        )

        def row(schedule: Any, jaxpr: ClosedJaxpr | None) -> Any:
            if isinstance(schedule, str):
                done = (counts - ramp) / xp.maximum(self.total - ramp, 1)
                return SCHEDULES[schedule](xp.clip(done, 0, 1))
            if jaxpr is None:
                return xp.asarray(schedule)[xp.minimum(counts, len(schedule) - 1)]
            if not backend.host:
                return jax.vmap(schedule)(counts)
            with contextlib.suppress(KeyError):
                return np.broadcast_to(_in_numpy(jaxpr, counts)[0], counts.shape)
            few_shapes = np.resize(counts, 1 << len(counts).bit_length())
            return np.asarray(jax.vmap(schedule)(jax.device_put(few_shapes)))[: len(counts)]

        table = xp.stack(list(map(row, self.schedules, self._jaxprs))).astype(backend.dtype)
        rise = xp.where(counts < ramp, counts / xp.maximum(ramp, 1), 1) if self.warmup else 1
        return (rise * table).astype(backend.dtype)


def _checked(schedule: Any) -> Any:
    if callable(schedule):
        return schedule
    if isinstance(schedule, str):
        return choice("schedule", schedule, list(SCHEDULES))
    values = numbers("schedule", [1] if schedule is None else schedule, ndim=1, at_least=0)
    if len(values) == 0:
        raise ValueError("schedule is an empty array")
    return values


def _traced(schedule: Callable[[Array], Array]) -> ClosedJaxpr:
    try:
        return jax.make_jaxpr(lambda count: schedule(count))(np.int64(0))  # never from a cache
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            "schedule is called with a JAX array, so write it with jax.numpy, without "
            "math or if; or pass its multipliers as an array"
        ) from error


def _in_numpy(closed: ClosedJaxpr, *args: Any) -> list[Any]:
    """A jaxpr of scalars, on whole arrays. An operation that is not listed is a ``KeyError``."""
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))

    def read(atom: Any) -> np.ndarray:
        value = atom.val if isinstance(atom, Literal) else known[atom]
        return np.asarray(value).astype(atom.aval.dtype)

    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, map(read, equation.invars)
        inner = equation.params["jaxpr"] if name == "jit" else None
        results = _in_numpy(inner, *given) if inner else [_IN_NUMPY[name](*given)]
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
