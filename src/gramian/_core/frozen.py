"""Pytrees and functions that compare by what they hold and do, so that equals share a kernel."""

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

#: ``Params``, a user's own parameters, or an optimiser's state.
PyTree: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Frozen:
    """A mask, a key or any other pytree, compared by value."""

    value: PyTree

    @functools.cached_property
    def _identity(self) -> Hashable:
        leaves, structure = jax.tree.flatten(self.value)
        return structure, *map(_by_value, leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


@dataclass(frozen=True)
class Traced:
    """A user's function, compared by its trace.

    JAX knows a function by its address, so it would miss a change in a global that the function
    reads, and would compile an equal one again.
    """

    function: Callable[..., PyTree] = field(compare=False)
    trace: Hashable

    def __call__(self, *args: object, **options: object) -> PyTree:
        return self.function(*args, **options)


def trace_of(function: Callable[..., object], *args: object) -> Hashable:
    """What the function does now, for arguments of these shapes."""
    return identity_of(jax.make_jaxpr(lambda *args: function(*args))(*args))  # never from a cache


def identity_of(trace: ClosedJaxpr) -> Hashable:
    """The text leaves out the arrays that a function closes over, and rounds its numbers."""
    return str(trace), *map(_by_value, _constants(trace))


def plain(leaf: PyTree) -> Array:
    """A random key as its integers, which NumPy and a file can hold."""
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def is_key(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _by_value(leaf: PyTree) -> Hashable:
    if isinstance(leaf, jax.core.Tracer):  # which a later call cannot use
        return object()
    if not hasattr(leaf, "shape") or isinstance(leaf, type):
        return type(leaf).__name__, leaf
    return leaf.dtype, leaf.shape, hashlib.sha256(np.asarray(plain(leaf)).tobytes()).digest()


def _constants(part: object) -> Iterator[object]:
    if isinstance(part, ClosedJaxpr):
        yield from part.consts
        part = part.jaxpr
    if isinstance(part, Jaxpr):
        atoms = [*part.outvars, *(atom for equation in part.eqns for atom in equation.invars)]
        yield from (atom.val for atom in atoms if isinstance(atom, Literal))
        part = tuple(value for equation in part.eqns for value in equation.params.values())
    if isinstance(part, tuple):
        for inner in part:
            yield from _constants(inner)
