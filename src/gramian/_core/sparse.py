"""A block's X without its zeros, for the passes on the host that say that they take one."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from gramian._core import limits

F = TypeVar("F", bound=Callable[..., Any])


def takes_sparse(function: F) -> F:
    """Marks a pass whose block may hold a ``SparseMatrix``. It is then run uncompiled."""
    vars(function)["takes_sparse"] = True
    return function


def sparse_if(allowed: bool, function: F) -> F:
    """The pass, marked only for this use of it."""
    if not allowed:
        return function
    return cast(F, takes_sparse(functools.update_wrapper(functools.partial(function), function)))


@dataclasses.dataclass(frozen=True, eq=False)
class SparseMatrix:
    """The float64 matrix ``stored`` − ``shift``, but for the ``dense`` columns at ``places``.

    ``stored`` is a SciPy CSR or CSC array without repeated entries, and it and ``shift`` (p,) are
    zero at ``places``. A shift is applied after a product. That costs a centred column at most one
    bit if half of its weight is on zeros, and ``balanced`` makes the other columns dense.
    """

    stored: Any
    dense: Any
    places: np.ndarray
    shift: np.ndarray

    ndim = 2
    __array_ufunc__ = None  # so that NumPy leaves ``array @ self`` to this class

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From an array, or a canonical SciPy one."""
        from scipy import sparse

        stored = matrix if sparse.issparse(matrix) else sparse.csr_array(matrix)
        n, p = stored.shape
        return cls(stored, np.empty((n, 0)), np.empty(0, np.intp), np.zeros(p))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The rows of parts that have no shift."""
        from scipy import sparse

        if any(not np.array_equal(part.places, parts[0].places) for part in parts):
            parts = [cls.of(part.unsplit()) for part in parts]
        stored = sparse.vstack([part.stored for part in parts], "csr")
        return cls(
            stored, np.vstack([part.dense for part in parts]), parts[0].places, parts[0].shift
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """One row as an array; or some rows, or with ``[:, chosen]`` some columns, as a matrix."""
        if isinstance(index, tuple):
            return self._columns(index[1])
        if isinstance(index, int | np.integer):
            return self[index : index + 1].toarray()[0]
        if isinstance(index, slice) and len(range(len(self))[index]) == len(self):
            return self
        return dataclasses.replace(self, stored=self.stored[index], dense=self.dense[index])

    def __sub__(self, row: np.ndarray) -> Self:
        shift = self.shift + row
        shift[self.places] = 0
        return dataclasses.replace(self, dense=self.dense - row[self.places], shift=shift)

    def __mul__(self, row: np.ndarray) -> Self:
        stored, dense = _weighted(self.stored.T, row).T, self.dense * row[self.places]
        return type(self)(stored, dense, self.places, self.shift * row)

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        """For ``coef`` (p,) or (..., p, k)."""
        if coef.ndim > 2:
            first = np.moveaxis(coef, -2, 0)
            product = self @ first.reshape(len(first), -1)
            return np.moveaxis(product.reshape(len(self), *first.shape[1:]), 0, -2)
        product = self.stored @ coef
        product -= self.shift @ coef
        if len(self.places):
            product += self.dense @ coef[self.places]
        return product

    def __rmatmul__(self, rows: np.ndarray) -> np.ndarray:
        """For ``rows`` (n,) or (m, n)."""
        product = (self.stored.T @ rows.T).T - rows.sum(-1)[..., None] * self.shift
        product[..., self.places] = rows @ self.dense
        return product

    def toarray(self) -> np.ndarray:
        array = self.stored.toarray() - self.shift
        array[:, self.places] = self.dense
        return array

    def by_column(self) -> Self:
        """The same matrix, from which columns are quick to take."""
        return dataclasses.replace(self, stored=self.stored.tocsc())

    def balanced(self, w: np.ndarray) -> Self:
        """The same matrix, with the columns dense that are stored for most of the weight."""
        if (w == w[:1]).all() and self.stored.format == "csc":
            return self._with_dense(2 * np.diff(self.stored.indptr) > len(w))
        return self._with_dense(2 * (_like(self.stored, np.ones(self.stored.nnz)).T @ w) > w.sum())

    def rough_mean(self, origin: Any, share: Any, stride: int) -> Any:
        """Near the dense columns' means, from some rows. The stored ones are not moved at all."""
        mean, own = -self.shift, origin[self.places]
        mean[self.places] = own + share @ (self.dense[::stride] - own)
        return mean

    def squares(self, w: np.ndarray) -> np.ndarray:
        """Each column's weighted sum of squares."""
        # Weighted first, since the square of a dropped row's value might overflow.
        terms = _like(self.stored, _weighted(self.stored, w).data * self.stored.data)
        squares = terms.T @ np.ones(len(w))
        squares += self.shift * (w.sum() * self.shift - 2 * (self.stored.T @ w))
        squares[self.places] = (w[:, None] * self.dense * self.dense).sum(0)
        return squares

    def row_squares(self) -> np.ndarray:
        own = _like(self.stored, self.stored.data**2).sum(1) + (self.dense**2).sum(1)
        return own - 2 * (self.stored @ self.shift) + self.shift @ self.shift

    def gram(self, centre: Any, root: Any, others: Any) -> tuple[Any, Any]:
        """As ``Backend.gram``. Coded rows are taken a cache's worth at a time."""
        X, step, p = self, 2**15, self.shape[1]
        if not (coded := _is_coded(self.stored)):
            X, step = self.by_column(), len(self)
            X = X._with_dense(np.diff(X.stored.indptr) > limits.SPARSE_SHARE * len(X))
        shift, m, weighted = X.shift + centre, 1 + len(others), (root != 1).any()
        shift[X.places], width = 0, m + len(X.places)
        half, cross, inner = np.zeros((p, p)), np.zeros((width, p)), np.zeros((width, width))
        for start in range(0, len(X), step):
            part, own = X[span := slice(start, start + step)], root[span]
            dense, stored = part.dense.T - centre[X.places, None], part.stored
            if weighted:
                dense, stored = dense * own, _weighted(stored, own)
            beside = np.vstack([own, others[:, span], dense])
            cross += (stored.T @ beside.T).T
            inner += beside @ beside.T
            if coded:
                _tabulate(stored, half)
        square = half + half.T if coded else (stored.T @ stored.tocsr()).toarray()
        if shift.any():
            pair = np.stack([cross[0] - inner[0, 0] / 2 * shift, shift])
            square -= pair.T @ pair[::-1]
            cross -= inner[0, :, None] * shift
        cross[:, X.places] = inner[:, m:]
        square[X.places], square[:, X.places] = cross[m:], cross[m:].T
        return square, cross[1:m]

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        """xᵀ ``matrix`` x for each row x, from its pairs of stored values. It must be symmetric."""
        stored, near = self.stored.tocsr(), matrix[self.places]
        linear = stored @ np.column_stack([near.T, matrix @ self.shift])
        inner = self.dense @ near[:, self.places] + 2 * (linear[:, :-1] - near @ self.shift)
        total = (inner * self.dense).sum(1) - 2 * linear[:, -1] + self.shift @ matrix @ self.shift
        values, columns, lengths = stored.data, stored.indices, np.diff(stored.indptr)
        rows, first = np.repeat(np.arange(len(self)), lengths), np.arange(stored.nnz)
        for apart in range(lengths.max(initial=0)):
            first = first[first + apart < stored.indptr[rows[first] + 1]]
            second = first + apart
            terms = values[first] * values[second] * matrix[columns[first], columns[second]]
            total += (2 if apart else 1) * np.bincount(rows[first], terms, len(self))
        return total

    def _columns(self, chosen: np.ndarray) -> Self:
        position = np.full(self.shape[1], -1)
        position[self.places] = np.arange(len(self.places))
        places = np.flatnonzero(position[chosen] >= 0)
        dense = self.dense[:, position[chosen][places]]
        return type(self)(self.stored[:, chosen], dense, places, self.shift[chosen])

    def _with_dense(self, mask: np.ndarray) -> Self:
        mask[self.places] = False
        if not mask.any():
            return self
        new, stored = np.flatnonzero(mask), self.stored.copy()
        dense = np.hstack([self.dense, stored[:, new].toarray() - self.shift[new]])
        by_row = stored.format == "csr"
        stored.data[mask[stored.indices] if by_row else np.repeat(mask, np.diff(stored.indptr))] = 0
        if not _is_coded(stored):
            stored.eliminate_zeros()
        return type(self)(stored, dense, np.append(self.places, new), np.where(mask, 0, self.shift))

    def unsplit(self) -> Any:
        """The stored and the dense columns as one CSR array, without the shift."""
        from scipy import sparse

        part = sparse.coo_array(self.dense)
        spread = sparse.csr_array((part.data, (part.row, self.places[part.col])), self.shape)
        return spread + self.stored


def _is_coded(stored: Any) -> bool:
    """Whether every row stores as many values, and few, as one of categories does."""
    if stored.format != "csr" or not 0 < stored.nnz <= limits.CODED_VALUES * stored.shape[0]:
        return False
    return bool((np.diff(stored.indptr) == stored.indptr[1]).all())


def _tabulate(stored: Any, half: np.ndarray) -> None:
    """Adds half of ``stored.T @ stored`` for coded rows, at thrice the speed of SciPy's product."""
    n, p = stored.shape
    columns, values = stored.indices.reshape(n, -1).T, stored.data.reshape(n, -1).T
    columns = columns.astype(np.intp, order="C")
    for a, b in itertools.combinations(range(len(columns)), 2):
        np.add.at(half.ravel(), columns[a] * p + columns[b], values[a] * values[b])
    half.ravel()[:: p + 1] += np.bincount(stored.indices, stored.data**2, p) / 2


def _weighted(stored: Any, w: np.ndarray) -> Any:
    """Each row times its weight."""
    if (w == w[:1]).all():
        return _like(stored, stored.data * w[:1])
    each = np.repeat(w, np.diff(stored.indptr)) if stored.format == "csr" else w[stored.indices]
    return _like(stored, stored.data * each)


def _like(stored: Any, values: np.ndarray) -> Any:
    """Other values in the same places."""
    return type(stored)((values, stored.indices, stored.indptr), stored.shape)
