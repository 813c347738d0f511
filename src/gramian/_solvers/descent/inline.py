"""Loops that XLA compiles whole on a CPU, and the slices that they take."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.rows import T


def window(array: Array, first: Array | int, size: int) -> Array:
    return lax.dynamic_slice_in_dim(array, first, size, allow_negative_indices=False)


def entry(array: Array, i: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(array, i, axis, keepdims=False, allow_negative_indices=False)


def as_one_kernel(function: Callable[..., T], *args: object) -> T:
    """``function(*args)``, inside a kernel.

    XLA's CPU runtime schedules each operation of a loop body on its own, which costs more than a
    step of stochastic descent does. It compiles a loop whole only when the body touches under
    1 KiB, and marks such a call with these attributes. They change no result. Compilation raises
    ``JaxRuntimeError`` if ``function`` holds what XLA leaves to a library: a matrix-matrix product,
    a long sum, a factorisation, a scatter or a callback. Its first output must be computed rather
    than passed through.
    """
    try:
        from jax.experimental.xla_metadata import set_xla_metadata
    except ImportError:
        return function(*args)
    closed, shapes = jax.make_jaxpr(lambda: function(*args), return_shape=True)()

    def kernel(*operands: Array) -> tuple[list[Array], Array]:
        # XLA aborts on such a call once it has optimised the last use of an operand away.
        uses = sum(lax.convert_element_type(a.ravel()[0], float) for a in operands)
        given = iter(operands)
        consts = [next(given) if a.size else jnp.zeros_like(a) for a in closed.consts]
        return jax.core.eval_jaxpr(closed.jaxpr, consts), jnp.asarray(uses)

    leaves, uses = jax.jit(kernel)(*(a for a in closed.consts if a.size))
    leaves[0] = set_xla_metadata(leaves[0], xla_cpu_small_call="true", inlineable="false")
    leaves[0], _ = lax.optimization_barrier((leaves[0], uses))
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)
