"""Parsed data: what an entry point runs its solver on, and delivers its result through."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import jax
import numpy as np

from gramian._core.backend import backend, run
from gramian._core.record import Record, drop_response_axis, static
from gramian._core.rows import Rows, T
from gramian._core.schema import Schema
from gramian._core.status import Status

R = TypeVar("R", bound=Record)


class Dataset(Record):
    """Entry points accept this as ``X``, so one of them can call another on the same rows."""

    rows: Rows
    schema: Schema | None = static()
    #: Whether y was (n,). Solvers always see (n, k).
    vector: bool = static()
    #: The labels for which the numbers in y stand.
    classes: tuple[str | float, ...] | None = static(default=None)
    #: For a likelihood, where rows of ``cbind`` have weights: those, with the counts as y.
    counts: Rows | None = None

    def run(self, solver: Callable[..., T], *args: object, **static: Hashable) -> T:
        return run(solver, self.rows, *args, **static)

    def deliver(self, result: R) -> R:
        return deliver(result, self.schema, self.vector)

    @property
    def features(self) -> tuple[str, ...] | None:
        return self.schema.features if self.schema else None

    @property
    def responses(self) -> tuple[str, ...] | None:
        if self.schema and self.schema.target and self.rows.n_responses == 1:
            return (self.schema.target,)
        return None if self.schema is None else self.schema.responses

    def label(self, feature: int) -> str:
        """A feature as a message names it."""
        return repr(self.schema.features[feature]) if self.schema else str(feature)


def deliver(result: R, schema: Schema | None, vector: bool) -> R:
    """The result as users get it: named, in the shape of their y, and NumPy on the host."""
    result = jax.tree.map(np.asarray, result) if backend.host else result
    result = result._replace(_schema=schema)
    return export(drop_response_axis(result) if vector else result)


def export(tree: T) -> T:
    """On the host: NumPy leaves of its own, with a single ``status`` as a ``Status``."""
    return _name_statuses(jax.tree.map(lambda a: np.array(a)[()], tree)) if backend.host else tree


def _name_statuses(tree: T) -> T:
    if isinstance(tree, Record):
        for name, value in vars(tree).items():
            if name == "status" and np.ndim(value) == 0:
                vars(tree)[name] = Status(value)  # the tree is a fresh copy
            _name_statuses(value)
    return tree
