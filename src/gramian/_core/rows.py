"""How a solver reads data, wherever they are."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.block import Block
from gramian._core.factor import Factor, block_factor, factor_moments
from gramian._core.moments import Moments, block_moments, check_width
from gramian._core.record import Record
from gramian._core.sparse import F
from gramian._core.summary import S

T = TypeVar("T")
Transform = Callable[[Block, Any], Block]


def in_products(function: F) -> F:
    """Marks a pass of mostly products, which a CPU totals uncompiled, a block in each thread."""
    vars(function)["in_products"] = True
    return function


class Rows:
    """Rows of X (n, p), y (n, k) and weights, and perhaps an offset."""

    n_features: int
    n_responses: int
    #: None where the rows are not in memory, and so cannot be had ``whole``.
    n_rows: int | None = None
    #: False for a summary or a one-shot iterator, which allow ``moments`` and no further pass.
    rereadable: bool = True
    #: Whether the rows are held as a QR factor, so that their moments would only lose digits.
    factored: bool = False
    has_offset: bool = False
    #: Those of rows in the host's memory, if any were given.
    weights: np.ndarray | None = None
    #: The number of rows that are not in memory, once a pass has ended.
    counted: int | None = None
    #: About how many values a row stores, where passes can take X as a ``SparseMatrix``.
    stored: float | None = None

    @property
    def has_factor(self) -> bool:
        """Whether ``factor`` can still be called after ``moments``."""
        return self.rereadable

    @property
    def wide(self) -> bool:
        """Whether the rows are in memory and are smaller than their moments."""
        return self.n_rows is not None and self.n_features > self.n_rows

    @property
    def compact(self) -> bool:
        """Whether the rows are in memory and sparse, and far smaller than their moments."""
        if self.stored is None or self.n_rows is None or self.n_features <= limits.NARROW:
            return False
        values = (self.stored + 1) * self.n_rows
        return self.wide or self.n_features > min(2 * values**0.5, limits.MAX_FEATURES)

    def check_ordered(self, what: str) -> None:
        """Refuse to pair ``what`` with rows that come in another order on each pass."""

    def moments(self) -> Moments:
        check_width(self.n_features)
        return self.summarise(block_moments)

    def factor(self) -> Factor:
        check_width(self.n_features)
        return self.summarise(block_factor)

    def count(self) -> Array:
        """The number of rows of positive weight."""
        return self.total(lambda block: (block.w > 0).sum(dtype=block.w.dtype))

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        """``of_block(block, *args)`` merged over all blocks, in any order."""
        raise NotImplementedError

    def reduce(self, update: Callable[..., T], carry: T, *args: object) -> T:
        """``carry = update(carry, block, *args)`` over the blocks in order."""
        raise NotImplementedError

    def total(self, of_block: Callable[..., T], *args: object) -> T:
        """The sum of ``of_block(block, *args)``, any pytree, over all blocks."""
        raise NotImplementedError

    def map(self, per_row: Callable[..., T], *args: object) -> T:
        """``per_row(block, *args)``, whose leaves are (b, ...), joined to (n, ...)."""
        raise NotImplementedError

    def whole(self) -> Block:
        """All rows as one block, perhaps padded at its end."""
        raise NotImplementedError

    def whole_sparse(self) -> Block:
        """The same for rows that are ``stored``: unpadded, with X a ``SparseMatrix`` by column."""
        raise NotImplementedError

    def transformed(self, transform: Transform, argument: object, n_features: int) -> "Rows":
        """The rows of ``transform(block, argument)``, whose X has ``n_features`` columns."""
        raise NotImplementedError


class SummaryRows(Rows, Record):
    """Moments or a factor in place of rows."""

    summary: Moments | Factor

    rereadable = False
    n_features = property(lambda self: len(self.summary._x_origin))
    n_responses = property(lambda self: len(self.summary._y_origin))
    factored = has_factor = property(lambda self: isinstance(self.summary, Factor))

    def moments(self) -> Moments:
        return factor_moments(self.summary) if isinstance(self.summary, Factor) else self.summary

    def factor(self) -> Factor:
        if not isinstance(self.summary, Factor):
            raise TypeError("this needs a QR factor or the rows, not moments: see gm.qr_factor")
        return self.summary

    def count(self) -> Array:
        return self.summary.count

    def _no_rows(self, *_: object) -> NoReturn:
        kind = type(self.summary).__name__
        raise TypeError(f"this needs the rows themselves: pass X and y in place of the {kind}")

    summarise = reduce = total = map = whole = transformed = _no_rows  # type: ignore[assignment]
