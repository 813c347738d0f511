"""The operations of a backend on the host: NumPy and SciPy, under Python's control flow.

Source that serves both must not change an array in place, as ``+=`` does, nor count on JAX to
clamp an index.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike
from scipy import special
from scipy.linalg import blas, lapack

from gramian._core.backend import threefry
from gramian._core.backend.traced import Arrays, Backend, Linear, T
from gramian._core.sparse import SparseMatrix


def _or_nan(function: Callable[..., T]) -> Callable[..., T]:
    """A factorisation that fails as JAX's do, with NaN."""

    def call(matrix: np.ndarray, *args: Any, **options: Any) -> T:
        try:
            # LAPACK may also loop for ever on infinity.
            if np.isfinite(matrix).all():
                return function(matrix, *args, **options)
        except np.linalg.LinAlgError:
            pass
        sound = np.broadcast_to(np.eye(*matrix.shape[-2:]), matrix.shape)
        return jax.tree.map(lambda a: a * np.nan, function(sound, *args, **options))

    return call


_LINALG = {name: _or_nan(getattr(np.linalg, name)) for name in ("eigh", "eigvalsh", "solve", "svd")}


def stacked(trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


@dataclass(frozen=True)
class NumPy(Backend):
    host = True
    xp = SimpleNamespace(**vars(np) | {"linalg": SimpleNamespace(**vars(np.linalg) | _LINALG)})

    def cond(self, condition: ArrayLike, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return if_true() if condition else if_false()

    def seldom(self, condition: ArrayLike, compute: Callable[[], T], otherwise: T) -> T:
        return compute() if condition else otherwise

    singly = seldom

    def in_parts(self, compute: Callable[[], T], given: object) -> T:
        return compute()

    def while_loop(self, going: Callable[[T], ArrayLike], body: Callable[[T], T], state: T) -> T:
        while going(state):
            state = body(state)
        return state

    def repeat(self, count: Any, body: Callable[[T], T], state: T) -> T:
        return functools.reduce(lambda state, _: body(state), range(count), state)

    def scan(self, step: Callable[[T, Any], tuple[T, Any]], carry: T, items: Any) -> tuple[T, Any]:
        (leaves, structure), outputs = jax.tree.flatten(items), []
        for item in zip(*leaves, strict=True):
            carry, output = step(carry, jax.tree.unflatten(structure, item))
            outputs.append(output)
        return carry, stacked(outputs) if outputs else None

    def map(self, function: Callable[[Any], T], items: Any, *, at_once: bool = False) -> T:
        return self.scan(lambda _, item: (None, function(item)), None, items)[1]

    def stop_gradient(self, tree: T) -> T:
        return tree

    def with_derivative(self, value: T, formula: Callable[[], T]) -> T:
        return value

    def implicitly(self, solution: T, formula: Callable[[], T]) -> T:
        return solution

    def linear_solve(self, times: Linear, b: Array, solve: Linear) -> Array:
        return solve(b)

    def checkpoint(self, function: Callable[..., T]) -> Callable[..., T]:
        return function

    def barrier(self, array: Array) -> Any:
        return np.ascontiguousarray(array)

    def tied(self, tree: T) -> T:
        return tree

    def apart(self, compute: Callable[[], T], like: T) -> T:
        return compute()

    def keep(self, tree: T) -> T:
        return jax.device_put(tree) if self.compiles else tree

    def put(self, array: Any, index: Any, values: ArrayLike, *, reuse: bool = False) -> Array:
        array = array if reuse else array.copy()
        array[index] = values
        return array

    def window(self, array: Array, start: Any, count: int) -> Array:
        return array[..., start : start + count]

    def put_window(self, array: Array, start: Any, values: Array) -> Array:
        return self.put(array, np.s_[..., start : start + values.shape[-1]], values)

    def bincount(self, values: Array, length: int) -> Any:
        return np.bincount(values, minlength=length)

    def top_k(self, values: Array, count: int) -> Any:
        return np.argsort(-values.astype(np.float32), kind="stable")[:count]

    def dot(self, A: Array, B: Array) -> Any:
        """NumPy's ``@`` keeps the interpreter's lock unless its result has over 500 values."""
        sparse = isinstance(A, SparseMatrix) or isinstance(B, SparseMatrix)
        return A @ B if sparse else np.dot(A, B)

    def weighted_sum(self, w: Array, X: Array) -> Array:
        return w @ X

    def product(self, A: Array, B: Array, axis: int = 1) -> Array:
        return A @ B if axis else A.T @ B

    def totals(self, sums: Sequence[Array], peaks: Sequence[Array] = ()) -> Arrays:
        return *map(np.add.reduce, sums), *(np.maximum.reduce(term, initial=0) for term in peaks)

    def gram(self, X: Array, centre: Array, root: Array, others: Array) -> tuple[Any, Any]:
        """BLAS's symmetric product, which is half of XLA's work, on a megabyte at a time."""
        if isinstance(X, SparseMatrix):
            return X.gram(centre, root, others)
        n, p = X.shape
        step, weighted = max(2**17 // max(p, 1), 4 * p), (root != 1).any()
        buffer, square, cross = np.empty_like(X[:step]), 0, 0
        for start in range(0, n, step):
            span = slice(start, start + step)
            A = np.subtract(X[span], centre, out=buffer[: n - start])
            if weighted:
                A *= root[span, None]
            square += self.dot(A.T, A)
            # For a product of matrices BLAS would first copy A again.
            few = others[:, span]
            cross += self.dot(few, A) if len(few) > 2 else np.array([self.dot(v, A) for v in few])
        return square, cross

    def cholesky(self, matrix: Array) -> Array:
        lower, failed = lapack.dpotrf(matrix.T, lower=True)
        return lower * np.nan if failed else lower

    def solve_triangular(self, A: Array, b: Array, lower: bool, transposed: bool = False) -> Array:
        # BLAS's routine divides by a zero pivot as JAX does, where LAPACK's would stop.
        if not b.size:
            return b
        columns = b.reshape(len(b), -1)
        return blas.dtrsm(1, A, columns, lower=lower, trans_a=transposed).reshape(b.shape)

    def invert(self, lower: Array) -> Array:
        return self.solve_triangular(lower, self.xp.eye(len(lower)), lower=True)

    def erfinv(self, x: Array) -> Array:
        return special.erfinv(x)

    def sigmoid(self, x: Array) -> Array:
        return special.expit(x)

    def log_ndtr(self, x: Array) -> Array:
        return special.log_ndtr(x)

    def lgamma(self, x: Array) -> Array:
        return special.gammaln(x)

    def digamma(self, x: Array) -> Array:
        return special.digamma(x)

    def key(self, seed: Any) -> Any:
        return np.array(divmod(int(seed), 2**32), np.uint32)

    def split(self, key: Any, count: int) -> Any:
        return np.stack(threefry.words(key, count), -1)

    def normal(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return 2**0.5 * special.erfinv(threefry.symmetric_uniform(key, shape))

    def integers(self, key: Any, count: int, stop: Any) -> Any:
        return threefry.integers(self.split(key, 2), count, int(stop))


NUMPY, COMPILED = (NumPy(np.dtype(np.float64), compiles) for compiles in (False, True))
