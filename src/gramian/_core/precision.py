"""How kernels are compiled: with full-precision products, as a GPU's default keeps three digits."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

F = TypeVar("F", bound=Callable[..., Any])


def full_precision(function: F) -> F:
    """Trace ``function`` with HIGHEST as the precision of every product.

    A custom derivative rule is traced later than its function, so it needs this too.
    """

    @functools.wraps(function)
    def precise(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return cast(F, precise)


def kernel(*static: str) -> Callable[[F], F]:
    """``jax.jit`` at full precision, with the named arguments static."""

    def compile_(function: F) -> F:
        jit = functools.partial(jax.jit, full_precision(function), static_argnames=static)
        if jax.__version_info__ >= (0, 11):
            return cast(F, jit())
        # JAX 0.10 still has XLA's older CPU code generator, which compiles in little over half the
        # time. Only an outermost jit can ask for it.
        nested, outermost = jit(), jit(compiler_options={"xla_cpu_use_fusion_emitters": False})

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return (outermost if jax._src.core.trace_state_clean() else nested)(*args, **kwargs)

        return cast(F, call)

    return compile_
