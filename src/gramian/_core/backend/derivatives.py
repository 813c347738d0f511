"""Rules of differentiation that cannot be lost unnoticed.

JAX 0.10 drops a ``custom_jvp`` rule from the gradient of a ``scan``. A second derivative
of that gradient would then take a fit for a constant. Here it is NaN instead.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")
Inputs = TypeVar("Inputs")
Rule = Callable[[Inputs, Inputs], tuple[T, T]]


def guarded(rule: Rule[Inputs, T]) -> Rule[Inputs, T]:
    def guarded_rule(primals: Inputs, tangents: Inputs) -> tuple[T, T]:
        value, tangent = rule(primals, tangents)
        moving = [leaf for leaf in jax.tree.leaves(primals) if _is_float(leaf)]
        one = _one(sum((jnp.sum(leaf).astype(jnp.float32) for leaf in moving), jnp.float32(0)))
        return value, jax.tree.map(
            lambda t: t * one.astype(t.dtype) if _is_float(t) else t, tangent
        )

    return guarded_rule


def _is_float(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)


@jax.custom_jvp
def _one(x: Array) -> Array:
    """A constant to the compiler. Without its rule, one term is NaN in each mode."""
    zero = jnp.zeros_like(x)
    return lax.select(True, zero + 1, x * jnp.nan) + jnp.sqrt(lax.select(False, x, zero))


_one.defjvp(lambda primals, tangents: (_one(*primals), jnp.zeros_like(tangents[0])))


@jax.custom_jvp
def with_derivative(value: T, formula: T) -> T:
    return value  # where no derivative is taken, the compiler drops the formula


@jax.custom_jvp
def implicitly(solution: T, formula: T) -> T:
    """For a value that has no derivative of its own to fall back on."""
    return solution


with_derivative.defjvp(lambda primals, tangents: (with_derivative(*primals), tangents[1]))
implicitly.defjvp(guarded(lambda primals, tangents: (implicitly(*primals), tangents[1])))
