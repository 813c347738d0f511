"""Double-double arithmetic: each number is an unevaluated sum, with twice its dtype's digits.

A compiler may fuse a product into the next addition, which spoils the usual error-free
transformations. Here only products that are already exact feed them.
"""

from typing import Any

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.record import Record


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

    def sum(self, axis: int) -> "Double":
        def add(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
            total = exact_sum(a[0], b[0])
            return total.hi, (a[1] + b[1]) + total.lo

        return exact_sum(*backend.fold((self.hi, self.lo), add, axis))


def double(value: Array) -> Double:
    return Double(hi=value, lo=xp.zeros_like(value))


def exact_sum(a: Array, b: Array) -> Double:
    """Knuth's two-sum."""
    total = a + b
    from_b = total - a
    return Double(hi=total, lo=(a - (total - from_b)) + (b - from_b))


def contract(A: Double | Array, B: Double, axis: int) -> Double:
    """``A @ B`` with ``axis`` 1, or ``A.T @ B`` with ``axis`` 0."""

    def with_column(column: Double) -> Double:
        return _product(column[None] if axis else column[:, None], A).sum(axis)

    # A column at a time, so that no array of all the products is made.
    columns = backend.map(with_column, jax.tree.map(xp.transpose, B))
    return jax.tree.map(xp.transpose, columns)


def power_of_two(value: Array) -> Array:
    """The power of two nearest to a positive value, and 1 for zero: it scales without rounding."""
    return xp.where(value > 0, _rounded(value, xp.finfo(value.dtype).nmant), 1)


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
    pattern = value.view(f"int{8 * value.dtype.itemsize}")
    return ((pattern + (1 << bits - 1)) & -(1 << bits)).view(value.dtype)
