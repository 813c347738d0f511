"""Schedules, evaluated to tables of multipliers. A table is data, so a new one does not compile."""

import contextlib
import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Literal, Var
from jax.typing import ArrayLike

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.frozen import identity_of
from gramian._data.checks import check_range, choice, integer, numbers

#: What optax's schedules are made of. JAX would compile each of these operations on its own, for
#: each length of run, which adds half to the time of a first sweep or forecast.
_IN_NUMPY: dict[str, Callable[..., ArrayLike]] = {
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


class Named(NamedTuple):
    """One of ``SCHEDULES`` over ``length`` updates, or if that is None over those of the run."""

    name: str
    length: int | None = None

    def __str__(self) -> str:
        return self.name if self.length is None else f"{self.name} over {self.length}"


#: An array has a multiplier for each update, and its last then holds.
Schedule: TypeAlias = Named | Callable[[Array], Array] | Array


def is_named(given: object) -> bool:
    """Whether it is a name, or a name and a length."""
    match given:
        case str() | Named() | tuple((str(), Real())):
            return True
    return False


def listed_schedules(given: object) -> list[object] | None:
    """The schedules of a grid, or None where ``given`` is a single one."""
    if isinstance(given, Mapping):
        return list(given.values())
    if isinstance(given, np.ndarray | jax.Array):
        return list(given) if given.ndim == 2 else None
    if not isinstance(given, Sequence) or is_named(given):
        return None
    whole = (s is None or callable(s) or is_named(s) or np.ndim(s) for s in given)
    return list(given) if not given or any(whole) else None


def probe(given: object) -> list[object]:
    """Values that are tracers if a schedule holds one."""
    return [_traced(s).consts if callable(s) else s for s in listed_schedules(given) or [given]]


def parse_schedule(given: object) -> Schedule:
    if callable(given):
        return given
    if isinstance(given, str | tuple) and is_named(given):
        name, length = (given, None) if isinstance(given, str) else given
        length = None if length is None else integer("a schedule's length", length, 1)
        return Named(choice("schedule", name, list(SCHEDULES)), length)
    values = numbers("schedule", [1] if given is None else given, ndim=1, at_least=0)
    if len(values) == 0:
        raise ValueError("schedule is an empty array")
    return values


class Schedules:
    """``warmup`` is a number of updates, or below 1 a share of a schedule's length."""

    def __init__(self, schedules: Sequence[object], warmup: float = 0) -> None:
        self.schedules, self.warmup = list(map(parse_schedule, schedules)), warmup
        self.constant = not warmup and all(schedule is None for schedule in schedules)
        #: The updates by the end of the run, from the first part of a continued one on.
        self.total: Array | int = 0
        self._jaxprs = [_traced(s) if callable(s) else None for s in self.schedules]

    @property
    def identity(self) -> list[object]:
        """With each function as its trace."""
        both = zip(self.schedules, self._jaxprs, strict=True)
        return [schedule if jaxpr is None else identity_of(jaxpr) for schedule, jaxpr in both]

    def stretched(self, total: Array | int) -> "Schedules":
        other = copy.copy(self)
        other.total = total
        return other

    def tail_start(self, first: Array | int, share: float) -> Array:
        """Where the last ``share`` of the updates begins, for a run that starts at ``first``."""
        told = {s.length if isinstance(s, Named) else None for s in self.schedules}
        length = told.pop() if len(told) == 1 else None
        start = xp.floor((1 - share) * (length or self.total))
        return start if length else xp.maximum(first, start)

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

    def table(self, first: Array | int, length: int, used: int) -> Array:
        """(S, length) multipliers from update ``first``, of which the run takes ``used``."""
        if self.constant:
            return xp.ones((1, length), backend.dtype)
        return xp.pad(self.checked_at(first + xp.arange(used)), [(0, 0), (0, length - used)])

    def checked_at(self, counts: Array) -> Array:
        """(S, len(counts)). On the host, a negative or infinite multiplier is an error."""
        if not backend.host:
            return self.at(counts)
        table = xp.asarray(self.at(counts))
        good = (np.isfinite(table) & (table >= 0)).all(0)
        if not good.all():
            at = int(np.argmin(good))
            check_range(
                f"the schedule at update {counts[at]}", np.asarray(table[:, at].min()), at_least=0
            )
            raise ValueError(f"the schedule at update {counts[at]} is infinite")
        return table

    def at(self, counts: Array) -> Array:
        def row(schedule: Schedule, jaxpr: ClosedJaxpr | None) -> Array:
            total = (isinstance(schedule, Named) and schedule.length) or self.total
            ramp = self.warmup if self.warmup >= 1 else xp.round(self.warmup * total)
            if isinstance(schedule, Named):
                done = (counts - ramp) / xp.maximum(total - ramp, 1)
                values = SCHEDULES[schedule.name](xp.clip(done, 0, 1))
            elif callable(schedule):
                values = _called(schedule, jaxpr, counts)
            else:
                values = xp.asarray(schedule)[xp.minimum(counts, len(schedule) - 1)]
            rise = xp.where(counts < ramp, counts / xp.maximum(ramp, 1), 1) if self.warmup else 1
            return (rise * values.astype(backend.dtype)).astype(backend.dtype)

        return xp.stack(list(map(row, self.schedules, self._jaxprs)))


def _called(schedule: Callable[[Array], Array], jaxpr: ClosedJaxpr | None, counts: Array) -> Array:
    if jaxpr is None or not backend.host:
        return jax.vmap(schedule)(counts)
    with contextlib.suppress(KeyError):
        return xp.broadcast_to(_in_numpy(jaxpr, counts)[0], counts.shape)
    few_shapes = np.resize(counts, 1 << len(counts).bit_length())
    return xp.asarray(jax.vmap(schedule)(jax.device_put(few_shapes)))[: len(counts)]


def _traced(schedule: Callable[[Array], Array]) -> ClosedJaxpr:
    try:
        return jax.make_jaxpr(lambda count: schedule(count))(np.int64(0))  # never from a cache
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            "schedule is called with a JAX array, so write it with jax.numpy, without "
            "math or if; or pass its multipliers as an array"
        ) from error


def _in_numpy(closed: ClosedJaxpr, *args: ArrayLike) -> list[np.ndarray]:
    """A jaxpr of scalars, on whole arrays. An operation that is not listed is a ``KeyError``."""
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))

    def read(atom: Literal | Var) -> np.ndarray:
        value = atom.val if isinstance(atom, Literal) else known[atom]
        return np.asarray(value).astype(getattr(atom.aval, "dtype", None))

    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, map(read, equation.invars)
        inner = equation.params["jaxpr"] if name == "jit" else None
        results = _in_numpy(inner, *given) if inner else [_IN_NUMPY[name](*given)]
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
