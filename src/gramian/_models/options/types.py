"""What the public functions take, for a type checker."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

from jax.typing import ArrayLike


class _Convertible(Protocol):
    def __array__(self) -> Any: ...


#: Rows or one of their columns: an array, a list, a frame, a column's name, a stream or a summary.
Data: TypeAlias = object
Integer: TypeAlias = SupportsIndex
#: One value, which may be traced.
Number: TypeAlias = ArrayLike
#: A number, a vector or a matrix.
Numbers: TypeAlias = Number | _Convertible | Sequence[Number | Sequence[Number]]
#: Those for each feature or response: in order, or by name in a series, a frame or a dict.
Labelled: TypeAlias = Numbers | Mapping[Any, Numbers]
#: One side of the bounds: None, a number, or a number or None for each feature.
Limit: TypeAlias = Labelled | Sequence[Number | None] | Mapping[Any, Number | None] | None
Interval: TypeAlias = tuple[Limit, Limit]
