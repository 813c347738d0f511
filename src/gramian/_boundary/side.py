"""The two sides of the boundary: checked float64 with NumPy out, or pure JAX."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from gramian._boundary.checks import as_numeric, check_range
from gramian._core.record import Record
from gramian._core.status import Status

T = TypeVar("T")


@dataclass(frozen=True)
class Side:
    host: bool
    dtype: Any

    def numbers(
        self, name: str, value: Any, *, ndim: int | tuple[int, ...] | None = 0, **bounds: Any
    ) -> Any:
        """A numeric option in this side's dtype. ``bounds`` are those of ``check_range``.

        The value of a tracer cannot be checked: its solver must report it in ``status``.
        """
        array: Any
        if has_tracer(value):
            array = jnp.asarray(value, self.dtype)
        else:
            given = as_numeric(name, value)
            check_range(name, given, **bounds)
            array = given.astype(self.dtype)
        allowed = (ndim,) if isinstance(ndim, int) else ndim
        if allowed is not None and array.ndim not in allowed:
            kinds = " or ".join(("a number", "a vector", "a matrix")[n] for n in allowed)
            raise ValueError(f"{name} must be {kinds}, but its shape is {array.shape}")
        return array

    def enter(self, tree: T) -> T:
        """A pytree of ours, or an optimiser's, with its floats in this side's dtype."""
        convert = np.asarray if self.host else jnp.asarray

        def cast(leaf: Any) -> Any:
            leaf = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
            return convert(leaf, self.dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

        return jax.tree.map(cast, tree)

    def leave(self, tree: T) -> T:
        """On the host: NumPy leaves, with a single ``status`` as a ``Status``."""
        if not self.host:
            return tree
        return _name_statuses(jax.tree.map(lambda leaf: np.array(leaf)[()], tree))


@contextlib.contextmanager
def side_of(data: Any, *others: Any) -> Iterator[Side]:
    """The side that ``data`` choose, unless there is a tracer among them or the ``others``."""
    arrays = [leaf for leaf in _leaves(data) if isinstance(leaf, jax.Array)]
    if arrays or has_tracer(others):
        arrays += [leaf for leaf in _leaves(others) if isinstance(leaf, jax.core.Tracer)]
        floats = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
        # Factorisations do not exist below float32.
        yield Side(
            False, jnp.result_type(jnp.float32, *floats) if floats else jnp.result_type(float)
        )
    else:
        with host_scope():
            yield Side(True, np.dtype(np.float64))


@contextlib.contextmanager
def host_scope() -> Iterator[None]:
    """Float64, computed at once even inside a caller's ``jit``. It holds for one thread."""
    with jax.enable_x64(True), jax.core.eval_context():
        yield


def has_tracer(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in _leaves(tree))


def _leaves(tree: Any) -> list[Any]:
    # A long list is rows of plain numbers, and walking it would cost more than the fit.
    return jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, list) and len(node) > 1000)


def _name_statuses(tree: Any) -> Any:
    if isinstance(tree, Record):
        for name, value in vars(tree).items():
            if name == "status" and np.ndim(value) == 0:
                vars(tree)[name] = Status(value)  # the tree is a fresh copy
            _name_statuses(value)
    return tree
