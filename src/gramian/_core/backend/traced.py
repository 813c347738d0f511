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

from gramian._core.backend.branches import anywhere, in_float64, in_parts, product, singly
from gramian._core.backend.derivatives import implicitly, with_derivative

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

        return self.cond(anywhere(jnp.asarray(condition)), mixed, lambda: otherwise)

    def singly(self, condition: Array, compute: Callable[[], T], otherwise: T) -> T:
        """``seldom``, where under ``vmap`` only the problems that meet the condition pay, in turn.

        XLA sets aside memory for every branch, and takes a large amount afresh from the system on
        each call. This branch needs that of one problem. It has no derivative.
        """
        return singly(condition, self._varying(compute), self._vary(otherwise))

    def in_parts(self, compute: Callable[[], T], given: object) -> T:
        """``compute()``, which ``vmap`` takes a part at a time if the ``given`` arrays vary.

        The parts stay in a CPU's cache, and a loop ends with the slowest problem of its own part.
        It has no derivative.
        """
        return in_parts(compute, given)

    def in_float64(self, compute: Callable[[], T]) -> T:
        """``compute()``, which may use float64 but returns none. It has no derivative."""
        return in_float64(compute)

    def while_loop(self, going: Callable[[T], ArrayLike], body: Callable[[T], T], state: T) -> T:
        return lax.while_loop(going, self._varying(body), self._vary(state))

    def repeat(self, count: ArrayLike, body: Callable[[T], T], state: T) -> T:
        return lax.fori_loop(0, count, lambda _, s: self._vary(body(s)), self._vary(state))

    def scan(self, step: Callable[[T, Any], tuple[T, Any]], carry: T, items: Any) -> tuple[T, Any]:
        return lax.scan(self._varying(step), self._vary(carry), items)

    def map(self, function: Callable[[Any], T], items: Any, *, at_once: bool = False) -> T:
        """Along the first axis of every leaf: in turn, or vectorised."""
        if at_once:
            return jax.vmap(function)(items)
        if len(jax.tree.leaves(items)[0]) != 1:
            return lax.map(function, items)
        only = function(jax.tree.map(lambda a: a[0], items))  # a loop takes long to trace
        return jax.tree.map(lambda a: jnp.expand_dims(a, 0), only)

    def stop_gradient(self, tree: T) -> T:
        return lax.stop_gradient(tree)

    def with_derivative(self, value: T, formula: Callable[[], T]) -> T:
        """``value``, with the derivative of ``formula()``, a slower or less accurate way to it."""
        return with_derivative(value, formula())

    def implicitly(self, solution: T, formula: Callable[[], T]) -> T:
        """The same for a solution that was found with gradients stopped."""
        return implicitly(solution, formula())

    def linear_solve(self, times: Linear, b: Array, solve: Linear) -> Array:
        """``solve(b)``, with the derivatives of the inverse of the symmetric map ``times``."""
        return lax.custom_linear_solve(times, b, lambda _, b: solve(b), symmetric=True)

    def checkpoint(self, function: Callable[..., T]) -> Callable[..., T]:
        """Reverse mode computes the function again, and so keeps none of its arrays."""
        return jax.checkpoint(function)

    def barrier(self, array: Array) -> Array:
        """The array, stored in row order before it is used."""
        return lax.optimization_barrier(array)

    def tall(self, A: Array, few: int = 12) -> Array:
        """The matrix, stored by columns if they are ``few``, which makes its products quicker."""
        return self.barrier(A.T).T if A.shape[1] <= few else A

    def tied(self, tree: T) -> T:
        """The same arrays, about which the compiler knows nothing until it has them all."""
        return lax.optimization_barrier(tree)

    def apart(self, compute: Callable[[], T], like: T) -> T:
        """``compute()``, shaped as ``like``, in a branch, into which XLA fuses nothing."""
        return self.cond(self.tied(True), compute, lambda: like)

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

    def dear_fold(
        self, terms: Arrays, combine: Callable[[Arrays, Arrays], Arrays], axis: int
    ) -> Arrays:
        """``fold`` for terms that take many operations each.

        XLA's code for a CPU uses vectors only around a fold so short that it is unrolled, so a long
        one is first shortened by such a fold.
        """
        shape, length = terms[0].shape, terms[0].shape[axis]
        if length > 12:
            parts = min(range(10, 3, -1), key=lambda parts: -length % parts)
            padding = [(0, -length % parts * (i == axis), 0) for i in range(len(shape))]
            split = *shape[:axis], parts, -(-length // parts), *shape[axis + 1 :]
            terms = tuple(lax.pad(a, a.dtype.type(0), padding).reshape(split) for a in terms)
            terms = self.fold(terms, combine, axis)
        return self.fold(terms, combine, axis)

    def dot(self, A: Array, B: Array) -> Array:
        """``A @ B``, for a sum over a block's rows, which leaves the host's other threads free."""
        return A @ B

    def weighted_sum(self, w: Array, X: Array) -> Array:
        """``w @ X``, for which a stack of X that shares its ``w`` would be transposed."""
        return (w[:, None] * X).sum(0)

    def product(self, A: Array, B: Array, axis: int = 1) -> Array:
        """``A @ B``, or ``A.T @ B`` with ``axis`` 0.

        For one column it is a sum, for which XLA has code at hand and widens no copy of A. It has
        no derivative.
        """
        return product(A, B, axis)

    def totals(self, sums: Sequence[Array], peaks: Sequence[Array] = ()) -> Arrays:
        """Column sums, then maxima of what is not negative. XLA makes one kernel of them all."""
        joins = [jnp.add] * len(sums) + [jnp.maximum] * len(peaks)

        def combine(a: Arrays, b: Arrays) -> Arrays:
            return tuple(join(x, y) for join, x, y in zip(joins, a, b, strict=True))

        return self.fold((*sums, *peaks), combine, 0)

    def gram(self, X: Array, centre: Array, root: Array, others: Array) -> tuple[Array, Array]:
        """AᵀA (p, p) and ``others`` A (m, p), for A = root · (X − centre)."""
        # XLA's fast CPU product needs the summed axis last, and would fold the transpose away.
        columns = self.barrier((X.T - centre[:, None]) * root[None])
        return columns @ columns.T, (columns @ others.T).T

    def cholesky(self, matrix: Array) -> Array:
        """The lower factor of a symmetric matrix, or NaN."""
        # LAPACK's matrices are column-major, so the transpose saves a copy.
        return lax.linalg.cholesky(matrix.T, symmetrize_input=False)

    def solve_triangular(self, A: Array, b: Array, lower: bool, transposed: bool = False) -> Array:
        return solve_triangular(A, b, int(transposed), lower)

    def invert(self, lower: Array) -> Array:
        """The inverse of a lower triangular matrix.

        For 1,024 unknowns OpenBLAS starts its threads, which then spin on the cores that XLA needs.
        So a matrix that is too small to gain by them takes a few columns at a time.
        """
        p = len(lower)
        parts = -(-p // (1023 // p)) if 0 < p < 128 else 1
        width = -(-p // parts)
        sides = jnp.eye(p, parts * width, dtype=lower.dtype).reshape(p, parts, width)
        copies = jnp.broadcast_to(lower, (parts, p, p))
        found = lax.linalg.triangular_solve(
            copies, sides.swapaxes(0, 1), left_side=True, lower=True
        )
        return found.swapaxes(0, 1).reshape(p, parts * width)[:, :p]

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
        return jax.random.key(seed, impl="threefry2x32")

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
