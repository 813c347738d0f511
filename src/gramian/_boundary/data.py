"""Opened data: what an entry point runs its solver on, and delivers its result through."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from gramian._boundary.side import Side
from gramian._core.precision import kernel
from gramian._core.record import Record, drop_response_axis
from gramian._core.rows import Rows
from gramian._core.schema import Schema

T = TypeVar("T")
R = TypeVar("R", bound=Record)


@dataclasses.dataclass(frozen=True)
class Data(Side):
    """Entry points accept this as ``X``, so one of them can call another on the same rows."""

    rows: Rows
    schema: Schema | None
    #: Whether y was (n,). Solvers always see (n, k).
    vector: bool

    def run(self, solver: Callable[..., T], *args: Any, **static: Any) -> T:
        """``solver(rows, *args, **static)``: as Python on the host, as one kernel otherwise."""
        if not self.host:
            solver = _compiled(solver, tuple(static))
        return solver(self.rows, *args, **static)

    def deliver(self, result: R) -> R:
        """The result as users get it: named, in the shape of their y, and NumPy on the host."""
        result = dataclasses.replace(result, _schema=self.schema)
        if not self.vector:
            return self.leave(result)
        result = jax.tree.map(np.asarray, result) if self.host else result
        return self.leave(drop_response_axis(result))

    def label(self, feature: int) -> str:
        """A feature as a message names it."""
        return repr(self.schema.features[feature]) if self.schema else str(feature)


@functools.cache
def _compiled(solver: Callable[..., T], static: tuple[str, ...]) -> Callable[..., T]:
    return kernel(*static)(solver)
