"""Full-precision matrix products. A GPU's default for float32 keeps about three digits."""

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
        return cast(F, jax.jit(full_precision(function), static_argnames=static))

    return compile_
