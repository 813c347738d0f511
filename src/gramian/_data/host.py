"""Passes over rows that stay on the host: checked, and sent to kernels block by block."""

import collections
import contextlib
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gramian._core import limits
from gramian._core.backend import backend, compiles, compiling
from gramian._core.block import Block
from gramian._core.factor import block_factor
from gramian._core.rows import Rows, S, T, Transform
from gramian._core.sparse import SparseMatrix
from gramian._core.summary import merge
from gramian._data.blocks import (
    aligned_empty,
    block_size,
    padded,
    piece_size,
    product_size,
    sparse_size,
    stays_on_host,
    whole_size,
)
from gramian._data.checks import check_finite
from gramian._data.encoding import Indexed
from gramian._data.threads import read_ahead


class HostRows(Rows):
    """Rows given by ``pieces``. All else is built on that."""

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        """Float64 blocks of ``size`` rows, in order and unpadded: the last may be shorter.

        Without ``check`` the search for NaN may be skipped.
        """
        raise NotImplementedError

    def sparse_pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        """As ``pieces``, for rows that are ``stored``: each X is a balanced ``SparseMatrix``."""
        raise NotImplementedError

    def subset(self, index: np.ndarray) -> "HostRows":
        """For rows in memory: those at ``index``, in that order, without a copy."""
        raise NotImplementedError

    @property
    def block_size(self) -> int:
        return block_size(self.n_rows, self.n_features + self.n_responses)

    @property
    def large(self) -> bool:
        """Whether a pass pays for compiling its kernel."""
        width = self.n_features * max(self.n_responses, 1)
        return self.n_rows is None or self.n_rows * width > limits.COMPILE_CELLS

    def blocks(self, check: bool = True, pad: bool = True) -> Iterator[Block]:
        size = self.block_size
        if not (pad or self.n_features):  # of y alone, a block would be mostly the interpreter's
            size = piece_size(self.n_rows, 1 + self.n_responses)
        return (padded(piece, size) if pad else piece for piece in self.pieces(size, check))

    def stays_sparse(self, function: Callable[..., object]) -> bool:
        return self.stored is not None and hasattr(function, "takes_sparse")

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        # NaN reaches the summary, so the rows are searched only when there is one to find.
        check, width = not self.rereadable, self.n_features + self.n_responses
        if self.stays_sparse(of_block):
            with self._on_sparse(of_block, args, check, self.n_features**2) as found:
                return self._finite(functools.reduce(merge, found))
        # A summary is a product or a factorisation, at which XLA beats BLAS only on an accelerator.
        with compiling(self.large and not stays_on_host()):
            if compiles(of_block):
                parts = fetched(of_block(block, *args) for block in self.blocks(check))
                return self._finite(functools.reduce(merge, parts))
            # A product takes a piece a little at a time, but a factorisation needs it all in cache.
            size = block_size if of_block is block_factor else piece_size
            pieces = self.pieces(size(self.n_rows, width), check)
            shared = self.n_features < limits.BROAD
            with read_ahead(lambda piece: of_block(piece, *args), pieces, shared) as found:
                return self._finite(functools.reduce(merge, found))

    def reduce(self, update: Callable[..., T], carry: T, *args: object) -> T:
        if self.stays_sparse(update):
            with compiling(False):
                for piece in self.sparse_pieces(self._sparse_size()):
                    carry = update(carry, piece, *args)
            return carry
        with compiling(self.large):
            blocks = self.blocks(pad=compiles(update))
            return fold(lambda total, block: update(total, block, *args), carry, blocks)

    def total(self, of_block: Callable[..., T], *args: object) -> T:
        if self.stays_sparse(of_block):
            with self._on_sparse(of_block, args) as found:
                return functools.reduce(add, found)
        if hasattr(of_block, "in_products") and not (self.large and not stays_on_host()):
            size = product_size(self.n_rows, self.n_features + self.n_responses)
            pieces = (padded(piece, size) for piece in self.pieces(size))
            with compiling(False), read_ahead(lambda p: of_block(p, *args), pieces) as found:
                return functools.reduce(add, found)
        with compiling(self.large):
            parts = (of_block(block, *args) for block in self.blocks(pad=compiles(of_block)))
            return functools.reduce(add, fetched(parts))

    def map(self, per_row: Callable[..., T], *args: object) -> T:
        if self.stays_sparse(per_row):
            with self._on_sparse(per_row, args) as found:
                return jax.tree.map(lambda *leaves: np.concatenate(leaves), *found)
        size = self.block_size

        def evaluate(piece: Block) -> T:
            values = per_row(padded(piece, size) if compiles(per_row) else piece, *args)
            return jax.tree.map(lambda leaf: np.asarray(leaf)[: len(piece.w)], values)

        with compiling(self.large):
            parts = map(evaluate, self.pieces(size))
            return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    def whole(self) -> Block:
        if self.n_rows is None:
            raise TypeError("this needs all rows in memory: pass arrays or a frame, not batches")
        block = next(self.pieces(self.n_rows))
        return padded(block, whole_size(self.n_rows)) if backend.compiles else block

    def whole_sparse(self) -> Block:
        assert self.n_rows is not None
        block = next(self.sparse_pieces(self.n_rows))
        return block._replace(X=block.X.by_column())

    def transformed(self, transform: Transform, argument: object, n_features: int) -> "HostRows":
        return TransformedRows(self, transform, argument, n_features)

    def _sparse_size(self, output: int = 0) -> int:
        return sparse_size(self.n_rows, (self.stored or 0) + self.n_responses, output)

    @contextlib.contextmanager
    def _on_sparse(
        self,
        function: Callable[..., T],
        args: tuple[object, ...],
        check: bool = True,
        output: int = 0,
    ) -> Iterator[Iterator[T]]:
        """``function`` of each sparse piece, for which it gives about ``output`` values."""
        pieces, plain = (
            self.sparse_pieces(self._sparse_size(output), check),
            inspect.unwrap(function),
        )
        shared = output <= limits.SHARED_OUTPUT
        with compiling(False), read_ahead(lambda p: plain(p, *args), pieces, shared) as found:
            yield found

    def _finite(self, summary: S) -> S:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(summary)):
            pieces = self.pieces if self.stored is None else self.sparse_pieces
            for _ in pieces(self.block_size) if self.rereadable else ():
                pass
            raise ValueError(
                "X, y or weights hold values whose squares overflow float64: rescale them"
            )
        return summary


def add(a: T, b: T) -> T:
    return jax.tree.map(operator.add, a, b)


def fetched(results: Iterator[T]) -> Iterator[T]:
    """Each on the host. The next few kernels are started first, so that a device need not wait."""
    started = collections.deque(itertools.islice(results, 2))
    for result in results:
        started.append(result)
        yield jax.device_get(started.popleft())
    yield from map(jax.device_get, started)


def fold(update: Callable[[T, Block], T], carry: T, blocks: Iterator[Block]) -> T:
    """A reduction that reads only a few blocks ahead of the kernels, which bounds its memory."""
    behind = carry
    for count, block in enumerate(blocks, 1):
        carry = update(carry, block)
        if count % 4 == 0:
            jax.block_until_ready(behind)
            behind = carry
    return carry


class ArrayRows(HostRows):
    """Rows in memory, or the ``chosen`` ones among them.

    ``X`` is anything with a 2-D ``shape`` that a slice or an index array turns into an ndarray.
    If it has a count of ``stored`` values for a row, its ``sparse_rows`` gives a ``SparseMatrix``.
    """

    n_rows: int

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
        names: tuple[str, ...] | None = None,
        chosen: np.ndarray | None = None,
        offset: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        X = HeldSparse(X) if isinstance(X, SparseMatrix) else X
        self.X, self.y, self.weights, self.names, self.chosen = X, y, weights, names, chosen
        self.offset, self.groups, self.has_offset = offset, groups, offset is not None
        self.n_rows = len(y if chosen is None else chosen)
        self.n_features, self.n_responses = X.shape[1], y.shape[1]
        self.stored = getattr(X, "stored", None)
        self._clean = False
        self._kept: list[Block] = []

    @staticmethod
    def of(block: Block) -> "ArrayRows":
        return ArrayRows(block.X, block.y, block.w, offset=block.offset, groups=block.groups)

    def replaced(self, **changes: object) -> "ArrayRows":
        """These rows, with other values for some of the constructor's arguments."""
        own = vars(self).copy()
        own.update(changes)
        fields = "X", "y", "weights", "names", "chosen", "offset", "groups"
        return ArrayRows(*map(own.__getitem__, fields))

    def subset(self, index: np.ndarray) -> "ArrayRows":
        rows = self.replaced(chosen=index if self.chosen is None else self.chosen[index])
        rows._clean = self._clean
        return rows

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        for index, places, rest in self._spans(size):
            X = self._dense(index)
            if check and not self._clean:
                check_finite("X", X, places, self.names)
            yield rest._replace(X=X)
        self._clean |= check

    def sparse_pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        if self._clean and self._kept and len(self._kept[0].w) == min(size, self.n_rows):
            yield from self._kept
            return
        # Newton's method comes back for the same pieces many times.
        keeps, kept = self.n_rows * (self.stored or self.n_features) <= limits.KEPT_VALUES, []
        for index, places, rest in self._spans(size):
            X = self.X.sparse_rows(index) if self.stored else SparseMatrix.of(self._dense(index))
            if check and not self._clean and (bad := np.isnan(X @ np.zeros(X.shape[1]))).any():
                row = bad.argmax()
                check_finite("X", X[row][None], places[row:], self.names)
            block = rest._replace(X=X.balanced(rest.w))
            kept += [block] * keeps
            yield block
        self._clean, self._kept = self._clean or check, kept

    def whole_sparse(self) -> Block:
        self._kept, self._clean = [super().whole_sparse()], True
        return self._kept[0]

    def _dense(self, index: slice | np.ndarray) -> np.ndarray:
        return np.asarray(_gather(self.X, index), np.float64)

    def _spans(self, size: int) -> Iterator[tuple[slice | np.ndarray, range | np.ndarray, Block]]:
        """Each piece's index, its rows' numbers, and its block but for X."""
        for start in range(0, max(self.n_rows, 1), size):
            span = slice(start, start + size)
            index = span if self.chosen is None else self.chosen[span]
            y = np.asarray(_gather(self.y, index), np.float64)
            w = np.ones(len(y)) if self.weights is None else _gather(self.weights, index)
            others = (None if a is None else _gather(a, index) for a in (self.offset, self.groups))
            places = range(start, start + size) if isinstance(index, slice) else index
            yield index, places, Block(None, y, w, *others)

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        summary = super().summarise(of_block, *args)
        self._clean = True
        return summary


class HeldSparse:
    """A ``SparseMatrix`` as the X of rows."""

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix, self.shape = matrix, matrix.shape
        self.stored = max(matrix.stored.nnz / len(matrix) + len(matrix.places), 1)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return self.matrix[index].toarray()

    def sparse_rows(self, index: slice | np.ndarray) -> SparseMatrix:
        return self.matrix[index]


def _gather(X: Indexed, index: slice | np.ndarray) -> np.ndarray:
    # `take` is the faster, but it first copies the whole of an array that is not contiguous.
    if isinstance(index, np.ndarray) and isinstance(X, np.ndarray) and X.flags.c_contiguous:
        # The indices are our own, and the default mode would go through another buffer.
        return X.take(index, 0, aligned_empty((len(index), *X.shape[1:]), X.dtype), "clip")
    return X[index]


class TransformedRows(HostRows):
    """Rows that are computed a block at a time."""

    def __init__(self, rows: HostRows, transform: Transform, argument: object, width: int) -> None:
        self.rows, self.transform, self.argument = rows, transform, argument
        self.n_features, self.n_responses = width, rows.n_responses
        self.n_rows, self.rereadable = rows.n_rows, rows.rereadable
        self.has_offset = rows.has_offset
        self.stored = rows.stored if rows.stays_sparse(transform) else None

    def subset(self, index: np.ndarray) -> HostRows:
        return self.rows.subset(index).transformed(self.transform, self.argument, self.n_features)

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        return (self.transform(piece, self.argument) for piece in self.rows.pieces(size, check))

    def sparse_pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        pieces = self.rows.sparse_pieces(size, check)
        return (self.transform(piece, self.argument) for piece in pieces)


def without_features(rows: Rows) -> Rows:
    """For a pass that reads only y and the weights, which then need not form X."""
    if not isinstance(rows, ArrayRows):
        return rows
    return rows.replaced(X=rows.y[:, :0], names=None)
