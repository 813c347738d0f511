"""The unit in which rows reach a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array


class Block(NamedTuple):
    """``X`` (b, p), ``y`` (b, k) and weights ``w`` (b,). Padding is finite and has weight zero."""

    X: Any
    y: Any
    w: Any
    #: (b,), which is added to each row's linear predictor.
    offset: Any = None
    #: (b, groupings): the number of each row's cluster.
    groups: Any = None

    @property
    def shift(self) -> Array | float:
        """The offset, as what adds to predictors (..., b, k)."""
        return 0.0 if self.offset is None else self.offset[:, None]

    def each(self, function: Callable[..., object], *others: "Block") -> "Block":
        """``function`` of each array that the block has, and of the same one of the ``others``."""
        parts = zip(self, *others, strict=True)
        return Block(*(None if part[0] is None else function(*part) for part in parts))

    def at(self, index: object) -> "Block":
        """The rows that a slice or an index array picks."""
        return self.each(lambda part: part[index])
