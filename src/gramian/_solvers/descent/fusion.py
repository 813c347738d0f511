"""A hint that has XLA's CPU backend compile a loop of tiny steps as one kernel."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def as_one_kernel(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)``, inside a kernel.

    XLA's CPU runtime schedules each operation of a loop body on its own, which costs more than a
    step of stochastic descent does. It compiles a loop whole only when the body touches under
    1 KiB, and marks such a call with these attributes. They change no result. Compilation raises
    ``JaxRuntimeError`` if ``function`` holds what XLA leaves to a library: a matrix-matrix product,
    a long sum, a factorisation, a scatter or a callback. Its first output must be computed rather
    than passed through.
    """
    leaves, structure = jax.tree.flatten(jax.jit(function)(*args))
    leaves[0] = set_xla_metadata(leaves[0], xla_cpu_small_call="true", inlineable="false")
    return jax.tree.unflatten(structure, leaves)
