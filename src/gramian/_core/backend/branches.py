"""Branches that stay branches under ``vmap``, where JAX would run both sides."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def singly(condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """A ``cond``, which ``vmap`` takes for one problem after another."""
    traced = jax.make_jaxpr(compute)()
    kept, structure = jax.tree.flatten(otherwise)

    @jax.custom_batching.custom_vmap
    def branch(condition: Array, inputs: list[Array], kept: list[Array]) -> list[Array]:
        return lax.cond(condition, lambda: jax.core.eval_jaxpr(traced.jaxpr, inputs), lambda: kept)

    @branch.def_vmap
    def in_turn(size: int, batched: list[object], *args: Array) -> tuple[list[Array], list[bool]]:
        def spread(own: bool, leaf: Array) -> Array:
            return leaf if own else jnp.broadcast_to(leaf, (size, *leaf.shape))

        def one(at: Array) -> list[Array]:
            def taken(own: bool, leaf: Array) -> Array:
                return lax.dynamic_index_in_dim(leaf, at, keepdims=False) if own else leaf

            return branch(*jax.tree.map(taken, tuple(batched), args))

        kept = jax.tree.map(spread, batched[2], args[2])
        needed, every = anywhere(jnp.any(args[0])), [True] * len(kept)
        return lax.cond(needed, lambda: lax.map(one, jnp.arange(size)), lambda: kept), every

    return jax.tree.unflatten(structure, branch(condition, traced.consts, kept))


@jax.custom_batching.custom_vmap
def anywhere(condition: Array) -> Array:
    """Under ``vmap``, whether it holds for any problem: one value, on which a branch can go."""
    return condition


anywhere.def_vmap(lambda size, batched, condition: (anywhere(condition.any()), False))


@jax.custom_batching.custom_vmap
def in_a_stack(condition: Array) -> Array:
    """The condition under ``vmap``, and false for a problem on its own."""
    return jnp.zeros_like(condition)


in_a_stack.def_vmap(lambda size, batched, condition: (condition, True))
