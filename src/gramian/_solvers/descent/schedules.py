"""Schedules, evaluated to tables of multipliers. A table is data, so a new one does not compile."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gramian._core.backend import backend, xp
from gramian._data.checks import check_range, numbers

_PAGE = 65_536


def named_schedules(given: Any) -> dict[Any, Any] | None:
    """The schedules of a grid by name or position, or None where ``given`` is a single one."""
    if isinstance(given, Mapping):
        return {str(name): schedule for name, schedule in given.items()}
    if isinstance(given, Sequence) and not isinstance(given, str):
        several = not given or any(s is None or callable(s) or np.ndim(s) for s in given)
    else:
        several = np.ndim(given) == 2
    return dict(enumerate(given)) if several else None


def probe(given: Any) -> list[Any]:
    """Values that are tracers if a schedule holds one."""
    if given is None:
        return []
    with jax.ensure_compile_time_eval():
        return [s(0) if callable(s) else s for s in (named_schedules(given) or {0: given}).values()]


class Schedules:
    """Each is None, a function of the update count, or an array whose last value then holds."""

    def __init__(self, schedules: Sequence[Any]) -> None:
        self.schedules = [self._checked(schedule) for schedule in schedules]
        self.constant = all(schedule is None for schedule in schedules)
        self._page: tuple[int, Any] = (-1, None)

    def table(self, first: Any, length: int, used: int) -> Any:
        """(S, length) multipliers from update ``first``, of which the run takes ``used``."""
        if self.constant:
            return np.ones((1, length), backend.dtype)
        if not backend.host:
            return self._at(first + jnp.arange(length))
        parts, at = [], int(first)
        while at < first + length:
            number, offset = divmod(at, _PAGE)
            if self._page[0] != number:
                self._page = number, np.asarray(self._at(number * _PAGE + np.arange(_PAGE)))
            parts.append(self._page[1][:, offset : offset + first + length - at])
            at += parts[-1].shape[1]
        table = np.hstack(parts)
        good = (np.isfinite(table) & (table >= 0))[:, :used].all(0)
        if not good.all():
            at = int(np.argmin(good))
            check_range(f"the schedule at update {first + at}", table[:, at].min(), at_least=0)
            raise ValueError(f"the schedule at update {first + at} is infinite")
        return table

    def _checked(self, schedule: Any) -> Any:
        if schedule is None or callable(schedule):
            return schedule
        if isinstance(schedule, str):
            raise TypeError(
                f"schedule must be a function or an array of multipliers, not {schedule!r}: "
                "for example optax.cosine_decay_schedule(1.0, updates)"
            )
        values = numbers("schedule", schedule, ndim=1, at_least=0)
        if len(values) == 0:
            raise ValueError("schedule is an empty array")
        return values

    def _at(self, counts: Any) -> Any:

        def row(schedule: Any) -> Any:
            if schedule is None:
                return xp.ones(len(counts))
            if not callable(schedule):
                return xp.asarray(schedule)[xp.minimum(counts, len(schedule) - 1)]
            try:
                return jax.vmap(schedule)(jnp.asarray(counts))
            except jax.errors.JAXTypeError as error:
                raise TypeError(
                    "schedule is called with a JAX array, so write it with jax.numpy, without "
                    "math or if; or pass its multipliers as an array"
                ) from error

        return xp.stack([xp.asarray(row(s), backend.dtype) for s in self.schedules])
