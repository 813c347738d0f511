"""Functions that pay for their compilation, and a bounded store of their executables."""

import functools
import inspect
import operator
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from gramian._core import limits
from gramian._core.backend.current import backend, using
from gramian._core.backend.derivatives import guarded
from gramian._core.backend.traced import Backend, T

F = TypeVar("F", bound=Callable[..., Any])

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()

# JAX 0.10 still has XLA's older CPU code generator, which compiles in half the time. Only an
# outermost jit can ask for it. Code in one piece takes half as many mapped regions.
_QUICK = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
# Two threads that both missed the store would each compile the same kernel.
_looking_up = threading.RLock()


def kernel(*static: str) -> Callable[[F], F]:
    """Compiled on JAX input and for large problems, with the named arguments static.

    On the host it gives NumPy arrays either way.
    """
    return functools.partial(_wrap, static=static, always=False)


def compiled(*static: str, quick: bool = True) -> Callable[[F], F]:
    """A kernel on every backend, which may use all of JAX. Its results stay on the device.

    Without ``quick`` it takes XLA's usual code generator, whose code for a network is the faster.
    """
    return functools.partial(_wrap, static=static, always=True, quick=quick)


def compiles(function: Callable[..., object]) -> bool:
    """Whether a call from the host would be compiled, and so should keep to a few shapes."""
    always = getattr(function, "always", None)
    return always is not None and (always or backend.compiles)


def run(solver: Callable[..., T], /, *args: object, **static: Hashable) -> T:
    """``solver(*args, **static)``: as Python on the host, and as one kernel on JAX input."""
    if backend.host or backend.dtype is None:
        return solver(*args, **static)
    return _call(solver, tuple(static), tuple(static.values()), args, static)


def custom_jvp(rule: Callable[[Any, Any], Any]) -> Callable[[F], F]:
    """``jax.custom_jvp``. JAX traces a rule later than its function, so it gets its own scope."""

    def define(function: F) -> F:
        traced = jax.custom_jvp(_traceable(function))
        traced.defjvp(_traceable(guarded(rule)))
        return cast(F, lambda *args: (function if backend.host else traced)(*args))

    return define


def _traceable(function: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(function)
    def inside(*args: Any, **kwargs: Any) -> T:
        mesh = jax.sharding.get_abstract_mesh()
        if mesh.empty and (own := _explicit_mesh((args, kwargs))) is not None:
            with jax.sharding.use_abstract_mesh(own):
                return inside(*args, **kwargs)
        if mesh.explicit_axes:  # under which each gather and product would have to name a sharding
            leaves, structure = jax.tree.flatten((args, kwargs))
            traced = {i: a for i, a in enumerate(leaves) if isinstance(a, jax.core.Tracer)}

            def automatic(traced: dict[int, jax.Array]) -> T:
                given = jax.tree.unflatten(structure, (dict(enumerate(leaves)) | traced).values())
                return inside(*given[0], **given[1])

            return jax.sharding.auto_axes(automatic, out_sharding=jax.P())(traced)
        with using(Backend(anchor=_anchor((args, kwargs)) if mesh.manual_axes else None)):
            return function(*args, **kwargs)

    return inside


def _explicit_mesh(tree: object) -> jax.sharding.AbstractMesh | None:
    """That on which a caller's ``jit`` was given sharded arrays, without setting it."""
    tracers = (a for a in jax.tree.leaves(tree) if isinstance(a, jax.core.Tracer))
    shardings = (jax.typeof(a).sharding for a in tracers)
    return next((s.mesh for s in shardings if s.mesh.explicit_axes and any(s.spec)), None)


def _anchor(tree: object) -> jax.Array | None:
    tracers = [a for a in jax.tree.leaves(tree) if isinstance(a, jax.core.Tracer) and a.size]
    firsts = [a.ravel()[0] == a.ravel()[0] for a in tracers]
    return functools.reduce(operator.and_, firsts) if firsts else None


def _wrap(function: F, static: tuple[str, ...], always: bool, quick: bool = True) -> F:
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if backend.dtype is None or (backend.host and not compiles(call)):
            return function(*args, **kwargs)
        given = dict(zip(names, args, strict=False), **kwargs)
        result = _call(function, static, tuple(map(given.get, static)), args, kwargs, quick)
        return jax.tree.map(np.asarray, result) if backend.host and not always else result

    vars(call)["always"] = always
    return cast(F, call)


def _call(
    function: Callable[..., T],
    static: tuple[str, ...],
    values: Hashable,
    args: Any,
    kwargs: Any,
    quick: bool = True,
) -> T:
    leaves, structure = jax.tree.flatten((args, kwargs))
    shapes = tuple(hasattr(a, "dtype") and (getattr(a, "shape", ()), a.dtype) for a in leaves)
    untraced = get_opaque_trace_state() == _UNTRACED
    if not untraced:
        args, kwargs = jax.tree.unflatten(structure, map(_unfolded, leaves))
    quick &= jax.__version_info__ < (0, 11) and untraced
    with _looking_up:
        jitted = _jitted(function, static, quick, (values, structure, shapes))
    return jitted(*args, **kwargs)


def _unfolded(leaf: object) -> object:
    """XLA would work out all that follows from a constant as it compiles, and very slowly."""
    if isinstance(leaf, jax.core.Tracer) or not isinstance(leaf, jax.Array | np.ndarray):
        return leaf
    return jax.lax.optimization_barrier(leaf) if leaf.size > limits.FOLDED else leaf


@functools.lru_cache(limits.MAX_EXECUTABLES)
def _jitted(
    function: Callable[..., T], static: tuple[str, ...], quick: bool, signature: Hashable
) -> Callable[..., T]:
    """A new function for each ``signature``, whose executable JAX frees when it is dropped."""
    options = _QUICK if quick else None
    return jax.jit(_traceable(function), static_argnames=static, compiler_options=options)
