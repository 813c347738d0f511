"""Double-double arithmetic: each number is an unevaluated sum, with twice its dtype's digits.

A compiler may fuse a product into the next addition, which spoils the usual error-free
transformations. Here only products that are already exact feed them.
"""

from typing import Any

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.backend.traced import Linear
from gramian._core.record import Record
from gramian._core.sparse import SparseMatrix


class Double(Record):
    """The array ``hi + lo``, of which ``hi`` is the rounded value. It has no derivative."""

    hi: Array
    lo: Array

    def __add__(self, other: "Double | Array") -> "Double":
        if not isinstance(other, Double):
            total = exact_sum(self.hi, other)
            return exact_sum(total.hi, total.lo + self.lo)
        total = exact_sum(self.hi, other.hi)
        return exact_sum(total.hi, total.lo + (self.lo + other.lo))

    def __neg__(self) -> "Double":
        return Double(hi=-self.hi, lo=-self.lo)

    def __sub__(self, other: "Double | Array") -> "Double":
        return self + -other

    def __mul__(self, other: "Double | Array") -> "Double":
        product = _product(self, other)
        return exact_sum(product.hi, product.lo)

    def __getitem__(self, index: Any) -> "Double":
        return Double(hi=self.hi[index], lo=self.lo[index])

    def sum(self, axis: int, dear: bool = False) -> "Double":
        if backend.host:
            widen = (slice(None),) * axis + (None,)
            return _on_grids(self, lambda terms: terms.sum(axis), lambda each: each[widen])

        def add(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
            total = exact_sum(a[0], b[0])
            return total.hi, (a[1] + b[1]) + total.lo

        fold = backend.dear_fold if dear else backend.fold
        return exact_sum(*fold((self.hi, self.lo), add, axis))


def double(value: Array) -> Double:
    return Double(hi=value, lo=xp.zeros_like(value))


def in_two(value: Array) -> Double:
    """A float64 as two float32."""
    high = _rounded(value, 29)  # XLA would cancel a conversion there and back
    return Double(hi=high.astype(np.float32), lo=(value - high).astype(np.float32))


def exact_sum(a: Array, b: Array) -> Double:
    """Knuth's two-sum."""
    total = a + b
    from_b = total - a
    return Double(hi=total, lo=(a - (total - from_b)) + (b - from_b))


def contract(A: Double | Array, B: Double, axis: int) -> Double:
    """``A @ B`` with ``axis`` 1, or ``A.T @ B`` with ``axis`` 0."""
    if isinstance(A, SparseMatrix):
        return _contract_sparse(A, B, axis)
    if B.hi.dtype == np.float32:
        return backend.in_float64(lambda: in_two(backend.product(_whole(A), _whole(B), axis)))

    if backend.host and B.hi.shape[1] == 1:  # NumPy is quickest along the rows, which are many
        A = jax.tree.map(lambda a: backend.barrier(a.T), A)
        return _product(B if axis else B[:, 0], A).sum(1 - axis)[:, None]

    def with_column(column: Double) -> Double:
        return _product(column[None] if axis else column[:, None], A).sum(axis, dear=True)

    # A column at a time, so that no array of all the products is made.
    columns = backend.map(with_column, jax.tree.map(xp.transpose, B))
    return jax.tree.map(xp.transpose, columns)


def power_of_two(value: Array) -> Array:
    """The power of two nearest to a positive value, and 1 for zero: it scales without rounding."""
    return xp.where(value > 0, _rounded(value, xp.finfo(value.dtype).nmant), 1)


def _whole(value: Double | Array) -> Array:
    return value.hi.astype(np.float64) + value.lo if isinstance(value, Double) else value


def _contract_sparse(A: SparseMatrix, B: Double, axis: int) -> Double:
    """For a matrix without a shift."""
    entries, length = A.stored.tocoo(), A.shape[1 - axis]
    into, taken = entries.coords if axis else entries.coords[::-1]
    into, taken = into.astype(np.intp), taken.astype(np.intp)
    indicators = ((entries.data == 0) | (entries.data == 1)).all()

    def sums(terms: Array) -> Array:
        return xp.asarray(np.bincount(into, terms, length), float)

    def with_column(column: Double) -> Double:
        own, values = column[taken], entries.data
        terms = (
            Double(hi=own.hi * values, lo=own.lo * values) if indicators else _product(own, values)
        )
        return _on_grids(terms, sums, lambda each: each[into])

    total = jax.tree.map(np.transpose, backend.map(with_column, jax.tree.map(np.transpose, B)))
    if not len(A.places):
        return total
    if axis:
        return total + contract(A.dense, B[A.places], 1)
    dense = contract(A.dense, B, 0)
    return jax.tree.map(lambda whole, part: backend.put(whole, A.places, part), total, dense)


def _on_grids(terms: Double, sums: Linear, spread: Linear) -> Double:
    """The ``sums`` of the terms on the host. ``spread`` gives each term a value of its own sum.

    Rounded to a grid that is set by their total size, the terms of a sum add without error. So
    does most of what that leaves, on a finer one.
    """
    grid = spread(4 * sums(abs(terms.hi)))
    head = (grid + terms.hi) - grid
    rest, grid = terms.hi - head, grid * (terms.hi.size * 2.0**-51)
    middle = (grid + rest) - grid
    total = exact_sum(sums(head), sums(middle))
    return exact_sum(total.hi, total.lo + sums((rest - middle) + terms.lo))


def _product(a: Double, b: Double | Array) -> Double:
    """Dekker's product, with a low part that may overlap the high one."""
    b_hi, cross = (b.hi, a.hi * b.lo + a.lo * b.hi) if isinstance(b, Double) else (b, a.lo * b)
    (a1, a2), (b1, b2) = _halves(a.hi), _halves(b_hi)
    head, middle = a1 * b1, a1 * b2 + a2 * b1
    hi = head + middle
    return Double(hi=hi, lo=(middle - (hi - head)) + (a2 * b2 + cross))


def _halves(value: Array) -> tuple[Array, Array]:
    head = _rounded(value, xp.finfo(value.dtype).nmant // 2 + 1)
    return head, value - head


def _rounded(value: Array, bits: int) -> Array:
    """The nearest number whose last ``bits`` bits are zero."""
    pattern = value.view(np.int64 if value.dtype.itemsize == 8 else np.int32)
    return ((pattern + (1 << bits - 1)) & -(1 << bits)).view(value.dtype)
