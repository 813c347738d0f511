"""The backend that is in force, which holds for one thread."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

import jax
import numpy as np

from gramian._core.backend.eager import COMPILED, NUMPY
from gramian._core.backend.traced import Backend

current: ContextVar[Backend] = ContextVar("backend", default=NUMPY)


class _Backend:
    def __getattribute__(self, name: str) -> Any:
        return getattr(current.get(), name)


class _Namespace:
    def __getattribute__(self, name: str) -> Any:
        return getattr(current.get().xp, name)


backend = cast(Backend, _Backend())
if TYPE_CHECKING:
    import jax.numpy as xp
else:
    xp = _Namespace()

__all__ = ["backend", "compiling", "current", "using", "xp"]


def ambient_mesh() -> jax.sharding.AbstractMesh | None:
    """That of a caller's ``jax.set_mesh``, under which ``shard_map`` takes no other."""
    mesh = jax.sharding.get_abstract_mesh()
    return None if mesh.empty else mesh


@contextlib.contextmanager
def using(chosen: Backend) -> Iterator[None]:
    """JAX multiplies at full precision, as a GPU's default keeps three digits.

    The host computes in float64, at once even inside a caller's ``jit`` or mesh, and leaves NaN
    and overflow for a solver to find, as JAX does. A caller's rules for broadcasting, promotion and
    transfers are meant for the caller's own code, and NumPy's draws follow one layout of Threefry.
    """
    token = current.set(chosen)
    try:
        with (
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.transfer_guard("allow"),
            jax.threefry_partitionable(True),
            contextlib.ExitStack() as scope,
        ):
            if not chosen.host:
                scope.enter_context(jax.default_matmul_precision("highest"))
            else:
                scope.enter_context(jax.enable_x64(True))
                scope.enter_context(jax.core.eval_context())
                scope.enter_context(np.errstate(all="ignore"))
                if ambient_mesh() is not None:
                    scope.enter_context(jax.set_mesh(None))
            yield
    finally:
        current.reset(token)


def compiling(worth_it: bool) -> contextlib.AbstractContextManager[None]:
    """On the host, whether kernels are compiled. Only the problem's shape may decide that."""
    wanted = COMPILED if worth_it else NUMPY
    return using(wanted) if backend.host and current.get() != wanted else contextlib.nullcontext()
