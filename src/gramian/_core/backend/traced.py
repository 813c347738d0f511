"""The operations of a backend, as JAX defines them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import log_ndtr
from jax.typing import ArrayLike, DTypeLike

T = TypeVar("T")
Arrays = tuple[Array, ...]
Linear = Callable[[Array], Array]


@dataclass(frozen=True)
class Backend:
    """Traced JAX, for data of this ``dtype``. Within a kernel it is None: the arrays say."""

    dtype: Any = None
    #: Whether the host sends kernels to the compiler, and runs only the code between them itself.
    compiles: bool = False
    #: Inside a user's ``shard_map``, a boolean that varies over the devices as the data do.
    anchor: Array | None = field(default=None, compare=False)

    #: Whether values are known, so that Python may branch on them, raise and warn.
    host: ClassVar[bool] = False
    xp: ClassVar[Any] = jnp

    def cond(self, condition: ArrayLike, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return lax.cond(condition, self._varying(if_true), self._varying(if_false))

    def seldom(self, condition: ArrayLike, compute: Callable[[], T], otherwise: T) -> T:
        """A ``cond`` that stays one under ``vmap``, where JAX's would run both branches and, inside
        a rule for derivatives, lose its transpose.

        It also starts only once ``otherwise`` is known, which keeps a fallback's factorisation
        from running beside the first. A batched LAPACK call of jaxlib's waits in one of XLA's
        threads for the others, so as many such calls as there are threads wait for ever.
        """

        def mixed() -> T:
            return jax.tree.map(lambda a, b: jnp.where(condition, a, b), compute(), otherwise)

        return self.cond(_anywhere(jnp.asarray(condition)), mixed, lambda: otherwise)

    def while_loop(self, going: Callable[[T], ArrayLike], body: Callable[[T], T], state: T) -> T:
        return lax.while_loop(going, self._varying(body), self._vary(state))

    def repeat(self, count: ArrayLike, body: Callable[[T], T], state: T) -> T:
        return lax.fori_loop(0, count, lambda _, s: self._vary(body(s)), self._vary(state))

    def scan(self, step: Callable[[T, Any], tuple[T, Any]], carry: T, items: Any) -> tuple[T, Any]:
        return lax.scan(self._varying(step), self._vary(carry), items)

    def map(self, function: Callable[[Any], T], items: Any, *, at_once: bool = False) -> T:
        """Along the first axis of every leaf: in turn, or vectorised."""
        return jax.vmap(function)(items) if at_once else lax.map(function, items)

    def stop_gradient(self, tree: T) -> T:
        return lax.stop_gradient(tree)

    def with_derivative(self, value: T, formula: Callable[[], T]) -> T:
        """``value``, with the derivative of ``formula()``, a slower or less accurate way to it."""
        return _with_derivative(value, formula())

    def linear_solve(self, times: Linear, b: Array, solve: Linear) -> Array:
        """``solve(b)``, with the derivatives of the inverse of the symmetric map ``times``."""
        return lax.custom_linear_solve(times, b, lambda _, b: solve(b), symmetric=True)

    def checkpoint(self, function: Callable[..., T]) -> Callable[..., T]:
        """Reverse mode computes the function again, and so keeps none of its arrays."""
        return jax.checkpoint(function)

    def barrier(self, array: Array) -> Array:
        """The array, stored in row order before it is used."""
        return lax.optimization_barrier(array)

    def keep(self, tree: T) -> T:
        """Arrays that many kernels will read, placed where those run."""
        return tree

    def put(self, array: Array, index: Any, values: ArrayLike, *, reuse: bool = False) -> Array:
        """The array with ``values`` at ``index``; what a repeated place gets is undefined.

        With ``reuse`` the old array may be overwritten.
        """
        return jnp.asarray(array).at[index].set(values, unique_indices=True)

    def window(self, array: Array, start: ArrayLike, count: int) -> Array:
        """``count`` places from ``start`` on, along the last axis."""
        return lax.dynamic_slice_in_dim(array, start, count, -1, allow_negative_indices=False)

    def put_window(self, array: Array, start: ArrayLike, values: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(array, values, start, -1)

    def bincount(self, values: Array, length: int) -> Array:
        return jnp.bincount(values, length=length)

    def top_k(self, values: Array, count: int) -> Array:
        """The indices of the largest, compared in float32, for which XLA has a fast search."""
        return lax.top_k(lax.stop_gradient(values).astype(jnp.float32), count)[1]

    def fold(self, terms: Arrays, combine: Callable[[Arrays, Arrays], Arrays], axis: int) -> Arrays:
        """A joint reduction, in any order, to which zero is neutral."""
        return lax.reduce(terms, (terms[0].dtype.type(0),) * len(terms), combine, (axis,))

    def totals(self, sums: Sequence[Array], peaks: Sequence[Array] = ()) -> Arrays:
        """Column sums, then maxima of what is not negative. XLA makes one kernel of them all."""
        joins = [jnp.add] * len(sums) + [jnp.maximum] * len(peaks)

        def combine(a: Arrays, b: Arrays) -> Arrays:
            return tuple(join(x, y) for join, x, y in zip(joins, a, b, strict=True))

        return self.fold((*sums, *peaks), combine, 0)

    def gram(self, X: Array, centre: Array, root: Array, others: Array) -> tuple[Array, Array]:
        """AᵀA (p, p) and ``others`` A (m, p), for A = root · (X − centre)."""
        # XLA's fast CPU product needs the summed axis last, and would fold the transpose away.
        columns = self.barrier((X.T - centre[:, None]) * root)
        return columns @ columns.T, (columns @ others.T).T

    def cholesky(self, matrix: Array) -> Array:
        """The lower factor of a symmetric matrix, or NaN."""
        # LAPACK's matrices are column-major, so the transpose saves a copy.
        return lax.linalg.cholesky(matrix.T, symmetrize_input=False)

    def solve_triangular(self, A: Array, b: Array, lower: bool, transposed: bool = False) -> Array:
        return solve_triangular(A, b, int(transposed), lower)

    def erfinv(self, x: Array) -> Array:
        return lax.erf_inv(x)

    def sigmoid(self, x: Array) -> Array:
        return lax.logistic(x)

    def log_ndtr(self, x: Array) -> Array:
        return log_ndtr(x, series_order=8)

    def lgamma(self, x: Array) -> Array:
        return lax.lgamma(x)

    def digamma(self, x: Array) -> Array:
        return lax.digamma(x)

    def key(self, seed: ArrayLike) -> Array:
        return jax.random.key(seed)

    def split(self, key: Array, count: int) -> Array:
        return jax.random.split(key, count)

    def normal(self, key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return jax.random.normal(key, shape, dtype)

    def integers(self, key: Array, count: int, stop: ArrayLike) -> Array:
        return jax.random.randint(key, (count,), 0, stop, jnp.int32)

    def _vary(self, tree: T) -> T:
        """``shard_map`` wants a loop's state to vary over the same axes going in as coming out."""
        if (anchor := self.anchor) is None:
            return tree
        return jax.tree.map(lambda leaf: jnp.where(anchor, leaf, leaf), tree)

    def _varying(self, function: Callable[..., T]) -> Callable[..., T]:
        return lambda *args: self._vary(function(*args))


@jax.custom_batching.custom_vmap
def _anywhere(condition: Array) -> Array:
    """Under ``vmap``, whether it holds for any problem: one value, on which a branch can go."""
    return condition


_anywhere.def_vmap(lambda size, batched, condition: (_anywhere(condition.any()), False))


@jax.custom_jvp
def _with_derivative(value: T, formula: T) -> T:
    return value  # where no derivative is taken, the compiler drops the formula


_with_derivative.defjvp(lambda primals, tangents: (_with_derivative(*primals), tangents[1]))
