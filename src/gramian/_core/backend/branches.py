"""Rules for what ``vmap`` would do badly, such as a branch, of which it runs both sides."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from gramian._core import limits

T = TypeVar("T")
Flat = Callable[..., list[Array]]
Stacked = tuple[list[Array], list[bool]]


def singly(condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """A ``cond``, which ``vmap`` takes for one problem after another."""
    (function, inputs, _), (kept, structure) = _opened(compute), jax.tree.flatten(otherwise)

    @custom_vmap
    def branch(condition: Array, inputs: list[Array], kept: list[Array]) -> list[Array]:
        return lax.cond(condition, lambda: function(*inputs), lambda: kept)

    @branch.def_vmap
    def in_turn(size: int, batched: list[object], *args: Array) -> Stacked:
        def spread(own: bool, leaf: Array) -> Array:
            return leaf if own else jnp.broadcast_to(leaf, (size, *leaf.shape))

        def each() -> list[Array]:
            flags = spread(bool(batched[0]), args[0])
            places = lax.sort(
                jnp.where(flags, jnp.arange(size, dtype=jnp.int32), size), is_stable=False
            )

            def going(state: tuple[Array, list[Array]]) -> Array:
                return (state[0] < size) & (_part(places, state[0], 1)[0] < size)

            def one(state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
                at = _part(places, state[0], 1)[0]
                own = jax.tree.map(lambda b, a: _part(a, at, 1)[0] if b else a, batched[1], args[1])
                pairs = zip(state[1], function(*own), strict=True)
                return state[0] + 1, [_with_part(whole, at, new[None]) for whole, new in pairs]

            return lax.while_loop(going, one, (jnp.int32(0), kept))[1]

        kept = jax.tree.map(spread, batched[2], args[2])
        return lax.cond(anywhere(jnp.any(args[0])), each, lambda: kept), [True] * len(kept)

    return jax.tree.unflatten(structure, branch(condition, inputs, kept))


@custom_vmap
def anywhere(condition: Array) -> Array:
    """Under ``vmap``, whether it holds for any problem: one value, on which a branch can go."""
    return condition


anywhere.def_vmap(lambda size, batched, condition: (anywhere(condition.any()), False))


def in_parts(compute: Callable[[], T], given: object) -> T:
    """``compute()``. Where any of the ``given`` vary, ``vmap`` goes by the largest of them."""
    (function, inputs, shapes), arrays = _opened(compute), jax.tree.leaves(given)
    values = max(a.size for a in arrays)
    whole = custom_vmap(lambda given, inputs: function(*inputs))

    @whole.def_vmap
    def by_parts(size: int, batched: list[list[bool]], _: object, inputs: list[Array]) -> Stacked:
        count, (each, varies) = (
            min(size, -(-size * values // limits.PART_VALUES)),
            _mapped(function, batched[1]),
        )
        # A GPU wants the whole stack, and one that lies on several devices would be gathered.
        if count <= 1 or not any(batched[0]) or [d.platform for d in jax.devices()] != ["cpu"]:
            return _unstacked(each(*inputs), varies)
        step = -(-size // count)

        def one(turn: Array, found: list[Array]) -> list[Array]:
            """A last part that would be short overlaps the one before."""
            pairs = zip(batched[1], inputs, strict=True)
            new = each(*(_part(a, turn * step, step) if own else a for own, a in pairs))
            return [_with_part(old, turn * step, a) for old, a in zip(found, new, strict=True)]

        empty = [jnp.zeros((size, *a.shape), a.dtype) for a in jax.tree.leaves(shapes)]
        return lax.fori_loop(0, -(-size // step), one, empty), [True] * len(empty)

    return jax.tree.unflatten(jax.tree.structure(shapes), whole(arrays, inputs))


def product(A: Array, B: Array, axis: int) -> Array:
    """``A @ B`` over that ``axis`` of A. A stack that shares its A has one product of matrices."""

    def of_matrices(A: Array, B: Array) -> Array:
        return A @ B if axis else (B.T @ A).T

    def summed(A: Array, B: Array) -> Array:
        return (A * (B.T if axis else B)).sum(axis)[:, None]

    of_column = custom_vmap(summed)

    @of_column.def_vmap
    def stacked(size: int, batched: list[bool], A: Array, B: Array) -> tuple[Array, bool]:
        each = summed if batched[0] else of_matrices
        return jax.vmap(each, tuple(0 if own else None for own in batched))(A, B), True

    return (of_column if B.shape[1] == 1 else of_matrices)(A, B)


def in_float64(compute: Callable[[], T]) -> T:
    """``compute()``, within which float64 exists. None may come out.

    A caller's ``vmap`` would go through it again under the caller's own setting, and so is led
    back here. Behind a ``jit``, nothing else does.
    """

    def sealed(function: Flat, *inputs: Array) -> list[Array]:
        call = custom_vmap(kernel := jax.jit(function))

        @call.def_vmap
        def stacked(size: int, batched: list[bool], *inputs: Array) -> Stacked:
            each, varies = _mapped(kernel, batched)
            return _unstacked(sealed(each, *inputs), varies)

        with jax.enable_x64(True):
            return call(*inputs)

    with jax.enable_x64(True):
        function, inputs, shapes = _opened(compute)
    return jax.tree.unflatten(jax.tree.structure(shapes), sealed(function, *inputs))


def _opened(compute: Callable[[], T]) -> tuple[Flat, list[Array], T]:
    """As a function of the arrays that it closes over; those; and the shapes of its result."""
    traced, shapes = jax.make_jaxpr(compute, return_shape=True)()
    jaxpr = traced.jaxpr
    return lambda *inputs: jax.core.eval_jaxpr(jaxpr, inputs), traced.consts, shapes


def _mapped(function: Flat, batched: Sequence[bool]) -> tuple[Flat, list[bool]]:
    """Its ``vmap``, and a list that says, once that is called, which results vary in the stack."""
    varies: list[bool] = []
    noted = custom_vmap(lambda found: found)

    @noted.def_vmap
    def note(size: int, own: list[list[bool]], found: list[Array]) -> Stacked:
        varies[:] = own[0]
        return found, own[0]

    def each(*inputs: Array) -> list[Array]:
        found = function(*inputs)
        varies[:] = varies or [False] * len(found)
        return noted(found)

    return jax.vmap(each, tuple(0 if own else None for own in batched)), varies


def _unstacked(found: list[Array], varies: list[bool]) -> Stacked:
    """Problems that share their X go on sharing what follows from it alone."""
    return [a if own else a[0] for a, own in zip(found, varies, strict=True)], varies


def _part(stack: Array, start: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(stack, start, count, allow_negative_indices=False)


def _with_part(stack: Array, start: Array, part: Array) -> Array:
    start = start.astype(jnp.int32)  # JAX lowers a scatter's index under the caller's setting
    return lax.dynamic_update_slice_in_dim(stack, part, start, 0, allow_negative_indices=False)
